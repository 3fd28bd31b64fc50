import { z } from 'zod';
import { durationSchema } from '../../shared/time/duration.js';

const path = z.string().min(1).optional();

export const jobSettings = z
  .strictObject({
    scheduler: z
      .enum(['slurm', 'kubernetes'])
      .optional()
      .describe(
        'The scheduler to read jobs from. If unset, no jobs are read. It only reads, and works with draining off',
      ),
    period: durationSchema('1s', '1h').default(60).describe('Time between reads'),
    history: durationSchema('0s', '366d')
      .default(7 * 86_400)
      .describe("How far back the first read of Slurm's accounting goes"),
    retention: durationSchema('1h', '36500d')
      .default(180 * 86_400)
      .describe('How long a job is kept after its end'),
    slurm: z
      .strictObject({ bin: path.describe("The folder of Slurm's commands. Default: `drain.slurm.bin`") })
      .prefault({}),
    kubernetes: z
      .strictObject({
        url: z
          .url({ protocol: /^https$/, error: 'give an https URL' })
          .optional()
          .describe('The API server. Default: `drain.kubernetes.url`'),
        tokenFile: path.describe('A token that may list and watch pods. Default: `drain.kubernetes.tokenFile`'),
        caFile: path.describe("The API server's certificate authority. Default: `drain.kubernetes.caFile`"),
      })
      .prefault({}),
  })
  .prefault({});

export type JobSettings = z.output<typeof jobSettings>;
