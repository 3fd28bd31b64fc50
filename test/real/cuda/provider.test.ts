import assert from 'node:assert/strict';
import { existsSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, test } from 'node:test';
import { createLinuxHost } from '../../../agent/host/linux/linux-host.js';
import { airworthy } from '../../support/cli.js';
import { buildCudaDouble, cudaFile } from '../../support/cuda-double/index.js';
import { eventually, temporaryFolder } from '../../support/environment.js';
import { buildNvmlDouble } from '../../support/nvml-double.js';
import { runOnHosts } from '../../support/run-check.js';

const GPUS = 3;
const nvml = buildNvmlDouble();
const cuda = buildCudaDouble();
const kernelLog = join(temporaryFolder(), 'kmsg');
writeFileSync(kernelLog, '');

beforeEach(() => {
  nvml.reset();
  nvml.setDriver({ gpuCount: GPUS });
});

const settingsOf = (env, workloads) => ({
  gpu: { count: GPUS },
  bmc: 'none',
  workloads: { python: 'no-python', env: { LD_LIBRARY_PATH: cuda.folder, ...env }, ...workloads },
});

async function run(checks, env = {}, { workloads, ...options } = {}) {
  const host = createLinuxHost({ nvmlLibrary: nvml.library, kernelLogPath: kernelLog });
  try {
    return await runOnHosts(checks, [{ host, settings: settingsOf(env, workloads) }], options);
  } finally {
    await host.close();
  }
}

const onGpu = (index, faults) => ({ DOUBLE_GPU: nvml.uuid(index), ...faults });
const failed = ({ reasons }) => reasons.filter(({ effect }) => effect === 'fail');
const failedSlots = (outcome) => [...new Set(failed(outcome).map(({ subject }) => subject.slot))];
const said = ({ reasons }) => reasons.map(({ message }) => message).join('\n');

const sweep = { check: 'gpu.memory-sweep', parameters: { duration: 0, hold: 0 } };
const pulse = { check: 'burn.pulse', parameters: { duration: 1, periods: [1], startup: 0 } };
const corruption = { check: 'gpu.corruption', parameters: { repeats: 2 } };
const exchange = { check: 'nvlink.collectives', unsupported: 'listed' };

test('quick gives a whole verdict with no tool and no Python, and doctor says what will load the GPUs', async () => {
  const folder = temporaryFolder();
  const links = Array.from({ length: 18 }, (_, link) => `\t Link ${link}: 26.562 GB/s`).join('\n');
  const listing = [0, 1, 2].map((index) => `GPU ${index}: NVIDIA H200 (UUID: ${nvml.uuid(index)})\n${links}`);
  writeFileSync(join(folder, 'nvidia-smi'), `#!/bin/sh\necho '${listing.join('\n')}'\n`, { mode: 0o755 });
  const config = join(folder, 'agent.yaml');
  const telemetry = { nvmlLibrary: nvml.library, kernelLog };
  writeFileSync(config, JSON.stringify({ ...settingsOf(), dataDir: folder, telemetry }));
  const command = (...args) => airworthy([...args, '--config', config], { env: { PATH: folder } });

  const doctor = await command('doctor');
  assert.equal(doctor.status, 0, doctor.stdout);
  assert.match(doctor.stdout, /Load from libcuda: gpu \(pcie, hbm-bandwidth, corruption\), nvlink \(matrix\), burn/);
  assert.match(doctor.stdout, /Load from libcuda without NCCL: nvlink \(collectives\)/);
  assert.match((await command('doctor', '--plan', 'standard')).stdout, /libnccl.so.2 is not installed/);

  // The two doubles do not know of each other, so NVML shows load all along.
  const loaded = { utilizationPercent: 100, instantMilliwatts: 699_000, smMegahertz: 1485, reasons: 4 };
  for (let index = 0; index < GPUS; index++) nvml.setGpu(index, loaded);
  const check = await command('check', '--burn', '1s', '--force', '--json');
  const { verdict, findings, evidence } = check.json();
  assert.deepEqual([verdict, findings.map(({ message }) => message)], ['pass', []]);
  const tools = evidence.results.flatMap(({ measurements }) =>
    measurements.flatMap((one) => one.conditions.tool ?? []),
  );
  assert.deepEqual([...new Set(tools)], ['libcuda']);
  assert.match(evidence.results.flatMap(({ problems }) => problems).join(), /all-pairs exchange ran in place/);
});

