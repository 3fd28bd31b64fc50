// A row of a part's rechecks is a list of 64-bit numbers: its layout's id, its own length, its values, and their times.
import type { Database } from './database.js';
import type { Column, LayoutStore } from './layout-store.js';

const HEAD = 2;
const NUMBER_BYTES = 8;
const MAX_ROWS_PER_PAGE = 512;

/** Takes one series' values, newest first. */
export interface SeriesReader {
  trend: { cohort: string; subject: number; baseline: { atMs: number; waveId: string }; untilMs?: number };
  /** How many more it wants. */
  left: number;
  take(value: number, atMs: number, stack: string, waveId: string): void;
}

interface Page {
  numbers: Buffer | null;
  waveIds: string;
  oldestMs: number;
}

export function encodeValues(layoutId: number, times: readonly number[], values: readonly number[]): Buffer {
  const numbers = [layoutId, HEAD + values.length + times.length, ...values, ...times];
  const row = Buffer.allocUnsafe(numbers.length * NUMBER_BYTES);
  for (const [place, number] of numbers.entries()) row.writeDoubleLE(number, place * NUMBER_BYTES);
  return row;
}

export function decodeValues(layouts: LayoutStore, row: Buffer): { column: Column; value: number; atMs: number }[] {
  const numberAt = (place: number): number => row.readDoubleLE(place * NUMBER_BYTES);
  const columns = layouts.columnsOf(numberAt(0));
  return columns.map((column, place) => ({
    column,
    value: numberAt(HEAD + place),
    atMs: numberAt(HEAD + columns.length + column.time),
  }));
}

/** Each reader whose series the layout has, with the places of its value and its time in a row. */
function placesIn(columns: readonly Column[], readers: readonly SeriesReader[]) {
  const places: { reader: SeriesReader; stack: string; value: number; time: number }[] = [];
  for (const reader of readers) {
    const place = columns.findIndex(
      (one) => one.subject === reader.trend.subject && one.cohort === reader.trend.cohort,
    );
    const column = columns[place];
    if (column)
      places.push({ reader, stack: column.stack, value: HEAD + place, time: HEAD + columns.length + column.time });
  }
  return places;
}

/** Goes back through a part's rows until each reader has enough, or has reached its baseline. */
export function readValues(
  database: Database,
  layouts: LayoutStore,
  partId: number,
  all: readonly SeriesReader[],
): void {
  // SQLite joins a page's rows, since handing each to JavaScript would cost more than all else that drift does.
  const sql = `SELECT CAST(group_concat(numbers, '') AS BLOB) AS numbers, group_concat(wave_id) AS waveIds, min(at_ms) AS oldestMs
    FROM (SELECT * FROM part_measurements WHERE part_id = ? AND at_ms < ? ORDER BY at_ms DESC LIMIT ?)`;
  let [readers, beforeMs] = [all, Number.POSITIVE_INFINITY];
  for (let pages = 1; readers.length > 0; pages++) {
    const size = Math.min(MAX_ROWS_PER_PAGE, pages * readers.reduce((most, { left }) => Math.max(most, left), 0));
    const page = database.get<Page>(sql, partId, beforeMs, size);
    if (!page?.numbers) return;
    const view = new DataView(page.numbers.buffer, page.numbers.byteOffset, page.numbers.length);
    const numberAt = (place: number): number => view.getFloat64(place * NUMBER_BYTES, true);
    let [start, layoutId, places] = [0, 0, placesIn([], [])];
    for (const waveId of page.waveIds.split(',')) {
      if (numberAt(start) !== layoutId) {
        layoutId = numberAt(start);
        places = placesIn(layouts.columnsOf(layoutId), readers);
      }
      for (const { reader, stack, value, time } of places) {
        const { baseline, untilMs = Number.POSITIVE_INFINITY } = reader.trend;
        const atMs = numberAt(start + time);
        if (reader.left === 0 || atMs < baseline.atMs || atMs > untilMs || waveId === baseline.waveId) continue;
        reader.left--;
        reader.take(numberAt(start + value), atMs, stack, waveId);
      }
      start += numberAt(start + 1);
    }
    beforeMs = page.oldestMs;
    readers = readers.filter(({ left, trend }) => left > 0 && trend.baseline.atMs < page.oldestMs);
  }
}
