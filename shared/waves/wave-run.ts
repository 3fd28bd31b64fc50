import { checkById } from '../catalogue.js';
import { sum, unique } from '../collections.js';
import type { JsonObject } from '../model/json.js';
import { type CheckResult, emptyResult, type ResultStatus } from '../model/result.js';
import { type AgentStatus, type BarrierArrival, START_BARRIER, type Step } from '../model/step.js';
import type { PlanEntry } from '../plans/plan.js';
import { atOnce, type Sliced } from '../sliced.js';
import type { Cancel, Clock } from '../time/clock.js';
import { MINUTE_MS } from '../units.js';
import { Absences } from './absences.js';
import { nextRound } from './next-round.js';
import { expectedSeconds, phasesOf } from './phases.js';
import { StepOrders, type WaveOptions } from './step-orders.js';
import { loadStopOf, type WaveState, type WaveStep } from './wave-state.js';

const TICK_MS = 30_000;
const PAUSED_TICK_MS = 2000;
/** Long enough for a release to reach every member before its moment. */
const RELEASE_LEAD_MS = 500;
const ABSENCE_MS = 5 * MINUTE_MS;
const OUTAGE_MS = 120 * MINUTE_MS;
/** Once most nodes are through a round, the rest get this long, or a quarter of the round, to follow. */
const PATIENCE_MS = 10 * MINUTE_MS;
/** An agent ends a step at its lease. One that has said nothing this long after is stuck. */
const OVERDUE_MS = 30 * MINUTE_MS;
const SILENT = 'Its agent was not connected.';

export interface WavePorts {
  assign(nodeId: string, step: Step | undefined): void;
  isConnected(nodeId: string): boolean;
  /** New steps, or ones with a new release. They must be durable on return. */
  saveSteps(steps: WaveStep[]): void;
  /** A result that stands in for one that a node never gave. */
  saveResult(result: CheckResult): void;
  /** Whether another wave may be in a disruptive check, such as taking a storage controller down. */
  isAnotherDisrupting?(): boolean;
  /** The wave then neither plans a round nor ends. Steps that are planned go on. */
  isPaused?(): boolean;
  /** Does long work between other work. Where it is absent, a round is planned at once. */
  inTurns?<T>(work: Sliced<T>): Promise<T>;
  onEnd(): void;
  /** A timer's work threw. Work that a call began throws to its caller. */
  onError(error: unknown): void;
}

type Activity = 'running' | 'waiting' | 'offline';

export interface WaveActivity {
  byNode: Map<string, Activity>;
  heldUp?: { nodeIds: string[]; seconds: number };
}

interface Queue {
  steps: WaveStep[];
  arrivals: BarrierArrival[];
  overdueAtMs: number;
  /** A round went on without the node, and none waits for it until it has caught up. */
  isBehind: boolean;
}

interface Round {
  number: number;
  isTogether: boolean;
  startedAtMs: number;
  expectedMs: number;
  absenceMs: number;
  patienceEndsAtMs?: number;
}

/** Takes a wave's nodes through its rounds. It can resume from the stored state alone. */
export class WaveRun {
  private readonly queues = new Map<string, Queue>();
  private readonly orders: StepOrders;
  private readonly absences: Absences;
  private readonly joinedIds: string[];
  private round?: Round;
  /** For each step, the place of the member that last held up its barrier. */
  private readonly holdUps = new WeakMap<WaveStep, number>();
  private isPlanning = false;
  private isPlanThrough = false;
  private isOver = false;
  private cancelTick?: Cancel;

  constructor(
    readonly state: WaveState,
    private readonly options: WaveOptions,
    private readonly clock: Clock,
    private readonly ports: WavePorts,
  ) {
    this.orders = new StepOrders(state, options);
    this.joinedIds = state.nodes.flatMap(({ id, inventory }) => (inventory ? [id] : []));
    this.absences = new Absences(clock, this.joinedIds.length);
  }

  start(): void {
    for (const id of this.joinedIds) this.absences.set(id, this.ports.isConnected(id));
    this.enqueue(this.state.steps);
    for (const id of this.joinedIds) if (!this.queues.has(id)) this.ports.assign(id, undefined);
    this.tick();
  }

