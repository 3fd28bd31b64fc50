import assert from 'node:assert/strict';
import { test } from 'node:test';
import { AgingFleet } from '../../../cli/demo/aging-fleet.js';
import { nextRunMs } from '../../../collector/health/settings.js';
import { NODE_PROGRAM } from '../../../sim/world.js';
import { addPortCounter } from '../../../subsystems/fabric/simulation/fabric-model.js';
import { temporaryFolder } from '../../support/environment.js';
import { burnOf, planOf, runWave } from '../../support/sim-fleet.js';
import { startWatchedFleet, watch } from '../../support/watched-fleet.js';

const BANDWIDTH = { name: 'bandwidth', checks: [{ check: 'gpu.hbm-bandwidth', parameters: { repeats: 7 } }] };
const rechecksOf = ({ collector }) =>
  collector.store.waves
    .list(1000)
    .filter(({ purpose }) => purpose === 'recheck')
    .reverse();

test('a schedule is read in UTC, from the time that it is given', () => {
  const next = (expression, after) => new Date(nextRunMs(expression, Date.parse(after))).toISOString().slice(0, 16);
  assert.equal(next('30 2 * * *', '2026-03-08T02:30:00Z'), '2026-03-09T02:30');
  assert.equal(next('0 22,4 * * sun', '2026-01-05T00:00:00Z'), '2026-01-11T04:00');
  assert.equal(next('0 0 29 2 *', '2026-01-01T00:00:00Z'), '2028-02-29T00:00');
  // As in crontab(5), either field of days is enough, unless one begins with a star.
  assert.equal(next('0 2 1,15 * 0', '2027-01-01T03:00:00Z'), '2027-01-03T02:00');
  assert.equal(next('30 0 2 1,15 * sun', '2027-01-11T00:00:00Z'), '2027-01-15T02:00');
  assert.equal(next('0 2 */2 * mon', '2027-01-01T03:00:00Z'), '2027-01-11T02:00');
  assert.equal(next('@weekly', '2027-01-01T03:00:00Z'), '2027-01-03T00:00');
});

test('rechecks run one at a time on idle nodes, give way to a job, and a node that is never idle is overdue', async (context) => {
  const recheck = { schedule: '10 * * * *', atOnce: 1, idleFor: '2m', overdueAfter: '20m' };
  const { fleet, findings, health, until, runJob, nodeOf, pass } = await startWatchedFleet(context, {
    nodeCount: 3,
    recheck,
  });
  runJob('sim-003');
  const burning = () => ['sim-001', 'sim-002'].find((name) => fleet.world.node(name).gpu(0).intensity === 1);
  await until('a burn', burning, 90);
  const first = burning();
  const endJob = runJob(first);
  await pass(1.2);
  assert.equal(rechecksOf(fleet)[0].state, 'cancelled');
  assert.notEqual(burning(), first);
  endJob();
  await until(
    'both rechecks',
    () => health('sim-001').lastRecheckMs && health('sim-002').lastRecheckMs && health('sim-003').overdue,
  );
  const waves = rechecksOf(fleet);
  assert.deepEqual(
    waves.map(({ state }) => state),
    ['cancelled', 'done', 'done'],
  );
  assert.ok(waves.slice(1).every(({ startedAtMs }, place) => startedAtMs >= waves[place].endedAtMs));
  assert.deepEqual([findings(), health(first).health, health(first).overdue], [[], 'healthy', false]);
  assert.deepEqual(fleet.collector.store.verdicts.ofNode(nodeOf('sim-003').id, 1), []);
});

test("a wave's failure quarantines until the same check passes or is waived", async (context) => {
  const { fleet, findings, health, pass, recheck, runJob } = await startWatchedFleet(context);
  const run = (plan) => fleet.waveEnd(fleet.startWave({ plan }).id);
  const pcie = { name: 'pcie', checks: [{ check: 'gpu.pcie' }] };
  for (const fault of ['pcie-x8@sim-001/2', 'pcie-x8@sim-002/2']) fleet.world.addFault(fault);
  await run(pcie);
  await run(pcie);
  assert.deepEqual(
    findings({ state: 'all' }).map(({ nodes, members }) => [nodes, members.length]),
    [
      [['sim-001'], 1],
      [['sim-002'], 1],
    ],
  );
  fleet.world.removeFault('pcie-x8@sim-001/2');
  assert.equal((await recheck('sim-001')).verdict, 'pass');
  assert.equal(health('sim-001').health, 'quarantined', 'that recheck did not run gpu.pcie');
  await fleet.collector.requests.waive({ nodes: 'sim-002', check: 'gpu.pcie', by: 'test', reason: 'an x8 slot' });
  assert.equal(health('sim-002').health, 'healthy');
  await fleet.waveEnd(fleet.collector.requests.retest('latest', { also: [] }, 'test').wave.id);
  runJob('sim-002');
  await pass(10);
  assert.deepEqual([findings(), health('sim-001').health, health('sim-002').health], [[], 'healthy', 'healthy']);
});

