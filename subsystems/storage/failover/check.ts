import { z } from 'zod';
import { defineCheck } from '../../../shared/checks/descriptor.js';
import { durationSchema } from '../../../shared/time/duration.js';
import { dataSize, ioRules, layOutDeadlineSeconds, limitsByKind, mountParameter, runSeconds } from '../rules.js';

/** The settings allow eight links and eight controllers. */
const MAX_FAILOVERS = 16;

const parameters = z.strictObject({
  mount: mountParameter,
  outage: runSeconds(30).describe('How long each link stays down'),
  hookTimeout: durationSchema('0s', '1d').default(900).describe('How long the hook may take to cycle one controller'),
  recovery: runSeconds(300).describe('How long I/O may take to resume, and then all paths to return'),
  training: z.boolean().default(true).describe('Keep a PyTorch job reading from the mount meanwhile'),
  size: dataSize(2),
});

export type FailoverParameters = z.output<typeof parameters>;

export function oneFailoverSeconds({ outage, hookTimeout, recovery }: FailoverParameters): number {
  return Math.max(outage, hookTimeout) + 4 * recovery + 600;
}

export function failoverDeadlineSeconds(given: FailoverParameters): number {
  return layOutDeadlineSeconds(given.size) + MAX_FAILOVERS * oneFailoverSeconds(given);
}

export const storageFailover = defineCheck({
  id: 'storage.failover',
  area: 'storage',
  runner: () => import('./runner.js'),
  simulation: () => import('./simulation.js'),
  stage: 5,
  summary: 'Verified I/O and a training job carry on when a storage link or controller is taken away',
  shape: 'group',
  // Never run again in halves: two groups would cycle two controllers at once.
  independent: true,
  disruptive: true,
  parameters,
  tools: ['fio', 'ip', 'nvme', 'python3'],
  load: 'gpu',
  rules: {
    stall: {
      type: 'measurement',
      metric: 'storage_stall_seconds',
      subject: 'mount',
      limits: limitsByKind({ nvmeof: 2, weka: 10, block: 30, gpfs: 60, lustre: 300, other: 120 }, (max) => ({ max })),
      action:
        'Shorten the multipath timeouts (for NVMe-oF, keep-alive-tmo and fast_io_fail_tmo), and check that a standby path is ready.',
      remedy: 'fix-setup',
    },
    paths: {
      type: 'measurement',
      metric: 'storage_redundant',
      subject: 'mount',
      limits: [{ min: 1 }],
      action: 'Restore the missing path, and check that it reconnects by itself (for NVMe-oF, ctrl_loss_tmo).',
    },
    training: {
      type: 'measurement',
      metric: 'storage_training_survived',
      subject: 'mount',
      optional: true,
      limits: [{ min: 1 }],
      error: true,
      action: 'Make the mount queue I/O while no path is up, instead of failing it.',
      remedy: 'fix-setup',
    },
    ...ioRules,
  },
  durationSeconds: ({ outage }) => 2 * outage + 300,
  deadlineSeconds: failoverDeadlineSeconds,
});
