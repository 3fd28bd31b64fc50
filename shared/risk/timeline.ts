// A fleet's history as it was known at one moment, cut into stretches of service.

import type { Sliced } from '../sliced.js';
import { DAY_MS, MINUTE_MS } from '../units.js';

/** A time in which a part belonged to the fleet. `toMs` is infinite while it lasts. */
export interface Stay {
  fromMs: number;
  toMs: number;
  /** What it shared with others then, by the history's `columns`. Empty where that is not known. */
  groups: readonly string[];
}

/** `endMs` is the return to service, and infinite while the part is out. */
export interface Fault {
  startMs: number;
  endMs: number;
  cause: string;
}

export interface Part {
  subject: string;
  stays: Stay[];
  /** One outside every stay is on the part's record, but is no fault in service. */
  faults: Fault[];
}

export interface History<P extends Part = Part> {
  columns: readonly string[];
  parts: readonly P[];
}

/** A stretch of service without a fault. */
export interface Spell<P extends Part = Part> {
  part: P;
  fromMs: number;
  /** Infinite where the part is in service now. */
  toMs: number;
  /** The fault that ended it. */
  fault?: Fault;
  /** How many faults the part had before it, and the last `MAX_EARLIER` of them, oldest first. */
  faultCount: number;
  earlier: readonly Fault[];
  /** When the part first entered service. */
  enteredMs: number;
  /** The number of its group in each column. */
  groups: readonly number[];
}

export interface Timeline<P extends Part = Part> {
  startMs: number;
  atMs: number;
  /** The names of each column's groups, or none where parts share nothing by it, as by a serial number. The last is `ENTERED`. */
  columns: { name: string; groups: string[] }[];
  spells: Spell<P>[];
  /** The spells that ended in a fault, in the order of those faults. */
  failed: Spell<P>[];
}

/** Parts that entered service in one quarter are of one age, and often of one batch. */
export const ENTERED = 'entered service';
/** A fault that begins before the last has been over for this long is the same incident. */
const SAME_INCIDENT_MS = 10 * MINUTE_MS;
/** Keeps the work linear for a part that fails all the time. */
const MAX_EARLIER = 50;
const PARTS_PER_SLICE = 500;
export const SPELLS_PER_SLICE = 2000;

function quarterOf(atMs: number): string {
  const date = new Date(atMs);
  return `${date.getUTCFullYear()} Q${Math.floor(date.getUTCMonth() / 3) + 1}`;
}

function staysAsOf({ stays }: Part, atMs: number): Stay[] {
  return stays
    .filter(({ fromMs }) => fromMs <= atMs)
    .map((stay) => (stay.toMs > atMs ? { ...stay, toMs: Number.POSITIVE_INFINITY } : stay))
    .sort((left, right) => left.fromMs - right.fromMs);
}

function incidentsAsOf({ faults }: Part, stays: Stay[], atMs: number): Fault[] {
  const incidents: Fault[] = [];
  const past = faults.filter(({ startMs }) => startMs < atMs);
  past.sort((left, right) => left.startMs - right.startMs || (left.cause < right.cause ? -1 : 1));
  for (const fault of past) {
    // A part that was put in again is back, whether or not anyone closed its fault.
    const putInMs = stays.find(({ fromMs }) => fromMs > fault.startMs)?.fromMs ?? Number.POSITIVE_INFINITY;
    const endMs = fault.endMs <= atMs ? fault.endMs : putInMs;
    const last = incidents.at(-1);
    if (last && fault.startMs <= last.endMs + SAME_INCIDENT_MS) last.endMs = Math.max(last.endMs, endMs);
    else incidents.push({ ...fault, endMs });
  }
  return incidents;
}

function spellsOf<P extends Part>(part: P, atMs: number, number: (groups: string[]) => number[]): Spell<P>[] {
  const stays = staysAsOf(part, atMs);
  const faults = incidentsAsOf(part, stays, atMs);
  const enteredMs = stays[0]?.fromMs ?? 0;
  const spells: Spell<P>[] = [];
  let [next, fromMs] = [0, enteredMs];
  for (const stay of stays) {
    const groups = number([...stay.groups, quarterOf(enteredMs)]);
    const add = (toMs: number, fault?: Fault): void => {
      const earlier = faults.slice(Math.max(0, next - MAX_EARLIER), next);
      spells.push({ part, fromMs, toMs, fault, faultCount: next, earlier, enteredMs, groups });
    };
    fromMs = Math.max(fromMs, stay.fromMs);
    for (let fault = faults[next]; fault && fault.startMs <= stay.toMs; fault = faults[++next]) {
      if (fault.startMs >= fromMs) add(fault.startMs, fault);
      fromMs = Math.max(fromMs, fault.endMs);
    }
    if (fromMs < stay.toMs) add(stay.toMs);
    fromMs = Math.max(fromMs, stay.toMs);
  }
  return spells;
}

/**
 * Parts are often older than the log of their faults, and years without a record would pass for years without a fault.
 * So where the wait for the first fault is beyond what the later ones make credible, the history begins with that fault.
 */
function startOfRecords(firstServiceMs: number, failed: Spell[]): number {
  const early = failed.slice(0, 20);
  const [firstMs = 0, lastMs = 0] = [early[0]?.toMs, early.at(-1)?.toMs];
  const usualWaitMs = Math.max(DAY_MS, (lastMs - firstMs) / (early.length - 1));
  return early.length >= 5 && firstMs - firstServiceMs > 10 * usualWaitMs ? firstMs : firstServiceMs;
}

/** Nothing that happened after `atMs` reaches the timeline. */
export function* timelineOf<P extends Part>(history: History<P>, atMs: number): Sliced<Timeline<P>> {
  const names = [...history.columns, ENTERED];
  const numbers = names.map(() => new Map<string, number>());
  const number = (groups: string[]): number[] =>
    numbers.map((known, column) => {
      const name = groups[column] ?? '';
      if (!known.has(name)) known.set(name, known.size);
      return known.get(name) as number;
    });
  const spells: Spell<P>[] = [];
  const failed: Spell<P>[] = [];
  let [firstServiceMs, partCount] = [atMs, 0];
  for (const [place, part] of history.parts.entries()) {
    for (const spell of spellsOf(part, atMs, number)) {
      if (spells.at(-1)?.part !== part) partCount++;
      spells.push(spell);
      if (spell.fault) failed.push(spell);
      firstServiceMs = Math.min(firstServiceMs, spell.fromMs);
    }
    if (place % PARTS_PER_SLICE === 0) yield;
  }
  failed.sort((left, right) => left.toMs - right.toMs);
  const columns = names.map((name, column) => {
    const groups = [...(numbers[column]?.keys() ?? [])];
    return { name, groups: groups.length < partCount ? groups : [] };
  });
  return { startMs: startOfRecords(firstServiceMs, failed), atMs, columns, spells, failed };
}

export function isInService({ fromMs, toMs, fault }: Spell, atMs: number): boolean {
  return fromMs <= atMs && (toMs > atMs || (toMs === atMs && fault !== undefined));
}
