import type { NodeContext } from '../../agent/checks/check-runner.js';
import { findTool } from '../../agent/checks/find-tool.js';
import { createLinuxHost } from '../../agent/host/linux/linux-host.js';
import type { AgentSettings } from '../../agent/settings/agent-settings.js';
import { linuxHostOptions } from '../../agent/settings/telemetry.js';
import { checkById } from '../../shared/catalogue.js';
import { groupBy, unique } from '../../shared/collections.js';
import { formatCount, formatDuration, formatValue } from '../../shared/format.js';
import { systemClock } from '../../shared/time/clock.js';
import { previewWave } from '../../shared/waves/preview.js';
import { loadedProviders } from '../../subsystems/gpu/loads/choose-provider.js';
import { loadProviders } from '../../subsystems/gpu/loads/providers.js';
import { findGdsTool } from '../../subsystems/storage/gds-throughput/platform.js';
import { addExamples, type DefineCommand, exitStatus } from '../command.js';
import { loadPlan, PLAN_HELP } from '../load-plan.js';
import { addNodeOptions, loadNamedNodeSettings, type NodeFlags } from '../node-flags.js';
import { printMissing, summarizeChecks } from '../print-wave.js';
import { type NodeScan, scanNode } from '../scan-node.js';
import { print, printJson, printTable, printWrapped, styled } from '../terminal.js';

type Machine = Pick<NodeContext, 'host' | 'settings' | 'clock'>;

interface ToolPackage {
  name: string;
  tools: string[];
}

interface KnownPackage extends ToolPackage {
  /** Replaces the search by name, for a tool that the checks find in another way. */
  isAbsent?(machine: Machine, tool: string): Promise<boolean>;
}

const packages: KnownPackage[] = [
  { name: 'the NVIDIA driver', tools: ['nvidia-smi'] },
  { name: "nvidia-fabricmanager of the driver's version, for NVSwitch", tools: ['nv-fabricmanager'] },
  { name: "nvidia-imex of the driver's version", tools: ['nvidia-imex-ctl'] },
  { name: 'datacenter-gpu-manager (DCGM)', tools: ['dcgmi'] },
  {
    name: 'nvidia-gds',
    tools: ['gdscheck', 'gdsio'],
    isAbsent: async (machine, tool) => !(await findGdsTool(machine, tool)),
  },
  ...loadedProviders.map(({ source, tools, isAbsent }) => ({ name: source, tools, isAbsent })),
  { name: "github.com/hpc/ior, built with the site's MPI", tools: ['mdtest'] },
  { name: 'perftest, built with CUDA', tools: ['ib_write_bw', 'ib_read_bw', 'ib_write_lat'] },
  { name: 'infiniband-diags', tools: ['ibping', 'ibnetdiscover', 'ibqueryerrors'] },
  {
    name: 'chrony',
    tools: ['chronyc', 'timedatectl'],
    isAbsent: async (machine, tool) =>
      tool === 'chronyc' && !(await findTool(machine, tool)) && !(await findTool(machine, 'timedatectl')),
  },
  {
    name: 'ipmitool',
    tools: ['ipmitool'],
    isAbsent: async (machine, tool) => machine.settings.bmc !== 'none' && !(await findTool(machine, tool)),
  },
  // fabric.link-quality applies only where one is installed.
  { name: 'MFT or mstflint', tools: ['mlxlink', 'mstlink'], isAbsent: async () => false },
  { name: 'iproute2', tools: ['ip'] },
  { name: 'nvme-cli', tools: ['nvme'] },
  { name: 'pciutils', tools: ['lspci'] },
];

/** `system.stack` records the versions of those that a node has, and needs none. */
const ONLY_RECORDED = ['apptainer', 'containerd', 'docker', 'enroot', 'kubelet', 'nvidia-ctk', 'podman', 'slurmd'];
/** It is not looked for by name: the settings choose the interpreter, and the checks report if it is unusable. */
const PYTHON = 'python3';

/**
 * Which of these tools the machine lacks, by package. A check stops asking at the first GPU, port or drive that it
 * cannot see. This does not, since tools are gathered for a site with no internet before its drivers are installed.
 */
async function absentTools(machine: Machine, tools: readonly string[]): Promise<ToolPackage[]> {
  const listed = [...ONLY_RECORDED, PYTHON, ...packages.flatMap((known) => known.tools)];
  const others = tools.filter((tool) => !listed.includes(tool));
  const found: ToolPackage[] = [];
  for (const known of [...packages, ...others.map((tool): KnownPackage => ({ name: tool, tools: [tool] }))]) {
    const absent = [];
    for (const tool of known.tools.filter((one) => tools.includes(one))) {
      if (known.isAbsent ? await known.isAbsent(machine, tool) : !(await findTool(machine, tool))) absent.push(tool);
    }
    if (absent.length > 0) found.push({ name: known.name, tools: absent });
  }
  return found;
}

