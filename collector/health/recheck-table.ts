import type { TimedValue } from '../../shared/analysis/drift/history.js';
import type { Trend } from '../store/measurement-store.js';
import type { SeriesReader } from '../store/part-values.js';

/** One trend's stretch of the table. It is filled from its end, since the store gives the newest first. */
class Row implements SeriesReader {
  left: number;

  constructor(
    readonly trend: Trend,
    private readonly table: RecheckTable,
    private readonly start: number,
  ) {
    this.left = table.limit;
  }

  take(value: number, atMs: number, stack: string): void {
    const { table } = this;
    const place = this.start + this.left;
    table.values[place] = value;
    table.times[place] = atMs;
    table.stacks[place] = table.placeOf(stack);
  }

  /** Oldest first. */
  rechecks(): TimedValue[] {
    const { values, times, stacks, stackNames, limit } = this.table;
    const rechecks: TimedValue[] = [];
    for (let place = this.start + this.left; place < this.start + limit; place++)
      rechecks.push({ atMs: times[place] ?? 0, value: values[place] ?? 0, stack: stackNames[stacks[place] ?? 0] });
    return rechecks;
  }
}

/** The last rechecks of a cohort's trends. A pass over a large fleet holds millions, so they wait in typed arrays. */
export class RecheckTable {
  readonly rows: Row[] = [];
  readonly values: Float64Array;
  readonly times: Float64Array;
  readonly stacks: Uint16Array;
  readonly stackNames: string[] = [];

  constructor(
    size: number,
    readonly limit: number,
  ) {
    this.values = new Float64Array(size * limit);
    this.times = new Float64Array(size * limit);
    this.stacks = new Uint16Array(size * limit);
  }

  add(trend: Trend): Row {
    const row = new Row(trend, this, this.rows.length * this.limit);
    this.rows.push(row);
    return row;
  }

  placeOf(stack: string): number {
    const place = this.stackNames.indexOf(stack);
    return place < 0 ? this.stackNames.push(stack) - 1 : place;
  }
}
