import { checks, eventKinds } from './catalogue.js';
import { unique } from './collections.js';
import type { Cause, Effect, Finding, PlacedFinding } from './model/finding.js';
import { severityOf } from './model/finding.js';
import type { Domain } from './model/site.js';
import type { SubjectKind } from './model/subject.js';
import { isGpuOrPair, isShared } from './model/subject.js';
import { wordingOf } from './rules/measurement.js';
import { MINUTE_MS } from './units.js';

const TOGETHER_MS = 10 * MINUTE_MS;
const WIDTH: Partial<Record<SubjectKind, number>> = { fleet: 4, rack: 3, switch: 3, link: 2, gpu: 1 };

function areTogether(left: PlacedFinding, right: PlacedFinding): boolean {
  if (left.waveId !== undefined && left.waveId === right.waveId) return true;
  return Math.abs((left.openedAtMs ?? 0) - (right.openedAtMs ?? 0)) <= TOGETHER_MS;
}

/** Whether it is known when the finding began. A wave shows only that it held at some time during the wave. */
function hasOnset({ source = 'wave' }: PlacedFinding): boolean {
  return source !== 'wave';
}

function areOfOne(trait: 'area' | 'domain', left: Finding, right: Finding): boolean {
  const declared = checks.get(left.check)?.[trait];
  return left.check === right.check || (declared !== undefined && declared === checks.get(right.check)?.[trait]);
}

function isWide({ kind, subject }: Finding): boolean {
  return kind === 'group' || isShared(subject);
}

/** For a cause that is a group, or something that nodes share. */
function explainsAsWhole(cause: PlacedFinding, finding: PlacedFinding): boolean {
  if (!areTogether(cause, finding)) return false;
  const { kind, id } = cause.subject;
  // One change of driver moves many metrics. A part's own drift is what is left after such a move.
  if (kind === 'fleet' && hasOnset(cause)) return cause.kind === 'group' && finding.kind === 'group';
  if (kind === 'fleet')
    return finding.check === cause.check && (finding.rule === cause.rule || finding.subject.kind === 'rack');
  if (finding.kind === 'missing') return false;
  if (kind === 'node') return finding.check === cause.check && finding.metric === cause.metric;
  // Switch trays are in the GPUs' area, but explain only what goes over NVLink.
  const isOfDomain = kind === 'rack' || checks.get(cause.check)?.domain === 'nvlink';
  if (!areOfOne(isOfDomain ? 'domain' : 'area', cause, finding)) return false;
  // A rack that merely runs warm does not account for one GPU in it that fails.
  if (severityOf(finding) > severityOf(cause) && finding.metric !== cause.metric) return false;
  return !isShared(finding.subject) || finding.subject.id === id || finding.effect === 'advise';
}

/** For two findings of one node, of which `cause` is at least as bad. */
function explainsOnNode(cause: PlacedFinding, finding: PlacedFinding): boolean {
  const isTogether = areTogether(cause, finding);
  const isFatalEvent = cause.kind === 'event' && cause.effect === 'fail';
  if (finding.kind === 'missing' || cause.kind === 'missing') {
    if (!isTogether || hasOnset(finding) || finding.effect === 'advise') return false;
    if (cause.effect === 'fail') return isFatalEvent || cause.check === finding.check;
    // One tool that is absent or hangs leaves several checks of an area without evidence, or with the same reason.
    const reasonOf = ({ message, entry = '' }: Finding): string => message.replace(`: ${entry} `, ': ');
    return areOfOne('area', cause, finding) || reasonOf(cause) === reasonOf(finding);
  }
  if (cause.subject.id === finding.subject.id && cause.subject.kind !== 'node')
    return isTogether || cause.effect === 'fail' || (cause.kind === 'drift' && finding.kind === 'drift');
  if (!isTogether) return false;
  if (cause.check === finding.check && cause.rule === finding.rule) return true;
  if (cause.effect !== 'fail' || !areOfOne('area', cause, finding)) return false;
  if (finding.subject.kind === 'gpu-pair') return finding.subject.id.split('>').includes(cause.subject.id);
  if (isSlowedBy(cause, finding)) return true;
  // A lost GPU takes links, the driver and other GPUs with it.
  return isFatalEvent && hasOnset(cause) && hasOnset(finding) && !standsOut(finding);
}

