// Asks for dcgm-exporter's series a page of time at once. A plain selector in a range query would repeat each last
// sample for five minutes, and so hide a GPU that has gone. Every query here names the time that it may look back.

import { metrics } from '../../../shared/catalogue.js';
import { chunked } from '../../../shared/collections.js';
import { AirworthyError } from '../../../shared/errors.js';
import type { Labels } from '../../../shared/model/measurement.js';
import type { MetricName } from '../../../shared/model/metrics.js';
import type { Series } from '../../../shared/model/sample.js';
import { dcgmNodeOf, dcgmSeries, inBaseUnits } from '../../../subsystems/nvidia/tools/dcgm-fields.js';
import { QueryClient } from './query-client.js';
import type { AnsweredSeries } from './read-answer.js';
import type { PrometheusSettings } from './settings.js';

/** Prometheus allows 11,000 steps in a query, and VictoriaMetrics 30,000. */
const MAX_STEPS = 720;
/** Until the fleet's size is known. */
const FIRST_STEPS = 60;
/** About 15 MB of JSON. Prometheus allows 50 million. */
const SAMPLES_PER_QUERY = 750_000;
/** VictoriaMetrics allows a query of 16 KiB. */
const GPUS_PER_QUERY = 200;
const PROBED_STEPS = 5;
const PAGES_PER_LISTING = 8;
const QUERIES_AT_ONCE = 3;
const LISTS_PER_SLAB = 1000;
/** A shorter page is read whole, since asking what has changed would cost more. */
const MIN_STEPS_TO_SUMMARIZE = 10;

/** A column's metric and labels, without its GPU. Each is one shared object, so it can be a map's key. */
export type Reading = Omit<Series, 'subject'>;

/** What one page holds of one GPU in one node. Each list has a place for each step. */
export interface PagedGpu {
  /** Its UUID, or else its node and index. */
  id: string;
  /** The labels of its earliest and latest samples, with their steps. */
  first: { labels: Labels; step: number };
  last: { labels: Labels; step: number };
  /** Whether it gave any reading of those that always change. A lost GPU may go on giving its last Xid. */
  isRead: Uint8Array;
  /** NaN where there was no sample. */
  readings: Map<Reading, Float64Array>;
  /** By each code that the Xid gauge showed, the time of the step's first sample with it, or NaN. */
  xids: Map<number, Float64Array>;
}

export interface Page {
  /** Its first step ends one step after this. */
  fromMs: number;
  steps: number;
  /** By node, then by the GPU's id. */
  nodes: Map<string, Map<string, PagedGpu>>;
}

/** By a series' name. The spellings of one field share theirs. */
const readings = new Map<string, Reading>();
for (const [name, { metric, counter }] of dcgmSeries) {
  const same = [...readings.values()].find((one) => one.metric === metric && one.labels?.counter === counter);
  if (metric) readings.set(name, same ?? (counter ? { metric, labels: { counter } } : { metric }));
}

/** Whether a series mostly keeps its value for hours. The Xid gauge has no metric. */
function isSteady(name: string): boolean {
  const metric = dcgmSeries.get(name)?.metric;
  if (!metric || metric === 'gpu_memory_clock_hertz') return true;
  const { counter, unit, load } = metrics[metric];
  return counter === true || unit === 'flag' || unit === 'count' || load === 'power-limit';
}

/** Unlike `Promise.all` alone, it leaves no query running when it throws. */
async function inParallel(tasks: (() => Promise<void>)[]): Promise<void> {
  const errors: unknown[] = [];
  const work = async (): Promise<void> => {
    for (let task = tasks.shift(); task && errors.length === 0; task = tasks.shift())
      await task().catch((error) => errors.push(error));
  };
  await Promise.all(Array.from({ length: QUERIES_AT_ONCE }, work));
  if (errors.length > 0) throw errors[0];
}

/** By a GPU's UUID, the value of a series that had no other throughout a page. */
type Constants = Map<string, number>;

