import { posix } from 'node:path';
import type { Lacks, NodeContext } from '../../../agent/checks/check-runner.js';
import { findTool, missingTools } from '../../../agent/checks/find-tool.js';
import type { ProcessOutcome } from '../../../agent/host/processes.js';
import type { AgentSettings } from '../../../agent/settings/agent-settings.js';
import type { ProbeContext, WatchPaths } from '../cached-lacks.js';
import { cachedLacks, libraryPaths } from '../cached-lacks.js';
import { lacksForLoad } from '../needs.js';
import type { WorkloadRecord } from '../tools/workload.js';
import { readRecord } from '../tools/workload.js';
import { digestSource, runBriefly } from './workload-command.js';

const PROBE_DEADLINE_MS = 60_000;
const MIN_PYTORCH = { major: 2, minor: 6 };

/** PyPI's own build is for CUDA 13, which drivers before 580 cannot run. */
function installAdvice(driverCuda?: string): string {
  const [major = 13, minor = 0] = driverCuda?.split('.').map(Number) ?? [];
  const build = major < 12 ? 'cu118' : minor < 8 ? 'cu126' : 'cu128';
  const index = major < 13 ? ` --index-url https://download.pytorch.org/whl/${build}` : '';
  return `Install PyTorch 2.6 or later with CUDA (pip install torch${index}), or set workloads.python or workloads.container in the agent's settings.`;
}

export function lastPythonError({ stderr }: ProcessOutcome): string {
  const lines = stderr.split('\n').filter((line) => /\w/.test(line));
  // torchrun ends with a long summary, in which only the signal says anything.
  const cause = lines.findLast((line) => /Signal \d+ \(SIG|^\S*(Error|Exception): \S/.test(line));
  return (cause ?? lines.at(-1) ?? 'it printed no reason').trim().slice(0, 300);
}

function faultOf(
  outcome: ProcessOutcome,
  record: WorkloadRecord | undefined,
  { python, image, device }: AgentSettings['workloads'],
): string | undefined {
  const where = image ? `${python} in ${image}` : python;
  if (outcome.ending === 'timed-out') return `${where} gave no answer within ${PROBE_DEADLINE_MS / 1000} s`;
  if (record?.type !== 'probe')
    return `${where} cannot run the workloads: ${record?.type === 'error' ? record.message : lastPythonError(outcome)}`;
  if (!record.torch) return `${where} has no PyTorch`;
  const [major = 0, minor = 0] = record.torch.split('.').map((part) => Number.parseInt(part, 10));
  if ((major - MIN_PYTORCH.major || minor - MIN_PYTORCH.minor) < 0)
    return `${where} has PyTorch ${record.torch}, which is too old`;
  if (device !== 'cuda') return undefined;
  if (!record.cuda) return `${where} has PyTorch ${record.torch} without CUDA`;
  // A driver runs every minor version of its own major one.
  if (Number.parseInt(record.cuda, 10) > Number.parseInt(record.driverCuda ?? '', 10))
    return `${where} has PyTorch ${record.torch} for CUDA ${record.cuda}, and the driver runs only CUDA ${record.driverCuda}`;
  return undefined;
}

async function probe(node: ProbeContext, watch: WatchPaths): Promise<Lacks> {
  const { workloads } = node.settings;
  const [runtime] = workloads.container;
  const absent = await missingTools(node, { [runtime ?? workloads.python]: installAdvice() });
  if (absent.length > 0) return absent;
  if (runtime && !digestSource(workloads))
    return [
      { what: `the digest of ${workloads.image} is not known`, fix: 'Give workloads.image as NAME@sha256:DIGEST.' },
    ];
  // A probe through srun would queue a job.
  if (runtime && posix.basename(runtime) === 'srun') return [];

  const outcome = await runBriefly(node, ['probe'], { deadlineMs: PROBE_DEADLINE_MS });
  const record = outcome.stdout
    .split('\n')
    .map(readRecord)
    .find((each) => typeof each === 'object');
  const what = faultOf(outcome, record, workloads);
  if (!what) return [];
  if (!runtime && record?.type === 'probe' && record.paths) {
    const python = await findTool(node, workloads.python);
    watch([...record.paths, ...(python ? [posix.dirname(python)] : []), ...libraryPaths(node)]);
  }
  const driverCuda = (record?.type === 'probe' && record.driverCuda) || undefined;
  return [{ what, fix: installAdvice(driverCuda) }];
}

/** Checks PyTorch alone, and not the GPUs. It reads the version without importing it, and caches the answer. */
export const pyTorchLacks = cachedLacks(probe);

/** What keeps this node from running a workload. */
export function workloadLacks(node: NodeContext): Promise<Lacks> {
  const lacksPyTorch = (): Promise<Lacks> => pyTorchLacks(node);
  return node.settings.workloads.device === 'cuda' ? lacksForLoad(node, lacksPyTorch) : lacksPyTorch();
}
