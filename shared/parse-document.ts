import type { z } from 'zod';
import { AirworthyError, suggest } from './errors.js';
import { formatNumber } from './format.js';

const MAX_ISSUES = 5;

interface SchemaNode {
  shape?: Record<string, SchemaNode>;
  options?: SchemaNode[];
  def: { innerType?: SchemaNode; in?: SchemaNode; element?: SchemaNode; valueType?: SchemaNode };
}

function keysOfNode(schema: SchemaNode | undefined, path: readonly PropertyKey[]): string[] {
  if (!schema) return [];
  const inner = schema.def.innerType ?? schema.def.in;
  if (inner) return keysOfNode(inner, path);
  if (schema.options) return schema.options.flatMap((option) => (option.def ? keysOfNode(option, path) : []));
  const [key, ...rest] = path;
  if (key === undefined) return Object.keys(schema.shape ?? {});
  return keysOfNode(schema.shape?.[String(key)] ?? schema.def.element ?? schema.def.valueType, rest);
}

/** The keys that the schema knows at `path`. */
export function keysAt(schema: z.ZodType, path: readonly PropertyKey[]): string[] {
  return keysOfNode(schema as unknown as SchemaNode, path);
}

/** Explains a missing value, and the common ways in which YAML gives a value of the wrong type. */
function describeMistyping({ expected, input, message }: z.core.$ZodIssueInvalidType): string {
  if (input === undefined) return 'it is required';
  if (input === null) return 'it has no value: give one, or remove the key';
  if (expected === 'string' && ['number', 'boolean'].includes(typeof input)) return 'it is text: put quotes around it';
  const isQuotedNumber = expected === 'number' && typeof input === 'string' && /^-?[\d.]+(e\d+)?$/.test(input);
  return isQuotedNumber ? `it is a number: write ${input} without quotes` : message;
}

function shortened(key: PropertyKey): string {
  return String(key).replace(/^(.{100}).+/s, '$1…');
}

function describeIssue(schema: z.ZodType, issue: z.core.$ZodIssue): string {
  const place = issue.path.length > 0 ? `${issue.path.map(shortened).join('.')}: ` : '';
  if (issue.code === 'invalid_type') return `${place}${describeMistyping(issue)}`;
  if (issue.code === 'invalid_key') return `${place}${issue.issues[0]?.message ?? issue.message}`;
  if (issue.code !== 'unrecognized_keys') return `${place}${issue.message}`;
  const known = keysAt(schema, issue.path);
  const lines = issue.keys
    .slice(0, MAX_ISSUES)
    .map((key) => `${place}unknown key "${shortened(key)}"${suggest(key, known)}`);
  if (issue.keys.length > MAX_ISSUES) lines.push(`and ${formatNumber(issue.keys.length - MAX_ISSUES)} more`);
  return lines.join('\n  ');
}

/** Holds a user's document against its schema. The error names `source`, the place and, for a typo, the right key. */
export function parseDocument<Schema extends z.ZodType>(
  schema: Schema,
  document: unknown,
  source: string,
): z.output<Schema> {
  const parsed = schema.safeParse(document, { reportInput: true });
  if (parsed.success) return parsed.data;
  const issues = parsed.error.issues.slice(0, MAX_ISSUES).map((issue) => describeIssue(schema, issue));
  throw new AirworthyError('invalid-input', `${source}:${issues.length > 1 ? '\n  ' : ' '}${issues.join('\n  ')}`);
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Objects merge key by key; anything else, a list included, is replaced. */
export function mergeDocuments(base: unknown, overlay: unknown): unknown {
  if (overlay === undefined) return base;
  if (!isPlainObject(base) || !isPlainObject(overlay)) return overlay;
  const keys = new Set([...Object.keys(base), ...Object.keys(overlay)]);
  const own = (object: Record<string, unknown>, key: string): unknown =>
    Object.hasOwn(object, key) ? object[key] : undefined;
  return Object.fromEntries([...keys].map((key) => [key, mergeDocuments(own(base, key), own(overlay, key))]));
}
