import { defineRunner } from '../../../agent/checks/check-runner.js';
import { missingTools } from '../../../agent/checks/find-tool.js';
import type { ResultBuilder } from '../../../agent/checks/result-builder.js';
import { redfishOf } from '../../../agent/settings/telemetry.js';
import { groupBy, sum } from '../../../shared/collections.js';
import { formatValue } from '../../../shared/format.js';
import type { GpuInfo } from '../../../shared/model/inventory.js';
import type { Measurement } from '../../../shared/model/measurement.js';
import type { MetricName } from '../../../shared/model/metrics.js';
import { gpuSubject } from '../../../shared/model/subject.js';
import { type BurnSegment, greater, type Reason, SEGMENTS_KEY } from '../burn-recorder.js';
import { declaresNoGpu, lacksGpu } from '../needs.js';
import { burnThermalSoak, NOMINAL_CELSIUS, throttleReasons, WARM_CELSIUS, WHILE_COOL } from './check.js';

function highest(values: (number | undefined)[]): number | undefined {
  return values.reduce(greater, undefined);
}

/** Software slowdown begins some degrees under the hardware's, or at about 95 °C of the memory. Samples can miss a peak. */
const NEAR_LIMIT_CELSIUS = 10;
const WARM_MEMORY_CELSIUS = 85;

/** Throttling and peaks count from every attempt. Sustained values come from the burns that ran to their end. */
function reportGpu(report: ResultBuilder, gpu: GpuInfo, segments: BurnSegment[]): void {
  const summariesOf = (some: BurnSegment[]) => some.flatMap(({ gpus }) => gpus[gpu.uuid] ?? []);
  const all = summariesOf(segments);
  const complete = summariesOf(segments.filter((segment) => segment.complete));
  const loads = complete.flatMap(({ loaded }) => loaded ?? []);
  const conditions = { tool: segments.at(-1)?.tool };
  const measure = (metric: MetricName, value: number | undefined, rest: Partial<Measurement> = {}): void => {
    if (value !== undefined) report.measure({ metric, subject: gpuSubject(gpu), value, conditions, ...rest });
  };

  const peak = highest(all.map(({ peakCelsius }) => peakCelsius));
  const note = peak === undefined ? undefined : `It reached ${formatValue(peak, 'celsius')}.`;
  const memoryPeak = highest(all.map(({ peakMemoryCelsius }) => peakMemoryCelsius));
  const limit = gpu.slowdownTemperatureCelsius ?? WARM_CELSIUS;
  const isCool = (peak ?? limit) < limit - NEAR_LIMIT_CELSIUS && (memoryPeak ?? 0) < WARM_MEMORY_CELSIUS;
  for (const [key, reason] of Object.entries(throttleReasons)) {
    const seconds = sum(all.map(({ secondsByReason }) => secondsByReason[key as Reason]));
    const labels = { reason, ...(key === 'softwareThermal' && seconds > 0 && isCool && WHILE_COOL) };
    if (seconds > 0 || loads.length > 0) measure('burn_throttled_seconds', seconds, { labels, note });
  }
  if (loads.length === 0) return;

  // The mean over the burns, weighted by their lengths.
  const mean = (key: 'clockHertz' | 'watts' | 'celsius'): number | undefined => {
    const known = loads.filter((load) => load[key] !== undefined);
    const total = sum(known.map((load) => (load[key] ?? 0) * load.seconds));
    return known.length > 0 ? total / sum(known.map(({ seconds }) => seconds)) : undefined;
  };
  const cappedSeconds = sum(complete.map(({ secondsByReason }) => secondsByReason.powerCap));
  measure('burn_power_capped_ratio', Math.min(1, cappedSeconds / sum(loads.map(({ seconds }) => seconds))));
  measure('burn_sm_clock_hertz', mean('clockHertz'));
  measure('burn_clock_steadiness_ratio', Math.min(...loads.map((load) => load.lowClockHertz / load.clockHertz)));
  measure('burn_power_watts', mean('watts'), { expected: gpu.powerLimitWatts });
  measure('burn_temperature_celsius', mean('celsius'));
  measure('burn_peak_temperature_celsius', peak);
  measure('burn_peak_memory_temperature_celsius', memoryPeak);
  measure('burn_temperature_rise_celsius', loads.at(-1)?.riseCelsius);
}

