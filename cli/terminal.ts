import { fstatSync, writeFileSync } from 'node:fs';
import { stripVTControlCharacters, styleText } from 'node:util';
import { chunked } from '../shared/collections.js';

type Style = Parameters<typeof styleText>[0];

/** A cell or line of text, with the style to show it in. Only this file writes escape sequences. */
export type Text = string | { text: string; style: Style };

export function styled(style: Style, text: string): Text {
  return { text, style };
}

/** Control characters, and those that reorder or break a line. JSON escapes only the first 32 of them. */
const CONTROLS = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

function textOf(part: Text): string {
  return typeof part === 'string' ? part : part.text;
}

/** Names, labels and tool output are other people's text: they must not drive the terminal, or start a line. */
function plain(part: Text): string {
  return stripVTControlCharacters(textOf(part))
    .replace(/\r?\n|\t/g, ' ')
    .replace(CONTROLS, '�');
}

/** The same JSON, with nothing in its strings that a terminal would act on. */
export function escapeControls(json: string): string {
  return json.replace(CONTROLS, (control) =>
    control === '\n' ? control : `\\u${control.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/**
 * Writes to stdout unchanged. A file is written directly, because Node's stream ignores a short write on a full disk.
 */
export function writeOutput(content: string | Uint8Array): void {
  const { stdout } = process;
  if (!fstatSync(stdout.fd).isFile()) return void stdout.write(content);
  try {
    writeFileSync(stdout.fd, content);
  } catch (error) {
    stdout.emit('error', error);
  }
}

function render(stream: NodeJS.WriteStream, part: Text): string {
  const hasColour = stream.isTTY && !process.env.NO_COLOR;
  return hasColour && typeof part !== 'string' ? styleText(part.style, plain(part)) : plain(part);
}

function lineOf(stream: NodeJS.WriteStream, parts: Text[]): string {
  const own = [...parts];
  const [first] = own;
  const isSpacedAbove = typeof first === 'string' && first.startsWith('\n');
  if (isSpacedAbove) own[0] = first.slice(1);
  const last = own.at(-1);
  const isSpacedBelow = typeof last === 'string' && last.endsWith('\n');
  if (isSpacedBelow) own[own.length - 1] = last.slice(0, -1);
  const line = own.map((part) => render(stream, part)).join('');
  return `${isSpacedAbove ? '\n' : ''}${line}${isSpacedBelow ? '\n' : ''}\n`;
}

/** One line. A line break at its start or end leaves a blank line there, and any other becomes a space. */
export function print(...parts: Text[]): void {
  writeOutput(lineOf(process.stdout, parts));
}

/** A document whose lines are its own, such as YAML or a key. */
export function printDocument(text: string): void {
  for (const line of text.trimEnd().split('\n')) print(line);
}

/** To stderr, which keeps stdout for the result. */
export function printNotice(...parts: Text[]): void {
  process.stderr.write(lineOf(process.stderr, parts));
}

export function printJson(document: unknown): void {
  writeOutput(`${escapeControls(JSON.stringify(document, null, 2))}\n`);
}

/** Prints a document with one very long list, whose text as a whole would take more memory than its values. */
export function printLongJson<Key extends string>(document: Record<Key, unknown[]>, key: Key): void {
  const opening = `\n  "${key}": [`;
  const [before, after] = JSON.stringify({ ...document, [key]: [] }, null, 2).split(opening);
  writeOutput(escapeControls(before + opening));
  for (const [at, items] of chunked(document[key], 1000).entries()) {
    const lines = items.map((item) => `\n    ${JSON.stringify(item)}`);
    writeOutput(escapeControls(`${at > 0 ? ',' : ''}${lines.join(',')}`));
  }
  writeOutput(`\n  ${escapeControls(after ?? '')}\n`);
}

export function printTable(header: string[], rows: Text[][]): void {
  const lines = [header.map((title) => styled('bold', title)), ...rows];
  const widths = header.map((_, column) =>
    lines.reduce((width, row) => Math.max(width, plain(row[column] ?? '').length), 0),
  );
  for (const row of lines) {
    const cells = row.slice(0, row.findLastIndex((cell) => plain(cell) !== '') + 1);
    const padding = (cell: Text, column: number): string =>
      column === cells.length - 1 ? '' : ' '.repeat((widths[column] ?? 0) - plain(cell).length + 2);
    print('', ...cells.flatMap((cell, column) => [cell, padding(cell, column)]));
  }
}

/** A word that is longer than a line, such as a path, stays whole. */
export function wrapText(text: string, width: number): string[] {
  return text.replace(/\s+/g, ' ').match(new RegExp(`\\S.{0,${width - 1}}(?= |$)|\\S+`, 'g')) ?? [];
}

/** Wraps at the terminal's width, under the indent. Elsewhere a line stays whole, for grep. */
export function printWrapped(indent: string, given: string): void {
  const text = plain(given);
  const width = process.stdout.isTTY
    ? Math.max(20, Math.min(process.stdout.columns, 120) - indent.length - 2)
    : undefined;
  const lines = width === undefined ? [text] : wrapText(text, width);
  for (const [index, line] of lines.entries()) print(`${indent}${index > 0 ? '  ' : ''}${line}`);
}

/** The prompt goes to stderr, which keeps stdout for the result. */
export async function ask(prompt: string): Promise<string> {
  const { createInterface } = await import('node:readline/promises');
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  return terminal
    .question(prompt)
    .catch(() => '')
    .finally(() => terminal.close());
}

export async function confirm(question: string): Promise<boolean> {
  return /^y(es)?$/i.test((await ask(`${question} [y/N] `)).trim());
}

/** One line on stderr that is redrawn on a terminal. Elsewhere a line is printed only when its `stage` changes. */
export class ProgressLine {
  private stage?: string;

  update(stage: string, detail = ''): void {
    const line = plain(`${stage}${detail && `  ${detail}`}`);
    if (process.stderr.isTTY) process.stderr.write(`\r\u001b[K${line.slice(0, process.stderr.columns - 1)}`);
    else if (stage !== this.stage) printNotice(line);
    this.stage = stage;
  }

  clear(): void {
    if (process.stderr.isTTY && this.stage !== undefined) process.stderr.write('\r\u001b[K');
  }
}
