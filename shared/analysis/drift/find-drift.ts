import { groupBy } from '../../collections.js';
import { DAY_MS } from '../../units.js';
import { smallestShortfall, worsen } from '../direction.js';
import { type LevelOptions, MIN_PEERS } from '../levels.js';
import { ascending, inlierSpread, MIN_Z, median, widenForEstimate, zThreshold } from '../statistics.js';
import { findCohortMoves } from './cohort-moves.js';
import { columnsOf, entriesOf } from './entries.js';
import { findOnset, fromLoss, type History, type Onset, PRESENT_RECHECKS, toLoss } from './history.js';
import { hasStepped } from './step.js';

const DRIFT_EFFECT = 0.02;
/** The error of a present against a baseline, in sigmas of one recheck: a baseline's repeats share one day's luck. */
const COMPARISON_ERROR = 1.2;
/** A small fleet is tested again every day, so its threshold is that of at least this many subjects. */
const MIN_TESTS = 1000;
const MIN_FOR_OWN_NOISE = 8;
/**
 * Every recheck is another look. Daily, this chance makes 0.01 false alarms per 1,000 subjects a month. That is a
 * tenth of the aim, since a look tries many dates for the step, and no model of noise is exact.
 */
const CHANCE_PER_LOOK = 0.01 / (1000 * 30);
/**
 * A loss that all rechecks share may be the baseline's luck, which no number of rechecks averages out. That luck is
 * drawn once, and heavy-tailed noise gives this many sigmas to one baseline in 50,000.
 */
const BASELINE_SIGMAS = 14;
/** Tools round, and then most values are equal. So noise is at least this share of the smallest effect. */
const NOISE_FLOOR = 0.05;

export interface Move extends Onset {
  /** The median of the last three rechecks. */
  value: number;
  baseline: number;
  /** For a slope: the change a day since it began, in the metric's unit. */
  perDay?: number;
}

export interface Drift extends Move {
  /** An index into the histories. */
  subject: number;
  /** What it would measure had it only moved with its cohort. */
  expected: number;
}

/** What many subjects lost at the same time. Its values are their medians. */
export interface CohortShift extends Move {
  subjects: number[];
  /** Where the stack changed with it. */
  change?: { from: string; to: string };
}

export interface DriftAnalysis {
  drifts: Drift[];
  shifts: CohortShift[];
  /** Each subject's present as a share of what was expected of it, or the difference; absent with too few rechecks. */
  standings: (number | undefined)[];
}

interface Bars {
  /** The smallest loss that matters. */
  smallest: number;
  /** The sigma of one recheck. */
  noise: number;
  /** The smallest loss that also cannot be the baseline's luck. */
  beyondLuck: number;
  /** How often one look may take noise for a step. */
  chance: number;
}

function presentOf(values: readonly number[] = []): number {
  return median(values.slice(-PRESENT_RECHECKS));
}

function differenceAt(losses: ArrayLike<number>, at: number): number {
  return ((losses[at] ?? 0) - (losses[at - 1] ?? 0)) / Math.SQRT2;
}

function successiveDifferences(losses: readonly number[]): number[] {
  return losses.slice(1).map((_, at) => differenceAt(losses, at + 1));
}

/** A few repeats say little of a subject's noise, so its rechecks take over as they gather. */
function ownNoise(losses: readonly number[], repeatSpread: number, repeats: number): number {
  if (losses.length <= MIN_FOR_OWN_NOISE) return repeatSpread;
  // The largest difference may be the very step in question.
  const differences = ascending(successiveDifferences(losses).map(Math.abs)).subarray(0, -1);
  const squares = (losses.length - 1) * inlierSpread(differences, 0) ** 2;
  return Math.sqrt((squares + (repeats - 1) * repeatSpread ** 2) / (losses.length + repeats - 2));
}

/** Three bad runs in a row happen in a large fleet, but seldom agree. A fourth leaves no doubt. */
function isLasting(losses: readonly number[], needed: number, noise: number): boolean {
  const present = losses.slice(-PRESENT_RECHECKS);
  if (present.every((loss) => loss <= needed)) return false;
  const [least = 0, middle = 0, most = 0] = present.sort((left, right) => left - right);
  if (middle <= needed || least <= Math.max(needed / 2, middle / 4)) return false;
  const agree = Math.min(middle - least, most - middle) <= Math.max(3 * noise, least / 5);
  return agree || (losses.at(-PRESENT_RECHECKS - 1) ?? needed) > needed / 2;
}

/** `earlier` are the losses of the baseline's own values, and `losses` those of the rechecks. */
function isDrifting(
  earlier: readonly number[],
  losses: readonly number[],
  { smallest, noise, beyondLuck, chance }: Bars,
  wasDrifting = false,
): boolean {
  if (wasDrifting) {
    if (presentOf(losses) > beyondLuck / 2) return true;
    // Noise alone would close a small loss's finding, so that takes a present at the baseline or a step back.
    const gains = losses.map((loss) => -loss);
    const isBack = (before: number, after: number): boolean => -after < -before / 2;
    return presentOf(losses) > Math.max(0, smallest / 2 - noise) && !hasStepped(gains, noise, chance, isBack);
  }
  if (isLasting(losses, beyondLuck, noise)) return true;
  const isLarge = (before: number, after: number): boolean =>
    after - before > smallest / 2 && Math.max(after, after - before) > smallest;
  return isLasting(losses, smallest, noise) && hasStepped([...earlier, ...losses], noise, chance, isLarge);
}

