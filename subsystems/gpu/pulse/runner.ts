import { type CheckContext, defineRunner } from '../../../agent/checks/check-runner.js';
import { reasonBits } from '../../../agent/host/clock-event-reasons.js';
import type { Frame, Telemetry } from '../../../agent/telemetry/telemetry.js';
import { sum } from '../../../shared/collections.js';
import { formatValue } from '../../../shared/format.js';
import type { Subject } from '../../../shared/model/subject.js';
import { type Cancel, sleep } from '../../../shared/time/clock.js';
import { chooseProvider, lacksProvider, providerOf } from '../loads/choose-provider.js';
import { declaresNoGpu, devicesOf } from '../needs.js';
import { type PulseParameters, pulse, pulseCycles, pulseSeconds } from './check.js';
import type { PowerReading } from './conclusions.js';

/** Rails under this voltage feed processors and follow their load by design, so they are not watched for sags. */
const MIN_SUPPLY_VOLTS = 10;

interface Braking {
  subject: Subject;
  counted?: { first: number; latest: number };
  sampledSeconds: number;
}

/** Reduces telemetry to the three signs of faltering power. The first reading of each series is its idle value. */
class PowerWatch {
  private readonly braking = new Map<string, Braking>();
  private readonly voltages = new Map<string, { label: string; idle: number; lowest: number }>();
  /** Some sensor of the BMC gave a reading. */
  sawBmc = false;
  private earlierEvents = new Set<string>();
  private unwatch: Cancel | undefined;

  constructor(private readonly telemetry: Telemetry) {}

  async start(): Promise<void> {
    await this.sample();
    this.earlierEvents = new Set(this.telemetry.recentEvents().map(({ id }) => id));
    this.unwatch = this.telemetry.watch((frame) => this.take(frame));
  }

  /** Reads the BMC now, without waiting for its next scheduled read. */
  async sample(): Promise<void> {
    this.take(await this.telemetry.sampleNow());
  }

  stop(): void {
    this.unwatch?.();
  }

  sawBrakeOf(subject: Subject): boolean {
    return this.braking.has(subject.id);
  }

  /** A sign that no sensor could show is left out. */
  readings(): PowerReading[] {
    return [this.brake(), this.supply(), this.sag()].filter((reading) => reading !== undefined);
  }

  private take({ series, values }: Frame): void {
    for (const [index, { metric, subject }] of series.entries()) {
      const value = values[index] ?? Number.NaN;
      if (Number.isNaN(value)) continue;
      this.sawBmc ||= metric === 'bmc_sensors_critical';
      if (metric === 'bmc_voltage_volts') {
        const voltage = this.voltages.get(subject.id) ?? { label: subject.label, idle: value, lowest: value };
        this.voltages.set(subject.id, { ...voltage, lowest: Math.min(voltage.lowest, value) });
      } else if (metric === 'gpu_power_brake_seconds_total') {
        const gpu = this.brakingOf(subject);
        gpu.counted = { first: gpu.counted?.first ?? value, latest: value };
      } else if (metric === 'gpu_clock_event_reasons') {
        this.brakingOf(subject).sampledSeconds +=
          value & reasonBits.hw_power_brake_slowdown ? this.telemetry.periodMs / 1000 : 0;
      }
    }
  }

  private brakingOf(subject: Subject): Braking {
    const gpu = this.braking.get(subject.id) ?? { subject, sampledSeconds: 0 };
    this.braking.set(subject.id, gpu);
    return gpu;
  }

  private brake(): PowerReading | undefined {
    const [worst] = [...this.braking.values()]
      .map(({ subject, counted, sampledSeconds }) => ({
        subject,
        seconds: counted && counted.latest > counted.first ? counted.latest - counted.first : sampledSeconds,
      }))
      .sort((left, right) => right.seconds - left.seconds);
    if (!worst) return undefined;
    const note = `${worst.subject.label} was under the power brake for ${formatValue(worst.seconds, 'seconds')}.`;
    return { metric: 'pulse_brake_seconds', value: worst.seconds, ...(worst.seconds > 0 && { note }) };
  }

  private supply(): PowerReading | undefined {
    const faults = this.telemetry
      .recentEvents()
      .filter(({ id, kind }) => kind === 'power-fault' && !this.earlierEvents.has(id));
    if (faults[0]) return { metric: 'pulse_supply_faults', value: faults.length, note: `${faults[0].message}.` };
    return this.sawBmc ? { metric: 'pulse_supply_faults', value: 0 } : undefined;
  }

  private sag(): PowerReading | undefined {
    const [worst] = [...this.voltages.values()]
      .filter(({ idle }) => idle >= MIN_SUPPLY_VOLTS)
      .sort((left, right) => left.lowest / left.idle - right.lowest / right.idle);
    if (!worst) return undefined;
    const note = `${worst.label} fell from ${formatValue(worst.idle, 'volts')} to ${formatValue(worst.lowest, 'volts')}.`;
    const value = 1 - worst.lowest / worst.idle;
    return { metric: 'pulse_voltage_sag_ratio', value, ...(value > 0 && { note }) };
  }
}

