import { z } from 'zod';
import { defineCheck } from '../../../shared/checks/descriptor.js';
import { burnSchema } from '../../../shared/time/duration.js';
import { gpuBurn } from '../loads/gpu-burn/provider.js';
import { floorsOf, providedBy } from '../loads/providers.js';
import { gpuModelIds } from '../models.js';
import { noneOf, ruleOn } from '../rules.js';
import { optionalWorkloadRules } from '../workloads/rules.js';
import { concludeOverlap } from './burn-overlap.js';

/** This is added to the burn, because gpu-burn's timer already runs while its workers start. */
export const BURN_START_UP_SECONDS = 30;
/** gpu-burn waits this long for its workers to end. */
const WIND_DOWN_SECONDS = 30;

export const burnSustained = defineCheck({
  id: 'burn.sustained',
  area: 'gpu',
  headline: ['flops'],
  domain: 'rack',
  runner: () => import('./runner.js'),
  simulation: () => import('./simulation.js'),
  stage: 4,
  summary: 'Full load on every GPU of every node at once: no wrong result, no dead worker, and the expected FLOPS',
  shape: 'group',
  independent: true,
  onlyStartsTogether: true,
  parameters: z.strictObject({
    duration: burnSchema.default(2100).describe('How long all nodes are loaded together'),
    hostLoad: z
      .enum(['required', 'optional', 'off'])
      .default('required')
      .describe('Load CPUs and DRAM too, with stress-ng; `optional` does so where it is installed'),
  }),
  ...providedBy('burn', 'stress-ng'),
  load: 'full',
  durationSeconds: ({ duration }) => duration + BURN_START_UP_SECONDS + WIND_DOWN_SECONDS,
  deadlineSeconds: ({ duration }) => 1.1 * duration + 3600,
  conclude: (wave) => concludeOverlap(wave),
  fromLog: ({ example: { metric, conditions }, spec }) =>
    metric === 'gpu_burn_flops' && conditions.parameters === 'floats, tensor cores'
      ? { expected: spec.denseBf16Flops, conditions: { model: spec.id, tool: gpuBurn.name } }
      : undefined,
  rules: {
    ...optionalWorkloadRules,
    'wrong-results': noneOf('gpu_burn_faulty', {
      action: 'The GPU corrupts data silently. Keep it from all work, and replace it.',
      remedy: 'replace',
    }),
    'dead-worker': noneOf(
      'gpu_burn_worker_died',
      "Read this GPU's Xids. Reboot and retest; replace it if this recurs.",
    ),
    flops: ruleOn('gpu_burn_flops', {
      limits: floorsOf('burn'),
      peers: 'level',
      action: "Check the GPU's clocks, power limit and cooling. If nothing explains it, replace the GPU.",
    }),
    'memory-clock': ruleOn('burn_memory_clock_hertz', {
      optional: true,
      // Workstation GPUs run their memory some 5% slower under CUDA than at their best.
      limits: [{ models: [...gpuModelIds], minShare: 0.95 }, { minShare: 0.9 }],
      action: 'Undo a locked memory clock (nvidia-smi -rmc, -rac). If it stays low, replace the GPU.',
      remedy: 'fix-setup',
    }),
    // Only a GPU that reports no throttle reason has this value. Tensor work alone can cost a Hopper GPU 12%.
    'sm-clock': ruleOn('burn_unthrottled_clock_hertz', {
      optional: true,
      limits: [{ minShare: 0.75 }],
      action: 'Undo locked clocks (nvidia-smi -rgc), and reset the GPU. If the clock stays low, replace it.',
      remedy: 'reset-gpu',
    }),
    'clocks-set': ruleOn('burn_clocks_set', {
      optional: true,
      limits: [{ max: 0 }],
      effect: 'advise',
      action:
        'The burn did not test the GPU at its full clocks. Unless that is intended, run nvidia-smi -rgc and -rac.',
      remedy: 'fix-setup',
    }),
    host: noneOf('host_stress_failed', "Read stress-ng's output and the BMC's log, and test the CPUs and DIMMs.", {
      subject: 'node',
      optional: true,
    }),
    coverage: ruleOn('burn_coverage_ratio', {
      limits: [{ min: 0.99 }],
      effect: 'incomplete',
      action: "Throttling could hide in the gap. Look in the agent's log for why sampling stopped, then retest.",
    }),
    loaded: ruleOn('burn_loaded_seconds', {
      limits: [{ minShare: 0.99 }],
      effect: 'incomplete',
      action: 'The GPU was not seen under full load for the whole burn. Retest the node.',
      remedy: 'retest',
    }),
    overlap: ruleOn('burn_overlap_ratio', {
      subject: 'node',
      limits: [{ min: 0.99 }],
      effect: 'incomplete',
      action: "It burned apart from the others, so not under the room's full heat and power draw. Retest it with them.",
      remedy: 'retest',
    }),
  },
});
