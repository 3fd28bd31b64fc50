import type { CountObservation, CountSummary } from '../analysis/counts.js';
import { isCountOutlier } from '../analysis/counts.js';
import type { LevelSummary } from '../analysis/levels.js';
import { isLevelOutlier } from '../analysis/levels.js';
import type { Wording } from '../analysis/sentences.js';
import { countSentence, describeValue, peerSentence } from '../analysis/sentences.js';
import type { SlotOffsets } from '../analysis/slots.js';
import { adjustForSlot } from '../analysis/slots.js';
import { isMetricName, metrics } from '../catalogue.js';
import { formatPercent } from '../format.js';
import type { Finding } from '../model/finding.js';
import type { Labels, Measurement } from '../model/measurement.js';
import type { MetricDefinition } from '../model/metrics.js';
import type { Limit, MeasurementRule } from '../model/rule.js';
import { describeSubject } from '../model/subject.js';
import type { RuleContext } from './context.js';
import { findingOf, withNote } from './context.js';

type Context = RuleContext<MeasurementRule>;
type Breach = Pick<Finding, 'kind' | 'message' | 'reference' | 'marginal'>;

/** What a cohort showed. It is plain JSON, and all that judging one of its values needs. */
export type PeerSummary =
  { peers: 'level'; summary: LevelSummary; slotOffsets?: SlotOffsets } | { peers: 'count'; summary: CountSummary };

export function wordingOf(metric: string, labels: Labels = {}): MetricDefinition {
  const wording: MetricDefinition = isMetricName(metric) ? metrics[metric] : { title: metric, unit: 'count' };
  const detail = Object.entries(labels).map(([name, value]) => (/^[\d.]+$/.test(value) ? `${name} ${value}` : value));
  return detail.length > 0 ? { ...wording, title: `${wording.title} (${detail.join(', ')})` } : wording;
}

export function hasLabels(labels: Labels | undefined, wanted: Labels | undefined): boolean {
  for (const name in wanted) if (labels?.[name] !== wanted[name]) return false;
  return true;
}

/** A value such as 0/0 is left out, because it would compare as within every limit. */
export function isFor(rule: MeasurementRule, { metric, labels, value }: Measurement): boolean {
  return metric === rule.metric && hasLabels(labels, rule.labels) && Number.isFinite(value);
}

export function measurementsFor(rule: MeasurementRule, measurements: readonly Measurement[]): Measurement[] {
  return measurements.filter((measurement) => isFor(rule, measurement));
}

export function limitFor(
  rule: Pick<MeasurementRule, 'limits'>,
  { conditions, labels }: Pick<Measurement, 'conditions' | 'labels'>,
): Limit | undefined {
  return rule.limits.find(
    (limit) =>
      (limit.models === undefined || limit.models.includes(conditions.model ?? '')) &&
      (limit.tool === undefined || limit.tool === conditions.tool) &&
      hasLabels(labels, limit.labels),
  );
}

/** Whether a limit is a share of what to expect, and not an amount. */
export function isRelative({ minShare, maxShare }: Limit): boolean {
  return minShare !== undefined || maxShare !== undefined;
}

/** The lowest value that a limit allows, which is -Infinity where it sets none. `expected` is NaN where unknown. */
export function minimumOf({ min = -Infinity, minShare = Number.NaN }: Limit, expected: number): number {
  return minShare * expected > min ? minShare * expected : min;
}

export function maximumOf({ max = Infinity, maxShare = Number.NaN }: Limit, expected: number): number {
  return maxShare * expected < max ? maxShare * expected : max;
}

function powerShare({ atWatts }: Limit, { conditions: { powerLimitWatts } }: Measurement): number {
  return atWatts && powerLimitWatts ? Math.min(1, powerLimitWatts / atWatts) : 1;
}

/** Says where a minimum comes from, if it is no published figure as it stands. */
function explainMinimum(limit: Limit, measurement: Measurement): string | undefined {
  const origins = [
    limit.derived && `derived from ${limit.derived}`,
    powerShare(limit, measurement) < 1 && `scaled to the power limit of ${measurement.conditions.powerLimitWatts} W`,
  ].filter(Boolean);
  return origins.length > 0 ? `The minimum is ${origins.join(', and ')}.` : undefined;
}

/** Warns that a pass says little about this value, where its minimum is a loose one. */
export function describeLooseFloor(rule: MeasurementRule, measurement: Measurement): string | undefined {
  if (!limitFor(rule, measurement)?.loose) return undefined;
  const { model, tool } = measurement.conditions;
  const { title } = wordingOf(rule.metric);
  return `The floor for ${title} catches only gross faults, because the healthy rate of ${tool} on ${model} is not known. Smaller losses show only against peers.`;
}

