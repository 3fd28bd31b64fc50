import { increaseAcrossResets } from '../../shared/analysis/counts.js';
import type { TimedValue } from '../../shared/analysis/drift/history.js';
import { median } from '../../shared/analysis/statistics.js';
import { compareNames, groupBy, sum } from '../../shared/collections.js';
import { AirworthyError } from '../../shared/errors.js';
import { formatCount, formatNumber } from '../../shared/format.js';
import type { MetricName } from '../../shared/model/metrics.js';
import { FLEET } from '../../shared/model/subject.js';
import { BASELINE_ROWS } from '../../shared/survey/judge-survey.js';
import type { Survey, SurveyFinding, SurveyMember } from '../../shared/survey/survey.js';
import { inputFinding, peerRule } from '../../shared/survey/survey.js';
import type { MetricColumn } from './choose-columns.js';
import type { Room } from './packed-column.js';
import { rowOf, type SettledRows, type TableSubject, type ValueColumn } from './table-rows.js';

/** A counter falls only when it is reset. Counts of single periods fall about as often as they rise. */
const MIN_SHARE_OF_RISES = 0.7;
/** How many rows after their baselines drift is sought in: of all subjects together, and at least of each. */
const RECHECKS = { inAll: 300_000, min: 4 };
const MAX_MISSING = 10_000;
const NO_CONDITIONS = {};

type Compared = ValueColumn & { metric: MetricColumn };

/** One number for each subject, which is NaN where it has no result. */
interface Summary {
  values: Float64Array;
  /** For counts over time: how long each was watched. */
  seconds?: Float64Array;
}

/** Gives the places of each subject's results in the column, oldest first. */
function indexResults(
  rows: SettledRows,
  column: Compared,
): (subject: number) => { all: Uint32Array; results: Uint32Array } {
  const { numbers } = column;
  let negative = 0;
  for (let place = 0; place < numbers.length; place++) if (numbers.at(place) < 0) negative++;
  // Scripts write -1 for a run that failed, and no rate, time or count is negative.
  const least = negative < numbers.length / 2 ? 0 : Number.NEGATIVE_INFINITY;
  const isResult = (place: number): boolean => numbers.at(place) >= least;
  const placesOf = rows.indexOf(column);
  return (subject) => {
    const all = placesOf(subject);
    return { all, results: all.every(isResult) ? all : all.filter(isResult) };
  };
}

function summarizeCounts(
  rows: SettledRows,
  column: Compared,
  resultsOf: (subject: number) => Uint32Array,
  notes: string[],
): Summary {
  const { subjects, timeOf } = rows;
  const bySubject = (): Float64Array => new Float64Array(subjects.length).fill(Number.NaN);
  const [firsts, increases, sums, seconds] = [bySubject(), bySubject(), bySubject(), bySubject()];
  let [rises, changes] = [0, 0];
  for (const subject of subjects.keys()) {
    const places = resultsOf(subject);
    if (places.length === 0) continue;
    const counts = Array.from(places, (place) => column.numbers.at(place));
    for (let at = 1; at < counts.length; at++) {
      if (counts[at] !== counts[at - 1]) changes++;
      if ((counts[at] as number) > (counts[at - 1] as number)) rises++;
    }
    const timeAt = (at: number): number => timeOf?.(rowOf(column, places.at(at) as number)) ?? 0;
    firsts[subject] = counts[0] as number;
    sums[subject] = sum(counts);
    increases[subject] = counts.length > 1 ? increaseAcrossResets(counts) : sum(counts);
    seconds[subject] = (timeAt(-1) - timeAt(0)) / 1000;
  }
  if (changes === 0) return { values: firsts };
  const isCounter = rises >= MIN_SHARE_OF_RISES * changes;
  const how = isCounter ? 'a running total, and its increase' : 'the errors of each row, and their sum';
  notes.push(`${column.metric.name} was read as ${how} an hour compared.`);
  const usual = median(seconds.filter((span) => span > 0));
  return {
    values: isCounter ? increases : sums,
    seconds: usual > 0 ? seconds.map((span) => span || usual) : undefined,
  };
}

function toMissing(subject: TableSubject, { metric, numbers }: Compared, first?: number): SurveyFinding {
  const value = first === undefined ? Number.NaN : numbers.at(first);
  const cell = numbers.remarks.get(first ?? -1) ?? (Number.isNaN(value) ? undefined : value);
  const message = `${subject.name}: no result for ${metric.title}${cell === undefined ? '' : ` (the cell says "${cell}")`}.`;
  return inputFinding(subject.id, metric.name, message, { metric: metric.name, cohort: subject.cohort });
}

