import { readBlockHeader } from '../../../shared/codec/block.js';
import type { Dictionary } from '../../../shared/codec/dictionary.js';
import { AirworthyError } from '../../../shared/errors.js';
import { formatCount } from '../../../shared/format.js';
import type { NodeEvent } from '../../../shared/model/event.js';
import type { NodeInventory } from '../../../shared/model/inventory.js';
import type { Subject } from '../../../shared/model/subject.js';
import { recordCodec } from '../../../shared/wire/contract.js';
import type { EventBatch, Gap, GapReason, Hello, Item, Receipt, RecordBody } from '../../../shared/wire/messages.js';
import { Ranges } from '../../../shared/wire/ranges.js';
import type { CollectorEvents } from '../../collector-events.js';
import type { StoredEvent } from '../../store/event-store.js';
import { StoredBlock } from '../../store/samples/stored-block.js';
import { Losses, type LossesOptions } from './losses.js';
import { type QuotaSettings, Quotas, quotaSettings } from './quota.js';

export interface IntakeOptions extends LossesOptions {
  quota?: QuotaSettings;
}

/** Announces something that has been committed. */
export type Notice = (events: CollectorEvents) => void;

export interface Delivery {
  nodeId: string;
  item: Item;
}

/** A chunk's hash and sender, which three tables and indexes hold. */
const CHUNK_KEY_BYTES = 256;

/** A GPU is known only by its UUID, so any node may hold it. Every other part's id starts with its node's. */
function mayBelongTo(nodeId: string, { kind, id }: Subject): boolean {
  if (kind === 'node') return id === nodeId;
  if (kind === 'port' || kind === 'mount' || kind === 'component') return id.startsWith(`${nodeId}/`);
  return kind === 'gpu' || kind === 'gpu-pair';
}

function notKept(receipt: Receipt, kept: Receipt[]): Receipt[] {
  const ranges = new Ranges();
  for (const { epoch, first, last } of kept) if (epoch === receipt.epoch) ranges.add(first, last);
  return ranges.missing(receipt.first, receipt.last).map(([first, last]) => ({ ...receipt, first, last }));
}

function announce(nodeId: string, added: StoredEvent[]): Notice {
  return (events) => added.length > 0 && events.emit('events', nodeId, added);
}

/** Puts what agents send into the stores: each thing once, or else into a count of what was lost. */
export class Intake {
  /** Since this collector started. */
  readonly counts = { blocks: 0, samples: 0, records: 0, repeats: 0, refused: 0 };

  private readonly quotas: Quotas;
  private readonly losses: Losses;

  constructor(private readonly options: IntakeOptions) {
    this.quotas = new Quotas(options.quota ?? quotaSettings.parse({}), options.clock);
    this.losses = new Losses(options, this.quotas);
  }

  /** One commit. Gives what to announce of each. */
  takeRecords(deliveries: Delivery[]): (Notice | undefined)[] {
    return this.commit(() =>
      deliveries.map(({ nodeId, item: { epoch, sequence, body } }) => {
        if (this.addReceipt(nodeId, { epoch, first: sequence, last: sequence }) === 0) return this.repeat();
        try {
          return this.store(nodeId, recordCodec.decode(body));
        } catch (error) {
          if (error instanceof AirworthyError) return this.refuse(nodeId, 'records', error);
          throw error;
        }
      }),
    );
  }

  /** One commit, and one more where blocks are left out. */
  takeBlocks(deliveries: Delivery[]): (Notice | undefined)[] {
    const { samples } = this.options.stores;
    const incoming = deliveries.map(({ nodeId, item }) => ({ nodeId, ...item }));
    const outcomes = this.quotas.inCommit(() =>
      samples.append(incoming, (nodeId, block) => this.quotas.takeBlock(nodeId, block)),
    );
    const lost: typeof incoming = [];
    const notices = this.commit(() =>
      incoming.map((block, place): Notice | undefined => {
        const [{ nodeId }, outcome = 'repeat'] = [block, outcomes[place]];
        if (outcome === 'repeat') return this.repeat();
        if (outcome instanceof StoredBlock) {
          this.counts.blocks++;
          this.counts.samples += outcome.header.seriesCount * outcome.header.sampleCount;
          return (events) => events.emit('block', nodeId, outcome);
        }
        lost.push(block);
        if (outcome instanceof AirworthyError) return this.refuse(nodeId, 'samples', outcome);
        const { startMs: fromMs, endMs: toMs } = readBlockHeader(block.body);
        return this.drop(nodeId, 'samples', { lane: 'samples', fromMs, toMs });
      }),
    );
    samples.writeOff(lost.map(({ nodeId, epoch, sequence }) => ({ nodeId, epoch, first: sequence, last: sequence })));
    return notices;
  }

