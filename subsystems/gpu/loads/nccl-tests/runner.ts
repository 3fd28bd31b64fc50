import type { CheckContext } from '../../../../agent/checks/check-runner.js';
import { missingTools } from '../../../../agent/checks/find-tool.js';
import { runOnLeader } from '../../../../agent/checks/group.js';
import { combinedOutput, type ProcessOutcome } from '../../../../agent/host/processes.js';
import { launchCommand, launcherLacks } from '../../../../agent/launcher.js';
import { gpuModelOf } from '../../../../shared/catalogue.js';
import { formatValue } from '../../../../shared/format.js';
import type { Labels } from '../../../../shared/model/measurement.js';
import { nodeSubject } from '../../../../shared/model/subject.js';
import { lastLine } from '../../../../shared/parsing/clean-output.js';
import { cudaEnvironment, lacksGpu } from '../../needs.js';
import {
  hasNvls,
  INSTALL_NCCL_TESTS,
  messageBytes,
  NCCL_LOG_SET_UP,
  type NcclOptions,
  ncclCommand,
  ncclPrograms,
  ncclSweepCommand,
  ncclTestsFormat,
} from '../../tools/nccl-tests.js';
import { COLLECTIVES, type Collective, type CollectiveRun, type Loads, type ProviderRunner } from '../provider.js';
import { ncclTests, WITHOUT_NVLS } from './provider.js';

const START_UP_MS = 120_000;
/** The time allowed for one repeat, which is enough for GPUs that have only PCIe between them. */
const REPEAT_MS = 40_000;
const GROUP_START_UP_MS = 300_000;
const GROUP_REPEAT_MS = 30_000;
const NVLS_MODELS = ['h100-sxm', 'h200-sxm', 'b200', 'b300'];

type Context = CheckContext<unknown>;

export const lacks: ProviderRunner['lacks'] = async (node, capability) => {
  const absent = await missingTools(
    node,
    Object.fromEntries(ncclTests.tools.map((tool) => [tool, INSTALL_NCCL_TESTS])),
  );
  if (capability === 'reduce') return [...(await lacksGpu(node)), ...absent];
  if (absent.length > 0) return [{ what: 'nccl-tests is not installed', fix: INSTALL_NCCL_TESTS }];
  return [...(await launcherLacks(node)), ...(await lacksGpu(node))];
};

function readNcclRun(
  operation: Collective,
  outcome: ProcessOutcome,
  wanted: { ranks: number; bytes: number },
): CollectiveRun {
  const { status, measurements, problems, wrongValues, toolVersion } = ncclTestsFormat.parse(combinedOutput(outcome));
  const parameters = `${formatValue(wanted.bytes, 'bytes')} ${wanted.ranks} ranks`;
  const run = {
    operation,
    conditions: { tool: ncclTests.name, toolVersion, parameters },
    busBytesPerSecond: [],
    wrongValues,
  };
  const ranks = measurements.find(({ metric }) => metric === 'nccl_ranks')?.value;
  const program = ncclPrograms[operation];
  if (status === 'fault' && !wrongValues) return { ...run, failure: `${program}: ${problems[0]}` };
  if (ranks !== undefined && ranks !== wanted.ranks) {
    return {
      ...run,
      problem: `${program} ran ${ranks} ranks, not ${wanted.ranks}. Across nodes it needs a build with MPI=1, and launcher.args to match (--mpi=pmix).`,
    };
  }
  if (status === 'incomplete' || (status === 'ok' && outcome.exitCode !== 0)) {
    return {
      ...run,
      problem: `${program}: ${ranks === undefined || status === 'ok' ? lastLine(outcome) : problems[0]}`,
    };
  }
  // All-to-all is not defined in place.
  const rates = measurements.filter(({ labels }) => labels.placement === 'out-of-place');
  return { ...run, busBytesPerSecond: rates.map(({ value }) => value) };
}

function modelOf({ gpus: [first] }: Context): string {
  return first ? gpuModelOf(first) : '';
}

function optionsOf({ gpus }: Context): Omit<NcclOptions, 'repeats'> {
  return { bytes: messageBytes(gpus), gpusPerProcess: gpus.length, env: cudaEnvironment(gpus) };
}

