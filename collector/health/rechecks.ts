import { AirworthyError } from '../../shared/errors.js';
import type { Logger } from '../../shared/logger.js';
import type { Policy } from '../../shared/model/rule.js';
import { isUnderRepair, probationOf } from '../../shared/node-state.js';
import type { Plan } from '../../shared/plans/plan.js';
import type { Cancel, Clock } from '../../shared/time/clock.js';
import type { JudgedNode } from '../../shared/waves/wave-evidence.js';
import type { WaveRecord } from '../../shared/waves/wave-record.js';
import type { CollectorEvents } from '../collector-events.js';
import type { Fleet, FleetNode } from '../fleet.js';
import { participantOf } from '../fleet.js';
import type { Drainer } from '../schedulers/drainer.js';
import type { StoredBlock } from '../store/samples/stored-block.js';
import type { Store } from '../store/store.js';
import type { WaveQueue } from '../waves/wave-queue.js';
import type { Availability } from './availability.js';
import type { FleetRisk } from './fleet-risk.js';
import type { NodeRecords } from './node-records.js';
import {
  byUrgency,
  chooseRailNodes,
  fitPlan,
  hasRails,
  probationRecheckMs,
  RAILS_PLAN,
  RECHECK_OPTIONS,
  railsPlan,
  railsPolicy,
  recheckPlan,
  recheckPolicy,
  SCHEDULE,
} from './recheck-plan.js';
import type { RecheckSettings } from './settings.js';
import { nextRunMs } from './settings.js';

const CURSOR = 'schedule';

interface Dependencies {
  store: Pick<Store, 'nodes' | 'waves' | 'measurements' | 'cursors' | 'commit'>;
  fleet: Fleet;
  records: NodeRecords;
  queue: WaveQueue;
  drainer: Drainer;
  availability: Availability;
  risk: FleetRisk;
  events: CollectorEvents;
  policy: Policy;
  settings: RecheckSettings;
  clock: Clock;
  logger: Logger;
}

function isOfRails({ plan }: WaveRecord): boolean {
  return plan === RAILS_PLAN;
}

/** Under its own burn an agent does not call the node busy, but a job shows as a second program on a GPU. */
function runsAnotherProgram(block: StoredBlock): boolean {
  const { columns = [] } = block.decode() ?? {};
  return block.dictionary.series.some(
    ({ metric }, column) => metric === 'gpu_processes' && (columns[column]?.at(-1) ?? 0) > 1,
  );
}

/**
 * Gives each node whose recheck is due a wave of its own, when it is idle and there is room. Rails are measured among
 * idle neighbours, one wave at a time. Either kind gives way to a job, and then stays due.
 */
export class Rechecks {
  nextMs?: number;
  private readonly plan: Plan;
  private readonly baselinePlans = new Map<string, Plan>();
  /** The ids of waves that were cancelled for a job, and not by a person. */
  private readonly yielded = new Set<string>();
  private lastStartMs = Number.NEGATIVE_INFINITY;
  private cancelTimer?: Cancel;
  private isStopped = false;

  constructor(private readonly uses: Dependencies) {
    const { events, settings, fleet, queue, records } = uses;
    this.plan = recheckPlan(settings);
    events.on('status', (nodeId, { busy }) => {
      // Rails load no GPU, so a busy one is someone's job.
      if (busy) this.giveWay(nodeId, isOfRails);
      else if (records.of(nodeId).recheck?.by) this.dispatchSoon();
    });
    // A node looks busy for a moment after each step, so only a step that was refused for it shows a job.
    events.on(
      'result',
      ({ nodeId, status }) => status === 'skipped' && fleet.statusOf(nodeId)?.busy && this.giveWay(nodeId),
    );
    // `airworthy stop`, as a job's prolog runs it. A stop for safety names a part, and is left to the verdict.
    events.on('events', (nodeId, added) => {
      const stops = added.filter(({ kind, subject }) => kind === 'load-stopped' && subject.kind === 'node');
      for (const { waveId } of stops) this.giveWay(nodeId, ({ id }) => id === waveId);
    });
    events.on('block', (nodeId, block) => {
      const wave = queue.holderOf(nodeId);
      const step = wave?.record.purpose === 'recheck' && !block.backlog ? wave.run?.currentStep(nodeId) : undefined;
      if (step?.entry === 'burn.sustained' && runsAnotherProgram(block)) this.giveWay(nodeId);
    });
    events.on('wave', (wave) => wave.endedAtMs !== undefined && this.noteEnd(wave));
  }

  start(): void {
    const { store, settings, clock } = this.uses;
    if (settings.schedule === undefined) return;
    // A time that passed while the collector was away is made up once.
    const lastMs = store.cursors.get<number>(CURSOR) ?? clock.nowMs();
    store.cursors.save(CURSOR, lastMs);
    this.nextMs = nextRunMs(settings.schedule, Math.min(lastMs, clock.nowMs()));
  }

