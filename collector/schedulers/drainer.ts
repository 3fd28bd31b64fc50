import type { DrainView } from '../../shared/api/monitor-views.js';
import { sum } from '../../shared/collections.js';
import { messageOf } from '../../shared/errors.js';
import type { Plan } from '../../shared/plans/plan.js';
import type { Cancel, Clock } from '../../shared/time/clock.js';
import { expectedSeconds } from '../../shared/waves/phases.js';
import type { Role } from '../role.js';
import type { ActiveWave } from '../waves/wave-queue.js';
import { type DrainOptions, Reconciliation } from './reconciliation.js';
import { matchNames, type Occupant, type Scheduler, type SchedulerState } from './scheduler.js';

const RETRY_MS = 5000;
const JOB_MARGIN_SECONDS = 900;

/** Reconciles the site's scheduler with the nodes' present state, at each change and periodically. */
export class Drainer {
  private readonly stopping = new AbortController();
  /** Waves whose turn has come, and those among them whose nodes are held. */
  private readonly waiting = new Set<string>();
  private held: ReadonlySet<string> = new Set();
  private claims = { nodeIds: new Set<string>(), seconds: 0 };
  private readonly queued = new Set<string>();
  private state?: SchedulerState;
  private last: Omit<DrainView, 'scheduler' | 'dryRun'> = { nodes: [], limit: 0 };
  private cancelTimer?: Cancel;
  private reconciling?: Promise<void>;
  private isStale = false;
  private isStateFresh = false;
  private afterEach?: () => Promise<void>;

  /** Without a scheduler it does nothing, and knows of no job and no drain. */
  constructor(
    private readonly scheduler: Scheduler | undefined,
    private readonly options: DrainOptions & { clock: Clock; role?: Pick<Role, 'requireActive' | 'whyInactive'> },
  ) {
    if (scheduler && !options.settings.dryRun) options.source.queue.addCondition((wave) => this.mayStart(wave));
  }

  start(): void {
    this.reconcileSoon();
  }

  /** Drains stay in place while the collector is stopped. */
  async stop(): Promise<void> {
    this.stopping.abort();
    this.cancelTimer?.();
    await this.reconciling;
  }

  view(): DrainView {
    const { scheduler, dryRun } = this.options.settings;
    return { scheduler, dryRun, ...this.last };
  }

  /** As of the last reconciliation. Airworthy's own exclusive job does not count. */
  runsJobs(nodeId: string): boolean {
    const node = this.state?.nodes.get(this.options.source.nodeName(nodeId));
    return node?.runsJobs === true && !node.job?.isRunning;
  }

  isHeldByOther(nodeId: string): boolean {
    return this.state?.nodes.get(this.options.source.nodeName(nodeId))?.theirs !== undefined;
  }

  /** Runs after each reconciliation, also one that failed. The next waits for it. */
  onReconciled(listener: () => Promise<void>): void {
    this.afterEach = listener;
  }

  /**
   * Says why the node is not safely out of service. Undefined if it has our drain, within the breaker's limit, and no
   * job.
   */
  whyNotHeld(nodeId: string): string | undefined {
    const { source, breaker, settings } = this.options;
    const name = source.nodeName(nodeId);
    const node = this.state?.nodes.get(name);
    if (!this.scheduler) return 'drain.scheduler is not set, so nothing keeps jobs off it';
    if (settings.dryRun) return 'drain.dryRun is set, so nothing keeps jobs off it';
    if (!this.isStateFresh) return 'the scheduler has not answered';
    if (!node) return 'the scheduler does not know it';
    if (node.theirs !== undefined) return `someone else has it out of service (${node.theirs})`;
    if (!breaker.isCounted(name)) return 'the breaker on drains has no room for it';
    if (!node.ours) return 'the scheduler has yet to confirm its drain';
    return node.runsJobs ? 'a job is still on it' : undefined;
  }

  async jobsOn(nodeId: string): Promise<Occupant[]> {
    const node = this.state?.nodes.get(this.options.source.nodeName(nodeId));
    if (!node || !this.scheduler) throw new Error('the scheduler does not know it');
    return this.scheduler.jobsOn(node.name);
  }

  isClaimed(nodeId: string): boolean {
    return this.claims.nodeIds.has(nodeId);
  }

  /** Asks the scheduler for these nodes, whose rechecks are overdue, and for no others. */
  claim(nodeIds: readonly string[], plan: Plan): void {
    if (!this.scheduler || this.options.settings.dryRun) return;
    if (nodeIds.length === this.claims.nodeIds.size && nodeIds.every((id) => this.isClaimed(id))) return;
    const seconds = 2 * sum(plan.checks.map((entry) => expectedSeconds(entry, 1))) + JOB_MARGIN_SECONDS;
    this.claims = { nodeIds: new Set(nodeIds), seconds };
    this.reconcileSoon();
  }

  private mayStart({ record: { id } }: ActiveWave): boolean {
    if (!this.waiting.has(id)) this.reconcileSoon();
    this.waiting.add(id);
    return this.held.has(id);
  }

  reconcileSoon(delayMs = 0): void {
    const { scheduler } = this;
    const { clock, settings } = this.options;
    if (!scheduler || this.stopping.signal.aborted) return;
    this.isStale = this.reconciling !== undefined;
    if (this.reconciling) return;
    this.cancelTimer?.();
    this.cancelTimer = clock.after(delayMs, () => {
      const release = clock.hold();
      this.reconciling = this.reconcile(scheduler).finally(() => {
        this.reconciling = undefined;
        const isUnsettled = this.last.error !== undefined || this.waiting.size > 0;
        const periodMs = Math.min(settings.period * 1000, isUnsettled ? RETRY_MS : Number.POSITIVE_INFINITY);
        this.reconcileSoon(this.isStale ? 0 : periodMs);
        release();
      });
    });
  }

  private async reconcile(scheduler: Scheduler): Promise<void> {
    const { source, logger, role } = this.options;
    const { queue } = source;
    const before = this.last.error;
    try {
      role?.requireActive();
      const read = await scheduler.read();
      role?.requireActive();
      if (this.stopping.signal.aborted) return;
      const state = matchNames(
        read,
        source.nodes().map(({ name }) => name),
      );
      this.state = state;
      this.isStateFresh = true;
      for (const id of this.waiting) if (queue.active(id)?.record.state !== 'queued') this.waiting.delete(id);
      const waves = source.waves
        .unfinished()
        .filter(({ id, state }) => state === 'running' || this.waiting.has(id))
        .map(({ id }) => queue.active(id))
        .filter((wave) => wave !== undefined);
      const requests = { waves, ...this.claims, queued: this.queued, earlier: this.last.nodes };
      const { held, ...view } = await new Reconciliation(this.options, scheduler, state, requests).run();
      this.held = held;
      this.last = view;
      if (!this.stopping.signal.aborted) queue.startWhatCan();
    } catch (error) {
      this.held = new Set();
      this.isStateFresh = false;
      this.last = { ...this.last, error: messageOf(error) };
    }
    if (
      this.last.error !== undefined &&
      this.last.error !== before &&
      !role?.whyInactive &&
      !this.stopping.signal.aborted
    )
      logger.error({ problem: this.last.error }, 'the scheduler could not be brought into line; waves wait for it');
    if (!this.stopping.signal.aborted) await this.afterEach?.();
  }
}
