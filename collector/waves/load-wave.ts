import { MIN_PEERS } from '../../shared/analysis/levels.js';
import { groupBy } from '../../shared/collections.js';
import type { NodeEvent } from '../../shared/model/event.js';
import type { CheckResult, OutputRef } from '../../shared/model/result.js';
import type { Sliced } from '../../shared/sliced.js';
import { type JudgedWave, readWave } from '../../shared/waves/judge-wave.js';
import { PACKED_NOTE, type WaveRecord } from '../../shared/waves/wave-record.js';
import type { Participant, WaveState, WaveStep } from '../../shared/waves/wave-state.js';
import { historyCohort } from '../store/measurement-store.js';
import type { Store } from '../store/store.js';
import { ResultPool } from './result-pool.js';

type Stores = Pick<
  Store,
  'waves' | 'outputs' | 'results' | 'events' | 'findings' | 'measurements' | 'digests' | 'verdicts'
>;

/** A larger wave is planned, judged and read in turns. */
export const MAX_NODES_AT_ONCE = 64;

/** The node's events of this wave, and those that last until a reboot and that nobody had waived or resolved. */
export function loadEvents(
  store: Stores,
  wave: WaveRecord,
  { id: nodeId, inventory, retest }: Participant,
): NodeEvent[] {
  const { startedAtMs = Number.POSITIVE_INFINITY, endedAtMs = Number.POSITIVE_INFINITY } = wave;
  const wasAccepted = ({ id, subject }: NodeEvent): boolean =>
    store.findings
      .ofSubject(subject.id)
      .some(
        ({ resolved, evidence }) =>
          resolved?.ending === 'operator' && resolved.atMs <= startedAtMs && evidence.eventIds.includes(id),
      );
  const standing = store.events
    .find({ nodeId, bootId: inventory?.host.bootId ?? '' })
    .filter(({ id, waveId }) => waveId !== wave.id && !retest?.events.some((carried) => carried.id === id))
    .filter((event) => event.receivedAtMs <= endedAtMs && !wasAccepted(event));
  return [...standing, ...store.events.find({ nodeId, waveId: wave.id })];
}

function* eventsByNode(store: Stores, wave: WaveRecord, nodes: Participant[]): Sliced<WaveState['events']> {
  const events: WaveState['events'] = new Map();
  for (const node of nodes) yield events.set(node.id, loadEvents(store, wave, node));
  return events;
}

/** A result counts only if it is of this wave and entry, and from a member of the step. */
function* resultsOfStep(
  wave: WaveRecord,
  step: WaveStep,
  stored: Iterable<CheckResult>,
  pool: ResultPool,
): Sliced<CheckResult[]> {
  const members = new Set(step.nodeIds);
  const results: CheckResult[] = [];
  for (const result of stored) {
    const { waveId, nodeId, entry } = result;
    if (waveId === wave.id && members.has(nodeId) && entry === step.entry) results.push(pool.share(result));
    yield;
  }
  return results;
}

/** All that a wave has gathered so far. One that has ended is held against the reference set that was frozen then. */
export function* loadState(
  store: Stores,
  wave: WaveRecord,
  definition = store.waves.definition(wave.id),
  pool = new ResultPool(),
): Sliced<WaveState> {
  const steps = store.waves.steps(wave.id);
  const packed = store.waves.isPacked(wave)
    ? groupBy(store.results.find({ waveId: wave.id }), ({ stepId }) => stepId)
    : undefined;
  for (const step of steps) {
    const stored = packed ? (packed.get(step.id) ?? []) : store.results.each({ stepId: step.id });
    step.results = yield* resultsOfStep(wave, step, stored, pool);
  }
  return {
    id: wave.id,
    plan: definition.plan,
    policy: definition.policy,
    nodes: definition.nodes,
    steps,
    events: yield* eventsByNode(store, wave, definition.nodes),
    waivers: store.waves.waivers(wave.id),
    history: {
      majorities: store.waves.majorities(wave.simulated, MIN_PEERS),
      digestBaselines: (cohort, subjectId) => store.digests.find(wave.simulated, cohort, subjectId),
      valuesOf: (check, example) => store.measurements.peersOf(historyCohort(wave.simulated, check, example)),
    },
    inherited: store.waves.outcome(wave.id)?.reference ?? definition.inherited,
  };
}

/**
 * Updates a state that was kept in memory after its wave ended. A node that was offline sends the wave's events later,
 * and a cancelled step may still give a result. Steps that are complete are not read again.
 */
export function* refreshState(store: Stores, wave: WaveRecord, known: WaveState): Sliced<WaveState> {
  const pool = new ResultPool();
  const steps: WaveStep[] = [];
  for (const step of known.steps) {
    const isComplete = step.results.length === step.nodeIds.length;
    const results = isComplete
      ? step.results
      : yield* resultsOfStep(wave, step, store.results.each({ stepId: step.id }), pool);
    yield steps.push({ ...step, results });
  }
  const events = yield* eventsByNode(store, wave, known.nodes);
  return { ...known, steps, events, waivers: store.waves.waivers(wave.id) };
}

/** A wave with its stored verdicts and findings. Undefined until it has ended, and for one that never started. */
export function* loadEnded(
  store: Stores,
  wave: WaveRecord,
  known?: WaveState,
): Sliced<{ state: WaveState; judged: JudgedWave } | undefined> {
  const outcome = wave.endedAtMs === undefined ? undefined : store.waves.outcome(wave.id);
  if (!outcome) return undefined;
  const state = yield* known ? refreshState(store, wave, known) : loadState(store, wave);
  const isPacked = store.waves.isPacked(wave);
  const marked = (output: OutputRef): OutputRef =>
    store.outputs.sizeOf(output.sha256) === undefined ? { ...output, dropped: true } : output;
  for (const result of isPacked ? state.steps.flatMap(({ results }) => results) : [])
    result.outputs = result.outputs.map(marked);
  const notes = isPacked ? [...outcome.notes, PACKED_NOTE] : outcome.notes;
  return { state, judged: yield* readWave(state, { ...outcome, notes }, store.verdicts.byNode(wave.id)) };
}
