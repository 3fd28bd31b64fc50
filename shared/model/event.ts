import type { Labels } from './measurement.js';
import type { Subject } from './subject.js';

/** What a subsystem declares of a kind of event that it raises. */
export interface EventKind {
  /** What stands before a code in a sentence. */
  codeName?: string;
  /** For each code, the other kind of event that reports the same incident. */
  restates?: Record<string, string>;
  /** A reboot cures it, unless the policy lists its code and says otherwise. */
  curedByReboot?: boolean;
  /** Whether the event itself says that a GPU reset is enough, where its rule would have the node rebooted. */
  asksForReset?(event: NodeEvent): boolean;
  /** It is a hazard to the whole rack, in which every wave's load ends. */
  stopsRackLoad?: boolean;
}

/** How often an agent reports a hazard again while it lasts. */
export const HAZARD_REPEAT_MS = 300_000;

/** The kinds that the agent itself raises. */
export const agentEventKinds: Record<string, EventKind> = {
  'agent-start': {},
  reboot: {},
  'load-stopped': {},
  'spool-gap': {},
  restated: {},
  'was-quarantined': {},
  captured: {},
  'repair-began': {},
  'repair-ended': {},
};

/** Something that happened once. What it means for the node is the policy's to say. */
export interface NodeEvent {
  /** Unique among the node's events. */
  id: string;
  /** A kind in the catalogue, or any other from a newer agent. */
  kind: string;
  /** By the node's clock. */
  atMs: number;
  subject: Subject;
  code?: number;
  message: string;
  /**
   * `severity` is `corrected`, `nonfatal`, `fatal` or `unknown`, where the source has one. With a `bootId`, the event
   * counts in every wave of that boot, also in those that begin after it.
   */
  details?: Labels;
  /** The wave that held the node at the time, so that no clock decides what a wave saw. */
  waveId?: string;
}
