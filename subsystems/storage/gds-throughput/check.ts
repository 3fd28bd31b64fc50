import { z } from 'zod';
import { defineCheck } from '../../../shared/checks/descriptor.js';
import {
  dataSize,
  ioRules,
  layOutDeadlineSeconds,
  limitsByKind,
  mountParameter,
  runSeconds,
  turnsParameter,
} from '../rules.js';

const ofGpu = { type: 'measurement', subject: 'gpu' } as const;

const parameters = z.strictObject({
  mount: mountParameter,
  duration: runSeconds(5).describe('How long each GPU writes, and how long it reads'),
  size: dataSize(16),
  workers: z.int().min(1).max(128).default(32).describe("gdsio's threads on each GPU"),
  turns: turnsParameter,
});

export type GdsParameters = z.output<typeof parameters>;

/** The time that gdsio takes to open CUDA and cuFile. */
const START_UP_SECONDS = 3;
const USUAL_GPUS = 8;

export function gdsTurnSeconds({ duration }: GdsParameters, gpuCount = USUAL_GPUS): number {
  return Math.max(gpuCount, USUAL_GPUS) * 2 * (duration + START_UP_SECONDS);
}

export const gdsThroughput = defineCheck({
  id: 'gds.throughput',
  area: 'storage',
  headline: ['bandwidth'],
  runner: () => import('./runner.js'),
  simulation: () => import('./simulation.js'),
  stage: 5,
  summary: 'GPUDirect Storage reads and writes at the rate of the narrowest link, with no fallback to the CPU',
  shape: 'group',
  independent: true,
  parameters,
  tools: ['gdscheck', 'gdsio', 'nvidia-smi'],
  load: 'gpu',
  rules: {
    direct: {
      ...ofGpu,
      metric: 'gds_direct',
      limits: [{ min: 1 }],
      action: "Load nvidia-fs and the storage driver built for it, check the mount's options, and read gdscheck -p.",
      remedy: 'fix-setup',
    },
    bandwidth: {
      ...ofGpu,
      metric: 'gds_bandwidth_bytes_per_second',
      limits: limitsByKind({ nvmeof: 0.95, lustre: 0.8, gpfs: 0.8, weka: 0.8, other: 0.6 }, (minShare) => ({
        minShare,
      })),
      peers: 'level',
      action: 'Check that ACS and the IOMMU are off, and the PCIe links of the GPU and its storage NIC.',
    },
    'bounce-buffers': {
      ...ofGpu,
      metric: 'gds_bounce_buffer_bytes',
      limits: [{ max: 0 }],
      effect: 'advise',
      action:
        "cuFile staged data in GPU memory. Check the size of BAR1, and dynamic routing in cuFile's configuration.",
    },
    ...ioRules,
  },
  durationSeconds: (given) => gdsTurnSeconds(given),
  expectedRounds: ({ turns }, nodeCount) => Math.min(turns, nodeCount),
  deadlineSeconds: (given) => layOutDeadlineSeconds(given.size) + (given.turns + 1) * gdsTurnSeconds(given, 16) + 1200,
});
