import {
  describePart,
  type FabricFault,
  type FabricNode,
  type IsolationInput,
  type PairResult,
} from '../../../shared/analysis/isolation/fabric.js';
import { maxIsolationRounds, planIsolation } from '../../../shared/analysis/isolation/plan-isolation.js';
import { listNames } from '../../../shared/analysis/sentences.js';
import { median } from '../../../shared/analysis/statistics.js';
import type { Conclusion, PastStep, PlannedStep, WaveView } from '../../../shared/checks/descriptor.js';
import { groupBy, unique } from '../../../shared/collections.js';
import { formatCount } from '../../../shared/format.js';
import type { Measurement } from '../../../shared/model/measurement.js';
import type { WaveNode } from '../../../shared/model/site.js';
import { nodeSubject, type Subject, sharedSubject } from '../../../shared/model/subject.js';
import { describeRailLink, plannedEnd, type ScannedRail, scannedFabric } from '../scanned-fabric.js';
import type { IsolationParameters } from './check.js';

type Wave = WaveView<IsolationParameters>;

/** Stands for a node's rails until a step has named them. */
const ALL_RAILS = '*';

/** Each node's rails. The scan shows the actual cabling, so it takes precedence over the inventory. */
function railsByNode(wave: Wave): Map<WaveNode, ScannedRail[]> {
  const scanned = groupBy(scannedFabric(wave.stepsOf('fabric.switches'), wave.nodes)?.rails ?? [], ({ node }) => node);
  const steps = [...wave.stepsOf('fabric.ports'), ...wave.stepsOf('fabric.bandwidth'), ...wave.steps];
  const results = groupBy(
    steps.flatMap((step) => step.results),
    ({ nodeId }) => nodeId,
  );
  return new Map(
    wave.nodes.map((node) => {
      const subjects = (results.get(node.id) ?? []).flatMap((result) => result.subjects);
      const names = unique(subjects.filter(({ kind }) => kind === 'port').map(({ label }) => label));
      if (wave.steps.length === 0 && names.length === 0) names.push(ALL_RAILS);
      return [node, names.map((name) => scanned.get(node)?.find((rail) => rail.name === name) ?? { node, name })];
    }),
  );
}

function ratesOf({ results }: PastStep): Measurement[] {
  return results
    .flatMap(({ measurements }) => measurements)
    .filter(({ metric }) => metric === 'rdma_bandwidth_bytes_per_second');
}

/** A rail is as fast as the slower of its two directions. */
function resultsOf(step: PastStep): PairResult[] {
  const [a, b] = step.nodeIds;
  if (!a || !b) return [];
  return [...groupBy(ratesOf(step), ({ subject }) => subject.label)].flatMap(([rail, own]) => {
    const value = Math.min(...own.map((rate) => rate.value));
    const bothWays = unique(own.map(({ labels }) => labels?.operation)).length > 1;
    return bothWays || value === 0 ? [{ a, b, rail, value }] : [];
  });
}

function inputOf(wave: Wave, rails: Map<WaveNode, ScannedRail[]>): IsolationInput {
  const leafOf = ({ node, name, link }: ScannedRail): string | undefined =>
    link?.far.name ?? plannedEnd(node, name)?.name ?? node.leaf;
  const nodes: FabricNode[] = [...rails]
    .filter(([, own]) => own.length > 0)
    .map(([{ id }, own]) => ({ id, rails: own.map((rail) => ({ name: rail.name, leaf: leafOf(rail) })) }));
  const present = new Set(nodes.map(({ id }) => id));
  const rounds = [...groupBy(wave.steps, ({ round }) => round).values()].map((steps) =>
    steps.filter(({ nodeIds }) => nodeIds.every((id) => present.has(id))).flatMap(resultsOf),
  );
  const { exhaustive, smallestLoss, floorShare, crossLeafShare } = wave.parameters;
  const lineRates = wave.steps.flatMap(ratesOf).flatMap(({ expected }) => expected ?? []);
  const floor = lineRates.length > 0 ? floorShare * median(lineRates) : undefined;
  return { nodes, rounds, exhaustive, smallestLoss, floor, crossLeafShare };
}

