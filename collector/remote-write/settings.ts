import { z } from 'zod';
import { durationSchema } from '../../shared/time/duration.js';

const targetSchema = z.strictObject({
  url: z
    .url({ protocol: /^https?$/ })
    .describe('Such as http://victoria:8428/api/v1/write; user:password@ is sent as basic authentication'),
  bearerTokenFile: z.string().optional().describe('A file that holds a token, read for each request'),
  headers: z.record(z.string(), z.string()).default({}).describe("More headers, such as Mimir's X-Scope-OrgID"),
  labels: z
    .record(z.string().regex(/^[a-zA-Z]\w*$/), z.string())
    .default({})
    .describe('Added to every series, such as the name of the cluster'),
  interval: durationSchema('0s', '1d')
    .default(0)
    .describe('Send one sample of each series in this time. 0 sends every sample'),
});

export const remoteWriteSettings = z
  .array(targetSchema)
  .default([])
  .describe('Where to send samples by Prometheus remote write');

export type RemoteWriteTarget = z.output<typeof targetSchema>;
