import { z } from 'zod';
import { byteSizeSchema } from '../../../shared/byte-size.js';
import type { BlockHeader } from '../../../shared/codec/block.js';
import type { NodeEvent } from '../../../shared/model/event.js';
import type { Clock } from '../../../shared/time/clock.js';
import { DAY_MS, HOUR_MS, MIB } from '../../../shared/units.js';
import { BUCKET_MS } from '../../store/samples/rollups.js';

const daily = (mebibytes: number, what: string) => byteSizeSchema.default(mebibytes * MIB).describe(what);

export const quotaSettings = z
  .strictObject({
    samples: daily(256, 'The quota for samples and their rollups'),
    events: daily(128, 'The quota for events'),
    results: daily(128, "The quota for checks' results"),
    output: daily(128, "The quota for tools' raw output, compressed"),
    dictionaries: daily(16, 'The quota for lists of series'),
    inventories: daily(64, 'The quota for changes to its inventory'),
  })
  .prefault({})
  .describe(
    "The bytes that one node may store in a day, with bursts of up to eight days' worth. Any excess is dropped and counted",
  );

export type QuotaSettings = z.output<typeof quotaSettings>;

/** The collector's own bookkeeping of a node, in entries a day. An agent that restarts every five seconds stays within it. */
const BOOKKEEPING = { gaps: 200, receipts: 20_000 };

export type QuotaKind = keyof QuotaSettings | keyof typeof BOOKKEEPING;

/** With the default for samples, that is twice a full spool. */
const SAVED_DAYS = 8;
/** What the store adds to each thing: its key, and its entries in indexes. */
const ROW_BYTES = 48;
/** The lowest, mean and highest value of one series in five minutes. */
const ROLLUP_CELL_BYTES = 16;
const RARE_EVENTS_AN_HOUR = 256;
const MAX_RARE_EVENT_BYTES = 16_384;

interface Account {
  used: Partial<Record<QuotaKind, { amount: number; atMs: number }>>;
  /** Where the node's last live block and its last block of backlog ended. */
  rollups: [live?: string, backlog?: string];
  rare?: { sinceMs: number; sorts: Set<string> };
}

/** What each node may still store: a token bucket for each kind of thing. It is full when the collector starts. */
export class Quotas {
  private readonly accounts = new Map<string, Account>();
  private readonly daily: Record<QuotaKind, number>;
  private undo?: (() => void)[];

  constructor(
    settings: QuotaSettings,
    private readonly clock: Pick<Clock, 'monotonicMs'>,
  ) {
    this.daily = { ...settings, ...BOOKKEEPING };
  }

  /** What a failed commit took is given back, since agents send it all again. */
  inCommit<T>(commit: () => T): T {
    if (this.undo) return commit();
    this.undo = [];
    try {
      return commit();
    } catch (error) {
      for (const step of this.undo) step();
      throw error;
    } finally {
      this.undo = undefined;
    }
  }

  /** Takes all of the amount, or nothing. */
  take(nodeId: string, kind: QuotaKind, amount: number): boolean {
    const nowMs = this.clock.monotonicMs();
    const { used } = this.accountOf(nodeId);
    const own = used[kind] ?? { amount: 0, atMs: nowMs };
    used[kind] = own;
    own.amount = Math.max(0, own.amount - (this.daily[kind] * (nowMs - own.atMs)) / DAY_MS);
    own.atMs = nowMs;
    if (own.amount + amount > SAVED_DAYS * this.daily[kind]) return false;
    own.amount += amount;
    this.undo?.push(() => {
      own.amount -= amount;
    });
    return true;
  }

  takeRow(nodeId: string, kind: keyof QuotaSettings, bytes: number): boolean {
    return this.take(nodeId, kind, bytes + ROW_BYTES);
  }

  /** A small block can span years, or jump about in time, so it also pays for the rollups that it starts. */
  takeBlock(nodeId: string, block: { body: Uint8Array; header: BlockHeader; backlog: boolean }): boolean {
    const { dictionaryHash, startMs, endMs, seriesCount, sampleCount } = block.header;
    const { rollups } = this.accountOf(nodeId);
    const [first, last] = [Math.floor(startMs / BUCKET_MS), Math.floor(endMs / BUCKET_MS)];
    const place = Number(block.backlog);
    const started = Math.min(sampleCount, last - first + 1) - Number(rollups[place] === `${dictionaryHash} ${first}`);
    if (!this.takeRow(nodeId, 'samples', block.body.length + started * seriesCount * ROLLUP_CELL_BYTES)) return false;
    rollups[place] = `${dictionaryHash} ${last}`;
    return true;
  }

  /** Past the quota, the hour's first event of each sort still gets in, so that a storm of one error cannot hide another. */
  takeEvent(nodeId: string, event: NodeEvent): boolean {
    const bytes = JSON.stringify(event).length;
    if (this.takeRow(nodeId, 'events', bytes)) return true;
    const account = this.accountOf(nodeId);
    const nowMs = this.clock.monotonicMs();
    if (!account.rare || nowMs - account.rare.sinceMs >= HOUR_MS) account.rare = { sinceMs: nowMs, sorts: new Set() };
    const { sorts } = account.rare;
    const sort = [event.kind, event.code, event.details?.severity, event.subject.id].join();
    if (sorts.has(sort) || sorts.size >= RARE_EVENTS_AN_HOUR || bytes > MAX_RARE_EVENT_BYTES) return false;
    sorts.add(sort);
    this.undo?.push(() => sorts.delete(sort));
    return true;
  }

  private accountOf(nodeId: string): Account {
    const account = this.accounts.get(nodeId) ?? { used: {}, rollups: [] };
    this.accounts.set(nodeId, account);
    return account;
  }
}
