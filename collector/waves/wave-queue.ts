import { AirworthyError } from '../../shared/errors.js';
import type { Logger } from '../../shared/logger.js';
import type { NodeEvent } from '../../shared/model/event.js';
import type { Finding } from '../../shared/model/finding.js';
import type { NodeInventory } from '../../shared/model/inventory.js';
import type { Waiver } from '../../shared/model/schemas.js';
import { atOnce } from '../../shared/sliced.js';
import type { Cancel, Clock } from '../../shared/time/clock.js';
import type { WaveDefinition, WaveRecord } from '../../shared/waves/wave-record.js';
import { WaveRun } from '../../shared/waves/wave-run.js';
import type { Participant, WaveState } from '../../shared/waves/wave-state.js';
import type { CollectorEvents } from '../collector-events.js';
import type { Fleet } from '../fleet.js';
import { inTurns } from '../in-turns.js';
import type { Role } from '../role.js';
import type { StoredEvent } from '../store/event-store.js';
import type { Store } from '../store/store.js';
import { withPackedNodes } from '../store/wave-store.js';
import { loadEvents, loadState, MAX_NODES_AT_ONCE } from './load-wave.js';
import { isUnsettled, lostStepFindings } from './lost-steps.js';
import { hazardsSince, isHazard, loadStops } from './rack-hazards.js';
import { ResultPool } from './result-pool.js';
import type { VerdictWriter } from './verdict-writer.js';

const RETRY_MS = 30_000;
/** How long after its start a collector waits for agents to send again what a rollback lost. */
const RESEND_MS = 120_000;

export interface NewWave extends Pick<WaveRecord, 'purpose' | 'simulated' | 'retestOf' | 'createdBy'> {
  definition: WaveDefinition;
  previewId?: string;
  /** By node id. */
  waivers?: ReadonlyMap<string, Waiver[]>;
}

export interface ActiveWave {
  record: WaveRecord;
  definition: WaveDefinition;
  pool: ResultPool;
  /** Absent while it is queued, and while its verdicts are stored. */
  run?: WaveRun;
  /** What its run had gathered, while its verdicts are stored. */
  ended?: WaveState;
}

interface Dependencies {
  store: Store;
  role: Pick<Role, 'whyInactive'>;
  fleet: Fleet;
  verdictWriter: VerdictWriter;
  /** What must count in the node's verdict, though the node cannot see it. */
  findingsAgainst(nodeId: string): Finding[];
  events: CollectorEvents;
  clock: Clock;
  logger: Logger;
}

/** Starts each wave when its nodes are free, passes it what they report, and takes it up again after a restart. */
export class WaveQueue {
  /** Oldest first. */
  private readonly waves = new Map<string, ActiveWave>();
  private readonly holders = new Map<string, ActiveWave>();
  private readonly conditions: ((wave: ActiveWave) => boolean)[] = [];
  private readonly startedAtMs: number;
  private readonly nodeIndexes = new WeakMap<WaveDefinition, Map<string, Participant>>();
  private readonly stopping = new AbortController();
  private cancelRetry?: Cancel;

  constructor(private readonly uses: Dependencies) {
    const { events, role, clock } = uses;
    this.startedAtMs = clock.monotonicMs();
    this.addCondition(() => !role.whyInactive);
    events.on('presence', (id, isConnected) => this.tell(id, (run) => run.onPresence(id, isConnected)));
    events.on('status', (id, status) => this.tell(id, (run) => run.onStatus(id, status)));
    events.on('result', (result) => this.tell(result.nodeId, (run, { pool }) => run.onResult(pool.share(result))));
    events.on('events', (id, added) => {
      this.noteEvents(id, added);
      this.stopRackLoad(added.filter(isHazard));
    });
    events.on('inventory', (id, inventory) => this.noteInventory(id, inventory));
    events.on('concluded', (record) => this.finish(record));
  }

  /** Call it before any agent can connect: one that is sent no step cancels the step that it runs. */
  resume(): void {
    const { store } = this.uses;
    for (const record of store.waves.unfinished())
      this.waves.set(record.id, { record, definition: store.waves.definition(record.id), pool: new ResultPool() });
    this.startWhatCan();
  }

  suspend(): void {
    this.stopping.abort();
    this.cancelRetry?.();
    for (const { run } of this.waves.values()) run?.suspend();
    this.waves.clear();
    this.holders.clear();
  }

  active(waveId: string): ActiveWave | undefined {
    return this.waves.get(waveId);
  }

  /** Those that are queued or running, oldest first. */
  list(): ActiveWave[] {
    return [...this.waves.values()];
  }

  holderOf(nodeId: string): ActiveWave | undefined {
    return this.holders.get(nodeId);
  }

  submit({ definition, waivers = new Map(), previewId, ...wave }: NewWave): WaveRecord {
    const { store, clock, events } = this.uses;
    const storable = withPackedNodes(definition);
    const record = store.transaction(() => {
      const added = store.waves.add({ ...wave, createdAtMs: clock.nowMs() }, storable, previewId);
      for (const [nodeId, own] of waivers) for (const waiver of own) store.waves.addWaiver(added.id, nodeId, waiver);
      return added;
    });
    const active = { record, definition, pool: new ResultPool() };
    this.waves.set(record.id, active);
    events.emit('wave', record);
    this.startWhatCan();
    return active.record;
  }

