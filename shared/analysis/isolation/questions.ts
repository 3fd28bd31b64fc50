import { groupBy } from '../../collections.js';
import { crossesLeaves, type Leaf, type MeasuredFabric, type Port, type Trial } from './measured-fabric.js';

/** Bad runs by chance would have to come this many in a row, with different good partners, to fail a healthy link. */
const CONFIRMATIONS = 5;
/** A pair whose parts are all good elsewhere must be slow this often to count. */
const PATH_CONFIRMATIONS = 4;
const MAX_ATTEMPTS = 10;

/** Something that looked slow and that no good result has cleared. */
export interface Question {
  about: 'port' | 'switch' | 'uplinks' | 'path';
  /** One of them is the near end of any measurement that bears on it. */
  ports: Port[];
  leaf?: Leaf;
  /** The measurements in which nothing else could have been the cause. */
  proof: Trial[];
  isProven: boolean;
  /** The ports that it wants measured next. */
  wanted: Port[];
  /** Whether a measurement between these two would be proof. */
  isFair(near: Port, far: Port): boolean;
}

function levelOf(port: Port): number {
  return port.leaf?.level ?? 1;
}

function isFarSideSound(near: Port, far: Port, least: number): boolean {
  return far.best >= least && (!crossesLeaves(near, far) || (far.leaf?.bestAcross ?? 0) >= least);
}

/** A port whose tests keep giving no result is not tried again. */
function hasAttemptsLeft(port: Port): boolean {
  return port.partners.length - port.trials.length < MAX_ATTEMPTS / 2;
}

function proofFrom(ports: Port[], isFair: Question['isFair']): Trial[] {
  return ports.flatMap(({ trials }) => trials.filter(({ near, far }) => isFair(near, far)));
}

function askOfPort(port: Port, { slow, sound }: MeasuredFabric): Question[] {
  if (port.trials.length > 0 && port.best >= slow * levelOf(port)) return [];
  const least = sound * levelOf(port);
  const isFair = (near: Port, far: Port): boolean =>
    isFarSideSound(near, far, least) && (!crossesLeaves(near, far) || (near.leaf?.bestAcross ?? 0) >= least);
  const proof = proofFrom([port], isFair);
  const isProven = proof.length >= CONFIRMATIONS;
  const wanted = !isProven && hasAttemptsLeft(port) ? [port] : [];
  return [{ about: 'port', ports: [port], proof, isProven, wanted, isFair }];
}

function askOfSwitch(leaf: Leaf, fabric: MeasuredFabric): Question[] {
  if (leaf.level >= fabric.slow) return [];
  const ports = leaf.ports.filter(({ trials }) => trials.length > 0);
  const rails = new Set(ports.map(({ rail }) => rail));
  const soundPorts = fabric.ports.filter(({ best }) => best >= fabric.sound);
  // If no other leaf carries these rails, the leaf's ports are measured against several of each other instead.
  const outside = fabric.ports.filter((port) => port.leaf !== leaf && rails.has(port.rail));
  const isAlone = outside.length === 0;
  // With only two leaves, the good one cannot show that its uplinks are good.
  const hasSoundPath = outside.some((port) => (port.leaf?.bestAcross ?? 0) >= fabric.sound);
  const isFair = (near: Port, far: Port): boolean =>
    isAlone ||
    (far.leaf !== leaf && (hasSoundPath ? isFarSideSound(near, far, fabric.sound) : far.best >= fabric.sound));
  const needed = isAlone ? 3 : Math.ceil(CONFIRMATIONS / ports.length);
  const lacking = ports.filter((port) => proofFrom([port], isFair).length < needed);
  const isProven = soundPorts.length > 0 && lacking.length <= ports.length / 10;
  const wanted = isProven ? [] : lacking.filter(hasAttemptsLeft);
  return [{ about: 'switch', ports, leaf, proof: proofFrom(ports, isFair), isProven, wanted, isFair }];
}

function askOfUplinks(leaf: Leaf, { slow, sound, ports: all }: MeasuredFabric): Question[] {
  if (leaf.level < slow || leaf.bestAcross >= slow * leaf.level) return [];
  const ports = leaf.ports.filter(({ best }) => best >= sound * leaf.level);
  // What was slow only towards slow ports does not accuse these uplinks.
  const across = proofFrom(ports, (near, far) => crossesLeaves(near, far) && far.best >= slow);
  if (ports.length === 0) return [];
  const isFair = (near: Port, far: Port): boolean => crossesLeaves(near, far) && isFarSideSound(near, far, sound);
  const proof = proofFrom(ports, isFair);
  const isProven = proof.length >= CONFIRMATIONS;
  const rails = new Set(ports.map(({ rail }) => rail));
  const canBeShown = all.some((far) => far.leaf !== leaf && rails.has(far.rail) && far.best >= slow);
  const wanted = isProven || !canBeShown ? [] : ports.filter(hasAttemptsLeft);
  return [{ about: 'uplinks', ports: across.length > 0 ? ports : [], leaf, proof, isProven, wanted, isFair }];
}

/** Pairs that were slower than each of their parts has shown that it can be: a bad run, or a fault on their path. */
function askOfPaths(port: Port, { slow }: MeasuredFabric, inQuestion: Set<Port | Leaf>): Question[] {
  const isOdd = ({ near, far, share }: Trial): boolean => {
    if (share >= slow || near.node > far.node) return false;
    const leaves = crossesLeaves(near, far) ? [near.leaf, far.leaf] : [];
    if ([near, far, ...leaves].some((part) => part && inQuestion.has(part))) return false;
    const least = Math.min(near.best, far.best, ...leaves.map((leaf) => leaf?.bestAcross ?? 1));
    return least >= slow && share < slow * Math.min(1, least);
  };
  return [...groupBy(port.trials.filter(isOdd), ({ far }) => far)].flatMap(([other, proof]): Question[] => {
    if (proof.length < port.trials.filter(({ far }) => far === other).length) return [];
    const isProven = proof.length >= PATH_CONFIRMATIONS;
    const canRetry = port.partners.filter((partner) => partner === other).length < MAX_ATTEMPTS;
    const wanted = !isProven && canRetry ? [port] : [];
    return [{ about: 'path', ports: [port, other], proof, isProven, wanted, isFair: (_, far) => far === other }];
  });
}

/** Everything that is still accused, proven or not. */
export function askQuestions(fabric: MeasuredFabric): Question[] {
  const ofParts = [
    ...fabric.leaves.flatMap((leaf) => askOfUplinks(leaf, fabric)),
    ...fabric.ports.flatMap((port) => askOfPort(port, fabric)),
    ...fabric.leaves.flatMap((leaf) => askOfSwitch(leaf, fabric)),
  ];
  const inQuestion = new Set(ofParts.flatMap(({ leaf, ports }): (Port | Leaf)[] => (leaf ? [leaf] : ports)));
  return [...ofParts, ...fabric.ports.flatMap((port) => askOfPaths(port, fabric, inQuestion))];
}
