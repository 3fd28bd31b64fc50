import type { Clock } from '../time/clock.js';

/** Tracks which of a wave's nodes are connected, and which have been silent too long to wait for. */
export class Absences {
  private readonly absentSinceMs = new Map<string, number>();
  private outageEndedAtMs = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly clock: Clock,
    private readonly nodeCount: number,
  ) {}

  set(nodeId: string, isConnected: boolean): void {
    const wasOutage = this.isOutage;
    if (isConnected) this.absentSinceMs.delete(nodeId);
    else if (!this.absentSinceMs.has(nodeId)) this.absentSinceMs.set(nodeId, this.clock.monotonicMs());
    if (wasOutage && !this.isOutage) this.outageEndedAtMs = this.clock.monotonicMs();
  }

  /**
   * How much longer an absent node is waited for; below zero once it is gone. When most nodes are silent
   * at once, the fault is more likely the collector's network, so the wait is longer.
   */
  waitMs(nodeId: string, { absenceMs, outageMs }: { absenceMs: number; outageMs: number }): number | undefined {
    const sinceMs = this.absentSinceMs.get(nodeId);
    if (sinceMs === undefined) return undefined;
    const silentMs = this.clock.monotonicMs() - Math.max(sinceMs, this.outageEndedAtMs);
    return (this.isOutage ? outageMs : absenceMs) - silentMs;
  }

  private get isOutage(): boolean {
    return this.absentSinceMs.size * 2 > this.nodeCount;
  }
}
