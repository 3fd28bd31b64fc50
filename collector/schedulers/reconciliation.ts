import type { DrainView } from '../../shared/api/monitor-views.js';
import { messageOf } from '../../shared/errors.js';
import type { Logger } from '../../shared/logger.js';
import type { WaveStore } from '../store/wave-store.js';
import type { ActiveWave, WaveQueue } from '../waves/wave-queue.js';
import { type DrainCandidate, drainLimit, planDrains, type ServiceRecord, type WantedDrain } from './plan-drains.js';
import type { Scheduler, SchedulerNode, SchedulerState } from './scheduler.js';
import type { DrainSettings } from './settings.js';

/** What draining reads of the collector. Whoever changes a node's record or ends a wave calls `reconcileSoon`. */
export interface DrainSource {
  nodes(): { name: string; record: ServiceRecord }[];
  nodeName(nodeId: string): string;
  waves: Pick<WaveStore, 'unfinished' | 'find' | 'definition'>;
  queue: Pick<WaveQueue, 'active' | 'addCondition' | 'startWhatCan'>;
}

/** The names of the nodes that count against the breaker's limit. They are stored, so that a restart keeps the count. */
export interface BreakerStore {
  counted(): ReadonlySet<string>;
  isCounted(name: string): boolean;
  setCounted(name: string, isCounted: boolean): void;
}

export interface DrainOptions {
  settings: DrainSettings;
  source: DrainSource;
  breaker: BreakerStore;
  logger: Logger;
}

const OVERDUE = 'its recheck is overdue';

type Row = DrainView['nodes'][number];

interface HoldRequests {
  /** The waves that run, or whose turn has come. */
  waves: ActiveWave[];
  /** The nodes that are overdue, and how long a recheck may keep one. */
  nodeIds: ReadonlySet<string>;
  seconds: number;
  /** The overdue nodes for which a job has been asked, by name. The reconciliation keeps this up to date. */
  queued: Set<string>;
  /** The last reconciliation's rows, so that only changes are logged. */
  earlier: readonly Row[];
}

/** One pass from what the scheduler has to what is wanted, in an order that never leaves a bad node open to jobs. */
export class Reconciliation {
  private readonly rows = new Map<string, Row>();
  private readonly failed = new Set<string>();
  private readonly claimed: Set<string>;
  /** Overdue nodes whose job was refused, or ended without its recheck. They are drained instead. */
  private readonly jobless: Set<string>;
  private readonly waveOf = new Map<string, ActiveWave>();
  private readonly wereReserved: ReadonlySet<string>;
  private readonly earlierStates: ReadonlyMap<string, Row['state']>;
  private error?: string;

  constructor(
    private readonly options: DrainOptions,
    private readonly scheduler: Scheduler,
    private readonly state: SchedulerState,
    private readonly requests: HoldRequests,
  ) {
    this.wereReserved = new Set(state.reserved);
    this.earlierStates = new Map(requests.earlier.map(({ name, state }) => [name, state]));
    this.claimed = new Set(
      [...requests.nodeIds].map((id) => options.source.nodeName(id)).filter((name) => state.nodes.has(name)),
    );
    for (const name of requests.queued) if (!this.claimed.has(name)) requests.queued.delete(name);
    this.jobless = new Set([...requests.queued].filter((name) => !state.nodes.get(name)?.job));
    for (const wave of options.settings.dryRun ? [] : requests.waves)
      for (const name of this.namesOf(wave)) this.waveOf.set(name, wave);
  }

