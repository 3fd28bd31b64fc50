import { setImmediate } from 'node:timers/promises';
import { AirworthyError, messageOf } from '../../shared/errors.js';
import { spansBehind } from '../../shared/gate/evidence.js';
import type { Logger } from '../../shared/logger.js';
import type { PlacedFinding } from '../../shared/model/finding.js';
import { atOnce, type Sliced } from '../../shared/sliced.js';
import type { Cancel, Clock } from '../../shared/time/clock.js';
import { type JudgedWave, judgeWaveSliced } from '../../shared/waves/judge-wave.js';
import type { JudgedNode } from '../../shared/waves/wave-evidence.js';
import type { WaveRecord } from '../../shared/waves/wave-record.js';
import type { WaveState } from '../../shared/waves/wave-state.js';
import type { CollectorEvents } from '../collector-events.js';
import { inTurns } from '../in-turns.js';
import type { Role } from '../role.js';
import type { Store } from '../store/store.js';
import type { PendingVerdicts } from '../store/verdict-store.js';
import { loadState, refreshState } from './load-wave.js';
import { packEarlierRechecks } from './pack-rechecks.js';

/** A wave's findings, with the nodes that were judged. After a waiver, these are only the nodes that it names. */
export interface WaveResult {
  wave: WaveRecord;
  nodes: JudgedNode[];
  findings: PlacedFinding[];
  isWaiver: boolean;
}

interface Dependencies {
  store: Store;
  role: Pick<Role, 'whyInactive' | 'requireActive'>;
  events: CollectorEvents;
  clock: Clock;
  logger: Logger;
  /** Called once, inside the commit of the wave's outcome. */
  onOutcome(result: WaveResult): void;
  /** Called after that, inside the commit of the node's verdict. It may be called twice for one. */
  onVerdict(wave: WaveRecord, node: JudgedNode): void;
}

type Judged = { state: WaveState; judged: JudgedWave & { ungrouped: PlacedFinding[] } };

/** A node's baselines and certificate take a few milliseconds to store. */
const MAX_NODES_IN_ONE_COMMIT = 16;
const COMMIT_MS = 80;
const RETRY_MS = 30_000;

/**
 * Judges waves and stores what follows. A large one is stored a few nodes at a time, so that other work goes on.
 * It is marked as pending in the store, so that a restarted collector finishes it.
 */
export class VerdictWriter {
  private readonly underWay = new Map<string, Promise<void>>();
  private readonly stopping = new AbortController();
  private cancelRetry?: Cancel;

  constructor(private readonly uses: Dependencies) {}

  /** Emits `concluded` when all is stored, which for a small wave is before it returns. */
  begin(pending: PendingVerdicts, state?: WaveState): void {
    const { store, events } = this.uses;
    if (pending.wave.nodeCount > MAX_NODES_IN_ONE_COMMIT || this.uses.role.whyInactive) {
      store.verdicts.setPending(pending.wave.id, pending);
      this.proceed(pending.wave.id, state);
      return;
    }
    const result = atOnce(this.judge(pending, state));
    store.commit(() => atOnce(this.store(pending, result.judged)));
    events.emit('concluded', pending.wave, result);
  }

  /** Finishes the waves that an earlier collector, or a failed attempt, left pending. */
  resume(): void {
    for (const { wave } of this.uses.store.verdicts.pending()) this.proceed(wave.id);
  }

  isPending(waveId: string): boolean {
    return this.uses.store.verdicts.pendingOf(waveId) !== undefined;
  }

  /** Throws unless all of the wave's verdicts are stored. Call it before anything that reads or changes them. */
  requireSettled({ id, number }: WaveRecord): void {
    this.uses.role.requireActive();
    if (this.isPending(id))
      throw new AirworthyError('conflict', `the verdicts of wave ${number} are being stored: try again in a minute`);
  }

