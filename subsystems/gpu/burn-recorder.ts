import type { CheckContext } from '../../agent/checks/check-runner.js';
import { reasonBits } from '../../agent/host/clock-event-reasons.js';
import type { Frame } from '../../agent/telemetry/telemetry.js';
import { increaseBetween } from '../../shared/analysis/counts.js';
import { median, quantile } from '../../shared/analysis/statistics.js';
import { sum } from '../../shared/collections.js';
import type { MetricName } from '../../shared/model/metrics.js';
import type { Series } from '../../shared/model/sample.js';
import type { Subject } from '../../shared/model/subject.js';
import { ThinnedSeries } from '../../shared/parsing/thinned-series.js';
import { type ReadGpu, readingsOf } from './readings.js';

const KEPT_SAMPLES = 1024;
const FULL_UTILIZATION = 0.9;
/** The first part of a burn is left out, because clocks start high while the GPU is cold. */
const WARM_UP_SHARE = 0.1;
const MIN_SAMPLES_FOR_TREND = 10;

/** Each reason's bit in the sampled mask, and the driver's own count of it, which sees between samples. */
const reasons = {
  powerCap: { bit: reasonBits.sw_power_cap, counter: 'gpu_power_cap_seconds_total' },
  clocksSet: { bit: reasonBits.applications_clocks_setting, counter: undefined },
  hardwareSlowdown: { bit: reasonBits.hw_slowdown, counter: undefined },
  softwareThermal: { bit: reasonBits.sw_thermal_slowdown, counter: 'gpu_software_thermal_seconds_total' },
  hardwareThermal: { bit: reasonBits.hw_thermal_slowdown, counter: 'gpu_hardware_thermal_seconds_total' },
  powerBrake: { bit: reasonBits.hw_power_brake_slowdown, counter: 'gpu_power_brake_seconds_total' },
} as const;

const KNOWN_CAUSES = reasonBits.hw_thermal_slowdown | reasonBits.hw_power_brake_slowdown;

export type Reason = keyof typeof reasons;

interface Sample {
  clockHertz: number;
  memoryClockHertz?: number;
  celsius: number;
  watts?: number;
}

/** This is stored in the wave's memory, so it must be plain JSON. */
interface GpuBurnSummary {
  secondsByReason: Record<Reason, number>;
  peakCelsius?: number;
  peakMemoryCelsius?: number;
  /** Absent where the GPU was never seen under load. Times are monotonic. */
  loaded?: {
    fromMs: number;
    toMs: number;
    seconds: number;
    coverage: number;
    clockHertz: number;
    lowClockHertz: number;
    memoryClockHertz?: number;
    celsius: number;
    /** How much warmer the last fifth of the burn was than the fifth before it. */
    riseCelsius?: number;
    watts?: number;
  };
}

export function greater(left: number | undefined, right: number | undefined): number | undefined {
  return left === undefined || right === undefined ? (left ?? right) : Math.max(left, right);
}

/** Reduces one GPU's telemetry over one burn of any length, in bounded memory. */
export class GpuBurnRecord {
  private readonly tallies = (Object.keys(reasons) as Reason[]).map((reason) => ({
    reason,
    ...reasons[reason],
    sampledFrames: 0,
    countedSeconds: 0,
    lastCount: undefined as number | undefined,
  }));
  private readonly samples = new ThinnedSeries<Sample>(KEPT_SAMPLES);
  private peakCelsius?: number;
  private peakMemoryCelsius?: number;
  private firstLoadedMs?: number;
  private lastLoadedMs = 0;
  private lastMask = 0;
  private loadedFrames = 0;
  /** Complete frames since the first one under load: all so far, and those up to the latest one under load. */
  private framesSoFar = 0;
  private framesInSpan = 0;

  constructor(private readonly periodMs: number) {}

  /** Also takes the unscheduled frames before and after a burn, which do not count towards coverage. */
  addCounters(read: ReadGpu): void {
    for (const tally of this.tallies) {
      const count = tally.counter && read(tally.counter);
      if (count === undefined) continue;
      tally.countedSeconds += increaseBetween(tally.lastCount ?? count, count);
      tally.lastCount = count;
    }
  }