  /** Ends these nodes' load, and gives them no more in this wave. It takes the reason for each, by node id. */
  stopLoad(stops: ReadonlyMap<string, string>): void {
    if (this.isOver) return;
    this.state.loadStops = new Map([...stops, ...(this.state.loadStops ?? [])]);
    this.advance();
  }

  /** Leaves the steps running: a later run takes them up. */
  suspend(): void {
    this.isOver = true;
    this.cancelTick?.();
  }

  get isDisrupting(): boolean {
    return this.disrupts([...this.queues.values()].flatMap(({ steps }) => steps));
  }

  currentStep(nodeId: string): WaveStep | undefined {
    return this.queues.get(nodeId)?.steps[0];
  }

  /** What each node is doing, and the offline nodes that hold the wave up where nothing else runs. */
  activity(): WaveActivity {
    const awaited = [...this.queues.keys()].filter((id) => (this.waitMs(id) ?? -1) >= 0);
    const shortHanded = new Set(awaited.map((id) => this.currentStep(id)));
    const activityOf = (id: string): Activity => {
      if (!this.ports.isConnected(id)) return 'offline';
      const { steps: [step] = [], arrivals = [] } = this.queues.get(id) ?? {};
      if (!step) return 'waiting';
      const isAtBarrier = arrivals.some(({ name }) => !step.releases.some((release) => release.name === name));
      return isAtBarrier && shortHanded.has(step) ? 'waiting' : 'running';
    };
    const byNode = new Map(this.state.nodes.map(({ id }) => [id, activityOf(id)]));
    if (awaited.length === 0 || [...byNode.values()].includes('running')) return { byNode };
    const seconds = Math.ceil(Math.max(...awaited.map((id) => this.waitMs(id) ?? 0)) / 1000);
    return { byNode, heldUp: { nodeIds: awaited, seconds } };
  }

  onPresence(nodeId: string, isConnected: boolean): void {
    this.absences.set(nodeId, isConnected);
  }

  onStatus(nodeId: string, { step: running }: AgentStatus): void {
    const queue = this.queues.get(nodeId);
    const step = queue?.steps[0];
    if (this.isOver || !queue || !step || running?.id !== step.id) return;
    queue.arrivals = running.arrivals;
    this.releaseBarriers(step);
  }

  /** An agent speaks only for its own node, and only of the step that it was given. */
  onResult(result: CheckResult): void {
    const step = this.currentStep(result.nodeId);
    if (this.isOver || step?.id !== result.stepId || step.entry !== result.entry) return;
    this.finishPart(step, result);
    this.releaseBarriers(step);
    this.advance();
  }

  private tickAfter(delayMs: number): void {
    this.cancelTick?.();
    this.cancelTick = this.clock.after(delayMs, () => {
      try {
        this.tick();
      } catch (error) {
        this.ports.onError(error);
      }
    });
  }

  /** Gives false while the wave is paused, and then has it looked at again soon. */
  private mayGoOn(): boolean {
    if (!this.ports.isPaused?.()) return true;
    this.tickAfter(PAUSED_TICK_MS);
    return false;
  }

  private tick(): void {
    this.tickAfter(TICK_MS);
    for (const [id, { overdueAtMs }] of this.queues) {
      const isStuck = this.clock.monotonicMs() > overdueAtMs && this.ports.isConnected(id);
      if (isStuck) this.giveUp(id, 'timed-out', 'Its agent never reported on the step.');
    }
    for (const step of unique([...this.queues.values()].flatMap(({ steps }) => steps.slice(0, 1))))
      this.releaseBarriers(step);
    this.advance();
  }

  private enqueue(steps: readonly WaveStep[]): void {
    const started: string[] = [];
    for (const step of steps) {
      const reported = new Set(step.results.map(({ nodeId }) => nodeId));
      for (const id of step.nodeIds.filter((member) => !reported.has(member))) {
        const queue = this.queues.get(id);
        if (queue) queue.steps.push(step);
        else {
          this.queues.set(id, { steps: [step], arrivals: [], overdueAtMs: 0, isBehind: false });
          started.push(id);
        }
      }
    }
    for (const id of started) this.send(id);
    this.round = this.describeRound(steps);
  }

