import type { Json, JsonObject } from '../model/json.js';
import { isPlainObject } from '../parse-document.js';

export interface FoundJson {
  documents: Json[];
  /** A document began but was cut short or is damaged. */
  broken: boolean;
}

const OPENING = /^\s*(?:\{\s*(?:$|["}])|\[\s*(?:$|[{\]]))/;
const TOKEN = /\s*(?:"|[{}[\]:,]|-?\d[\d.eE+-]*|true|false|null)/y;

function endOfString(line: string, start: number): number | undefined {
  for (let at = start; at < line.length; at++) {
    if (line[at] === '\\') at++;
    else if (line[at] === '"') return at + 1;
  }
  return undefined;
}

/** The depth after the line, and where its JSON ends. Nothing for a line that is not JSON. */
function scanLine(line: string, depthBefore: number): { depth: number; end: number } | undefined {
  let depth = depthBefore;
  let end: number | undefined = 0;
  const length = line.trimEnd().length;
  while (end < length) {
    TOKEN.lastIndex = end;
    if (!TOKEN.test(line)) return undefined;
    const last = line[TOKEN.lastIndex - 1];
    end = last === '"' ? endOfString(line, TOKEN.lastIndex) : TOKEN.lastIndex;
    if (end === undefined) return undefined;
    if (last === '{' || last === '[') depth++;
    else if ((last === '}' || last === ']') && --depth === 0) break;
  }
  return { depth, end };
}

/** The JSON documents that start a line, among other lines before, between and inside them. */
export function findJson(text: string): FoundJson {
  const found: FoundJson = { documents: [], broken: false };
  let parts: string[] = [];
  let depth = 0;
  for (const line of text.split('\n')) {
    // In an indented document, an opening at the margin begins another, so this one was cut short.
    if (depth > 0 && /^[{[]/.test(line) && /^\s/.test(parts[1] ?? ' ') && OPENING.test(line)) {
      found.broken = true;
      [parts, depth] = [[], 0];
    }
    if (depth === 0 && !OPENING.test(line)) continue;
    const scanned = scanLine(line, depth);
    if (!scanned) {
      // A line that starts like a member is damage; any other is another writer's noise.
      if (depth === 0 || /^\s*"/.test(line)) found.broken = true;
      continue;
    }
    parts.push(line.slice(0, scanned.end));
    depth = scanned.depth;
    if (depth > 0) continue;
    try {
      found.documents.push(JSON.parse(parts.join('\n')));
    } catch {
      found.broken = true;
    }
    parts = [];
  }
  found.broken ||= depth > 0;
  return found;
}

/** `undefined` for text that is not one whole document. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** These three functions read a document of unknown shape without throwing. */
export function asObject(value: unknown): JsonObject {
  return isPlainObject(value) ? (value as JsonObject) : {};
}

export function asArray(value: unknown): Json[] {
  return Array.isArray(value) ? value : [];
}

export function asText(value: unknown): string | undefined {
  return typeof value === 'string' || typeof value === 'number' ? String(value) : undefined;
}
