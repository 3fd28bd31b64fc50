import { join } from 'node:path';
import type { Logger } from '../../../shared/logger.js';
import type { Clock } from '../../../shared/time/clock.js';
import { HOUR_MS } from '../../../shared/units.js';
import type { Receipt } from '../../../shared/wire/messages.js';
import type { Database } from '../database.js';
import { NumberedFiles } from './numbered-files.js';
import { BlockReceipts, type IncomingBlock, OpenSegment } from './open-segment.js';
import { readSegment, unlessDamaged } from './segment.js';

export interface SegmentWriterOptions {
  dataDir: string;
  /** For a folder without any. */
  firstNumber: number;
  clock: Clock;
  logger: Logger;
  durable: boolean;
}

/** How far the writer has come: the open segment, its last block, and the last that its index has. */
export interface SegmentsProgress {
  segment: number;
  block: number;
  indexedBlock: number;
}

const SMALL_SEGMENT_BYTES = 8 * 2 ** 20;

/** Appends blocks to the open segment, and closes it when that is due. A folder has one writer at a time. */
export class SegmentWriter {
  readonly files: NumberedFiles;
  receipts = new BlockReceipts();
  open: OpenSegment;
  /** Retention lowers it, so that deleting one segment frees only a small share of the budget. */
  largestBytes = 8 * 2 ** 30;
  private openNumber: number;

  /** Mends what a crash or damage has left. */
  constructor(private readonly options: SegmentWriterOptions) {
    this.files = new NumberedFiles(join(options.dataDir, 'samples'));
    const numbers = this.files.list();
    const newest = numbers.at(-1);
    if (newest && unlessDamaged(this.files, newest, options.logger, () => this.wasCutShort(newest))) {
      this.files.remove(newest);
      numbers.pop();
    }
    let open: OpenSegment | undefined;
    this.openNumber = options.firstNumber;
    for (const number of this.files.list().reverse()) {
      this.receipts = new BlockReceipts();
      open = unlessDamaged(this.files, number, options.logger, () => this.openFile(number));
      if (!open) continue;
      this.openNumber = number;
      break;
    }
    this.open = open ?? this.openFile(this.openNumber);
    // A closed one that was reopened only for its receipts may have been rolled up or exported already.
    if (open && this.openNumber !== numbers.at(-1)) this.rotate((numbers.at(-1) ?? 0) + 1);
  }

  get progress(): SegmentsProgress {
    return { segment: this.openNumber, block: this.open.lastId, indexedBlock: this.open.indexedThroughId };
  }

  /** Stores those that are new and admitted, in one commit. Gives how many were repeats. */
  append(blocks: IncomingBlock[], admits = (_block: IncomingBlock): boolean => true): number {
    const taken = new Set<string>();
    const fresh = blocks.filter(({ nodeId, epoch, sequence }) => {
      const key = `${nodeId} ${epoch} ${sequence}`;
      return !taken.has(key) && this.receipts.countMissing(nodeId, epoch, sequence, sequence) > 0 && taken.add(key);
    });
    this.tidy();
    this.open.append(fresh.filter(admits));
    return blocks.length - fresh.length;
  }

  /** Gives receipts for blocks that were counted as lost, so that they are counted once. */
  writeOff(receipts: (Omit<Receipt, 'lane'> & { nodeId: string })[]): void {
    for (const { nodeId, epoch, first, last } of receipts) this.receipts.add(nodeId, epoch, first, last);
    this.open.database.transaction(() => this.open.saveReceipts(new Set(receipts.map(({ nodeId }) => nodeId))))();
  }

  /** Indexes or closes the open segment where that is due: after an hour, or a day if it is small. */
  tidy(): void {
    const { open } = this;
    const nowMs = this.options.clock.nowMs();
    const ageMs = Math.abs(nowMs - open.openedAtMs);
    const dueBytes = ageMs >= 24 * HOUR_MS ? 0 : ageMs >= HOUR_MS ? SMALL_SEGMENT_BYTES : this.largestBytes;
    const isDue = !open.isEmpty && open.bytes >= Math.min(dueBytes, this.largestBytes);
    // Most is indexed a little at each call, so that closing has only the latest blocks left to do.
    if ((isDue || open.isDueForIndexing) && open.indexSome(nowMs) && isDue) this.rotate(this.openNumber + 1);
  }

  close(): void {
    try {
      this.open.index(this.options.clock.nowMs());
    } finally {
      this.open.close();
    }
  }

  private rotate(nextNumber: number): void {
    const { open } = this;
    open.index(this.options.clock.nowMs());
    this.open = this.openFile(nextNumber);
    this.openNumber = nextNumber;
    open.close();
  }

  /** A crash while the file was made leaves it without the receipts, which the one before it has. */
  private wasCutShort(number: number): boolean {
    const isEmpty = (file: Database): boolean => file.version === 0 || !file.get('SELECT 1 FROM segment');
    return readSegment(this.files.pathOf(number), isEmpty);
  }

  private openFile(number: number): OpenSegment {
    const { durable, clock } = this.options;
    return new OpenSegment(this.files.pathOf(number), this.receipts, { durable, nowMs: clock.nowMs() });
  }
}
