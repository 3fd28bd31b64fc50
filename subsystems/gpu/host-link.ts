import { gpuSpecOf } from '../../shared/catalogue.js';
import type { GpuSpec } from '../../shared/model/gpu-spec.js';
import type { GpuInfo } from '../../shared/model/inventory.js';

/** Grace superchips have no PCIe link to their host, whatever the driver prints for one. */
export function reachesHostOverC2c({ pciDeviceId, name }: Pick<GpuInfo, 'pciDeviceId' | 'name'>): boolean {
  const spec = gpuSpecOf(pciDeviceId);
  return spec ? spec.pcie === undefined : /\bG[HB]\d{3}\b/.test(name);
}

/** What one lane carries after line coding, by generation from 1. */
const LANE_BYTES_PER_SECOND = [0.25e9, 0.5e9, 0.9846e9, 1.9692e9, 3.9385e9, 7.563e9, 15.125e9];

export function pcieBytesPerSecond({ generation = 0, lanes }: Partial<GpuSpec['pcie']> = {}): number | undefined {
  const laneRate = LANE_BYTES_PER_SECOND[generation - 1];
  return laneRate && lanes && laneRate * lanes;
}

/** The key in the wave's memory for the link widths that `gpu.pcie` has reported, by GPU UUID. */
export const LANES_KEY = 'pcie-lanes';
