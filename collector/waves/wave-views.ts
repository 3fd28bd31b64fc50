import type { CellState } from '../../shared/api/states.js';
import type { NodeReport, WaveDetail, WaveSummary } from '../../shared/api/views.js';
import { causesOfReport, withSerials } from '../../shared/causes.js';
import { sum } from '../../shared/collections.js';
import { AirworthyError } from '../../shared/errors.js';
import { reasonsOf } from '../../shared/gate/judge-node.js';
import type { HandOver, HandOverSummary } from '../../shared/hand-over.js';
import type { Finding } from '../../shared/model/finding.js';
import type { WaveNode } from '../../shared/model/site.js';
import { waiversOf } from '../../shared/outcomes.js';
import { atOnce, type Sliced } from '../../shared/sliced.js';
import type { Clock } from '../../shared/time/clock.js';
import { untestedBy } from '../../shared/waves/from-inventory.js';
import { type JudgedWave, judgeWaveSliced } from '../../shared/waves/judge-wave.js';
import type { JudgedNode } from '../../shared/waves/wave-evidence.js';
import type { WaveDefinition, WaveRecord } from '../../shared/waves/wave-record.js';
import type { WaveState } from '../../shared/waves/wave-state.js';
import type { CollectorEvents } from '../collector-events.js';
import type { Fleet } from '../fleet.js';
import { inTurns } from '../in-turns.js';
import type { Store } from '../store/store.js';
import { loadHandOver } from './load-hand-over.js';
import { loadEnded, loadState, MAX_NODES_AT_ONCE } from './load-wave.js';
import { nodeNamed } from './select-nodes.js';
import { cellsOf, countChecks, entryProgress, liveOf, secondsLeft } from './wave-progress.js';
import type { WaveQueue } from './wave-queue.js';

const WAVES_KEPT = 4;
const NODES_KEPT = 4096;
/** A large wave takes hundreds of megabytes. */
const KEPT_UNREAD_MS = 600_000;
/** A running wave is judged again only after this many times as long as its last judging took. */
const INTERVAL_PER_WORK = 25;

interface Judged {
  stamp: string;
  hasEnded: boolean;
  progress?: string;
  /** In real time, since it is real work that is rationed. */
  nextJudgingAtMs: number;
  definition: WaveDefinition;
  state: WaveState;
  judged: JudgedWave;
}

/** Waves as people and programs read them. */
export class WaveViews {
  private readonly kept = new Map<string, Judged>();

  private readonly loading = new Map<string, Promise<unknown>>();
  private readonly stopping = new AbortController();
  private readonly forgetting = setTimeout(() => this.kept.clear(), KEPT_UNREAD_MS).unref();

  constructor(
    private readonly uses: { store: Store; fleet: Fleet; queue: WaveQueue; clock: Clock; events: CollectorEvents },
  ) {
    // Whoever watched it will ask at once, and a large one takes long to read again.
    uses.events.on('concluded', (wave, { state, judged }) => {
      if (!this.kept.has(wave.id) && wave.nodeCount <= MAX_NODES_AT_ONCE) return;
      const definition = { ...uses.store.waves.terms(wave.id), nodes: state.nodes };
      this.forgetting.refresh();
      this.keep(wave.id, { stamp: this.stampOf(wave), hasEnded: true, nextJudgingAtMs: 0, definition, state, judged });
    });
  }

  list(limit: number, options?: { rechecks: boolean }): WaveSummary[] {
    return this.uses.store.waves.list(limit, options).map((wave) => this.summary(wave));
  }