test('a failure ends only with a wave that could have shown it again', async (context) => {
  const { fleet, findings, health, recheck } = await startWatchedFleet(context, { nodeCount: 3 });
  const run = (name, ...checks) => runWave(fleet, { plan: { ...planOf(...checks), name } });
  const open = () => findings().map(({ nodes, check }) => `${nodes} ${check}`);
  const faults = ['ecc-corrected@sim-001', 'nvlink-down@sim-002'];
  for (const fault of faults) fleet.world.addFault(fault);
  fleet.clock.after(60_000, () => addPortCounter(fleet.world.node('sim-003'), 1, 'symbol_error', 9));
  await run('first', 'nvlink.matrix', burnOf(300), 'nvlink.topology', 'fabric.ports', 'gpu.ecc');
  const all = ['sim-001 gpu.ecc', 'sim-002 nvlink.topology', 'sim-003 fabric.ports'];
  assert.deepEqual(open(), all);
  for (const fault of faults) fleet.world.removeFault(fault);

  const light = await run('light', 'gpu.hbm-bandwidth', 'nvlink.topology', 'fabric.ports', 'gpu.ecc');
  assert.deepEqual([light.verdicts.pass, open()], [3, all], 'errors under load need load');
  await run('burn', burnOf(300), 'nvlink.topology', 'fabric.ports', 'gpu.ecc');
  assert.deepEqual(
    open(),
    ['sim-002 nvlink.matrix', all[2]],
    'the slow pairs were not measured, and no rail carried traffic',
  );
  await run('links', 'nvlink.matrix', 'fabric.bandwidth', burnOf(300), 'nvlink.topology', 'fabric.ports');
  assert.deepEqual([open(), health('sim-003').health, (await recheck('sim-002')).verdict], [[], 'healthy', 'pass']);
});

test('GPU checks that could not run are not forgotten for a pass that leaves the GPUs alone', async (context) => {
  const { fleet, findings, health } = await startWatchedFleet(context, { nodeCount: 1 });
  fleet.world.addFault('hung-tool@sim-001');
  await runWave(fleet, { plan: planOf('gpu.pcie') });
  assert.equal((await runWave(fleet, { plan: planOf('ethernet.link') })).verdicts.pass, 1);
  assert.deepEqual([findings().map(({ check }) => check), health('sim-001').health], [['gpu.pcie'], 'unknown']);
  await runWave(fleet, { plan: planOf(burnOf(300)) });
  assert.equal(health('sim-001').health, 'healthy');
});

test('maintenance releases the GPUs across a restart, and ends only with a recheck', async (context) => {
  const { fleet, findings, health, monitor, nodeOf, pass, until } = await startWatchedFleet(context, { nodeCount: 1 });
  const nodes = [nodeOf('sim-001')];
  assert.throws(() => monitor().maintenance.end(nodes, 'test'), /sim-001 is not in maintenance/);
  monitor().maintenance.start(nodes, 'test', 'a new driver');
  await fleet.stopCollector();
  await fleet.startCollector();
  await pass(3);
  assert.deepEqual([health('sim-001').released, health('sim-001').health], [true, 'unknown']);
  await fleet.stopAgent('sim-001');
  await pass(10);
  assert.deepEqual(findings(), []);
  monitor().maintenance.end(nodes, 'test');
  assert.match(health('sim-001').reason, /yet to pass the recheck/);
  await fleet.startAgent('sim-001');
  await until('the recheck', () => health('sim-001').health === 'healthy');
  assert.deepEqual([rechecksOf(fleet).length, health('sim-001').maintenance], [1, undefined]);

  assert.deepEqual(monitor().views.baselines({ nodeIds: [nodes[0].id] }), []);
  monitor().baselines.adopt(nodes, 'test');
  await until('baselines', () => monitor().views.baselines({ nodeIds: [nodes[0].id] }).length > 0);
  assert.ok(
    monitor()
      .views.baselines({ nodeIds: [nodes[0].id] })
      .every(({ origin }) => origin === 'adopted'),
  );
});

