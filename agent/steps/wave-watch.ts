import { increaseBetween } from '../../shared/analysis/counts.js';
import { metrics } from '../../shared/catalogue.js';
import type { NodeEvent } from '../../shared/model/event.js';
import type { GpuInfo } from '../../shared/model/inventory.js';
import type { Series } from '../../shared/model/sample.js';
import type { Cancel } from '../../shared/time/clock.js';
import type { CounterIncrease, WaveMemory } from '../checks/check-runner.js';
import type { Outbox } from '../outbox.js';
import type { ErrorCoverage, Frame, Telemetry } from '../telemetry/telemetry.js';

/** Saves are spaced out, so that a storm of errors does not cause a commit for every frame. */
const FRAMES_BETWEEN_SAVES = 10;

interface Counter {
  series: Series;
  increase: number;
  observedSeconds: number;
  last: number;
  lastAtMs: number;
}

type CounterState = Record<string, Counter>;

interface Column {
  index: number;
  series: Series;
  key: string;
  countsErrors: boolean;
  counter?: Counter;
}

/**
 * Sums each counter's increase, across its resets. The device keeps counting while the agent is down, so the tally
 * is saved only when it holds errors that a reset of the device would otherwise hide.
 */
export class CounterTally {
  private series?: readonly Series[];
  private columns: Column[] = [];
  private isUnsaved = false;
  private framesSinceSave = Number.POSITIVE_INFINITY;

  constructor(
    private readonly counters: CounterState,
    private readonly onSave: (counters: CounterState) => void,
  ) {}

  add({ series, values, atMs }: Frame): void {
    if (this.series !== series) this.findColumns(series);
    for (const column of this.columns) {
      const value = values[column.index] ?? Number.NaN;
      if (Number.isNaN(value)) continue;
      if (!column.counter) {
        column.counter = { series: column.series, increase: 0, observedSeconds: 0, last: value, lastAtMs: atMs };
        this.counters[column.key] = column.counter;
        this.isUnsaved = true;
      }
      const { counter } = column;
      if (value !== counter.last && column.countsErrors) this.isUnsaved = true;
      counter.increase += increaseBetween(counter.last, value);
      counter.observedSeconds += Math.max(0, atMs - counter.lastAtMs) / 1000;
      counter.last = value;
      counter.lastAtMs = atMs;
    }
    if (++this.framesSinceSave >= FRAMES_BETWEEN_SAVES && this.isUnsaved) this.save();
  }

  increasesUpTo(frame: Frame): CounterIncrease[] {
    this.add(frame);
    const present = new Set(
      this.columns.filter(({ index }) => !Number.isNaN(frame.values[index])).map(({ counter }) => counter),
    );
    // An increase is reported even if the counter is now unreadable. A zero needs a current reading.
    const known = Object.values(this.counters).filter((counter) => counter.increase !== 0 || present.has(counter));
    return known.map((counter) => {
      const { series, increase, observedSeconds, last } = counter;
      return { series, increase, observedSeconds, ...(present.has(counter) && { latest: last }) };
    });
  }

  save(): void {
    this.framesSinceSave = 0;
    this.onSave(this.counters);
    this.isUnsaved = false;
  }

  private findColumns(all: readonly Series[]): void {
    this.series = all;
    this.columns = all.flatMap((series, index) => {
      const { counter, better } = metrics[series.metric];
      const key = counter && JSON.stringify([series.metric, series.subject.id, series.labels]);
      return key ? [{ index, series, key, countsErrors: better === 'lower', counter: this.counters[key] }] : [];
    });
  }
}

const STATE_KEY = 'wave';
const COUNTERS_KEY = 'wave-counters';
const MAX_EVENTS = 500;

interface WatchState {
  waveId: string;
  gpus: GpuInfo[];
  lapsesBefore: number;
  /** Where errors were read from when the wave began. The name is part of the stored state. */
  firstSight?: ErrorCoverage['source'];
  events: NodeEvent[];
  values: Record<string, unknown>;
  hasEnded?: boolean;
}

interface WaveWatchOptions {
  outbox: Outbox;
  telemetry: Telemetry;
}

/** Follows the node from a wave's start to its end, so that no error hides between steps or behind a restart. */
export class WaveWatch implements WaveMemory {
  private readonly stopWatching: Cancel;
  private readonly tally: CounterTally;

  private constructor(
    private readonly state: WatchState,
    counters: CounterState,
    private readonly options: WaveWatchOptions,
  ) {
    this.tally = new CounterTally(counters, (changed) => options.outbox.setState({ [COUNTERS_KEY]: changed }));
    this.stopWatching = options.telemetry.watch((frame) => this.tally.add(frame));
  }

  static async begin(waveId: string, gpus: GpuInfo[], options: WaveWatchOptions): Promise<WaveWatch> {
    // A collector that went back to a replica may take up a wave that had ended here. Its checks need what it had seen.
    const last = options.outbox.getState<WatchState>(STATE_KEY);
    if (last?.waveId === waveId) {
      options.outbox.setState({ [STATE_KEY]: { ...last, hasEnded: false } });
      return WaveWatch.resume(options) as WaveWatch;
    }
    options.outbox.setState({ [STATE_KEY]: undefined, [COUNTERS_KEY]: undefined });
    const first = await options.telemetry.sampleNow();
    const { lapses: lapsesBefore, source: firstSight } = options.telemetry.errorCoverage();
    const watch = new WaveWatch({ waveId, gpus, lapsesBefore, firstSight, events: [], values: {} }, {}, options);
    watch.tally.add(first);
    watch.save();
    return watch;
  }

  /** The wave that held the node when the agent last ran. */
  static resume(options: WaveWatchOptions): WaveWatch | undefined {
    const state = options.outbox.getState<WatchState>(STATE_KEY);
    if (!state || state.hasEnded) return undefined;
    return new WaveWatch(state, options.outbox.getState<CounterState>(COUNTERS_KEY) ?? {}, options);
  }

  get waveId(): string {
    return this.state.waveId;
  }

  get gpus(): GpuInfo[] {
    return this.state.gpus;
  }

  async counters(): Promise<CounterIncrease[]> {
    return this.tally.increasesUpTo(await this.options.telemetry.sampleNow());
  }

  events(): NodeEvent[] {
    return this.state.events;
  }

  lapses(): number {
    const { lapses, source } = this.options.telemetry.errorCoverage();
    const { lapsesBefore, firstSight = source } = this.state;
    // A source that became readable during the wave has missed the wave's start.
    return Math.max(lapses - lapsesBefore, Number(source !== firstSight));
  }

  get<T>(key: string): T | undefined {
    return this.state.values[key] as T | undefined;
  }

  set(key: string, value: unknown): void {
    this.state.values[key] = value;
    this.save();
  }

  addEvents(events: NodeEvent[]): void {
    const kept = this.state.events;
    const isNewKind = (event: NodeEvent): boolean =>
      !kept.some(
        ({ kind, code, subject }) => kind === event.kind && code === event.code && subject.id === event.subject.id,
      );
    const before = kept.length;
    // A storm of one error must not crowd out the first of another.
    for (const event of events) if (kept.length < MAX_EVENTS || isNewKind(event)) kept.push(event);
    if (kept.length > before) this.save();
  }

  /** The agent is stopping, and the wave goes on. */
  suspend(): void {
    this.stopWatching();
    this.tally.save();
  }

  end(): void {
    this.suspend();
    this.state.hasEnded = true;
    this.save();
  }

  private save(): void {
    this.options.outbox.setState({ [STATE_KEY]: this.state });
  }
}
