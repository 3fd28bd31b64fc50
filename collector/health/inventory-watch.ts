import { unique } from '../../shared/collections.js';
import { formatCount } from '../../shared/format.js';
import { findingKey } from '../../shared/model/finding.js';
import type { NodeInventory } from '../../shared/model/inventory.js';
import type { Labels } from '../../shared/model/measurement.js';
import type { Policy } from '../../shared/model/rule.js';
import { FLEET } from '../../shared/model/subject.js';
import { changeFinding } from '../../shared/rules/context.js';
import type { Certificates } from '../certificates/certificates.js';
import type { Fleet } from '../fleet.js';
import type { Store } from '../store/store.js';
import type { FindingTracker } from './finding-tracker.js';
import type { GpuSeats } from './gpu-seats.js';
import type { HardwareSwaps } from './hardware-swaps.js';
import type { NodeRecords } from './node-records.js';

const NODES_PER_COMMIT = 64;
export const STACK_CHANGED = { check: 'system.stack', rule: 'changed' };

interface Dependencies {
  store: Pick<Store, 'nodes' | 'commit'>;
  fleet: Fleet;
  tracker: FindingTracker;
  records: NodeRecords;
  certificates: Certificates;
  seats: GpuSeats;
  swaps: HardwareSwaps;
  policy: Policy;
}

/** A version that cannot be read at the moment is left out, so that it does not count as a change. */
function stackOf({ driverVersion, cudaVersion, host, gpus }: NodeInventory): Labels {
  const vbios = unique(gpus.flatMap((gpu) => gpu.vbios ?? [])).sort();
  const all = {
    driver: driverVersion,
    CUDA: cudaVersion,
    kernel: host.kernel,
    BIOS: host.bios,
    VBIOS: vbios.join(' and '),
  };
  return Object.fromEntries(Object.entries(all).flatMap(([name, value]) => (value ? [[name, value]] : [])));
}

/** Follows the nodes' inventories: hands their hardware on, and notices stacks that changed. */
export class InventoryWatch {
  private readonly changed: Set<string>;

  /** Every node is looked at once after a start, since a crash may have come between its change and that look. */
  constructor(private readonly uses: Dependencies) {
    this.changed = new Set(uses.store.nodes.list().map(({ id }) => id));
  }

  noteChange(nodeId: string): void {
    this.changed.add(nodeId);
  }

  /** Reconciles the records of some changed nodes with their stored inventories. Gives whether there are more. */
  follow(): boolean {
    const { store, fleet, certificates, seats, swaps } = this.uses;
    const some = [...this.changed].slice(0, NODES_PER_COMMIT);
    if (some.length === 0) return false;
    store.commit(() => {
      for (const { id, inventory, retired } of some.flatMap((id) => store.nodes.get(id) ?? [])) {
        if (retired) continue;
        certificates.noticeSwap(id, inventory);
        seats.take(id, inventory.gpus);
        // Advice about a change ends only with a test, which a node without an agent cannot run.
        if (fleet.isAgentless(id)) continue;
        swaps.take(id, inventory);
        this.takeStack(id, inventory);
      }
    });
    for (const id of some) this.changed.delete(id);
    return this.changed.size > 0;
  }

  /** The same change on many nodes is one finding. */
  private takeStack(nodeId: string, inventory: NodeInventory): void {
    const { records, tracker, policy } = this.uses;
    const before = records.of(nodeId).stack ?? {};
    const changed = Object.entries(stackOf(inventory)).filter(([name, value]) => before[name] !== value);
    if (changed.length === 0) return;
    records.remember(nodeId, { stack: { ...before, ...Object.fromEntries(changed) } });
    const change = changed
      .flatMap(([name, value]) => (before[name] ? [`${name} ${before[name]} to ${value}`] : []))
      .join(', ');
    if (change === '') return;
    records.note(nodeId, { kind: 'stack', message: `Changed from ${change}.` });

    const { simulated, name } = inventory;
    const key = findingKey({ ...STACK_CHANGED, subject: FLEET }, `${change}|${simulated}`);
    const nodeIds = unique([...(tracker.active(key)?.nodeIds ?? []), nodeId]);
    const message = `${nodeIds.length > 1 ? formatCount(nodeIds.length, 'node') : name}: the stack changed from ${change}.`;
    const finding = changeFinding(policy, STACK_CHANGED, { kind: 'event', subject: FLEET, message });
    if (finding) tracker.report({ ...finding, key, source: 'inventory', nodeIds, simulated });
  }
}
