import { z } from 'zod';
import { durationSchema } from '../time/duration.js';
import { remedies } from './finding.js';
import { subjectKinds } from './subject.js';

/** `incomplete` is for rules about the evidence itself, such as telemetry coverage. */
const effectSchema = z.enum(['fail', 'advise', 'incomplete', 'ignore']);

const limitSchema = z.strictObject({
  models: z.array(z.string()).max(100).optional().describe('Only for these GPU models'),
  tool: z.string().optional().describe('Only for values from this tool'),
  labels: z
    .record(z.string(), z.string())
    .refine((labels) => Object.keys(labels).length <= 16, 'give 16 labels or fewer')
    .optional()
    .describe('Only for values with these labels'),
  min: z.number().optional(),
  max: z.number().optional(),
  minShare: z.number().optional().describe('The least share of what the device or settings say to expect'),
  maxShare: z.number().optional(),
  marginalMin: z.number().optional().describe('From here up to `min`, a value is measured again before it fails'),
  atWatts: z
    .number()
    .positive()
    .optional()
    .describe('The power limit that the minimum is for. Under a lower one, the minimum falls in proportion'),
  derived: z.string().optional().describe('What the minimum is derived from, where no such run is published'),
  loose: z.boolean().optional().describe('The minimum is far under a healthy value. Waves and certificates say so'),
});

/** Each limit is held against all before it, so their number and size are kept small. */
const limitsSchema = z.array(limitSchema).max(200);

const common = {
  effect: effectSchema.default('fail'),
  action: z.string().describe('What to do when the rule is broken'),
  remedy: z.enum(remedies).optional().describe('The same as a code. It is `inspect` where absent'),
};

const evidence = {
  subject: z.enum(subjectKinds).describe('Each subject of this kind that the check names must have a value'),
  optional: z.boolean().default(false).describe('Judged where present; its absence is not missing evidence'),
};

const marginSchema = z
  .strictObject({
    difference: z.number().positive().optional().describe("In the metric's unit"),
    share: z.number().positive().max(1).optional().describe('As a share of the median, where no difference is given'),
  })
  .optional();

const thresholds = {
  metric: z.string(),
  limits: limitsSchema.default([]).describe('The first that applies is used'),
  peerMargin: marginSchema.describe("The least distance from peers that is a finding, in place of the metric's own"),
  siblingMargin: marginSchema.describe("The least gap to the node's other GPUs that is a finding"),
};

/** How a rule reads samples. A counter is read as its increase, a bitmask as time, and any other metric as a level. */
const reading = {
  metrics: z.array(z.string()).min(1).optional().describe("The sampled metrics, where they are not the rule's own"),
  asLevel: z.boolean().optional().describe('Judge a counter by its value, not by its increase'),
  counters: z.array(z.string()).optional().describe('Only series with one of these as their `counter` label'),
  bits: z.int().min(1).optional().describe('Of a bitmask: count the time in which these bits are set'),
  unlessBits: z.int().min(1).optional().describe('Leave out the time in which one of these is set too'),
  title: z.string().optional().describe('What is counted, as it reads inside a sentence'),
  for: durationSchema('0s', '30d')
    .optional()
    .describe('How long it must last. Counted time must add up to this within the window'),
  window: durationSchema('1s', '30d')
    .optional()
    .describe('The time over which a counter is added up (1 h), or a level is averaged for its peers (3 min)'),
  load: z
    .strictObject({
      utilization: z.number().min(0).max(1).optional(),
      power: z.number().min(0).max(1).optional().describe('As a share of the power limit, where that is known'),
      exceptModels: z.array(z.string()).optional().describe('These GPU models are judged under any load'),
    })
    .optional()
    .describe('Only samples taken under at least this load count'),
  compare: z
    .enum(['siblings', 'fleet', 'baseline'])
    .optional()
    .describe(
      "Hold a level against the node's other GPUs, or those and the fleet. A count must also be far over its baseline",
    ),
  steadyReadings: z
    .int()
    .min(1)
    .max(1_000_000)
    .optional()
    .describe('A log too short for `for`, with fewer readings than this, needs a wider `siblingMargin` share'),
  cure: z.literal('reboot').optional().describe('A reboot ends its live finding'),
  absent: z
    .boolean()
    .optional()
    .describe("It is broken by a GPU that gives none of the metrics, while the node's others do"),
};

