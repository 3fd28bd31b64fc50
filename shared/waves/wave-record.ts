import { z } from 'zod';
import type { ReferenceSet } from '../gate/evidence.js';
import type { Cause } from '../model/finding.js';
import { judgementSchema, type Skip, verdictSchema } from '../model/schemas.js';
import type { WaveOptions } from './step-orders.js';
import type { WaveState } from './wave-state.js';

export const waveRecordSchema = z.object({
  number: z.number(),
  id: z.string(),
  state: z.enum(['queued', 'running', 'done', 'cancelled']),
  plan: z.string(),
  /** Only a `burn-in` certifies and leaves baselines. A `recheck` measures against them; an `import` ran elsewhere. */
  purpose: z.enum(['burn-in', 'recheck', 'import']),
  simulated: z.boolean(),
  nodeCount: z.number(),
  retestOf: z.string().optional(),
  createdBy: z.string(),
  createdAtMs: z.number(),
  startedAtMs: z.number().optional(),
  endedAtMs: z.number().optional(),
});

export type WaveRecord = z.output<typeof waveRecordSchema>;

export const PACKED_NOTE =
  "A later recheck has passed, so this one keeps all its results and verdicts, but not its tools' raw output.";

/** What a wave is to do. Later changes to plans and policy do not reach it. */
export interface WaveDefinition extends Pick<WaveState, 'plan' | 'policy' | 'nodes' | 'inherited'> {
  options: WaveOptions;
  skipped?: Skip[];
}

export interface WaveOutcome {
  reference: ReferenceSet;
  findings: Cause[];
  /** What had no peers, no limit, or neither. */
  notes: string[];
}

export const nodeVerdictSchema = z.object({
  waveId: z.string(),
  nodeId: z.string(),
  name: z.string(),
  plan: z.string(),
  verdict: verdictSchema,
  judgedAtMs: z.number(),
});

export const judgedVerdictSchema = nodeVerdictSchema.extend(judgementSchema.shape);

export type NodeVerdict = z.output<typeof nodeVerdictSchema>;
export type JudgedVerdict = z.output<typeof judgedVerdictSchema>;