  stop(): void {
    this.isStopped = true;
    this.cancelTimer?.();
  }

  isOverdue(nodeId: string): boolean {
    const { records, settings, clock } = this.uses;
    const { recheck } = records.of(nodeId);
    return recheck !== undefined && clock.nowMs() - recheck.sinceMs >= settings.overdueAfter * 1000;
  }

  probationOf(nodeId: string): ReturnType<typeof probationOf> {
    const { records, settings, clock } = this.uses;
    return probationOf(records.of(nodeId), settings.probation * 1000, clock.nowMs());
  }

  /** It runs as soon as the node is idle, whatever its health. */
  request(nodes: readonly FleetNode[], by: string): void {
    const { store, records, clock } = this.uses;
    for (const { id, name, inventory } of nodes) {
      if (!inventory) throw new AirworthyError('conflict', `${name} has never joined`);
      if (this.uses.fleet.isAgentless(id))
        throw new AirworthyError('conflict', `${name} has no agent, so it can run no check`);
      if (isUnderRepair(records.of(id)))
        throw new AirworthyError('conflict', `${name} is in maintenance: ending that rechecks it`);
      if (!records.of(id).gpus?.length)
        throw new AirworthyError('conflict', `${name} has no GPU to recheck: run a wave on it instead`);
    }
    store.commit(() => {
      for (const { id } of nodes)
        records.remember(id, { recheck: { sinceMs: clock.nowMs(), ...records.of(id).recheck, by } });
    });
    for (const { id } of nodes) this.giveWay(id, isOfRails);
    this.dispatchSoon();
  }

  /** Inside the commit of a recheck's outcome. */
  noteDone(wave: WaveRecord, nodes: JudgedNode[]): void {
    const { records } = this.uses;
    for (const { node, verdict } of nodes) {
      const { recheck } = records.of(node.id);
      // One that a person asked for meanwhile is still due.
      const stillDue = recheck?.by !== undefined && wave.createdBy === SCHEDULE ? recheck : undefined;
      records.remember(
        node.id,
        isOfRails(wave) ? { railsDue: undefined } : { recheck: stillDue, lastRecheckMs: wave.endedAtMs },
      );
      const message = isOfRails(wave)
        ? `Rails rechecked in wave ${wave.number}.`
        : `Recheck in wave ${wave.number}: ${verdict}.`;
      records.note(node.id, { kind: 'recheck', message, waveId: wave.id });
    }
  }

  async sweep(): Promise<void> {
    const { schedule } = this.uses.settings;
    if (schedule !== undefined) {
      if (this.nextMs !== undefined && this.uses.clock.nowMs() >= this.nextMs) await this.markAllDue(schedule);
      if (this.isStopped) return;
      this.markProbationersDue();
    }
    this.dispatch();
  }

  /** Ends the node's recheck, or only one that `isChosen`. */
  giveWay(nodeId: string, isChosen: (wave: WaveRecord) => boolean = () => true): void {
    const { queue, availability, logger } = this.uses;
    const wave = this.running().get(nodeId);
    if (!wave || !isChosen(wave)) return;
    this.yielded.add(wave.id);
    availability.noteYield(nodeId);
    logger.info({ wave: wave.id }, 'a recheck gives way');
    queue.cancel(wave);
  }

  private async markAllDue(schedule: string): Promise<void> {
    const { clock, settings, store, records, risk } = this.uses;
    const risks = await risk.probabilities();
    if (this.isStopped) return;
    const nowMs = clock.nowMs();
    store.commit(() => {
      for (const { id, inventory } of store.nodes.list().filter(({ revoked }) => !revoked)) {
        if (this.uses.fleet.isAgentless(id)) continue;
        if (inventory.gpus.length > 0 && !records.of(id).recheck)
          records.remember(id, { recheck: { sinceMs: nowMs, risk: risks.get(id) } });
        if (settings.rails && hasRails(inventory) && !records.of(id).railsDue) records.remember(id, { railsDue: true });
      }
      store.cursors.save(CURSOR, nowMs);
    });
    this.nextMs = nextRunMs(schedule, nowMs);
  }

  private markProbationersDue(): void {
    const { clock, store, records } = this.uses;
    const nowMs = clock.nowMs();
    const due = [...records.all()].filter(([id, { recheck, gpus, lastRecheckMs = 0, cancelledRecheckMs = 0 }]) => {
      const probation = !recheck && gpus?.length && this.probationOf(id);
      if (!probation || this.uses.fleet.isAgentless(id)) return false;
      return probationRecheckMs(probation.sinceMs, Math.max(lastRecheckMs, cancelledRecheckMs)) <= nowMs;
    });
    if (due.length > 0)
      store.commit(() => {
        for (const [id] of due) records.remember(id, { recheck: { sinceMs: nowMs } });
      });
  }