/** A rate over all of a node's GPUs, such as an NVLink collective's, is held down by one bad GPU or link. */
function isSlowedBy(cause: Finding, finding: Finding): boolean {
  const { subject, metric = '' } = finding;
  const isNodesRate = subject.kind === 'node' && wordingOf(metric).unit === 'bytes_per_second';
  return isNodesRate && isGpuOrPair(cause.subject) && areOfOne('domain', cause, finding);
}

/** A part that differs from its peers, or from its own past, does not have a cause in common with other parts. */
function standsOut({ kind }: Finding): boolean {
  return kind === 'peer' || kind === 'drift';
}

/** A hazard stops the load of its whole rack. This finds the one that a stopped check quotes as its reason. */
export function hazardFinder<F extends Finding>(findings: readonly F[]): (finding: Finding) => F | undefined {
  const hazards = findings.flatMap((hazard) => {
    const rule =
      hazard.kind === 'event' && hazard.effect === 'fail' ? checks.get(hazard.check)?.rules[hazard.rule] : undefined;
    if (rule?.type !== 'event' || !eventKinds.get(rule.kind)?.stopsRackLoad) return [];
    return { hazard, quote: `: ${hazard.message.replace(/ \(\d+ times\)\.$/, '.')}` };
  });
  return ({ kind, message }) =>
    kind === 'missing' ? hazards.find(({ quote }) => message.includes(quote))?.hazard : undefined;
}

/** The order in which findings may be causes. Of equals the older stays the cause, so that its alert goes on. */
function byPrecedence(left: PlacedFinding, right: PlacedFinding): number {
  // Heat at the inlet explains more than a GPU's heat does, and that explains more than what follows from it.
  const depth = ({ metric = '' }: Finding): number => {
    const { ambient, unit } = wordingOf(metric);
    return ambient ? 0 : unit === 'celsius' ? 1 : 2;
  };
  return (
    Number(isWide(right)) - Number(isWide(left)) ||
    severityOf(right) - severityOf(left) ||
    (left.openedAtMs ?? 0) - (right.openedAtMs ?? 0) ||
    (WIDTH[right.subject.kind] ?? 0) - (WIDTH[left.subject.kind] ?? 0) ||
    Number(right.kind === 'event') - Number(left.kind === 'event') ||
    (isWide(left) ? depth(left) - depth(right) : 0)
  );
}

/**
 * The one function that groups findings by cause. It gives each cause with the findings that it explains, in the order
 * of the input. `domainOf` names what a node shares with others, within which one rule broken at one time is one cause.
 */
export function findCauses<F extends PlacedFinding>(
  findings: readonly F[],
  domainOf?: (nodeId: string, domain: Domain) => string | undefined,
): Map<F, F[]> {
  const causeOf = new Map<F, F>();
  const hazardOf = hazardFinder(findings);
  const earlierOnNode = new Map<string, { finding: F; nodeIds: ReadonlySet<string> }[]>();
  const latestInDomain = new Map<string, F>();
  const domainKeyOf = (finding: F): string | undefined => {
    const domain = checks.get(finding.check)?.domain;
    const [nodeId] = finding.nodeIds;
    if (!domain || !nodeId || !hasOnset(finding) || isWide(finding) || standsOut(finding)) return undefined;
    const name = domainOf?.(nodeId, domain);
    return name && [finding.check, finding.rule, name].join('|');
  };

  for (const finding of findings.toSorted(byPrecedence)) {
    const domainKey = domainKeyOf(finding);
    const inDomain = latestInDomain.get(domainKey ?? '');
    const onNode = earlierOnNode.get(finding.nodeIds[0] ?? '')?.find(({ finding: earlier, nodeIds }) => {
      if (!isWide(earlier)) return explainsOnNode(earlier, finding);
      const isCovered = hasOnset(earlier) || finding.nodeIds.every((id) => nodeIds.has(id));
      return isCovered && explainsAsWhole(earlier, finding);
    });
    const related =
      hazardOf(finding) ?? onNode?.finding ?? (inDomain && areTogether(inDomain, finding) ? inDomain : undefined);
    causeOf.set(finding, (related && causeOf.get(related)) ?? finding);
    if (domainKey) latestInDomain.set(domainKey, finding);
    // What a wide cause explains says nothing more about its part, whose other faults must stay in sight.
    if (related && isWide(related)) continue;
    const known = { finding, nodeIds: new Set(finding.nodeIds) };
    for (const id of known.nodeIds) {
      const earlier = earlierOnNode.get(id);
      if (earlier) earlier.push(known);
      else earlierOnNode.set(id, [known]);
    }
  }
  const causes = new Map(findings.filter((one) => causeOf.get(one) === one).map((cause) => [cause, [] as F[]]));
  for (const [finding, cause] of causeOf) if (cause !== finding) causes.get(cause)?.push(finding);
  return causes;
}

