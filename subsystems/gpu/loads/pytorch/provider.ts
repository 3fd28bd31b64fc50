import { WORKLOAD_TOOL } from '../../workloads/rules.js';
import { burnFloors, looseBurnFloors, ownCopyFloors, ringFloors } from '../floors.js';
import type { LoadProvider } from '../provider.js';

const FRYER = "gpu-fryer's BF16";

export const pytorch: LoadProvider = {
  name: WORKLOAD_TOOL,
  title: 'PyTorch',
  tools: [WORKLOAD_TOOL],
  source: 'PyTorch with CUDA',
  capabilities: ['burn', 'copy', 'sweep', 'pulse', 'battery', 'reduce', 'reduceGroup'],
  floors: {
    ...ownCopyFloors,
    burn: [
      // gpu-fryer sustains the same 8192³ product. PyTorch's own published rates are short bursts, some 9% faster.
      ...burnFloors({
        'h100-sxm': [730e12, FRYER],
        'h200-sxm': [730e12, `${FRYER} on the H100`],
        b200: [1529e12, FRYER],
        b300: [1529e12, `${FRYER} on the B200`],
        gb200: [1550e12, FRYER],
        gb300: [1550e12, `${FRYER} on the GB200`],
      }),
      // Random data holds a GPU at its power limit, well below its dense peak.
      ...looseBurnFloors(0.45, ['a100-40gb', 'a100-80gb']),
      // A GH200 shares its module's power with the CPU, and sites cap the module where the GPU's limit does not show it.
      ...looseBurnFloors(0.45, ['gh200-96gb', 'gh200-144gb']),
      ...looseBurnFloors(0.35, ['h100-pcie', 'h100-nvl', 'h200-nvl']),
    ],
    // PyTorch's NCCL may be built without NVLS.
    'all-reduce': ringFloors,
  },
  runner: () => import('./runner.js'),
};
