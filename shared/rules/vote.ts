import { listNames } from '../analysis/sentences.js';
import { groupBy, unique } from '../collections.js';
import { formatCount } from '../format.js';
import { type Digests, operationOf, steadyValues } from '../model/digests.js';
import type { Finding } from '../model/finding.js';
import type { CheckResult } from '../model/result.js';
import type { VoteRule } from '../model/rule.js';
import { describeSubject } from '../model/subject.js';
import { findingOf, type RuleContext } from './context.js';

/** What like GPUs gave for one case. */
export interface CaseVote {
  /** The commonest hash, and how many gave it. */
  digest: string;
  count: number;
  /** The GPUs that gave one hash each time, and all that ran the case. */
  steady: number;
  size: number;
  /** The case is not deterministic, so it says nothing of any GPU. */
  varies?: boolean;
}

/** What one cohort showed. It is plain JSON, and all that judging one of its GPUs needs. */
export interface Vote {
  cohort: string;
  cases: Record<string, CaseVote>;
  /** By GPU and then by case. A hash that the majority confirms is left out. */
  baselines: Record<string, Record<string, string>>;
}

export type Votes = Record<string, Vote>;

export function voteKey(entry: string | undefined, { cohort }: Pick<Digests, 'cohort'>): string {
  return `${entry}|${cohort}`;
}

export function majorityOf(vote: CaseVote | undefined): string | undefined {
  return vote && vote.count > 1 && vote.count * 2 > vote.steady ? vote.digest : undefined;
}

/** The gravest first. Only the first four show that the fault is the node's. */
const GROUNDS = ['outvoted', 'baseline', 'repeats', 'node-split', 'whole-node', 'split', 'moved'] as const;
const FAULTS: readonly Ground[] = GROUNDS.slice(0, 4);

type Ground = (typeof GROUNDS)[number];
type Attempt = Pick<CheckResult, 'stepId' | 'digests'>;

interface Dissent {
  stepId: string;
  digests: Digests;
  name: string;
  ground: Ground;
  vote?: CaseVote;
}

/** `first` is what the same GPU gave in its first run, and `onNode` what the node's like GPUs gave in this one. */
function groundOf(
  value: string | undefined,
  vote: CaseVote | undefined,
  { baseline, first, onNode }: { baseline?: string; first?: string; onNode: (string | undefined)[] },
): Ground | undefined {
  if (vote?.varies) return undefined;
  if (value === undefined) return 'repeats';
  const majority = majorityOf(vote);
  if (value === majority) return baseline === undefined ? undefined : 'moved';
  if (majority === undefined && value === baseline) return undefined;
  if (majority !== undefined || baseline !== undefined) {
    // Faulty GPUs hardly ever err alike, so GPUs that differ as one have met other software.
    if (onNode.length > 1 && onNode.every((other) => other === value)) return 'whole-node';
    return majority === undefined ? 'baseline' : 'outvoted';
  }
  if (first !== undefined && first !== value) return 'repeats';
  if (!vote || vote.count === vote.steady) return undefined;
  return onNode.some((other) => other !== undefined && other !== value) ? 'node-split' : 'split';
}

/** Like GPUs share one object of hashes in a wave, so each answer is worked out once for them all. */
function byVoteAndValues(ask: (cases: Vote['cases'], values: Digests['values']) => boolean): typeof ask {
  const known = new WeakMap<Vote['cases'], WeakMap<Digests['values'], boolean>>();
  return (cases, values) => {
    const answers = known.get(cases) ?? new WeakMap();
    if (!answers.has(values)) known.set(cases, answers.set(values, ask(cases, values)));
    return answers.get(values) === true;
  };
}

const isWithMajority = byVoteAndValues((cases, values) =>
  Object.entries(values).every(([name, value]) => value === majorityOf(cases[name])),
);

const isMostlyDeterministic = byVoteAndValues((cases, values) => {
  const names = Object.keys(values);
  return names.filter((name) => cases[name] && !cases[name].varies).length * 2 > names.length;
});

function dissentsOf(entry: string | undefined, attempts: readonly Attempt[], votes: Votes): Dissent[] {
  const firsts = new Map<string, Record<string, string>>();
  return attempts.flatMap(({ stepId, digests: all = [] }) =>
    [...groupBy(all, ({ cohort }) => cohort)].flatMap(([cohort, alike]) => {
      const { cases, baselines } = votes[voteKey(entry, { cohort })] ?? {};
      const steady = alike.map(steadyValues);
      return alike.flatMap((digests, index) => {
        const [own = {}, key] = [steady[index], `${digests.subject.id}|${cohort}`];
        const first = firsts.get(key) ?? own;
        firsts.set(key, first);
        const isPlain = cases && digests.unsteady.length === 0 && !baselines?.[digests.subject.id];
        if (isPlain && isWithMajority(cases, own)) return [];
        return Object.keys(digests.values).flatMap((name): Dissent[] => {
          const vote = cases?.[name];
          const ground = groundOf(own[name], vote, {
            baseline: baselines?.[digests.subject.id]?.[name],
            first: first[name],
            onNode: steady.map((values) => values[name]),
          });
          return ground ? [{ stepId, digests, name, ground, vote }] : [];
        });
      });
    }),
  );
}

function listOperations(names: string[]): string {
  return `${listNames(unique(names.map(operationOf)))} (${formatCount(unique(names).length, 'case')})`;
}

