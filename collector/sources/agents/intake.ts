import { AirworthyError, messageOf } from '../../../shared/errors.js';
import { formatCount } from '../../../shared/format.js';
import type { NodeEvent } from '../../../shared/model/event.js';
import type { NodeInventory } from '../../../shared/model/inventory.js';
import type { CheckResult } from '../../../shared/model/result.js';
import { recordCodec } from '../../../shared/wire/contract.js';
import type { EventBatch, Gap, GapReason, Hello, Receipt, RecordBody } from '../../../shared/wire/messages.js';
import { Ranges } from '../../../shared/wire/ranges.js';
import type { CollectorEvents } from '../../collector-events.js';
import { isStoreFailure } from '../../store/database.js';
import type { StoredEvent } from '../../store/event-store.js';
import type { InboxEntry } from '../../store/inbox.js';
import type { Loss } from './block-intake.js';
import { Losses, type LossesOptions } from './losses.js';
import { mayBelongTo } from './ownership.js';
import { type QuotaSettings, Quotas, quotaSettings } from './quota.js';

export interface IntakeOptions extends LossesOptions {
  quota?: QuotaSettings;
}

/** Announces something that has been committed. */
export type Notice = (events: CollectorEvents) => void;

export const INBOX_CURSOR = 'inbox';

/** A chunk's hash and sender, which three tables and indexes hold. */
const CHUNK_KEY_BYTES = 256;

function notKept(receipt: Receipt, kept: Receipt[]): Receipt[] {
  const ranges = new Ranges();
  for (const { epoch, first, last } of kept) if (epoch === receipt.epoch) ranges.add(first, last);
  return ranges.missing(receipt.first, receipt.last).map(([first, last]) => ({ ...receipt, first, last }));
}

function announce(nodeId: string, added: StoredEvent[]): Notice {
  return (events) => added.length > 0 && events.emit('events', nodeId, added);
}

/** Files the inbox in the main database: each thing once, or else into a count of what was lost. */
export class Intake {
  /** Since this collector started. */
  readonly counts = { records: 0, repeats: 0, refused: 0 };

  private readonly quotas: Quotas;
  private readonly losses: Losses;

  constructor(private readonly options: IntakeOptions) {
    this.quotas = new Quotas(options.quota ?? quotaSettings.parse({}), options.clock);
    this.losses = new Losses(options, this.quotas);
  }

  /** One commit, which also says how far the inbox is filed. Gives what to announce of each entry. */
  file(entries: (InboxEntry & { id: number })[]): { id: number; notice?: Notice }[] {
    return this.commit(() => {
      const last = entries.at(-1);
      if (last) this.options.stores.cursors.save(INBOX_CURSOR, last.id);
      return entries.map((entry) => ({ id: entry.id, notice: this.fileOne(entry) }));
    });
  }

  /** Before an inventory is stored. Throws where the node is over its quota, since it cannot be judged by an old one. */
  admitInventory(nodeId: string, inventory: NodeInventory, notify: (notice: Notice) => void): void {
    const text = JSON.stringify(inventory);
    const isKnown = text === JSON.stringify(this.options.stores.nodes.get(nodeId)?.inventory);
    if (isKnown || this.quotas.takeRow(nodeId, 'inventories', text.length)) return;
    notify(this.commit(() => this.drop(nodeId, 'inventories')));
    throw new AirworthyError('unavailable', "the node's inventory has changed more than quota.inventories allows");
  }

  /** Counts the records that were acknowledged once but are no longer here, as after a restore, and that the agent has not kept. */
  reconcile(nodeId: string, { acknowledged, kept = [] }: Hello): Notice | undefined {
    return this.commit(() => {
      let count = 0;
      for (const receipt of acknowledged.filter(({ lane }) => lane === 'records'))
        for (const part of notKept(receipt, kept)) count += this.addReceipt(nodeId, part);
      return count > 0 ? this.storeGap(nodeId, { lane: 'records', reason: 'store-rolled-back', count }) : undefined;
    });
  }

