import { metrics } from '../../shared/catalogue.js';
import { groupBy, unique } from '../../shared/collections.js';
import { AirworthyError } from '../../shared/errors.js';
import { formatNumber } from '../../shared/format.js';
import { limits } from '../../shared/limits.js';
import { OutputBuilder, type ParsedOutput, type Reading } from '../../shared/parsing/tool-format.js';

/** Until this much has been read, every value is kept and every run stands apart. */
const KEPT_WHOLE = { values: 50_000, runs: 2000 };

/** What a run's text says of its set-up. */
export interface RunConditions {
  model?: string;
  setUp?: string;
  /** The one host that all its ranks ran on. */
  rankHost?: string;
}

/** One run of one tool on one host. */
export interface Run extends ParsedOutput, RunConditions {
  /** Absent for text that no format knows. */
  format?: string;
  /** As the content names it. */
  host?: string;
}

/** What all the files of one command have given so far. */
export class Tally {
  private values = 0;
  private runs = 0;

  constructor(private readonly maxValues: number = limits.logValues) {}

  get isThinning(): boolean {
    return this.values > KEPT_WHOLE.values || this.runs > KEPT_WHOLE.runs;
  }

  add(values: number, runs = 0): void {
    this.values += values;
    this.runs += runs;
    if (this.values + this.runs <= this.maxValues) return;
    const limit = `the limit of ${formatNumber(this.maxValues)} different values`;
    throw new TooMuchError('too-large', `the logs hold more than ${limit}: read fewer nodes or tools at a time`);
  }
}

/** Unlike a fault of one file among many, this ends the whole reading. */
export class TooMuchError extends AirworthyError {}

interface Extremes {
  first: number;
  lowest?: Reading;
  highest?: Reading;
}

/** A run that later ones may be added to. */
class OpenRun {
  private readonly output = new OutputBuilder();
  private extremes?: Map<string, Extremes>;
  leftOut = 0;

  constructor(private readonly about: Omit<Run, keyof ParsedOutput>) {}

  /** Gives by how many values it has grown. */
  add(
    { status, toolVersion, problems, measurements, events, knownGpus = [] }: ParsedOutput,
    isThinning: boolean,
  ): number {
    const { output } = this;
    const sizeOf = (): number => output.measurements.length + output.events.length;
    const before = sizeOf();
    output.toolVersion ??= structuredClone(toolVersion);
    // A parser's strings are slices of the whole text, so they are copied to let that text be freed.
    for (const problem of structuredClone(problems)) output[status === 'ok' ? 'remark' : status](problem);
    for (const event of structuredClone(events)) output.event(event);
    for (const gpu of structuredClone(knownGpus)) output.knowGpu(gpu);
    for (const reading of isThinning ? this.thin(measurements) : structuredClone(measurements))
      output.measurements.push(reading);
    return sizeOf() - before;
  }

  /** Keeps each series' first, lowest and highest value, and every state that it was in. */
  private thin(readings: Reading[]): Reading[] {
    this.extremes ??= new Map();
    const kept: Reading[] = [];
    const keep = (reading: Reading): Reading => kept[kept.push({ ...reading }) - 1] as Reading;
    for (const reading of readings) {
      const { metric, value, labels } = reading;
      const isState = metrics[metric].unit === 'bitmask' || metrics[metric].states !== undefined;
      const key = [metric, isState ? value : '', ...Object.values(labels)].join('\n');
      const series: Extremes | undefined = this.extremes.get(key);
      const side = series && value < series.first ? 'lowest' : 'highest';
      const extreme = series?.[side];
      if (!series) this.extremes.set(key, { first: keep(reading).value });
      else if (extreme)
        extreme.value = side === 'lowest' ? Math.min(extreme.value, value) : Math.max(extreme.value, value);
      else if (value !== series.first) series[side] = keep(reading);
    }
    const labels = structuredClone(kept.map((reading) => reading.labels));
    for (const [at, reading] of kept.entries()) reading.labels = labels[at] ?? {};
    this.leftOut += readings.length - kept.length;
    return kept;
  }

  build(): Run {
    return { ...this.about, ...this.output.build() };
  }
}

/** One run for each host, where the output names hosts itself, as a federated scrape does. */
function splitByHost(run: Run): Run[] {
  const measurements = groupBy(run.measurements, ({ labels }) => labels.host);
  const events = groupBy(run.events, ({ labels }) => labels.host);
  const gpus = groupBy(run.knownGpus ?? [], ({ host }) => host);
  const hosts = unique([...measurements.keys(), ...events.keys()]);
  // An exporter in a container knows only the container's name, so a parallel shell's name for it is the better one.
  if (hosts.length <= 1) return [{ ...run, host: run.host ?? (hosts[0] || undefined) }];
  const ofHosts = hosts.map(
    (host): Run => ({
      ...run,
      host: host || run.host,
      status: 'ok',
      problems: [],
      measurements: measurements.get(host) ?? [],
      events: events.get(host) ?? [],
      knownGpus: gpus.get(host),
    }),
  );
  // What the tool says of the whole run cannot be put down to one of them.
  return run.status === 'ok' ? ofHosts : [...ofHosts, { ...run, measurements: [], events: [], knownGpus: [] }];
}

/** The runs of one file, in bounded memory however often they repeat. */
export class RunList {
  private readonly all: OpenRun[] = [];
  private readonly latest = new Map<string, OpenRun>();

  constructor(private readonly tally: Tally) {}

  /** `continues` says that it is more of the last such run. */
  add(whole: Run, continues = false): void {
    for (const run of splitByHost(whole)) {
      const { format, host, model, setUp, rankHost } = run;
      const about = { format, host, model, setUp, rankHost };
      const ranks = run.measurements.find(({ metric }) => metric === 'nccl_ranks');
      const key = JSON.stringify([about, ranks]);
      const isThinning = this.tally.isThinning || run.measurements.length > KEPT_WHOLE.values;
      let open = continues || isThinning ? this.latest.get(key) : undefined;
      if (!open) {
        open = new OpenRun(structuredClone(about));
        this.all.push(open);
        this.latest.set(key, open);
        this.tally.add(0, 1);
      }
      this.tally.add(open.add(run, isThinning));
    }
  }

  build(): { runs: Run[]; thinnedValues: number } {
    return {
      runs: this.all.map((run) => run.build()),
      thinnedValues: this.all.reduce((count, run) => count + run.leftOut, 0),
    };
  }
}
