import { fileURLToPath } from 'node:url';
import { strToU8, zipSync } from 'fflate';
import { startTool } from '../../agent/checks/find-tool.js';
import { createLinuxHost } from '../../agent/host/linux/linux-host.js';
import type { Command } from '../../agent/host/processes.js';
import { linuxHostOptions } from '../../agent/settings/telemetry.js';
import { checkById } from '../../shared/catalogue.js';
import type { Verdict } from '../../shared/model/finding.js';
import { type Plan, resolvePlan } from '../../shared/plans/plan.js';
import { resolvePolicy } from '../../shared/policy/policy.js';
import { parseOutput } from '../../subsystems/formats.js';
import { DRIVER_TOOL, WORKLOAD_TOOL } from '../../subsystems/gpu/workloads/rules.js';
import { builtInPlan } from '../../subsystems/plans.js';
import { type CheckNodeOptions, checkNode } from '../check-node.js';
import { addExamples, type DefineCommand, exitStatus } from '../command.js';
import { interruption } from '../interruption.js';
import { addNodeOptions, loadNamedNodeSettings, type NodeFlags } from '../node-flags.js';
import { printNodeReport } from '../print-node-report.js';
import { exitStatusOf } from '../print-wave.js';
import { scanNode } from '../scan-node.js';
import { print, printWrapped } from '../terminal.js';
import { writeUserFile } from '../write-file.js';

/**
 * The command takes at most eight minutes. The last half minute is for the load to end and the archive to be written.
 */
const DEADLINE_MS = 450_000;
const CAPTURE_DEADLINE_MS = 30_000;
const BURN_SECONDS = 10;

const RECORDER = fileURLToPath(new URL('../../agent/host/linux/nvml/recording-child.js', import.meta.url));

type Settings = CheckNodeOptions['settings'];
type Archive = Record<string, Uint8Array>;

/** Each load once and briefly. Full load comes last, so that no measurement needs a rest before it. */
function planOf(provider: string): Plan {
  const checks = [
    ...['gpu.pcie', 'gpu.hbm-bandwidth', 'nvlink.matrix', 'gpu.corruption'].map((check) => ({ check })),
    { check: 'nvlink.collectives', unsupported: 'listed' },
    { check: 'gpu.memory-sweep', parameters: { duration: 0, hold: 0 } },
    { check: 'burn.sustained', parameters: { duration: BURN_SECONDS, hostLoad: 'off' } },
    { check: 'burn.thermal-soak', parameters: { bmc: 'optional' } },
    { check: 'burn.pulse', parameters: { duration: 4, periods: [0.2, 2], startup: 15 }, unsupported: 'listed' },
  ].map((entry) => (checkById(entry.check).providers ? { ...entry, provider } : entry));
  return resolvePlan({ name: provider, checks }, provider);
}

/** Keeps what NVML and nvidia-smi answer. Each must run, and our parser must understand nvidia-smi. */
async function capture(settings: Settings, archive: Archive, signal: AbortSignal): Promise<Verdict[]> {
  const commands: Record<string, Command> = {
    'nvml.json': { program: process.execPath, args: [RECORDER, settings.telemetry.nvmlLibrary] },
    'nvidia-smi.txt': { program: 'nvidia-smi', args: [] },
    'nvidia-smi-q.txt': { program: 'nvidia-smi', args: ['-q'] },
    'nvidia-smi-q.xml': { program: 'nvidia-smi', args: ['-q', '-x'] },
    'nvidia-smi-topo.txt': { program: 'nvidia-smi', args: ['topo', '-m'] },
  };
  const host = createLinuxHost(linuxHostOptions(settings));
  const verdicts: Verdict[] = [];
  for (const [file, command] of Object.entries(commands)) {
    const started = startTool({ host, settings }, command, { deadlineMs: CAPTURE_DEADLINE_MS, signal });
    const { stdout, stderr, exitCode, ending } = await started.outcome;
    archive[file] = strToU8(stdout + stderr);
    const isRead = exitCode === 0 && (command.program !== 'nvidia-smi' || parseOutput(stdout) !== undefined);
    print(`${file}: ${isRead ? 'read' : `not read (${ending === 'exited' ? `status ${exitCode}` : ending})`}`);
    verdicts.push(isRead ? 'pass' : 'incomplete');
  }
  await host.close();
  return verdicts;
}

async function tryPlan(plan: Plan, settings: Settings, archive: Archive, signal: AbortSignal): Promise<Verdict> {
  print();
  const scan = await scanNode(settings, plan);
  archive[`${plan.name}/doctor.json`] = strToU8(JSON.stringify(scan));
  const provider = plan.checks.find(({ id }) => id === 'burn.sustained')?.provider;
  // Another provider would stand in for it, which would show nothing about this one.
  if (signal.aborted || (provider && scan.providers['burn.sustained']?.[0] !== provider)) {
    print(`${plan.name} was not tried: ${signal.aborted ? 'the test was stopped' : 'this machine cannot run it'}.`);
    return 'incomplete';
  }
  const report = await checkNode({
    plan,
    settings,
    signal,
    policy: resolvePolicy(),
    force: false,
    disruptive: false,
    onResult({ entry, attempt }, outputs) {
      for (const [index, output] of outputs.entries())
        archive[`${plan.name}/${entry}-${attempt}-${index}.log`] = output;
    },
  });
  archive[`${plan.name}/report.json`] = strToU8(JSON.stringify(report));
  printNodeReport(report);
  return report.verdict ?? 'incomplete';
}

export const define: DefineCommand = (command) => {
  addNodeOptions(command)
    .option('--out <file>', 'the archive to write', 'airworthy-gpu-test.zip')
    .action(async (flags: NodeFlags & { out: string }) => {
      const signal = AbortSignal.any([interruption(), AbortSignal.timeout(DEADLINE_MS)]);
      const settings = { ...(await loadNamedNodeSettings(flags)), settle: 0 };
      const { inventory, driverProblem } = await scanNode(settings);
      if (inventory.gpus.length === 0) {
        printWrapped('', `There is no GPU here, so nothing was tested. ${driverProblem ?? ''}`.trim());
        process.exitCode = exitStatus.incomplete;
        return;
      }
      const archive: Archive = {};
      const save = (): void => writeUserFile(flags.out, zipSync(archive));
      const verdicts = await capture(settings, archive, signal);
      // It is saved after each part, so that a machine which crashes under load leaves what came before.
      save();
      const quick = resolvePlan(builtInPlan('quick', BURN_SECONDS));
      for (const plan of [planOf(DRIVER_TOOL), quick, planOf(WORKLOAD_TOOL)]) {
        verdicts.push(await tryPlan(plan, settings, archive, signal));
        save();
      }
      print('\n', `Every raw answer and rate is in ${flags.out}. It names this machine and its GPUs' serial numbers.`);
      process.exitCode = exitStatusOf(verdicts);
    });
  addExamples(command, 'airworthy test-gpu --out h100.zip');
};
