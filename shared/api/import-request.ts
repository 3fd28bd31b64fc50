import { z } from 'zod';
import { isMetricName } from '../catalogue.js';
import { limits } from '../limits.js';
import type { MetricName } from '../model/metrics.js';
import { subjectKinds } from '../model/subject.js';
import { waveRecordSchema } from '../waves/wave-record.js';
import { OUTPUT_CHUNK_BYTES } from '../wire/messages.js';

const text = z.string().max(4096);
const name = z.string().min(1).max(253);
const sha256 = z.string().regex(/^[0-9a-f]{64}$/);

const subjectSchema = z.strictObject({ kind: z.enum(subjectKinds), id: text, label: text, slot: text.optional() });

const measurementSchema = z.strictObject({
  metric: z.string().refine(isMetricName, 'there is no such metric') as unknown as z.ZodType<MetricName>,
  subject: subjectSchema,
  value: z.number(),
  labels: z.record(z.string(), text).optional(),
  conditions: z.strictObject({ model: text, tool: text, toolVersion: text, parameters: text }).partial(),
});

const eventSchema = z.strictObject({
  kind: name,
  subject: subjectSchema,
  code: z.int().optional(),
  message: z.string(),
  details: z.record(z.string(), text).optional(),
});

const logSchema = z.strictObject({
  node: name,
  path: text,
  format: name.optional().describe("The log's format. Absent if it was not recognised"),
  status: z.enum(['ok', 'fault', 'incomplete']),
  measurements: z.array(measurementSchema),
  events: z.array(eventSchema).default([]),
  knownGpus: z
    .array(z.strictObject({ index: z.int(), uuid: text, serial: text, pciAddress: text, model: text }).partial())
    .optional(),
  leftOut: z.strictObject({ lines: z.int(), unreadLines: z.int(), thinnedValues: z.int() }).optional(),
  problems: z.array(z.string()),
  text: z.string().optional().describe('The log itself'),
  sha256: sha256.optional().describe('In place of `text`: a log that was sent to POST /outputs'),
});

export const outputChunkSchema = z.strictObject({
  sha256: sha256.describe('The SHA-256 of the whole text'),
  index: z
    .int()
    .min(0)
    .max(limits.toolOutputBytes / OUTPUT_CHUNK_BYTES - 1),
  last: z.boolean(),
  deflated: z.base64().describe('Up to 256 KiB of the text, compressed with raw deflate'),
});

export type OutputChunkRequest = z.output<typeof outputChunkSchema>;

/** Logs as the command line has read them. The collector judges them itself, so it takes nobody's findings. */
export const importRequestSchema = z.object({
  logs: z.array(logSchema).min(1),
  skipped: z.array(text).default([]).describe('The files that were left out'),
  policy: z.unknown().optional().describe("Changes to the collector's policy"),
});

export type ImportRequest = z.output<typeof importRequestSchema>;

export const importedSchema = z.object({
  wave: waveRecordSchema,
  isRepeat: z.boolean().describe('True if the same logs were imported before. `wave` is then that import'),
});

export type Imported = z.output<typeof importedSchema>;
