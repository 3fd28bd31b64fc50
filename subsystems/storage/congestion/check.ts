import { z } from 'zod';
import { defineCheck } from '../../../shared/checks/descriptor.js';
import { dataSize, ioRules, mountParameter } from '../rules.js';

/** The deadline of each of the two all-reduce jobs. */
export function collectiveDeadlineSeconds(repeats: number): number {
  return 300 + 30 * repeats;
}

const ofPort = { type: 'measurement', subject: 'port' } as const;
const CHECK_FLOW_CONTROL =
  'Compare the PFC priority, ECN thresholds and buffer headroom of the NIC and its leaf switch.';

export const storageCongestion = defineCheck({
  id: 'storage.congestion',
  area: 'storage',
  runner: () => import('./runner.js'),
  simulation: () => import('./simulation.js'),
  stage: 5,
  summary: 'All-reduce keeps its rate while every node writes a checkpoint, with no discard or pause storm',
  shape: 'group',
  parameters: z.strictObject({
    mount: mountParameter,
    repeats: z
      .int()
      .min(1)
      .max(1000)
      .default(100)
      .describe('How often the all-reduce runs alone, and then again under writes'),
    size: dataSize(32),
  }),
  tools: ['fio', 'all_reduce_perf', 'ethtool'],
  load: 'gpu',
  rules: {
    'all-reduce': {
      type: 'measurement',
      metric: 'collective_kept_ratio',
      subject: 'fleet',
      limits: [{ min: 0.9 }],
      action: 'Give storage and collectives separate traffic classes or links.',
      remedy: 'fix-setup',
    },
    discards: {
      ...ofPort,
      metric: 'congestion_discards',
      limits: [{ max: 0 }],
      error: true,
      action: CHECK_FLOW_CONTROL,
    },
    // InfiniBand and lossy Ethernet have no pause frames, and so no such counters.
    pauses: {
      ...ofPort,
      metric: 'congestion_pause_ratio',
      optional: true,
      limits: [{ max: 0.05 }],
      action: CHECK_FLOW_CONTROL,
    },
    storms: {
      ...ofPort,
      metric: 'congestion_pause_storms',
      optional: true,
      limits: [{ max: 0 }],
      error: true,
      action: "The NIC stopped taking packets. Check its PCIe link and firmware, and the switch's PFC watchdog.",
    },
    queues: {
      type: 'measurement',
      metric: 'congestion_queue_bytes',
      subject: 'switch',
      optional: true,
      limits: [{ maxShare: 1 }],
      action: CHECK_FLOW_CONTROL,
    },
    ...ioRules,
  },
  durationSeconds: ({ repeats }) => 2 * (30 + repeats / 2) + 40,
  deadlineSeconds: ({ repeats }) => 2 * collectiveDeadlineSeconds(repeats) + 1200,
});
