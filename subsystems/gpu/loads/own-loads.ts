import { z } from 'zod';
import type { CheckContext } from '../../../agent/checks/check-runner.js';
import { listNames } from '../../../shared/analysis/sentences.js';
import { sum, unique } from '../../../shared/collections.js';
import { gpuPairSubject, nodeSubject, partSubject, type Subject } from '../../../shared/model/subject.js';
import { MIB } from '../../../shared/units.js';
import { type Device, devicesOf } from '../needs.js';
import { showsGpuFault } from '../tools/cuda-errors.js';
import type { runWorkload, WorkloadRun } from '../workloads/run-workload.js';
import type { WorkloadCall } from '../workloads/workload-command.js';
import type { Capability, Collective, Loads } from './provider.js';

type Run = typeof runWorkload;
type OwnLoad<Name extends Capability> = (start: Run, ...call: Parameters<Loads[Name]>) => ReturnType<Loads[Name]>;

const START_UP_MS = 300_000;
export const CPU_BYTES = MIB;

const count = z.int().min(0);
const rates = z.array(z.number().positive()).min(1);

/** The worker opened its device and then stalled. This shows a GPU fault only where workers run independently. */
function hasHung({ started, failure }: WorkloadRun<unknown>['workers'][number]): boolean {
  return started !== undefined && failure?.kind === 'stalled';
}

function hasFaulted({ failure }: WorkloadRun<unknown>['workers'][number]): boolean {
  return showsGpuFault(failure?.message ?? '');
}

function reportHung({ report }: CheckContext<unknown>, { workers, conditions }: WorkloadRun<unknown>): void {
  for (const { subject, failure } of workers.filter((worker) => hasHung(worker) || hasFaulted(worker))) {
    const note = failure?.kind === 'stalled' ? `It made ${failure.message}.` : `${failure?.message}.`;
    report.measure({ metric: 'workload_device_hung', subject, value: 1, conditions, note });
  }
}

const sms = z.array(count).default([]);

function describeSms(results: { sms: number[] }[]): string | undefined {
  const outvoted = unique(results.flatMap((result) => result.sms)).map((sm) => `SM ${sm}`);
  return outvoted.length > 0 ? `${listNames(outvoted)} disagreed with the GPU's other SMs.` : undefined;
}

const MIN_REPORTS = 10;
const MAX_REPORTS = 2000;
const USUAL_INTERVAL_SECONDS = 60;

const burn: OwnLoad<'burn'> = async (start, context, { seconds }) => {
  const interval = Math.max(Math.min(USUAL_INTERVAL_SECONDS, seconds / MIN_REPORTS), seconds / MAX_REPORTS);
  const { conditions, complete, workers } = await start(context, {
    program: 'burn',
    args: { seconds, 'interval-seconds': interval },
    result: z.object({ flops: z.number().positive(), wrong: count, sms }),
    deadlineMs: START_UP_MS + seconds * 1000,
  });
  const devices = workers.map((worker) => ({
    subject: worker.subject,
    flops: worker.results.map(({ flops }) => flops),
    wrongResults: sum(worker.results.map(({ wrong }) => wrong)),
    wrongNote: describeSms(worker.results),
    died: hasHung(worker) || hasFaulted(worker) || (worker.results.length > 0 && worker.failure?.kind === 'failed'),
    note: worker.failure?.message,
  }));
  return { conditions: { ...conditions, parameters: 'bf16' }, complete, devices };
};

/** These sizes are far larger than any cache, and keep the overhead of a launch under 1%. */
const COPY_BYTES = { hbm: 2048 * MIB, 'host-to-device': 256 * MIB, pair: 1024 * MIB };

function pairSubject(nodeId: string, from: Device, to: Device): Subject {
  if (from.gpu && to.gpu) return gpuPairSubject(from.gpu, to.gpu);
  return partSubject('component', nodeId, `${from.name} → ${to.name}`);
}

const copy: OwnLoad<'copy'> = async (start, context, { kind, repeats, seconds = 0 }) => {
  if (kind === 'pair' && devicesOf(context).length < 2) {
    context.report.incomplete('unsupported', 'a copy between GPUs needs two or more');
    return { conditions: {}, devices: [] };
  }
  const gpus = devicesOf(context).flatMap(({ gpu }) => gpu ?? []);
  const bytes = gpus.length > 0 ? COPY_BYTES[kind] : CPU_BYTES;
  const { conditions, workers } = await start(context, {
    program: 'copy_bandwidth',
    args: { kind, bytes, repeats, seconds, 'pci-addresses': gpus.map((gpu) => gpu.pciAddress).join(',') },
    result: z.object({ target: count, rates }),
    // Without NVLink, a repeat takes about half a second a pair.
    deadlineMs: START_UP_MS + (seconds + gpus.length ** 2 * repeats) * 1000,
  });
  const note = workers.find(hasFaulted)?.failure?.message;
  const subject = nodeSubject(context.nodeId);
  if (note) context.report.measure({ metric: 'gpu_copy_crashed', subject, value: 1, conditions, note: `${note}.` });
  const devices = workers.flatMap((worker) =>
    worker.results.flatMap(({ target, rates: bytesPerSecond }) => {
      const receiver = workers[target];
      if (!receiver) return [];
      const subject = kind === 'pair' ? pairSubject(context.nodeId, worker, receiver) : worker.subject;
      return { subject, bytesPerSecond };
    }),
  );
  return { conditions: { ...conditions, parameters: `${bytes / MIB} MiB` }, devices };
};

