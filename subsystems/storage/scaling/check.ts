import { z } from 'zod';
import { MIN_PEERS } from '../../../shared/analysis/levels.js';
import { median } from '../../../shared/analysis/statistics.js';
import { type Conclusion, defineCheck, type PastStep } from '../../../shared/checks/descriptor.js';
import { groupBy } from '../../../shared/collections.js';
import { formatValue } from '../../../shared/format.js';
import { limits } from '../../../shared/limits.js';
import type { Measurement } from '../../../shared/model/measurement.js';
import type { MetricName } from '../../../shared/model/metrics.js';
import { nodeSubject, partSubject } from '../../../shared/model/subject.js';
import { type Client, clientsOf, mergedP99, overlapRule, totalOf } from '../client-runs.js';
import {
  dataSize,
  heldBackNote,
  ioRules,
  layOutDeadlineSeconds,
  mountParameter,
  runSeconds,
  smallReadLimits,
  storageSystemSubject,
} from '../rules.js';

/** Without a target for one client, this share of linear scaling is expected until the site's total is reached. */
const FAIR_SCALING = 0.7;
/** A total this far under the peak has begun to fall, and is not noise. */
const FALLING_SHARE = 0.9;
/** A client under this share of the others' rate is slow. Peer statistics flag the same loss in any cohort. */
const SLOW_SHARE = 0.6;
const OPERATIONS = ['read', 'write'] as const;
const TOTAL_TARGETS = { read: 'totalRead', write: 'totalWrite' } as const;

type Operation = (typeof OPERATIONS)[number];
type Value = Omit<Measurement, 'subject' | 'conditions'>;

/** The given counts, then doubling, and last the whole wave. */
export function clientCounts(given: readonly number[], nodeCount: number): number[] {
  const counts = [...new Set(given)].sort((left, right) => left - right);
  for (let next = (counts.at(-1) ?? 1) * 2; next < nodeCount; next *= 2) counts.push(next);
  return [...counts.filter((count) => count < nodeCount), nodeCount];
}

function curveValues(rounds: readonly Client[][], operation: Operation): Value[] {
  const curve = rounds.map((clients) => ({ count: clients.length, total: totalOf(clients, operation) }));
  const [first] = curve;
  if (!first?.total) return [];
  const single = first.total / first.count;
  const targets = rounds.at(-1)?.[0]?.targets ?? {};
  const ceiling = targets[TOTAL_TARGETS[operation]];
  const perClient = targets[operation] ?? single * FAIR_SCALING;
  const values = curve.flatMap(({ count, total }): Value[] => {
    const point = (metric: MetricName, value: number): Value => ({
      metric,
      value,
      labels: { operation, clients: String(count) },
    });
    // One client alone says too little about the system: it is judged as a node.
    const expected = ceiling && count > 1 ? Math.min(ceiling, count * perClient) : undefined;
    return [
      { ...point('storage_total_bytes_per_second', total), expected },
      point('storage_mean_client_bytes_per_second', total / count),
      point('storage_scaling_efficiency_ratio', total / (count * single)),
    ];
  });

  const kept = curve.map(
    ({ total }, index) => total / Math.max(...curve.slice(0, index + 1).map((point) => point.total)),
  );
  const worst = Math.min(...kept);
  const start = curve[kept.findIndex((share) => share < FALLING_SHARE)] ?? curve[kept.lastIndexOf(worst)];
  const points = curve.map(({ count, total }) => `${formatValue(total, 'bytes_per_second')} at ${count}`).join(', ');
  const note = `${worst < FALLING_SHARE ? `It collapses from ${start?.count} clients on. ` : ''}By clients: ${points}.`;
  const labels = { operation, clients: String(start?.count) };
  return curve.length > 1 ? [...values, { metric: 'storage_peak_kept_ratio', value: worst, labels, note }] : values;
}

