import { createHash } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { sum } from '../../shared/collections.js';
import { messageOf } from '../../shared/errors.js';
import type { Logger } from '../../shared/logger.js';
import { Backoff, sleep, systemClock } from '../../shared/time/clock.js';
import { MINUTE_MS } from '../../shared/units.js';
import type { IngestStores } from '../store/ingest-stores.js';
import type { BlockRow } from '../store/samples/segment.js';
import type { BlockPosition } from '../store/samples/segments.js';
import { type StoredBlock, storedBlocks } from '../store/samples/stored-block.js';
import { Receiver } from './receiver.js';
import type { RemoteWriteTarget } from './settings.js';
import { type BlockEntry, TimeOrder } from './time-order.js';
import type { Steadiness } from './write-request.js';
import { type EncodedBlock, encodeForRemoteWrite } from './write-request.js';

/** How far an export has come, and what it could not deliver on the way. */
interface ExportCursor extends BlockPosition {
  sentSamples: number;
  refusedSamples: number;
  /** Segments that expired, or were damaged, before they had been sent whole. */
  missedSegments: number;
}

interface RemoteWriteStatus extends Omit<ExportCursor, 'segment' | 'block'> {
  target: string;
  isCaughtUp: boolean;
  /** Why samples are waiting, while they are. */
  failure?: string;
}

/** One request, and what changes in the store once it has been delivered. */
interface Batch {
  blocks: EncodedBlock[];
  /** Those that were read for it, and are to be sent later. */
  unsent: Map<BlockEntry, StoredBlock>;
  /** Those that were read earlier, and are held no longer. */
  released: BlockPosition[];
  cursor: ExportCursor;
}

const BLOCKS_READ_AT_ONCE = 256;
const MAX_REQUEST_BYTES = 2 * 2 ** 20;
// These are in real time, because the receiver does not follow a simulated clock.
const IDLE_MS = 1000;
const FIRST_BACKOFF_MS = 250;
const MAX_BACKOFF_MS = 30_000;
const REFUSAL_LOG_PERIOD_MS = MINUTE_MS;

interface ReadBlock {
  row: BlockRow;
  block: StoredBlock;
}

function entryOf(segment: number, { row, block }: ReadBlock): BlockEntry {
  const { id, nodeId, epoch, sequence, backlog } = row;
  const { startMs, endMs, periodMs } = block.header;
  return { segment, block: id, nodeId, epoch, sequence, backlog, startMs, endMs, periodMs };
}

/** Sends stored samples to one receiver in each node's order of time, from a cursor that outlives restarts. */
export class RemoteWriter {
  private readonly receiver: Receiver;
  private readonly cursorName: string;
  private readonly stopping = new AbortController();
  private readonly steadiness: Steadiness = new WeakMap();
  private readonly order = new TimeOrder();
  /** The blocks whose turn has come. */
  private ready: BlockEntry[] = [];
  private batch?: Batch;
  private cursor: ExportCursor;
  private lastMissedSegment?: number;
  private running?: Promise<void>;
  private failure?: string;
  private refusalLoggedAtMs = Number.NEGATIVE_INFINITY;

  /** Construct it before ingest listens. A new target starts with the samples that arrive from now on. */
  constructor(private readonly options: { stores: IngestStores; target: RemoteWriteTarget; logger: Logger }) {
    const { stores, target } = options;
    this.receiver = new Receiver(target, this.stopping.signal);
    // Mimir's tenants share a URL, and differ by this header.
    const tenant = Object.entries(target.headers).find(([name]) => /^x-scope-orgid$/i.test(name))?.[1] ?? '';
    this.cursorName = `${this.receiver.name} ${createHash('sha256').update(tenant).digest('hex').slice(0, 8)}`;
    const { end } = stores.samples.segments;
    const saved = stores.cursors.get<ExportCursor>(this.cursorName);
    const isUsable = saved && stores.samples.segments.hasReached(saved);
    this.cursor = isUsable ? saved : { sentSamples: 0, refusedSamples: 0, missedSegments: 0, ...saved, ...end };
    if (!isUsable) stores.cursors.save(this.cursorName, this.cursor);
    const gone: BlockPosition[] = [];
    for (const position of stores.heldBlocks.list(this.cursorName)) {
      const found = isUsable ? this.blockAt(position) : undefined;
      if (found) this.order.resume(entryOf(position.segment, found), performance.now());
      else gone.push(position);
    }
    for (const { segment } of isUsable ? gone : []) this.noteMissed(this.cursor, segment);
    stores.heldBlocks.update(this.cursorName, [], gone);
  }

  start(): void {
    this.running ??= this.run();
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    await this.running;
  }

  status(): RemoteWriteStatus {
    const { segment, block, ...counts } = this.cursor;
    const isCaughtUp = this.isIdle && this.order.isEmpty;
    return { target: this.receiver.name, ...counts, isCaughtUp, failure: this.failure };
  }

  private get isIdle(): boolean {
    const { end } = this.options.stores.samples.segments;
    const hasReadAll = this.cursor.segment === end.segment && this.cursor.block === end.block;
    return hasReadAll && this.ready.length === 0 && !this.batch;
  }

