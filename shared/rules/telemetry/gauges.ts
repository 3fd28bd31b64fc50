// Holds samples against limits. These run for every block of every node, so they read and keep only numbers in typed
// arrays, and make an object only for a finding.

import type { CountObservation } from '../../analysis/counts.js';
import { hasRateRisen, ratePerHour } from '../../analysis/counts.js';
import { metrics } from '../../catalogue.js';
import { formatDuration, formatNumber } from '../../format.js';
import type { Finding } from '../../model/finding.js';
import { findingKey } from '../../model/finding.js';
import type { GpuInfo } from '../../model/inventory.js';
import type { Measurement } from '../../model/measurement.js';
import type { Limit } from '../../model/rule.js';
import type { Series } from '../../model/sample.js';
import type { Subject } from '../../model/subject.js';
import { describeSubject } from '../../model/subject.js';
import type { NodeName } from '../context.js';
import { findingOf } from '../context.js';
import { isRelative, judgeByLimits, maximumOf, minimumOf, wordingOf } from '../measurement.js';
import type { Gauge, Layout, TelemetryRule } from './layout.js';
import { windowSecondsOf } from './layout.js';

/** The chance of a false alarm for one counter in one window. A large fleet has a hundred thousand counters. */
const FALSE_ALARM_CHANCE = 1e-6;

// A gauge's numbers, each of which begins as NaN.
const LAST = 0;
/** Of a level: the level that was accepted, which is what a limit's shares are of. */
const ACCEPTED = 1;
/** Of a level: the time from the first bad sample to the latest. */
const BAD_SECONDS = 2;
/** When `LAST` was read. */
const LAST_AT_MS = 3;
/** Of a count: its increase in the window, and when that began. */
const INCREASE = 1;
const SINCE_MS = 2;

/** The series of a node's columns. It stays the same object for as long as they do. */
export interface Columns {
  readonly series: readonly Series[];
  subjectOf(column: number): Subject;
}

/** Some samples of all of a node's series, from any source. */
export interface Frame {
  columns: Columns;
  /** `length` values of each series in turn. NaN marks a missing one. */
  values: Float64Array;
  length: number;
  periodMs: number;
  /** When it ends, by a clock that does not go back. */
  atMs: number;
}

/** What the rules need to know of a node, and where they tell what they find. */
export interface TelemetryNode extends NodeName {
  /** Nodes are peers only where they agree in this, such as in being simulated. */
  population?: string;
  /** For a log: how long it is. A rule that asks for longer is broken by what lasts throughout. */
  spanSeconds?: number;
  gpuOf(subject: Subject): Partial<GpuInfo> | undefined;
  raise(finding: Finding, rule: TelemetryRule): void;
  /** The rule was applied to the subject, and holds. */
  clear(rule: TelemetryRule, subject: Subject, kind: Gauge['kind']): void;
  /** An error counter rose. */
  count?(series: Series, increase: number): void;
  baselineOf?(subject: Subject, metric: string): CountObservation | undefined;
  /** Accepted levels outlive a restart, by the key of their finding. */
  acceptedLevel?(key: string): number | undefined;
  saveLevel?(key: string, level: number | undefined): void;
}

/** A node with the numbers of its gauges. */
export interface GaugedNode {
  node: TelemetryNode;
  columns: Columns;
  layout: Layout;
  state: Float64Array;
}

export function durationOf({ reading }: TelemetryRule, { spanSeconds = Infinity }: TelemetryNode): number {
  return Math.min(reading.for ?? 0, spanSeconds);
}

export function isUnderLoad(
  { load, utilization, power, powerLimit }: Gauge,
  { values, length }: Frame,
  at: number,
): boolean {
  if (!load) return true;
  // Where the power limit is not sampled, the share is NaN and the utilization decides.
  const share = (values[power * length + at] as number) / (values[powerLimit * length + at] as number);
  if (load.power !== undefined && share < load.power) return false;
  if (load.utilization === undefined) return true;
  const busy = values[utilization * length + at] ?? Number.NaN;
  return Number.isNaN(busy) ? load.power !== undefined && share >= load.power : busy >= load.utilization;
}

function isWithin(limit: Limit, value: number, expected: number): boolean {
  return value >= minimumOf(limit, expected) && value <= maximumOf(limit, expected);
}

/** A level is accepted under one limit. A port that was always down is judged anew once it is known to be a rail. */
function keyOf({ columns }: GaugedNode, { rule, column, limit }: Gauge): string {
  const subject = columns.subjectOf(column);
  return findingKey({ check: rule.check, rule: rule.name, subject }, JSON.stringify(limit.labels));
}

