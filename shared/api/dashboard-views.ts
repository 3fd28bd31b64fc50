import { z } from 'zod';
import type { Measurement } from '../model/measurement.js';
import {
  causeSchema,
  findingSchema,
  labelsSchema,
  metricSchema,
  opaque,
  replayedSchema,
  seriesSchema,
  subjectSchema,
  verdictSchema,
} from '../model/schemas.js';
import { nodeHealthSchema, trackedFindingSchema } from './monitor-views.js';
import { cellLetters } from './states.js';
import { waveSummarySchema } from './views.js';

export type Topic = 'nodes' | 'waves' | 'findings' | 'events' | 'samples' | 'jobs';

/** One message of the event stream. Without topics it only shows that the collector is there. */
export interface StreamMessage {
  nowMs: number;
  changed: Topic[];
}

export const foundGpuSchema = z.object({
  node: z.string().describe('The node that the GPU is in, or was last in'),
  index: z.number(),
  gone: z.boolean().optional().describe('True if the node no longer lists the GPU'),
  uuid: z.string(),
  serial: z.string().optional(),
});

export type FoundGpu = z.output<typeof foundGpuSchema>;

export const sessionViewSchema = z.object({ name: z.string(), role: z.enum(['viewer', 'operator']) });

export const catalogueViewSchema = z.object({
  checks: z.array(z.object({ id: z.string(), stage: z.number(), summary: z.string() })),
  plans: z.array(z.object({ name: z.string(), description: z.string() })),
});

const mapStateSchema = z
  .enum([
    ...verdictSchema.options,
    'running',
    'queued',
    'quarantined',
    'degraded',
    'maintenance',
    'untested',
    'expected',
  ])
  .describe("The node's state on the map. An `expected` node has never joined");

const contactSchema = z
  .enum(['live', 'stale', 'offline'])
  .describe('A `stale` node is connected, but its telemetry has stopped');

const mapNodeSchema = z.object({
  name: z.string(),
  rack: z.string().optional(),
  tray: z
    .object({
      domain: z
        .string()
        .optional()
        .describe("The tray's NVLink partition, as CLUSTER-UUID.CLIQUE. Absent if it is in none"),
      index: z.number().optional().describe("The tray's place among the rack's compute trays"),
    })
    .optional()
    .describe("Present if the node's NVLink reaches other nodes"),
  state: mapStateSchema,
  verdict: verdictSchema.optional().describe("The node's verdict that `recent` counts"),
  quarantine: z.string().optional().describe('Why the node is in quarantine, and what will release it'),
  contact: contactSchema,
  simulated: z.boolean(),
  replayed: replayedSchema,
});

const recentVerdictsSchema = z.object({
  plan: z.string(),
  days: z.number(),
  pass: z.number(),
  fail: z.number(),
  incomplete: z.number(),
  causes: z
    .array(z.object({ check: z.string(), nodes: z.number() }))
    .describe('How many nodes failed a wave of this plan in the period, by the first check that they failed'),
  meanSecondsToCertify: z
    .number()
    .optional()
    .describe("The mean time from the start of a node's first wave to its certificate, retests included"),
});

export const overviewViewSchema = z.object({
  nowMs: z.number(),
  nodes: z.array(mapNodeSchema),
  recent: recentVerdictsSchema.describe('Each node counts once, by its latest verdict of one plan within the period'),
  plans: z
    .array(z.string())
    .describe('The plans that have given verdicts. `recent` uses the first, unless the request names another'),
  waves: z
    .array(waveSummarySchema)
    .describe('The unfinished waves, then the latest finished ones. Rechecks are left out'),
  findings: z.array(trackedFindingSchema).describe('The worst findings, without their members'),
  findingCount: z.number(),
  quarantinedCount: z.number().describe('How many nodes are quarantined, whatever their `state` shows'),
});

export const fleetMetricsSchema = z.object({ live: z.array(metricSchema), measured: z.array(metricSchema) });

export const fleetValuesSchema = z.object({
  values: z
    .array(z.object({ node: z.string(), value: z.number() }))
    .describe("Each node's worst value, or its greatest where the metric has no good direction"),
});

export const liveValuesSchema = z.object({
  contact: contactSchema,
  health: nodeHealthSchema,
  receivedAtMs: z.number().optional(),
  values: z.array(seriesSchema.extend({ value: z.number() })),
});

const numbers = z.array(z.number());
/** One point for each step that has a sample, in the order of time. `atMs` is its first sample's time. */
export const pointsSchema = seriesSchema.extend({ atMs: numbers, min: numbers, mean: numbers, max: numbers });

const burnSpanSchema = z.object({
  entry: z.string(),
  fromMs: z.number(),
  toMs: z.number(),
  running: z
    .boolean()
    .optional()
    .describe('True while the step runs. The exact time under load is known only when it ends'),
});

const gridRowSchema = z.object({
  name: z.string(),
  cells: z.string().describe(`One letter for each entry: ${JSON.stringify(cellLetters)}`),
  burns: z.array(burnSpanSchema).describe("When all of the node's GPUs were under load"),
  leastOverlap: z.number().optional(),
});

export const waveGridSchema = z.object({
  entries: z
    .array(z.object({ id: z.string(), seconds: z.number() }))
    .describe("The plan's entries, in order, each with the longest that any node has spent on it"),
  nodes: z.array(gridRowSchema),
});