  detail(name: string): WaveDetail {
    const { store, fleet, queue, clock } = this.uses;
    const wave = store.waves.require(name);
    const { definition, state, judged } = this.judged(wave);
    const live = liveOf(queue.active(wave.id)?.run);
    const hasEnded = wave.endedAtMs !== undefined;
    const verdicts = store.verdicts.byNode(wave.id);
    const findingsByNode = new Map(
      judged.nodes.map(({ node, findings }) => [
        node.id,
        verdicts.get(node.id)?.findings ?? findings.filter(hasFailed),
      ]),
    );
    const entries = entryProgress({ state, options: definition.options, findingsByNode, live });
    const cells = judged.nodes.map((node) => cellsOf(node, hasEnded, live));
    const handOver = this.handOverOf(wave);
    const later = new Map(
      handOver?.nodes
        .filter(({ waveNumber }) => waveNumber > wave.number)
        .map(({ name, waveId, waveNumber, verdict }) => [name, { waveId, waveNumber, verdict }]),
    );
    const outcome =
      hasEnded && wave.startedAtMs !== undefined ? judged : { findings: judged.findings.filter(hasFailed), notes: [] };
    return {
      ...this.summary(wave),
      nowMs: clock.nowMs(),
      expectedSeconds: sum(entries.map(({ seconds }) => seconds)),
      secondsLeft: hasEnded ? 0 : secondsLeft(entries, wave.startedAtMs ?? 0, clock.nowMs(), live),
      heldUp: live?.heldUp && {
        nodes: live.heldUp.nodeIds.map((id) => fleet.nameOf(id)),
        seconds: live.heldUp.seconds,
      },
      entries,
      checks: countChecks(state.plan, (_, place) => cells.map((own) => own[place] as CellState)),
      waivers: waiversOf(judged.nodes.map(({ node: { name }, waived }) => ({ name, waived }))),
      nodes: judged.nodes.map(({ node: { id, name, rack } }) => {
        const verdict = verdicts.get(id)?.verdict;
        const reasons = reasonsOf({ verdict: verdict ?? 'fail', findings: findingsByNode.get(id) ?? [] });
        const [running, activity] = [live?.entryOf(id), live?.byNode.get(id)];
        return { id, name, rack, verdict, running, activity, retested: later.get(fleet.nameOf(id)), reasons };
      }),
      findings: withSerials(outcome.findings, (uuid) => store.nodes.gpuSerial(uuid)),
      notes: outcome.notes,
      handOver: handOver && withoutNodes(handOver),
      skipped: definition.skipped ?? [],
      untested: wave.purpose === 'import' ? [] : untestedBy(state.plan),
    };
  }

  nodeReport(waveName: string, nodeName: string): NodeReport {
    const wave = this.uses.store.waves.require(waveName);
    const { nodes, findings } = this.judged(wave).judged;
    const judged = nodeNamed(nodes, nodeName, this.uses.store);
    if (!judged) throw new AirworthyError('not-found', `wave ${wave.number} has no node "${nodeName}"`);
    const gpus = judged.node.inventory?.gpus.map(({ index, uuid, serial }) => ({ index, uuid, serial }));
    const report = { ...reportOf(wave, judged), gpus };
    return { ...report, causes: causesOfReport(report, findings) };
  }

  nodeReports(waveName: string): (NodeReport & { node: WaveNode })[] {
    const wave = this.uses.store.waves.require(waveName);
    return this.judged(wave).judged.nodes.map((judged) => ({ node: judged.node, ...reportOf(wave, judged) }));
  }

  /**
   * Judging a large wave takes seconds, so a running one is judged only now and then. While a large
   * one runs, this gives its last judgement, and makes the next in turns. An ended wave is read from the store.
   */
  judged(wave: WaveRecord): Judged {
    this.forgetting.refresh();
    const known = this.current(wave);
    const live = this.uses.queue.active(wave.id)?.run?.state;
    const hasMovedOn = (last: Judged): boolean =>
      live !== undefined && performance.now() >= last.nextJudgingAtMs && last.progress !== progressStamp(live);
    if (!known) return atOnce(this.judge(wave));
    if (!hasMovedOn(known)) return known;
    if (wave.nodeCount <= MAX_NODES_AT_ONCE) return atOnce(this.judge(wave));
    known.nextJudgingAtMs = Number.POSITIVE_INFINITY;
    inTurns(this.uses.clock, this.judge(wave), { signal: this.stopping.signal }).catch(() => this.kept.delete(wave.id));
    return known;
  }

  /** Reads or judges a large wave in turns, so that the methods above then answer at once. */
  async load(name: string): Promise<WaveRecord> {
    const { store, clock } = this.uses;
    for (;;) {
      const wave = store.waves.require(name);
      if (wave.nodeCount <= MAX_NODES_AT_ONCE || this.current(wave)) return wave;
      const loading =
        this.loading.get(wave.id) ??
        inTurns(clock, this.judge(wave), { signal: this.stopping.signal }).finally(() => this.loading.delete(wave.id));
      this.loading.set(wave.id, loading);
      await loading;
    }
  }

