import { defineRunner } from '../../../agent/checks/check-runner.js';
import {
  describeGpus,
  nodeFact,
  onOrOff,
  processState,
  runIfInstalled,
  type SystemContext,
} from '../../../agent/checks/node-facts.js';
import type { GpuSystem } from '../../../agent/host/nvml.js';
import { unique } from '../../../shared/collections.js';
import { gpuSubject, partSubject } from '../../../shared/model/subject.js';
import { hasNvSwitches, isBlackwellBoard } from '../pci-devices.js';
import { driverCheck } from './check.js';

async function reportFabricManager(context: SystemContext, system: GpuSystem): Promise<void> {
  const { host, report, settings } = context;
  const mode = settings.system.fabricManager;
  const isNeeded = mode === 'auto' ? await hasNvSwitches(host.files, system.gpus) : mode === 'required';
  if (isNeeded === undefined)
    return report.incomplete(
      'unsupported',
      'Whether there are NVSwitches cannot be seen. Mount /sys, or set system.fabricManager.',
    );
  if (!isNeeded) {
    report.note(
      `Fabric Manager is not checked: ${mode === 'auto' ? 'the PCI bus shows no NVSwitch' : 'it runs elsewhere'}.`,
    );
    return;
  }
  const state = await processState(context, 'nv-fabricmanager');
  nodeFact(context, 'fabric_manager', state);
  if (isBlackwellBoard(system.gpus)) nodeFact(context, 'nvlink_subnet_manager', await processState(context, 'nvlsm'));
  if (state === undefined) {
    const problem =
      "Fabric Manager cannot be seen from here. Run the agent as root, in the host's PID namespace (hostPID).";
    report.incomplete('unsupported', problem);
  }
  const answer = await runIfInstalled(context, { program: 'nv-fabricmanager', args: ['--version'] });
  const version = /version is\s*:\s*(\S+)/.exec(answer?.text ?? '')?.[1];
  nodeFact(context, 'fabric_manager_version', version, { expected: system.driverVersion });
  // This is not missing evidence: Fabric Manager refuses to start unless its version is the driver's.
  if (!version) report.problem(`Fabric Manager's version is not known: ${answer?.complaint ?? 'it is not on PATH'}.`);
}

async function reportModules(context: SystemContext, answering: boolean): Promise<void> {
  const { host, nodeId, report, settings } = context;
  const loaded = new Set(await host.files.list('/sys/module'));
  const wanted = settings.system.kernelModules.map((name) => name.replaceAll('-', '_'));
  if (answering && !loaded.has('nvidia')) {
    return report.incomplete(
      'unsupported',
      'Kernel modules cannot be seen from here. Mount /sys, or run the agent on the host.',
    );
  }
  for (const name of unique(['nvidia', ...wanted])) {
    const subject = partSubject('component', nodeId, name);
    report.fact({ name: 'kernel_module', subject, value: loaded.has(name) ? 'loaded' : 'missing' });
  }
  // CUDA loads this one at its first use, so its absence after a boot is no fault.
  if (loaded.has('nvidia') && !loaded.has('nvidia_uvm')) report.note('nvidia_uvm is not loaded yet.');
}

export const driverRunner = defineRunner({
  descriptor: driverCheck,
  async run(context) {
    const { report } = context;
    const system = await describeGpus(context);
    await reportModules(context, !('failure' in system));
    if ('failure' in system) {
      nodeFact(context, 'driver_state', 'silent', { note: `The cause: ${system.failure.replace(/\.$/, '')}.` });
      return;
    }
    nodeFact(context, 'driver_state', 'answering');
    for (const gpu of system.gpus) {
      if (gpu.persistenceMode === undefined) continue;
      report.fact({ name: 'persistence_mode', subject: gpuSubject(gpu), value: onOrOff(gpu.persistenceMode) });
    }
    await reportFabricManager(context, system);
  },
});
