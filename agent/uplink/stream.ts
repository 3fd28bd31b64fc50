import type { Client, ClientDuplexStream, ServiceError } from '@grpc/grpc-js';
import { readBlockHeader } from '../../shared/codec/block.js';
import { AirworthyError } from '../../shared/errors.js';
import type { NodeInventory } from '../../shared/model/inventory.js';
import type { AgentStatus, Assignment } from '../../shared/model/step.js';
import type { Cancel, Clock } from '../../shared/time/clock.js';
import { collectorService, fromGrpcStatus } from '../../shared/wire/contract.js';
import type { ConnectRequest, ConnectResponse, Hello, Receipt, Welcome } from '../../shared/wire/messages.js';
import type { Spool, SpooledItem } from './spool.js';

type Queue = 'records' | 'live' | 'backlog';

interface InFlight extends Omit<SpooledItem, 'body'> {
  queue: Queue;
  isResent: boolean;
  bytes: number;
}

const MAX_IN_FLIGHT = 16;
const MAX_BYTES_IN_FLIGHT = 2 ** 20;
/** After a short break the blocks go in their order, which is how Prometheus wants them. */
const BLOCKS_SENT_IN_ORDER = 6;

/** Chooses what one stream sends next, and bounds what it has sent without an acknowledgement. */
class SendWindow {
  /** The collector sets it, sharing its time among all agents that have a backlog. */
  backlogLimit = 1;
  /** Whether every record spooled so far has been sent. */
  hasSentAllRecords = false;
  private inFlight: InFlight[] = [];
  private readonly sentThroughId: Record<Queue, number>;
  private backlogEndId: number;
  private readonly sentDictionaries = new Set<string>();

  constructor(
    private readonly spool: Spool,
    private readonly send: (request: ConnectRequest) => void,
    /** The kept records that the collector lacks. Each range shrinks as it is sent. */
    private readonly resend: Receipt[],
  ) {
    const { count, lastId } = spool.totals('samples');
    this.backlogEndId = count > BLOCKS_SENT_IN_ORDER ? lastId - 1 : 0;
    this.sentThroughId = { records: 0, live: this.backlogEndId, backlog: 0 };
  }

  get isEmpty(): boolean {
    return this.inFlight.length === 0;
  }

  sendRecords(): void {
    this.hasSentAllRecords = this.fill('records', MAX_IN_FLIGHT);
  }

  sendBlocks(): void {
    this.fill('live', MAX_IN_FLIGHT);
    if (this.backlogEndId > 0 && this.fill('backlog', this.backlogLimit)) this.backlogEndId = 0;
  }

  acknowledge(receipts: Receipt[]): void {
    const isCovered = ({ epoch, lane, sequence }: InFlight): boolean =>
      receipts.some((it) => it.epoch === epoch && it.lane === lane && it.first <= sequence && sequence <= it.last);
    const covered = this.inFlight.filter(isCovered);
    this.inFlight = this.inFlight.filter((item) => !covered.includes(item));
    const waiting = covered.filter(({ isResent }) => !isResent);
    if (waiting.length > 0) this.spool.acknowledge(waiting);
  }

  private nextResent(): SpooledItem | undefined {
    const [range] = this.resend;
    if (!range) return undefined;
    const item = this.spool.keptRecord(range.epoch, range.first++);
    // The next hello leaves it out, and the collector then counts it as lost.
    if (!item) throw new AirworthyError('corrupt', 'a record that the collector lacks is no longer kept');
    if (range.first > range.last) this.resend.shift();
    return item;
  }

  /** Says whether it reached the end of the queue. */
  private fill(queue: Queue, maxItems: number): boolean {
    const sent = this.inFlight.filter((item) => item.queue === queue);
    let bytes = sent.reduce((total, item) => total + item.bytes, 0);
    for (let count = sent.length; count < maxItems && bytes < MAX_BYTES_IN_FLIGHT; count++) {
      const resent = queue === 'records' ? this.nextResent() : undefined;
      const item = resent ?? this.spool.next(queue === 'records' ? 'records' : 'samples', this.sentThroughId[queue]);
      if (!item || (queue === 'backlog' && item.id > this.backlogEndId)) return true;
      const { id, epoch, lane, sequence, body } = item;
      if (lane === 'samples') this.sendDictionary(readBlockHeader(body).dictionaryHash);
      this.send({ item: { epoch, lane, sequence, body, backlog: queue === 'backlog' } });
      this.inFlight.push({ id, epoch, lane, sequence, queue, isResent: resent !== undefined, bytes: body.length });
      if (!resent) this.sentThroughId[queue] = id;
      bytes += body.length;
    }
    return false;
  }

  private sendDictionary(hash: string): void {
    if (this.sentDictionaries.has(hash)) return;
    // Where damage took it, the collector may still have it; if not, it counts the block as lost.
    const dictionary = this.spool.dictionary(hash);
    if (dictionary) this.send({ dictionary });
    this.sentDictionaries.add(hash);
  }
}

