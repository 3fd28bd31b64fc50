// Chooses the plots that show what `analyze` found: a part against its peers, its own past, or its node's telemetry.

import { quantile } from '../../../shared/analysis/statistics.js';
import { isMetricName, metrics } from '../../../shared/catalogue.js';
import { sum } from '../../../shared/collections.js';
import { formatCount, formatNumber, formatTime, formatValue, shownUnit } from '../../../shared/format.js';
import type { MetricName } from '../../../shared/model/metrics.js';
import type { Recording } from '../../../shared/model/sample.js';
import { spanSecondsOf } from '../../../shared/rules/telemetry/recordings.js';
import type { PartAnswer } from '../../../shared/survey/answer.js';
import type { CohortSummary, JudgedSurvey } from '../../../shared/survey/judge-survey.js';
import type { Survey, SurveyCohort, SurveyFinding, SurveyMember } from '../../../shared/survey/survey.js';
import { pathOf, pathOfFinding, pathOfMember } from '../../../shared/survey/survey.js';
import { isCalendarTime } from '../../../shared/time/run-number.js';
import { DAY_MS } from '../../../shared/units.js';
import { capitalized } from '../../ui/wording.js';
import { type Line, type LineChartProps, ticksBetween } from './charts.js';

const MAX_PLOTS = 16;
/** How many cohorts are plotted for input without findings. */
const OVERVIEW_PLOTS = 6;
const MAX_POINTS = 300;
const MAX_DOTS = 1500;
const MAX_PEER_LINES = 16;
const POLLS_AT_ONCE = 1000;
const MAX_NAME_LENGTH = 24;
/** What shows how a GPU fared, where the finding's own reading is a flag or there is none. */
const VITALS: MetricName[] = ['gpu_temperature_celsius', 'gpu_sm_clock_hertz', 'gpu_power_watts'];
const TIME_UNITS: [seconds: number, name: string][] = [
  [86_400, 'Days'],
  [3600, 'Hours'],
  [60, 'Minutes'],
];

type Point = Line['points'][number];
type Plot = LineChartProps;

function shortened(name: string): string {
  return name.length > MAX_NAME_LENGTH ? `${name.slice(0, MAX_NAME_LENGTH - 1)}…` : name;
}

/** Evenly spaced, with the first and the last. */
function thinned<T>(items: readonly T[], max: number): T[] {
  if (items.length <= max) return [...items];
  return Array.from({ length: max }, (_, at) => items[Math.round((at * (items.length - 1)) / (max - 1))] as T);
}

function extentOf(lines: readonly Line[], axis: 0 | 1): [number, number] {
  const values = lines.flatMap(({ points }) => points.map((point) => point[axis]));
  return [quantile(values, 0), quantile(values, 1)];
}

/** A loss of 4% must be seen, so the axis begins near the values. It spans a tenth of them, so that noise looks small. */
function toPlot(plot: Omit<Plot, 'xTicks' | 'min'>, label: (x: number) => string = formatNumber): Plot | undefined {
  const lines = plot.lines.filter(({ points }) => points.length > 0);
  if (lines.length === 0) return undefined;
  const [[left, right], [low, high]] = [extentOf(lines, 0), extentOf(lines, 1)];
  const min = Math.min(low - (high - low) / 8, high - Math.abs(high) / 10);
  const xTicks = ticksBetween(left, right).filter((x) => x >= left && x <= right);
  return {
    ...plot,
    lines,
    min: low >= 0 ? Math.max(0, min) : min,
    xTicks: xTicks.map((x) => [x, label(x)]),
  };
}

function level(name: string, value: number | undefined, from: number, to: number): Line[] {
  if (value === undefined) return [];
  const points: Point[] = [
    [from, value],
    [to, value],
  ];
  return [{ pen: 'target', name, points }];
}

interface Named {
  name: string;
  value: number;
  isFlagged: boolean;
}

