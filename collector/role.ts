import type { RoleView } from '../shared/api/monitor-views.js';
import { AirworthyError } from '../shared/errors.js';
import { formatCount } from '../shared/format.js';
import type { Logger } from '../shared/logger.js';
import { hasNoAgent } from '../shared/model/inventory.js';
import type { Clock } from '../shared/time/clock.js';
import { PeriodicJobs } from '../shared/time/periodic-jobs.js';
import { HOUR_MS, MINUTE_MS } from '../shared/units.js';
import { describeFence } from './access/fence.js';
import type { CollectorEvents } from './collector-events.js';
import type { Store } from './store/store.js';
import type { FencedBy } from './store/succession-store.js';

const LOOK_PERIOD_MS = 2000;
/** Much longer than the ten minutes between saves of when each node was last heard. */
const COUNTED_MS = HOUR_MS;

interface Dependencies {
  store: Pick<Store, 'succession' | 'nodes'>;
  events: CollectorEvents;
  standbys: string[];
  clock: Clock;
  logger: Logger;
  /** Whether the node's agent is connected, and not overdue with its samples. */
  isPresent(nodeId: string): boolean;
  onActive(isFirst: boolean): void;
}

/**
 * Whether this collector may drain, repair, run waves, certify and alert. One that has a standby cannot tell the loss
 * of its agents from having been replaced, so it acts only while it has most of them.
 */
export class Role {
  private readonly epoch: number;
  private readonly jobs: PeriodicJobs;
  private fencedBy?: FencedBy;
  private hasStandby = false;
  private hasCompared = false;
  private countedSinceMs = 0;
  private lookedAtMs = Number.NEGATIVE_INFINITY;
  private reason?: string;
  /** Some work may have been put off since `onActive` was last called. */
  private isHoldingBack = false;
  private announced?: RoleView['state'];
  /** Until it has, the assignments that follow from its store may be long out of date, so none is sent. */
  hasBeenActive = false;

  constructor(private readonly uses: Dependencies) {
    const { store, events, clock, logger } = uses;
    this.epoch = store.succession.epoch;
    this.fencedBy = store.succession.get('fencedBy');
    this.jobs = new PeriodicJobs(clock, logger);
    events.on('epochs', (fencedBy) => {
      this.hasCompared = true;
      this.fencedBy ??= fencedBy;
      this.look();
      if (this.hasStandby) this.announce();
    });
    this.look();
  }

  /** Undefined where it may act. */
  get whyInactive(): string | undefined {
    // Not left to the timer: a process that was frozen must not act on what it knew before.
    if (Math.abs(this.uses.clock.nowMs() - this.lookedAtMs) >= LOOK_PERIOD_MS) this.look();
    return this.reason;
  }

  requireActive(): void {
    const reason = this.whyInactive;
    if (reason) throw new AirworthyError('unavailable', reason);
  }

  view(): RoleView {
    const reason = this.whyInactive;
    const state = this.fencedBy ? 'fenced' : reason ? 'waiting' : 'active';
    return { state, reason, collectorEpoch: this.epoch, hasStandby: this.hasStandby };
  }

  stop(): void {
    this.jobs.stop();
  }

  private look(): void {
    const { store, standbys, clock } = this.uses;
    const { succession } = store;
    this.lookedAtMs = clock.nowMs();
    if (!this.hasStandby && (standbys.length > 0 || this.epoch > 0 || this.fencedBy || succession.isReplicated)) {
      const newestMs = store.nodes.list().reduce((newest, { lastSeenMs }) => Math.max(newest, lastSeenMs), 0);
      this.hasStandby = true;
      this.countedSinceMs = succession.get('countedSinceMs') ?? newestMs - COUNTED_MS;
      this.jobs.every('role', LOOK_PERIOD_MS, () => this.announce());
    }
    if (this.fencedBy) this.reason = describeFence(this.fencedBy);
    else if (this.hasStandby) this.reason = this.whyWaiting();
    else this.hasBeenActive = true;
    if (this.reason) this.isHoldingBack = true;
  }

  private whyWaiting(): string | undefined {
    const { store, isPresent } = this.uses;
    if (!this.hasCompared) return "this collector is waiting for the site's other collectors to answer";
    let [present, counted] = [0, 0];
    for (const { id, revoked, inventory, lastSeenMs } of store.nodes.list()) {
      if (revoked || hasNoAgent(inventory)) continue;
      const isHere = isPresent(id);
      if (isHere) present++;
      if (isHere || lastSeenMs >= this.countedSinceMs) counted++;
    }
    if (counted === 0 || present * 2 > counted) return undefined;
    return `this collector is waiting: it has ${present} of ${formatCount(counted, 'agent')}, so a standby may have taken over`;
  }

  private announce(): void {
    const { store, clock, logger, onActive } = this.uses;
    const { state, reason, collectorEpoch } = this.view();
    if (!this.hasCompared && !this.fencedBy) return;
    if (state !== this.announced) {
      const level = ({ active: 'info', waiting: 'warn', fenced: 'error' } as const)[state];
      logger[level]({ collectorEpoch }, reason ?? 'this collector is active');
      this.announced = state;
    }
    if (state !== 'active') return;
    if (this.isHoldingBack) {
      const isFirst = !this.hasBeenActive;
      [this.hasBeenActive, this.isHoldingBack] = [true, false];
      onActive(isFirst);
    }
    // Only while it is active, so that the agents that it has lost go on counting against it.
    const sinceMs = clock.nowMs() - COUNTED_MS;
    if (sinceMs < this.countedSinceMs + MINUTE_MS) return;
    store.succession.save('countedSinceMs', sinceMs);
    this.countedSinceMs = sinceMs;
  }
}
