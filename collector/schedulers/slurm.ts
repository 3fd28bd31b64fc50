import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { AirworthyError } from '../../shared/errors.js';
import { compressHostList } from '../../shared/host-list.js';
import type { Holds, Occupant, Scheduler, SchedulerNode, SchedulerState } from './scheduler.js';
import type { DrainSettings } from './settings.js';

const MARK = 'airworthy: ';
const PROLOG_MARK = 'airworthy-local: ';
const RESERVATION = 'airworthy-';
const JOB_NAME = 'airworthy-recheck';
const TIMEOUT_MS = 60_000;
const MAX_REASON_LENGTH = 200;
/** Slurm's own reasons for a node that is down. It may come back by itself, so it still needs our drain. */
const SLURMS_OWN = /^(Not responding|Node unexpectedly rebooted)/;
/** Reasons for which a job waits that come from a limit or a missing right, and so do not end when the node is free. */
const STUCK = /^(Partition|Invalid|Account|Assoc|QOS|BadConstraints)/;

interface SlurmNode extends SchedulerNode {
  /** The base state and its flags. */
  states: string[];
  partitions: string[];
}

/** One value from a line of `scontrol --oneliner show`. */
function field(line: string, name: string): string {
  return new RegExp(`(?:^| )${name}=(\\S*)`).exec(line)?.[1] ?? '';
}

/** Reads `scontrol --oneliner show nodes`. */
function parseNodes(text: string): SlurmNode[] {
  return (text.match(/^NodeName=.*/gm) ?? []).map((line) => {
    const states = field(line, 'State').replace('*', '+NOT_RESPONDING').split('+');
    const has = (...words: string[]): boolean => words.some((word) => states.includes(word));
    const reason = (/ Reason=(.*?)(?: \[[^\]]*@[^\]]*\]|$)/.exec(line)?.[1] ?? '').trim();
    const isOurs = has('DRAIN', 'DOWN') && reason.startsWith(MARK);
    const isOut = has('DRAIN', 'FAIL') || (has('DOWN') && !SLURMS_OWN.test(reason));
    return {
      name: field(line, 'NodeName'),
      hostName: field(line, 'NodeHostName') || undefined,
      states,
      partitions: field(line, 'Partitions').split(','),
      runsJobs: has('ALLOCATED', 'MIXED', 'COMPLETING'),
      down: has('DOWN') || (isOurs && has('NOT_RESPONDING')) ? `${states.join('+')}: ${reason}` : undefined,
      // A node that is down with our reason but without our drain has an empty one, so that it is drained again.
      ...(isOurs
        ? { ours: has('DRAIN') ? reason.slice(MARK.length) : '' }
        : isOut && { theirs: reason || states.join('+'), isProlog: reason.startsWith(PROLOG_MARK) }),
    };
  });
}

/**
 * Reads `scontrol --oneliner show partitions`, and gives those of the node that can run a job of this length. The
 * default one comes first, and then the lowest tier, since a job of a higher tier may preempt others.
 */
function usablePartitions(text: string, node: SlurmNode | undefined, minutes: number): string[] {
  const rank = (line: string): number => (field(line, 'Default') === 'YES' ? -1 : Number(field(line, 'PriorityTier')));
  const isUsable = (line: string): boolean => {
    const limit = /^(?:(\d+)-)?(\d+):(\d+):/.exec(field(line, 'MaxTime'));
    const maxMinutes = limit ? (Number(limit[1] ?? 0) * 24 + Number(limit[2])) * 60 + Number(limit[3]) : minutes;
    const isOpen = field(line, 'State') === 'UP' && field(line, 'ReqResv') !== 'YES';
    return isOpen && minutes <= maxMinutes && Number(field(line, 'MinNodes')) <= 1;
  };
  return (text.match(/^PartitionName=.*/gm) ?? [])
    .filter(isUsable)
    .sort((left, right) => rank(left) - rank(right))
    .map((line) => field(line, 'PartitionName'))
    .filter((name) => node?.partitions.includes(name));
}