/** Without NVLink SHARP a healthy board reduces by a ring, a quarter slower, and is held to the ring's floor. */
function reportNvls(context: Context, log: string): Labels | undefined {
  const isOn = hasNvls(log);
  if (isOn === undefined) return undefined;
  const subject = nodeSubject(context.nodeId);
  context.report.fact({ name: 'nccl_nvls', subject, value: isOn ? 'on' : 'off', cohort: modelOf(context) });
  return isOn ? undefined : WITHOUT_NVLS;
}

/** Records the all-reduce rate by message size, which no rule judges. It returns a run only if that shows a fault. */
async function sweepSizes(context: Context): Promise<CollectiveRun[]> {
  const [operation, options] = ['all-reduce' as const, optionsOf(context)];
  const outcome = await context.run(ncclSweepCommand(operation, options), { deadlineMs: START_UP_MS + REPEAT_MS });
  const { status, problems, measurements, wrongValues, toolVersion } = ncclTestsFormat.parse(combinedOutput(outcome));
  if (status !== 'ok') context.report.problem('The all-reduce by message size did not finish.');
  const conditions = {
    tool: ncclTests.name,
    toolVersion,
    model: modelOf(context),
    parameters: `${context.gpus.length} ranks`,
  };
  for (const { labels, value } of measurements.filter((one) => one.labels.placement === 'out-of-place')) {
    context.report.measure({
      metric: 'nccl_sweep_bus_bytes_per_second',
      subject: nodeSubject(context.nodeId),
      labels: { operation, bytes: labels.bytes ?? '' },
      value,
      conditions,
    });
  }
  const fault = wrongValues ? { wrongValues } : { failure: problems[0] };
  return status === 'fault' ? [{ operation, conditions, busBytesPerSecond: [], ...fault }] : [];
}

export const reduce: Loads['reduce'] = async (context, { repeats, sweep }) => {
  const options = optionsOf(context);
  const runs: CollectiveRun[] = [];
  for (const operation of COLLECTIVES) {
    const mayUseNvls = operation === 'all-reduce' && context.gpus.length > 4 && NVLS_MODELS.includes(modelOf(context));
    const env = { ...options.env, ...(mayUseNvls && NCCL_LOG_SET_UP) };
    const command = ncclCommand(operation, { ...options, repeats, env });
    const outcome = await context.run(command, { deadlineMs: START_UP_MS + repeats * REPEAT_MS });
    const run = readNcclRun(operation, outcome, { ranks: context.gpus.length, bytes: options.bytes });
    runs.push({ ...run, labels: mayUseNvls ? reportNvls(context, outcome.stdout) : undefined });
    if (outcome.ending === 'timed-out') return runs;
  }
  const isSound = runs.every(({ problem, failure, wrongValues }) => !problem && !failure && !wrongValues);
  return sweep && isSound ? [...runs, ...(await sweepSizes(context))] : runs;
};

/** Launches one collective on all of the step's members, with a rank for each of `gpus` GPUs on each. */
export async function launchCollective(
  context: Context,
  operation: Collective,
  { gpus, deadlineMs, ...options }: Omit<NcclOptions, 'gpusPerProcess'> & { gpus: number; deadlineMs: number },
): Promise<CollectiveRun> {
  const { members } = context.step;
  const command = ncclCommand(operation, { ...options, gpusPerProcess: 1 });
  const job = { members, ranksPerNode: gpus, gpusPerNode: gpus, deadlineMs, command };
  const outcome = await context.run(await launchCommand(context, job), { deadlineMs });
  return readNcclRun(operation, outcome, { ranks: members.length * gpus, bytes: options.bytes });
}

/** The first member launches each job on all of them, and shares what it measured. */
export const reduceGroup: Loads['reduceGroup'] = async (context, { repeats, gpus, bytes, envOf }) => {
  const deadlineMs = GROUP_START_UP_MS + repeats * GROUP_REPEAT_MS;
  const launchEach = async (): Promise<CollectiveRun[]> => {
    const runs: CollectiveRun[] = [];
    for (const operation of COLLECTIVES) {
      runs.push(
        await launchCollective(context, operation, { gpus, bytes, repeats, env: envOf(operation), deadlineMs }),
      );
      if (runs.some(({ problem }) => problem)) break;
    }
    return runs;
  };
  return (await runOnLeader(context, launchEach)) ?? [];
};
