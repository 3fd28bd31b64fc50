import { listNames } from '../analysis/sentences.js';
import { median, quantile } from '../analysis/statistics.js';
import { checks, gpuSpecOfAny, metrics } from '../catalogue.js';
import type { LoggedRun } from '../checks/descriptor.js';
import { groupBy, sum, unique } from '../collections.js';
import { formatCount, formatValue } from '../format.js';
import type { Measurement } from '../model/measurement.js';
import type { MetricName } from '../model/metrics.js';
import type { MeasurementRule, Policy } from '../model/rule.js';
import { describeThinned, describeUnread } from '../parsing/left-out.js';
import { type NamedRule, rulesOf } from '../rules/context.js';
import { boundsOf, limitFor, measurementsFor } from '../rules/measurement.js';
import { judgeLogEvents, judgeLogStates, type NodeLog } from './log-states.js';
import {
  type GpuListing,
  inputFinding,
  pathOf,
  peerRule,
  type Survey,
  type SurveyCohort,
  type SurveyFinding,
  type SurveyMember,
} from './survey.js';

/** Sizes within this factor of the largest are judged together. */
const SIZE_RANGE = 4;
/** Labels that tell repeats or parts apart, not metrics. */
const FOLDED_LABELS = ['bytes', 'placement', 'link'];

const MAX_REMARKS = 8;

type OfNode = Measurement & { node: string; path: string };

/** Clocks, temperatures and the PCIe generation follow the load, so the rules on telemetry judge them. */
export function peersOf(metric: MetricName): MeasurementRule['peers'] {
  const { unit, better, counter, followsLoad } = metrics[metric];
  if (unit === 'count' && better === 'lower') return counter ? 'count' : undefined;
  const isLevel = ['bytes_per_second', 'operations_per_second', 'flops', 'seconds', 'count'].includes(unit);
  return isLevel && better && !counter && !followsLoad ? 'level' : undefined;
}

function variantOf({ metric, subject, labels = {}, conditions }: Measurement): string {
  const own = Object.entries(labels).flatMap(([name, value]) => (FOLDED_LABELS.includes(name) ? [] : value));
  // The maker's name only lengthens a table's cell.
  return [
    conditions.model?.replace(/^\S+ /, ''),
    metrics[metric].differsBySlot && subject.label,
    ...own,
    conditions.parameters,
  ]
    .filter(Boolean)
    .join(', ');
}

function bytesOf({ labels }: Measurement): number {
  return Number(labels?.bytes ?? 0);
}

/** Rates are judged at the largest sizes that most nodes reached, and latencies at the smallest. */
function atTellingSizes(all: OfNode[], isLatency: boolean): { kept: OfNode[]; largest: number; sizes?: string } {
  const nodesBySize = [...groupBy(all, bytesOf)].map(([bytes, own]) => ({
    bytes,
    nodes: unique(own.map(({ node }) => node)).length,
  }));
  const most = nodesBySize.reduce((count, { nodes }) => Math.max(count, nodes), 0);
  const common = nodesBySize.flatMap(({ bytes, nodes }) => (nodes > most / 2 ? bytes : []));
  const largest = quantile(common, isLatency ? 0 : 1);
  const chosen = common.filter((bytes) => bytes <= largest && bytes >= largest / SIZE_RANGE);
  const reached = new Set(all.filter((one) => bytesOf(one) === largest).map(({ node }) => node));
  const ends = unique([quantile(chosen, 0), largest].map((bytes) => formatValue(bytes, 'bytes')));
  const kept = all.filter((one) => reached.has(one.node) && chosen.includes(bytesOf(one)));
  return { kept, largest, sizes: largest > 0 ? ends.join(' to ') : undefined };
}

function toMembers(measurements: OfNode[]): SurveyMember[] {
  const byPart = groupBy(measurements, ({ node, subject, labels }) => `${pathOf(node, subject)}/${labels?.link}`);
  return [...byPart.values()].map((own) => {
    const [{ node, path, metric, subject: part, labels: { link } = {}, conditions }] = own as [OfNode];
    const subject =
      link === undefined
        ? part
        : { ...part, id: `${part.id}/${link}`, label: `${part.label} link ${link}`, slot: `${part.slot}/${link}` };
    return {
      node: { id: node, name: node },
      measurement: { metric, subject, value: median(own.map(({ value }) => value)), conditions },
      place: { groups: { node }, traits: { slot: part.slot, 'tool version': conditions.toolVersion } },
      path,
    };
  });
}

