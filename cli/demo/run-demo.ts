import type { HttpServer } from '../../collector/api/http-server.js';
import { retestRequestSchema } from '../../shared/api/requests.js';
import type { WaveDetail } from '../../shared/api/views.js';
import { sum } from '../../shared/collections.js';
import { messageOf } from '../../shared/errors.js';
import { formatCount } from '../../shared/format.js';
import type { RepairOutcome } from '../../shared/model/repair.js';
import { describeSubject, type Subject } from '../../shared/model/subject.js';
import type { Plan } from '../../shared/plans/plan.js';
import { Random } from '../../shared/random.js';
import { DAY_MS } from '../../shared/units.js';
import { expectedSeconds } from '../../shared/waves/phases.js';
import { previewWave } from '../../shared/waves/preview.js';
import type { WaveRecord } from '../../shared/waves/wave-record.js';
import type { SystemName } from '../../sim/hardware.js';
import type { SimWorld } from '../../sim/world.js';
import { followWave } from '../follow-wave.js';
import { isPlanFile, loadPlan } from '../load-plan.js';
import { printNotice } from '../terminal.js';
import { demoSite, serveDemo } from './demo-site.js';
import { SimFleet } from './sim-fleet.js';

const SAMPLES_PER_BURN = 150;
const SAMPLES_PER_WAVE = 300;
const BLOCK_SECONDS = 30;
/** With the check that must be in the plan for each to be found. */
const SHOWCASE: [fault: string, check: string][] = [
  ['slow-hbm', 'gpu.hbm-bandwidth'],
  ['slow-tray', 'nvlink.domain-matrix'],
  ['imex-down', 'nvlink.imex'],
  ['pcie-x8', 'gpu.pcie'],
  ['hot-gpu', 'burn.thermal-soak'],
  ['ecc-corrected', 'gpu.ecc'],
  ['slow-cable', 'fabric.bandwidth'],
  ['gds-fallback', 'gds.throughput'],
];
const NODES_PER_FAULT = 3;

/** A few hundred samples of any plan, so that three simulated days cost no more than ten minutes do. */
export function samplePeriodFor(plan: Plan, nodeCount: number): number {
  const secondsOf = (entries: Plan['checks']): number => sum(entries.map((entry) => expectedSeconds(entry, nodeCount)));
  const burnSeconds = secondsOf(plan.checks.filter(({ check }) => check === 'burn.sustained'));
  const seconds = Math.max(burnSeconds / SAMPLES_PER_BURN, secondsOf(plan.checks) / SAMPLES_PER_WAVE);
  return Math.min(DAY_MS / 1000, Math.max(1, Math.round(seconds)));
}

/** Faults that the plan can find, each on a node of its own. */
function showcaseFaults(plan: Plan, world: SimWorld, seed: number | string): string[] {
  const kinds = SHOWCASE.filter(
    ([kind, wanted]) => plan.checks.some(({ check }) => check === wanted) && world.canHave(kind),
  );
  const nodeNames = world.nodes.map(({ name }) => name);
  const nodes = new Random(seed, 'showcase')
    .shuffled(nodeNames)
    .slice(0, Math.ceil(nodeNames.length / NODES_PER_FAULT));
  return kinds.slice(0, nodes.length).map(([kind], index) => `${kind}@${nodes[index]}`);
}

interface DemoOptions {
  nodes: number;
  seed: number;
  plan: string;
  burn?: number;
  hardware?: SystemName;
  tools?: 'all' | 'none';
  /** A few are chosen where absent. */
  faults?: string[];
  /** Serve the API and the dashboard, and run slowly enough to be watched there. */
  serves: boolean;
  /** Where to serve. */
  http?: string;
  signal: AbortSignal;
}

interface Demo {
  fleet: SimFleet;
  url?: string;
  /** Starts the wave, and follows it to its end. */
  runWave(): Promise<WaveDetail>;
  /** Replaces each part that failed the wave, and follows the retest to its end. */
  repairAndRetest(wave: WaveDetail): Promise<WaveDetail>;
}

