import { defineCheck } from '../../../shared/checks/descriptor.js';
import { noParameters, ruleOn } from '../../gpu/rules.js';
import { pairLimits } from '../nvlink-matrix/check.js';

const SWITCH = "Suspect an NVSwitch: read Fabric Manager's log and reboot. If it stays, have the baseboard replaced.";

export const nvlinkSwitch = defineCheck({
  id: 'nvlink.switch',
  area: 'gpu',
  domain: 'nvlink',
  runner: () => import('./runner.js'),
  stage: 3,
  summary:
    'Finds the part behind a slow NVLink matrix. A slow row or column points to a GPU. A pattern across GPUs, or an SXid, points to an NVSwitch',
  shape: 'node',
  parameters: noParameters,
  tools: [],
  load: 'none',
  readsLoad: true,
  durationSeconds: () => 1,
  rules: {
    gpu: ruleOn('nvlink_gpu_share_ratio', {
      optional: true,
      limits: [{ min: 0.97 }],
      action:
        'The fault is in this GPU or its links, not in a switch. Reset all GPUs; if it stays, reseat or replace it.',
      remedy: 'reset-gpu',
    }),
    'all-pairs': ruleOn('nvlink_node_bytes_per_second', {
      subject: 'node',
      limits: pairLimits,
      peers: 'level',
      action: SWITCH,
    }),
    pattern: ruleOn('nvlink_unexplained_slow_pairs', { subject: 'node', limits: [{ max: 2 }], action: SWITCH }),
    sxid: { type: 'event', kind: 'sxid', effect: 'ignore', severities: { fatal: 'fail' }, action: SWITCH },
  },
});
