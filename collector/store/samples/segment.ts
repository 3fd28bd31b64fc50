import { readBlockHeader } from '../../../shared/codec/block.js';
import { messageOf } from '../../../shared/errors.js';
import type { Logger } from '../../../shared/logger.js';
import { type Database, isDamage, readDatabase } from '../database.js';
import type { NumberedFiles } from './numbered-files.js';

/**
 * A segment holds the blocks that arrived in one period. `blocks` has no index, so that a commit only appends;
 * now and then a batch of them is indexed at once, as one run for each node.
 */
export const segmentMigrations = [
  `CREATE TABLE segment (opened_at_ms REAL NOT NULL);
   CREATE TABLE blocks (
     id INTEGER PRIMARY KEY,
     node_id TEXT NOT NULL, epoch INTEGER NOT NULL, sequence INTEGER NOT NULL, backlog INTEGER NOT NULL,
     body BLOB NOT NULL
   );
   CREATE TABLE batches (last_id INTEGER PRIMARY KEY, from_ms REAL, to_ms REAL, indexed_at_ms REAL NOT NULL);
   CREATE TABLE runs (
     batch INTEGER NOT NULL, node_id TEXT NOT NULL, from_ms REAL NOT NULL, to_ms REAL NOT NULL, ids TEXT NOT NULL,
     PRIMARY KEY (batch, node_id)
   ) WITHOUT ROWID;
   CREATE TABLE receipts (node_id TEXT PRIMARY KEY, epochs TEXT NOT NULL) WITHOUT ROWID;`,
];

/** Both ends are included. */
export interface TimeRange {
  fromMs: number;
  toMs: number;
}

export const allTime: TimeRange = { fromMs: Number.NEGATIVE_INFINITY, toMs: Number.POSITIVE_INFINITY };

export function overlaps(left: TimeRange, right: TimeRange): boolean {
  return left.fromMs <= right.toMs && right.fromMs <= left.toMs;
}

export interface BlockRow {
  id: number;
  nodeId: string;
  epoch: number;
  sequence: number;
  backlog: number;
  body: Buffer;
}

export const SELECT_BLOCKS = 'SELECT id, node_id AS nodeId, epoch, sequence, backlog, body FROM blocks';

export function readSegment<T>(path: string, read: (database: Database) => T): T {
  return readDatabase(path, segmentMigrations.length, read);
}

/** Damaged samples must not keep results and events from flowing. */
export function unlessDamaged<T>(files: NumberedFiles, number: number, logger: Logger, read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (!isDamage(error)) throw error;
    const fields = { path: files.setAside(number), reason: messageOf(error) };
    logger.error(fields, 'a file of samples is damaged, and was set aside');
    return undefined;
  }
}

/** One node's blocks in one batch. */
export type Run = TimeRange & { ids: number[] };

export function addToRun(
  runs: Map<string, Run>,
  id: number,
  { nodeId, body }: { nodeId: string; body: Uint8Array },
): void {
  const { startMs, endMs } = readBlockHeader(body);
  const run = runs.get(nodeId) ?? { fromMs: startMs, toMs: endMs, ids: [] };
  run.fromMs = Math.min(run.fromMs, startMs);
  run.toMs = Math.max(run.toMs, endMs);
  run.ids.push(id);
  runs.set(nodeId, run);
}

export interface SegmentSummary extends TimeRange {
  /** By the collector's clock: when its last block was indexed. */
  closedAtMs: number;
}

export function summarize(database: Database): SegmentSummary {
  const sql = `
    SELECT coalesce(min(from_ms), 9e999) AS fromMs, coalesce(max(to_ms), -9e999) AS toMs,
      coalesce(max(indexed_at_ms), 0) AS closedAtMs
    FROM batches`;
  return database.get<SegmentSummary>(sql) as SegmentSummary;
}

/** The ids of a node's indexed blocks in runs that touch the range. */
export function indexedIds(database: Database, nodeId: string, { fromMs, toMs }: TimeRange): number[] {
  const sql = `
    SELECT ids FROM batches CROSS JOIN runs ON batch = last_id AND node_id = @nodeId
    WHERE batches.to_ms >= @fromMs AND batches.from_ms <= @toMs AND runs.to_ms >= @fromMs AND runs.from_ms <= @toMs
    ORDER BY last_id`;
  return database.documents<number[]>(sql, { nodeId, fromMs, toMs }).flat();
}

export function readBlocks(database: Database, ids: number[]): BlockRow[] {
  const sql = `${SELECT_BLOCKS} WHERE id IN (SELECT value FROM json_each(?)) ORDER BY id`;
  return ids.length === 0 ? [] : database.all<BlockRow>(sql, JSON.stringify(ids));
}

export function blocksAfter(database: Database, id: number, limit: number): BlockRow[] {
  return database.all<BlockRow>(`${SELECT_BLOCKS} WHERE id > ? ORDER BY id LIMIT ?`, id, limit);
}
