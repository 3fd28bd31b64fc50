import type { Command } from '../../../agent/host/processes.js';
import { formatPercent } from '../../../shared/format.js';
import { ThinnedSeries } from '../../../shared/parsing/thinned-series.js';
import { OutputBuilder, type ParsedOutput, readLines, type ToolFormat } from '../../../shared/parsing/tool-format.js';

const KEPT_RATES = 512;
const MAX_GPUS = 64;
/** A healthy GPU reports about once a second. */
const SILENT_SECONDS = 60;
const SILENT_SHARE_OF_SHORT_RUN = 0.02;
const SILENT_BATCHES = 4;
const SILENT_SECONDS_AT_START = 300;
const PROGRESS = /(\d{1,3}\.\d)% +proc'd: (.*?) errors: (.*?) temps:/;
const FAILURE = /^(?:Couldn't init|Failure during compute|No CUDA devices|No clients are alive|terminate called)/;

export interface GpuBurnWorker {
  /** Matrix products so far. */
  processed: number;
  /** One rate for each batch but the first, whose time includes the start-up. */
  flops: ThinnedSeries<number>;
  wrongResults: boolean;
  died: boolean;
  verdict?: string;
  /** In seconds since the run began. Until the worker's first batch, this is when another worker first reported. */
  lastBatchAt: number;
  /** The first batch's time includes the start-up, and counts only until there is a second. */
  longestBatchSeconds: number;
}

/** gpu-burn loads its compare kernel from the working folder, so `folder` must be the one that it is installed in. */
export function gpuBurnCommand(seconds: number, folder: string | undefined, env: Record<string, string>): Command {
  return { program: 'gpu_burn', args: ['-tc', String(Math.ceil(seconds))], cwd: folder, env };
}

/** Reads line by line in bounded memory: two days of gpu-burn print about a gigabyte. */
export class GpuBurnReader {
  readonly workers: GpuBurnWorker[] = [];
  private readonly failures = new Set<string>();
  private testedCount?: number;
  /** The default is for a log without its first lines. It makes both limits on silence equal. */
  private runSeconds = SILENT_SECONDS / SILENT_SHARE_OF_SHORT_RUN;
  private now = 0;
  private isWindingDown = false;

  /** `atSeconds` is the time since the start, where the run is live. A log's time comes from its percentages. */
  read(whole: string, atSeconds?: number): void {
    const line = whole.slice(0, 8192).trim();
    const progress = line.includes('temps:') ? PROGRESS.exec(line) : undefined;
    this.runSeconds = Number(/^Burning for (\d{1,9}) seconds/.exec(line)?.[1]) || this.runSeconds;
    if (progress) {
      this.now = atSeconds ?? (Number(progress[1]) / 100) * this.runSeconds;
      this.readProgress(progress[2] ?? '', progress[3] ?? '');
    }
    if (line.startsWith('Killing processes')) {
      this.now = atSeconds ?? this.now;
      this.isWindingDown = true;
    }
    const tested = /^Tested (\d{1,2}) GPUs:/.exec(line);
    if (tested) this.testedCount = Number(tested[1]);
    const [, index, verdict] = /^GPU (\d{1,2}): (OK|FAULTY)$/.exec(line) ?? [];
    if (verdict) {
      const worker = this.worker(Number(index));
      worker.verdict = verdict;
      worker.wrongResults ||= verdict === 'FAULTY' && !worker.died;
    }
    // In a file of several runs, the last must finish too.
    if (/^Burning for \d/.test(line)) this.testedCount = undefined;
    if (FAILURE.test(line) && this.failures.size < MAX_GPUS) this.failures.add(line);
  }

  /** After a CUDA fault a worker waits for ever, and the tool still calls it OK. */
  hasStalled({ processed, died, lastBatchAt, longestBatchSeconds }: GpuBurnWorker): boolean {
    const least = Math.min(SILENT_SECONDS, SILENT_SHARE_OF_SHORT_RUN * this.runSeconds);
    return processed > 0 && !died && this.now - lastBatchAt > Math.max(least, SILENT_BATCHES * longestBatchSeconds);
  }

  /** Moves a live run's time on, and gives how much longer its quietest worker may stay silent. */
  secondsUntilStall(atSeconds: number): number {
    if (this.isWindingDown) return Number.POSITIVE_INFINITY;
    this.now = atSeconds;
    const deadlines = this.workers.map(({ processed, died, lastBatchAt, longestBatchSeconds }) => {
      const allowed = processed > 0 ? SILENT_SECONDS : SILENT_SECONDS_AT_START;
      return died ? Number.POSITIVE_INFINITY : lastBatchAt + Math.max(allowed, SILENT_BATCHES * longestBatchSeconds);
    });
    return Math.min(...deadlines) - atSeconds;
  }

  finish(): ParsedOutput {
    const output = new OutputBuilder();
    for (const [index, worker] of this.workers.entries()) {
      const [name, labels] = [`GPU ${index}`, { gpu: String(index) }];
      const rates = worker.flops.values.toSorted((left, right) => left - right);
      if (worker.verdict || worker.wrongResults) {
        output.measure('gpu_burn_faulty', Number(worker.wrongResults || worker.verdict === 'FAULTY'), labels);
      }
      output.measure('gpu_burn_flops', rates[rates.length >> 1], labels);
      if (worker.wrongResults) output.fault(`${name} computed wrong results`);
      if (worker.died && worker.processed > 0) output.fault(`the worker on ${name} died`);
      else if (this.hasStalled(worker))
        output.fault(`${name} stopped working at ${formatPercent(worker.lastBatchAt / this.runSeconds)} of the run`);
      else if (worker.processed === 0)
        output.incomplete(`${name} shows no work${worker.died ? ', and its worker died' : ''}`);
    }
    for (const failure of this.failures) {
      if (failure.startsWith('Failure during compute')) output.fault(failure);
      else output.incomplete(failure);
    }
    const verdicts = this.workers.filter(({ verdict }) => verdict).length;
    if (verdicts === 0 || verdicts !== this.testedCount || verdicts !== this.workers.length) {
      output.incomplete('the run ended without a verdict on every GPU');
    }
    return output.build();
  }

  private worker(index: number): GpuBurnWorker {
    const fresh = (): GpuBurnWorker => ({
      processed: 0,
      flops: new ThinnedSeries(KEPT_RATES),
      wrongResults: false,
      died: false,
      lastBatchAt: this.now,
      longestBatchSeconds: 0,
    });
    while (this.workers.length <= index) this.workers.push(fresh());
    return this.workers[index] ?? fresh();
  }

  private readProgress(work: string, errors: string): void {
    const batches = [...work.matchAll(/(?:^| )(-?\d{1,12})K? \((\d{1,12}|-?nan|inf) Gflop\/s\)/g)].slice(0, MAX_GPUS);
    // A count can overflow to negative, beside the "- " that separates GPUs.
    const counts = [...errors.matchAll(/-?\d+/g)];
    for (const [index, [, count, gigaflops]] of batches.entries()) {
      const [worker, processed] = [this.worker(index), Number(count)];
      worker.died ||= processed === -1;
      // A dead worker's error count is whatever was left in memory.
      if (worker.died) continue;
      worker.wrongResults ||= Number(counts[index]?.[0] ?? 0) !== 0;
      if (processed === worker.processed) continue;
      if (worker.processed > 0 && Number.isFinite(Number(gigaflops))) worker.flops.add(Number(gigaflops) * 1e9);
      const earlier = worker.flops.values.length > 1 ? worker.longestBatchSeconds : 0;
      worker.longestBatchSeconds = Math.max(earlier, this.now - (worker.processed > 0 ? worker.lastBatchAt : 0));
      worker.lastBatchAt = this.now;
      worker.processed = processed;
    }
  }
}

/** Where the output is no terminal, each worker prints the banner again when it ends. */
function continues(before: string, next: string): boolean {
  const percent = /\b\d{1,3}\.\d(?=% +proc'd)/g;
  const [reached = 0, resumed = 100] = [before.match(percent)?.at(-1), next.match(percent)?.[0]];
  return !/^Tested \d+ GPUs:/m.test(before) && !next.startsWith('GPU 0') && Number(resumed) >= Number(reached);
}

export const gpuBurnFormat: ToolFormat = {
  name: 'gpu-burn',
  start: /^(?:GPU 0: (?=.{1,100} \(UUID: )|Run length not specified|Using compare file: |Burning for (?=\d))/,
  continues,
  detect: (text) =>
    /% {1,4}proc'd: |^Tested \d+ GPUs:|^Burning for \d+ seconds|^Using compare file: |^\s{0,8}GPU \d{1,2}: FAULTY\s*?$|^Failure during compute|^No clients are alive/m.test(
      text,
    ),
  parse: (text) => readLines(new GpuBurnReader(), text),
  reader: () => new GpuBurnReader(),
};
