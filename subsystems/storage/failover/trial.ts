import type { CheckContext } from '../../../agent/checks/check-runner.js';
import { formatDuration } from '../../../shared/format.js';
import { sleep } from '../../../shared/time/clock.js';
import { RunningFio } from '../run-fio.js';
import type { Scratch } from '../scratch.js';
import { type FailoverParameters, oneFailoverSeconds } from './check.js';
import type { Redundancy } from './redundancy.js';

/** A request every 2 ms, so that the longest one is as long as the stall. Each block is read back and checked. */
const verifiedWrites = {
  name: 'verified',
  filename_format: 'verified.$jobnum',
  rw: 'write',
  bs: '32k',
  numjobs: 1,
  iodepth: 4,
  rate_iops: 500,
  verify: 'crc32c',
  verify_backlog: 8,
  verify_fatal: 1,
  verify_state_save: 0,
};

const MAX_POLL_MS = 5000;

export interface Trial {
  context: CheckContext<FailoverParameters>;
  scratch: Scratch;
  redundancy: Redundancy;
}

function pollMs({ context }: Trial): number {
  return Math.min(MAX_POLL_MS, context.parameters.outage * 250);
}

export function reportRedundancy({ context, scratch }: Trial, when: string, fault: string | undefined): void {
  context.report.measure({
    metric: 'storage_redundant',
    subject: scratch.subject,
    value: Number(!fault),
    labels: { when },
    note: fault,
  });
}

async function awaitPaths(trial: Trial): Promise<string | undefined> {
  const { clock, signal, parameters } = trial.context;
  const endMs = clock.monotonicMs() + parameters.recovery * 1000;
  for (;;) {
    const fault = await trial.redundancy.fault();
    if (!fault || clock.monotonicMs() >= endMs)
      return fault && `${fault} That is ${formatDuration(parameters.recovery)} later.`;
    await sleep(clock, pollMs(trial), signal);
  }
}

/**
 * Runs `disrupt` under verified I/O, and reports the stall and whether the paths came back. `disrupt` says whether it
 * took anything away. Gives whether the storage is fit for another trial.
 */
export async function underVerifiedIo(trial: Trial, what: string, disrupt: () => Promise<boolean>): Promise<boolean> {
  const { context, scratch } = trial;
  const { report, parameters } = context;
  const maxSeconds = oneFailoverSeconds(parameters);
  const io = new RunningFio(context, scratch, { job: verifiedWrites, maxSeconds, reportEveryMs: pollMs(trial) });
  const began = await io.advances(parameters.recovery);
  if (!began) report.incomplete('cut-short', `No I/O ran on ${scratch.name}, so ${what} was left alone.`);
  const disrupted = began && (await disrupt());
  const fault = disrupted ? await awaitPaths(trial) : undefined;
  // The first report may count only what was done before the stall.
  const resumed = disrupted && (await io.advances(parameters.recovery)) && (await io.advances(parameters.recovery));
  const { output, endedEarly, stuck } = await io.stop(parameters.recovery);
  if (!disrupted) return false;

  reportRedundancy(trial, `after ${what}`, fault);
  if (endedEarly) return false;
  const job = output.reports.at(-1)?.jobs[0];
  const longest = Math.max(job?.read?.maxLatencySeconds ?? 0, job?.write?.maxLatencySeconds ?? 0);
  const hung = stuck || !resumed;
  const { subject, kind } = scratch;
  if (hung) {
    const note = `I/O had not resumed ${formatDuration(parameters.recovery)} after ${what} was back.`;
    report.measure({ metric: 'storage_io_errors', subject, value: 1, note });
  } else if (longest > 0) {
    const conditions = { tool: 'fio', toolVersion: output.toolVersion };
    report.measure({
      metric: 'storage_stall_seconds',
      subject,
      value: longest,
      labels: { without: what, kind },
      conditions,
    });
  } else report.incomplete('cut-short', `fio gave no latency for the loss of ${what}.`);
  return !hung && !fault && output.status !== 'fault';
}
