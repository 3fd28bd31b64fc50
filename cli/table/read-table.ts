import { pipeline } from 'node:stream/promises';
import { stripVTControlCharacters } from 'node:util';
import { CsvError, Parser } from 'csv-parse';
import { AirworthyError } from '../../shared/errors.js';
import { formatCount } from '../../shared/format.js';
import { limits } from '../../shared/limits.js';
import { detached } from '../../shared/parsing/clean-output.js';
import { kernelLogFormat } from '../../subsystems/host/tools/kernel-log.js';
import { describePath, readTextChunks } from '../read-text-file.js';
import { CHUNK_BYTES } from '../unpack.js';
import { columnKey, findLayout, type Layout } from './layout.js';

const MAX_ROW_LENGTH = 2 ** 20;
/** After this many bytes, the memory that the whole file will need can be estimated. */
const ESTIMATE_AFTER_BYTES = 16 * 2 ** 20;
/** For later rows that take less memory than the first. */
const ALLOWANCE = 1.15;
const CONTROL = /[\p{Cc}\u200b\ufeff]/u;
const LINE_BREAK = /\r\n|\r|\n/g;

/** What outlives the reading of a table. */
export interface RowSource {
  /** The file, as messages name it. */
  name: string;
  /** Counts a row that is not used. `why` is short: "blank", "no id". */
  leaveOut(why: string, line: number): void;
  /** A sentence for each kind of row left out, to be told to the user. */
  describeLeftOut(): string[];
}

export interface Table extends Layout, RowSource {
  /** Reads the rows, once. Cells are trimmed, and there is one for each column of the header. */
  forEachRow(take: (cells: string[], line: number) => void): Promise<void>;
  /** While the rows are read, tells what share of a large file of known size is done. It errs high. */
  onProgress(listener: (share: number) => void): void;
  /** The first of the lines that are no full rows. Known once the rows have been read, as is the next. */
  linesLeftOut(): string;
  endsInLineBreak(): boolean;
}

/** An open file whose start has been read, so that it can be looked at before it is taken for a table. */
export interface TextSource {
  name: string;
  /** In bytes. */
  size?: number;
  start: string;
  rest: AsyncGenerator<string>;
}

/** A file, or standard input for `-`. */
export async function openText(path: string): Promise<TextSource> {
  const rest = readTextChunks(path, limits.tableBytes);
  return { name: describePath(path), start: (await rest.next()).value ?? '', rest };
}

/** Hands rows over as they are parsed. Through the stream, each would cost an event and lose its line number. */
class RowParser extends Parser {
  failure?: unknown;
  /** The line on which the next row starts. */
  line = 0;
  onRow: (cells: string[], line: number) => void = () => {};

  override push(cells: string[] | null): boolean {
    if (cells === null) return super.push(null);
    if (this.failure !== undefined) return true;
    try {
      const line = this.line++;
      for (let at = 0; at < cells.length; at++) {
        const cell = cells[at] ?? '';
        const hasControls = CONTROL.test(cell);
        if (hasControls) this.line += cell.split('\n').length - 1;
        cells[at] = (
          hasControls ? stripVTControlCharacters(cell).replace(/[\p{Cc}\u200b\ufeff]+/gu, ' ') : cell
        ).trim();
      }
      this.onRow(cells, line);
    } catch (error) {
      this.failure = error;
      this.destroy(error as Error);
    }
    return true;
  }
}

