import assert from 'node:assert/strict';
import { test } from 'node:test';
import { python } from '../../../subsystems/gpu/simulation/python.js';
import { nvbandwidthFormat } from '../../../subsystems/gpu/tools/nvbandwidth.js';
import { runSimulated } from '../../support/run-check.js';
import { assertOutcome, rulesOf } from './outcomes.js';

const mfu = { check: 'training.mfu', parameters: { steps: 5 } };
const ALL_RANKS = [0, 1, 2, 3, 4, 5, 6, 7];

/** On the last node, the first `times` workloads end with this error on these ranks. */
function ending(
  kind,
  ranks,
  { times = Number.POSITIVE_INFINITY, started = true, message = 'no progress', result } = {},
) {
  let runs = 0;
  const program = (process) => {
    if (process.args[1] === 'probe' || ++runs > times) return python(process);
    const print = (fields) => process.print(JSON.stringify({ airworthy: 1, ...fields }));
    for (const rank of started ? ALL_RANKS : []) print({ type: 'start', rank, device: 'cuda', torch: '2.8.0' });
    if (result) print({ type: 'result', rank: 1, ...result });
    for (const rank of ranks) print({ type: 'error', rank, kind, message });
    return 1;
  };
  const prepare = ({ nodes }) => {
    for (const tool of ['nvbandwidth', 'gpu_burn', 'all_reduce_perf']) nodes.at(-1).processes.remove(tool);
    nodes.at(-1).processes.replace('python3', program);
  };
  return { prepare };
}

test('a GPU that hangs in work of its own fails, but a hang before it was opened is incomplete', async () => {
  for (const [check, rule] of [
    ['gpu.memory-sweep', 'hung'],
    ['burn.pulse', 'hung'],
    ['burn.sustained', 'dead-worker'],
  ]) {
    assertOutcome(
      await runSimulated(check, ending('stalled', [3])),
      'fail',
      [`${check}/${rule}`],
      /^sim-001 GPU 3 .*$/,
    );
    assert.equal((await runSimulated(check, ending('stalled', [3], { started: false }))).verdict, 'incomplete');
  }
});

test('ranks that stall in training may only be waiting, and do not fail', async () => {
  assert.equal((await runSimulated(mfu, ending('stalled', ALL_RANKS))).verdict, 'incomplete');
});

test('a copy that PyTorch finds wrong fails, though the next is clean', async () => {
  const node = await runSimulated('gpu.hbm-bandwidth', ending('wrong-copy', [2], { times: 1 }));
  assertOutcome(node, 'fail', ['gpu.hbm-bandwidth/corruption']);
});

test("CUDA's contained error fails a copy, as its other faults of the device do", async () => {
  const message = 'CUDA error: Invalid access of peer GPU memory over nvlink or a hardware error';
  assertOutcome(await runSimulated('gpu.pcie', ending('failed', [2], { message })), 'fail', ['gpu.pcie/crash']);
  assert.ok(nvbandwidthFormat.parse('[CUDA_ERROR_CONTAINED] error in expression cuStreamSynchronize(stream)').crashed);
});

test('wrong values in a collective fail the node, though the run then hangs', async () => {
  const result = { ranks: 8, bytes: 2 ** 33, rates: [400e9], wrong: 3 };
  const node = await runSimulated('nvlink.collectives', ending('stalled', [0], { result, times: 1 }));
  assertOutcome(node, 'fail', ['nvlink.collectives/wrong-values']);
});

test("a rank's own loss that is not finite fails its GPU, and the other nodes go on without it", async () => {
  for (const check of [mfu, { check: 'training.recovery' }]) {
    const { nodes } = await runSimulated([check], { ...ending('wrong-loss', [5]), nodeCount: 3 });
    assertOutcome(nodes[2], 'fail', [`${check.check}/finite-loss`], /GPU 5 /);
    assert.deepEqual(nodes.slice(0, 2).map(rulesOf), [[], []]);
  }
});

test('a job that diverges fails, and is not passed by one clean run', async () => {
  assertOutcome(await runSimulated(mfu, ending('diverged', ALL_RANKS)), 'fail', ['training.mfu/diverged']);
  const once = await runSimulated(mfu, ending('diverged', ALL_RANKS, { times: 1 }));
  assertOutcome(once, 'incomplete', ['training.mfu/diverged-once']);
});

test('a power supply that fails under pulsed load fails its node', async () => {
  const prepare = ({ nodes: [node] }) => {
    const real = node.processes.programOf('ipmitool');
    let hasPulsed = false;
    node.processes.replace('ipmitool', (process) => {
      hasPulsed ||= node.gpus[0].intensity > 0.3;
      if (!hasPulsed || !process.args.includes('sel')) return real(process);
      process.print('  99 | 01/01/2026 | 00:01:00 | Power Supply PS2 Status | Power Supply AC lost | Asserted');
      return 0;
    });
  };
  assertOutcome(await runSimulated('burn.pulse', { prepare }), 'fail', ['burn.pulse/supply'], /PS2/);
});
