import type { Limit } from '../../../../shared/model/rule.js';
import { type GpuModelId, gpuModelIds } from '../../models.js';
import { DRIVER_TOOL } from '../../workloads/rules.js';
import { burnFloors, looseBurnFloors, ownCopyFloors, ringFloors } from '../floors.js';
import type { LoadProvider } from '../provider.js';

const BLACKWELL: GpuModelId[] = ['b200', 'b300', 'gb200', 'gb300'];
const UNMEASURED = gpuModelIds.filter((model) => model !== 'h100-sxm' && !BLACKWELL.includes(model));

/** Marks floors as derived, so that an installed tool or PyTorch is preferred wherever it has a floor of its own. */
function afterOthers(floors: Limit[]): Limit[] {
  return floors.map((floor) => ({ derived: "PyTorch's copy", ...floor }));
}

export const libcuda: LoadProvider = {
  name: DRIVER_TOOL,
  title: 'the driver alone',
  tools: [],
  source: 'the NVIDIA driver',
  capabilities: ['burn', 'copy', 'sweep', 'pulse', 'battery', 'reduce', 'exchange'],
  floors: {
    ...ownCopyFloors,
    hbm: afterOthers(ownCopyFloors.hbm),
    burn: [
      ...burnFloors({ 'h100-sxm': [504e12, 'our runs on four H100s'] }),
      // The burn's tensor instruction reaches half of an H100's peak. Blackwell keeps it only for older programs.
      ...looseBurnFloors(0.2, UNMEASURED),
      ...looseBurnFloors(0.1, BLACKWELL),
    ],
    'all-reduce': ringFloors,
    // No exchange between real GPUs has been measured. PCIe reaches less than a third of this.
    exchange: ownCopyFloors.pair.map((floor) => ({ ...floor, min: (floor.min ?? 0) / 2, loose: true })),
  },
  runner: () => import('./runner.js'),
};
