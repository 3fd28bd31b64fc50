// What the terminal and the dashboard both say of risk.

import type { Population, Reliability } from '../api/risk-views.js';
import { formatCount, formatDuration, formatNumber, formatPercent } from '../format.js';

export const PART_NOUNS: Record<Population['kind'], string> = { node: 'node', gpu: 'GPU', part: 'part' };
/** With fewer failures than this, the shares in a backtest are mostly luck. */
const TELLING_FAILURES = 30;

/** Shows two significant digits, since a forecast is no more exact than that. */
export function formatProbability(probability: number): string {
  return probability < 1e-5 ? '<0.001%' : `${Number((100 * probability).toPrecision(2))}%`;
}

export function formatSpan(seconds: number | undefined): string {
  if (seconds === undefined) return '';
  const days = seconds / 86_400;
  if (days >= 1000) return `${formatNumber(Math.round(days / 36.525) / 10)} years`;
  return days >= 10 ? formatCount(days, 'day') : formatDuration(seconds);
}

/** A row for each cause, and a last one for all. */
export function reliabilityTable({ kind, causes, reliability }: Population): { header: string[]; rows: string[][] } {
  const rowOf = (cause: string, one: Reliability): string[] => [
    cause,
    formatNumber(one.faults),
    ...[one.partSecondsBetween, one.fleetSecondsBetween, one.repairSeconds].map(formatSpan),
    formatNumber(one.unrepaired),
  ];
  return {
    header: ['cause', 'faults', `MTBF of a ${PART_NOUNS[kind]}`, 'MTBF of the fleet', 'MTTR', 'not back'],
    rows: [...causes.map((one) => rowOf(one.cause || 'not given', one)), rowOf('all', reliability)],
  };
}

export function describeBacktest({ kind, backtest }: Population): string {
  if (!backtest) return 'This history is too short to try the model on its past.';
  const { forecasts, failures, predicted, caught } = backtest;
  const noun = PART_NOUNS[kind];
  const [model, count, chance] = [caught.model, caught.count, caught.chance].map(formatPercent);
  return [
    `In ${formatCount(forecasts, 'forecast')} on this fleet's past, the riskiest 5% of the ${noun}s held ${model} of those that then failed.`,
    `A count of recent faults caught ${count}, and chance ${chance}.`,
    `The model expected ${formatNumber(Number(predicted.toFixed(1)))} to fail, and ${formatNumber(failures)} did.`,
    ...(failures < TELLING_FAILURES ? ['So few failures prove little.'] : []),
  ].join(' ');
}
