import { z } from 'zod';
import { durationSchema } from '../../shared/time/duration.js';

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

export const drainSettings = z
  .strictObject({
    scheduler: z
      .enum(['slurm', 'kubernetes'])
      .optional()
      .describe('The scheduler in which to drain nodes. If unset, draining is off'),
    dryRun: z.boolean().default(false).describe('Only show and log what would be done'),
    newNodes: z
      .boolean()
      .default(false)
      .describe('Also keep a node out of service until it has passed the production plan, or has adopted baselines'),
    maxShare: z
      .number()
      .min(0)
      .max(1)
      .default(0.1)
      .describe('The largest share of the fleet that may be drained for faults. One node can always be drained'),
    period: durationSchema('1s', '1d').default(30).describe('Time between reconciliations with the scheduler'),
    slurm: z
      .strictObject({
        bin: z.string().min(1).optional().describe("The folder of Slurm's commands. Default: found on the PATH"),
        users: z
          .array(z.string().regex(/^\w[\w.-]*$/, 'give a user name'))
          .min(1)
          .default(['root'])
          .describe("Who may run jobs in a wave's reservation: the agents' user"),
        partition: z
          .string()
          .min(1)
          .optional()
          .describe('The partition for the job that makes room for an overdue recheck. Default: one that has the node'),
      })
      .prefault({}),
    kubernetes: z
      .strictObject({
        url: z
          .url({ protocol: /^https$/, error: 'give an https URL' })
          .optional()
          .describe("The API server. Default: the pod's own cluster"),
        tokenFile: z
          .string()
          .min(1)
          .default(`${SERVICE_ACCOUNT}/token`)
          .describe('A token that may list and patch nodes'),
        caFile: z
          .string()
          .min(1)
          .default(`${SERVICE_ACCOUNT}/ca.crt`)
          .describe("The API server's certificate authority"),
        taint: z
          .boolean()
          .default(false)
          .describe("Also taint a cordoned node. The GPU Operator's pods must then tolerate airworthy/out-of-service"),
      })
      .prefault({}),
  })
  .prefault({});

export type DrainSettings = z.output<typeof drainSettings>;