export interface StreamOptions {
  client: Client;
  spool: Spool;
  clock: Clock;
  hello: Hello;
  /** How long to wait for an answer: to the hello, or else to what was sent later. */
  deadlineMs(isHello: boolean): number;
  /** What the agent wants the collector to know now. */
  current(): { inventory?: NodeInventory; status?: AgentStatus };
  /** It may refuse the collector by throwing. Nothing has been sent or followed by then. */
  onAccepted(welcome: Welcome | undefined): void;
  onAssignment(assignment: Assignment): void;
  onRenewalDue(): void;
  /** The spool could not be written. The stream goes on, since sending is what empties it. */
  onSpoolError(error: unknown): void;
  onClosed(reason: unknown): void;
}

/** One connection, from its hello to its end. It holds the clock while anything waits for an acknowledgement. */
export class Stream {
  state: 'greeting' | 'open' | 'ending' | 'closed' = 'greeting';
  /** Whether the collector has committed anything of ours. */
  hasDelivered = false;
  private readonly call: ClientDuplexStream<ConnectRequest, ConnectResponse>;
  private readonly spoolRebuilds: number;
  private window?: SendWindow;
  private resend: Receipt[] = [];
  private revision = 0;
  private handledRevision = 0;
  private readonly sent: ReturnType<StreamOptions['current']>;
  private waiting?: { release: Cancel; deadline: NodeJS.Timeout };

  constructor(private readonly options: StreamOptions) {
    const { path, requestSerialize, responseDeserialize } = collectorService.connect;
    this.spoolRebuilds = options.spool.rebuilds;
    this.sent = { inventory: options.hello.inventory };
    this.call = options.client.makeBidiStreamRequest(path, requestSerialize, responseDeserialize);
    this.call.on('data', (response: ConnectResponse) => this.guarded(() => this.receive(response)));
    this.call.on('error', (error: ServiceError) => this.close(fromGrpcStatus(error)));
    this.call.on('end', () => this.close(new AirworthyError('unavailable', 'the collector ended the stream')));
    this.call.write({ revision: ++this.revision, hello: options.hello });
    this.wait();
  }

  get isIdle(): boolean {
    return this.state === 'open' && !this.waiting;
  }

  /** Sends what there is room for. */
  pump(): void {
    if (this.state !== 'open') return;
    this.guarded(() => {
      const { spool } = this.options;
      this.window ??= new SendWindow(spool, (request) => this.call.write(request), this.resend);
      const { inventory, status } = this.options.current();
      if (inventory !== this.sent.inventory) this.sendChange({ inventory });
      this.window.sendRecords();
      // Behind the records, or the collector could see a step gone before it sees the step's result.
      if (status !== this.sent.status && this.window.hasSentAllRecords) this.sendChange({ status });
      this.window.sendBlocks();
      if (this.writeSpool(() => spool.reportLosses())) this.window.sendRecords();
      if (spool.rebuilds !== this.spoolRebuilds) throw new AirworthyError('corrupt', 'the spool was damaged');
      if (this.window.isEmpty && this.handledRevision === this.revision) this.stopWaiting();
      else this.wait();
    });
  }

  /** Lets the collector answer what was sent, and see the node leave. */
  end(): void {
    this.state = 'ending';
    this.wait();
    this.call.end();
  }

  close(reason: unknown): void {
    if (this.state === 'closed') return;
    this.state = 'closed';
    this.call.cancel();
    this.options.client.close();
    this.options.onClosed(reason);
    this.stopWaiting();
  }

  private sendChange(change: Stream['sent']): void {
    Object.assign(this.sent, change);
    this.call.write({ revision: ++this.revision, ...change });
  }

  private receive(response: ConnectResponse): void {
    const { revision, handledRevision, assignment, receipts, backlogWindow, renew, welcome } = response;
    if (this.state === 'closed') return;
    if (handledRevision || receipts.length > 0) this.waiting?.deadline.refresh();
    if (handledRevision) this.handledRevision = handledRevision;
    if (receipts.length > 0) {
      this.hasDelivered = true;
      this.writeSpool(() => this.window?.acknowledge(receipts));
    }
    if (this.state === 'ending') return;
    if (this.state === 'greeting') {
      this.options.onAccepted(welcome);
      this.resend = welcome?.resend ?? [];
      this.state = 'open';
    }
    if (backlogWindow && this.window) this.window.backlogLimit = backlogWindow;
    if (renew) this.options.onRenewalDue();
    if (assignment) this.options.onAssignment(assignment);
    this.pump();
    if (revision && this.state === 'open') this.call.write({ handledRevision: revision });
  }

  private writeSpool<T>(write: () => T): T | undefined {
    try {
      return write();
    } catch (error) {
      this.options.onSpoolError(error);
      return undefined;
    }
  }

  private guarded(work: () => void): void {
    try {
      work();
    } catch (error) {
      this.close(error);
    }
  }

  private wait(): void {
    if (this.waiting) return;
    const deadlineMs = this.options.deadlineMs(this.state === 'greeting');
    const giveUp = (): void =>
      this.close(new AirworthyError('timed-out', `no acknowledgement for ${deadlineMs / 1000} s`));
    this.waiting = { release: this.options.clock.hold(), deadline: setTimeout(giveUp, deadlineMs) };
  }

  private stopWaiting(): void {
    clearTimeout(this.waiting?.deadline);
    this.waiting?.release();
    this.waiting = undefined;
  }
}
