import { z } from 'zod';
import { type Conclusion, defineCheck } from '../../../shared/checks/descriptor.js';
import { formatValue } from '../../../shared/format.js';
import type { Labels } from '../../../shared/model/measurement.js';
import type { MetricName } from '../../../shared/model/metrics.js';
import { type Client, clientsOf, mergedP99, overlapRule, totalOf } from '../client-runs.js';
import {
  dataSize,
  heldBackNote,
  ioRules,
  layOutDeadlineSeconds,
  mountParameter,
  runSeconds,
  storageSystemSubject,
} from '../rules.js';

function concludeMount(mount: string, clients: readonly Client[]): Conclusion[] {
  const [alone, mixed] = [mergedP99(clients, 'reads-alone'), mergedP99(clients, 'with-writes')];
  if (!alone || !mixed) return [];
  const written = totalOf(clients, 'writes');
  const nodeIds = clients.map(({ nodeId }) => nodeId);
  const note = `It went from ${formatValue(alone, 'seconds')} to ${formatValue(mixed, 'seconds')}. ${heldBackNote(nodeIds.length)}`;
  const values: [MetricName, number, Labels?][] = [
    ['storage_read_p99_seconds', alone, { load: 'reads-alone' }],
    ['storage_read_p99_seconds', mixed, { load: 'with-writes' }],
    ['storage_latency_rise_ratio', mixed / alone - 1],
    ['storage_write_share_ratio', written / (written + totalOf(clients, 'with-writes'))],
  ];
  return values.map(([metric, value, labels]) => ({
    nodeIds,
    measurement: {
      metric,
      value,
      labels,
      subject: storageSystemSubject(mount),
      conditions: { tool: 'fio' },
      note: metric === 'storage_latency_rise_ratio' ? note : heldBackNote(nodeIds.length),
    },
  }));
}

export const storageMixed = defineCheck({
  id: 'storage.mixed',
  area: 'storage',
  runner: () => import('./runner.js'),
  stage: 5,
  summary: 'Read latency on all clients, with and without bursts of random writes',
  shape: 'group',
  independent: true,
  parameters: z.strictObject({
    mount: mountParameter,
    duration: runSeconds(120).describe('How long the reads run alone, and then again with writes'),
    size: dataSize(32),
    load: z.number().positive().max(1).default(0.5).describe('The whole load, as a share of the most that reads reach'),
  }),
  tools: ['fio'],
  load: 'none',
  rules: {
    rise: {
      type: 'measurement',
      metric: 'storage_latency_rise_ratio',
      subject: 'fleet',
      limits: [{ max: 0.15 }],
      action:
        "Check the storage system's write cache and quality-of-service settings: checkpoints will slow training's reads.",
    },
    writes: {
      type: 'measurement',
      metric: 'storage_write_share_ratio',
      subject: 'fleet',
      limits: [{ min: 0.15 }],
      effect: 'incomplete',
      action: 'The storage did not take a fifth of the load as random writes. Find out why, or lower load.',
    },
    overlap: overlapRule,
    ...ioRules,
  },
  durationSeconds: ({ duration }) => 2.25 * duration + 30,
  deadlineSeconds: ({ duration, size }) => 2 * layOutDeadlineSeconds(size) + 3 * duration + 1200,
  conclude: ({ steps }) =>
    steps.flatMap((step) => [...clientsOf(step)].flatMap(([mount, clients]) => concludeMount(mount, clients))),
});