const measurementRuleSchema = z.strictObject({
  type: z.literal('measurement'),
  ...common,
  ...evidence,
  ...thresholds,
  labels: z.record(z.string(), z.string()).optional().describe('Only values with these labels'),
  peers: z.enum(['level', 'count']).optional().describe('Also compare with peers, as a level or as an error count'),
  error: z.boolean().default(false).describe('Shows an error, so a later attempt does not undo it'),
  telemetry: z
    .strictObject({
      ...reading,
      effect: effectSchema.optional().describe("Where it is not the rule's own"),
      limits: limitsSchema.optional().describe("Where they are not the rule's own"),
    })
    .optional()
    .describe('How the rule also reads telemetry, live and in logs'),
});

/** A rule that only reads telemetry, and that no check measures. */
const telemetryRuleSchema = z.strictObject({ type: z.literal('telemetry'), ...common, ...thresholds, ...reading });

/** A change that the collector notices by itself, such as a silent agent. */
const changeRuleSchema = z.strictObject({
  type: z.literal('change'),
  ...common,
  title: z.string().describe('As it reads inside a sentence'),
});

const factRuleSchema = z.strictObject({
  type: z.literal('fact'),
  ...common,
  ...evidence,
  fact: z.string(),
  title: z.string().describe('As it reads inside a sentence'),
  allowed: z.array(z.string()).optional().describe("Where absent, the node's own pin holds"),
  majority: z.boolean().default(false).describe("Without a pin, it must equal the fleet's majority"),
});

/** Like GPUs must give the same digests, each time. */
const voteRuleSchema = z.strictObject({ type: z.literal('vote'), ...common });

const eventCodeSchema = z.strictObject({
  meaning: z.string(),
  class: z.enum(['hardware', 'firmware', 'application', 'warning', 'informational']),
  effect: effectSchema,
  action: z.string(),
  remedy: z.enum(remedies).optional(),
  cure: z.enum(['none', 'reboot', 'repair']).describe('What clears it on a running node'),
  unlessSeverity: z
    .string()
    .optional()
    .describe('An event that states this severity is judged as if its code were not listed'),
});

const eventRuleSchema = z.strictObject({
  type: z.literal('event'),
  ...common,
  kind: z.string(),
  codes: z.record(z.string(), eventCodeSchema).default({}).describe('Takes precedence over `effect` and `action`'),
  severities: z
    .record(z.string(), effectSchema)
    .default({})
    .describe('The effect by the severity that the event states, for a code that is not listed'),
});

export const ruleSchema = z.discriminatedUnion('type', [
  measurementRuleSchema,
  factRuleSchema,
  voteRuleSchema,
  eventRuleSchema,
  telemetryRuleSchema,
  changeRuleSchema,
]);

export type Rule = z.output<typeof ruleSchema>;
export type RuleInput = z.input<typeof ruleSchema>;
export type Limit = z.output<typeof limitSchema>;
export type MeasurementRule = z.output<typeof measurementRuleSchema>;
export type FactRule = z.output<typeof factRuleSchema>;
export type VoteRule = z.output<typeof voteRuleSchema>;
export type EventRule = z.output<typeof eventRuleSchema>;
export type EventCode = z.output<typeof eventCodeSchema>;
export type Margin = NonNullable<z.output<typeof marginSchema>>;
export type SampleReading = z.output<z.ZodObject<typeof reading>>;

export const policySchema = z.strictObject({
  version: z.literal(1).default(1),
  checks: z.record(z.string(), z.record(z.string(), ruleSchema)).describe('Rules by check id, then by name'),
});

export type Policy = z.output<typeof policySchema>;
