// The one state machine of a node. Nothing else quarantines a node, or releases it.

import type { Health, Remark } from './api/monitor-views.js';
import type { Effect, Finding } from './model/finding.js';
import type { RepairAction } from './model/repair.js';
import type { Subject } from './model/subject.js';

const REPAIRS_KEPT = 8;

/** A reset or reboot that the collector has ordered. It counts as tried from then on. */
export interface Repair {
  id: string;
  action: RepairAction;
  /** The parts whose faults it is for. */
  subjects: Subject[];
  bootId: string;
  atMs: number;
  beganAtMs?: number;
  endedAtMs?: number;
  failure?: string;
}

/** The decisions that stand on a node. */
export interface NodeState {
  /** `faultAtMs` is that of the latest fault: only a wave that began after it can end the quarantine. */
  quarantine?: { atMs: number; faultAtMs: number; reason: string };
  releasedAtMs?: number;
  /** When it came back from its last maintenance. */
  repairedAtMs?: number;
  /** Records of it were lost, so it may have a fault that is not known. `request` is what its agent must answer. */
  unsettled?: { atMs: number; request: string };
  /** With `ended`, the node waits for the recheck that closes it. */
  maintenance?: Remark & { ended?: boolean };
  /** It has passed the production plan, or was adopted as already in service. */
  admitted?: boolean;
  /** The node's latest repairs, oldest first. Only the last can be under way. */
  repairs?: Repair[];
}

export interface PassedWave {
  type: 'wave-passed';
  startedAtMs: number;
  endedAtMs: number;
  /** The wave itself put load on the node's GPUs. */
  wasLoaded: boolean;
  hasWaivers: boolean;
  /** A failing finding is still open, which the wave did not disprove. */
  hasOpenFault: boolean;
}

export type Transition =
  | { type: 'fault' | 'wave-failed'; reason: string; atMs: number }
  | PassedWave
  | { type: 'maintenance-began'; remark: Remark }
  | { type: 'maintenance-ended'; by: string; atMs: number; needsRecheck: boolean }
  | { type: 'records-lost'; atMs: number; request: string }
  | { type: 'restated'; request: string }
  /**
   * A new machine has taken another's name. It inherits the quarantine, since the fault may lie in a cable that stayed.
   */
  | { type: 'replaced'; predecessor: NodeState; atMs: number }
  /**
   * An operator released the node without a test, which ends all that a test would. `how` follows the word "Released".
   */
  | { type: 'released'; how: string; atMs: number }
  | { type: 'repair-ordered'; repair: Repair }
  | { type: 'repair-began'; atMs: number }
  | { type: 'repair-ended'; atMs: number; failure?: string }
  | { type: 'repair-cancelled' }
  | { type: 'admitted' };

function afterFault(state: NodeState, reason: string, atMs: number): NodeState {
  const { quarantine } = state;
  if (quarantine && quarantine.faultAtMs >= atMs) return {};
  return { quarantine: { atMs, reason, ...quarantine, faultAtMs: atMs } };
}

function afterPass({ quarantine, maintenance, unsettled }: NodeState, wave: PassedWave): NodeState {
  const { startedAtMs, endedAtMs, wasLoaded } = wave;
  const changes: NodeState = {};
  if (wasLoaded && maintenance?.ended && maintenance.atMs <= startedAtMs)
    Object.assign(changes, { maintenance: undefined, repairedAtMs: endedAtMs });
  const isSettled = !unsettled || (wasLoaded && unsettled.atMs <= startedAtMs);
  if (unsettled && isSettled) changes.unsettled = undefined;
  if (!quarantine || wave.hasOpenFault || !isSettled) return changes;
  // A waiver lifts the quarantine that its own wave set. An earlier one needs load, as it does without a waiver.
  const isLifted =
    wave.hasWaivers && quarantine.faultAtMs <= endedAtMs
      ? wasLoaded || quarantine.atMs >= startedAtMs
      : wasLoaded && quarantine.faultAtMs <= startedAtMs;
  const releasedAtMs = Math.max(endedAtMs, quarantine.faultAtMs + 1);
  return isLifted ? { ...changes, quarantine: undefined, releasedAtMs } : changes;
}

function afterRelease({ quarantine, maintenance, unsettled }: NodeState, atMs: number): NodeState {
  return {
    // An agent reports a quarantine again unless it hears of a release that is later than the fault.
    ...(quarantine && { quarantine: undefined, releasedAtMs: Math.max(atMs, quarantine.faultAtMs + 1) }),
    ...(maintenance?.ended && { maintenance: undefined, repairedAtMs: atMs }),
    ...(unsettled && { unsettled: undefined }),
  };
}

