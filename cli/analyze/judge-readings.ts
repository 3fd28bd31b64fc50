// Gives the readings of tables to the policy's rules on telemetry and on events.

import { listNames } from '../../shared/analysis/sentences.js';
import { median } from '../../shared/analysis/statistics.js';
import { checkById, metrics } from '../../shared/catalogue.js';
import { chunked, groupBy, largestGroup, sum } from '../../shared/collections.js';
import { formatCount, formatDuration, formatNumber } from '../../shared/format.js';
import type { MetricName } from '../../shared/model/metrics.js';
import type { Policy } from '../../shared/model/rule.js';
import { type Recording, untimedBlock } from '../../shared/model/sample.js';
import { describeSubject, type Subject } from '../../shared/model/subject.js';
import { type TelemetryRule, telemetryRulesOf } from '../../shared/rules/telemetry/layout.js';
import { judgeRecordings, spanSecondsOf } from '../../shared/rules/telemetry/recordings.js';
import { judgeLogEvents } from '../../shared/survey/log-states.js';
import { inputFinding, type Survey, type SurveyFinding } from '../../shared/survey/survey.js';
import { chooseReadings, isErrorReading, mergeReadings, type Reading, type ReadingName } from '../table/readings.js';
import type { SettledRows, TableSubject, ValueColumn } from '../table/table-rows.js';
import type { LoggedNode } from '../telemetry-log/read-recordings.js';

const SUBJECTS_AT_ONCE = 1000;
const MAX_HEALTHY_KEPT = 50_000;
const POLLS_AT_ONCE = 1000;
const LIFETIME = 'gpu_ecc_uncorrected_total';
const SINCE_LOAD = 'gpu_ecc_uncorrected_since_load';

function judgeXid(policy: Policy, node: string, subject: Subject, code: number): SurveyFinding[] {
  const events = [{ kind: 'xid', code, subject, message: `its last Xid was ${code}` }];
  return judgeLogEvents(policy, { node, path: '', status: 'ok', problems: [], measurements: [], events });
}

/** A GPU's past errors fail nothing, but a table that has only their count does not show that they are past. */
function undatedErrors(node: string, subject: Subject, count: number): SurveyFinding[] {
  if (!(count > 0)) return [];
  const errors = `${metrics[LIFETIME].title} ${formatNumber(count)}`;
  const message = `${describeSubject(node, subject)}: ${errors}, and no column says whether any came since the driver loaded.`;
  const action = 'Query ecc.errors.uncorrected.volatile.total and remapped_rows too, or give nvidia-smi -q -x.';
  return [inputFinding(node, 'gpu.ecc', message, { subject, metric: LIFETIME, value: count, action })];
}

function findUndatedErrors({ node, blocks }: Recording): SurveyFinding[] {
  const series = blocks[0]?.series ?? [];
  if (!series.some(({ metric }) => metric === LIFETIME) || series.some(({ metric }) => metric === SINCE_LOAD))
    return [];
  const most = series.map(() => 0);
  for (const { length, read } of blocks) {
    for (let from = 0; from < length; from += POLLS_AT_ONCE) {
      const count = Math.min(POLLS_AT_ONCE, length - from);
      read(from, count).forEach((value, at) => {
        const column = Math.floor(at / count);
        if (value > (most[column] as number)) most[column] = value;
      });
    }
  }
  return series.flatMap(({ metric, subject }, at) =>
    metric === LIFETIME ? undatedErrors(node, subject, most[at] ?? 0) : [],
  );
}

/**
 * A GPU that was lost before a log began has no row in it. A log with half of a node's GPUs or fewer is probably one
 * job's.
 */
export function findShortNodes(recordings: readonly Omit<Recording, 'blocks'>[]): SurveyFinding[] {
  return [...groupBy(recordings, ({ gpus }) => gpus[0]?.name).values()].flatMap((alike) => {
    const most = largestGroup(alike, ({ gpus }) => gpus.length);
    const usual = most[0]?.gpus.length ?? 0;
    if (most.length <= alike.length / 2) return [];
    return alike
      .filter(({ gpus }) => gpus.length < usual && gpus.length > usual / 2)
      .map(({ node, gpus }) => {
        const slots = listNames(
          gpus.map(({ subject }) => subject.slot ?? ''),
          usual,
        );
        const message = `${node}: it has readings of ${gpus.length} GPUs (${slots}), where most nodes have ${usual}.`;
        return inputFinding(node, 'logs', message, {
          action: 'Count its GPUs with nvidia-smi -L, and read its kernel log.',
        });
      });
  });
}

/** "gpu.ecc (uncorrected, corrected), gpu.pcie (lanes)". */
export function listRules(rules: readonly TelemetryRule[]): string {
  const byCheck = groupBy(rules, ({ check }) => check);
  return [...byCheck].map(([check, own]) => `${check} (${own.map(({ name }) => name).join(', ')})`).join(', ');
}

