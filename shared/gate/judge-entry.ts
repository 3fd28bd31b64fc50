import { listNames } from '../analysis/sentences.js';
import { groupBy, memoized } from '../collections.js';
import type { Finding } from '../model/finding.js';
import type { Measurement } from '../model/measurement.js';
import type { CheckResult, ResultStatus } from '../model/result.js';
import type { MeasurementRule, VoteRule } from '../model/rule.js';
import { nodeSubject, type Subject, type SubjectKind } from '../model/subject.js';
import type { PlanEntry } from '../plans/plan.js';
import type { RuleContext } from '../rules/context.js';
import { findingOf } from '../rules/context.js';
import { judgeEvents } from '../rules/events.js';
import { judgeFact } from '../rules/fact.js';
import { judgeByLimits, judgeByPeers, measurementsFor, wordingOf } from '../rules/measurement.js';
import { isEvidence, judgeVotes } from '../rules/vote.js';
import type { Evidence, ReferenceSet } from './evidence.js';
import { cohortKey, countsAsComplete, decidingValues, majorityKey } from './evidence.js';

type Basis = Pick<Evidence, 'node' | 'policy' | 'reference'>;
type Values = Pick<CheckResult, 'measurements' | 'facts' | 'digests'> & { stepId?: string };

/** The name of the rule that every check has: it must complete. */
export const COMPLETION_RULE = 'completed';

const RETEST = 'Remove the cause, then retest the node.';
const ENDINGS: Record<Exclude<ResultStatus, 'completed' | 'not-applicable'>, [what: string, action: string]> = {
  unsupported: ['is not supported here', 'Declare in the settings what the node lacks, or waive the check.'],
  'tool-missing': [
    'could not run',
    'Install or set up what `airworthy doctor --plan PLAN` lists as missing, then retest the node.',
  ],
  skipped: ['was skipped', RETEST],
  'timed-out': ['timed out', "Read the tool's output and the kernel log for a hung driver, then retest the node."],
  'cut-short': ['was cut short', RETEST],
  cancelled: ['was cancelled', RETEST],
  'never-run': ['never ran', RETEST],
};

function contexts({ node, policy }: Basis, { id: entry, check }: PlanEntry, stepId?: string): RuleContext[] {
  return Object.entries(policy.checks[check] ?? {}).map(([name, rule]) => ({ node, check, entry, name, rule, stepId }));
}

/** A check has many rules and many values, so these are sorted by metric once. */
function valuesByRule({ measurements }: Values): (rule: MeasurementRule) => Measurement[] {
  const byMetric = groupBy(measurements, ({ metric }): string => metric);
  return memoized((rule) => measurementsFor(rule, byMetric.get(rule.metric) ?? []));
}

/** The rules that these values break. Missing values are not looked for here. */
export function judgeValues(
  basis: Basis,
  entry: PlanEntry,
  values: Values,
  valuesFor = valuesByRule(values),
  rules = contexts(basis, entry, values.stepId),
): Finding[] {
  const { cohorts, majorities } = basis.reference;
  const findings: Finding[] = [];
  for (const context of rules) {
    const { rule } = context;
    if (rule.effect === 'ignore') continue;
    if (rule.type === 'fact')
      for (const fact of values.facts.filter(({ name }) => name === rule.fact))
        findings.push(...judgeFact(context as RuleContext<typeof rule>, fact, majorities[majorityKey(entry.id, fact)]));
    if (rule.type !== 'measurement') continue;
    const own = context as RuleContext<typeof rule>;
    for (const one of valuesFor(rule)) {
      // A value under the specification is not also reported as under its peers.
      const finding =
        judgeByLimits(own, one) ?? judgeByPeers(own, one, rule.peers && cohorts[cohortKey(entry.id, one)]);
      if (finding) findings.push(finding);
    }
  }
  return findings;
}

/** The GPUs that dissent in any of these attempts at one entry. */
export function judgeDigests(basis: Basis, entry: PlanEntry, attempts: readonly CheckResult[]): Finding[] {
  if (!attempts.some(({ digests }) => digests)) return [];
  return contexts(basis, entry).flatMap((context) =>
    context.rule.type === 'vote' ? judgeVotes(context as RuleContext<VoteRule>, attempts, basis.reference.votes) : [],
  );
}

export function isErrorFinding({ policy }: Pick<Evidence, 'policy'>, { check, rule, kind }: Finding): boolean {
  const broken = policy.checks[check]?.[rule];
  return kind === 'event' || broken?.type === 'vote' || (broken?.type === 'measurement' && broken.error);
}

/** The kind of subject that a rule wants a value for, and the values that there are. */
interface Wanted {
  kind: SubjectKind;
  title(): string;
  present: { subject: Subject }[];
}

