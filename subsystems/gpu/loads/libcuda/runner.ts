import type { Lacks } from '../../../../agent/checks/check-runner.js';
import { startTool } from '../../../../agent/checks/find-tool.js';
import { BASE_TARGET, formatCudaVersion } from '../../../../agent/workloads/cuda/modules.js';
import { cachedLacks, libraryPaths } from '../../cached-lacks.js';
import { lacksForLoad } from '../../needs.js';
import { FULL_RATE_BYTES } from '../../tools/nccl-tests.js';
import { readRecord } from '../../tools/workload.js';
import { runWorkload } from '../../workloads/run-workload.js';
import { driverCommand } from '../../workloads/workload-command.js';
import { ownLoads, runCollective } from '../own-loads.js';
import { COLLECTIVES, type CollectiveRun, type Loads, type ProviderRunner } from '../provider.js';

const PROBE_DEADLINE_MS = 30_000;
const INSTALL_DRIVER =
  "Install NVIDIA's driver 535 or later. In a container, add compute to NVIDIA_DRIVER_CAPABILITIES.";
const NOT_LOADED = 'Failed to load shared library: ';
const NO_NCCL = { what: 'libnccl.so.2 is not installed', fix: "Install libnccl2 from NVIDIA's CUDA repository." };

/** Loads the libraries and asks their versions, which wakes no GPU. */
const probe = cachedLacks(
  async (node, watch): Promise<Lacks> => {
    const { stdout } = await startTool(node, driverCommand(node, ['probe']), { deadlineMs: PROBE_DEADLINE_MS }).outcome;
    const record = readRecord(stdout.split('\n', 1)[0] ?? '');
    if (typeof record === 'object' && (record.type === 'probe' || stdout.includes(NOT_LOADED)))
      watch(libraryPaths(node));
    if (typeof record !== 'object' || record.type !== 'probe') {
      const reason = typeof record === 'object' && record.type === 'error' ? record.message : 'it gave no answer';
      return [{ what: `libcuda cannot be used (${reason.replace(NOT_LOADED, '')})`, fix: INSTALL_DRIVER }];
    }
    const [major = 0, minor = 0] = record.driverCuda?.split('.').map(Number) ?? [];
    if (1000 * major + 10 * minor >= BASE_TARGET.cuda) return record.nccl ? [] : [NO_NCCL];
    const what = `the driver runs only CUDA ${record.driverCuda}, and our kernels need ${formatCudaVersion(BASE_TARGET.cuda)}`;
    return [{ what, fix: INSTALL_DRIVER }];
  },
  (lacks) => lacks.every((lack) => lack === NO_NCCL),
);

export const lacks: ProviderRunner['lacks'] = async (node, capability) => {
  if (node.settings.workloads.device === 'cpu')
    return [{ what: 'workloads.device is cpu', fix: "Set it to cuda in the agent's settings." }];
  return lacksForLoad(node, async () => {
    if (node.gpus.some(({ computeCapability = Infinity }) => computeCapability < BASE_TARGET.capability))
      return [{ what: 'our kernels need an A100 or a later GPU', fix: 'Use another provider.' }];
    return (await probe(node)).filter((lack) => lack !== NO_NCCL || capability === 'reduce');
  });
};

const onDriver: typeof runWorkload = (context, workload) => runWorkload(context, { ...workload, onDriver: true });

export const { burn, copy, sweep, pulse, battery } = ownLoads(onDriver);

export const exchange: Loads['exchange'] = (context, { repeats }) =>
  runCollective(onDriver, context, { operation: 'exchange', bytes: FULL_RATE_BYTES, repeats });

export const reduce: Loads['reduce'] = async (context, { repeats }) => {
  const runs: CollectiveRun[] = [];
  for (const operation of COLLECTIVES) {
    const run = await runCollective(onDriver, context, { operation, bytes: FULL_RATE_BYTES, repeats });
    if (run) runs.push({ operation, ...run });
  }
  return runs;
};
