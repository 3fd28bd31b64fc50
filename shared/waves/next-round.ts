import { checkById } from '../catalogue.js';
import { compareNames, groupBy, sum } from '../collections.js';
import { isErrorFinding, judgeDigests } from '../gate/judge-entry.js';
import { judgeNode } from '../gate/judge-node.js';
import { nvlinkDomainOf } from '../model/nvlink-domain.js';
import type { CheckResult } from '../model/result.js';
import type { PlanEntry } from '../plans/plan.js';
import type { Sliced } from '../sliced.js';
import { expectedSeconds, type Phase, phasesOf } from './phases.js';
import { nextGroupRound, nextPairRound, type RoundStep } from './rounds.js';
import { isExcused, WaveEvidence } from './wave-evidence.js';
import { isNearlyAll } from './wave-findings.js';
import { lacksOf, loadStopOf, type Participant, runsEntry, type WaveState, type WaveStep } from './wave-state.js';

const MAX_ATTEMPTS = 3;
/** A longer check that was cut short waits for a retest, since all other nodes would wait for it. */
const MAX_RETRY_SECONDS = 900;
/** Ends a sweep that never ends itself. */
const MAX_ROUNDS = 5000;

type EntryStep = RoundStep & { entry: PlanEntry };

function alone(node: Participant, entry: PlanEntry): EntryStep {
  return { entry, nodeIds: [node.id] };
}

/** Most results are final whatever their values, and then no peers are needed. */
function mayBeTriedAgain(attempts: readonly CheckResult[]): boolean {
  return attempts.some(({ status, check, digests }) => status === 'cut-short' || digests || checkById(check).remeasure);
}

function needsAnotherAttempt(evidence: WaveEvidence, node: Participant, entry: PlanEntry): boolean {
  const attempts = evidence.resultsOf(node.id, entry);
  const last = attempts.at(-1);
  if (!last || attempts.length >= MAX_ATTEMPTS || !mayBeTriedAgain(attempts)) return false;
  const { remeasure, load } = checkById(entry.check);
  const failures = evidence.failures(last);
  const areAllDoubtful = failures.every(
    (one) => (one.kind === 'peer' || one.marginal) && !isErrorFinding(evidence.state, one),
  );
  if (!areAllDoubtful) return false;
  if (last.status === 'cut-short') return load !== 'full' && expectedSeconds(entry, 1) <= MAX_RETRY_SECONDS;
  if (attempts.filter(({ status }) => status === 'completed').length !== 1) return false;
  if (remeasure === true && failures.length > 0) return true;
  const basis = { node, policy: evidence.state.policy, reference: evidence.reference };
  return last.status === 'completed' && judgeDigests(basis, entry, attempts).some(({ effect }) => effect !== 'advise');
}

const knownFailures = new WeakMap<WaveState, { stamp: string; failed: Set<string> }>();

/** Nodes that have failed an earlier check. A rule that nearly all broke is a set-up problem, and does not count. */
function* failedNodes(evidence: WaveEvidence, entry: PlanEntry): Sliced<Set<string>> {
  const { state } = evidence;
  // While this entry runs, only a new event can change what the other entries found.
  const stamp = `${entry.id}|${sum([...state.events.values()].map(({ length }) => length))}`;
  const known = knownFailures.get(state);
  if (known?.stamp === stamp) return known.failed;
  const judged = state.nodes.filter((node) => node.inventory && !node.partner);
  const failures: { id: string; rule: string }[] = [];
  yield* evidence.findPeers();
  for (const node of judged) {
    for (const { effect, check, rule, entry: where } of judgeNode(evidence.of(node, { concluded: false })).findings)
      if (effect === 'fail' && where !== entry.id) failures.push({ id: node.id, rule: `${check}/${rule}` });
    yield;
  }
  const byRule = [...groupBy(failures, ({ rule }) => rule).values()].map(
    (broken) => new Set(broken.map(({ id }) => id)),
  );
  const failed = new Set(byRule.flatMap((ids) => (isNearlyAll(ids.size, judged.length) ? [] : [...ids])));
  knownFailures.set(state, { stamp, failed });
  return failed;
}

function byTopology(left: Participant, right: Participant): number {
  const place = ({ leaf, uplinks, rack }: Participant): string => `${leaf ?? uplinks?.[0]?.switch ?? ''} ${rack ?? ''}`;
  return compareNames(place(left), place(right)) || compareNames(left.name, right.name);
}

