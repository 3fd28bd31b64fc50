import { z } from 'zod';
import { defineCheck, unseenParameter } from '../../../shared/checks/descriptor.js';
import type { MetricName } from '../../../shared/model/metrics.js';
import type { RuleInput } from '../../../shared/model/rule.js';
import { type Advice, errorStorm, noneOf, ruleOn, untilReset } from '../rules.js';

const RETURN: Advice = { action: "Run NVIDIA's field diagnostic and return the GPU.", remedy: 'replace' };

const RESET = 'Reset the GPU (nvidia-smi -r) or reboot, then retest.';
const REMAP = 'Reset the GPU so that the row is remapped, and burn it in again. Replace it if this recurs.';

/** Lifetime counts only advise, because row remapping may have cured the old errors. */
function lifetime(metric: MetricName, max: number): RuleInput {
  const action = 'The GPU may keep working. Burn it in, and ask the vendor about it if the count goes on rising.';
  return ruleOn(metric, { optional: true, limits: [{ max }], effect: 'advise', telemetry: { asLevel: true }, action });
}

export const gpuEcc = defineCheck({
  id: 'gpu.ecc',
  area: 'gpu',
  runner: () => import('./runner.js'),
  stage: 2,
  summary:
    'No GPU has an uncorrected ECC error since the driver loaded, far more corrected errors than its peers, or a failed or pending remap or repair',
  shape: 'node',
  parameters: z.strictObject(unseenParameter),
  tools: [],
  load: 'none',
  durationSeconds: () => 1,
  rules: {
    uncorrected: noneOf(
      'gpu_ecc_uncorrected_errors',
      { action: REMAP, remedy: 'reset-gpu' },
      { telemetry: { metrics: ['gpu_ecc_uncorrected_total'] } },
    ),
    corrected: ruleOn('gpu_ecc_corrected_errors', {
      // The ceiling is for a GPU without peers.
      limits: [{ max: 10_000 }],
      peers: 'count',
      error: true,
      telemetry: errorStorm('gpu_ecc_corrected_total'),
      action:
        'Its memory is wearing, and such storms slow training. Reset the GPU and retest; replace it if this recurs.',
      remedy: 'reset-gpu',
    }),
    remapped: {
      type: 'telemetry',
      metric: 'gpu_remapped_rows_corrected_total',
      metrics: ['gpu_remapped_rows_corrected_total', 'gpu_remapped_rows_uncorrected_total'],
      title: 'newly remapped memory rows',
      limits: [{ max: 0 }],
      effect: 'advise',
      action: 'The GPU may keep working. Plan to replace it if this goes on.',
    },
    'remap-failed': noneOf('gpu_remap_failed', RETURN, { optional: true, telemetry: {} }),
    'remap-pending': untilReset('gpu_remap_pending', RESET),
    'repair-pending': untilReset('gpu_repair_pending', RESET),
    'since-load': untilReset('gpu_ecc_uncorrected_since_load', REMAP),
    unrepairable: noneOf('gpu_memory_unrepairable', RETURN, { optional: true, telemetry: {} }),
    'lifetime-corrected': lifetime('gpu_ecc_corrected_total', 1e6),
    'lifetime-uncorrected': lifetime('gpu_ecc_uncorrected_total', 100),
    sram: noneOf('gpu_sram_threshold_exceeded', RETURN, { optional: true, telemetry: {} }),
  },
});
