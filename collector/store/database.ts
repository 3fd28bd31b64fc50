import { closeSync, mkdirSync, openSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import Sqlite from 'better-sqlite3';
import { AirworthyError, messageOf } from '../../shared/errors.js';

/** A connection that prepares each SQL statement once. `Row` and `Value` are what the caller's query returns. */
export class Database extends Sqlite {
  private readonly prepared = new Map<string, Sqlite.Statement>();

  statement<Row>(sql: string): Sqlite.Statement<unknown[], Row> {
    // SQLite plans a query anew whenever a limit is bound, unless the limit is an expression.
    if (!this.prepared.has(sql)) this.prepared.set(sql, this.prepare(sql.replaceAll('LIMIT ?', 'LIMIT 0 + ?')));
    return this.prepared.get(sql) as Sqlite.Statement<unknown[], Row>;
  }

  /**
   * Takes the write lock at its start, and waits for it. One that began by reading would fail at its first write, with
   * no wait, where another connection had written meanwhile, as Litestream does.
   */
  override transaction<Work extends Parameters<Sqlite.Database['transaction']>[0]>(
    work: Work,
  ): Sqlite.Transaction<Work> {
    return super.transaction(work).immediate as Sqlite.Transaction<Work>;
  }

  run(sql: string, ...values: unknown[]): Sqlite.RunResult {
    return this.statement(sql).run(...values);
  }

  get<Row>(sql: string, ...values: unknown[]): Row | undefined {
    return this.statement<Row>(sql).get(...values);
  }

  all<Row>(sql: string, ...values: unknown[]): Row[] {
    return this.statement<Row>(sql).all(...values);
  }

  /** The first column of each row. */
  column<Value>(sql: string, ...values: unknown[]): Value[] {
    return this.statement<Value>(sql)
      .pluck()
      .all(...values);
  }

  /** The same, where that column holds JSON. */
  documents<Value>(sql: string, ...values: unknown[]): Value[] {
    return this.column<string>(sql, ...values).map((text) => JSON.parse(text));
  }

  /** How many migrations it has had. */
  get version(): number {
    return this.pragma('user_version', { simple: true }) as number;
  }
}

export interface DatabaseOptions {
  /** Flush each commit to the disk. Off, a commit outlives a crash of the process but not a power cut. */
  durable?: boolean;
  /** For a new file. */
  pageBytes?: number;
}

export const MAIN_DATABASE = 'airworthy.db';

const WAL_KEPT_BYTES = 32 * 2 ** 20;

function checkVersion(path: string, version: number, known: number): void {
  if (version <= known) return;
  throw new AirworthyError(
    'unsupported-version',
    `${path} was written by a newer release (store version ${version}; this one knows ${known}). Upgrade Airworthy`,
  );
}

export function isDamage(error: unknown): boolean {
  return /^(corrupt|SQLITE_CORRUPT|SQLITE_NOTADB)/.test(String((error as { code?: string }).code));
}

/** Whether the fault is the file's or the disk's, so that no other values would have been written either. */
export function isStoreFailure(error: unknown): boolean {
  return /^SQLITE_(?!CONSTRAINT|TOOBIG|MISMATCH|RANGE)/.test(String((error as { code?: string }).code));
}

function explained(path: string, cause: unknown): AirworthyError {
  if (cause instanceof AirworthyError) return cause;
  if (isDamage(cause))
    return new AirworthyError('corrupt', `${path} is damaged (${messageOf(cause)}). Restore a backup`, { cause });
  return new AirworthyError('unavailable', `cannot open ${path}: ${messageOf(cause)}`, { cause });
}

/** Opens a store without changing it. */
export function openForReading(path: string, knownVersion: number): Database {
  let database: Database | undefined;
  try {
    database = new Database(path, { readonly: true, fileMustExist: true });
    checkVersion(path, database.version, knownVersion);
    return database;
  } catch (cause) {
    database?.close();
    throw explained(path, cause);
  }
}

export function readDatabase<T>(path: string, knownVersion: number, read: (database: Database) => T): T {
  const database = openForReading(path, knownVersion);
  try {
    return read(database);
  } finally {
    database.close();
  }
}

/** For a reader of tables that every version has. */
export const ANY_VERSION = Number.POSITIVE_INFINITY;

/** SQL, or a function where that is not enough. */
export type Migration = string | ((database: Database) => void);

/** Opens or creates a store. `migrations[n]` takes it from version n to n + 1; all apply or none. */
export function openDatabase(path: string, migrations: readonly Migration[], options: DatabaseOptions = {}): Database {
  let database: Database | undefined;
  try {
    if (path !== ':memory:') {
      // A connection that may write would fold a newer store's log into its file on closing.
      if (statSync(path, { throwIfNoEntry: false })?.size) openForReading(path, migrations.length).close();
      else {
        mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
        closeSync(openSync(path, 'a', 0o600));
      }
    }
    const opened = new Database(path);
    database = opened;
    opened.exec(`
      PRAGMA page_size = ${options.pageBytes ?? 4096};
      PRAGMA synchronous = ${options.durable === false ? 'OFF' : 'FULL'};
      PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = ${WAL_KEPT_BYTES}; PRAGMA foreign_keys = ON;`);
    const pending = migrations.slice(opened.version);
    if (pending.length > 0)
      opened.transaction(() => {
        for (const migration of pending) typeof migration === 'string' ? opened.exec(migration) : migration(opened);
        opened.exec(`PRAGMA user_version = ${migrations.length}`);
      })();
    return opened;
  } catch (cause) {
    database?.close();
    throw explained(path, cause);
  }
}

/** Keeps a second collector out until the returned function is called. The system lifts it when the process dies. */
export function lockFolder(folder: string): () => void {
  let lock: Database | undefined;
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    lock = new Database(join(folder, 'lock'), { timeout: 0 });
    lock.exec('PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE');
    return () => void lock?.close();
  } catch (cause) {
    lock?.close();
    if ((cause as { code?: string }).code !== 'SQLITE_BUSY') throw explained(folder, cause);
    throw new AirworthyError('conflict', `a collector is already running on ${folder}: stop it, or use another folder`);
  }
}

/** A row in which absent values are left out, as the model has them. */
export function withoutNulls<Row extends object>(row: Row): Row {
  return Object.fromEntries(Object.entries(row).filter(([, value]) => value !== null)) as Row;
}

export type Condition = [sql: string, value: string | number | undefined];

/** A WHERE clause of those conditions that have a value. Each has one `?`. */
export function where(conditions: Condition[]): { clause: string; values: (string | number)[] } {
  const given = conditions.filter(([, value]) => value !== undefined);
  return {
    clause: given.length === 0 ? '' : `WHERE ${given.map(([sql]) => sql).join(' AND ')}`,
    values: given.map(([, value]) => value as string | number),
  };
}
