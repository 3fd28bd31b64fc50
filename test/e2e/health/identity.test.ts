import assert from 'node:assert/strict';
import { test } from 'node:test';
import { planDrains } from '../../../collector/schedulers/plan-drains.js';
import { retestRequestSchema } from '../../../shared/api/requests.js';
import { judgeNode } from '../../../shared/gate/judge-node.js';
import { exchangeGpus, startMachines } from '../../support/machines.js';
import { burnOf } from '../../support/sim-fleet.js';

const [A, B, C] = ['sim-001', 'sim-002', 'sim-003'];
const BURN = ['gpu.enumeration', 'gpu.hbm-bandwidth', burnOf(300)];
const rulesOf = (findings) => findings.map(({ rule, effect }) => `${rule} ${effect}`).sort();
const listAs = (uuid) => (node) => Object.assign(node.gpu(2), { uuid }, { info: { ...node.gpu(2).info, uuid } });
const failGpu = (gpu) => gpu.raiseXid(48, 'An uncorrectable double bit error');

test("a joined node is refused another's name, so a fault and a certificate both stay", async (context) => {
  const { fleet, start, gpu, pass, health, findings, runWave, nodeOf } = await startMachines(context, { nodeCount: 3 });
  await runWave(C, ...BURN);
  failGpu(gpu(A, 2));
  await pass(1);
  for (const away of [A, C]) {
    await fleet.stopAgent(away);
    assert.match(await start(B, { name: away }), new RegExp(`the name "${away}" belongs to a node that is away`));
  }
  await pass(90);
  assert.equal(health(A).health, 'quarantined');
  assert.ok(findings().some(({ rule, nodes }) => rule === 'xid' && nodes[0] === A));
  assert.equal(fleet.collector.certificates.currentOf(nodeOf(C).id).length, 1);
  assert.equal(await start(B, { name: 'spare' }), undefined);
});

test('a renamed node keeps its certificate when its old name is used again, and can be retested', async (context) => {
  const { fleet, start, runWave, certificatesOf } = await startMachines(context);
  const wave = await runWave(A, ...BURN);
  await start(A, { name: 'moved' });
  assert.equal(await start(B, { name: A }), undefined);
  assert.equal(certificatesOf(A).length, 1);
  const { scope } = fleet.collector.requests.retest(
    wave.id,
    retestRequestSchema.parse({ nodes: 'moved', dryRun: true }),
    'test',
  );
  assert.deepEqual(Object.keys(scope), ['moved']);
});

test('a GPU that two connected nodes list stays with its owner, also through a restart, and is a finding', async (context) => {
  const { fleet, start, gpu, pass, healthOf, findingsOf, runWave, idOf } = await startMachines(context);
  await runWave(A, ...BURN);
  const [bad, own] = [gpu(A, 2), gpu(B, 2).uuid];
  failGpu(bad);
  await start(B, { change: listAs(bad.uuid) });
  failGpu(gpu(B, 2));
  await runWave(B, ...BURN);
  await fleet.stopAgent(A);
  await pass(2);
  await start(A);

  assert.deepEqual(
    findingsOf(A).map(({ rule, value }) => [rule, value]),
    [['xid', 1]],
  );
  const trends = fleet.collector.store.measurements.trendsOfSubject(bad.uuid);
  assert.deepEqual([...new Set(trends.map(({ nodeId }) => nodeId))], [idOf(A)]);
  assert.match(findingsOf(B).find(({ rule }) => rule === 'clash').message, /its GPU 2 .* is also listed by sim-001/);
  assert.deepEqual([healthOf(B).health, fleet.collector.certificates.currentOf(idOf(B))], ['quarantined', []]);

  await start(B, { change: listAs(own) });
  assert.ok(!findingsOf(B).some(({ rule }) => rule === 'clash'));
  assert.deepEqual(rulesOf(findingsOf(A)), ['xid fail']);
});

test("a node fails its wave while it lists another's GPU, and passes its retest once it does not", async (context) => {
  const { fleet, start, gpu, healthOf, findingsOf, runWave, idOf, certificatesOf } = await startMachines(context);
  const own = gpu(B, 2).uuid;
  await start(B, { change: listAs(gpu(A, 2).uuid) });
  const wave = await runWave(`${A},${B}`, ...BURN);
  const verdictOf = (machine) => fleet.collector.store.verdicts.ofNode(idOf(machine), 1)[0];
  assert.deepEqual([verdictOf(A).verdict, verdictOf(B).verdict], ['pass', 'fail']);
  assert.deepEqual(rulesOf(verdictOf(B).findings), ['clash fail']);
  assert.equal(findingsOf(B).filter(({ rule }) => rule === 'clash').length, 1);
  assert.equal(judgeNode(fleet.collector.waves.nodeReport(wave.id, B).evidence).verdict, 'fail');

  await start(B, { change: listAs(own) });
  await fleet.waveEnd(fleet.collector.requests.retest(wave.id, retestRequestSchema.parse({}), 'test').wave.id);
  assert.deepEqual(
    [verdictOf(B).verdict, healthOf(B).quarantinedAtMs, certificatesOf(B).length],
    ['pass', undefined, 1],
  );
});

