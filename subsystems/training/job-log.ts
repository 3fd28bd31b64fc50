// Reads a job's own output: the errors of CUDA, NCCL, PyTorch, torchrun and srun, and which rank ran where.

import { groupBy, unique } from '../../shared/collections.js';
import { compressHostList } from '../../shared/host-list.js';
import type { JobLog, LogError } from '../../shared/jobs/job-log.js';
import { detached } from '../../shared/parsing/clean-output.js';
import { CUDA_CRASH, CUDA_HARDWARE_ERROR } from '../gpu/tools/cuda-errors.js';
import { NCCL_SENDER, ncclLogFormat } from '../gpu/tools/nccl-log.js';

const MAX_LINE_LENGTH = 2048;
const MAX_QUOTED_LENGTH = 300;
const MAX_SENDERS = 200_000;
/** An exception that lies further than this before the job's first sign of dying was caught, and the job went on. */
const NEAR_LINES = 200;

/** After a requeue, this many lines without an error mean that the next run has begun. */
const RESTART_LINES = 50;

const MAY_MATTER =
  /NCCL|nccl|rror|xception|Interrupt|ERROR|CUDA|cuda|srun|slurmstepd|Watchdog|Traceback|Root Cause|exitcode|^.{0,80}(?:host|rank) +: |NET\/IB/;
/** PyTorch's own prefix has the global rank. The one of torchrun's --tee, `[default3]:`, has only the local one. */
const RANK = /\[rank(\d{1,7})\]:/;
/** The watchdog's rank is within its process group, and only that of the default group is the global one. A timeout is only counted, so any will do. */
const WATCHDOG_RANK = /\[PG (?:ID )?0 [^\]]{0,60}Rank (\d{1,7})\]|\[Rank (\d{1,7})\] Watchdog caught/;
/** srun --label */
const TASK = /^ {0,6}(\d{1,7}): /;
/** kubectl logs --prefix */
const POD = /^\[pod\/([\w.-]{1,253})\//;
const NCCL_RANK = / comm 0x\w+ rank (\d{1,7}) nranks (\d{1,7}) cudaDev \d+ (?:nvmlDev \d+ )?busId ([\da-f]{1,14}) /;
const SRUN_EXIT = /srun: error: ([\w.-]{1,253}): tasks? ([\d,-]{1,2048}): (.*)/;
const NODE_FAILURE = /srun: error: Node failure on ([\w.-]{1,253})/;
/** One field of torchrun's summary of a process that failed. */
const FAILURE_FIELD = /(?:^|[\s:])(host|rank|exitcode) +: (-?[\w.-]{1,253})(?: \(local_rank: (\d{1,3})\))?/;
const EXCEPTION =
  /(?:^|[\]):] ?|\dZ |ERROR )((?:[A-Za-z_]\w{0,60}\.){0,8}(?:[A-Z]\w{0,60})?(?:Error|Exception|Interrupt)(?::.*)?)$/;