function setAccepted(gauged: GaugedNode, gauge: Gauge, level: number): void {
  if (Object.is(gauged.state[gauge.offset + ACCEPTED], level)) return;
  gauged.state[gauge.offset + ACCEPTED] = level;
  gauged.node.saveLevel?.(keyOf(gauged, gauge), Number.isNaN(level) ? undefined : level);
}

export function startLevel(gauged: GaugedNode, gauge: Gauge): void {
  const { node, columns, state } = gauged;
  const gpu = isRelative(gauge.limit) ? node.gpuOf(columns.subjectOf(gauge.column)) : undefined;
  const expected = gpu && metrics[gauge.metric].expected?.(gpu);
  state[gauge.offset + ACCEPTED] = node.acceptedLevel?.(keyOf(gauged, gauge)) ?? expected ?? Number.NaN;
}

/** A bad level has to last for its rule's whole duration again. */
export function restartLevel({ state }: GaugedNode, { offset }: Gauge): void {
  state[offset + BAD_SECONDS] = Number.NaN;
}

/** The level last read is no longer a finding, if it was read after `sinceMs`. */
export function acceptLevel(gauged: GaugedNode, gauge: Gauge, sinceMs: number, isWaived: boolean): void {
  const { state } = gauged;
  const { limit, offset, rule } = gauge;
  // A wave that saw a failing state would not have passed, so this one began after its check had looked.
  if (!isWaived && !isRelative(limit) && rule.rule.effect === 'fail') return;
  const last = state[offset + LAST] as number;
  const isRecent = (state[offset + LAST_AT_MS] as number) >= sinceMs;
  if (isRecent && !isWithin(limit, last, state[offset + ACCEPTED] as number)) setAccepted(gauged, gauge, last);
}

/** Gives whether the level is good, or undefined if no sample shows it. Without `judges` it raises no finding. */
export function readLevel(gauged: GaugedNode, gauge: Gauge, frame: Frame, judges: boolean): boolean | undefined {
  const { state, node } = gauged;
  const { limit, column, offset, rule } = gauge;
  const { values, length, periodMs } = frame;
  let accepted = state[offset + ACCEPTED] as number;
  let badSeconds = state[offset + BAD_SECONDS] as number;
  let last = Number.NaN;
  let isGood = true;
  let lasting: Pick<Measurement, 'value' | 'expected' | 'observedSeconds'> | undefined;
  for (let at = 0; at < length; at++) {
    const value = values[column * length + at] as number;
    // A slow source is missing from most samples. What it last read holds until it reads again.
    if (Number.isNaN(value)) badSeconds += periodMs / 1000;
    if (Number.isNaN(value) || (value === last && isGood) || !isUnderLoad(gauge, frame, at)) continue;
    last = value;
    const isNoWorse = gauge.definition.better === 'lower' ? value <= accepted : value >= accepted;
    // What a link has once reached is expected of it from then on.
    if (isRelative(limit) && (isNoWorse || Number.isNaN(accepted))) accepted = value;
    isGood = isWithin(limit, value, accepted);
    // A level that was accepted outside its limit is tolerated until it is inside again.
    if (!isRelative(limit) && (isGood || isNoWorse)) {
      if (isGood) accepted = Number.NaN;
      isGood = true;
    }
    if (isGood || !judges) badSeconds = Number.NaN;
    else badSeconds = Number.isNaN(badSeconds) ? 0 : badSeconds + periodMs / 1000;
    if (badSeconds >= durationOf(rule, node))
      lasting = { value, expected: isRelative(limit) ? accepted : undefined, observedSeconds: badSeconds };
  }
  state[offset + BAD_SECONDS] = badSeconds;
  if (Number.isNaN(last)) return undefined;
  state[offset + LAST] = last;
  state[offset + LAST_AT_MS] = frame.atMs;
  setAccepted(gauged, gauge, accepted);
  if (!lasting) return isGood;

  const { observedSeconds = 0 } = lasting;
  const load = gauge.load ? ' under load' : '';
  const note = observedSeconds > 0 ? `It has lasted ${formatDuration(observedSeconds)}${load}.` : undefined;
  const subject = gauged.columns.subjectOf(column);
  const measurement = { ...lasting, metric: gauge.metric, subject, labels: gauge.labels, conditions: {}, note };
  const own = { ...rule.rule, limits: [{ ...limit, models: undefined }] };
  const finding = judgeByLimits({ ...rule, rule: own, node }, measurement);
  if (finding) node.raise(finding, rule);
  return false;
}

