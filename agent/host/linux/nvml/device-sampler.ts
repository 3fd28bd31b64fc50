import type { GpuSample } from '../../nvml.js';
import { fabricState } from './device-fabric.js';
import { c2cErrors, NvlinkReader } from './link-readers.js';
import { nvmlConstants as C, nvmlStructs } from './nvml-abi.js';
import { divided, FieldQuery, type NvmlDevice, scaled } from './nvml-device.js';
import { readUint64 } from './nvml-library.js';

type Values = GpuSample['values'];

const SAMPLES_BETWEEN_SLOW_READINGS = 10;
/** Validating reads the GPU's flash. DCGM's health watch also does it once an hour at most. */
const INFOROM_FRESH_MS = 3_600_000;

const FIELDS = [
  C.NVML_FI_DEV_MEMORY_TEMP,
  C.NVML_FI_DEV_POWER_INSTANT,
  C.NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_POWER_CAP,
  C.NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN,
  C.NVML_FI_DEV_PERF_POLICY_THERMAL,
  C.NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN,
  C.NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN,
  C.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION,
] as const;

const cellOf = (id: (typeof FIELDS)[number]): number => FIELDS.indexOf(id);

/** Reads one GPU's telemetry, in base units. */
export class DeviceSampler {
  private readonly fields: FieldQuery;
  private readonly nvlinks: NvlinkReader;
  private readonly c2cErrors: ReturnType<typeof c2cErrors>;
  private readonly remapOutputs: Buffer[];
  private hasThermalReasonField = false;
  private healthReadings = 0;
  private inforom: { valid: boolean; atMs: number } | undefined;

  constructor(
    readonly device: NvmlDevice,
    readonly uuid: string,
  ) {
    this.fields = new FieldQuery(device, FIELDS);
    this.nvlinks = new NvlinkReader(device);
    this.c2cErrors = c2cErrors(device);
    this.remapOutputs = [0, 4, 8, 12].map((offset) => device.out.subarray(offset));
  }

  /** What changes from second to second. */
  readLoad(): Values {
    const { device } = this;
    const fields = this.fields.run();
    const utilization = nvmlStructs.nvmlUtilization_t;
    const utilized = device.fill('nvmlDeviceGetUtilizationRates');
    return {
      gpu_utilization_ratio: utilized ? device.out.readUInt32LE(utilization.gpu) / 100 : undefined,
      gpu_memory_utilization_ratio: utilized ? device.out.readUInt32LE(utilization.memory) / 100 : undefined,
      gpu_temperature_celsius: device.temperatureCelsius(),
      // A GPU without the sensor reads zero.
      gpu_memory_temperature_celsius: fields.value(cellOf(C.NVML_FI_DEV_MEMORY_TEMP)) || undefined,
      gpu_temperature_margin_celsius: device.marginCelsius(),
      gpu_power_watts: divided(
        fields.value(cellOf(C.NVML_FI_DEV_POWER_INSTANT)) ?? device.uint('nvmlDeviceGetPowerUsage'),
        1000,
      ),
      gpu_power_limit_watts: divided(device.uint('nvmlDeviceGetEnforcedPowerLimit'), 1000),
      gpu_sm_clock_hertz: scaled(device.uint('nvmlDeviceGetClockInfo', C.NVML_CLOCK_SM), 1e6),
      gpu_memory_clock_hertz: scaled(device.uint('nvmlDeviceGetClockInfo', C.NVML_CLOCK_MEM), 1e6),
      gpu_clock_event_reasons: this.clockEventReasons(),
      gpu_power_cap_seconds_total: fields.seconds(cellOf(C.NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_POWER_CAP)),
      gpu_software_thermal_seconds_total: this.softwareThermalSeconds(),
      gpu_hardware_thermal_seconds_total: fields.seconds(cellOf(C.NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN)),
      gpu_power_brake_seconds_total: fields.seconds(cellOf(C.NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN)),
      gpu_memory_used_bytes: this.memoryUsedBytes(),
      gpu_pcie_generation: device.uint('nvmlDeviceGetCurrPcieLinkGeneration'),
      gpu_pcie_lanes: device.uint('nvmlDeviceGetCurrPcieLinkWidth'),
      gpu_recovery_action: fields.value(cellOf(C.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION)),
    };
  }

