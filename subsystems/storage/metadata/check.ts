import { z } from 'zod';
import { defineCheck } from '../../../shared/checks/descriptor.js';
import { durationSchema } from '../../../shared/time/duration.js';
import { floorsByKind, ioRules, mountParameter } from '../rules.js';

export const METADATA_OPERATIONS = ['directory-creation', 'directory-stat', 'directory-removal'];

const parameters = z.strictObject({
  mount: mountParameter,
  directories: z.int().min(1).max(100_000_000).default(10_000).describe('How many directories each client makes'),
  ranks: z.int().min(1).max(256).default(8).describe('Processes on each client'),
  repeats: z.int().min(1).max(100).default(5).describe("mdtest's iterations"),
  timeout: durationSchema('1ms', '7d').default(3600).describe('How long mdtest may run before it counts as hung'),
});

export type MetadataParameters = z.output<typeof parameters>;

export const storageMetadata = defineCheck({
  id: 'storage.metadata',
  area: 'storage',
  runner: () => import('./runner.js'),
  simulation: () => import('./simulation.js'),
  stage: 5,
  summary: 'Directories created, looked up and removed from all clients at once',
  shape: 'group',
  // Slow metadata is the servers' doing, so smaller groups would show nothing more.
  independent: true,
  parameters,
  tools: ['mdtest'],
  load: 'none',
  rules: {
    rate: {
      type: 'measurement',
      metric: 'metadata_operations_per_second',
      subject: 'fleet',
      limits: floorsByKind({ nfs: 500, other: 2000 }),
      action: "Check the metadata servers' load and drives, and how directories are spread over them.",
    },
    ...ioRules,
  },
  durationSeconds: ({ repeats }) => 60 * repeats,
  deadlineSeconds: ({ timeout }) => timeout + 1200,
});
