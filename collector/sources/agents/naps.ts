const NAP_MS = 25;
const QUIET_MS = 250;

/**
 * Waking for each block costs more CPU time than handling it, since the processor's caches have gone cold meanwhile.
 * So while only live blocks arrive, which wait for their commit anyway, the thread sleeps and then reads several.
 */
export class Naps {
  private readonly neverSet = new Int32Array(new SharedArrayBuffer(4));
  private awakeUntilMs = 0;
  private isPlanned = false;

  /** For anything that someone waits for, which seldom comes alone. */
  stayAwake(): void {
    this.awakeUntilMs = performance.now() + QUIET_MS;
  }

  /** Sleeps once all that has arrived is read, but not past a commit that is due. */
  plan(dueMs: () => number | undefined): void {
    if (this.isPlanned) return;
    this.isPlanned = true;
    setImmediate(() => {
      this.isPlanned = false;
      const nowMs = performance.now();
      const napMs = Math.min(NAP_MS, (dueMs() ?? 0) - nowMs);
      if (napMs > 0 && nowMs >= this.awakeUntilMs) Atomics.wait(this.neverSet, 0, 0, napMs);
    });
  }
}
