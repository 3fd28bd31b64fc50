import {
  Composer,
  type CST,
  type Document,
  isAlias,
  isNode,
  isScalar,
  Lexer,
  LineCounter,
  type Node,
  Parser,
  visit,
} from 'yaml';
import { AirworthyError, type ErrorCode, messageOf } from '../shared/errors.js';
import { formatValue } from '../shared/format.js';
import { limits } from '../shared/limits.js';
import { describePath, readTextFile } from './read-text-file.js';

// The library's own handling of repeated keys, aliases, ordered maps and excerpts in errors takes time that grows with
// the square of the file. So it only builds the tree, and one walk over that does the rest.
const OPTIONS = { merge: true, uniqueKeys: false, schema: 'core', resolveKnownTags: false } as const;
const TOO_DEEP = `it is nested more than ${limits.settingsDepth} levels deep`;

type Refuse = (code: ErrorCode, problem: string, offset?: number) => never;

/** Stops at the first bad token, and before deep nesting can exhaust the stack. */
function* tokensOf(text: string, parser: Parser, refuse: Refuse): Generator<CST.Token> {
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      yield token;
      if (token.type === 'error') return;
    }
    if (parser.stack.length > 2 * limits.settingsDepth) refuse('too-large', TOO_DEEP, parser.offset);
  }
  yield* parser.end();
}

function checkKeys(keys: unknown[], refuse: Refuse): void {
  const seen = new Set<string>();
  for (const key of keys) {
    const offset = isNode(key) ? key.range?.[0] : undefined;
    if (!isScalar(key)) refuse('invalid-input', 'a key must be plain text: put quotes around it', offset);
    // The merge key, `<<`, is a symbol, and may be repeated.
    if (typeof key.value === 'symbol') continue;
    const name = String(key.value);
    if (seen.has(name)) refuse('invalid-input', `keys must be unique, and "${name.slice(0, 60)}" is repeated`, offset);
    seen.add(name);
  }
}

/** Replaces each alias with its anchor's value, and enforces the limits on size and depth. */
function expand(document: Document, refuse: Refuse): void {
  const anchors = new Map<string, Node>();
  const walked = new Set<Node>();
  let size = 0;
  visit(document, {
    Node(_, node, path) {
      const offset = node.range?.[0];
      if (isAlias(node))
        return (
          anchors.get(node.source) ??
          refuse('invalid-input', `the alias *${node.source.slice(0, 60)} has no anchor before it`, offset)
        );
      size += isScalar(node) ? node.source?.length || 1 : 1;
      if (size > limits.settingsBytes)
        refuse('too-large', `with its aliases written out, it is over ${formatValue(limits.settingsBytes, 'bytes')}`);
      if (!isScalar(node) && path.filter(isNode).length >= limits.settingsDepth) refuse('too-large', TOO_DEEP, offset);
      if (node.anchor && !walked.has(node)) anchors.set(node.anchor, node);
      if (node.anchor) walked.add(node);
      return undefined;
    },
  });
  visit(document, {
    Map: (_, { items }) =>
      checkKeys(
        items.map(({ key }) => key),
        refuse,
      ),
  });
}

/** Reads settings, a plan or a policy. An empty file is an empty document. */
export async function readYamlFile(path: string): Promise<unknown> {
  // YAML copied from a page has no-break spaces, which the parser takes for part of a key, and a code fence.
  const text = (await readTextFile(path, limits.settingsBytes))
    .replace(/\r\n?/g, '\n')
    .replaceAll('\u00a0', ' ')
    .replace(/^```\w* *$/gm, '');
  const lines = new LineCounter();
  lines.addNewLine(0);
  const refuse: Refuse = (code, problem, offset) => {
    const at = offset === undefined ? undefined : lines.linePos(offset);
    const place = at ? ` at line ${at.line}, column ${at.col}` : '';
    throw new AirworthyError(code, `${describePath(path)}: ${problem}${place}`);
  };
  const [document, second] = new Composer(OPTIONS).compose(tokensOf(text, new Parser(lines.addNewLine), refuse), true);
  if (!document) return {};
  // A tag that is not known is only a warning to the library, which then reads the value without it.
  const error = document.errors[0] ?? document.warnings.find(({ code }) => code === 'TAG_RESOLVE_FAILED');
  if (error) refuse('invalid-input', error.message.slice(0, 200), error.pos[0]);
  if (second) refuse('invalid-input', 'it must hold one document, and a second starts', second.range[0]);
  expand(document, refuse);
  try {
    return document.toJS() ?? {};
  } catch (cause) {
    return refuse('invalid-input', messageOf(cause));
  }
}
