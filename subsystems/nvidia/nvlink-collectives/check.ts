import { z } from 'zod';
import { defineCheck } from '../../../shared/checks/descriptor.js';
import type { Limit } from '../../../shared/model/rule.js';
import { busRate, failedRuns, parameters, wrongValues } from '../../fabric/collective-rules.js';
import { WITHOUT_NVLS } from '../../gpu/loads/nccl-tests/provider.js';
import { floorsOf, providedBy } from '../../gpu/loads/providers.js';
import { optionalWorkloadRules } from '../../gpu/workloads/rules.js';

/** A log is held to the floors only if it reaches this message size, since smaller messages are slower. */
const MIN_JUDGED_BYTES = 2 ** 32;
const LOGGED_OPERATIONS: Record<string, string> = { all_reduce: 'all-reduce', alltoall: 'all-to-all' };

const FULL_BOARDS: Record<string, number> = {
  'h100-sxm': 8,
  'h200-sxm': 8,
  'a100-40gb': 8,
  'a100-80gb': 8,
  b200: 8,
  b300: 8,
  gb200: 4,
  gb300: 4,
};

/** The number of GPUs that a model's floors are for. A smaller board may be wired otherwise, and be far slower. */
export function fullBoardOf(model = ''): number | undefined {
  return FULL_BOARDS[model];
}

function onFullBoard(limit: Limit): Limit {
  return { ...limit, labels: { ...limit.labels, gpus: String(fullBoardOf(limit.models?.[0])) } };
}

const nvls = {
  type: 'fact',
  subject: 'node',
  optional: true,
  fact: 'nccl_nvls',
  title: "NCCL's NVLink SHARP (NVLS)",
} as const;
const ENABLE_NVLS =
  'It needs NCCL 2.17 or later, Fabric Manager, a board that is not shared, and NCCL_NVLS_ENABLE not 0.';

export const nvlinkCollectivesCheck = defineCheck({
  id: 'nvlink.collectives',
  area: 'gpu',
  domain: 'nvlink',
  runner: () => import('./runner.js'),
  stage: 3,
  summary: "All-reduce and all-to-all over the node's GPUs reach their rate, with no wrong value",
  shape: 'node',
  load: 'gpu',
  remeasure: true,
  ...providedBy('reduce'),
  parameters: parameters.extend({
    sweep: z
      .boolean()
      .default(true)
      .describe('With nccl-tests, also record the all-reduce rate by message size. That is not judged'),
  }),
  durationSeconds: ({ repeats, sweep }) => 2 * (15 + 2 * repeats) + (sweep ? 15 : 0),
  deadlineSeconds: ({ repeats }) => 2 * (480 + 40 * repeats),
  // A log does not say whether NVLink SHARP was on, so the lower floor holds.
  fromLog: ({ example: { metric, labels, conditions }, spec, largestBytes }) => {
    const gpus = String(fullBoardOf(spec.id));
    const operation = LOGGED_OPERATIONS[labels?.operation ?? ''];
    const isFullRun = conditions.parameters === `${gpus} ranks` && largestBytes >= MIN_JUDGED_BYTES;
    if (metric !== 'nccl_bus_bytes_per_second' || !operation || !isFullRun) return undefined;
    return { labels: { operation, gpus, ...WITHOUT_NVLS } };
  },
  rules: {
    ...optionalWorkloadRules,
    'all-reduce': {
      ...busRate,
      labels: { operation: 'all-reduce' },
      limits: floorsOf('all-reduce').map(onFullBoard),
      peers: 'level',
      action:
        'See nvlink.topology and nvlink.matrix. About three quarters of the usual rate means that NVLink SHARP is not used: check NCCL_ALGO and Fabric Manager.',
    },
    nvls: {
      ...nvls,
      allowed: ['on'],
      effect: 'advise',
      action: `All-reduce is a quarter slower without it, and was held to the ring's floor. ${ENABLE_NVLS}`,
      remedy: 'fix-setup',
    },
    'nvls-alike': {
      ...nvls,
      majority: true,
      action: `Set this node up as the others are. ${ENABLE_NVLS}`,
      remedy: 'fix-setup',
    },
    'all-to-all': {
      ...busRate,
      labels: { operation: 'all-to-all' },
      limits: floorsOf('all-to-all').map(onFullBoard),
      peers: 'level',
      action: 'See nvlink.topology and nvlink.matrix for the slow GPU or NVSwitch.',
    },
    exchange: {
      ...busRate,
      metric: 'nvlink_exchange_bytes_per_second',
      optional: true,
      limits: floorsOf('exchange').map(onFullBoard),
      peers: 'level',
      action: 'See nvlink.topology and nvlink.matrix for the slow GPU or NVSwitch.',
    },
    'wrong-values': {
      ...wrongValues,
      error: true,
      action: 'Data is corrupted. Run gpu.dcgm at level 4, and send the board for repair.',
    },
    completes: { ...failedRuns, action: 'Look for an Xid or SXid, and run the collective again with NCCL_DEBUG=INFO.' },
  },
});