export function nextIsolationRound(wave: Wave): PlannedStep[] {
  // A lone node still takes a step, to say that it has no partner or no fabric.
  if (wave.nodes.length === 1) return wave.steps.length > 0 ? [] : [{ nodeIds: wave.nodes.map(({ id }) => id) }];
  const step = planIsolation(inputOf(wave, railsByNode(wave)));
  if (step.done) return [];
  return step.pairs.map(({ a, b, rails }) => ({
    nodeIds: [a, b],
    parameters: { rails: rails.includes(ALL_RAILS) ? [] : rails },
  }));
}

function subjectOf({ part }: FabricFault, rails: Map<WaveNode, ScannedRail[]>): Subject {
  if (part.kind === 'switch') return sharedSubject('switch', part.name);
  if (part.kind === 'node') return nodeSubject(part.node);
  const rail = [...rails].find(([{ id }]) => id === part.node)?.[1].find(({ name }) => name === part.rail);
  return sharedSubject('link', rail ? describeRailLink(rail) : `${part.node} ${part.rail}`);
}

function faultNote({ part, nodes, measurements }: FabricFault): string {
  const shown = `${formatCount(measurements, 'measurement')} show it.`;
  if (part.kind !== 'switch') return `It is slow with partners that are fast with others. ${shown}`;
  const scope = part.scope === 'uplinks' ? 'Only traffic over its uplinks is slow' : 'Traffic within it is slow too';
  return `${scope}, for ${formatCount(nodes.length, 'node')}. ${shown}`;
}

export function concludeIsolation(wave: Wave): Conclusion[] {
  const rails = railsByNode(wave);
  const input = inputOf(wave, rails);
  if (input.nodes.length < 2) return [];
  const conclude = (nodeIds: string[], measurement: Omit<Measurement, 'conditions'>): Conclusion => ({
    nodeIds,
    measurement: { ...measurement, conditions: { tool: 'perftest' } },
  });
  // If a node left in mid-sweep, the planner wants more rounds. Empty ones make it finish and list its suspects.
  const length = Math.max(input.rounds.length, maxIsolationRounds(input.nodes.length, input.exhaustive));
  const answer = planIsolation({ ...input, rounds: Array.from({ length }, (_, round) => input.rounds[round] ?? []) });
  if (!answer.done || wave.steps.length === 0) return [];
  const names = new Map(wave.nodes.map(({ id, name }) => [id, name]));
  const nameOf = (id: string): string => names.get(id) ?? id;
  const expected = answer.reference;
  return [
    ...answer.faults.map((fault) =>
      conclude(fault.nodes, {
        metric: `fabric_slow_${fault.part.kind}_bytes_per_second`,
        subject: subjectOf(fault, rails),
        value: fault.value,
        expected,
        note: faultNote(fault),
      }),
    ),
    ...answer.suspects.map(({ parts, nodes, value }) => {
      const subject = sharedSubject('fleet', `the fabric of ${listNames(nodes.map(nameOf))}`);
      const suspects = listNames(parts.map((part) => describePart(part, nameOf)));
      const note =
        parts.length > 0
          ? `The suspects are ${suspects}.`
          : 'Each is fast with others, so the cause lies between them.';
      return conclude(nodes, { metric: 'fabric_suspect_bytes_per_second', subject, value, expected, note });
    }),
    ...[...groupBy(answer.unmeasured, ({ node }) => node)].map(([node, own]) =>
      conclude([node], {
        metric: 'fabric_unmeasured_ports',
        subject: nodeSubject(node),
        value: own.length,
        note: `${listNames(own.map(({ rail }) => rail))}.`,
      }),
    ),
  ];
}
