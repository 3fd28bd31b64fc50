import type { Labels } from '../../../shared/model/measurement.js';
import type { MetricName } from '../../../shared/model/metrics.js';
import { readQuantity } from '../../../shared/parsing/read-value.js';
import type { OutputBuilder } from '../../../shared/parsing/tool-format.js';
import { XID_FELL_OFF_BUS } from '../../host/tools/nvidia-kernel-lines.js';

export interface DcgmField {
  /** The column's heading in `dcgmi dmon`. */
  heading: string;
  /** What follows DCGM_FI_, in every spelling that DCGM has had. */
  names: string[];
  /** Absent for a field that gives events. */
  metric?: MetricName;
  factor: number;
}

function field(heading: string, names: string, metric: MetricName | undefined, factor = 1): DcgmField {
  return { heading, names: names.split(' '), metric, factor };
}

const MARGIN = 'DEV_GPU_TEMP_LIMIT DEV_GPU_TEMP_MARGIN_CELSIUS';
const LIMIT = 'DEV_ENFORCED_POWER_LIMIT DEV_BOARD_POWER_LIMIT_ENFORCED_WATTS';
const REASONS = 'DEV_CLOCKS_EVENT_REASONS DEV_CLOCK_THROTTLE_REASONS';
const CORRECTED_ROWS = 'DEV_CORRECTABLE_REMAPPED_ROWS DEV_ROW_REMAP_CORRECTABLE_TOTAL';
const UNCORRECTED_ROWS = 'DEV_UNCORRECTABLE_REMAPPED_ROWS DEV_ROW_REMAP_UNCORRECTABLE_TOTAL';

export const dcgmFields: readonly DcgmField[] = [
  field('TMPTR', 'DEV_GPU_TEMP DEV_GPU_TEMP_CELSIUS', 'gpu_temperature_celsius'),
  field('MMTMP', 'DEV_MEMORY_TEMP DEV_MEMORY_TEMP_CELSIUS', 'gpu_memory_temperature_celsius'),
  field('GTLIMIT', MARGIN, 'gpu_temperature_margin_celsius'),
  field('POWER', 'DEV_POWER_USAGE DEV_BOARD_POWER_WATTS', 'gpu_power_watts'),
  field('POWINST', 'DEV_POWER_USAGE_INSTANT DEV_BOARD_POWER_RAW_WATTS', 'gpu_power_watts'),
  field('EPLMT', LIMIT, 'gpu_power_limit_watts'),
  field('SMCLK', 'DEV_SM_CLOCK', 'gpu_sm_clock_hertz', 1e6),
  field('MMCLK', 'DEV_MEM_CLOCK', 'gpu_memory_clock_hertz', 1e6),
  field('DVCCTR', REASONS, 'gpu_clock_event_reasons'),
  field('PVIOL', 'DEV_POWER_VIOLATION', 'gpu_power_cap_seconds_total', 1e-9),
  field('TVIOL', 'DEV_THERMAL_VIOLATION', 'gpu_software_thermal_seconds_total', 1e-9),
  field('GPUTL', 'DEV_GPU_UTIL', 'gpu_utilization_ratio', 0.01),
  field('MCUTL', 'DEV_MEM_COPY_UTIL', 'gpu_memory_utilization_ratio', 0.01),
  field('FBUSD', 'DEV_FB_USED', 'gpu_memory_used_bytes', 2 ** 20),
  field('ESATL', 'DEV_ECC_SBE_AGG_TOTAL', 'gpu_ecc_corrected_total'),
  field('EDATL', 'DEV_ECC_DBE_AGG_TOTAL', 'gpu_ecc_uncorrected_total'),
  field('EDVTL', 'DEV_ECC_DBE_VOL_TOTAL', 'gpu_ecc_uncorrected_since_load'),
  field('MEMUNR', 'DEV_MEMORY_UNREPAIRABLE DEV_MEMORY_UNREPAIRABLE_FLAG', 'gpu_memory_unrepairable'),
  field('GPURECOV', 'DEV_GPU_RECOVERY_ACTION DEV_GET_GPU_RECOVERY_ACTION', 'gpu_recovery_action'),
  field('CRMPS', CORRECTED_ROWS, 'gpu_remapped_rows_corrected_total'),
  field('URMPS', UNCORRECTED_ROWS, 'gpu_remapped_rows_uncorrected_total'),
  field('RRP', 'DEV_ROW_REMAP_PENDING', 'gpu_remap_pending'),
  field('RRF', 'DEV_ROW_REMAP_FAILURE DEV_ROW_REMAP_FAILED', 'gpu_remap_failed'),
  field('PCILG', 'DEV_PCIE_LINK_GEN', 'gpu_pcie_generation'),
  field('PCILW', 'DEV_PCIE_LINK_WIDTH', 'gpu_pcie_lanes'),
  field('RPCTR', 'DEV_PCIE_REPLAY_COUNTER DEV_PCIE_REPLAY_TOTAL', 'gpu_pcie_replays_total'),
  field('XIDER', 'DEV_XID_ERRORS DEV_XID_ERROR', undefined),
  field('SMACT', 'PROF_SM_ACTIVE PROF_SM_UTIL_RATIO', 'gpu_sm_active_ratio'),
  field('TENSO', 'PROF_PIPE_TENSOR_ACTIVE PROF_TENSOR_UTIL_RATIO', 'gpu_tensor_active_ratio'),
  field('DRAMA', 'PROF_DRAM_ACTIVE PROF_DRAM_UTIL_RATIO', 'gpu_dram_active_ratio'),
  field('NVLTX', 'PROF_NVLINK_TX_BYTES', 'nvlink_transmit_bytes_per_second'),
];

