import { type BlockHeader, readBlockHeader } from '../../../shared/codec/block.js';
import { decodeDictionary, hashOfDictionary } from '../../../shared/codec/dictionary.js';
import { AirworthyError } from '../../../shared/errors.js';
import type { Logger } from '../../../shared/logger.js';
import type { Gap, Receipt } from '../../../shared/wire/messages.js';
import type { DictionaryStore } from '../../store/dictionary-store.js';
import type { InboxEntry, InboxWriter } from '../../store/inbox.js';
import type { IncomingBlock } from '../../store/samples/open-segment.js';
import type { SegmentWriter } from '../../store/samples/segment-writer.js';
import type { BlockCounts } from './news.js';
import { mayBelongTo } from './ownership.js';
import type { Quotas } from './quota.js';

interface BlockIntakeOptions {
  segments: SegmentWriter;
  inbox: InboxWriter;
  /** Those that have been filed. */
  dictionaries: Pick<DictionaryStore, 'read'>;
  quotas: Quotas;
  logger: Logger;
}

/** The body of an inbox entry that counts lost samples. */
export interface Loss {
  gap: Gap;
  detail?: string;
}

/** All that checking a block needs of its dictionary. */
interface KnownDictionary {
  hash: string;
  columns: number;
  /** The inbox's last entry once it was added. */
  inboxId: number;
}

/** One for live blocks and one for a backlog. */
const DICTIONARIES_KEPT = 2;

function lossOf(nodeId: string, loss: Loss): InboxEntry {
  return { nodeId, kind: 'loss', body: Buffer.from(JSON.stringify(loss)) };
}

/** Stores what agents send. Records go into the inbox unread. A block is stored once, or else counted as lost. */
export class BlockIntake {
  readonly counts: BlockCounts = { blocks: 0, samples: 0, repeats: 0, refused: 0 };
  /** Newest first. */
  private readonly known = new Map<string, KnownDictionary[]>();

  constructor(private readonly options: BlockIntakeOptions) {}

  isKnown(nodeId: string, dictionary: Uint8Array): boolean {
    return this.columnsOf(nodeId, hashOfDictionary(dictionary)) !== undefined;
  }

  /** One commit. The blocks that need a refused dictionary are refused too, and counted as lost. */
  takeEntries(entries: InboxEntry[]): void {
    const { inbox, quotas } = this.options;
    const added: [nodeId: string, dictionary: Omit<KnownDictionary, 'inboxId'>][] = [];
    const isAdmitted = ({ nodeId, kind, body }: InboxEntry): boolean => {
      if (kind !== 'dictionary') return true;
      const dictionary = this.admitDictionary(nodeId, body);
      if (dictionary) added.push([nodeId, dictionary]);
      return dictionary !== undefined;
    };
    quotas.inCommit(() => inbox.add(entries.filter(isAdmitted)));
    for (const [nodeId, dictionary] of added) this.remember(nodeId, { inboxId: inbox.lastId, ...dictionary });
  }

  /** One commit, and two more where blocks are left out. */
  takeBlocks(blocks: IncomingBlock[]): void {
    const { segments, inbox, quotas } = this.options;
    const counts = { ...this.counts };
    const lost: { block: IncomingBlock; loss: Loss }[] = [];
    const admits = (block: IncomingBlock): boolean => {
      const header = this.examine(block);
      if (header instanceof AirworthyError) {
        counts.refused++;
        lost.push({ block, loss: { gap: { lane: 'samples', reason: 'refused', count: 1 }, detail: header.message } });
        return false;
      }
      if (!quotas.takeBlock(block.nodeId, { header, ...block })) {
        const gap: Gap = {
          lane: 'samples',
          reason: 'over-quota',
          count: 1,
          fromMs: header.startMs,
          toMs: header.endMs,
        };
        lost.push({ block, loss: { gap, detail: 'quota.samples' } });
        return false;
      }
      counts.blocks++;
      counts.samples += header.seriesCount * header.sampleCount;
      return true;
    };
    const repeats = quotas.inCommit(() => segments.append(blocks, admits));
    Object.assign(this.counts, counts, { repeats: counts.repeats + repeats });
    if (lost.length === 0) return;
    inbox.add(lost.map(({ block, loss }) => lossOf(block.nodeId, loss)));
    segments.writeOff(
      lost.map(({ block: { nodeId, epoch, sequence } }) => ({ nodeId, epoch, first: sequence, last: sequence })),
    );
  }

  /** Counts the blocks that were acknowledged once but are no longer here, as after restoring a backup. */
  reconcile(nodeId: string, acknowledged: Receipt[]): boolean {
    const { segments, inbox } = this.options;
    const ofBlocks = acknowledged.filter(({ lane }) => lane === 'samples');
    let count = 0;
    for (const { epoch, first, last } of ofBlocks) count += segments.receipts.countMissing(nodeId, epoch, first, last);
    if (count === 0) return false;
    inbox.add([lossOf(nodeId, { gap: { lane: 'samples', reason: 'store-rolled-back', count } })]);
    segments.writeOff(ofBlocks.map((receipt) => ({ nodeId, ...receipt })));
    return true;
  }

  private admitDictionary(nodeId: string, bytes: Uint8Array): Omit<KnownDictionary, 'inboxId'> | undefined {
    const { quotas, logger } = this.options;
    try {
      const { series, hash, resolutions } = decodeDictionary(bytes);
      const foreign = series.find(({ subject }) => !mayBelongTo(nodeId, subject));
      if (foreign)
        throw new AirworthyError('forbidden', `it has samples of ${foreign.subject.id}, which is not its own`);
      if (!quotas.takeRow(nodeId, 'dictionaries', bytes.length))
        throw new AirworthyError('too-large', 'the node is over quota.dictionaries');
      return { hash, columns: resolutions.length };
    } catch (error) {
      if (!(error instanceof AirworthyError)) throw error;
      // The log must not grow without bound either.
      if (quotas.take(nodeId, 'gaps', 1)) logger.warn({ nodeId, reason: error.message }, 'refused a series dictionary');
      return undefined;
    }
  }

  private examine({ nodeId, body }: IncomingBlock): BlockHeader | AirworthyError {
    try {
      const header = readBlockHeader(body);
      if (this.columnsOf(nodeId, header.dictionaryHash) === header.seriesCount) return header;
      return new AirworthyError('corrupt', 'a block has no series dictionary that fits it');
    } catch (error) {
      if (error instanceof AirworthyError) return error;
      throw error;
    }
  }

  private columnsOf(nodeId: string, hash: string): number | undefined {
    const known = this.known.get(nodeId)?.find((dictionary) => dictionary.hash === hash);
    if (known) return known.columns;
    const columns = this.options.dictionaries.read(nodeId, hash)?.resolutions.length;
    if (columns !== undefined) this.remember(nodeId, { hash, columns, inboxId: 0 });
    return columns;
  }

  /** One that is not filed yet could be found nowhere else, so it is kept. */
  private remember(nodeId: string, dictionary: KnownDictionary): void {
    const { filedThroughId } = this.options.inbox;
    const all = [dictionary, ...(this.known.get(nodeId) ?? [])];
    this.known.set(
      nodeId,
      all.filter(({ inboxId }, place) => place < DICTIONARIES_KEPT || inboxId > filedThroughId),
    );
  }
}
