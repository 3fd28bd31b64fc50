import type { z } from 'zod';
import type { CheckContext } from '../../../agent/checks/check-runner.js';
import type { ProcessOutcome } from '../../../agent/host/processes.js';
import type { Conditions } from '../../../shared/model/measurement.js';
import type { ResultStatus } from '../../../shared/model/result.js';
import { nodeSubject } from '../../../shared/model/subject.js';
import type { Cancel } from '../../../shared/time/clock.js';
import { type Device, devicesOf } from '../needs.js';
import {
  readRecord,
  readWorkloadOutput,
  type WorkerOutput,
  type WorkloadFailure,
  type WorkloadOutput,
} from '../tools/workload.js';
import { takeLease } from './lease.js';
import { DRIVER_TOOL, WORKLOAD_TOOL } from './rules.js';
import { pinImage, usesScheduler, type WorkloadCall, workloadCommand } from './workload-command.js';
import { lastPythonError } from './workload-lacks.js';

interface Explanation {
  status: Exclude<ResultStatus, 'completed'>;
  problem: string;
}

const WRONG_VALUES = 'It cannot go on with wrong values.';

/**
 * The first kind that occurs explains the run. Causes come before effects, since one rank's failure stalls the others.
 */
const causes: Record<WorkloadFailure['kind'], { status: Explanation['status']; what: string; fix: string }> = {
  'wrong-copy': { status: 'cut-short', what: 'copied data wrongly', fix: WRONG_VALUES },
  'wrong-loss': { status: 'cut-short', what: 'computed wrongly', fix: WRONG_VALUES },
  diverged: { status: 'cut-short', what: 'diverged', fix: WRONG_VALUES },
  'no-pytorch': {
    status: 'tool-missing',
    what: 'could not import PyTorch',
    fix: 'Repair the installation that workloads.python names.',
  },
  'no-lease': {
    status: 'tool-missing',
    what: 'could not see its lease',
    fix: 'Mount {lease} at the same path in workloads.container.',
  },
  'out-of-memory': {
    status: 'cut-short',
    what: 'ran out of memory',
    fix: 'End whatever else holds the memory, or choose smaller sizes in the plan.',
  },
  'disk-full': {
    status: 'cut-short',
    what: 'found its folder full',
    fix: 'Free some space, or choose a smaller model in the plan.',
  },
  'not-shared': {
    status: 'cut-short',
    what: 'found its folder not shared',
    fix: 'Mount workloads.checkpointDir at the same path on every node, and in the container.',
  },
  unsupported: { status: 'cut-short', what: 'cannot test the whole GPU', fix: 'Stop MPS if it runs, or use PyTorch.' },
  stalled: {
    status: 'timed-out',
    what: 'hung',
    fix: 'A rank that is silent or behind is the likely cause, and the others waited for it.',
  },
  failed: { status: 'cut-short', what: 'failed', fix: 'The raw output has the whole trace.' },
};

function labelsOf(devices: Device[]): string {
  return devices.map(({ subject }) => subject.label).join(', ');
}

/** Says why a run is incomplete. Returns `undefined` for a complete one. */
function explainFailure(run: {
  program: string;
  devices: Device[];
  output: WorkloadOutput<unknown>;
  outcome: ProcessOutcome;
}): Explanation | undefined {
  const { program, devices, output, outcome } = run;
  const name = `the ${program} workload`;
  const unfinished = devices.filter((_, rank) => !output.workers[rank]?.finished);
  if (outcome.ending === 'cancelled') return { status: 'cancelled', problem: `${name} was ended with its step` };
  for (const [kind, { status, what, fix }] of Object.entries(causes)) {
    const failures = output.failures.filter((failure) => failure.kind === kind);
    if (!failures[0]) continue;
    const affected = devices.filter((_, rank) => failures.some((failure) => failure.rank === rank));
    const silent =
      kind === 'stalled' && affected.length > 0 ? unfinished.filter((each) => !affected.includes(each)) : [];
    const where = affected.length > 0 ? ` on ${labelsOf(affected)}` : '';
    const suspects = silent.length > 0 ? ` ${labelsOf(silent)} said nothing.` : '';
    return { status, problem: `${name} ${what}${where} (${failures[0].message}).${suspects} ${fix}` };
  }
  if (outcome.ending === 'not-started')
    return { status: 'tool-missing', problem: `${name}: ${lastPythonError(outcome)}` };
  const where = unfinished.length > 0 ? ` on ${labelsOf(unfinished)}` : '';
  if (outcome.ending === 'timed-out') return { status: 'timed-out', problem: `${name} did not end in time${where}` };
  if (outcome.exitCode !== 0 || unfinished.length > 0 || devices.length === 0)
    return {
      status: 'cut-short',
      problem: `${name} ended early${where}: ${output.damage ?? lastPythonError(outcome)}`,
    };
  const damage = outcome.truncated ? 'it printed more than is kept' : output.damage;
  return damage ? { status: 'cut-short', problem: `${name}: ${damage}` } : undefined;
}

/** The job is killed this long after one rank fails, because torchrun would wait for other nodes and for stuck ranks. */
const AFTER_FAILURE_MS = 5000;
/** A job with a lease gets this long to end itself, because srun frees its allocation only if it sees its task end. */
const AFTER_REVOKING_MS = 20_000;

export interface Workload<Result> extends WorkloadCall {
  /** The schema of the program's `result` records. */
  result: z.ZodType<Result>;
  /** Called once every worker has printed the phase of that name. */
  onPhase?(name: string): void;
  onLine?(line: string): void;
}

