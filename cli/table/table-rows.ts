import type { Attributes } from '../../shared/analysis/groups.js';
import { AirworthyError } from '../../shared/errors.js';
import { formatNumber } from '../../shared/format.js';
import { limits } from '../../shared/limits.js';
import type { Subject } from '../../shared/model/subject.js';
import type { NodeName } from '../../shared/rules/context.js';
import type { Columns, MetricColumn } from './choose-columns.js';
import { isGpuColumn } from './guess-columns.js';
import { requireColumn } from './layout.js';
import { byMetric, type TakeRow, valueCell } from './long-form.js';
import { NumberColumn } from './number-column.js';
import { INDEX_BYTES_PER_ROW, indexRows, PackedColumn, type Room, sortRows } from './packed-column.js';
import { type RowSource, sourceOf, type Table } from './read-table.js';
import { numberCellOf, type Reading, type ValueAt } from './readings.js';
import { type DateOrder, readTime, TimeColumn } from './time-column.js';

const TOTAL = /^(grand |sub)?(totals?|sum|average|avg|mean|median|min|max):?$/i;
const NO_NAME = /^(|-1?|n\/?a|null|none|unknown)$/i;
const MAX_SHARED_RECORDS = 10_000;
/** What one subject takes while it is held, and while its cohort is judged. */
const SUBJECT_BYTES = 500;

export interface TableSubject extends NodeName {
  subject: Subject;
  groups: Attributes;
  traits: Attributes;
  cohort?: string;
  /** Of a GPU, where the table has a column for it. */
  model?: string;
  /** Where its name is only an index, which means something else in another node's file. */
  file?: string;
}

/** A metric that is compared, a reading that the policy has rules for, or both. */
export interface ValueColumn {
  metric?: MetricColumn;
  reading?: Reading;
  numbers: NumberColumn;
  /** Each value's row number minus its own index. In a wide table that is constant, and so packs well. */
  offsets: PackedColumn;
  /** Why a reading that nobody asked for could not be read. */
  failure?: string;
}

/** FNV-1a. */
function hashOf(cells: readonly string[]): number {
  let hash = 0x811c9dc5 | 0;
  for (const cell of cells)
    for (let at = 0; at <= cell.length; at++)
      hash = Math.imul(hash ^ (at < cell.length ? cell.charCodeAt(at) : 0), 0x01000193);
  return hash >>> 1;
}

/** Gives the named cells of a row. Rows that agree in them share one record. */
function pickerOf(columns: [string, number][]): (cells: string[]) => Record<string, string> {
  const records = new Map<string, Record<string, string>>();
  return (cells) => {
    const key = columns.map(([, at]) => cells[at]).join('\n');
    let picked = records.get(key);
    if (picked) return picked;
    picked = {};
    for (const [name, at] of columns) if (!NO_NAME.test(cells[at] ?? '')) picked[name] = cells[at] ?? '';
    if (records.size === MAX_SHARED_RECORDS) records.clear();
    records.set(key, picked);
    return picked;
  };
}

/** The rows of tables, once all have been read. */
export interface SettledRows {
  subjects: TableSubject[];
  /** Absent without a column of times. */
  timeOf?: ValueAt;
  stackOf(row: number): string | undefined;
  /** Gives for each subject the places of its values in the column, oldest first. */
  indexOf(column: ValueColumn): (subject: number) => Uint32Array;
}

export function rowOf({ offsets }: ValueColumn, place: number): number {
  return offsets.at(place) + place;
}

/** Collects the chosen columns of tables that name their subjects alike, without keeping their rows. */
export class TableRows {
  readonly values = new Map<string, ValueColumn>();
  readonly sources: (RowSource & { firstRow: number })[] = [];
  private subjects: TableSubject[] = [];
  private readonly numberOf = new Map<string, number>();
  private readonly stacks = new Map<string | undefined, number>();
  private readonly times?: TimeColumn;
  private readonly rows: Record<'subject' | 'hash' | 'stack' | 'line', PackedColumn>;

  constructor(
    time: string | undefined,
    readonly delimiter: string,
    readonly room: Room,
  ) {
    if (time !== undefined) this.times = new TimeColumn(time, room);
    const column = (): PackedColumn => new PackedColumn(room);
    this.rows = { subject: column(), hash: column(), stack: column(), line: column() };
  }

