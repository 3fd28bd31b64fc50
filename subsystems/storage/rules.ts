import { z } from 'zod';
import type { MountKind } from '../../agent/settings/mount-kinds.js';
import { mountKinds } from '../../agent/settings/mount-kinds.js';
import { byteRateSchema, byteSizeSchema } from '../../shared/byte-size.js';
import { formatCount } from '../../shared/format.js';
import { limits } from '../../shared/limits.js';
import type { Limit, RuleInput } from '../../shared/model/rule.js';
import { type Subject, sharedSubject } from '../../shared/model/subject.js';
import { durationSchema } from '../../shared/time/duration.js';

const MIN_SIZE_BYTES = 8 * 2 ** 20;
/** Storage that writes its test files more slowly than this is taken for hung. */
const MIN_BYTES_PER_SECOND = 20e6;

export function runSeconds(seconds: number): z.ZodDefault<z.ZodType<number, number | string>> {
  return durationSchema('1s', '7d').default(seconds);
}

export function dataSize(gibibytes: number): z.ZodDefault<z.ZodType<number, number | string>> {
  return byteSizeSchema
    .refine((bytes) => bytes >= MIN_SIZE_BYTES, 'must be at least 8MiB')
    .default(gibibytes * 2 ** 30)
    .describe('What each node writes to its scratch folder');
}

export const mountParameter = z.string().optional().describe("The mount's name. Default: the first shared one");

export const turnsParameter = z
  .int()
  .min(1)
  .max(limits.nodesInHostList)
  .default(32)
  .describe('The most turns on shared storage. With more nodes than this, several share a turn');

export function layOutDeadlineSeconds(sizeBytes: number): number {
  return 60 + sizeBytes / MIN_BYTES_PER_SECOND;
}

export function storageSystemSubject(mount: string): Subject {
  return sharedSubject('fleet', `the storage system behind ${mount}`);
}

export function heldBackNote(nodeCount: number): string {
  return `This is about the storage system, not the node, and concerns its ${formatCount(nodeCount, 'client')} alike.`;
}

/** For every check that does I/O. */
export const ioRules = {
  mounted: {
    type: 'measurement',
    metric: 'storage_mounted',
    subject: 'mount',
    optional: true,
    limits: [{ min: 1 }],
    action: "Mount the file system, or correct storage.mounts in the agent's settings.",
    remedy: 'fix-setup',
  },
  'io-errors': {
    type: 'measurement',
    metric: 'storage_io_errors',
    subject: 'mount',
    optional: true,
    limits: [{ max: 0 }],
    error: true,
    action: "Read the kernel log for the device or path that failed, and the drive's or array's own error log.",
  },
} satisfies Record<string, RuleInput>;

export const loaderParameters = z.strictObject({
  mount: mountParameter,
  duration: runSeconds(300).describe('How long the loader runs'),
  size: dataSize(32),
  ingest: byteRateSchema
    .default(250e6)
    .describe("The bytes a second that each GPU consumes if it never waits. The mount's target overrides it"),
  sample: byteSizeSchema
    .refine((bytes) => bytes % 4096 === 0 && bytes <= 2 ** 20, 'must be a multiple of 4KiB, up to 1MiB')
    .default(256 * 1024)
    .describe('The bytes in one sample'),
  batch: z.int().min(1).max(4096).default(64).describe('Samples in a step'),
  workers: z.int().min(1).max(64).default(4).describe('Loader processes for each GPU'),
});

export type LoaderParameters = z.output<typeof loaderParameters>;

type ByKind = Partial<Record<MountKind, number>> & { other: number };

/** One limit for each declared kind. Kinds that are not listed take the value of `other`. */
export function limitsByKind(values: ByKind, limitOf: (value: number) => Limit): Limit[] {
  return mountKinds.map((kind) => ({ labels: { kind }, ...limitOf(values[kind] ?? values.other) }));
}

/** A floor that only broken storage misses, and the site's own target where it gives one. */
export function floorsByKind(values: ByKind): Limit[] {
  return limitsByKind(values, (min) => ({ min, minShare: 1 }));
}

export const smallReadLimits: Limit[] = limitsByKind(
  { local: 1e-3, nvmeof: 1e-3, weka: 2e-3, block: 5e-3, lustre: 5e-3, gpfs: 5e-3, beegfs: 5e-3, other: 20e-3 },
  (max) => ({ max, maxShare: 1 }),
);