export interface WorkloadRun<Result> {
  /** Every worker finished, the program exited with 0, and all of its output was read. */
  complete: boolean;
  conditions: Conditions;
  /** Each worker has whatever it reported, even if it did not finish. */
  workers: (Device & WorkerOutput<Result> & { failure?: WorkloadFailure })[];
}

export interface RunningWorkload<Result> {
  /** Unless it was given up, a run that is not complete has made the step incomplete, with the reason. */
  finished: Promise<WorkloadRun<Result>>;
  /** After this call nothing is reported about the run, however it ends. */
  giveUp(): void;
  /** Every rank on this node gets SIGKILL. */
  kill(): void;
}

/** A run that stops at a wrong value is incomplete, but the wrong value is a fault and is reported. */
function reportWrongValues(
  { report, nodeId }: CheckContext<unknown>,
  { workers, conditions }: WorkloadRun<unknown>,
): void {
  const failedWith = (kind: string) => workers.filter(({ failure }) => failure?.kind === kind);
  for (const { subject, failure } of failedWith('wrong-loss'))
    report.measure({ metric: 'training_loss_not_finite', subject, value: 1, conditions, note: `${failure?.message}.` });
  // Neither says which GPU erred: a copy has two ends, and every rank takes in the others' gradients.
  for (const [kind, metric] of [
    ['wrong-copy', 'gpu_copy_faulty'],
    ['diverged', 'training_job_diverged'],
  ] as const) {
    const [first] = failedWith(kind);
    if (first)
      report.measure({
        metric,
        subject: nodeSubject(nodeId),
        value: 1,
        conditions,
        note: `${first.failure?.message}.`,
      });
  }
}

export async function startWorkload<Result>(
  context: CheckContext<unknown>,
  workload: Workload<Result>,
): Promise<RunningWorkload<Result>> {
  const { report, clock, settings } = context;
  const devices = devicesOf(context);
  const subject = nodeSubject(context.nodeId);
  const contained = !workload.onDriver && settings.workloads.container.length > 0;
  const image = contained ? await pinImage(context) : undefined;
  if (contained && !image) {
    report.incomplete('tool-missing', `${settings.workloads.image} is not on this node: pull or copy it first`);
    const workers = devices.map((device) => ({ ...device, results: [], finished: false }));
    const nothing = (): void => undefined;
    return { finished: Promise.resolve({ complete: false, conditions: {}, workers }), giveUp: nothing, kill: nothing };
  }

  const needsLease = contained || (workload.scheduled && usesScheduler(context));
  const lease = needsLease ? await takeLease(context, context.signal) : undefined;
  const timers: Cancel[] = [];
  let ended = false;
  const kill = (): void => {
    if (ended) return;
    void lease?.revoke();
    if (lease) timers.push(clock.after(AFTER_REVOKING_MS, () => process.kill('SIGKILL')));
    else process.kill('SIGKILL');
  };
  const arrivals = new Map<string, number>();
  const onLine = (line: string): void => {
    workload.onLine?.(line);
    // Results are most of the lines, and are read at the end.
    const record = line.includes('"type":"result"') ? undefined : readRecord(line);
    if (typeof record !== 'object') return;
    if (record.type === 'error' && workload.rendezvous) timers.push(clock.after(AFTER_FAILURE_MS, kill));
    if (record.type !== 'phase') return;
    arrivals.set(record.name, (arrivals.get(record.name) ?? 0) + 1);
    if (arrivals.get(record.name) === devices.length) workload.onPhase?.(record.name);
  };
  const command = await workloadCommand(context, workload, { lease, image: image?.reference });
  const process = context.start(command, { deadlineMs: workload.deadlineMs, onLine });

  let givenUp = false;
  const finished = process.outcome.then(async (outcome): Promise<WorkloadRun<Result>> => {
    ended = true;
    for (const cancel of timers) cancel();
    await lease?.revoke();
    const output = readWorkloadOutput(outcome.stdout, devices.length, workload.result);
    const explanation = explainFailure({ program: workload.program, devices, output, outcome });
    if (!givenUp && explanation) report.incomplete(explanation.status, explanation.problem);

    // The device is the one that the program reported, which may differ from the one that was asked for.
    const starts = output.workers.flatMap(({ started }) => started ?? []);
    const start = starts.find(({ device }) => device === 'cpu') ?? starts[0];
    if (start && !givenUp) {
      report.fact({ name: 'workload_device', subject, value: start.device });
      if (start.nccl && workload.rendezvous) report.fact({ name: 'workload_nccl_version', subject, value: start.nccl });
      if (image) report.fact({ name: 'workload_image', subject, value: image.digest, note: settings.workloads.image });
    }
    const tool = workload.onDriver ? DRIVER_TOOL : WORKLOAD_TOOL;
    const run = {
      complete: !explanation,
      conditions: { tool: start?.device === 'cpu' ? `${tool}-cpu` : tool, toolVersion: start?.version },
      workers: devices.map((device, rank) => ({
        ...device,
        ...(output.workers[rank] ?? { results: [], finished: false }),
        failure: output.failures.find((failure) => failure.rank === rank),
      })),
    };
    if (!givenUp) reportWrongValues(context, run);
    return run;
  });
  const giveUp = (): void => {
    givenUp = true;
  };
  return { finished, giveUp, kill };
}

/** Runs one of our programs on every device of the node. */
export async function runWorkload<Result>(
  context: CheckContext<unknown>,
  workload: Workload<Result>,
): Promise<WorkloadRun<Result>> {
  return (await startWorkload(context, workload)).finished;
}
