import { z } from 'zod';
import { alertTypes } from '../../shared/api/states.js';

const targetSchema = z
  .strictObject({
    type: z.enum(alertTypes).describe('What the receiver expects'),
    name: z.string().min(1).max(64).optional().describe('Needed where two targets have the same type'),
    url: z
      .url({ protocol: /^https?$/, error: 'give an http or https URL' })
      .optional()
      .describe("Alertmanager's address, or the webhook's"),
    urlFile: z.string().min(1).optional().describe('A file that holds the URL, where that is a secret'),
    tokenFile: z.string().min(1).optional().describe('A file that holds a bearer token'),
    effects: z
      .array(z.enum(['fail', 'incomplete', 'advise']))
      .min(1)
      .default(['fail', 'incomplete', 'advise'])
      .describe('Which findings it gets'),
    labels: z
      .record(z.string().regex(/^[a-zA-Z_]\w*$/, 'use letters, digits and underscores'), z.string())
      .default({})
      .describe("Added to every alert: the cluster's name, say"),
    dashboard: z
      .url({ protocol: /^https?$/ })
      .optional()
      .describe("The dashboard's address, for a link in each alert"),
  })
  .refine(({ url, urlFile }) => (url === undefined) !== (urlFile === undefined), 'give either url or urlFile');

export type AlertTarget = z.output<typeof targetSchema>;

export function nameOfTarget({ name, type }: AlertTarget): string {
  return name ?? type;
}

export const alertSettings = z
  .array(targetSchema)
  .refine((targets) => new Set(targets.map(nameOfTarget)).size === targets.length, 'give each target a name of its own')
  .default([])
  .describe('Where findings are sent');
