import { z } from 'zod';
import { jobSchema } from '../jobs/job.js';
import { type Cause, findingSources } from '../model/finding.js';
import { repairActions, repairOutcomes } from '../model/repair.js';
import { causeSchema, replayedSchema, seriesSchema, subjectSchema } from '../model/schemas.js';
import { alertTypes, findingStates, healths } from './states.js';
import { findingViewSchema } from './views.js';

/** Who did something, when, and why. */
const remarkSchema = z.object({ by: z.string(), atMs: z.number(), note: z.string().optional() });

const membersSchema: z.ZodType<Cause[]> = z.lazy(() => z.array(z.union([trackedFindingSchema, causeSchema])));

const occurrenceSchema = z.object({
  fromMs: z.number(),
  toMs: z.number().describe('For a lasting condition, when it was last seen'),
  value: z.number().optional(),
  waveId: z.string().optional(),
  eventId: z.string().optional(),
});

export const trackedFindingSchema = findingViewSchema
  .extend({
    id: z.number(),
    state: z.enum(findingStates),
    source: z.enum(findingSources),
    members: membersSchema,
    openedAtMs: z.number(),
    lastSeenMs: z.number(),
    returns: z.number().describe('How often the finding has come back after being resolved'),
    acknowledged: remarkSchema.optional(),
    silenced: remarkSchema.extend({ untilMs: z.number() }).optional(),
    resolved: remarkSchema.optional(),
    occurrences: z
      .array(occurrenceSchema)
      .optional()
      .describe('The last 1,000 occurrences, oldest first. Lists of findings leave them out'),
    jobs: z
      .array(jobSchema.pick({ id: true, name: true, user: true, state: true, startMs: true, endMs: true }))
      .optional()
      .describe("The last 20 jobs that were on the finding's nodes at the time. Absent if the collector has no jobs"),
    jobCount: z.number().optional(),
  })
  .meta({
    id: 'TrackedFinding',
    description: 'A finding with its state. Its members are the findings that it explains',
  });

const repairViewSchema = z.object({
  state: z.enum(['waiting', 'dry-run', 'running', 'rechecking', 'needs-person']),
  action: z.enum(repairActions).optional(),
  reason: z.string(),
});

export const nodeHealthSchema = z.object({
  health: z.enum(healths),
  reason: z
    .string()
    .describe('Why the node is not healthy and, for a quarantine, what will release it. Empty for a healthy node'),
  findingIds: z.array(z.number()).describe("The node's findings that are not resolved"),
  quarantinedAtMs: z.number().optional(),
  maintenance: remarkSchema
    .extend({ ended: z.boolean().optional() })
    .optional()
    .describe(
      'Present during maintenance. With `ended`, the node is waiting for the recheck that returns it to service',
    ),
  released: z.boolean().describe("Whether the node's agent has closed its handles on the GPUs"),
  lastRecheckMs: z.number().optional(),
  probationUntilMs: z
    .number()
    .optional()
    .describe('When the probation ends, if the node has recently returned from repair'),
  repair: repairViewSchema
    .optional()
    .describe("The repair's progress, if the node is quarantined and its settings allow repairs"),
  overdue: z.boolean().describe('Whether the node has been too busy for its recheck for too long'),
});

export const nodeHealthViewSchema = nodeHealthSchema.extend({
  nodeId: z.string(),
  name: z.string(),
  simulated: z.boolean(),
  replayed: replayedSchema,
});

const stackSchema = z.string().optional().describe('The software versions at the time, such as "driver 570.86"');
const recheckPointSchema = z.object({ atMs: z.number(), value: z.number(), waveId: z.string(), stack: stackSchema });

/** One metric of one part: the baseline that it is held against, and what was measured since. */
export const baselineViewSchema = seriesSchema.extend({
  node: z.string(),
  check: z.string(),
  origin: z.enum(['burn-in', 'adopted']),
  simulated: z.boolean(),
  waveId: z.string(),
  atMs: z.number(),
  value: z.number(),
  repeats: z.object({ count: z.number(), spread: z.number() }).optional(),
  observedSeconds: z.number().optional(),
  stack: stackSchema,
  seriesId: z.number().describe('The same for a baseline and the earlier ones that it replaced'),
  current: z.boolean().describe('False once a renewal has replaced this baseline'),
  present: z.number().optional().describe('The median of the last three rechecks'),
  findingId: z.number().optional().describe('The drift finding, if the value has drifted'),
  findingIds: z.array(z.number()).optional().describe('With `points`: all findings that this value has ever had'),
  rechecks: z
    .array(recheckPointSchema)
    .describe('The rechecks, oldest first. Only the last three are listed, unless `points` is given'),
});

