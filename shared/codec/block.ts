import { deflateRawSync } from 'node:zlib';
import { AirworthyError } from '../errors.js';
import { limits } from '../limits.js';
import type { SampleBlock } from '../model/sample.js';
import { LATEST_MS } from '../units.js';
import type { Dictionary } from './dictionary.js';
import { inflateBounded } from './inflate.js';
import { MAX_SCALED, VarintReader, VarintWriter } from './varint.js';

// docs/internals/protocol.md gives the layout.

/** What can be read without inflating a block. */
export interface BlockHeader {
  dictionaryHash: string;
  startMs: number;
  periodMs: number;
  seriesCount: number;
  /** In each series. */
  sampleCount: number;
  /** The time of the last sample. */
  endMs: number;
}

const VERSION = 1;
const HEADER_BYTES = 31;

const MISSING = 0;
const CONSTANT = 1;
const DELTAS = 2;
/** Deltas, each behind a flag that says whether there is a value. */
const SPARSE = 3;
/** For values too large to scale. */
const DOUBLES = 4;

function checkSize(seriesCount: number, sampleCount: number): void {
  if (seriesCount <= limits.seriesPerNode && seriesCount * sampleCount * 8 <= limits.decodedBlockBytes) return;
  const bounds = `${limits.seriesPerNode} series and ${limits.decodedBlockBytes / 2 ** 20} MiB once decoded`;
  throw new AirworthyError(
    'too-large',
    `a block has ${seriesCount} series of ${sampleCount}; the limits are ${bounds}`,
  );
}

const maxBodyBytes = (seriesCount: number, sampleCount: number): number => seriesCount * (1 + sampleCount * 9);

function writeColumn(writer: VarintWriter, column: Float64Array, resolution: number): void {
  let present = 0;
  let lowest = Number.POSITIVE_INFINITY;
  let highest = Number.NEGATIVE_INFINITY;
  for (const value of column) {
    if (!Number.isFinite(value)) continue;
    const scaled = Math.round(value / resolution);
    present++;
    lowest = Math.min(lowest, scaled);
    highest = Math.max(highest, scaled);
  }
  if (present === 0) {
    writer.unsigned(MISSING);
  } else if (Math.max(-lowest, highest) > MAX_SCALED) {
    writer.unsigned(DOUBLES);
    for (const value of column) writer.double(Number.isFinite(value) ? value : Number.NaN);
  } else if (present === column.length && lowest === highest) {
    writer.unsigned(CONSTANT);
    writer.signed(lowest);
  } else {
    const isSparse = present < column.length;
    writer.unsigned(isSparse ? SPARSE : DELTAS);
    let previous = 0;
    for (const value of column) {
      if (isSparse) writer.unsigned(Number.isFinite(value) ? 1 : 0);
      if (!Number.isFinite(value)) continue;
      const scaled = Math.round(value / resolution);
      writer.signed(scaled - previous);
      previous = scaled;
    }
  }
}

/** `dictionary` must be that of `block.series`. Values are rounded to their metric's resolution. */
export function encodeBlock({ startMs, periodMs, columns }: SampleBlock, dictionary: Dictionary): Buffer {
  const sampleCount = columns[0]?.length ?? 0;
  checkSize(columns.length, sampleCount);
  if (columns.length !== dictionary.resolutions.length || columns.some(({ length }) => length !== sampleCount))
    throw new AirworthyError('invalid-input', 'a block needs one column for each series, all of one length');
  const writer = new VarintWriter(maxBodyBytes(columns.length, sampleCount));
  for (const [place, column] of columns.entries()) writeColumn(writer, column, dictionary.resolutions[place] ?? 1);

  const header = Buffer.alloc(HEADER_BYTES, VERSION);
  header.write(dictionary.hash, 1, 'hex');
  header.writeDoubleLE(startMs, 9);
  header.writeDoubleLE(periodMs, 17);
  header.writeUInt16LE(columns.length, 25);
  header.writeUInt32LE(sampleCount, 27);
  return Buffer.concat([header, deflateRawSync(writer.finish(), { memLevel: 6 })]);
}