/** Drives Slurm through its own commands. A drain is Airworthy's for as long as its reason begins with the mark. */
export class Slurm implements Scheduler, Holds {
  readonly holds: Holds = this;

  constructor(
    private readonly settings: DrainSettings['slurm'],
    private readonly signal: AbortSignal,
    /** The part of the settings that messages name. */
    private readonly section = 'drain',
  ) {}

  async read(): Promise<SchedulerState> {
    const nodes = new Map((await this.readNodes()).map((node) => [node.name, node]));
    const reservations = await this.run('scontrol', '--oneliner', 'show', 'reservations');
    const queue = await this.run(
      'squeue',
      '--noheader',
      '--me',
      `--name=${JOB_NAME}`,
      '--states=PD,CF,R',
      '--format=%i %T %Q %n %r',
    );
    for (const [, id = '', state, priority, name = '', reason = ''] of queue.matchAll(
      /^(\d+) (\S+) (\d+) (\S+) (.*)/gm,
    )) {
      const node = nodes.get(name);
      // A job that is held has no priority.
      const isStuck = state === 'PENDING' && (priority === '0' || STUCK.test(reason));
      if (node) node.job = { id, isRunning: state === 'RUNNING', isStuck };
    }
    const ours = reservations.matchAll(new RegExp(`^ReservationName=${RESERVATION}(w\\d+-[\\da-f]+) `, 'gm'));
    return { nodes, reserved: new Set([...ours].map(([, waveId = '']) => waveId)) };
  }