/** Every subject's value, from the worst to the best. */
function rankPlot(
  chart: Pick<Plot, 'title' | 'caption' | 'unit'>,
  all: Named[],
  isLowerBetter: boolean,
  limit?: [string, number?],
): Plot | undefined {
  const ranked = all
    .toSorted((a, b) => (isLowerBetter ? b.value - a.value : a.value - b.value))
    .map((one, at) => ({ ...one, point: [at + 1, one.value] as Point }));
  const flagged = ranked.filter(({ isFlagged }) => isFlagged);
  const pointsOf = (some: typeof ranked): Point[] => thinned(some, MAX_POINTS).map(({ point }) => point);
  const others = pointsOf(ranked.filter(({ isFlagged }) => !isFlagged));
  const lines: Line[] = [
    { pen: 'data', name: flagged.length > 0 ? 'Others' : 'Subjects', points: others, isScattered: all.length <= 64 },
    { pen: 'alarm', name: 'With a finding', points: pointsOf(flagged), isScattered: true },
    ...level(limit?.[0] ?? '', limit?.[1], 1, all.length),
  ];
  const [worst] = flagged;
  const note = worst && {
    x: worst.point[0],
    y: worst.value,
    text: `${shortened(worst.name)}: ${formatValue(worst.value, chart.unit)}`,
  };
  const label = (x: number): string => (Number.isInteger(x) ? formatNumber(x) : '');
  return all.length < 2 ? undefined : toPlot({ ...chart, lines, note, xTitle: 'Rank, from the worst' }, label);
}

function cohortPlot(cohort: SurveyCohort, summary: CohortSummary, flagged: Set<string>): Plot | undefined {
  const { metric, label, rule } = cohort;
  const all = cohort.readMembers().map((member) => {
    const name = pathOfMember(member);
    return { name, value: member.measurement.value, isFlagged: flagged.has(name) };
  });
  const caption = `${formatCount(all.length, 'subject')}${label ? ` (${label})` : ''}.`;
  const { cutoff, minimum } = summary;
  // Of two limits, the one that a value meets first. A temperature's cutoff differs from slot to slot.
  const limit: [string, number?] =
    minimum !== undefined && !(minimum < (cutoff ?? 0))
      ? ['Minimum', minimum]
      : ['Outlier beyond', metric.unit === 'celsius' ? undefined : cutoff];
  return rankPlot(
    { title: capitalized(metric.title), caption, unit: shownUnit(metric) },
    all,
    rule.peers === 'count' || metric.better === 'lower',
    limit,
  );
}

function driftPlot({ metric, readMembers }: SurveyCohort, finding: SurveyFinding): Plot | undefined {
  const members = readMembers();
  const name = pathOfFinding(finding);
  const own = members.find((member) => pathOfMember(member) === name);
  const startMs = own?.rows?.[0]?.atMs ?? 0;
  const fromMs = isCalendarTime(startMs) ? startMs : 0;
  const pointsOf = ({ rows = [] }: SurveyMember): Point[] =>
    thinned(rows, MAX_POINTS).map(({ atMs, value }) => [(atMs - fromMs) / DAY_MS, value]);
  const peers = thinned(
    members.filter((member) => member !== own),
    MAX_PEER_LINES,
  );
  return toPlot({
    title: `${capitalized(metric.title)} of ${name} over time`,
    caption: own
      ? `Beside ${formatNumber(peers.length)} of its peers.`
      : `${formatCount(peers.length, 'subject')} of the cohort.`,
    unit: shownUnit(metric),
    xTitle: fromMs > 0 ? `Days from ${formatTime(fromMs)}` : 'Run',
    lines: [
      ...peers.map((peer): Line => ({ pen: 'thin', name: 'Peers', points: pointsOf(peer) })),
      { pen: 'alarm', name: shortened(name), points: own ? pointsOf(own) : [] },
    ],
  });
}

