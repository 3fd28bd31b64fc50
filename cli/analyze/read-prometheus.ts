import { inTurns } from '../../collector/in-turns.js';
import { type ExportedNode, STALE_MS } from '../../collector/sources/prometheus/exported-fleet.js';
import { type Episode, History, metricsOf, type PastXid } from '../../collector/sources/prometheus/history.js';
import { PageQueries } from '../../collector/sources/prometheus/page-queries.js';
import type { PrometheusSettings } from '../../collector/sources/prometheus/settings.js';
import { listNames } from '../../shared/analysis/sentences.js';
import { compareNames, groupBy, sum, unique } from '../../shared/collections.js';
import { AirworthyError } from '../../shared/errors.js';
import { formatCount, formatDuration, formatTime } from '../../shared/format.js';
import { findingKey } from '../../shared/model/finding.js';
import type { Policy } from '../../shared/model/rule.js';
import { FLEET } from '../../shared/model/subject.js';
import { telemetryRulesOf } from '../../shared/rules/telemetry/layout.js';
import { judgeLogEvents } from '../../shared/survey/log-states.js';
import { inputFinding, mergeSurveys, type Survey, type SurveyFinding } from '../../shared/survey/survey.js';
import { systemClock } from '../../shared/time/clock.js';
import { dcgmSeries } from '../../subsystems/nvidia/tools/dcgm-fields.js';
import { ProgressLine } from '../terminal.js';
import { findShortNodes, listRules } from './judge-readings.js';
import { PlottedMeans } from './plotted-means.js';

const CHECK = 'observability.telemetry';
const MAX_NAMED = 5;

export interface Period {
  sinceMs: number;
  /** Absent for the present. */
  untilMs?: number;
}

interface ReadHistory {
  history: History;
  queries: PageQueries;
  means?: PlottedMeans;
  fromMs: number;
  toMs: number;
  stepMs: number;
  nowMs: number;
}

/** One finding for each subject and rule, however often it came back. */
function findingsOf(episodes: Episode[]): SurveyFinding[] {
  return [...groupBy(episodes, ({ finding, node }) => findingKey(finding, node.name)).values()].map((own) => {
    const [{ fromMs }, { finding, node, toMs }] = [own[0] as Episode, own.at(-1) as Episode];
    const when = fromMs === toMs ? `at ${formatTime(toMs)}` : `from ${formatTime(fromMs)} to ${formatTime(toMs)}`;
    const message = `${finding.message} Seen ${own.length > 1 ? `${own.length} times ` : ''}${when}.`;
    return { ...finding, message, nodeIds: [node.name] };
  });
}

function judgeXids(policy: Policy, xids: PastXid[]): SurveyFinding[] {
  const alike = groupBy(xids, ({ node, event }) => `${node.name} ${event.subject.id} ${event.code}`);
  return [...alike.values()].flatMap((own) => {
    const [{ node, event: first }, { event: last }] = [own[0] as PastXid, own.at(-1) as PastXid];
    const events = own.map(({ event }) => ({ ...event, message: `Xid ${event.code}` }));
    const log = { node: node.name, path: '', status: 'ok' as const, problems: [], measurements: [], events };
    const since = `${first.details?.undated ? 'at or before' : 'at'} ${formatTime(first.atMs)}`;
    const when = first === last ? `It came ${since}.` : `It first came ${since}, and last at ${formatTime(last.atMs)}.`;
    return judgeLogEvents(policy, log).map((finding) => ({ ...finding, message: `${finding.message} ${when}` }));
  });
}

/**
 * Reports nodes that could not be judged. If all of a node's GPUs stop together, that is missing evidence and no GPU's
 * fault.
 */
