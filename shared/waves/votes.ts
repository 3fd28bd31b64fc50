import { groupBy, sum, unique } from '../collections.js';
import type { EvidenceResult } from '../gate/evidence.js';
import { type Digests, steadyValues } from '../model/digests.js';
import { type CaseVote, majorityOf, type Vote, type Votes, voteKey } from '../rules/vote.js';
import type { WaveState } from './wave-state.js';

/** With fewer voters, a disagreement has no majority, so the baselines of other GPUs vote too. */
const MIN_VOTERS = 3;
const MIN_UNSTEADY_NODES = 3;

/** One GPU's hashes by case. A case has none where the GPU gave several, in one run or from one run to the next. */
interface Ballot {
  subjectId: string;
  nodeId?: string;
  values: Record<string, string | undefined>;
}

function valuesOver(runs: Digests[]): Ballot['values'] {
  const [only] = runs;
  if (only && runs.length === 1 && only.unsteady.length === 0) return only.values;
  const values = new Map<string, string | undefined>();
  for (const run of runs) {
    const steady = steadyValues(run);
    for (const name of Object.keys(run.values))
      values.set(name, !values.has(name) || values.get(name) === steady[name] ? steady[name] : undefined);
  }
  return Object.fromEntries(values);
}

/** Each list of `alike` holds ballots that are all the same. */
function countCase(name: string, alike: Ballot[][]): CaseVote {
  const cast = alike.filter(([first]) => first && name in first.values);
  const camps = groupBy(cast, ([first]) => first?.values[name]);
  const unsteady = camps.get(undefined)?.flat() ?? [];
  camps.delete(undefined);
  const countOf = (lists: Ballot[][]): number => sum(lists.map(({ length }) => length));
  const [[digest = '', voters] = ['', []]] = [...camps].sort(([, a], [, b]) => countOf(b) - countOf(a));
  const size = countOf(cast);
  // Faulty GPUs are rare, so a case that wavers on a quarter of them, across nodes, does so by itself.
  const isWidespread = new Set(unsteady.map(({ nodeId }) => nodeId)).size >= MIN_UNSTEADY_NODES;
  const varies = size > 1 && (unsteady.length * 2 > size || (isWidespread && unsteady.length * 4 >= size));
  return { digest, count: countOf(voters), steady: size - unsteady.length, size, ...(varies && { varies }) };
}

function countVote({ history, inherited }: WaveState, key: string, cohort: string, own: Ballot[]): Vote {
  const stored = own.length < MIN_VOTERS ? (history?.digestBaselines(cohort) ?? []) : [];
  const ballots = [...own, ...stored.filter(({ subjectId }) => !own.some((one) => one.subjectId === subjectId))];
  const names = new Set<string>();
  const alike = [...groupBy(ballots, ({ values }) => values).values()];
  for (const values of unique(own.map((ballot) => ballot.values)))
    for (const name of Object.keys(values)) names.add(name);
  const cases = Object.fromEntries(
    [...names].map((name) => {
      const [now, before] = [countCase(name, alike), inherited?.votes?.[key]?.cases[name]];
      return [name, before && before.size >= now.size && (before.varies || majorityOf(before)) ? before : now];
    }),
  );
  const byBaseline = groupBy(own, ({ subjectId }) => history?.digestBaselines(cohort, subjectId)[0]?.values);
  const baselines = [...byBaseline].flatMap(([values = {}, gpus]) => {
    const open = Object.entries(values).filter(([name, value]) => value !== majorityOf(cases[name]));
    return open.length > 0 ? gpus.map(({ subjectId }) => [subjectId, Object.fromEntries(open)]) : [];
  });
  return { cohort, cases, baselines: Object.fromEntries(baselines) };
}

// A wave asks in every round, and only a new result changes the answer.
const known = new WeakMap<WaveState, { runCount: number; votes: Votes }>();

/** A vote for each entry and cohort of a wave. */
export function countVotes(state: WaveState, counted: ReadonlyMap<string, EvidenceResult[]>): Votes {
  const results = [...counted.values()].flatMap((own) => own.filter(({ digests }) => digests));
  const runCount = sum(results.map(({ digests = [] }) => digests.length));
  const earlier = known.get(state);
  if (earlier?.runCount === runCount) return earlier.votes;

  const runs = results.flatMap(({ entry, nodeId, digests = [] }) =>
    digests.map((one) => ({ one, nodeId, key: voteKey(entry, one) })),
  );
  const votes: Votes = {};
  for (const [key, alike] of groupBy(runs, (run) => run.key)) {
    const ballots = [...groupBy(alike, ({ one }) => one.subject.id)].map(([subjectId, own]) => ({
      subjectId,
      nodeId: own[0]?.nodeId,
      values: valuesOver(own.map(({ one }) => one)),
    }));
    votes[key] = countVote(state, key, alike[0]?.one.cohort ?? '', ballots);
  }
  known.set(state, { runCount, votes });
  return votes;
}