function* planTogether(evidence: WaveEvidence, entry: PlanEntry, available: Participant[]): Sliced<RoundStep[]> {
  const descriptor = checkById(entry.check);
  const cannotRun = (node: Participant): boolean =>
    !node.inventory ||
    node.inventory.notApplicable.includes(entry.check) ||
    lacksOf(node, entry).length > 0 ||
    loadStopOf(evidence.state, node.id, entry) !== undefined;
  const wanted = available.filter((node) => runsEntry(node, entry.id));
  if (wanted.length === 0) return [];

  // A node that cannot run the check reports that in a step of its own, so that it breaks no shared step.
  const taken = evidence.stepsOf(entry);
  const excuses = taken.length > 0 ? [] : wanted.filter(cannotRun).map(({ id }) => ({ nodeIds: [id] }));
  if (excuses.length > 0) return excuses;

  // A failed node still burns and tests its own disks, so that its retest is short.
  const takesAll = descriptor.diagnostic || (descriptor.independent && descriptor.load !== 'gpu');
  const failed = takesAll ? new Set<string>() : yield* failedNodes(evidence, entry);
  const able = available.filter(
    (node) => !cannotRun(node) && !failed.has(node.id) && !evidence.resultsOf(node.id, entry).some(isExcused),
  );
  const [subjects, partners] = [true, false].map((isSubject) =>
    able
      .filter((node) => runsEntry(node, entry.id) === isSubject)
      .sort(byTopology)
      .map(({ id }) => id),
  ) as [string[], string[]];
  if (subjects.length === 0) return [];

  if (taken.length > 0 && !descriptor.independent) yield* evidence.findPeers();
  if (descriptor.shape === 'sweep') {
    const isPartner = new Set(partners);
    const planned = descriptor.nextRound?.(evidence.view(entry, able)) ?? [];
    return planned.map((step) => ({ ...step, witnesses: step.nodeIds.filter((id) => isPartner.has(id)) }));
  }
  const input = { evidence, subjects, partners, steps: taken.filter(({ results }) => !results.every(isExcused)) };
  if (descriptor.shape === 'pair') return nextPairRound(input);
  const size = descriptor.groupSize?.(entry.parameters) ?? Number.POSITIVE_INFINITY;
  const domains = new Map(descriptor.withinDomain ? able.map((node) => [node.id, nvlinkDomainOf(node)]) : []);
  return nextGroupRound(input, { size, independent: descriptor.independent ?? false, domains });
}

function* planPhase(
  state: WaveState,
  evidenceOf: () => WaveEvidence,
  phase: Phase,
  available: Participant[],
): Sliced<EntryStep[]> {
  if (phase.kind === 'together') {
    return (yield* planTogether(evidenceOf(), phase.entry, available)).map((step) => ({ ...step, entry: phase.entry }));
  }
  // A node that is away or behind still gets its single-node steps, and works them off when it can.
  const nodes = phase.kind === 'alone' ? state.nodes.filter(({ inventory }) => inventory) : available;
  const steps: EntryStep[] = [];
  for (const entry of phase.entries) {
    for (const node of nodes.filter((one) => runsEntry(one, entry.id))) {
      if (phase.kind === 'review' && mayBeTriedAgain(evidenceOf().resultsOf(node.id, entry)))
        yield* evidenceOf().findPeers();
      if (phase.kind === 'alone' || needsAnotherAttempt(evidenceOf(), node, entry)) steps.push(alone(node, entry));
      yield;
    }
  }
  return steps;
}

/**
 * The steps of the wave's next round, in the order in which each node takes them; none when the plan is through.
 * `availableIds` are the nodes that are connected and have nothing left to do.
 */
export function* nextRound(state: WaveState, availableIds: ReadonlySet<string>): Sliced<WaveStep[]> {
  const latest = state.steps.at(-1);
  const round = (latest?.round ?? -1) + 1;
  const available = state.nodes.filter(({ id }) => availableIds.has(id));
  let evidence: WaveEvidence | undefined;
  const evidenceOf = (): WaveEvidence => {
    evidence ??= new WaveEvidence(state);
    return evidence;
  };

  for (const [index, phase] of phasesOf(state.plan).entries()) {
    const isOver =
      latest !== undefined &&
      (index < latest.phase || (index === latest.phase && (phase.kind === 'alone' || round > MAX_ROUNDS)));
    const planned = isOver ? [] : yield* planPhase(state, evidenceOf, phase, available);
    if (planned.length === 0) continue;
    const entries = new Set(planned.map(({ entry }) => entry.id));
    const earlier = groupBy(
      state.steps.flatMap(({ entry, nodeIds }) => (entries.has(entry) ? nodeIds.map((id) => `${entry}|${id}`) : [])),
      (key) => key,
    );
    return planned.map(({ entry, nodeIds, parameters = {}, witnesses = [] }, offset) => ({
      id: `${state.id}-${state.steps.length + offset + 1}${state.rollbackMark ? `-${state.rollbackMark}` : ''}`,
      phase: index,
      round,
      entry: entry.id,
      attempt: 1 + nodeIds.reduce((most, id) => Math.max(most, earlier.get(`${entry.id}|${id}`)?.length ?? 0), 0),
      nodeIds,
      witnesses,
      parameters,
      results: [],
      releases: [],
    }));
  }
  return [];
}
