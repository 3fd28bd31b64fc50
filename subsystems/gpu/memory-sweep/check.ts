import { z } from 'zod';
import { defineCheck } from '../../../shared/checks/descriptor.js';
import { durationSchema } from '../../../shared/time/duration.js';
import { providedBy } from '../loads/providers.js';
import { hungRule, workloadRules } from '../workloads/rules.js';
import { memorySweepMetrics } from './metrics.js';

const PATTERNS_A_PASS = 10;

export const memorySweep = defineCheck({
  id: 'gpu.memory-sweep',
  area: 'gpu',
  headline: ['mismatches'],
  runner: () => import('./runner.js'),
  simulation: () => import('./simulation.js'),
  metrics: memorySweepMetrics,
  stage: 2,
  summary: 'Fixed and address-dependent patterns, written over all free GPU memory and read back',
  shape: 'node',
  parameters: z.strictObject({
    duration: durationSchema('0s', '30d')
      .default(120)
      .describe('New passes start until this time is up. 0 runs one pass'),
    hold: durationSchema('0s', '1d').default(1).describe('Time between writing a pattern and reading it'),
  }),
  ...providedBy('sweep'),
  load: 'gpu',
  rules: {
    ...workloadRules,
    hung: hungRule,
    mismatches: {
      type: 'measurement',
      metric: 'memory_sweep_mismatches',
      subject: 'gpu',
      limits: [{ max: 0 }],
      error: true,
      action:
        "The GPU returns wrong data that ECC did not catch. Take it out of service, and run NVIDIA's field diagnostic.",
    },
    coverage: {
      type: 'measurement',
      metric: 'memory_sweep_bytes',
      subject: 'gpu',
      limits: [{ minShare: 0.9 }],
      effect: 'incomplete',
      action: "Something else holds the GPU's memory. End it, and run the check again.",
      remedy: 'fix-setup',
    },
  },
  durationSeconds: ({ duration, hold }) => 30 + duration + PATTERNS_A_PASS * (hold + 1),
});
