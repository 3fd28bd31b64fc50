import type { Health, MonitorView, NodeHealth, TrackedFinding } from '../../shared/api/monitor-views.js';
import { healths } from '../../shared/api/states.js';
import type { Logger } from '../../shared/logger.js';
import type { Finding } from '../../shared/model/finding.js';
import type { Policy } from '../../shared/model/rule.js';
import type { TelemetryRule } from '../../shared/rules/telemetry/layout.js';
import type { Sliced } from '../../shared/sliced.js';
import type { Cancel, Clock } from '../../shared/time/clock.js';
import { PeriodicJobs } from '../../shared/time/periodic-jobs.js';
import type { JudgedNode } from '../../shared/waves/wave-evidence.js';
import type { WaveRecord } from '../../shared/waves/wave-record.js';
import type { AlertSender } from '../alerts/alert-sender.js';
import type { Certificates } from '../certificates/certificates.js';
import type { CollectorEvents } from '../collector-events.js';
import type { Fleet } from '../fleet.js';
import { inTurns, type TurnOptions } from '../in-turns.js';
import type { Role } from '../role.js';
import type { Drainer } from '../schedulers/drainer.js';
import type { Scheduler } from '../schedulers/scheduler.js';
import type { IngestServer } from '../sources/agents/ingest-server.js';
import type { ExportedNode } from '../sources/prometheus/exported-fleet.js';
import type { History } from '../sources/prometheus/history.js';
import type { PrometheusSource } from '../sources/prometheus/prometheus-source.js';
import type { Store } from '../store/store.js';
import type { WaveResult } from '../waves/verdict-writer.js';
import type { WaveQueue } from '../waves/wave-queue.js';
import { AgentlessNodes } from './agentless-nodes.js';
import { Availability } from './availability.js';
import { Baselines } from './baselines.js';
import { ClockWatch } from './clock-watch.js';
import { createDrainer } from './create-drainer.js';
import { createSender } from './create-sender.js';
import { DatingClock } from './dating-clock.js';
import { DriftWatch } from './drift-watch.js';
import { EventWatch } from './event-watch.js';
import { FindingTracker } from './finding-tracker.js';
import { FleetRisk } from './fleet-risk.js';
import { GpuSeats } from './gpu-seats.js';
import { HardwareSwaps } from './hardware-swaps.js';
import { InventoryWatch } from './inventory-watch.js';
import { Maintenance } from './maintenance.js';
import { Membership } from './membership.js';
import { NodeHealths } from './node-healths.js';
import { NodeRecords } from './node-records.js';
import { PartViews } from './part-views.js';
import { Rechecks } from './rechecks.js';
import { Releases } from './releases.js';
import { RepairLog } from './repair-log.js';
import { Repairs } from './repairs.js';
import { Restatements } from './restatements.js';
import { Retests } from './retests.js';
import type { HealthSettings } from './settings.js';
import { SilenceWatch } from './silence-watch.js';
import { TelemetryWatch } from './telemetry-watch.js';
import type { FindingQuery } from './triage.js';
import { Triage } from './triage.js';
import { WaveFindings } from './wave-findings.js';

const SWEEP_TURN_MS = 20;

interface Dependencies {
  store: Store;
  role: Role;
  fleet: Fleet;
  queue: WaveQueue;
  certificates: Certificates;
  ingest: IngestServer;
  scheduler?: Scheduler;
  prometheus?: PrometheusSource;
  events: CollectorEvents;
  policy: Policy;
  settings: HealthSettings;
  clock: Clock;
  logger: Logger;
}

/** A recheck that was cancelled for a job may have shared its GPUs with that job, so its values are not used. */
function tellsOfNodes({ purpose, state }: WaveRecord): boolean {
  return !(purpose === 'recheck' && state === 'cancelled');
}

