import { defineRunner } from '../../../agent/checks/check-runner.js';
import {
  describeGpus,
  isGuest,
  nodeFact,
  onOrOff,
  runIfInstalled,
  type SystemContext,
} from '../../../agent/checks/node-facts.js';
import type { Files } from '../../../agent/host/files.js';
import { PCI_DEVICES, RDMA_DEVICES, readAttribute, rootPortOf } from '../../../agent/host/files.js';
import { gpuSpecOf } from '../../../shared/catalogue.js';
import { formatValue } from '../../../shared/format.js';
import { gpuSubject, nodeSubject } from '../../../shared/model/subject.js';
import { reachesHostOverC2c } from '../../gpu/host-link.js';
import { declaresNoGpu } from '../../gpu/needs.js';
import { lspciBridgesCommand, parseLspciBridges } from '../tools/lspci.js';
import { timeSyncTools } from '../tools/time-sync.js';
import { configCheck } from './check.js';

async function reportIommu(context: SystemContext, addresses: string[]): Promise<void> {
  const { files } = context.host;
  const modes = new Set<string>();
  for (const address of addresses) {
    const group = `${PCI_DEVICES}/${address}/iommu_group`;
    const type = await readAttribute(files, `${group}/type`);
    if (type) modes.add(type === 'identity' ? 'passthrough' : 'translated');
    else modes.add((await files.realPath(group)) ? 'unknown' : 'off');
  }
  const worst = ['translated', 'unknown', 'passthrough', 'off'].find((mode) => modes.has(mode));
  if (worst === 'unknown')
    context.report.incomplete(
      'unsupported',
      'This kernel does not say whether its IOMMU translates. Boot a newer one, or turn the IOMMU off.',
    );
  else nodeFact(context, 'iommu_mode', worst);
}

async function reportAcs(context: SystemContext, paths: string[]): Promise<void> {
  const answer = await runIfInstalled(context, lspciBridgesCommand);
  // The switches above a GPU include the ports of its neighbours, through which an adapter reaches it.
  const rootPorts = paths.map(rootPortOf);
  const bridges = [];
  for (const bridge of parseLspciBridges(answer?.text ?? '')) {
    const path = await context.host.files.realPath(`${PCI_DEVICES}/${bridge.address}`);
    if (path && rootPorts.includes(rootPortOf(path))) bridges.push(bridge);
  }
  // What reaches a root port goes through the CPU with or without ACS.
  const redirecting = bridges.filter((bridge) => bridge.redirectsPeerTraffic && !bridge.isRootPort);
  if (redirecting.length > 0) {
    const note = `It is set on ${redirecting.map(({ address }) => address).join(', ')}.`;
    nodeFact(context, 'acs_redirect', 'on', { note });
  } else if (bridges.length > 0 && bridges.every((bridge) => bridge.redirectsPeerTraffic !== undefined)) {
    nodeFact(context, 'acs_redirect', 'off');
  } else {
    context.report.incomplete(
      'unsupported',
      `ACS cannot be seen. ${answer ? 'Run the agent as root' : 'Install pciutils (lspci)'}.`,
    );
  }
}

/** IOMMU and ACS, which decide whether a GPU and its neighbours can reach each other directly. */
async function reportPeerToPeer(context: SystemContext): Promise<void> {
  const { host, report } = context;
  // A GPU on NVLink-C2C needs its IOMMU to translate.
  const gpus = context.gpus.filter((gpu) => !reachesHostOverC2c(gpu));
  if (gpus.length === 0) return;
  const paths = await Promise.all(gpus.map(({ pciAddress }) => host.files.realPath(`${PCI_DEVICES}/${pciAddress}`)));
  const visible = paths.filter((path) => path !== undefined);

  if (await isGuest(context))
    report.note('IOMMU and ACS are not checked: in a virtual machine they belong to the hypervisor.');
  else if (visible.length < paths.length)
    context.report.incomplete(
      'unsupported',
      `IOMMU and ACS cannot be seen: a GPU is not in ${PCI_DEVICES}. Mount /sys.`,
    );
  else {
    await reportIommu(
      context,
      gpus.map(({ pciAddress }) => pciAddress),
    );
    await reportAcs(context, visible);
  }
}

