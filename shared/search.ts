/** More would only slow a query. */
const MAX_WORDS = 20;

/** In lower case, and such that a GPU is found as it is shown: "(GPU-8f3a1c2e…, serial 1650)". */
export function searchWords(search: string): string[] {
  return search
    .toLowerCase()
    .split(/[\s(),…]+|\.{3}|\bserial (?=\d)/)
    .filter(Boolean)
    .slice(0, MAX_WORDS);
}

/** The two ways to match: first the whole phrase, so that "GPU 4" finds no other GPU, and then each word. */
export function readingsOf(search: string): [phrase: string[], words: string[]] {
  const words = searchWords(search);
  return [[words.join(' ')], words];
}

export function searchRows<Row>(
  rows: readonly Row[],
  search: string,
  textsOf: (row: Row) => (string | undefined)[],
): Row[] {
  if (searchWords(search).length === 0) return [...rows];
  const texts = rows.map((row) => textsOf(row).join('\n').toLowerCase());
  const [byPhrase = [], byWords = []] = readingsOf(search).map((parts) =>
    rows.filter((_, place) => parts.every((part) => texts[place]?.includes(part))),
  );
  return byPhrase.length > 0 ? byPhrase : byWords;
}
