import { type Range, Ranges } from '../../../shared/wire/ranges.js';
import { type Database, openDatabase } from '../database.js';
import { addToRun, type BlockRow, type Run, SELECT_BLOCKS, segmentMigrations } from './segment.js';

/** Well over what an agent has in flight or lists in its hello. */
const EPOCHS_PER_NODE = 128;

/** Which blocks have been taken, in memory. A block's own row is its durable receipt; this sums them up. */
export class BlockReceipts {
  /** Least recently used first. */
  private readonly nodes = new Map<string, [epoch: number, ranges: Ranges][]>();

  countMissing(nodeId: string, epoch: number, first: number, last: number): number {
    const known = this.nodes.get(nodeId)?.findLast(([candidate]) => candidate === epoch);
    return known ? known[1].countMissing(first, last) : last - first + 1;
  }

  add(nodeId: string, epoch: number, first: number, last: number): void {
    const epochs = this.nodes.get(nodeId) ?? [];
    this.nodes.set(nodeId, epochs);
    if (epochs.at(-1)?.[0] !== epoch) {
      const place = epochs.findIndex(([candidate]) => candidate === epoch);
      epochs.push((place >= 0 && epochs.splice(place, 1)[0]) || [epoch, new Ranges()]);
      if (epochs.length > EPOCHS_PER_NODE) epochs.shift();
    }
    epochs.at(-1)?.[1].add(first, last);
  }

  nodeIds(): Iterable<string> {
    return this.nodes.keys();
  }

  serialize(nodeId: string): string {
    return JSON.stringify((this.nodes.get(nodeId) ?? []).map(([epoch, ranges]) => [epoch, ranges.list]));
  }

  load(nodeId: string, serialized: string): void {
    const epochs: [number, Range[]][] = JSON.parse(serialized);
    this.nodes.set(
      nodeId,
      epochs.map(([epoch, list]) => [epoch, new Ranges(list)]),
    );
  }
}

export interface IncomingBlock {
  nodeId: string;
  epoch: number;
  sequence: number;
  backlog: boolean;
  body: Uint8Array;
}

const PAGE_BYTES = 16_384;
const BLOCKS_PER_RUN = 16;
const MIN_BATCH = 4096;
/** Indexing a large fleet at once would hold up an acknowledgement. */
const RUNS_PER_COMMIT = 1024;

/** The segment that blocks are appended to. */
export class OpenSegment {
  readonly database: Database;
  readonly openedAtMs: number;
  lastId = 0;
  /** The blocks after the last batch, or after the one that is being written. */
  unindexed = new Map<string, Run>();
  private batch?: { lastId: number; unwritten: [nodeId: string, run: Run][] };
  indexedThroughId = 0;

  /** A new file starts with the receipts so far. An old one adds its own to them. */
  constructor(
    path: string,
    private readonly receipts: BlockReceipts,
    { durable, nowMs }: { durable: boolean; nowMs: number },
  ) {
    const database = openDatabase(path, segmentMigrations, { durable, pageBytes: PAGE_BYTES });
    this.database = database;
    try {
      // A checkpoint is part of a commit, so each is kept small.
      database.exec('PRAGMA cache_size = -2048; PRAGMA wal_autocheckpoint = 128');
      const row = database.get<{ ms: number }>('SELECT opened_at_ms AS ms FROM segment');
      this.openedAtMs = row?.ms ?? nowMs;
      if (row) this.recover();
      else
        database.transaction(() => {
          database.run('INSERT INTO segment VALUES (?)', nowMs);
          this.saveReceipts(receipts.nodeIds());
        })();
    } catch (error) {
      database.close();
      throw error;
    }
  }

  get bytes(): number {
    const sql = 'SELECT page_count * page_size AS bytes FROM pragma_page_count, pragma_page_size';
    return this.database.get<{ bytes: number }>(sql)?.bytes ?? 0;
  }

  get isEmpty(): boolean {
    return this.lastId === 0;
  }

  get isDueForIndexing(): boolean {
    const dueBlocks = Math.max(MIN_BATCH, BLOCKS_PER_RUN * this.unindexed.size);
    return this.batch !== undefined || this.lastId - this.indexedThroughId >= dueBlocks;
  }

  /** One commit. Nothing in memory changes unless it succeeds. */
  append(blocks: IncomingBlock[]): void {
    const insert = this.database.statement('INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?)');
    this.database.transaction(() => {
      let id = this.lastId;
      for (const { nodeId, epoch, sequence, backlog, body } of blocks)
        insert.run(++id, nodeId, epoch, sequence, Number(backlog), body);
    })();
    for (const block of blocks) this.note(this.lastId + 1, block);
  }

  /** Indexes all blocks so far. */
  index(nowMs: number): void {
    while (this.indexedThroughId < this.lastId) this.indexSome(nowMs, Number.POSITIVE_INFINITY);
  }

  /**
   * Writes more of a batch, with its nodes' receipts, and gives whether it is whole. Readers see none of its runs until
   * its own row comes with the last of them.
   */
  indexSome(nowMs: number, limit = RUNS_PER_COMMIT): boolean {
    if (this.lastId === this.indexedThroughId) return true;
    if (!this.batch) {
      this.batch = {
        lastId: this.lastId,
        unwritten: [...this.unindexed].sort(([left], [right]) => (left < right ? -1 : 1)),
      };
      this.unindexed = new Map();
    }
    const { lastId, unwritten } = this.batch;
    const runs = unwritten.slice(0, limit);
    const isWhole = runs.length === unwritten.length;
    // A crash may have left some runs of a batch with the same last block.
    const insert = this.database.statement('REPLACE INTO runs VALUES (?, ?, ?, ?, ?)');
    this.database.transaction(() => {
      for (const [nodeId, { fromMs, toMs, ids }] of runs) insert.run(lastId, nodeId, fromMs, toMs, JSON.stringify(ids));
      this.saveReceipts(runs.map(([nodeId]) => nodeId));
      const sql = 'INSERT INTO batches SELECT batch, min(from_ms), max(to_ms), ? FROM runs WHERE batch = ?';
      if (isWhole) this.database.run(sql, nowMs, lastId);
    })();
    unwritten.splice(0, limit);
    if (isWhole) [this.batch, this.indexedThroughId] = [undefined, lastId];
    return isWhole;
  }

  saveReceipts(nodeIds: Iterable<string>): void {
    const replace = this.database.statement('REPLACE INTO receipts VALUES (?, ?)');
    for (const nodeId of nodeIds) replace.run(nodeId, this.receipts.serialize(nodeId));
  }

  close(): void {
    try {
      // SQLite empties the log only for the last connection, and readers have theirs. None is waited for.
      this.database.exec('PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)');
    } finally {
      this.database.close();
    }
  }

  private note(id: number, block: Omit<IncomingBlock, 'backlog'>): void {
    const { nodeId, epoch, sequence } = block;
    addToRun(this.unindexed, id, block);
    this.receipts.add(nodeId, epoch, sequence, sequence);
    this.lastId = id;
  }

  private recover(): void {
    const { database } = this;
    for (const row of database.statement<{ node_id: string; epochs: string }>('SELECT * FROM receipts').iterate())
      this.receipts.load(row.node_id, row.epochs);
    this.indexedThroughId = database.get<{ id: number | null }>('SELECT max(last_id) AS id FROM batches')?.id ?? 0;
    this.lastId = this.indexedThroughId;
    for (const row of database.statement<BlockRow>(`${SELECT_BLOCKS} WHERE id > ? ORDER BY id`).iterate(this.lastId))
      this.note(row.id, row);
  }
}
