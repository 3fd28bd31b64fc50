import type { PartRisk, Population, RiskView } from '../shared/api/risk-views.js';
import { formatCount, formatNumber, formatTime } from '../shared/format.js';
import { describeBacktest, formatProbability, PART_NOUNS, reliabilityTable } from '../shared/risk/wording.js';
import { simulatedMark } from './marks.js';
import { print, printTable, printWrapped, styled } from './terminal.js';

const MAX_CAUSES = 8;

function printRanking(parts: PartRisk[]): void {
  for (const { subject, probability, reasons, probationUntilMs } of parts) {
    const probation = probationUntilMs ? `  on probation until ${formatTime(probationUntilMs)}` : '';
    print(formatProbability(probability).padStart(7), '  ', styled('bold', subject), styled('yellow', probation));
    printWrapped(' '.repeat(9), reasons.join(' '));
  }
}

function printPopulation(population: Population, { parts, days, atMs, simulated }: RiskView, showAll: boolean): void {
  const { kind, inService, tooLittleHistory, expectedFailures = 0, reliability } = population;
  const heading = `${formatCount(inService, PART_NOUNS[kind])} in service: the risk of a fault within ${formatCount(days, 'day')} of ${formatTime(atMs)}`;
  print(styled('bold', heading), simulatedMark(simulated));
  if (tooLittleHistory) printWrapped('', tooLittleHistory);
  else if (inService > 0) {
    const average = formatProbability(expectedFailures / inService);
    print(`The average is ${average}, so expect ${formatNumber(Number(expectedFailures.toFixed(1)))} to fail.\n`);
    printRanking(parts.filter((part) => part.kind === kind));
  }
  if (reliability.faults === 0) return;
  const { header, rows } = reliabilityTable(population);
  const hidden = showAll ? [] : rows.splice(MAX_CAUSES, Math.max(0, rows.length - 1 - MAX_CAUSES));
  print();
  printTable(header, rows);
  if (hidden.length > 0) print(styled('dim', `--all lists ${formatCount(hidden.length, 'more cause')}.`));
  if (tooLittleHistory) return;
  print();
  printWrapped('', describeBacktest(population));
}

export function printRisk(view: RiskView, { showAll = false } = {}): void {
  for (const [place, population] of view.populations.entries()) {
    if (place > 0) print();
    printPopulation(population, view, showAll);
  }
  if (view.notes.length > 0) print();
  for (const note of view.notes) printWrapped('', note);
}