function concludeMount(mount: string, rounds: readonly Client[][]): Conclusion[] {
  const everyone = rounds.at(-1) ?? [];
  const [first] = everyone;
  if (!first) return [];
  const values = OPERATIONS.flatMap((operation) => curveValues(rounds, operation));
  const p99 = mergedP99(everyone, 'latency');
  const labels = { kind: first.kind, clients: String(everyone.length) };
  if (p99) values.push({ metric: 'storage_read_p99_seconds', value: p99, labels, expected: first.targets.latency });

  const conditions = { tool: 'fio' };
  const nodeIds = everyone.map(({ nodeId }) => nodeId);
  return values.map((value) => {
    const note = [value.note, heldBackNote(nodeIds.length)].filter(Boolean).join(' ');
    return { nodeIds, measurement: { ...value, subject: storageSystemSubject(mount), conditions, note } };
  });
}

/** The steps up to the whole wave's. Those after it only measure a slow client again, alone. */
function curveSteps(steps: readonly PastStep[]): PastStep[] {
  const largest = Math.max(...steps.map(({ nodeIds }) => nodeIds.length));
  return steps.slice(0, steps.findLastIndex(({ nodeIds }) => nodeIds.length === largest) + 1);
}

function concludeCurves(steps: readonly PastStep[]): Conclusion[] {
  const rounds = curveSteps(steps).flatMap((step) => [...clientsOf(step)]);
  return [...groupBy(rounds, ([mount]) => mount)].flatMap(([mount, own]) => {
    // Where a lost client leaves two rounds of one size, the later one stands.
    const byCount = new Map(own.map(([, clients]) => [clients.length, clients]));
    return concludeMount(
      mount,
      [...byCount.values()].sort((left, right) => left.length - right.length),
    );
  });
}

interface SlowClient {
  nodeId: string;
  operation: Operation;
  /** The median of the other clients' rates. */
  others: number;
}

/** For a wave that is too small for peer statistics: the clients that were far behind the others while all ran. */
function slowClients(steps: readonly PastStep[]): SlowClient[] {
  const last = curveSteps(steps).at(-1);
  const groups = last ? [...clientsOf(last).values()].filter(({ length }) => length > 1 && length < MIN_PEERS) : [];
  return groups.flatMap((clients) =>
    clients.flatMap((client) =>
      OPERATIONS.flatMap((operation) => {
        const others = median(clients.filter((one) => one !== client).map((one) => totalOf([one], operation)));
        return totalOf([client], operation) < SLOW_SHARE * others ? { nodeId: client.nodeId, operation, others } : [];
      }),
    ),
  );
}

/**
 * Busy storage may share its rate unevenly, so a small share blames no client. One that is as slow with the storage
 * to itself has no such excuse. The site's target for one client decides, where there is one.
 */
function concludeLoneClients(steps: readonly PastStep[]): Conclusion[] {
  const slow = slowClients(steps);
  const lone = steps.flatMap((step) => [...clientsOf(step).values()].filter(({ length }) => length === 1).flat());
  return [...new Map(lone.map((client) => [client.nodeId, client])).values()].flatMap((client) =>
    OPERATIONS.map((operation): Conclusion => {
      const { nodeId, mount, targets } = client;
      const others = slow.find((one) => one.nodeId === nodeId && one.operation === operation)?.others;
      const note =
        others &&
        `It ran alone. The other clients got ${formatValue(others, 'bytes_per_second')} each while all ran together.`;
      const measurement: Measurement = {
        metric: 'storage_bandwidth_bytes_per_second',
        subject: partSubject('mount', nodeId, mount),
        value: totalOf([client], operation),
        expected: targets[operation] ?? (others && SLOW_SHARE * others),
        labels: { operation },
        conditions: { tool: 'fio' },
        note: note || undefined,
      };
      return { nodeIds: [nodeId], measurement };
    }),
  );
}

/** The gate asks only a node's last step to finish, and a hang at a smaller count is a hole in the curve. */
function concludeUnfinished(steps: readonly PastStep[]): Conclusion[] {
  const byNode = groupBy(
    steps.flatMap(({ results }) => results),
    ({ nodeId }) => nodeId,
  );
  return [...byNode].flatMap(([nodeId, own]) => {
    const unfinished = own.slice(0, -1).filter(({ status }) => status !== 'completed');
    if (unfinished.length === 0) return [];
    const measurement: Measurement = {
      metric: 'storage_unfinished_rounds',
      subject: nodeSubject(nodeId),
      conditions: {},
      value: unfinished.length,
      note: unfinished[0]?.problems[0],
    };
    return { nodeIds: [nodeId], measurement };
  });
}