  private async run(): Promise<void> {
    const { signal } = this.stopping;
    const backoff = new Backoff(FIRST_BACKOFF_MS, MAX_BACKOFF_MS);
    while (!signal.aborted) {
      let pauseMs = 0;
      try {
        await this.step();
        if (this.failure) this.options.logger.info({ target: this.receiver.name }, 'remote write works again');
        this.failure = undefined;
        backoff.reset();
        if (this.isIdle) pauseMs = IDLE_MS;
      } catch (error) {
        if (signal.aborted) return;
        const reason = messageOf(error);
        if (!this.failure)
          this.options.logger.warn({ target: this.receiver.name, reason }, 'remote write failed; samples wait');
        this.failure = reason;
        pauseMs = backoff.nextMs();
      }
      await (pauseMs > 0 ? sleep(systemClock, pauseMs, signal).catch(() => undefined) : setImmediate());
    }
  }

  private async step(): Promise<void> {
    const { stores } = this.options;
    // Gathering moves `order` on, so a batch is kept until it has been delivered and its cursor saved.
    if (!this.batch) await this.gather();
    if (!this.batch) return;
    const { blocks, unsent, released, cursor } = this.batch;
    const refused = await this.deliver(blocks);
    cursor.sentSamples += sum(blocks.splice(0).map(({ samples }) => samples)) - refused;
    cursor.refusedSamples += refused;
    stores.transaction(() => {
      stores.cursors.save(this.cursorName, cursor);
      stores.heldBlocks.update(this.cursorName, [...unsent.keys()], released);
    });
    this.cursor = cursor;
    this.batch = undefined;
  }

  /** Fills the next request, from the blocks whose turn has come and then from those past the cursor. */
  private async gather(): Promise<void> {
    const { stores, target } = this.options;
    const { segments } = stores.samples;
    const cursor = { ...this.cursor };
    const found = segments.blocksAfter(cursor, BLOCKS_READ_AT_ONCE);
    const rows = found ?? [];
    const isOpen = cursor.segment === segments.openNumber;
    const reachesEnd = isOpen && rows.length < BLOCKS_READ_AT_ONCE;
    const readAtMs = performance.now();
    if (!found) this.noteMissed(cursor, cursor.segment);
    if (rows.length === 0 && !isOpen) Object.assign(cursor, { segment: cursor.segment + 1, block: 0 });
    const batch: Batch = { blocks: [], unsent: new Map(), released: [], cursor };
    if (!this.isIdle) this.batch = batch;
    const encoding = { labels: target.labels, intervalMs: target.interval * 1000, steadiness: this.steadiness };
    for (let bytes = 0; bytes < MAX_REQUEST_BYTES; ) {
      while (this.ready.length === 0 && rows.length > 0) this.read(rows.shift() as BlockRow, batch);
      if (this.ready.length === 0 && reachesEnd) this.ready = this.order.releaseSilent(readAtMs);
      const [entry] = this.ready;
      if (!entry) return;
      this.batch = batch;
      const block = batch.unsent.get(entry) ?? this.blockAt(entry)?.block;
      const node = stores.nodes.get(entry.nodeId);
      this.ready.shift();
      if (!batch.unsent.delete(entry)) batch.released.push(entry);
      if (!block) this.noteMissed(cursor, entry.segment);
      if (!block || !node) continue;
      const encoded = encodeForRemoteWrite(node, block, encoding);
      if (encoded.samples > 0) batch.blocks.push(encoded);
      bytes += encoded.bytes.length;
      await setImmediate();
    }
  }

  private read(row: BlockRow, { cursor, unsent }: Batch): void {
    const [block] = storedBlocks(this.options.stores.dictionaries, row.nodeId, [row]);
    cursor.block = row.id;
    if (!block) return;
    const entry = entryOf(cursor.segment, { row, block });
    unsent.set(entry, block);
    this.ready = this.order.take(entry, performance.now());
  }

  private blockAt({ segment, block: id }: BlockPosition): ReadBlock | undefined {
    const { samples, dictionaries } = this.options.stores;
    const [row] = samples.segments.blocksAfter({ segment, block: id - 1 }, 1) ?? [];
    const [block] = row?.id === id ? storedBlocks(dictionaries, row.nodeId, [row]) : [];
    return row && block && { row, block };
  }

  private noteMissed(cursor: ExportCursor, segment: number): void {
    if (segment === this.lastMissedSegment) return;
    this.lastMissedSegment = segment;
    cursor.missedSegments++;
    this.options.logger.warn({ target: this.receiver.name }, 'samples expired before remote write had sent them');
  }

  /** Halves a refused request until only the blocks at fault are left out. Gives how many samples those held. */
  private async deliver(blocks: EncodedBlock[]): Promise<number> {
    if (blocks.length === 0) return 0;
    const request = Buffer.concat(blocks.map(({ bytes }) => bytes));
    const reason = await this.receiver.send(request);
    if (reason === undefined) return 0;
    const half = Math.floor(blocks.length / 2);
    if (half > 0) return (await this.deliver(blocks.slice(0, half))) + (await this.deliver(blocks.slice(half)));
    if (performance.now() - this.refusalLoggedAtMs > REFUSAL_LOG_PERIOD_MS) {
      this.refusalLoggedAtMs = performance.now();
      this.options.logger.warn({ target: this.receiver.name, reason }, 'the receiver refused samples');
    }
    return blocks[0]?.samples ?? 0;
  }
}