  async drain(name: string, reason: string): Promise<boolean> {
    const [node] = await this.readNodes([name]);
    if (node?.theirs !== undefined && !node.isProlog) return false;
    // Slurm keeps the reason as one line, and its tools read quotes and brackets.
    const text = reason
      .replaceAll('…', '...')
      .replace(/[^ -~]|["'[\]=]/g, ' ')
      .slice(0, MAX_REASON_LENGTH)
      .trim();
    await this.run('scontrol', 'update', `NodeName=${name}`, 'State=DRAIN', `Reason=${MARK}${text}`);
    return true;
  }

  /**
   * A reboot or a repair leaves a node DOWN, and by default Slurm never brings it back by itself. While the node does not
   * answer, our drain stays: lifting it would lose the mark that tells us to resume the node later.
   */
  async release(name: string): Promise<boolean> {
    const [node] = await this.readNodes([name]);
    if (!node || (node.ours === undefined && !node.isProlog)) return true;
    const isDown = node.states.includes('DOWN');
    if (node.states.some((state) => state === 'NOT_RESPONDING' || (isDown && state.startsWith('REBOOT')))) return false;
    await this.run('scontrol', 'update', `NodeName=${name}`, `State=${isDown ? 'RESUME' : 'UNDRAIN'}`);
    return true;
  }

  /**
   * Setting an idle node to IDLE starts its SuspendTime again, and leaves nothing behind that would have to be undone.
   * It also lifts a drain, so ours is set again; meanwhile the wave's reservation keeps jobs off.
   */
  async keepOn(names: string[]): Promise<void> {
    if (!/^SuspendProgram += \//m.test(await this.run('scontrol', 'show', 'config'))) return;
    const idle = (await this.readNodes(names)).filter(
      ({ states: [base, ...flags], theirs }) =>
        base === 'IDLE' &&
        !theirs &&
        !flags.some((flag) => /POWER|REBOOT|COMPLETING|RESPONDING|INVALID|FAIL/.test(flag)),
    );
    if (idle.length === 0) return;
    try {
      await this.run('scontrol', 'update', `NodeName=${compressHostList(idle.map(({ name }) => name))}`, 'State=IDLE');
    } finally {
      for (const { name, ours } of idle) if (ours !== undefined) await this.drain(name, ours);
    }
  }

  /** By default squeue lists every job that has not ended. One that is pending has no node yet. */
  async jobsOn(name: string): Promise<Occupant[]> {
    const listed = await this.run('squeue', '--noheader', '--all', `--nodelist=${name}`, '--format=%i %T');
    const jobs = [...listed.matchAll(/^(\S+) (?!PENDING)/gm)];
    return jobs.map(([, id]) => ({ name: `job ${id}`, hasGpus: true }));
  }

  /** Running jobs may finish. The reservation is magnetic, so the agents' `srun` uses it without naming it. */
  async reserve(waveId: string, names: string[]): Promise<void> {
    await this.run(
      'scontrol',
      'create',
      'reservation',
      `ReservationName=${RESERVATION}${waveId}`,
      'StartTime=now',
      'Duration=UNLIMITED',
      `Nodes=${compressHostList(names)}`,
      `Users=${this.settings.users.join()}`,
      'Flags=MAINT,IGNORE_JOBS,MAGNETIC',
    );
  }

  /** Slurm keeps a reservation while a job runs in it. It must then attract no more, or it might never be free. */
  async unreserve(waveId: string): Promise<void> {
    const reservation = `ReservationName=${RESERVATION}${waveId}`;
    try {
      await this.run('scontrol', 'delete', reservation);
    } catch (error) {
      await this.run('scontrol', 'update', reservation, 'Flags-=MAGNETIC');
      throw error;
    }
  }

  /** The job only keeps the node. The agent runs the recheck, and the job is cancelled when that ends. */
  async queueJob(name: string, seconds: number): Promise<void> {
    const minutes = Math.ceil(seconds / 60);
    const partitions = this.settings.partition
      ? [this.settings.partition]
      : usablePartitions(
          await this.run('scontrol', '--oneliner', '--all', 'show', 'partitions'),
          (await this.readNodes([name]))[0],
          minutes,
        );
    let refusal: unknown = new AirworthyError(
      'unavailable',
      `no partition of ${name} takes a job of ${minutes} minutes`,
    );
    for (const partition of partitions) {
      try {
        await this.run(
          'sbatch',
          `--job-name=${JOB_NAME}`,
          `--partition=${partition}`,
          '--exclusive',
          '--nodes=1',
          `--nodelist=${name}`,
          `--time=${minutes}`,
          '--no-requeue',
          // This passes on none of our environment. Before Slurm 23.02, every --export that does so also runs a login.
          '--export-file=/dev/null',
          '--chdir=/',
          '--output=/dev/null',
          `--wrap=/bin/sleep ${Math.ceil(seconds)}`,
        );
        return;
      } catch (error) {
        refusal = error;
      }
    }
    throw refusal;
  }

  async cancelJob(id: string): Promise<void> {
    await this.run('scancel', id);
  }

  async readNodes(names?: string[]): Promise<SlurmNode[]> {
    const which = names ? [compressHostList(names)] : [];
    return parseNodes(await this.run('scontrol', '--oneliner', '--all', 'show', 'nodes', ...which));
  }

  run(program: string, ...args: string[]): Promise<string> {
    return this.runWith({}, program, args);
  }

  runWith(environment: Record<string, string>, program: string, args: string[]): Promise<string> {
    const env = { ...process.env, ...environment };
    const { bin } = this.settings;
    const options = {
      env,
      timeout: TIMEOUT_MS,
      killSignal: 'SIGKILL',
      maxBuffer: 2 ** 28,
      signal: this.signal,
    } as const;
    return new Promise((resolve, reject) => {
      execFile(bin ? join(bin, program) : program, args, options, (error, stdout, stderr) => {
        if (!error) return resolve(stdout);
        const why =
          error.code === 'ENOENT'
            ? `is not installed: install Slurm's client, or set ${this.section}.slurm.bin`
            : `failed: ${(stderr || stdout).trim().slice(0, 300) || (error.killed ? 'it gave no answer' : error.message)}`;
        reject(new AirworthyError('unavailable', `${program} ${why}`));
      });
    });
  }
}