const fieldsBySeries = new Map<string, DcgmField>(
  dcgmFields.flatMap((one) => one.names.map((name) => [`DCGM_FI_${name}`, one] as const)),
);

/** Several of these share a metric. Each stays a separate series, told apart by the label `counter`. */
const LINK_COUNTERS: [counter: string, names: string, metric: MetricName][] = [
  ['crc_flit', 'DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL', 'nvlink_crc_errors_total'],
  ['crc_data', 'DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL', 'nvlink_crc_errors_total'],
  ['replay', 'DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL', 'nvlink_errors_total'],
  ['recovery', 'DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL', 'nvlink_errors_total'],
  // Blackwell has these in place of those above.
  ['link_recovery', 'DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS DEV_NVLINK_RECOVERY_EVENT_TOTAL', 'nvlink_errors_total'],
  ['receive', 'DEV_NVLINK_COUNT_RX_ERRORS DEV_NVLINK_RX_ERROR_TOTAL', 'nvlink_errors_total'],
  ['symbol', 'DEV_NVLINK_COUNT_RX_SYMBOL_ERRORS DEV_NVLINK_RX_SYMBOL_ERROR_TOTAL', 'nvlink_errors_total'],
  ['crc', 'DEV_C2C_LINK_ERROR_INTR', 'c2c_errors_total'],
  ['replay', 'DEV_C2C_LINK_ERROR_REPLAY', 'c2c_errors_total'],
];

/** By their names, the series of dcgm-exporter that are read over time. */
export const dcgmSeries: ReadonlyMap<string, DcgmField & { counter?: string }> = new Map([
  ...fieldsBySeries,
  ...LINK_COUNTERS.flatMap(([counter, names, metric]) => {
    const one = { ...field('', names, metric), counter };
    return one.names.map((name) => [`DCGM_FI_${name}`, one] as const);
  }),
]);

/** By the name of dcgm-exporter's series. */
export function dcgmFieldOf(series: string): DcgmField | undefined {
  return fieldsBySeries.get(series);
}

const LABEL_NAMES = new Map([
  ['gpu', 'gpu'],
  ['UUID', 'uuid'],
  ['uuid', 'uuid'],
  ['GPU_I_ID', 'instance'],
  ['Hostname', 'host'],
  ['hostname', 'host'],
]);

/** Keeps the labels that name a series' host, GPU or MIG instance. */
export function dcgmLabelsOf(given: (readonly [name: string, value: string])[]): Labels {
  const known = given.filter(([name]) => LABEL_NAMES.has(name));
  return Object.fromEntries(known.map(([name, value]) => [LABEL_NAMES.get(name), value]));
}

/** What the exporter calls its host inside a pod or container that was not told its node's name. */
const NO_NODE = /^(?:localhost|[\da-f]{12}|.*dcgm-exporter-[a-z\d]{5})$/;

/** The node of a series in Prometheus. Where the exporter does not name it, it is the target that was scraped. */
export function dcgmNodeOf({ Hostname, hostname, node, kubernetes_node, instance }: Labels): string | undefined {
  const own = Hostname ?? hostname;
  if (own && !NO_NODE.test(own)) return own;
  return node ?? kubernetes_node ?? instance?.replace(/:\d{1,5}$/, '').replace(/^\[(.*)\]$/, '$1') ?? own;
}

// DCGM has a blank for each type; the three values above it say why a field is blank.
const INT32_BLANK = 0x7ffffff0;
const DOUBLE_BLANK = 2 ** 47;
const INT64_BLANK = 2 ** 63;

function isBlank({ metric }: DcgmField, raw: number): boolean {
  // A GPU without the sensor reads zero.
  if (raw < INT32_BLANK) return raw === 0 && metric === 'gpu_memory_temperature_celsius';
  return raw >= INT64_BLANK || raw <= INT32_BLANK + 3 || (raw >= DOUBLE_BLANK && raw <= DOUBLE_BLANK + 3);
}

/** NaN for DCGM's blanks. Dividing keeps 57% at exactly 0.57, where multiplying by 0.01 does not. */
export function inBaseUnits(field: DcgmField, raw: number): number {
  if (isBlank(field, raw)) return Number.NaN;
  return field.factor < 1 ? raw / Math.round(1 / field.factor) : raw * field.factor;
}

/** In base units. Absent for N/A and for DCGM's blanks. */
export function readDcgmValue(field: DcgmField, text: string | undefined): number | undefined {
  const raw = readQuantity(text, { '': 1 });
  return raw === undefined || isBlank(field, raw) ? undefined : readQuantity(text, { '': field.factor });
}

export interface DcgmCell {
  field: DcgmField;
  value: number;
  labels: Labels;
}

export function reportXid(output: OutputBuilder, code: number, message: string, labels: Labels): void {
  output.event({ kind: 'xid', code, message, labels });
  if (code === XID_FELL_OFF_BUS) output.event({ kind: 'gpu-lost', message, labels });
}

/** Turns what any of DCGM's tools printed into measurements and events. */
export function reportDcgmCells(output: OutputBuilder, cells: DcgmCell[]): void {
  const hasInstantPower = cells.some(({ field }) => field.heading === 'POWINST');
  const reported = new Set<string>();
  for (const { field, value, labels } of cells) {
    if (field.metric && !(hasInstantPower && field.heading === 'POWER')) output.measure(field.metric, value, labels);
    if (value <= 0 || field.heading !== 'XIDER') continue;
    // The field holds the last code, and goes on holding it.
    const message = `GPU ${labels.gpu} last had Xid ${value}`;
    const key = `${labels.host} ${message}`;
    if (reported.has(key)) continue;
    reported.add(key);
    reportXid(output, value, message, labels);
  }
}
