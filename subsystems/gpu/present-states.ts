import type { CheckContext } from '../../agent/checks/check-runner.js';
import type { Unseen } from '../../agent/checks/unseen.js';
import { reportUnseen } from '../../agent/checks/unseen.js';
import type { Frame } from '../../agent/telemetry/telemetry.js';
import { listNames } from '../../shared/analysis/sentences.js';
import { metrics } from '../../shared/catalogue.js';
import { formatDuration } from '../../shared/format.js';
import type { GpuInfo } from '../../shared/model/inventory.js';
import type { MetricName } from '../../shared/model/metrics.js';
import { gpuSubject } from '../../shared/model/subject.js';
import { sleep } from '../../shared/time/clock.js';
import type { ReadGpu } from './readings.js';
import { readingsOf } from './readings.js';

const INTERVAL_MS = 500;
/** A state is read at least this often, since one reading by nvidia-smi may use up its whole time. */
const MIN_READINGS = 3;

/** A state of a GPU that can be read without loading it, such as a slowdown. */
export interface PresentState {
  metric: MetricName;
  /** How long a bad reading may take to clear by itself. By default one reading decides. */
  clearsWithinMs?: number;
  /** By default the state applies to every GPU. */
  appliesTo?(gpu: GpuInfo): boolean;
  /** By default the sampled metric of the same name is read. */
  read?(read: ReadGpu): number | undefined;
  /** What a healthy GPU shows. The default is zero. */
  expected?(gpu: GpuInfo): number | undefined;
  /** Each GPU must give a reading. Without this, only a GPU whose siblings give one must. */
  isRequired?: boolean;
  /** Names the cause, to complete the sentence "All readings show …". */
  cause?(read: ReadGpu): string;
  /** Returns a reason if it is too early to judge a state that has not cleared. */
  tooEarly?(values: (number | undefined)[]): Promise<string | undefined>;
}

/** Measures each state on each GPU. A bad reading that may clear is repeated, so only a suspect node waits. */
export async function reportStates(
  context: CheckContext<Unseen>,
  gpus: GpuInfo[],
  states: PresentState[],
  first: Frame,
): Promise<void> {
  const { report, telemetry, clock, signal } = context;
  const valueIn = (frame: Frame, state: PresentState, gpu: GpuInfo): number | undefined =>
    state.read ? state.read(readingsOf(frame, gpu)) : readingsOf(frame, gpu)(state.metric);
  let open = states.flatMap((state) => {
    const own = gpus.filter((gpu) => state.appliesTo?.(gpu) ?? true);
    const readable = own.filter((gpu) => valueIn(first, state, gpu) !== undefined);
    const unread = own
      .filter((gpu) => !readable.includes(gpu) && (readable.length > 0 || state.isRequired))
      .map((gpu) => gpuSubject(gpu).label);
    if (unread.length > 0)
      reportUnseen(context, `The driver gave no reading on ${listNames(unread)} for: ${metrics[state.metric].title}.`);
    return readable.map((gpu) => ({ state, gpu }));
  });

  for (let frame = first, readings = 1; ; readings++) {
    const elapsedMs = frame.monotonicMs - first.monotonicMs;
    const waiting = [];
    for (const { state, gpu } of open) {
      const { metric, clearsWithinMs } = state;
      const [subject, value, expected] = [gpuSubject(gpu), valueIn(frame, state, gpu), state.expected?.(gpu)];
      if (value === (expected ?? 0) || clearsWithinMs === undefined) {
        report.measure({ metric, subject, value: value as number, expected });
      } else if (elapsedMs < clearsWithinMs || readings < MIN_READINGS) waiting.push({ state, gpu });
      else if (value === undefined) {
        // A missing reading does not show that the state has passed.
        report.incomplete('unsupported', `${subject.label} stopped giving readings for: ${metrics[metric].title}.`);
      } else {
        const early = await state.tooEarly?.(gpus.map((one) => valueIn(frame, state, one)));
        const cause = state.cause?.(readingsOf(frame, gpu)) ?? 'it';
        const note = `All ${readings} readings over ${Math.round(elapsedMs / 1000)} s show ${cause}.`;
        if (early) report.incomplete('skipped', early);
        else report.measure({ metric, subject, value, expected, note });
      }
    }
    open = waiting;
    if (open.length === 0) return;
    await sleep(clock, INTERVAL_MS, signal);
    frame = await telemetry.sampleNow();
  }
}

/** How long after a boot NVLinks may rightly be down, and their fabric not joined. The live rules wait as long. */
const SETTLING_SECONDS = 300;

/** For a node whose NVLinks are not up: returns a reason if it booted too recently to be judged. */
export async function nvlinkSettling({ host }: CheckContext<unknown>): Promise<string | undefined> {
  const seconds = Number.parseFloat((await host.files.read('/proc/uptime')) ?? '');
  if (!(seconds < SETTLING_SECONDS)) return undefined;
  return `The node booted ${formatDuration(Math.round(seconds))} ago, and its NVLink fabric is not up yet.`;
}
