import { z } from 'zod';
import { limits } from '../shared/limits.js';
import { durationSchema } from '../shared/time/duration.js';
import { monitorSettings } from './health/settings.js';
import { jobSettings } from './jobs/settings.js';
import { remoteWriteSettings } from './remote-write/settings.js';
import { quotaSettings } from './sources/agents/quota.js';
import { sourcesSettings } from './sources/prometheus/settings.js';
import { retentionSettings } from './store/samples/retention.js';

export const HOST_NAME = /^(\*\.)?[\w-]+(\.[\w-]+)*$/;

const listenSchema = z.string().regex(/^(\[[\da-f:]+\]|[\w.-]+):\d{1,5}$/i, 'give HOST:PORT, such as 0.0.0.0:9471');

export const collectorSettingsSchema = z.strictObject({
  version: z.literal(1).default(1),
  dataDir: z.string().optional().describe('The folder for the store and the keys'),
  grpc: z
    .strictObject({
      listen: listenSchema.default('127.0.0.1:9471').describe('Where agents connect'),
      advertise: listenSchema.optional().describe('The address in join tokens, where it is not the one listened on'),
      standbys: z
        .array(listenSchema)
        .max(limits.collectorAddresses)
        .default([])
        .describe(
          'The HOST:PORT of each machine that may take over as the collector. Agents learn them when they connect',
        ),
      certificateLifetime: durationSchema('1m', '36500d')
        .default(365 * 86_400)
        .describe("How long a node's TLS certificate is valid. The agent renews it after a third of that time"),
    })
    .prefault({}),
  http: z
    .strictObject({
      listen: listenSchema.default('127.0.0.1:9470').describe('The API, the dashboard and /metrics'),
      tls: z
        .strictObject({ certificate: z.string().describe('A PEM file'), key: z.string().describe('A PEM file') })
        .optional()
        .describe("Serve HTTPS with this certificate. Without one, off loopback, the site's CA issues it"),
      names: z
        .array(
          z.union(
            [z.ipv4(), z.ipv6(), z.string().max(253).regex(HOST_NAME)],
            'give a host name or an address, with no port',
          ),
        )
        .max(100)
        .default([])
        .describe("More names and addresses for the certificate from the site's CA, such as an alias"),
      plain: z.boolean().default(false).describe('Serve plain HTTP off loopback too, behind a proxy that adds TLS'),
    })
    .refine(({ tls, plain }) => !(tls && plain), 'give either tls or plain')
    .prefault({}),
  fsync: z.boolean().default(true).describe('Flush each commit to the disk before acknowledging it'),
  policy: z.string().optional().describe('A YAML file of changes to the default policy'),
  productionPlan: z.string().default('acceptance').describe('The plan whose pass clears a node for production'),
  ramp: durationSchema('0s', '1h')
    .default(10)
    .describe('The delay between starting the load on one rack and on the next'),
  retention: retentionSettings,
  quota: quotaSettings,
  sources: sourcesSettings,
  remoteWrite: remoteWriteSettings,
  ...monitorSettings,
  jobs: jobSettings,
});

export type CollectorSettings = z.output<typeof collectorSettingsSchema> & { dataDir: string };