  /** Gives the function that takes one table's rows. */
  readerOf(table: Table, columns: Columns): TakeRow {
    const { header, name: file } = table;
    const { rows, times } = this;
    const { id, time, cohort, groups, stack, traits, long } = columns;
    this.sources.push({ ...sourceOf(table), firstRow: rows.subject.length });
    const indexOf = (name: string): number => requireColumn(file, header, name);
    const locate = (names: string[], find = indexOf): [string, number][] => names.map((name) => [name, find(name)]);
    const placeOf = (name: string): number => header.indexOf(name);
    const [idAt, cohortAt, stackAt] = [locate(id), locate(cohort), locate(stack, placeOf)];
    const [node, ...parts] = idAt;
    const pickGroups = pickerOf([...(node && parts.length > 0 ? [node] : []), ...locate(groups)]);
    const pickTraits = pickerOf([...parts, ...stackAt, ...locate(traits, placeOf)]);
    const pickModel = pickerOf(columns.model === undefined ? [] : [['model', placeOf(columns.model)]]);
    const timeAt = time === undefined ? -1 : indexOf(time);
    const kind = id.length === 2 && isGpuColumn(id[1] ?? '') ? 'gpu' : 'component';
    const wide = columns.values.map((one) => ({
      column: this.columnOf(one),
      at: one.metric ? indexOf(one.name) : placeOf(one.name),
    }));
    const longColumnOf =
      long &&
      byMetric(file, long, (name) => {
        const one = columns.valueNamed(name);
        return one && this.columnOf(one);
      });
    const describe = (own: [string, number][], cells: string[]): string | undefined =>
      own.length === 0 ? undefined : own.map(([name, at]) => `${name} ${cells[at] || 'unknown'}`).join(', ');

    return (cells, line) => {
      const named = longColumnOf?.(cells);
      if (!named && wide.length === 0) return;
      const ids = idAt.map(([, at]) => cells[at] ?? '');
      if (TOTAL.test(cells[0] ?? '') || (ids[0] !== cells[0] && TOTAL.test(ids[0] ?? '')))
        return table.leaveOut('a total', line);
      if (ids[0] === '') return table.leaveOut(`no ${id[0]}`, line);
      const moment = cells[timeAt];
      if (moment !== undefined && !/^\d/.test(moment) && Number.isNaN(readTime(moment, 'day-first')))
        return table.leaveOut(`no time in ${time}`, line);

      const name = ids.join('/');
      const ownCohort = describe(cohortAt, cells);
      const ownFile = columns.isPerFile ? file : undefined;
      const key = ownCohort === undefined && ownFile === undefined ? name : [name, ownCohort, ownFile].join('\n');
      const where = (): string => `${file}, line ${line}`;
      times?.add(moment ?? '', where);
      let subject = this.numberOf.get(key);
      if (subject === undefined) {
        subject = this.addSubject(key, file, {
          id: name,
          name,
          subject: { kind, id: name, label: '', slot: ids.length > 2 ? ids.slice(1).join('/') : ids[1] },
          groups: pickGroups(cells),
          traits: pickTraits(cells),
          cohort: ownCohort,
          model: pickModel(cells).model,
          file: ownFile,
        });
      }
      const row = rows.subject.length;
      const ownStack = times && describe(stackAt, cells);
      if (!this.stacks.has(ownStack)) this.stacks.set(ownStack, this.stacks.size);
      rows.subject.push(subject);
      rows.hash.push(hashOf(cells));
      rows.stack.push(this.stacks.get(ownStack) as number);
      rows.line.push(line - row);
      this.room.take(INDEX_BYTES_PER_ROW);
      for (const { column, at } of wide) addValue(column, row, cells[at] ?? '', where);
      if (named && long) addValue(named, row, valueCell(long, cells), where);
    };
  }