/** A cause is as bad as the worst finding that it explains. */
export function effectOfCause(cause: Finding, members: readonly Finding[]): Effect {
  return members.reduce((worst, member) => (severityOf(member) > severityOf(worst) ? member : worst), cause).effect;
}

/** The causes of findings that were seen together, the worst first. */
export function groupByCause(findings: readonly PlacedFinding[]): Cause[] {
  return [...findCauses(findings)]
    .map(([cause, members]) => ({
      ...cause,
      effect: effectOfCause(cause, members),
      members: members.map((member) => ({ ...member, members: [] })),
    }))
    .sort((left, right) => severityOf(right) - severityOf(left));
}

/** The same for one node's verdict. `groups` are what its wave saw on many nodes together, such as a hot rack. */
export function causesOnNode(nodeId: string, findings: readonly Finding[], groups: readonly Finding[] = []): Cause[] {
  const own = new Set(findings.map(({ message }) => message));
  const others = groups.filter(({ message }) => !own.has(message));
  return groupByCause([...others, ...findings].map((finding) => ({ ...finding, nodeIds: [nodeId] })))
    .flatMap((cause) => {
      if (own.has(cause.message)) return cause;
      // A group is only as bad here as what it explains on this node.
      const [first] = cause.members.filter(({ message }) => own.has(message));
      return first ? { ...cause, effect: effectOfCause(first, cause.members) } : [];
    })
    .sort((left, right) => severityOf(right) - severityOf(left));
}

/** The checks that one node's findings are of, with those of the causes first. */
export function checksByCause(findings: readonly Finding[]): string[] {
  return unique([...causesOnNode('', findings), ...findings].map(({ check }) => check));
}

/** Gives each finding about a GPU, at any depth, the serial number that a vendor asks for. */
export function withSerials<F extends Finding & { members?: readonly F[] }>(
  findings: readonly F[],
  serialOf: (uuid: string) => string | undefined,
): F[] {
  return findings.map((finding) => {
    const { subject, members } = finding;
    const serial = subject.kind === 'gpu' ? serialOf(subject.id) : undefined;
    return { ...finding, ...(serial && { serial }), ...(members && { members: withSerials(members, serialOf) }) };
  });
}

interface JudgedOnNode {
  findings: readonly Finding[];
  gpus?: readonly { uuid: string; serial?: string }[];
  evidence: { node: { id: string } };
}

/**
 * One node's findings in one wave, as the dashboard, its report and the terminal all show them. The dashboard gets
 * them from the collector, since grouping needs the catalogue of checks, which a browser does not load.
 */
export function causesOfReport(
  { findings, gpus, evidence: { node } }: JudgedOnNode,
  ofWave: readonly Cause[] = [],
): Cause[] {
  const groups = ofWave.filter(
    ({ kind, effect, nodeIds }) => kind === 'group' && effect !== 'incomplete' && nodeIds.includes(node.id),
  );
  const serialOf = (id: string): string | undefined => gpus?.find(({ uuid }) => uuid === id)?.serial;
  return withSerials(causesOnNode(node.id, findings, groups), serialOf);
}

/** What was found of one GPU. A slow pair counts against the end that is in more slow pairs, or else against both. */
export function findingsOfGpu(findings: readonly Finding[], uuid: string): Finding[] {
  const endsOf = ({ subject }: Finding): string[] =>
    subject.kind === 'gpu-pair' ? subject.id.split('>') : [subject.id];
  const found = findings.filter(({ kind }) => kind !== 'missing');
  const pairs = found.filter(({ subject }) => subject.kind === 'gpu-pair').map(endsOf);
  const countOf = (end: string): number => pairs.filter((ends) => ends.includes(end)).length;
  return found.filter((one) => endsOf(one).includes(uuid) && endsOf(one).every((end) => countOf(end) <= countOf(uuid)));
}

/** All that a finding explains, at any depth. */
export function allMembers<F extends { members?: readonly F[] }>({ members = [] }: F): F[] {
  return members.flatMap((member) => [member, ...allMembers(member)]);
}

/** The findings among these causes and their members that concern one node. */
export function findingsOfNode(causes: readonly Cause[], nodeId: string): Finding[] {
  return causes.flatMap(({ nodeIds, members, ...finding }) =>
    nodeIds.includes(nodeId) ? [finding, ...findingsOfNode(members, nodeId)] : [],
  );
}
