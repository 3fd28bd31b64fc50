import type { Logger } from '../../../shared/logger.js';
import type { NodeInventory } from '../../../shared/model/inventory.js';
import type { AgentStatus } from '../../../shared/model/step.js';
import type { Hello } from '../../../shared/wire/messages.js';
import type { SegmentsProgress } from '../../store/samples/segment-writer.js';

/** What a stream has said or done that is not stored. */
export type Note =
  | { kind: 'hello'; hello: Hello; revision?: number }
  | { kind: 'inventory'; inventory: NodeInventory }
  | { kind: 'status'; status: AgentStatus }
  | { kind: 'closed' };

/** `afterId` is the last entry of the inbox that came before it. */
export type PlacedNote = Note & { sessionId: number; afterId: number };

export interface BlockCounts {
  blocks: number;
  samples: number;
  repeats: number;
  refused: number;
}

export interface ReceiverState {
  inboxId: number;
  segments: SegmentsProgress;
  /** Since it started. */
  counts: BlockCounts;
  /** Why the latest commit failed. */
  writeFailure?: string;
}

/** All that the receiver has to tell since it last did. What it has stored stays on the disk, where it is read. */
export interface News extends ReceiverState {
  notes: PlacedNote[];
  heardNodeIds: Set<string>;
  /** When the first of those nodes was heard, by `threadsNowMs`. */
  firstHeardMs?: number;
  logs: [level: keyof Logger, fields: object, message: string][];
}

interface NewsOptions {
  state(): ReceiverState;
  /** Gives whether the main thread has filed it all. */
  send(news: News): Promise<boolean>;
  /** Whether news of blocks alone may wait for more. */
  lingers: boolean;
}

/** Judging many blocks at once takes much less CPU time than judging each as it comes. */
const BLOCKS_LINGER_MS = 1000;
const RETRY_MS = 1000;
const MAX_LOGS = 1000;

/** Real time that never jumps, and that is the same in every thread. */
export function threadsNowMs(): number {
  return Number(process.hrtime.bigint()) / 1e6;
}

/**
 * Gathers news, and sends it once the last has been taken. It stays small however long the main thread stalls, since a
 * stream's status or inventory replaces its last.
 */
export class NewsQueue {
  readonly logger: Logger;
  private notes = new Map<string, PlacedNote>();
  private heardNodeIds = new Set<string>();
  private firstHeardMs?: number;
  private logs: News['logs'] = [];
  private droppedLogs = 0;
  private timer?: NodeJS.Timeout;
  private next?: Promise<void>;
  private last = Promise.resolve();
  private isStopped = false;

  constructor(private readonly options: NewsOptions) {
    const at = (level: keyof Logger) => (fields: object, message: string) => {
      if (this.logs.length < MAX_LOGS) this.logs.push([level, fields, message]);
      else this.droppedLogs++;
      void this.send();
    };
    this.logger = { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
  }

  add(sessionId: number, note: Note): void {
    const key = `${sessionId} ${note.kind}`;
    // A status must stay behind the records before it. An inventory keeps its place, ahead of those that it explains.
    if (note.kind === 'status') this.notes.delete(key);
    const afterId = this.notes.get(key)?.afterId ?? this.options.state().inboxId;
    this.notes.set(key, { sessionId, afterId, ...note });
    void this.send();
  }

  noteHeard(nodeId: string): void {
    this.heardNodeIds.add(nodeId);
    this.firstHeardMs ??= threadsNowMs();
  }

  sendSoon(): void {
    if (this.options.lingers) this.sendAfter(BLOCKS_LINGER_MS);
    else void this.send();
  }

  /** Settles once the main thread has taken all that has happened so far. */
  send(): Promise<void> {
    if (this.isStopped) return this.last;
    this.next ??= this.last.then(async () => {
      this.next = undefined;
      if (!(await this.options.send(this.take()))) this.sendAfter(RETRY_MS);
    });
    this.last = this.next;
    return this.next;
  }

  async stop(): Promise<void> {
    const taken = this.send();
    this.isStopped = true;
    await taken;
  }

  private sendAfter(delayMs: number): void {
    this.timer ??= setTimeout(() => this.send(), delayMs).unref();
  }

  private take(): News {
    const { notes, heardNodeIds, firstHeardMs, logs, droppedLogs } = this;
    clearTimeout(this.timer);
    this.timer = undefined;
    this.firstHeardMs = undefined;
    [this.notes, this.heardNodeIds, this.logs, this.droppedLogs] = [new Map(), new Set(), [], 0];
    if (droppedLogs > 0) logs.push(['warn', { count: droppedLogs }, 'left out lines that came too fast to log']);
    return { ...this.options.state(), notes: [...notes.values()], heardNodeIds, firstHeardMs, logs };
  }
}
