// What became of each check on each node. The dashboard, the reports and the terminal all count from here.

import type { CellState } from './api/states.js';
import type { CheckCounts, NodeReport, WaiverView } from './api/views.js';
import { groupBy, sum, unique } from './collections.js';
import { formatNumber } from './format.js';
import { countsAsComplete } from './gate/evidence.js';
import { splitWaived, waivedStateOf } from './gate/judge-node.js';

/** In the order in which they are shown. */
export const outcomeWords: Record<CellState, string> = {
  pass: 'passed',
  fail: 'failed',
  incomplete: 'incomplete',
  waived: 'waived',
  skipped: 'skipped',
  'not-run': 'not run',
  'not applicable': 'not applicable',
  running: 'running',
  offline: 'offline',
  pending: 'pending',
};

export const NOT_RUN_NOTE =
  'A check is not run where its node had already failed or was offline, or the wave was cancelled. That is never a pass.';

/** Until its wave ends, a check that has passed may yet fail against its peers. */
export function outcomeOf(
  { findings, waived, evidence }: Pick<NodeReport, 'findings' | 'waived' | 'evidence'>,
  entryId: string,
  hasEnded: boolean,
): CellState {
  const isOwn = ({ entry }: { entry?: string }): boolean => entry === entryId;
  const effects = findings.filter(isOwn).map(({ effect }) => effect);
  if (effects.includes('fail')) return 'fail';
  const waiver = waivedStateOf(waived, entryId);
  if (waiver && !effects.includes('incomplete')) return waiver;
  const statuses = evidence.results.filter(isOwn).map(({ status }) => status);
  const status = statuses.at(-1);
  if (!status && !hasEnded) return 'pending';
  if (statuses.every((one) => one === 'never-run') && !evidence.conclusions.some(isOwn)) return 'not-run';
  if (status === 'not-applicable') return 'not applicable';
  const isWhole = !status || countsAsComplete(evidence.plan, entryId, status);
  return isWhole && !effects.includes('incomplete') ? 'pass' : 'incomplete';
}

export function countOutcomes(outcomes: readonly CellState[]): CheckCounts['outcomes'] {
  const counts: CheckCounts['outcomes'] = {};
  for (const outcome of outcomes) counts[outcome] = (counts[outcome] ?? 0) + 1;
  return counts;
}

export function totalOf(checks: readonly CheckCounts[], outcome: CellState): number {
  return sum(checks.map(({ outcomes }) => outcomes[outcome] ?? 0));
}

/** The outcomes that occur in any of the checks. */
export function outcomesAmong(checks: readonly CheckCounts[]): CellState[] {
  return (Object.keys(outcomeWords) as CellState[]).filter((outcome) => totalOf(checks, outcome) > 0);
}

/** "31 passed, 1 failed, 4 not run" */
export function describeOutcomes(checks: readonly CheckCounts[]): string {
  return outcomesAmong(checks)
    .map((outcome) => `${formatNumber(totalOf(checks, outcome))} ${outcomeWords[outcome]}`)
    .join(', ');
}

/** Each waiver that accepted a finding, once, with its nodes. */
export function waiversOf(nodes: readonly (Pick<NodeReport, 'waived'> & { name: string })[]): WaiverView[] {
  const all = nodes.flatMap(({ name, waived }) => splitWaived(waived).accepted.map(({ waiver }) => ({ name, waiver })));
  const alike = groupBy(all, ({ waiver: { check, rule, by, reason } }) => JSON.stringify([check, rule, by, reason]));
  return [...alike.values()].flatMap((own) =>
    own.slice(0, 1).map(({ waiver }) => ({ ...waiver, nodes: unique(own.map(({ name }) => name)) })),
  );
}
