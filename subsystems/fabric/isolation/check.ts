import { z } from 'zod';
import { defineCheck } from '../../../shared/checks/descriptor.js';
import { transferDurationSchema, transferSeconds } from '../bandwidth/check.js';
import { concludeIsolation, nextIsolationRound } from './rounds.js';

const parameters = z.strictObject({
  duration: transferDurationSchema,
  exhaustive: z.boolean().default(false).describe('Measure every pair of nodes, in as many rounds as there are nodes'),
  smallestLoss: z
    .number()
    .gt(0)
    .lt(1)
    .default(0.1)
    .describe('A pair is slow if it is this share below the healthy rate'),
  floorShare: z
    .number()
    .min(0)
    .max(1)
    .default(0.85)
    .describe('A pair is slow under this share of the line rate, even if all pairs are equal'),
  crossLeafShare: z.number().gt(0).max(1).default(1).describe('The share of the rate that is expected across leaves'),
  rails: z
    .array(z.string())
    .default([])
    .describe('Set by Airworthy in each round: the rails to measure, or empty for all'),
});

export type IsolationParameters = z.output<typeof parameters>;

const named = { type: 'measurement' as const, optional: true, limits: [{ minShare: 1 }] };

export const fabricIsolationCheck = defineCheck({
  id: 'fabric.isolation',
  area: 'fabric',
  domain: 'switch',
  runner: () => import('./runner.js'),
  stage: 3,
  summary: 'Names the link, node or leaf switch behind a slow result',
  shape: 'sweep',
  diagnostic: true,
  load: 'none',
  tools: ['ib_write_bw', 'ib_read_bw'],
  parameters,
  durationSeconds: ({ duration }) => transferSeconds(duration, 1),
  expectedRounds: ({ exhaustive }, nodeCount) => (exhaustive ? nodeCount : 2),
  nextRound: nextIsolationRound,
  conclude: concludeIsolation,
  rules: {
    link: {
      ...named,
      subject: 'link',
      metric: 'fabric_slow_link_bytes_per_second',
      action:
        'Clean and reseat this cable, then replace it. If it stays slow, try another switch port, then another adapter.',
    },
    node: {
      ...named,
      subject: 'node',
      metric: 'fabric_slow_node_bytes_per_second',
      action:
        "Most rails are slow, so look at the node: the adapters' PCIe links and firmware, the IOMMU and the BIOS.",
    },
    switch: {
      ...named,
      subject: 'switch',
      metric: 'fabric_slow_switch_bytes_per_second',
      action:
        "Check this switch's uplinks, temperature and firmware, then retest the nodes under it: it can hide a slow link or node.",
    },
    suspects: {
      ...named,
      subject: 'fleet',
      metric: 'fabric_suspect_bytes_per_second',
      effect: 'incomplete',
      action:
        'Run the check again with more nodes, or with `exhaustive: true`, and give the inventory the cabling. If all are slow, check fabric.gbps and what the nodes share: firmware, MTU, PCIe settings.',
      remedy: 'retest',
    },
    measured: {
      type: 'measurement',
      subject: 'node',
      optional: true,
      metric: 'fabric_unmeasured_ports',
      limits: [{ max: 0 }],
      effect: 'incomplete',
      action: "See the problems of this node's steps, and run the check again with a partner that has the same rails.",
    },
  },
});
