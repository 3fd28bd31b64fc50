/** Turns a median absolute deviation into the standard deviation of normal noise. */
const MAD_TO_SIGMA = 1.4826;
/** Values further out than this many rough sigmas take no part in the scale. */
const INLIER_SIGMAS = 4;
const MAX_SELECTION_ROUNDS = 64;

export function ascending(values: ArrayLike<number>): Float64Array {
  return new Float64Array(values).sort();
}

/** Interpolates between neighbours. NaN for no values. */
export function quantileOfSorted(sorted: ArrayLike<number>, share: number): number {
  const position = share * (sorted.length - 1);
  const below = sorted[Math.floor(position)] ?? Number.NaN;
  const above = sorted[Math.ceil(position)] ?? Number.NaN;
  return below === above ? below : below + (above - below) * (position - Math.floor(position));
}

// By length. A fleet has a median for each node and metric, and making a typed array costs more than sorting it.
const scratches = Array.from({ length: 65 }, (_, length) => new Float64Array(length));

/** Hoare's selection: puts at `rank` what sorting would, with nothing greater before it and nothing less after it. */
function select(values: Float64Array, rank: number): void {
  let [low, high] = [0, values.length - 1];
  for (let rounds = 0; low < high; rounds++) {
    // Some orders defeat the choice of pivot.
    if (rounds === MAX_SELECTION_ROUNDS) return void values.subarray(low, high + 1).sort();
    const pivot = values[(low + high) >>> 1] as number;
    let left = low;
    let right = high;
    while (left <= right) {
      while ((values[left] as number) < pivot) left++;
      while ((values[right] as number) > pivot) right--;
      if (left > right) break;
      const held = values[left] as number;
      values[left++] = values[right] as number;
      values[right--] = held;
    }
    if (right < rank) low = left;
    if (rank < left) high = right;
  }
}

/** `share` runs from 0 to 1. NaN for no values. */
export function quantile(values: ArrayLike<number>, share: number): number {
  if (values.length === 1) return quantileOfSorted(values, share);
  const sorted = scratches[values.length] ?? new Float64Array(values.length);
  sorted.set(values);
  if (values.length < scratches.length || sorted.includes(Number.NaN)) return quantileOfSorted(sorted.sort(), share);
  // Only the one or two values at the quantile need to be in their places.
  const below = Math.floor(share * (values.length - 1));
  select(sorted, below);
  select(sorted.subarray(below + 1), 0);
  return quantileOfSorted(sorted, share);
}

export function median(values: ArrayLike<number>): number {
  return quantile(values, 0.5);
}

/** The standard deviation that the median absolute deviation implies. Zero when most values are equal. */
export function robustSpread(values: ArrayLike<number>, centre = median(values)): number {
  const distances = new Float64Array(values.length);
  for (let at = 0; at < values.length; at++) distances[at] = Math.abs((values[at] as number) - centre);
  return MAD_TO_SIGMA * median(distances);
}

/**
 * The standard deviation of the values near the centre. It ignores outliers as `robustSpread` does,
 * but needs half as many values for the same precision, which decides what a small wave can find.
 */
export function inlierSpread(values: ArrayLike<number>, centre = median(values), floor = 0): number {
  const all = new Float64Array(values);
  const reach = INLIER_SIGMAS * Math.max(robustSpread(all, centre) * (1 + 4 / all.length), floor);
  let [squares, near] = [0, 0];
  for (let at = 0; at < all.length; at++) {
    const value = all[at] as number;
    if (Math.abs(value - centre) > reach) continue;
    squares += (value - centre) ** 2;
    near++;
  }
  return Math.sqrt(squares / Math.max(1, near - 1));
}

/** The `value` and `repeats` of a measurement. Needs at least one value. */
export function summarizeRepeats(values: readonly number[]): {
  value: number;
  repeats: { count: number; spread: number };
} {
  const value = median(values);
  return { value, repeats: { count: values.length, spread: robustSpread(values, value) } };
}

export const MIN_Z = 3.5;
/** What `inlierSpread` is worth, in degrees of freedom a value. */
const SCALE_EFFICIENCY = 0.75;

/** The z that normal noise exceeds with this chance, to within 0.0005 (Abramowitz and Stegun 26.2.23). */
export function normalQuantile(chance: number): number {
  const t = Math.sqrt(-2 * Math.log(Math.min(0.5, Math.max(chance, 1e-300))));
  return t - (2.515517 + t * (0.802853 + t * 0.010328)) / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
}

/** The z-score that one of `tests` values must exceed, for all of them together to keep to the false-alarm budget. */
export function zThreshold(falseAlarmBudget: number, tests: number): number {
  return Math.max(MIN_Z, normalQuantile(falseAlarmBudget / tests));
}

/** The same threshold where the scale was estimated from `size` values: Student's t, by Wallace's approximation. */
export function widenForEstimate(bar: number, size: number): number {
  const freedom = Math.max(2, SCALE_EFFICIENCY * (size - 1));
  const corrected = (bar * (8 * freedom + 3)) / (8 * freedom + 1);
  return Math.sqrt(freedom * Math.expm1(corrected ** 2 / freedom));
}
