import type { Digests } from './digests.js';
import type { JsonObject } from './json.js';
import type { Fact, Measurement } from './measurement.js';
import type { Step } from './step.js';
import type { Subject } from './subject.js';

/** How a step ended. It says nothing of the node's health: that is the gate's to judge. */
export const resultStatuses = [
  'completed',
  'not-applicable',
  'unsupported',
  'tool-missing',
  'skipped',
  'timed-out',
  'cut-short',
  'cancelled',
  'never-run',
] as const;

export type ResultStatus = (typeof resultStatuses)[number];

/** A tool's raw output, stored apart under its hash. */
export interface OutputRef {
  /** The command line that printed it. */
  name: string;
  sha256: string;
  bytes: number;
  /** Only in a report: the collector no longer has the text, as of a passed recheck that a later one has followed. */
  dropped?: boolean;
}

export interface CheckResult {
  stepId: string;
  waveId: string;
  /** The plan entry that the step belongs to. */
  entry: string;
  check: string;
  attempt: number;
  nodeId: string;
  status: ResultStatus;
  /** By the collector's clock, as well as the agent knows it. */
  startedAtMs: number;
  endedAtMs: number;
  /** What the check set out to measure. The gate wants evidence for each, so a lost GPU cannot drop out unseen. */
  subjects: Subject[];
  measurements: Measurement[];
  facts: Fact[];
  digests?: Digests[];
  /** Why the status is not `completed`, or what could not be seen, each with its fix where there is one. */
  problems: string[];
  /** Worth printing but not judged: lifetime counts, earlier events, what was left untested. */
  notes: string[];
  outputs: OutputRef[];
  /** For the check's own conclusion across nodes: histograms, intervals, curves. */
  data?: JsonObject;
}

/** A result that holds no evidence yet. */
export function emptyResult(
  step: Pick<Step, 'id' | 'waveId' | 'entry' | 'check' | 'attempt'>,
  { nodeId, status, atMs, problem }: { nodeId: string; status: ResultStatus; atMs: number; problem?: string },
): CheckResult {
  const { id: stepId, waveId, entry, check, attempt } = step;
  return {
    stepId,
    waveId,
    entry,
    check,
    attempt,
    nodeId,
    status,
    startedAtMs: atMs,
    endedAtMs: atMs,
    subjects: [],
    measurements: [],
    facts: [],
    problems: problem ? [problem] : [],
    notes: [],
    outputs: [],
  };
}
