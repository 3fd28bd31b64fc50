import { z } from 'zod';
import { reasonBits } from '../../../agent/host/clock-event-reasons.js';
import { defineCheck } from '../../../shared/checks/descriptor.js';
import type { MetricName } from '../../../shared/model/metrics.js';
import type { Limit, RuleInput } from '../../../shared/model/rule.js';
import { BUSY, noneOf, ruleOn } from '../rules.js';

/** The `reason` labels of `burn_throttled_seconds`. The software power cap is normal, and is none of them. */
export const throttleReasons = {
  softwareThermal: 'software thermal slowdown',
  hardwareThermal: 'hardware thermal slowdown',
  powerBrake: 'power brake',
  hardwareSlowdown: 'hardware slowdown',
} as const;

/** Labels software thermal slowdown on a GPU that never came near its limit. Healthy GB200s count some seconds of it. */
export const WHILE_COOL = { heat: 'far from its limit' };

export const NOMINAL_CELSIUS = 75;
export const WARM_CELSIUS = 82;

const COOLING = "Check the GPU's heat sink or cold plate, its thermal paste, the fans and the inlet air.";
const POWER = "Check the node's power supplies, and the rack's feed and PDU.";
const SLOW =
  'Check for locked clocks (nvidia-smi -rgc), the power limit and cooling. If nothing explains it, replace the GPU.';

/** The driver's counter sees what falls between samples. Older drivers have only the sampled reasons. */
function throttled(
  reason: string,
  action: string,
  { counter, ...reading }: { bits: number; unlessBits?: number; for: string; counter?: MetricName; effect?: 'advise' },
  limits: Limit[] = [{ max: 0 }],
): RuleInput {
  const metrics = ['gpu_clock_event_reasons', ...(counter ? [counter] : [])];
  return noneOf('burn_throttled_seconds', action, {
    labels: { reason },
    limits,
    telemetry: { ...reading, metrics, title: reason },
  });
}

const advice = { effect: 'advise', action: COOLING } as const;
const sensor = { subject: 'component', optional: true } as const;