  /** The rechecks that are queued or running, by node id. */
  private running(): Map<string, WaveRecord> {
    const waves = this.uses.queue.list().filter(({ record }) => record.purpose === 'recheck');
    return new Map(waves.flatMap(({ record, definition }) => definition.nodes.map(({ id }) => [id, record])));
  }

  private noteEnd(wave: WaveRecord): void {
    const { store, records } = this.uses;
    // Someone cancelled it, and does not want it back a moment later.
    if (wave.purpose === 'recheck' && wave.state === 'cancelled' && !this.yielded.delete(wave.id)) {
      store.commit(() => {
        for (const { id } of store.waves.definition(wave.id).nodes)
          records.remember(
            id,
            isOfRails(wave) ? { railsDue: undefined } : { recheck: undefined, cancelledRecheckMs: wave.endedAtMs },
          );
      });
    }
    this.dispatchSoon();
  }

  private dispatchSoon(delayMs = 0): void {
    const { clock, logger } = this.uses;
    this.cancelTimer?.();
    if (this.isStopped) return;
    this.cancelTimer = clock.after(delayMs, () => {
      try {
        this.dispatch();
      } catch (error) {
        logger.error({ err: error }, 'could not start a recheck');
      }
    });
  }

  private dispatch(): void {
    const { records, settings, clock, availability, drainer } = this.uses;
    // A job that got in before the scheduler held the node goes first.
    for (const [nodeId, { state }] of this.running())
      if (state === 'queued' && drainer.runsJobs(nodeId)) this.giveWay(nodeId);
    // Rails go first, since they need several nodes to be idle at once.
    if (settings.rails) this.dispatchRails();
    const due = [...records.all()]
      .flatMap(([nodeId, { recheck }]) =>
        recheck && availability.isFit(nodeId, recheck.by !== undefined)
          ? [{ nodeId, ...recheck, isOnProbation: this.probationOf(nodeId) !== undefined }]
          : [],
      )
      .sort(byUrgency);

    const running = this.running();
    const alone = new Set([...running.keys()].filter((id) => !isOfRails(running.get(id) as WaveRecord)));
    for (const { nodeId, by } of due) {
      if (alone.size >= settings.atOnce) break;
      if (running.has(nodeId) || !availability.isIdle(nodeId, by !== undefined)) continue;
      const waitMs = this.lastStartMs + settings.stagger * 1000 - clock.monotonicMs();
      if (waitMs > 0) {
        this.dispatchSoon(waitMs);
        break;
      }
      this.submitNode(nodeId, by);
      alone.add(nodeId);
    }
    const isClaimed = (id: string): number => Number(drainer.isClaimed(id));
    const overdue = due
      .map(({ nodeId }) => nodeId)
      .filter((id) => isClaimed(id) || (!alone.has(id) && this.isOverdue(id)))
      .sort((left, right) => isClaimed(right) - isClaimed(left));
    drainer.claim(overdue.slice(0, settings.atOnce), this.plan);
  }

  private dispatchRails(): void {
    const { records, fleet, availability, drainer, policy } = this.uses;
    const running = this.running();
    if ([...running.values()].some(isOfRails)) return;
    const isFree = ({ id }: FleetNode): boolean => {
      const { quarantine, maintenance, recheck } = records.of(id);
      if (quarantine || maintenance || recheck?.by || running.has(id) || drainer.isClaimed(id)) return false;
      return availability.isIdle(id) && availability.isFit(id);
    };
    const nodes = chooseRailNodes(fleet.list().filter(isFree), ({ id }) => records.of(id).railsDue === true);
    if (nodes.length === 0) return;
    const plan = railsPlan();
    this.submit(nodes, plan, railsPolicy(policy, plan));
  }

  private submitNode(nodeId: string, by: string | undefined): void {
    const { store, records, policy, clock, fleet } = this.uses;
    const node = fleet.require(nodeId);
    if (!node.inventory) return;
    const { baselineWaveId, quarantine } = records.of(nodeId);
    if (baselineWaveId && !this.baselinePlans.has(baselineWaveId))
      this.baselinePlans.set(baselineWaveId, store.waves.terms(baselineWaveId).plan);
    const trends = store.measurements.trendsOfNode(nodeId);
    const plan = fitPlan(this.plan, node.inventory, this.baselinePlans.get(baselineWaveId ?? ''), trends);
    const isRoutine = by === undefined && baselineWaveId !== undefined && !quarantine;
    this.submit([node], plan, recheckPolicy(policy, plan, !isRoutine), by);
    this.lastStartMs = clock.monotonicMs();
  }

  private submit(nodes: FleetNode[], plan: Plan, policy: Policy, createdBy = SCHEDULE): void {
    const definition = { plan, policy, nodes: nodes.map(participantOf), options: RECHECK_OPTIONS };
    this.uses.queue.submit({
      purpose: 'recheck',
      simulated: nodes[0]?.inventory?.simulated ?? false,
      createdBy,
      definition,
    });
  }
}
