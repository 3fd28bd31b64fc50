import { checks } from '../catalogue.js';
import { hazardFinder } from '../causes.js';
import { groupBy, unique } from '../collections.js';
import { formatCount } from '../format.js';
import { COMPLETION_RULE } from '../gate/judge-entry.js';
import type { Finding, PlacedFinding } from '../model/finding.js';
import { SWITCH_TRAY_ACTION, switchTraysOf } from '../model/nvlink-domain.js';
import type { Domain, WaveNode } from '../model/site.js';
import type { Subject } from '../model/subject.js';
import { FLEET, isShared, sharedSubject } from '../model/subject.js';
import type { Sliced } from '../sliced.js';
import { shapeFindings } from './cohorts.js';
import type { JudgedNode, WaveEvidence } from './wave-evidence.js';

const MIN_NODES_FOR_COMMON_CAUSE = 4;
const NEARLY_ALL = 0.9;
const MIN_SHARE_OF_RACK = 0.75;

export function isNearlyAll(count: number, size: number): boolean {
  return count >= MIN_NODES_FOR_COMMON_CAUSE && count >= size * NEARLY_ALL;
}

function nodesOf(findings: readonly PlacedFinding[]): string[] {
  return unique(findings.flatMap(({ nodeIds }) => nodeIds));
}

function commonFinding(
  alike: PlacedFinding[],
  subject: Subject,
  summary: string,
  parts: Partial<Finding>,
): PlacedFinding {
  const [{ effect, rule, check, entry, metric, evidence, action, remedy, message: example }] = alike as [PlacedFinding];
  const message = `${summary} For example, ${example}`;
  const nodeIds = nodesOf(alike);
  return {
    kind: 'group',
    effect,
    rule,
    check,
    entry,
    metric,
    evidence,
    subject,
    action,
    remedy,
    message,
    nodeIds,
    ...parts,
  };
}

/** What nodes share that can break a check's rules on all of them, and what to do about it. */
const SHARED: Partial<Record<Domain, { of(node: WaveNode): Subject | undefined; action: string }>> = {
  rack: {
    of: ({ rack }) => (rack === undefined ? undefined : sharedSubject('rack', rack)),
    action: "Look at the rack's cooling and power feed before any one node.",
  },
  nvlink: { of: switchTraysOf, action: SWITCH_TRAY_ACTION },
};

/** A rule that is broken on most nodes of a rack, or of an NVLink domain. */
function sharedFindings(alike: PlacedFinding[], nodes: readonly WaveNode[], domain: Domain): PlacedFinding[] {
  const shared = SHARED[domain];
  if (!shared) return [];
  const subjects = new Map(nodes.map((node) => [node.id, shared.of(node)]));
  const findings = groupBy(alike, ({ nodeIds: [id = ''] }) => subjects.get(id)?.id);
  return [...groupBy(nodes, ({ id }) => subjects.get(id)?.id)].flatMap(([subjectId, members]) => {
    const subject = subjects.get(members[0]?.id ?? '');
    const own = findings.get(subjectId) ?? [];
    const broken = nodesOf(own).length;
    if (!subject || broken < Math.max(MIN_NODES_FOR_COMMON_CAUSE - 1, members.length * MIN_SHARE_OF_RACK)) return [];
    const summary = `${subject.label}: the same shows on ${broken} of its ${formatCount(members.length, 'node')}.`;
    return commonFinding(own, subject, summary, { action: shared.action, remedy: 'inspect' });
  });
}

/** One rule broken on nearly every node, or on most of one rack, is more likely one cause than that many bad parts. */
function commonFindings(own: PlacedFinding[], nodes: readonly WaveNode[]): PlacedFinding[] {
  return [...groupBy(own, ({ check, rule, effect }) => `${check}|${rule}|${effect}`).values()].flatMap((alike) => {
    const [{ check, kind }] = alike as [PlacedFinding];
    const count = nodesOf(alike).length;
    const domain = checks.get(check)?.domain;
    const isPossible = domain && kind !== 'missing' && count >= MIN_NODES_FOR_COMMON_CAUSE - 1;
    const shared = isPossible ? sharedFindings(alike, nodes, domain) : [];
    // An NVLink rack is often a whole wave.
    if (!isNearlyAll(count, nodes.length) || (domain === 'nvlink' && shared.length === 1)) return shared;
    const where = `${count} of ${formatCount(nodes.length, 'node')}`;
    return commonFinding(alike, FLEET, `${check} shows the same on ${where}, which is likely one set-up problem.`, {});
  });
}

/** A finding about something shared is in the verdict of each node that it concerns. */
function mergeCopies(findings: PlacedFinding[]): PlacedFinding[] {
  return [...groupBy(findings, ({ rule, message }) => `${rule}|${message}`).values()].map((copies) => ({
    ...(copies[0] as PlacedFinding),
    nodeIds: nodesOf(copies),
  }));
}

/** Checks that a node never reached are left out where it has failed, and are otherwise one finding. */
function withUnreachedOnce({ node: { name, inventory }, findings, evidence }: JudgedNode): Finding[] {
  const hasRun = (entry?: string): boolean =>
    evidence.results.some((result) => result.entry === entry && result.status !== 'never-run');
  const neverRan = findings.filter(({ rule, entry }) => rule === COMPLETION_RULE && !hasRun(entry));
  const rest = findings.filter((finding) => !neverRan.includes(finding));
  const [first] = neverRan;
  if (!first || findings.some(({ effect }) => effect === 'fail')) return rest;
  if (!inventory)
    return [
      { ...first, message: `${name} is expected, but has never joined.`, action: 'Start its agent, then retest it.' },
    ];
  const more = neverRan.length > 1 ? ` Nor did ${formatCount(neverRan.length - 1, 'later check')}.` : '';
  return [...rest, { ...first, message: `${first.message}${more}` }];
}

/** All that a wave found: what its nodes broke, and what they show together. */
export function* findingsOfWave(
  { cohorts, reference }: WaveEvidence,
  nodes: readonly JudgedNode[],
): Sliced<PlacedFinding[]> {
  const all = nodes.flatMap((judged) =>
    withUnreachedOnce(judged).map((finding) => ({ ...finding, nodeIds: [judged.node.id] })),
  );
  const own = all.filter(({ subject }) => !isShared(subject));
  // Checks that a hazard stopped are no set-up problem, however many nodes they are on.
  const stopped = new Set(nodesOf(own.filter(hazardFinder(own))));
  const wide = [
    ...mergeCopies(all.filter(({ subject }) => isShared(subject))),
    ...commonFindings(
      own.filter(({ kind, nodeIds: [id = ''] }) => kind !== 'missing' || !stopped.has(id)),
      nodes.map(({ node }) => node),
    ),
    ...(yield* shapeFindings(cohorts, reference)),
  ];
  const order = new Map(nodes.map(({ node }, index) => [node.id, index]));
  const placeOf = ({ subject, nodeIds: [id = ''] }: PlacedFinding): number =>
    isShared(subject) ? -1 : (order.get(id) ?? 0);
  return [...wide, ...own].sort((left, right) => placeOf(left) - placeOf(right));
}
