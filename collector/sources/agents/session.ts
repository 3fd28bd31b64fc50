import type { ServerDuplexStream } from '@grpc/grpc-js';
import { AirworthyError } from '../../../shared/errors.js';
import type { Assignment } from '../../../shared/model/step.js';
import type { Cancel, Clock } from '../../../shared/time/clock.js';
import { toGrpcStatus } from '../../../shared/wire/contract.js';
import type { ConnectRequest, ConnectResponse, Receipt } from '../../../shared/wire/messages.js';

export type ConnectCall = ServerDuplexStream<ConnectRequest, ConnectResponse>;

const ANSWER_DEADLINE_MS = 60_000;
/** More than an agent has in flight. One that sends more waits for the next commit, so it cannot crowd others out. */
const MAX_QUEUED = 80;
const MAX_QUEUED_BYTES = 4 * 2 ** 20;
/** What an agent may have in the inbox while the main thread is behind. Past that, it keeps the rest in its spool. */
const MAX_UNFILED = 1024;
const MAX_UNFILED_BYTES = 16 * 2 ** 20;

/** One agent's stream. It holds the clock from when it sends an assignment until the agent has handled it. */
export class Session {
  isClosed = false;
  state: 'new' | 'greeted' | 'accepted' = 'new';
  /** From its hello, until that is accepted. */
  acknowledged?: Receipt[];
  /** Messages that wait for the next commit. */
  queued = 0;
  private revision = 0;
  private unanswered?: { release: Cancel; deadline: NodeJS.Timeout };
  private readonly answerWaiters = new Set<(isAlive: boolean) => void>();

  private queuedBytes = 0;
  private unfiled = { count: 0, bytes: 0, lastId: 0 };
  private isBlocked = false;

  constructor(
    readonly id: number,
    readonly nodeId: string,
    private readonly call: ConnectCall,
    private readonly clock: Clock,
    private readonly onClosed: (reason: unknown) => void,
  ) {
    call.on('cancelled', () => this.close());
  }

  send(response: ConnectResponse): void {
    if (this.isClosed || this.call.write(response) || this.isBlocked) return;
    // An agent that does not read is not read from, so that its answers cannot pile up here.
    this.isBlocked = true;
    this.regulate();
    this.call.once('drain', () => {
      this.isBlocked = false;
      this.regulate();
    });
  }

  /** Sends something that the agent must answer. Without an assignment it is only a question. */
  ask(assignment?: Assignment): void {
    if (this.isClosed) return;
    const giveUp = (): void => this.close(new AirworthyError('timed-out', 'the agent stopped answering'));
    this.unanswered ??= { release: this.clock.hold(), deadline: setTimeout(giveUp, ANSWER_DEADLINE_MS) };
    this.send({ revision: ++this.revision, assignment, receipts: [] });
  }

  noteAnswer(handledRevision: number): void {
    for (const resolve of this.answerWaiters) resolve(true);
    if (handledRevision === this.revision) this.stopWaiting();
    else this.unanswered?.deadline.refresh();
  }

  /** Tells a running agent from the half-open connection of one that is gone, and closes the latter. */
  async isAlive(deadlineMs: number): Promise<boolean> {
    if (this.isClosed) return false;
    const giveUp = (): void => this.close(new AirworthyError('timed-out', 'another agent took over from a silent one'));
    const deadline = setTimeout(giveUp, deadlineMs);
    const answered = new Promise<boolean>((resolve) => this.answerWaiters.add(resolve));
    this.ask();
    const isAlive = await answered;
    clearTimeout(deadline);
    this.answerWaiters.clear();
    return isAlive;
  }

  noteQueued(bytes: number): void {
    this.queuedBytes += bytes;
    this.queued++;
    this.regulate();
  }

  noteCommitted(): void {
    this.queued = 0;
    this.queuedBytes = 0;
    this.regulate();
  }

  /** For an entry of the inbox. `id` is its own or a later one. */
  noteUnfiled(bytes: number, id: number): void {
    this.unfiled = { count: this.unfiled.count + 1, bytes: this.unfiled.bytes + bytes, lastId: id };
  }

  /** Gives whether all of its entries are filed. One that never lets the main thread catch up pauses until it has. */
  noteFiled(throughId: number): boolean {
    if (throughId < this.unfiled.lastId) return false;
    this.unfiled = { count: 0, bytes: 0, lastId: 0 };
    this.regulate();
    return true;
  }

  /** The agent is told the reason, if there is one. */
  close(reason?: unknown): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.onClosed(reason);
    if (reason) this.call.emit('error', toGrpcStatus(reason));
    else this.call.end();
    for (const resolve of this.answerWaiters) resolve(false);
    this.stopWaiting();
  }

  private regulate(): void {
    const { queued, queuedBytes, unfiled, isBlocked, call } = this;
    const isCommitFull = queued >= MAX_QUEUED || queuedBytes >= MAX_QUEUED_BYTES;
    if (isBlocked || isCommitFull || unfiled.count >= MAX_UNFILED || unfiled.bytes >= MAX_UNFILED_BYTES) call.pause();
    else if (call.isPaused()) call.resume();
  }

  private stopWaiting(): void {
    clearTimeout(this.unanswered?.deadline);
    this.unanswered?.release();
    this.unanswered = undefined;
  }
}
