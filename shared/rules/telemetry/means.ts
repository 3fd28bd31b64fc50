// Averages each GPU's readings under load over a window, and holds them against those of other GPUs.

import { isLevelOutlier } from '../../analysis/levels.js';
import { median } from '../../analysis/statistics.js';
import { metrics } from '../../catalogue.js';
import { chunked } from '../../collections.js';
import { formatValue } from '../../format.js';
import type { Finding } from '../../model/finding.js';
import type { Sliced } from '../../sliced.js';
import { withNote } from '../context.js';
import { judgeByPeers } from '../measurement.js';
import type { Cohort, Observation } from '../peers.js';
import { areCloseSiblings, isCompared, MIN_SIBLINGS, summarizeCohort, summarizeSiblings } from '../peers.js';
import type { Frame, GaugedNode, TelemetryNode } from './gauges.js';
import { durationOf, isUnderLoad } from './gauges.js';
import type { Gauge, TelemetryRule } from './layout.js';

const MEANS_PER_TURN = 1000;
/** The chance of a false outlier in one window. A finding also has to last, so false findings are rarer than this. */
const FALSE_ALARM_BUDGET = 0.001;
const MIN_READINGS = 3;
/** A GPU that was idle for most of a window has not warmed up, or does other work than its siblings. */
const MIN_LOADED_SHARE = 0.5;
/** With fewer of a node's GPUs under load, one warm slot may be compared with cool slots alone. */
const MIN_SHARE_OF_NODE = 0.75;
const LIKE_POWER_SHARE = 0.03;
/** What a GPU would cool down to without power. An error here only changes the allowance for unequal power a little. */
const AMBIENT_CELSIUS = 25;

// A gauge's numbers, each of which begins as NaN. The first five are of the present window.
const READINGS = 0;
const LOADED_READINGS = 1;
const LOADED_SUM = 2;
const POWER_SUM = 3;
const LOADED_SECONDS = 4;
const POWER_LIMIT = 5;
/** How long it has stood out, in the windows in which it was compared. */
const BAD_SECONDS = 6;

interface Mean extends Observation<TelemetryNode> {
  gauged: GaugedNode;
  gauge: Gauge;
  /** Over the idle readings too, since heat follows all of them. NaN where power is not sampled. */
  watts: number;
  seconds: number;
  readings: number;
  /** Once it has been compared: a finding, or null where it is in line with the others. */
  outcome: Finding | null | undefined;
}

export function addToMean({ state }: GaugedNode, gauge: Gauge, frame: Frame): void {
  const { values, length, periodMs } = frame;
  const { column, offset, power, powerLimit } = gauge;
  if (Number.isNaN(state[offset + READINGS]))
    for (let place = offset; place < offset + POWER_LIMIT; place++) state[place] = 0;
  for (let at = 0; at < length; at++) {
    const value = values[column * length + at] as number;
    const watts = power < 0 ? 0 : (values[power * length + at] as number);
    if (Number.isNaN(value + watts)) continue;
    (state[offset + READINGS] as number)++;
    (state[offset + POWER_SUM] as number) += watts;
    if (!isUnderLoad(gauge, frame, at)) continue;
    (state[offset + LOADED_READINGS] as number)++;
    (state[offset + LOADED_SUM] as number) += value;
    (state[offset + LOADED_SECONDS] as number) += periodMs / 1000;
    const limit = powerLimit < 0 ? 0 : (values[powerLimit * length + at] as number);
    if (limit > 0) state[offset + POWER_LIMIT] = limit;
  }
}

/** Ends the gauge's window, unless it has too few readings so far. Gives nothing for a GPU that was not under load. */
function takeMean(gauged: GaugedNode, gauge: Gauge, isFinal: boolean): Mean | undefined {
  const { node, state, columns } = gauged;
  const { offset, metric, column, modelName } = gauge;
  const readings = state[offset + READINGS] as number;
  const loaded = state[offset + LOADED_READINGS] as number;
  if (!(readings >= (isFinal ? 1 : MIN_READINGS))) return undefined;
  state[offset + READINGS] = Number.NaN;
  if (loaded < readings * MIN_LOADED_SHARE) return undefined;
  const conditions = { model: modelName, powerLimitWatts: state[offset + POWER_LIMIT] };
  const value = (state[offset + LOADED_SUM] as number) / loaded;
  return {
    node,
    measurement: { metric, subject: columns.subjectOf(column), value, conditions },
    gauged,
    gauge,
    watts: (state[offset + POWER_SUM] as number) / readings || Number.NaN,
    seconds: state[offset + LOADED_SECONDS] as number,
    readings: loaded,
    outcome: undefined,
  };
}

/** Each temperature as it would be at the members' median power, so that GPUs at all power levels compare. */
function atLikePower(members: readonly Mean[]): Observation[] {
  const powered = members.filter(({ watts }) => watts > 0);
  const typical = median(powered.map(({ watts }) => watts));
  const perWatt = Math.max(
    0,
    median(powered.map(({ measurement, watts }) => (measurement.value - AMBIENT_CELSIUS) / watts)),
  );
  return members.map(({ node, watts, measurement: { metric, subject, value, conditions } }) => ({
    node,
    measurement: { metric, subject, value: value - (perWatt * (watts - typical) || 0), conditions },
  }));
}