  /** Counts and flags, which miss nothing when they are read less often. Only a `whole` reading always has the slow ones. */
  addHealth(values: Values, whole: boolean): void {
    const { device } = this;
    values.gpu_processes = this.processCount();
    values.gpu_ecc_corrected_total = this.eccErrors(C.NVML_MEMORY_ERROR_TYPE_CORRECTED);
    values.gpu_ecc_uncorrected_total = this.eccErrors(C.NVML_MEMORY_ERROR_TYPE_UNCORRECTED);
    if (device.fill('nvmlDeviceGetSramEccErrorStatus', C.nvmlEccSramErrorStatus_v1)) {
      const flag = device.out.readUInt32LE(nvmlStructs.nvmlEccSramErrorStatus_v1_t.bThresholdExceeded);
      values.gpu_sram_threshold_exceeded = Math.sign(flag);
    }
    if (device.succeeded(device.library.call.nvmlDeviceGetRemappedRows(device.handle, ...this.remapOutputs))) {
      values.gpu_remapped_rows_corrected_total = device.out.readUInt32LE(0);
      values.gpu_remapped_rows_uncorrected_total = device.out.readUInt32LE(4);
      values.gpu_remap_pending = Math.sign(device.out.readUInt32LE(8));
      values.gpu_remap_failed = Math.sign(device.out.readUInt32LE(12));
    }
    values.gpu_pcie_replays_total = device.uint('nvmlDeviceGetPcieReplayCounter');
    values.nvlink_active_links = this.nvlinks.activeLinks();
    if (whole || this.healthReadings++ % SAMPLES_BETWEEN_SLOW_READINGS === 0) this.addSlow(values);
  }

  inforomValid(): boolean | undefined {
    const { device } = this;
    const atMs = performance.now();
    if (this.inforom && atMs - this.inforom.atMs < INFOROM_FRESH_MS) return this.inforom.valid;
    const valid = device.succeeded(device.library.call.nvmlDeviceValidateInforom(device.handle));
    this.inforom = valid || device.status === C.NVML_ERROR_CORRUPTED_INFOROM ? { valid, atMs } : undefined;
    return this.inforom?.valid;
  }

  /** States that last until a reset, and the links' error counters, which are some 150 fields on a GB200. */
  private addSlow(values: Values): void {
    const { device } = this;
    const flag = (offset: number): number => Math.sign(device.out.readUInt32LE(offset));
    values.gpu_ecc_uncorrected_since_load = this.eccErrors(C.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, C.NVML_VOLATILE_ECC);
    if (device.fill('nvmlDeviceGetRepairStatus', C.nvmlRepairStatus_v1)) {
      const { bChannelRepairPending, bTpcRepairPending } = nvmlStructs.nvmlRepairStatus_v1_t;
      values.gpu_repair_pending = flag(bChannelRepairPending) || flag(bTpcRepairPending);
    }
    if (device.fill('nvmlDeviceGetUnrepairableMemoryFlag_v1'))
      values.gpu_memory_unrepairable = flag(nvmlStructs.nvmlUnrepairableMemoryStatus_v1_t.bUnrepairableMemory);
    values.nvlink_fabric_state = fabricState(device);
    this.nvlinks.addErrors(values);
    values.c2c_errors_total = this.c2cErrors.read();
  }

  private clockEventReasons(): number | undefined {
    const { device } = this;
    const answered =
      device.fill('nvmlDeviceGetCurrentClocksEventReasons') || device.fill('nvmlDeviceGetCurrentClocksThrottleReasons');
    return answered ? readUint64(device.out, 0) : undefined;
  }

  /** nvml.h names the newer field as the older one's successor. One series never mixes the two. */
  private softwareThermalSeconds(): number | undefined {
    const seconds = this.fields.seconds(cellOf(C.NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN));
    this.hasThermalReasonField ||= seconds !== undefined;
    return this.hasThermalReasonField ? seconds : this.fields.seconds(cellOf(C.NVML_FI_DEV_PERF_POLICY_THERMAL));
  }

  /** The first version of the call also counts what the driver reserves. */
  private memoryUsedBytes(): number | undefined {
    const { device } = this;
    if (device.fill('nvmlDeviceGetMemoryInfo_v2', C.nvmlMemory_v2)) {
      return readUint64(device.out, nvmlStructs.nvmlMemory_v2_t.used);
    }
    return device.fill('nvmlDeviceGetMemoryInfo') ? readUint64(device.out, nvmlStructs.nvmlMemory_t.used) : undefined;
  }

  private eccErrors(type: number, span: number = C.NVML_AGGREGATE_ECC): number | undefined {
    const { device } = this;
    const status = device.library.call.nvmlDeviceGetTotalEccErrors(device.handle, type, span, device.out);
    return device.succeeded(status) ? readUint64(device.out, 0) : undefined;
  }

  /**
   * Passes an empty list and reads only the count, since the struct's size has changed within one version of the call.
   */
  private processCount(): number | undefined {
    const { handle, out, library } = this.device;
    out.writeUInt32LE(0, 0);
    let status = library.call.nvmlDeviceGetComputeRunningProcesses_v3(handle, out, null);
    if (status === C.NVML_ERROR_FUNCTION_NOT_FOUND) {
      status = library.call.nvmlDeviceGetComputeRunningProcesses_v2(handle, out, null);
    }
    return status === C.NVML_SUCCESS || status === C.NVML_ERROR_INSUFFICIENT_SIZE ? out.readUInt32LE(0) : undefined;
  }
}
