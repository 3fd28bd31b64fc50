// What becomes of a command's exit status, and of a service, where it cannot write or is hung up on.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { copyFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { airworthyBin } from '../../support/cli.js';
import { eventually, fixturePath, freePort, temporaryFolder } from '../../support/environment.js';
import { startCollectorProcess, startProcess, startProgram } from '../../support/service-process.js';

const sound = ['parse', fixturePath('tools/nvbandwidth/ok-local-copy.json')];
const faulty = ['parse', fixturePath('tools/kernel-log/fault-lost-gpu.log')];

/** `script` runs the command as "$@". */
function inShell(script, args) {
  const options = { encoding: 'utf8', cwd: temporaryFolder() };
  return spawnSync('sh', ['-c', script, 'sh', process.execPath, airworthyBin, ...args], options);
}

test('a result that cannot be written is status 2, whatever the verdict', () => {
  for (const args of [sound, [...faulty, '--json'], ['--help']]) {
    const { status, stderr } = inShell('"$@" >/dev/full', args);
    assert.equal(status, 2);
    assert.match(stderr, /^airworthy: cannot write to standard output: ENOSPC.*\n$/);
  }
  assert.equal(inShell('"$@" >/dev/full 2>&1', sound).status, 2);
});

test('so is one of which only the start fits', () => {
  const { status, stderr } = inShell('ulimit -f 1; "$@" >plan.json', ['plan', 'standard', '--json']);
  assert.equal(status, 2);
  assert.match(stderr, /cannot write to standard output: EFBIG/);
});

test('a stderr that cannot be written, or a reader that has left, changes no status', async () => {
  assert.equal(inShell('"$@" 2>/dev/full', ['parse', '/none']).status, 2);
  assert.equal(inShell('"$@" 2>/dev/full', ['demo', '--once', '--nodes', '1', '--plan', 'prolog']).status, 0);
  for (const [args, status] of [
    [sound, 0],
    [faulty, 1],
    [['parse', '/none'], 2],
  ]) {
    const { child, isRunning } = startProcess([airworthyBin, ...args]);
    child.stdout.destroy();
    child.stderr.destroy();
    await eventually('it to end', () => !isRunning());
    assert.equal(child.exitCode, status);
  }
});

test('a crash or a broken install is status 2', async () => {
  for (const crash of ['throw new Error("bug")', 'void Promise.reject(new Error("bug"))']) {
    const nodeFlags = ['--import', `data:text/javascript,process.on("SIGUSR2", () => { ${crash} })`];
    const collector = await startCollectorProcess({ dataDir: temporaryFolder(), nodeFlags });
    await collector.kill('SIGUSR2');
    assert.equal(collector.child.exitCode, 2);
    assert.match(collector.stderr, /airworthy: Error: bug/);
  }
  const alone = join(temporaryFolder(), 'main.mjs');
  copyFileSync(airworthyBin, alone);
  const { status, stderr } = spawnSync(process.execPath, [alone], { encoding: 'utf8' });
  assert.equal(status, 2);
  assert.match(stderr, /Cannot find module/);
});

test('a collector and an agent run on without their log, and SIGHUP stops them in order', async () => {
  const [dataDir, agentDir] = [temporaryFolder(), temporaryFolder()];
  const start = (...args) =>
    startProgram('sh', [
      '-c',
      'exec "$@" --log-level debug 2>/dev/full',
      'sh',
      process.execPath,
      airworthyBin,
      ...args,
    ]);
  const addresses = ['--grpc', `127.0.0.1:${await freePort()}`, '--http', '127.0.0.1:0'];
  const collector = start('collector', '--json', '--data-dir', dataDir, ...addresses);
  const { url, joinToken } = await eventually('the collector', () => JSON.parse(collector.stdout));
  const config = join(agentDir, 'agent.yaml');
  writeFileSync(config, 'bmc: none\ntelemetry: { dcgm: none }');
  const agent = start('agent', '--join', joinToken, '--data-dir', agentDir, '--config', config);
  await eventually('the agent', async () => (await (await fetch(`${url}/api/v1/nodes`)).json()).nodes[0].connected);
  assert.ok(readFileSync(join(dataDir, 'airworthy.db-wal')).length > 0);
  for (const service of [agent, collector]) {
    await service.kill('SIGHUP');
    assert.equal(service.child.exitCode, 0);
  }
  assert.equal(existsSync(join(dataDir, 'airworthy.db-wal')), false);
});
