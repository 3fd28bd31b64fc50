import { emptyColumns, type RecheckColumns, setRecheck } from '../../shared/analysis/drift/entries.js';
import type { History, TimedValue } from '../../shared/analysis/drift/history.js';
import type { Trend } from '../store/measurement-store.js';
import type { SeriesReader } from '../store/part-values.js';

/** One trend's stretch of the table. It is filled from its end, since the store gives the newest first. */
export class RecheckRow implements SeriesReader, History {
  wasDrifting = false;
  private read?: TimedValue[];

  constructor(
    readonly trend: Trend,
    private readonly columns: RecheckColumns,
    private readonly place: number,
    public left: number,
  ) {
    columns.starts[place] = (place + 1) * left;
    columns.ends[place] = (place + 1) * left;
  }

  take(value: number, atMs: number, stack: string): void {
    setRecheck(this.columns, --(this.columns.starts[this.place] as number), value, atMs, stack);
  }

  get baseline(): History['baseline'] {
    const { atMs, stack, measurement } = this.trend.baseline;
    const { value: median, repeats } = measurement;
    return { median, count: repeats?.count ?? 1, spread: repeats?.spread ?? 0, atMs, stack };
  }

  /** Drift asks only for those of a part that has moved. */
  get rechecks(): TimedValue[] {
    const { starts, ends, values, times, stacks, stackNames } = this.columns;
    const start = starts[this.place] ?? 0;
    this.read ??= Array.from(values.subarray(start, ends[this.place]), (value, at) => ({
      value,
      atMs: times[start + at] ?? 0,
      stack: stackNames[stacks[start + at] ?? 0],
    }));
    return this.read;
  }
}

/** The last `limit` rechecks of each of a cohort's `size` trends. */
export class RecheckTable {
  readonly rows: RecheckRow[] = [];
  readonly columns: RecheckColumns;

  constructor(
    size: number,
    private readonly limit: number,
  ) {
    this.columns = emptyColumns(size, size * limit);
  }

  add(trend: Trend): RecheckRow {
    const row = new RecheckRow(trend, this.columns, this.rows.length, this.limit);
    this.rows.push(row);
    return row;
  }
}
