import { checkById } from '../catalogue.js';
import { compareNames, unique } from '../collections.js';
import { AirworthyError } from '../errors.js';
import type { WaveNode } from '../model/site.js';
import type { Step, StepMember } from '../model/step.js';
import { deadlineSeconds } from './phases.js';
import type { WaveState, WaveStep } from './wave-state.js';

/** Nodes of unknown rack ramp in lots of this many. */
const NODES_PER_LOT = 8;

export interface WaveOptions {
  /** Start load even on GPUs that run jobs. */
  force: boolean;
  disruptive: boolean;
  /** The time between one rack's load coming up and the next one's. */
  rampSeconds: number;
}

/** Each node's turn in a ramp, from zero, by its id. */
export function rampTurns(nodes: readonly WaveNode[]): Map<string, number> {
  const racks = unique(nodes.flatMap(({ rack }) => rack ?? [])).sort(compareNames);
  const places = new Map(racks.map((rack, place) => [rack, place]));
  let unplaced = 0;
  const turnOf = ({ rack }: WaveNode): number =>
    rack === undefined ? racks.length + Math.floor(unplaced++ / NODES_PER_LOT) : (places.get(rack) ?? 0);
  return new Map(nodes.map((node) => [node.id, turnOf(node)]));
}

/** Writes out a wave's steps as each member's agent gets them. */
export class StepOrders {
  private readonly nodes: Map<string, WaveNode>;
  private readonly turns: Map<string, number>;
  private readonly lastTurn: number;

  constructor(
    private readonly state: WaveState,
    private readonly options: WaveOptions,
  ) {
    this.nodes = new Map(state.nodes.map((node) => [node.id, node]));
    this.turns = rampTurns(state.nodes.filter(({ inventory, partner }) => inventory && !partner));
    this.lastTurn = unique(this.turns.values()).reduce((last, turn) => Math.max(last, turn), 0);
  }

  for(step: WaveStep, nodeId: string): Step {
    const entry = this.state.plan.checks.find(({ id }) => id === step.entry);
    if (!entry)
      throw new AirworthyError('corrupt', `step ${step.id} is of ${step.entry}, which its plan does not hold`);
    const descriptor = checkById(entry.check);
    const node = descriptor.fromInventory && this.nodes.get(nodeId);
    const parameters = { ...entry.parameters, ...step.parameters, ...(node && descriptor.fromInventory?.(node)) };
    // Members that compute together cannot start in turn.
    const ramps = descriptor.load === 'full' && (descriptor.shape === 'node' || descriptor.independent === true);
    const turnMs = ramps ? Math.round(this.options.rampSeconds * 1000) : 0;
    return {
      id: step.id,
      waveId: this.state.id,
      entry: entry.id,
      check: entry.check,
      attempt: step.attempt,
      shape: descriptor.shape,
      parameters,
      ...(entry.provider !== undefined && { provider: entry.provider }),
      ...this.placeIn(step, nodeId, descriptor.onlyStartsTogether),
      rampDelayMs: turnMs * (this.turns.get(nodeId) ?? 0),
      rampTotalMs: turnMs * this.lastTurn,
      leaseMs: Math.ceil(deadlineSeconds(descriptor, parameters) * 1000) + 2 * turnMs * this.lastTurn,
      force: this.options.force,
      disruptive: this.options.disruptive,
      releases: [...step.releases],
    };
  }

  private placeIn(step: WaveStep, nodeId: string, onlyStartsTogether = false): Pick<Step, 'members' | 'rank'> {
    const memberOf = (id: string): StepMember[] => {
      const node = this.nodes.get(id);
      return node ? [{ nodeId: id, name: node.name, address: node.inventory?.address ?? '' }] : [];
    };
    // Telling all n members of each other would take n² bytes. Naming one other makes its agent wait for the start.
    if (onlyStartsTogether)
      return {
        members: unique([nodeId, ...step.nodeIds.slice(0, 2)])
          .slice(0, 2)
          .flatMap(memberOf),
        rank: 0,
      };
    return { members: step.nodeIds.flatMap(memberOf), rank: step.nodeIds.indexOf(nodeId) };
  }
}