function statementOf({ ground, vote }: Dissent, cases: string): string {
  const { count = 0, size = 1 } = vote ?? {};
  const suspects = `no majority of ${formatCount(size, 'GPU')} says which is right, so ${size === 2 ? 'both' : 'all'} are suspects`;
  const statements: Record<Ground, string> = {
    outvoted: `it gave other bits than ${count} of ${size} like GPUs for ${cases}`,
    baseline: `it gave other bits than at its baseline for ${cases}`,
    repeats: `it gave different bits for the same work in ${cases}`,
    'node-split': `it disagrees with another GPU of its node on ${cases}, and ${suspects}`,
    'whole-node': `its node's GPUs all gave the same unexpected bits for ${cases}`,
    split: `it disagrees with a GPU of another node on ${cases}, and ${suspects}`,
    moved: `it gave other bits than at its baseline for ${cases}, but the same as most like GPUs now`,
  };
  return statements[ground];
}

const OTHER_SOFTWARE = "Look for a difference in the node's libraries or environment";

/** What holds in place of the rule's own effect and action, where the GPU is not shown to be at fault. */
const DOUBTS: Partial<Record<Ground, Partial<Finding>>> = {
  'whole-node': { effect: 'incomplete', action: `${OTHER_SOFTWARE}, then retest it.`, remedy: 'fix-setup' },
  split: { effect: 'incomplete', action: 'Run the check in a wave with more like GPUs.', remedy: 'retest' },
  moved: { effect: 'advise', action: `${OTHER_SOFTWARE}, then renew its baseline.`, remedy: 'fix-setup' },
};
const UNCONFIRMED: Partial<Finding> = {
  effect: 'incomplete',
  action: 'Such faults come and go. Run the check for longer (`repeats`) before the GPU carries work.',
  remedy: 'retest',
};

/** One GPU's dissents as one finding. It takes two runs to fail, and one is enough to hold back a pass. */
function findingOfGpu(context: RuleContext<VoteRule>, dissents: Dissent[]): Finding {
  const gravest = dissents.reduce((one, other) =>
    GROUNDS.indexOf(other.ground) < GROUNDS.indexOf(one.ground) ? other : one,
  );
  const { ground, digests, vote } = gravest;
  const shown = dissents.filter((one) =>
    FAULTS.includes(ground) ? FAULTS.includes(one.ground) : one.ground === ground,
  );
  const stepIds = unique(shown.map(({ stepId }) => stepId));
  const sms = unique(shown.flatMap((one) => one.digests.unsteady.find(({ name }) => name === one.name)?.sms ?? []));
  const doubt = DOUBTS[ground] ?? (stepIds.length < 2 ? UNCONFIRMED : undefined);
  const sentences = [
    `${describeSubject(context.node.name, digests.subject)}: ${statementOf(gravest, listOperations(shown.map(({ name }) => name)))}.`,
    sms.length > 0 && `The other SMs outvoted ${listNames(sms.sort((a, b) => a - b).map((sm) => `SM ${sm}`))}.`,
    vote?.size === 1 && 'No like GPU was there to compare it with.',
    doubt === UNCONFIRMED && 'No second run has shown it again.',
    !doubt && 'A second run showed it again.',
  ];
  return findingOf(context, {
    kind: doubt ? 'spread' : 'peer',
    subject: digests.subject,
    message: sentences.filter(Boolean).join(' '),
    evidence: { stepIds, eventIds: [] },
    ...doubt,
    ...(context.rule.effect === 'advise' && { effect: 'advise' }),
  });
}

/** A finding for each GPU whose digests, in any attempt, are not what they should be. */
export function judgeVotes(context: RuleContext<VoteRule>, attempts: readonly Attempt[], votes: Votes = {}): Finding[] {
  if (context.rule.effect === 'ignore') return [];
  const byGpu = groupBy(dissentsOf(context.entry, attempts, votes), ({ digests }) => digests.subject.id);
  return [...byGpu.values()].map((dissents) => findingOfGpu(context, dissents));
}

/** Where most cases are not deterministic, the rest show too little. */
export function isEvidence(entry: string | undefined, digests: Digests, votes: Votes = {}): boolean {
  const { cases } = votes[voteKey(entry, digests)] ?? {};
  return cases !== undefined && isMostlyDeterministic(cases, digests.values);
}

/** What a vote could not show. */
export function gapsOf({ cohort, cases, baselines }: Vote): string[] {
  const varying = Object.keys(cases).filter((name) => cases[name]?.varies);
  const against = Object.keys(baselines).length > 0 ? 'repeats and its baseline' : 'repeats';
  return [
    ...(Object.values(cases).every(({ size }) => size < 2)
      ? [
          `No like GPU was there to compare results with, so they were compared only with the GPU's own ${against} (${cohort}).`,
        ]
      : []),
    ...(varying.length > 0
      ? [`Not deterministic, and so held against no GPU: ${listOperations(varying)}, on ${cohort}.`]
      : []),
  ];
}

/** For a certificate. */
export function describeVote(vote: Vote): string[] {
  const sizes = Object.values(vote.cases).map(({ size }) => size);
  const voters = formatCount(Math.max(0, ...sizes), 'GPU');
  return [`${formatCount(sizes.length, 'case')}, compared across ${voters}: ${vote.cohort}`, ...gapsOf(vote)];
}
