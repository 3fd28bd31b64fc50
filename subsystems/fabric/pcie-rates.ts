import { posix } from 'node:path';
import type { Files } from '../../agent/host/files.js';
import { readNumberAttribute } from '../../agent/host/files.js';
import { BYTES_PER_GIGABIT } from '../../shared/units.js';

/** What is left for data after headers: 55 of 64 GB/s on PCIe 5 x16. */
const PCIE_PAYLOAD_SHARE = 0.86;

/** The maximum rate of each link above a device. Current rates would let a degraded link lower its own floor. */
export async function pcieRates(files: Files, devicePath: string): Promise<number[]> {
  const rates = [];
  for (let path = devicePath; path.startsWith('/sys/devices/'); path = posix.dirname(path)) {
    const gigatransfers = await readNumberAttribute(files, `${path}/max_link_speed`);
    const lanes = Number(await files.read(`${path}/max_link_width`));
    if (gigatransfers > 0 && lanes > 0 && lanes <= 32)
      rates.push(gigatransfers * BYTES_PER_GIGABIT * lanes * PCIE_PAYLOAD_SHARE);
  }
  return rates;
}