export class PageQueries {
  readonly client: QueryClient;
  /** The series that the server has had. */
  readonly found = new Set<string>();
  private readonly stepMs: number;
  private readonly names: string[];
  private constants = new Map<string, Constants>();
  /** Whether series have more samples than steps. Only then is it worth the server's work to choose one for each. */
  private isDense?: boolean;
  private listed?: { names: string[]; fromMs: number; toMs: number };
  private slab = new Float64Array();
  private steps = FIRST_STEPS;
  private maxSteps = MAX_STEPS;

  /** Reads the Xid gauge, and the series of the metrics that are `wanted`. */
  constructor(
    private readonly settings: PrometheusSettings,
    signal: AbortSignal,
    wanted: (metric: MetricName) => boolean = () => true,
  ) {
    this.client = new QueryClient(settings, signal);
    this.stepMs = Math.round(settings.step * 1000);
    this.names = [...dcgmSeries].filter(([, { metric }]) => !metric || wanted(metric)).map(([name]) => name);
  }

  /** The error for a time in which there is nothing to read. */
  nothingFound(when: string): AirworthyError {
    const { selector } = this.settings;
    const what = `no readings of dcgm-exporter${selector ? ` with {${selector}}` : ''} ${when}`;
    return new AirworthyError('not-found', `Prometheus at ${this.client.name} has ${what}`);
  }

  /** Both times are whole steps. Each page is asked for while the one before it is in use. */
  async *pages(fromMs: number, toMs: number): AsyncGenerator<Page> {
    for (let next = this.nextPage(fromMs, toMs); ; ) {
      const page = await next;
      if (!page) return;
      next = this.nextPage(page.fromMs + page.steps * this.stepMs, toMs);
      // It is thrown where it is awaited, unless the caller has stopped by then.
      next.catch(() => undefined);
      yield page;
    }
  }

  private async nextPage(startMs: number, toMs: number): Promise<Page | undefined> {
    for (let [fromMs, span] = [startMs, this.steps]; fromMs < toMs; ) {
      const steps = Math.min(span, Math.round((toMs - fromMs) / this.stepMs));
      try {
        const names = await this.namesIn(fromMs, fromMs + steps * this.stepMs, toMs);
        // The time before the first sample may be years, and is crossed in ever longer strides.
        if (names.length === 0) [fromMs, span] = [fromMs + steps * this.stepMs, span * 2];
        else if (steps > this.steps) span = this.steps;
        else return await this.readPage({ fromMs, steps, nodes: new Map() }, names);
      } catch (error) {
        if (!(error instanceof AirworthyError) || error.code !== 'too-large' || steps === 1) throw error;
        span = this.steps = this.maxSteps = Math.ceil(Math.min(steps, this.steps) / 2);
      }
    }
    return undefined;
  }

  /** One answer serves the next pages too, up to `endMs`. A name that a page lacks only costs it an empty query. */
  private async namesIn(fromMs: number, toMs: number, endMs: number): Promise<string[]> {
    const { listed } = this;
    if (listed && listed.names.length > 0 && fromMs > listed.fromMs && toMs <= listed.toMs) return listed.names;
    const untilMs = listed?.names.length ? Math.min(endMs, fromMs + (toMs - fromMs) * PAGES_PER_LISTING) : toMs;
    // If this is too much for the server, the next attempt asks about one page.
    this.listed = undefined;
    const all = await this.client.names(`{__name__=~"${this.names.join('|')}",${this.matchers()}}`, fromMs, untilMs);
    this.listed = { names: this.names.filter((name) => all.includes(name)), fromMs, toMs: untilMs };
    return this.listed.names;
  }