/** Wires together what watches the fleet between waves and after them, and what acts on its findings. */
export class Monitor {
  readonly healths: NodeHealths;
  readonly triage: Triage;
  readonly views: PartViews;
  readonly rechecks: Rechecks;
  readonly risk: FleetRisk;
  readonly baselines: Baselines;
  readonly maintenance: Maintenance;
  readonly releases: Releases;
  readonly membership: Membership;
  private readonly agentless: AgentlessNodes;
  readonly repairLog: RepairLog;
  private readonly repairs: Repairs;
  private readonly records: NodeRecords;
  private readonly tracker: FindingTracker;
  private readonly jobs: PeriodicJobs;
  private readonly waveFindings: WaveFindings;
  private readonly eventWatch: EventWatch;
  private readonly telemetry: TelemetryWatch;
  private readonly inventory: InventoryWatch;
  private readonly seats: GpuSeats;
  private readonly swaps: HardwareSwaps;
  private readonly restatements: Restatements;
  private readonly clocks: ClockWatch;
  private readonly silence: SilenceWatch;
  private readonly drift: DriftWatch;
  private readonly senders: AlertSender[];
  private readonly drainer: Drainer;
  private cancelWake?: Cancel;
  private readonly stopping = new AbortController();
  private isTakingHistory = false;

  constructor(private readonly uses: Dependencies) {
    const { store, fleet, queue, certificates, events, policy, prometheus, logger } = uses;
    const clock = new DatingClock(uses.clock);
    const { monitor: settings, recheck, productionPlan } = uses.settings;
    const records = new NodeRecords(store, clock);
    const tracker = new FindingTracker({ store, fleet, records, settings, clock });
    const telemetry = new TelemetryWatch({ store, fleet, tracker, records, queue, policy, settings, clock });
    this.records = records;
    this.tracker = tracker;
    this.telemetry = telemetry;
    this.jobs = new PeriodicJobs(clock, logger);
    this.triage = new Triage({ store, fleet, tracker, clock });
    this.views = new PartViews({ store, fleet, tracker });
    this.waveFindings = new WaveFindings({ store, tracker, records, clock });
    const retests = new Retests({ tracker, policy });
    const restatements = new Restatements({ store, fleet, tracker, records, retests, clock });
    const seats = new GpuSeats({ store, fleet, tracker, records, policy, settings, clock });
    const swaps = new HardwareSwaps({ store, fleet, tracker, records, retests, certificates, clock });
    this.restatements = restatements;
    this.seats = seats;
    this.swaps = swaps;
    this.eventWatch = new EventWatch({
      store,
      fleet,
      tracker,
      telemetry,
      seats,
      restatements,
      policy,
      settings,
      clock,
      onRepairEvent: (event) => this.repairs.take(event),
    });
    this.agentless = new AgentlessNodes({
      store,
      tracker,
      records,
      seats,
      telemetry,
      eventWatch: this.eventWatch,
      clock,
    });
    this.inventory = new InventoryWatch({ store, fleet, tracker, records, certificates, seats, swaps, policy });
    this.clocks = new ClockWatch({ store, fleet, tracker, policy, clock });
    this.silence = new SilenceWatch({
      role: uses.role,
      store,
      fleet,
      tracker,
      records,
      telemetry,
      prometheus,
      policy,
      settings,
      clock,
    });
    this.drift = new DriftWatch({ store, fleet, tracker, records, policy, settings, clock });
    const drainer = createDrainer({ ...uses, records, settings: uses.settings.drain });
    const availability = new Availability({
      fleet,
      tracker,
      records,
      queue,
      drainer,
      events,
      settings: recheck,
      clock,
    });
    const probationUntilMs = (nodeId: string): number | undefined => rechecks.probationOf(nodeId)?.untilMs;
    this.risk = new FleetRisk({ store, fleet, records, probationUntilMs, policy, clock, logger });
    const rechecks: Rechecks = new Rechecks({
      store,
      fleet,
      records,
      queue,
      drainer,
      availability,
      risk: this.risk,
      events,
      policy,
      settings: recheck,
      clock,
      logger,
    });
    this.drainer = drainer;
    this.rechecks = rechecks;
    this.baselines = new Baselines({ store, tracker, records, rechecks, policy, productionPlan, clock });
    this.maintenance = new Maintenance({ store, fleet, records, queue, rechecks, clock });
    this.releases = new Releases({ store, fleet, tracker, records, clock });
    this.membership = new Membership({ store, fleet, queue, ingest: uses.ingest, events, records, rechecks, swaps });
    this.repairLog = new RepairLog({ store, fleet, records, clock });
    this.repairs = new Repairs({
      ...uses,
      tracker,
      records,
      drainer,
      rechecks,
      telemetry,
      settings,
      log: this.repairLog,
      catchUp: () => this.catchUp(),
      onReset: (event, gpus) => this.eventWatch.noteReset(event, gpus),
    });
    const { repairs, releases } = this;
    this.healths = new NodeHealths({ fleet, tracker, records, telemetry, rechecks, repairs, releases });
    const { triage, silence } = this;
    const isTakingHistory = (): boolean => this.isTakingHistory;
    this.senders = uses.settings.alerts.map((target) =>
      createSender(target, { ...uses, tracker, records, triage, silence, isTakingHistory }),
    );

    events.on('events', () => this.wake());
    events.on('block', (nodeId, block, waitedMs) => {
      if (!fleet.isAgentless(nodeId)) this.clocks.noteBlock(nodeId, block, waitedMs);
      this.wake();
    });
    events.on('inventory', (nodeId) => {
      this.inventory.noteChange(nodeId);
      this.wake();
    });
    events.on('presence', (nodeId, isConnected) => {
      telemetry.notePresence(nodeId);
      this.silence.notePresence(nodeId, isConnected);
      if (!isConnected) return;
      this.maintenance.resume(nodeId);
      restatements.tell(nodeId);
    });
    // A wave that fails a node has superseded its certificates already.
    records.onChange((nodeId, changes) => {
      const { quarantine } = changes;
      if ('quarantine' in changes || 'waived' in changes) this.wake();
      if (quarantine && certificates.currentOf(nodeId).length > 0) certificates.supersede(nodeId, quarantine.reason);
    });
  }

