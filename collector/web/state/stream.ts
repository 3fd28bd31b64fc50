// A browser opens six connections to a server, over all its tabs, so six tabs with a stream each could load nothing.
// One tab therefore reads the stream and passes each message on to the others. Any tab may open a stream, and closes it
// on hearing from a newer one. This needs no Web Lock, which a page over plain HTTP does not have.

import type { StreamMessage, Topic } from '../../../shared/api/dashboard-views.js';
import { ApiError, isLocked, openStream } from './session.js';
import { SharedValue } from './shared-value.js';

/** The collector sends a heartbeat every three seconds, but a busy one may be late. */
const SILENCE_MS = 15_000;
/** A tab that crashes or is frozen cannot say that it has stopped reading. */
const TAKE_OVER_MS = 5000;
const RETRY_MS = 2000;

export const connection = new SharedValue<'connecting' | 'live' | 'lost'>('connecting');
/** The collector's time at its last message. A simulated fleet's is not the reader's. */
export const collectorNowMs = new SharedValue(0);
export const changes = new SharedValue<{ topics: Topic[] | 'all' }>({ topics: [] });

interface Relayed {
  /** When its stream was opened. */
  openedAtMs: number;
  nowMs: number;
  topics: Topic[] | 'all';
}

const tabs = new BroadcastChannel('airworthy-stream');
let own: { openedAtMs: number; controller: AbortController } | undefined;
let opening: number | undefined;
let watchdog: number | undefined;

function openAfter(delayMs: number): void {
  clearTimeout(opening);
  opening = window.setTimeout(open, delayMs);
}

function close(): void {
  own?.controller.abort();
  own = undefined;
}

function expectMessage(): void {
  clearTimeout(watchdog);
  watchdog = window.setTimeout(() => {
    if (!isLocked.value) connection.set('lost');
    close();
    expectMessage();
    openAfter(0);
  }, SILENCE_MS);
}

function take({ openedAtMs, nowMs, topics }: Relayed): void {
  if (own && own.openedAtMs < openedAtMs) close();
  expectMessage();
  openAfter(TAKE_OVER_MS);
  const wasLost = connection.value === 'lost';
  collectorNowMs.set(nowMs);
  connection.set('live');
  changes.set({ topics: wasLost ? 'all' : topics });
}

async function read(openedAtMs: number, signal: AbortSignal): Promise<void> {
  // What changed while there was no stream went unannounced.
  let hasGap = connection.value !== 'connecting';
  const { body } = await openStream(signal);
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let pending = '';
  for (let chunk = await reader?.read(); chunk?.value !== undefined; chunk = await reader?.read()) {
    const messages = (pending + chunk.value).split('\n\n');
    pending = messages.pop() ?? '';
    for (const text of messages) {
      const { nowMs, changed }: StreamMessage = JSON.parse(text.slice('data: '.length));
      const relayed: Relayed = { openedAtMs, nowMs, topics: hasGap ? 'all' : changed };
      hasGap = false;
      tabs.postMessage(relayed);
      take(relayed);
    }
  }
}

async function open(): Promise<void> {
  if (own || isLocked.value) return;
  // The random fraction tells apart two tabs that open in the same millisecond.
  const stream = { openedAtMs: Date.now() + Math.random(), controller: new AbortController() };
  own = stream;
  let delayMs = 200;
  try {
    await read(stream.openedAtMs, stream.controller.signal);
  } catch (error) {
    if (own !== stream) return;
    // A refused token is dropped, and the next try goes without it.
    if (!(error instanceof ApiError && error.status === 401)) {
      connection.set('lost');
      delayMs = RETRY_MS;
    }
  }
  if (own !== stream) return;
  own = undefined;
  openAfter(delayMs);
}

export function followStream(): void {
  tabs.onmessage = ({ data }: MessageEvent<Relayed | 'closed'>) => (data === 'closed' ? openAfter(0) : take(data));
  addEventListener('pagehide', () => {
    if (own) tabs.postMessage('closed');
    close();
  });
  isLocked.listen(() => openAfter(0));
  expectMessage();
  void open();
}