function wantedBy(
  { rule, entry }: RuleContext,
  values: Values,
  valuesFor: ReturnType<typeof valuesByRule>,
  { votes }: ReferenceSet,
): Wanted | undefined {
  // A rule that only advises cannot hold a node back, with evidence or without.
  if (('optional' in rule && rule.optional) || rule.effect === 'ignore' || rule.effect === 'advise') return undefined;
  if (rule.type === 'fact')
    return {
      kind: rule.subject,
      title: () => rule.title,
      present: values.facts.filter(({ name }) => name === rule.fact),
    };
  if (rule.type === 'vote') {
    const present = values.digests?.filter((one) => isEvidence(entry, one, votes)) ?? [];
    return { kind: 'gpu', title: () => 'a battery of mostly deterministic computations', present };
  }
  if (rule.type !== 'measurement') return undefined;
  return { kind: rule.subject, title: () => wordingOf(rule.metric, rule.labels).title, present: valuesFor(rule) };
}

function withoutValue(subjects: Subject[], present: Wanted['present']): Subject[] {
  // Values usually come in the order of their subjects, and a large wave asks a million times.
  if (subjects.every(({ id }, place) => id === present[place]?.subject.id)) return [];
  const seen = new Set(present.map(({ subject }) => subject.id));
  return subjects.filter(({ id }) => !seen.has(id));
}

function missingValues(
  context: RuleContext,
  named: Subject[],
  { kind: wanted, title, present }: Wanted,
  why: string,
): Finding[] {
  const { node } = context;
  const lacking = withoutValue(
    named.filter(({ kind }) => kind === wanted),
    present,
  );
  if (lacking.length === 0 && present.length > 0) return [];

  const labels = lacking.map(({ label }) => label).filter(Boolean);
  const whose = labels.length > 0 ? ` on ${listNames(labels)}` : '';
  const subject = (lacking.length === 1 && lacking[0]) || nodeSubject(node.id);
  const message = `${node.name}: no value for ${title()}${whose}. ${why}`.trim();
  return [
    findingOf(context, { kind: 'missing', effect: 'incomplete', subject, message, action: RETEST, remedy: 'retest' }),
  ];
}

function notCompleted(
  { node }: Basis,
  entry: PlanEntry,
  status: keyof typeof ENDINGS,
  result?: Pick<CheckResult, 'problems'> & { stepId?: string },
): Finding {
  const [what, action] = ENDINGS[status];
  const why = result?.problems.slice(0, 3).join(' ') ?? '';
  return {
    kind: 'missing',
    effect: 'incomplete',
    rule: COMPLETION_RULE,
    check: entry.check,
    entry: entry.id,
    subject: nodeSubject(node.id),
    message: `${node.name}: ${entry.id} ${what}${/^[a-z]/.test(why) ? ':' : '.'} ${why}`.trim(),
    action,
    remedy: status === 'unsupported' || status === 'tool-missing' ? 'fix-setup' : 'retest',
    evidence: { stepIds: result?.stepId ? [result.stepId] : [], eventIds: [] },
  };
}

/** All findings of one plan entry for one node. Its events count whether or not the check itself ever ran. */
export function judgeEntry(evidence: Evidence, entry: PlanEntry): Finding[] {
  const attempts = evidence.results.filter((result) => result.entry === entry.id);
  const last = attempts.at(-1);
  const values: Values = {
    stepId: last?.stepId,
    measurements: decidingValues(evidence, entry.id),
    facts: last?.facts ?? [],
    digests: last?.digests,
  };

  const valuesFor = valuesByRule(values);
  const rules = contexts(evidence, entry, last?.stepId);
  const findings = last?.status === 'not-applicable' ? [] : judgeValues(evidence, entry, values, valuesFor, rules);
  for (const finding of evidence.collectorFindings ?? [])
    if (finding.check === entry.check) findings.push({ ...finding, entry: entry.id });
  const isRepeat = (error: Finding): boolean =>
    findings.some(({ rule, subject }) => rule === error.rule && subject.id === error.subject.id);
  for (const earlier of attempts.slice(0, -1).filter(({ superseded }) => !superseded)) {
    findings.push(
      ...judgeValues(evidence, entry, earlier).filter((one) => isErrorFinding(evidence, one) && !isRepeat(one)),
    );
  }
  findings.push(...judgeDigests(evidence, entry, attempts));

  const status = last?.status ?? (values.measurements.length > 0 ? 'completed' : 'never-run');
  if (status === 'not-applicable') return findings;
  if (status !== 'completed' && !countsAsComplete(evidence.plan, entry.id, status))
    findings.push(notCompleted(evidence, entry, status, last));
  const watchesEvents = rules.some(({ rule }) => rule.type === 'event');
  const lost =
    watchesEvents && evidence.events.find(({ kind, details }) => kind === 'spool-gap' && details?.lane === 'records');
  if (lost)
    findings.push(
      notCompleted(evidence, entry, 'cut-short', { problems: [`Events may have been lost: ${lost.message}`] }),
    );
  const why = last?.problems.slice(0, 2).join(' ') ?? '';
  for (const context of rules) {
    const { rule } = context;
    if (rule.type === 'event') findings.push(...judgeEvents(context as RuleContext<typeof rule>, evidence.events));
    const wanted = status === 'completed' && wantedBy(context, values, valuesFor, evidence.reference);
    if (wanted) findings.push(...missingValues(context, last?.subjects ?? [], wanted, why));
  }
  return findings;
}
