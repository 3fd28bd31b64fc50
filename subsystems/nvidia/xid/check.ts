import { z } from 'zod';
import { defineCheck, unseenParameter } from '../../../shared/checks/descriptor.js';
import { durationSchema } from '../../../shared/time/duration.js';
import { type Advice, noneOf, ruleOn, untilReset } from '../../gpu/rules.js';
import { sxidCatalogue } from '../sxid-catalogue.js';
import { xidCatalogue } from '../xid-catalogue.js';

const ASK_VENDOR: Advice = {
  action: 'Reboot the node and retest. If it recurs, send nvidia-bug-report.sh to the vendor.',
  remedy: 'reboot',
};

const RESEAT = 'Reseat the device and its riser or cable. If errors go on, replace them in turn.';

export const gpuXid = defineCheck({
  id: 'gpu.xid',
  area: 'gpu',
  headline: ['xid'],
  runner: () => import('./runner.js'),
  stage: 2,
  summary:
    'The wave has no hardware Xid, fatal SXid or PCIe error, storm of PCIe replays, lost GPU or hung driver. At its end, no PCIe link has lost lanes and the driver asks for no recovery',
  shape: 'node',
  parameters: z.strictObject({
    ...unseenParameter,
    earlier: durationSchema('0s', '3650d')
      .default(0)
      .describe('Also judge errors from up to this long before the wave, within this boot'),
  }),
  tools: [],
  load: 'none',
  durationSeconds: () => 1,
  rules: {
    xid: { type: 'event', kind: 'xid', codes: xidCatalogue, severities: { nonfatal: 'advise' }, ...ASK_VENDOR },
    sxid: { type: 'event', kind: 'sxid', codes: sxidCatalogue, severities: { nonfatal: 'advise' }, ...ASK_VENDOR },
    'gpu-lost': {
      type: 'event',
      kind: 'gpu-lost',
      action: "Power-cycle the node. If it recurs, check the GPU's seating, power and cooling, or replace it.",
      remedy: 'reboot',
    },
    'start-failed': {
      type: 'event',
      kind: 'gpu-start-failed',
      action: 'Power-cycle the node. If it recurs, reseat the GPU, and send nvidia-bug-report.sh to the vendor.',
      remedy: 'reboot',
    },
    'reset-required': {
      type: 'event',
      kind: 'gpu-reset-required',
      action: 'Drain and reboot the node. If it recurs, send nvidia-bug-report.sh to the vendor.',
      remedy: 'reboot',
    },
    recovery: {
      // The driver also asks to drain peer-to-peer work while a partition changes, and lifts that by itself.
      ...untilReset(
        'gpu_recovery_action',
        'Drain the node, and do what the driver asks. A reboot always satisfies it.',
        {
          for: '30s',
        },
      ),
      remedy: 'reboot',
    },
    // This covers plans without gpu.pcie, and a link that narrowed after it ran. The rule on telemetry is gpu.pcie's.
    lanes: ruleOn('gpu_pcie_lanes', { optional: true, limits: [{ minShare: 1 }], action: RESEAT }),
    'driver-hung': { type: 'event', kind: 'driver-hung', ...ASK_VENDOR },
    'pcie-error': {
      type: 'event',
      kind: 'pcie-error',
      severities: { corrected: 'advise', nonfatal: 'advise' },
      action: RESEAT,
    },
    replays: ruleOn('gpu_pcie_replays', { optional: true, peers: 'count', error: true, action: RESEAT }),
    // For a GPU without peers. DCGM's PCIe test allows 80 in one run.
    'replay-rate': noneOf('gpu_pcie_replays_a_minute', RESEAT, { optional: true, limits: [{ max: 80 }] }),
    earlier: noneOf(
      'gpu_earlier_errors',
      { action: 'Reboot the node, and burn it in before it takes work.', remedy: 'reboot' },
      {
        optional: true,
        limits: ['hardware', 'firmware'].map((kind) => ({ labels: { class: kind }, max: 0 })),
      },
    ),
    watched: ruleOn('gpu_xids_watched', {
      subject: 'node',
      limits: [{ min: 1 }],
      effect: 'incomplete',
      action: 'Let the agent read /dev/kmsg (root, or CAP_SYSLOG), or load NVML, then retest.',
      remedy: 'fix-setup',
    }),
    lapses: noneOf(
      'gpu_xid_watch_lapses',
      { action: 'Errors may have gone unseen. Retest the node.', remedy: 'retest' },
      {
        subject: 'node',
        effect: 'incomplete',
        error: false,
      },
    ),
  },
});
