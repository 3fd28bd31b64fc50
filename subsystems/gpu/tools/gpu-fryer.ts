import { formatCount } from '../../../shared/format.js';
import { asArray, asObject, asText, parseJson } from '../../../shared/parsing/find-json.js';
import { readNumber, readQuantity } from '../../../shared/parsing/read-value.js';
import { OutputBuilder, type ParsedOutput, readLines, type ToolFormat } from '../../../shared/parsing/tool-format.js';
import { showsGpuFault } from './cuda-errors.js';

const MAX_LINE_LENGTH = 65_536;
const MAX_GPUS = 64;
/** gpu-fryer prints a line of progress each second, and a working GPU finishes hundreds of products in one. */
const STALLED_SECONDS = 10;
const DETECTED = /^Detected GPU #(\d{1,3}): (?:Ok\()?"([^"]{1,80})"\)? \(([\da-f-]{36})?/;
const PROGRESS = /(?:^|- )(\d{1,12}) \(\d{1,18} Gflops\/s\)/g;
const RATE = /^GPU #(\d{1,3}): +(\S{1,20}) Gflops\/s \(min: /;
const TEMPERATURE = /^Temperature: ([\d.]{1,8})\D{1,4}\(min: [\d.]{1,30}, max: ([\d.]{1,8})\)/;
const THROTTLED = /^Throttling HW: .{0,40}true/;
const REASON = /^- GPU (\d{1,3})(?: - )?(GPU .*)/;
const FAILURE = /^Error: |Unable to (?:burn GPU|poll|initialize NVML)|^thread '.{1,60} panicked at/;
const JSON_REASONS = new Map([
  ['Throttling', 'GPU is throttled'],
  ['LowFlops', 'GPU is not performing as expected'],
  ['ZeroFlops', 'GPU reported 0 FLOPS'],
]);

interface Run {
  /** By CUDA's index, in the order of the columns of progress. */
  uuids: Map<string, string | undefined>;
  precision?: string;
  /** By column, for how long the GPU has done nothing while another worked. */
  idleSeconds: number[];
  rated: Set<string>;
  hasVerdict: boolean;
}

/** Reads the text and the lines of `--json` into the same facts. */
class GpuFryerReader {
  private readonly output = new OutputBuilder();
  private run?: Run;
  /** The GPU whose summary is being read. */
  private gpu?: string;

  read(whole: string): void {
    const line = whole.slice(0, MAX_LINE_LENGTH).trim();
    if (line.startsWith('{')) this.readJson(line);
    else if (line.includes('Gflops/s) ')) this.progress(Array.from(line.matchAll(PROGRESS), ([, done]) => done));
    else this.readText(line);
  }

  finish(): ParsedOutput {
    if (this.run) this.endRun(this.run);
    else this.output.incomplete('the output holds no run of gpu-fryer');
    return this.output.build();
  }

  private readText(line: string): void {
    const { output } = this;
    const [, index, model, uuid] = DETECTED.exec(line) ?? [];
    const [, rated, gigaflops] = RATE.exec(line) ?? [];
    const [, mean, peak] = TEMPERATURE.exec(line) ?? [];
    const [, blamed, reason] = REASON.exec(line) ?? [];
    if (index) this.detected(index, model, uuid);
    else if (/^Using (?:precision\(s\):|BF16$|FP32$)/.test(line))
      this.using(line.match(/\b(?:FP32|BF16|FP8)\b/g) ?? []);
    else if (rated) this.rate(rated, readQuantity(gigaflops, { '': 1e9 }));
    else if (peak) this.temperatures(readNumber(mean), readNumber(peak));
    else if (THROTTLED.test(line)) output.remark(`GPU ${this.gpu} was throttled: ${line}`);
    else if (reason) output.fault(`GPU ${blamed}: ${reason}`);
    else if (line === 'All GPUs seem healthy') this.current().hasVerdict = true;
    else if (line.includes('Some GPUs are not healthy')) this.unhealthy();
    else if (FAILURE.test(line)) this.failure(line);
  }