  /** `held` are the waves that may start. */
  async run(): Promise<Pick<DrainView, 'nodes' | 'limit' | 'error'> & { held: Set<string> }> {
    const { source, breaker, settings } = this.options;
    const counted = breaker.counted();
    const nodes: DrainCandidate[] = [];
    const tested = new Set(this.requests.waves.flatMap(({ definition }) => definition.nodes.map(({ name }) => name)));
    for (const { name, record } of source.nodes()) {
      const standing = this.state.nodes.get(name);
      // The collector knows of the fault too, so it takes over the prolog's drain, and lifts it with the quarantine.
      if (standing?.isProlog && record.quarantine && !settings.dryRun)
        Object.assign(standing, { theirs: undefined, ours: '' });
      if (standing) nodes.push({ name, record, standing, isCounted: counted.has(name) });
      else if (record.quarantine) this.show(name, 'not-in-scheduler', record.quarantine.reason);
      else if (tested.has(name)) this.show(name, 'not-in-scheduler', 'it is under test, and nothing keeps jobs off it');
    }
    const wanted = planDrains(nodes, settings);
    for (const { name, isCounted } of settings.dryRun ? [] : nodes) {
      const counts = wanted.get(name)?.counts === true && !wanted.get(name)?.isBlocked;
      if (counts !== isCounted) breaker.setCounted(name, counts);
    }

    await this.reserve();
    // Only nodes of this collector's fleet: another collector may share the scheduler.
    for (const { name, standing } of nodes) await this.reconcileNode(name, standing, wanted.get(name));
    const kept = this.schedulerNames([...this.waveOf.keys()].filter((name) => !this.failed.has(name)));
    if (kept.length > 0) await this.attempt([], () => this.scheduler.keepOn(kept));
    await this.releaseHolds(nodes);
    const held = this.requests.waves.filter((wave) => this.isHeld(wave)).map(({ record }) => record.id);
    const limit = drainLimit(settings, nodes.length);
    return { nodes: [...this.rows.values()], limit, error: this.error, held: new Set(held) };
  }

  private namesOf({ definition }: ActiveWave): string[] {
    return definition.nodes.map(({ name }) => name).filter((name) => this.state.nodes.has(name));
  }

  private schedulerNames(names: string[]): string[] {
    return names.flatMap((name) => this.state.nodes.get(name)?.name ?? []);
  }

  /** A recheck that has its exclusive job needs no reservation. */
  private needsReservation(wave: ActiveWave): boolean {
    const names = this.namesOf(wave);
    return (
      names.length > 0 &&
      !(wave.record.purpose === 'recheck' && names.every((name) => this.state.nodes.get(name)?.job?.isRunning))
    );
  }

  /** A job can start between the read and the reservation, so only a later read shows the nodes to be free. */
  private isHeld(wave: ActiveWave): boolean {
    const names = this.namesOf(wave);
    if (names.some((name) => this.failed.has(name))) return false;
    if (!this.scheduler.holds || !this.needsReservation(wave)) return true;
    const isFree = wave.definition.options.force || !names.some((name) => this.state.nodes.get(name)?.runsJobs);
    return this.wereReserved.has(wave.record.id) && isFree;
  }

  private async reserve(): Promise<void> {
    const { holds } = this.scheduler;
    if (!holds || this.options.settings.dryRun) return;
    for (const wave of this.requests.waves) {
      const { id } = wave.record;
      const names = this.namesOf(wave);
      if (this.state.reserved.has(id) || !this.needsReservation(wave)) continue;
      if (await this.attempt(names, () => holds.reserve(id, this.schedulerNames(names)))) this.state.reserved.add(id);
    }
    const { queued, seconds } = this.requests;
    for (const name of this.claimed) {
      const node = this.state.nodes.get(name);
      if (!node || queued.has(name) || this.waveOf.has(name)) continue;
      queued.add(name);
      if (!node.job) await this.attempt([], () => holds.queueJob(node.name, seconds));
    }
  }

