import { setImmediate } from 'node:timers/promises';
import type { Sliced } from '../shared/sliced.js';
import type { Clock } from '../shared/time/clock.js';

export interface TurnOptions {
  /** In real time, since it is the API and the filing of agents' records that must not wait. */
  turnMs?: number;
  /** Runs each turn, as a transaction does. */
  around?<T>(turn: () => T): T;
  signal?: AbortSignal;
}

/** Does long work on the main thread, giving it up every few milliseconds. A simulated clock stands still. */
export async function inTurns<T>(clock: Clock, work: Sliced<T>, options: TurnOptions = {}): Promise<T> {
  const { turnMs = 5, around = (turn) => turn(), signal } = options;
  const turn = (): IteratorResult<unknown, T> => {
    const endsMs = performance.now() + turnMs;
    for (;;) {
      const step = work.next();
      if (step.done || performance.now() >= endsMs) return step;
    }
  };
  const release = clock.hold();
  try {
    for (;;) {
      signal?.throwIfAborted();
      const step = around(turn);
      if (step.done) return step.value;
      await setImmediate();
    }
  } finally {
    release();
  }
}

/** The same for text that is sent as it is made: other work gets to run after each piece. */
export async function* paced<Piece>(pieces: Iterable<Piece>): AsyncGenerator<Piece> {
  for (const piece of pieces) yield await setImmediate(piece);
}
