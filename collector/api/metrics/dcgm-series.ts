import { metrics } from '../../../shared/catalogue.js';
import { groupBy } from '../../../shared/collections.js';
import { isReplayed } from '../../../shared/model/inventory.js';
import type { MetricName } from '../../../shared/model/metrics.js';
import { MIB } from '../../../shared/units.js';
import type { StoredNode } from '../../store/node-store.js';
import type { LatestValues } from '../../store/samples/latest-samples.js';
import { type Exposition, labelText } from './exposition.js';

export const hostLabels = ['both', 'Hostname', 'hostname'] as const;

const EXPORTER_PORT = 9400;

/** dcgm-exporter's name for a series, and how many of our base units make one of its units. */
const FIELDS: Partial<Record<MetricName, [name: string, unit: number]>> = {
  gpu_temperature_celsius: ['DEV_GPU_TEMP', 1],
  gpu_memory_temperature_celsius: ['DEV_MEMORY_TEMP', 1],
  gpu_power_watts: ['DEV_POWER_USAGE', 1],
  gpu_power_limit_watts: ['DEV_ENFORCED_POWER_LIMIT', 1],
  gpu_sm_clock_hertz: ['DEV_SM_CLOCK', 1e6],
  gpu_memory_clock_hertz: ['DEV_MEM_CLOCK', 1e6],
  gpu_utilization_ratio: ['DEV_GPU_UTIL', 0.01],
  gpu_memory_utilization_ratio: ['DEV_MEM_COPY_UTIL', 0.01],
  gpu_memory_used_bytes: ['DEV_FB_USED', MIB],
  gpu_ecc_corrected_total: ['DEV_ECC_SBE_AGG_TOTAL', 1],
  gpu_ecc_uncorrected_total: ['DEV_ECC_DBE_AGG_TOTAL', 1],
  gpu_remapped_rows_corrected_total: ['DEV_CORRECTABLE_REMAPPED_ROWS', 1],
  gpu_remapped_rows_uncorrected_total: ['DEV_UNCORRECTABLE_REMAPPED_ROWS', 1],
  gpu_remap_failed: ['DEV_ROW_REMAP_FAILURE', 1],
  gpu_pcie_replays_total: ['DEV_PCIE_REPLAY_COUNTER', 1],
  gpu_sm_active_ratio: ['PROF_SM_ACTIVE', 1],
  gpu_tensor_active_ratio: ['PROF_PIPE_TENSOR_ACTIVE', 1],
  gpu_dram_active_ratio: ['PROF_DRAM_ACTIVE', 1],
  nvlink_transmit_bytes_per_second: ['PROF_NVLINK_TX_BYTES', 1],
};

export interface DcgmSeriesOptions {
  node: StoredNode;
  readings: LatestValues;
  hostLabel: (typeof hostLabels)[number];
  lastXid(gpuUuid: string): number | undefined;
}

/** A node's GPUs as its own dcgm-exporter would show them, for dashboards and rules that were written for that. */
export function addDcgmSeries(exposition: Exposition, { node, readings, hostLabel, lastXid }: DcgmSeriesOptions): void {
  const { name, inventory } = node;
  const read = readings.dictionary.series.map(({ metric, subject }, column) => ({
    metric,
    subject,
    value: readings.values[column] ?? Number.NaN,
  }));
  const bySubject = groupBy(
    read.filter(({ value }) => !Number.isNaN(value)),
    ({ subject }) => subject.id,
  );
  for (const gpu of inventory.gpus) {
    const own = bySubject.get(gpu.uuid);
    if (!own) continue;
    const labels = labelText({
      // Those dashboards tell nodes apart by the address that was scraped.
      instance: `${name}:${EXPORTER_PORT}`,
      gpu: String(gpu.index),
      UUID: gpu.uuid,
      pci_bus_id: isReplayed(inventory)
        ? undefined
        : gpu.pciAddress.toUpperCase().padStart('00000000:00:00.0'.length, '0'),
      device: `nvidia${gpu.index}`,
      modelName: gpu.name,
      Hostname: hostLabel === 'hostname' ? undefined : name,
      hostname: hostLabel === 'Hostname' ? undefined : name,
      simulated: inventory.simulated ? 'true' : undefined,
      replayed: isReplayed(inventory) ? 'true' : undefined,
    });
    for (const { metric, value } of own) {
      const [field, unit] = FIELDS[metric] ?? [];
      if (!field || !unit) continue;
      const { title, counter = false } = metrics[metric];
      exposition.add(`DCGM_FI_${field}`, title, labels, unit === 1 ? value : Math.round(value / unit), counter);
      if (metric === 'gpu_memory_used_bytes' && gpu.memoryBytes !== undefined)
        exposition.add('DCGM_FI_DEV_FB_FREE', 'memory free', labels, Math.round((gpu.memoryBytes - value) / MIB));
    }
    exposition.add('DCGM_FI_DEV_XID_ERRORS', 'the last Xid of this boot, or 0', labels, lastXid(gpu.uuid) ?? 0);
  }
}
