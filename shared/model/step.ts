import type { Json, JsonObject } from './json.js';
import type { RepairOrder, WaivedState } from './repair.js';

/** One node alone; two nodes; any number at once; or a series of groups that the check plans itself. */
export type Shape = 'node' | 'pair' | 'group' | 'sweep';

export interface StepMember {
  nodeId: string;
  name: string;
  /** Where its peers reach it. */
  address: string;
}

/** The collector's permission for the members to pass a barrier. */
export interface BarrierRelease {
  name: string;
  /** By the collector's clock. */
  atMs: number;
  /** What each member brought, by node id. A member that never arrived is absent. */
  payloads: Record<string, Json>;
}

/** One node's part in one attempt at a check. */
export interface Step {
  /** The same for all members. */
  id: string;
  waveId: string;
  entry: string;
  check: string;
  attempt: number;
  shape: Shape;
  parameters: JsonObject;
  /** The load provider to use if the node has it. */
  provider?: string;
  /** In rank order. The first leads a group and serves a pair. */
  members: StepMember[];
  /** This node's place in `members`. */
  rank: number;
  /** How long after the start this node brings its load up, so that racks ramp in turn. */
  rampDelayMs: number;
  /** The longest ramp delay of any member. */
  rampTotalMs: number;
  /** How long the agent may run the step, with or without a collector. */
  leaseMs: number;
  /** Start load even on a GPU that runs someone's job. */
  force: boolean;
  /** The wave allows disruptive checks. The node's own settings must allow them too. */
  disruptive: boolean;
  releases: BarrierRelease[];
}

/** What the collector has decided of a node. The agent keeps it, and reports a quarantine that a later one has forgotten. */
export interface Standing {
  /** The time of the node's latest fault or release, or 0. */
  atMs: number;
  /** The reason, where it is in quarantine. */
  quarantine?: string;
  /** The checks that it must pass again. */
  checks: string[];
  /** The UUIDs of its GPUs that have a fault. */
  gpus: string[];
  waived: WaivedState[];
}

/** All that the collector wants of a node. Each one replaces the last, so a lost or repeated one does no harm. */
export interface Assignment {
  collectorNowMs: number;
  waveId?: string;
  step?: Step;
  /** Close every handle on the GPUs, so that they can be reset or the driver replaced. */
  maintenance: boolean;
  standing?: Standing;
  /** Records were lost. The agent sends its latest events again, then a `restated` event with this as its `request`. */
  restate?: string;
  /** The node has a fault. The agent saves what a vendor will ask for, once for each value of this. */
  capture?: string;
  repair?: RepairOrder;
}

export interface BarrierArrival {
  name: string;
  payload: Json;
}

/** All that a node is doing. Each one replaces the last. */
export interface AgentStatus {
  step?: { id: string; arrivals: BarrierArrival[] };
  /** Someone's job runs on a GPU. */
  busy: boolean;
  /** The agent has closed its handles on the GPUs. */
  released: boolean;
}

/** The barrier that every step of several members begins with. */
export const START_BARRIER = 'step-start';
