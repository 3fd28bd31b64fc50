import { burnFloors, looseBurnFloors } from '../floors.js';
import type { LoadProvider } from '../provider.js';

export const gpuBurn: LoadProvider = {
  name: 'gpu_burn',
  title: 'gpu-burn',
  tools: ['gpu_burn'],
  source: 'github.com/wilicc/gpu-burn',
  capabilities: ['burn'],
  floors: {
    burn: [
      ...burnFloors({
        'h100-sxm': [361e12],
        'h200-sxm': [361e12, 'the H100, which has the same chip'],
        // On an H100, gpu-fryer's FP32 is within 4% of this.
        b200: [785e12, "gpu-fryer's FP32"],
        b300: [785e12, "gpu-fryer's FP32 on the B200"],
        gb200: [785e12, "gpu-fryer's FP32 on the B200"],
        gb300: [785e12, "gpu-fryer's FP32 on the B200"],
      }),
      // On FP32 inputs an H100 sustains 36% of its dense BF16 peak, and cards with less power sustain less.
      ...looseBurnFloors(0.2, [
        'h100-pcie',
        'h100-nvl',
        'h200-nvl',
        'a100-40gb',
        'a100-80gb',
        'gh200-96gb',
        'gh200-144gb',
      ]),
    ],
  },
  // The one published log of gpu-burn on Blackwell shows 19 TFLOPS, which nobody has explained.
  doubtfulOn: ['b200', 'b300', 'gb200', 'gb300'],
  runner: () => import('./runner.js'),
};
