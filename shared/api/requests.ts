import { z } from 'zod';
import { limits } from '../limits.js';
import { orderSchema } from '../model/order.js';
import { nodeNameProblem } from '../node-name.js';
import { burnSchema, durationSchema } from '../time/duration.js';

const text = z.string().min(1).max(1000);

export const nodeSelectionSchema = z.strictObject({
  nodes: z.string().optional().describe('A host list: gpu[001-064]'),
  racks: z.array(text).optional(),
  labels: z.record(z.string(), z.string()).optional(),
});

const runFlags = {
  force: z.boolean().default(false).describe('Start load even on GPUs that run jobs'),
  disruptive: z.boolean().default(false).describe('Allow checks that interrupt service'),
  dryRun: z.boolean().default(false).describe('Only give the preview'),
  previewId: text
    .optional()
    .describe(
      'The id from a dry run. The wave then starts only if it still matches the preview, and a repeated request starts no second wave',
    ),
};

const answeredFor = {
  by: z.string().trim().min(1).max(200).describe('Who is responsible for this decision'),
  reason: z.string().trim().min(1).max(2000),
};

export const waveRequestSchema = nodeSelectionSchema.extend({
  plan: z
    .union([z.string(), z.record(z.string(), z.unknown())])
    .default('quick')
    .describe("A built-in plan's name, or a plan"),
  burn: burnSchema.optional().describe("The length of a built-in plan's burn"),
  policy: z.record(z.string(), z.unknown()).optional().describe("Changes to the collector's policy, for this wave"),
  skip: z
    .array(z.strictObject({ check: text, ...answeredFor }))
    .max(1000)
    .default([])
    .describe('Checks to leave out on purpose, here and in retests. Certificates name them'),
  ...runFlags,
});

export const retestRequestSchema = z.strictObject({
  nodes: z.string().optional().describe('A host list. Default: all nodes that did not pass'),
  also: z.array(text).default([]).describe('Further checks that the repair invalidates'),
  ...runFlags,
});

export const waiverRequestSchema = z.strictObject({
  nodes: z.string().describe('A host list'),
  wave: z.string().optional().describe("The wave's number or id. Default: each node's latest wave"),
  check: text,
  rule: text.optional().describe('Only this rule of the check'),
  ...answeredFor,
});

const nodeNameSchema = z.string().superRefine((name, context) => {
  const message = nodeNameProblem(name);
  if (message) context.addIssue({ code: 'custom', message });
});

export const inventoryRequestSchema = z.strictObject({
  nodes: z
    .array(
      z.strictObject({
        name: nodeNameSchema,
        rack: text.optional(),
        leaf: text.optional(),
        uplinks: z
          .array(z.strictObject({ port: text, switch: text, switchPort: text.optional() }))
          .max(1024)
          .optional(),
        labels: z.record(z.string(), z.string()).optional(),
        order: orderSchema.optional().describe('What was ordered. `system.order` compares the node with it'),
      }),
    )
    .max(limits.nodesInHostList),
  replace: z.boolean().default(false).describe('Forget the nodes that are expected now'),
});

export type NodeSelection = z.output<typeof nodeSelectionSchema>;
export type WaveRequest = z.output<typeof waveRequestSchema>;
export type RetestRequest = z.output<typeof retestRequestSchema>;
export type WaiverRequest = z.output<typeof waiverRequestSchema>;

/** The most rows that one request lists. */
export const MAX_LISTED = 10_000;

export const MAX_EVENT_CODE = 999_999;

export const limitQuerySchema = z.strictObject({ limit: z.coerce.number().int().min(1).max(MAX_LISTED).default(100) });

export const silenceDurationSchema = durationSchema('1s', '366d');
export const lifetimeSchema = durationSchema('1s', '36500d');

export const tokenRequestSchema = z.strictObject({
  role: z.enum(['join', 'viewer', 'operator']).default('join'),
  name: z.string().min(1).max(200).optional().describe('Who or what uses the token'),
  lifetime: z
    .union([z.literal('never'), lifetimeSchema], { error: 'give 1s to 36500d, or `never`' })
    .optional()
    .describe('How long the token is valid. Default: a day for a join token, and `never` for the others'),
  address: z
    .string()
    .regex(/^\S+:\d+$/, 'give HOST:PORT')
    .optional()
    .describe('Where nodes reach the collector'),
});
