import type { EvidenceResult } from '../gate/evidence.js';

/** JSON whose characters are its UTF-8 bytes. One character above U+00FF would double the whole text in memory. */
export function jsonBytesOf(value: unknown): string {
  const text = JSON.stringify(value);
  return /[^ -~]/.test(text) ? Buffer.from(text).toString('latin1') : text;
}

/**
 * What `jsonBytesOf` gives for a node's results, but for the order of keys. Most of that text is the same few subjects,
 * conditions and hashes again and again, so each is written once.
 */
export function resultsJsonOf(results: readonly EvidenceResult[]): string {
  const known = new Map<unknown, string>();
  const once = (value: unknown): string => {
    let text = known.get(value);
    if (text === undefined) {
      text = jsonBytesOf(value);
      known.set(value, text);
    }
    return text;
  };
  const listOf = (items: readonly object[]): string => {
    let text = '';
    for (const item of items) {
      let opening = text ? ',{"' : '{"';
      for (const key in item) {
        const value = (item as Record<string, unknown>)[key];
        if (value === undefined) continue;
        text += `${opening}${key}":${Number.isFinite(value) ? value : once(value)}`;
        opening = ',"';
      }
      text += '}';
    }
    return `[${text}]`;
  };
  let text = '';
  // A result's `data` serves its check's conclusions, which are held themselves, and can describe a whole fabric.
  for (const { data: _data, measurements, digests, subjects, ...rest } of results) {
    text += `${text && ','}${jsonBytesOf(rest).slice(0, -1)},"subjects":[${subjects.map(once).join()}]`;
    text += `,"measurements":${listOf(measurements)}${digests ? `,"digests":${listOf(digests)}` : ''}}`;
  }
  return `[${text}]`;
}
