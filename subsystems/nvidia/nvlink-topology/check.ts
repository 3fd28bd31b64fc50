import { z } from 'zod';
import { defineCheck, unseenParameter } from '../../../shared/checks/descriptor.js';
import { type Advice, errorStorm, LINK_DOWNGRADE, noneOf, ruleOn } from '../../gpu/rules.js';

const RESET: Advice = {
  action: 'Reset all GPUs and NVSwitches, or reboot. If it stays, reseat the GPU or have the baseboard replaced.',
  remedy: 'reset-gpu',
};

export const nvlinkTopology = defineCheck({
  id: 'nvlink.topology',
  area: 'gpu',
  domain: 'nvlink',
  runner: () => import('./runner.js'),
  simulation: () => import('./simulation.js'),
  stage: 3,
  summary:
    'Every expected NVLink is up at its rate, with a low bit error rate. None has a replay, recovery, symbol error or storm of CRC errors during the wave',
  shape: 'node',
  parameters: z.strictObject({
    ...unseenParameter,
    rates: z.boolean().default(true).describe("Also read each link's rate, which takes nvidia-smi a second or two"),
  }),
  tools: ['nvidia-smi'],
  load: 'none',
  durationSeconds: ({ rates }) => (rates ? 3 : 1),
  rules: {
    links: ruleOn('nvlink_active_links', {
      limits: [{ minShare: 1 }],
      error: true,
      telemetry: { ...LINK_DOWNGRADE, cure: 'reboot' },
      ...RESET,
      action: `${RESET.action} If a guest was given its GPUs without NVLink, set gpu.nvlinks to 0.`,
    }),
    // Drivers print the rate with or without its framing: 25 or 26.562 GB/s.
    rate: ruleOn('nvlink_link_bytes_per_second', { optional: true, limits: [{ minShare: 0.94 }], ...RESET }),
    errors: noneOf('nvlink_errors', RESET, { optional: true, telemetry: errorStorm('nvlink_errors_total') }),
    // Blackwell's links state their rates since they last trained. The limit on the effective one is DCGM's.
    'effective-ber': ruleOn('nvlink_effective_errors_per_bit', {
      optional: true,
      limits: [{ max: 1e-12 }],
      error: true,
      telemetry: { for: LINK_DOWNGRADE.for, cure: 'reboot' },
      ...RESET,
    }),
    // This only advises, because one old error keeps the rate above zero. A new error fails the `errors` rule.
    'symbol-ber': ruleOn('nvlink_symbol_errors_per_bit', {
      optional: true,
      limits: [{ max: 0 }],
      effect: 'advise',
      telemetry: { for: LINK_DOWNGRADE.for, cure: 'reboot' },
      action:
        'A link has had errors that its error correction could not correct. Burn the node in to see whether they go on.',
      remedy: 'retest',
    }),
    // A link recovers from a CRC error by itself. DCGM fails on 100 a second, and warns of fewer.
    'crc-rate': noneOf('nvlink_crc_errors_a_minute', RESET, {
      optional: true,
      limits: [{ max: 6000 }],
      telemetry: { metrics: ['nvlink_crc_errors_total'], window: '1m', title: 'NVLink CRC errors', cure: 'reboot' },
    }),
    crc: ruleOn('nvlink_crc_errors', {
      optional: true,
      peers: 'count',
      effect: 'advise',
      telemetry: errorStorm('nvlink_crc_errors_total'),
      action: 'The links may keep working. If this goes on, have the baseboard inspected.',
    }),
  },
});
