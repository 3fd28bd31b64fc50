import { analyzeCohort } from '../analysis/cohort.js';
import { summarizeCounts } from '../analysis/counts.js';
import { type Direction, shortfallOf, smallestShortfall, worsen } from '../analysis/direction.js';
import type { Attributes, MovedGroup } from '../analysis/groups.js';
import { type LevelOptions, type LevelSummary, MIN_PEERS, summarizeLevels } from '../analysis/levels.js';
import { findStrays } from '../analysis/populations.js';
import { groupSentence, peerSentence, spreadSentence } from '../analysis/sentences.js';
import { adjustForSlot, findSlotOffsets } from '../analysis/slots.js';
import { median, robustSpread } from '../analysis/statistics.js';
import type { Finding } from '../model/finding.js';
import type { Measurement } from '../model/measurement.js';
import type { MetricDefinition } from '../model/metrics.js';
import type { Margin, MeasurementRule } from '../model/rule.js';
import { describeSubject, domainSubject, FLEET, nodeSubject, nounOf } from '../model/subject.js';
import { findingOf, type NamedRule, type NodeName } from './context.js';
import { countOf, type PeerSummary } from './measurement.js';

/** A node's GPUs are held against each other only where it has this many. */
export const MIN_SIBLINGS = 4;

export interface Observation<Node extends NodeName = NodeName> {
  node: Node;
  measurement: Measurement;
}

/** Comparable values under one rule: those of a wave's entry, a table's column, or a window of telemetry. */
export interface Cohort<Member extends Observation = Observation> extends NamedRule<MeasurementRule> {
  entry?: string;
  metric: MetricDefinition;
  members: Member[];
  /** What the members are, in the singular, where their subjects do not say. */
  noun?: string;
}

/** A value that only serves as a peer. */
export interface PeerValue extends Pick<Measurement, 'value' | 'observedSeconds'> {
  subjectId: string;
  slot?: string;
}

/** A finding about a cohort, or about those of its members that moved together. */
export interface CohortFinding<Member = Observation> {
  finding: Finding;
  members: Member[];
  /** What the group shares, or what explains a spread. */
  attribute?: string;
}

/** What a member shares with others: `groups` such as its rack, and `traits` such as its firmware. */
export type Describe<Member> = (member: Member) => { groups: Attributes; traits?: Attributes };

function levelOptionsOf({ metric, rule }: Cohort, falseAlarmBudget: number): LevelOptions {
  const { better = 'higher', smallestEffect, smallestDifference } = metric;
  return { better, falseAlarmBudget, ...(toEffect(rule.peerMargin) ?? { smallestEffect, smallestDifference }) };
}

function toEffect(margin: Margin | undefined): Omit<Direction, 'better'> | undefined {
  return margin && { smallestEffect: margin.share, smallestDifference: margin.difference };
}

export function summarizeCohort(cohort: Cohort, budget: number, borrowed: readonly PeerValue[] = []): PeerSummary {
  const { rule, metric, members } = cohort;
  const values = [
    ...members.map(({ measurement: { value, observedSeconds, subject } }) => ({
      value,
      observedSeconds,
      slot: subject.slot,
    })),
    ...borrowed,
  ];
  if (rule.peers === 'count')
    return { peers: 'count', summary: summarizeCounts(values.map(countOf), { falseAlarmBudget: budget }) };
  const isLoneNode = members.every(({ node }) => node.id === members[0]?.node.id);
  if (values.length < MIN_PEERS && isLoneNode && rule.siblingMargin) return summarizeSiblings(cohort);
  const slotOffsets = metric.unit === 'celsius' ? findSlotOffsets(values) : undefined;
  const adjusted = values.map((value) => adjustForSlot(slotOffsets ?? {}, value));
  const summary = summarizeLevels(adjusted, levelOptionsOf(cohort, budget));
  return { peers: 'level', summary, ...(slotOffsets && { slotOffsets }) };
}

/**
 * For the GPUs of one node. They are too few for statistics, and a healthy node has a warm and a cool group. So a GPU
 * stands out only by a gap to the worst of the rest. Up to a quarter of them may lie beyond that gap.
 */
export function summarizeSiblings({ metric, rule, members }: Cohort): PeerSummary {
  const { better = 'higher' } = metric;
  const values = members.map(({ measurement }) => measurement.value).sort((a, b) => shortfallOf(better, b, a));
  const summary: LevelSummary = { better, size: values.length, median: median(values), scale: robustSpread(values) };
  const margin = smallestShortfall({ better, ...toEffect(rule.siblingMargin) }, summary.median);
  for (let count = 1; count <= values.length / MIN_SIBLINGS; count++) {
    const cutoff = worsen(better, values[count] as number, margin);
    if (count === 1 || shortfallOf(better, values[count - 1] as number, cutoff) > 0) summary.cutoff = cutoff;
  }
  return { peers: 'level', summary };
}

