import type { Subject } from './subject.js';

export const findingKinds = ['spec', 'event', 'peer', 'drift', 'group', 'spread', 'missing'] as const;

export type FindingKind = (typeof findingKinds)[number];

/** What a broken rule does to the verdict. Missing evidence leaves it `incomplete`. */
export type Effect = 'fail' | 'advise' | 'incomplete';

/** What to do about a finding, for programs. Its `action` says the same to people. */
export const remedies = ['restart-job', 'reset-gpu', 'reboot', 'inspect', 'replace', 'fix-setup', 'retest'] as const;

export type Remedy = (typeof remedies)[number];

/** What showed a finding to the collector. `watch` is its own watch on silent nodes. */
export const findingSources = ['wave', 'event', 'telemetry', 'drift', 'inventory', 'watch'] as const;

export type FindingSource = (typeof findingSources)[number];

/** A rule that a subject broke. */
export interface Finding {
  kind: FindingKind;
  effect: Effect;
  rule: string;
  check: string;
  /** The plan entry, where a wave raised it. */
  entry?: string;
  subject: Subject;
  /** Of a GPU. It is added where findings are shown, and is no part of a verdict. */
  serial?: string;
  metric?: string;
  value?: number;
  reference?: number;
  /** A sentence that can be read alone. It names the subject, the value and the reference. */
  message: string;
  /** What to do. */
  action: string;
  /** Absent only in verdicts and certificates of store version 1. */
  remedy?: Remedy;
  /** The steps and events that show it. */
  evidence: { stepIds: string[]; eventIds: string[] };
  /** Between the failing limit and the passing one. */
  marginal?: boolean;
}

export type Verdict = 'pass' | 'fail' | 'incomplete';

const SEVERITIES: Record<Effect, number> = { advise: 0, incomplete: 1, fail: 2 };

export function severityOf({ effect }: Pick<Finding, 'effect'>): number {
  return SEVERITIES[effect];
}

/** The message, with the serial number where it names a GPU: "node-026 GPU 4 (GPU-8f3a…, serial 1650): …". */
export function describeFinding({ message, subject: { label }, serial }: Finding): string {
  if (!serial || message.includes(serial)) return message;
  const named = label.endsWith(')') ? `${label.slice(0, -1)}, serial ${serial})` : `${label} (serial ${serial})`;
  return label && message.includes(label) ? message.replace(label, () => named) : `${message} Serial ${serial}.`;
}

/** A slow storage system fails a wave for all its clients, yet shows nothing about any of them. */
export function isNodesFault({ effect, subject }: Finding): boolean {
  return effect === 'fail' && subject.kind !== 'fleet';
}

/** Findings with one key are the same finding. A GPU's key holds no node, so its findings follow it. */
export function findingKey({ check, rule, subject }: Pick<Finding, 'check' | 'rule' | 'subject'>, detail = ''): string {
  return [check, rule, subject.id, detail].join('|');
}

/** A finding with the nodes that it concerns. */
export interface PlacedFinding extends Finding {
  nodeIds: string[];
  /**
   * These three are set when findings from different times are grouped. Without them, findings count as simultaneous.
   */
  source?: FindingSource;
  waveId?: string;
  openedAtMs?: number;
}

/** One cause, with the findings that it explains as its members. */
export interface Cause extends Finding {
  nodeIds: string[];
  members: Cause[];
}
