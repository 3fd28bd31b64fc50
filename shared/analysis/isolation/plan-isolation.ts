import { chunked, groupBy } from '../../collections.js';
import { Random } from '../../random.js';
import { answer } from './answer.js';
import { type FabricNode, type IsolationAnswer, type IsolationInput, leafGroups, type PlannedPair } from './fabric.js';
import { crossesLeaves, type MeasuredFabric, measuredFabricOf, type Port } from './measured-fabric.js';
import { askQuestions, type Question } from './questions.js';

function toPairs(couples: (FabricNode | undefined)[][]): PlannedPair[] {
  return couples.flatMap(([a, b]) => {
    if (!a || !b) return [];
    const rails = a.rails.map(({ name }) => name).filter((name) => b.rails.some((rail) => rail.name === name));
    return rails.length > 0 ? [{ a: a.id, b: b.id, rails }] : [];
  });
}

function withinLeaves(groups: FabricNode[][]): PlannedPair[] {
  const couples = groups.flatMap((group) => chunked(group, 2));
  const leftOver = couples.filter((couple) => couple.length === 1).flat();
  return toPairs([...couples, ...chunked(leftOver, 2)]);
}

/** Shuffled, so that each leaf meets many others and a bad one does not take a single good one with it. */
function acrossLeaves(groups: FabricNode[][]): PlannedPair[] {
  const shuffled = new Random('across-leaves').shuffled(
    groups.flatMap((group) => group.map((node) => ({ node, group }))),
  );
  const couples: FabricNode[][] = [];
  const waiting: typeof shuffled = [];
  for (const next of shuffled) {
    const other = waiting[0]?.group === next.group ? undefined : waiting.pop();
    if (other) couples.push([other.node, next.node]);
    else waiting.push(next);
  }
  const leftOver = waiting.map(({ node }) => node);
  return toPairs([...couples, ...chunked(leftOver, 2)]);
}

/** One round of a tournament in which one seat stays and the others rotate. */
function roundRobin(nodes: FabricNode[], round: number): PlannedPair[] {
  const turning = nodes.length - 1 + (nodes.length % 2);
  return toPairs(
    Array.from({ length: (turning + 1) / 2 }, (_, seat) => [
      nodes[(round + seat) % turning],
      nodes[seat === 0 ? turning : (round + turning - seat) % turning],
    ]),
  );
}

function screeningRounds(nodeCount: number, exhaustive: boolean): number {
  if (nodeCount < 2) return 0;
  return exhaustive ? nodeCount - 1 + (nodeCount % 2) : 2;
}

/** The pairs of a screening round, which do not depend on any result. */
function screen(nodes: readonly FabricNode[], round: number, exhaustive: boolean): PlannedPair[] {
  const groups = leafGroups(nodes);
  if (exhaustive) return roundRobin(groups.flat(), round);
  return round === 0 ? withinLeaves(groups) : acrossLeaves(groups);
}

/** A few pairs settle a leaf's uplinks, and more would use up good partners. */
const PAIRS_FOR_UPLINKS = 6;
/** Without a good partner anywhere, a pair is still tried this often before it is given up as a set of suspects. */
const UNFAIR_TRIES = 3;
const MAX_UNFAIR_PARTNERS = 6;

interface Request {
  question: Question;
  port: Port;
}

/** Scores measuring `port` against `far`: a measurement that proves something is best, then one with a new partner. */
function worthOf({ question, port }: Request, far: Port | undefined): number {
  if (!far) return 0;
  const tries = port.partners.filter((partner) => partner === far).length;
  if (question.isFair(port, far)) return 100 - Math.min(50, tries * 10) + Math.min(1, far.best);
  if (question.about === 'path' || (question.about === 'uplinks' && !crossesLeaves(port, far))) return 0;
  const isSpent = tries >= UNFAIR_TRIES || port.partners.length >= MAX_UNFAIR_PARTNERS;
  return isSpent ? 0 : 1 + (UNFAIR_TRIES - tries) * 2 + Math.min(1, far.best);
}

/** Gives each accused node the free partner that settles most about it. */
function narrow(fabric: MeasuredFabric, questions: Question[]): { pairs: PlannedPair[]; onlyRepeats: boolean } {
  const requests = questions.flatMap((question) =>
    question.wanted
      .toSorted((left, right) => left.partners.length - right.partners.length)
      .slice(0, question.about === 'uplinks' ? PAIRS_FOR_UPLINKS : undefined)
      .map((port) => ({ question, port })),
  );
  const free = new Map(fabric.portsByNode);
  const pairs: PlannedPair[] = [];
  let onlyRepeats = true;
  for (const [node, own] of groupBy(requests, ({ port }) => port.node)) {
    if (!free.delete(node)) continue;
    const arePaths = own.every(({ question }) => question.about === 'path');
    const candidates = arePaths ? own.map(({ question }) => question.ports[1]?.node ?? node) : free.keys();
    let best = { partner: node, worth: 0 };
    for (const partner of candidates) {
      const ports = free.get(partner);
      const worth = own.reduce((total, request) => total + worthOf(request, ports?.get(request.port.rail)), 0);
      if (worth > best.worth) best = { partner, worth };
    }
    const partnerPorts = free.get(best.partner);
    if (!partnerPorts) {
      free.set(node, fabric.portsByNode.get(node) ?? new Map());
      continue;
    }
    free.delete(best.partner);
    const served = own.filter((request) => worthOf(request, partnerPorts.get(request.port.rail)) > 0);
    onlyRepeats &&= served.every(({ question }) => question.about === 'path');
    pairs.push({ a: node, b: best.partner, rails: [...new Set(served.map(({ port }) => port.rail))] });
  }
  return { pairs, onlyRepeats };
}

type IsolationStep =
  | { done: false; purpose: 'screen' | 'narrow' | 'remeasure'; pairs: PlannedPair[] }
  | ({ done: true } & IsolationAnswer);

/** After so many rounds, whatever is still open is reported as suspects. */
export function maxIsolationRounds(nodeCount: number, exhaustive = false): number {
  return screeningRounds(nodeCount, exhaustive) + 10 + Math.ceil(Math.log2(Math.max(2, nodeCount)));
}

/** The next round of disjoint pairs, or the answer. The same input always gives the same step. */
export function planIsolation(input: IsolationInput): IsolationStep {
  const { nodes, rounds, exhaustive = false } = input;
  if (rounds.length < screeningRounds(nodes.length, exhaustive)) {
    return { done: false, purpose: 'screen', pairs: screen(nodes, rounds.length, exhaustive) };
  }
  const fabric = measuredFabricOf(input);
  const questions = askQuestions(fabric);
  if (rounds.length < maxIsolationRounds(nodes.length, exhaustive)) {
    const { pairs, onlyRepeats } = narrow(fabric, questions);
    if (pairs.length > 0) return { done: false, purpose: onlyRepeats ? 'remeasure' : 'narrow', pairs };
  }
  return { done: true, ...answer(fabric, questions) };
}