  /** The blocks that need a refused dictionary are refused too, and counted as lost. */
  takeDictionary(nodeId: string, bytes: Uint8Array): void {
    const check = ({ series }: Dictionary): void => {
      const foreign = series.find(({ subject }) => !mayBelongTo(nodeId, subject));
      if (foreign)
        throw new AirworthyError('forbidden', `it has samples of ${foreign.subject.id}, which is not its own`);
      if (!this.quotas.takeRow(nodeId, 'dictionaries', bytes.length))
        throw new AirworthyError('too-large', 'the node is over quota.dictionaries');
    };
    try {
      this.quotas.inCommit(() => this.options.stores.dictionaries.add(nodeId, bytes, check));
    } catch (error) {
      if (!(error instanceof AirworthyError)) throw error;
      // The log must not grow without bound either.
      if (this.quotas.take(nodeId, 'gaps', 1))
        this.options.logger.warn({ nodeId, reason: error.message }, 'refused a series dictionary');
    }
  }

  /** Before an inventory is stored. Throws where the node is over its quota, since it cannot be judged by an old one. */
  admitInventory(nodeId: string, inventory: NodeInventory, notify: (notice: Notice) => void): void {
    const text = JSON.stringify(inventory);
    const isKnown = text === JSON.stringify(this.options.stores.nodes.get(nodeId)?.inventory);
    if (isKnown || this.quotas.takeRow(nodeId, 'inventories', text.length)) return;
    notify(this.commit(() => this.drop(nodeId, 'inventories')));
    throw new AirworthyError('unavailable', "the node's inventory has changed more than quota.inventories allows");
  }

  /** Counts what was acknowledged once but is no longer here, as after restoring a backup, and that the agent has not kept. */
  reconcile(nodeId: string, { acknowledged, kept = [] }: Hello): Notice[] {
    const { stores } = this.options;
    const lost = { samples: 0, records: 0 };
    const notices = this.commit(() => {
      for (const receipt of acknowledged) {
        if (receipt.lane === 'samples') lost.samples += stores.samples.countMissing(nodeId, receipt);
        else for (const part of notKept(receipt, kept)) lost.records += this.addReceipt(nodeId, part);
      }
      return (['records', 'samples'] as const)
        .filter((lane) => lost[lane] > 0)
        .map((lane) => this.storeGap(nodeId, { lane, reason: 'store-rolled-back', count: lost[lane] }));
    });
    const ofBlocks = acknowledged.filter(({ lane }) => lane === 'samples');
    if (lost.samples > 0) stores.samples.writeOff(ofBlocks.map((receipt) => ({ nodeId, ...receipt })));
    return notices;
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
    if (result && result.nodeId !== nodeId)
      throw new AirworthyError('forbidden', `a result is for ${result.nodeId}, not this node`);
    if (result && !this.quotas.takeRow(nodeId, 'results', JSON.stringify(result).length))
      return this.drop(nodeId, 'results');
    let notice: Notice | undefined;
    if (gap) notice = this.storeGap(nodeId, gap);
    if (chunk) stores.outputs.addChunk(nodeId, chunk);
    if (batch) notice = this.storeBatch(nodeId, batch);
    if (result && stores.results.add(result)) notice = (events) => events.emit('result', result);
    this.counts.records++;
    return notice;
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

  private drop(nodeId: string, kind: keyof QuotaSettings, gap: Partial<Gap> = {}): Notice {
    return this.storeGap(nodeId, { lane: 'records', reason: 'over-quota', count: 1, ...gap }, `quota.${kind}`);
  }

  private refuse(nodeId: string, lane: Gap['lane'], error: AirworthyError): Notice {
    this.counts.refused++;
    return this.storeGap(nodeId, { lane, reason: 'refused', count: 1 }, error.message);
  }

  private repeat(): undefined {
    this.counts.repeats++;
    return undefined;
  }
}