/** Whether all lie within the margin of each other, so that none can stand out. It costs far less than a summary. */
export function areCloseSiblings({ metric, rule, members }: Cohort): boolean {
  let [least, most] = [Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY];
  for (const { measurement } of members) {
    least = Math.min(least, measurement.value);
    most = Math.max(most, measurement.value);
  }
  const direction = { better: metric.better ?? 'higher', ...toEffect(rule.siblingMargin) };
  return least > 0 && most - least < smallestShortfall(direction, least);
}

const SHARED_PARTS: Record<string, string> = {
  node: "the node's board, cooling and settings",
  rack: "the rack's cooling and power feed",
  switch: "the switch's uplinks, firmware and counters",
};

/** The finding about a group that moved as one. `describe` is given the group's name, and words what it shows. */
export function groupFinding<Member extends Observation>(
  cohort: Cohort<Member>,
  group: MovedGroup,
  describe: (name: string, noun: string) => string,
): CohortFinding<Member> {
  const { attribute, name } = group;
  const members = group.members.map((index) => cohort.members[index] as Member);
  const [{ node, measurement }] = members as [Member];
  const subject = attribute === 'node' ? nodeSubject(name) : domainSubject(attribute, name);
  const shared = Object.hasOwn(SHARED_PARTS, attribute) ? `: ${SHARED_PARTS[attribute]}` : '';
  const finding = findingOf(cohort, {
    kind: 'group',
    effect: 'advise',
    subject,
    metric: cohort.rule.metric,
    value: group.median,
    reference: group.reference,
    message: describe(
      subject.label || (node.id === name ? node.name : `node ${name}`),
      cohort.noun ?? nounOf(measurement.subject),
    ),
    action: `Look at what they share first${shared}.`,
    remedy: 'inspect',
  });
  return { finding, members, attribute };
}

/** Nothing says for certain which population a part belongs to, so its distance from one is only advice. */
function judgeStrays<Member extends Observation>(
  cohort: Cohort<Member>,
  values: number[],
  summary: LevelSummary,
  budget: number,
): CohortFinding<Member>[] {
  return findStrays(values, summary, levelOptionsOf(cohort, budget)).map(({ index, population }) => {
    const member = cohort.members[index] as Member;
    const { subject, value } = member.measurement;
    const slotOffset = value - (values[index] as number);
    const name = describeSubject(member.node.name, subject);
    const sentence = peerSentence(name, cohort.metric, value, population, slotOffset);
    const finding = findingOf(cohort, {
      kind: 'peer',
      effect: 'advise',
      subject,
      metric: cohort.rule.metric,
      value,
      reference: population.median + slotOffset,
      message: `${sentence} The fleet has several populations, and it fits none.`,
      action: 'Check its model and settings. If they are those of these peers, retest it.',
      remedy: 'retest',
    });
    return { finding, members: [member] };
  });
}

/** Advice on groups that moved as one, on a cohort with a long tail or a split, and on outliers of its populations. */
export function judgeShape<Member extends Observation>(
  cohort: Cohort<Member>,
  peers: PeerSummary | undefined,
  budget: number,
  describe: Describe<Member>,
): CohortFinding<Member>[] {
  if (peers?.peers !== 'level') return [];
  const { metric, members } = cohort;
  const { slotOffsets } = peers;
  const described = members.map((member) => {
    const { value, subject } = member.measurement;
    const { groups, traits } = describe(member);
    return { value: adjustForSlot(slotOffsets ?? {}, { value, slot: subject.slot }), groups, traits };
  });
  const { summary, groups, spread } = analyzeCohort(described, levelOptionsOf(cohort, budget));
  const findings = groups.map((group) =>
    groupFinding(cohort, group, (name, noun) => groupSentence(name, metric, group, noun)),
  );
  // Until a fleet is large enough to show its slots' offsets, its warm and cool slots look like two populations.
  const mixesSlots =
    slotOffsets &&
    members.some(({ measurement: { subject } }) => subject.slot !== undefined && !(subject.slot in slotOffsets));
  if (mixesSlots) return findings;
  const values = described.map(({ value }) => value);
  for (const stray of judgeStrays(cohort, values, summary, budget)) findings.push(stray);
  if (!spread || !summary.spread) return findings;
  const finding = findingOf(cohort, {
    kind: 'spread',
    effect: 'advise',
    subject: FLEET,
    metric: cohort.rule.metric,
    value: summary.spread.median,
    reference: summary.spread.reference,
    message: spreadSentence(metric, summary.spread, summary.size, spread.cause),
    action: 'Look for what the slower ones share before replacing any part.',
    remedy: 'inspect',
  });
  return [...findings, { finding, members: [], attribute: spread.cause?.attribute }];
}

/** Whether a cohort was large enough for its members to be held against it. */
export function isCompared(peers: PeerSummary | undefined): boolean {
  if (!peers) return false;
  return peers.summary.size >= MIN_PEERS || (peers.peers === 'level' && peers.summary.cutoff !== undefined);
}
