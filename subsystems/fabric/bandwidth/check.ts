import { z } from 'zod';
import { defineCheck } from '../../../shared/checks/descriptor.js';
import { durationSchema } from '../../../shared/time/duration.js';
import { REPLACE_CABLE } from '../ports/check.js';

export const USUAL_RAILS = 8;

export const transferDurationSchema = durationSchema('1s', '10m')
  .refine(Number.isInteger, 'give whole seconds')
  .default(4)
  .describe('How long each transfer lasts');

/** Rails take turns, each with a write and a read, and a transfer takes some seconds to set up. */
export function transferSeconds(duration: number, repeats: number): number {
  return USUAL_RAILS * 2 * repeats * (duration + 2);
}

const transferCheck = {
  stage: 3,
  shape: 'pair',
  remeasure: true,
  parameters: z.strictObject({
    duration: transferDurationSchema,
    repeats: z.int().min(1).max(10).default(5).describe('Transfers of each kind on each rail'),
  }),
  durationSeconds: ({ duration, repeats }: { duration: number; repeats: number }) => transferSeconds(duration, repeats),
} as const;

function rateRules(action: string) {
  const rule = {
    type: 'measurement',
    subject: 'port',
    metric: 'rdma_bandwidth_bytes_per_second',
    peers: 'level',
  } as const;
  return {
    write: { ...rule, labels: { operation: 'write' }, limits: [{ minShare: 0.9 }], action },
    // A read waits for a round trip, so it falls a little with distance.
    read: { ...rule, labels: { operation: 'read' }, limits: [{ minShare: 0.85 }], action },
  };
}

export const fabricBandwidthCheck = defineCheck({
  ...transferCheck,
  id: 'fabric.bandwidth',
  area: 'fabric',
  domain: 'switch',
  runner: () => import('./runner.js'),
  summary: 'RDMA writes and reads reach line rate on every rail',
  load: 'none',
  tools: ['ib_write_bw', 'ib_read_bw'],
  rules: rateRules(
    `See what fabric.isolation names. For one port: ${REPLACE_CABLE} Check the adapter's PCIe link too.`,
  ),
});

export const fabricGpudirectCheck = defineCheck({
  ...transferCheck,
  id: 'fabric.gpudirect',
  area: 'fabric',
  domain: 'switch',
  runner: () => import('./runner.js'),
  summary: "RDMA from GPU memory reaches line rate on every rail, with that rail's GPU",
  load: 'gpu',
  tools: ['ib_write_bw', 'ib_read_bw'],
  rules: rateRules(
    'If fabric.bandwidth passed, check PCIe ACS, the IOMMU and the PCIe links of the adapter and its GPU.',
  ),
});
