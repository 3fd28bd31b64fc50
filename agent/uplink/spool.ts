import { randomInt } from 'node:crypto';
import { crc32 } from 'node:zlib';
import type Database from 'better-sqlite3';
import { encodeBlock, readBlockHeader } from '../../shared/codec/block.js';
import { type Dictionary, decodeDictionary, encodeDictionary } from '../../shared/codec/dictionary.js';
import { AirworthyError, messageOf } from '../../shared/errors.js';
import { limits } from '../../shared/limits.js';
import type { NodeEvent } from '../../shared/model/event.js';
import type { CheckResult } from '../../shared/model/result.js';
import type { SampleBlock, Series } from '../../shared/model/sample.js';
import { MAX_ITEM_BYTES, recordCodec } from '../../shared/wire/contract.js';
import type { Gap, GapReason, Lane } from '../../shared/wire/messages.js';
import { MAX_RECEIPTS_IN_HELLO, type Receipt } from '../../shared/wire/messages.js';
import { Ranges } from '../../shared/wire/ranges.js';
import type { Outbox, StateChanges } from '../outbox.js';
import { eventRecords, outputRecords, resultRecords } from './records.js';
import { ADD_LOSS, attempt, isDamage, isDiskTrouble, openSpoolFile, type SpoolDatabase } from './spool-file.js';

export interface SpoolOptions {
  /** A file, or `:memory:`. */
  path: string;
  maxBytes?: number;
  /** For acknowledged records. A spool in memory keeps none. */
  keptBytes?: number;
  fsync?: boolean;
}

export interface SpooledItem {
  /** Its place in its lane. */
  id: number;
  lane: Lane;
  epoch: number;
  sequence: number;
  body: Buffer;
}

type ItemRow = Omit<SpooledItem, 'lane'> & { checksum: number };

const RECIPIENT_KEY = 'spool.recipient';
const REMEMBERED_ACKNOWLEDGEMENTS = 16;
/** Bounds the work of one commit when the cap has been lowered far below the backlog. */
const MAX_DROPPED_AT_ONCE = 2000;

/** Each kept record counts as at least this large, which bounds their number and so the work of listing them. */
const MIN_KEPT_BYTES = 4096;
const KEPT_SIZE = `max(length(body), ${MIN_KEPT_BYTES})`;

const checksumOf = (epoch: number, sequence: number, body: Buffer): number =>
  crc32(body, crc32(`${epoch}/${sequence}`));

const isWhole = (row: ItemRow): boolean =>
  Buffer.isBuffer(row.body) && row.checksum === checksumOf(row.epoch, row.sequence, row.body);

// Text that damage has garbled reads as absent, here and in the state, so that it cannot stop every start.
const rangesOf = (row: unknown): Ranges => new Ranges(attempt(() => JSON.parse((row as { ranges: string }).ranges)));

/**
 * Holds the agent's blocks and records until the collector has acknowledged them. It then keeps the latest records,
 * for a collector that goes back to a replica or a backup.
 */
export class Spool implements Outbox {
  /** Drawn at each start, so that no copied, restored or damaged spool can reuse a sequence number. */
  readonly epoch = randomInt(1, 2 ** 48);
  /** Called after each commit that adds something to send. */
  onAdded: () => void = () => undefined;
  /** Rises when the file is rebuilt, after which ids may repeat. */
  rebuilds = 0;
  private database: SpoolDatabase;
  private isDamaged = false;
  private readonly statements = new Map<string, Database.Statement>();
  private readonly sequences: Record<Lane, number> = { samples: 0, records: 0 };
  private current?: { series: readonly Series[]; bytes: Buffer; dictionary: Dictionary };
  /** Blocks that could not be written. The gap is kept here until a commit can store it. */
  private unwritten?: Gap;
  /** The size of the kept records. It is counted anew after a transaction that failed. */
  private keptTotal?: number;
  /** The present commit has met a full disk, so it keeps nothing. */
  private hasNoRoom = false;

  constructor(private readonly options: SpoolOptions) {
    this.database = openSpoolFile(options.path, options.fsync ?? true);
  }

