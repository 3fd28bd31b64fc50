import type { RepairView } from '../../shared/api/monitor-views.js';
import { messageOf } from '../../shared/errors.js';
import { formatDuration } from '../../shared/format.js';
import type { Logger } from '../../shared/logger.js';
import type { NodeEvent } from '../../shared/model/event.js';
import { isNodesFault } from '../../shared/model/finding.js';
import { REPAIR_NAMES } from '../../shared/model/repair.js';
import { describeSubject } from '../../shared/model/subject.js';
import { ESCALATED, gpusToReset, type NextRepair, nextRepair } from '../../shared/next-repair.js';
import { type Repair, repairUnderWay } from '../../shared/node-state.js';
import type { Clock } from '../../shared/time/clock.js';
import { MINUTE_MS } from '../../shared/units.js';
import type { CollectorEvents } from '../collector-events.js';
import type { Fleet } from '../fleet.js';
import type { Drainer } from '../schedulers/drainer.js';
import type { StoredEvent } from '../store/event-store.js';
import type { Store } from '../store/store.js';
import type { WaveQueue } from '../waves/wave-queue.js';
import type { FindingTracker } from './finding-tracker.js';
import type { NodeRecords } from './node-records.js';
import type { Rechecks } from './rechecks.js';
import type { RepairLog } from './repair-log.js';
import type { MonitorSettings } from './settings.js';
import type { TelemetryWatch } from './telemetry-watch.js';

/** Who asks for the recheck that follows a repair. */
const REPAIR = 'the repair';
/** Far longer than an agent gives a repair's command, or a machine takes to go down. */
const UNANSWERED_MS = 30 * MINUTE_MS;

interface Dependencies {
  store: Pick<Store, 'commit'>;
  fleet: Fleet;
  tracker: FindingTracker;
  records: NodeRecords;
  queue: WaveQueue;
  drainer: Drainer;
  telemetry: TelemetryWatch;
  rechecks: Rechecks;
  log: RepairLog;
  events: CollectorEvents;
  settings: MonitorSettings;
  clock: Clock;
  logger: Logger;
  /** Judges all that has come from agents. */
  catchUp(): void;
  /** Inside a commit: ends the findings that a reset of these GPUs cures. */
  onReset(event: StoredEvent, gpus: string[]): void;
}

type Needed = Extract<NextRepair, { action: unknown }>;

export function concernsRepair({ kind }: NodeEvent): boolean {
  return kind === 'captured' || kind === 'repair-began' || kind === 'repair-ended';
}

/**
 * Takes each quarantined node whose settings allow it from its drain through a repair to a recheck, which releases it
 * like any other. All that it knows is in the node's state, so a restart goes on from there.
 */
export class Repairs {
  /** What each node's next repair waited for, at the last look at the scheduler. */
  private readonly obstacles = new Map<string, string | undefined>();

  constructor(private readonly uses: Dependencies) {
    const { drainer, events, queue, records, log, clock } = uses;
    drainer.onReconciled(() => this.look());
    // An agent that comes back must not act on what the scheduler said before it left.
    events.on('presence', (nodeId) => this.tell(nodeId, undefined));
    // A node that never comes back from its reboot must not keep a whole wave waiting.
    const isBusy = (nodeId: string): boolean =>
      clock.nowMs() - (repairUnderWay(records.of(nodeId))?.beganAtMs ?? Number.NEGATIVE_INFINITY) < UNANSWERED_MS;
    queue.addCondition(({ definition }) => !definition.nodes.some(({ id }) => isBusy(id)));
    records.onChange((nodeId, changes) => {
      if (!('releasedAtMs' in changes) || !records.of(nodeId).repairNote) return;
      log.add(nodeId, 'released', 'Its quarantine has ended, and it returns to service.');
      records.remember(nodeId, { repairNote: undefined });
    });
  }

  /** Absent where the node is not in quarantine, or allows no repair. */
  viewOf(nodeId: string): RepairView | undefined {
    const { records, fleet, drainer } = this.uses;
    const record = records.of(nodeId);
    const running = repairUnderWay(record);
    if (running?.beganAtMs)
      return { state: 'running', action: running.action, reason: `Its ${REPAIR_NAMES[running.action]} is under way.` };
    const next = running ?? this.nextOf(nodeId);
    if (!next) {
      const { action } = (record.quarantine && record.recheck?.by === REPAIR && record.repairs?.at(-1)) || {};
      return (
        action && {
          state: 'rechecking',
          action,
          reason: `It has had a ${REPAIR_NAMES[action]}, and is being rechecked.`,
        }
      );
    }
    if ('why' in next) return { state: 'needs-person', reason: `It needs a person: ${next.why}.` };
    const { action } = next;
    const obstacle = this.obstacleOnNode(nodeId) ?? drainer.whyNotHeld(nodeId) ?? this.obstacles.get(nodeId);
    if (obstacle) return { state: 'waiting', action, reason: `Its ${REPAIR_NAMES[action]} waits: ${obstacle}.` };
    return fleet.find(nodeId)?.inventory?.repairs?.dryRun
      ? { state: 'dry-run', action, reason: `It would have a ${REPAIR_NAMES[action]}, but repair.dryRun is set.` }
      : { state: 'waiting', action, reason: `Its ${REPAIR_NAMES[action]} is about to begin.` };
  }

