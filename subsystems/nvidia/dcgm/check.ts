import { z } from 'zod';
import { defineCheck } from '../../../shared/checks/descriptor.js';
import { durationSchema } from '../../../shared/time/duration.js';
import { noneOf } from '../../gpu/rules.js';

/** How long levels 1 to 4 take on eight GPUs. */
const LEVEL_SECONDS = [15, 300, 1500, 5400];

const FAILED = "Follow DCGM's message. Reset the GPU and retest; if it fails again, send the output to the vendor.";

const rules = {
  failed: noneOf('dcgm_failed_tests', FAILED),
  missing: noneOf(
    'dcgm_missing_tests',
    'See why DCGM skipped it (ECC off, MIG on, a model it does not know), then retest.',
    {
      effect: 'incomplete',
      error: false,
    },
  ),
};

export function dcgmLevelSeconds(level: number): number {
  return LEVEL_SECONDS[level - 1] ?? 0;
}

export const gpuDcgm = defineCheck({
  id: 'gpu.dcgm',
  area: 'gpu',
  runner: () => import('./runner.js'),
  simulation: () => import('./simulation.js'),
  stage: 2,
  summary:
    "Runs NVIDIA's DCGM diagnostic, and reports each GPU's tests. A test that fails because of the node's set-up makes the check incomplete",
  shape: 'node',
  parameters: z.strictObject({
    level: z.int().min(1).max(4).default(3).describe('The level of the diagnostic, as in `dcgmi diag -r`'),
  }),
  tools: ['dcgmi'],
  load: 'full',
  durationSeconds: ({ level }) => dcgmLevelSeconds(level),
  deadlineSeconds: ({ level }) => 3 * dcgmLevelSeconds(level) + 300,
  rules: {
    ...rules,
    // Only the output of `dcgmi health` has these.
    incident: { type: 'event', kind: 'dcgm-incident', severities: { nonfatal: 'advise' }, action: FAILED },
  },
});

export const burnTargeted = defineCheck({
  id: 'burn.targeted',
  area: 'gpu',
  domain: 'rack',
  runner: () => import('./runner.js'),
  simulation: () => import('./simulation.js'),
  stage: 4,
  summary: 'DCGM holds each GPU at a target rate of work, and then at a target power',
  shape: 'node',
  parameters: z.strictObject({
    duration: durationSchema('1s', '30d').default(300).describe('How long each of the two tests runs'),
  }),
  tools: ['dcgmi'],
  load: 'full',
  durationSeconds: ({ duration }) => 2 * duration + 30,
  deadlineSeconds: ({ duration }) => 3 * duration + 600,
  rules,
});