async function reportClock(context: SystemContext): Promise<void> {
  let state: string | undefined;
  for (const tool of timeSyncTools) {
    const synchronised = tool.isSynchronised((await runIfInstalled(context, tool.command))?.text ?? '');
    if (synchronised !== undefined) state = synchronised ? 'synchronised' : 'running free';
    // Without its `rtcsync` directive chrony leaves the kernel's flag unset, so after a "no" the next tool is asked too.
    if (synchronised) break;
  }
  nodeFact(context, 'clock_sync', state);
  if (!state)
    context.report.incomplete(
      'unsupported',
      'Clock sync cannot be seen: neither timedatectl nor chronyc answers. Install chrony.',
    );
}

const CAP_IPC_LOCK = 1n << 14n;

async function memlockOf(files: Files, pid: string, which: 'soft' | 'hard'): Promise<string | undefined> {
  const limits = (await files.read(`/proc/${pid}/limits`)) ?? '';
  const limit = /^Max locked memory\s+(?<soft>\w+)\s+(?<hard>\w+)/m.exec(limits)?.groups?.[which];
  return limit && /^\d+$/.test(limit) ? formatValue(Number(limit), 'bytes') : limit;
}

/** The kernel lets a holder of CAP_IPC_LOCK pin any amount, unless it holds it only in a user namespace of its own. */
async function isExemptFromMemlock(files: Files): Promise<boolean> {
  const held = /^CapEff:\s+([0-9a-f]+)/m.exec((await files.read('/proc/self/status')) ?? '')?.[1] ?? '0';
  const users = (await files.read('/proc/self/uid_map')) ?? '0 0 4294967295';
  return (BigInt(`0x${held}`) & CAP_IPC_LOCK) !== 0n && /^\s*0\s+0\s+4294967295\s*$/.test(users);
}

async function reportMemlock(context: SystemContext): Promise<void> {
  const { files } = context.host;
  if (!(await files.list(RDMA_DEVICES))?.length) return;
  const limit = (await isExemptFromMemlock(files)) ? 'unlimited' : await memlockOf(files, 'self', 'soft');
  if (limit === undefined)
    context.report.incomplete('unsupported', 'The limit on locked memory cannot be read. Mount /proc.');
  else nodeFact(context, 'memlock_limit', limit);
  // Jobs descend from slurmd, so the agent's own limit says nothing of theirs.
  for (const pid of (await files.list('/proc')) ?? []) {
    if (/^\d+$/.test(pid) && (await files.read(`/proc/${pid}/stat`))?.startsWith(`${pid} (slurmd) `))
      return nodeFact(context, 'slurmd_memlock_limit', await memlockOf(files, pid, 'hard'));
  }
}

function reportInventory(context: SystemContext): void {
  const { inventory, nodeId, report } = context;
  const { cpuCount, memoryGib } = context.settings.system;
  const cohort = inventory.product;
  nodeFact(context, 'cpu_model', inventory.cpuModel, { cohort });
  nodeFact(context, 'cpu_count', String(inventory.cpuCount), { cohort, expected: cpuCount?.toString() });
  report.measure({
    metric: 'host_memory_bytes',
    subject: nodeSubject(nodeId),
    value: inventory.memoryBytes,
    expected: memoryGib && memoryGib * 2 ** 30,
    conditions: { model: inventory.product },
  });
}

async function reportGpuModes(context: SystemContext): Promise<void> {
  const { report, settings } = context;
  if (context.gpus.length === 0) {
    if (!declaresNoGpu(context))
      report.incomplete('unsupported', 'No GPU is visible, so ECC and MIG mode, IOMMU and ACS cannot be seen.');
    return;
  }
  const system = await describeGpus(context);
  if ('failure' in system)
    return report.incomplete('unsupported', `ECC and MIG mode cannot be read: ${system.failure}`);
  for (const known of context.gpus) {
    const subject = gpuSubject(known);
    const gpu = system.gpus.find(({ uuid }) => uuid === known.uuid);
    if (gpu?.eccEnabled === undefined) report.incomplete('unsupported', `${subject.label} does not give its ECC mode.`);
    else report.fact({ name: 'ecc_mode', subject, value: onOrOff(gpu.eccEnabled) });
    if (gpu?.migEnabled !== undefined)
      report.fact({
        name: 'mig_mode',
        subject,
        value: onOrOff(gpu.migEnabled),
        expected: onOrOff(settings.system.mig),
      });
    // Every known model has MIG.
    else if (settings.system.mig || gpuSpecOf(known.pciDeviceId))
      report.incomplete('unsupported', `${subject.label} does not give its MIG mode.`);
  }
}

export const configRunner = defineRunner({
  descriptor: configCheck,
  async run(context) {
    reportInventory(context);
    await reportGpuModes(context);
    await reportMemlock(context);
    await reportClock(context);
    await reportPeerToPeer(context);
  },
});
