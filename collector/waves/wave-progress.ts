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
import type { WaveState, WaveStep } from '../../shared/waves/wave-state.js';

export interface ProgressInput {
  state: WaveState;
  options: WaveOptions;
  findingsByNode: ReadonlyMap<string, readonly Finding[]>;
  live?: Live;
}

/** The results of one entry so far. */
interface Reports {
  startedAtMs: number;
  endedAtMs: number;
  /** A flag for each of the wave's nodes, in their order. */
  hasReported: Uint8Array;
}

interface Tally {
  /** Each node's place in the wave, by its id. */
  places: Map<string, number>;
  byEntry: Map<string, Reports>;
  /** How many steps have been read, and those of them that may yet get more results. */
  stepCount: number;
  openSteps: WaveStep[];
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

const knownTallies = new WeakMap<WaveState, Tally>();

/** By entry, for those that have results. A step that has all its results is read only once. */
function reportsOf(state: WaveState): Map<string, Reports> {
  const { nodes, steps } = state;
  const tally: Tally = knownTallies.get(state) ?? {
    places: new Map(nodes.map(({ id }, place) => [id, place])),
    byEntry: new Map(),
    stepCount: 0,
    openSteps: [],
  };
  const { places, byEntry } = tally;
  const unread = tally.openSteps.concat(steps.slice(tally.stepCount));
  for (const { entry, results } of unread)
    for (const { nodeId, startedAtMs, endedAtMs } of results) {
      const reports = byEntry.get(entry) ?? { startedAtMs, endedAtMs, hasReported: new Uint8Array(nodes.length) };
      byEntry.set(entry, reports);
      reports.startedAtMs = Math.min(reports.startedAtMs, startedAtMs);
      reports.endedAtMs = Math.max(reports.endedAtMs, endedAtMs);
      reports.hasReported[places.get(nodeId) ?? -1] = 1;
    }
  const openSteps = unread.filter(({ results, nodeIds }) => results.length < nodeIds.length);
  knownTallies.set(state, { places, byEntry, stepCount: steps.length, openSteps });
  return byEntry;
}

/** Every reader of a wave asks for this, and so does each scrape, so it looks at each node only once. */
export function entryProgress({ state, options, findingsByNode, live }: ProgressInput): EntryProgress[] {
  const byEntry = reportsOf(state);
  const entries = previewEntries(state.plan, state.nodes, options).map((entry) => {
    const { hasReported, ...times } = byEntry.get(entry.id) ?? {};
    return { hasReported, progress: { ...entry, ...times, done: 0, running: 0, pending: 0, failed: 0, incomplete: 0 } };
  });
  for (const [place, node] of state.nodes.entries()) {
    const [current, findings = []] = [live?.entryOf(node.id), findingsByNode.get(node.id)];
    for (const { hasReported, progress } of entries) {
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
  return entries.map(({ progress }) => progress);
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