function findUnknown({ fleet, span }: History, nowMs: number | undefined, stepMs: number): SurveyFinding[] {
  const { toMs = 0 } = span ?? {};
  const silent = fleet.nodes
    .filter(({ name, readAtMs }) => toMs - readAtMs > STALE_MS + stepMs && !fleet.problems.has(name))
    .map(({ name, readAtMs }) => {
      const what = readAtMs > 0 ? `its readings end at ${formatTime(readAtMs)}` : 'it has no readings';
      const action = 'See whether the node is up, and its dcgm-exporter runs.';
      return inputFinding(name, CHECK, `${name}: ${what}, while those of other nodes go on.`, {
        rule: 'silent',
        action,
      });
    });
  const unjudged = [...fleet.problems].map(([name, problem]) => {
    const action = 'Choose one cluster with --selector, or name the label with --node-label.';
    return inputFinding(name, CHECK, `Not judged: ${problem}.`, { action, ...(name === '' && { subject: FLEET }) });
  });
  if (nowMs === undefined || nowMs - toMs <= STALE_MS + stepMs) return [...silent, ...unjudged];
  const action = 'See whether Prometheus still scrapes dcgm-exporter, or give --until.';
  const ended = inputFinding('', CHECK, `All readings end at ${formatTime(toMs)}.`, { subject: FLEET, action });
  return [...silent, ...unjudged, { ...ended, rule: 'silent', nodeIds: [] }];
}

function describeGaps({ silences, span }: History, fromMs: number, toMs: number, stepMs: number): string[] {
  const ends = [
    { fromMs, toMs: span?.fromMs ?? toMs },
    { fromMs: span?.toMs ?? toMs, toMs },
  ].filter((end) => end.toMs - end.fromMs > STALE_MS + stepMs);
  const ofAll = [...ends, ...silences.filter(({ node }) => !node)].sort((left, right) => left.fromMs - right.fromMs);
  const times = ofAll.map((gap) => `from ${formatTime(gap.fromMs)} to ${formatTime(gap.toMs)}`);
  const ofNodes = [...groupBy(silences, ({ node }) => node?.name)]
    .flatMap(([name, own]) => (name ? { name, ms: sum(own.map((gap) => gap.toMs - gap.fromMs)) } : []))
    .sort((left, right) => right.ms - left.ms)
    .map(({ name, ms }) => `${name} (${formatDuration(ms / 1000)})`);
  return [
    ...(times.length > 0 ? [`No node has readings ${listNames(times, MAX_NAMED)}.`] : []),
    ...(ofNodes.length > 0 ? [`These nodes or their exporters were away: ${listNames(ofNodes, MAX_NAMED)}.`] : []),
  ];
}

function describeIdleRules(history: History, found: ReadonlySet<string>): string[] {
  const unread = history.rules.filter((rule) => !history.hasSeriesFor(rule));
  const idle = history.rules.filter((rule) => history.hasSeriesFor(rule) && !history.applied.has(rule));
  const wanted = new Set(unread.flatMap(metricsOf));
  const lacking = [...dcgmSeries].filter(([, { metric }]) => metric && wanted.has(metric));
  const names = unique(
    lacking.map(
      ([
        ,
        {
          names: [name],
        },
      ]) => `DCGM_FI_${name}`,
    ),
  );
  const hasXids = [...found].some((name) => !dcgmSeries.get(name)?.metric);
  return [
    unread.length > 0 && `These rules had no series to read: ${listRules(unread)}.`,
    names.length > 0 && `For more of them, add to dcgm-exporter's counters: ${names.join(', ')}.`,
    !hasXids && 'gpu.xid had no series to read. DCGM_FI_DEV_XID_ERRORS is not exported, or no GPU has had an Xid.',
    idle.length > 0 && `These rules could not be applied, because load or peers are missing: ${listRules(idle)}.`,
  ].filter((note) => note !== false);
}

const listingOf = ({ name, gpus }: ExportedNode) => ({
  node: name,
  path: '',
  gpus: gpus.map(({ uuid, index, pciAddress, name: model }) => ({
    index,
    pciAddress,
    model,
    uuid: uuid.startsWith(`${name}/`) ? undefined : uuid,
  })),
});

