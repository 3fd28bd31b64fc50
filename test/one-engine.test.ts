import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { partSubject } from '../shared/model/subject.js';
import { resolvePolicy } from '../shared/policy/policy.js';
import { TelemetryEvaluator } from '../shared/rules/telemetry/evaluator.js';
import { telemetryRulesOf } from '../shared/rules/telemetry/layout.js';
import { analyzePaths } from './support/analyze.js';
import { airworthy } from './support/cli.js';
import { temporaryFolder } from './support/environment.js';
import { burnOf, planOf, runWave } from './support/sim-fleet.js';
import { writeTrainingLog } from './support/telemetry-log.js';
import { startWatchedFleet } from './support/watched-fleet.js';

const named = (findings) => findings.map(({ subject, rule }) => `${subject} ${rule}`);

async function judgeLog(options, policy = {}) {
  return named((await analyzePaths([writeTrainingLog(options)], {}, policy)).findings);
}

const onGpu = (index, change) => ({ change: (row) => (row.gpu === index && row.isLoaded ? change(row) : {}) });

test('one threshold of a policy takes effect in a wave, in the monitor and in analyze', async (context) => {
  const changes = { checks: { 'burn.thermal-soak': { 'peak-temperature': { limits: [{ max: 70 }] } } } };
  const policyFile = join(temporaryFolder(), 'policy.yaml');
  writeFileSync(policyFile, JSON.stringify(changes));
  // All GPUs are as warm as each other, so only the limit can tell them apart.
  const celsiusOf = (gpu) => (gpu === 3 ? 72 : 68);
  const log = writeTrainingLog({ change: ({ gpu, isLoaded }) => (isLoaded ? { celsius: celsiusOf(gpu) } : {}) });

  const byEachRoute = async (policyChanges) => {
    const { fleet, findings, pass, runJob } = await startWatchedFleet(context, { nodeCount: 1, policyChanges });
    const slots = (some) => some.filter(({ rule }) => rule === 'peak-temperature').map(({ subject }) => subject.slot);
    for (const [index, gpu] of fleet.world.node('sim-001').gpus.entries())
      gpu.overrides.gpu_temperature_celsius = celsiusOf(index);
    const endJob = runJob('sim-001');
    await pass(8);
    const monitor = slots(findings());
    endJob();
    await pass(1);
    const { id } = await runWave(fleet, { plan: planOf(burnOf(600), 'burn.thermal-soak') });
    const { stdout } = await airworthy(['analyze', log, '--json', ...(policyChanges ? ['--policy', policyFile] : [])]);
    return {
      monitor,
      wave: slots(fleet.collector.waves.nodeReport(id, 'sim-001').findings),
      analyze: named(JSON.parse(stdout).findings),
    };
  };
  assert.deepEqual(await byEachRoute(undefined), { monitor: [], wave: [], analyze: [] });
  assert.deepEqual(await byEachRoute(changes), { monitor: ['3'], wave: ['3'], analyze: ['gpu01/3 peak-temperature'] });
});

test("a site's own rule reads telemetry live and in logs", async (context) => {
  const rule = {
    type: 'telemetry',
    metric: 'gpu_power_watts',
    limits: [{ min: 300 }],
    load: { utilization: 0.9 },
    for: '2m',
  };
  const policyChanges = { checks: { 'burn.sustained': { 'low-power': { ...rule, action: 'Look at the job.' } } } };
  const stalled = onGpu(5, () => ({ watts: 150 }));
  assert.deepEqual([await judgeLog(stalled), await judgeLog(stalled, policyChanges)], [[], ['gpu01/5 low-power']]);

  const { findings, gpu, health, pass, runJob } = await startWatchedFleet(context, { nodeCount: 1, policyChanges });
  await pass(4);
  assert.deepEqual(findings(), [], 'an idle GPU draws little');
  runJob('sim-001');
  gpu('sim-001', 5).overrides.gpu_power_watts = 150;
  await pass(4);
  assert.deepEqual(
    [findings().map((one) => [one.subject.slot, one.rule, one.action]), health('sim-001').health],
    [[['5', 'low-power', 'Look at the job.']], 'quarantined'],
  );
});

