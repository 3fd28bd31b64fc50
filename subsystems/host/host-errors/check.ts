import { defineCheck, passiveCheck } from '../../../shared/checks/descriptor.js';

const fromEdac = { type: 'measurement', subject: 'node', optional: true, error: true } as const;

export const hostErrorsCheck = defineCheck({
  ...passiveCheck,
  id: 'system.host-errors',
  area: 'host',
  headline: ['machine-check'],
  runner: () => import('./runner.js'),
  summary:
    'No uncorrected memory error or machine check ended the last boot, or came during the wave. The kernel reports no dead adapter or drive, and no storm of corrected memory errors. No coolant leaks',
  tools: [],
  rules: {
    'machine-check': {
      type: 'event',
      kind: 'host-error',
      severities: { corrected: 'advise', unknown: 'advise' },
      action:
        "Find the CPU, memory module or card in the BMC's log (`ipmitool sel elist`), have it replaced, and reboot.",
      remedy: 'replace',
    },
    'memory-storm': {
      type: 'event',
      kind: 'memory-storm',
      action: 'Replace the memory module: such storms stall the CPUs, and often come before an uncorrected error.',
      remedy: 'replace',
    },
    adapter: {
      type: 'event',
      kind: 'adapter-error',
      severities: { nonfatal: 'advise' },
      action:
        "Check the adapter's cooling and cable, and power-cycle the node if it failed. If it recurs, update its firmware or replace it.",
    },
    drive: {
      type: 'event',
      kind: 'drive-error',
      severities: { nonfatal: 'advise' },
      action:
        'Read its SMART log (`nvme smart-log`). If it is gone or this recurs, reseat or replace the drive, and reboot.',
    },
    amdgpu: {
      type: 'event',
      kind: 'amdgpu-error',
      severities: { corrected: 'advise', nonfatal: 'advise', unknown: 'advise' },
      action:
        "Read the GPU's error counts (`amd-smi metric --ecc`). After a fatal error, reboot and retest; replace the GPU if it recurs.",
    },
    leak: {
      type: 'event',
      kind: 'coolant-leak',
      action:
        'Power the node off, shut its coolant supply, and inspect it and the nodes below it. Have it repaired, then retest the nodes whose load it stopped.',
    },
    'bmc-log': {
      type: 'event',
      kind: 'bmc-log-full',
      effect: 'advise',
      action: 'Save the log (`ipmitool sel elist`), then empty it (`ipmitool sel clear`).',
      remedy: 'fix-setup',
    },
    uncorrected: {
      ...fromEdac,
      metric: 'host_memory_uncorrected_errors',
      limits: [{ max: 0 }],
      action: 'Replace the memory module. `edac-util -v` or the BMC names it.',
      remedy: 'replace',
    },
    corrected: {
      ...fromEdac,
      metric: 'host_memory_corrected_errors',
      peers: 'count',
      effect: 'advise',
      action: 'Plan to replace the memory module. `edac-util -v` or the BMC names it.',
      remedy: 'replace',
    },
    watched: {
      type: 'measurement',
      subject: 'node',
      metric: 'host_error_watch_lapses',
      limits: [{ max: 0 }],
      effect: 'incomplete',
      action: 'Records of the kernel log were lost, and errors may be among them. Run the wave again.',
      remedy: 'retest',
    },
  },
});
