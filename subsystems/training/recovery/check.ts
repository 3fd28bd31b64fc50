import { z } from 'zod';
import { defineCheck } from '../../../shared/checks/descriptor.js';
import { lossRules, WORKLOAD_TOOL, workloadRules } from '../../gpu/workloads/rules.js';
import { trainingParameters } from '../model-shapes.js';

const parameters = z.strictObject({
  ...trainingParameters('llama3-1b', 2048),
  steps: z.int().min(2).max(1000).default(10).describe('Steps before the checkpoint, and again after it'),
  reboot: z
    .boolean()
    .default(false)
    .describe('Reboot a node instead of killing its ranks. It needs a disruptive wave and workloads.rebootHook'),
});

export type RecoveryParameters = z.output<typeof parameters>;

const storageAction = 'Data changed or went missing on its way through workloads.checkpointDir. Check that file system';

export const trainingRecovery = defineCheck({
  id: 'training.recovery',
  area: 'training',
  headline: ['time'],
  runner: () => import('./runner.js'),
  stage: 4,
  summary: "Training is checkpointed, one node's ranks are killed, and it resumes with the same state and losses",
  shape: 'group',
  withinDomain: true,
  parameters,
  tools: [WORKLOAD_TOOL],
  load: 'full',
  rules: {
    ...workloadRules,
    ...lossRules,
    interruption: {
      type: 'fact',
      fact: 'recovery_interruption',
      title: 'how the job was interrupted',
      subject: 'node',
      allowed: ['kill', 'reboot'],
      effect: 'incomplete',
      action: 'Run the check again. A reboot needs a disruptive wave, workloads.rebootHook and two nodes or more.',
      remedy: 'retest',
    },
    checkpoint: {
      type: 'measurement',
      metric: 'recovery_checkpoint_unreadable',
      subject: 'node',
      limits: [{ max: 0 }],
      error: true,
      action: `${storageAction}.`,
    },
    state: {
      type: 'measurement',
      metric: 'recovery_state_differs',
      subject: 'gpu',
      limits: [{ max: 0 }],
      error: true,
      action: `${storageAction}, then this node's storage client and memory.`,
    },
    loss: {
      type: 'measurement',
      metric: 'recovery_loss_difference_ratio',
      subject: 'node',
      // Attention's backward pass adds in no fixed order on a GPU, so two runs drift apart a little.
      limits: [{ max: 0.01 }],
      action: "Where every rank's state was restored exactly, a GPU of the job computes wrongly: run burn.sustained.",
    },
    time: {
      type: 'measurement',
      metric: 'recovery_seconds',
      subject: 'node',
      limits: [{ labels: { interruption: 'kill' }, max: 600 }, { max: 1800 }],
      effect: 'advise',
      action: 'See how long the scheduler, the container and the checkpoint each took to come back.',
    },
  },
  durationSeconds: ({ steps, reboot }) => 180 + 3 * steps + (reboot ? 600 : 0),
  deadlineSeconds: ({ steps, reboot }) => 3600 + 30 * steps + (reboot ? 2400 : 0),
  absenceSeconds: ({ reboot }) => (reboot ? 1800 : 300),
  groupSize: ({ nodes }) => nodes,
});
