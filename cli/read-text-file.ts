import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { TextDecoder } from '@exodus/bytes/encoding-lite.js';
import { analyse } from 'chardet';
import { AirworthyError, messageOf } from '../shared/errors.js';
import { formatValue } from '../shared/format.js';
import { limits } from '../shared/limits.js';
import { type Bytes, CHUNK_BYTES, gunzip, inChunks, packingOf, peek } from './unpack.js';

const SAMPLE_BYTES = 2 ** 16;

const causes: Record<string, string> = {
  ENOENT: 'there is no such file',
  ENOTDIR: 'there is no such file',
  EACCES: 'permission denied',
  EISDIR: 'it is a folder',
};

export function describePath(path: string): string {
  return path === '-' ? 'standard input' : path;
}

/** What to tell a user whose file could not be opened or read. */
export function readError(path: string, caught: unknown): AirworthyError {
  if (caught instanceof AirworthyError) return caught;
  const { code = '' } = caught as NodeJS.ErrnoException;
  const message = `cannot read ${describePath(path)}: ${causes[code] ?? messageOf(caught)}`;
  return new AirworthyError(code === 'ENOENT' ? 'not-found' : 'invalid-input', message, { cause: caught });
}

export function refuseOverLimit(path: string, size: number, limitBytes: number): void {
  if (size <= limitBytes) return;
  const limit = formatValue(limitBytes, 'bytes');
  throw new AirworthyError('too-large', `${describePath(path)} is larger than the limit of ${limit}`);
}

/** A pipe, a device or a compressed file states no size, so the limit is checked while reading. */
export async function* withinLimit(path: string, bytes: Bytes, limitBytes: number): Bytes {
  let size = 0;
  for await (const chunk of bytes) {
    size += chunk.length;
    refuseOverLimit(path, size, limitBytes);
    yield chunk;
  }
}

/** A file, or standard input for `-`. */
export async function* readBytes(path: string, limitBytes: number): Bytes {
  if (path !== '-') refuseOverLimit(path, (await stat(path)).size, limitBytes);
  const stream = path === '-' ? process.stdin : createReadStream(path, { highWaterMark: CHUNK_BYTES });
  yield* withinLimit(path, inChunks(stream), limitBytes);
}

function refuseUnlessText(path: string, start: Buffer, text: string): void {
  const refuse = (cause: string): never => {
    throw new AirworthyError('invalid-input', `${describePath(path)} ${cause}`);
  };
  if (packingOf(start) !== undefined) refuse('is a workbook or archive: save the sheet as CSV, or unpack it');
  // A crashed machine's log has runs of NULs, which say nothing either way.
  const sample = [...text.slice(0, 4096).replaceAll('\0', '')];
  // Logs hold the control characters from the bell to the carriage return, and the escape that starts a colour.
  const controls = sample.filter((character) => character < '\x07' || (character > '\r' && character < '\x1b'));
  if (controls.length > sample.length / 25) refuse('is not text');
}

/** The one place where users' bytes become text: in UTF-8, UTF-16 or Windows-1252, without a byte-order mark. */
export async function* decodeText(path: string, bytes: Bytes): AsyncGenerator<string> {
  try {
    const { start, all } = await peek(bytes);
    const unicode = analyse(start.subarray(0, SAMPLE_BYTES)).find(({ name }) => /^UTF-(8|16)/.test(name));
    const decoder = new TextDecoder(unicode?.name ?? 'windows-1252');
    for await (const chunk of all) {
      const text = decoder.decode(chunk, { stream: true });
      if (chunk === start) refuseUnlessText(path, start, text);
      yield text;
    }
  } catch (error) {
    throw readError(path, error);
  }
}

async function* readUnzipped(path: string, limitBytes: number): Bytes {
  const { start, all } = await peek(readBytes(path, limitBytes));
  yield* packingOf(start) === 'gzip' ? withinLimit(path, gunzip(all), limitBytes) : all;
}

/** A user's file, or standard input for `-`, in chunks of text. It may be compressed with gzip. */
export function readTextChunks(path: string, limitBytes: number): AsyncGenerator<string> {
  return decodeText(path, readUnzipped(path, limitBytes));
}

export async function readTextFile(path: string, limitBytes: number): Promise<string> {
  let text = '';
  for await (const chunk of readTextChunks(path, limitBytes)) text += chunk;
  return text;
}

/** All of a file whose start has been read, up to the limit on a tool's output. */
export async function wholeText(name: string, file: { start: string; rest: AsyncIterable<string> }): Promise<string> {
  let text = file.start;
  for await (const piece of file.rest) {
    text += piece;
    refuseOverLimit(name, text.length, limits.toolOutputBytes);
  }
  return text;
}