  private async readPage(page: Page, names: string[]): Promise<Page> {
    this.isDense ??= await this.findDensity(page, names);
    const constants = new Map<string, Constants>();
    const unchanged = new Map<string, Constants>();
    const summarizes = page.steps >= MIN_STEPS_TO_SUMMARIZE && !names.every(isSteady);
    await inParallel(
      names.map((name) => async () => {
        if (!summarizes || !isSteady(name)) return this.readSeries(page, name);
        const own = await this.summarize(page, name);
        // A value that is new may have begun at any time in the page.
        const before = this.constants.get(name);
        const same = new Map([...own].filter(([uuid, value]) => uuid && value === (before?.get(uuid) ?? 0)));
        const changed = [...own.keys()].filter((uuid) => !same.has(uuid));
        constants.set(name, own);
        if (changed.length > Math.max(same.size, GPUS_PER_QUERY)) return this.readSeries(page, name);
        unchanged.set(name, same);
        for (const uuids of chunked(changed, GPUS_PER_QUERY)) await this.readSeries(page, name, uuids);
      }),
    );
    const gpus = [...page.nodes.values()].flatMap((own) => [...own.values()]);
    for (const [name, values] of unchanged) this.fill(gpus, name, values);
    const isAllSteady = names.every(isSteady);
    for (const gpu of isAllSteady ? gpus : [])
      for (const column of gpu.readings.values())
        for (const [step, value] of column.entries()) if (!Number.isNaN(value)) gpu.isRead[step] = 1;
    this.constants = constants;
    if (gpus.length > 0) this.steps = Math.max(1, Math.min(this.maxSteps, Math.floor(SAMPLES_PER_QUERY / gpus.length)));
    return page;
  }

  /** Undefined where the page's last steps have no samples to tell by. */
  private async findDensity({ fromMs, steps }: Page, names: string[]): Promise<boolean | undefined> {
    const [name = ''] = names;
    const query = `max(count_over_time(${this.selectorOf(name)}[${PROBED_STEPS * this.stepMs}ms]))`;
    let isDense: boolean | undefined;
    await this.client.instant(query, fromMs + steps * this.stepMs, ({ samples }) => {
      isDense = (samples[1] as number) > PROBED_STEPS + 1;
    });
    return isDense;
  }

  /** NaN for a GPU whose value may have changed. */
  private async summarize({ fromMs, steps }: Page, name: string): Promise<Constants> {
    const ask = async (end: 'min' | 'max', uuids?: string[]): Promise<Constants> => {
      const values: Constants = new Map();
      const query = `${end} by (UUID) (${end}_over_time(${this.selectorOf(name, uuids)}[${steps * this.stepMs}ms]))`;
      await this.client.instant(query, fromMs + steps * this.stepMs, ({ labels: { UUID = '' }, samples }) =>
        values.set(UUID, samples[1] as number),
      );
      return values;
    };
    const values = await ask('max');
    if (values.size > 0) this.found.add(name);
    // None of these series is ever negative, and most stay at zero.
    const raised = [...values.keys()].filter((uuid) => values.get(uuid) !== 0);
    // An Xid may have gone and come again between two samples that agree.
    const isAsked = raised.length > 0 && dcgmSeries.get(name)?.metric;
    const least = isAsked ? await ask('min', raised.length <= GPUS_PER_QUERY ? raised : undefined) : undefined;
    for (const uuid of raised) if (least?.get(uuid) !== values.get(uuid)) values.set(uuid, Number.NaN);
    return values;
  }

