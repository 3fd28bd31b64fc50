import { z } from 'zod';
import type { Evidence } from '../gate/evidence.js';
import { handOverSummarySchema } from '../hand-over.js';
import type { NodeInventory } from '../model/inventory.js';
import { orderSchema } from '../model/order.js';
import {
  causeSchema,
  findingSchema,
  judgementSchema,
  labelsSchema,
  opaque,
  replayedSchema,
  skipSchema,
  stringsSchema,
  verdictSchema,
} from '../model/schemas.js';
import { previewEntrySchema, wavePreviewSchema } from '../waves/preview.js';
import { judgedVerdictSchema, nodeVerdictSchema, waveRecordSchema } from '../waves/wave-record.js';
import { type CellState, cellLetters, healths } from './states.js';

export const refusalSchema = z
  .object({ error: z.object({ code: z.string(), message: z.string() }) })
  .meta({ id: 'Refusal', description: 'Refused or failed' });

export const nodeViewSchema = z.object({
  id: z.string(),
  name: z.string(),
  rack: z.string().optional(),
  leaf: z.string().optional(),
  labels: labelsSchema,
  simulated: z.boolean(),
  replayed: replayedSchema,
  joined: z.boolean().describe('False for a node that is only expected'),
  noAgent: z
    .boolean()
    .optional()
    .describe('True for a node that is read from Prometheus. It runs no wave and gets no certificate'),
  connected: z
    .boolean()
    .describe("Whether the node's agent is connected or, if it has none, Prometheus has fresh readings of it"),
  lastSeenMs: z.number().optional(),
  gpuCount: z.number(),
  gpuModel: z.string().optional(),
  driver: z.string().optional(),
  running: z
    .object({ waveId: z.string(), entry: z.string().optional() })
    .optional()
    .describe('The wave that the node is in, and its current check'),
  latest: nodeVerdictSchema.optional(),
  health: z.enum(healths),
  healthReason: z
    .string()
    .describe('Why the node is not healthy and, for a quarantine, what will release it. Empty for a healthy node'),
  revoked: z.boolean().optional().describe('True if the collector refuses the node until it is admitted again'),
  agentVersion: z.string().optional(),
});

export const nodeDetailSchema = nodeViewSchema.extend({
  inventory: opaque<NodeInventory>('The hardware and software that the agent found').optional(),
  uplinks: z.array(z.object({ port: z.string(), switch: z.string(), switchPort: z.string().optional() })).optional(),
  order: orderSchema.optional().describe("What the site's inventory says was ordered"),
  verdicts: z.array(judgedVerdictSchema).describe("The node's verdicts, newest first"),
});

export const waveSummarySchema = waveRecordSchema.extend({ verdicts: z.record(verdictSchema, z.number()) });

const entryProgressSchema = previewEntrySchema.extend({
  done: z.number().describe('How many nodes have finished this entry'),
  running: z.number(),
  pending: z.number(),
  failed: z.number().describe('How many of the finished nodes failed a rule'),
  incomplete: z.number().describe('How many of the finished nodes lack evidence'),
  startedAtMs: z.number().optional(),
  endedAtMs: z.number().optional(),
});

const checkCountsSchema = previewEntrySchema.pick({ id: true, check: true, stage: true }).extend({
  outcomes: z
    .partialRecord(z.enum(Object.keys(cellLetters) as CellState[]), z.number())
    .describe('How many nodes had each outcome. An outcome that no node had is left out'),
});

const waiverViewSchema = skipSchema.extend({ rule: z.string().optional(), nodes: stringsSchema });

const waveNodeViewSchema = z.object({
  id: z.string(),
  name: z.string(),
  rack: z.string().optional(),
  verdict: verdictSchema.optional().describe('Absent until the wave ends'),
  running: z.string().optional().describe('The plan entry that the node is running'),
  activity: z
    .enum(['running', 'waiting', 'offline'])
    .optional()
    .describe('What the node is doing while the wave runs. A `waiting` node is waiting for other nodes'),
  retested: z
    .object({ waveId: z.string(), waveNumber: z.number(), verdict: verdictSchema })
    .optional()
    .describe("The later retest that decides the node's final verdict"),
  reasons: z
    .array(findingSchema)
    .describe('The rules that have failed so far or, for `incomplete`, the evidence that is missing'),
});

export const waveDetailSchema = waveSummarySchema.extend({
  nowMs: z.number().describe("The collector's time. A simulated fleet has a clock of its own"),
  expectedSeconds: z.number(),
  secondsLeft: z.number(),
  heldUp: z
    .object({ nodes: stringsSchema, seconds: z.number() })
    .optional()
    .describe(
      'If nothing can run: the offline nodes that the wave waits for, and how long until it goes on without them',
    ),
  entries: z.array(entryProgressSchema),
  checks: z
    .array(checkCountsSchema)
    .describe('The outcomes of each plan entry. For a retest, they include the results that it carries over'),
  waivers: z.array(waiverViewSchema).describe('The waivers that accepted a finding'),
  nodes: z.array(waveNodeViewSchema),
  findings: z.array(causeSchema),
  notes: stringsSchema,
  handOver: handOverSummarySchema
    .optional()
    .describe('The final verdicts over the first wave and its retests, if it has any'),
  skipped: z.array(skipSchema).describe('Checks of the plan that are left out on purpose'),
  untested: stringsSchema.describe('Checks that another plan has and this one does not'),
});

/** One node in one wave, with all that its verdict rests on. */
export const nodeReportSchema = judgementSchema.extend({
  waveId: z.string(),
  simulated: z.boolean(),
  imported: z.boolean().optional().describe('True for imported logs, which never give a verdict'),
  verdict: verdictSchema.optional(),
  causes: z
    .array(causeSchema)
    .optional()
    .describe(
      "The node's findings by cause, the worst first. A cause, such as a hot rack, may be shared with other nodes",
    ),
  gpus: z
    .array(z.object({ index: z.number(), uuid: z.string(), serial: z.string().optional() }))
    .optional()
    .describe('The GPUs that the node had in this wave'),
  evidence: opaque<Evidence>('The plan, policy, results, events and peers that the node was judged by'),
});

export const waveStartedSchema = z.object({
  noAgent: stringsSchema.optional().describe('The selected nodes that were left out, since they have no agent'),
  preview: wavePreviewSchema,
  previewId: z
    .string()
    .optional()
    .describe('Given by a dry run. Send it with the same request to start exactly this wave'),
  skipped: z.array(skipSchema).describe('Checks of the plan that are left out on purpose'),
  scope: labelsSchema.optional().describe('In a retest, what each node repeats and why'),
  wave: waveRecordSchema.optional().describe('The new wave. Absent in a dry run'),
});

export const findingViewSchema = findingSchema.extend({
  nodeIds: stringsSchema,
  members: z.array(causeSchema),
  waveId: z.string().optional(),
  nodes: stringsSchema,
  simulated: z.boolean(),
  replayed: replayedSchema,
});

export type NodeView = z.output<typeof nodeViewSchema>;
export type NodeDetail = z.output<typeof nodeDetailSchema>;
export type WaveSummary = z.output<typeof waveSummarySchema>;
export type EntryProgress = z.output<typeof entryProgressSchema>;
export type CheckCounts = z.output<typeof checkCountsSchema>;
export type WaiverView = z.output<typeof waiverViewSchema>;
export type WaveNodeView = z.output<typeof waveNodeViewSchema>;
export type WaveDetail = z.output<typeof waveDetailSchema>;
export type NodeReport = z.output<typeof nodeReportSchema>;
export type WaveStarted = z.output<typeof waveStartedSchema>;