export const wavePowerSchema = z.object({
  atMs: z.array(z.number()),
  watts: z
    .array(z.number().nullable())
    .describe('The mean power of all GPUs together in each step of time. Null if none reported'),
  nodesRead: z.number().describe('How many nodes were read. If the wave has more, `watts` is scaled up from these'),
  nodeCount: z.number(),
  nowWatts: z
    .number()
    .optional()
    .describe('While the wave runs, the present power of all its nodes with live telemetry'),
});

const placedValueSchema = z.object({
  node: z.string(),
  subject: subjectSchema,
  value: z.number(),
  waveId: z.string().optional().describe('The first wave, if the value is from a node that the retest left out'),
});

/** Comparable values of one wave. */
export const distributionSchema = z.object({
  key: z.string(),
  entry: z.string(),
  metric: metricSchema,
  labels: labelsSchema.optional(),
  model: z.string().optional(),
  size: z.number(),
  median: z.number(),
  low: z.number(),
  high: z.number(),
  bins: z.array(z.number()).describe('Counts in equal steps from `low` to `high`'),
  peers: z
    .object({ low: z.number(), high: z.number(), cutoff: z.number().optional() })
    .optional()
    .describe('The median with three robust standard deviations either side, and the value past which the gate flags'),
  specification: z.object({ min: z.number().optional(), max: z.number().optional() }),
  flagged: z
    .array(placedValueSchema.extend({ effect: findingSchema.shape.effect }))
    .describe('The most extreme of the values that broke a rule'),
  flaggedCount: z.number(),
  marked: z.array(placedValueSchema).describe('The values of the node that was asked for'),
});

const fabricPortSchema = z.object({
  name: z.string(),
  bytesPerSecond: z.number().optional().describe("The port's lowest rate in the node's last measurement"),
  state: z
    .enum(['accused', 'slow', 'pass', 'unmeasured'])
    .describe('Fault isolation blamed an `accused` port. A `slow` port may only have had a bad partner'),
});

const fabricLeafSchema = z.object({
  name: z.string().optional().describe('The leaf switch. Absent if the inventory does not name it'),
  accused: z.boolean(),
  nodes: z.array(z.object({ name: z.string(), accused: z.boolean(), ports: z.array(fabricPortSchema) })),
});

const slowPairSchema = z.object({
  entry: z.string(),
  node: z.string().describe('The end of the pair that is more likely at fault'),
  partner: z.string(),
  port: z.string(),
  metric: z.string(),
  value: z.number(),
  reference: z.number().optional(),
});

export const fabricViewSchema = z.object({
  leaves: z.array(fabricLeafSchema),
  slowPairs: z.array(slowPairSchema).describe('The first few hundred slow pairs'),
  slowPairCount: z.number(),
  findings: z.array(causeSchema),
  shared: z
    .array(z.object({ entry: z.string(), node: z.string(), measurement: opaque<Measurement>('A measurement') }))
    .describe('Measurements of storage and other things that all nodes share. The evidence is kept with `node`'),
});

const outputSchema = z.object({ name: z.string(), sha256: z.string(), bytes: z.number() });

export const stepOutputsSchema = z.object({
  members: z
    .array(z.object({ node: z.string(), outputs: z.array(outputSchema) }))
    .describe('The first few nodes of the step that kept any output'),
});

export const derivationSchema = z.object({
  sentence: z.string().describe('How the value was derived'),
  marks: z
    .array(z.object({ sha256: z.string(), start: z.number(), end: z.number() }))
    .describe("Where the value's source numbers stand in the outputs, counted in UTF-16 code units"),
  keptBy: stepOutputsSchema.shape.members.element
    .optional()
    .describe('The partner that has the output, if another node of the step ran the tool'),
});

export type Derivation = z.output<typeof derivationSchema>;
export type SessionView = z.output<typeof sessionViewSchema>;
export type CatalogueView = z.output<typeof catalogueViewSchema>;
export type MapState = z.output<typeof mapStateSchema>;
export type Contact = z.output<typeof contactSchema>;
export type MapNode = z.output<typeof mapNodeSchema>;
export type RecentVerdicts = z.output<typeof recentVerdictsSchema>;
export type OverviewView = z.output<typeof overviewViewSchema>;
export type FleetMetrics = z.output<typeof fleetMetricsSchema>;
export type FleetValues = z.output<typeof fleetValuesSchema>;
export type LiveValues = z.output<typeof liveValuesSchema>;
export type SeriesPoints = z.output<typeof pointsSchema>;
export type BurnSpan = z.output<typeof burnSpanSchema>;
export type WaveGrid = z.output<typeof waveGridSchema>;
export type WavePower = z.output<typeof wavePowerSchema>;
export type PlacedValue = z.output<typeof placedValueSchema>;
export type Distribution = z.output<typeof distributionSchema>;
export type FabricPort = z.output<typeof fabricPortSchema>;
export type FabricLeaf = z.output<typeof fabricLeafSchema>;
export type SlowPair = z.output<typeof slowPairSchema>;
export type FabricView = z.output<typeof fabricViewSchema>;
export type StepOutputs = z.output<typeof stepOutputsSchema>;
