import type { PartRisk, Population, Reliability } from '../api/risk-views.js';
import { groupBy, sum } from '../collections.js';
import { formatCount } from '../format.js';
import type { Sliced } from '../sliced.js';
import { DAY_MS } from '../units.js';
import { backtest } from './backtest.js';
import { fitModel, MIN_DAYS, MIN_FAULTS, sampleOf } from './fit.js';
import { probabilityOf } from './model.js';
import { explainer } from './reasons.js';
import {
  type Fault,
  type History,
  isInService,
  type Part,
  SPELLS_PER_SLICE,
  type Spell,
  type Timeline,
  timelineOf,
} from './timeline.js';

interface Forecast<P extends Part = Part> {
  spell: Spell<P>;
  probability: number;
}

export interface Assessment<P extends Part = Part> {
  population: Population;
  /** Of the parts in service, the riskiest first. Empty with too little history. */
  ranking: Forecast<P>[];
  /** Sentences are made only for the parts that are shown. */
  describe(forecast: Forecast<P>): PartRisk;
}

/** The forecasts alone, in the order of the history's parts. They take a small part of the time of a whole assessment. */
export function* forecast<P extends Part>(history: History<P>, atMs: number, days: number) {
  const timeline = yield* timelineOf(history, atMs);
  const sample = yield* sampleOf(timeline);
  const model = yield* fitModel(sample, atMs);
  const forecasts: Forecast<P>[] = [];
  let inService = 0;
  for (const spell of timeline.spells) {
    if (!isInService(spell, atMs)) continue;
    if (model) forecasts.push({ spell, probability: probabilityOf(model, spell, days) });
    if (++inService % SPELLS_PER_SLICE === 0) yield;
  }
  return { timeline, sample, model, forecasts, inService };
}

function reliabilitiesOf({ spells, failed, startMs, atMs }: Timeline): Pick<Population, 'reliability' | 'causes'> {
  const serviceMs = sum(
    spells.map(({ fromMs, toMs }) => Math.max(0, Math.min(toMs, atMs) - Math.max(fromMs, startMs))),
  );
  const of = (faults: Fault[]): Reliability => {
    const repairsMs = faults.map((fault) => fault.endMs - fault.startMs).filter(Number.isFinite);
    const meanSeconds = (ms: number, count: number): number | undefined =>
      ms > 0 && count > 0 ? Math.round(ms / count / 1000) : undefined;
    return {
      faults: faults.length,
      partSecondsBetween: meanSeconds(serviceMs, faults.length),
      fleetSecondsBetween: meanSeconds(atMs - startMs, faults.length),
      repairSeconds: meanSeconds(sum(repairsMs), repairsMs.length),
      unrepaired: faults.length - repairsMs.length,
    };
  };
  const faults = failed.map(({ fault }) => fault as Fault);
  const causes = [...groupBy(faults, ({ cause }) => cause)].map(([cause, own]) => ({ cause, ...of(own) }));
  causes.sort((left, right) => right.faults - left.faults || (left.cause < right.cause ? -1 : 1));
  return { reliability: of(faults), causes: causes.some(({ cause }) => cause) ? causes : [] };
}

/** Ranks one kind of part by risk, and works out its reliability, from what was known at `atMs`. */
export function* assess<P extends Part>(
  kind: Population['kind'],
  history: History<P>,
  atMs: number,
  days: number,
  ceilingOf = (_part: P): number => 1,
): Sliced<Assessment<P>> {
  const { timeline, sample, model, forecasts, inService } = yield* forecast(history, atMs, days);
  for (const one of forecasts) one.probability = Math.min(one.probability, ceilingOf(one.spell.part));
  const historyDays = Math.floor((atMs - timeline.startMs) / DAY_MS);
  const population: Population = { kind, inService, historyDays, ...reliabilitiesOf(timeline) };
  yield;
  if (model) {
    population.expectedFailures = sum(forecasts.map(({ probability }) => probability));
    population.backtest = yield* backtest(sample, days);
  } else {
    const has = `${formatCount(timeline.failed.length, 'fault')} in ${formatCount(historyDays, 'day')} of service`;
    population.tooLittleHistory = `Too little history: ${has}. A forecast needs ${MIN_FAULTS} faults and ${MIN_DAYS} days.`;
  }
  const reasonsOf = model && explainer(timeline, model, days);
  yield;
  return {
    population,
    ranking: forecasts.sort((left, right) => right.probability - left.probability),
    describe: ({ spell, probability }) => ({
      subject: spell.part.subject,
      kind,
      probability,
      faults: spell.faultCount,
      reasons: reasonsOf?.(spell) ?? [],
    }),
  };
}
