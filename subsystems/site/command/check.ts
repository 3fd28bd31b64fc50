import { z } from 'zod';
import { siteNameSchema } from '../../../agent/settings/site-checks.js';
import { defineCheck } from '../../../shared/checks/descriptor.js';
import type { MetricName } from '../../../shared/model/metrics.js';
import type { RuleInput } from '../../../shared/model/rule.js';
import { durationSchema } from '../../../shared/time/duration.js';
import { siteMetrics } from './metrics.js';

/** Selects all of the site's checks. It is not a valid name for one. */
export const EVERY_CHECK = '*';

const action =
  "Follow the site's own procedure for this check. Its output is in the wave's evidence, or in `airworthy events`.";

/** The empty limit is a placeholder. A limit that the site puts there applies both in waves and to periodic runs. */
function valueRule(metric: MetricName, rest: Partial<Extract<RuleInput, { type: 'measurement' }>> = {}): RuleInput {
  const rule = { metric, action, optional: true, limits: [{}], peers: 'level' as const, telemetry: {} };
  return { type: 'measurement', subject: 'component', ...rule, ...rest };
}

export const siteCommand = defineCheck({
  id: 'site.command',
  area: 'host',
  runner: () => import('./runner.js'),
  metrics: siteMetrics,
  stage: 2,
  summary:
    "The site's own checks: commands that the node's settings name, judged by exit status and by the values that they print",
  shape: 'node',
  parameters: z.strictObject({
    name: z
      .union([z.literal(EVERY_CHECK), siteNameSchema])
      .default(EVERY_CHECK)
      .describe("One of the node's `siteChecks`, or `*` for all of them"),
    deadline: durationSchema('1s', '2d')
      .default(3900)
      .describe('The time limit for all the commands together. Each also has its own timeout'),
  }),
  tools: [],
  load: 'none',
  optIn: true,
  headline: ['bytes_per_second', 'operations_per_second', 'flops', 'score', 'seconds', 'celsius', 'number'],
  remeasure: true,
  durationSeconds: () => 5,
  deadlineSeconds: ({ deadline }) => deadline,
  rules: {
    failed: valueRule('site_check_failed', { optional: false, limits: [{ max: 0 }], peers: undefined }),
    incomplete: {
      type: 'telemetry',
      metric: 'site_check_incomplete',
      limits: [{ max: 0 }],
      effect: 'incomplete',
      action: '`airworthy events` says why. Run the command on the node by hand.',
      remedy: 'fix-setup',
    },
    bytes_per_second: valueRule('site_bytes_per_second'),
    operations_per_second: valueRule('site_operations_per_second'),
    flops: valueRule('site_flops'),
    score: valueRule('site_score'),
    seconds: valueRule('site_seconds'),
    celsius: valueRule('site_celsius'),
    errors: valueRule('site_errors', { limits: [{ max: 0 }], peers: 'count' }),
    number: valueRule('site_number', { peers: undefined }),
  },
});
