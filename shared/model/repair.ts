import type { Finding } from './finding.js';
import { isGpuOrPair } from './subject.js';

/** The remedies that an agent can apply by itself, the mildest first. */
export const repairActions = ['reset-gpu', 'reboot'] as const;

export type RepairAction = (typeof repairActions)[number];

export const REPAIR_NAMES: Record<RepairAction, string> = { 'reset-gpu': 'GPU reset', reboot: 'reboot' };

/** What a person found on opening the node. */
export const repairOutcomes = ['replaced', 'reseated', 'no-fault-found'] as const;

export type RepairOutcome = (typeof repairOutcomes)[number];

/** What a node's settings allow. Actions are text, since a newer agent may know more of them. */
export interface RepairPermit {
  actions: string[];
  dryRun: boolean;
}

/** The collector's order to repair a node that is out of service and has no jobs. */
export interface RepairOrder {
  id: string;
  action: string;
  /** The UUIDs of the GPUs to reset. With none, all are. */
  gpus: string[];
  /** It holds only in this boot, so that even a node that forgets everything never reboots twice for it. */
  bootId: string;
}

/** A lasting state of a node that someone has accepted, such as a narrow link. */
export interface WaivedState {
  /** From `stateKey`. */
  key: string;
  check: string;
  by: string;
  reason: string;
  atMs: number;
}

/** The same for one state of one part, whichever check or node id reports it. A worse value gives another key. */
export function stateKey({ check, rule, metric, subject, value, message }: Finding): string {
  const part = isGpuOrPair(subject) ? subject.id : subject.label;
  return JSON.stringify(metric === undefined || value === undefined ? [check, rule, message] : [metric, part, value]);
}
