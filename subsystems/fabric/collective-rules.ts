import { z } from 'zod';
import type { RuleInput } from '../../shared/model/rule.js';

const ofNode = { type: 'measurement', subject: 'node' } as const;
export const busRate = { ...ofNode, metric: 'nccl_bus_bytes_per_second' } as const;
export const wrongValues = { ...ofNode, metric: 'nccl_wrong_values', limits: [{ max: 0 }] };
export const failedRuns = { ...ofNode, metric: 'nccl_failed_runs', limits: [{ max: 0 }] };

export const parameters = z.strictObject({
  repeats: z.int().min(1).max(1000).default(5).describe('Runs of each collective'),
});

/** For a collective over several nodes. */
export const wrongValuesInGroup = {
  'wrong-values': { ...wrongValues, action: 'Data is corrupted. Run nvlink.collectives and gpu.dcgm on this node.' },
  // A later clean run of the same nodes does not show which of them gave the wrong values.
  'wrong-values-once': {
    ...wrongValues,
    error: true,
    effect: 'incomplete',
    action: 'A collective over these nodes gave wrong values. Run it for longer (`repeats`) to find the node.',
    remedy: 'retest',
  },
} satisfies Record<string, RuleInput>;
