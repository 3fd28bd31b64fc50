import { describeDistance, describeValue, listNames } from '../../shared/analysis/sentences.js';
import { formatCount } from '../../shared/format.js';
import type { Effect } from '../../shared/model/finding.js';
import { type Answer, answerOf, type PartAnswer } from '../../shared/survey/answer.js';
import { describeCohorts, type JudgedSurvey } from '../../shared/survey/judge-survey.js';
import type { Survey, SurveyCohort } from '../../shared/survey/survey.js';
import { markOf } from '../marks.js';
import { print, printNotice, printTable, styled, type Text, wrapText } from '../terminal.js';
import type { RankedNode } from './rank-nodes.js';

const MAX_RANKED = 10;
const MAX_COHORTS = 30;
const MAX_UNREAD = 10;
const MAX_FILES = 3;
const MIN_CELL_WIDTH = 12;
const COLOURS = { fail: 'red', advise: 'cyan', incomplete: 'yellow' } as const;

/** The answer is for people, also where it goes to a pager or a ticket. Programs have --json. */
function widthOf({ isTTY, columns }: NodeJS.WriteStream): number {
  return isTTY && columns > 0 ? Math.max(40, Math.min(columns, 120)) : 80;
}

function printLines(indent: string, text: string, toText: (line: string) => Text = String): void {
  for (const [at, line] of wrapText(text, widthOf(process.stdout) - indent.length - 2).entries())
    print(indent, at > 0 ? '  ' : '', toText(line));
}

const dim = (line: string): Text => styled('dim', line);
const bold = (line: string): Text => styled('bold', line);

/** The widest columns give way, and their cells go on in the lines below. */
function printFitted(header: string[], rows: string[][]): void {
  const widths = header.map((title, at) =>
    rows.reduce((most, row) => Math.max(most, row[at]?.length ?? 0), title.length),
  );
  const room = widthOf(process.stdout) - 2 * (header.length - 1);
  while (widths.reduce((all, width) => all + width) > room && Math.max(...widths) > MIN_CELL_WIDTH)
    (widths[widths.indexOf(Math.max(...widths))] as number)--;
  const lines = rows.flatMap((row) => {
    const cells = row.map((cell, at) =>
      wrapText(cell, widths[at] ?? 1).flatMap((line) => line.match(new RegExp(`.{1,${widths[at] ?? 1}}`, 'gu')) ?? []),
    );
    const height = Math.max(...cells.map(({ length }) => length));
    return Array.from({ length: height }, (_, line) => cells.map((cell) => cell[line] ?? ''));
  });
  print();
  printTable(header, lines);
}

function printPart(effect: Effect, { name, identity, lines, files, actions }: PartAnswer): void {
  print();
  print(markOf(effect), '  ', bold(name));
  if (identity.length > 0) printLines('  ', identity.join(', '), dim);
  for (const { text, members } of lines) {
    printLines('  ', text);
    for (const member of members) printLines('    ', member, dim);
  }
  const unsaid = files.filter((file) => !lines.some(({ text }) => text.includes(file)));
  if (unsaid.length > 0) printLines('  ', `Seen in ${listNames(unsaid, MAX_FILES)}`, dim);
  for (const action of actions) printLines('  ', `→ ${action}`);
}

function printAnswer({ sections, summary, unread, isFolded }: Answer, all: boolean): void {
  for (const { effect, headline } of sections)
    printLines('', headline, (line) => styled(['bold', COLOURS[effect]], line));
  printLines('', `${summary}${isFolded ? ' --all lists each.' : ''}`, sections.length === 0 ? bold : String);
  for (const { effect, parts, more } of sections) {
    for (const part of parts) printPart(effect, part);
    if (!more) continue;
    print();
    printLines('', more);
  }
  if (unread.length === 0) return;
  print();
  print(styled('yellow', 'Not understood, and so not judged:'));
  const shown = unread.slice(0, all ? undefined : MAX_UNREAD);
  for (const sentence of shown) printLines('  ', sentence);
  if (shown.length < unread.length) print(`  and ${unread.length - shown.length} more (--all lists them)`);
}

function printMetrics(cohorts: SurveyCohort[], judged: JudgedSurvey, all: boolean): void {
  const { header, rows } = describeCohorts(cohorts, judged.metrics);
  const shown = rows.slice(0, all ? undefined : MAX_COHORTS);
  printFitted(header, shown);
  if (shown.length < rows.length)
    print(dim(`and ${formatCount(rows.length - shown.length, 'more cohort')} (--all lists them)`));
}

function printRanking(ranking: RankedNode[], cohorts: SurveyCohort[], all: boolean): void {
  const metrics = new Map(cohorts.map(({ rule, metric }) => [rule.metric, metric]));
  const rows = ranking
    .slice(0, all ? undefined : MAX_RANKED)
    .map(({ node, subject, metric: name, value, reference }) => {
      const metric = metrics.get(name) ?? { title: name };
      const distance = describeDistance(metric, value, reference).replace(/^0% .*/, 'equal');
      return [
        node,
        `${metric.title}${subject === node ? '' : ` of ${subject}`}`,
        describeValue(metric, value),
        distance,
      ];
    });
  printFitted(['Worst first', 'Its worst result', 'Value', 'To the median'], rows);
  if (rows.length < ranking.length) print(dim(`and ${formatCount(ranking.length - rows.length, 'better node')}`));
}

/** To stderr, after the answer. */
export function printNotes(notes: readonly string[]): void {
  if (notes.length > 0) printNotice();
  for (const note of notes)
    for (const [at, line] of wrapText(note, widthOf(process.stderr) - 2).entries())
      printNotice(at > 0 ? '  ' : '', dim(line));
}

export function printReport(survey: Survey, judged: JudgedSurvey, ranking: RankedNode[], all: boolean): void {
  printAnswer(answerOf(survey, judged, all), all);
  if (survey.cohorts.length > 0) printMetrics(survey.cohorts, judged, all);
  if (ranking.length > 1) printRanking(ranking, survey.cohorts, all);
  printNotes(judged.remarks);
}