const MISMATCHES_IN_A_NOTE = 3;

const word = z.string().regex(/^[0-9a-f]{16}$/);
const mismatchSchema = z.object({
  kind: z.literal('mismatch'),
  pattern: z.string(),
  offset: count,
  expected: word,
  found: word,
});
const sweepResult = z.discriminatedUnion('kind', [
  mismatchSchema,
  z.object({ kind: z.literal('swept'), bytes: count, total: count, passes: count.min(1), mismatches: count }),
]);

function describeMismatch({ pattern, offset, expected, found }: z.output<typeof mismatchSchema>): string {
  return `At byte 0x${offset.toString(16)} of the sweep, the ${pattern} pattern wrote ${expected} and read ${found}.`;
}

const sweep: OwnLoad<'sweep'> = async (start, context, { seconds, holdSeconds, deadlineMs }) => {
  const args = { seconds, 'hold-seconds': holdSeconds };
  const run = await start(context, { program: 'memory_sweep', args, result: sweepResult, deadlineMs });
  reportHung(context, run);
  const devices = run.workers.map(({ subject, results }) => {
    const listed = results.filter((each) => each.kind === 'mismatch');
    const swept = results.find((each) => each.kind === 'swept');
    const note = listed.slice(0, MISMATCHES_IN_A_NOTE).map(describeMismatch).join(' ') || undefined;
    return { subject, mismatches: Math.max(swept?.mismatches ?? 0, listed.length), note, swept };
  });
  return { conditions: run.conditions, devices };
};

const pulse: OwnLoad<'pulse'> = async (start, context, { startMs, periods, cycles, deadlineMs }) => {
  const run = await start(context, {
    program: 'pulse',
    args: { 'start-at': startMs / 1000, periods: periods.join(','), cycles: cycles.join(',') },
    result: z.object({ period: z.number(), cycles: count.min(1), inStep: count, wrong: count, sms }),
    deadlineMs,
  });
  reportHung(context, run);
  const devices = run.workers.map(({ subject, results, finished }) => ({
    subject,
    finished,
    wrongResults: sum(results.map(({ wrong }) => wrong)),
    wrongNote: describeSms(results),
    inStep: results.map((each) => each.inStep / each.cycles),
  }));
  return { conditions: run.conditions, devices };
};

const batteryCase = z.object({
  stack: z.string(),
  operator: z.string(),
  format: z.string(),
  scale: z.int(),
  digests: z.array(word).min(1),
  dissentingSms: z.array(z.array(count)).optional(),
});
/** The time allowed for one repeat, which is enough for a GPU that is slow in FP64. */
const BATTERY_REPEAT_MS = 10_000;

const battery: OwnLoad<'battery'> = async (start, context, { seed, repeats }) => {
  const run = await start(context, {
    program: 'battery',
    args: { seed, repeats },
    result: batteryCase,
    deadlineMs: START_UP_MS + repeats * BATTERY_REPEAT_MS,
  });
  reportHung(context, run);
  const stacks = unique(run.workers.flatMap(({ results }) => results.map(({ stack }) => stack))).sort();
  const driver = context.driverVersion ? [`driver ${context.driverVersion}`] : [];
  const devices = run.workers.map(({ subject, results, finished }) => ({ subject, cases: results, finished }));
  return { conditions: run.conditions, stack: [...stacks, ...driver].join(', '), devices };
};

/** Our PyTorch programs and those that need only the driver take the same flags, and print the same records. */
export function ownLoads(start: Run): Pick<Loads, 'burn' | 'copy' | 'sweep' | 'pulse' | 'battery'> {
  return {
    burn: burn.bind(null, start),
    copy: copy.bind(null, start),
    sweep: sweep.bind(null, start),
    pulse: pulse.bind(null, start),
    battery: battery.bind(null, start),
  };
}

const collectiveResult = z.object({ ranks: z.int().min(2), bytes: z.int().positive(), rates, wrong: count });

/** A run that breaks off gives no rates. It gives nothing at all, unless it had found wrong values. */
export async function runCollective(
  start: Run,
  context: CheckContext<unknown>,
  args: { operation: Collective | 'exchange'; bytes: number; repeats: number },
  launch?: Pick<WorkloadCall, 'env' | 'rendezvous'>,
): ReturnType<Loads['exchange']> {
  const deadlineMs = 420_000 + args.repeats * 10_000;
  const run = await start(context, { program: 'collective', args, result: collectiveResult, deadlineMs, ...launch });
  // Every rank reports the same totals.
  const [found] = run.workers.flatMap(({ results }) => results);
  if (!found || (!run.complete && found.wrong === 0)) return undefined;
  const parameters = `${args.operation} ${Math.round(found.bytes / MIB)} MiB ${found.ranks} ranks`;
  const busBytesPerSecond = run.complete ? found.rates : [];
  return { conditions: { ...run.conditions, parameters }, busBytesPerSecond, wrongValues: found.wrong };
}