/** Each GPU's means over equal parts of the log. A line is broken where its GPU, or the log, has no readings. */
function telemetryPlot(recording: Recording, metric: MetricName, flagged: Set<string>): Plot | undefined {
  const { node, blocks } = recording;
  const [first, last] = [blocks[0], blocks.at(-1)];
  const columns = [...(first?.series.entries() ?? [])].filter(([, series]) => series.metric === metric);
  if (!first || !last || columns.length === 0) return undefined;
  const spanMs = last.startMs + last.length * last.periodMs - first.startMs;
  const stepMs = Math.max(spanMs / MAX_POINTS, spanMs / sum(blocks.map(({ length }) => length)));
  const sums = columns.map(() => Array.from({ length: MAX_POINTS + 1 }, () => ({ total: 0, count: 0, atMs: 0 })));
  for (const { startMs, periodMs, length, read } of blocks) {
    for (let from = 0; from < length; from += POLLS_AT_ONCE) {
      const count = Math.min(POLLS_AT_ONCE, length - from);
      const values = read(from, count);
      for (const [place, [column]] of columns.entries()) {
        for (const [at, value] of values.subarray(column * count, (column + 1) * count).entries()) {
          const atMs = startMs + (from + at) * periodMs - first.startMs;
          const bucket = sums[place]?.[Math.floor(atMs / stepMs)];
          if (bucket && !Number.isNaN(value))
            Object.assign(bucket, { total: bucket.total + value, count: bucket.count + 1, atMs: bucket.atMs + atMs });
        }
      }
    }
  }
  const [unitSeconds, unitName] = TIME_UNITS.find(([seconds]) => spanMs >= 3000 * seconds) ?? [1, 'Seconds'];
  const named = columns.filter(([, { subject }]) => flagged.has(pathOf(node, subject)));
  const lines = columns.flatMap(([column], place): Line[] => {
    const stretches: Point[][] = [];
    let latest = Number.NEGATIVE_INFINITY;
    for (const [at, { total, count, atMs }] of (sums[place] ?? []).entries()) {
      if (count === 0) continue;
      if (at - latest > 3) stretches.push([]);
      stretches.at(-1)?.push([atMs / count / 1000 / unitSeconds, total / count]);
      latest = at;
    }
    const isFlagged = named.some(([own]) => own === column);
    const name = isFlagged
      ? shortened(`GPU ${named.map(([, { subject }]) => subject.slot).join(', ')}`)
      : named.length > 0
        ? 'Its other GPUs'
        : 'Each GPU';
    return stretches.map((points) => ({
      pen: isFlagged ? 'alarm' : 'thin',
      name,
      points,
      hasDots: points.length === 1,
    }));
  });
  const { title, unit } = metrics[metric];
  return toPlot({
    title: `${capitalized(title)} on ${node}`,
    caption: `${formatCount(columns.length, 'GPU')}, each point a mean over ${formatValue(stepMs / 1000, 'seconds')}.`,
    unit,
    xTitle: `${unitName} from ${formatTime(first.startMs)}`,
    lines: lines.sort((a, b) => Number(a.pen === 'alarm') - Number(b.pen === 'alarm')),
  });
}

/** One reading of every GPU. Heat follows power, so a temperature is drawn against it where that was read too. */
function snapshotPlot(recordings: readonly Recording[], metric: MetricName, flagged: Set<string>): Plot | undefined {
  const all = recordings.flatMap(({ node, blocks: [block] }) => {
    if (!block?.series.some((series) => series.metric === metric)) return [];
    const values = block.read(block.length - 1, 1);
    return block.series.flatMap(({ metric: own, subject }, at) => {
      const [name, value = Number.NaN] = [pathOf(node, subject), values[at]];
      if (own !== metric || Number.isNaN(value)) return [];
      const power = block.series.findIndex(
        (other) => metrics[other.metric].load === 'power' && other.subject.id === subject.id,
      );
      return { name, value, watts: values[power] ?? Number.NaN, isFlagged: flagged.has(name) };
    });
  });
  const { title, unit, better } = metrics[metric];
  const chart = { title: capitalized(title), unit, caption: `One reading of ${formatCount(all.length, 'part')}.` };
  const powered = all.filter(({ watts }) => watts > 0);
  if (unit !== 'celsius' || powered.length < Math.max(2, all.length)) return rankPlot(chart, all, better === 'lower');
  const dots = (isFlagged: boolean): Point[] =>
    thinned(
      powered.filter((one) => one.isFlagged === isFlagged),
      MAX_DOTS,
    ).map(({ watts, value }) => [watts, value]);
  const [worst] = powered.filter(({ isFlagged }) => isFlagged).sort((a, b) => b.value - a.value);
  return toPlot({
    ...chart,
    xTitle: 'Power draw, W',
    lines: [
      { pen: 'thin', name: worst ? 'Others' : 'GPUs', points: dots(false), isScattered: true },
      { pen: 'alarm', name: 'With a finding', points: dots(true), isScattered: true },
    ],
    note: worst && {
      x: worst.watts,
      y: worst.value,
      text: `${shortened(worst.name)}: ${formatValue(worst.value, unit)}`,
    },
  });
}