/** Gives dcgm-exporter's history to the rules that watch live nodes. `isPlotted` keeps what a page's plots need. */
export async function readHistory(
  settings: PrometheusSettings,
  { sinceMs, untilMs }: Period,
  policy: Policy,
  { isPlotted = false, sameEpisodeMs }: { isPlotted?: boolean; sameEpisodeMs?: number },
): Promise<ReadHistory> {
  const [stepMs, nowMs] = [Math.round(settings.step * 1000), systemClock.nowMs()];
  const endMs = Math.min(untilMs ?? nowMs, nowMs);
  if (sinceMs > endMs) throw new AirworthyError('invalid-input', '--since must be before --until, and in the past');
  const [fromMs, toMs] = [Math.max(0, Math.ceil(sinceMs / stepMs) - 1) * stepMs, Math.ceil(endMs / stepMs) * stepMs];
  // The first step gives no length of time, and the last may have no sample yet.
  const spanSeconds = Math.max(0, toMs - fromMs - 2 * stepMs) / 1000;
  const history = new History(telemetryRulesOf(policy), stepMs, spanSeconds, sameEpisodeMs);
  const stopping = new AbortController();
  const queries = new PageQueries(settings, stopping.signal, history.needs);
  const means = isPlotted ? new PlottedMeans(toMs, stepMs) : undefined;
  const progress = new ProgressLine();
  const startedMs = systemClock.monotonicMs();
  let firstMs: number | undefined;
  try {
    progress.update(`Reading ${queries.client.name}`);
    for await (const page of queries.pages(fromMs, toMs)) {
      await inTurns(systemClock, history.take(page, means?.add));
      firstMs ??= page.fromMs;
      const share = (page.fromMs + page.steps * stepMs - firstMs) / (toMs - firstMs);
      const leftSeconds = (((systemClock.monotonicMs() - startedMs) / 1000) * (1 - share)) / share;
      const percent = Math.floor(share * 10) * 10;
      if (percent > 0 && percent < 100)
        progress.update(`Read ${percent}%`, `about ${formatDuration(Math.ceil(leftSeconds))} left`);
    }
  } finally {
    progress.clear();
    stopping.abort();
  }
  history.finish();

  const { span, fleet } = history;
  const [problem] = fleet.problems.values();
  if (!span && problem) throw new AirworthyError('invalid-input', `${problem}: give --selector or --node-label`);
  if (!span && history.xids.length === 0)
    throw queries.nothingFound(`from ${formatTime(sinceMs)} to ${formatTime(endMs)}`);
  return { history, queries, means, fromMs, toMs, stepMs, nowMs };
}

export async function readPrometheus(
  settings: PrometheusSettings,
  period: Period,
  policy: Policy,
  isPlotted: boolean,
): Promise<{ survey: Required<Survey>; files: string[] }> {
  const { history, queries, means, fromMs, toMs, stepMs, nowMs } = await readHistory(settings, period, policy, {
    isPlotted,
  });
  const { span, fleet } = history;
  const nodes = fleet.nodes.sort((left, right) => compareNames(left.name, right.name));
  const gpus = formatCount(sum(nodes.map((node) => node.gpus.length)), 'GPU');
  const gapsMs = sum(history.silences.map((gap) => (gap.node ? 0 : gap.toMs - gap.fromMs)));
  const readMs = (span ? span.toMs - span.fromMs : 0) - gapsMs;
  const length = formatDuration(Math.max(readMs, stepMs) / 1000);
  const isBrief = readMs < Math.min(STALE_MS, toMs - fromMs - 2 * stepMs);
  const survey: Survey = {
    cohorts: [],
    findings: [
      ...judgeXids(policy, history.xids),
      ...findingsOf(history.episodes),
      ...findShortNodes(nodes.map((node) => ({ node: node.name, gpus: node.gpus }))),
      ...findUnknown(history, period.untilMs === undefined ? nowMs : undefined, stepMs),
    ],
    // Readings that no limit applies to, or that are too few for a fault to have lasted, do not show health.
    hasStates: !isBrief && [...history.applied].some(({ reading }) => !reading.absent),
    notes: [...describeGaps(history, fromMs, toMs, stepMs), ...describeIdleRules(history, queries.found)],
    scope: [`up to ${length} of telemetry of ${gpus} in ${formatCount(nodes.length, 'node')}`],
    listings: nodes.map(listingOf),
    recordings: means?.recordings(),
  };
  return { survey: mergeSurveys([survey]), files: [queries.client.name] };
}
