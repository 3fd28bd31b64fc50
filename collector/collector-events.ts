import type { EventEmitter } from 'node:events';
import type { NodeInventory } from '../shared/model/inventory.js';
import type { RepairOutcome } from '../shared/model/repair.js';
import type { CheckResult } from '../shared/model/result.js';
import type { AgentStatus } from '../shared/model/step.js';
import type { Subject } from '../shared/model/subject.js';
import type { JudgedWave } from '../shared/waves/judge-wave.js';
import type { WaveRecord } from '../shared/waves/wave-record.js';
import type { WaveState } from '../shared/waves/wave-state.js';
import type { StoredEvent } from './store/event-store.js';
import type { StoredBlock } from './store/samples/stored-block.js';
import type { FencedBy } from './store/succession-store.js';

/**
 * What has just happened. Listeners run while the inbox is filed, so they only steer running waves, or wake a
 * consumer that then follows the store by its own cursor. Nothing that must be stored depends on a listener,
 * since a crash can fall between a commit and its event. A node's events come once, in the order that it sent them.
 */
export type CollectorEvents = EventEmitter<{
  presence: [nodeId: string, isConnected: boolean];
  /** On each connection, and when it changes. */
  inventory: [nodeId: string, inventory: NodeInventory];
  status: [nodeId: string, status: AgentStatus];
  result: [result: CheckResult];
  events: [nodeId: string, events: StoredEvent[]];
  /** `waitedMs` is about the longest that the block can have waited for the main thread. */
  block: [nodeId: string, block: StoredBlock, waitedMs: number];
  /** A person has recorded what they did to a part. */
  repaired: [nodeIds: string[], subject: Subject, outcome: RepairOutcome];
  /** The scheduler's jobs were read, or could not be. */
  jobs: [];
  'token-revoked': [];
  /** The site's other collectors have been asked for their epochs for the first time, or this one has been fenced. */
  epochs: [fencedBy: FencedBy | undefined];
  /** A wave was queued, started, moved on or ended. */
  wave: [wave: WaveRecord];
  /** One more of its verdicts is being stored. */
  verdict: [wave: WaveRecord];
  /** Every verdict is stored. */
  concluded: [wave: WaveRecord, result: { state: WaveState; judged: JudgedWave }];
}>;