/** The rule of the check whose run the logs resemble, with the highest minimum that it sets for them. */
function checksRule(policy: Policy, run: Omit<LoggedRun, 'spec'>): NamedRule<MeasurementRule> | undefined {
  const { example } = run;
  const spec = gpuSpecOfAny({ name: example.conditions.model });
  let found: NamedRule<MeasurementRule> | undefined;
  for (const { check, name, rule } of spec ? rulesOf(policy) : []) {
    const asMeasured = spec && checks.get(check)?.fromLog?.({ ...run, spec });
    if (!asMeasured || rule.type !== 'measurement' || rule.effect !== 'fail') continue;
    const measurement = { ...example, conditions: { ...example.conditions, model: spec.id }, ...asMeasured };
    const { min = 0 } = measurementsFor(rule, [measurement]).length > 0 ? boundsOf(rule, measurement) : {};
    const { derived } = limitFor(rule, measurement) ?? {};
    if (min > (found?.rule.limits[0]?.min ?? 0))
      found = { check, name, rule: { ...rule, limits: [{ min, derived }], peers: 'level' } };
  }
  return found;
}

/** One cohort for each metric, tool and variant of a run, with a value for each part. */
export function toCohorts(all: OfNode[], policy: Policy, notes: string[] = []): SurveyCohort[] {
  const cohorts: SurveyCohort[] = [];
  const compared = all.filter(({ metric }) => peersOf(metric));
  for (const own of groupBy(compared, (one) => `${one.metric} ${one.conditions.tool} ${variantOf(one)}`).values()) {
    const [example] = own as [OfNode];
    const metric = metrics[example.metric];
    const { kept, largest, sizes } = atTellingSizes(own, metric.unit === 'seconds');
    if (largest < (metric.smallestLoadingBytes ?? 0)) {
      const ends = `Most ${example.conditions.tool} runs end at ${formatValue(largest, 'bytes')}`;
      notes.push(`${ends}, too small to load the links: run them up to 8 GiB.`);
    }
    const gpuCount = unique(own.flatMap(({ subject }) => subject.slot?.split('>') ?? [])).length;
    const members = toMembers(kept);
    cohorts.push({
      ...(checksRule(policy, { example, largestBytes: largest, gpuCount }) ??
        peerRule(example.metric, peersOf(example.metric) ?? 'level')),
      entry: example.conditions.tool,
      metric,
      label: [variantOf(example), sizes].filter(Boolean).join(', ') || undefined,
      readMembers: () => members,
    });
  }
  return cohorts;
}

/** What the tool itself says went wrong, and the events that the rules make findings of. */
function judgeLog(policy: Policy, log: NodeLog): SurveyFinding[] {
  const { node, path, format, status, problems } = log;
  const source = { entry: format, evidence: { stepIds: [path], eventIds: [] } };
  const findings: SurveyFinding[] = judgeLogEvents(policy, log).map((finding) => ({ ...finding, ...source }));
  if (status === 'ok') return findings;
  const what = status === 'fault' ? `${format} reports a fault` : `${format ?? 'the log'} is incomplete`;
  const causes = listNames(
    problems.map((problem) => problem.replace(/\.$/, '')),
    3,
  );
  const asFault = {
    kind: 'event',
    effect: 'fail',
    action: 'Measure it again to confirm it, with a wave or with `airworthy check` on the node.',
  } as const;
  const parts = status === 'fault' ? { ...source, ...asFault } : source;
  return [...findings, inputFinding(node, format ?? 'logs', `${node}: ${what}: ${causes} (${path}).`, parts)];
}