/** Where a finding need not last, as in a snapshot, the margin grows as the error of a mean of few readings does. */
function allowingForNoise(telemetryRule: TelemetryRule, cohort: Cohort<Mean>): Cohort<Mean> {
  const { steadyReadings = 1, for: seconds = 0 } = telemetryRule.reading;
  const { share } = cohort.rule.siblingMargin ?? {};
  const [{ node, readings }] = cohort.members as [Mean];
  if (share === undefined || readings >= steadyReadings || durationOf(telemetryRule, node) >= seconds) return cohort;
  return {
    ...cohort,
    rule: { ...cohort.rule, siblingMargin: { share: share * Math.sqrt(steadyReadings / readings) } },
  };
}

function judgeSiblings(cohort: Cohort<Mean>): void {
  const { members, metric } = cohort;
  for (const mean of members) mean.outcome = null;
  if (areCloseSiblings(cohort)) return;
  const peers = summarizeSiblings(cohort);
  const adjusted = metric.unit === 'celsius' ? atLikePower(members) : undefined;
  for (const [index, mean] of members.entries()) {
    const finding = judgeByPeers({ ...cohort, node: mean.node }, mean.measurement, peers);
    if (!finding) continue;
    // A GPU that works harder than its siblings runs hotter, and at the power cap slower, through no fault of its own.
    const isExplained = adjusted
      ? !judgeByPeers(
          { ...cohort, node: mean.node },
          (adjusted[index] as Observation).measurement,
          summarizeSiblings({ ...cohort, members: adjusted }),
        )
      : mean.watts > median(members.map(({ watts }) => watts)) * (1 + LIKE_POWER_SHARE);
    mean.outcome = isExplained ? undefined : finding;
  }
}

function* judgeFleet(cohort: Cohort<Mean>): Sliced<void> {
  yield;
  const adjusted = cohort.metric.unit === 'celsius' ? atLikePower(cohort.members) : cohort.members;
  yield;
  const peers = summarizeCohort({ ...cohort, members: adjusted }, FALSE_ALARM_BUDGET);
  yield;
  if (peers.peers !== 'level' || !isCompared(peers)) return;
  const slotOffsets = peers.slotOffsets && new Map(Object.entries(peers.slotOffsets));
  cohort.members.forEach((mean, index) => {
    const { value, subject } = mean.measurement;
    const slotOffset = slotOffsets ? slotOffsets.get(subject.slot ?? '') : 0;
    // Until enough nodes show its slot's offset, a warm slot cannot be told from a warm GPU.
    if (slotOffset === undefined) return;
    // More power than its peers draw excuses some heat. Less power is not held against it.
    const allowed = Math.max(0, value - (adjusted[index] as Observation).measurement.value) + slotOffset;
    mean.outcome ??= null;
    if (mean.outcome || !isLevelOutlier(peers.summary, value - allowed)) return;
    const own = { ...peers, slotOffsets: { [subject.slot ?? '']: allowed } };
    mean.outcome = judgeByPeers({ ...cohort, node: mean.node }, mean.measurement, own) ?? null;
  });
}

function areAlike({ node, measurement }: Mean, other: Mean): boolean {
  const { metric, conditions } = other.measurement;
  return (
    node.population === other.node.population &&
    measurement.metric === metric &&
    measurement.conditions.model === conditions.model &&
    Object.is(measurement.conditions.powerLimitWatts, conditions.powerLimitWatts)
  );
}

/** Adds the mean to its cohort. A fleet has few cohorts, so a search costs less than building a key. */
function addToCohort(cohorts: Cohort<Mean>[], { check, name, rule }: TelemetryRule, mean: Mean): void {
  for (const { members } of cohorts) if (areAlike(mean, members[0] as Mean)) return void members.push(mean);
  cohorts.push({ check, name, rule, metric: metrics[mean.gauge.metric], members: [mean] });
}

function settle(rule: TelemetryRule, { node, gauged, gauge, measurement, seconds, watts, outcome }: Mean): void {
  if (outcome === undefined) return;
  const place = gauge.offset + BAD_SECONDS;
  gauged.state[place] = outcome ? (gauged.state[place] || 0) + seconds : 0;
  if (!outcome) node.clear(rule, measurement.subject, 'mean');
  else if ((gauged.state[place] as number) >= durationOf(rule, node)) {
    const note = watts > 0 ? `It drew ${formatValue(watts, 'watts')}.` : undefined;
    node.raise({ ...outcome, message: withNote(outcome.message, note) }, rule);
  }
}

/** Ends the rule's window on all nodes. `isFinal` says that no more samples will come. */
export function* judgeMeans(rule: TelemetryRule, nodes: Iterable<GaugedNode>, isFinal: boolean): Sliced<void> {
  const all: Mean[] = [];
  for (const gauged of nodes) {
    const gauges = gauged.layout.means.get(rule) ?? [];
    const cohorts: Cohort<Mean>[] = [];
    for (const gauge of gauges) {
      const mean = takeMean(gauged, gauge, isFinal);
      if (!mean) continue;
      all.push(mean);
      addToCohort(cohorts, rule, mean);
    }
    for (const cohort of cohorts) {
      const ofMetric = gauges.filter(({ metric }) => metric === cohort.members[0]?.gauge.metric).length;
      const needed = cohort.metric.unit === 'celsius' ? ofMetric * MIN_SHARE_OF_NODE : 0;
      if (cohort.members.length >= Math.max(MIN_SIBLINGS, needed)) judgeSiblings(allowingForNoise(rule, cohort));
    }
    yield;
  }
  const cohorts: Cohort<Mean>[] = [];
  for (const mean of rule.reading.compare === 'fleet' ? all : []) addToCohort(cohorts, rule, mean);
  for (const cohort of cohorts) yield* judgeFleet(cohort);
  for (const some of chunked(all, MEANS_PER_TURN)) {
    for (const mean of some) settle(rule, mean);
    yield;
  }
}
