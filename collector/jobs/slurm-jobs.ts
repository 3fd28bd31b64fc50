import { randomUUID } from 'node:crypto';
import { chunked, groupBy } from '../../shared/collections.js';
import { AirworthyError } from '../../shared/errors.js';
import { keyOf, type StartedJob, shortName } from '../../shared/jobs/job.js';
import { SACCT_FIELDS, SacctReader } from '../../shared/jobs/sacct.js';
import { HOUR_MS, MINUTE_MS } from '../../shared/units.js';
import type { Slurm } from '../schedulers/slurm.js';
import { type JobPage, type JobSource, vanished } from './job-source.js';

/** Sites limit the span and the size of a query, and the answer is read on the main thread. */
const PAGE_MS = 6 * HOUR_MS;
/** slurmctld tells slurmdbd of a job some time after the fact. */
const OVERLAP_MS = 5 * MINUTE_MS;
const IDS_PER_QUERY = 500;
/** sacct reads the times of its flags in its own zone. */
const ENVIRONMENT = { TZ: 'UTC0', SLURM_TIME_FORMAT: '%s' };

function flagOf(name: string, atMs: number): string {
  return `--${name}=${new Date(atMs).toISOString().slice(0, 19)}`;
}

function readSeconds(cell: string): number {
  if (/^\d+$/.test(cell)) return Number(cell) * 1000;
  throw new AirworthyError(
    'unavailable',
    `sacct ignored SLURM_TIME_FORMAT, and printed the time "${cell.slice(0, 40)}"`,
  );
}

/** Reads jobs from Slurm's accounting, through sacct. */
export class SlurmJobs implements JobSource {
  aliases = new Map<string, string>();
  private fields: string[] = [];
  private areGpusCounted = false;
  private siteReadAtMs = Number.NEGATIVE_INFINITY;

  constructor(private readonly slurm: Slurm) {}

  async *read(fromMs: number, nowMs: number, running: readonly StartedJob[]): AsyncGenerator<JobPage> {
    if (nowMs - this.siteReadAtMs > HOUR_MS) await this.readSite(nowMs);
    const unseen = new Map(running.map((job) => [keyOf(job), job]));
    const see = (jobs: StartedJob[]): StartedJob[] => {
      for (const job of jobs) unseen.delete(keyOf(job));
      return jobs;
    };
    for (let startMs = fromMs - OVERLAP_MS; startMs < nowMs; startMs += PAGE_MS) {
      const untilMs = Math.min(startMs + PAGE_MS, nowMs);
      const end = untilMs < nowMs ? [flagOf('endtime', untilMs)] : [];
      yield { jobs: see(await this.query(flagOf('starttime', startMs), ...end)), untilMs };
    }
    // After an outage, slurmdbd learns of ends that lie before the time that was just read.
    for (const some of chunked([...unseen.values()], IDS_PER_QUERY)) {
      const earliestMs = Math.min(...some.map(({ startMs }) => startMs));
      const ids = some.map(({ id, rawId = id }) => rawId);
      yield { jobs: see(await this.query(flagOf('starttime', earliestMs), `--jobs=${ids.join()}`)) };
    }
    yield { jobs: [...unseen.values()].map((job) => vanished(job, fromMs)) };
  }

  private async readSite(nowMs: number): Promise<void> {
    const known = await this.slurm.run('sacct', '--helpformat');
    this.fields = [...(/\bFailedNode\b/.test(known) ? ['FailedNode'] : []), ...SACCT_FIELDS];
    const configuration = await this.slurm.run('scontrol', 'show', 'config');
    this.areGpusCounted = /^AccountingStorageTRES .*\bgres\/gpu(,|$)/m.test(configuration);
    const byHost = groupBy(await this.slurm.readNodes(), ({ name, hostName = name }) => shortName(hostName));
    this.aliases = new Map(
      [...byHost].flatMap(([host, [node, other]]) =>
        node && !other && shortName(node.name) !== host ? [[host, node.name]] : [],
      ),
    );
    this.siteReadAtMs = nowMs;
  }

  private async query(...flags: string[]): Promise<StartedJob[]> {
    const { fields } = this;
    // A job's name may hold a bar or a line break, and must not pass for other fields or for another job.
    const delimiter = `|${randomUUID().slice(0, 8)}|`;
    const layout = [
      '--noheader',
      '--parsable2',
      '--noconvert',
      `--delimiter=${delimiter}`,
      `--format=${fields.join()}`,
    ];
    const text = await this.slurm.runWith(ENVIRONMENT, 'sacct', ['--allusers', '--duplicates', ...layout, ...flags]);
    const reader = new SacctReader(readSeconds);
    for (const line of text.split('\n')) {
      const cells = line.split(delimiter);
      if (cells.length === fields.length) reader.add(Object.fromEntries(fields.map((name, at) => [name, cells[at]])));
    }
    // Airworthy's own load is meant to find faults, and costs nobody's work.
    return reader.jobs(this.areGpusCounted).filter(({ name = '' }) => !/^airworthy(-recheck)?$/.test(name));
  }
}