  /** What a large wave that has ended gathered, where that is in memory. A second copy would take as much again. */
  endedState(wave: WaveRecord): WaveState | undefined {
    const known = wave.nodeCount > MAX_NODES_AT_ONCE ? this.kept.get(wave.id) : undefined;
    return known?.hasEnded ? { ...known.state, inherited: known.judged.reference } : undefined;
  }

  stop(): void {
    this.stopping.abort();
    clearTimeout(this.forgetting);
  }

  private current(wave: WaveRecord): Judged | undefined {
    const known = this.kept.get(wave.id);
    const live = this.uses.queue.active(wave.id)?.run?.state;
    return known?.stamp === this.stampOf(wave) && (!live || live === known.state) ? known : undefined;
  }

  private *judge(wave: WaveRecord): Sliced<Judged> {
    const { store, queue } = this.uses;
    const startMs = performance.now();
    const stamp = this.stampOf(wave);
    const active = queue.active(wave.id);
    const progress = active?.run && progressStamp(active.run.state);
    const ended = yield* loadEnded(store, wave, this.endedState(wave));
    const state =
      ended?.state ?? active?.run?.state ?? active?.ended ?? (yield* loadState(store, wave, active?.definition));
    const definition = active?.definition ?? { ...store.waves.terms(wave.id), nodes: state.nodes };
    const judged = ended?.judged ?? (yield* judgeWaveSliced({ ...state, waivers: store.waves.waivers(wave.id) }));
    const nextJudgingAtMs = startMs + (performance.now() - startMs) * INTERVAL_PER_WORK;
    const fresh = { stamp, hasEnded: ended !== undefined, progress, definition, state, judged, nextJudgingAtMs };
    // It may have ended meanwhile.
    if (stamp === this.stampOf(store.waves.require(wave.id))) this.keep(wave.id, fresh);
    return fresh;
  }

  private handOverOf(wave: WaveRecord): HandOver | undefined {
    const isRetested = this.uses.store.waves.retestsOf(wave.retestOf ?? wave.id).length > 0;
    return isRetested ? loadHandOver(this.uses, wave) : undefined;
  }

  private stampOf(wave: WaveRecord): string {
    const { id, state } = wave;
    const { waves, verdicts } = this.uses.store;
    return [state, waves.isPacked(wave), waves.waiverCount(id), verdicts.pendingOf(id)?.waivedIds?.length].join();
  }

  /** The newest stays whatever its size. */
  private keep(waveId: string, fresh: Judged): void {
    this.kept.delete(waveId);
    this.kept.set(waveId, fresh);
    for (const id of this.kept.keys()) {
      const nodeCount = sum([...this.kept.values()].map(({ state }) => state.nodes.length));
      if (id !== waveId && (this.kept.size > WAVES_KEPT || nodeCount > NODES_KEPT)) this.kept.delete(id);
    }
  }

  private summary(wave: WaveRecord): WaveSummary {
    return { ...wave, verdicts: this.uses.store.verdicts.counts(wave.id) };
  }
}

/** A node has no verdict while its wave runs, nor from imported logs. Until the wave ends, no evidence counts as missing. */
function reportOf(wave: WaveRecord, { verdict, findings, waived, notApplicable, evidence }: JudgedNode): NodeReport {
  const report = { waveId: wave.id, simulated: wave.simulated, findings, waived, notApplicable, evidence };
  if (wave.purpose === 'import') return { ...report, imported: true };
  if (wave.endedAtMs !== undefined && wave.startedAtMs !== undefined) return { ...report, verdict };
  return { ...report, findings: findings.filter(({ kind }) => kind !== 'missing') };
}

function withoutNodes({ nodes: _, ...summary }: HandOver): HandOverSummary {
  return summary;
}

function hasFailed({ effect }: Finding): boolean {
  return effect === 'fail';
}

/** Changes with each round, with each result, and with each node's first events. */
function progressStamp({ steps, events }: WaveState): string {
  const results = steps.reduce((count, step) => count + step.results.length, 0);
  const eventSizes = [...events.values()].reduce((size, own) => size + Math.ceil(Math.log2(own.length + 1)), 0);
  return [steps.length, results, eventSizes].join();
}
