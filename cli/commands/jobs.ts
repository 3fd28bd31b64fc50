import { existsSync } from 'node:fs';
import { MAX_LISTED } from '../../shared/api/requests.js';
import { AirworthyError } from '../../shared/errors.js';
import type { HardwareEvidence } from '../../shared/jobs/evidence.js';
import { hasId, type Job, overlaps } from '../../shared/jobs/job.js';
import { type JobList, type JobReport, listReports } from '../../shared/jobs/job-report.js';
import { parseDuration } from '../../shared/time/duration.js';
import { addQueryOptions, type PrometheusFlags, prometheusSettingsOf } from '../analyze/prometheus-flags.js';
import { ApiClient, addClientOptions, apiPath, type ClientFlags } from '../api-client.js';
import {
  addExamples,
  collect,
  type DefineCommand,
  exitStatus,
  timeArgument,
  timeTextArgument,
  wholeNumberArgument,
} from '../command.js';
import { jobOfLog, judgeFiles } from '../jobs/judge-files.js';
import { useTimeZone } from '../jobs/local-time.js';
import { printJobList, printJobReport } from '../jobs/print-jobs.js';
import { type JobFiles, readJobFiles } from '../jobs/read-job-files.js';
import { SACCT_COMMAND } from '../jobs/saved-jobs.js';
import { loadPolicyChanges } from '../load-plan.js';
import { print, printJson, printNotice } from '../terminal.js';

const DEFAULT_SINCE = '30d';

interface Flags extends ClientFlags, Omit<PrometheusFlags, 'since' | 'until'> {
  since?: string;
  until?: string;
  sacct?: string[];
  timezone?: string;
  policy?: string;
  all?: boolean;
  limit: number;
}

/** Where the files can do without a collector, one that was not named and does not answer is no error. */
async function ask<T>(
  flags: Flags,
  isNeeded: boolean,
  question: (client: ApiClient) => Promise<T>,
): Promise<T | undefined> {
  const isNamed = (flags.url ?? flags.dataDir ?? process.env.AIRWORTHY_URL) !== undefined;
  try {
    return await question(await ApiClient.open(flags));
  } catch (error) {
    if (!(error instanceof AirworthyError)) throw error;
    if (!isNeeded && (!isNamed || error.code === 'not-found')) return undefined;
    if (isNamed || error.code !== 'unavailable') throw error;
    const hint = `With no collector, give --sacct FILE, saved with:\n${SACCT_COMMAND}`;
    throw new AirworthyError('unavailable', `${error.message}.\n${hint}`);
  }
}

/** Gathers the hardware's evidence for the time in which the jobs ran, and judges them. */
async function judge(jobs: Job[], known: Job[], files: JobFiles, flags: Flags, id?: string) {
  const { policy } = await loadPolicyChanges(flags.policy);
  const prometheus = prometheusSettingsOf(flags);
  const nowMs = Date.now();
  const fromMs = jobs.reduce((first, { startMs = first }) => Math.min(first, startMs), nowMs);
  const toMs = jobs.reduce((last, { endMs = nowMs }) => Math.max(last, endMs), fromMs);
  const period = { since: new Date(fromMs).toISOString(), until: new Date(toMs).toISOString() };
  const sources = [(await ask(flags, false, (client) => client.get<HardwareEvidence>('/faults', period))) ?? []].flat();
  if (prometheus && jobs.length > 0) {
    if (jobs.some(({ startMs }) => startMs === undefined))
      throw new AirworthyError(
        'invalid-input',
        `--prometheus needs the job's times: give --sacct FILE, saved with:\n${SACCT_COMMAND}`,
      );
    const { readPrometheusEvidence } = await import('../jobs/prometheus-evidence.js');
    sources.push(await readPrometheusEvidence(prometheus, fromMs, toMs, policy));
  }
  return judgeFiles({ jobs, known, files, sources, policy, isZoneGiven: flags.timezone !== undefined }, id);
}

async function explain(id: string, files: JobFiles, hasOwnEvidence: boolean, flags: Flags): Promise<void> {
  const reader = files.jobLogs.get(id);
  if (reader && !reader.hasRead && files.logs.length === 0)
    printNotice('The log has no error that Airworthy recognises.');
  const answer = files.saved
    ? undefined
    : await ask(flags, !reader?.hasRead, (client) =>
        client.get<{ jobs: JobReport[]; group: Job[] }>(apiPath`/jobs/${id}`),
      );
  const saved = files.saved?.jobs();
  const found = saved?.filter((job) => hasId(job, id)) ?? answer?.jobs.map(({ job }) => job);
  if (found?.length === 0) throw new AirworthyError('not-found', `the saved jobs hold no job "${id}" that has started`);
  const jobs = found ?? (reader ? [jobOfLog(id, reader.finish())] : []);
  const known = saved ?? (answer?.group.length ? answer.group : jobs);
  const { reports, notes } =
    answer && !hasOwnEvidence ? { reports: answer.jobs, notes: [] } : await judge(jobs, known, files, flags, id);
  for (const note of notes) printNotice(note);
  if (flags.json) printJson({ jobs: reports, notes });
  for (const [at, report] of flags.json ? [] : reports.entries()) {
    if (at > 0) print();
    printJobReport(report);
  }
  const isUnknown = ({ job, unwatched, firstCause }: JobReport): boolean =>
    firstCause?.kind !== 'program' && (unwatched.length > 0 || job.nodes.length === 0);
  if (reports.some(({ impact }) => impact !== 'none')) process.exitCode = exitStatus.fail;
  else if (reports.some(isUnknown)) process.exitCode = exitStatus.incomplete;
}