/** In how many samples the rule's bits are set. NaN where none was read. */
function samplesWithBits({ rule, column }: Gauge, { values, length }: Frame): number {
  const { bits = 0, unlessBits = 0 } = rule.reading;
  let count = Number.NaN;
  for (let at = column * length; at < (column + 1) * length; at++) {
    const value = values[at] as number;
    if (!Number.isNaN(value)) count = (count || 0) + Number((value & (bits | unlessBits)) === bits);
  }
  return count;
}

/** A fall is a reset, and counts nothing: a lifetime counter that is misread low must not count all over again. */
function riseOf({ column, offset }: Gauge, { values, length }: Frame, state: Float64Array): number {
  let value = Number.NaN;
  for (let at = length - 1; at >= 0 && Number.isNaN(value); at--) value = values[column * length + at] as number;
  if (Number.isNaN(value)) return value;
  let last = state[offset + LAST] as number;
  const isFirst = Number.isNaN(last);
  for (let at = 0; Number.isNaN(last); at++) last = values[column * length + at] as number;
  state[offset + LAST] = value;
  // A rise still counts where a reset follows it within the frame.
  let highest = value;
  for (let at = column * length; at < (column + 1) * length; at++)
    if ((values[at] as number) > highest) highest = values[at] as number;
  // One reading of a lifetime counter shows no increase, nor the lack of one.
  return isFirst && length === 1 ? Number.NaN : Math.max(0, highest - last);
}

/** Gives false where the count is a finding now, and undefined where no sample says. */
export function readCount(gauged: GaugedNode, gauge: Gauge, frame: Frame, judges: boolean): boolean | undefined {
  const { state, node } = gauged;
  const { rule, offset, metric } = gauge;
  const isFlag = gauge.definition.unit === 'bitmask' && rule.reading.bits !== undefined;
  const added = isFlag ? samplesWithBits(gauge, frame) : riseOf(gauge, frame, state);
  if (Number.isNaN(added)) return undefined;
  const lastAtMs = state[offset + LAST_AT_MS] as number;
  state[offset + LAST_AT_MS] = frame.atMs;
  if (added === 0) return true;
  const subject = gauged.columns.subjectOf(gauge.column);
  const isTime = isFlag || metrics[metric].unit === 'seconds';
  if (!isTime && gauge.isFirstOfColumn) node.count?.({ subject, metric, labels: gauge.labels }, added);
  if (!judges) return true;

  const windowSeconds = windowSecondsOf(rule, 'count');
  if (!(frame.atMs - (state[offset + SINCE_MS] as number) <= windowSeconds * 1000)) {
    state[offset + INCREASE] = 0;
    const startMs = frame.atMs - frame.length * frame.periodMs;
    state[offset + SINCE_MS] = !isFlag && lastAtMs < startMs ? lastAtMs : startMs;
  }
  const value = (state[offset + INCREASE] as number) + (isFlag ? (added * frame.periodMs) / 1000 : added);
  state[offset + INCREASE] = value;
  const seconds = (frame.atMs - (state[offset + SINCE_MS] as number)) / 1000;
  // What a counter gained over a gap in its samples may have come at any rate.
  const reference = maximumOf(gauge.limit, Number.NaN) * Math.max(1, seconds / windowSeconds);
  // In a snapshot a flag has no length, and is judged as it is.
  const isSnapshot = node.spanSeconds === 0;
  if (!(isSnapshot && isFlag) && (value <= reference || (isTime && value < durationOf(rule, node)))) return true;

  const title = rule.reading.title ?? wordingOf(rule.rule.metric).title;
  const within = isSnapshot ? '' : ` within ${formatDuration(Math.max(seconds, isTime ? value : 0))}`;
  let what = `${title}: ${formatNumber(value)}${within}`;
  if (isTime) what = isSnapshot ? `${title} is active` : `${title} for ${formatDuration(value)}${within}`;
  const baseline = rule.reading.compare === 'baseline' ? node.baselineOf?.(subject, rule.rule.metric) : undefined;
  if (baseline) {
    // It is held against the whole window, so that one short burst is not taken for a rate.
    if (!hasRateRisen(baseline, { count: value, seconds: windowSeconds }, FALSE_ALARM_CHANCE)) return true;
    what += `, against ${formatNumber(ratePerHour(baseline))} an hour at its baseline`;
  }
  const message = `${describeSubject(node.name, subject)}: ${what}.`;
  node.raise(findingOf(rule, { kind: 'spec', subject, metric, value, reference, message }), rule);
  return false;
}