  /** Rejects where the present attempt fails. */
  async whenStored(waveId: string): Promise<void> {
    await this.underWay.get(waveId);
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    this.cancelRetry?.();
    await Promise.allSettled(this.underWay.values());
  }

  private proceed(waveId: string, state?: WaveState): void {
    if (this.underWay.has(waveId) || this.uses.role.whyInactive) return;
    const release = this.uses.clock.hold();
    const attempt = this.attempt(waveId, state).finally(() => {
      this.underWay.delete(waveId);
      release();
    });
    // `attempt` has logged it, and there may be nobody who waits.
    attempt.catch(() => undefined);
    this.underWay.set(waveId, attempt);
  }

  private async attempt(waveId: string, state?: WaveState): Promise<void> {
    const { store, events, clock, logger } = this.uses;
    const { signal } = this.stopping;
    try {
      // The caller may still be inside the commit that noted the wave as pending.
      await setImmediate();
      const pending = store.verdicts.pendingOf(waveId);
      if (!pending) return;
      const result = await inTurns(clock, this.judge(pending, state), { signal });
      await inTurns(clock, this.store(pending, result.judged), {
        signal,
        turnMs: COMMIT_MS,
        around: (turn) => store.commit(turn),
      });
      events.emit('concluded', pending.wave, result);
    } catch (cause) {
      if (!signal.aborted) {
        logger.error({ wave: waveId, err: cause }, "a wave's verdicts could not all be stored; it will be tried again");
        this.cancelRetry?.();
        this.cancelRetry = clock.after(RETRY_MS, () => this.resume());
      }
      const reason = signal.aborted ? 'the collector is stopping' : messageOf(cause);
      throw new AirworthyError('unavailable', `not all verdicts are stored yet, but they will be: ${reason}`, {
        cause,
      });
    }
  }

  /** A waiver has only its own nodes judged again. */
  private *judge({ wave, waivedIds }: PendingVerdicts, known?: WaveState): Sliced<Judged> {
    const { store } = this.uses;
    let state: WaveState;
    if (!known) state = yield* loadState(store, wave);
    else if (waivedIds) state = yield* refreshState(store, wave, known);
    else state = { ...known, waivers: store.waves.waivers(wave.id) };
    const settled = store.verdicts.byNode(wave.id);
    for (const id of waivedIds ?? []) settled.delete(id);
    return { state, judged: yield* judgeWaveSliced(state, settled) };
  }

  /** Doing a node again changes nothing, so an attempt that was cut short simply starts over. */
  private *store(pending: PendingVerdicts, judged: Judged['judged']): Sliced<void> {
    const { store, events, clock, onOutcome, onVerdict } = this.uses;
    const { wave, waivedIds, hasOutcome } = pending;
    const chosen = waivedIds && new Set(waivedIds);
    const nodes = judged.nodes.filter(({ node }) => chosen?.has(node.id) ?? true);
    if (!hasOutcome) {
      const { reference, findings, notes } = judged;
      store.waves.saveOutcome(wave.id, { reference, findings, notes });
      for (const node of nodes) this.pinEvidence(node);
      onOutcome({ wave, nodes, findings: judged.ungrouped, isWaiver: waivedIds !== undefined });
      store.verdicts.setPending(wave.id, { ...pending, hasOutcome: true });
    }
    const atMs = clock.nowMs();
    for (const node of nodes) {
      yield;
      this.uses.role.requireActive();
      store.verdicts.save(wave.id, node.node, node, atMs);
      onVerdict(wave, node);
      events.emit('verdict', wave);
    }
    store.waves.update(wave);
    packEarlierRechecks(store, wave);
    store.verdicts.setPending(wave.id, undefined);
  }

  /** Keeps the telemetry around each failure from expiring: a vendor will ask for it. */
  private pinEvidence({ node, findings, evidence }: JudgedNode): void {
    const failures = findings.filter(({ effect }) => effect === 'fail');
    for (const span of spansBehind(evidence, failures)) this.uses.store.samples.pin(node.id, ...span);
  }
}
