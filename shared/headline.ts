import { isDeepStrictEqual } from 'node:util';
import { describeValue } from './analysis/sentences.js';
import { median } from './analysis/statistics.js';
import { checks, eventKinds } from './catalogue.js';
import { groupBy, sum, unique } from './collections.js';
import { formatCount } from './format.js';
import { decidingValues } from './gate/evidence.js';
import type { Finding } from './model/finding.js';
import type { Measurement } from './model/measurement.js';
import type { CheckResult } from './model/result.js';
import type { Rule } from './model/rule.js';
import type { PlanEntry } from './plans/plan.js';
import { measurementsFor, wordingOf } from './rules/measurement.js';
import { voteKey } from './rules/vote.js';
import type { JudgedNode } from './waves/wave-evidence.js';

/** For values that no rule picks out, the most telling first. */
const UNITS = [
  'bytes_per_second',
  'flops',
  'tokens_per_second',
  'operations_per_second',
  'hertz',
  'celsius',
  'seconds',
];
const MAX_FACT_CHARACTERS = 70;

/** The message size or the number of clients, where the value is one point of a sweep. */
function scaleOf({ labels = {} }: Measurement): number {
  return sum(Object.values(labels).map((value) => Number(value) || 0));
}

/** Describes the values of one metric: the largest point of a sweep, and the worst of several kinds of run. */
function describeValues(all: Measurement[]): string | undefined {
  const largest = Math.max(...unique(all.map(scaleOf)));
  const atScale = all.filter((one) => scaleOf(one) === largest);
  const [worst] = [...groupBy(atScale, ({ labels }) => JSON.stringify(labels ?? {})).values()]
    .map((own) => {
      const [{ metric, labels }] = own as [Measurement];
      const wording = wordingOf(metric, labels);
      const values = own.map(({ value }) => value).sort((left, right) => left - right);
      return { wording, values, merit: median(values) * (wording.better === 'higher' ? 1 : -1) };
    })
    .sort((left, right) => left.merit - right.merit);
  if (!worst) return undefined;
  const { wording, values } = worst;
  const [least, middle, most] = [values[0], median(values), values.at(-1)].map(
    (value = 0) => wording.states?.[value] ?? describeValue(wording, value),
  );
  return `${wording.title} ${middle}${least === most ? '' : ` (${least} to ${most})`}`;
}

/** For a result that no rule was applied to, such as an imported log's. */
export function headlineOfValues({ measurements, facts }: Pick<CheckResult, 'measurements' | 'facts'>): string {
  const rank = (metric: string): number => [...UNITS, wordingOf(metric).unit].indexOf(wordingOf(metric).unit);
  const [chosen] = unique(measurements.map(({ metric }) => metric)).sort((left, right) => rank(left) - rank(right));
  const fact = facts[0] && `${facts[0].name.replaceAll('_', ' ')} ${facts[0].value}`.slice(0, MAX_FACT_CHARACTERS);
  return describeValues(measurements.filter(({ metric }) => metric === chosen)) ?? fact ?? '';
}

/**
 * The one figure that says most of a plan entry: what a failed rule judged, else what the descriptor's `headline`
 * names, else the first value that the check must have.
 */
export function headlineOf(
  { evidence, findings, waived }: Pick<JudgedNode, 'evidence' | 'findings' | 'waived'>,
  { id, check }: PlanEntry,
): string {
  const result = evidence.results.findLast(({ entry }) => entry === id);
  if (!result || result.status === 'not-applicable') return '';
  const measurements = decidingValues(evidence, id);
  const rules = evidence.policy.checks[check] ?? {};
  const found = [...findings, ...waived.map(({ finding }) => finding)].filter(({ entry }) => entry === id);
  const describe = (rule: Rule | undefined, failure?: Finding): string | undefined => {
    if (rule?.type === 'measurement') {
      const own = measurementsFor(rule, measurements);
      const failed = own.find(({ value, subject }) => value === failure?.value && subject.id === failure.subject.id);
      return describeValues(failed ? own.filter(({ labels }) => isDeepStrictEqual(labels, failed.labels)) : own);
    }
    if (rule?.type === 'fact') {
      const values = unique(result.facts.filter(({ name }) => name === rule.fact).map(({ value }) => value));
      const text = `${rule.title.replace(/^the /, '')} ${values.join(', ')}`;
      return values.length > 0 ? text.slice(0, MAX_FACT_CHARACTERS) : undefined;
    }
    if (rule?.type === 'vote') {
      const sizes = unique(result.digests?.map((one) => voteKey(id, one)) ?? []).flatMap((key) =>
        Object.values(evidence.reference.votes?.[key]?.cases ?? {}).map(({ size }) => size),
      );
      if (sizes.length === 0) return undefined;
      return `${formatCount(sizes.length, 'case')} compared across ${formatCount(Math.max(...sizes), 'GPU')}`;
    }
    if (rule?.type !== 'event') return undefined;
    const count = evidence.events.filter(({ kind }) => kind === rule.kind).length;
    // A count of zero means nothing if the check could not watch for events.
    if (count === 0 && result.status !== 'completed') return undefined;
    return formatCount(count, eventKinds.get(rule.kind)?.codeName ?? `${rule.kind} event`);
  };
  const failures = found.filter(({ effect }) => effect === 'fail');
  const candidates = [
    ...failures.slice(0, 1).map((failure) => describe(rules[failure.rule], failure)),
    ...(checks.get(check)?.headline ?? []).map((name) => describe(rules[name])),
    ...Object.values(rules).map((rule) => ('optional' in rule && !rule.optional ? describe(rule) : undefined)),
  ];
  return candidates.find(Boolean) ?? headlineOfValues({ measurements, facts: result.facts });
}
