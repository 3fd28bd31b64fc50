import type { Collector } from '../../collector/collector.js';
import { Hardware } from '../../shared/jobs/evidence.js';
import type { StartedJob } from '../../shared/jobs/job.js';
import type { JobList } from '../../shared/jobs/job-report.js';
import { Random } from '../../shared/random.js';
import { atOnce } from '../../shared/sliced.js';
import { HOUR_MS, MINUTE_MS } from '../../shared/units.js';

const JOBS_SHOWN = 5;
const FIRST_ID = 41_000;
const SIZES = [1, 1, 2, 2, 4, 8];
const WORK = [
  { name: 'pretrain', user: 'models' },
  { name: 'finetune', user: 'product' },
  { name: 'ablation', user: 'research' },
];
const MAX_HOURS = 40;
/** The share of jobs that die of a bug of their own. */
const BUGGY = 0.12;
/** NCCL's default timeout, for which the other ranks wait. */
const WATCHDOG_MS = 10 * MINUTE_MS;

/**
 * Fills the store with the jobs that a scheduler would have run on a simulated fleet since `fromMs`. A fatal fault ends
 * the job on its node, and no job starts there until the fault is resolved. The jobs put no load on the simulator.
 */
export function simulateJobs({ store, fleet, jobs, clock }: Collector, fromMs: number, seed: number): JobList {
  const random = new Random('jobs', seed);
  const nowMs = clock.nowMs();
  const hardware = new Hardware(jobs.evidence(fromMs, nowMs));
  const fatalOn = (node: string) => hardware.faultsOn(node).filter(({ harm }) => harm === 'ends');
  const busyUntil = new Map(fleet.list().map(({ name }) => [name, fromMs]));
  const started: StartedJob[] = [];
  for (let startMs = fromMs; startMs < nowMs; startMs += HOUR_MS / 2 + random.below(HOUR_MS)) {
    const isBroken = (node: string): boolean =>
      fatalOn(node).some(({ fromMs = 0, toMs = nowMs }) => fromMs <= startMs && startMs <= toMs);
    const free = [...busyUntil].flatMap(([node, untilMs]) => (untilMs <= startMs && !isBroken(node) ? node : []));
    const size = SIZES[random.below(SIZES.length)] ?? 1;
    if (free.length < size) continue;
    const nodes = random.shuffled(free).slice(0, size);
    const isBuggy = random.next() < BUGGY;
    const plannedMs = startMs + 5 * MINUTE_MS + random.below((isBuggy ? 1 : MAX_HOURS) * HOUR_MS);
    const faultsMs = nodes
      .flatMap(fatalOn)
      .flatMap(({ fromMs = 0 }) => (fromMs > startMs && fromMs < plannedMs ? fromMs : []));
    const endMs = faultsMs.length > 0 ? Math.min(...faultsMs) + (size > 1 ? WATCHDOG_MS : 5000) : plannedMs;
    const outcome = endMs > nowMs ? 'running' : isBuggy || faultsMs.length > 0 ? 'failed' : 'completed';
    for (const node of nodes) busyUntil.set(node, endMs);
    started.push({
      id: String(FIRST_ID + started.length),
      ...WORK[random.below(WORK.length)],
      state: outcome.toUpperCase(),
      outcome,
      startMs,
      endMs: outcome === 'running' ? undefined : endMs,
      nodes,
      gpus: size * hardware.leastGpusOf(nodes[0] ?? ''),
      simulated: true,
    });
  }
  store.transaction(() => {
    for (const job of started) store.jobs.save(job);
  });
  return atOnce(jobs.list({ fromMs, toMs: nowMs, all: false, limit: JOBS_SHOWN }));
}
