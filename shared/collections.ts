/** `Map.groupBy`, which Node 20 lacks. */
export function groupBy<T, K>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

export function unique<T>(items: Iterable<T>): T[] {
  return [...new Set(items)];
}

/** The items that have the commonest key. Of keys that are equally common, the first one counts. */
export function largestGroup<T>(items: Iterable<T>, keyOf: (item: T) => unknown): T[] {
  return [...groupBy(items, keyOf).values()].sort((a, b) => b.length - a.length)[0] ?? [];
}

/** Works out the answer for each key once. The answers last as long as the function that it gives. */
export function memoized<K, V>(answerFor: (key: K) => V): (key: K) => V {
  const answers = new Map<K, V>();
  return (key) => {
    const known = answers.get(key);
    if (known !== undefined) return known;
    const answer = answerFor(key);
    answers.set(key, answer);
    return answer;
  };
}

export function sum(values: Iterable<number>): number {
  let total = 0;
  for (const value of values) total += value;
  return total;
}

export function chunked<T>(items: readonly T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, i) => items.slice(i * size, (i + 1) * size));
}

const collator = new Intl.Collator('en-US', { numeric: true, sensitivity: 'base' });

/** Orders names as people do: gpu2 before gpu10. Names that collate alike, such as n1 and n01, still have one order. */
export function compareNames(left: string, right: string): number {
  if (left === right) return 0;
  return collator.compare(left, right) || (left < right ? 1 : -1);
}