function toMove({ baseline, rechecks }: History, losses: readonly number[], value: number, from: number): Move {
  const times = rechecks.map(({ atMs }) => atMs);
  const onset = findOnset(baseline.atMs, times, losses);
  const days = ((times.at(-2) ?? 0) - onset.sinceMs) / DAY_MS;
  return {
    ...onset,
    value,
    baseline: from,
    ...(onset.shape === 'slope' && days > 0 && { perDay: (value - from) / days }),
  };
}

/**
 * Holds each subject of one cohort against its own baseline, with what the whole cohort did taken out.
 * `options` are the metric's own: drift's smallest effect is two thirds of that between peers, 2% by default.
 * `columns` are the histories' rechecks, where the caller has them in that form.
 */
export function findDrift(
  histories: readonly History[],
  options: LevelOptions,
  columns = columnsOf(histories),
): DriftAnalysis {
  const isShare = options.smallestDifference === undefined;
  const baselines = histories.map(({ baseline }) => baseline);
  const entries = entriesOf(
    baselines.map((baseline) => baseline.median),
    columns,
    options,
  );
  const { subjects, starts, ends, losses } = entries;
  const moves = findCohortMoves(baselines, entries);
  for (let entry = 0; entry < moves.length; entry++) (losses[entry] as number) -= moves[entry] as number;
  const lastOf = (column: Float64Array, subject: number, count = column.length): number[] => {
    const [own, end = 0] = [[] as number[], ends[subject]];
    for (let entry = Math.max(starts[subject] ?? 0, end - count); entry < end; entry++)
      own.push(column[entry] as number);
    return own;
  };

  const effect = (smallestShortfall(options, 1, 1.5 * DRIFT_EFFECT) * 2) / 3;
  const smallest = toLoss(options, worsen(options.better, 1, effect), 1);
  const all = new Float64Array(moves.length);
  let filled = 0;
  for (let entry = 1; entry < moves.length; entry++)
    if (subjects[entry] === subjects[entry - 1]) all[filled++] = differenceAt(losses, entry);
  const differences = all.subarray(0, filled);
  // Noise that was measured on few rechecks may be far higher than it seems.
  const doubt = widenForEstimate(MIN_Z, differences.length) / MIN_Z;
  const cohortNoise = differences.length >= MIN_FOR_OWN_NOISE ? doubt * inlierSpread(differences, 0) : 0;
  const bar = COMPARISON_ERROR * zThreshold(options.falseAlarmBudget, Math.max(MIN_TESTS, histories.length));
  const chance = Math.min(CHANCE_PER_LOOK, options.falseAlarmBudget / histories.length);

  const drifts: Drift[] = [];
  const shifted: (History & { subject: number })[] = [];
  const standings = histories.map((history, subject) => {
    const [latest, withCohort] = [
      lastOf(losses, subject, PRESENT_RECHECKS),
      lastOf(moves, subject, PRESENT_RECHECKS + 1),
    ];
    if (latest.length < PRESENT_RECHECKS) return undefined;
    if (isLasting(withCohort, smallest / 2, cohortNoise))
      shifted.push({ baseline: history.baseline, rechecks: history.rechecks, subject });
    const [present, { wasDrifting }] = [median(latest), history];
    if (wasDrifting || present > smallest) {
      const own = lastOf(losses, subject);
      const { median: baseline, spread, count, days = [baseline] } = history.baseline;
      const repeatSpread = isShare ? spread / baseline : spread;
      const noise = Math.max(cohortNoise, ownNoise(own, repeatSpread, count), NOISE_FLOOR * smallest);
      const earlier = days.map((value) => toLoss(options, value, baseline));
      // A subject's own noise is a rough figure that bad runs inflate, so a lower bar applies to it than to the cohort's.
      const beyondLuck = Math.max(smallest, BASELINE_SIGMAS * (cohortNoise || noise), COMPARISON_ERROR * MIN_Z * noise);
      if (isDrifting(earlier, own, { smallest, noise, beyondLuck, chance }, wasDrifting)) {
        const expected = fromLoss(options, presentOf(withCohort), baseline);
        const move = toMove(history, own, fromLoss(options, present, expected), expected);
        drifts.push({
          ...move,
          value: presentOf(history.rechecks.map(({ value }) => value)),
          baseline,
          subject,
          expected,
        });
      }
    }
    return fromLoss(options, present, isShare ? 1 : 0);
  });

  const shifts = [...groupBy(shifted, ({ rechecks }) => rechecks.at(-1)?.stack)].flatMap(([to, own]): CohortShift[] => {
    const loss = median(own.map(({ subject }) => median(lastOf(moves, subject, PRESENT_RECHECKS))));
    if (own.length < MIN_PEERS || loss <= (bar * cohortNoise) / Math.sqrt(own.length)) return [];
    const longest = own.reduce((best, one) => (one.rechecks.length > best.rechecks.length ? one : best));
    const baseline = median(own.map((one) => one.baseline.median));
    const move = toMove(longest, lastOf(moves, longest.subject), fromLoss(options, loss, baseline), baseline);
    const from = (longest.rechecks.findLast(({ atMs }) => atMs < move.sinceMs) ?? longest.baseline).stack;
    const hasChanged = from !== undefined && to !== undefined && from !== to;
    return [{ ...move, subjects: own.map(({ subject }) => subject), ...(hasChanged && { change: { from, to } }) }];
  });
  return { drifts, shifts, standings };
}
