import type { CertifiedHardware } from '../../shared/certificates/certificate.js';
import type { GpuInfo, Parts } from '../../shared/model/inventory.js';
import type { Labels } from '../../shared/model/measurement.js';
import type { WaivedState } from '../../shared/model/repair.js';
import type { NodeState } from '../../shared/node-state.js';
import type { Database } from './database.js';

export interface SeatedGpu extends Pick<GpuInfo, 'uuid' | 'index' | 'pciAddress'> {
  missingSinceMs?: number;
  /** Its absence has been a finding. */
  reported?: boolean;
  /** The node to which the GPU belongs, where that is another: it moved there, or both list it. */
  ownerId?: string;
}

/** What the monitor remembers of one node, beside its state. */
export interface NodeMemory {
  /** A recheck is due. `by` is absent where the schedule asked, and `risk` is the node's at that time. */
  recheck?: { sinceMs: number; by?: string; risk?: number };
  lastRecheckMs?: number;
  /** When a person last cancelled one, which probation must not bring back at once. */
  cancelledRecheckMs?: number;
  railsDue?: boolean;
  /** Its next passed recheck gives baselines to the parts that have none. */
  adopts?: boolean;
  /** The wave whose parameters its rechecks repeat. */
  baselineWaveId?: string;
  gpus?: SeatedGpu[];
  /** Changes with each new fault, whose evidence the agent then saves. */
  capture?: string;
  /** What was last logged of repairs in this quarantine, so that it is logged once. */
  repairNote?: string;
  /** Those that it had when its quarantine began. */
  gpusAtFault?: CertifiedHardware['gpus'];
  waived?: WaivedState[];
  stack?: Labels;
  /** With those that cannot be seen at the moment. */
  parts?: Parts;
  /** The checks that it was failing when another machine took its name. */
  retiredFailing?: string[];
  /** The level below which each link or flag counts as downgraded, by the key of its finding. */
  accepted?: Record<string, number | undefined>;
}

export type NodeRecord = NodeState & NodeMemory;

export class NodeRecordStore {
  constructor(private readonly database: Database) {}

  /** By node id. */
  all(): Map<string, NodeRecord> {
    const rows = this.database.all<{ id: string; record: string }>('SELECT node_id AS id, record FROM node_records');
    return new Map(rows.map(({ id, record }) => [id, JSON.parse(record)]));
  }

  get(nodeId: string): NodeRecord {
    return this.database.documents<NodeRecord>('SELECT record FROM node_records WHERE node_id = ?', nodeId)[0] ?? {};
  }

  save(nodeId: string, record: NodeRecord): void {
    this.database.run('REPLACE INTO node_records VALUES (?, ?)', nodeId, JSON.stringify(record));
  }
}

/** The names of the nodes that count against the breaker on drains. */
export class DrainStore {
  constructor(private readonly database: Database) {}

  counted(): Set<string> {
    return new Set(this.database.column<string>('SELECT name FROM drained_nodes'));
  }

  isCounted(name: string): boolean {
    return this.database.get('SELECT 1 FROM drained_nodes WHERE name = ?', name) !== undefined;
  }

  setCounted(name: string, isCounted: boolean): void {
    const sql = isCounted ? 'REPLACE INTO drained_nodes VALUES (?)' : 'DELETE FROM drained_nodes WHERE name = ?';
    this.database.run(sql, name);
  }
}