  addBlock(block: SampleBlock, state?: StateChanges): void {
    if (!block.columns[0]?.length) {
      this.setState(state ?? {});
      return;
    }
    if (this.current?.series !== block.series) {
      const bytes = encodeDictionary(block.series);
      this.current = { series: block.series, bytes, dictionary: decodeDictionary(bytes) };
    }
    const { bytes, dictionary } = this.current;
    const body = encodeBlock(block, dictionary);
    const { startMs, endMs } = readBlockHeader(body);
    try {
      this.commit(() => {
        this.sql('INSERT OR IGNORE INTO dictionaries VALUES (?, ?)').run(dictionary.hash, bytes);
        this.add('samples', [body], state);
      });
    } catch (error) {
      if (!(error instanceof AirworthyError)) throw error;
      const { count = 0, fromMs = startMs } = this.unwritten ?? {};
      this.unwritten = { lane: 'samples', reason: 'disk-full', count: count + 1, fromMs, toMs: endMs };
    }
    this.onAdded();
  }

  addEvents(events: NodeEvent[], state?: StateChanges): void {
    this.addRecords(eventRecords(events), state);
  }

  addResult(result: CheckResult, outputs: Uint8Array[], state?: StateChanges): void {
    this.addRecords(resultRecords(result, outputs), state);
  }

  addOutputs(contents: ReadonlyMap<string, Uint8Array>): void {
    for (const [sha256, content] of contents) this.addRecords(outputRecords(sha256, content), undefined);
  }

  getState<T>(key: string): T | undefined {
    const row = this.withRebuild(() => this.sql('SELECT value FROM state WHERE key = ?').get(key));
    return attempt(() => JSON.parse((row as { value: string }).value));
  }

  setState(state: StateChanges): void {
    this.commit(() => this.writeState(state));
  }

  /** What waits in a lane, and the id of the last item ever added to it. */
  totals(lane: Lane): { count: number; bytes: number; lastId: number } {
    const sql = 'SELECT count, bytes, last_id AS lastId FROM totals WHERE lane = ?';
    return this.withRebuild(() => this.sql(sql).get(lane)) as ReturnType<Spool['totals']>;
  }

  /** The first item after `afterId`. Damaged ones on the way are removed and counted. */
  next(lane: Lane, afterId: number): SpooledItem | undefined {
    for (;;) {
      const sql = `SELECT * FROM ${lane} WHERE id > ? ORDER BY id LIMIT 1`;
      const row = this.withRebuild(() => this.sql(sql).get(afterId)) as ItemRow | undefined;
      if (!row) return undefined;
      if (isWhole(row)) return { ...row, lane };
      this.commit(() => {
        this.sql(`DELETE FROM ${lane} WHERE id = ?`).run(row.id);
        this.noteLoss({ lane, reason: 'spool-damaged', count: 1 });
      });
    }
  }

  dictionary(hash: string): Buffer | undefined {
    if (hash === this.current?.dictionary.hash) return this.current.bytes;
    const row = this.withRebuild(() => this.sql('SELECT body FROM dictionaries WHERE hash = ?').get(hash));
    return (row as { body: Buffer } | undefined)?.body;
  }

  /** For items that the collector has made durable. */
  acknowledge(items: Omit<SpooledItem, 'body'>[]): void {
    this.commit(() => {
      for (const { id, lane, epoch, sequence } of items) {
        const remove = `DELETE FROM ${lane} WHERE id = ? AND epoch = ? AND sequence = ?`;
        if (lane === 'records') this.keep(this.sql(`${remove} RETURNING *`).get(id, epoch, sequence) as ItemRow);
        else this.sql(remove).run(id, epoch, sequence);
        const known = this.sql('SELECT ranges FROM acknowledged WHERE epoch = ? AND lane = ?').get(epoch, lane);
        const ranges = rangesOf(known);
        ranges.add(sequence);
        this.sql('REPLACE INTO acknowledged VALUES (NULL, ?, ?, ?)').run(epoch, lane, JSON.stringify(ranges.list));
      }
      const latest = `SELECT id FROM acknowledged ORDER BY id DESC LIMIT ${REMEMBERED_ACKNOWLEDGEMENTS}`;
      this.sql(`DELETE FROM acknowledged WHERE id NOT IN (${latest})`).run();
      if (this.totals('samples').count === 0)
        this.sql('DELETE FROM dictionaries WHERE hash != ?').run(this.current?.dictionary.hash ?? '');
    });
  }

