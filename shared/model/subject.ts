export const subjectKinds = [
  'node',
  'gpu',
  'gpu-pair',
  'port',
  'node-pair',
  'mount',
  'component',
  'link',
  'rack',
  'switch',
  'fleet',
] as const;

export type SubjectKind = (typeof subjectKinds)[number];

/** What was measured. A `component` is any other part of a node: a drive, fan, sensor or on-board switch. */
export interface Subject {
  kind: SubjectKind;
  /** Stable across reboots and renames. Never an index or a host name. */
  id: string;
  /** For people, without the node's name: "GPU 4 (GPU-8f3a…)", "mlx5_2". Empty for a node. */
  label: string;
  /** Where the part sits in its node. Parts in the same slot of like nodes run equally warm. */
  slot?: string;
}

interface GpuName {
  uuid: string;
  index: number;
}

export function nodeSubject(nodeId: string): Subject {
  return { kind: 'node', id: nodeId, label: '' };
}

/** A GPU that a log names by its index alone has its node and index in place of a UUID, which its label leaves out. */
export function gpuSubject({ uuid, index }: GpuName): Subject {
  const label = /[/:]gpu\d+$/.test(uuid) ? `GPU ${index}` : `GPU ${index} (${uuid.slice(0, 12)}…)`;
  return { kind: 'gpu', id: uuid, label, slot: String(index) };
}

export function gpuPairSubject(from: GpuName, to: GpuName): Subject {
  const label = `GPU ${from.index} → GPU ${to.index}`;
  return { kind: 'gpu-pair', id: `${from.uuid}>${to.uuid}`, label, slot: `${from.index}>${to.index}` };
}

/** A part that has no identity away from its node, such as a port, mount or sensor. */
export function partSubject(kind: 'port' | 'mount' | 'component', nodeId: string, name: string): Subject {
  return { kind, id: `${nodeId}/${name}`, label: name, slot: name };
}

/** Something that nodes share, known by its name in the site's inventory. */
export function sharedSubject(kind: 'link' | 'rack' | 'switch' | 'fleet', name: string): Subject {
  return { kind, id: `${kind}/${name}`, label: kind === 'fleet' ? name : `${kind} ${name}` };
}

export const FLEET = sharedSubject('fleet', 'the fleet');

/** What a group of subjects shares: a rack or a switch, or anything that a table has a column for. */
export function domainSubject(attribute: string, name: string): Subject {
  if (attribute === 'rack' || attribute === 'switch') return sharedSubject(attribute, name);
  return { kind: 'fleet', id: `${attribute.replaceAll('/', ' ')}/${name}`, label: `${attribute} ${name}` };
}

export function isShared({ kind }: Subject): boolean {
  return kind === 'link' || kind === 'rack' || kind === 'switch' || kind === 'fleet';
}

export function isGpuOrPair({ kind }: Subject): boolean {
  return kind === 'gpu' || kind === 'gpu-pair';
}

const NOUNS: Partial<Record<SubjectKind, string>> = { gpu: 'GPU', 'gpu-pair': 'GPU pair', 'node-pair': 'node pair' };

export function nounOf({ kind }: Subject): string {
  return NOUNS[kind] ?? kind;
}

/** "node-026 GPU 4 (GPU-8f3a…)". */
export function describeSubject(nodeName: string, subject: Subject): string {
  return isShared(subject) ? subject.label : `${nodeName} ${subject.label}`.trim();
}
