import { z } from 'zod';
import { defineCheck } from '../../../shared/checks/descriptor.js';
import { chunked, groupBy, sum } from '../../../shared/collections.js';
import { limits } from '../../../shared/limits.js';
import type { WaveNode } from '../../../shared/model/site.js';
import { durationSchema } from '../../../shared/time/duration.js';
import { providedBy } from '../loads/providers.js';
import { hungRule, workloadRules } from '../workloads/rules.js';
import { concludePulse } from './conclusions.js';
import { pulseMetrics } from './metrics.js';

/** Nodes whose rack is not known are pulsed this many at a time. */
const NODES_OF_A_RACK = 8;

/** Turns share a step so that PyTorch starts once for them all. More would tie too many nodes to one timetable. */
const TURNS_A_STEP = 8;

const parameters = z.strictObject({
  duration: durationSchema('1ms', '7d').default(90).describe('How long each rack is pulsed, over all periods together'),
  periods: z
    .array(durationSchema('100ms', '10m'))
    .min(1)
    .max(16)
    .default([0.2, 2, 10])
    .describe('The periods of the pulses. The load is on for half of each'),
  startup: durationSchema('0s', '1h')
    .default(45)
    .describe('The least time for PyTorch to start before the first pulse. A slow trial start extends it'),
  racks: z
    .union([z.int().min(1).max(limits.nodesInHostList), z.literal('all')])
    .default(1)
    .describe('How many racks pulse together. Ask the facility before raising it'),
  turns: z
    .array(
      z
        .int()
        .min(0)
        .max(TURNS_A_STEP - 1),
    )
    .max(limits.nodesInHostList)
    .default([])
    .describe("Set by Airworthy in each round: each node's turn, from 0"),
});

export type PulseParameters = z.output<typeof parameters>;

/** How many pulses each period gets. */
export function pulseCycles({ duration, periods }: PulseParameters): number[] {
  return periods.map((period) => Math.max(1, Math.round(duration / periods.length / period)));
}

export function pulseSeconds(given: PulseParameters): number {
  return sum(pulseCycles(given).map((cycles, index) => cycles * (given.periods[index] ?? 0)));
}

function stepSeconds(given: PulseParameters, turns: number): number {
  return given.startup + turns * pulseSeconds(given);
}

function racksOf(nodes: WaveNode[]): WaveNode[][] {
  return [...groupBy(nodes, (node) => node.rack)].flatMap(([rack, members]) =>
    rack === undefined ? chunked(members, NODES_OF_A_RACK) : [members],
  );
}

// The rules on power judge what `concludePulse` gives, which leaves a node out when its rack is to blame.
const ofNodePower = { type: 'measurement', subject: 'node', optional: true, error: true } as const;

export const pulse = defineCheck<PulseParameters>({
  id: 'burn.pulse',
  area: 'gpu',
  headline: ['wrong-results'],
  domain: 'rack',
  runner: () => import('./runner.js'),
  simulation: () => import('./simulation.js'),
  metrics: pulseMetrics,
  stage: 4,
  summary: 'Load switched on and off in step across a rack, with no power brake, supply fault or voltage sag',
  shape: 'sweep',
  parameters,
  ...providedBy('pulse'),
  load: 'full',
  rules: {
    ...workloadRules,
    hung: hungRule,
    'in-step': {
      type: 'measurement',
      metric: 'pulse_in_step_ratio',
      subject: 'gpu',
      limits: [{ min: 0.9 }],
      effect: 'incomplete',
      action: "The GPU missed pulses, so the rack saw less than the whole swing. Raise the check's startup parameter.",
      remedy: 'fix-setup',
    },
    'wrong-results': {
      type: 'measurement',
      metric: 'pulse_wrong_results',
      subject: 'gpu',
      limits: [{ max: 0 }],
      error: true,
      action: "The GPU computes wrongly as its load swings. Take it out of service, and run NVIDIA's field diagnostic.",
    },
    brake: {
      ...ofNodePower,
      metric: 'pulse_brake_seconds',
      limits: [{ max: 0 }],
      action: "Check the node's power supplies, their cords and the BMC's power limit.",
    },
    supply: {
      ...ofNodePower,
      metric: 'pulse_supply_faults',
      limits: [{ max: 0 }],
      action: "Read the BMC's event log, and reseat or replace the supply that it names.",
    },
    sag: {
      ...ofNodePower,
      metric: 'pulse_voltage_sag_ratio',
      limits: [{ max: 0.1 }],
      action: "Check the node's power cords and its outlets on the PDU.",
    },
    rack: {
      ...ofNodePower,
      subject: 'rack',
      metric: 'pulse_disturbed_nodes',
      limits: [{ max: 0 }],
      action: "The nodes share the cause. Have the rack's PDUs, breakers and feed checked.",
    },
  },
  durationSeconds: (given) => stepSeconds(given, 1 + Math.max(0, ...given.turns)),
  // The unit is a step with one turn, since that is what `durationSeconds` gives for the entry's own parameters.
  expectedRounds(given, nodeCount) {
    const turns = given.racks === 'all' ? 1 : Math.ceil(nodeCount / NODES_OF_A_RACK / given.racks);
    return (Math.ceil(turns / TURNS_A_STEP) * given.startup + turns * pulseSeconds(given)) / stepSeconds(given, 1);
  },
  nextRound({ parameters: { racks }, nodes, steps }) {
    const done = new Set(steps.flatMap((step) => step.nodeIds));
    const next = racksOf(nodes.filter(({ id }) => !done.has(id)));
    if (next.length === 0) return [];
    const members = chunked(next, racks === 'all' ? next.length : racks)
      .slice(0, TURNS_A_STEP)
      .flatMap((together, turn) => together.flat().map(({ id }) => ({ id, turn })));
    return [{ nodeIds: members.map(({ id }) => id), parameters: { turns: members.map(({ turn }) => turn) } }];
  },
  conclude: concludePulse,
});
