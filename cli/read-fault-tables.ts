import { AirworthyError } from '../shared/errors.js';
import { formatNumber, formatTime } from '../shared/format.js';
import { limits } from '../shared/limits.js';
import type { History, Part } from '../shared/risk/timeline.js';
import { DAY_MS } from '../shared/units.js';
import { findColumn, requireColumn } from './table/layout.js';
import { Room } from './table/packed-column.js';
import { openTable, type Table } from './table/read-table.js';
import { type DateOrder, TimeColumn } from './table/time-column.js';

const NEVER = Number.POSITIVE_INFINITY;
/** Each costs a pass over the fleet in every round of every fit. */
const MAX_SHARED_COLUMNS = 32;
const MAX_NAME_LENGTH = 200;

interface Row {
  id: string;
  fromMs: number;
  /** Infinite where the cell is empty, and absent where the column is. */
  toMs?: number;
  others: string[];
  line: number;
}

/** People type "GPU", "gpu" and "GPU." for one thing. Inner punctuation stays, since racks 1-11 and 11-1 differ. */
function spellingKey(text: string): string {
  return text.normalize('NFKC').toLowerCase().replace(/\.$/, '');
}

/** Makes a function that maps all spellings of a text to the first one that it saw. */
function speller(): (text: string) => string {
  const firsts = new Map<string, string>();
  return (text) => {
    const key = spellingKey(text);
    if (!firsts.has(key)) firsts.set(key, text.normalize());
    return firsts.get(key) as string;
  };
}

/** Both tables have an id, a time, perhaps a second time, and other columns. */
async function readRows(
  table: Table,
  [from, to]: [string, string],
  others: number[],
  dates?: DateOrder,
): Promise<Row[]> {
  const { name, header } = table;
  const [idAt, fromAt] = [requireColumn(name, header, 'id'), requireColumn(name, header, from)];
  const toAt = findColumn(header, [to]) === undefined ? undefined : requireColumn(name, header, to);
  // One column for both, so that a date in either settles whether days or months come first.
  const times = new TimeColumn(toAt === undefined ? from : `${from} or ${to}`, new Room());
  const rows: Row[] = [];
  const spellers = others.map((at) => ({ at, spell: speller() }));
  const seen = new Set<string>();
  await table.forEachRow((cells, line) => {
    const [id = '', first = '', last = ''] = [cells[idAt], cells[fromAt], cells[toAt ?? -1]];
    const own = spellers.map(({ at, spell }) => spell((cells[at] ?? '').slice(0, MAX_NAME_LENGTH)));
    if (id === '') return table.leaveOut('no id', line);
    if (!/\d/.test(first)) return table.leaveOut(`no time in ${from}`, line);
    const key = [id, first, last, ...own].join('\n');
    if (seen.has(key)) return table.leaveOut('the same as an earlier row', line);
    if (seen.add(key).size > limits.tableSubjects)
      throw new AirworthyError(
        'too-large',
        `${name} has over ${formatNumber(limits.tableSubjects)} rows: give a shorter time`,
      );
    for (const cell of [first, last]) times.add(cell, () => `${name}, line ${line}`);
    rows.push({ id, fromMs: 0, others: own, line });
  });
  const timeAt = times.finish(dates);
  return rows.flatMap((row, at) => {
    const [fromMs, toMs] = [timeAt(2 * at), timeAt(2 * at + 1)];
    if (toMs < fromMs) throw new AirworthyError('invalid-input', `${name}, line ${row.line}: ${to} is before ${from}`);
    if (!Number.isNaN(fromMs)) return { ...row, fromMs, toMs: toAt === undefined ? undefined : toMs || NEVER };
    table.leaveOut(`no time in ${from}`, row.line);
    return [];
  });
}

/** A table that ends long before `atMs` would pass for a fleet that has stopped failing. */
function noteOnSilence(name: string, faults: Row[], atMs: number): string[] {
  const timesMs = Float64Array.from(faults.flatMap(({ fromMs }) => (fromMs < atMs ? fromMs : []))).sort();
  const [firstMs = 0, lastMs = 0] = [timesMs[0], timesMs.at(-1)];
  if (timesMs.length < 2 || atMs - lastMs < Math.max(7 * DAY_MS, (10 * (lastMs - firstMs)) / timesMs.length)) return [];
  return [`${name} has no fault after ${formatTime(lastMs)}. If its records end there, give that time as --at.`];
}

/** The tables that `risk --faults` and `--parts` name, with what the user should know of their reading. */
export async function readFaultTables(
  paths: { faults: string; parts: string },
  atMs: number,
  dates?: DateOrder,
): Promise<{ history: History; notes: string[] }> {
  const partTable = await openTable(paths.parts, ['id', 'since', 'until']);
  const own = ['id', 'since', 'until'].map((name) => findColumn(partTable.header, [name]));
  const shared = [...partTable.header.entries()].filter(([at, name]) => name !== '' && !own.includes(at));
  if (shared.length > MAX_SHARED_COLUMNS)
    throw new AirworthyError(
      'too-large',
      `${partTable.name} has over ${MAX_SHARED_COLUMNS} columns of what parts share`,
    );
  const parts = new Map<string, Part>();
  const places = shared.map(([at]) => at);
  for (const { id, fromMs, toMs = NEVER, others } of await readRows(partTable, ['since', 'until'], places, dates)) {
    if (!parts.has(id)) parts.set(id, { subject: id, stays: [], faults: [] });
    parts.get(id)?.stays.push({ fromMs, toMs, groups: others });
  }
  if (parts.size === 0) throw new AirworthyError('invalid-input', `${partTable.name} lists no part`);

  const faultTable = await openTable(paths.faults, ['id', 'start', 'end', 'kind']);
  const kindAt = findColumn(faultTable.header, ['kind']);
  const faults = await readRows(faultTable, ['start', 'end'], kindAt === undefined ? [] : [kindAt], dates);
  const bySpelling = new Map([...parts].map(([id, part]) => [spellingKey(id), part]));
  const partOf = (id: string): Part | undefined => parts.get(id) ?? bySpelling.get(spellingKey(id));
  if (faults[0] && !faults.some(({ id }) => partOf(id)))
    throw new AirworthyError(
      'invalid-input',
      `no id of ${faultTable.name}, such as "${faults[0].id}", is in ${partTable.name}`,
    );
  for (const {
    id,
    fromMs: startMs,
    toMs: endMs = startMs,
    others: [cause = ''],
    line,
  } of faults) {
    const part = partOf(id);
    part?.faults.push({ startMs, endMs, cause });
    if (startMs >= atMs) continue;
    if (!part) faultTable.leaveOut(`its id is not in ${partTable.name}`, line);
    if (!part || part.stays.some(({ fromMs, toMs }) => fromMs <= startMs && startMs <= toMs)) continue;
    // An `until` that is only a date falls before the fault of that day for which the part was taken out.
    const ended = part.stays.find(({ toMs }) => toMs < startMs && startMs < toMs + DAY_MS);
    if (ended) ended.toMs = startMs;
    else faultTable.leaveOut('its part was not in service, so it counts in no rate', line);
  }
  const notes = [...partTable.describeLeftOut(), ...faultTable.describeLeftOut()];
  if (faults[0] && faults[0].toMs === undefined)
    notes.push(`${faultTable.name} has no column "end", so each part counts as back in service at once.`);
  notes.push(...noteOnSilence(faultTable.name, faults, atMs));
  return { history: { columns: shared.map(([, name]) => name), parts: [...parts.values()] }, notes };
}
