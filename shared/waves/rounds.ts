import type { PlannedStep } from '../checks/descriptor.js';
import { chunked, groupBy } from '../collections.js';
import { isErrorFinding } from '../gate/judge-entry.js';
import type { Finding } from '../model/finding.js';
import { isShared } from '../model/subject.js';
import { isClean, type WaveEvidence } from './wave-evidence.js';
import type { WaveStep } from './wave-state.js';

export interface RoundStep extends PlannedStep {
  witnesses?: string[];
}

/** What the planner of a shape works from. Node ids are in topology order. */
interface RoundInput {
  evidence: WaveEvidence;
  /** The entry's steps so far. */
  steps: WaveStep[];
  /** Nodes that need a result, and can run now. */
  subjects: string[];
  /** Passed nodes that can run now, and need no result. */
  partners: string[];
}

function judgedMembers({ nodeIds, witnesses }: WaveStep): string[] {
  const excluded = new Set(witnesses);
  return nodeIds.filter((id) => !excluded.has(id));
}

/** Pairs each suspect with a good node of its own, as far as there are enough. */
function withGoodPartners(suspects: readonly string[], good: readonly string[]): [suspect: string, partner: string][] {
  return suspects.flatMap((suspect, index): [string, string][] => {
    const partner = good[index];
    return partner === undefined ? [] : [[suspect, partner]];
  });
}

const MAX_ATTEMPTS = 3;

/** Each node of the first half meets one of the second, so that the traffic crosses switches. */
function pairAcross(nodeIds: readonly string[], shift: number): RoundStep[] {
  const half = Math.floor(nodeIds.length / 2);
  return nodeIds.slice(0, half).map((id, index) => ({ nodeIds: [id, nodeIds[half + ((index + shift) % half)] ?? id] }));
}

/** A failed pair accuses both its ends, until each has been measured with a partner that is known to be good. */
export function nextPairRound({ evidence, steps, subjects, partners }: RoundInput): RoundStep[] {
  const attempts = groupBy(
    steps.flatMap((step) => judgedMembers(step).map((id) => ({ id, step }))),
    ({ id }) => id,
  );
  const attemptsOf = (id: string): WaveStep[] => attempts.get(id)?.map(({ step }) => step) ?? [];
  // Even a finding that only advises has both ends measured again.
  const passed = (id: string): boolean =>
    attemptsOf(id)
      .at(-1)
      ?.results.some(
        (result) => result.nodeId === id && result.status === 'completed' && evidence.judge(result).length === 0,
      ) ?? false;
  const hadFairTrial = (step: WaveStep): boolean =>
    step.witnesses.length > 0 && !step.results.some(({ status }) => status === 'cut-short' || status === 'never-run');
  // A first result, even with a good partner, may be one bad run.
  const isSettled = (id: string): boolean =>
    attemptsOf(id).length >= MAX_ATTEMPTS || attemptsOf(id).slice(1).some(hadFairTrial);

  const open = subjects.filter((id) => !passed(id) && !isSettled(id));
  const good = [...partners, ...subjects.filter(passed)];
  const untried = open.filter((id) => attemptsOf(id).length === 0);
  if (untried.length >= 2 && partners.length === 0) return pairAcross(untried, 0);

  if (good.length > 0) {
    // A node's last attempt takes another partner than the one before.
    const turn = steps.length % good.length;
    const pairs = withGoodPartners(open, [...good.slice(turn), ...good.slice(0, turn)]);
    return pairs.map(([suspect, partner]) => ({ nodeIds: [partner, suspect], witnesses: [partner] }));
  }
  // With no good node known, other pairings may find one. A node alone runs once, to say that it has no partner.
  const fewestTriesFirst = open.toSorted((left, right) => attemptsOf(left).length - attemptsOf(right).length);
  // Neighbours share a switch, so they can pass where one bad switch slowed every pair across.
  if (open.length >= 4 && open.every((id) => attemptsOf(id).length <= 1)) {
    return chunked(open, 2).flatMap((nodeIds) => (nodeIds.length === 2 ? [{ nodeIds }] : []));
  }
  if (open.length >= 2) return pairAcross(fewestTriesFirst, 1);
  return untried.map((id) => ({ nodeIds: [id] }));
}

const MAX_FULL_RUNS = 4;
/** A smaller group cannot be split into halves that both still cross the fabric. */
const MIN_TO_HALVE = 4;

/** Groups of at most `size`, as even as they can be. */
function evenGroups(nodeIds: readonly string[], size: number): string[][] {
  const count = Math.ceil(nodeIds.length / size);
  const edge = (group: number): number => Math.round((group * nodeIds.length) / count);
  return Array.from({ length: count }, (_, group) => nodeIds.slice(edge(group), edge(group + 1)));
}

function isProbe(step: WaveStep): boolean {
  return step.witnesses.length === step.nodeIds.length;
}

function probe(nodeIds: string[]): RoundStep {
  return { nodeIds, witnesses: nodeIds };
}

function allClean(evidence: WaveEvidence, step: WaveStep): boolean {
  return step.results.every((result) => isClean(evidence, result));
}

function isOfOwnPart({ subject }: Finding): boolean {
  return subject.kind !== 'node' && !isShared(subject);
}

