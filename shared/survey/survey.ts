// A survey is what `analyze` and `import` make of a table or of logs: cohorts for the rules, with no wave behind them.

import type { TimedValue } from '../analysis/drift/history.js';
import type { Attributes } from '../analysis/groups.js';
import { groupBy, unique } from '../collections.js';
import { formatCount } from '../format.js';
import type { PlacedFinding } from '../model/finding.js';
import type { MeasurementRule } from '../model/rule.js';
import type { Recording } from '../model/sample.js';
import { FLEET, isShared, nodeSubject, type Subject } from '../model/subject.js';
import type { ParsedGpu } from '../parsing/tool-format.js';
import type { NamedRule } from '../rules/context.js';
import type { DriftFinding } from '../rules/drift.js';
import type { Cohort, Observation } from '../rules/peers.js';

export interface SurveyMember extends Observation {
  /** What it shares with others. */
  place: { groups: Attributes; traits?: Attributes };
  /** Its values over time, oldest first. */
  rows?: TimedValue[];
  /** The log that it was read from. */
  path?: string;
}

export interface SurveyCohort extends Omit<Cohort<SurveyMember>, 'members'> {
  /** A large table's members are made for one cohort at a time. */
  readMembers(): SurveyMember[];
  /** Its values are counts over time, which are compared as rates an hour. */
  isPerHour?: boolean;
  /** What sets it apart from the metric's other cohorts. */
  label?: string;
}

export interface SurveyFinding extends PlacedFinding {
  cohort?: string;
  /** Of a `group` finding: what the group shares, and its members' paths. Of a `spread`: what explains it. */
  attribute?: string;
  paths?: string[];
  gpu?: ParsedGpu;
  move?: DriftFinding<SurveyMember>['move'];
}

/** Input that no rule has seen, and of which the lack of findings says nothing. */
export interface Unread {
  file: string;
  /** As it reads behind the file's name and a colon: "the columns fan_pct, phase". */
  what: string;
}

/** What one file says of which GPU of a node is which. */
export interface GpuListing {
  node: string;
  path: string;
  gpus: ParsedGpu[];
}

/** What a reader of tables or logs hands over. A node's name stands for its id. */
export interface Survey {
  cohorts: SurveyCohort[];
  /** What the rules on states and events found, and what the reading itself did. */
  findings: SurveyFinding[];
  /** Whether a rule on states had anything to judge. */
  hasStates?: boolean;
  /** What was guessed, left out or not compared. */
  notes: string[];
  /** What was read, in a few words: "8 logs of 8 nodes". */
  scope?: string[];
  unread?: Unread[];
  listings?: GpuListing[];
  /** What the rules on telemetry were given. */
  recordings?: Recording[];
}

export function mergeSurveys(surveys: readonly Survey[]): Required<Survey> {
  return {
    cohorts: surveys.flatMap(({ cohorts }) => cohorts),
    findings: surveys.flatMap(({ findings }) => findings),
    hasStates: surveys.some(({ hasStates }) => hasStates),
    notes: unique(surveys.flatMap(({ notes }) => notes)),
    scope: surveys.flatMap(({ scope = [] }) => scope),
    unread: surveys.flatMap(({ unread = [] }) => unread),
    listings: surveys.flatMap(({ listings = [] }) => listings),
    recordings: surveys.flatMap(({ recordings = [] }) => recordings),
  };
}

/** The rule for a metric that the policy has no rule on: it is only held against its peers. */
export function peerRule(metric: string, peers: 'level' | 'count'): NamedRule<MeasurementRule> {
  const action = 'Measure it again to confirm it, with a wave or with `airworthy check` on the node.';
  const rule = { type: 'measurement', subject: 'node', optional: true, error: false } as const;
  return {
    check: metric,
    name: metric,
    rule: { ...rule, limits: [], metric, peers, effect: 'fail', action, remedy: 'retest' },
  };
}

/** A finding about the input itself, which is that a result is missing unless `parts` says otherwise. */
export function inputFinding(
  node: string,
  check: string,
  message: string,
  parts: Partial<SurveyFinding> = {},
): SurveyFinding {
  return {
    kind: 'missing',
    effect: 'incomplete',
    check,
    rule: 'log',
    subject: nodeSubject(node),
    message,
    action: 'Run the tool again on this node.',
    remedy: 'retest',
    evidence: { stepIds: [], eventIds: [] },
    nodeIds: [node],
    ...parts,
  };
}

/** How `analyze` names a subject: `gpu07`, `gpu07/4`, or a group by its name. */
export function pathOf(nodeName: string, subject: Subject): string {
  if (isShared(subject)) return subject.id === FLEET.id ? 'fleet' : subject.id.slice(subject.id.indexOf('/') + 1);
  return subject.label && subject.slot !== undefined ? `${nodeName}/${subject.slot.replace('>', '/')}` : nodeName;
}

/** A finding's `nodeIds` are names here. */
export function pathOfFinding({ kind, subject, nodeIds, move }: SurveyFinding): string {
  // In a table, the `nodeIds` of a node that moved as one are its GPUs.
  if (kind === 'group' && subject.kind === 'node') return subject.id;
  return (subject.id === FLEET.id && move?.change?.to) || pathOf(nodeIds[0] ?? '', subject);
}

/** A fleet's files are mostly alike, and are described once. */
export function describeFiles(said: readonly { file: string; what: string }[]): string[] {
  return [...groupBy(said, ({ what }) => what)].map(([what, alike]) => {
    const files = unique(alike.map(({ file }) => file));
    const names = files.length > 3 ? `${files[0]} and ${formatCount(files.length - 1, 'more file')}` : files.join(', ');
    return `${names}: ${what.replace(/\.?$/, '.')}`;
  });
}

export function pathOfMember({ node, measurement }: Observation): string {
  return pathOf(node.name, measurement.subject);
}
