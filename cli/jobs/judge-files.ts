// Judges jobs on this machine, where files or Prometheus add to what a collector knows, or stand in for one.

import { groupBy, unique } from '../../shared/collections.js';
import { AirworthyError } from '../../shared/errors.js';
import { compressHostList } from '../../shared/host-list.js';
import { Hardware, type HardwareEvidence } from '../../shared/jobs/evidence.js';
import { isSameHost, type Job, shortName } from '../../shared/jobs/job.js';
import type { JobLog } from '../../shared/jobs/job-log.js';
import type { JobReport } from '../../shared/jobs/job-report.js';
import { judgeJob } from '../../shared/jobs/judge-job.js';
import type { Policy } from '../../shared/model/rule.js';
import { timeZone } from './local-time.js';
import type { JobFiles } from './read-job-files.js';

export interface Inquiry {
  /** Those to judge. */
  jobs: readonly Job[];
  /** Every job that is known, for groups and for the size of nodes. */
  known: readonly Job[];
  files: JobFiles;
  sources: readonly HardwareEvidence[];
  policy: Policy;
  isZoneGiven: boolean;
}

/** A job of which only the log is known. */
export function jobOfLog(id: string, { firstCause, hosts }: JobLog): Job {
  const outcome = firstCause === undefined ? 'completed' : firstCause.kind === 'node' ? 'node-failed' : 'failed';
  return { id, state: 'known from its log alone', outcome, nodes: [...hosts.keys()] };
}

/** Where nothing lists a node's GPUs, it has at least as many as its jobs held at one time. */
function sizesFromJobs(jobs: readonly Job[]): HardwareEvidence {
  const changes = jobs.flatMap(({ nodes, gpus, startMs = 0, endMs = Number.MAX_SAFE_INTEGER }) =>
    nodes.flatMap((node) => {
      const share = (gpus ?? 0) / nodes.length;
      return share > 0
        ? [
            { node, atMs: startMs, share },
            { node, atMs: Math.max(endMs, startMs + 1), share: -share },
          ]
        : [];
    }),
  );
  const nodes = [...groupBy(changes, ({ node }) => node)].map(([name, own]) => {
    let [held, most] = [0, 0];
    for (const { share } of own.sort((left, right) => left.atMs - right.atMs || left.share - right.share)) {
      held += share;
      most = Math.max(most, held);
    }
    return { name, gpus: [], leastGpus: Math.round(most) };
  });
  return { faults: [], nodes };
}

/** A job that was requeued has one log. It is of the last run that went wrong, on the node that the log names. */
function runOfLog(runs: readonly Job[], { firstCause }: JobLog): Job | undefined {
  const broken = runs.filter(({ outcome, failedSteps }) => !['completed', 'running'].includes(outcome) || failedSteps);
  const { host } = firstCause ?? {};
  return (
    broken.findLast(({ nodes }) => host && nodes.some((node) => isSameHost(node, host))) ?? broken.at(-1) ?? runs.at(-1)
  );
}

function matchLogs(jobs: readonly Job[], { jobLogs }: JobFiles, id: string | undefined): Map<Job, JobLog> {
  const runsOf = groupBy(
    jobs.flatMap((job) => unique([job.id, job.rawId ?? job.id, job.group ?? job.id]).map((key) => ({ key, job }))),
    ({ key }) => key,
  );
  const logs = new Map<Job, JobLog>();
  for (const [key, reader] of jobLogs) {
    const own = runsOf.get(key ?? '')?.map(({ job }) => job) ?? (id !== undefined && key === id ? jobs : []);
    const byId = groupBy(own, (job) => job.id);
    // One task's log says nothing of an array's other tasks.
    if (!reader.hasRead || (byId.size > 1 && own.some(({ group }) => !group))) continue;
    const log = reader.finish();
    for (const runs of byId.values()) logs.set(runOfLog(runs, log) as Job, log);
  }
  return logs;
}

/** `notes` tell how the files were read, and what of them had no use. */
export function judgeFiles(inquiry: Inquiry, id?: string): { reports: JobReport[]; notes: string[] } {
  const { jobs, known, files, sources, policy, isZoneGiven } = inquiry;
  const { kernel, saved } = files;
  const nowMs = Date.now();
  const lastMs = known.reduce((last, { startMs = nowMs, endMs = startMs }) => Math.max(last, endMs), 0);
  const ofLogs = kernel.evidence(files.logs, policy, lastMs);
  const hasLocalTimes = kernel.hasLocalTimes || saved?.hasLocalTimes;
  if (hasLocalTimes && !isZoneGiven && kernel.foreignStamp)
    throw new AirworthyError(
      'invalid-input',
      `some times have no zone, and a log's time ${kernel.foreignStamp} is not in this machine's, ${timeZone()}: give the cluster's with --timezone`,
    );
  const hardware = new Hardware(...sources, ofLogs, sizesFromJobs(known));
  const logs = matchLogs(jobs, files, id);
  const groups = groupBy(known, ({ group }) => group);
  // A saved file shows a job as running only up to when it was saved.
  const context = { hardware, nowMs: saved ? Math.min(nowMs, lastMs) : nowMs };
  const reports = jobs.map((job) =>
    judgeJob(job, { ...context, group: job.group ? groups.get(job.group) : [], log: logs.get(job) }),
  );

  const names = new Set(known.flatMap(({ nodes }) => nodes.map((node) => shortName(hardware.hostOf(node)))));
  const strangers = unique(ofLogs.faults.map(({ node }) => node)).filter((node) => !names.has(node));
  const undated = unique(ofLogs.faults.flatMap(({ node, fromMs }) => (fromMs === undefined ? node : [])));
  const notes = [
    hasLocalTimes && !isZoneGiven && `Times without a zone were read as ${timeZone()}. --timezone gives another.`,
    strangers.length > 0 &&
      `No job ran on ${compressHostList(strangers)}, whose logs show faults. A log that names no host is of the node in its file's or folder's name.`,
    undated.length > 0 &&
      `The logs of ${compressHostList(undated)} show faults, but have no dates. Save them with \`journalctl -k -o short-iso --since DATE\`.`,
    ...[...kernel.unplaced].map(
      (path) => `${path} holds several hosts, and its lines do not name them, so its events were left out.`,
    ),
    id !== undefined &&
      files.jobLogs.has(id) &&
      logs.size === 0 &&
      'None of the files has an error from this job that Airworthy recognises.',
    id === undefined &&
      files.jobLogs.get(undefined)?.hasRead &&
      "In a list of jobs, a log is used only if its name ends in the job's id, such as slurm-4711.out.",
  ];
  return {
    reports,
    notes: [...(saved?.notes ?? []), ...files.notes, ...notes.filter((note) => typeof note === 'string')],
  };
}