test('a lasting loss is drift that a later burn-in does not hide; a loss of all is one group finding', async (context) => {
  const fleet = new AgingFleet({ seed: 1, nodeCount: 2, dataDir: temporaryFolder() });
  context.after(() => fleet.stop());
  const { findings, health, monitor, nodeOf, gpu } = watch(fleet);
  const days = async (count) => {
    for (let day = 0; day < count; day++) await fleet.passDay();
  };
  const slow = (one, share) =>
    Object.defineProperty(one, 'hbmFactor', { value: one.hbmFactor * share, configurable: true });
  await fleet.start();
  await fleet.waveEnd(fleet.startWave({ plan: BANDWIDTH }).id);
  await fleet.enterService();
  await days(3);
  assert.equal(fleet.collector.store.waves.definition(rechecksOf(fleet)[0].id).plan.checks[1].parameters.repeats, 7);
  slow(gpu('sim-002', 4), 0.975);
  await days(1);
  assert.deepEqual(findings(), [], 'one bad run is no drift');
  assert.equal((await fleet.waveEnd(fleet.startWave({ plan: BANDWIDTH }).id)).verdicts.pass, 2);
  await days(2);
  const [drift, ...others] = findings();
  assert.deepEqual(
    [others, drift.kind, drift.subject.id, health('sim-002').health],
    [[], 'drift', gpu('sim-002', 4).uuid, 'degraded'],
  );
  assert.match(drift.message, /2\.\d% below its own baseline.*in one step/);

  // The renewal comes after drift has read the old baseline's rechecks, and before it has judged them.
  const { measurements } = fleet.collector.store;
  const { readRechecks } = measurements;
  measurements.readRechecks = (readers) => {
    readRechecks.call(measurements, readers);
    if (readers[0].trend.nodeId !== nodeOf('sim-002').id) return;
    measurements.readRechecks = readRechecks;
    monitor().baselines.renew([nodeOf('sim-002')], 'test');
  };
  await days(3);
  assert.deepEqual(
    findings({ state: 'all' }).flatMap(({ kind, id }) => (kind === 'drift' ? id : [])),
    [drift.id],
  );
  assert.deepEqual(findings(), []);
  const kept = monitor().views.baselines({ nodeIds: [], part: 'sim-002/4', metric: drift.metric, earlier: true });
  assert.deepEqual(
    kept.map(({ current }) => current),
    [false, true],
  );

  for (const node of fleet.world.nodes) {
    node.installedDriver = '600.10';
    for (const one of node.gpus) slow(one, 0.95);
  }
  await fleet.enterService();
  await days(4);
  assert.deepEqual(
    findings().map(({ kind, effect, nodes }) => [kind, effect, nodes.length]),
    [['group', 'advise', 2]],
  );
  assert.match(findings()[0].message, /^16 GPUs moved together.*to driver 600\.10/);
});

test("a recheck keeps its baseline's load provider, and says so where that has gone", async (context) => {
  const { fleet, findings, monitor, nodeOf, recheck, restart } = await startWatchedFleet(context, { nodeCount: 1 });
  const toolOf = ({ waveId }) =>
    fleet.collector.store.results.find({ waveId }).find(({ check }) => check === 'gpu.hbm-bandwidth').measurements[0]
      .conditions.tool;
  const { processes } = fleet.world.node('sim-001');
  const nvbandwidth = processes.programOf('nvbandwidth');
  await restart('sim-001', () => processes.remove('nvbandwidth'));
  assert.equal(toolOf({ waveId: (await runWave(fleet, { plan: BANDWIDTH })).id }), 'pytorch');

  await restart('sim-001', () => processes.replace('nvbandwidth', nvbandwidth));
  assert.deepEqual([toolOf(await recheck('sim-001')), findings()], ['pytorch', []]);
  assert.equal(monitor().views.baselines({ nodeIds: [], part: 'sim-001/0' })[0].rechecks.length, 1);

  await restart('sim-001', () => ['python3', NODE_PROGRAM].map((tool) => processes.remove(tool)));
  assert.equal(toolOf(await recheck('sim-001')), 'nvbandwidth');
  assert.match(
    findings()[0].message,
    /gpu\.hbm-bandwidth was measured with nvbandwidth.*its baseline with pytorch.*drift cannot be followed/,
  );
  monitor().baselines.renew([nodeOf('sim-001')], 'test');
  assert.deepEqual(findings(), []);
});

test('an ended wave is read as it was stored, whatever the rules would say of it now', async (context) => {
  const { fleet } = await startWatchedFleet(context, { nodeCount: 2 });
  for (const name of ['sim-001', 'sim-002']) fleet.world.addFault(`pcie-x8@${name}`);
  const { id } = await runWave(fleet, { plan: planOf('gpu.pcie') });
  const { waves } = fleet.collector.store;
  waves.saveDefinition(id, { ...waves.definition(id), policy: { version: 1, checks: { 'gpu.pcie': {} } } });
  await fleet.stopCollector();
  await fleet.startCollector();
  await fleet.collector.requests.waive({ nodes: 'sim-002', check: 'gpu.pcie', by: 'site', reason: 'known' });
  const { verdict, findings } = fleet.collector.waves.nodeReport(id, 'sim-001');
  assert.deepEqual([verdict, findings[0].rule], ['fail', 'lanes']);
  assert.deepEqual(
    fleet.collector.waves.detail(id).findings.map(({ rule }) => rule),
    ['lanes'],
  );
});
