import { isNodesFault } from '../../shared/model/finding.js';
import { Random } from '../../shared/random.js';
import { DAY_MS, HOUR_MS } from '../../shared/units.js';
import type { SimGpu } from '../../sim/sim-gpu.js';
import type { SimNode } from '../../sim/sim-node.js';
import type { SimFleet } from './sim-fleet.js';

/** Faults a day. They are several times a real fleet's, so that a few nodes have a history to learn from. */
const RATES = { node: 0.006, weakSlot: 0.05, afterReboot: 0.08 };
const NODES_PER_WEAK_SLOT = 6;
const SHAKY_MS = 3 * DAY_MS;
/** A GPU is replaced when it has had this many faults. */
const FAULTS_TO_REPLACE = 4;
const CREW = 'the repair crew';
/** Gives a new GPU its baseline. */
const NEW_GPU_PLAN = { name: 'new-gpu', checks: [{ check: 'gpu.enumeration' }, { check: 'gpu.hbm-bandwidth' }] };

const FAILURES: ((gpu: SimGpu) => void)[] = [
  (gpu) => gpu.fallOffBus(),
  (gpu) => gpu.raiseXid(95, 'Uncontained: FBHUB. RST: Yes, D-RST: No'),
  (gpu) => gpu.raiseXid(119, 'Timeout after 6s of waiting for RPC response from GPU0 GSP!'),
];

interface Breakdown {
  gpu: SimGpu;
  /** The next thing that the crew does, and when. */
  next: 'reboot' | 'replace' | 'burn-in';
  dueMs: number;
}

/** Fatal GPU faults in a simulated fleet, and a crew that reboots or replaces. The collector sees only their effects. */
export class Breakdowns {
  private readonly random: Random;
  /** Any GPU in such a slot fails often, so a new one does not cure its node. */
  private readonly weakSlots: Map<SimNode, number>;
  private readonly counts = new Map<SimGpu, number>();
  private readonly open = new Map<SimNode, Breakdown>();
  private readonly rebooted = new Map<SimNode, { gpu: SimGpu; atMs: number }>();

  /** Only `nodes` break down. One does at `certainMs` whatever the seed, so that a demo can end with it on probation. */
  constructor(
    private readonly fleet: SimFleet,
    private readonly nodes: readonly SimNode[],
    seed: number,
    private certainMs = Number.POSITIVE_INFINITY,
  ) {
    this.random = new Random('breakdowns', seed);
    const unlucky = this.random.shuffled(nodes).slice(0, Math.ceil(nodes.length / NODES_PER_WEAK_SLOT));
    this.weakSlots = new Map(unlucky.map((node) => [node, this.anyGpuOf(node).index]));
  }

  /** Call it once in each simulated hour. */
  async passHour(): Promise<void> {
    const { monitor, fleet } = this.fleet.collector;
    for (const node of this.nodes) {
      const breakdown = this.open.get(node);
      if (!breakdown) this.tryBreaking(node);
      // With sparse telemetry an Xid takes hours to be read, and the crew knows only what the collector does.
      else if (breakdown.next !== 'burn-in' && !monitor.isQuarantined(fleet.require(node.name).id))
        breakdown.dueMs += HOUR_MS;
      else if (breakdown.dueMs <= this.fleet.clock.nowMs()) await this.repair(node, breakdown);
    }
  }

  private anyGpuOf(node: SimNode): SimGpu {
    return node.gpu(this.random.below(node.gpus.length));
  }

  private tryBreaking(node: SimNode): void {
    const { random, fleet } = this;
    const nowMs = fleet.clock.nowMs();
    const last = this.rebooted.get(node);
    const strikes = (perDay: number): boolean => random.next() < (perDay * HOUR_MS) / DAY_MS;
    const isCertain = nowMs >= this.certainMs && this.weakSlots.has(node);
    if (isCertain) this.certainMs = Number.POSITIVE_INFINITY;
    const gpu =
      (strikes(RATES.afterReboot) && last && nowMs - last.atMs < SHAKY_MS && last.gpu) ||
      ((strikes(RATES.weakSlot) || isCertain) && node.gpus[this.weakSlots.get(node) ?? -1]) ||
      (strikes(RATES.node) && this.anyGpuOf(node));
    if (!gpu) return;
    // A GPU keeps its way of failing.
    FAILURES[gpu.noise.choice('failure', FAILURES.length)]?.(gpu);
    const count = (this.counts.get(gpu) ?? 0) + 1;
    this.counts.set(gpu, count);
    const [next, hours] =
      count < FAULTS_TO_REPLACE
        ? (['reboot', 1 + random.below(8)] as const)
        : (['replace', 24 + random.below(72)] as const);
    this.open.set(node, { gpu, next, dueMs: nowMs + hours * HOUR_MS });
  }

  private async repair(node: SimNode, { gpu, next }: Breakdown): Promise<void> {
    const { fleet } = this;
    const { monitor, fleet: known } = fleet.collector;
    this.open.delete(node);
    if (next === 'burn-in') return void fleet.startWave({ plan: NEW_GPU_PLAN, nodes: node.name });
    await fleet.stopAgent(node.name);
    if (next === 'replace') node.swapGpu(gpu.index);
    else node.reboot();
    await fleet.startAgent(node.name);
    const atMs = fleet.clock.nowMs();
    if (next === 'replace') {
      this.rebooted.delete(node);
      this.open.set(node, { gpu, next: 'burn-in', dueMs: atMs });
      return;
    }
    this.rebooted.set(node, { gpu, atMs });
    const own = known.require(node.name);
    // A fault that has come back ends only with a burn, which the sparse telemetry of these months cannot cover.
    for (const finding of monitor.findings({ nodeIds: new Set([own.id]) }).filter(isNodesFault))
      monitor.triage.resolve(String(finding.id), CREW, 'rebooted the node.');
    monitor.rechecks.request([own], CREW);
  }
}
