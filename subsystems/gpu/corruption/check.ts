import { z } from 'zod';
import { defineCheck } from '../../../shared/checks/descriptor.js';
import { providedBy } from '../loads/providers.js';
import { hungRule, optionalWorkloadRules } from '../workloads/rules.js';

/** A fault that comes and goes may not show again in a run that is only as long as the first. */
export const SECOND_RUN_FACTOR = 4;

export const gpuCorruption = defineCheck({
  id: 'gpu.corruption',
  area: 'gpu',
  runner: () => import('./runner.js'),
  simulation: () => import('./simulation.js'),
  stage: 2,
  summary:
    'Seeded computations give identical results on all GPUs with the same model and software, and at each recheck',
  shape: 'node',
  parameters: z.strictObject({
    seed: z
      .int()
      .min(0)
      .max(1_000_000_000)
      .default(1)
      .describe('Chooses the inputs. Another seed has its own baselines'),
    repeats: z
      .int()
      .min(2)
      .max(10_000)
      .default(5)
      .describe('How often each case runs. A second run has four times as many'),
  }),
  ...providedBy('battery'),
  load: 'gpu',
  headline: ['same-bits'],
  rules: {
    // Another image is no fault here: it votes apart.
    device: optionalWorkloadRules.device,
    hung: hungRule,
    'same-bits': {
      type: 'vote',
      action:
        "The GPU computes wrongly and reports no error. Take it out of service, and run NVIDIA's field diagnostic.",
    },
  },
  durationSeconds: ({ repeats }) => 20 + 2 * repeats,
  deadlineSeconds: ({ repeats }) => 420 + 20 * SECOND_RUN_FACTOR * repeats,
});
