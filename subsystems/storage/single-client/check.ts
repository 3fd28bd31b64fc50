import { z } from 'zod';
import { MAX_MOUNTS } from '../../../agent/settings/mount-kinds.js';
import { type CheckDescriptor, defineCheck } from '../../../shared/checks/descriptor.js';
import type { RuleInput } from '../../../shared/model/rule.js';
import {
  dataSize,
  floorsByKind,
  ioRules,
  layOutDeadlineSeconds,
  limitsByKind,
  runSeconds,
  smallReadLimits,
  turnsParameter,
} from '../rules.js';

/** Extra time for fio to start and end within its turn. */
export const TURN_MARGIN_SECONDS = 2;

const parameters = z.strictObject({
  duration: runSeconds(15).describe('How long each mount is tested'),
  size: dataSize(16),
  turns: turnsParameter,
  scratch: z.boolean().default(false).describe("With no mount configured, use the agent's data folder"),
});

export type SingleClientParameters = z.output<typeof parameters>;

const LOOK_AT_THE_PATH =
  'For a local mount, check the drives, their links and any RAID rebuild; for a shared one, the NIC, cable and mount options.';

function fioCheck(
  id: string,
  summary: string,
  rules: Record<string, RuleInput>,
): CheckDescriptor<SingleClientParameters> {
  return defineCheck({
    id,
    area: 'storage',
    runner: () => import('./runner.js'),
    stage: 2,
    summary,
    shape: 'group',
    independent: true,
    parameters,
    tools: ['fio'],
    load: 'none',
    rules: { ...rules, ...ioRules },
    durationSeconds: ({ duration }) => duration + TURN_MARGIN_SECONDS,
    expectedRounds: ({ turns, scratch }, nodeCount) => (scratch ? 1 : 1 + Math.min(turns, nodeCount)),
    // Each run of fio has a tight deadline of its own.
    deadlineSeconds: ({ duration, size, turns }) =>
      MAX_MOUNTS * (layOutDeadlineSeconds(size) + (duration + TURN_MARGIN_SECONDS) * turns),
  });
}

const level = { type: 'measurement', subject: 'mount', peers: 'level', action: LOOK_AT_THE_PATH } as const;

export const sequentialRead = fioCheck('storage.sequential-read', 'Large sequential reads on each mount', {
  bandwidth: {
    ...level,
    metric: 'storage_bandwidth_bytes_per_second',
    limits: floorsByKind({ local: 400e6, nvmeof: 1e9, other: 100e6 }),
  },
});

export const sequentialWrite = fioCheck(
  'storage.sequential-write',
  'Checkpoint-sized writes on each mount, without a stall',
  {
    bandwidth: {
      ...level,
      metric: 'storage_bandwidth_bytes_per_second',
      limits: floorsByKind({ local: 200e6, nvmeof: 500e6, other: 50e6 }),
    },
    stall: {
      type: 'measurement',
      metric: 'storage_stall_seconds',
      subject: 'mount',
      limits: limitsByKind({ local: 2, nvmeof: 2, other: 10 }, (max) => ({ max })),
      action:
        'Look in the kernel log for a controller reset or a lost path, and check that the storage is not nearly full.',
    },
  },
);

export const randomIops = fioCheck('storage.random-iops', 'Random 4 KiB reads at depth on each mount', {
  operations: {
    ...level,
    metric: 'storage_operations_per_second',
    limits: floorsByKind({ local: 20_000, nvmeof: 50_000, other: 1000 }),
  },
});

export const storageLatency = fioCheck('storage.latency', 'The p99 of single 4 KiB reads on each mount', {
  p99: { ...level, metric: 'storage_latency_p99_seconds', limits: smallReadLimits },
});
