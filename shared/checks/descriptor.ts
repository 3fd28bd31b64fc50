import { z } from 'zod';
import type { Finding } from '../model/finding.js';
import type { GpuSpec } from '../model/gpu-spec.js';
import type { JsonObject } from '../model/json.js';
import type { Measurement } from '../model/measurement.js';
import type { MetricTable } from '../model/metrics.js';
import type { CheckResult } from '../model/result.js';
import type { RuleInput } from '../model/rule.js';
import type { Domain, WaveNode } from '../model/site.js';
import type { Shape } from '../model/step.js';

/** A finished step, with what its members reported. */
export interface PastStep {
  id: string;
  round: number;
  nodeIds: string[];
  /** What the round added to the entry's parameters. */
  parameters: JsonObject;
  results: CheckResult[];
}

/** What a check may know of its wave when it plans a round or concludes. */
export interface WaveView<Parameters> {
  parameters: Parameters;
  /** The nodes that can take part, in name order. */
  nodes: WaveNode[];
  /** This plan entry's steps so far, oldest first. */
  steps: PastStep[];
  /** The steps of an earlier entry, by its check. */
  stepsOf(check: string): PastStep[];
  /** The result of this entry that a node is judged on. */
  resultOf(nodeId: string): CheckResult | undefined;
  /** In a retest: what this entry concluded of the node in the wave before. */
  concludedBefore(nodeId: string): Measurement[];
  /** The rules that a result breaks, against the specification and the peers measured so far. */
  judge(result: CheckResult): Finding[];
}

/** Nodes that run one step together, in rank order. */
export interface PlannedStep {
  nodeIds: string[];
  /** Laid over the entry's parameters, so the descriptor's schema must accept them. */
  parameters?: JsonObject;
}

/** A value that only the results of several nodes give. The gate judges it for each node in `nodeIds`. */
export interface Conclusion {
  nodeIds: string[];
  measurement: Measurement;
}

/** A set of comparable logs from one tool, on a known GPU model. */
export interface LoggedRun {
  example: Measurement;
  spec: GpuSpec;
  /** The largest message that was sent, and how many GPUs of a node took part. */
  largestBytes: number;
  gpuCount: number;
}

export interface CheckDescriptor<Parameters = unknown> {
  id: string;
  stage: 1 | 2 | 3 | 4 | 5;
  /** The part of a node that it tests. One repair can disturb, and one fault can break, all checks of an area. */
  area: 'gpu' | 'host' | 'monitoring' | 'ethernet' | 'fabric' | 'storage' | 'training';
  /** What nodes share that can break its rules on all of them at once. */
  domain?: Domain;
  /** What the check tests, for the manual and the dashboard. */
  summary: string;
  /**
   * `node`: each node alone. `pair`: nodes two by two; a failed pair's ends then each meet a good partner.
   * `group`: all nodes at once, or groups of `groupSize`; a group that one node broke runs again without it.
   * `sweep`: whatever `nextRound` plans. The gate judges a node's last step, and the conclusions.
   */
  shape: Shape;
  /** A strict object with a default for every key. Parsing its own output must give the same output. */
  parameters: z.ZodType<Parameters>;
  /** The outside programs that it drives. */
  tools: string[];
  /** The load providers that can run it, the preferred first, named as in a measurement's `conditions.tool`. */
  providers?: string[];
  /** `gpu` never starts on a busy GPU. `full` also draws full power, so it ramps by rack and then settles. */
  load: 'none' | 'gpu' | 'full';
  /** It judges what an earlier load left in the wave's memory, and so covers only the GPUs that were loaded. */
  readsLoad?: boolean;
  /** Short enough that a marginal or peer-only result is measured once more before it fails. */
  remeasure?: boolean;
  /** Members of a group start together but do not depend on each other, so a failed group is not run again. */
  independent?: boolean;
  /** Its runner meets the others at no barrier of its own, so a step need not name them all. */
  onlyStartsTogether?: boolean;
  /** A group holds the nodes of one NVLink domain, or nodes that are in none. */
  withinDomain?: boolean;
  /** A sweep that looks for the cause of earlier failures, so nodes that have failed take part too. */
  diagnostic?: boolean;
  /** Interrupts service, so it needs the wave's flag and the node's permission. */
  disruptive?: boolean;
  /** No built-in plan holds it. */
  optIn?: boolean;
  /** The default policy, by a short name that is unique within the check. */
  rules: Record<string, RuleInput>;
  /** The rules whose value best sums up the check, in order. The default is the first rule that is not optional. */
  headline?: string[];
  /** Metrics that no other check has, from a `metrics.ts` in its folder. */
  metrics?: MetricTable;
  /** Imports the module that exports its runner. Only an agent calls it. */
  runner(): Promise<object>;
  /** Imports a module that exports `simulation`: the tools and faults of this check alone. */
  simulation?(): Promise<object>;
  /**
   * The parameters that the site's inventory gives for one node. Such a check is in no built-in plan: a burn-in of any
   * plan begins with it, where the inventory gives some.
   */
  fromInventory?(node: WaveNode): JsonObject | undefined;
  /** What one step takes on healthy hardware. */
  durationSeconds(parameters: Parameters): number;
  /** When the step is ended. Three times the duration and two minutes where absent. */
  deadlineSeconds?(parameters: Parameters): number;
  /** How long the others wait for a member that has gone silent. Five minutes where absent. */
  absenceSeconds?(parameters: Parameters): number;
  groupSize?(parameters: Parameters): number;
  /** How many rounds a healthy wave of this size takes, for the estimate. One where absent. */
  expectedRounds?(parameters: Parameters, nodeCount: number): number;
  /** Steps on disjoint nodes that run at once; none when the sweep is over. It depends on `wave` alone. */
  nextRound?(wave: WaveView<Parameters>): PlannedStep[];
  /** If a tool's log shows a run like this check's own, gives the fields that make the check's limits apply to it. */
  fromLog?(run: LoggedRun): Partial<Measurement> | undefined;
  conclude?(wave: WaveView<Parameters>): Conclusion[];
}

export function defineCheck<Parameters>(descriptor: CheckDescriptor<Parameters>): CheckDescriptor<Parameters> {
  return descriptor;
}

/** What the checks that only read a node's state have in common. */
export const passiveCheck = {
  stage: 1,
  shape: 'node',
  load: 'none',
  parameters: z.strictObject({}),
  durationSeconds: () => 2,
} as const;

/** For a check that short plans run on rented machines, where some of what it looks at is out of reach. */
export const unseenParameter = {
  unseen: z
    .enum(['incomplete', 'listed'])
    .default('incomplete')
    .describe(
      'Whether something that needs root or the host makes the check incomplete, or is only listed in the result',
    ),
};
