import { ascending } from '../analysis/statistics.js';
import type { Backtest } from '../api/risk-views.js';
import { sum } from '../collections.js';
import type { Sliced } from '../sliced.js';
import { DAY_MS } from '../units.js';
import { fitModel, type Sample } from './fit.js';
import { probabilityOf } from './model.js';
import { isInService, SPELLS_PER_SLICE, type Spell } from './timeline.js';

const MAX_FORECASTS = 26;
const MIN_STEP_DAYS = 7;
const TOP_SHARE = 0.05;
const COUNT_HALF_LIFE_MS = 30 * DAY_MS;

/** The simple forecast that the model is compared with: a count of recent faults. */
function decayedCount({ earlier }: Spell, atMs: number): number {
  return sum(earlier.map(({ startMs }) => 2 ** ((startMs - atMs) / COUNT_HALF_LIFE_MS)));
}

/** How many of the `failing` places are among the `top` highest scores. Those that tie at the edge share what is left. */
function caughtBy(scores: number[], failing: number[], top: number): number {
  const sorted = ascending(scores);
  const edge = sorted[sorted.length - top] as number;
  const [first, last] = [sorted.indexOf(edge), sorted.lastIndexOf(edge)];
  const ofTied = (top - (sorted.length - 1 - last)) / (last - first + 1);
  return sum(failing.map((place) => ((scores[place] as number) > edge ? 1 : scores[place] === edge ? ofTied : 0)));
}

/** Fits the model anew at moments of the past, and holds each forecast against what came. */
export function* backtest(sample: Sample, days: number): Sliced<Backtest | undefined> {
  const { timeline } = sample;
  const total = { forecasts: 0, failures: 0, predicted: 0, model: 0, count: 0, chance: 0 };
  for (let turn = 0; turn < MAX_FORECASTS; turn++) {
    const atMs = timeline.atMs - (days + turn * Math.max(days, MIN_STEP_DAYS)) * DAY_MS;
    const model = yield* fitModel(sample, atMs);
    if (!model) break;
    const coming = timeline.failed.filter(({ toMs }) => toMs >= atMs && toMs < atMs + days * DAY_MS);
    const failingParts = new Set(coming.map(({ part }) => part));
    const [probabilities, counts, failing]: [number[], number[], number[]] = [[], [], []];
    for (const spell of timeline.spells) {
      if (!isInService(spell, atMs)) continue;
      if (failingParts.has(spell.part)) failing.push(counts.length);
      probabilities.push(probabilityOf(model, spell, days));
      if (counts.push(decayedCount(spell, atMs)) % SPELLS_PER_SLICE === 0) yield;
    }
    if (counts.length === 0) continue;
    const top = Math.max(1, Math.round(counts.length * TOP_SHARE));
    total.forecasts++;
    total.failures += failing.length;
    total.predicted += sum(probabilities);
    total.chance += (failing.length * top) / counts.length;
    total.model += caughtBy(probabilities, failing, top);
    yield;
    total.count += caughtBy(counts, failing, top);
  }
  const { forecasts, failures, predicted, model, count, chance } = total;
  const caught = { model: model / failures, count: count / failures, chance: chance / failures };
  return failures > 0 ? { forecasts, failures, predicted, caught } : undefined;
}
