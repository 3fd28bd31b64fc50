import { z } from 'zod';
import { defineCheck } from '../../../shared/checks/descriptor.js';
import { providedBy } from '../loads/providers.js';
import { hungRule, optionalWorkloadRules } from '../workloads/rules.js';

/** A second attempt runs this much longer, since an intermittent fault may not recur in a run of the same length. */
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
    // There is no rule on the image, because GPUs are compared only with those that ran the same software.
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
