import type { BlockHeader } from '../../../shared/codec/block.js';
import type { Dictionary } from '../../../shared/codec/dictionary.js';
import type { TimeRange } from './segment.js';
import type { StoredBlock } from './stored-block.js';

export interface LatestValues {
  /** The end of the newest block, by the node's clock. */
  atMs: number;
  /** By the collector's. */
  receivedAtMs: number;
  periodMs: number;
  dictionary: Dictionary;
  /** NaN where a series has had no value for two minutes. The node's next block overwrites them. */
  values: Float64Array;
}

/** Those that one metric has, on whichever parts. */
export function valuesOfMetric({ dictionary, values }: LatestValues, metric: string): number[] {
  return dictionary
    .columnsOf(metric)
    .map((column) => values[column] as number)
    .filter((value) => !Number.isNaN(value));
}

interface Folded {
  through: BlockHeader;
  values: Float64Array;
  valueAtMs: Float64Array;
}

/** Slow sources, such as a BMC, are missing from most blocks. */
const CARRIED_MS = 120_000;

/** Each node's newest live block since this collector started. Nothing is decoded until someone asks. */
export class LatestSamples {
  private readonly newest = new Map<string, { block: StoredBlock; receivedAtMs: number }>();
  private readonly folded = new Map<string, Folded>();
  private scratch?: Float64Array;

  constructor(private readonly blocksOf: (nodeId: string, range: TimeRange) => Iterable<StoredBlock>) {}

  note(nodeId: string, block: StoredBlock, receivedAtMs: number): void {
    this.newest.set(nodeId, { block, receivedAtMs });
  }

  /** Takes a live block that was decoded anyway. Only a node that someone has asked about is kept up to date. */
  noteValues(nodeId: string, block: StoredBlock, all: Float64Array): void {
    const known = this.folded.get(nodeId);
    if (known && known.through.endMs < block.header.startMs) this.foldThrough(nodeId, block, all);
  }

  get(nodeId: string): LatestValues | undefined {
    const newest = this.newest.get(nodeId);
    if (!newest) return undefined;
    const { block, receivedAtMs } = newest;
    const { endMs, periodMs, dictionaryHash } = block.header;
    const known = this.folded.get(nodeId);
    const isFolded = known?.through.endMs === endMs && known.through.dictionaryHash === dictionaryHash;
    const { values } = isFolded ? known : this.foldThrough(nodeId, block, this.decode(block));
    return { atMs: endMs, receivedAtMs, periodMs, dictionary: block.dictionary, values };
  }

  private decode(block: StoredBlock): Float64Array | undefined {
    const all = block.values(this.scratch);
    this.scratch = all ?? this.scratch;
    return all;
  }

  private foldThrough(nodeId: string, { header, dictionary }: StoredBlock, all: Float64Array | undefined): Folded {
    const known = this.folded.get(nodeId);
    const { startMs, endMs, periodMs, dictionaryHash } = header;
    const last = known?.through;
    const continues = known && last?.dictionaryHash === dictionaryHash && last.endMs < startMs;
    const empty = (): Float64Array => new Float64Array(dictionary.seriesCount).fill(Number.NEGATIVE_INFINITY);
    const folded = continues ? known : { through: header, values: empty(), valueAtMs: empty() };
    const skipped = { fromMs: Math.max(endMs - CARRIED_MS, continues ? last.endMs + 1 : 0), toMs: startMs - 1 };
    const isWhole = this.fold(folded, header, all);
    if (!isWhole && skipped.toMs - skipped.fromMs > periodMs) {
      for (const earlier of this.blocksOf(nodeId, skipped))
        if (earlier.header.dictionaryHash === dictionaryHash) this.fold(folded, earlier.header, this.decode(earlier));
    }
    const { values, valueAtMs } = folded;
    for (let place = 0; place < values.length; place++)
      if ((valueAtMs[place] as number) < endMs - CARRIED_MS) values[place] = Number.NaN;
    folded.through = header;
    this.folded.set(nodeId, folded);
    return folded;
  }

  /** Says whether the block has a value for every series. */
  private fold({ values, valueAtMs }: Folded, header: BlockHeader, all: Float64Array | undefined): boolean {
    if (!all) return false;
    const { startMs, periodMs, sampleCount } = header;
    let isWhole = true;
    for (let place = 0; place < values.length; place++) {
      let sample = sampleCount - 1;
      while (sample >= 0 && Number.isNaN(all[place * sampleCount + sample])) sample--;
      const atMs = startMs + sample * periodMs;
      if (sample < 0) isWhole = false;
      else if (atMs > (valueAtMs[place] as number)) {
        values[place] = all[place * sampleCount + sample] as number;
        valueAtMs[place] = atMs;
      }
    }
    return isWhole;
  }
}