/** A traceback quotes the program, whose text may name any error. */
const SOURCE_LINE = /(?:^|\s)(?:raise |except |File "|frame #\d|│)/;
const REQUEUED = /\*\*\* JOB \S+ ON \S+ CANCELLED AT \S+ DUE TO (?:JOB REQUEUE|NODE FAILURE|PREEMPTION)/;
const CHAINED = /During handling of the above exception|The above exception was the direct cause/;

/** The first pattern that a line matches gives its kind. */
const KINDS: [LogError['kind'], RegExp][] = [
  ['hardware', CUDA_HARDWARE_ERROR],
  [
    'program',
    /(?:CUDA|HIP) (?:error: |failure (?:\d+ )?')?out of memory|CUDA_ERROR_OUT_OF_MEMORY|STATUS_ALLOC_FAILED|device-side assert triggered|error: Detected \d+ oom[-_]kill|no kernel image is available|invalid (?:device ordinal|configuration argument)/i,
  ],
  ['gpu', CUDA_CRASH],
  [
    'gpu',
    /CUDA (?:driver |unknown )?error(?::| -)|Cuda failure|CU(?:BLAS|DNN)_STATUS_(?:EXECUTION_FAILED|INTERNAL_ERROR|NOT_INITIALIZED)|ncclUnhandledCudaError|No CUDA GPUs are available|Unable to determine the device handle|GPU is lost/,
  ],
  [
    'waiting',
    /Watchdog caught collective operation timeout|watchdog got stuck|dump signal|nccl(?:Remote|System|Internal)Error|NCCL error(?: in)?:|NCCL communicator was aborted|remote process exited|Connection (?:closed|reset) by (?:remote )?peer|Timed out waiting \d+ms|Read error |Failed to recv, got 0 bytes|failed to pass monitoredBarrier|\b(?:Dist(?:Backend|Network|Store)Error|Rendezvous\w{1,20}Error|SignalException|BrokenPipeError)\b/,
  ],
];
/** The surest sign of the first cause comes first. Kinds of one tier go by their order in the log. */
const TIERS: LogError['kind'][][] = [['hardware'], ['gpu', 'program'], ['node'], ['signal'], ['network']];

interface Sender {
  rank?: number;
  task?: string;
  host?: string;
}

type Found = LogError & Sender & { isMaybeCaught?: boolean };

/** NCCL prints the digits of `0000:9b:00.0` as one hexadecimal number. */
function addressOf(busId: string): string {
  return busId.padStart(9, '0').replace(/^(.+)(..)(..)(.)$/, '$1:$2:$3.$4');
}

/** Takes the lines of one job's files, one file after another. */
export class JobLogReader {
  /** Of each sender, the first error of each kind. */
  private readonly errors = new Map<string, Found>();
  private readonly ranks = new Map<number, Pick<LogError, 'host' | 'pciAddress' | 'localRank'>>();
  /** By the process that printed it. A rank also joins smaller communicators, where it has other numbers. */
  private readonly communicators = new Map<string, { host: string; rank: number; size: number; pciAddress: string }>();
  private readonly hostOfTask = new Map<string, string>();
  private readonly tasksOfRanks = new Map<number, string>();
  /** By file: its first line that shows the job dying, or else its last line. */
  private readonly endOf = new Map<string, { line: number; isDying: boolean }>();
  /** By file: the last line of a run that was cut off. Slurm may append the next run's output. */
  private readonly requeuedAt = new Map<string, number>();
  /** The summary that each torchrun is printing. srun mixes their lines, and tells them apart only with --label. */
  private readonly failures = new Map<string | undefined, Sender & { isRootCause?: boolean; localRank?: number }>();
  private hasTorchrun = false;

  /** Whether any line was one that a job prints. */
  get hasRead(): boolean {
    return this.errors.size + this.communicators.size > 0;
  }

  read(whole: string, file: string, line: number): void {
    if (!this.endOf.get(file)?.isDying) this.endOf.set(file, { line, isDying: false });
    const text = whole.slice(0, MAX_LINE_LENGTH).trimEnd();
    if (!MAY_MATTER.test(text) || this.errors.size + this.communicators.size > MAX_SENDERS) return;
    const [signature = '', ncclHost] = NCCL_SENDER.exec(text) ?? [];
    const process = signature.replace(/^[\s\]]|:\d+ \[$/g, '');
    const [, ownRank, size, busId] = NCCL_RANK.exec(text) ?? [];
    if (ncclHost && busId) {
      const known = {
        host: detached(ncclHost),
        rank: Number(ownRank),
        size: Number(size),
        pciAddress: addressOf(busId),
      };
      if (known.size > (this.communicators.get(process)?.size ?? 0)) this.communicators.set(detached(process), known);
    }
    if (text.includes('NCCL INFO') || SOURCE_LINE.test(text)) return;
    if (REQUEUED.test(text)) this.requeuedAt.set(file, line);
    const prefixed = RANK.exec(text)?.[1];
    const rank = prefixed ?? WATCHDOG_RANK.exec(text)?.slice(1).find(Boolean);
    const sender = {
      rank: rank === undefined ? this.communicators.get(process)?.rank : Number(rank),
      task: TASK.exec(text)?.[1],
      host: ncclHost ?? POD.exec(text)?.[1],
    };
    if (prefixed && sender.task) this.tasksOfRanks.set(Number(prefixed), sender.task);
    const add = (kind: LogError['kind'], message: string, more: Partial<Found> = {}): void => {
      const error = { ...sender, kind, message: message.trim().slice(0, MAX_QUOTED_LENGTH), file, line, ...more };
      const key = [kind, file, error.rank, error.task, error.host, more.isMaybeCaught].join('|');
      this.forgetEarlierRun(file, line);
      const end = this.endOf.get(file);
      // Among exceptions that may have been caught, only the last before the job's end can have ended it.
      if (!this.errors.has(key) || (more.isMaybeCaught && !end?.isDying)) this.errors.set(key, structuredClone(error));
      if (end && !more.isMaybeCaught && kind !== 'network') end.isDying = true;
    };
    if (this.readLauncher(text, add)) return;
    if (CHAINED.test(text))
      return void this.errors.delete(['program', file, sender.rank, sender.task, sender.host, !prefixed].join('|'));
    const event = /NCCL WARN |^NET\/IB/.test(text) ? ncclLogFormat.parse(text).events[0] : undefined;
    const exception = EXCEPTION.exec(text)?.[1];
    const [kind] = KINDS.find(([, pattern]) => pattern.test(text)) ?? [];
    const said = exception ?? text.replace(TASK, '').replace(/^.*?(?:\.cpp:\d+\] |NCCL WARN |\[rank\d+\]: ?)/, '');
    // A transfer also runs out of retries when the process at the other end has died.
    const isOfPeer = /\(status (?:12|20)\)$|port go down/.test(event?.message ?? '');
    if (event && kind !== 'hardware')
      add(isOfPeer ? 'network' : 'hardware', event.message, { port: event.labels.port });
    else if (kind) {
      // A search for the batch size that fits runs out of memory on purpose, and libraries complain of CUDA as they load.
      const isOftenCaught =
        kind === 'program' ? !text.includes('slurmstepd') : kind === 'gpu' && !CUDA_CRASH.test(text);
      add(kind, said, { isMaybeCaught: isOftenCaught && !prefixed });
    } else if (exception && !/ChildFailedError|CalledProcessError/.test(exception))
      // PyTorch puts the rank before each line of an exception that nothing caught.
      add('program', exception, { isMaybeCaught: !prefixed });
  }

  finish(): JobLog {
    const size = [...this.communicators.values()].reduce((most, one) => Math.max(most, one.size), 0);
    const world = [...this.communicators.values()].filter((one) => one.size === size);
    const isWhole = world.length === size && new Set(world.map(({ rank }) => rank)).size === size;
    // Where several communicators are equally large, none is the whole job, and their ranks are not the global ones.
    const hostsOfRanks = groupBy(world, ({ rank }) => rank);
    if ([...hostsOfRanks.values()].every((same) => unique(same.map(({ host }) => host)).length === 1))
      for (const { rank, host, pciAddress } of world) this.ranks.set(rank, { host, pciAddress });
    const areTasksRanks = this.areTasksRanks();
    const errors = [...this.errors.values()]
      .filter(
        ({ isMaybeCaught, file, line }) => !isMaybeCaught || (this.endOf.get(file)?.line ?? 0) - line < NEAR_LINES,
      )
      .sort((left, right) => (left.file === right.file ? left.line - right.line : 0))
      .map((error) => this.place(error, areTasksRanks));
    const first = (...kinds: LogError['kind'][]): LogError | undefined =>
      errors.find(({ kind }) => kinds.includes(kind));
    const waiting = errors.filter(({ kind }) => kind === 'waiting');
    const waitingRanks = new Set(waiting.flatMap(({ rank }) => rank ?? []));
    const isOwnExit = ({ kind, rank }: LogError): boolean =>
      kind === 'exit' && (rank === undefined ? waiting.length === 0 : !waitingRanks.has(rank));
    const firstCause =
      TIERS.map((kinds) => first(...kinds)).find(Boolean) ??
      errors.find(isOwnExit) ??
      (isWhole ? this.findSilent(waitingRanks, waiting[0]) : undefined) ??
      first('waiting', 'exit');
    const hosts = new Map<string, string[]>();
    for (const { host } of [...errors, ...this.ranks.values(), ...this.communicators.values()])
      if (host) hosts.set(host, []);
    for (const { host, pciAddress } of isWhole ? world : []) hosts.get(host)?.push(pciAddress);
    if (firstCause?.kind !== 'waiting') waitingRanks.delete(firstCause?.rank ?? -1);
    const faultyHosts = new Set(errors.flatMap(({ kind, host }) => (kind === 'hardware' && host) || [])).size;
    return { firstCause, waitingRanks: waitingRanks.size, faultyHosts, hosts };
  }

  private forgetEarlierRun(file: string, line: number): void {
    const lastLine = this.requeuedAt.get(file);
    if (lastLine === undefined) return;
    if (line - lastLine < RESTART_LINES) return void this.requeuedAt.set(file, line);
    this.requeuedAt.delete(file);
    this.endOf.set(file, { line, isDying: false });
    for (const [key, error] of this.errors) if (error.file === file) this.errors.delete(key);
  }

  private readLauncher(
    text: string,
    add: (kind: LogError['kind'], message: string, more?: Partial<Found>) => void,
  ): boolean {
    const [exit, host, tasks = '', how = ''] = SRUN_EXIT.exec(text) ?? [];
    if (exit && host) {
      for (const [, from, to = from] of tasks.matchAll(/(\d{1,7})(?:-(\d{1,7}))?/g))
        for (let task = Number(from); task <= Number(to) && task < MAX_SENDERS; task++)
          this.hostOfTask.set(String(task), detached(host));
      // srun ends the other tasks with these two, and a rank whose watchdog has waited too long aborts.
      const kind = /^(?:Terminated|Killed|Aborted|Exited)/.test(how)
        ? 'exit'
        : how.startsWith('Out Of Memory')
          ? 'program'
          : 'signal';
      if (!how.startsWith('Terminated')) add(kind, exit, { host, task: /^\d+$/.test(tasks) ? tasks : undefined });
      return true;
    }
    const [lost, lostHost] = NODE_FAILURE.exec(text) ?? [];
    if (lost) add('node', lost, { host: lostHost });
    const task = TASK.exec(text)?.[1];
    const failure = this.failures.get(task) ?? {};
    this.failures.set(task, failure);
    if (text.includes('Root Cause (first observed failure)')) failure.isRootCause = true;
    const [, field, value = '', localRank = '0'] = FAILURE_FIELD.exec(text) ?? [];
    // A second host means that two summaries are interleaved, and then neither is used.
    if (field === 'host') failure.host = failure.host === undefined ? detached(value) : '';
    if (field === 'rank') Object.assign(failure, { rank: Number(value), localRank: Number(localRank) });
    const { rank, host: failedHost, isRootCause } = failure;
    if (field === 'exitcode' && rank !== undefined && failedHost) {
      // A node's ranks are adjacent, so those under this one are placed too.
      for (let local = 0, last = failure.localRank ?? 0; local <= last; local++)
        this.ranks.set(rank - last + local, { host: failedHost, localRank: local });
      // A negative code is a signal's number. SIGABRT is the watchdog's, and SIGTERM is torchrun's own.
      const kind = Number(value) < 0 && value !== '-6' ? 'signal' : 'exit';
      if (isRootCause && value !== '-15')
        add(kind, `torchrun: rank ${rank} ended with exit code ${value}`, { rank, host: failedHost, task: undefined });
    }
    if (field === 'exitcode') {
      this.hasTorchrun = true;
      this.failures.delete(task);
    }
    return lost !== undefined || field !== undefined;
  }

  /** Gives an error the rank, host and GPU that other lines show. */
  private place({ task, isMaybeCaught: _, ...error }: Found, areTasksRanks: boolean): LogError {
    const rank = error.rank ?? (areTasksRanks && task !== undefined ? Number(task) : undefined);
    const known = this.ranks.get(rank ?? -1);
    const ownTask = task ?? this.tasksOfRanks.get(rank ?? -1) ?? (areTasksRanks ? String(rank) : '');
    const host = error.host ?? known?.host ?? this.hostOfTask.get(ownTask);
    return { ...error, ...(known?.host === host && known), rank, host };
  }

  /** srun's tasks are the ranks where it starts one for each, and not where each task is a torchrun. */
  private areTasksRanks(): boolean {
    const ranks = [...this.errors.values()].flatMap(({ rank }) => rank ?? []);
    if (this.hasTorchrun || ranks.length === 0) return false;
    if (this.tasksOfRanks.size > 0) return [...this.tasksOfRanks].every(([rank, task]) => String(rank) === task);
    return ranks.every((rank) => this.hostOfTask.has(String(rank)));
  }

  /** Finds the ranks that hung: they print nothing, while all the others time out. */
  private findSilent(waitingRanks: ReadonlySet<number>, waiting: LogError | undefined): LogError | undefined {
    const silent = [...this.ranks].filter(([rank]) => !waitingRanks.has(rank));
    const [host, ...others] = unique(silent.map(([, one]) => one.host));
    const [only] = silent.length === 1 ? silent : [];
    if (!waiting || !host || others.length > 0 || silent.length > waitingRanks.size) return undefined;
    const names = compressHostList(silent.map(([rank]) => String(rank))).replace(/[[\]]/g, '');
    const message = `${only ? 'rank' : 'ranks'} ${names} said nothing, while all the others timed out`;
    const { file, line } = waiting;
    return { kind: 'silence', message, file, line, host, rank: only?.[0], pciAddress: only?.[1].pciAddress };
  }
}
