import { closeSync, mkdirSync, openSync, readSync, renameSync, rmSync, statSync, truncateSync } from 'node:fs';
import { dirname } from 'node:path';
import Database from 'better-sqlite3';
import { AirworthyError, messageOf } from '../../shared/errors.js';
import type { Lane } from '../../shared/wire/messages.js';

export type SpoolDatabase = Database.Database;

const VERSION = 1;
const RESERVE_BYTES = 2 * 2 ** 20;
const LANES: Lane[] = ['records', 'samples'];

const laneSchema = (lane: Lane): string => `
  CREATE TABLE ${lane} (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    epoch INTEGER NOT NULL, sequence INTEGER NOT NULL, checksum INTEGER NOT NULL, body BLOB NOT NULL
  );
  INSERT INTO totals VALUES ('${lane}', 0, 0, 0);
  CREATE TRIGGER ${lane}_added AFTER INSERT ON ${lane} BEGIN
    UPDATE totals SET count = count + 1, bytes = bytes + length(new.body), last_id = new.id WHERE lane = '${lane}';
  END;
  CREATE TRIGGER ${lane}_removed AFTER DELETE ON ${lane} BEGIN
    UPDATE totals SET count = count - 1, bytes = bytes - length(old.body) WHERE lane = '${lane}';
  END;`;

const schema = `
  CREATE TABLE totals (lane TEXT PRIMARY KEY, count INTEGER, bytes INTEGER, last_id INTEGER) WITHOUT ROWID;
  CREATE TABLE state (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
  CREATE TABLE dictionaries (hash TEXT PRIMARY KEY, body BLOB NOT NULL);
  CREATE TABLE acknowledged (id INTEGER PRIMARY KEY, epoch INTEGER, lane TEXT, ranges TEXT, UNIQUE (epoch, lane));
  CREATE TABLE losses (
    lane TEXT, reason TEXT, count INTEGER NOT NULL, from_ms REAL, to_ms REAL, PRIMARY KEY (lane, reason)
  ) WITHOUT ROWID;
  ${LANES.map(laneSchema).join('')}
  PRAGMA user_version = ${VERSION};`;

/** Added without a new version, so that an agent of an earlier release can still use the file. */
const keptSchema = `
  CREATE TABLE IF NOT EXISTS kept (
    id INTEGER PRIMARY KEY,
    epoch INTEGER NOT NULL, sequence INTEGER NOT NULL, checksum INTEGER NOT NULL, body BLOB NOT NULL,
    UNIQUE (epoch, sequence)
  )`;

export const ADD_LOSS = `
  INSERT INTO losses VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
    count = count + excluded.count, from_ms = min(from_ms, excluded.from_ms), to_ms = max(to_ms, excluded.to_ms)`;

const codeOf = (error: unknown): string => String((error as { code?: string }).code);

export const isDamage = (error: unknown): boolean => /^SQLITE_(CORRUPT|NOTADB)/.test(codeOf(error));
export const isDiskTrouble = (error: unknown): boolean => /^SQLITE_(FULL|IOERR|CANTOPEN|READONLY)/.test(codeOf(error));

/** Grows the file and its journal while the disk has room, so that the spool still turns over once it has none. */
function reserveSpace(database: SpoolDatabase): void {
  database.exec(`
    INSERT INTO dictionaries VALUES ('reserve', zeroblob(${RESERVE_BYTES}));
    PRAGMA secure_delete = ON;
    DELETE FROM dictionaries WHERE hash = 'reserve';
    PRAGMA secure_delete = OFF;`);
}

function connect(path: string, durable: boolean): SpoolDatabase {
  const database = new Database(path, { timeout: 0 });
  try {
    // No write-ahead log: with one, a full disk also stops the deletions that would make room.
    database.exec(`
      PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = PERSIST; PRAGMA journal_size_limit = -1;
      PRAGMA cache_size = -512; PRAGMA synchronous = ${durable ? 'FULL' : 'OFF'}; BEGIN EXCLUSIVE; COMMIT;`);
    const version = database.pragma('user_version', { simple: true }) as number;
    if (version > VERSION)
      throw new AirworthyError('unsupported-version', `${path} is from a newer release of Airworthy: upgrade this one`);
    if (version === 0) database.transaction(() => database.exec(schema))();
    database.exec(keptSchema);
    if (version === 0 && durable && !database.memory) reserveSpace(database);
    if (database.pragma('quick_check(1)', { simple: true }) !== 'ok')
      throw new Database.SqliteError('the spool is damaged', 'SQLITE_CORRUPT');
    return database;
  } catch (error) {
    database.close();
    throw error;
  }
}

