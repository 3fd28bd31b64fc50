import { MIN_PEERS } from '../levels.js';
import { median } from '../statistics.js';
import type { Entries } from './entries.js';
import type { History } from './history.js';

/** The places of the times, earliest first, with equal ones as they came. A radix sort, 16 bits of each at a time. */
function inTimeOrder(times: Float64Array): Uint32Array {
  let order = new Uint32Array(times.length);
  for (let place = 0; place < order.length; place++) order[place] = place;
  if (times.length < 2 ** 12)
    return order.sort((left, right) => (times[left] as number) - (times[right] as number) || left - right);
  // Numbers that are not negative are in the order of their bits.
  let earliest = 0;
  for (let place = 0; place < times.length; place++) earliest = Math.min(earliest, times[place] as number);
  const bits = new DataView(new ArrayBuffer(times.byteLength));
  for (let place = 0; place < times.length; place++)
    bits.setFloat64(8 * place, (times[place] as number) - earliest + 0, true);
  let next = new Uint32Array(times.length);
  for (let byte = 0; byte < 8; byte += 2) {
    const starts = new Uint32Array(2 ** 16 + 1);
    for (let place = 0; place < times.length; place++) (starts[bits.getUint16(8 * place + byte, true) + 1] as number)++;
    for (let digit = 1; digit < starts.length; digit++) (starts[digit] as number) += starts[digit - 1] as number;
    for (let at = 0; at < order.length; at++) {
      const place = order[at] as number;
      next[(starts[bits.getUint16(8 * place + byte, true)] as number)++] = place;
    }
    [order, next] = [next, order];
  }
  return order;
}

/** Cuts time into passes over the fleet. Each covers half of it or more, so that no rack is taken for the cohort. */
function toSweeps({ subjects, times, starts: firsts, ends }: Entries): Uint32Array[] {
  const order = inTimeOrder(times);
  const enough = Math.max(MIN_PEERS, ends.filter((end, subject) => end !== firsts[subject]).length / 2);
  const starts = [0];
  const seenIn = new Int32Array(ends.length).fill(-1);
  let covered = 0;
  for (let index = 0; index < order.length; index++) {
    const entry = order[index] as number;
    const subject = subjects[entry] as number;
    if (seenIn[subject] === starts.length && covered >= enough) {
      // What was measured at the same moment belongs to the new pass too.
      let end = index;
      while (end > (starts.at(-1) ?? 0) + enough && times[order[end - 1] as number] === times[entry]) end--;
      starts.push(end);
      for (const moved of order.subarray(end, index)) seenIn[subjects[moved] as number] = starts.length;
      covered = index - end;
    }
    if (seenIn[subject] !== starts.length) covered++;
    seenIn[subject] = starts.length;
  }
  const sweeps = starts.map((start, place) => order.subarray(start, starts[place + 1]));
  // A last pass that covers too little is taken together with the one before it.
  return covered >= enough ? sweeps : sweeps.with(-1, order.subarray(starts.at(-2) ?? 0));
}

/**
 * What the cohort lost between each subject's baseline and each of its rechecks, in the order of the entries.
 * Subjects on the same stack are followed apart, so that an upgrade that rolls out over days accuses nobody.
 */
export function findCohortMoves(baselines: readonly History['baseline'][], entries: Entries): Float64Array {
  const { subjects, times, stacks, stackNames } = entries;
  const moves = new Float64Array(times.length);
  /** Where the cohort stood when each baseline was taken. */
  const anchors = new Float64Array(baselines.length);
  const isAnchored = new Uint8Array(baselines.length);
  const waiting = baselines
    .map(({ atMs, stack }, subject) => ({ atMs, stack, subject }))
    .sort((left, right) => right.atMs - left.atMs);
  const levelByStack: (number | undefined)[] = [];
  let level = 0;
  const anchorUpTo = (atMs: number): void => {
    for (let next = waiting.at(-1); next && next.atMs <= atMs; next = waiting.at(-1)) {
      anchors[next.subject] = levelByStack[stackNames.indexOf(next.stack)] ?? level;
      isAnchored[next.subject] = 1;
      waiting.pop();
    }
  };
  const latest = new Float64Array(baselines.length);
  /** Of each subject's last value in the sweep, on one stack or on any. */
  const levelOf = (sweep: Uint32Array, stack?: number): number | undefined => {
    const isWanted = isAnchored.slice();
    let count = 0;
    for (let at = sweep.length - 1; at >= 0; at--) {
      const entry = sweep[at] as number;
      const subject = subjects[entry] as number;
      if (!isWanted[subject] || (stack !== undefined && stacks[entry] !== stack)) continue;
      isWanted[subject] = 0;
      latest[count++] = (anchors[subject] as number) + (entries.losses[entry] as number);
    }
    return count >= MIN_PEERS ? median(latest.subarray(0, count)) : undefined;
  };

  for (const sweep of toSweeps(entries)) {
    anchorUpTo((times[sweep[0] ?? 0] ?? 0) - 1);
    const inUse = new Uint8Array(stackNames.length);
    for (let at = 0; at < sweep.length; at++) inUse[stacks[sweep[at] as number] as number] = 1;
    const used = [...inUse.keys()].filter((stack) => inUse[stack]);
    level = levelOf(sweep) ?? level;
    for (const stack of used)
      levelByStack[stack] = (used.length === 1 ? level : levelOf(sweep, stack)) ?? levelByStack[stack];
    anchorUpTo(times[sweep.at(-1) ?? 0] ?? 0);
    for (let at = 0; at < sweep.length; at++) {
      const entry = sweep[at] as number;
      moves[entry] = (levelByStack[stacks[entry] as number] ?? level) - (anchors[subjects[entry] as number] as number);
    }
  }
  return moves;
}
