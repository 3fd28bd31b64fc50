import assert from 'node:assert/strict';
import { test } from 'node:test';
import { inputMasks, kernelCases } from '../../../agent/workloads/cuda/battery-cases.js';
import { CertificateDrafter } from '../../../shared/certificates/certificate-drafter.js';
import { describeCertificate } from '../../../shared/certificates/describe-certificate.js';
import { builtInPlan } from '../../../subsystems/plans.js';
import { runSimulated } from '../../support/run-check.js';

const toolsOf = ({ results }) => [
  ...new Set(results.flatMap(({ measurements }) => measurements.flatMap(({ conditions }) => conditions.tool ?? []))),
];

test('with only the driver, quick passes and says what it rests on, and peers show a slow NVSwitch', async () => {
  const options = { tools: 'none', nodeCount: 8, faults: ['nvswitch-slow@sim-002'] };
  const { nodes, notes } = await runSimulated(builtInPlan('quick', 60).checks, options);
  assert.deepEqual(
    nodes.filter(({ verdict }) => verdict !== 'pass').map(({ name }) => name),
    ['sim-002'],
  );
  assert.ok(nodes[1].reasons.some(({ rule }) => rule === 'exchange'));
  assert.deepEqual(toolsOf(nodes[0]), ['libcuda']);
  assert.match(notes.join(), /nvlink.collectives was not whole on 8 nodes, which this plan accepts: NCCL is not/);
  const remarks = nodes[0].results.flatMap(({ notes, problems }) => [...notes, ...problems]).join('\n');
  assert.match(remarks, /all-pairs exchange ran in place of collectives/);
  const loose = /floor for compute rate under load catches only gross faults, .* libcuda on h200-sxm is not known/;
  assert.match(notes.join('\n'), loose);
  const wave = { id: 'w', createdAtMs: 0 };
  const drafter = new CertificateDrafter({ wave, definition: nodes[0].evidence, atMs: 0 });
  const { head } = drafter.draft(nodes[0], nodes[0].node.inventory);
  assert.match(Object.fromEntries(describeCertificate(head))['Loose floors'].join('\n'), loose);
});

test("a floor from a known rate, or of the site's own, is not called loose", async () => {
  const burn = { check: 'burn.sustained', parameters: { duration: 60, hostLoad: 'off' } };
  const policy = { checks: { 'burn.sustained': { flops: { limits: [{ tool: 'libcuda', min: 400e12 }] } } } };
  for (const options of [{}, { tools: 'none', policy }]) {
    const { verdict, notes } = await runSimulated([burn], options);
    assert.equal(verdict, 'pass');
    assert.doesNotMatch(notes.join(), /gross faults/);
  }
});

test('standard and acceptance still need NCCL', async () => {
  for (const plan of ['standard', 'acceptance']) {
    const entries = builtInPlan(plan).checks.filter(({ check }) => check === 'nvlink.collectives');
    const { verdict, reasons } = await runSimulated(entries, { tools: 'none' });
    assert.deepEqual([verdict, reasons.length], ['incomplete', entries.length]);
  }
});

test('installed tools and PyTorch come first, and a GPU older than the A100 does without our kernels', async () => {
  const checks = ['gpu.pcie', 'gpu.hbm-bandwidth', 'nvlink.matrix', 'nvlink.collectives', 'gpu.memory-sweep'];
  assert.ok(!toolsOf(await runSimulated([...checks, 'burn.sustained'])).includes('libcuda'));
  const prepare = ({ nodes }) => nodes[0].gpus.map(({ info }) => Object.assign(info, { computeCapability: 70 }));
  const { verdict, result } = await runSimulated('gpu.corruption', { prepare });
  assert.deepEqual([verdict, result.digests.filter(({ cohort }) => cohort.includes('libcuda'))], ['pass', []]);
});

test("the battery's inputs are finite numbers of about the case's scale", () => {
  const sizeOf = {
    fp64: (word) => new Float64Array(Uint32Array.of(0, word).buffer)[0],
    fp32: (word) => new Float32Array(Uint32Array.of(word).buffer)[0],
    bf16: (word) => sizeOf.fp32(word << 16),
    fp16: (word) => (1 + (word & 1023) / 1024) * 2 ** (((word >> 10) & 31) - 15),
    fp8: (word) => (1 + (word & 7) / 8) * 2 ** (((word >> 3) & 15) - 7),
    int8: (word) => word & 255,
  };
  for (const one of kernelCases) {
    const [keep, set] = inputMasks(one);
    const largest = Math.abs((sizeOf[one.format] ?? sizeOf.fp32)(keep | set));
    assert.ok(Math.abs(Math.log2(largest) - one.scale) <= 1, `${JSON.stringify(one)} reaches ${largest}`);
  }
});
