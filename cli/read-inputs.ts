import { readdir, stat } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { compareNames } from '../shared/collections.js';
import { AirworthyError } from '../shared/errors.js';
import { formatNumber, formatValue } from '../shared/format.js';
import { limits } from '../shared/limits.js';
import { decodeText, describePath, readBytes, readError, withinLimit } from './read-text-file.js';
import { type Bytes, type Entry, gunzip, packingOf, peek, tarEntries, zipEntries } from './unpack.js';

const MAX_FOLDER_DEPTH = 16;
const HIDDEN = /(^|\/)(\.[^./]|__MACOSX(\/|$))/;
const WORKBOOK = /\.(xls[xmb]|ods)$/i;

/** One file of text, open and with its start read, so that it can be looked at before a reader is chosen. */
export interface Input {
  /** A file in an archive has the archive as its folder: `logs.tar.gz/gpu01/dmesg.txt`. */
  path: string;
  /** The path as messages give it. */
  name: string;
  /** The user named this very file, and not a folder or archive that holds it. */
  isNamed: boolean;
  /** The size of the text in bytes, where that is known before it is read. */
  size?: number;
  start: string;
  /** Throws an `AirworthyError` where the file turns out to be damaged or too large. */
  rest: AsyncGenerator<string>;
  /** Why nothing of it can be read. Such an input may also stand for the lost part of a damaged archive. */
  failure?: AirworthyError;
  /** It is a picture, a program or the like, so no log is lost with it. */
  isBinary?: boolean;
}

interface Source {
  path: string;
  isNamed: boolean;
  size?: number;
  bytes: Bytes;
  /** It can be opened again by its path. */
  isOnDisk?: boolean;
  depth: number;
}

/** What one file on disk has unpacked to so far. */
interface Unpacked {
  path: string;
  bytes: number;
  entries: number;
}

/** Unlike a fault of one file among many, this ends the whole reading. */
class ArchiveLimitError extends AirworthyError {
  constructor({ path }: Unpacked, cause: string) {
    super('too-large', `${describePath(path)} ${cause}`);
  }
}

function refuseOverLimits(unpacked: Unpacked, moreBytes = 0): void {
  if (unpacked.bytes + moreBytes > limits.unpackedBytes)
    throw new ArchiveLimitError(
      unpacked,
      `unpacks to more than the limit of ${formatValue(limits.unpackedBytes, 'bytes')}`,
    );
  if (unpacked.entries > limits.inputFiles)
    throw new ArchiveLimitError(unpacked, `holds over ${formatNumber(limits.inputFiles)} files`);
}

async function* counted(bytes: Bytes, unpacked: Unpacked): Bytes {
  for await (const chunk of bytes) {
    unpacked.bytes += chunk.length;
    refuseOverLimits(unpacked);
    yield chunk;
  }
}

export async function* noText(): AsyncGenerator<string> {}

function unreadable({ path, isNamed }: Pick<Source, 'path' | 'isNamed'>, caught: unknown): Input {
  if (caught instanceof ArchiveLimitError) throw caught;
  const failure = readError(path, caught);
  const isBinary = / is (not text|a workbook or archive: .*)$/.test(failure.message);
  return { path, name: describePath(path), isNamed, start: '', rest: noText(), failure, isBinary };
}

async function* openEntries(
  archive: Source,
  entries: AsyncGenerator<Entry>,
  unpacked: Unpacked,
  isCompressed: boolean,
): AsyncGenerator<Input> {
  for await (const { name, size, bytes } of entries) {
    unpacked.entries++;
    refuseOverLimits(unpacked, size);
    if (!bytes || HIDDEN.test(name)) continue;
    // The name is only ever shown, and a `..` in it must not make it look like another file's.
    const path = join(archive.path, join('/', name));
    const own = isCompressed ? counted(bytes, unpacked) : bytes;
    yield* open({ path, isNamed: false, size, bytes: own, depth: archive.depth + 1 }, unpacked);
  }
}

async function* open(source: Source, unpacked: Unpacked): AsyncGenerator<Input> {
  const { path, isNamed, size, depth } = source;
  try {
    const { start, all } = await peek(source.bytes);
    const packing = WORKBOOK.test(path) ? undefined : packingOf(start);
    if (packing && depth >= limits.archiveDepth)
      throw new ArchiveLimitError(unpacked, `holds archives in archives, over ${limits.archiveDepth} deep`);
    if (packing === 'gzip') {
      yield* open({ path, isNamed, bytes: counted(gunzip(all), unpacked), depth: depth + 1 }, unpacked);
    } else if (packing === 'tar') {
      yield* openEntries(source, tarEntries(all), unpacked, false);
    } else if (packing === 'zip') {
      const zip = source.isOnDisk ? path : await buffer(withinLimit(path, all, limits.heldZipBytes));
      yield* openEntries(source, zipEntries(zip), unpacked, true);
    } else {
      const rest = decodeText(path, all);
      yield { path, name: describePath(path), isNamed, size, start: (await rest.next()).value ?? '', rest };
    }
  } catch (error) {
    yield unreadable(source, error);
  } finally {
    await source.bytes.return(undefined);
  }
}

interface Found {
  path: string;
  isNamed: boolean;
  /** Absent for a pipe. */
  size?: number;
  failure?: unknown;
}

async function walk(path: string, depth: number, found: Map<string, Found>, visited: Set<string>): Promise<void> {
  const file = { path, isNamed: depth === 0 };
  try {
    const kind = path === '-' ? undefined : await stat(path);
    if (kind?.isDirectory()) {
      // A link may lead back to a folder that has been read.
      if (visited.has(`${kind.dev}:${kind.ino}`)) return;
      visited.add(`${kind.dev}:${kind.ino}`);
      if (depth >= MAX_FOLDER_DEPTH) throw new Error(`it lies over ${MAX_FOLDER_DEPTH} folders deep`);
      const names = (await readdir(path)).filter((name) => !HIDDEN.test(name));
      for (const name of names.sort(compareNames)) await walk(join(path, name), depth + 1, found, visited);
    } else if (file.isNamed || kind?.isFile()) {
      // A pipe that was named is read; one that merely lies in a folder would block for ever.
      found.set(resolve(path), { ...file, size: kind?.isFile() ? kind.size : undefined });
    }
  } catch (error) {
    if (file.isNamed || error instanceof AirworthyError) throw readError(path, error);
    found.set(resolve(path), { ...file, failure: error });
  }
  if (found.size > limits.inputFiles)
    throw new AirworthyError('too-large', `${path} holds over ${formatNumber(limits.inputFiles)} files`);
}

/**
 * Every file under the paths, in order, with folders and archives opened and nothing written to disk. `-` is standard
 * input. Archives are streams, so an input can be read only until the next one is asked for.
 */
export async function* readInputs(paths: readonly string[]): AsyncGenerator<Input> {
  const found = new Map<string, Found>();
  const visited = new Set<string>();
  for (const path of paths) await walk(path, 0, found, visited);
  let count = 0;
  for (const file of found.values()) {
    const { path, size, failure } = file;
    const source = { ...file, bytes: readBytes(path, limits.tableBytes), isOnDisk: size !== undefined, depth: 0 };
    const unpacked = { path, bytes: 0, entries: 0 };
    for await (const input of failure ? [unreadable(file, failure)] : open(source, unpacked)) {
      count++;
      yield input;
    }
    // The reader of an input may have met the limit, and taken it for a fault of that input alone.
    refuseOverLimits(unpacked);
  }
  if (count === 0) throw new AirworthyError('invalid-input', `${paths.join(', ')} holds no file`);
}
