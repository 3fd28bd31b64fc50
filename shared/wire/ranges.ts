export type Range = [first: number, last: number];

/** An agent leaves a hole only where it has lost something. Past this many, the lowest numbers are forgotten. */
const MAX_RANGES = 4096;

/** Sequence numbers as sorted ranges. Live data overtakes backlog, so a high-water mark would not do. */
export class Ranges {
  constructor(readonly list: Range[] = []) {}

  add(first: number, last: number = first): void {
    let end = this.list.length;
    while (end > 0 && (this.list[end - 1] as Range)[0] > last + 1) end--;
    const merged: Range = [first, last];
    let start = end;
    for (; start > 0; start--) {
      const [from, to] = this.list[start - 1] as Range;
      if (to < first - 1) break;
      merged[0] = Math.min(merged[0], from);
      merged[1] = Math.max(merged[1], to);
    }
    this.list.splice(start, end - start, merged);
    if (this.list.length > MAX_RANGES) this.list.shift();
  }

  /** The parts of `first` to `last` that are not held. */
  missing(first: number, last: number): Range[] {
    const holes: Range[] = [];
    let next = first;
    for (const [from, to] of this.list) {
      if (from > last) break;
      if (from > next) holes.push([next, from - 1]);
      next = Math.max(next, to + 1);
    }
    return next <= last ? [...holes, [next, last]] : holes;
  }

  /** How many of the numbers from `first` to `last` are not held. */
  countMissing(first: number, last: number): number {
    let missing = last - first + 1;
    for (const [from, to] of this.list) missing -= Math.max(0, Math.min(last, to) - Math.max(first, from) + 1);
    return missing;
  }
}
