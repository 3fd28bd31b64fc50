import { AirworthyError, messageOf } from '../../../shared/errors.js';
import type { Cancel } from '../../../shared/time/clock.js';
import type { ConnectRequest, ConnectResponse, Item, Lane } from '../../../shared/wire/messages.js';
import type { InboxEntry, InboxWriter } from '../../store/inbox.js';
import type { BlockIntake } from './block-intake.js';
import type { NewsQueue } from './news.js';
import type { Session } from './session.js';

export interface GroupCommitOptions {
  intake: BlockIntake;
  inbox: InboxWriter;
  news: NewsQueue;
  /** Whether to wait for more items before a commit. It pays only where commits are flushed to the disk. */
  lingers: boolean;
}

interface Entry {
  session: Session;
  request: ConnectRequest;
}

// In real time: agents hold the injected clock until they are answered.
const RECORD_LINGER_MS = 5;
/** An agent that catches up waits for its answers, whereas a live block is already seconds old. */
const BACKLOG_LINGER_MS = 50;
const LIVE_LINGER_MS = 100;
/** With this many, waiting for more saves little. */
const ENOUGH_BATCH = 64;
const MAX_BATCH = 512;
const MAX_BATCH_BYTES = 8 * 2 ** 20;
/** Backlog blocks in flight over the whole fleet, which is what live data may have to wait behind. */
const FLEET_BACKLOG_WINDOW = 512;
const MAX_BACKLOG_WINDOW = 32;
const CATCHING_UP_MEMORY_MS = 5000;

/** Commits what many agents sent at once, and acknowledges it. */
export class GroupCommit {
  /** Why the latest commit to a lane failed, until one succeeds. */
  readonly failures: Partial<Record<Lane, string>> = {};
  private entries: Entry[] = [];
  private bytes = 0;
  private timer?: { dueMs: number; cancel: Cancel };
  private readonly withUnfiled = new Set<Session>();
  private catchingUp = { sessions: new Set<Session>(), earlierCount: 0, sinceMs: 0 };

  constructor(private readonly options: GroupCommitOptions) {}

  /** When the next commit is, by `performance.now`. */
  get dueMs(): number | undefined {
    return this.timer?.dueMs;
  }

  /** A request without an item waits its turn too, so that it stays behind the records. */
  add(session: Session, request: ConnectRequest): void {
    const bytes = (request.item?.body ?? request.dictionary)?.length ?? 0;
    this.entries.push({ session, request });
    this.bytes += bytes;
    session.noteQueued(bytes);
    if (request.item?.backlog) this.catchingUp.sessions.add(session);
    if (this.entries.length >= MAX_BATCH || this.bytes >= MAX_BATCH_BYTES) this.flush();
    else this.schedule(this.entries.length >= ENOUGH_BATCH ? RECORD_LINGER_MS : lingerOf(session, request));
  }

  flush(): void {
    const { entries } = this;
    this.entries = [];
    this.bytes = 0;
    this.timer?.cancel();
    this.timer = undefined;
    if (entries.length === 0) return;
    const { inbox, news } = this.options;
    const inboxId = inbox.lastId;
    const unrecorded = this.commitRecords(entries);
    const unsampled = this.commitBlocks(entries, unrecorded);
    const backlogWindow = this.backlogWindow();
    const responses = new Map<Session, ConnectResponse>();
    for (const { session, request } of entries) {
      const { item, revision, status } = request;
      // A status is dropped where a record before it could not be stored, or where its stream has ended.
      if ((item?.lane === 'samples' ? unsampled : unrecorded).has(session)) continue;
      if (status && !session.isClosed) news.add(session.id, { kind: 'status', status });
      const response = responses.get(session) ?? { receipts: [] };
      responses.set(session, response);
      if (revision) response.handledRevision = revision;
      if (item) addReceipt(response, item);
      if (item?.backlog) response.backlogWindow = backlogWindow;
    }
    for (const [session, response] of responses) {
      if (response.handledRevision || response.receipts.length > 0) session.send(response);
      session.noteCommitted();
    }
    for (const session of [...unrecorded, ...unsampled]) {
      const cause = this.failures.records ?? this.failures.samples;
      session.close(new AirworthyError('unavailable', `the collector cannot write to its store: ${cause}`));
    }
    if (inbox.lastId > inboxId) void news.send();
    else news.sendSoon();
  }