test('a fault goes with its GPU to another node and back', async (context) => {
  const { fleet, start, gpu, pass, findingsOf } = await startMachines(context);
  failGpu(gpu(A, 2));
  await pass(1);
  for (const [from, to] of [
    [A, B],
    [B, A],
  ]) {
    await Promise.all([A, B].map((machine) => fleet.stopAgent(machine)));
    exchangeGpus(fleet.world.node(A), fleet.world.node(B), 2);
    await start(to);
    await start(from);
    assert.deepEqual(
      [from, to].map((machine) => findingsOf(machine).some(({ rule }) => rule === 'xid')),
      [false, true],
    );
  }
});

for (const hardwareId of ['board', undefined])
  test(`a reimaged node is known under its full domain name, ${hardwareId ? 'by its board' : 'by its NICs'}`, async (context) => {
    const prepare = (node) => Object.assign(node.inventoryOverrides, { hardwareId });
    const { start, gpu, pass, idOf, healthOf, findingsOf, fleet } = await startMachines(context, { prepare });
    const id = idOf(A);
    failGpu(gpu(A, 2));
    await pass(1);
    await start(A, { name: `${A}.cluster.example`, reimage: true });
    assert.deepEqual([idOf(A), healthOf(A).health, rulesOf(findingsOf(A))], [id, 'quarantined', ['xid fail']]);
    assert.equal(fleet.collector.store.nodes.list().length, 2);
  });

test("another board takes a node's name only by an operator's decision, and neither sheds the fault", async (context) => {
  const { fleet, start, pass, idOf, healthOf, findingsOf, runWave, monitor, nodeOf } = await startMachines(context);
  await runWave(A, ...BURN);
  const oldId = idOf(A);
  const node = fleet.world.node(A);
  node.kernelLog.write('mce: [Hardware Error]: CPU 3: Machine Check Exception: 5 Bank 5: be00000000800400');
  await pass(1);
  assert.equal(healthOf(A).health, 'quarantined');
  const onBoard = (hardwareId) => () => Object.assign(node.inventoryOverrides, { hardwareId });
  const oldBoard = nodeOf(A).inventory.host.hardwareId;
  assert.match(await start(A, { reimage: true, change: onBoard('new') }), /nodes sim-001 --admit/);
  await pass(90);
  assert.match(await start(A), /--admit/);

  monitor().maintenance.start([nodeOf(A)], 'ann', 'a new board');
  assert.equal(await start(A), undefined);
  assert.notEqual(idOf(A), oldId);
  assert.deepEqual(fleet.collector.certificates.currentOf(oldId), []);
  assert.deepEqual([healthOf(A).health, healthOf(A).released], ['quarantined', true]);
  assert.deepEqual(rulesOf(findingsOf(A)), ['earlier-fault fail', 'part-swapped advise']);
  monitor().maintenance.end([nodeOf(A)], 'ann');
  await pass(20);
  assert.deepEqual([healthOf(A).health, findingsOf(A)], ['healthy', []]);

  const inB = (other) => Object.assign(other.inventoryOverrides, { hardwareId: oldBoard });
  await start(B, { name: 'repaired', reimage: true, change: inB });
  assert.deepEqual([idOf(B), healthOf(B).health], [oldId, 'quarantined']);
  assert.match(findingsOf(B)[0].message, /was retired in quarantine, and is back/);
});

test('a node that the command line revokes stays out until it admits it, and keeps its quarantine', async (context) => {
  const { cli, start, gpu, pass, healthOf } = await startMachines(context, { nodeCount: 1 });
  const nodes = (...args) => cli('nodes', ...args);
  failGpu(gpu(A, 2));
  await pass(1);
  assert.match((await nodes(A, '--revoke')).stderr, /nodes 'sim-001' --admit/);
  assert.match(await start(A, { name: 'fresh', reimage: true }), /sim-001 was revoked/);
  assert.equal((await nodes('--admit')).status, 2);
  assert.match((await nodes(A, '--admit', '--yes')).stdout, /^sim-001: admitted/);
  assert.equal(await start(A), undefined);
  assert.equal(healthOf(A).health, 'quarantined');
});

