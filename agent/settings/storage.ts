import { z } from 'zod';
import { byteRateSchema, byteSizeSchema } from '../../shared/byte-size.js';
import { durationSchema } from '../../shared/time/duration.js';
import { commandSchema, serviceUrlSchema } from './common.js';
import { isSharedKind, MAX_MOUNTS, mountKinds } from './mount-kinds.js';

const name = z.string().regex(/^[A-Za-z][\w.-]{0,62}$/, 'is not a name of letters, digits, dots and dashes');
const absolutePath = z.string().regex(/^\/[^\0\n]*$/, 'must be an absolute path');

const targetsSchema = z
  .strictObject({
    read: byteRateSchema.optional().describe('Sequential reads of one node alone: 20GB/s'),
    write: byteRateSchema.optional().describe('Sequential writes of one node alone'),
    iops: z.number().positive().max(1e12).optional().describe('Random 4 KiB reads a second, of one node alone'),
    latency: durationSchema('0s', '1m').optional().describe('The p99 of a 4 KiB read: 0.5ms'),
    totalRead: byteRateSchema.optional().describe('Reads of all nodes together'),
    totalWrite: byteRateSchema.optional().describe('Writes of all nodes together'),
    totalIops: z
      .number()
      .positive()
      .max(1e12)
      .optional()
      .describe('Random 4 KiB reads a second, of all nodes together'),
    metadata: z.number().positive().max(1e12).optional().describe('Directories made, looked up or removed a second'),
    ingest: byteRateSchema
      .optional()
      .describe("The rate at which training reads for each GPU. Default: the plan's figure"),
  })
  .prefault({})
  .describe('The performance that you bought. Each target applies in addition to the default floor');

const kind = z.enum(mountKinds).describe('Picks the thresholds. Every kind but local is shared storage');

const mountSchema = z.strictObject({
  path: absolutePath.describe('The folder under which the checks may make their scratch folder'),
  kind,
  mountPoint: absolutePath.optional().describe('Where the file system is mounted, if that is above `path`'),
  fileSystem: z.string().optional().describe('Its type in /proc/mounts, where the kind does not imply it'),
  direct: z.boolean().default(true).describe('False for a file system without direct I/O; caches then count'),
  ports: z.array(name).default([]).describe('The NICs that reach it, by RDMA device or interface name'),
  paths: z
    .int()
    .min(1)
    .max(1024)
    .optional()
    .describe('How many multipath paths it must have. Default: as many as the node lists'),
  targets: targetsSchema,
});

const deviceSchema = z.strictObject({
  path: absolutePath.describe('The block device, best by a name in /dev/disk/by-id'),
  kind,
  targets: targetsSchema,
});

const gdsSchema = z.strictObject({
  present: z.boolean().default(true).describe('False declares that the site does not use GPUDirect Storage'),
  layout: z
    .enum(['switch', 'numa'])
    .default('switch')
    .describe('What each GPU shares with its storage NIC: a PCIe switch, or only a NUMA node'),
  gpus: z
    .record(name, z.array(z.int().min(0).max(1023)))
    .default({})
    .describe('The indexes of the GPUs that each storage NIC serves; the nearest NIC serves any other'),
  config: absolutePath.default('/etc/cufile.json').describe("cuFile's configuration, which is only read"),
});

const failoverSchema = z
  .strictObject({
    allow: z.boolean().default(false).describe('Whether a wave may take storage paths away from this node'),
    links: z.array(name).max(8).default([]).describe('Interfaces that may be taken down, one at a time'),
    hook: commandSchema
      .optional()
      .describe('Cycles the controller whose name is added as its last argument, and ends once that one is back'),
    controllers: z.array(name).max(8).default([]).describe('The controllers that the hook may cycle'),
    health: commandSchema
      .optional()
      .describe('Exits with 0 while the storage is fully redundant. Needed where the node cannot see the paths'),
  })
  .refine(({ hook, controllers }) => (hook === undefined) === (controllers.length === 0), {
    error: 'give both hook and controllers, or neither',
  });

const query = z.string().min(1).optional();

const switchesSchema = z.strictObject({
  present: z.boolean().default(true).describe("False declares that the site's Prometheus has no switch counters"),
  prometheusUrl: serviceUrlSchema.describe(
    'The Prometheus that scrapes the switches. Default: monitoring.prometheusUrl',
  ),
  queueQuery: query.describe('PromQL for the deepest queue in bytes. $window stands for the time under load'),
  pauseQuery: query.describe('PromQL for the share of $window that a port was paused'),
  discardQuery: query.describe('PromQL for the packets discarded within $window'),
  label: z.string().default('instance').describe("The label that holds the switch's name"),
  queueLimit: byteSizeSchema.optional().describe('The deepest queue allowed. If unset, queues are only recorded'),
  lag: durationSchema('0s', '1h').default(30).describe('How long a counter takes to reach Prometheus'),
});

export const storageSettings = {
  storage: z
    .strictObject({
      shared: z.boolean().default(true).describe('False declares that the node has no shared storage'),
      mounts: z.record(name, mountSchema).default({}).describe('File systems, by a name that all nodes use alike'),
      devices: z.record(name, deviceSchema).default({}).describe('Raw block devices, which are only read'),
      destroySerials: z
        .array(z.string().trim().min(1))
        .default([])
        .describe('Serial numbers of raw devices that the write check may overwrite'),
      drives: z
        .int()
        .min(0)
        .max(1024)
        .optional()
        .describe("How many NVMe drives the node has. Default: the fleet's majority"),
      gds: gdsSchema.prefault({}).describe('GPUDirect Storage'),
      failover: failoverSchema.prefault({}).describe('What storage.failover may do'),
      switches: switchesSchema.prefault({}).describe('Leaf switch counters'),
    })
    .superRefine(({ shared, mounts, devices }, context) => {
      const refuse = (message: string): void => context.addIssue({ code: 'custom', message });
      const all = [...Object.entries(mounts), ...Object.entries(devices)];
      if (all.length > MAX_MOUNTS) refuse(`at most ${MAX_MOUNTS} mounts and devices can be tested`);
      for (const [key, { kind }] of all) {
        if (!shared && isSharedKind(kind)) refuse(`shared is false, yet ${key} is of kind ${kind}`);
      }
      for (const key of Object.keys(devices)) {
        if (Object.hasOwn(mounts, key)) refuse(`${key} names both a mount and a device`);
      }
    })
    .prefault({})
    .describe('Local and shared storage'),
};

export type MountSettings = z.output<typeof mountSchema>;
export type StorageTargets = z.output<typeof targetsSchema>;
