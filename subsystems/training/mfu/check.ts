import { z } from 'zod';
import { defineCheck } from '../../../shared/checks/descriptor.js';
import { lossRules, WORKLOAD_TOOL, workloadRules } from '../../gpu/workloads/rules.js';
import { describeSetup, trainingParameters } from '../model-shapes.js';

const SEQUENCE = 8192;
const labels = { setup: describeSetup({ model: 'llama3-8b', sequence: SEQUENCE, batch: 1 }) };

const derived = 'torchtitan on H100s at 500 W';

const slowGpuAction =
  "Every other rank waits for this one. Check its clocks, power limit and cooling, and its CPU's load.";

export const trainingMfu = defineCheck({
  id: 'training.mfu',
  area: 'training',
  headline: ['mfu', 'throughput'],
  runner: () => import('./runner.js'),
  stage: 4,
  summary: "Trains a model of Llama-3's shape under FSDP, measures tokens per second and MFU, and finds stragglers",
  shape: 'group',
  withinDomain: true,
  parameters: z.strictObject({
    ...trainingParameters('llama3-8b', SEQUENCE),
    steps: z.int().min(5).max(5000).default(100).describe('Steps measured, after three of warm-up'),
  }),
  tools: [WORKLOAD_TOOL],
  load: 'full',
  remeasure: true,
  rules: {
    ...workloadRules,
    ...lossRules,
    throughput: {
      type: 'measurement',
      metric: 'training_tokens_per_second',
      subject: 'node',
      peers: 'level',
      action:
        "The whole job is slow. With no straggler named, look at the fabric between its nodes and at NCCL's settings.",
    },
    mfu: {
      type: 'measurement',
      metric: 'training_mfu_ratio',
      subject: 'node',
      // An unknown GPU has no peak rate to divide by.
      optional: true,
      // This is 85% of the published 33%. There is no figure for Blackwell, so its floor is lower still.
      limits: [
        { models: ['h100-sxm', 'h200-sxm'], labels, min: 0.28, atWatts: 500, derived },
        { models: ['a100-80gb'], labels, min: 0.28, atWatts: 400, derived },
        { models: ['b200', 'b300', 'gb200', 'gb300'], labels, min: 0.2, atWatts: 1000, derived },
      ],
      action: 'The whole job is slow. With no straggler named, check that NCCL uses the fabric (NCCL_DEBUG=INFO).',
    },
    straggler: {
      type: 'measurement',
      metric: 'training_compute_ratio',
      subject: 'gpu',
      // A job of one rank has no others.
      optional: true,
      // Healthy clocks differ by up to 3.5% within a node, and the slowest of 272 B200s is 4.3% under their mid-range.
      limits: [{ max: 1.1 }],
      action: slowGpuAction,
    },
    compute: {
      type: 'measurement',
      metric: 'training_compute_seconds',
      subject: 'gpu',
      peers: 'level',
      action: slowGpuAction,
    },
    utilization: {
      type: 'measurement',
      metric: 'training_utilization_ratio',
      subject: 'gpu',
      optional: true,
      limits: [{ labels, min: 0.9 }],
      effect: 'advise',
      action: 'The GPU waits for its host. Check the CPU governor, and how many CPUs the job may use.',
    },
    latency: {
      type: 'measurement',
      metric: 'training_all_reduce_seconds',
      subject: 'node',
      peers: 'level',
      effect: 'advise',
      action: "Look at the switches between the job's nodes, and at the CPU governor.",
    },
  },
  durationSeconds: ({ steps, batch, sequence }) => 90 + (steps * 1.5 * batch * sequence) / SEQUENCE,
  deadlineSeconds: ({ steps, batch, sequence }) => 900 + steps * Math.max(1, (8 * batch * sequence) / SEQUENCE),
  groupSize: ({ nodes }) => nodes,
});