test('the SMs of one GPU outvote the one that gets a bit wrong, in the battery and under load', async () => {
  const battery = await run(corruption, onGpu(1, { DOUBLE_WRONG: 'fp16 2' }));
  assert.deepEqual(failedSlots(battery), ['1']);
  assert.match(said(battery), /in FP16 product \(5 cases\)\. The other SMs outvoted SM 2\./);
  const load = await run(pulse, onGpu(2, { DOUBLE_WRONG: 'bf16 3' }));
  assert.deepEqual(failedSlots(load), ['2']);
  assert.match(said(load), /SM 3 disagreed with the GPU's other SMs/);
});

test('the other GPUs outvote one whose SMs all make the same error', async () => {
  const outcome = await run(corruption, onGpu(0, { DOUBLE_WRONG: 'fp8 all' }));
  assert.deepEqual(failedSlots(outcome), ['0']);
  assert.match(said(outcome), /other bits than 2 of 3 like GPUs for FP8 product/);
});

test('a stuck word of memory fails the sweep, a copy, the exchange and the collectives', async () => {
  const stuck = onGpu(1, { DOUBLE_STUCK_WORD: '1200000' });
  const swept = await run(sweep, stuck);
  assert.deepEqual(failedSlots(swept), ['1']);
  assert.match(said(swept), /the zeros pattern wrote 0000000000000000 and read 0404040404040404/);
  for (const [entry, env, rule] of [
    ['gpu.hbm-bandwidth', {}, 'corruption'],
    [exchange, {}, 'wrong-values'],
    ['nvlink.collectives', { LD_LIBRARY_PATH: cuda.withNccl }, 'wrong-values'],
  ]) {
    const outcome = await run(entry, { ...stuck, DOUBLE_STUCK_WORD: '2000000', ...env });
    assert.deepEqual(
      failed(outcome).map((finding) => finding.rule),
      [rule],
    );
  }
});

test("collectives use the system's NCCL, and only a plan that says so passes without it", async () => {
  const withNccl = await run('nvlink.collectives', { LD_LIBRARY_PATH: cuda.withNccl });
  assert.equal(withNccl.verdict, 'pass', said(withNccl));
  const rates = withNccl.result.measurements.filter(({ metric }) => metric === 'nccl_bus_bytes_per_second');
  assert.deepEqual(
    rates.map(({ labels, value }) => [labels.operation, Math.round(value / 1e9)]),
    [
      ['all-reduce', 370],
      ['all-to-all', 370],
    ],
  );
  const without = await run('nvlink.collectives');
  assert.deepEqual([without.verdict, /NCCL is not installed|libnccl/.test(said(without))], ['incomplete', true]);
});

test('GPUs with no peer access copy through the host, which fails the matrix', async () => {
  const outcome = await run('nvlink.matrix', { DOUBLE_NO_PEERS: '1' });
  assert.equal(outcome.verdict, 'fail');
  assert.match(said(outcome), /37 GB\/s/);
});

for (const [name, fault, pattern] of [
  ['a launch failure', 'cuStreamSynchronize 719 3', /unspecified launch failure/],
  ['an ECC error', 'cuStreamSynchronize 214 3', /uncorrectable ECC error/],
  ['a call that never returns', 'cuStreamSynchronize hang 3', /no progress for 8 s in the \w[\w ]+ pattern/],
])
  test(`${name} fails its own GPU, and the others finish`, async () => {
    const outcome = await run(sweep, onGpu(1, { DOUBLE_FAIL: fault }), { workloads: { stall: 8 } });
    assert.deepEqual(failedSlots(outcome), ['1']);
    assert.match(failed(outcome)[0].message, pattern);
    const swept = outcome.result.measurements.filter(({ metric }) => metric === 'memory_sweep_bytes');
    assert.deepEqual(
      swept.map(({ subject }) => subject.slot),
      ['0', '2'],
    );
  });

const stub = temporaryFolder();
symlinkSync(cudaFile('lib/stubs/libcuda.so'), join(stub, 'libcuda.so.1'));

for (const [name, entry, env, pattern] of [
  ['too little memory', 'gpu.hbm-bandwidth', { DOUBLE_FAIL: 'cuMemAlloc_v2 2 1' }, /ran out of memory on GPU 0/],
  ['memory that is taken during a sweep', sweep, { DOUBLE_FAIL: 'cuMemAlloc_v2 2 20' }, /below the minimum/],
  ['a crash in the library', sweep, { DOUBLE_FAIL: 'cuLaunchKernel crash' }, /ended by SIGABRT/],
  ['an old driver', sweep, { DOUBLE_CUDA: '12000' }, /runs only CUDA 12\.0, and our kernels need 12\.2/],
  ["NVIDIA's stub", sweep, { LD_LIBRARY_PATH: stub }, /the toolkit's stub, not the driver's/],
  ['no libcuda', sweep, { LD_LIBRARY_PATH: '' }, /libcuda cannot be used \(.*No such file/],
  ['SMs that take no part', corruption, { DOUBLE_SMS: '3' }, /only 3 of its 4 SMs took part/],
  ['GPUs in another order', 'gpu.hbm-bandwidth', { DOUBLE_OTHER_ORDER: '1' }, /CUDA opened 00000002\w+ where/],
])
  test(`${name}: the node is incomplete, and the result says why`, async () => {
    const outcome = await run(entry, env);
    assert.equal(outcome.verdict, 'incomplete');
    assert.match(said(outcome), pattern);
  });

test('driver 535 and the A100 run every case but FP8', async () => {
  for (const env of [{ DOUBLE_CUDA: '12020' }, { DOUBLE_CAPABILITY: '80' }]) {
    const { verdict, result } = await run(corruption, env);
    const cases = Object.keys(result.digests[0].values);
    assert.deepEqual([verdict, cases.length, cases.filter((name) => /fp8/i.test(name))], ['pass', 37, []]);
  }
});

test('a cancel ends every process that holds the driver', async () => {
  const holders = () => {
    const childrenOf = (pid) => readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').match(/\d+/g) ?? [];
    return childrenOf(process.pid)
      .flatMap(childrenOf)
      .filter((pid) => /memory_sweep/.test(readFileSync(`/proc/${pid}/cmdline`, 'utf8')));
  };
  let started;
  const onWave = (wave) => {
    started = eventually('the workers', () => holders().length === GPUS && holders()).finally(() => wave.cancel());
  };
  const { verdict } = await run({ ...sweep, parameters: { duration: 600 } }, {}, { onWave });
  assert.equal(verdict, 'incomplete');
  const isAlive = (pid) => existsSync(`/proc/${pid}`) && !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  const pids = await started;
  await eventually('the workers to end', () => !pids.some(isAlive));
});
