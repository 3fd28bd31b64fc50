import type { SeriesPoints } from '../../../shared/api/dashboard-views.js';
import { type Logger, silentLogger } from '../../../shared/logger.js';
import type { Sliced } from '../../../shared/sliced.js';
import type { Clock } from '../../../shared/time/clock.js';
import { inTurns } from '../../in-turns.js';
import type { Database } from '../database.js';
import type { DictionaryStore } from '../dictionary-store.js';
import { LatestSamples, type LatestValues } from './latest-samples.js';
import { PinnedSamples } from './pinned-samples.js';
import { BUCKET_MS, RollupFiles } from './rollups.js';
import { overlaps, type TimeRange } from './segment.js';
import type { SegmentsProgress } from './segment-writer.js';
import { Segments } from './segments.js';
import { type SeriesQuery, SeriesReducer } from './series-reducer.js';
import { type StoredBlock, storedBlocks } from './stored-block.js';

export interface SampleStoreOptions {
  dataDir: string;
  clock: Clock;
  durable: boolean;
  logger?: Logger;
}

const PINNED_AROUND_MS = 300_000;

/** Raw blocks, their rollups, and the minutes around findings that outlive both. */
export class SampleStore {
  readonly segments: Segments;
  readonly rollups: RollupFiles;
  readonly pinned: PinnedSamples;
  readonly newest = new LatestSamples((nodeId, range) => this.blocks(nodeId, range));

  constructor(
    database: Database,
    private readonly dictionaries: DictionaryStore,
    readonly options: SampleStoreOptions,
  ) {
    const { dataDir, logger = silentLogger } = options;
    this.rollups = new RollupFiles(dataDir, logger);
    this.pinned = new PinnedSamples(database, options);
    const firstNumber = this.rollups.lastSegment + 1;
    this.segments = new Segments({ ...options, logger, firstNumber });
  }

  /** Catches up with ingest, and gives each new block. */
  *follow(progress: SegmentsProgress): Generator<{ nodeId: string; block: StoredBlock }> {
    const nowMs = this.options.clock.nowMs();
    for (const row of this.segments.follow(progress)) {
      const { nodeId } = row;
      for (const block of storedBlocks(this.dictionaries, nodeId, [row])) {
        if (!block.backlog) this.newest.note(nodeId, block, nowMs);
        yield { nodeId, block };
      }
    }
  }

  /** The last value of each of a node's series, since this collector started. */
  latest(nodeId: string): LatestValues | undefined {
    return this.newest.get(nodeId);
  }

  /** Keeps a node's raw samples from five minutes before to five after, for good. Times are by the node's clock. */
  pin(nodeId: string, fromMs: number, toMs: number = fromMs): void {
    this.pinned.pin(nodeId, { fromMs: fromMs - PINNED_AROUND_MS, toMs: toMs + PINNED_AROUND_MS });
  }

  /** A node's raw blocks that touch the range: the pinned ones of expired segments, then the rest as they arrived. */
  *blocks(nodeId: string, range: TimeRange): Generator<StoredBlock> {
    const numbers = this.segmentNumbers();
    yield* this.pinnedBlocks(nodeId, range, numbers);
    for (const number of numbers) yield* this.within(nodeId, this.segments.blocksOf(number, nodeId, range), range);
  }

  /**
   * A node's series over a range, as at most `maxPoints` points that keep the peaks. It reads rollups where a step is
   * five minutes or more, or the raw samples have expired. It pauses often, so that other work goes on.
   */
  async series(query: SeriesQuery): Promise<SeriesPoints[]> {
    const reducer = new SeriesReducer(query);
    await inTurns(this.options.clock, this.feed(reducer, query));
    return reducer.finish();
  }

  close(): void {
    this.pinned.close();
    this.segments.close();
  }

  private *feed(reducer: SeriesReducer, query: SeriesQuery): Sliced<void> {
    const { nodeId } = query;
    const isFine = reducer.stepMs < BUCKET_MS;
    const { lastSegment } = this.rollups;
    const raw = new Set(this.segmentNumbers().filter((number) => isFine || number > lastSegment));
    const pinned = isFine ? this.pinnedBlocks(nodeId, query, [...raw]) : [];
    // A pin made after its samples expired holds nothing, and must not hide the rollups.
    const pins = this.pinned
      .pinsOf(nodeId, query)
      .filter((pin) => pinned.some((block) => overlaps(pin, rangeOf(block))));
    const isPinned = (bucket: TimeRange): boolean => pins.some((pin) => overlaps(pin, bucket));
    for (const block of pinned) yield reducer.addBlock(block);
    for (const number of raw) {
      const rows = this.segments.blocksOf(number, nodeId, query);
      for (const block of this.within(nodeId, rows, query)) yield reducer.addBlock(block);
    }
    for (const number of [...this.rollups.summaries.keys()]) {
      for (const row of this.rollups.rowsOf(number, nodeId, query)) {
        const [block] = raw.has(row.segment) ? [] : storedBlocks(this.dictionaries, nodeId, [row]);
        if (block) reducer.addRollup({ block, counts: JSON.parse(row.counts) }, isPinned);
      }
      yield;
    }
  }

  private segmentNumbers(): number[] {
    return [...this.segments.closed.keys(), this.segments.openNumber];
  }

  private pinnedBlocks(nodeId: string, range: TimeRange, liveSegments: number[]): StoredBlock[] {
    const rows = this.pinned.blocksOf(nodeId, range).filter(({ segment }) => !liveSegments.includes(segment));
    return this.within(nodeId, rows, range);
  }

  private within(nodeId: string, rows: { body: Buffer }[], range: TimeRange): StoredBlock[] {
    return storedBlocks(this.dictionaries, nodeId, rows).filter((block) => overlaps(rangeOf(block), range));
  }
}

function rangeOf({ header }: StoredBlock): TimeRange {
  return { fromMs: header.startMs, toMs: header.endMs };
}