for (const gpus of [4, 8]) {
  test(`on a lone node of ${gpus} GPUs, ten minutes of load show a faulty one and no other`, async () => {
    const found = (options) => judgeLog({ gpus, minutes: 10, ...options });
    assert.deepEqual(await found({}), [], 'warming up, warm slots and going idle are no faults');
    const oneIsHot = ({ gpu, celsius }) => ({ celsius: celsius - 6 + (gpu === 1 ? 18 : 0) });
    assert.deepEqual(await found({ change: oneIsHot }), ['gpu01/1 temperature']);
    assert.deepEqual(await found(onGpu(2, () => ({ clock: 1600 }))), ['gpu01/2 clock']);
    assert.deepEqual(await found(onGpu(0, () => ({ memoryClock: 1593 }))), ['gpu01/0 memory-clock']);
    assert.deepEqual(await found({ change: ({ gpu, second }) => (gpu === 3 && second > 120 ? false : {}) }), [
      'gpu01/3 missing',
    ]);
    assert.deepEqual(
      await found(onGpu(2, ({ second }) => (second < 100 ? { clock: 1200 } : {}))),
      [],
      'a dip does not last',
    );
  });
}

test('a GPU that works harder than its siblings is hotter through no fault of its own', async () => {
  const change = ({ gpu, isLoaded }) =>
    isLoaded ? { celsius: gpu === 0 ? 74 : 52, watts: gpu === 0 ? 690 : 380 } : {};
  assert.deepEqual(await judgeLog({ change }), []);
});

test('a snapshot is judged as it is, and one reading of a clock needs a wider margin', async () => {
  const found = (index, changes) => judgeLog({ minutes: 0, ...onGpu(index, () => changes) });
  assert.deepEqual(await found(0, {}), []);
  assert.deepEqual(await found(4, { reasons: '0x88' }), ['gpu01/4 power-brake']);
  assert.deepEqual(await found(0, { celsius: 89 }), ['gpu01/0 peak-temperature', 'gpu01/0 temperature']);
  assert.deepEqual([await found(2, { clock: 1550 }), await found(2, { clock: 1100 })], [[], ['gpu01/2 clock']]);
});

test('a log in which no rule can judge anything is incomplete', async () => {
  const path = join(temporaryFolder(), 'gpu01.csv');
  writeFileSync(path, 'index, memory.used [MiB], utilization.memory [%]\n0, 1, 0\n1, 1, 0\n');
  const { status, stderr } = await airworthy(['analyze', path]);
  assert.equal(status, 3);
  assert.match(stderr, /These rules could not be applied.*gpu\.ecc\s+\(uncorrected,/s);
});

test('a port that was tolerated as always down is judged anew once its agent calls it a rail', () => {
  const evaluator = new TelemetryEvaluator(telemetryRulesOf(resolvePolicy()));
  const [accepted, raised] = [new Map(), new Set()];
  const node = {
    id: 'n',
    name: 'n',
    gpuOf: () => undefined,
    clear: () => undefined,
    raise: ({ rule }) => raised.add(rule),
    acceptedLevel: (key) => accepted.get(key),
    saveLevel: (key, level) => accepted.set(key, level),
  };
  const subject = partSubject('port', 'n', 'mlx5_0');
  const downWith = (labels) => {
    const columns = { series: [{ metric: 'rdma_port_up', subject, labels }], subjectOf: () => subject };
    evaluator.take(node, { columns, values: new Float64Array(10), length: 10, periodMs: 60_000, atMs: 0 });
    return [...raised];
  };
  assert.deepEqual([downWith(undefined), downWith({ role: 'rail' })], [[], ['up']]);
});
