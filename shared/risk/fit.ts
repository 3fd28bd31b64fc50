// Fits the model to a fleet's past, by expectation-maximisation of a Poisson likelihood in which the past fades.

import type { Sliced } from '../sliced.js';
import { DAY_MS } from '../units.js';
import { shrunkFactors, type Tally } from './group-factors.js';
import { fade, hasTraces, integral, type Model, TRACES, tracesOf } from './model.js';
import type { Timeline } from './timeline.js';
import { SPELLS_PER_SLICE } from './timeline.js';

export const MIN_FAULTS = 10;
export const MIN_DAYS = 14;

/** The past fades with a half-life that holds so many faults, so a large fleet's model follows a change sooner. */
const MEMORY = { fleet: { faults: 50, minDays: 14 }, groups: { faults: 300, minDays: 30 } };
const ROUNDS = 5;
const STEPS_PER_ROUND = 12;

/** A timeline as flat arrays in days since its start, since a backtest fits it many times over. */
export interface Sample {
  timeline: Timeline;
  from: Float64Array;
  to: Float64Array;
  /** Only the columns that have groups to tell apart, with each spell's group. */
  columns: { column: number; groupCount: number; groups: Uint32Array }[];
  /** The spells that begin with traces, and those traces, one spell after another. */
  traced: { places: number[]; traces: number[] };
  /** The same for the spells that end in a fault, at that moment and in the order of time. */
  failed: { places: number[]; traces: number[] };
}

export function* sampleOf(timeline: Timeline): Sliced<Sample> {
  const { spells, startMs } = timeline;
  const [from, to] = [new Float64Array(spells.length), new Float64Array(spells.length)];
  // Columns of few groups go first, so that a batch is not taken for the racks that it fills.
  const columns = timeline.columns
    .flatMap(({ groups: { length: groupCount } }, column) =>
      groupCount > 1 ? { column, groupCount, groups: new Uint32Array(spells.length) } : [],
    )
    .sort((left, right) => left.groupCount - right.groupCount);
  const sample: Sample = {
    timeline,
    from,
    to,
    columns,
    traced: { places: [], traces: [] },
    failed: { places: [], traces: [] },
  };
  const { traced, failed } = sample;
  const placesOfFailed = new Map<unknown, number>();
  for (const [place, spell] of spells.entries()) {
    from[place] = Math.max(0, spell.fromMs - startMs) / DAY_MS;
    to[place] = (spell.toMs - startMs) / DAY_MS;
    for (const { column, groups } of columns) groups[place] = spell.groups[column] as number;
    if (spell.fault) placesOfFailed.set(spell, place);
    if (hasTraces(spell, startMs)) {
      traced.places.push(place);
      traced.traces.push(...tracesOf(spell, startMs, Math.max(spell.fromMs, startMs)));
    }
    if (place % SPELLS_PER_SLICE === 0) yield;
  }
  for (const spell of timeline.failed) {
    failed.traces.push(...tracesOf(spell, startMs, spell.toMs));
    if (failed.places.push(placesOfFailed.get(spell) as number) % SPELLS_PER_SLICE === 0) yield;
  }
  return sample;
}

function* inSlices(count: number, work: (first: number, end: number) => void): Sliced<void> {
  for (let first = 0; first < count; first += SPELLS_PER_SLICE)
    yield work(first, Math.min(count, first + SPELLS_PER_SLICE));
}

function dot(left: Float64Array, right: Float64Array): number {
  let total = 0;
  for (let at = 0; at < left.length; at++) total += (left[at] as number) * (right[at] as number);
  return total;
}

/** One fit, to the first `faultCount` faults and to the service before the day `now`. */
class Fit {
  private readonly factors: Model['factors'];
  private strengths: number[] = [];
  private baseRate = 0;
  /** By spell, the product of its factors. */
  private readonly products: Float64Array;
  /** By fault, the part of it that the fleet and its groups account for. */
  private readonly shares: Float64Array;

  constructor(
    private readonly sample: Sample,
    private readonly faultCount: number,
    private readonly now: number,
  ) {
    this.factors = sample.timeline.columns.map(() => undefined);
    this.products = new Float64Array(sample.from.length).fill(1);
    this.shares = new Float64Array(faultCount).fill(1);
  }

  *run(): Sliced<Omit<Model, 'startMs' | 'atMs'>> {
    const { products, shares } = this;
    const memoryDays = this.halfLifeOf(MEMORY.groups);
    const { weights, exposures } = yield* this.faded(memoryDays);
    const traceExposures = yield* this.traceExposures(memoryDays);
    const meanRate = dot(weights, shares) / dot(exposures, products);
    // No published failure rate of new parts holds for every kind, so they start at 1.5 times the mean.
    const priors = TRACES.map(({ prior, halfLifeDays }) => (prior ? (prior * Math.LN2) / halfLifeDays : meanRate / 2));
    this.baseRate = meanRate;
    this.strengths = priors;
    for (let round = 0; round <= ROUNDS; round++) {
      const exposure = dot(exposures, products);
      for (let step = 0; step < STEPS_PER_ROUND; step++) {
        const owed = this.shareOut(weights);
        this.baseRate = dot(weights, shares) / exposure;
        this.strengths = priors.map(
          (prior, at) => ((owed[at] as number) + 1) / ((traceExposures[at] as number) + 1 / prior),
        );
        yield;
      }
      if (round < ROUNDS) for (const column of this.sample.columns) yield this.fitColumn(column, weights, exposures);
    }
    // The fleet's rate has a shorter memory than the rest, since one number needs fewer faults.
    const recent = yield* this.faded(this.halfLifeOf(MEMORY.fleet));
    const baseRate = dot(recent.weights, shares) / dot(recent.exposures, products);
    return { baseRate, factors: this.factors, strengths: this.strengths, memoryDays };
  }

