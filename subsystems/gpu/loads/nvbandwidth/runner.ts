import type { Lacks } from '../../../../agent/checks/check-runner.js';
import { missingTools, startTool } from '../../../../agent/checks/find-tool.js';
import type { ProcessOutcome } from '../../../../agent/host/processes.js';
import { combinedOutput } from '../../../../agent/host/processes.js';
import { groupBy } from '../../../../shared/collections.js';
import type { GpuInfo } from '../../../../shared/model/inventory.js';
import { gpuPairSubject, gpuSubject, nodeSubject, type Subject } from '../../../../shared/model/subject.js';
import type { Reading } from '../../../../shared/parsing/tool-format.js';
import type { ProbeContext } from '../../cached-lacks.js';
import { cachedLacks } from '../../cached-lacks.js';
import { cudaEnvironment } from '../../needs.js';
import {
  AFFINITY_REFUSED,
  type NvbandwidthTestcase,
  nvbandwidthCommand,
  nvbandwidthFormat,
  nvbandwidthVersion,
} from '../../tools/nvbandwidth.js';
import type { CopyKind, Loads, ProviderRunner } from '../provider.js';
import { nvbandwidth } from './provider.js';

const INSTALL = 'Build it from github.com/NVIDIA/nvbandwidth, and put it on PATH or under `tools` in the settings.';
const START_UP_MS = 90_000;
const LIST_MS = 5000;

const kinds: Record<CopyKind, { testcase: NvbandwidthTestcase; repeatDeadlineMs: number }> = {
  hbm: { testcase: 'device_local_copy', repeatDeadlineMs: 5000 },
  'host-to-device': { testcase: 'host_to_device_memcpy_ce', repeatDeadlineMs: 20_000 },
  pair: { testcase: 'device_to_device_memcpy_write_ce', repeatDeadlineMs: 60_000 },
};

/**
 * Asks for the list of tests, which does not start CUDA. Where the tool gives no version, callers report no lack, and
 * leave the real run to show what is wrong.
 */
export async function listNvbandwidth(node: ProbeContext): Promise<{ text: string; version?: [number, number] }> {
  const { stdout } = await startTool(node, { program: 'nvbandwidth', args: ['--list'] }, { deadlineMs: LIST_MS })
    .outcome;
  return { text: stdout, version: nvbandwidthVersion(stdout) };
}

function lacksVersion(minor: number, feature: string): (node: ProbeContext) => Promise<Lacks> {
  return cachedLacks(async (node) => {
    const { version } = await listNvbandwidth(node);
    if (!version || version[0] > 0 || version[1] >= minor) return [];
    return [{ what: `nvbandwidth ${version.join('.')} has no ${feature}, which came with 0.${minor}`, fix: INSTALL }];
  });
}

const lacksJson = lacksVersion(5, 'JSON output');
const lacksLocalCopy = lacksVersion(7, 'device_local_copy');

export const lacks: ProviderRunner['lacks'] = async (node, _, rate) => {
  const absent = await missingTools(node, { nvbandwidth: INSTALL });
  if (absent.length > 0) return absent;
  return rate === 'hbm' ? lacksLocalCopy(node) : lacksJson(node);
};

function subjectOf({ labels }: Reading, gpus: GpuInfo[]): Subject | undefined {
  const [gpu, source, target] = [labels.gpu, labels.source, labels.target].map((index) => gpus[Number(index)]);
  if (source && target) return gpuPairSubject(source, target);
  return gpu && gpuSubject(gpu);
}

export const copy: Loads['copy'] = async (context, { gpus, kind, repeats }) => {
  const { report } = context;
  const { testcase, repeatDeadlineMs } = kinds[kind];
  const run = (pinsCpus: boolean): Promise<ProcessOutcome> =>
    context.run(nvbandwidthCommand(testcase, repeats, cudaEnvironment(gpus), pinsCpus), {
      deadlineMs: START_UP_MS + repeats * repeatDeadlineMs,
    });
  let outcome = await run(true);
  if (AFFINITY_REFUSED.test(combinedOutput(outcome))) {
    report.note("nvbandwidth may not use the CPUs beside each GPU, so the host's memory may be on another NUMA node.");
    outcome = await run(false);
  }
  const output = nvbandwidthFormat.parse(combinedOutput(outcome));
  const conditions = { tool: nvbandwidth.name, toolVersion: output.toolVersion };
  const fault = { subject: nodeSubject(context.nodeId), value: 1, conditions };
  if (output.corrupted) report.measure({ metric: 'gpu_copy_faulty', ...fault });
  if (output.crashed) report.measure({ metric: 'gpu_copy_crashed', ...fault });
  if (outcome.ending !== 'timed-out' && (output.status !== 'ok' || outcome.exitCode !== 0)) {
    const why = output.problems.slice(0, 2).join('; ') || `it ended with status ${outcome.exitCode}`;
    report.incomplete('cut-short', `nvbandwidth: ${why}.`);
  } else if (outcome.ending === 'exited')
    for (const problem of output.problems.slice(0, 2)) report.problem(`${problem}.`);
  if ([...output.pciAddresses].some(([index, address]) => gpus[index]?.pciAddress !== address)) {
    report.incomplete(
      'unsupported',
      'nvbandwidth lists other GPUs than it was given: does a wrapper hide its environment?',
    );
    return { conditions, devices: [] };
  }
  const bySubject = groupBy(output.measurements, ({ labels }) => JSON.stringify(labels));
  const devices = [...bySubject.values()].flatMap((readings) => {
    const subject = readings[0] && subjectOf(readings[0], gpus);
    return subject ? [{ subject, bytesPerSecond: readings.map(({ value }) => value) }] : [];
  });
  return { conditions, devices };
};