  /** Reads on from the agents that had to wait for the main thread. */
  noteFiled(): void {
    const { filedThroughId } = this.options.inbox;
    for (const session of this.withUnfiled) if (session.noteFiled(filedThroughId)) this.withUnfiled.delete(session);
  }

  /** With the dictionaries. Gives the sessions whose items could not be stored. */
  private commitRecords(entries: Entry[]): Set<Session> {
    const own = entries.filter(({ request }) => request.item?.lane === 'records' || request.dictionary);
    const failed = this.commit('records', own, () => this.options.intake.takeEntries(own.map(inboxEntryOf)));
    for (const { session, request } of own)
      this.noteUnfiled(session, (request.item?.body ?? request.dictionary)?.length);
    return failed;
  }

  /** A block whose dictionary could not be stored would be refused, so it is left for its agent to send again. */
  private commitBlocks(entries: Entry[], unrecorded: Set<Session>): Set<Session> {
    const { intake, inbox } = this.options;
    const lacking = entries.filter(({ session, request }) => request.dictionary && unrecorded.has(session));
    const left = new Set(lacking.map(({ session }) => session));
    const own = entries.filter(({ session, request }) => request.item?.lane === 'samples' && !left.has(session));
    const blocks = own.map(({ session: { nodeId }, request }) => ({ nodeId, ...(request.item as Item) }));
    const inboxId = inbox.lastId;
    const failed = this.commit('samples', own, () => intake.takeBlocks(blocks));
    // Some were counted as lost, which takes an entry each.
    if (inbox.lastId > inboxId) for (const { session } of own) this.noteUnfiled(session);
    for (const session of left) failed.add(session);
    return failed;
  }

  private noteUnfiled(session: Session, bytes = 0): void {
    session.noteUnfiled(bytes, this.options.inbox.lastId);
    this.withUnfiled.add(session);
  }

  private commit(lane: Lane, entries: Entry[], work: () => void): Set<Session> {
    if (entries.length === 0) return new Set();
    const { logger } = this.options.news;
    try {
      work();
      if (this.failures[lane]) logger.info({ lane }, 'the store takes writes again');
      this.failures[lane] = undefined;
      return new Set();
    } catch (error) {
      const reason = messageOf(error);
      if (!this.failures[lane]) logger.error({ lane, reason }, 'cannot write to the store; agents keep their data');
      this.failures[lane] = reason;
      return new Set(entries.map(({ session }) => session));
    }
  }

  private schedule(lingerMs: number): void {
    const { lingers } = this.options;
    const dueMs = lingers ? performance.now() + lingerMs : 0;
    if (this.timer && this.timer.dueMs <= dueMs) return;
    this.timer?.cancel();
    if (lingers) {
      const timeout = setTimeout(() => this.flush(), lingerMs);
      this.timer = { dueMs, cancel: () => clearTimeout(timeout) };
    } else {
      const immediate = setImmediate(() => this.flush());
      this.timer = { dueMs, cancel: () => clearImmediate(immediate) };
    }
  }

  private backlogWindow(): number {
    const { sessions, earlierCount, sinceMs } = this.catchingUp;
    const nowMs = performance.now();
    if (nowMs - sinceMs > CATCHING_UP_MEMORY_MS)
      this.catchingUp = { sessions: new Set(), earlierCount: sessions.size, sinceMs: nowMs };
    const share = Math.ceil(FLEET_BACKLOG_WINDOW / Math.max(1, sessions.size, earlierCount));
    return Math.min(MAX_BACKLOG_WINDOW, share);
  }
}

function inboxEntryOf({ session: { nodeId }, request: { item, dictionary } }: Entry): InboxEntry {
  if (!item) return { nodeId, kind: 'dictionary', body: dictionary as Uint8Array };
  return { nodeId, kind: 'record', epoch: item.epoch, sequence: item.sequence, body: item.body };
}

function lingerOf(session: Session, { item, dictionary }: ConnectRequest): number {
  // Nobody waits for a dictionary but the block behind it.
  if (dictionary) return LIVE_LINGER_MS;
  if (item?.lane !== 'samples') return RECORD_LINGER_MS;
  return item.backlog || session.queued > 1 ? BACKLOG_LINGER_MS : LIVE_LINGER_MS;
}

function addReceipt({ receipts }: ConnectResponse, { epoch, lane, sequence }: Item): void {
  const previous = receipts.at(-1);
  if (previous?.epoch === epoch && previous.lane === lane && previous.last === sequence - 1) previous.last = sequence;
  else receipts.push({ epoch, lane, first: sequence, last: sequence });
}