  /** After the waves have resumed, and before any agent can connect. */
  start(): void {
    const periodMs = this.uses.settings.monitor.period * 1000;
    for (const [nodeId] of this.records.all()) this.maintenance.resume(nodeId);
    this.restatements.start();
    this.catchUp();
    for (const part of [this.rechecks, this.drainer, ...this.senders]) part.start();
    this.jobs.every('monitor', periodMs, () => this.sweep());
    this.jobs.every('drift', periodMs, () => this.drift.sweep());
  }

  /** When the collector becomes active. */
  carryOn(): void {
    this.drainer.reconcileSoon();
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    this.cancelWake?.();
    this.jobs.stop();
    await Promise.all([this.rechecks, this.risk, this.drift, this.drainer, ...this.senders].map((part) => part.stop()));
  }

  /** Inside the commit of a wave's outcome. What came before the wave's end is judged first. */
  takeOutcome(result: WaveResult): void {
    const { wave, nodes, isWaiver } = result;
    if (!tellsOfNodes(wave)) return;
    this.catchUp();
    this.waveFindings.take(result);
    if (wave.purpose === 'recheck' && !isWaiver) this.rechecks.noteDone(wave, nodes);
    for (const { node, verdict, evidence, waived } of nodes) {
      const checks = new Set(evidence.plan.checks.map(({ check }) => check));
      const waivedChecks = new Set(waived.map(({ finding }) => finding.check));
      if (verdict === 'pass') this.telemetry.accept(node.id, checks, wave.startedAtMs ?? 0, waivedChecks);
    }
  }

  /** Inside the commit of a node's verdict, after its certificate. */
  takeVerdict(wave: WaveRecord, judged: JudgedNode): void {
    if (tellsOfNodes(wave)) this.baselines.take(wave, judged);
    const { quarantine } = this.records.of(judged.node.id);
    if (quarantine) this.uses.certificates.withhold(judged.node.id, `it is still in quarantine: ${quarantine.reason}`);
  }

  /** Before another machine takes a node's name. */
  takeReplacement(oldId: string, newId: string): void {
    this.catchUp();
    this.uses.store.commit(() => this.swaps.replace(oldId, newId));
  }