/** A plot for each metric that the parts' findings are about, the worst part's first. Without findings, an overview. */
export function plotsOf(
  { cohorts, recordings }: Required<Survey>,
  judged: JudgedSurvey,
  parts: readonly PartAnswer[],
): Plot[] {
  const wanted = new Map<string, () => Plot | undefined>();
  const pathsOf = (isOwn: (finding: SurveyFinding) => boolean): Set<string> =>
    new Set(judged.findings.filter(isOwn).flatMap((finding) => finding.paths ?? pathOfFinding(finding)));
  const wantCohort = (at: number): void => {
    const cohort = cohorts[at] as SurveyCohort;
    const isOwn = ({ metric, cohort: label, move }: SurveyFinding): boolean =>
      metric === cohort.rule.metric && label === cohort.label && !move;
    wanted.set(`cohort ${at}`, () => cohortPlot(cohort, judged.metrics[at] as CohortSummary, pathsOf(isOwn)));
  };
  const timed = new Map(recordings.filter((one) => spanSecondsOf(one) > 0).map((one) => [one.node, one]));
  const snapshots = recordings.filter((one) => spanSecondsOf(one) === 0);
  const wantReading = (node: string, metric: MetricName, isOwn: (finding: SurveyFinding) => boolean): void => {
    const recording = timed.get(node);
    if (recording) wanted.set(`${node} ${metric}`, () => telemetryPlot(recording, metric, pathsOf(isOwn)));
    else if (!wanted.has(metric)) wanted.set(metric, () => snapshotPlot(snapshots, metric, pathsOf(isOwn)));
  };

  for (const finding of parts.flatMap(({ findings }) => findings)) {
    const {
      kind,
      metric = '',
      cohort: label,
      nodeIds: [node = ''],
    } = finding;
    if (kind === 'missing' || wanted.size >= 2 * MAX_PLOTS) continue;
    const at = cohorts.findIndex(
      (cohort) => cohort.rule.metric === metric && cohort.label === label && cohort.check === finding.check,
    );
    const cohort = cohorts[at];
    if (cohort && finding.move) wanted.set(`drift ${at} ${pathOfFinding(finding)}`, () => driftPlot(cohort, finding));
    else if (cohort) wantCohort(at);
    else if (
      isMetricName(metric) &&
      metrics[metric].unit !== 'bitmask' &&
      (timed.has(node) || metrics[metric].unit !== 'flag')
    )
      wantReading(node, metric, (other) => other.metric === metric);
    else if (timed.has(node))
      for (const vital of VITALS) wantReading(node, vital, (other) => other.nodeIds[0] === node);
  }
  if (judged.findings.length === 0) {
    const [node = ''] = timed.keys();
    for (const vital of VITALS) wantReading(node, vital, () => false);
    for (const at of [...cohorts.keys()].filter((one) => cohorts[one]?.rule.peers === 'level').slice(0, OVERVIEW_PLOTS))
      wantCohort(at);
  }
  const plots: Plot[] = [];
  for (const draw of wanted.values()) if (plots.length < MAX_PLOTS) plots.push(...[draw() ?? []].flat());
  return plots;
}
