import { ascending, median, quantile, quantileOfSorted } from '../statistics.js';
import type { IsolationInput } from './fabric.js';

const MIN_LOSS = 0.1;
/** A leaf with fewer ports than this cannot be told from its links. */
export const MIN_LEAF_PORTS = 3;

// Rates here are shares of the healthy rate. A part can carry at least the best rate that ever went through it.

export interface Port {
  node: string;
  rail: string;
  leaf?: Leaf;
  trials: Trial[];
  /** The ports that it was paired with, whether or not that gave a result. */
  partners: Port[];
  best: number;
}

export interface Leaf {
  name: string;
  ports: Port[];
  /** What its good ports reach, at most 1. Its ports are judged against this, so a slow switch accuses no link. */
  level: number;
  /** The best rate through its uplinks. */
  bestAcross: number;
}

/** One measurement, seen from one of its ends. */
export interface Trial {
  near: Port;
  far: Port;
  share: number;
}

export interface MeasuredFabric {
  reference: number;
  /** A rate under this share of the healthy one is slow. */
  slow: number;
  /** From this share up, a part is good enough to test others against. */
  sound: number;
  ports: Port[];
  portsByNode: Map<string, Map<string, Port>>;
  leaves: Leaf[];
}

export function crossesLeaves(near: Port, far: Port): boolean {
  return near.leaf !== undefined && far.leaf !== undefined && near.leaf !== far.leaf;
}

/** The middle of the fastest population, which is the healthy one even when most pairs are slow. */
function findHealthyRate(values: number[], slow: number): number {
  const sorted = ascending(values.filter((value) => value > 0));
  const fast = quantileOfSorted(sorted, 0.95);
  return sorted.length === 0 ? 0 : median(sorted.filter((value) => value >= slow * fast));
}

function layOut({ nodes }: IsolationInput): Pick<MeasuredFabric, 'ports' | 'portsByNode' | 'leaves'> {
  const leaves = new Map<string, Leaf>();
  const portsByNode = new Map<string, Map<string, Port>>();
  const ports: Port[] = [];
  for (const { id, rails } of nodes) {
    const own = new Map<string, Port>();
    portsByNode.set(id, own);
    for (const { name: rail, leaf: name } of rails) {
      if (name !== undefined && !leaves.has(name)) leaves.set(name, { name, ports: [], level: 1, bestAcross: 0 });
      const leaf = name === undefined ? undefined : leaves.get(name);
      const port: Port = { node: id, rail, leaf, trials: [], partners: [], best: 0 };
      leaf?.ports.push(port);
      own.set(rail, port);
      ports.push(port);
    }
  }
  return { ports, portsByNode, leaves: [...leaves.values()] };
}

export function measuredFabricOf(input: IsolationInput): MeasuredFabric {
  const { smallestLoss = MIN_LOSS, floor = 0, crossLeafShare = 1 } = input;
  const layout = layOut(input);
  const results: { a: Port; b: Port; value: number }[] = [];
  for (const { a: from, b: to, rail, value } of input.rounds.flat()) {
    const [a, b] = [layout.portsByNode.get(from)?.get(rail), layout.portsByNode.get(to)?.get(rail)];
    if (!a || !b) continue;
    a.partners.push(b);
    b.partners.push(a);
    if (value === undefined || !Number.isFinite(value)) continue;
    results.push({ a, b, value: crossesLeaves(a, b) ? value / crossLeafShare : value });
  }

  const values = results.map(({ value }) => value);
  const healthy = findHealthyRate(values, 1 - smallestLoss);
  const reference = healthy >= floor ? healthy : floor / (1 - smallestLoss);
  const record = (near: Port, far: Port, share: number): void => {
    near.trials.push({ near, far, share });
    near.best = Math.max(near.best, share);
    if (near.leaf && crossesLeaves(near, far)) near.leaf.bestAcross = Math.max(near.leaf.bestAcross, share);
  };
  for (const { a, b, value } of results) {
    const share = reference > 0 ? value / reference : 0;
    record(a, b, share);
    record(b, a, share);
  }
  for (const leaf of layout.leaves) {
    const measured = leaf.ports.filter(({ trials }) => trials.length > 0);
    if (new Set(measured.map(({ node }) => node)).size < MIN_LEAF_PORTS) continue;
    const bests = measured.map(({ best }) => best);
    leaf.level = Math.min(1, quantile(bests, bests.length < 20 ? 1 : 0.9));
  }
  return { ...layout, reference, slow: 1 - smallestLoss, sound: 1 - smallestLoss / 2 };
}
