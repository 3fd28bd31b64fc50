import assert from 'node:assert/strict';
import { test } from 'node:test';
import { startHttpServer } from '../../../collector/api/http-server.js';
import { gpuSubject, sharedSubject } from '../../../shared/model/subject.js';
import { DAY_MS, HOUR_MS } from '../../../shared/units.js';
import { bareCollector } from '../../support/bare-collector.js';
import { airworthy } from '../../support/cli.js';
import { storedPast } from '../../support/stored-past.js';
import { startWatchedFleet } from '../../support/watched-fleet.js';

const ALL = { days: 7, limit: 100, offset: 0 };
const faultsBySubject = ({ parts }) =>
  Object.fromEntries(parts.filter(({ faults }) => faults > 0).map(({ subject, faults }) => [subject, faults]));

/** A hundred days in which `lemon` failed twelve times, each time on GPU 1. */
async function collectorWithPast(context) {
  const collector = await bareCollector();
  context.after(() => collector.close());
  const zeroMs = Date.now() - 100 * DAY_MS;
  const past = storedPast(collector, zeroMs);
  const lemon = past.join('lemon', { simulated: false });
  for (let day = 5; day < 100; day += 8) lemon.fail(day, day + 1, { slot: 1 });
  const view = (day = undefined) => collector.monitor.risk.view({ ...ALL, atMs: day && zeroMs + day * DAY_MS });
  return { collector, lemon, view, join: (name, more = {}) => past.join(name, { simulated: false, ...more }) };
}

test('only hardware faults of real nodes count, and only those in service make a rate', async (context) => {
  const { collector, join, view } = await collectorWithPast(context);
  const sound = join('sound');
  sound.fail(10, 11, { remedy: 'fix-setup' });
  sound.fail(20, 21, { remedy: 'restart-job' });
  sound.fail(30, 31, { subject: sharedSubject('rack', 'r1') });
  sound.fail(40, 41, { effect: 'incomplete' });
  const wave = collector.store.waves.add(
    { purpose: 'burn-in', simulated: false, createdBy: '', createdAtMs: 0 },
    { plan: { name: 'quick' }, policy: {}, nodes: [] },
  );
  join('burned').fail(1, 2, { waveId: wave.id });
  join('out').fail(99);
  join('imported').fail(60, 61, { subject: gpuSubject({ uuid: 'GPU-gone', index: 0 }) });
  join('sim', { simulated: true }).fail(50, 51);
  const answer = await view();
  assert.deepEqual(faultsBySubject(answer), { lemon: 12, 'lemon/1': 12, burned: 1, 'burned/0': 1, imported: 1 });
  assert.deepEqual(
    answer.populations.map(({ inService, reliability }) => [inService, reliability.faults]),
    [
      [4, 14],
      [8, 14],
    ],
  );
  assert.deepEqual(answer.notes, ['Not ranked: 1 node in quarantine.', 'Left out: 1 simulated node.']);
  assert.equal(answer.simulated, false);
});

test("a GPU's record moves with it and a node's stays through a rename, and neither changes the past", async (context) => {
  const { collector, lemon, join, view } = await collectorWithPast(context);
  const other = join('other');
  const before = await view(90);
  assert.deepEqual(faultsBySubject(before), { lemon: 11, 'lemon/1': 11 });
  const [bad, spare] = [lemon.gpus[1], other.gpus[0]];
  lemon.note(95, { kind: 'swap', subject: gpuSubject(bad) });
  lemon.note(95, { kind: 'move', subject: gpuSubject({ uuid: 'GPU-new', index: 1 }) });
  other.note(96, { kind: 'swap', subject: gpuSubject(spare) });
  other.note(96, { kind: 'move', subject: gpuSubject({ ...bad, index: 0 }) });
  await view();
  assert.deepEqual(await view(90), before);

  const { nodes } = collector.store;
  nodes.save(lemon.nodeId, { ...nodes.get(lemon.nodeId).inventory, name: 'lime' }, Date.now());
  const after = await view();
  assert.deepEqual(faultsBySubject(after), { lime: 12, 'other/0': 12 });
  assert.deepEqual(after.parts.flatMap(({ uuid }) => uuid ?? []).sort(), [
    'GPU-lemon-0',
    'GPU-lemon-1',
    'GPU-new',
    'GPU-other-1',
  ]);
});