export function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

/** SQLite reads nothing of a file that is shorter than its header says. */
function padToStatedSize(path: string): void {
  const header = Buffer.alloc(32);
  const file = openSync(path, 'r');
  readSync(file, header);
  closeSync(file);
  const statedBytes = header.readUInt16BE(16) * header.readUInt32BE(28);
  if (header.toString('latin1', 0, 6) === 'SQLite' && statedBytes > statSync(path).size)
    truncateSync(path, statedBytes);
}

function copyRows(into: SpoolDatabase, table: string, rows: Iterable<unknown>): number {
  let copied = 0;
  for (const row of rows as Iterable<unknown[]>) {
    const insert = `INSERT OR IGNORE INTO ${table} VALUES (${row.map(() => '?').join()})`;
    copied += into.prepare(insert).run(row).changes;
  }
  return copied;
}

/** Copies every row that can still be read, and notes how many could not. */
function salvage(damagedPath: string, into: SpoolDatabase): void {
  padToStatedSize(damagedPath);
  const damaged = attempt(() => new Database(damagedPath, { readonly: true }));
  const select = (sql: string): Database.Statement | undefined => attempt(() => damaged?.prepare(sql).raw());
  for (const table of ['state', 'dictionaries', 'acknowledged', 'losses'])
    attempt(() => copyRows(into, table, select(`SELECT * FROM ${table}`)?.iterate() ?? []));
  for (const lane of LANES) {
    const totals = attempt(() => select('SELECT count, last_id FROM totals WHERE lane = ?')?.get(lane));
    const [count, lastId] = (totals as [number, number] | undefined) ?? [undefined, 0];
    let copied = 0;
    const countRows = into.prepare(`SELECT count(*), max(id) FROM ${lane}`).raw();
    attempt(() => copyRows(into, lane, select(`SELECT * FROM ${lane}`)?.iterate() ?? []));
    // A scan ends at the first bad page. What lies beyond it may still be reached by id.
    const [scanned, reachedId] = countRows.get() as [number, number | null];
    const byId = select(`SELECT * FROM ${lane} WHERE id = ?`);
    const firstId = Math.max((reachedId ?? 0) + 1, lastId - 4 * (count ?? 0));
    for (let id = firstId; id <= lastId; id++) copied += attempt(() => copyRows(into, lane, byId?.all(id) ?? [])) ?? 0;
    const lost = count === undefined ? 0 : count - scanned - copied;
    if (count === undefined || lost > 0) into.prepare(ADD_LOSS).run(lane, 'spool-damaged', lost, null, null);
  }
  damaged?.close();
}

function rebuild(path: string, durable: boolean): SpoolDatabase {
  // Built aside and renamed, so that a crash in between only repeats the work.
  const freshPath = `${path}.rebuilding`;
  for (const leftover of [freshPath, `${freshPath}-journal`]) rmSync(leftover, { force: true });
  const fresh = connect(freshPath, durable);
  fresh.transaction(() => salvage(path, fresh))();
  fresh.close();
  for (const journal of [path, freshPath]) rmSync(`${journal}-journal`, { force: true });
  renameSync(freshPath, path);
  return connect(path, durable);
}

/** Opens, creates or rebuilds the spool's file, and locks it against a second agent. */
export function openSpoolFile(path: string, durable: boolean): SpoolDatabase {
  try {
    if (path !== ':memory:') mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    try {
      return connect(path, durable);
    } catch (error) {
      if (isDamage(error)) return rebuild(path, durable);
      throw error;
    }
  } catch (cause) {
    if (cause instanceof AirworthyError) throw cause;
    if (codeOf(cause) === 'SQLITE_BUSY')
      throw new AirworthyError('conflict', `another agent is using ${dirname(path)}: give each its own folder`);
    throw new AirworthyError('unavailable', `cannot open the spool ${path}: ${messageOf(cause)}`, { cause });
  }
}