function noteHottest(report: ResultBuilder, segments: BurnSegment[]): void {
  const peak = highest(segments.flatMap(({ gpus }) => Object.values(gpus).map(({ peakCelsius }) => peakCelsius)));
  if (peak === undefined) return;
  const word = peak < NOMINAL_CELSIUS ? 'nominal' : peak <= WARM_CELSIUS ? 'warm' : 'hot';
  report.note(`The hottest GPU reached ${formatValue(peak, 'celsius')}, which is ${word}.`);
}

function reportSensors(report: ResultBuilder, segments: BurnSegment[]): void {
  const bySensor = groupBy(
    segments.flatMap(({ sensors }) => sensors),
    ({ metric, subject }) => `${metric} ${subject.id}`,
  );
  for (const ranges of bySensor.values()) {
    const [first] = ranges;
    if (!first) continue;
    const { metric, subject } = first;
    const value = Math.max(...ranges.map((range) => range.highest));
    if (metric === 'inlet_temperature_celsius')
      report.measure({ metric: 'burn_inlet_temperature_celsius', subject, value });
    else if (!metric.startsWith('fan_')) report.measure({ metric, subject, value });
    // A header with no fan on it reads zero throughout.
    else if (value > 0)
      report.measure({ metric: 'burn_fan_stopped', subject, value: Number(ranges.some(({ lowest }) => lowest === 0)) });
  }
}

/** Missing sensors are only listed, since a liquid-cooled tray has no fan or power supply of its own. */
function listUnreadSensors(report: ResultBuilder, segments: BurnSegment[]): void {
  const read = segments.flatMap(({ sensors }) => sensors.map(({ metric }) => metric));
  const unread = ['inlet', 'fan', 'power_supply'].filter((part) => !read.some((metric) => metric.startsWith(part)));
  if (unread.length > 0) report.problem(`The BMC has no reading of these: ${unread.join(', ').replace('_', ' ')}.`);
}

/** Whether Redfish gave both its sensors and its leak detectors at least once during the burns. */
function hasRedfishAnswered(segments: BurnSegment[]): boolean {
  const ranges = segments
    .flatMap(({ sensors }) => sensors)
    .filter(({ metric }) => metric === 'redfish_failing_seconds');
  const answered = new Set(ranges.filter(({ lowest }) => lowest === 0).map(({ subject }) => subject.id));
  return answered.size > 0 && ranges.every(({ subject }) => answered.has(subject.id));
}

export const thermalSoakRunner = defineRunner({
  descriptor: burnThermalSoak,
  notApplicable: declaresNoGpu,
  async lacks(node) {
    if (node.gpus.length === 0 || node.settings.bmc === 'none' || redfishOf(node.settings)) return lacksGpu(node);
    const lacks = await missingTools(node, { ipmitool: 'Install the ipmitool package, or set `bmc: none`.' });
    return lacks.map((lack) => ({ ...lack, when: { bmc: 'required' } }));
  },
  async run({ report, wave, gpus, settings, parameters }) {
    report.expect(gpus.map(gpuSubject));
    const segments = wave.get<BurnSegment[]>(SEGMENTS_KEY) ?? [];
    for (const gpu of gpus) reportGpu(report, gpu, segments);
    noteHottest(report, segments);
    reportSensors(report, segments);
    if (!segments.some(({ complete }) => complete)) {
      return report.incomplete('skipped', 'No burn.sustained has run to its end in this wave.');
    }
    if (redfishOf(settings) && !hasRedfishAnswered(segments)) {
      const problem = "The BMC gave no complete reading over Redfish during the burn. The agent's log says why.";
      return report.incomplete('unsupported', problem);
    }
    if (segments.some(({ sensors }) => sensors.length > 0)) return listUnreadSensors(report, segments);
    if (settings.bmc === 'none')
      return report.note('The settings declare no BMC, so fans, inlet and PSUs were not read.');
    const problem =
      'The BMC gave no fan, inlet or PSU readings. Reading them needs ipmitool, and root or bmc.address. If the node has no BMC, set `bmc: none`.';
    if (parameters.bmc === 'required') report.incomplete('unsupported', problem);
    else report.problem(problem);
  },
});
