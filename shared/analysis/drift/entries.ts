// A large fleet has too many rechecks to make an object of each, so drift works on columns of numbers.
import { sum } from '../../collections.js';
import type { Direction } from '../direction.js';
import { type History, toLoss } from './history.js';

/** A cohort's rechecks. Those of a subject lie from its place in `starts` up to that in `ends`, oldest first. */
export interface RecheckColumns {
  starts: Uint32Array;
  ends: Uint32Array;
  times: Float64Array;
  values: Float64Array;
  /** Places in `stackNames`. */
  stacks: Uint32Array;
  stackNames: (string | undefined)[];
}

/** The same without gaps, as losses against each subject's baseline. */
export interface Entries extends Omit<RecheckColumns, 'values'> {
  subjects: Uint32Array;
  losses: Float64Array;
}

export function emptyColumns(subjectCount: number, size: number): RecheckColumns {
  const [starts, ends] = [new Uint32Array(subjectCount), new Uint32Array(subjectCount)];
  const [times, values] = [new Float64Array(size), new Float64Array(size)];
  return { starts, ends, times, values, stacks: new Uint32Array(size), stackNames: [] };
}

export function setRecheck(columns: RecheckColumns, place: number, value: number, atMs: number, stack?: string): void {
  const known = columns.stackNames.indexOf(stack);
  columns.values[place] = value;
  columns.times[place] = atMs;
  columns.stacks[place] = known < 0 ? columns.stackNames.push(stack) - 1 : known;
}

export function columnsOf(histories: readonly History[]): RecheckColumns {
  const columns = emptyColumns(histories.length, sum(histories.map(({ rechecks }) => rechecks.length)));
  let place = 0;
  for (const [subject, { rechecks }] of histories.entries()) {
    columns.starts[subject] = place;
    for (const { value, atMs, stack } of rechecks) setRecheck(columns, place++, value, atMs, stack);
    columns.ends[subject] = place;
  }
  return columns;
}

/** Where losses are shares, a subject whose baseline is not above zero has none. */
export function entriesOf(baselines: readonly number[], columns: RecheckColumns, direction: Direction): Entries {
  const { starts, ends, times, values: losses, stacks } = emptyColumns(baselines.length, columns.times.length);
  const subjects = new Uint32Array(times.length);
  let size = 0;
  baselines.forEach((baseline, subject) => {
    const end = direction.smallestDifference === undefined && baseline <= 0 ? 0 : (columns.ends[subject] as number);
    starts[subject] = size;
    for (let place = columns.starts[subject] as number; place < end; place++) {
      subjects[size] = subject;
      times[size] = columns.times[place] as number;
      stacks[size] = columns.stacks[place] as number;
      losses[size++] = toLoss(direction, columns.values[place] as number, baseline);
    }
    ends[subject] = size;
  });
  return { starts, ends, subjects, times: times.subarray(0, size), losses, stacks, stackNames: columns.stackNames };
}