  private describeRound(steps: readonly WaveStep[]): Round | undefined {
    const latest = steps.at(-1);
    if (!latest) return undefined;
    const ids = new Set(steps.filter(({ round }) => round === latest.round).map(({ entry }) => entry));
    const entries = this.state.plan.checks.filter(({ id }) => ids.has(id));
    const absences = entries.map(
      ({ check, parameters }) => (checkById(check).absenceSeconds?.(parameters) ?? 0) * 1000,
    );
    return {
      number: latest.round,
      isTogether: phasesOf(this.state.plan)[latest.phase]?.kind === 'together',
      startedAtMs: this.clock.monotonicMs(),
      expectedMs: sum(entries.map((entry) => expectedSeconds(entry, 1) * 1000)),
      absenceMs: Math.max(ABSENCE_MS, ...absences),
    };
  }

  private send(nodeId: string): void {
    const queue = this.queues.get(nodeId);
    const step = queue?.steps[0];
    // A step that `advance` is about to end is never sent.
    const order = step && !this.stopOf(step, nodeId) ? this.orders.for(step, nodeId) : undefined;
    if (queue && order) queue.overdueAtMs = this.clock.monotonicMs() + order.leaseMs + OVERDUE_MS;
    this.ports.assign(nodeId, order);
  }

  private finishPart(step: WaveStep, result: CheckResult): void {
    step.results.push(result);
    const queue = this.queues.get(result.nodeId);
    if (!queue) return;
    queue.steps.shift();
    queue.arrivals = [];
    if (queue.steps.length === 0) this.queues.delete(result.nodeId);
    this.send(result.nodeId);
  }

  private giveUp(nodeId: string, status: ResultStatus, problem: string, data?: JsonObject): void {
    const step = this.currentStep(nodeId);
    if (!step) return;
    const result = emptyResult(this.orders.for(step, nodeId), { nodeId, status, problem, atMs: this.clock.nowMs() });
    if (data) result.data = data;
    this.ports.saveResult(result);
    this.finishPart(step, result);
  }

  private entryOf(step: WaveStep): PlanEntry | undefined {
    return this.state.plan.checks.find(({ id }) => id === step.entry);
  }

  private stopOf(step: WaveStep, nodeId: string): string | undefined {
    const entry = this.state.loadStops?.has(nodeId) && this.entryOf(step);
    return entry ? loadStopOf(this.state, nodeId, entry) : undefined;
  }

  /** Members that compute with a stopped node are cut short too, before its loss can look like a fault of theirs. */
  private endStoppedSteps(): void {
    for (const [id, problem] of this.state.loadStops ?? []) {
      for (let step = this.currentStep(id); step && this.stopOf(step, id); step = this.currentStep(id)) {
        this.giveUp(id, 'cancelled', problem, { loadStopped: true });
        const isShared = !checkById(this.entryOf(step)?.check ?? '').independent;
        for (const other of isShared ? step.nodeIds : [])
          if (this.currentStep(other) === step && !this.stopOf(step, other)) this.giveUp(other, 'cut-short', problem);
      }
    }
  }

  private waitMs(nodeId: string): number | undefined {
    const { absenceMs = ABSENCE_MS, expectedMs = 0 } = this.round ?? {};
    return this.absences.waitMs(nodeId, { absenceMs, outageMs: OUTAGE_MS + expectedMs });
  }

  private isGone(nodeId: string): boolean {
    return (this.waitMs(nodeId) ?? 0) < 0;
  }

