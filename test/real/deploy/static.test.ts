import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { validate } from 'dockerfile-utils';
import { projectRoot } from '../../support/cli.js';
import { requireProgram } from '../../support/environment.js';

const deployed = (path) => join(projectRoot, 'deploy', path);

function assertQuiet(program, args) {
  const { status, stdout, stderr } = spawnSync(requireProgram(program), args, { encoding: 'utf8' });
  assert.deepEqual([status, stderr], [0, ''], stdout);
  return stdout;
}

function restrictionsOf(unit) {
  const rows = JSON.parse(assertQuiet('systemd-analyze', ['security', '--offline=yes', '--json=short', unit]));
  return rows.filter(({ set }) => set).map(({ name }) => name);
}

test('systemd accepts the units, and leaves the agent its kernel log, devices and JIT', () => {
  const [agent, collector, litestream] = ['agent', 'collector', 'litestream'].map((role) =>
    deployed(`systemd/airworthy-${role}.service`),
  );
  assertQuiet('systemd-analyze', ['verify', '--recursive-errors=no', agent, collector, litestream]);
  const harmful =
    /KernelLogs|SYSLOG|PrivateDevices|DeviceAllow|ProtectClock|MemoryDeny|IPC_LOCK|NET_ADMIN|SYS_ADMIN|AF_NETLINK|SUIDSGID/;
  assert.deepEqual(
    restrictionsOf(agent).filter((name) => harmful.test(name)),
    [],
  );
  assert.ok(restrictionsOf(agent).includes('NoNewPrivileges='));
  assert.ok(!restrictionsOf(collector).includes('MemoryDenyWriteExecute='));
  assertQuiet('systemd-analyze', ['security', '--offline=yes', '--threshold=20', collector]);
});

test("Telegraf's input keeps the measurement that its Prometheus outputs leave out of a metric's name", () => {
  const settings = readFileSync(deployed('telegraf/airworthy.conf'), 'utf8');
  assert.match(settings, /^ *metric_version = 2$/m);
  assert.doesNotMatch(settings, /^ *name_(override|prefix|suffix)/m);
});

test('the Containerfile has nothing to mend', () => {
  assert.deepEqual(validate(readFileSync(deployed('container/Containerfile'), 'utf8')), []);
});

test('Compose accepts its file, which wants a password, and mounts and builds only what exists', () => {
  const config = (env) =>
    execFileSync(
      requireProgram('docker-compose', 'compose'),
      ['--file', deployed('container/compose.yaml'), '--profile', '*', 'config', '--format', 'json'],
      { env, encoding: 'utf8', stdio: 'pipe' },
    );
  assert.throws(() => config({}), /choose a password/);
  const { services } = JSON.parse(config({ GRAFANA_PASSWORD: 'test' }));
  assert.deepEqual(Object.keys(services), ['agent', 'collector', 'grafana', 'litestream', 'prometheus']);
  for (const { volumes, build } of Object.values(services)) {
    const paths = volumes.filter(({ type }) => type === 'bind').map(({ source }) => source);
    execFileSync('ls', ['-d', ...paths, ...(build ? [join(build.context, build.dockerfile)] : [])]);
  }
});

test('promtool accepts the settings, and every alert rule passes its tests', () => {
  assertQuiet('promtool', ['check', 'config', deployed('prometheus/prometheus.yml')]);
  assertQuiet('promtool', ['test', 'rules', deployed('prometheus/alerts.test.yml')]);
  const namesIn = (file, key) =>
    new Set(readFileSync(deployed(`prometheus/${file}`), 'utf8').match(new RegExp(`(?<=- ${key}: )\\w+`, 'g')));
  assert.deepEqual(namesIn('alerts.test.yml', 'alertname'), namesIn('alerts.yml', 'alert'));
});
