import { settledOutcomeOf } from '../collector/reports/report.js';
import type { NodeReport } from '../shared/api/views.js';
import { causesOfReport } from '../shared/causes.js';
import { describeSkip } from '../shared/certificates/describe-certificate.js';
import { formatDuration } from '../shared/format.js';
import { remarksOf } from '../shared/gate/evidence.js';
import { splitWaived } from '../shared/gate/judge-node.js';
import { headlineOf, headlineOfValues } from '../shared/headline.js';
import { outcomeWords } from '../shared/outcomes.js';
import { PACKED_NOTE } from '../shared/waves/wave-record.js';
import { importedMark, markOf, simulatedMark } from './marks.js';
import { printFindings } from './print-findings.js';
import { print, printTable, printWrapped, styled, type Text } from './terminal.js';

/** One node in one wave: each check's outcome and headline figure, then the findings and what was noted. */
export function printNodeReport(report: NodeReport, { showAll = false, notes = [] as string[] } = {}): void {
  const { verdict, findings, waived, evidence, simulated, imported } = report;
  const { node, plan, results } = evidence;
  if (imported) print(styled('bold', `${node.name}, from logs`), importedMark);
  else
    print(
      styled('bold', `${node.name}, plan ${plan.name}: `),
      verdict ? markOf(verdict) : 'still running',
      simulatedMark(simulated),
    );
  print();
  const lastResults = imported
    ? results.map((result) => ({ id: result.entry, result, headline: headlineOfValues(result) }))
    : plan.checks.map((entry) => ({
        id: entry.id,
        result: results.findLast((result) => result.entry === entry.id),
        headline: headlineOf(report, entry),
      }));
  const rows = lastResults.map(({ id, result, headline }): Text[] => {
    const outcome = settledOutcomeOf(report, id);
    const isVerdict = outcome === 'pass' || outcome === 'fail' || outcome === 'incomplete';
    const shown = isVerdict ? markOf(outcome) : outcome === 'pending' && result ? 'no finding' : outcomeWords[outcome];
    const figures = result ? [formatDuration((result.endedAtMs - result.startedAtMs) / 1000), headline] : [];
    return [id, shown, ...figures];
  });
  printTable(['check', 'outcome', 'took', 'measured'], rows);

  if (findings.length > 0) print();
  printFindings(report.causes ?? causesOfReport(report), { showAll });
  const { skipped, accepted } = splitWaived(waived);
  const remarks = [
    ...skipped.map((skip) => `Skipped on purpose: ${describeSkip(skip)}.`),
    ...accepted.map(({ finding, waiver }) => `Waived by ${waiver.by} (${waiver.reason}): ${finding.message}`),
    ...lastResults.flatMap(({ result }) => (result ? remarksOf(evidence, result) : [])),
    ...notes,
  ];
  if (results.some(({ outputs }) => outputs.some(({ dropped }) => dropped))) remarks.push(PACKED_NOTE);
  if (remarks.length > 0) print('\n', styled('bold', 'Notes'));
  for (const remark of remarks) printWrapped('  ', remark);
}