  private releaseBarriers(step: WaveStep): void {
    const isPending = (id: string): boolean => this.currentStep(id) === step;
    const arrivalsOf = (id: string): BarrierArrival[] => (isPending(id) && this.queues.get(id)?.arrivals) || [];
    const awaited = (id: string): BarrierArrival | undefined =>
      arrivalsOf(id).find(({ name }) => !step.releases.some((release) => release.name === name));
    // Every member's news comes here, so the search goes on from where it last stopped.
    const { nodeIds } = step;
    for (let count = 0, place = this.holdUps.get(step) ?? 0; count < nodeIds.length; count++, place++) {
      const id = nodeIds[place % nodeIds.length] ?? '';
      if (isPending(id) && !awaited(id) && !this.isGone(id)) return void this.holdUps.set(step, place % nodeIds.length);
    }

    // Every member that is still there waits at a barrier. The earliest one is released first.
    const waiting = step.nodeIds.filter((id) => awaited(id));
    const [first] = waiting.toSorted((left, right) => arrivalsOf(left).length - arrivalsOf(right).length);
    const name = first === undefined ? undefined : awaited(first)?.name;
    if (name === undefined) return;
    // A node that missed the start would hold the others by as long as it is late.
    const late = name === START_BARRIER ? step.nodeIds.filter((id) => isPending(id) && !awaited(id)) : [];
    for (const id of late) this.giveUp(id, 'never-run', SILENT);

    const brought = waiting.flatMap((id) =>
      name !== START_BARRIER && awaited(id)?.name === name ? [[id, awaited(id)?.payload ?? null]] : [],
    );
    step.releases.push({
      name,
      atMs: Math.round(this.clock.nowMs()) + RELEASE_LEAD_MS,
      payloads: Object.fromEntries(brought),
    });
    this.ports.saveSteps([step]);
    for (const id of step.nodeIds.filter(isPending)) this.send(id);
  }

  private isRoundOver(round: Round): boolean {
    const nowMs = this.clock.monotonicMs();
    if (!round.isTogether && round.patienceEndsAtMs === undefined && this.queues.size * 2 <= this.joinedIds.length) {
      const patienceMs = Math.max(PATIENCE_MS, (nowMs - round.startedAtMs) / 4);
      round.patienceEndsAtMs = Math.max(nowMs + patienceMs, round.startedAtMs + round.expectedMs * 1.5);
    }
    if (round.patienceEndsAtMs !== undefined && nowMs >= round.patienceEndsAtMs) return true;
    for (const [id, { steps, isBehind }] of this.queues) {
      if (!isBehind && steps.at(-1)?.round === round.number && !this.isGone(id)) return false;
    }
    return true;
  }

  private disrupts(steps: readonly WaveStep[]): boolean {
    const entries = new Set(steps.map(({ entry }) => entry));
    return (
      this.options.disruptive &&
      this.state.plan.checks.some(({ id, check }) => entries.has(id) && checkById(check).disruptive)
    );
  }

  /** Gives false where the round has to wait. The next tick plans it again. */
  private begin(steps: WaveStep[]): boolean {
    this.isPlanThrough = steps.length === 0;
    if (this.isPlanThrough) return true;
    if (this.disrupts(steps) && this.ports.isAnotherDisrupting?.()) return false;
    this.ports.saveSteps(steps);
    for (const step of steps) this.state.steps.push(step);
    this.enqueue(steps);
    this.endStoppedSteps();
    return true;
  }

  /** While a round is planned in turns, only nodes that are behind can report, and the round leaves those out. */
  private async awaitRound(planning: Promise<WaveStep[]>): Promise<void> {
    this.isPlanning = true;
    try {
      const steps = await planning;
      this.isPlanning = false;
      if (!this.isOver && this.mayGoOn() && this.begin(steps)) this.advance();
    } catch (error) {
      if (!this.isOver) this.ports.onError(error);
    }
  }

  private advance(): void {
    this.endStoppedSteps();
    if (this.isPlanning) return;
    while (!this.isOver && !this.isPlanThrough && (!this.round || this.isRoundOver(this.round))) {
      if (!this.mayGoOn()) return;
      for (const [id, queue] of [...this.queues]) {
        if (this.round?.isTogether && queue.steps[0]?.round === this.round.number) this.giveUp(id, 'never-run', SILENT);
        else queue.isBehind = true;
      }
      const available = new Set(this.joinedIds.filter((id) => !this.queues.has(id) && !this.isGone(id)));
      const planning = nextRound(this.state, available);
      if (this.ports.inTurns) return void this.awaitRound(this.ports.inTurns(planning));
      if (!this.begin(atOnce(planning))) return;
    }
    if (this.isOver || !this.isPlanThrough || [...this.queues.keys()].some((id) => !this.isGone(id))) return;
    if (!this.mayGoOn()) return;
    for (const id of [...this.queues.keys()]) while (this.queues.has(id)) this.giveUp(id, 'never-run', SILENT);
    this.suspend();
    this.ports.onEnd();
  }
}
