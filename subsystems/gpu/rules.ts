import { z } from 'zod';
import type { MetricName } from '../../shared/model/metrics.js';
import type { RuleInput } from '../../shared/model/rule.js';
import { optionalWorkloadRules } from './workloads/rules.js';

export const noParameters = z.strictObject({});

export const copyParameters = z.strictObject({
  repeats: z.int().min(1).max(100).default(5).describe('How often each rate is measured'),
});

type MeasurementInput = Extract<RuleInput, { type: 'measurement' }>;

/** A rule on a value that each GPU must have, unless `rest` says otherwise. */
export function ruleOn(metric: MetricName, rest: Partial<MeasurementInput> & { action: string }): MeasurementInput {
  return { type: 'measurement', metric, subject: 'gpu', ...rest };
}

/** What to do about a broken rule, for people and for programs. */
export type Advice = Pick<MeasurementInput, 'action' | 'remedy'>;

/** For a count of errors or a flag: any is a failure, which a later attempt does not undo. */
export function noneOf(
  metric: MetricName,
  advice: string | Advice,
  rest: Partial<MeasurementInput> = {},
): MeasurementInput {
  const what = typeof advice === 'string' ? { action: advice } : advice;
  return ruleOn(metric, { limits: [{ max: 0 }], error: true, ...what, ...rest });
}

/** The rules of every check that copies data. */
export const copyRules = {
  ...optionalWorkloadRules,
  corruption: noneOf('gpu_copy_faulty', 'Run gpu.memory-sweep and gpu.dcgm to find the GPU, and replace it.', {
    subject: 'node',
    optional: true,
  }),
  crash: noneOf(
    'gpu_copy_crashed',
    { action: "Read the node's Xids to find the GPU. Reboot and retest; replace it if this recurs.", remedy: 'reboot' },
    { subject: 'node', optional: true },
  ),
};

type TelemetryInput = NonNullable<MeasurementInput['telemetry']>;

/** The load condition of a rule on telemetry. PCIe links and clocks slow down at idle, by design. */
export const BUSY = { utilization: 0.8 };

/**
 * For errors that a healthy part has now and then. Outside a wave, only a storm of them opens a finding, which advises.
 */
export function errorStorm(counter: MetricName): TelemetryInput {
  return { metrics: [counter], limits: [{ max: 49 }], compare: 'baseline', effect: 'advise' };
}

/** For a link that is worse than it was before. The rule waits, because links come up slowly after a boot. */
export const LINK_DOWNGRADE: TelemetryInput = { limits: [{ minShare: 1 }], for: '5m' };

/** For a state that is a fault until the GPU is reset. Agents of earlier releases do not measure these. */
export function untilReset(metric: MetricName, action: string, telemetry: TelemetryInput = {}): MeasurementInput {
  const rest = { optional: true, error: false, telemetry: { ...telemetry, cure: 'reboot' } } as const;
  return noneOf(metric, { action, remedy: 'reset-gpu' }, rest);
}

/** A GPU that holds more than this is in use. Older drivers count what they reserve themselves as used. */
export const IDLE_MEMORY_BYTES = 2 * 2 ** 30;
