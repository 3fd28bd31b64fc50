import { z } from 'zod';
import { repairActions } from '../../shared/model/repair.js';
import { durationSchema } from '../../shared/time/duration.js';
import { MIB } from '../../shared/units.js';
import { commandSchema } from './common.js';

export const repairSettings = {
  repair: z
    .strictObject({
      allow: z
        .array(z.enum(repairActions))
        .default([])
        .describe('The repairs that the collector may order, once the scheduler holds this node and no job is left'),
      dryRun: z.boolean().default(false).describe('Only show and log what would be done'),
      resetCommand: commandSchema
        .default(['nvidia-smi', '--gpu-reset'])
        .describe('Resets GPUs. `-i UUID,UUID` is added, unless all are to be reset'),
      rebootCommand: commandSchema.default(['systemctl', 'reboot']).describe('Reboots this node'),
    })
    .prefault({})
    .describe('Repairs that need no person. All are off until `allow` names them'),
  capture: z
    .strictObject({
      enabled: z.boolean().default(true).describe('False saves nothing'),
      timeout: durationSchema('1s', '15m').default(300).describe('After this, what a tool has written so far is kept'),
      maxBytes: z
        .int()
        .min(1024)
        .max(64 * MIB)
        .default(16 * MIB)
        .describe('The most that is kept of each file'),
    })
    .prefault({})
    .describe("On a fault, the agent saves NVIDIA's bug report, `nvidia-smi -q`, the kernel's log and the BMC's log"),
};