export function repairUnderWay({ repairs }: Pick<NodeState, 'repairs'>): Repair | undefined {
  const last = repairs?.at(-1);
  return last?.endedAtMs === undefined ? last : undefined;
}

/** Updates the repair under way, or forgets it if no changes are given. */
function withRepair(state: NodeState, changes?: Partial<Repair>): NodeState {
  const repair = repairUnderWay(state);
  const earlier = state.repairs?.slice(0, -1) ?? [];
  return repair ? { repairs: changes ? [...earlier, { ...repair, ...changes }] : earlier } : {};
}

/** The fields of the state that the transition changes. One that it ends is present, and undefined. */
export function changesBy(transition: Transition, state: NodeState): NodeState {
  switch (transition.type) {
    case 'fault':
      return afterFault(state, transition.reason, transition.atMs);
    case 'wave-failed': {
      const changes = afterFault(state, transition.reason, transition.atMs);
      return state.maintenance?.ended ? { ...changes, maintenance: undefined } : changes;
    }
    case 'wave-passed':
      return afterPass(state, transition);
    case 'maintenance-began':
      return { maintenance: transition.remark };
    case 'maintenance-ended': {
      const { by, atMs, needsRecheck } = transition;
      if (needsRecheck) return { maintenance: { ...state.maintenance, by, atMs, ended: true } };
      return { maintenance: undefined, repairedAtMs: atMs };
    }
    case 'records-lost':
      return { unsettled: { atMs: transition.atMs, request: transition.request } };
    case 'restated':
      return state.unsettled?.request === transition.request ? { unsettled: undefined } : {};
    case 'replaced': {
      const { quarantine, maintenance } = transition.predecessor;
      const reason = `It replaces a machine that was in quarantine. ${quarantine?.reason}`;
      return { ...(quarantine && afterFault(state, reason, transition.atMs)), ...(maintenance && { maintenance }) };
    }
    case 'released':
      return afterRelease(state, transition.atMs);
    case 'repair-ordered':
      return repairUnderWay(state)
        ? {}
        : { repairs: [...(state.repairs ?? []), transition.repair].slice(-REPAIRS_KEPT) };
    case 'repair-began':
      return withRepair(state, { beganAtMs: transition.atMs });
    case 'repair-ended':
      return withRepair(state, { endedAtMs: transition.atMs, failure: transition.failure });
    case 'repair-cancelled':
      return withRepair(state);
    case 'admitted':
      return state.admitted ? {} : { admitted: true };
  }
}

/** Between the start of its maintenance and the end. The recheck that follows is not part of it. */
export function isUnderRepair({ maintenance }: NodeState): boolean {
  return maintenance !== undefined && !maintenance.ended;
}

/** A fault is likeliest just after a repair, so a node is on probation for `lengthMs` from its return to service. */
export function probationOf(
  { quarantine, maintenance, releasedAtMs, repairedAtMs }: NodeState,
  lengthMs: number,
  nowMs: number,
): { sinceMs: number; untilMs: number } | undefined {
  const sinceMs = Math.max(releasedAtMs ?? Number.NEGATIVE_INFINITY, repairedAtMs ?? Number.NEGATIVE_INFINITY);
  const untilMs = sinceMs + lengthMs;
  return quarantine || maintenance || lengthMs === 0 || nowMs >= untilMs ? undefined : { sinceMs, untilMs };
}

/** How much is heard of a node. Only a `reporting` one can be known to be well. */
export type Presence = 'never-joined' | 'disconnected' | 'connected' | 'reporting';

/** The node's health with its reason, from its state and its open findings. */
export function healthOf(
  { quarantine, maintenance, unsettled }: NodeState,
  findings: readonly Finding[],
  presence: Presence,
  whyUnheard = '',
): [Health, reason: string] {
  const first = (...effects: Effect[]): string | undefined =>
    findings.find(({ effect }) => effects.includes(effect))?.message;
  if (quarantine)
    return ['quarantined', first('fail') ?? `It has yet to pass a retest or recheck under load. ${quarantine.reason}`];
  if (maintenance?.ended) return ['unknown', 'It has yet to pass the recheck that ends its maintenance.'];
  if (maintenance) return ['unknown', 'It is in maintenance.'];
  if (presence === 'never-joined') return ['unknown', 'It has never joined.'];
  if (presence === 'disconnected') return ['unknown', whyUnheard];
  if (unsettled)
    return [
      'unknown',
      'Records of it were lost, and its agent has not reported its faults again. A passed recheck settles that.',
    ];
  const gap = first('incomplete');
  if (gap) return ['unknown', gap];
  const advice = first('advise', 'fail');
  if (advice) return ['degraded', advice];
  return presence === 'reporting' ? ['healthy', ''] : ['unknown', 'No telemetry has come from it yet.'];
}
