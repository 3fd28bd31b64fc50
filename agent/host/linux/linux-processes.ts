import type { ChildProcess } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { access, constants, stat } from 'node:fs/promises';
import { delimiter, isAbsolute, join, resolve } from 'node:path';
import { messageOf } from '../../../shared/errors.js';
import { type Cancel, systemClock } from '../../../shared/time/clock.js';
import { ProcessOutput } from '../output-capture.js';
import type { Command, Processes, ProcessOptions, ProcessOutcome, RunningProcess } from '../processes.js';
import { childEnvironment, type ProcessGuardian, signalGroup } from './process-guardian.js';

// Launchers need a moment after SIGTERM to end their ranks on other nodes.
const TERM_GRACE_MS = 2000;
// A process inside the driver or a dead mount outlasts SIGKILL.
const KILL_WAIT_MS = 5000;
// A daemon that the tool left behind may hold its pipes open.
const DRAIN_WAIT_MS = 2000;

/** Groups led by a descendant of `leader`. torchrun and mpirun put each rank in one of its own. */
function descendantGroups(leader: number): number[] {
  const parents = new Map<number, number>();
  const leaders = [];
  for (const name of readdirSync('/proc').filter((entry) => /^\d+$/.test(entry))) {
    try {
      const stat = readFileSync(`/proc/${name}/stat`, 'latin1');
      const [, parent, group] = stat.slice(stat.lastIndexOf(')') + 2).split(' ', 3);
      parents.set(Number(name), Number(parent));
      if (group === name) leaders.push(Number(name));
    } catch {
      // It ended meanwhile.
    }
  }
  const descends = (pid: number | undefined, depth = 0): boolean =>
    pid !== undefined && depth < 100 && (pid === leader || descends(parents.get(pid), depth + 1));
  return leaders.filter((pid) => pid !== leader && descends(pid));
}

/** One run of a tool, with all that it starts. */
class LinuxProcess implements RunningProcess {
  readonly outcome: Promise<ProcessOutcome>;
  private resolve: ((outcome: ProcessOutcome) => void) | undefined;
  private readonly output: ProcessOutput;
  private readonly groups = new Set<number>();
  private readonly cleanups: Cancel[] = [];
  private child: ChildProcess | undefined;
  private ending: ProcessOutcome['ending'] | undefined;
  private exitCode: number | undefined;

  constructor(
    private readonly guardian: ProcessGuardian,
    command: Command,
    options: ProcessOptions,
  ) {
    this.outcome = new Promise((resolve) => {
      this.resolve = resolve;
    });
    this.output = new ProcessOutput(options);
    if (options.signal?.aborted) {
      this.ending = 'cancelled';
      this.settle();
      return;
    }
    try {
      this.launch(command, options);
    } catch (error) {
      this.failToStart(error);
    }
  }

  kill(signal: 'SIGTERM' | 'SIGKILL'): void {
    const leader = this.child?.pid;
    if (leader === undefined || !this.groups.has(leader)) return;
    for (const group of descendantGroups(leader)) {
      this.groups.add(group);
      this.guardian.adopt(group);
    }
    for (const group of this.groups) signalGroup(group, signal);
    if (signal === 'SIGKILL') this.after(KILL_WAIT_MS, () => this.settle());
  }

  end(ending: 'timed-out' | 'cancelled'): void {
    if (this.ending) return;
    this.ending = ending;
    this.kill('SIGTERM');
    this.after(TERM_GRACE_MS, () => this.kill('SIGKILL'));
  }

