import { isNodesFault } from '../../shared/model/finding.js';
import { isUnderRepair } from '../../shared/node-state.js';
import type { Clock } from '../../shared/time/clock.js';
import { MINUTE_MS } from '../../shared/units.js';
import type { CollectorEvents } from '../collector-events.js';
import type { Fleet } from '../fleet.js';
import type { Drainer } from '../schedulers/drainer.js';
import type { WaveQueue } from '../waves/wave-queue.js';
import type { FindingTracker } from './finding-tracker.js';
import type { NodeRecords } from './node-records.js';
import type { RecheckSettings } from './settings.js';

const MIN_RETRY_MS = MINUTE_MS;

interface Dependencies {
  fleet: Fleet;
  tracker: FindingTracker;
  records: NodeRecords;
  queue: WaveQueue;
  drainer: Drainer;
  events: CollectorEvents;
  settings: RecheckSettings;
  clock: Clock;
}

/** Says which nodes may be rechecked now. `isAskedFor` is true where a person, not the schedule, asked for it. */
export class Availability {
  private readonly idleSinceMs = new Map<string, number>();
  private readonly yieldedAtMs = new Map<string, number>();

  constructor(private readonly uses: Dependencies) {
    const { events, clock } = uses;
    events.on('status', (nodeId, { busy }) => {
      if (busy) this.idleSinceMs.delete(nodeId);
      else if (!this.idleSinceMs.has(nodeId)) this.idleSinceMs.set(nodeId, clock.monotonicMs());
    });
    events.on('presence', (nodeId) => this.idleSinceMs.delete(nodeId));
  }

  noteYield(nodeId: string): void {
    this.yieldedAtMs.set(nodeId, this.uses.clock.monotonicMs());
  }

  /** The schedule leaves a node with a failing finding alone: it waits for a repair, not for more load. */
  isFit(nodeId: string, isAskedFor = false): boolean {
    const { records, tracker, fleet } = this.uses;
    if (fleet.isAgentless(nodeId)) return false;
    if (!fleet.isConnected(nodeId) || isUnderRepair(records.of(nodeId))) return false;
    // Someone who took a node out of service may be working on its hardware.
    return isAskedFor || !(this.uses.drainer.isHeldByOther(nodeId) || tracker.ofNode(nodeId).some(isNodesFault));
  }

  isIdle(nodeId: string, isAskedFor = false): boolean {
    const { fleet, queue, clock, settings } = this.uses;
    const idleForMs = settings.idleFor * 1000;
    const agoMs = (times: Map<string, number>, otherwise: number): number =>
      clock.monotonicMs() - (times.get(nodeId) ?? otherwise);
    if (fleet.statusOf(nodeId)?.released !== false || queue.holderOf(nodeId) || this.uses.drainer.runsJobs(nodeId))
      return false;
    if (agoMs(this.yieldedAtMs, Number.NEGATIVE_INFINITY) < Math.max(idleForMs, MIN_RETRY_MS)) return false;
    const isOurs = isAskedFor || this.uses.drainer.isClaimed(nodeId);
    return agoMs(this.idleSinceMs, Number.POSITIVE_INFINITY) >= (isOurs ? 0 : idleForMs);
  }
}