/** The range that the specification allows this measurement. */
export function boundsOf(rule: MeasurementRule, measurement: Measurement): { min?: number; max?: number } {
  const limit = limitFor(rule, measurement);
  if (!limit) return {};
  const { expected = Number.NaN } = measurement;
  const [min, max] = [minimumOf(limit, expected) * powerShare(limit, measurement), maximumOf(limit, expected)];
  return { min: Number.isFinite(min) ? min : undefined, max: Number.isFinite(max) ? max : undefined };
}

function describeBound(metric: Wording, { value, expected }: Measurement, bound: number): string {
  const text = describeValue(metric, bound);
  if (bound === expected && text !== describeValue(metric, value)) return `not ${text}`;
  if (bound === 0) return 'where none is allowed';
  const share = expected ? ` (${formatPercent(bound / expected)} of ${describeValue(metric, expected)})` : '';
  return value < bound ? `below the minimum of ${text}${share}` : `above the maximum of ${text}${share}`;
}

function toFinding(context: Context, { subject, metric, value, note }: Measurement, breach: Breach): Finding {
  return findingOf(context, { ...breach, message: withNote(breach.message, note), subject, metric, value });
}

/** Holds a value against the rule's limits. `wording` is for a metric that the catalogue does not have. */
export function judgeByLimits(context: Context, measurement: Measurement, wording?: Wording): Finding | undefined {
  const { value, subject } = measurement;
  const { min, max } = boundsOf(context.rule, measurement);
  const bound = min !== undefined && value < min ? min : max !== undefined && value > max ? max : undefined;
  if (bound === undefined) return undefined;
  const metric = wording ?? wordingOf(measurement.metric, measurement.labels);
  const limit = limitFor(context.rule, measurement) ?? {};
  const marginal = value < bound && value >= (limit.marginalMin ?? Infinity) * powerShare(limit, measurement);
  // A value that rounds to its limit would seem to meet it.
  const nearness = marginal
    ? 'marginally '
    : describeValue(metric, value) === describeValue(metric, bound)
      ? 'just '
      : '';
  const state = isMetricName(measurement.metric) && metrics[measurement.metric].states?.[value];
  const statement = state
    ? `${metric.title}: ${state}`
    : metric.unit === 'flag'
      ? `${metric.title}${value === 0 ? ': no' : ''}`
      : `${metric.title} ${describeValue(metric, value)}, ${nearness}${describeBound(metric, measurement, bound)}`;
  const origin = value < bound ? explainMinimum(limit, measurement) : undefined;
  const message = withNote(`${describeSubject(context.node.name, subject)}: ${statement}.`, origin);
  return toFinding(context, measurement, { kind: 'spec', message, reference: bound, ...(marginal && { marginal }) });
}

/** Holds a value against its cohort. */
export function judgeByPeers(
  context: Context,
  measurement: Measurement,
  peers: PeerSummary | undefined,
  wording?: Wording,
): Finding | undefined {
  if (!peers || peers.peers !== context.rule.peers) return undefined;
  const { value, subject, observedSeconds } = measurement;
  const named = (): [string, Wording] => [
    describeSubject(context.node.name, subject),
    wording ?? wordingOf(measurement.metric, measurement.labels),
  ];
  if (peers.peers === 'count') {
    const observation = countOf(measurement);
    if (!isCountOutlier(peers.summary, observation)) return undefined;
    const message = countSentence(...named(), { count: value, seconds: observedSeconds }, peers.summary);
    const reference = (peers.summary.medianPerHour * observation.seconds) / 3600;
    return toFinding(context, measurement, { kind: 'peer', message, reference });
  }
  const adjusted = adjustForSlot(peers.slotOffsets ?? {}, { value, slot: subject.slot });
  if (!isLevelOutlier(peers.summary, adjusted)) return undefined;
  const message = peerSentence(...named(), value, peers.summary, value - adjusted);
  return toFinding(context, measurement, { kind: 'peer', message, reference: peers.summary.median + value - adjusted });
}

/** Counts of an unknown period, as a table has them, are all taken as one hour's. */
export function countOf({
  value,
  observedSeconds = 3600,
}: Pick<Measurement, 'value' | 'observedSeconds'>): CountObservation {
  return { count: value, seconds: observedSeconds };
}
