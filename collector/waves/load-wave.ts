import { MIN_PEERS } from '../../shared/analysis/levels.js';
import { groupBy } from '../../shared/collections.js';
import type { NodeEvent } from '../../shared/model/event.js';
import type { CheckResult, OutputRef } from '../../shared/model/result.js';
import type { Sliced } from '../../shared/sliced.js';
import { atOnce } from '../../shared/sliced.js';
import type { JudgedWave } from '../../shared/waves/judge-wave.js';
import { readWave } from '../../shared/waves/judge-wave.js';
import { PACKED_NOTE, type WaveRecord } from '../../shared/waves/wave-record.js';
import type { Participant, WaveState } from '../../shared/waves/wave-state.js';
import { historyCohort } from '../store/measurement-store.js';
import type { Store } from '../store/store.js';

type Stores = Pick<
  Store,
  'waves' | 'outputs' | 'results' | 'events' | 'findings' | 'measurements' | 'digests' | 'verdicts'
>;

/** What happened during the wave, and what stands against the node's boot unless someone had waived or resolved it. */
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
    const members = new Set(step.nodeIds);
    step.results = (packed?.get(step.id) ?? store.results.find({ stepId: step.id }))
      .filter(({ waveId, nodeId, entry }) => waveId === wave.id && members.has(nodeId) && entry === step.entry)
      .map((result) => pool.share(result));
    yield;
  }
  return {
    id: wave.id,
    plan: definition.plan,
    policy: definition.policy,
    nodes: definition.nodes,
    steps,
    events: new Map(definition.nodes.map((node) => [node.id, loadEvents(store, wave, node)])),
    waivers: store.waves.waivers(wave.id),
    history: {
      majorities: store.waves.majorities(wave.simulated, MIN_PEERS),
      digestBaselines: (cohort, subjectId) => store.digests.find(wave.simulated, cohort, subjectId),
      valuesOf: (check, example) => store.measurements.peersOf(historyCohort(wave.simulated, check, example)),
    },
    inherited: store.waves.outcome(wave.id)?.reference ?? definition.inherited,
  };
}

/** A wave with its stored verdicts and findings. Undefined until it has ended, and for one that never started. */
export function loadEnded(store: Stores, wave: WaveRecord): { state: WaveState; judged: JudgedWave } | undefined {
  const outcome = wave.endedAtMs === undefined ? undefined : store.waves.outcome(wave.id);
  if (!outcome) return undefined;
  const state = atOnce(loadState(store, wave));
  const isPacked = store.waves.isPacked(wave);
  const marked = (output: OutputRef): OutputRef =>
    store.outputs.sizeOf(output.sha256) === undefined ? { ...output, dropped: true } : output;
  for (const result of isPacked ? state.steps.flatMap(({ results }) => results) : [])
    result.outputs = result.outputs.map(marked);
  const notes = isPacked ? [...outcome.notes, PACKED_NOTE] : outcome.notes;
  return { state, judged: readWave(state, { ...outcome, notes }, store.verdicts.byNode(wave.id)) };
}

/** A wave holds all its results in memory, and they arrive with a copy of subject and conditions for each value. */
export class ResultPool {
  private readonly known = new Map<string, unknown>();

  /** An equal result that shares those with the others. */
  share(result: CheckResult): CheckResult {
    const measurements = result.measurements.map((measurement) => {
      const { metric, subject, conditions, labels } = measurement;
      const shared = {
        ...measurement,
        metric: this.one(metric),
        subject: this.one(subject),
        conditions: this.one(conditions),
      };
      if (labels) shared.labels = this.one(labels);
      return shared;
    });
    const facts = result.facts.map((fact) => ({ ...fact, subject: this.one(fact.subject) }));
    const digests = result.digests?.map(({ subject, cohort, values, unsteady }) => ({
      subject: this.one(subject),
      cohort: this.one(cohort),
      values: this.one(values),
      unsteady,
    }));
    const subjects = result.subjects.map((subject) => this.one(subject));
    return { ...result, measurements, facts, subjects, ...(digests && { digests }) };
  }

  private one<T>(value: T): T {
    const key = JSON.stringify(value);
    const known = this.known.get(key);
    if (known !== undefined) return known as T;
    this.known.set(key, value);
    return value;
  }
}