  private launch({ program, args, env, cwd }: Command, { deadlineMs, signal }: ProcessOptions): void {
    const child = this.guardian.spawn(program, args, {
      env: childEnvironment(env),
      cwd,
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    this.child = child;
    child.on('error', (error) => this.failToStart(error));
    if (child.pid === undefined) return;
    this.groups.add(child.pid);
    child.stdout?.on('data', (chunk: Buffer) => this.output.stdout.add(chunk));
    child.stderr?.on('data', (chunk: Buffer) => this.output.stderr.add(chunk));
    child.on('exit', (code) => {
      this.ending ??= code === null ? 'signalled' : 'exited';
      this.exitCode = code ?? undefined;
      this.endGroups();
      // After a stall, timers run before the pipes are read; the second wait lets them be read.
      this.after(DRAIN_WAIT_MS, () => this.after(10, () => this.settle()));
    });
    child.on('close', () => this.settle());
    this.after(deadlineMs, () => this.end('timed-out'));
    const onAbort = (): void => this.end('cancelled');
    signal?.addEventListener('abort', onAbort);
    this.cleanups.push(() => signal?.removeEventListener('abort', onAbort));
  }

  private after(delayMs: number, action: () => void): void {
    if (this.resolve) this.cleanups.push(systemClock.after(delayMs, action));
  }

  private failToStart(error: unknown): void {
    this.ending = 'not-started';
    this.settle(messageOf(error));
  }

  private endGroups(): void {
    for (const group of this.groups) {
      signalGroup(group, 'SIGKILL');
      this.guardian.forget(group);
    }
    this.groups.clear();
  }

  private settle(startProblem?: string): void {
    const { resolve, child, exitCode } = this;
    if (!resolve) return;
    this.resolve = undefined;
    for (const cleanup of this.cleanups) cleanup();
    this.endGroups();
    child?.stdout?.destroy();
    child?.stderr?.destroy();
    child?.unref();
    resolve({
      ending: this.ending ?? 'signalled',
      ...(exitCode !== undefined && { exitCode }),
      ...this.output.finish(),
      ...(startProblem !== undefined && { stderr: startProblem }),
    });
  }
}

// Debian leaves these off an ordinary user's PATH, and ethtool and ibstat live there.
const SYSTEM_FOLDERS = ['/usr/local/sbin', '/usr/sbin', '/sbin'];

function searchFolders(): string[] {
  const folders = (process.env.PATH ?? '/usr/local/bin:/usr/bin:/bin').split(delimiter).filter(isAbsolute);
  return [...new Set([...folders, ...SYSTEM_FOLDERS])];
}

// Only these folders are looked at synchronously. Others may be on a shared mount, whose hang must not stop the agent.
const ALWAYS_AT_HAND = /^(\/usr)?\/s?bin\/[^/]*$/;

async function isExecutable(path: string): Promise<boolean> {
  if (ALWAYS_AT_HAND.test(path) && !existsSync(path)) return false;
  try {
    await access(path, constants.X_OK);
    return (await stat(path)).isFile();
  } catch {
    return false;
  }
}

async function searchFor(program: string): Promise<string | undefined> {
  const candidates = program.includes('/')
    ? [resolve(program)]
    : searchFolders().map((folder) => join(folder, program));
  for (const path of candidates) if (await isExecutable(path)) return path;
  return undefined;
}

export class LinuxProcesses implements Processes {
  readonly isRoot = process.geteuid?.() === 0;
  readonly environment = { ...process.env };
  private readonly running = new Set<LinuxProcess>();
  private readonly searches = new Map<string, Promise<string | undefined>>();
  private closed = false;

  constructor(private readonly guardian: ProcessGuardian) {}

  /** A scan of the node asks for the same tool for many checks at once, and they share one search. */
  find(program: string): Promise<string | undefined> {
    const search = this.searches.get(program) ?? searchFor(program).finally(() => this.searches.delete(program));
    this.searches.set(program, search);
    return search;
  }

  start(command: Command, options: ProcessOptions): RunningProcess {
    const env = { PATH: searchFolders().join(delimiter), ...command.env };
    const signal = this.closed ? AbortSignal.abort() : options.signal;
    const started = new LinuxProcess(this.guardian, { ...command, env }, { ...options, signal });
    this.running.add(started);
    void started.outcome.then(() => this.running.delete(started));
    return started;
  }

  async close(): Promise<void> {
    this.closed = true;
    for (const started of this.running) started.end('cancelled');
    await Promise.all([...this.running].map(({ outcome }) => outcome));
  }
}
