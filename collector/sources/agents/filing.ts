import { messageOf } from '../../../shared/errors.js';
import type { Logger } from '../../../shared/logger.js';
import { atOnce, type Sliced } from '../../../shared/sliced.js';
import type { Clock } from '../../../shared/time/clock.js';
import { InboxReader } from '../../store/inbox.js';
import type { IngestStores } from '../../store/ingest-stores.js';
import { INBOX_CURSOR, type Intake } from './intake.js';
import { type News, type PlacedNote, threadsNowMs } from './news.js';
import type { Sessions } from './sessions.js';

interface FilingOptions {
  stores: IngestStores;
  intake: Intake;
  sessions: Sessions;
  clock: Clock;
  logger: Logger;
}

/** Takes the receiver's news on the main thread: files the inbox, follows the samples, and announces both. */
export class Filing {
  filedThroughId: number;
  /** Why the inbox cannot be filed, while it cannot. */
  failure?: string;
  private inbox?: InboxReader;

  constructor(private readonly options: FilingOptions) {
    this.filedThroughId = options.stores.cursors.get<number>(INBOX_CURSOR) ?? 0;
  }

  *take(news: News): Sliced<void> {
    const { stores, sessions, clock, logger } = this.options;
    for (const [level, fields, message] of news.logs) logger[level](fields, message);
    for (const nodeId of news.heardNodeIds) stores.nodes.touch(nodeId, clock.nowMs());
    this.inbox ??= new InboxReader(stores.samples.options.dataDir);
    const notes = news.notes.toReversed();
    const unfiled = (yield* this.file(this.inbox, news.inboxId, notes))
      ? []
      : this.inbox.sendersAfter(this.filedThroughId);
    if (this.failure) sessions.keepOut(new Set(unfiled.map(({ nodeId }) => nodeId)), this.failure);
    yield* this.passNotes(notes, Number.POSITIVE_INFINITY);
    // A block cannot be read without its dictionary, so those who follow the samples would pass over it.
    if (unfiled.some(({ kind }) => kind === 'dictionary')) return;
    try {
      for (const { nodeId, block } of stores.samples.follow(news.segments)) {
        const waitedMs = threadsNowMs() - (news.firstHeardMs ?? threadsNowMs());
        yield sessions.notify((events) => events.emit('block', nodeId, block, waitedMs));
      }
    } catch (error) {
      logger.error({ err: error }, 'could not read new samples');
    }
  }

  close(): void {
    this.inbox?.close();
  }

  /** Announces each entry after the notes that came before it. Gives whether all could be filed. */
  private *file(inbox: InboxReader, throughId: number, notes: PlacedNote[]): Sliced<boolean> {
    const { intake, sessions, logger } = this.options;
    while (this.filedThroughId < throughId) {
      // A wave takes a node's new inventory only while the store has no result of it, so no later entry is filed first.
      atOnce(this.passNotes(notes, this.filedThroughId + 1));
      const untilId = notes.findLast(({ kind }) => kind === 'inventory')?.afterId ?? throughId;
      let filed: ReturnType<Intake['file']>;
      try {
        filed = intake.file(inbox.read(this.filedThroughId, untilId));
      } catch (error) {
        if (!this.failure) logger.error({ err: error }, 'cannot write to the store; agents keep their data');
        this.failure = messageOf(error);
        return false;
      }
      if (this.failure) logger.info({}, 'the store takes writes again');
      this.failure = undefined;
      this.filedThroughId = filed.at(-1)?.id ?? untilId;
      // With no pause, so that nothing finds a result in the store that a running wave has not been told of.
      for (const { id, notice } of filed) {
        atOnce(this.passNotes(notes, id));
        if (notice) sessions.notify(notice);
      }
      yield;
    }
    return true;
  }

  /** `notes` has the oldest last. */
  private *passNotes(notes: PlacedNote[], beforeId: number): Sliced<void> {
    for (let note = notes.at(-1); note && note.afterId < beforeId; note = notes.at(-1)) {
      notes.pop();
      yield this.options.sessions.take(note);
    }
  }
}