/** Gives telemetry logs to the rules that watch live nodes. */
export function surveyTelemetry(recordings: LoggedNode[], policy: Policy): Survey {
  const rules = telemetryRulesOf(policy);
  const { findings, applied } = judgeRecordings(rules, recordings);
  const ofXids = recordings.flatMap(({ node, gpus, xids }) =>
    xids.flatMap(({ place, code }) => judgeXid(policy, node, gpus[place]?.subject as Subject, code)),
  );
  const gpus = formatCount(sum(recordings.map((recording) => recording.gpus.length)), 'GPU');
  const seconds = recordings.reduce((longest, recording) => Math.max(longest, spanSecondsOf(recording)), 0);
  const span = seconds > 0 ? `up to ${formatDuration(seconds)} of telemetry` : 'a snapshot';
  const idle = rules.filter((rule) => !applied.has(rule) && !checkById(rule.check).optIn);
  return {
    cohorts: [],
    findings: [...findings, ...ofXids, ...recordings.flatMap(findUndatedErrors), ...findShortNodes(recordings)],
    hasStates: applied.size > 0,
    notes:
      idle.length > 0
        ? [`These rules could not be applied, because readings, load or peers are missing: ${listRules(idle)}.`]
        : [],
    scope: [`${span} of ${gpus} in ${formatCount(recordings.length, 'node')}`],
    listings: recordings.map(({ node, knownGpus }) => ({ node, path: '', gpus: knownGpus })),
    recordings,
  };
}

/** A subject counts once: by its worst row for errors and flags, and by its median for all else. */
function bySubject(rows: SettledRows, column: ValueColumn & { reading: Reading }) {
  const { reading, numbers } = column;
  const placesOf = rows.indexOf(column);
  const isMerged = isErrorReading(reading.metric) || reading.metric === 'gpu_clock_event_reasons';
  const values = new Float64Array(rows.subjects.length).map((_, subject) => {
    const own = Array.from(placesOf(subject), (place) => numbers.at(place)).filter((value) => value >= 0);
    return isMerged ? own.reduce((all, value) => mergeReadings(reading.metric, all, value), Number.NaN) : median(own);
  });
  const at = (subject: number): number => values[subject] as number;
  return { reading, numbers: { length: values.length, at, unitName: numbers.unitName } };
}

/** The table's own cohorts compare its subjects, so of the rules on telemetry only the limits apply. */
function limitRulesOf(policy: Policy): TelemetryRule[] {
  return telemetryRulesOf(policy)
    .filter(({ reading }) => !reading.absent)
    .map((rule) => ({ ...rule, reading: { ...rule.reading, compare: undefined } }));
}

/**
 * Applies the policy's rules to the known readings in a table of results. `unread` names the columns that were not
 * used.
 */
export function judgeReadings(
  rows: SettledRows,
  columns: readonly ValueColumn[],
  policy: Policy,
): Pick<Survey, 'findings' | 'hasStates' | 'notes'> & { unread: string[] } {
  const known = columns.filter((one): one is ValueColumn & { reading: Reading } => one.reading !== undefined);
  const { chosen, used, unread } = chooseReadings(known.map((column) => bySubject(rows, column)));
  if (chosen.length === 0) return { findings: [], notes: [], unread };
  const byMetric = groupBy(chosen, ({ metric }) => metric);
  const readingAt = (metric: ReadingName, subject: number): number =>
    (byMetric.get(metric) ?? []).reduce((all, { valueAt }) => mergeReadings(metric, all, valueAt(subject)), Number.NaN);
  const names = [...byMetric.keys()].filter((metric): metric is MetricName => metric !== 'xid');
  const rules = limitRulesOf(policy);
  const findings: SurveyFinding[] = [];
  let hasStates = false;
  // Many subjects have identical readings, so those that were found healthy once are not judged again.
  const healthy = new Set<string>();
  for (const batch of chunked([...rows.subjects.keys()], SUBJECTS_AT_ONCE)) {
    const recordings = batch.flatMap((at) => {
      const { name: node, subject, model } = rows.subjects[at] as TableSubject;
      const code = readingAt('xid', at);
      if (code > 0) findings.push(...judgeXid(policy, node, subject, code));
      if (Number.isNaN(readingAt(SINCE_LOAD, at)))
        findings.push(...undatedErrors(node, subject, readingAt(LIFETIME, at)));
      const values = names.map((metric) => [readingAt(metric, at)]);
      const key = `${model} ${values}`;
      const series = names.map((metric) => ({ metric, subject }));
      return healthy.has(key)
        ? []
        : { key, node, gpus: [{ subject, name: model }], blocks: [untimedBlock(series, values)] };
    });
    const judged = judgeRecordings(rules, recordings);
    const named = new Set(judged.findings.map(({ nodeIds }) => nodeIds[0]));
    for (const { key, node } of recordings) if (!named.has(node) && healthy.size < MAX_HEALTHY_KEPT) healthy.add(key);
    findings.push(...judged.findings);
    hasStates ||= judged.applied.size > 0;
  }
  return { findings, hasStates, notes: [`Held against the policy's limits: ${used.join(', ')}.`], unread };
}