  /** Load stops at once. A large wave stays `running` until its verdicts are stored. */
  cancel({ id, number, state }: WaveRecord): WaveRecord {
    const wave = this.waves.get(id);
    if (!wave) throw new AirworthyError('conflict', `wave ${number} is already ${state}`);
    if (!this.uses.verdictWriter.isPending(id)) this.end(wave, 'cancelled');
    return wave.record;
  }

  /** A queued wave whose nodes are free also waits for this. Call `startWhatCan` when the answer changes. */
  addCondition(mayStart: (wave: ActiveWave) => boolean): void {
    this.conditions.push(mayStart);
  }

  /** Waves take their turns in order, so a small one cannot keep a large one waiting for ever. */
  startWhatCan(): void {
    const claimed = new Set<string>();
    const wasRunning = (wave: ActiveWave): number => Number(wave.record.state === 'running');
    for (const wave of [...this.waves.values()].sort((left, right) => wasRunning(right) - wasRunning(left))) {
      const ids = wave.definition.nodes.map(({ id }) => id);
      const isFree = !ids.some((id) => claimed.has(id) || this.holders.has(id));
      for (const id of ids) claimed.add(id);
      if (wave.run || !isFree || !this.waves.has(wave.record.id)) continue;
      if (wasRunning(wave) || this.conditions.every((mayStart) => mayStart(wave)))
        this.guarded(wave, () => this.start(wave));
    }
  }

  private start(wave: ActiveWave): void {
    const { store, fleet, verdictWriter, events, clock, logger } = this.uses;
    const waveId = wave.record.id;
    if (wave.record.state === 'queued') {
      const record: WaveRecord = { ...wave.record, state: 'running', startedAtMs: clock.nowMs() };
      store.waves.update(record);
      wave.record = record;
      logger.info({ wave: waveId, plan: record.plan, nodes: record.nodeCount }, 'wave started');
    }
    for (const { id } of wave.definition.nodes) this.holders.set(id, wave);
    if (verdictWriter.isPending(waveId)) return;
    const { signal } = this.stopping;
    const hazards = hazardsSince(store.events, wave.record.startedAtMs ?? clock.nowMs());
    wave.run = new WaveRun(
      {
        ...atOnce(loadState(store, wave.record, wave.definition, wave.pool)),
        loadStops: loadStops(fleet, wave.definition.nodes, hazards),
        rollbackMark: store.succession.rollbackMarkOf(wave.record),
      },
      wave.definition.options,
      clock,
      {
        assign: (nodeId, step) => fleet.assign(nodeId, { waveId, step }),
        isConnected: (nodeId) => fleet.isConnected(nodeId),
        saveSteps: (steps) => {
          store.waves.saveSteps(waveId, steps);
          events.emit('wave', wave.record);
        },
        saveResult: (result) => void store.results.add(result),
        isAnotherDisrupting: () => [...this.waves.values()].some((other) => other !== wave && mayBeDisrupting(other)),
        isPaused: () => this.isPaused(wave),
        inTurns: wave.record.nodeCount > MAX_NODES_AT_ONCE ? (work) => inTurns(clock, work, { signal }) : undefined,
        onEnd: () => this.end(wave, 'done'),
        onError: (error) => this.restartLater(wave, error),
      },
    );
    events.emit('wave', wave.record);
    wave.run.start();
    for (const { id } of wave.definition.nodes) {
      const status = fleet.statusOf(id);
      if (status) wave.run.onStatus(id, status);
    }
  }

  private isPaused({ run, definition }: ActiveWave): boolean {
    const { store, role, clock } = this.uses;
    if (role.whyInactive) return true;
    const isResending = run?.state.rollbackMark !== undefined && clock.monotonicMs() - this.startedAtMs < RESEND_MS;
    return isResending && definition.nodes.some((node) => isUnsettled(store, node));
  }

  private end(wave: ActiveWave, ending: 'done' | 'cancelled'): void {
    const { store, verdictWriter, clock } = this.uses;
    const record: WaveRecord = { ...wave.record, state: ending, endedAtMs: clock.nowMs() };
    wave.run?.suspend();
    // Load stops even where the store takes no writes.
    if (ending === 'cancelled') this.letGo(wave);
    if (wave.record.state === 'queued') {
      store.waves.update(record);
      this.finish(record);
      return;
    }
    this.freezeFindings(wave);
    wave.ended = wave.run?.state;
    verdictWriter.begin({ wave: record }, wave.ended);
    wave.run = undefined;
    this.letGo(wave);
  }

