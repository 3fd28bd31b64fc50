import { unique } from '../collections.js';
import type { NodeEvent } from '../model/event.js';
import type { Finding } from '../model/finding.js';
import type { Conditions, Fact, Measurement } from '../model/measurement.js';
import type { CheckResult, ResultStatus } from '../model/result.js';
import type { Policy } from '../model/rule.js';
import type { Waiver } from '../model/schemas.js';
import type { Plan } from '../plans/plan.js';
import type { Majority } from '../rules/fact.js';
import type { PeerSummary } from '../rules/measurement.js';
import { describeLooseFloor, measurementsFor } from '../rules/measurement.js';
import type { Votes } from '../rules/vote.js';
import { MINUTE_MS } from '../units.js';

/** Rises when the same evidence could get another verdict. Certificates name the version that judged them. */
export const GATE_VERSION = 1;

/** A value that a check concluded from the results of several nodes. */
export interface NodeConclusion {
  entry: string;
  measurement: Measurement;
}

/** What the rest of the fleet showed, frozen when the wave ended. */
export interface ReferenceSet {
  cohorts: Record<string, PeerSummary>;
  majorities: Record<string, Majority>;
  /** Absent where no check gave digests. */
  votes?: Votes;
}

export interface EvidenceResult extends CheckResult {
  /** The step ran again with other partners, so even its errors may have been a partner's. */
  superseded?: boolean;
}

/** All that a verdict depends on. A certificate holds it whole. */
export interface Evidence {
  node: { id: string; name: string };
  plan: Plan;
  policy: Policy;
  /** Oldest first. The last of each entry decides. */
  results: EvidenceResult[];
  events: NodeEvent[];
  conclusions: NodeConclusion[];
  /** Findings that only the collector could make when the wave ended, such as that another node lists the same GPUs. */
  collectorFindings?: Finding[];
  reference: ReferenceSet;
  waivers: Waiver[];
}

/** The values that decide an entry: those of its last attempt, and its conclusions. */
export function decidingValues({ results, conclusions }: Evidence, entryId: string): Measurement[] {
  const concluded = conclusions.filter(({ entry }) => entry === entryId).map(({ measurement }) => measurement);
  return (results.findLast(({ entry }) => entry === entryId)?.measurements ?? []).concat(concluded);
}

/** A sentence for each kind of value that was held only to a loose floor. */
export function looseFloorsOf(evidence: Evidence): string[] {
  const sentences = evidence.plan.checks.flatMap(({ id, check }) =>
    Object.values(evidence.policy.checks[check] ?? {}).flatMap((rule) =>
      rule.type === 'measurement' && rule.limits.some(({ loose }) => loose)
        ? measurementsFor(rule, decidingValues(evidence, id)).flatMap((one) => describeLooseFloor(rule, one) ?? [])
        : [],
    ),
  );
  return unique(sentences);
}

type Span = [fromMs: number, toMs: number];

const MAX_SPAN_MS = 30 * MINUTE_MS;

/** When the findings showed: the end of each of their steps, and the moment of each one's first event. */
export function spansBehind({ results, events }: Evidence, findings: readonly Finding[]): Span[] {
  const stepIds = new Set(findings.flatMap(({ evidence }) => evidence.stepIds));
  const eventIds = new Set(findings.flatMap(({ evidence }) => evidence.eventIds.slice(0, 1)));
  const steps = results.filter(({ stepId }) => stepIds.has(stepId));
  return [
    ...steps.map(({ startedAtMs, endedAtMs }): Span => [Math.max(startedAtMs, endedAtMs - MAX_SPAN_MS), endedAtMs]),
    ...events.filter(({ id }) => eventIds.has(id)).map(({ atMs }): Span => [atMs, atMs]),
  ];
}

interface KnownKey extends Conditions {
  entry: string;
  kind: string;
  labels: Measurement['labels'];
  key: string;
}

/** By metric. A large wave asks for the same few keys millions of times. */
const knownKeys = new Map<string, KnownKey[]>();
const MAX_KEYS_PER_METRIC = 64;

function labelText(labels: Measurement['labels']): string {
  if (!labels) return '';
  return Object.keys(labels)
    .sort()
    .map((name) => `${name}=${labels[name]}`)
    .join(',');
}

/** Measurements with the same key are comparable. */
export function cohortKey(entry: string, measurement: Measurement): string {
  const {
    metric,
    labels,
    conditions,
    subject: { kind },
  } = measurement;
  const { model, powerLimitWatts, tool, parameters } = conditions;
  const known = knownKeys.get(metric) ?? [];
  for (const one of known) {
    const isAlike = one.labels === labels && one.entry === entry && one.kind === kind && one.model === model;
    if (isAlike && one.powerLimitWatts === powerLimitWatts && one.tool === tool && one.parameters === parameters)
      return one.key;
  }
  const key = [entry, metric, kind, labelText(labels), model, powerLimitWatts, tool, parameters].join('|');
  if (known.length >= MAX_KEYS_PER_METRIC) known.length = 0;
  known.push({ entry, kind, labels, model, powerLimitWatts, tool, parameters, key });
  knownKeys.set(metric, known);
  return key;
}

export function majorityKey(entry: string, { name, cohort }: Fact): string {
  return [entry, name, cohort].join('|');
}

/** Whether a result lets its node pass: it completed, or it is unsupported in an entry that the plan lets be so. */
export function countsAsComplete({ checks }: Plan, entryId: string, status: ResultStatus): boolean {
  const isListed = (): boolean => checks.some(({ id, unsupported }) => id === entryId && unsupported === 'listed');
  return status === 'completed' || (status === 'unsupported' && isListed());
}

/** A result's notes, and those of its problems that no finding reports, each after its entry's id. */
export function remarksOf({ plan }: Evidence, { entry, status, notes, problems }: CheckResult): string[] {
  return [...notes, ...(countsAsComplete(plan, entry, status) ? problems : [])].map((note) => `${entry}: ${note}`);
}