  private async reconcileNode(name: string, standing: SchedulerNode, wanted: WantedDrain | undefined): Promise<void> {
    const { scheduler } = this;
    const wave = this.waveOf.get(name)?.record;
    const isReserved = wave !== undefined && this.state.reserved.has(wave.id);
    if (wanted?.isBlocked) this.show(name, 'blocked', wanted.reason);
    if (this.options.settings.dryRun) {
      if (wanted && !wanted.isBlocked)
        this.show(name, standing.theirs ? 'held-by-other' : 'would-drain', wanted.reason);
      return;
    }
    const hold = wave ? `wave ${wave.number}` : this.claimed.has(name) ? OVERDUE : undefined;
    // Slurm runs nothing on a drained node, so a burn-in has our drain lifted inside its reservation.
    const isLifted = isReserved && wave.purpose !== 'recheck' && !standing.runsJobs;
    const runsOurs = isReserved && wave.purpose !== 'recheck' && wave.state === 'running';
    const isKeptOut = wanted && (!wanted.isBlocked || standing.ours !== undefined) && !isLifted && !runsOurs;
    const isHeldByDrain = !scheduler.holds || (this.jobless.has(name) && !isReserved);
    const reason = isKeptOut ? wanted.reason : isHeldByDrain ? hold : undefined;

    if (reason === undefined) {
      let down = standing.theirs ? undefined : standing.down;
      const lift = async (): Promise<void> => {
        down = (await scheduler.release(standing.name)) ? undefined : (down ?? 'it does not respond');
        if (!down) this.options.logger.info({ node: name }, 'lifted a drain');
      };
      if (standing.ours !== undefined && !(await this.attempt([name], lift))) return;
      if (down) this.show(name, 'down', down);
      else if (isReserved && !this.failed.has(name))
        this.show(name, standing.theirs ? 'held-by-other' : 'reserved', `wave ${wave.number}`);
      return;
    }
    let isOurs = standing.ours !== undefined;
    const isLeftAlone = standing.theirs !== undefined && scheduler.holds !== undefined;
    const wasHold = standing.ours?.startsWith('wave ') || standing.ours === OVERDUE;
    const isOutdated = !standing.ours || (wasHold && standing.ours !== reason);
    const mark = async (): Promise<void> => {
      isOurs = await scheduler.drain(standing.name, reason);
    };
    if (isOutdated && !isLeftAlone && !(await this.attempt([name], mark))) return;
    this.show(name, isOurs && !standing.theirs ? 'drained' : 'held-by-other', reason);
  }

  /** Reservations go last, and only where every node that must stay out has been drained again. */
  private async releaseHolds(nodes: readonly DrainCandidate[]): Promise<void> {
    const { waves, queue } = this.options.source;
    const { holds } = this.scheduler;
    if (!holds || this.options.settings.dryRun) return;
    for (const id of this.state.reserved) {
      if (waves.find(id)?.id !== id || queue.active(id) || this.requests.waves.some(({ record }) => record.id === id))
        continue;
      if (waves.definition(id)?.nodes.some(({ name }) => this.failed.has(name))) continue;
      await this.attempt([], () => holds.unreserve(id));
    }
    for (const { name, standing } of nodes) {
      const { job } = standing;
      if (!job) continue;
      const isInUse = job.isRunning && this.waveOf.get(name)?.record.purpose === 'recheck';
      if ((job.isStuck || !this.claimed.has(name)) && !isInUse && !this.failed.has(name))
        await this.attempt([], () => holds.cancelJob(job.id));
    }
  }

  /** Records an error and goes on, so that one node's error does not keep the others from being drained or released. */
  private async attempt(names: string[], work: () => Promise<void>): Promise<boolean> {
    try {
      await work();
      return true;
    } catch (error) {
      this.error ??= messageOf(error);
      for (const name of names) {
        this.failed.add(name);
        this.show(name, 'failed', messageOf(error));
      }
      return false;
    }
  }

  private show(name: string, state: Row['state'], reason: string): void {
    this.rows.set(name, { name, state, reason });
    if (state === 'failed' || this.earlierStates.get(name) === state) return;
    const level = ['blocked', 'not-in-scheduler', 'down'].includes(state) ? 'warn' : 'info';
    this.options.logger[level]({ node: name, state, reason }, 'draining');
  }
}