const MAX_SAMPLES_UNDER_LOAD = 5;
/** A load imports PyTorch twice, in its parent and then in its workers. */
const START_MARGIN = 2;

function secondsToOwnTurn({ parameters, step }: CheckContext<PulseParameters>): number {
  return parameters.startup + (parameters.turns[step.rank] ?? 0) * pulseSeconds(parameters);
}

/**
 * Returns the time of this node's first pulse, by the collector's clock. A member that never arrives is not waited for.
 */
async function agreeOnStart(context: CheckContext<PulseParameters>, startSeconds: number): Promise<number> {
  // Where a start takes longer than the plan allows, all members wait for it.
  const delaySeconds = Math.max(0, START_MARGIN * startSeconds - context.parameters.startup);
  // Members reach the first barrier at different times, and the second all at once.
  await context.barrier('ready');
  const times = await context.barrier('timetable', context.fleetNowMs() + delaySeconds * 1000);
  return Math.max(...times.filter((time) => time !== undefined)) + secondsToOwnTurn(context) * 1000;
}

/** The BMC's scheduled reads may all fall between pulses, so it is also read during some of the longest pulses. */
async function sampleUnderLoad(
  context: CheckContext<PulseParameters>,
  watch: PowerWatch,
  startMs: number,
  signal: AbortSignal,
) {
  const { periods } = context.parameters;
  const cycles = pulseCycles(context.parameters);
  const longest = periods.indexOf(Math.max(...periods));
  const before = sum(periods.slice(0, longest).map((period, index) => period * (cycles[index] ?? 0)));
  for (let cycle = 0; cycle < Math.min(MAX_SAMPLES_UNDER_LOAD, cycles[longest] ?? 0); cycle++) {
    const atMs = startMs + (before + (cycle + 0.2) * (periods[longest] ?? 0)) * 1000;
    await sleep(context.clock, Math.max(0, atMs - context.fleetNowMs()), signal);
    await watch.sample();
  }
}

function reportPower(context: CheckContext<PulseParameters>, watch: PowerWatch): void {
  const { report } = context;
  const power = watch.readings();
  report.attach({ power });
  for (const { gpu, subject } of devicesOf(context))
    if (gpu && !watch.sawBrakeOf(subject))
      report.incomplete('unsupported', `the driver does not say whether ${subject.label} was under the power brake`);
  if (!watch.sawBmc && context.settings.bmc !== 'none' && context.gpus.length > 0)
    report.incomplete(
      'unsupported',
      'The BMC gave no reading, so a supply fault would go unseen. If the node has no BMC, set `bmc: none`.',
    );
  else if (!power.some(({ metric }) => metric === 'pulse_voltage_sag_ratio'))
    report.note('No supply voltage could be read from a BMC, so a sag that set off no power brake would go unseen.');
}

export const pulseRunner = defineRunner({
  descriptor: pulse,
  notApplicable: declaresNoGpu,
  lacks: (node) => lacksProvider(node, 'pulse'),
  providers: (node, wanted) => providerOf(node, 'pulse', { wanted }),
  async run(context) {
    const { report, parameters, clock } = context;
    report.expect(devicesOf(context).map(({ subject }) => subject));
    const provider = await chooseProvider(context, 'pulse');
    const watch = new PowerWatch(context.telemetry);
    const ended = new AbortController();
    try {
      // Both can be slow, so they come before the timetable is fixed.
      const startSeconds = (await provider.prepare?.(context)) ?? 0;
      await watch.start();
      const startMs = await agreeOnStart(context, startSeconds);
      const sampling = sampleUnderLoad(context, watch, startMs, ended.signal).catch(() => undefined);
      const cycles = pulseCycles(parameters);
      const { conditions, devices } = await provider.pulse(context, {
        startMs: startMs - context.fleetNowMs() + clock.nowMs(),
        periods: parameters.periods,
        cycles,
        deadlineMs: startMs - context.fleetNowMs() + (pulseSeconds(parameters) + 120) * 1000,
      });
      ended.abort();
      await sampling;
      for (const { subject, finished, wrongResults, wrongNote, inStep } of devices) {
        if (finished || wrongResults > 0)
          report.measure({ metric: 'pulse_wrong_results', subject, value: wrongResults, conditions, note: wrongNote });
        // The worst period, so that many short pulses cannot hide the long ones being missed.
        if (inStep.length === cycles.length)
          report.measure({ metric: 'pulse_in_step_ratio', subject, value: Math.min(...inStep), conditions });
      }
      await watch.sample();
    } finally {
      ended.abort();
      watch.stop();
      reportPower(context, watch);
    }
  },
});