  get telemetryRules(): readonly TelemetryRule[] {
    return this.telemetry.rules;
  }

  /** Inside a commit, for the past of nodes that have no agent. Nobody is alerted to what is over. */
  takeHistory(history: History, nodeIds: ReadonlyMap<ExportedNode, string>): void {
    while (this.eventWatch.follow());
    this.isTakingHistory = true;
    try {
      this.agentless.takeHistory(history, nodeIds);
    } finally {
      this.isTakingHistory = false;
    }
    for (const { id } of this.tracker.all()) for (const sender of this.senders) sender.enqueue(id);
  }

  /** Each cause once, the worst first. Without a query, all that are not resolved. */
  findings(query?: FindingQuery): TrackedFinding[] {
    return this.triage.list(query);
  }

  healthOf(nodeId: string): NodeHealth {
    return this.healths.of(nodeId);
  }

  clashesOf(nodeId: string): Finding[] {
    return this.seats.clashesOf(nodeId);
  }

  isQuarantined(nodeId: string): boolean {
    return this.records.of(nodeId).quarantine !== undefined;
  }

  /** Whether a node that passed is still fit to be lent to a retest as a known good partner. */
  canLend(nodeId: string): boolean {
    const { quarantine, maintenance } = this.records.of(nodeId);
    return !quarantine && !maintenance && !this.drainer.runsJobs(nodeId) && !this.drainer.isHeldByOther(nodeId);
  }

  /** When a node's next block of samples is due; absent before its first. */
  nextBlockAtMs(nodeId: string): number | undefined {
    return this.telemetry.nextBlockAtMs(nodeId);
  }

  /** Called inside the commit that changes a finding or a node's record, so it must only take note. */
  onChange(listener: () => void): void {
    this.tracker.onChange(listener);
    this.records.onChange(listener);
  }

  view(): MonitorView {
    const nodes = this.uses.fleet.list().map((node) => this.healths.viewOf(node));
    const health = Object.fromEntries(healths.map((one) => [one, 0])) as Record<Health, number>;
    for (const node of nodes) health[node.health]++;
    return {
      nowMs: this.uses.clock.nowMs(),
      health,
      nodes,
      nextRecheckMs: this.rechecks.nextMs,
      alerts: this.senders.map((sender) => sender.view()),
      drain: this.drainer.view(),
      role: this.uses.role.view(),
    };
  }

  /** One turn of each consumer of the store. Gives whether any may have more to take. */
  private follow(): boolean {
    // Inventories go first, since they decide whose GPU an event is about.
    return this.inventory.follow() || [this.eventWatch, this.telemetry].map((one) => one.follow()).includes(true);
  }

  private catchUp(): void {
    while (this.follow());
  }

  /** Runs the consumers later, so that nothing slow or faulty in them holds up filing. The sweep retries a failure. */
  private wake(): void {
    const { clock, logger } = this.uses;
    if (this.stopping.signal.aborted) return;
    this.cancelWake ??= clock.after(0, () => {
      this.cancelWake = undefined;
      try {
        if (this.follow()) this.wake();
        this.restatements.tellChanged();
      } catch (error) {
        logger.error({ err: error }, 'could not record a finding');
      }
    });
  }

  private async sweep(): Promise<void> {
    const { store, clock } = this.uses;
    if (this.follow()) this.wake();
    const { signal } = this.stopping;
    const options: TurnOptions = { turnMs: SWEEP_TURN_MS, around: (turn) => store.commit(turn), signal };
    await inTurns(clock, this.sweepParts(), options).catch((error) => {
      if (!signal.aborted) throw error;
    });
    if (signal.aborted) return;
    this.restatements.tellChanged();
    await this.rechecks.sweep();
  }

  private *sweepParts(): Sliced<void> {
    for (const part of [this.eventWatch, this.seats, this.swaps, this.silence, this.clocks]) yield part.sweep();
    yield* this.telemetry.sweep();
    this.triage.sweep();
  }
}
