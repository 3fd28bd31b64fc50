import type { RuleInput } from '../../../shared/model/rule.js';

/** The tool in the conditions of whatever a PyTorch workload measured on a GPU. */
export const WORKLOAD_TOOL = 'pytorch';
/** The same for the workloads that need only the driver. */
export const DRIVER_TOOL = 'libcuda';

const device = {
  type: 'fact',
  fact: 'workload_device',
  title: 'the device that the workload ran on',
  subject: 'node',
  allowed: ['cuda'],
  effect: 'incomplete',
  action: "A run on the CPU shows nothing about a GPU. Set workloads.device to cuda in the agent's settings.",
  remedy: 'fix-setup',
} satisfies RuleInput;

const image = {
  type: 'fact',
  fact: 'workload_image',
  title: "the workload's image",
  subject: 'node',
  optional: true,
  majority: true,
  action: 'Give every node the same image, the one that production runs.',
  remedy: 'fix-setup',
} satisfies RuleInput;

// A pip install or an image brings its own NCCL, which `system.stack` does not see.
const nccl = {
  ...image,
  fact: 'workload_nccl_version',
  title: "the workload's NCCL",
  action: 'Give every node the same PyTorch and NCCL, the ones that production runs.',
} satisfies RuleInput;

/** For a check that always runs a workload. */
export const workloadRules = { device, image, nccl };

/** For a check that runs one only where no vendor's tool is its load provider. */
export const optionalWorkloadRules = { device: { ...device, optional: true }, image, nccl };

const ofGpuError = { type: 'measurement', subject: 'gpu', optional: true, error: true } as const;
const none = [{ max: 0 }];

/** For a check whose GPUs work independently. A GPU that stops there cannot be waiting for another. */
export const hungRule = {
  ...ofGpuError,
  metric: 'workload_device_hung',
  limits: none,
  action: "Read this GPU's Xids. Reboot and retest; replace it if this recurs.",
} satisfies RuleInput;

const jobLoss = {
  type: 'measurement',
  subject: 'node',
  optional: true,
  metric: 'training_job_diverged',
  limits: none,
} as const;

/** For a check that trains. On this data a healthy job's loss is always finite. */
export const lossRules = {
  'finite-loss': {
    ...ofGpuError,
    metric: 'training_loss_not_finite',
    limits: none,
    action: "The GPU computes wrongly. Take it out of service, and run NVIDIA's field diagnostic.",
  },
  diverged: { ...jobLoss, action: 'A GPU or link of the job corrupts data. Run burn.sustained and the collectives.' },
  // A later clean run does not pass the nodes, because it does not say which of them erred.
  'diverged-once': {
    ...jobLoss,
    error: true,
    effect: 'incomplete',
    action:
      'A job over these nodes ended with a loss that is not finite. Run it for longer (`steps`) to find the node.',
    remedy: 'retest',
  },
} satisfies Record<string, RuleInput>;