/** Members of a probe whose own part erred, while others' did not. A clean run afterwards does not undo that. */
function erredIn(evidence: WaveEvidence, { results }: WaveStep): string[] {
  const erred = results.filter((result) =>
    evidence.failures(result).some((finding) => isOfOwnPart(finding) && isErrorFinding(evidence.state, finding)),
  );
  return erred.length < results.length ? erred.map(({ nodeId }) => nodeId) : [];
}

/** Members that a step itself shows to be at fault: a part of their own failed, or they could not take part. */
function blamedBy(evidence: WaveEvidence, step: WaveStep): string[] {
  const results = new Map(step.results.map((result) => [result.nodeId, result]));
  const isAtFault = (id: string): boolean => {
    const result = results.get(id);
    if (!result || ['never-run', 'skipped', 'cancelled', 'tool-missing'].includes(result.status)) return true;
    return evidence.failures(result).some(isOfOwnPart);
  };
  const blamed = step.nodeIds.filter(isAtFault);
  return blamed.length < step.nodeIds.length ? blamed : [];
}

/** Halves a failed group along the topology, then tries each node of what still fails with a good one. */
function search(
  evidence: WaveEvidence,
  failed: WaveStep,
  probes: WaveStep[],
): { next: RoundStep[]; culprits: string[] } {
  const find = (nodeIds: string[]): WaveStep | undefined =>
    probes.find((step) => step.nodeIds.join() === nodeIds.join());
  const halves: RoundStep[] = [];
  const good: string[] = [];
  const suspects: string[] = [];
  const descend = (nodeIds: string[]): void => {
    if (nodeIds.length < MIN_TO_HALVE) return void suspects.push(...nodeIds);
    for (const half of evenGroups(nodeIds, Math.ceil(nodeIds.length / 2))) {
      const step = find(half);
      if (!step) halves.push(probe(half));
      else if (allClean(evidence, step)) good.push(...half);
      else descend(half);
    }
  };
  descend(failed.nodeIds);
  if (halves.length > 0) return { next: halves, culprits: [] };

  const trialOf = (id: string): WaveStep | undefined =>
    probes.find(({ nodeIds: [partner = '', suspect] }) => suspect === id && good.includes(partner));
  const untried = suspects.filter((id) => !trialOf(id));
  const next = withGoodPartners(untried, good).map(([suspect, partner]) => probe([partner, suspect]));
  const culprits = suspects.filter((id) => [trialOf(id)].some((trial) => trial && !allClean(evidence, trial)));
  return { next, culprits: [...culprits, ...probes.flatMap((step) => erredIn(evidence, step))] };
}

/** What follows one group's latest full run. Only a full run is judged, so a search never passes anyone. */
function followUp(evidence: WaveEvidence, available: ReadonlySet<string>, steps: WaveStep[]): RoundStep[] {
  const fullRuns = steps.filter((step) => !isProbe(step));
  const last = fullRuns.at(-1);
  if (!last || fullRuns.length >= MAX_FULL_RUNS) return [];
  const rerunWithout = (left: string[]): RoundStep[] => {
    const leftOut = new Set(left);
    const stays = (id: string): boolean => available.has(id) && !leftOut.has(id);
    const [nodeIds, witnesses] = [last.nodeIds.filter(stays), last.witnesses.filter(stays)];
    const judged = new Set(judgedMembers(last).filter(stays));
    const isWanted = last.results.some((result) => judged.has(result.nodeId) && !isClean(evidence, result));
    return isWanted && nodeIds.length >= Math.min(2, last.nodeIds.length) ? [{ nodeIds, witnesses }] : [];
  };

  const blamed = blamedBy(evidence, last);
  if (blamed.length > 0 || last.nodeIds.some((id) => !available.has(id))) return rerunWithout(blamed);
  // One bad run proves little, and a restarted agent breaks a run through no fault of the hardware.
  const again = rerunWithout([]);
  if (again.length === 0 || fullRuns.at(-2)?.nodeIds.length !== last.nodeIds.length) return again;

  const { next, culprits } = search(evidence, last, steps.slice(steps.indexOf(last) + 1));
  return next.length > 0 || culprits.length === 0 ? next : rerunWithout(culprits);
}

/**
 * All nodes in groups; then, where members depend on each other, a broken group again without what broke it.
 * Nodes that differ in `domains` never meet.
 */
export function nextGroupRound(
  input: RoundInput,
  { size, independent, domains }: { size: number; independent: boolean; domains: ReadonlyMap<string, unknown> },
): RoundStep[] {
  const { steps, subjects, partners } = input;
  const [first] = steps;
  if (!first) {
    return [...groupBy(subjects, (id) => domains.get(id))].flatMap(([domain, own]) => {
      const spare = independent ? [] : partners.filter((id) => domains.get(id) === domain);
      return evenGroups(own, Math.min(size, own.length)).map((members) => {
        const witnesses = spare.splice(0, size - members.length);
        return { nodeIds: [...members, ...witnesses], witnesses };
      });
    });
  }
  if (independent) return [];
  const roots = steps.filter((step) => step.round === first.round && judgedMembers(step).length > 0);
  const rootOf = new Map(roots.flatMap((root) => root.nodeIds.map((id) => [id, root])));
  const byRoot = groupBy(steps, ({ nodeIds: [leader = ''] }) => rootOf.get(leader));
  const available = new Set([...subjects, ...partners]);
  return roots.flatMap((root) => followUp(input.evidence, available, byRoot.get(root) ?? []));
}
