import assert from 'node:assert/strict';
import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as delay } from 'node:timers/promises';
import { airworthy, airworthyBin } from '../../support/cli.js';
import { eventually, freePort, temporaryFolder } from '../../support/environment.js';
import { select } from '../../support/faults/checker.js';
import { copyOfReplica, startLitestream, withLitestream } from '../../support/litestream.js';
import { buildNvmlDouble } from '../../support/nvml-double.js';
import { startCollectorProcess, startProcess } from '../../support/service-process.js';
import { startSlurm } from '../../support/slurm.js';

const STEPS = ['first', 'second'];
const plan = { name: 'site', checks: STEPS.map((name) => ({ id: name, check: 'site.command', parameters: { name } })) };
const NODES = ['n1', 'n2', 'n3'];

/** Each step notes that it began, waits for a file that holds its exit status, and uses that file up. */
function agentSettings(marks, name, nvmlLibrary) {
  const script =
    'echo >>"$0.began"; until [ -s "$0" ]; do sleep 0.1; done; read status <"$0"; rm "$0"; echo "ran $0"; exit $status';
  const siteChecks = STEPS.map((step) => [
    step,
    { command: ['sh', '-c', script, join(marks, `${name}-${step}`)], timeout: 600 },
  ]);
  const telemetry = { block: 2, dcgm: 'none', kernelLog: join(marks, 'no-kernel-log'), nvmlLibrary };
  return { name, address: '127.0.0.1', bmc: 'none', telemetry, siteChecks: Object.fromEntries(siteChecks) };
}

