import { defineCheck } from '../../../shared/checks/descriptor.js';
import { UNKNOWN_BUFFER } from '../loads/nvbandwidth/provider.js';
import { floorsOf, providedBy } from '../loads/providers.js';
import { copyParameters, copyRules, ruleOn } from '../rules.js';

export const gpuHbmBandwidth = defineCheck({
  id: 'gpu.hbm-bandwidth',
  area: 'gpu',
  runner: () => import('./runner.js'),
  stage: 2,
  summary: "Each GPU's memory bandwidth reaches its floor, and matches its peers'",
  shape: 'node',
  parameters: copyParameters,
  ...providedBy('copy'),
  load: 'gpu',
  remeasure: true,
  durationSeconds: ({ repeats }) => 10 + repeats,
  deadlineSeconds: ({ repeats }) => 360 + 20 * repeats,
  fromLog: ({ example: { metric }, spec }) =>
    metric === 'hbm_bandwidth_bytes_per_second'
      ? { expected: spec.hbmBytesPerSecond, labels: UNKNOWN_BUFFER }
      : undefined,
  rules: {
    ...copyRules,
    bandwidth: ruleOn('hbm_bandwidth_bytes_per_second', {
      limits: floorsOf('hbm'),
      peers: 'level',
      action:
        "Check the GPU's memory clock, memory temperature and corrected errors. Reset it; replace it if it stays slow.",
    }),
  },
});
