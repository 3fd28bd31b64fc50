import { defineCheck, passiveCheck } from '../../../shared/checks/descriptor.js';
import { REPLACE_CABLE } from '../ports/check.js';
import { BRIEF, MLXLINK_PROGRAMS, RETRANSMITTING } from '../tools/mlxlink.js';
import { linkQualityMetrics } from './metrics.js';

// No agent samples these. `telemetry` has `parse` and `analyze` hold mlxlink's logs to the same limits.
const ofPort = { type: 'measurement', subject: 'port', telemetry: {} } as const;
/** For values that not every link has: copper has no light levels, and only InfiniBand counts symbol errors. */
const wherePresent = { ...ofPort, optional: true } as const;

const MEND = `${REPLACE_CABLE} The rate is since the counters were cleared, so clear them afterwards: mlxlink -d DEVICE --pc.`;
const CLEAN = "Clean the fiber's connectors at both ends. If the light that it sends is weak, replace the module.";

export const fabricLinkQualityCheck = defineCheck({
  ...passiveCheck,
  id: 'fabric.link-quality',
  area: 'fabric',
  domain: 'switch',
  runner: () => import('./runner.js'),
  simulation: () => import('./simulation.js'),
  metrics: linkQualityMetrics,
  stage: 3,
  summary:
    'InfiniBand and Ethernet links have low bit error rates and enough light. It applies only if mlxlink is installed',
  tools: MLXLINK_PROGRAMS,
  durationSeconds: () => 20,
  deadlineSeconds: () => 600,
  rules: {
    // InfiniBand's own limit is 1e-12. NVIDIA's bring-up procedure gives the others on symbols and retransmitting links.
    effective: {
      ...ofPort,
      metric: 'link_effective_errors_per_bit',
      limits: [{ labels: RETRANSMITTING, max: 1e-11 }, { max: 1e-12 }],
      action: MEND,
    },
    symbol: {
      ...wherePresent,
      metric: 'link_symbol_errors_per_bit',
      limits: [{ labels: BRIEF, max: 1e-12 }, { max: 1e-14 }],
      action: MEND,
    },
    raw: {
      ...ofPort,
      metric: 'link_raw_errors_per_bit',
      limits: [{ max: 1e-5 }],
      effect: 'advise',
      action: `Error correction still repairs these errors, but with little margin. ${REPLACE_CABLE}`,
    },
    light: { ...wherePresent, metric: 'link_optical_margin_decibels', limits: [{ min: 0 }], action: CLEAN },
    'dim-light': {
      ...wherePresent,
      metric: 'link_optical_margin_decibels',
      limits: [{ min: 1 }],
      effect: 'advise',
      action: CLEAN,
    },
  },
});