const XID_SOURCES = {
  'kernel-log': 'from the kernel log',
  nvml: "from NVML's events, which show no SXid and no PCIe error",
  none: 'cannot be seen',
};

function printMachine({ inventory, driverProblem, errorSight, isRoot }: NodeScan): void {
  const { name, host, gpus, driverVersion, cudaVersion } = inventory;
  const memory = formatValue(host.memoryBytes, 'bytes');
  print(
    styled('bold', name),
    `: ${host.os}, ${host.environment}, ${formatCount(host.cpuCount, 'CPU')}, ${memory}, ${isRoot ? 'as root' : 'without root'}`,
  );
  const models = unique(gpus.map((gpu) => gpu.name)).join(', ');
  const found =
    gpus.length > 0
      ? `${gpus.length} × ${models}, driver ${driverVersion}${cudaVersion ? `, CUDA ${cudaVersion}` : ''}.`
      : 'none.';
  printWrapped('  ', `GPUs: ${found} ${driverProblem ?? ''}`.trim());
  printWrapped('  ', `Xids: ${XID_SOURCES[errorSight.source]}. ${errorSight.problem ?? ''}`.trim());
}

async function findAbsentTools(settings: AgentSettings, tools: string[]): Promise<ToolPackage[]> {
  const host = createLinuxHost(linuxHostOptions(settings));
  try {
    return await absentTools({ host, settings, clock: systemClock }, tools);
  } finally {
    await host.close();
  }
}

/** The agent does not report this itself: the node would then be left out of the step, and could not veto it. */
const FAILOVER_FORBIDDEN = {
  check: 'storage.failover',
  what: 'this node does not allow its storage paths to be taken away',
  fix: "Set storage.failover.allow in the agent's settings, or start the wave with --skip.",
};

export const define: DefineCommand = (command) => {
  addNodeOptions(command)
    .option('--plan <plan>', PLAN_HELP, 'quick')
    .option('--json', 'print one JSON document')
    .action(async (flags: NodeFlags & { plan: string; json?: boolean }) => {
      const plan = await loadPlan(flags.plan);
      const settings = await loadNamedNodeSettings(flags);
      const scan = await scanNode(settings, plan);
      const { inventory } = scan;
      const lacks = [...inventory.lacks, ...(settings.storage.failover.allow ? [] : [FAILOVER_FORBIDDEN])];
      const node = { id: 'this-node', name: inventory.name, inventory: { ...inventory, lacks } };
      const { missing, expectedSeconds } = previewWave(plan, [node], {
        force: false,
        disruptive: true,
        rampSeconds: 0,
      });
      const planned = unique(plan.checks.map(({ check }) => check));
      const applicable = planned.filter((id) => !inventory.notApplicable.includes(id));
      const ready = applicable.filter((id) => !missing.some(({ checks }) => checks.includes(id)));
      const named = loadProviders.filter(({ name }) =>
        plan.checks.some(({ check, provider }) => provider === name && applicable.includes(check)),
      );
      const tools = unique([...applicable.map(checkById), ...named].flatMap((each) => each.tools)).sort();
      const toInstall = await findAbsentTools(settings, tools);
      if (missing.length > 0) process.exitCode = exitStatus.incomplete;
      if (flags.json) return printJson({ plan: plan.name, ready, missing, tools, toInstall, expectedSeconds, ...scan });

      printMachine(scan);
      print();
      print(
        styled('bold', `Plan ${plan.name}`),
        `, about ${formatDuration(expectedSeconds)}: ${ready.length} of ${formatCount(applicable.length, 'check')} can run.`,
      );
      if (ready.length > 0) printWrapped('  ', `Ready: ${summarizeChecks(ready)}.`);
      const loads = plan.checks.filter(({ id, check }) => ready.includes(check) && scan.providers[id]?.length);
      for (const [names, entries] of groupBy(loads, ({ id }) => scan.providers[id]?.join(' and ')))
        printWrapped('  ', `Load from ${names}: ${summarizeChecks(unique(entries.map(({ check }) => check)))}.`);
      if (inventory.notApplicable.length > 0)
        printWrapped('  ', `Not applicable: ${summarizeChecks(inventory.notApplicable)}.`);
      if (missing.length > 0) {
        print('\n', styled('yellow', 'Missing'));
        printMissing(missing, { withNodes: false });
      }
      if (toInstall.length > 0) {
        print(
          '\n',
          styled('bold', 'Tools that this plan can use and that are not installed'),
          missing.length === 0 ? ' (optional)\n' : '\n',
        );
        printTable(
          ['tools', 'from'],
          toInstall.map(({ name, tools }) => [tools.join(', '), name]),
        );
      }
    });
  addExamples(command, 'airworthy doctor --plan acceptance');
};
