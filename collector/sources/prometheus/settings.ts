import { z } from 'zod';
import { durationSchema } from '../../../shared/time/duration.js';

/** A name, an operator and a quoted value, as PromQL writes them. */
const MATCHER = /\s*[a-zA-Z_]\w*\s*(?:=~|!~|!=|=)\s*(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')\s*/.source;
const MATCHERS = new RegExp(`^${MATCHER}(?:,${MATCHER})*$`);

export const prometheusSchema = z.strictObject({
  url: z
    .url({ protocol: /^https?$/, error: 'give a URL such as http://prometheus:9090' })
    .describe(
      'Of Prometheus or VictoriaMetrics, up to /api/v1; with user@, the token is the password of basic authentication',
    ),
  bearerTokenFile: z
    .string()
    .optional()
    .describe('A file that holds a token, read for each request. Default: the variable AIRWORTHY_PROMETHEUS_TOKEN'),
  caFile: z.string().optional().describe("A PEM file of the authority that signed the server's certificate"),
  headers: z.record(z.string(), z.string()).default({}).describe("More headers, such as Mimir's X-Scope-OrgID"),
  selector: z
    .string()
    .max(4000)
    .transform((text) => text.trim().replace(/^\{(.*)\}$/s, '$1'))
    .refine((text) => MATCHERS.test(text), 'give label matchers, such as cluster="a",job=~"dcgm.*"')
    .optional()
    .describe('Only the series with these labels, such as `cluster="a"`'),
  nodeLabel: z
    .string()
    .regex(/^[a-zA-Z_]\w*$/, "give a label's name")
    .optional()
    .describe("The label that holds a node's name. Default: the exporter's `Hostname`"),
  step: durationSchema('1s', '5m').default(60).describe('The time between readings of each series'),
  timeout: durationSchema('1s', '1h').default(30).describe('How long one query may take'),
});

export type PrometheusSettings = z.output<typeof prometheusSchema>;

const sourceSchema = prometheusSchema.extend({
  history: durationSchema('0s', '400d')
    .default(30 * 86_400)
    .describe('How far back the first start reads'),
  delay: durationSchema('0s', '1h').default(30).describe('How long a sample may take to reach the server'),
});

export type SourceSettings = z.output<typeof sourceSchema>;

export const sourcesSettings = z
  .strictObject({
    prometheus: sourceSchema.optional().describe("Watch nodes that have no agent, by dcgm-exporter's series"),
  })
  .prefault({});
