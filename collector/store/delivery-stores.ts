import { z } from 'zod';
import type { Gap, Receipt } from '../../shared/wire/messages.js';
import { type Range, Ranges } from '../../shared/wire/ranges.js';
import type { Database } from './database.js';

/** Which records have been taken. It is written in the transaction that stores them. */
export class RecordReceipts {
  constructor(private readonly database: Database) {}

  /** Gives how many of them were new. Those that need a range of their own are remembered only if `mayGrow` says so. */
  add(nodeId: string, { epoch, first, last }: Omit<Receipt, 'lane'>, mayGrow: () => boolean): number {
    const ranges = this.rangesOf(nodeId, epoch);
    const added = ranges.countMissing(first, last);
    if (added === 0) return 0;
    const before = ranges.list.length;
    ranges.add(first, last);
    if (ranges.list.length > before && !mayGrow()) return added;
    const replace = 'REPLACE INTO record_receipts VALUES (?, ?, ?)';
    this.database.run(replace, nodeId, epoch, JSON.stringify(ranges.list));
    return added;
  }

  /** From the first to the last of these that has not been taken. Undefined where all have. */
  lacking(nodeId: string, receipt: Receipt): Receipt | undefined {
    const holes = this.rangesOf(nodeId, receipt.epoch).missing(receipt.first, receipt.last).flat();
    return holes.length > 0 ? { ...receipt, first: holes[0] as number, last: holes.at(-1) as number } : undefined;
  }

  private rangesOf(nodeId: string, epoch: number): Ranges {
    const sql = 'SELECT ranges FROM record_receipts WHERE node_id = ? AND epoch = ?';
    return new Ranges(this.database.documents<Range[]>(sql, nodeId, epoch)[0]);
  }
}

export const lossSchema = z.object({ lane: z.string(), reason: z.string(), count: z.number() });
export const gapSchema = lossSchema.extend({
  id: z.number(),
  nodeId: z.string(),
  fromMs: z.number().nullable(),
  toMs: z.number().nullable(),
  notedAtMs: z.number(),
});

type StoredGap = z.output<typeof gapSchema>;

/** What could not be kept. */
export class GapStore {
  constructor(private readonly database: Database) {}

  /** Gives its id. */
  add(nodeId: string, { lane, reason, count, fromMs, toMs }: Gap, notedAtMs: number): number {
    const insert = 'INSERT INTO gaps VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)';
    return Number(
      this.database.run(insert, nodeId, lane, reason, count, fromMs ?? null, toMs ?? null, notedAtMs).lastInsertRowid,
    );
  }

  /** Adds a further loss to a gap. */
  widen(
    id: number,
    { count, fromMs = null, toMs = null }: Pick<Gap, 'count'> & Partial<Pick<StoredGap, 'fromMs' | 'toMs'>>,
  ): void {
    const sql = `
      UPDATE gaps SET count = count + @count,
        from_ms = min(from_ms, coalesce(@fromMs, from_ms)), to_ms = max(to_ms, coalesce(@toMs, to_ms))
      WHERE id = @id`;
    this.database.run(sql, { id, count, fromMs, toMs });
  }

  /** Newest first. */
  find({ limit = -1 } = {}): StoredGap[] {
    const sql = `
      SELECT id, node_id AS nodeId, lane, reason, count, from_ms AS fromMs, to_ms AS toMs, noted_at_ms AS notedAtMs
      FROM gaps ORDER BY id DESC LIMIT ?`;
    return this.database.all(sql, limit);
  }

  totals(): Pick<Gap, 'lane' | 'reason' | 'count'>[] {
    return this.database.all<Gap>('SELECT lane, reason, total(count) AS count FROM gaps GROUP BY 1, 2');
  }
}
