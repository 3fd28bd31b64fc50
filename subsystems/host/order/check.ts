import { defineCheck, passiveCheck } from '../../../shared/checks/descriptor.js';
import { orderSchema } from '../../../shared/model/order.js';

// An order may state any of these. The runner says so where it cannot read one that is stated.
const ordered = {
  type: 'fact',
  subject: 'node',
  optional: true,
  action:
    'The delivery differs from the order. Have the vendor put it right or, if the order has changed, load the inventory again. Then retest the node.',
} as const;

export const orderCheck = defineCheck({
  ...passiveCheck,
  id: 'system.order',
  area: 'host',
  headline: ['serial', 'gpu-model', 'gpu-count', 'rail-count'],
  runner: () => import('./runner.js'),
  summary:
    'The serial numbers, GPUs and rails match the order in the inventory. If there is an order, every burn-in begins with this check',
  parameters: orderSchema,
  fromInventory: ({ order }) => order,
  tools: [],
  rules: {
    serial: { ...ordered, fact: 'serial', title: "the system's serial" },
    'gpu-count': { ...ordered, fact: 'gpu_count', title: 'the number of GPUs' },
    'gpu-model': { ...ordered, subject: 'gpu', fact: 'gpu_model', title: 'the GPU model' },
    'gpu-serial': { ...ordered, subject: 'gpu', fact: 'gpu_serial', title: "the GPU's serial" },
    'gpu-absent': { ...ordered, fact: 'ordered_gpu', title: 'an ordered GPU' },
    'rail-count': { ...ordered, fact: 'rail_count', title: 'the number of rails' },
    'rail-rate': { ...ordered, subject: 'port', fact: 'rail_rate', title: "the rail's rate" },
  },
});
