import { FALSE_ALARM_BUDGET, MIN_PEERS } from '../analysis/levels.js';
import { checks } from '../catalogue.js';
import { groupBy, unique } from '../collections.js';
import { cohortKey, type EvidenceResult, majorityKey, type ReferenceSet } from '../gate/evidence.js';
import type { PlacedFinding } from '../model/finding.js';
import { switchOf } from '../model/site.js';
import type { PlanEntry } from '../plans/plan.js';
import type { Majority } from '../rules/fact.js';
import type { PeerSummary } from '../rules/measurement.js';
import { measurementsFor, wordingOf } from '../rules/measurement.js';
import type { Cohort, Observation, PeerValue } from '../rules/peers.js';
import { judgeShape, summarizeCohort } from '../rules/peers.js';
import type { Sliced } from '../sliced.js';
import { countVotes } from './votes.js';
import type { Participant, WaveState } from './wave-state.js';

/** The comparable values of a wave under one rule. */
export interface WaveCohort extends Cohort<Observation<Participant>> {
  key: string;
}

type Counted = ReadonlyMap<string, EvidenceResult[]>;

function lastResults(
  state: WaveState,
  counted: Counted,
  entry: PlanEntry,
): { node: Participant; result: EvidenceResult }[] {
  return state.nodes.flatMap((node) => {
    const result = counted.get(node.id)?.findLast((one) => one.entry === entry.id);
    return result ? [{ node, result }] : [];
  });
}

export function* gatherCohorts(state: WaveState, counted: Counted): Sliced<WaveCohort[]> {
  const cohorts: WaveCohort[] = [];
  for (const entry of state.plan.checks) {
    const results = lastResults(state, counted, entry);
    for (const [name, rule] of Object.entries(state.policy.checks[entry.check] ?? {})) {
      if (rule.type !== 'measurement' || !rule.peers || rule.effect === 'ignore') continue;
      const all: WaveCohort['members'] = [];
      for (const { node, result } of results)
        for (const measurement of measurementsFor(rule, result.measurements)) all.push({ node, measurement });
      for (const [key, members] of groupBy(all, ({ measurement }) => cohortKey(entry.id, measurement))) {
        const metric = wordingOf(rule.metric, members[0]?.measurement.labels);
        cohorts.push({ key, check: entry.check, entry: entry.id, name, rule, metric, members });
      }
      yield;
    }
  }
  return cohorts;
}

/** A small wave borrows peers from the stored fleet, so that a lone node is not compared only with itself. */
function borrowedPeers({ history }: WaveState, { check, members }: WaveCohort): PeerValue[] {
  const [first] = members;
  if (!history || !first || unique(members.map(({ node }) => node.id)).length >= MIN_PEERS) return [];
  const measured = new Set(members.map(({ measurement }) => measurement.subject.id));
  return history.valuesOf(check, first.measurement).filter(({ subjectId }) => !measured.has(subjectId));
}

function findMajorities(state: WaveState, counted: Counted): Record<string, Majority> {
  const votes = state.plan.checks.flatMap((entry) => {
    const rules = Object.values(state.policy.checks[entry.check] ?? {});
    const wanted = new Set(rules.flatMap((rule) => (rule.type === 'fact' && rule.majority ? [rule.fact] : [])));
    return lastResults(state, counted, entry).flatMap(({ node, result }) =>
      result.facts
        .filter(({ name }) => wanted.has(name))
        .map((fact) => ({ key: majorityKey(entry.id, fact), nodeId: node.id, value: fact.value })),
    );
  });
  const countNodes = (some: typeof votes): number => unique(some.map(({ nodeId }) => nodeId)).length;
  const majorities: Record<string, Majority> = {};
  for (const [key, cast] of groupBy(votes, (vote) => vote.key)) {
    const [[value, voters] = ['', []]] = [...groupBy(cast, (vote) => vote.value)].sort(
      ([, a], [, b]) => b.length - a.length,
    );
    const own = { value, count: countNodes(voters), size: countNodes(cast) };
    const stored = state.history?.majorities[key];
    majorities[key] =
      state.inherited?.majorities[key] ?? (stored && own.size < Math.min(MIN_PEERS, stored.size) ? stored : own);
  }
  return majorities;
}

/** One budget of false alarms serves all of a wave's cohorts. */
function budgetOf(cohorts: readonly WaveCohort[]): number {
  return FALSE_ALARM_BUDGET / Math.max(1, cohorts.length);
}

export function* buildReference(
  state: WaveState,
  counted: Counted,
  cohorts: readonly WaveCohort[],
): Sliced<ReferenceSet> {
  const summaries = new Map<string, PeerSummary>();
  for (const cohort of cohorts) {
    const inherited = state.inherited?.cohorts[cohort.key];
    yield summaries.set(
      cohort.key,
      inherited ?? summarizeCohort(cohort, budgetOf(cohorts), borrowedPeers(state, cohort)),
    );
  }
  const votes = countVotes(state, counted);
  return {
    cohorts: Object.fromEntries(summaries),
    majorities: findMajorities(state, counted),
    ...(Object.keys(votes).length > 0 && { votes }),
  };
}

/** Advice on racks, switches and nodes that moved as one, and on a fleet with a tail or a split. */
export function* shapeFindings(cohorts: readonly WaveCohort[], reference: ReferenceSet): Sliced<PlacedFinding[]> {
  const findings: PlacedFinding[] = [];
  for (const cohort of cohorts) {
    const isOnSwitch = checks.get(cohort.check)?.domain === 'switch';
    const found = judgeShape(cohort, reference.cohorts[cohort.key], budgetOf(cohorts), ({ node, measurement }) => {
      const { subject, conditions } = measurement;
      return {
        groups: isOnSwitch
          ? { node: node.id, switch: switchOf(node, subject.slot), rack: node.rack }
          : { node: node.id, rack: node.rack },
        traits: {
          driver: conditions.driver,
          VBIOS:
            subject.kind === 'gpu' ? node.inventory?.gpus.find(({ uuid }) => uuid === subject.id)?.vbios : undefined,
          BIOS: node.inventory?.host.bios,
          slot: subject.slot,
        },
      };
    });
    for (const { finding, members } of found)
      findings.push({ ...finding, nodeIds: unique(members.map(({ node }) => node.id)) });
    yield;
  }
  return findings;
}
