import { type Repair, repairUnderWay } from '../../shared/node-state.js';
import type { SchedulerNode } from './scheduler.js';
import type { DrainSettings } from './settings.js';

/** What decides whether a node may be in service. */
export interface ServiceRecord {
  quarantine?: { atMs: number; reason: string };
  maintenance?: { note?: string };
  /** A fault of the node may have been lost with the collector's latest records, so an existing drain stays. */
  unsettled?: object;
  /** It has passed the production plan, or was adopted as already in service. */
  admitted?: boolean;
  repairs?: Repair[];
}

export interface DrainCandidate {
  name: string;
  record: ServiceRecord;
  standing: SchedulerNode;
  /** It has been let past the breaker before, and has not recovered since. */
  isCounted: boolean;
}

export interface WantedDrain {
  reason: string;
  /** It takes up room under the breaker's limit. */
  counts: boolean;
  isBlocked: boolean;
}

export function drainLimit({ maxShare }: DrainSettings, fleetSize: number): number {
  return Math.max(1, Math.floor(maxShare * fleetSize));
}

/**
 * Which nodes are to be out of service, by name. The breaker only blocks the drain of a node that is still in
 * service. It does not apply to maintenance, or to a new node that runs no jobs.
 */
export function planDrains(nodes: readonly DrainCandidate[], settings: DrainSettings): Map<string, WantedDrain> {
  const wanted = nodes.flatMap(({ name, record, standing, isCounted }) => {
    const { quarantine, maintenance, admitted, unsettled } = record;
    const isNew = settings.newNodes && !admitted;
    const reason =
      quarantine?.reason ??
      (maintenance ? `maintenance: ${maintenance.note}` : isNew ? 'not yet burned in' : undefined) ??
      ((unsettled || repairUnderWay(record)) && standing.ours);
    if (reason === undefined) return [];
    const isSpared = maintenance !== undefined || (isNew && !standing.runsJobs && !isCounted);
    const counts = !isSpared && (standing.theirs === undefined || isCounted);
    return [{ name, reason, counts, isOut: isCounted, sinceMs: quarantine?.atMs ?? Number.MAX_SAFE_INTEGER }];
  });
  let room = drainLimit(settings, nodes.length) - wanted.filter(({ counts, isOut }) => counts && isOut).length;
  return new Map(
    wanted
      .sort((left, right) => left.sinceMs - right.sinceMs)
      .map(({ name, reason, counts, isOut }) => [name, { reason, counts, isBlocked: counts && !isOut && room-- <= 0 }]),
  );
}