test('a machine that replaces a healthy one gets its name after an hour', async (context) => {
  const { start, pass, fleet } = await startMachines(context, { nodeCount: 1 });
  const change = (node) => Object.assign(node.inventoryOverrides, { hardwareId: 'new' });
  assert.match(await start(A, { reimage: true, change }), /is away/);
  await pass(60);
  assert.equal(await start(A), undefined);
  assert.equal(fleet.collector.store.nodes.list({ withRetired: true }).length, 2);
});

const dimm = (serial) => `\x11\x1b${'\0'.repeat(10)}\x01\x01\0\0\x01${'\0'.repeat(7)}\x02\0\0A1\0${serial}\0\0`;
const swaps = [
  ['NIC', '/sys/class/infiniband/mlx5_3/node_guid', 'a088:c203:0000:0001', ['fabric.ports', 'storage.devices']],
  ['drive', '/sys/class/nvme/nvme1/serial', 'NEW0001', ['storage.devices']],
  ['DIMM', '/sys/firmware/dmi/entries/17-0/raw', dimm('22'), ['gpu.hbm-bandwidth', 'fabric.ports', 'storage.devices']],
];
for (const [part, path, content, due] of swaps)
  test(`a swapped ${part} supersedes the certificate, until what it affects has passed again`, async (context) => {
    const prepare = (node) => node.files.setNow(swaps[2][1], dimm('11'));
    const machines = await startMachines(context, { nodeCount: 1, prepare });
    const { fleet, start, runWave, findingsOf, certificatesOf, healthOf, pass } = machines;
    const wave = await runWave(A, 'gpu.hbm-bandwidth', 'fabric.ports', 'storage.devices');
    const before = fleet.world.node(A).files.readNow(path);
    await start(A, { change: (node) => node.files.removeNow(path) });
    await start(A, { change: (node) => node.files.setNow(path, before) });
    assert.equal(certificatesOf(A).length, 1, 'a part that cannot be seen for a while was not swapped');
    await start(A, { change: (node) => node.files.removeNow(path) });
    await start(A, { change: (node) => node.files.setNow(path, content) });
    assert.deepEqual([certificatesOf(A), healthOf(A).health], [[], 'degraded']);
    assert.match(
      findingsOf(A)[0].message,
      new RegExp(`a ${part} was swapped: .* It must pass ${due.join(', ')} again`),
    );
    await runWave(A, 'gpu.enumeration');
    assert.deepEqual(rulesOf(findingsOf(A)), ['part-swapped advise']);

    const retest = fleet.collector.requests.retest(wave.id, retestRequestSchema.parse({ nodes: A }), 'test').wave;
    await fleet.waveEnd(retest.id);
    await pass(1);
    const ran = fleet.collector.store.waves.definition(retest.id).nodes[0].retest?.entries ?? due;
    assert.deepEqual([ran, findingsOf(A), certificatesOf(A)[0].waveId], [due, [], retest.id]);
  });

test('an event that is lost in a gap is reported again, and one that was stored is not counted twice', async (context) => {
  const { gpu, pass, healthOf, findingsOf, loseRecords } = await startMachines(context, { nodeCount: 1 });
  failGpu(gpu(A, 1));
  await pass(1);
  await loseRecords(A, () => failGpu(gpu(A, 2)));
  await pass(1);
  assert.deepEqual(
    findingsOf(A).map(({ subject, value }) => [subject.slot, value]),
    [
      ['1', 1],
      ['2', 1],
    ],
  );
  assert.equal(healthOf(A).health, 'quarantined');
});

test('after a gap, a node whose agent does not answer is unknown until it passes under load', async (context) => {
  const { fleet, cli, gpu, pass, healthOf, loseRecords, recheck } = await startMachines(context);
  fleet.agentOf(A).runtime.restater.take = () => undefined;
  for (const machine of [A, B]) await loseRecords(machine, () => gpu(machine, 2).raiseXid(13, 'Graphics Exception'));
  await pass(10);
  assert.deepEqual([healthOf(A).health, healthOf(B).health], ['unknown', 'healthy']);
  assert.match((await cli('nodes')).stdout, /^sim-001: Records of it were lost/m);
  await recheck(A);
  assert.equal(healthOf(A).health, 'healthy');
});