test("a standby takes over in mid-wave when the collector's folder is destroyed", async (t) => {
  const [root, marks, double, slurm] = [temporaryFolder(), temporaryFolder(), buildNvmlDouble(), await startSlurm()];
  const services = [];
  t.after(() => Promise.all([slurm.close(), ...services.map((service) => service.kill())]));
  const started = (service) => services.at(services.push(service) - 1);
  const machines = { a: { port: await freePort() }, b: { port: await freePort() } };
  const folderOf = (machine) => join(root, machine);
  const replicaOf = (machine) => join(root, 'replicas', machine);
  const drain = { scheduler: 'slurm', period: 1, maxShare: 1, newNodes: false, slurm: { bin: slurm.bin } };
  const standbys = Object.values(machines).map(({ port }) => `127.0.0.1:${port}`);
  const startCollector = async (machine, grpcPort = machines[machine].port, grpc: object = { standbys }) => {
    const config = join(root, `${machine}.yaml`);
    writeFileSync(config, JSON.stringify({ drain, grpc, monitor: { period: 1 }, retention: { minFreeBytes: 0 } }));
    return started(
      await startCollectorProcess({ dataDir: folderOf(machine), grpcPort, env: { AIRWORTHY_CONFIG: config } }),
    );
  };
  const replicate = (machine) => started(startLitestream(folderOf(machine), join(root, 'replicas'), machine));
  const count = (path, rows) => select(path, `SELECT count(*) AS count FROM ${rows}`)[0].count;
  const storeOf = (machine) => join(folderOf(machine), 'airworthy.db');
  const stateOf = (name) => slurm.run('sinfo', ['--noheader', '--Node', `--nodes=${name}`, '--format=%T %E']).trim();
  const finish = (name, step, status = 0) => writeFileSync(join(marks, `${name}-${step}`), `${status}\n`);
  const timesBegun = (name, step) => readFileSync(join(marks, `${name}-${step}.began`), 'utf8').length;

  let collector = await startCollector('a');
  const { joinToken } = collector;
  const operator = JSON.parse(readFileSync(join(folderOf('a'), 'local-access.json'), 'utf8')).token;
  const call = async (method, path, body = undefined, { url } = collector, token = operator) => {
    const headers = { authorization: `Bearer ${token}`, ...(body && { 'content-type': 'application/json' }) };
    const response = await fetch(`${url}/api/v1${path}`, { method, headers, body: JSON.stringify(body) });
    return { status: response.status, ...((await response.json()) as Record<string, never>) } as Record<string, never>;
  };
  const monitor = () => call('GET', '/monitor');
  const healths = async () => Object.fromEntries((await monitor()).nodes.map(({ name, health }) => [name, health]));
  const startAgent = (name) => {
    const config = join(root, `${name}.yaml`);
    writeFileSync(config, JSON.stringify(agentSettings(marks, name, name === 'n1' ? double.library : 'no-nvml')));
    const args = [airworthyBin, 'agent', '--config', config, '--data-dir', folderOf(name)];
    return started(startProcess(args, { AIRWORTHY_JOIN: joinToken }));
  };
  let replicator = replicate('a');
  for (const name of NODES) startAgent(name);
  const viewer = (await call('POST', '/tokens', { role: 'viewer' })).token;
  await eventually('the agents', async () => Object.values(await healths()).join() === 'healthy,healthy,healthy');
  const { wave } = await call('POST', '/waves', { plan });
  await eventually('the first steps', () => NODES.every((name) => timesBegun(name, 'first')));
  const keys = join(root, 'backup');
  assert.equal((await airworthy(['backup', keys, '--data-dir', folderOf('a'), '--no-samples'])).status, 0);
  await eventually('the replica to hold the wave', () => count(copyOfReplica(replicaOf('a')), 'wave_steps') > 0);

  // From here on the replica lags: an Xid, its quarantine and five results are acknowledged, and never replicated.
  await replicator.kill();
  double.raiseXid(2, 48);
  for (const name of NODES) finish(name, 'first', Number(name === 'n2'));
  for (const name of ['n1', 'n3']) finish(name, 'second');
  await eventually('the results', () => count(storeOf('a'), 'results') === 5 && timesBegun('n2', 'second'));
  await eventually('the quarantine', async () => (await healths()).n1 === 'quarantined');
  await delay(1000);
  await collector.kill();
  const lagging = copyOfReplica(replicaOf('a'));
  assert.deepEqual([count(lagging, 'results'), count(lagging, "events WHERE kind = 'xid'")], [0, 0]);
  assert.equal(count(lagging, "node_records WHERE record LIKE '%quarantine%'"), 0);
  assert.ok(!readFileSync(lagging).includes('PRIVATE KEY'));
  const idsOf = (path) =>
    select(
      path,
      "SELECT node_id || ' ' || id AS id FROM events UNION SELECT step_id FROM results UNION SELECT sha256 FROM outputs",
    ).map(({ id }) => id);
  const acknowledged = idsOf(storeOf('a'));
  cpSync(folderOf('a'), join(root, 'old disk'), { recursive: true });
  rmSync(folderOf('a'), { recursive: true });

  await t.test('it serves within a minute, and loses no event, result, quarantine or token', async () => {
    const promote = (...flags) =>
      airworthy(['promote', replicaOf('a'), '--data-dir', folderOf('b'), ...flags], withLitestream);
    assert.match((await promote()).stderr, /authority\.json is missing/);
    const startedAtMs = Date.now();
    const promoted = await promote('--keys', keys);
    assert.equal(promoted.status, 0, promoted.stderr);
    replicator = replicate('b');
    collector = await startCollector('b');
    await eventually('the standby to be ready', async () => (await fetch(`${collector.url}/readyz`)).ok);
    const seconds = (Date.now() - startedAtMs) / 1000;
    t.diagnostic(`ready ${seconds} s after the promotion began`);
    assert.ok(seconds < 60);
    await eventually(
      'the nodes to settle',
      async () => Object.values(await healths()).join() === 'quarantined,healthy,healthy',
    );
    const stored = new Set(idsOf(storeOf('b')));
    assert.deepEqual(
      acknowledged.filter((id) => !stored.has(id)),
      [],
    );
    const gaps = select(storeOf('b'), 'SELECT DISTINCT lane, reason FROM gaps');
    assert.deepEqual(gaps, [{ lane: 'samples', reason: 'store-rolled-back' }]);
    assert.equal((await call('GET', '/session', undefined, collector, viewer)).role, 'viewer');
  });

  await t.test('the wave ends with the right verdicts, and no step runs twice', async () => {
    finish('n2', 'second');
    const ended = await eventually('the wave to end', async () => {
      const detail = await call('GET', `/waves/${wave.id}`);
      return detail.state === 'done' && detail;
    });
    assert.deepEqual(
      ended.nodes.map(({ verdict }) => verdict),
      ['pass', 'fail', 'pass'],
    );
    for (const name of NODES) for (const step of STEPS) assert.equal(timesBegun(name, step), 1);
    const current = select(storeOf('b'), 'SELECT name FROM certificates WHERE superseded_at_ms IS NULL');
    assert.deepEqual(current, [{ name: 'n3' }]);
    await eventually('the drain', () => /^drained airworthy: n1 GPU 2 .*Xid 48/.test(stateOf('n1')));
    await call('POST', '/nodes/release', { nodes: 'n1', by: 'test', reason: 'The GPU was reset.' });
    await eventually(
      'the scheduler to follow',
      () => stateOf('n1') === 'idle none' && /^drained airworthy/.test(stateOf('n2')),
    );
  });

  await t.test('the old collector returns, and can neither drain, resume nor certify', async () => {
    cpSync(join(root, 'old disk'), folderOf('a'), { recursive: true });
    const refusal = async ({ url }) => (await (await fetch(`${url}/readyz`)).json()).error?.message ?? '';
    const assertIdle = async () => {
      // By its store, n1 is to be drained and n2 resumed, and it looks at the scheduler each second.
      for (let looks = 0; looks < 15; looks++, await delay(200))
        assert.deepEqual([stateOf('n1'), stateOf('n2').split(':')[0]], ['idle none', 'drained airworthy']);
      assert.equal(count(storeOf('a'), 'certificates') + count(storeOf('a'), 'verdicts'), 0);
    };
    // First where no agent and no other collector can reach it. Ending its wave would certify n3.
    let old = await startCollector('a', 0, {});
    assert.match(await refusal(old), /waiting: it has 0 of 3 agents/);
    assert.equal((await call('POST', `/waves/${wave.id}/cancel`, undefined, old)).status, 200);
    await assertIdle();
    await old.kill();

    old = await startCollector('a', machines.a.port, {});
    await eventually('the new collector to fence it', async () => /is fenced/.test(await refusal(old)));
    await old.kill();
    old = await startCollector('a', 0, {});
    assert.match(await refusal(old), /is fenced: another was promoted/);
    assert.equal((await call('POST', '/waves', { plan }, old)).status, 503);
    assert.match(await (await fetch(`${old.url}/metrics`)).text(), /^airworthy_collector_role\{role="fenced"\} 1$/m);
    await assertIdle();
    assert.match(old.stderr, /is fenced/);
    await old.kill();
  });

  await t.test("failing back keeps the old store aside, and goes on with the first machine's replica", async () => {
    await collector.kill('SIGTERM');
    await replicator.kill('SIGTERM');
    const back = await airworthy(
      ['promote', replicaOf('b'), '--data-dir', folderOf('a'), '--replace', '--json'],
      withLitestream,
    );
    assert.ok(existsSync(join(back.json().replacedKeptIn, 'airworthy.db')));
    replicate('a');
    collector = await startCollector('a');
    await eventually('the agents', async () => Object.values(await healths()).join() === 'healthy,quarantined,healthy');
    assert.equal((await monitor()).role.collectorEpoch, back.json().collectorEpoch);
    const copy = await eventually('the replica to follow', () =>
      [copyOfReplica(replicaOf('a'))].find((path) => count(path, 'verdicts') === 3),
    );
    assert.deepEqual(select(copy, 'PRAGMA integrity_check'), [{ integrity_check: 'ok' }]);
  });
});