  /** `nodeOfFile` names the subjects that are only an index, where they come from the files of several nodes. */
  settle(nodeOfFile: (file: string) => string, dates?: DateOrder): SettledRows {
    const { rows } = this;
    this.numberOf.clear();
    const timeOf = this.times?.finish(dates);
    const merged = this.nameByFiles(nodeOfFile);
    const subjectOf = (row: number): number => merged?.[rows.subject.at(row)] ?? rows.subject.at(row);
    const isRepeat = this.findRepeats(subjectOf, timeOf);
    const stacks = [...this.stacks.keys()];
    const indexOf = (column: ValueColumn): ((subject: number) => Uint32Array) => {
      const placesOf = indexRows(column.numbers.length, this.subjects.length, (place) => {
        const row = rowOf(column, place);
        return isRepeat[row] ? -1 : subjectOf(row);
      });
      for (let subject = 0; timeOf && subject < this.subjects.length; subject++)
        sortRows(placesOf(subject), (place) => timeOf(rowOf(column, place)));
      return placesOf;
    };
    return { subjects: this.subjects, timeOf, stackOf: (row) => stacks[rows.stack.at(row)], indexOf };
  }

  private addSubject(key: string, file: string, subject: TableSubject): number {
    if (this.subjects.length === limits.tableSubjects) {
      const cause = `over ${formatNumber(limits.tableSubjects)} subjects: check --id, or give a part of the fleet`;
      throw new AirworthyError('too-large', `${file} names ${cause}`);
    }
    this.room.take(SUBJECT_BYTES);
    this.numberOf.set(key, this.subjects.length);
    return this.subjects.push(subject) - 1;
  }

  private columnOf({ name, metric, reading }: Columns['values'][number]): ValueColumn {
    const key = name.toLowerCase();
    const { room } = this;
    const column = this.values.get(key) ?? {
      metric,
      reading,
      numbers: new NumberColumn(name, room),
      offsets: new PackedColumn(room),
    };
    this.values.set(key, column);
    return column;
  }

  /** Gives each subject's new number, where any was renamed. */
  private nameByFiles(nodeOfFile: (file: string) => string): number[] | undefined {
    if (new Set(this.subjects.map(({ file }) => file)).size < 2) return undefined;
    const nodes = this.subjects.map(({ file }) => file && nodeOfFile(file));
    const isOfOneNode = new Set(nodes).size === 1;
    const [all, numbers] = [this.subjects, new Map<string, number>()];
    this.subjects = [];
    return all.map((one, at) => {
      const node = isOfOneNode ? undefined : nodes[at];
      const name = node === undefined ? one.name : `${node}/${one.name}`;
      const key = `${name}\n${one.cohort}`;
      if (!numbers.has(key)) {
        const subject = { ...one.subject, id: name, slot: one.name };
        const renamed = node === undefined ? one : { ...one, id: name, name, subject, groups: { node, ...one.groups } };
        numbers.set(key, this.subjects.push(renamed) - 1);
      }
      return numbers.get(key) as number;
    });
  }

  /** Marks each row that is the same as an earlier one. */
  private findRepeats(subjectOf: ValueAt, timeOf?: ValueAt): Uint8Array {
    const { hash, line } = this.rows;
    const isRepeat = new Uint8Array(hash.length);
    const rowsOf = indexRows(hash.length, this.subjects.length, subjectOf);
    for (let subject = 0; subject < this.subjects.length; subject++) {
      const own = rowsOf(subject);
      if (own.length < 2) continue;
      sortRows(own, (row) => hash.at(row));
      for (let at = 1; at < own.length; at++) {
        const [before, row] = [own[at - 1] as number, own[at] as number];
        if (hash.at(row) === hash.at(before) && timeOf?.(row) === timeOf?.(before)) isRepeat[row] = 1;
      }
    }
    for (const [at, source] of this.sources.entries())
      for (let row = source.firstRow; row < (this.sources[at + 1]?.firstRow ?? hash.length); row++)
        if (isRepeat[row]) source.leaveOut('the same as an earlier row', line.at(row) + row);
    return isRepeat;
  }
}

function addValue(column: ValueColumn, row: number, cell: string, where: () => string): void {
  const { metric, reading, numbers, offsets } = column;
  const place = numbers.length;
  try {
    numbers.add(reading ? numberCellOf(reading, cell) : cell, where);
  } catch (error) {
    if (metric || !(error instanceof AirworthyError) || error.code === 'too-large') throw error;
    // The column's other cells may still show a fault.
    column.failure ??= error.message;
    return;
  }
  offsets.push(row - place);
}
