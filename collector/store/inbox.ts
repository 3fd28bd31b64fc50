import { existsSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf } from '../../shared/errors.js';
import type { Logger } from '../../shared/logger.js';
import { type Database, isDamage, openDatabase, openForReading } from './database.js';

export const INBOX_DATABASE = 'inbox.db';

const migrations = [
  `CREATE TABLE entries (
     id INTEGER PRIMARY KEY, node_id TEXT NOT NULL, kind TEXT NOT NULL, epoch INTEGER, sequence INTEGER, body BLOB NOT NULL
   );`,
];

/** A record or a dictionary as its agent encoded it, or a loss of samples as JSON. */
export type InboxEntry = { nodeId: string; body: Uint8Array } & (
  | { kind: 'record'; epoch: number; sequence: number }
  | { kind: 'dictionary' | 'loss'; epoch?: undefined; sequence?: undefined }
);

const MAX_READ_ENTRIES = 128;
const MAX_READ_BYTES = 2 * 2 ** 20;
/** How many more entries a commit deletes than it adds. Deleting a whole backlog would delay an acknowledgement. */
const DELETED_WITH_COMMIT = 64;

/**
 * What has been acknowledged, until the main thread has filed it in the main database. It is a file of its own so that
 * an acknowledgement never waits for that database's lock.
 */
export class InboxWriter {
  lastId: number;
  private readonly database: Database;

  constructor(
    { dataDir, durable, logger }: { dataDir: string; durable: boolean; logger: Logger },
    /** The main database has the entries up to this one, so they may go. */
    public filedThroughId: number,
  ) {
    const path = join(dataDir, INBOX_DATABASE);
    try {
      this.database = openChecked(path, durable);
    } catch (error) {
      if (!isDamage(error)) throw error;
      // Each agent's hello lists what was acknowledged, so what is lost with the file is noticed.
      const aside = `${path}.damaged-${Date.now()}`;
      for (const suffix of ['', '-wal', '-shm'])
        if (existsSync(path + suffix)) renameSync(path + suffix, aside + suffix);
      logger.error({ path: aside, reason: messageOf(error) }, 'the inbox is damaged, and was set aside');
      this.database = openChecked(path, durable);
    }
    this.lastId = Math.max(filedThroughId, ...this.database.column<number>('SELECT ifnull(max(id), 0) FROM entries'));
  }

  /** One commit. The entries get the ids after `lastId`. */
  add(entries: InboxEntry[]): void {
    if (entries.length === 0) return;
    const insert = this.database.statement('INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?)');
    this.database.transaction(() => {
      this.deleteFiled(entries.length + DELETED_WITH_COMMIT);
      let id = this.lastId;
      for (const { nodeId, kind, epoch, sequence, body } of entries)
        insert.run(++id, nodeId, kind, epoch ?? null, sequence ?? null, body);
    })();
    this.lastId += entries.length;
  }

  deleteFiled(limit: number): void {
    const sql = 'DELETE FROM entries WHERE id IN (SELECT id FROM entries WHERE id <= ? ORDER BY id LIMIT ?)';
    this.database.run(sql, this.filedThroughId, limit);
  }

  close(): void {
    try {
      this.deleteFiled(-1);
      // The file would keep the size of the longest stall.
      this.database.exec('VACUUM');
    } finally {
      this.database.close();
    }
  }
}

function openChecked(path: string, durable: boolean): Database {
  const database = openDatabase(path, migrations, { durable });
  try {
    database.exec('PRAGMA cache_size = -2048');
    // Reads each entry whole, since one that could not be read would keep all later ones from being filed.
    database.get('SELECT total(length(hex(body))) FROM entries');
    return database;
  } catch (error) {
    database.close();
    throw error;
  }
}

/** The main thread's side of the inbox, once the writer has made the file. */
export class InboxReader {
  private readonly database: Database;

  constructor(dataDir: string) {
    this.database = openForReading(join(dataDir, INBOX_DATABASE), migrations.length);
    this.database.exec('PRAGMA cache_size = -512');
  }

  /** As many as suit one commit, in their order. */
  read(afterId: number, throughId: number): (InboxEntry & { id: number })[] {
    const sql = `
      SELECT id, node_id AS nodeId, kind, epoch, sequence, body FROM entries WHERE id > ? AND id <= ? ORDER BY id`;
    const entries: (InboxEntry & { id: number })[] = [];
    let bytes = 0;
    for (const entry of this.database.statement<InboxEntry & { id: number }>(sql).iterate(afterId, throughId)) {
      bytes += entry.body.length;
      if (entries.push(entry) >= MAX_READ_ENTRIES || bytes >= MAX_READ_BYTES) break;
    }
    return entries;
  }

  sendersAfter(id: number): Pick<InboxEntry, 'nodeId' | 'kind'>[] {
    return this.database.all('SELECT DISTINCT node_id AS nodeId, kind FROM entries WHERE id > ?', id);
  }

  close(): void {
    this.database.close();
  }
}