const ofSystem = { type: 'measurement', subject: 'fleet' } as const;
const ASK_THE_ARRAY = "Check the storage servers' load and uplinks, and that clients are spread over all controllers.";
const CHECK_THE_CLIENT = "Check this node's storage NIC, cable, paths and mount options.";

export const storageScaling = defineCheck({
  id: 'storage.scaling',
  area: 'storage',
  runner: () => import('./runner.js'),
  stage: 5,
  summary: 'Measures reads, checkpoint bursts and small-read latency as the number of clients grows',
  shape: 'sweep',
  parameters: z.strictObject({
    mount: mountParameter,
    clients: z
      .array(z.int().min(1).max(limits.nodesInHostList))
      .min(1)
      .max(100)
      .default([1, 8])
      .describe('The first numbers of clients. After these the number doubles, up to the whole wave'),
    duration: runSeconds(60).describe('How long each of the three loads runs, at each number of clients'),
    size: dataSize(32),
  }),
  tools: ['fio'],
  load: 'none',
  rules: {
    total: {
      ...ofSystem,
      metric: 'storage_total_bytes_per_second',
      limits: [{ minShare: 0.9 }],
      action: ASK_THE_ARRAY,
    },
    efficiency: { ...ofSystem, metric: 'storage_scaling_efficiency_ratio', action: ASK_THE_ARRAY },
    collapse: {
      ...ofSystem,
      metric: 'storage_peak_kept_ratio',
      optional: true,
      limits: [{ min: 0.8 }],
      action: 'Look for contention in the controllers, full queues or retransmissions at that client count.',
    },
    latency: { ...ofSystem, metric: 'storage_read_p99_seconds', limits: smallReadLimits, action: ASK_THE_ARRAY },
    client: {
      type: 'measurement',
      subject: 'mount',
      metric: 'storage_client_bytes_per_second',
      peers: 'level',
      action: CHECK_THE_CLIENT,
    },
    alone: {
      type: 'measurement',
      subject: 'mount',
      metric: 'storage_bandwidth_bytes_per_second',
      optional: true,
      limits: [{ minShare: 1 }],
      action: CHECK_THE_CLIENT,
    },
    'every-round': {
      type: 'measurement',
      subject: 'node',
      metric: 'storage_unfinished_rounds',
      optional: true,
      limits: [{ max: 0 }],
      effect: 'incomplete',
      action: 'Find out why the round did not finish, then retest.',
    },
    overlap: overlapRule,
    ...ioRules,
  },
  durationSeconds: ({ duration }) => 3 * duration + 30,
  deadlineSeconds: ({ duration, size }) => layOutDeadlineSeconds(size) + 3 * duration + 1200,
  expectedRounds: ({ clients }, nodeCount) => clientCounts(clients, nodeCount).length,
  nextRound({ parameters, nodes, steps }) {
    const largest = Math.max(0, ...steps.map(({ nodeIds }) => nodeIds.length));
    const count = clientCounts(parameters.clients, nodes.length).find((candidate) => candidate > largest);
    if (count === undefined) {
      const slow = slowClients(steps).map(({ nodeId }) => nodeId);
      const hasRunAlone = (id: string): boolean =>
        steps.some(({ nodeIds }) => nodeIds.length === 1 && nodeIds[0] === id);
      const next = nodes.find(({ id }) => slow.includes(id) && !hasRunAlone(id));
      return next ? [{ nodeIds: [next.id] }] : [];
    }
    // Spread over the fleet, so that one leaf's uplinks do not shape the curve.
    const chosen = Array.from({ length: count }, (_, index) => nodes[Math.floor((index * nodes.length) / count)]);
    return [{ nodeIds: chosen.flatMap((node) => node?.id ?? []) }];
  },
  conclude: ({ steps }) => [...concludeCurves(steps), ...concludeLoneClients(steps), ...concludeUnfinished(steps)],
});