export const burnThermalSoak = defineCheck({
  id: 'burn.thermal-soak',
  area: 'gpu',
  headline: ['peak-temperature'],
  domain: 'rack',
  runner: () => import('./runner.js'),
  stage: 4,
  summary:
    'During the burns, GPUs throttle only at the power cap, clocks stay steady, temperatures level off, and no fan or power supply fails',
  shape: 'node',
  parameters: z.strictObject({
    bmc: z
      .enum(['required', 'optional'])
      .default('required')
      .describe('Whether a burn without BMC readings is incomplete, on a node that does not declare `bmc: none`'),
  }),
  tools: [],
  load: 'none',
  readsLoad: true,
  durationSeconds: () => 1,
  rules: {
    'software-thermal': throttled(
      throttleReasons.softwareThermal,
      COOLING,
      {
        bits: reasonBits.sw_thermal_slowdown,
        counter: 'gpu_software_thermal_seconds_total',
        for: '60s',
        effect: 'advise',
      },
      [{ labels: WHILE_COOL, max: 10 }, { max: 0 }],
    ),
    'brief-software-thermal': ruleOn('burn_throttled_seconds', {
      labels: { reason: throttleReasons.softwareThermal, ...WHILE_COOL },
      limits: [{ max: 0 }],
      effect: 'advise',
      action: 'The GPU was never hot, so its cooling is not in doubt. If this recurs, update the driver and VBIOS.',
    }),
    'hardware-thermal': throttled(throttleReasons.hardwareThermal, COOLING, {
      bits: reasonBits.hw_thermal_slowdown,
      counter: 'gpu_hardware_thermal_seconds_total',
      for: '10s',
    }),
    'power-brake': throttled(throttleReasons.powerBrake, POWER, {
      bits: reasonBits.hw_power_brake_slowdown,
      counter: 'gpu_power_brake_seconds_total',
      for: '10s',
    }),
    // This bit is also set for its two known causes, which have the rules above.
    'hardware-slowdown': throttled(throttleReasons.hardwareSlowdown, `${POWER} ${COOLING}`, {
      bits: reasonBits.hw_slowdown,
      unlessBits: reasonBits.hw_thermal_slowdown | reasonBits.hw_power_brake_slowdown,
      for: '60s',
    }),
    clock: ruleOn('burn_sm_clock_hertz', {
      peers: 'level',
      // At the power cap, the clocks of a healthy node's GPUs differ by up to 3.5%.
      siblingMargin: { share: 0.05 },
      // The clock at the cap depends on the program, so other nodes are no peers outside a wave.
      telemetry: {
        metrics: ['gpu_sm_clock_hertz'],
        compare: 'siblings',
        // One reading of a healthy PCIe GPU at its cap can be 18% under its siblings'.
        steadyReadings: 16,
        load: BUSY,
        for: '5m',
        effect: 'advise',
      },
      action: SLOW,
    }),
    'memory-clock': {
      type: 'telemetry',
      metric: 'gpu_memory_clock_hertz',
      // Workstation GPUs run their memory some 5% slower under CUDA than at their best.
      limits: [{ minShare: 0.9 }],
      load: BUSY,
      for: '5m',
      effect: 'advise',
      action:
        'Check for a locked memory clock (nvidia-smi -rmc, -rac) and hot memory. If nothing explains it, replace the GPU.',
    },
    'steady-clock': ruleOn('burn_clock_steadiness_ratio', { limits: [{ min: 0.85 }], action: SLOW }),
    power: ruleOn('burn_power_watts', {
      limits: [{ minShare: 0.6 }],
      effect: 'advise',
      action: 'The burn drew little of the power limit, so it proves less about cooling. Check for locked clocks.',
    }),
    temperature: ruleOn('burn_temperature_celsius', {
      ...advice,
      peers: 'level',
      // A healthy node's warmest GPU is up to 4 °C above its second under even load, and 12 °C under mixed jobs.
      siblingMargin: { difference: 15 },
      telemetry: { metrics: ['gpu_temperature_celsius'], compare: 'fleet', load: { ...BUSY, power: 0.5 }, for: '5m' },
    }),
    'peak-temperature': ruleOn('burn_peak_temperature_celsius', {
      ...advice,
      limits: [{ max: WARM_CELSIUS }],
      telemetry: { metrics: ['gpu_temperature_celsius'], for: '5m' },
    }),
    'memory-temperature': ruleOn('burn_peak_memory_temperature_celsius', {
      ...advice,
      limits: [{ max: 90 }],
      telemetry: { metrics: ['gpu_memory_temperature_celsius'], for: '5m' },
    }),
    'levels-off': ruleOn('burn_temperature_rise_celsius', {
      limits: [{ max: 2 }],
      effect: 'advise',
      action: 'The temperature was still rising. Burn for longer to see where it ends.',
      remedy: 'retest',
    }),
    inlet: ruleOn('burn_inlet_temperature_celsius', {
      ...sensor,
      limits: [{ max: 30 }],
      peers: 'level',
      effect: 'advise',
      action: "Check the aisle's containment, blanking panels and cooling units.",
    }),
    coolant: ruleOn('coolant_supply_celsius', {
      ...sensor,
      peers: 'level',
      effect: 'advise',
      action: "Check the rack's coolant distribution unit and manifold, and the node's quick disconnects.",
    }),
    'leak-detector': noneOf(
      'leak_detector_failed',
      'A leak here would go unseen. Reconnect, enable or replace the detector.',
      {
        ...sensor,
        error: false,
        telemetry: { for: '5m', effect: 'advise' },
      },
    ),
    // A BMC takes some minutes to restart.
    redfish: ruleOn('redfish_failing_seconds', {
      ...sensor,
      limits: [{ max: 300 }],
      effect: 'incomplete',
      telemetry: { effect: 'advise' },
      action:
        "A leak or a failed supply may have gone unseen. The agent's log says why: check bmc.redfish, and the BMC.",
      remedy: 'fix-setup',
    }),
    fan: noneOf('burn_fan_stopped', { action: 'Replace the fan.', remedy: 'replace' }, sensor),
    'power-supply': noneOf('power_supply_failed', 'Check its cord and feed, or replace the power supply.', sensor),
    sensors: noneOf(
      'bmc_sensors_critical',
      'Find the sensor with ipmitool sdr elist or in the BMC, and fix its cause.',
      {
        subject: 'node',
        optional: true,
      },
    ),
    'power-fault': { type: 'event', kind: 'power-fault', severities: { unknown: 'advise' }, action: POWER },
  },
});
