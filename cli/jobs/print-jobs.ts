import { formatCount, formatNumber, formatSecond, formatTime } from '../../shared/format.js';
import { compressHostList } from '../../shared/host-list.js';
import type { JobList, JobReport } from '../../shared/jobs/job-report.js';
import {
  describeFirstCause,
  describeImpact,
  describeTotals,
  formatGpuHours,
  HOW_COUNTED,
  timeOfFault,
} from '../../shared/jobs/job-sentences.js';
import { simulatedMark } from '../marks.js';
import { print, printTable, printWrapped, styled, type Text } from '../terminal.js';

const STYLES = { ended: 'red', hit: 'red', slowed: 'yellow', none: 'dim' } as const;

function markOf(report: JobReport): Text {
  return styled(STYLES[report.impact], describeImpact(report));
}

export function printJobList({ jobs, totals, problem, simulated }: JobList, period: string, isAll = false): void {
  const hurt = totals.ended + totals.hit + totals.slowed;
  const start = hurt > 0 ? `Hardware hurt ${formatNumber(hurt)}` : 'No evidence shows that hardware hurt any';
  const heading = totals.jobs > 0 ? `${start} of ${formatCount(totals.jobs, 'job')}` : 'No jobs were found';
  print(styled('bold', `${heading}${period}`), simulatedMark(simulated));
  const rows = jobs.map((report) => {
    const { job, suspect, gpuHours } = report;
    const end = job.endMs === undefined ? '' : formatTime(job.endMs);
    const hours = gpuHours === undefined ? '' : formatGpuHours(gpuHours);
    return [job.id, job.user ?? '', job.state, end, String(job.gpus ?? ''), hours, markOf(report), suspect?.part ?? ''];
  });
  if (rows.length > 0) {
    print();
    printTable(['job', 'user', 'state', 'end', 'GPUs', 'GPU-hours', 'hardware', 'part'], rows);
    print();
  }
  const listable = isAll ? totals.jobs : hurt;
  if (jobs.length < listable)
    print(`These are ${jobs.length} of ${formatNumber(listable)}. \`airworthy jobs --limit COUNT\` lists more.`);
  for (const sentence of describeTotals(totals)) printWrapped('', sentence);
  if (hurt > 0) printWrapped('', HOW_COUNTED);
  if (hurt + totals.unexplained > 0)
    print(`\`airworthy jobs ID [LOG…]\` explains one${isAll ? '' : ', and --all lists every job'}.`);
  if (problem) printWrapped('', problem);
}

export function printJobReport(report: JobReport): void {
  const { job, summary, evidence, firstCause, notes, suspect, gpuHours, counted } = report;
  const who = [job.name, job.user].filter(Boolean).join(', ');
  print(
    styled('bold', `Job ${job.id}${who && ` (${who})`}`),
    simulatedMark(job.simulated === true),
    '  ',
    job.state,
    '  ',
    markOf(report),
  );
  if (job.startMs !== undefined) {
    const size = job.gpus === undefined ? '' : ` with ${formatCount(job.gpus, 'GPU')}`;
    const end = job.endMs === undefined ? '' : ` to ${formatSecond(job.endMs)}`;
    printWrapped('  ', `On ${compressHostList(job.nodes)}${size}, from ${formatSecond(job.startMs)}${end}.`);
  }
  print();
  printWrapped('  ', summary);
  for (const fault of evidence)
    printWrapped(
      '    ',
      `${timeOfFault(fault)}  ${fault.message}${fault.findingId ? ` (finding ${fault.findingId})` : ''}`,
    );
  if (firstCause) {
    printWrapped('  ', describeFirstCause(firstCause));
    printWrapped('    ', firstCause.message);
  }
  for (const note of notes) printWrapped('  ', note);
  if (counted)
    printWrapped(
      '  ',
      gpuHours === undefined ? counted : `At stake: ${formatGpuHours(gpuHours)} GPU-hours, which is ${counted}`,
    );
  if (suspect) printWrapped('  ', `→ ${suspect.action}`);
}
