import { formatDuration } from '../../shared/format.js';
import { findingKey } from '../../shared/model/finding.js';
import type { Policy } from '../../shared/model/rule.js';
import { nodeSubject } from '../../shared/model/subject.js';
import { changeFinding } from '../../shared/rules/context.js';
import type { Clock } from '../../shared/time/clock.js';
import { MINUTE_MS } from '../../shared/units.js';
import type { Fleet } from '../fleet.js';
import type { StoredBlock } from '../store/samples/stored-block.js';
import type { Store } from '../store/store.js';
import type { FindingTracker } from './finding-tracker.js';

const CLOCK_OFF = { check: 'observability.telemetry', rule: 'clock' };
/** A smaller difference may be the time that a block took to arrive. */
const MIN_OFFSET_MS = 2 * MINUTE_MS;
const TOLERANCE_MS = 10_000;
const STEADY_MS = 3 * TOLERANCE_MS;

interface Dependencies {
  store: Pick<Store, 'clockOffsets'>;
  fleet: Fleet;
  tracker: FindingTracker;
  policy: Policy;
  clock: Clock;
}

/** A stretch of live blocks whose ends all differed from their arrival by about `offsetMs`. */
interface Stretch {
  offsetMs: number;
  /** By the collector's clock: its first sample, and the arrival of its first and last blocks. */
  fromMs: number;
  firstAtMs: number;
  lastAtMs: number;
}

/** Notices a node whose clock is off. Blocks that waited arrive in a burst, so only a steady difference counts. */
export class ClockWatch {
  private readonly stretches = new Map<string, Stretch>();

  constructor(private readonly uses: Dependencies) {}

  noteBlock(nodeId: string, { header: { startMs, endMs }, backlog }: StoredBlock, waitedMs: number): void {
    // When the collector itself is behind, every node's clock would seem to be.
    if (backlog || waitedMs > TOLERANCE_MS) return;
    const nowMs = this.uses.clock.nowMs();
    const offsetMs = Math.round(endMs - nowMs);
    const stretch = this.stretches.get(nodeId);
    if (stretch && Math.abs(offsetMs - stretch.offsetMs) <= TOLERANCE_MS) stretch.lastAtMs = nowMs;
    else this.stretches.set(nodeId, { offsetMs, fromMs: startMs - offsetMs, firstAtMs: nowMs, lastAtMs: nowMs });
  }

  /** Inside a commit. */
  sweep(): void {
    const { store, fleet, tracker, policy } = this.uses;
    for (const [nodeId, { offsetMs, fromMs, firstAtMs, lastAtMs }] of this.stretches) {
      if (lastAtMs - firstAtMs < STEADY_MS) continue;
      const isOff = Math.abs(offsetMs) >= MIN_OFFSET_MS;
      const storedMs = store.clockOffsets.presentOf(nodeId);
      if (!isOff && storedMs === 0) continue;
      if (!isOff || Math.abs(offsetMs - storedMs) > TOLERANCE_MS)
        store.clockOffsets.add(nodeId, fromMs, isOff ? offsetMs : 0);

      const subject = nodeSubject(nodeId);
      const key = findingKey({ ...CLOCK_OFF, subject });
      const known = tracker.active(key);
      if (known && !isOff) tracker.resolve([known], 'cleared', 'its clock is right again.');
      if (!isOff || !fleet.isConnected(nodeId)) continue;
      const by = `${formatDuration(Math.abs(offsetMs) / 1000)} ${offsetMs > 0 ? 'ahead of' : 'behind'}`;
      const message = `${fleet.nameOf(nodeId)}: its clock is ${by} the collector's.`;
      const finding = changeFinding(policy, CLOCK_OFF, { kind: 'event', subject, message });
      if (finding)
        tracker.report({ ...finding, key, source: 'watch', nodeIds: [nodeId], simulated: fleet.isSimulated(nodeId) });
    }
  }
}