async function findJobs(
  files: JobFiles,
  hasOwnEvidence: boolean,
  flags: Flags,
): Promise<JobList & { notes?: string[] }> {
  const { since, until, all = false, limit } = flags;
  const query = hasOwnEvidence ? { all: 'true', limit: MAX_LISTED } : { all: String(all), limit };
  const answer = files.saved
    ? undefined
    : await ask(flags, true, (client) =>
        client.get<JobList>('/jobs', { since: since ?? DEFAULT_SINCE, until, ...query }),
      );
  if (answer && !hasOwnEvidence) return answer;
  if (answer && answer.totals.jobs > MAX_LISTED)
    throw new AirworthyError(
      'too-large',
      `files and Prometheus can be compared with at most ${MAX_LISTED} of a collector's jobs: give a later --since`,
    );
  const [fromMs, toMs] = [since ? timeArgument(since) : 0, until ? timeArgument(until) : Number.POSITIVE_INFINITY];
  if (fromMs > toMs) throw new AirworthyError('invalid-input', '--since must be before --until');
  const known = files.saved?.jobs() ?? answer?.jobs.map(({ job }) => job) ?? [];
  const jobs = answer ? known : known.filter((job) => overlaps(job, fromMs, toMs));
  const { reports, notes } = await judge(jobs, known, files, flags);
  const isBlind = reports.every(({ job, unwatched }) => unwatched.length === job.nodes.length);
  const blindness =
    "Nothing shows the state of these jobs' nodes. Give their kernel logs with dates, --prometheus, or a collector.";
  const problem = answer?.problem ?? (jobs.length === 0 ? 'No job ran in that time.' : isBlind ? blindness : undefined);
  return { ...listReports(reports, { all, limit }), problem, notes };
}

async function list(files: JobFiles, hasOwnEvidence: boolean, flags: Flags): Promise<void> {
  const found = await findJobs(files, hasOwnEvidence, flags);
  const { ended, hit, slowed, unwatched } = found.totals;
  for (const note of found.notes ?? []) printNotice(note);
  const { since = files.saved ? undefined : DEFAULT_SINCE, until } = flags;
  const start = since && (parseDuration(since) === undefined || until ? ` since ${since}` : ` in the last ${since}`);
  if (flags.json) printJson(found);
  else printJobList(found, `${start ?? ''}${until ? ` until ${until}` : ''}`, flags.all);
  if (ended + hit + slowed > 0) process.exitCode = exitStatus.fail;
  else if (found.problem !== undefined || unwatched > 0) process.exitCode = exitStatus.incomplete;
}

async function run(first: string | undefined, rest: string[], flags: Flags): Promise<void> {
  if (flags.timezone !== undefined) useTimeZone(flags.timezone);
  // People leave the id out, and start with a file.
  const isFile = first !== undefined && !/^\d+([_+]\d+)?$/.test(first) && (first === '-' || existsSync(first));
  const [id, paths] = isFile ? [undefined, [first, ...rest]] : [first?.replace(/^(\d[\d_+]*)\.\w+$/, '$1'), rest];
  const files = await readJobFiles(flags.sacct ?? [], paths, id);
  const hasOwnEvidence = paths.length > 0 || prometheusSettingsOf(flags) !== undefined || flags.policy !== undefined;
  await (id === undefined ? list(files, hasOwnEvidence, flags) : explain(id, files, hasOwnEvidence, flags));
}

export const define: DefineCommand = (command) => {
  command
    .argument('[id]', "one job to explain: Slurm's id, or a pod's NAMESPACE/NAME")
    .argument('[file...]', "jobs' logs, nodes' kernel logs and nvidia-smi's output, and folders or archives of them")
    .option(
      '--since <time>',
      "an ISO 8601 time, or an age (default: 30d of a collector's jobs, and all of a file's)",
      timeTextArgument,
    )
    .option('--until <time>', 'the end of the period (default: now)', timeTextArgument)
    .option('--all', 'also list the jobs that no fault hurt')
    .option('--limit <count>', 'how many to list', wholeNumberArgument(1, MAX_LISTED), 50)
    .option(
      '--sacct <file>',
      "take the jobs from sacct's saved output, or from kubectl get pods -o json; repeatable",
      collect,
    )
    .option('--timezone <zone>', "the zone of times that state none, such as Europe/Berlin (default: this machine's)")
    .option('--policy <file>', 'changes to the default policy for judging files and Prometheus, as YAML')
    .option('--prometheus <url>', "also take faults from dcgm-exporter's series in Prometheus or VictoriaMetrics");
  addQueryOptions(command);
  addClientOptions(command)
    .addHelpText(
      'after',
      `\nWith no collector, save the jobs first:\n  ${SACCT_COMMAND} > jobs.txt` +
        '\nExit status: 0 no job was hurt, 1 one was, 2 unreadable input, 3 the evidence has gaps.',
    )
    .action(run);
  addExamples(
    command,
    'airworthy jobs --since 7d',
    'airworthy jobs 4711 slurm-4711.out',
    'airworthy jobs --sacct jobs.txt kernel-logs/',
    'airworthy jobs 4711 slurm-4711.out --sacct jobs.txt --prometheus http://localhost:9090',
  );
};
