import type { Labels } from '../model/measurement.js';
import type { MetricName } from '../model/metrics.js';

/** A number as a tool printed it, in base units. */
export interface Reading {
  metric: MetricName;
  value: number;
  /**
   * What it is of, in the tool's own terms: `gpu` (an index), `uuid`, `source` and `target` (indexes), `port`,
   * `counter`, `sensor`, `bytes`, `operation`. A check turns these into subjects.
   */
  labels: Labels;
}

export interface ParsedEvent {
  kind: string;
  code?: number;
  message: string;
  /** `pciAddress`, `part` (the name of a drive or memory module) and `severity`, where the line gives them. */
  labels: Labels;
  /** How often it happened, where it stands for later events that are like it. */
  times?: number;
}

/** What a tool says of which GPU is which. Other tools' output on the same node is named by it. */
export interface ParsedGpu {
  /** Where the output may hold several hosts. */
  host?: string;
  index?: number;
  uuid?: string;
  serial?: string;
  /** As sysfs spells it: "0000:9b:00.0". */
  pciAddress?: string;
  model?: string;
}

export interface ParsedOutput {
  /**
   * `fault` where the output reports a failure of what was tested; `incomplete` where the tool could not start,
   * did not finish or tested nothing. Whether a value is too slow is the gate's to say.
   */
  status: 'ok' | 'fault' | 'incomplete';
  toolVersion?: string;
  measurements: Reading[];
  events: ParsedEvent[];
  knownGpus?: ParsedGpu[];
  problems: string[];
}

/** Reads an output of any length in bounded memory. */
export interface LineReader<Output extends ParsedOutput = ParsedOutput> {
  read(line: string): void;
  finish(): Output;
}

export function readLines<Output extends ParsedOutput>(reader: LineReader<Output>, text: string): Output {
  for (const line of text.split('\n')) reader.read(line);
  return reader.finish();
}

/** How to read one outside tool. A format may return more than `ParsedOutput`, for its checks. */
export interface ToolFormat<Output extends ParsedOutput = ParsedOutput> {
  name: string;
  /**
   * Matches the first line of one run of the tool, by which a file of several runs or tools is split. It may match
   * other lines of the run too: a new run begins only where the same text is matched again.
   */
  start?: RegExp;
  /** The output is a list whose heading may repeat, so `start` only separates it from other tools' output. */
  isList?: boolean;
  /** For a tool whose processes each print the start: whether `next`, which begins so, is more of the run `before`. */
  continues?(before: string, next: string): boolean;
  /** For a tool whose output does not name its device: matches its command, which is then kept with the output. */
  command?: RegExp;
  /**
   * For a library's log lines: the tool that prints them. If that tool ends well, only a fault in these lines counts.
   */
  printedBy?: string;
  /** `detect` and `parse` take text from `cleanOutput`, and never throw. */
  detect(text: string): boolean;
  parse(text: string): Output;
  /** For a tool of which one run may be too long to hold. */
  reader?(): LineReader<Output>;
}

const LISTED_EVENTS = 50;
const MAX_EVENTS = 2000;
const MAX_PROBLEMS = 100;
const MAX_PROBLEM_LENGTH = 500;

/** Collects what a parser finds. A fault outranks an incomplete run, which outranks `ok`. */
export class OutputBuilder {
  toolVersion?: string;
  readonly measurements: Reading[] = [];
  readonly events: ParsedEvent[] = [];
  readonly knownGpus: ParsedGpu[] = [];
  private readonly lastEvents = new Map<string, ParsedEvent>();
  private readonly gpuKeys = new Set<string>();
  private readonly problems = new Set<string>();
  private status: ParsedOutput['status'] = 'ok';

  /** Leaves out a value that is absent or no finite number. */
  measure(metric: MetricName, value: number | undefined, labels: Labels = {}): void {
    if (value !== undefined && Number.isFinite(value)) this.measurements.push({ metric, value, labels });
  }

  /** A sick part can fill a log with one message, so after the first few events, repeats are only counted. */
  event(event: ParsedEvent): void {
    const key = `${event.kind} ${event.code} ${Object.entries(event.labels)}`;
    const last = this.lastEvents.get(key);
    if (last && this.events.length >= LISTED_EVENTS) last.times = (last.times ?? 1) + (event.times ?? 1);
    else if (this.events.length >= MAX_EVENTS && event.labels.host === undefined)
      this.incomplete(`there are over ${MAX_EVENTS} different events, and the later ones are left out`);
    else {
      const own = { ...event };
      this.events.push(own);
      this.lastEvents.set(key, own);
    }
  }

  /** A tool that samples in a loop describes each GPU many times, and one is kept. */
  knowGpu(gpu: ParsedGpu): void {
    const key = JSON.stringify(gpu);
    if (!this.gpuKeys.has(key)) this.knownGpus.push(gpu);
    this.gpuKeys.add(key);
  }

  /** Records a problem without changing the status. */
  remark(problem: string): void {
    if (this.problems.size < MAX_PROBLEMS) this.problems.add(problem.trim().slice(0, MAX_PROBLEM_LENGTH));
  }

  fault(problem: string): void {
    this.status = 'fault';
    this.remark(problem);
  }

  incomplete(problem: string): void {
    if (this.status === 'ok') this.status = 'incomplete';
    this.remark(problem);
  }

  build(): ParsedOutput {
    const { status, toolVersion, measurements, events } = this;
    const knownGpus = this.knownGpus.length > 0 ? { knownGpus: this.knownGpus } : {};
    return { status, toolVersion, measurements, events, ...knownGpus, problems: [...this.problems] };
  }
}
