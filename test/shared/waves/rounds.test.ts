import assert from 'node:assert/strict';
import { test } from 'node:test';
import { gpuSubject } from '../../../shared/model/subject.js';
import { atOnce } from '../../../shared/sliced.js';
import { judgeWave } from '../../../shared/waves/judge-wave.js';
import { nextRound } from '../../../shared/waves/next-round.js';
import { runSimulated } from '../../support/run-check.js';

const notPassed = ({ nodes }) =>
  nodes.filter(({ verdict }) => verdict !== 'pass').map(({ name, verdict }) => `${name} ${verdict}`);
const sparse = { telemetry: { period: 600, block: 6000 } };
const bandwidth = { check: 'fabric.bandwidth', parameters: { repeats: 1 } };

test('a peer-only result is measured once more: it fails if it repeats, and both results are kept', async () => {
  const lasting = await runSimulated('gpu.hbm-bandwidth', {
    nodeCount: 3,
    faults: ['slow-hbm@sim-001'],
    settings: sparse,
  });
  assert.deepEqual(
    [notPassed(lasting), lasting.results.length, lasting.nodes[1].results.length],
    [['sim-001 fail'], 2, 1],
  );

  const repairAfterFirstRun = (world) =>
    world.clock.after(lasting.results[0].endedAtMs - world.clock.nowMs() + 1, () =>
      world.removeFault('slow-hbm@sim-001'),
    );
  const passing = await runSimulated('gpu.hbm-bandwidth', {
    nodeCount: 3,
    faults: ['slow-hbm@sim-001'],
    settings: sparse,
    prepare: repairAfterFirstRun,
  });
  assert.deepEqual([notPassed(passing), passing.results.length], [[], 2]);
});

test('a slow pair fails only its faulty end, also with an odd node out', async () => {
  const wave = await runSimulated([bandwidth], { nodeCount: 5, faults: ['slow-cable@sim-001'], settings: sparse });
  assert.deepEqual(notPassed(wave), ['sim-001 fail']);
});

test('one bad switch of two does not fail the nodes under the other', async () => {
  const wave = await runSimulated([bandwidth], { nodeCount: 8, faults: ['bad-leaf@leaf-02'], settings: sparse });
  assert.deepEqual(
    notPassed(wave),
    [5, 6, 7, 8].map((number) => `sim-00${number} fail`),
  );
});

test('a collective that one node slows is narrowed to it, and runs again over all the others', async () => {
  const wave = await runSimulated('fabric.collectives', {
    nodeCount: 9,
    faults: ['port-half-rate@sim-007'],
    settings: sparse,
  });
  assert.deepEqual(notPassed(wave), ['sim-007 fail']);
  assert.deepEqual([wave.steps.at(-1).nodeIds.length, wave.steps.at(-1).witnesses], [8, []]);
});

test("a node whose own GPU erred in the search for another's fault is not passed by the next full run", async () => {
  const rule = { type: 'measurement', metric: 'workload_device_hung', subject: 'gpu', optional: true, error: true };
  const policy = { checks: { 'fabric.collectives': { hung: { ...rule, limits: [{ max: 0 }], action: 'Reboot.' } } } };
  const { steps, nodes, state } = await runSimulated('fabric.collectives', {
    ...{ nodeCount: 9, faults: ['port-half-rate@sim-007'], settings: sparse, policy },
  });
  const ids = nodes.map(({ name }) => name);
  steps.pop();
  const half = steps.find(({ nodeIds, witnesses }) => witnesses.length > 0 && nodeIds.includes('sim-007'));
  const subject = gpuSubject(nodes[8].node.inventory.gpus[0]);
  const { measurements } = half.results.find(({ nodeId }) => nodeId === 'sim-009');
  measurements.push({ metric: rule.metric, subject, value: 1, conditions: {} });
  const [rerun] = atOnce(nextRound(state, new Set(ids)));
  assert.deepEqual(
    ids.filter((id) => !rerun.nodeIds.includes(id)),
    ['sim-007', 'sim-009'],
  );
});

test('a node that failed early is left out of later group steps', async () => {
  const wave = await runSimulated(['gpu.pcie', 'fabric.collectives'], {
    nodeCount: 3,
    faults: ['pcie-x8@sim-002'],
    settings: sparse,
  });
  assert.deepEqual(notPassed(wave), ['sim-002 fail']);
  assert.deepEqual(
    wave.steps.filter(({ entry }) => entry === 'fabric.collectives').map(({ nodeIds }) => nodeIds),
    [['sim-001', 'sim-003']],
  );
});

