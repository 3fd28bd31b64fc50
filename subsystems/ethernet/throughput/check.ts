import { z } from 'zod';
import { defineCheck } from '../../../shared/checks/descriptor.js';
import { durationSchema } from '../../../shared/time/duration.js';

export const ethernetThroughputCheck = defineCheck({
  id: 'ethernet.throughput',
  area: 'ethernet',
  runner: () => import('./runner.js'),
  simulation: () => import('./simulation.js'),
  stage: 2,
  summary: 'TCP reaches 90% of line rate in both directions between paired nodes',
  shape: 'pair',
  load: 'none',
  remeasure: true,
  tools: ['iperf3'],
  parameters: z.strictObject({
    duration: durationSchema('1s', '1h').default(15).describe('How long each direction is measured'),
  }),
  durationSeconds: ({ duration }) => 2 * (duration + 3),
  rules: {
    rate: {
      type: 'measurement',
      subject: 'node',
      metric: 'ethernet_bandwidth_bytes_per_second',
      limits: [{ minShare: 0.9 }],
      peers: 'level',
      action:
        "Check the cable, the MTU along the path and the NIC's PCIe link. Where the site caps the rate, set ethernet.throughputGbps.",
    },
  },
});