test('after a restore, faults of this boot, of an earlier one and of a wave all come back', async (context) => {
  const machines = await startMachines(context, { nodeCount: 4 });
  const { fleet, start, gpu, pass, healthOf, findingsOf, certificatesOf, runWave, backUp, restore, recheck } = machines;
  await runWave('sim-[001-004]', ...BURN);
  const backup = await backUp();
  failGpu(gpu(A, 2));
  gpu(B, 2).raiseXid(64, 'Row remapping failed');
  await pass(1);
  await start(B, { change: (node) => node.reboot() });
  fleet.world.addFault(`slow-disk@${C}`);
  const wave = await runWave(C, 'storage.sequential-read');
  assert.equal(wave.nodes[0].verdict, 'fail');

  await restore(backup);
  const states = [...fleet.collector.store.nodeRecords.all().values()];
  const drained = states.map((record, name) => ({ name, record, standing: { ours: 'a fault' }, isCounted: false }));
  assert.equal(planDrains(drained, { maxShare: 0.1 }).size, 4, 'no drain is lifted before its node has answered');
  await pass(3);
  assert.deepEqual(
    [A, B, C].map((machine) => [healthOf(machine).health, certificatesOf(machine)]),
    Array(3).fill(['quarantined', []]),
  );
  assert.deepEqual([healthOf('sim-004').health, certificatesOf('sim-004').length], ['healthy', 1]);
  assert.deepEqual(
    [A, B].map((machine) => findingsOf(machine).map(({ rule, subject }) => [rule, subject.slot])),
    [[['xid', '2']], [['xid', '2']]],
  );

  await recheck(C);
  assert.equal(healthOf(C).health, 'quarantined', 'a recheck does not read the disk');
  fleet.world.removeFault(`slow-disk@${C}`);
  await runWave(C, 'storage.sequential-read', burnOf(300));
  await start(C);
  assert.equal(healthOf(C).health, 'healthy');
});

test('a node that is reimaged before it can answer a restored collector stays unknown', async (context) => {
  const { fleet, start, gpu, pass, healthOf, backUp, restore } = await startMachines(context, { nodeCount: 1 });
  const backup = await backUp();
  failGpu(gpu(A, 2));
  await pass(1);
  await fleet.stopAgent(A);
  await restore(backup);
  await start(A, { reimage: true });
  await start(A);
  assert.equal(healthOf(A).health, 'unknown');
});

test('an event that arrives after its GPU has moved quarantines the node that has the GPU', async (context) => {
  const { fleet, start, gpu, pass, findingsOf } = await startMachines(context);
  await fleet.agentOf(A).uplink.stop();
  gpu(A, 2).raiseXid(64, 'Row remapping failed');
  await pass(1);
  await Promise.all([A, B].map((machine) => fleet.stopAgent(machine)));
  exchangeGpus(fleet.world.node(A), fleet.world.node(B), 2);
  await start(B);
  await start(A);
  assert.deepEqual(
    [A, B].map((machine) => findingsOf(machine).some(({ rule }) => rule === 'xid')),
    [false, true],
  );
});

test('a clock that is a day off is a finding, and charts show the samples at the right time', async (context) => {
  const { fleet, pass, findingsOf, idOf, runJob } = await startMachines(context);
  const { clock } = fleet.world.node(A);
  const { nowMs } = clock;
  const chart = async (minutes) => {
    const toMs = fleet.clock.nowMs();
    const query = {
      nodeId: idOf(A),
      fromMs: toMs - minutes * 60_000,
      toMs,
      metrics: ['gpu_power_watts'],
      maxPoints: 500,
    };
    return (await fleet.collector.store.clockOffsets.series(query))[0];
  };
  for (const [days, words] of [
    [1, '24 h ahead of'],
    [-1, '24 h behind'],
  ]) {
    clock.nowMs = () => nowMs() + days * 86_400_000;
    await pass(5);
    assert.deepEqual(
      findingsOf(A).map(({ message }) => message),
      [`${A}: its clock is ${words} the collector's.`],
    );
    clock.nowMs = nowMs;
    await pass(5);
    assert.deepEqual([findingsOf(A), findingsOf(B)], [[], []]);
  }
  clock.nowMs = () => nowMs() + 86_400_000;
  await pass(5);
  const startedAtMs = fleet.clock.nowMs();
  runJob(A);
  await pass(5);
  const { atMs, mean } = await chart(30);
  const steps = atMs.slice(1).map((one, place) => one - atMs[place]);
  assert.ok(atMs.length > 80 && Math.min(...steps) > 0 && Math.max(...steps) <= 60_000, String(steps));
  assert.ok(Math.abs(atMs[mean.findIndex((watts) => watts > 300)] - startedAtMs) <= 40_000);
});

test('blocks that waited for the collector are not taken for a clock that is behind', async (context) => {
  const { fleet, pass, findings } = await startMachines(context, { nodeCount: 1 });
  await fleet.stopCollector();
  await pass(5);
  await fleet.startCollector();
  await pass(5);
  assert.deepEqual(findings({ state: 'all' }), []);
});