test('a node whose tool hangs does not hold the others until its deadline', async () => {
  const wave = await runSimulated(['gpu.dcgm', 'fabric.collectives'], {
    nodeCount: 4,
    settings: sparse,
    prepare: (world) => {
      const { processes } = world.node('sim-001');
      const program = processes.programOf('dcgmi');
      processes.replace('dcgmi', (call) => (call.args.includes('diag') ? call.hang() : program(call)));
    },
  });
  assert.deepEqual(notPassed(wave), ['sim-001 incomplete']);
  assert.ok(wave.nodes[1].result.endedAtMs < wave.nodes[0].result.endedAtMs);
});

test('the same failure on nearly every node is one finding, and sidelines nobody', async () => {
  const faults = [1, 2, 3, 4].map((number) => `pcie-x8@sim-00${number}`);
  const wave = await runSimulated(['gpu.pcie', 'fabric.collectives'], { nodeCount: 4, faults, settings: sparse });
  const failures = wave.fleetFindings.filter(({ effect }) => effect === 'fail');
  assert.deepEqual([...new Set(failures.map(({ subject }) => subject.kind))], ['fleet']);
  assert.match(failures[0].message, /4 of 4 nodes, which is likely one set-up problem/);
  assert.equal(wave.steps.at(-1).nodeIds.length, 4);
});

for (const [fault, effect] of [
  ['power-sag', 'fail'],
  ['hot-rack', 'advise'],
]) {
  test(`${fault} is one finding, which names the rack`, async () => {
    const burn = { check: 'burn.sustained', parameters: { duration: 900 } };
    const settings = { telemetry: { period: 30 } };
    const { fleetFindings } = await runSimulated([burn, 'burn.thermal-soak'], {
      nodeCount: 20,
      faults: [`${fault}@rack-03`],
      settings,
    });
    assert.deepEqual(
      fleetFindings.map((one) => [one.subject.id, one.effect, one.nodeIds.length]),
      [['rack/rack-03', effect, 4]],
    );
  });
}

test('all that one GPU breaks is one finding, and its Xid leads', async () => {
  const burn = { check: 'burn.sustained', parameters: { duration: 300 } };
  const faults = ['gpu-lost@sim-001/3', 'ecc-uncorrected@sim-002/1', 'pcie-x8@sim-003/0', 'pcie-x8@sim-003/5'];
  const wave = await runSimulated(['gpu.pcie', burn, 'gpu.ecc', 'gpu.xid'], { nodeCount: 3, faults });
  const rulesOf = (findings) => findings.filter(({ effect }) => effect === 'fail').map(({ rule }) => rule);
  assert.deepEqual(
    wave.fleetFindings
      .filter(({ effect }) => effect === 'fail')
      .map(({ nodeIds, subject, rule, members }) => `${nodeIds}/${subject.slot} ${rule}: ${rulesOf(members)}`),
    [
      'sim-001/3 xid: dead-worker',
      'sim-002/1 xid: uncorrected,remap-pending,since-load',
      'sim-003/0 lanes: lanes,host-to-device,host-to-device',
    ],
  );
  const [xid, ...others] = wave.findings.filter(({ kind }) => kind === 'event');
  assert.deepEqual([xid.rule, xid.evidence.eventIds.length, others], ['xid', 2, []]);
});

test("an error or a hang in a sweep's early round stands, though the node's later rounds are clean", async () => {
  const scaling = { check: 'storage.scaling', parameters: { duration: 5, size: '64MiB' } };
  const wave = await runSimulated([scaling], { nodeCount: 2, settings: sparse });
  const { state } = wave;
  assert.deepEqual([notPassed(wave), state.steps.map(({ nodeIds }) => nodeIds.length)], [[], [1, 2]]);
  const [{ measurements, subjects }] = state.steps[0].results;
  measurements.push({ metric: 'storage_io_errors', subject: subjects[0], value: 1, conditions: {} });
  assert.deepEqual(
    judgeWave(state).nodes.map(({ verdict }) => verdict),
    ['fail', 'pass'],
  );
  Object.assign(state.steps[0].results[0], { status: 'timed-out', measurements: [] });
  assert.deepEqual(
    judgeWave(state).nodes.map(({ verdict }) => verdict),
    ['incomplete', 'pass'],
  );
});

test('a wave says which values had no peers, no limit, or neither', async () => {
  const checks = ['gpu.hbm-bandwidth', 'nvlink.collectives', 'fabric.ports'];
  assert.deepEqual((await runSimulated(checks, { nodeCount: 6, settings: sparse })).notes, []);
  const policy = { checks: { 'gpu.hbm-bandwidth': { bandwidth: { limits: [{ models: ['h200-sxm'] }] } } } };
  assert.deepEqual((await runSimulated(checks, { settings: sparse, policy })).notes, [
    'Measured but not judged (no limit, and fewer than 6 peers): fabric ports.',
    'Judged by the specification alone (fewer than 6 peers): collective bus bandwidth.',
    'Judged by peers alone (no limit applies): memory bandwidth.',
  ]);
});