export function readBlockHeader(block: Uint8Array): BlockHeader {
  if (block.length < HEADER_BYTES) throw new AirworthyError('corrupt', 'a block is shorter than its header');
  if (block[0] !== VERSION)
    throw new AirworthyError('unsupported-version', `a block has the unknown codec version ${block[0]}`);
  const header = Buffer.from(block.buffer, block.byteOffset, HEADER_BYTES);
  const startMs = header.readDoubleLE(9);
  const periodMs = header.readDoubleLE(17);
  const seriesCount = header.readUInt16LE(25);
  const sampleCount = header.readUInt32LE(27);
  const endMs = startMs + periodMs * (sampleCount - 1);
  checkSize(seriesCount, sampleCount);
  if (!(seriesCount > 0 && sampleCount > 0 && periodMs > 0 && startMs >= 0 && endMs <= LATEST_MS))
    throw new AirworthyError('corrupt', 'a block is empty, or its times are not times');
  return { dictionaryHash: header.toString('hex', 1, 9), startMs, periodMs, seriesCount, sampleCount, endMs };
}

function readColumn(reader: VarintReader, values: Float64Array, from: number, to: number, resolution: number): void {
  // 57 / 100 is 0.57, where 57 * 0.01 is 0.5700000000000001.
  const inverse = Math.round(1 / resolution);
  const divisor = inverse > 1 && 1 / inverse === resolution ? inverse : 1;
  const factor = divisor === 1 ? resolution : 1;
  const kind = reader.unsigned();
  if (kind === CONSTANT || kind === MISSING) {
    const value = kind === MISSING ? Number.NaN : (reader.signed() * factor) / divisor;
    for (let at = from; at < to; at++) values[at] = value;
  } else if (kind === DELTAS || kind === SPARSE) {
    let scaled = 0;
    for (let at = from; at < to; at++) {
      const isPresent = kind === DELTAS || reader.unsigned() !== 0;
      if (isPresent) scaled += reader.signed();
      values[at] = isPresent ? (scaled * factor) / divisor : Number.NaN;
    }
  } else if (kind === DOUBLES) {
    for (let at = from; at < to; at++) values[at] = reader.double();
  } else {
    throw new AirworthyError('corrupt', `a block has a column of the unknown kind ${kind}`);
  }
}

/**
 * All of a block's values in one array: `sampleCount` of them for each of `dictionary.series` in turn.
 * Where `scratch` is large enough it is filled and returned, so that a hot path allocates nothing.
 */
export function decodeValues(block: Uint8Array, dictionary: Dictionary, scratch?: Float64Array): Float64Array {
  const { dictionaryHash, seriesCount, sampleCount } = readBlockHeader(block);
  if (dictionaryHash !== dictionary.hash || seriesCount !== dictionary.resolutions.length)
    throw new AirworthyError('corrupt', 'a block does not fit its series dictionary');
  const maxBytes = Math.min(limits.decodedBlockBytes, maxBodyBytes(seriesCount, sampleCount));
  const reader = new VarintReader(inflateBounded(block.subarray(HEADER_BYTES), maxBytes, 'a block'));
  const size = seriesCount * sampleCount;
  const values = scratch && scratch.length >= size ? scratch : new Float64Array(size);
  let from = 0;
  for (const resolution of dictionary.resolutions) {
    readColumn(reader, values, from, from + sampleCount, resolution);
    // The column of an unknown metric is overwritten by the next.
    if (resolution > 0) from += sampleCount;
  }
  if (!reader.isAtEnd) throw new AirworthyError('corrupt', 'a block goes on after its last column');
  return values;
}

export function decodeBlock(block: Uint8Array, dictionary: Dictionary): SampleBlock {
  const { startMs, periodMs, sampleCount } = readBlockHeader(block);
  const values = decodeValues(block, dictionary);
  const { series } = dictionary;
  const columns = series.map((_, place) => values.subarray(place * sampleCount, (place + 1) * sampleCount));
  return { startMs, periodMs, series, columns };
}