/** One value a subject: its median, or for counts over time, its increase. Adds what is missing to the survey. */
function summarize(rows: SettledRows, column: Compared, cohorts: Cohorts, survey: Survey): Summary | undefined {
  const { metric, numbers } = column;
  const placesOf = indexResults(rows, column);
  const values = new Float64Array(rows.subjects.length).fill(Number.NaN);
  const missing: SurveyFinding[] = [];
  let [skipped, missingCount, longest] = [0, 0, 0];
  for (const [, members] of cohorts) {
    // A test that only a few subjects were given is not missing from the others.
    const isUsual = members.filter((subject) => placesOf(subject).all.length > 0).length > members.length / 2;
    for (const subject of members) {
      const { all, results } = placesOf(subject);
      if (results.length > 0) {
        values[subject] = median(Array.from(results, (place) => numbers.at(place)));
        skipped += all.length - results.length;
        longest = Math.max(longest, results.length);
      } else if ((all.length > 0 || isUsual) && ++missingCount <= MAX_MISSING)
        missing.push(toMissing(rows.subjects[subject] as TableSubject, column, all[0]));
    }
  }
  if (longest === 0) {
    if (!metric.isGuess) throw new AirworthyError('invalid-input', `column ${metric.name} holds no number`);
    survey.notes.push(`${metric.name} holds no number.`);
    return undefined;
  }
  survey.findings.push(...missing);
  if (missingCount > MAX_MISSING) {
    const message = `${formatCount(missingCount - MAX_MISSING, 'more subject')} have no result for ${metric.title}.`;
    survey.findings.push(inputFinding('', metric.name, message, { metric: metric.name, subject: FLEET, nodeIds: [] }));
  }
  if (skipped > 0) survey.notes.push(`${metric.name}: left out ${formatCount(skipped, 'row')} with no result.`);
  if (!rows.timeOf) return { values };
  if (metric.kind === 'count')
    return summarizeCounts(rows, column, (subject) => placesOf(subject).results, survey.notes);
  const kept = keptRechecks(rows);
  if (longest > BASELINE_ROWS + kept)
    survey.notes.push(
      `Only each subject's last ${formatNumber(kept)} rows were searched for drift, which may have begun earlier.`,
    );
  return { values };
}

function keptRechecks({ subjects }: SettledRows): number {
  return Math.max(RECHECKS.min, Math.floor(RECHECKS.inAll / subjects.length));
}

/** The subjects' numbers, by what they must agree in to be compared. */
type Cohorts = [label: string | undefined, subjects: number[]][];

/** The cohorts of the tables' metrics, and the results that they lack. */
export function surveyTable(rows: SettledRows, columns: readonly ValueColumn[], room: Room): Survey {
  const { subjects, timeOf } = rows;
  const cohorts: Cohorts = [...groupBy(subjects.keys(), (at) => subjects[at]?.cohort)];
  cohorts.sort(([a = ''], [b = '']) => compareNames(a, b));
  const survey: Survey = { cohorts: [], findings: [], notes: [] };
  // A metric's cohorts are judged one after another, and share one index.
  let latest: { column: Compared; placesOf: ReturnType<typeof indexResults> } | undefined;
  const historyOf = (column: Compared, subject: number): TimedValue[] | undefined => {
    if (!timeOf || column.metric.kind === 'count') return undefined;
    if (latest?.column !== column) latest = { column, placesOf: indexResults(rows, column) };
    const { results } = latest.placesOf(subject);
    const rechecks = results.subarray(BASELINE_ROWS).subarray(-keptRechecks(rows));
    return [...results.subarray(0, BASELINE_ROWS), ...rechecks].map((place) => {
      const row = rowOf(column, place);
      return { atMs: timeOf(row), value: column.numbers.at(place), stack: rows.stackOf(row) };
    });
  };

  for (const column of columns.filter((one): one is Compared => one.metric !== undefined)) {
    const { metric } = column;
    room.take(2 * Float64Array.BYTES_PER_ELEMENT * subjects.length);
    const { values, seconds } = summarize(rows, column, cohorts, survey) ?? {};
    if (!values) continue;
    const hasResult = (subject: number): boolean => !Number.isNaN(values[subject]);
    const toMember = (at: number): SurveyMember => {
      const of = subjects[at] as TableSubject;
      // A column is in no catalogue, so its cohort says how to word and compare it.
      const measurement = {
        metric: metric.name as MetricName,
        subject: of.subject,
        value: values[at] as number,
        observedSeconds: seconds?.[at],
        conditions: NO_CONDITIONS,
      };
      return { node: of, place: of, measurement, rows: historyOf(column, at) };
    };
    for (const [label, members] of cohorts.filter(([, own]) => own.some(hasResult)))
      survey.cohorts.push({
        ...peerRule(metric.name, metric.kind === 'count' ? 'count' : 'level'),
        metric,
        noun: 'member',
        label: cohorts.length > 1 ? label : undefined,
        isPerHour: seconds !== undefined,
        readMembers: () => members.filter(hasResult).map(toMember),
      });
  }
  return survey;
}