function whyUnused(cells: string[], header: string[]): string | undefined {
  const [first = '', second = ''] = cells;
  if (first === '' && cells.every((cell) => cell === '')) return 'blank';
  if (/^(#|```|---)/.test(first) || (first === '' && /^:?-{3,}:?$/.test(second))) return 'a comment or a rule';
  if (cells.length === 1 && header.length > 1 && /\s/.test(first)) return 'only a remark';
  if (first.length !== header[0]?.length) return undefined;
  return header.every((name, at) => columnKey(name) === columnKey(cells[at] ?? '')) ? 'the header again' : undefined;
}

function rowSourceOf(name: string): RowSource {
  const leftOut = new Map<string, { count: number; line: number }>();
  return {
    name,
    leaveOut(why, line) {
      const tally = leftOut.get(why) ?? { count: 0, line };
      leftOut.set(why, { count: tally.count + 1, line: Math.min(line, tally.line) });
    },
    describeLeftOut: () =>
      [...leftOut].map(([why, { count, line }]) => {
        const rows = count === 1 ? `1 row (line ${line})` : `${formatCount(count, 'row')} (from line ${line})`;
        return `${name}: left out ${rows}: ${why}.`;
      }),
  };
}

/** The table without its text and its open file, to be kept. */
export function sourceOf({ name, leaveOut, describeLeftOut }: RowSource): RowSource {
  return { name, leaveOut, describeLeftOut };
}

/** `wanted` are column names that the table is likely to have. They tell its header from a title. */
export async function openTable(from: string | TextSource, wanted: readonly string[] = []): Promise<Table> {
  const { name, size, start, rest } = typeof from === 'string' ? await openText(from) : from;
  const layout = findLayout(start, wanted);
  if (!layout) {
    await rest.return('');
    const cause = 'has no header row of names between commas, semicolons or tabs';
    throw new AirworthyError('invalid-input', `${name} ${start.trim() === '' ? 'is empty' : cause}`);
  }
  const { delimiter, header, headerLine } = layout;
  const source = rowSourceOf(name);
  const { leaveOut } = source;
  const lineEnds = [...start.matchAll(LINE_BREAK)].slice(0, headerLine).map((end) => end.index + end[0].length);
  for (let line = 1; line < headerLine; line++) leaveOut('above the header', line);
  let lastChunk = start;
  let strayText = start.slice(0, lineEnds[headerLine - 2] ?? 0);
  let progressListener: ((share: number) => void) | undefined;

  async function forEachRow(take: (cells: string[], line: number) => void): Promise<void> {
    const parser = new RowParser({
      delimiter,
      record_delimiter: ['\n', '\r\n', '\r'],
      relax_column_count: true,
      relax_quotes: true,
      ltrim: start.includes(`${delimiter} "`) && delimiter !== '\t',
      max_record_size: MAX_ROW_LENGTH,
    });
    parser.line = headerLine + 1;
    parser.onRow = (cells, line) => {
      // An Xid's line has commas enough to pass for a row.
      const isRecord = cells[0]?.includes(': ') === true && kernelLogFormat.detect(cells[0]);
      if ((isRecord || cells.length < header.length) && strayText.length < limits.toolRunBytes)
        strayText += detached(`${cells.join(`${delimiter} `)}\n`);
      const why = isRecord ? "a kernel's line, read as a log" : whyUnused(cells, header);
      if (why) return leaveOut(why, line);
      if (cells.length > header.length && cells.slice(header.length).some((cell) => cell !== '')) {
        const cause = `${cells.length} cells under a header of ${header.length}: put quotes around cells with "${delimiter}"`;
        throw new AirworthyError('invalid-input', `${name}, line ${line} has ${cause}`);
      }
      while (cells.length < header.length) cells.push('');
      take(cells, line);
    };
    async function* body(): AsyncGenerator<string> {
      yield start.slice(lineEnds[headerLine - 1] ?? start.length);
      // A chunk of text was at least CHUNK_BYTES in the file, whatever its encoding.
      let bytes = CHUNK_BYTES;
      for await (const chunk of rest) {
        if (size && bytes >= ESTIMATE_AFTER_BYTES) progressListener?.(Math.min(1, (bytes * ALLOWANCE) / size));
        bytes += Math.max(CHUNK_BYTES, chunk.length);
        lastChunk = chunk || lastChunk;
        yield chunk;
      }
    }
    try {
      await pipeline(body, parser.resume());
    } catch (error) {
      if (!(error instanceof CsvError)) throw parser.failure ?? error;
      const cause = /QUOTE_NOT_CLOSED|MAX_RECORD_SIZE/.test(error.code)
        ? 'a quote or row that never ends'
        : error.message;
      throw new AirworthyError('invalid-input', `${name}, line ${parser.line}: ${cause}`, { cause: error });
    }
  }

  const onProgress: Table['onProgress'] = (listener) => {
    progressListener = listener;
  };
  const endsInLineBreak = (): boolean => /[\r\n]/.test(lastChunk.slice(-1));
  return { ...layout, ...source, forEachRow, endsInLineBreak, onProgress, linesLeftOut: () => strayText };
}