  /** Inside a commit, for an event that `concernsRepair`. */
  take(event: StoredEvent): void {
    const { records, log, clock } = this.uses;
    const { nodeId, kind, details = {} } = event;
    const repair = repairUnderWay(records.of(nodeId));
    if (kind === 'captured') log.addCapture(event);
    else if (!repair || repair.id !== details.repair)
      log.add(nodeId, 'late', `${event.message}, after its order had ended.`);
    else if (kind === 'repair-began') {
      records.apply(nodeId, { type: 'repair-began', atMs: clock.nowMs() });
      log.add(nodeId, 'began', `The agent began the ${REPAIR_NAMES[repair.action]}.`, repair.subjects);
    } else {
      if (!details.failure) this.uses.onReset(event, gpusToReset(repair.subjects));
      this.end(nodeId, repair, details.failure);
    }
  }

  /** Follows each reconciliation with the scheduler, so that no order rests on an old answer. */
  private async look(): Promise<void> {
    const { records, logger, queue } = this.uses;
    for (const [nodeId, record] of [...records.all()]) {
      if (!record.quarantine && !repairUnderWay(record) && !this.obstacles.has(nodeId)) continue;
      try {
        await this.advance(nodeId);
      } catch (error) {
        this.tell(nodeId, undefined);
        logger.error({ err: error, nodeId }, 'could not go on with a repair');
      }
    }
    queue.startWhatCan();
  }

  private async advance(nodeId: string): Promise<void> {
    const { store, records, fleet, drainer, catchUp } = this.uses;
    const isWanted = (): boolean => {
      catchUp();
      store.commit(() => this.settle(nodeId));
      const next = repairUnderWay(records.of(nodeId)) ?? this.nextOf(nodeId);
      if (next && 'why' in next) store.commit(() => this.giveUp(nodeId, next));
      return next !== undefined && 'action' in next && !this.obstacleOnNode(nodeId) && !drainer.whyNotHeld(nodeId);
    };
    if (!fleet.find(nodeId)?.inventory?.repairs && !repairUnderWay(records.of(nodeId))) return;
    const jobs = isWanted() && (await drainer.jobsOn(nodeId).catch((error: unknown) => messageOf(error)));
    // The node's state may have changed while the scheduler answered.
    if (jobs === false || !isWanted()) {
      this.obstacles.delete(nodeId);
      return this.tell(nodeId, undefined);
    }
    const next = (repairUnderWay(records.of(nodeId)) ?? this.nextOf(nodeId)) as Needed;
    const job = typeof jobs === 'string' ? undefined : jobs.find(({ hasGpus }) => hasGpus || next.action === 'reboot');
    const obstacle = typeof jobs === 'string' ? jobs : job && `${job.name} is still on it`;
    this.obstacles.set(nodeId, obstacle);
    if (!obstacle && !repairUnderWay(records.of(nodeId))) store.commit(() => this.order(nodeId, next));
    this.tell(nodeId, obstacle ? undefined : repairUnderWay(records.of(nodeId)));
  }

  /** Undefined where there is nothing to decide now. */
  private nextOf(nodeId: string): NextRepair | undefined {
    const { records, fleet, tracker, settings, clock } = this.uses;
    const record = records.of(nodeId);
    const permit = fleet.find(nodeId)?.inventory?.repairs;
    if (!permit || !record.quarantine || record.maintenance || record.recheck?.by === REPAIR) return undefined;
    const faults = tracker.ofNode(nodeId).filter(isNodesFault);
    return nextRepair(record, faults, permit.actions, clock.nowMs() - settings.returnWithin * 1000);
  }

  private obstacleOnNode(nodeId: string): string | undefined {
    const { fleet, queue, tracker, telemetry } = this.uses;
    const status = fleet.statusOf(nodeId);
    const wave = queue.holderOf(nodeId)?.record;
    if (!status) return 'its agent is not connected';
    if (wave) return `it is in wave ${wave.number}`;
    if (status.busy) return 'a program uses its GPUs';
    // What the readings show of the same fault may change the remedy. After the repair, it would pass for a new fault.
    const events = tracker.ofNode(nodeId).filter((record) => record.source === 'event' && isNodesFault(record));
    const isRead = events.every(({ openedAtMs }) => telemetry.hasReadSince(nodeId, openedAtMs));
    return isRead ? undefined : 'its readings from after the fault have yet to come';
  }