  /**
   * What was acknowledged in the latest epochs. Nothing, where another collector or node acknowledged it.
   * `formerNames` are what the same recipient was called under its earlier CAs.
   */
  acknowledged(recipient: string, formerNames: string[] = []): Receipt[] {
    const known = this.getState<string>(RECIPIENT_KEY) ?? '';
    if (known !== recipient)
      this.commit(() => {
        if (!formerNames.includes(known)) {
          this.sql('DELETE FROM acknowledged').run();
          this.dropOldestKept(Number.POSITIVE_INFINITY);
        }
        this.writeState({ [RECIPIENT_KEY]: recipient });
      });
    const rows = this.withRebuild(() => this.sql('SELECT * FROM acknowledged ORDER BY id DESC').all());
    return (rows as { epoch: number; lane: Lane }[])
      .flatMap((row) => rangesOf(row).list.map(([first, last]) => ({ epoch: row.epoch, lane: row.lane, first, last })))
      .slice(0, MAX_RECEIPTS_IN_HELLO);
  }

  /** The acknowledged records that can be sent again, oldest first. Ask for `acknowledged` before. */
  kept(): Receipt[] {
    const sql = `
      SELECT epoch, 'records' AS lane, min(sequence) AS first, max(sequence) AS last
      FROM (SELECT id, epoch, sequence, sequence - row_number() OVER (ORDER BY epoch, sequence) AS run FROM kept)
      GROUP BY epoch, run ORDER BY max(id) DESC LIMIT ${MAX_RECEIPTS_IN_HELLO}`;
    return (this.withRebuild(() => this.sql(sql).all()) as Receipt[]).reverse();
  }

  /** Undefined where it has been dropped or damaged. `kept` then no longer lists it. */
  keptRecord(epoch: number, sequence: number): SpooledItem | undefined {
    const sql = 'SELECT * FROM kept WHERE epoch = ? AND sequence = ?';
    const row = this.withRebuild(() => this.sql(sql).get(epoch, sequence)) as ItemRow | undefined;
    if (row && isWhole(row)) return { ...row, lane: 'records' };
    this.commit(() => this.sql('DELETE FROM kept WHERE epoch = ? AND sequence = ?').run(epoch, sequence));
    this.keptTotal = undefined;
    return undefined;
  }

  /** Turns losses into records. Until a collector listens they only add up, so that one outage makes one gap. */
  reportLosses(): boolean {
    const sql = 'SELECT lane, reason, count, from_ms AS fromMs, to_ms AS toMs FROM losses';
    if (!this.unwritten && !this.withRebuild(() => this.sql(sql).get())) return false;
    this.commit(() => {
      const bodies = (this.sql(sql).all() as Gap[]).map((gap) => recordCodec.encode({ gap }));
      this.sql('DELETE FROM losses').run();
      this.append('records', bodies);
    });
    return true;
  }

  close(): void {
    this.database.close();
  }

  private addRecords(bodies: Buffer[], state?: StateChanges): void {
    this.commit(() => this.add('records', bodies, state));
    this.onAdded();
  }

  private append(lane: Lane, bodies: Buffer[]): void {
    const insert = this.sql(`INSERT INTO ${lane} VALUES (NULL, ?, ?, ?, ?)`);
    for (const body of bodies) {
      if (body.length > MAX_ITEM_BYTES) {
        this.noteLoss({ lane, reason: 'refused', count: 1 });
        continue;
      }
      const sequence = ++this.sequences[lane];
      insert.run(this.epoch, sequence, checksumOf(this.epoch, sequence, body), body);
    }
  }

  private add(lane: Lane, bodies: Buffer[], state: StateChanges = {}): void {
    this.append(lane, bodies);
    this.writeState(state);
    const spooledBytes = this.totals('samples').bytes + this.totals('records').bytes;
    this.dropOldestBlocks(spooledBytes - (this.options.maxBytes ?? limits.spoolBytes), 'spool-full');
  }

