import { type Conclusion, defineCheck, type WaveView } from '../../../shared/checks/descriptor.js';
import { SWITCH_TRAY_ACTION } from '../../../shared/model/nvlink-domain.js';
import { floorsOf } from '../../gpu/loads/providers.js';
import { noneOf, noParameters, ruleOn } from '../../gpu/rules.js';
import { concludeRates, domainRuns } from '../domain-rates.js';
import { metrics } from './metrics.js';

const MIN_SHARE = 0.97;
const ofNode = { subject: 'node', optional: true } as const;

function concludeSlowPairs(wave: WaveView<unknown>): Conclusion[] {
  return domainRuns(wave).flatMap(({ subject, nodeIds, sound }) => {
    const value = sound[0]?.data?.unexplainedSlowPairs;
    if (typeof value !== 'number') return [];
    return { nodeIds, measurement: { metric: 'nvlink_unexplained_slow_pairs', subject, value, conditions: {} } };
  });
}

export const nvlinkDomainMatrix = defineCheck({
  id: 'nvlink.domain-matrix',
  area: 'gpu',
  domain: 'nvlink',
  runner: () => import('./runner.js'),
  simulation: () => import('./simulation.js'),
  metrics,
  stage: 3,
  summary:
    'Write bandwidth between all GPUs of an NVLink domain. A slow result names a GPU, a tray or the switch trays',
  shape: 'group',
  withinDomain: true,
  parameters: noParameters,
  tools: ['nvbandwidth'],
  load: 'gpu',
  // The 5,112 pairs of a full rack are measured one at a time.
  durationSeconds: () => 600,
  deadlineSeconds: () => 5400,
  conclude: (wave) => [
    ...concludeRates(wave, { measured: 'nvlink_tray_bytes_per_second', metric: 'nvlink_domain_bytes_per_second' }),
    ...concludeSlowPairs(wave),
  ],
  rules: {
    gpu: ruleOn('nvlink_domain_gpu_share_ratio', {
      optional: true,
      limits: [{ min: MIN_SHARE }],
      action: "The tray's other GPUs are not slow. Reset all its GPUs; if it stays, have this one's board replaced.",
      remedy: 'reset-gpu',
    }),
    tray: ruleOn('nvlink_domain_tray_share_ratio', {
      subject: 'component',
      optional: true,
      limits: [{ min: MIN_SHARE }],
      action:
        'All its GPUs are slow. Reseat the tray, and inspect its NVLink connectors. If it stays, try another slot, to tell the tray from the cable cartridge.',
    }),
    floor: ruleOn('nvlink_domain_bytes_per_second', {
      subject: 'switch',
      limits: floorsOf('pair').flatMap(({ tool, models, min }) => (tool === 'nvbandwidth' ? { models, min } : [])),
      action: SWITCH_TRAY_ACTION,
    }),
    peers: ruleOn('nvlink_domain_bytes_per_second', {
      subject: 'switch',
      optional: true,
      limits: [{ minShare: MIN_SHARE }],
      action: SWITCH_TRAY_ACTION,
    }),
    pattern: ruleOn('nvlink_unexplained_slow_pairs', {
      subject: 'switch',
      optional: true,
      limits: [{ max: 2 }],
      action: `With only two trays, either may be the slow one: run it again with more. ${SWITCH_TRAY_ACTION}`,
    }),
    corruption: noneOf('gpu_copy_faulty', 'Data is corrupted. Run nvlink.matrix and gpu.dcgm on this tray.', {
      ...ofNode,
      error: false,
    }),
    // A later clean run does not pass the trays, because it does not say which of them erred.
    'corruption-once': noneOf(
      'gpu_copy_faulty',
      { action: 'A copy among these trays came back wrong. Run it again to find the tray.', remedy: 'retest' },
      { ...ofNode, effect: 'incomplete' },
    ),
    crash: noneOf('gpu_copy_crashed', "Read the trays' Xids to find the GPU.", { ...ofNode, error: false }),
  },
});
