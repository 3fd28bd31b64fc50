import { AirworthyError } from '../../shared/errors.js';
import { formatNumber } from '../../shared/format.js';
import { limits } from '../../shared/limits.js';
import type { ParsedGpu } from '../../shared/parsing/tool-format.js';
import { isCalendarTime } from '../../shared/time/run-number.js';
import { byMetric, findLongColumns, type TakeRow, valueCell } from '../table/long-form.js';
import { type DecimalMark, NumberColumn, settleNumbers } from '../table/number-column.js';
import { INDEX_BYTES_PER_ROW, PackedColumn, type Room } from '../table/packed-column.js';
import { type RowSource, sourceOf, type Table } from '../table/read-table.js';
import {
  chooseReadings,
  numberCellOf,
  type Reading,
  type ReadingName,
  readingOf,
  type ValueAt,
} from '../table/readings.js';
import { type DateOrder, TimeColumn } from '../table/time-column.js';
import { findLogColumns, type LogColumns } from './log-columns.js';

const INDEX = /^(?:gpu|cuda|nvidia)?[ :_#-]?(\d{1,3})(?:[.,]0+)?$/i;
const UUID = /^(?:GPU-[\w-]{8,}|[\da-f]{8}-[\da-f-]{27})$/i;
const PCI_ADDRESS = /^(?:(?:0000)?([\da-f]{4}):)?([\da-f]{2}:[\da-f]{2}\.\d)$/i;
const NO_NAME = /^(\[.*\]|n\/a|)$/i;

/** How a table writes numbers and dates, where it leaves that open. */
export interface Spelling {
  decimal?: DecimalMark;
  dates?: DateOrder;
}

/** What some rows say of their GPU. */
export interface GpuNames extends ParsedGpu {
  /** Absent where the table has no column for it. */
  host?: string;
  rowCount: number;
}

/** Rows that have the same readings: all of a wide table's, or those of one metric in long form. */
export interface Sheet {
  length: number;
  /** An index into the log's `gpus`. */
  gpuAt: ValueAt;
  lineAt: ValueAt;
  /** Absent for a snapshot that has no time. */
  timeAt?: ValueAt;
  /** In base units. */
  readings: { name: string; metric: ReadingName; valueAt: ValueAt }[];
}

/** One file's rows, as columns. */
export interface Log {
  source: RowSource;
  gpus: GpuNames[];
  sheets: Sheet[];
  /** How it was understood. */
  note: string;
  /** The columns, or in long form the metrics, that no rule sees. */
  unread: string[];
}

/**
 * A log that was copied or stopped while it was written ends inside a row. That row's last cell is then empty, or
 * shorter than the one above it and without a line break.
 */
async function forEachWholeRow(table: Table, take: TakeRow): Promise<void> {
  let held: { cells: string[]; line: number; above: string } | undefined;
  const last = table.header.findLastIndex(Boolean);
  await table.forEachRow((cells, line) => {
    if (held) take(held.cells, held.line);
    held = { cells, line, above: held?.cells[last] ?? '' };
  });
  if (!held) return;
  const { length } = held.cells[last] ?? '';
  if (length < held.above.length && (length === 0 || !table.endsInLineBreak())) table.leaveOut('cut short', held.line);
  else take(held.cells, held.line);
}

/** Rows that name their GPU alike share one entry. */
class GpuList {
  readonly gpus: GpuNames[] = [];
  private readonly known = new Map<string, number | undefined>();

  constructor(
    private readonly file: string,
    private readonly columns: LogColumns,
  ) {}

  indexOf(cells: string[]): number | undefined {
    const { host, gpu, model, serial } = this.columns;
    const key = [host, ...gpu, model, serial].map((at) => at !== undefined && cells[at]).join('\n');
    let index = this.known.get(key);
    if (index === undefined && !this.known.has(key)) {
      if (this.known.size === limits.tableSubjects)
        throw new AirworthyError('too-large', `${this.file} names over ${formatNumber(limits.tableSubjects)} GPUs`);
      const names = this.namesOf(cells);
      index = names && this.gpus.push(names) - 1;
      this.known.set(key, index);
    }
    if (index !== undefined) (this.gpus[index] as GpuNames).rowCount++;
    return index;
  }

  private namesOf(cells: string[]): GpuNames | undefined {
    const { host, gpu, model, serial } = this.columns;
    const named = (at?: number): string | undefined =>
      at === undefined || NO_NAME.test(cells[at] ?? '') ? undefined : cells[at];
    const own = gpu.map((at) => cells[at] ?? '');
    const index = own.map((cell) => INDEX.exec(cell)?.[1]).find(Boolean);
    const uuid = own.find((cell) => UUID.test(cell));
    const address = own.map((cell) => PCI_ADDRESS.exec(cell)).find(Boolean);
    if ((host !== undefined && cells[host] === '') || !(index || uuid || address)) return undefined;
    return {
      host: host === undefined ? undefined : cells[host],
      index: index === undefined ? undefined : Number(index),
      uuid,
      serial: named(serial),
      pciAddress: address ? `${address[1] ?? '0000'}:${address[2]}`.toLowerCase() : undefined,
      model: named(model)?.normalize('NFKC'),
      rowCount: 0,
    };
  }
}

interface SheetColumn {
  reading: Reading;
  numbers: NumberColumn;
  cellOf(cells: string[]): string;
}

interface OpenSheet {
  columns: SheetColumn[];
  gpus: PackedColumn;
  /** Each row's line number minus its own index. In most tables that is constant, and so packs well. */
  lines: PackedColumn;
  times?: TimeColumn;
}

/** Apart from `readLog`, so that what is kept holds on to none of the file's text. */
function toSheet({ gpus, lines }: OpenSheet, readings: Sheet['readings'], timeAt?: ValueAt): Sheet {
  gpus.close();
  lines.close();
  return { length: gpus.length, gpuAt: (row) => gpus.at(row), lineAt: (row) => lines.at(row) + row, timeAt, readings };
}

/**
 * Reads a telemetry log, wide or in long form. In long form, `readerOf` may take the rows of a metric that is no known
 * reading, and the log may be left with no sheet.
 */
export async function readLog(
  table: Table,
  spelling: Spelling,
  room: Room,
  readerOf?: (metric: string) => TakeRow | undefined,
): Promise<Log> {
  const { name, header, delimiter } = table;
  const refuse = (cause: string): never => {
    throw new AirworthyError('invalid-input', `${name} ${cause}`);
  };
  const found = findLogColumns(header);
  const { time, host, gpu, model } = found;
  if (gpu.length === 0) refuse('does not say which GPU each row is of: log index, uuid or pci.bus_id too');
  const headingOf = (places: number[]): string => places.map((at) => header[at]).join(' and ');
  const list = new GpuList(name, found);
  const open: OpenSheet[] = [];

  const sheetOf = (own: Omit<SheetColumn, 'numbers'>[]): TakeRow => {
    const columns = own.map((column) => ({ ...column, numbers: new NumberColumn(column.reading.name, room) }));
    const [gpus, lines] = [new PackedColumn(room), new PackedColumn(room)];
    const times = time.length > 0 ? new TimeColumn(headingOf(time), room) : undefined;
    const isPolled: boolean[] = [];
    open.push({ columns, gpus, lines, times });
    return (cells, line) => {
      const where = (): string => `${name}, line ${line}`;
      const index = list.indexOf(cells);
      if (index === undefined) return table.leaveOut(host !== undefined && !cells[host] ? 'no node' : 'no GPU', line);
      if (times) times.add(time.map((at) => cells[at]).join(' '), where);
      else if (isPolled[index]) refuse(`has several polls and no time (line ${line} repeats a GPU): log timestamp too`);
      else isPolled[index] = true;
      for (const { reading, numbers, cellOf } of columns) numbers.add(numberCellOf(reading, cellOf(cells)), where);
      lines.push(line - gpus.length);
      gpus.push(index);
      room.take(INDEX_BYTES_PER_ROW);
    };
  };
  const long = findLongColumns(header);
  const unknown = long ? found.readings.map(({ reading }) => reading.name) : found.others;
  if (long) {
    const takerOf = byMetric(name, long, (metric) => {
      const reading = readingOf(metric);
      const take = reading ? sheetOf([{ reading, cellOf: (cells) => valueCell(long, cells) }]) : readerOf?.(metric);
      if (!take) unknown.push(metric || 'rows with no name');
      return take;
    });
    // A last value that is shorter than another metric's above it was not cut short.
    await table.forEachRow((cells, line) => takerOf(cells)?.(cells, line));
  } else {
    const columns = found.readings.map(({ at, reading }) => ({
      reading,
      cellOf: (cells: string[]) => cells[at] ?? '',
    }));
    await forEachWholeRow(table, sheetOf(columns));
  }
  if (list.gpus.length === 0 && open.length > 0)
    refuse(`has no row that names a GPU. ${table.describeLeftOut().join(' ')}`.trim());

  const columns = open.flatMap((sheet) => sheet.columns.map(({ reading, numbers }) => ({ reading, numbers, sheet })));
  settleNumbers(
    columns.map(({ numbers }) => numbers),
    delimiter,
    spelling.decimal,
  );
  const { chosen, used, unread } = chooseReadings(columns);
  unread.push(...unknown);
  if (chosen.length === 0 && !readerOf) refuse(`has no GPU reading that can be used. Not read: ${unread.join(', ')}`);
  const sheets = open.flatMap((one) => {
    const readings = chosen.filter(({ column }) => column.sheet === one);
    if (readings.length === 0) return [];
    const sheet = toSheet(
      one,
      readings.map(({ column, metric, valueAt }) => ({ name: column.reading.name, metric, valueAt })),
      one.times?.finish(spelling.dates),
    );
    let timed = 0;
    for (let row = 0; sheet.timeAt && row < sheet.length; row++) {
      const atMs = sheet.timeAt(row);
      if (Number.isNaN(atMs)) table.leaveOut('no time', sheet.lineAt(row));
      else if (isCalendarTime(atMs)) timed++;
      else refuse(`has no date in column ${headingOf(time)} on line ${sheet.lineAt(row)}: log dates or epoch times`);
    }
    if (sheet.timeAt && sheet.length > 0 && timed === 0) refuse('has no row with a time');
    return sheet;
  });
  const roles = [
    time.length > 0 ? `${headingOf(time)} as the time` : 'one poll with no time as a snapshot',
    host === undefined ? "the file's name as the node" : `${header[host]} as the node`,
    `${headingOf(gpu)} as the GPU`,
    ...(model === undefined ? [] : [`${header[model]} as its model`]),
  ];
  return { source: sourceOf(table), gpus: list.gpus, sheets, note: `Read ${[...roles, ...used].join(', ')}.`, unread };
}