  private writeState(state: StateChanges): void {
    for (const [key, value] of Object.entries(state)) {
      if (value === undefined) this.sql('DELETE FROM state WHERE key = ?').run(key);
      else this.sql('REPLACE INTO state VALUES (?, ?)').run(key, JSON.stringify(value));
    }
  }

  private noteLoss({ lane, reason, count, fromMs, toMs }: Gap): void {
    this.sql(ADD_LOSS).run(lane, reason, count, fromMs ?? null, toMs ?? null);
  }

  private keep(row: ItemRow | undefined): void {
    const { keptBytes = limits.keptRecordBytes } = this.options;
    if (!row || this.database.memory || this.hasNoRoom) return;
    const before = this.keptTotal ?? (this.sql(`SELECT total(${KEPT_SIZE}) FROM kept`).pluck().get() as number);
    const insert = `INSERT OR IGNORE INTO kept VALUES (NULL, @epoch, @sequence, @checksum, @body) RETURNING ${KEPT_SIZE}`;
    this.keptTotal = before + ((this.sql(insert).pluck().get(row) as number | undefined) ?? 0);
    this.dropOldestKept(this.keptTotal - keptBytes);
  }

  /** Returns whether any record was dropped. */
  private dropOldestKept(bytes: number): boolean {
    const remove = this.sql(`DELETE FROM kept WHERE id = (SELECT min(id) FROM kept) RETURNING ${KEPT_SIZE}`).pluck();
    let freed = 0;
    while (freed < bytes) {
      const size = remove.get() as number | undefined;
      if (size === undefined) break;
      freed += size;
    }
    if (this.keptTotal !== undefined) this.keptTotal -= freed;
    return freed > 0;
  }

  /** Returns whether any block was dropped. */
  private dropOldestBlocks(bytes: number, reason: GapReason): boolean {
    let dropped = 0;
    for (let leftBytes = bytes; leftBytes > 0 && dropped < MAX_DROPPED_AT_ONCE; dropped++) {
      const oldest = this.next('samples', 0);
      if (!oldest) break;
      const { startMs, endMs } = readBlockHeader(oldest.body);
      this.sql('DELETE FROM samples WHERE id = ?').run(oldest.id);
      this.noteLoss({ lane: 'samples', reason, count: 1, fromMs: startMs, toMs: endMs });
      leftBytes -= oldest.body.length;
    }
    return dropped > 0;
  }

  /** One transaction. On a full disk, kept records make way for it, and then the oldest samples. */
  private commit(write: () => void): void {
    if (this.database.inTransaction) {
      write();
      return;
    }
    const transact = <T>(work: () => T): T => this.withRebuild(() => this.database.transaction(work)());
    for (this.hasNoRoom = false; ; this.hasNoRoom = true) {
      try {
        transact(() => {
          if (this.unwritten) this.noteLoss(this.unwritten);
          write();
        });
        this.unwritten = undefined;
        return;
      } catch (cause) {
        this.keptTotal = undefined;
        if (!isDiskTrouble(cause)) throw cause;
        if (!this.hasNoRoom) continue;
        try {
          if (transact(() => this.dropOldestKept(2 ** 16) || this.dropOldestBlocks(2 ** 16, 'disk-full'))) continue;
        } catch (error) {
          if (!isDiskTrouble(error)) throw error;
        }
        throw new AirworthyError('unavailable', `cannot write to ${this.options.path}: ${messageOf(cause)}`, { cause });
      }
    }
  }

  /** Rebuilds the file if `work` finds it damaged, and tries once more. */
  private withRebuild<T>(work: () => T): T {
    const isNested = this.database.inTransaction;
    try {
      if (!this.isDamaged) return work();
    } catch (error) {
      if (isNested || !isDamage(error)) throw error;
      this.isDamaged = true;
      this.database.close();
      this.statements.clear();
    }
    this.database = openSpoolFile(this.options.path, this.options.fsync ?? true);
    this.isDamaged = false;
    this.keptTotal = undefined;
    this.rebuilds++;
    return work();
  }

  private sql(text: string): Database.Statement {
    const statement = this.statements.get(text) ?? this.database.prepare(text);
    this.statements.set(text, statement);
    return statement;
  }
}