  /** A verdict depends on its evidence alone, so these are stored with the wave. */
  private freezeFindings({ record, definition, run }: ActiveWave): void {
    const lostOf = run?.state.rollbackMark === undefined ? undefined : lostStepFindings(this.uses.store, run.state);
    for (const node of definition.nodes) {
      const findings = [...this.uses.findingsAgainst(node.id), ...(lostOf?.(node) ?? [])];
      if (findings.length === 0 && node.collectorFindings === undefined) continue;
      node.collectorFindings = findings.length > 0 ? findings : undefined;
      this.uses.store.waves.saveNode(record.id, node);
    }
  }

  private finish(record: WaveRecord): void {
    const { store, events, logger } = this.uses;
    const wave = this.waves.get(record.id);
    if (!wave) return;
    this.letGo(wave);
    wave.record = record;
    this.waves.delete(record.id);
    for (const id of this.heldBy(wave)) this.holders.delete(id);
    logger.info({ wave: record.id, state: record.state, ...store.verdicts.counts(record.id) }, 'wave ended');
    events.emit('wave', record);
    this.startWhatCan();
  }

  private heldBy(wave: ActiveWave): string[] {
    return wave.definition.nodes.flatMap(({ id }) => (this.holders.get(id) === wave ? [id] : []));
  }

  private letGo(wave: ActiveWave): void {
    const { fleet } = this.uses;
    for (const id of this.heldBy(wave))
      if (fleet.wantedOf(id).waveId !== undefined) fleet.assign(id, { waveId: undefined, step: undefined });
  }

  private tell(nodeId: string, news: (run: WaveRun, wave: ActiveWave) => void): void {
    const wave = this.holders.get(nodeId);
    const run = wave?.run;
    if (wave && run) this.guarded(wave, () => news(run, wave));
  }

  private guarded(wave: ActiveWave, work: () => void): void {
    try {
      work();
    } catch (error) {
      this.restartLater(wave, error);
    }
  }

  /** An error, such as a full disk, may have left the run half changed, so it is rebuilt from the store. */
  private restartLater(wave: ActiveWave, error: unknown): void {
    const { clock, logger } = this.uses;
    logger.error({ wave: wave.record.id, err: error }, 'the wave could not go on; it will be taken up again');
    wave.run?.suspend();
    wave.run = undefined;
    for (const id of this.heldBy(wave)) this.holders.delete(id);
    this.cancelRetry?.();
    this.cancelRetry = clock.after(RETRY_MS, () => this.startWhatCan());
  }

  private noteEvents(nodeId: string, added: NodeEvent[]): void {
    const state = this.holders.get(nodeId)?.run?.state;
    if (!state) return;
    if (added.some(({ details }) => details?.bootId)) {
      this.reloadEvents(nodeId);
      return;
    }
    const own = added.filter(({ waveId }) => waveId === state.id);
    if (own.length === 0) return;
    // Many records are committed before the first is announced, so a reload may have read these already.
    const known = state.events.get(nodeId) ?? [];
    if (!known.some(({ id }) => id === own[0]?.id)) state.events.set(nodeId, known.concat(own));
  }

  private stopRackLoad(hazards: StoredEvent[]): void {
    if (hazards.length === 0) return;
    for (const wave of this.list())
      this.guarded(wave, () => wave.run?.stopLoad(loadStops(this.uses.fleet, wave.definition.nodes, hazards)));
  }

  /** Until a node's first result, its wave takes each new inventory, since a tool may have been installed. */
  private noteInventory(nodeId: string, inventory: NodeInventory): void {
    for (const { record, definition } of this.waves.values()) {
      const node = this.nodeOf(definition, nodeId);
      if (!node || JSON.stringify(node.inventory) === JSON.stringify(inventory)) continue;
      if (this.uses.store.results.find({ waveId: record.id, nodeId, limit: 1 }).length > 0) continue;
      // What a retest carries over was measured on other GPUs.
      if (gpuIdsOf(node.inventory) !== gpuIdsOf(inventory)) node.retest = undefined;
      node.inventory = inventory;
      this.uses.store.waves.saveNode(record.id, node);
      this.reloadEvents(nodeId);
    }
  }

  private nodeOf(definition: WaveDefinition, nodeId: string): Participant | undefined {
    const index = this.nodeIndexes.get(definition) ?? new Map(definition.nodes.map((node) => [node.id, node]));
    this.nodeIndexes.set(definition, index);
    return index.get(nodeId);
  }

  /** An agent's events and its inventory, which names its boot, may both arrive after its wave has begun. */
  private reloadEvents(nodeId: string): void {
    const wave = this.holders.get(nodeId);
    const node = wave && this.nodeOf(wave.definition, nodeId);
    if (node) wave?.run?.state.events.set(nodeId, loadEvents(this.uses.store, wave.record, node));
  }
}

/** A running wave that has not been resumed yet may have left its agents in any step. */
function mayBeDisrupting({ record, definition, run }: ActiveWave): boolean {
  return run?.isDisrupting ?? (record.state === 'running' && definition.options.disruptive);
}

function gpuIdsOf(inventory: NodeInventory | undefined): string | undefined {
  return inventory?.gpus.map(({ uuid }) => uuid).join();
}
