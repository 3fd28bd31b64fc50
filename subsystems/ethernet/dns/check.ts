import { z } from 'zod';
import { defineCheck } from '../../../shared/checks/descriptor.js';

export const ethernetDnsCheck = defineCheck({
  id: 'ethernet.dns',
  area: 'ethernet',
  headline: ['time'],
  runner: () => import('./runner.js'),
  simulation: () => import('./simulation.js'),
  stage: 2,
  summary: "The site's DNS names resolve on every try, and quickly enough",
  shape: 'node',
  load: 'none',
  tools: [],
  parameters: z.strictObject({ repeats: z.int().min(1).max(20).default(5).describe('Lookups of each name') }),
  durationSeconds: () => 2,
  rules: {
    resolves: {
      type: 'measurement',
      subject: 'component',
      metric: 'dns_failed_lookups',
      limits: [{ max: 0 }],
      action: "Check /etc/resolv.conf, the path to the name server and the name's record.",
      remedy: 'fix-setup',
    },
    time: {
      type: 'measurement',
      subject: 'component',
      metric: 'dns_lookup_seconds',
      optional: true,
      limits: [{ max: 0.5 }],
      action: 'Look for a dead first server or a long search list in /etc/resolv.conf.',
      remedy: 'fix-setup',
    },
  },
});