  private readJson(line: string): void {
    const record = asObject(parseJson(line));
    const gpus = asArray(record.gpus ?? record.detected_gpus ?? record.problems).map(asObject);
    const message = asText(record.message);
    if (record.type === 'detected_gpus') {
      for (const { index, name, uuid } of gpus) this.detected(asText(index) ?? '', asText(name), asText(uuid));
    } else if (record.type === 'feature_detection') this.using(['fp32', 'bf16', 'fp8'].filter((name) => record[name]));
    else if (record.type === 'progress') this.progress(gpus.map(({ nops }) => asText(nops)));
    else if (record.type === 'results') {
      for (const { burn_result, flops_avg } of gpus) {
        const { gpu_idx, temp_max } = asObject(burn_result);
        this.rate(asText(gpu_idx) ?? '', readNumber(flops_avg));
        this.temperatures(undefined, readNumber(temp_max));
      }
    } else if (record.type === 'problems') {
      this.current().hasVerdict = true;
      for (const { gpu_idx, reason } of gpus)
        this.output.fault(`GPU ${asText(gpu_idx)}: ${JSON_REASONS.get(asText(reason) ?? '') ?? asText(reason)}`);
    } else if (message) this.readText(`Error: ${message}`);
  }

  /** The run that a line belongs to. A new one begins if there is none yet, or `startsAnew` rules out the last. */
  private current(startsAnew?: (run: Run) => boolean): Run {
    if (this.run && !startsAnew?.(this.run)) return this.run;
    if (this.run) this.endRun(this.run);
    this.run = { uuids: new Map(), idleSeconds: [], rated: new Set(), hasVerdict: false };
    return this.run;
  }

  private detected(gpu: string, model: string | undefined, bareUuid: string | undefined): void {
    const uuid = bareUuid && `GPU-${bareUuid}`;
    this.current(({ uuids, hasVerdict }) => hasVerdict || uuids.has(gpu)).uuids.set(gpu, uuid);
    this.output.knowGpu({ index: Number(gpu), uuid, model });
  }

  private using(precisions: string[]): void {
    this.current(({ hasVerdict }) => hasVerdict).precision = precisions.join('+').toUpperCase();
  }

  private progress(products: (string | undefined)[]): void {
    const run = this.current(({ hasVerdict }) => hasVerdict);
    run.idleSeconds = products
      .slice(0, MAX_GPUS)
      .map((done, at) => (done === '0' ? (run.idleSeconds[at] ?? 0) + 1 : 0));
  }

  private labels(): Record<string, string> {
    const { uuids, precision } = this.current();
    const uuid = uuids.get(this.gpu ?? '');
    return { gpu: this.gpu ?? '', ...(uuid && { uuid }), ...(precision && { precision }) };
  }

  private rate(gpu: string, flops: number | undefined): void {
    const run = this.current(({ rated, hasVerdict }) => hasVerdict || rated.has(gpu));
    this.gpu = gpu;
    if (flops === undefined) return;
    run.rated.add(gpu);
    this.output.measure('gpu_burn_flops', flops, this.labels());
    // Early versions call such a GPU healthy.
    if (flops === 0) this.output.incomplete(`GPU ${gpu} shows no work`);
  }

  private temperatures(mean: number | undefined, peak: number | undefined): void {
    if (this.gpu === undefined || !peak) return;
    this.output.measure('burn_temperature_celsius', mean, this.labels());
    this.output.measure('burn_peak_temperature_celsius', peak, this.labels());
  }

  private unhealthy(): void {
    this.current().hasVerdict = true;
    this.output.fault('gpu-fryer says that some GPUs are not healthy');
  }

  private failure(line: string): void {
    if (showsGpuFault(line)) this.output.fault(line);
    else this.output.incomplete(line);
  }

  private endRun({ uuids, idleSeconds, rated, hasVerdict }: Run): void {
    const gpus = [...(uuids.size > 0 ? uuids : rated).keys()];
    // The tool judges means, so it passes a GPU that stopped late in a long run.
    for (const [column, seconds] of idleSeconds.entries()) {
      if (seconds >= STALLED_SECONDS && hasVerdict)
        this.output.fault(`GPU ${gpus[column] ?? column} did no work in the last ${formatCount(seconds, 'second')}`);
    }
    if (!hasVerdict) this.output.incomplete('the run ended without a verdict');
    else if (rated.size < Math.max(1, uuids.size, idleSeconds.length))
      this.output.incomplete('the run ended without a rate for every GPU');
  }
}

export const gpuFryerFormat: ToolFormat = {
  name: 'gpu-fryer',
  start: /^(?:Detected GPU #0: |\{"type":"detected_gpus")/,
  detect: (text) =>
    /^Detected GPU #\d{1,3}: (?:Ok\()?"|Gflops\/s\) \| Temperatures: |^GPU #\d{1,3}: {1,8}\d{1,12} Gflops\/s \(min|^Some GPUs are not healthy|Unable to burn GPU #|^\{"type":"(?:detected_gpus"|problems","\w{1,8}":\[|results","gpus":\[\{"burn_result)/m.test(
      text,
    ),
  parse: (text) => readLines(new GpuFryerReader(), text),
};