  addFrame(read: ReadGpu, monotonicMs: number): void {
    this.addCounters(read);
    const [mask, utilization] = [read('gpu_clock_event_reasons'), read('gpu_utilization_ratio')];
    const [clockHertz, celsius] = [read('gpu_sm_clock_hertz'), read('gpu_temperature_celsius')];
    // A healthy GPU may set hw_slowdown alone while its clock changes, so that counts only from its second sample on.
    const isPassing = !((mask ?? 0) & KNOWN_CAUSES) && !(this.lastMask & reasonBits.hw_slowdown);
    const counted = (mask ?? 0) & ~(isPassing ? reasonBits.hw_slowdown : 0);
    this.lastMask = mask ?? this.lastMask;
    for (const tally of this.tallies) if (counted & tally.bit) tally.sampledFrames++;
    this.peakCelsius = greater(this.peakCelsius, celsius);
    this.peakMemoryCelsius = greater(this.peakMemoryCelsius, read('gpu_memory_temperature_celsius'));
    if (mask === undefined || utilization === undefined || clockHertz === undefined || celsius === undefined) return;
    const isLoaded = utilization >= FULL_UTILIZATION;
    if (isLoaded) this.firstLoadedMs ??= monotonicMs;
    if (this.firstLoadedMs !== undefined) this.framesSoFar++;
    if (!isLoaded) return;
    this.lastLoadedMs = monotonicMs;
    this.loadedFrames++;
    this.framesInSpan = this.framesSoFar;
    const [watts, memoryClockHertz] = [read('gpu_power_watts'), read('gpu_memory_clock_hertz')];
    this.samples.add({ clockHertz, memoryClockHertz, celsius, watts });
  }

  /** How many throttle reasons other than the power cap have been seen. */
  get harmfulReasons(): number {
    return this.tallies.filter((one) => one.reason !== 'powerCap' && one.sampledFrames + one.countedSeconds > 0).length;
  }

  summary(): GpuBurnSummary {
    const seconds = this.tallies.map(({ reason, sampledFrames, countedSeconds }) => [
      reason,
      Math.max(countedSeconds, (sampledFrames * this.periodMs) / 1000),
    ]);
    const { peakCelsius, peakMemoryCelsius } = this;
    return { secondsByReason: Object.fromEntries(seconds), peakCelsius, peakMemoryCelsius, loaded: this.underLoad() };
  }

  private underLoad(): GpuBurnSummary['loaded'] {
    if (this.firstLoadedMs === undefined) return undefined;
    const all = this.samples.values;
    const part = (from: number, to = 1): Sample[] =>
      all.slice(Math.floor(from * all.length), Math.ceil(to * all.length));
    const celsiusOf = (samples: Sample[]): number => median(samples.map(({ celsius }) => celsius));
    const clocks = part(WARM_UP_SHARE).map(({ clockHertz }) => clockHertz);
    const medianOf = (key: 'watts' | 'memoryClockHertz'): number | undefined => {
      const values = part(WARM_UP_SHARE).flatMap((sample) => sample[key] ?? []);
      return values.length > 0 ? median(values) : undefined;
    };
    // A sample stands for the period around it.
    const [fromMs, toMs] = [this.firstLoadedMs - this.periodMs / 2, this.lastLoadedMs + this.periodMs / 2];
    return {
      fromMs,
      toMs,
      seconds: ((this.loadedFrames / this.framesInSpan) * (toMs - fromMs)) / 1000,
      coverage: Math.min(1, this.framesInSpan / Math.round((toMs - fromMs) / this.periodMs)),
      clockHertz: median(clocks),
      lowClockHertz: quantile(clocks, 0.05),
      celsius: celsiusOf(part(0.5)),
      riseCelsius: all.length < MIN_SAMPLES_FOR_TREND ? undefined : celsiusOf(part(0.8)) - celsiusOf(part(0.6, 0.8)),
      watts: medianOf('watts'),
      memoryClockHertz: medianOf('memoryClockHertz'),
    };
  }
}

/** The key in the wave's memory for its burns so far, oldest first. */
export const SEGMENTS_KEY = 'burn-segments';