  /** Ends a repair that the agent cannot report on, or that is no longer wanted. */
  private settle(nodeId: string): void {
    const { records, fleet, tracker, clock, log } = this.uses;
    const record = records.of(nodeId);
    const repair = repairUnderWay(record);
    const { host, repairs: permit } = fleet.find(nodeId)?.inventory ?? {};
    if (!repair) return;
    const isConnected = fleet.statusOf(nodeId) !== undefined;
    if (host?.bootId !== repair.bootId) {
      if (isConnected) this.end(nodeId, repair, undefined, 'The node has rebooted.');
    } else if (repair.beganAtMs) {
      if (isConnected && clock.nowMs() - repair.beganAtMs > UNANSWERED_MS)
        this.end(nodeId, repair, `nothing came of it within ${formatDuration(UNANSWERED_MS / 1000)}`);
    } else if (
      !record.quarantine ||
      record.maintenance ||
      permit?.dryRun !== false ||
      !permit.actions.includes(repair.action) ||
      tracker.ofNode(nodeId).some((fault) => isNodesFault(fault) && fault.remedy === 'replace')
    ) {
      records.apply(nodeId, { type: 'repair-cancelled' });
      log.add(nodeId, 'cancelled', `The order for a ${REPAIR_NAMES[repair.action]} was taken back.`, repair.subjects);
    }
  }

  private order(nodeId: string, { action, subjects }: Needed): void {
    const { records, fleet, clock, log } = this.uses;
    const { name, inventory } = fleet.require(nodeId);
    const what = `a ${REPAIR_NAMES[action]} for ${subjects.map((subject) => describeSubject(name, subject)).join(', ')}`;
    if (inventory?.repairs?.dryRun !== false) {
      if (this.isNews(nodeId, what))
        log.add(nodeId, 'dry-run', `Would order ${what}, but for repair.dryRun.`, subjects);
      return;
    }
    const atMs = clock.nowMs();
    const repair = { id: `${action}-${atMs}`, action, subjects, bootId: inventory.host.bootId, atMs };
    records.apply(nodeId, { type: 'repair-ordered', repair });
    records.remember(nodeId, { repairNote: repair.id });
    log.add(nodeId, 'ordered', `The scheduler holds the node, and no job is left on it. Ordered ${what}.`, subjects);
  }

  private end(
    nodeId: string,
    { action, subjects }: Repair,
    failure: string | undefined,
    how = 'The GPU reset is done.',
  ): void {
    const { records, fleet, rechecks, clock, log } = this.uses;
    records.apply(nodeId, { type: 'repair-ended', atMs: clock.nowMs(), failure });
    if (failure) {
      log.add(nodeId, 'failed', `The ${REPAIR_NAMES[action]} failed: ${failure}`, subjects);
      return;
    }
    const { quarantine, maintenance, gpus } = records.of(nodeId);
    const node = fleet.find(nodeId);
    const isRechecked = node && quarantine && !maintenance && gpus?.length;
    log.add(nodeId, 'done', `${how}${isRechecked ? ' A recheck follows.' : ''}`, subjects);
    if (isRechecked) rechecks.request([node], REPAIR);
  }

  private giveUp(nodeId: string, { why, isExhausted }: Exclude<NextRepair, Needed>): void {
    const { tracker, log } = this.uses;
    const faults = tracker.ofNode(nodeId).filter(isNodesFault);
    if (!this.isNews(nodeId, why)) return;
    log.add(
      nodeId,
      'stopped',
      `No repair is ordered: ${why}.`,
      faults.map(({ subject }) => subject),
    );
    for (const fault of isExhausted ? faults : []) tracker.amend(fault, { remedy: 'replace', action: ESCALATED });
  }

  private isNews(nodeId: string, note: string): boolean {
    const { records } = this.uses;
    if (records.of(nodeId).repairNote === note) return false;
    records.remember(nodeId, { repairNote: note });
    return true;
  }

  private tell(nodeId: string, repair: Repair | undefined): void {
    const { fleet } = this.uses;
    if (!repair && !fleet.wantedOf(nodeId).repair) return;
    const order = repair && {
      id: repair.id,
      action: repair.action,
      gpus: gpusToReset(repair.subjects),
      bootId: repair.bootId,
    };
    fleet.assign(nodeId, { repair: order });
  }
}