  private dayOfFault(fault: number): number {
    return this.sample.to[this.sample.failed.places[fault] ?? -1] ?? 0;
  }

  private halfLifeOf({ faults, minDays }: (typeof MEMORY)['fleet']): number {
    return Math.max(minDays, this.now - this.dayOfFault(this.faultCount - faults));
  }

  /** What each fault still weighs, and each spell's days of service. */
  private *faded(halfLifeDays: number): Sliced<{ weights: Float64Array; exposures: Float64Array }> {
    const weights = this.shares.map((_, fault) => fade(this.now - this.dayOfFault(fault), halfLifeDays));
    const exposures = new Float64Array(this.products.length);
    yield* inSlices(exposures.length, (first, end) => {
      for (let place = first; place < end; place++)
        exposures[place] = this.fadedDays(place, halfLifeDays, Number.POSITIVE_INFINITY);
    });
    return { weights, exposures };
  }

  /** The spell's days of service, each weighed by its age and by what `fading` leaves of it since the spell began. */
  private fadedDays(place: number, halfLifeDays: number, fading: number): number {
    const from = this.sample.from[place] as number;
    const days = Math.min(this.sample.to[place] as number, this.now) - from;
    if (days <= 0) return 0;
    const growth = 1 / halfLifeDays - 1 / fading;
    // Computed from the end with more weight, since the other end of a long spell would underflow a double.
    const halvings = (this.now - from) / halfLifeDays - Math.max(0, growth) * days;
    return fade(halvings, 1) * integral(Math.LN2 * Math.abs(growth), days);
  }

  private *traceExposures(memoryDays: number): Sliced<Float64Array> {
    const { places, traces } = this.sample.traced;
    const totals = new Float64Array(TRACES.length);
    for (const [trace, { halfLifeDays }] of TRACES.entries())
      yield* inSlices(places.length, (first, end) => {
        for (let at = first; at < end; at++) {
          const left = traces[at * TRACES.length + trace] as number;
          if (left > 0)
            (totals[trace] as number) += left * this.fadedDays(places[at] as number, memoryDays, halfLifeDays);
        }
      });
    return totals;
  }

  /** Shares each fault out among the terms of its part's rate. Gives the weighted faults that each trace accounts for. */
  private shareOut(weights: Float64Array): Float64Array {
    const { strengths, baseRate, products, shares } = this;
    const { places, traces } = this.sample.failed;
    const owed = new Float64Array(TRACES.length);
    for (let fault = 0, first = 0; fault < shares.length; fault++, first += owed.length) {
      const ofFleet = baseRate * (products[places[fault] as number] as number);
      let rate = ofFleet;
      for (let at = 0; at < owed.length; at++) rate += (strengths[at] as number) * (traces[first + at] as number);
      const perRate = (weights[fault] as number) / rate;
      for (let at = 0; at < owed.length; at++)
        (owed[at] as number) += perRate * (strengths[at] as number) * (traces[first + at] as number);
      shares[fault] = ofFleet / rate;
    }
    return owed;
  }

  private fitColumn(
    { column, groupCount, groups }: Sample['columns'][number],
    weights: Float64Array,
    exposures: Float64Array,
  ): void {
    const { products, shares } = this;
    const zeros = (): Float64Array => new Float64Array(groupCount);
    const tally: Tally = { faults: zeros(), squares: zeros(), exposures: zeros() };
    for (let fault = 0; fault < shares.length; fault++) {
      const group = groups[this.sample.failed.places[fault] as number] as number;
      const weight = (weights[fault] as number) * (shares[fault] as number);
      (tally.faults[group] as number) += weight;
      (tally.squares[group] as number) += weight * weight;
    }
    const before = this.factors[column];
    for (let place = 0; place < groups.length; place++) {
      const group = groups[place] as number;
      if (before) (products[place] as number) /= before[group] as number;
      (tally.exposures[group] as number) += (exposures[place] as number) * (products[place] as number);
    }
    const after = shrunkFactors(tally);
    this.factors[column] = after;
    if (after)
      for (let place = 0; place < groups.length; place++)
        (products[place] as number) *= after[groups[place] as number] as number;
  }
}

/** The model as it would have been fitted at `atMs`. There is none with too little history. */
export function* fitModel(sample: Sample, atMs: number): Sliced<Model | undefined> {
  const { startMs, failed } = sample.timeline;
  const faultCount = failed.findLastIndex(({ toMs }) => toMs < atMs) + 1;
  const days = (atMs - startMs) / DAY_MS;
  if (faultCount < MIN_FAULTS || days < MIN_DAYS) return undefined;
  const fitted = yield* new Fit(sample, faultCount, days).run();
  // Parts that all failed as they entered service have no time in it, and so no rate.
  return Number.isFinite(fitted.baseRate) ? { ...fitted, startMs, atMs } : undefined;
}
