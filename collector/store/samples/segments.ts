import { type Database, isDamage, openForReading } from '../database.js';
import type { NumberedFiles } from './numbered-files.js';
import {
  addToRun,
  type BlockRow,
  blocksAfter,
  indexedIds,
  overlaps,
  type Run,
  readBlocks,
  readSegment,
  type SegmentSummary,
  segmentMigrations,
  summarize,
  type TimeRange,
  unlessDamaged,
} from './segment.js';
import { type SegmentsProgress, SegmentWriter, type SegmentWriterOptions } from './segment-writer.js';

/** A place in the order of arrival: just after that block. */
export interface BlockPosition {
  segment: number;
  block: number;
}

const BLOCKS_READ_AT_ONCE = 256;
const MAX_RECENT = 2048;

/**
 * Reads the files of raw blocks: one that is open, and the closed ones before it, which never change. Ingest writes
 * them, and this knows of a block once it has followed ingest that far.
 */
export class Segments {
  readonly files: NumberedFiles;
  /** Oldest first. */
  readonly closed = new Map<number, SegmentSummary>();
  openNumber: number;
  private open: Database;
  private lastId: number;
  private indexedThroughId: number;
  /** Each node's blocks that the open segment's index may lack. */
  private readonly unindexed: Map<string, Run>;

  /** The blocks that were followed last, which the monitor asks for next. */
  private recent: BlockRow[] = [];

  /** Before ingest starts. */
  constructor(private readonly options: SegmentWriterOptions) {
    const { files, open, progress } = new SegmentWriter(options);
    open.database.close();
    this.files = files;
    this.openNumber = progress.segment;
    this.lastId = progress.block;
    this.indexedThroughId = progress.indexedBlock;
    this.unindexed = open.unindexed;
    this.open = this.openFile(this.openNumber);
    for (const number of files.list()) if (number < this.openNumber) this.noteClosed(number);
  }

  get end(): BlockPosition {
    return { segment: this.openNumber, block: this.lastId };
  }

  /** A restored backup may hold a cursor that is ahead of its samples. */
  hasReached({ segment, block }: BlockPosition): boolean {
    return (segment - this.openNumber || block - this.lastId) <= 0;
  }

  /** Moves the end to where the writer is, and gives each block on the way. */
  *follow({ segment, block, indexedBlock }: SegmentsProgress): Generator<BlockRow> {
    this.recent = [];
    while (this.openNumber < segment) {
      yield* this.readThrough(Number.POSITIVE_INFINITY);
      const [earlier, next] = [this.open, this.openFile(this.openNumber + 1)];
      this.noteClosed(this.openNumber++);
      [this.open, this.lastId, this.indexedThroughId] = [next, 0, 0];
      this.unindexed.clear();
      this.recent = [];
      earlier.close();
    }
    if (indexedBlock > this.indexedThroughId) this.noteIndexed(indexedBlock);
    yield* this.readThrough(block);
    this.lastId = block;
  }

  /** A node's blocks in runs that touch the range. None, where the segment is gone. */
  blocksOf(number: number, nodeId: string, range: TimeRange): BlockRow[] {
    if (number === this.openNumber) {
      const run = this.unindexed.get(nodeId);
      const recentIds = run && overlaps(run, range) ? run.ids : [];
      return readBlocks(this.open, [...indexedIds(this.open, nodeId, range), ...recentIds]);
    }
    const summary = this.closed.get(number);
    if (!summary || !overlaps(summary, range)) return [];
    return this.readClosed(number, (file) => readBlocks(file, indexedIds(file, nodeId, range))) ?? [];
  }

  /** Undefined where the segment is gone. */
  blocksAfter({ segment, block }: BlockPosition, limit: number): BlockRow[] | undefined {
    if (segment !== this.openNumber)
      return this.closed.has(segment) ? this.readClosed(segment, (file) => blocksAfter(file, block, limit)) : undefined;
    const place = block + 1 - (this.recent[0]?.id ?? 0);
    if (this.recent[place]) return this.recent.slice(place, place + limit);
    return blocksAfter(this.open, block, Math.max(0, Math.min(limit, this.lastId - block)));
  }

  remove(number: number): void {
    this.closed.delete(number);
    this.files.remove(number);
  }

  close(): void {
    this.open.close();
  }

  private noteIndexed(throughId: number): void {
    this.indexedThroughId = throughId;
    for (const [nodeId, run] of this.unindexed) {
      run.ids = run.ids.filter((id) => id > throughId);
      if (run.ids.length === 0) this.unindexed.delete(nodeId);
    }
  }

  private *readThrough(id: number): Generator<BlockRow> {
    while (this.lastId < id) {
      const rows = this.readNext(Math.min(BLOCKS_READ_AT_ONCE, id - this.lastId));
      if (rows.length === 0) return;
      for (const row of rows) {
        this.lastId = row.id;
        if (this.recent.length < MAX_RECENT) this.recent.push(row);
        yield row;
      }
    }
  }

  private readNext(limit: number): BlockRow[] {
    try {
      const rows = blocksAfter(this.open, this.lastId, limit);
      for (const row of rows) if (row.id > this.indexedThroughId) addToRun(this.unindexed, row.id, row);
      return rows;
    } catch (error) {
      // Later blocks must not wait behind these for ever.
      if (!isDamage(error)) throw error;
      this.options.logger.error({ segment: this.openNumber, err: error }, 'new samples are damaged');
      return [];
    }
  }

  private openFile(number: number): Database {
    const file = openForReading(this.files.pathOf(number), segmentMigrations.length);
    file.exec('PRAGMA cache_size = -2048');
    return file;
  }

  private noteClosed(number: number): void {
    const summary = this.readClosed(number, summarize);
    if (summary) this.closed.set(number, summary);
  }

  private readClosed<T>(number: number, read: (file: Database) => T): T | undefined {
    const { files, options } = this;
    const found = unlessDamaged(files, number, options.logger, () => readSegment(files.pathOf(number), read));
    if (found === undefined) this.closed.delete(number);
    return found;
  }
}
