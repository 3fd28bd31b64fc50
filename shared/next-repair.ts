// Which repair a node's faults call for, given what has been tried.

import { unique } from './collections.js';
import type { Finding, FindingSource } from './model/finding.js';
import { REPAIR_NAMES, type RepairAction, repairActions } from './model/repair.js';
import type { Subject } from './model/subject.js';
import type { NodeState } from './node-state.js';

/** Faults that wander from part to part would otherwise never escalate. */
const MAX_REPAIRS = 4;

export const ESCALATED =
  'Another reboot or reset is unlikely to help: have the part inspected or replaced, then recheck the node.';

interface Fault extends Pick<Finding, 'remedy' | 'subject'> {
  source: FindingSource;
  /** The finding that explains it. */
  causeId?: number;
}

export type NextRepair =
  | { action: RepairAction; subjects: Subject[] }
  /** `isExhausted`: the fault has outlasted a reboot. */
  | { why: string; isExhausted?: boolean };

/**
 * The faults that decide the remedy. A reading that another finding explains is left out, since it ends with that
 * finding.
 */
function decisive<T extends Fault>(faults: readonly T[]): T[] {
  const own = faults.filter(
    ({ causeId, source, remedy }) => causeId === undefined || source === 'event' || remedy === 'replace',
  );
  return own.length > 0 ? own : [...faults];
}

/**
 * Chooses the repair for a quarantined node's open faults. Repairs before `sinceMs` count only if they were in this
 * quarantine.
 */
export function nextRepair(
  { quarantine, repairs = [] }: NodeState,
  faults: readonly Fault[],
  allowed: readonly string[],
  sinceMs: number,
): NextRepair {
  const { atMs: quarantinedAtMs = 0, faultAtMs = 0 } = quarantine ?? {};
  const recent = repairs.filter(({ atMs }) => atMs >= Math.min(sinceMs, quarantinedAtMs));
  const last = recent.findLast(({ atMs }) => atMs >= quarantinedAtMs);
  if (last?.failure && last.action === 'reboot') return { why: `its reboot failed: ${last.failure}` };
  if (last && !last.failure && faultAtMs <= (last.endedAtMs ?? 0))
    return { why: `it has not passed a recheck since its ${REPAIR_NAMES[last.action]}` };

  const deciding = decisive(faults);
  const rankOf = (remedy: string | undefined): number => repairActions.indexOf(remedy as RepairAction);
  if (deciding.length === 0) return { why: 'no open finding names a remedy' };
  const other = deciding.find(({ remedy }) => rankOf(remedy) < 0);
  if (other) return { why: `the remedy of its fault is "${other.remedy ?? 'inspect'}"` };

  const subjects = [...new Map(deciding.map(({ subject }) => [subject.id, subject])).values()];
  const tried = recent.filter(
    (repair) =>
      repair.atMs >= quarantinedAtMs || repair.subjects.some((one) => subjects.some(({ id }) => id === one.id)),
  );
  const rank = Math.max(
    ...deciding.map(({ remedy }) => rankOf(remedy)),
    ...tried.map(({ action }) => rankOf(action) + 1),
  );
  if (rank >= repairActions.length) return { why: 'its fault has come back after a reboot', isExhausted: true };
  if (recent.length >= MAX_REPAIRS) return { why: `it has lately had ${recent.length} repairs` };
  const action = repairActions.slice(rank).find((one) => allowed.includes(one));
  if (action) return { action, subjects };
  return { why: `it needs a ${REPAIR_NAMES[repairActions[rank] as RepairAction]}, which its settings do not allow` };
}

/** The GPUs to reset. An empty list means all of them, for a fault that lies between GPUs or names none. */
export function gpusToReset(subjects: readonly Subject[]): string[] {
  return subjects.every(({ kind }) => kind === 'gpu') ? unique(subjects.map(({ id }) => id)) : [];
}
