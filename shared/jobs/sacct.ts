// Reads the records of Slurm's sacct, whichever way they were printed.

import { AirworthyError } from '../errors.js';
import { expandHostList } from '../host-list.js';
import { keyOf, type Outcome, type StartedJob } from './job.js';

/** The name comes last, since it may hold any character. */
export const SACCT_FIELDS = [
  'JobID',
  'JobIDRaw',
  'User',
  'State',
  'Start',
  'End',
  'NodeList',
  'AllocTRES',
  'JobName',
] as const;
/** Read where a file has them. `FailedNode` came with Slurm 23.02, and `AllocGRES` went with 20.11. */
export const OTHER_SACCT_FIELDS = ['FailedNode', 'Elapsed', 'ElapsedRaw', 'AllocGRES'] as const;

export type SacctRow = Partial<Record<(typeof SACCT_FIELDS | typeof OTHER_SACCT_FIELDS)[number], string>>;

export const MAX_FAILED_STEPS = 20;
const OUTCOMES: Record<string, Outcome> = {
  RUNNING: 'running',
  SUSPENDED: 'running',
  COMPLETED: 'completed',
  // The job goes on in another record, with other nodes.
  RESIZING: 'completed',
  FAILED: 'failed',
  NODE_FAIL: 'node-failed',
  BOOT_FAIL: 'node-failed',
  TIMEOUT: 'timed-out',
  DEADLINE: 'timed-out',
  CANCELLED: 'cancelled',
  REVOKED: 'cancelled',
  REQUEUED: 'requeued',
  REQUEUE_HOLD: 'requeued',
  PREEMPTED: 'preempted',
  OUT_OF_MEMORY: 'out-of-memory',
};

/** Without --parsable2, sacct cuts a value at its column's width and ends it with a plus. */
function isCut(cell = ''): boolean {
  return cell.endsWith('+');
}

/** `gres/gpu` is the total, and `gres/gpu:h100` that of one type. A site may count either or both. */
function gpusOf({ AllocTRES, AllocGRES }: SacctRow): number | undefined {
  const text = AllocTRES ?? AllocGRES ?? '';
  const pattern =
    AllocTRES === undefined ? /\bgpu(:[^:,]+)?:(\d+)()(?=,|$)/g : /gres\/gpu(:[^=,]+)?=([\d.]+)(K?)(?=,|$)/g;
  const counts = [...text.matchAll(pattern)].map(([, type, count, kilo]) => ({
    type,
    count: Number(count) * (kilo ? 1024 : 1),
  }));
  const total = counts.find(({ type }) => type === undefined);
  if (total || isCut(text) || counts.length === 0) return total?.count;
  return counts.reduce((all, { count }) => all + count, 0);
}

function elapsedMsOf({ Elapsed = '', ElapsedRaw }: SacctRow): number | undefined {
  if (ElapsedRaw) return Number(ElapsedRaw) * 1000;
  const [, days = 0, hours = 0, minutes, seconds] = /^(?:(\d+)-)?(?:(\d+):)?(\d\d):(\d\d)$/.exec(Elapsed) ?? [];
  return seconds === undefined
    ? undefined
    : (((Number(days) * 24 + Number(hours)) * 60 + Number(minutes)) * 60 + Number(seconds)) * 1000;
}

/** Collects rows into jobs. A step follows its job, and a job that was requeued has a row for each run. */
export class SacctReader {
  stepsWithoutJob = 0;
  private readonly runs = new Map<string, StartedJob>();
  private readonly lastRunOf = new Map<string, StartedJob>();
  /** The jobs whose list of resources is complete and names no GPU. */
  private readonly withoutGpus = new Set<StartedJob>();

  /** `readTime` throws where a cell is no time. */
  constructor(private readonly readTime: (cell: string) => number) {}

  get runCount(): number {
    return this.runs.size;
  }

  add(row: SacctRow): void {
    const { JobID = row.JobIDRaw ?? '', State = '', NodeList = '' } = row;
    const [id = '', step] = JobID.split('.');
    const startMs = this.timeOf(row.Start);
    if (startMs === undefined || /^(None assigned|None|\(null\))?$/.test(NodeList) || State === 'PENDING') return;
    if (isCut(NodeList) || (step === undefined && isCut(id)))
      throw new AirworthyError('invalid-input', `sacct cut "${isCut(NodeList) ? NodeList : id}" short`);
    const word = /^[A-Z_]+/.exec(State.toUpperCase())?.[0] ?? '';
    if (word.length < 5) throw new AirworthyError('invalid-input', `"${State.slice(0, 40)}" is not a state of Slurm's`);
    const state = Object.keys(OUTCOMES).find((name) => isCut(State) && name.startsWith(word)) ?? word;
    // Passing states, such as COMPLETING, and those of later releases must not stop the reading of all other jobs.
    const outcome = OUTCOMES[state] ?? (this.timeOf(row.End) === undefined ? 'running' : 'cancelled');
    const elapsedMs = elapsedMsOf(row);
    const givenEndMs = this.timeOf(row.End) ?? (elapsedMs === undefined ? undefined : startMs + elapsedMs);
    const endMs = outcome === 'running' ? undefined : Math.max(startMs, givenEndMs ?? startMs);
    if (step !== undefined) {
      const job = this.lastRunOf.get(id);
      if (!job) this.stepsWithoutJob++;
      // A script that ends its own steps cancels them, which is no failure.
      if (job && /^\d/.test(step) && endMs !== undefined && (outcome === 'failed' || outcome === 'node-failed'))
        job.failedSteps = [...(job.failedSteps ?? []), { id: JobID, startMs, endMs }].slice(-MAX_FAILED_STEPS);
      return;
    }
    const job: StartedJob = {
      id,
      rawId: row.JobIDRaw === id ? undefined : row.JobIDRaw,
      group: /^(\d+)\+\d/.exec(id)?.[1],
      name: row.JobName?.slice(0, 200) || undefined,
      user: row.User || undefined,
      state,
      outcome,
      startMs,
      endMs,
      nodes: expandHostList(NodeList),
      gpus: gpusOf(row),
      failedNode: isCut(row.FailedNode) ? undefined : row.FailedNode || undefined,
    };
    if (job.gpus === undefined && row.AllocTRES && !isCut(row.AllocTRES)) this.withoutGpus.add(job);
    // Files that overlap show a job first as running, and then as ended.
    const known = this.runs.get(keyOf(job));
    const kept = known?.endMs !== undefined && endMs === undefined ? known : job;
    this.runs.set(keyOf(job), kept);
    this.lastRunOf.set(id, job);
  }

  /** Slurm records GPUs only if AccountingStorageTRES names them. If it does, a job that lists none had none. */
  jobs(areGpusCounted = false): StartedJob[] {
    const jobs = [...this.runs.values()];
    if (areGpusCounted || jobs.some(({ gpus }) => gpus)) for (const job of this.withoutGpus) job.gpus = 0;
    return jobs;
  }

  private timeOf(cell = ''): number | undefined {
    return /^(Unknown|None|0)?$/i.test(cell) ? undefined : this.readTime(cell);
  }
}