/** A node whose logs are whole may still lack what most others have: a test, a size or a GPU. */
function findGaps(cohorts: SurveyCohort[], nodes: string[], excused: Set<string>): SurveyFinding[] {
  const gaps: { node: string; metric: string; gap: string }[] = [];
  for (const [metric, own] of groupBy(cohorts, ({ rule }) => rule.metric)) {
    const title = own[0]?.metric.title;
    const counts = own.map(({ readMembers }) => groupBy(readMembers(), ({ node }) => node.id));
    for (const byNode of counts) {
      const usual = Math.floor(median([...byNode.values()].map(({ length }) => length)));
      for (const [node, { length }] of byNode)
        if (length < usual)
          gaps.push({
            node,
            metric,
            gap: `${formatCount(length, 'value')} of ${title}, where most nodes have ${usual}`,
          });
    }
    const absent = nodes.filter((node) => !counts.some((byNode) => byNode.has(node)));
    if (absent.length < nodes.length / 2)
      for (const node of absent) gaps.push({ node, metric, gap: `no ${title} like that of most nodes` });
  }
  return [
    ...groupBy(
      gaps.filter(({ node }) => !excused.has(node)),
      ({ node }) => node,
    ),
  ].map(([node, own]) => {
    const message = `${node} has ${unique(own.map(({ gap }) => gap))
      .slice(0, 3)
      .join('; ')}.`;
    return inputFinding(node, 'logs', message, { metric: own[0]?.metric });
  });
}

/** Of a tool that does not describe its GPUs, at least their number is known. */
function listingOf({ node, path, knownGpus, measurements }: NodeLog): GpuListing {
  const slots = knownGpus
    ? []
    : unique(measurements.flatMap(({ subject }) => (subject.kind === 'gpu' ? subject.slot : [])));
  return { node, path, gpus: knownGpus ?? slots.map((slot) => ({ index: Number(slot) })) };
}

/** What tools that ended well still found worth saying. A fleet's nodes mostly say the same. */
function describeRemarks(logs: NodeLog[]): string[] {
  const said = logs.flatMap(({ node, format, status, problems }) =>
    status === 'ok' ? problems.map((problem) => ({ node, what: `${format}: ${problem.replace(/\.$/, '')}` })) : [],
  );
  const alike = [...groupBy(said, ({ what }) => what)];
  const notes = alike
    .slice(0, MAX_REMARKS)
    .map(([what, own]) => `${listNames(unique(own.map(({ node }) => node)), 3)}, ${what}.`);
  const more = alike.length - notes.length;
  return more > 0 ? [...notes, `The tools make ${formatCount(more, 'more remark')}, which \`parse\` lists.`] : notes;
}

export function surveyLogs(logs: NodeLog[], skipped: string[], policy: Policy): Survey {
  const nodes = unique(logs.map(({ node }) => node));
  const formats = unique(logs.flatMap(({ format }) => format ?? []));
  const logCount = formatCount(unique(logs.map(({ path }) => path)).length, 'log');
  const tools = formats.length > 0 ? ` (${formats.join(', ')})` : '';
  const leftOut = logs.flatMap(({ path, leftOut }) => (leftOut ? { file: path, ...leftOut } : []));
  const notes = describeThinned(sum(leftOut.map(({ thinnedValues }) => thinnedValues)));
  notes.push(...describeRemarks(logs));
  const measured = logs.flatMap(({ node, path, measurements }) => measurements.map((one) => ({ ...one, node, path })));
  const cohorts = toCohorts(measured, policy, notes);
  const limited = new Set(cohorts.filter(({ rule }) => rule.limits.length > 0).map(({ rule }) => rule.metric));
  const titles = cohorts
    .filter(({ rule }) => rule.limits.length === 0 && rule.peers === 'level')
    .map(({ rule, metric: { title }, label }) => (limited.has(rule.metric) ? `${title} (${label})` : title));
  if (titles.length > 0)
    notes.push(
      `No limit fits these, so a fleet that is evenly slow in them has no finding: ${unique(titles).join('; ')}.`,
    );
  const ofLogs = logs.flatMap((log) => judgeLog(policy, log));
  const { findings: ofStates, hasStates, recordings } = judgeLogStates(policy, logs);
  const gaps = findGaps(cohorts, nodes, new Set(logs.filter(({ status }) => status !== 'ok').map(({ node }) => node)));
  return {
    cohorts,
    findings: [...ofLogs, ...ofStates, ...gaps],
    hasStates,
    notes: unique(notes),
    scope: logs.length > 0 ? [`${logCount} of ${formatCount(nodes.length, 'node')}${tools}`] : [],
    unread: [
      ...leftOut.flatMap((one) => describeUnread(one).map((what) => ({ file: one.file, what }))),
      ...skipped.map((file) => ({ file, what: "no table, and no known tool's output" })),
    ],
    listings: logs.map(listingOf),
    recordings,
  };
}