const BMC_METRICS = new Set<MetricName>([
  'inlet_temperature_celsius',
  'fan_speed_rpm',
  'fan_speed_ratio',
  'power_supply_failed',
  'bmc_sensors_critical',
  'coolant_supply_celsius',
  'leak_detector_failed',
  'redfish_failing_seconds',
]);

export interface SensorRange {
  metric: MetricName;
  subject: Subject;
  lowest: number;
  highest: number;
}

/** One attempt at one burn of a plan. */
export interface BurnSegment {
  /** The load ran to its end. */
  complete: boolean;
  tool: string;
  /** By UUID. */
  gpus: Record<string, GpuBurnSummary>;
  sensors: SensorRange[];
}

/** Follows telemetry through a burn, and leaves what it saw in the wave's memory. */
export class BurnRecorder {
  private readonly records: Map<string, GpuBurnRecord>;
  private readonly sensors = new Map<string, SensorRange>();
  private readonly earlier: BurnSegment[];
  private sensorColumns?: { series: readonly Series[]; columns: [number, Series][] };
  private savedReasons = 0;
  /** When each GPU was first seen to throttle, by UUID and the collector's clock. */
  private readonly throttledAtMs: Record<string, number> = {};

  constructor(
    private readonly context: CheckContext<unknown>,
    private readonly tool: string,
  ) {
    this.records = new Map(context.gpus.map(({ uuid }) => [uuid, new GpuBurnRecord(context.telemetry.periodMs)]));
    this.earlier = context.wave.get<BurnSegment[]>(SEGMENTS_KEY) ?? [];
  }

  /** Records while `load` runs. `load` returns whether it ran to its end. */
  async record(load: () => Promise<boolean>): Promise<BurnSegment> {
    const { telemetry, signal } = this.context;
    this.addExtra(await telemetry.sampleNow());
    const stopWatching = telemetry.watch((frame) => this.addScheduled(frame));
    let complete = false;
    try {
      complete = await load();
    } finally {
      stopWatching();
      this.save(false);
    }
    this.addExtra(await telemetry.sampleNow());
    return this.save(complete && !signal.aborted);
  }

  private addExtra(frame: Frame): void {
    for (const [uuid, record] of this.records) record.addCounters(readingsOf(frame, { uuid }));
    this.addSensors(frame);
  }

  private addScheduled(frame: Frame): void {
    for (const [uuid, record] of this.records) record.addFrame(readingsOf(frame, { uuid }), frame.monotonicMs);
    this.addSensors(frame);
    // Throttling is stored as soon as it shows, so that it counts even if the node then loses power.
    const harmfulReasons = sum([...this.records.values()].map((record) => record.harmfulReasons));
    if (harmfulReasons <= this.savedReasons) return;
    this.savedReasons = harmfulReasons;
    this.save(false);
    for (const [uuid, record] of this.records)
      if (record.harmfulReasons > 0) this.throttledAtMs[uuid] ??= this.context.fleetNowMs();
    this.context.report.attach({ throttledAtMs: this.throttledAtMs });
  }

  private addSensors({ series, values }: Frame): void {
    if (this.sensorColumns?.series !== series) {
      this.sensorColumns = {
        series,
        columns: [...series.entries()].filter(([, { metric }]) => BMC_METRICS.has(metric)),
      };
    }
    for (const [column, { metric, subject }] of this.sensorColumns.columns) {
      const value = values[column] ?? Number.NaN;
      if (Number.isNaN(value)) continue;
      const key = `${metric} ${subject.id}`;
      const { lowest = value, highest = value } = this.sensors.get(key) ?? {};
      this.sensors.set(key, { metric, subject, lowest: Math.min(lowest, value), highest: Math.max(highest, value) });
    }
  }

  private save(complete: boolean): BurnSegment {
    const gpus = Object.fromEntries([...this.records].map(([uuid, record]) => [uuid, record.summary()]));
    const segment = { complete, tool: this.tool, gpus, sensors: [...this.sensors.values()] };
    this.context.wave.set(SEGMENTS_KEY, [...this.earlier, segment]);
    return segment;
  }
}
