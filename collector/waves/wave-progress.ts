import type { CellState } from '../../shared/api/states.js';
import type { CheckCounts, EntryProgress } from '../../shared/api/views.js';
import { checkById } from '../../shared/catalogue.js';
import { sum } from '../../shared/collections.js';
import type { Finding } from '../../shared/model/finding.js';
import { countOutcomes, outcomeOf } from '../../shared/outcomes.js';
import type { Plan } from '../../shared/plans/plan.js';
import { previewEntries, takesPart } from '../../shared/waves/preview.js';
import type { WaveOptions } from '../../shared/waves/step-orders.js';
import type { JudgedNode } from '../../shared/waves/wave-evidence.js';
import type { WaveActivity, WaveRun } from '../../shared/waves/wave-run.js';
import type { WaveState } from '../../shared/waves/wave-state.js';

export interface ProgressInput {
  state: WaveState;
  options: WaveOptions;
  findingsByNode: ReadonlyMap<string, readonly Finding[]>;
  live?: Live;
}

interface Reports {
  startedAtMs: number;
  endedAtMs: number;
  hasReported: Uint8Array;
}

/** A running wave at one moment. */
interface Live extends WaveActivity {
  entryOf(nodeId: string): string | undefined;
}

export function liveOf(run: WaveRun | undefined): Live | undefined {
  return run && { ...run.activity(), entryOf: (nodeId) => run.currentStep(nodeId)?.entry };
}

/** A wave is read far more often than it is judged. */
const knownOutcomes = new WeakMap<JudgedNode, CellState[]>();
const CELL_OF_ACTIVITY = { running: 'running', waiting: 'pending', offline: 'offline' } as const;

/** Where the node stands in each entry of the plan. */
export function cellsOf(judged: JudgedNode, hasEnded: boolean, live?: Live): CellState[] {
  const { checks } = judged.evidence.plan;
  const outcomes = knownOutcomes.get(judged) ?? checks.map(({ id }) => outcomeOf(judged, id, hasEnded));
  knownOutcomes.set(judged, outcomes);
  const activity = live?.byNode.get(judged.node.id);
  const current = live?.entryOf(judged.node.id);
  const place = checks.findIndex(({ id }) => id === current);
  return activity && place >= 0 ? outcomes.with(place, CELL_OF_ACTIVITY[activity]) : outcomes;
}

/** `outcomesAt` gives each node's outcome of one entry. */
export function countChecks(plan: Plan, outcomesAt: (entryId: string, place: number) => CellState[]): CheckCounts[] {
  return plan.checks.map(({ id, check }, place) => ({
    id,
    check,
    stage: checkById(check).stage,
    outcomes: countOutcomes(outcomesAt(id, place)),
  }));
}

/** For each entry that has results: when they began and ended, and a flag for each node, in order, that gave one. */
function reportsOf({ nodes, steps }: WaveState): Map<string, Reports> {
  const places = new Map(nodes.map(({ id }, place) => [id, place]));
  const byEntry = new Map<string, Reports>();
  for (const { entry, results } of steps)
    for (const { nodeId, startedAtMs, endedAtMs } of results) {
      const reports = byEntry.get(entry) ?? { startedAtMs, endedAtMs, hasReported: new Uint8Array(nodes.length) };
      byEntry.set(entry, reports);
      reports.startedAtMs = Math.min(reports.startedAtMs, startedAtMs);
      reports.endedAtMs = Math.max(reports.endedAtMs, endedAtMs);
      reports.hasReported[places.get(nodeId) ?? -1] = 1;
    }
  return byEntry;
}

/** Every reader of a wave asks for this, and so does each scrape, so it looks at each node and each result only once. */
export function entryProgress({ state, options, findingsByNode, live }: ProgressInput): EntryProgress[] {
  const byEntry = reportsOf(state);
  const tallies = previewEntries(state.plan, state.nodes, options).map((entry) => {
    const { hasReported, ...times } = byEntry.get(entry.id) ?? {};
    return { hasReported, progress: { ...entry, ...times, done: 0, running: 0, pending: 0, failed: 0, incomplete: 0 } };
  });
  for (const [place, node] of state.nodes.entries()) {
    const [current, findings = []] = [live?.entryOf(node.id), findingsByNode.get(node.id)];
    for (const { hasReported, progress } of tallies) {
      const { id } = progress;
      if (!takesPart(node, progress)) continue;
      if (id === current || !hasReported?.[place]) {
        progress[id === current && live?.byNode.get(node.id) === 'running' ? 'running' : 'pending']++;
        continue;
      }
      progress.done++;
      if (findings.some(({ entry, effect }) => entry === id && effect === 'fail')) progress.failed++;
      else if (findings.some(({ entry, effect }) => entry === id && effect === 'incomplete')) progress.incomplete++;
    }
  }
  return tallies.map(({ progress }) => progress);
}

/** What is left of the furthest entry that runs, or of the wait for offline nodes, and all that follows it. */
export function secondsLeft(
  entries: readonly EntryProgress[],
  startedAtMs: number,
  nowMs: number,
  live?: Live,
): number {
  const index = entries.findLastIndex(({ running, done }) => running > 0 || done > 0);
  const current = entries[index];
  const sinceMs = entries
    .slice(0, Math.max(0, index))
    .reduce((last, { endedAtMs = 0 }) => Math.max(last, endedAtMs), startedAtMs);
  const left = current?.running ? Math.max(0, current.seconds - (nowMs - sinceMs) / 1000) : 0;
  return Math.round(left + (live?.heldUp?.seconds ?? 0) + sum(entries.slice(index + 1).map(({ seconds }) => seconds)));
}
