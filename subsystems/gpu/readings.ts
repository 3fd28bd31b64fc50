import type { CounterIncrease } from '../../agent/checks/check-runner.js';
import type { ResultBuilder } from '../../agent/checks/result-builder.js';
import type { GpuSample } from '../../agent/host/nvml.js';
import type { Frame } from '../../agent/telemetry/telemetry.js';
import type { GpuInfo } from '../../shared/model/inventory.js';
import type { MetricName } from '../../shared/model/metrics.js';
import type { Series } from '../../shared/model/sample.js';
import { gpuSubject } from '../../shared/model/subject.js';

export type ReadGpu = (metric: MetricName) => number | undefined;

const columnsBySeries = new WeakMap<readonly Series[], Map<string, Map<MetricName, number>>>();

function columnsOf(series: readonly Series[]): Map<string, Map<MetricName, number>> {
  const known = columnsBySeries.get(series);
  if (known) return known;
  const columns = new Map<string, Map<MetricName, number>>();
  for (const [column, { metric, subject }] of series.entries()) {
    if (subject.kind === 'gpu') columns.set(subject.id, (columns.get(subject.id) ?? new Map()).set(metric, column));
  }
  columnsBySeries.set(series, columns);
  return columns;
}

/** One GPU's values in a frame. A missing one is `undefined`. */
export function readingsOf({ series, values }: Frame, { uuid }: Pick<GpuInfo, 'uuid'>): ReadGpu {
  const columns = columnsOf(series).get(uuid);
  return (metric) => {
    const value = values[columns?.get(metric) ?? -1];
    return Number.isNaN(value) ? undefined : value;
  };
}

/** The telemetry counter behind each metric that is an increase over the wave. */
const COUNTERS = {
  gpu_ecc_corrected_errors: 'gpu_ecc_corrected_total',
  gpu_ecc_uncorrected_errors: 'gpu_ecc_uncorrected_total',
  gpu_pcie_replays: 'gpu_pcie_replays_total',
  c2c_errors: 'c2c_errors_total',
  nvlink_errors: 'nvlink_errors_total',
  nvlink_crc_errors: 'nvlink_crc_errors_total',
} satisfies Partial<Record<MetricName, MetricName>>;

/** Reports a counter's increase over the wave, if the GPU has that counter. With `rate`, also the increase per minute. */
export function reportIncrease(
  report: ResultBuilder,
  counters: CounterIncrease[],
  gpu: GpuInfo,
  metric: keyof typeof COUNTERS,
  rate?: MetricName,
): CounterIncrease | undefined {
  const found = counters.find(({ series }) => series.metric === COUNTERS[metric] && series.subject.id === gpu.uuid);
  if (!found) return undefined;
  const [subject, { increase, observedSeconds }] = [gpuSubject(gpu), found];
  report.measure({ metric, subject, value: increase, observedSeconds });
  if (rate) report.measure({ metric: rate, subject, value: increase / Math.max(1, observedSeconds / 60) });
  return found;
}

/** The memory in use on a GPU that is idle and has no process. It is zero for a busy GPU. */
export function unownedBytes(values: GpuSample['values']): number | undefined {
  const { gpu_processes: processes, gpu_utilization_ratio: utilization, gpu_memory_used_bytes: used } = values;
  if (processes === undefined || utilization === undefined) return undefined;
  return processes > 0 || utilization > 0 ? 0 : used;
}