test('the command pages through every part, and /metrics gives the same probability', async (context) => {
  const { collector, join } = await collectorWithPast(context);
  collector.store.transaction(() => Array.from({ length: 70 }, (_, at) => join(`n${at}`, { gpuCount: 8 })));
  const server = await startHttpServer(collector);
  context.after(() => server.close());
  const run = (...args) => airworthy(['risk', '--url', server.url, '--json', ...args]);
  const { parts } = (await run('--all')).json();
  assert.deepEqual([parts.length, new Set(parts.map(({ subject }) => subject)).size], [71 + 562, 71 + 562]);
  assert.deepEqual(
    (await run('lemon')).json().parts.map(({ subject }) => subject),
    ['lemon', 'lemon/1', 'lemon/0'],
  );
  assert.equal((await run('--at', '95d')).status, 3);
  assert.match((await run('--at', '2999-01-01')).stderr, /is yet to come/);
  const page = await (await fetch(`${server.url}/metrics?detail=node`)).text();
  const exported = Number(/^airworthy_node_fault_probability\{node="lemon"\} (.*)$/m.exec(page)[1]);
  assert.ok(parts[0].subject === 'lemon' && Math.abs(exported / parts[0].probability - 1) < 0.01);
});

test('one incident with many findings is one fault, after which the node is on probation and rechecked sooner', async (context) => {
  const recheck = { schedule: '0 0 29 2 *', probation: '30h', checks: ['gpu.enumeration', 'gpu.hbm-bandwidth'] };
  const watched = await startWatchedFleet(context, {
    period: 600,
    recheck,
    monitor: { period: '10m', silentAfter: '2h' },
  });
  const { fleet, gpu, health, monitor, pass, restart, until } = watched;
  gpu('sim-002', 0).raiseXid(13, 'Graphics Exception');
  gpu('sim-001', 3).fallOffBus();
  gpu('sim-001', 4).raiseXid(119, 'Timeout waiting for RPC from GSP');
  await until('a quarantine', () => health('sim-001').health === 'quarantined');
  await pass(20);
  await restart('sim-001');
  await watched.recheck('sim-001');
  const returnedMs = health('sim-001').lastRecheckMs;
  assert.deepEqual(
    [health('sim-001').probationUntilMs, health('sim-002').probationUntilMs],
    [returnedMs + 30 * HOUR_MS, undefined],
  );
  for (const { causes } of (await monitor().risk.view(ALL)).populations)
    assert.deepEqual(
      causes.map(({ cause, faults, unrepaired }) => [cause, faults, unrepaired]),
      [['Xid 79, the GPU fell off the bus', 1, 0]],
    );

  await pass(55 * 60);
  const later = fleet.collector.store.waves.list(100).filter(({ createdAtMs }) => createdAtMs > returnedMs);
  assert.deepEqual(
    later.map(({ createdAtMs }) => Math.floor((createdAtMs - returnedMs) / (2 * HOUR_MS)) * 2).reverse(),
    [6, 12, 24],
  );
  assert.deepEqual([health('sim-001').probationUntilMs, health('sim-002').lastRecheckMs], [undefined, undefined]);
});

test('of the nodes that fall due together, the riskier go first', async (context) => {
  const recheck = { schedule: '30 * * * *', atOnce: 1, idleFor: '1m', checks: ['gpu.enumeration'] };
  const { fleet, health, until, nodeOf } = await startWatchedFleet(context, { nodeCount: 3, recheck });
  const { store } = fleet.collector;
  const past = storedPast(fleet.collector, fleet.clock.nowMs() - 100 * DAY_MS);
  const names = ['sim-002', 'sim-003', 'sim-001'];
  for (const [place, name] of names.entries()) {
    store.nodes.get(nodeOf(name).id).joinedAtMs -= 100 * DAY_MS;
    for (let day = 50 + 20 * place; day < 99; day += 5) past.of(nodeOf(name).id).fail(day, day + 1);
  }
  await until('three rechecks', () => names.every((name) => health(name).lastRecheckMs), 90);
  assert.deepEqual(
    names.toSorted((left, right) => health(left).lastRecheckMs - health(right).lastRecheckMs),
    names,
  );
});
