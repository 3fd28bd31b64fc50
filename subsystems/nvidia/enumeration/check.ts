import { z } from 'zod';
import { reasonBits } from '../../../agent/host/clock-event-reasons.js';
import { defineCheck, unseenParameter } from '../../../shared/checks/descriptor.js';
import { IDLE_MEMORY_BYTES, LINK_DOWNGRADE, noneOf, ruleOn, untilReset } from '../../gpu/rules.js';
import { REFLASH } from '../inforom/check.js';

const advice = { optional: true, limits: [{ max: 0 }], effect: 'advise' as const };

export const gpuEnumeration = defineCheck({
  id: 'gpu.enumeration',
  area: 'gpu',
  runner: () => import('./runner.js'),
  stage: 2,
  summary:
    'NVML and the PCI bus show the expected number, model and memory of GPUs. Each has the right power limit, has joined its NVLink fabric, and is not in a hardware slowdown',
  shape: 'node',
  parameters: z.strictObject(unseenParameter),
  tools: [],
  load: 'none',
  durationSeconds: () => 1,
  rules: {
    count: ruleOn('gpu_count', {
      subject: 'node',
      limits: [{ minShare: 1, maxShare: 1 }],
      action: 'Power-cycle the node, and reseat any GPU that is still missing. If the count is right, set gpu.count.',
      remedy: 'reboot',
    }),
    'pci-count': ruleOn('gpu_pci_count', {
      subject: 'node',
      optional: true,
      limits: [{ minShare: 1 }],
      action: "A GPU is missing from the bus: check its seating and power, and the BMC's log.",
    }),
    missing: {
      type: 'telemetry',
      metric: 'gpu_temperature_celsius',
      metrics: ['gpu_temperature_celsius', 'gpu_power_watts', 'gpu_sm_clock_hertz', 'gpu_utilization_ratio'],
      absent: true,
      for: '5m',
      action: 'Power-cycle the node, or reseat the GPU. If it was taken out for good, resolve this finding.',
      remedy: 'reboot',
    },
    swapped: {
      type: 'change',
      title: 'a GPU that is new in its node, and has no baseline',
      effect: 'advise',
      action: 'Burn the node in, so that the GPU is proven and its drift can be watched.',
      remedy: 'retest',
    },
    clash: {
      type: 'change',
      title: 'a GPU that a connected node lists too',
      effect: 'fail',
      action:
        'See whether two agents run on one machine, or one GPU is passed to two guests. Stop and revoke the extra agent.',
      remedy: 'fix-setup',
    },
    model: {
      type: 'fact',
      fact: 'gpu_model',
      title: 'the GPU model',
      subject: 'gpu',
      action: 'Fit the model that was ordered, or correct gpu.model in the settings.',
      remedy: 'replace',
    },
    memory: ruleOn('gpu_memory_bytes', {
      limits: [{ minShare: 0.98 }],
      action: 'The GPU shows less memory than its model has. Reset it; if that does not help, replace it.',
      remedy: 'reset-gpu',
    }),
    'power-limit': ruleOn('gpu_power_limit_watts', {
      limits: [{ minShare: 0.995, maxShare: 1.005 }],
      action: 'Restore the limit with nvidia-smi -pl, or set gpu.powerLimit if the site caps its GPUs.',
      remedy: 'fix-setup',
    }),
    // The rules from here on are optional, because agents of earlier releases do not measure these.
    slowdown: noneOf(
      'gpu_slowed_by_hardware',
      "For a thermal slowdown, check the GPU's cooling. Otherwise check the node's power supplies, and the rack's feed and PDU.",
      { optional: true, error: false },
    ),
    fabric: untilReset(
      'nvlink_fabric_state',
      'Check that Fabric Manager runs (in an NVLink rack, on a switch tray), and read its log. Then reset all GPUs and NVSwitches, or reboot.',
      { for: LINK_DOWNGRADE.for },
    ),
    inforom: noneOf('gpu_inforom_corrupt', REFLASH, { optional: true, error: false, telemetry: {} }),
    // burn.thermal-soak has the live rules on slowdowns.
    heat: ruleOn('gpu_slowed_by_heat', {
      ...advice,
      action: "If it lasts, check the GPU's cooling.",
    }),
    clocks: ruleOn('gpu_clocks_set', {
      ...advice,
      telemetry: {
        metrics: ['gpu_clock_event_reasons'],
        bits: reasonBits.applications_clocks_setting,
        title: 'a clock setting by hand',
        for: '10m',
      },
      action: 'Unless that is intended, run nvidia-smi -rgc and -rac.',
      remedy: 'fix-setup',
    }),
    'held-memory': ruleOn('gpu_memory_unowned_bytes', {
      ...advice,
      limits: [{ max: IDLE_MEMORY_BYTES }],
      telemetry: { for: '10m', cure: 'reboot' },
      action: 'A job may have left it behind. Look for its process with fuser /dev/nvidia*, or reset the GPU.',
      remedy: 'reset-gpu',
    }),
  },
});
