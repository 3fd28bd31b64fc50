import type { BlockHeader } from '../../shared/codec/block.js';
import { MINUTE_MS } from '../../shared/units.js';
import type { BlockRow } from '../store/samples/segment.js';
import type { BlockPosition } from '../store/samples/segments.js';

/** A stored block, without its samples. */
export interface BlockEntry
  extends BlockPosition,
    Pick<BlockRow, 'nodeId' | 'epoch' | 'sequence' | 'backlog'>,
    Pick<BlockHeader, 'startMs' | 'endMs' | 'periodMs'> {}

interface Hold {
  /** Oldest first. */
  entries: BlockEntry[];
  /** How much time the node's live blocks have covered since it last sent an older one, or reconnected. */
  quietMs: number;
  hasBacklog: boolean;
  /** When a block of the node was last taken, by the caller's clock. */
  takenAtMs: number;
}

/** An agent that catches up sends older blocks many times a second, so after this long it has none. */
const QUIET_MS = 30_000;
/** An agent sends the start of its backlog right behind its newest block. */
const BACKLOG_STARTS_MS = 10_000;
/** For an agent that was cut off while it caught up. Prometheus takes nothing that is over an hour behind. */
const BACKLOG_RESUMES_MS = 15 * MINUTE_MS;

function follows(earlier: BlockEntry | undefined, later: BlockEntry): boolean {
  if (!earlier) return false;
  const isNextInSpool = later.epoch === earlier.epoch && later.sequence === earlier.sequence + 1;
  return isNextInSpool || later.startMs <= earlier.endMs + 1.5 * earlier.periodMs;
}

/**
 * Turns the order of arrival into each node's order of time. After an outage an agent sends its newest block first, and
 * then its backlog, oldest first. So a block that leaves a hole behind it is held until the hole is filled, or until it
 * is plain that nothing will fill it.
 */
export class TimeOrder {
  private readonly lastGiven = new Map<string, BlockEntry>();
  private readonly holds = new Map<string, Hold>();

  get isEmpty(): boolean {
    return this.holds.size === 0;
  }

  /** Gives the blocks that may be sent now, in their order. */
  take(entry: BlockEntry, nowMs: number): BlockEntry[] {
    const { nodeId, backlog, startMs, endMs, periodMs } = entry;
    const hold = this.holds.get(nodeId);
    const newest = hold?.entries.at(-1);
    if (!hold || !newest) {
      if (backlog || follows(this.lastGiven.get(nodeId), entry)) return this.give([entry]);
      this.holds.set(nodeId, { entries: [entry], quietMs: 0, hasBacklog: false, takenAtMs: nowMs });
      return [];
    }
    hold.takenAtMs = nowMs;
    // The end of a backlog comes without its mark where the agent has reconnected meanwhile.
    if (!backlog && startMs >= newest.startMs) {
      hold.quietMs = follows(newest, entry) ? hold.quietMs + endMs - startMs + periodMs : 0;
      hold.entries.push(entry);
      return hold.quietMs >= QUIET_MS ? this.release(nodeId) : [];
    }
    Object.assign(hold, { quietMs: 0, hasBacklog: true });
    const ready = hold.entries.splice(0, hold.entries.findLastIndex((held) => held.startMs < startMs) + 1);
    ready.push(entry);
    while (hold.entries[0] && follows(ready.at(-1), hold.entries[0])) ready.push(...hold.entries.splice(0, 1));
    if (hold.entries.length === 0) this.holds.delete(nodeId);
    return this.give(ready);
  }

  /** Gives what is held of nodes that have fallen silent. Call it only when every stored block has been taken. */
  releaseSilent(nowMs: number): BlockEntry[] {
    return [...this.holds]
      .filter(
        ([, { hasBacklog, takenAtMs }]) => nowMs - takenAtMs >= (hasBacklog ? BACKLOG_RESUMES_MS : BACKLOG_STARTS_MS),
      )
      .flatMap(([nodeId]) => this.release(nodeId));
  }

  /**
   * Holds again a block that was held when the collector stopped. Its agent may have been partway through its backlog.
   */
  resume(entry: BlockEntry, nowMs: number): void {
    const { nodeId } = entry;
    const hold = this.holds.get(nodeId) ?? { entries: [], quietMs: 0, hasBacklog: true, takenAtMs: nowMs };
    this.holds.set(nodeId, hold);
    hold.entries.splice(hold.entries.findLastIndex((held) => held.startMs <= entry.startMs) + 1, 0, entry);
  }

  private release(nodeId: string): BlockEntry[] {
    const entries = this.holds.get(nodeId)?.entries ?? [];
    this.holds.delete(nodeId);
    return this.give(entries);
  }

  private give(entries: BlockEntry[]): BlockEntry[] {
    const last = entries.at(-1);
    if (last) this.lastGiven.set(last.nodeId, last);
    return entries;
  }
}