  private fileOne({ nodeId, kind, epoch, sequence, body }: InboxEntry): Notice | undefined {
    try {
      if (kind === 'record') {
        const isNew = this.addReceipt(nodeId, { epoch, first: sequence, last: sequence }) > 0;
        return isNew ? this.store(nodeId, recordCodec.decode(body)) : this.repeat();
      }
      if (kind === 'dictionary') return void this.options.stores.dictionaries.add(nodeId, body);
      const { gap, detail }: Loss = JSON.parse(new TextDecoder().decode(body));
      return this.storeGap(nodeId, gap, detail);
    } catch (error) {
      // Any other fault would come again at each attempt, and keep all later entries waiting.
      if (isStoreFailure(error)) throw error;
      this.counts.refused++;
      return this.storeGap(nodeId, { lane: 'records', reason: 'refused', count: 1 }, messageOf(error));
    }
  }

  private commit<T>(work: () => T): T {
    try {
      return this.quotas.inCommit(() => this.options.stores.transaction(work));
    } catch (error) {
      this.losses.closeAll();
      throw error;
    }
  }

  private addReceipt(nodeId: string, receipt: Omit<Receipt, 'lane'>): number {
    return this.options.stores.recordReceipts.add(nodeId, receipt, () => this.quotas.take(nodeId, 'receipts', 1));
  }

  private store(nodeId: string, { batch, result, chunk, gap }: RecordBody): Notice | undefined {
    const { stores } = this.options;
    if (chunk && !this.quotas.takeRow(nodeId, 'output', chunk.deflated.length + CHUNK_KEY_BYTES))
      return this.drop(nodeId, 'output');
    if (result) return this.storeResult(nodeId, result);
    let notice: Notice | undefined;
    if (gap) notice = this.storeGap(nodeId, gap);
    if (chunk) stores.outputs.addChunk(nodeId, chunk);
    if (batch) notice = this.storeBatch(nodeId, batch);
    this.counts.records++;
    return notice;
  }

  private storeResult(nodeId: string, result: CheckResult): Notice | undefined {
    if (result.nodeId !== nodeId)
      throw new AirworthyError('forbidden', `a result is for ${result.nodeId}, not this node`);
    const json = JSON.stringify(result);
    if (!this.quotas.takeRow(nodeId, 'results', json.length)) return this.drop(nodeId, 'results');
    const counts = this.options.stores.results.add(result, json);
    this.counts.records++;
    return counts ? (events) => events.emit('result', result) : undefined;
  }

  /** An event that is unreadable, about another node or over the quota is counted as lost. The rest of its record is kept. */
  private storeBatch(nodeId: string, { events, unreadable = [] }: EventBatch): Notice {
    const { stores, clock } = this.options;
    const reasons = [...unreadable];
    const kept: NodeEvent[] = [];
    let dropped = 0;
    for (const event of events) {
      const isUnsound = event.kind === 'restated' && !this.losses.endRestatement(nodeId);
      if (!mayBelongTo(nodeId, event.subject)) reasons.push(`an event is about ${event.subject.id}, not this node`);
      else if (!isUnsound && this.quotas.takeEvent(nodeId, event)) kept.push(event);
      else dropped++;
    }
    const [reason] = reasons;
    if (reason !== undefined && kept.length + dropped === 0) throw new AirworthyError('forbidden', reason);
    const added = stores.events.add(nodeId, kept, clock.nowMs());
    const lose = (gapReason: GapReason, count: number, detail?: string): void => {
      const gap = { lane: 'records', reason: gapReason, count: 1 } as const;
      if (count > 0) added.push(...this.losses.note(nodeId, gap, detail, `${formatCount(count, 'event')} of a record`));
    };
    lose('refused', reasons.length, reason);
    lose('over-quota', dropped, 'quota.events');
    return announce(nodeId, added);
  }

  private storeGap(nodeId: string, gap: Gap, detail?: string): Notice {
    return announce(nodeId, this.losses.note(nodeId, gap, detail));
  }

  private drop(nodeId: string, kind: keyof QuotaSettings): Notice {
    return this.storeGap(nodeId, { lane: 'records', reason: 'over-quota', count: 1 }, `quota.${kind}`);
  }

  private repeat(): undefined {
    this.counts.repeats++;
    return undefined;
  }
}
