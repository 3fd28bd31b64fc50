import { checkById } from '../catalogue.js';
import type { PastStep } from '../checks/descriptor.js';
import type { Evidence, EvidenceResult, ReferenceSet } from '../gate/evidence.js';
import type { Digests } from '../model/digests.js';
import type { NodeEvent } from '../model/event.js';
import { type Lack, lacksFor } from '../model/inventory.js';
import type { Measurement } from '../model/measurement.js';
import type { Policy } from '../model/rule.js';
import type { Waiver } from '../model/schemas.js';
import type { WaveNode } from '../model/site.js';
import type { BarrierRelease } from '../model/step.js';
import type { Plan, PlanEntry } from '../plans/plan.js';
import type { PeerValue } from '../rules/peers.js';

export interface Participant extends WaveNode, Pick<Evidence, 'collectorFindings'> {
  /** A passed node, lent to a retest as a partner. It gets no verdict. */
  partner?: boolean;
  /** The entries that the wave leaves out on purpose. */
  skipped?: string[];
  /** In a retest: the entries that run again, and the evidence that is carried over for the others. */
  retest?: { entries: string[] } & Pick<Evidence, 'results' | 'conclusions' | 'events'>;
  /** In a retest: the conclusions of the wave before, for a check whose peers do not run again. They are not judged. */
  concludedBefore?: Evidence['conclusions'];
}

export interface WaveStep extends PastStep {
  /** The index of its phase in the plan. */
  phase: number;
  entry: string;
  attempt: number;
  /** Members whose result is not held for or against them: a good partner, or all of a search for the culprit. */
  witnesses: string[];
  releases: BarrierRelease[];
}

/** All that planning and judging a wave depend on. */
export interface WaveState {
  id: string;
  plan: Plan;
  policy: Policy;
  /** In name order. */
  nodes: Participant[];
  /** Oldest first. */
  steps: WaveStep[];
  /** By node id. */
  events: Map<string, NodeEvent[]>;
  waivers: ReadonlyMap<string, Waiver[]>;
  /** While it runs: why a node takes no more load, by its id. */
  loadStops?: Map<string, string>;
  /** While it runs: ends the ids of new steps, where the store may have lost steps that agents have run. */
  rollbackMark?: string;
  /** In a retest, the first wave's. Its cohorts, majorities and votes hold wherever it has them. */
  inherited?: ReferenceSet;
  /** The stored fleet, which a small wave is compared with. */
  history?: {
    valuesOf(check: string, example: Measurement): PeerValue[];
    majorities: ReferenceSet['majorities'];
    /** That of one GPU, or else those of the latest few that passed. */
    digestBaselines(cohort: string, subjectId?: string): { subjectId: string; values: Digests['values'] }[];
  };
}

export function runsEntry(node: Participant, entry: string): boolean {
  return !node.partner && !node.skipped?.includes(entry) && (node.retest?.entries.includes(entry) ?? true);
}

export function lacksOf({ inventory }: Participant, { check, parameters, unsupported }: PlanEntry): Lack[] {
  const lacks = inventory?.lacks.filter((lack) => lack.check === check) ?? [];
  return lacks.length > 0 ? lacksFor(lacks, { ...parameters, unsupported: unsupported ?? 'incomplete' }) : [];
}

/** The results that each node is judged on, oldest first, by node id. */
export function countedResults({ plan, nodes, steps }: WaveState): Map<string, EvidenceResult[]> {
  // A sweep changes partners by design, not because they may have been at fault, so the errors of every round stand.
  const sweeps = new Set(plan.checks.flatMap(({ id, check }) => (checkById(check).shape === 'sweep' ? id : [])));
  const counted = new Map(nodes.map((node) => [node.id, [...(node.retest?.results ?? [])]]));
  const latest = new Map<string, { company: string; result: EvidenceResult }[]>();
  for (const step of steps) {
    const company = sweeps.has(step.entry) ? '' : step.nodeIds.toSorted().join();
    const witnesses = new Set(step.witnesses);
    for (const reported of step.results.filter(({ nodeId }) => !witnesses.has(nodeId))) {
      const key = `${reported.nodeId}|${step.entry}`;
      const earlier = latest.get(key) ?? [];
      for (const attempt of earlier) if (attempt.company !== company) attempt.result.superseded = true;
      const result: EvidenceResult = { ...reported };
      latest.set(key, [...earlier, { company, result }]);
      counted.get(reported.nodeId)?.push(result);
    }
  }
  return counted;
}

/** Why the node does not run this entry, where it has load and a hazard has stopped the node's. */
export function loadStopOf({ loadStops }: WaveState, nodeId: string, { check }: PlanEntry): string | undefined {
  return checkById(check).load === 'none' ? undefined : loadStops?.get(nodeId);
}