export const hashBaselineSchema = z.object({
  node: z.string(),
  subject: subjectSchema,
  simulated: z.boolean(),
  waveId: z.string().describe('The wave in which the GPU gave these hashes'),
  cohort: z.string().describe('The GPU model, software and seed for which the hashes hold'),
  values: z.record(z.string(), z.string()).describe('The hash of each computation, by its name'),
});

const historyEntrySchema = z.object({
  atMs: z.number(),
  kind: z.enum([
    'baseline',
    'recheck',
    'finding',
    'resolution',
    'move',
    'swap',
    'rename',
    'stack',
    'quarantine',
    'maintenance',
    'capture',
    'repair',
    'errors',
  ]),
  node: z.string().describe('The node that the part was in at the time'),
  partId: z.string().optional().describe("In a node's history, the part that the entry is about"),
  message: z.string(),
  waveId: z.string().optional(),
  findingId: z.number().optional(),
  effect: findingViewSchema.shape.effect.optional().describe("The finding's effect at the time"),
  outcome: z.enum(repairOutcomes).optional().describe('The outcome of a repair that a person made'),
  files: z.record(z.string(), z.string()).optional().describe("For a capture, each file's SHA-256 by its name"),
});

export const partHistorySchema = z.object({
  subject: subjectSchema,
  serial: z.string().optional().describe('The serial number, if the part is a GPU'),
  node: z.string().describe('The node that the part is in, or was last in'),
  simulated: z.boolean(),
  replayed: replayedSchema,
  entries: z.array(historyEntrySchema).describe("The part's history, oldest first"),
});

const drainedNodeSchema = z.object({
  name: z.string(),
  state: z.enum([
    'drained',
    'would-drain',
    'blocked',
    'held-by-other',
    'reserved',
    'not-in-scheduler',
    'failed',
    'down',
  ]),
  reason: z.string(),
});

const drainViewSchema = z.object({
  scheduler: z
    .enum(['slurm', 'kubernetes'])
    .optional()
    .describe('The scheduler in which nodes are drained. Absent if draining is off'),
  dryRun: z.boolean(),
  nodes: z
    .array(drainedNodeSchema)
    .describe('The nodes that should be out of service, and those that Airworthy has yet to return'),
  limit: z.number().describe('How many nodes Airworthy may have drained for faults at once'),
  error: z.string().optional(),
});

const alertTargetViewSchema = z.object({
  name: z.string(),
  type: z.enum(alertTypes),
  pending: z.number(),
  error: z.string().optional(),
});

const roleViewSchema = z.object({
  state: z
    .enum(['active', 'waiting', 'fenced'])
    .describe('Only an active collector drains, repairs, runs waves, certifies and alerts'),
  reason: z.string().optional().describe('Why the collector is not active'),
  collectorEpoch: z
    .number()
    .describe('When the collector was promoted, in milliseconds since 1970, or 0 if it never was'),
  hasStandby: z
    .boolean()
    .describe('Whether a standby is set. If so, the collector acts only while most agents are connected'),
});

export const monitorViewSchema = z.object({
  nowMs: z.number(),
  health: z.record(z.enum(healths), z.number()),
  nodes: z.array(nodeHealthViewSchema),
  nextRecheckMs: z.number().optional(),
  alerts: z.array(alertTargetViewSchema),
  drain: drainViewSchema,
  role: roleViewSchema,
});

export type RoleView = z.output<typeof roleViewSchema>;
export type Remark = z.output<typeof remarkSchema>;
export type TrackedFinding = z.output<typeof trackedFindingSchema>;
export type RepairView = z.output<typeof repairViewSchema>;
export type NodeHealth = z.output<typeof nodeHealthSchema>;
export type NodeHealthView = z.output<typeof nodeHealthViewSchema>;
export type RecheckPoint = z.output<typeof recheckPointSchema>;
export type BaselineView = z.output<typeof baselineViewSchema>;
export type HashBaseline = z.output<typeof hashBaselineSchema>;
export type HistoryEntry = z.output<typeof historyEntrySchema>;
export type PartHistory = z.output<typeof partHistorySchema>;
export type DrainView = z.output<typeof drainViewSchema>;
export type AlertTargetView = z.output<typeof alertTargetViewSchema>;
export type MonitorView = z.output<typeof monitorViewSchema>;
export type FindingState = TrackedFinding['state'];
export type Occurrence = z.output<typeof occurrenceSchema>;
export type Health = NodeHealth['health'];
