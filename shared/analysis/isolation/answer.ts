import { groupBy, unique } from '../../collections.js';
import { median } from '../statistics.js';
import type { FabricFault, FabricPart, IsolationAnswer, Suspects } from './fabric.js';
import {
  crossesLeaves,
  type Leaf,
  type MeasuredFabric,
  MIN_LEAF_PORTS,
  type Port,
  type Trial,
} from './measured-fabric.js';
import type { Question } from './questions.js';

function linkOf({ node, rail, leaf }: Port): FabricPart {
  return { kind: 'link', node, rail, ...(leaf && { leaf: leaf.name }) };
}

function switchOf({ name }: Leaf, scope: 'all' | 'uplinks'): FabricPart {
  return { kind: 'switch', name, scope };
}

function nodesOf(ports: Port[]): string[] {
  return unique(ports.map(({ node }) => node));
}

function shareOf(trials: Trial[]): number {
  return median(trials.map(({ share }) => share));
}

function toFault(part: FabricPart, ports: Port[], proof: Trial[], { reference }: MeasuredFabric): FabricFault {
  return { part, nodes: nodesOf(ports), value: shareOf(proof) * reference, measurements: proof.length };
}

/** If most of a node's rails are slow, the node is at fault. A rail that is slower still is a separate fault. */
function faultsOfNode(node: string, proven: Question[], fabric: MeasuredFabric): FabricFault[] {
  const asLinks = (questions: Question[]): FabricFault[] =>
    questions.flatMap(({ ports, proof }) => ports.map((port) => toFault(linkOf(port), ports, proof, fabric)));
  const ports = [...(fabric.portsByNode.get(node)?.values() ?? [])];
  const visible = ports.filter(({ leaf }) => (leaf?.level ?? 1) >= fabric.slow);
  if (proven.length < 2 || proven.length <= visible.length / 2) return asLinks(proven);
  const all = proven.flatMap(({ proof }) => proof);
  const worse = proven.filter(({ ports: [port] }) => (port?.best ?? 0) < fabric.slow * shareOf(all));
  return [toFault({ kind: 'node', node }, ports, all, fabric), ...asLinks(worse)];
}

function partsOf({ about, ports, leaf }: Question): FabricPart[] {
  if (leaf) return [switchOf(leaf, about === 'uplinks' ? 'uplinks' : 'all')];
  const [near, far] = ports;
  if (!near) return [];
  if (far) return near.leaf && far.leaf ? [near.leaf, far.leaf].map((one) => switchOf(one, scopeOf(near, far))) : [];
  const isLeafUntested = near.leaf?.ports.every(({ best }) => best <= near.best * 1.05);
  return near.leaf && isLeafUntested && nodesOf(near.leaf.ports).length < MIN_LEAF_PORTS
    ? [linkOf(near), switchOf(near.leaf, 'all')]
    : [linkOf(near)];
}

function scopeOf(near: Port, far: Port): 'all' | 'uplinks' {
  return crossesLeaves(near, far) ? 'uplinks' : 'all';
}

/** Groups the open questions that share a slow measurement or a leaf into sets of suspects. */
function toSuspects(open: Question[], fabric: MeasuredFabric): Suspects[] {
  const parents = new Map<unknown, unknown>();
  const rootOf = (key: unknown): unknown => {
    let root = key;
    while (parents.has(root)) root = parents.get(root);
    if (root !== key) parents.set(key, root);
    return root;
  };
  const slowTrialsOf = ({ about, ports, proof }: Question): Trial[] =>
    about === 'path' ? proof : ports.flatMap(({ trials }) => trials.filter(({ share }) => share < fabric.slow));
  const withSlowTrials = open.filter((question) => slowTrialsOf(question).length > 0);
  for (const question of withSlowTrials) {
    const ends = slowTrialsOf(question).flatMap(({ near, far }) => [near, far]);
    for (const key of ends.flatMap(({ node, leaf }) => (question.about === 'port' || !leaf ? [node] : [node, leaf]))) {
      const [from, to] = [rootOf(key), rootOf(question)];
      if (from !== to) parents.set(from, to);
    }
  }
  return [...groupBy(withSlowTrials, rootOf).values()].map((questions) => ({
    parts: [...new Map(questions.flatMap(partsOf).map((part) => [JSON.stringify(part), part])).values()],
    nodes: nodesOf(questions.flatMap(({ ports }) => ports)),
    value: shareOf(questions.flatMap(slowTrialsOf)) * fabric.reference,
  }));
}

/** One bad uplink of many slows only the paths routed over it. They share its leaf, and go to several others. */
function findSharedLeaves(paths: Question[]): Map<Leaf, Question[]> {
  const ends = paths.flatMap((path) => path.ports.flatMap(({ leaf }) => (leaf ? [{ leaf, path }] : [])));
  const shared = new Map<Leaf, Question[]>();
  const taken = new Set<Question>();
  for (const [leaf, own] of [...groupBy(ends, (end) => end.leaf)].sort(([, a], [, b]) => b.length - a.length)) {
    const left = unique(own.map(({ path }) => path)).filter((path) => !taken.has(path));
    const others = unique(left.flatMap(({ ports }) => ports.map((port) => port.leaf))).length - 1;
    // A bad spine slows paths between all leaves alike, and no leaf has most of them.
    if (others < 3 || left.length <= (paths.length - taken.size) * 0.6) continue;
    shared.set(leaf, left);
    for (const path of left) taken.add(path);
  }
  return shared;
}

export function answer(fabric: MeasuredFabric, questions: Question[]): IsolationAnswer {
  const proven = questions.filter(({ isProven }) => isProven);
  const paths = proven.filter(({ about }) => about === 'path');
  const shared = findSharedLeaves(paths);
  const named = new Set([...shared.values()].flat());
  const provenPorts = proven.filter(({ about }) => about === 'port');
  const faults = [
    ...proven.flatMap(({ about, leaf, proof }) =>
      leaf ? [toFault(switchOf(leaf, about === 'uplinks' ? 'uplinks' : 'all'), leaf.ports, proof, fabric)] : [],
    ),
    ...[...shared].map(([leaf, own]) => {
      const proof = own.flatMap((path) => path.proof);
      return toFault(switchOf(leaf, 'uplinks'), leaf.ports, proof, fabric);
    }),
    ...[...groupBy(provenPorts, ({ ports }) => ports[0]?.node ?? '')].flatMap(([node, own]) =>
      faultsOfNode(node, own, fabric),
    ),
  ];
  const open = questions.filter((one) => (one.about === 'path' ? !named.has(one) : !one.isProven));
  return {
    reference: fabric.reference,
    faults,
    suspects: toSuspects(open, fabric),
    unmeasured: fabric.ports.filter(({ trials }) => trials.length === 0).map(({ node, rail }) => ({ node, rail })),
  };
}