/** A watched wave takes long enough to follow, and is short enough to wait for. An idle fleet keeps real time. */
function keepPace({ clock, collector }: SimFleet, isWatched: boolean): void {
  const paceOf = ({ id }: WaveRecord): number => {
    const { plan, nodes, options } = collector.queue.active(id)?.definition ?? {};
    if (!plan || !nodes || !options) return 1;
    const { expectedSeconds, entries } = previewWave(plan, nodes, options);
    return expectedSeconds / (10 + entries.length * 1.5);
  };
  clock.pace = 1;
  collector.events.on('wave', () => {
    const waves = collector.store.waves.unfinished();
    clock.pace = isWatched || waves.length === 0 ? Math.max(1, ...waves.map(paceOf)) : undefined;
  });
}

/** Runs `work` on a simulated fleet in a folder that is removed afterwards. */
export async function withDemo<T>(options: DemoOptions, work: (demo: Demo) => Promise<T>): Promise<T> {
  const { nodes: nodeCount, seed, burn, faults, signal } = options;
  const plan = await loadPlan(options.plan, burn);
  const samplePeriodSeconds = samplePeriodFor(plan, nodeCount);
  const fleet = new SimFleet({
    seed,
    nodeCount,
    hardware: options.hardware,
    tools: options.tools,
    ...demoSite(options.http),
    samplePeriodSeconds,
    // Time stands almost still once the wave has ended, so hours of samples must not wait in a block that is not full.
    agentSettings: options.serves ? { telemetry: { block: Math.max(samplePeriodSeconds, BLOCK_SECONDS) } } : undefined,
    startMs: Date.now(),
    spoolsInMemory: true,
  });
  const planted = faults ?? showcaseFaults(plan, fleet.world, seed);
  for (const fault of planted) fleet.world.addFault(fault);
  printNotice(
    `Simulating ${formatCount(nodeCount, 'node')} of ${fleet.world.system.title}. Planted: ${planted.join(', ') || 'no fault'}.`,
  );

  const follow = (id: string): Promise<WaveDetail> =>
    followWave(() => fleet.collector.waves.detail(id), { periodMs: process.stderr.isTTY ? 500 : 1000, signal });
  const runWave = (): Promise<WaveDetail> =>
    follow(fleet.startWave(isPlanFile(options.plan) ? { plan: { ...plan } } : { plan: plan.name, burn }).id);
  const repairAndRetest = async (wave: WaveDetail): Promise<WaveDetail> => {
    const { store, monitor, requests } = fleet.collector;
    const faults = monitor.findings().filter(({ effect }) => effect !== 'advise');
    for (const { subject, nodeIds } of faults)
      for (const nodeId of nodeIds) {
        store.commit(() => monitor.repairLog.addOutcome(nodeId, subject, 'replaced', 'the simulated technician'));
        await visit([nodeId], subject, 'replaced');
      }
    const { wave: retest } = requests.retest(wave.id, retestRequestSchema.parse({ disruptive: true }), 'simulator');
    return retest ? follow(retest.id) : wave;
  };
  // One visit at a time, since two may concern one node.
  let visits = Promise.resolve();
  const visit = (nodeIds: string[], subject: Subject, outcome: RepairOutcome): Promise<void> => {
    for (const name of nodeIds.map((nodeId) => fleet.collector.fleet.nameOf(nodeId)))
      visits = visits
        .then(() => fleet.repair(name, subject, outcome))
        .then(
          () => printNotice(`Simulated repair of ${describeSubject(name, subject)}: ${outcome.replaceAll('-', ' ')}.`),
          (error) => printNotice(`The simulated repair of ${name} failed: ${messageOf(error)}`),
        );
    return visits;
  };
  let server: HttpServer | undefined;
  try {
    await fleet.start();
    keepPace(fleet, options.serves);
    fleet.collector.events.on('repaired', visit);
    if (options.serves) server = await serveDemo(fleet.collector, options.http);
    return await work({ fleet, url: server?.url, runWave, repairAndRetest });
  } finally {
    await server?.close();
    await visits;
    await fleet.stop();
  }
}