  private selectorOf(name: string, uuids?: string[]): string {
    const pattern = uuids?.map((uuid) => uuid.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')).join('|');
    return `${name}{${this.matchers()}${uuids ? `,UUID=~${JSON.stringify(pattern)}` : ''}}`;
  }

  /** Gives each GPU its value at the steps at which it was read. Those that were read throughout share their lists. */
  private fill(gpus: PagedGpu[], name: string, values: Constants): void {
    const [field, reading] = [dcgmSeries.get(name), readings.get(name)];
    const shared = new Map<number, Float64Array>();
    for (const gpu of gpus) {
      const raw = values.get(gpu.id);
      if (!field || !reading || raw === undefined || gpu.readings.has(reading)) continue;
      const value = inBaseUnits(field, raw);
      const isWhole = !gpu.isRead.includes(0);
      const known = isWhole ? shared.get(value) : undefined;
      const list = known ?? this.listIn(gpu.readings, reading, gpu.isRead.length);
      for (let step = 0; !known && step < list.length; step++) if (gpu.isRead[step]) list[step] = value;
      if (isWhole) shared.set(value, list);
      gpu.readings.set(reading, list);
    }
  }

  private readSeries(page: Page, name: string, uuids?: string[]): Promise<void> {
    const { stepMs } = this;
    const { fromMs, steps } = page;
    const selector = this.selectorOf(name, uuids);
    const take = (series: AnsweredSeries): void => this.take(page, name, series);
    const toMs = fromMs + steps * stepMs;
    // Every sample of the Xid gauge is read, since a harmless code often follows a fatal one within seconds.
    return dcgmSeries.get(name)?.metric && this.isDense !== false
      ? this.client.range(`last_over_time(${selector}[${stepMs}ms])`, fromMs + stepMs, toMs, take)
      : this.client.instant(`${selector}[${steps * stepMs}ms]`, toMs, take);
  }

  /** A GPU has a series for each pod, MIG instance and Prometheus that it was seen by. The highest value counts. */
  private take(page: Page, name: string, { labels, samples }: AnsweredSeries): void {
    const field = dcgmSeries.get(name);
    if (!field) return;
    this.found.add(name);
    const gpu = this.gpuOf(page, labels);
    const column = field.metric && this.listIn(gpu.readings, readings.get(name), page.steps);
    const isHeartbeat = !isSteady(name);
    // Scrapes may have become more frequent since they were counted.
    if (samples.length / 2 > 1.5 * page.steps + 1) this.isDense = true;
    let last = -1;
    for (let at = 0; at < samples.length; at += 2) {
      const atMs = Math.round((samples[at] as number) * 1000);
      const step = Math.ceil((atMs - page.fromMs) / this.stepMs) - 1;
      const value = inBaseUnits(field, samples[at + 1] as number);
      if (!(step >= 0 && step < page.steps) || Number.isNaN(value)) continue;
      if (last < 0 && step < gpu.first.step) gpu.first = { labels, step };
      if (column && (step === last || !((column[step] as number) >= value))) column[step] = value;
      last = step;
      if (isHeartbeat) gpu.isRead[step] = 1;
      if (column || value <= 0) continue;
      const timesMs = this.listIn(gpu.xids, value, page.steps);
      if (!((timesMs[step] as number) <= atMs)) timesMs[step] = atMs;
    }
    if (last > gpu.last.step) gpu.last = { labels, step: last };
  }

  private gpuOf({ nodes, steps }: Page, labels: Labels): PagedGpu {
    const { nodeLabel } = this.settings;
    const node = (nodeLabel === undefined ? dcgmNodeOf(labels) : labels[nodeLabel]) ?? '';
    const id = labels.UUID ?? labels.uuid ?? `${node}/gpu${labels.gpu}`;
    const gpus = nodes.get(node) ?? new Map<string, PagedGpu>();
    const gpu = gpus.get(id) ?? {
      id,
      first: { labels, step: steps },
      last: { labels, step: -1 },
      isRead: new Uint8Array(steps),
      readings: new Map(),
      xids: new Map(),
    };
    nodes.set(node, gpus.set(id, gpu));
    return gpu;
  }

  /** Lists are cut from slabs, since memory of their own would cost more than filling them. */
  private listIn<Key>(lists: Map<Key, Float64Array>, key: Key, steps: number): Float64Array {
    const known = lists.get(key);
    if (known) return known;
    if (this.slab.length < steps) this.slab = new Float64Array(steps * LISTS_PER_SLAB).fill(Number.NaN);
    const list = this.slab.subarray(0, steps);
    this.slab = this.slab.subarray(steps);
    lists.set(key, list);
    return list;
  }

  /** The exporter gives the same names to series of NVLinks and NVSwitches, and a demo's /metrics to simulated GPUs. */
  private matchers(): string {
    return [
      'gpu!=""',
      'nvlink=""',
      'simulated!="true"',
      ...(this.settings.selector ? [this.settings.selector] : []),
    ].join();
  }
}
