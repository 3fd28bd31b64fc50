import type { PeerCertificate } from 'node:tls';
import { Server, type ServerUnaryCall, type ServiceDefinition, type sendUnaryData } from '@grpc/grpc-js';
import { AirworthyError, type ErrorCode, messageOf } from '../../../shared/errors.js';
import { type Clock, systemClock, withTimeout } from '../../../shared/time/clock.js';
import { channelOptions, collectorService, toGrpcStatus } from '../../../shared/wire/contract.js';
import type {
  ConnectRequest,
  ConnectResponse,
  EpochComparison,
  JoinRequest,
  JoinResponse,
  RenewRequest,
  RenewResponse,
} from '../../../shared/wire/messages.js';
import type { ShownCertificate } from '../../access/admission.js';
import { ANY_VERSION, type Database, openForReading } from '../../store/database.js';
import { DictionaryStore } from '../../store/dictionary-store.js';
import { InboxWriter } from '../../store/inbox.js';
import type { IncomingBlock } from '../../store/samples/open-segment.js';
import { SegmentWriter } from '../../store/samples/segment-writer.js';
import type { Wanted } from '../source.js';
import { AgentPort, type ServerKeys } from './agent-port.js';
import { BlockIntake } from './block-intake.js';
import { GroupCommit } from './group-commit.js';
import type { Link } from './link.js';
import type { Naps } from './naps.js';
import { type News, NewsQueue, type ReceiverState } from './news.js';
import { type QuotaSettings, Quotas } from './quota.js';
import { type ConnectCall, Session } from './session.js';

export interface ReceiverOptions {
  dataDir: string;
  /** Of the main database, which it only reads. */
  databasePath: string;
  durable: boolean;
  quota: QuotaSettings;
  /** The last entry of the inbox that the main database has. */
  filedThroughId: number;
  segment: number;
  largestSegmentBytes?: number;
  /** How long a connection may take over its handshake or its hello, or stay without a call. */
  idleDeadlineMs: number;
}

/** What the receiver leaves to the main thread. `from` is the caller's address. */
export interface MainSide {
  join(from: string, request: JoinRequest): Promise<JoinResponse>;
  renew(from: string, request: RenewRequest, certificate: ShownCertificate | undefined): Promise<RenewResponse>;
  compareEpochs(from: string, request: EpochComparison): EpochComparison;
  /** Lets a stream open, and gives its node's id. The stream then ends with a `closed` note. */
  open(from: string, sessionId: number, certificate: ShownCertificate | undefined): Promise<string>;
  /** Gives the last entry of the inbox that has been filed. */
  take(news: News): Promise<number>;
}

/** The part of any call that matters here. */
type Call = Pick<ServerUnaryCall<unknown, unknown>, 'getPeer' | 'getAuthContext' | 'cancelled'> & {
  once(event: 'cancelled', listener: () => void): unknown;
};

const CLOSE_DEADLINE_MS = 2000;
/** More wait here, where one whose caller has given up is forgotten. */
const MAX_CALLS_ON_MAIN = 256;
const DELETED_WHEN_IDLE = 1024;

/** grpc-js would hide why a request could not be decoded, so the error goes to the handler in the request's place. */
const service: ServiceDefinition = Object.fromEntries(
  Object.entries(collectorService).map(([name, method]) => {
    const requestDeserialize = (bytes: Buffer): unknown => {
      try {
        return method.requestDeserialize(bytes);
      } catch (error) {
        return error;
      }
    };
    return [name, { ...method, requestDeserialize }];
  }),
);

function certificateOf(call: Call): ShownCertificate | undefined {
  const shown: PeerCertificate | undefined = call.getAuthContext().sslPeerCertificate;
  return shown && { subject: shown.subject, issuer: shown.issuer, valid_to: shown.valid_to };
}

/**
 * The side of ingest that agents talk to: TLS, gRPC, storing and acknowledging. It runs in a thread of its own, and
 * waits for the main thread only to learn who may join or connect. Its public methods are that thread's to call.
 */
export class Receiver {
  private readonly sessions = new Map<number, Session>();
  private lastSessionId = 0;
  private callsOnMain = 0;
  private readonly waitingCalls = new Set<() => void>();
  private readonly news: NewsQueue;
  private readonly database: Database;
  private readonly inbox: InboxWriter;
  private readonly segments: SegmentWriter;
  private readonly intake: BlockIntake;
  private readonly commits: GroupCommit;
  private readonly server: Server;
  private port?: AgentPort;

  constructor(
    private readonly options: ReceiverOptions,
    private readonly main: Link<MainSide>,
    private readonly clock: Clock,
    /** Only for a thread of its own. */
    private readonly naps?: Naps,
  ) {
    const { durable, idleDeadlineMs, largestSegmentBytes = Number.POSITIVE_INFINITY } = options;
    const news = new NewsQueue({ state: () => this.state(), send: (all) => this.sendNews(all), lingers: durable });
    const { logger } = news;
    this.news = news;
    this.database = openForReading(options.databasePath, ANY_VERSION);
    this.database.exec('PRAGMA cache_size = -512');
    this.inbox = new InboxWriter({ ...options, logger }, options.filedThroughId);
    this.segments = new SegmentWriter({ ...options, firstNumber: options.segment, clock, logger });
    this.segments.largestBytes = Math.min(this.segments.largestBytes, largestSegmentBytes);
    const { inbox, segments } = this;
    const [dictionaries, quotas] = [new DictionaryStore(this.database), new Quotas(options.quota, clock)];
    this.intake = new BlockIntake({ segments, inbox, dictionaries, quotas, logger });
    this.commits = new GroupCommit({ intake: this.intake, inbox, news, lingers: durable });
    this.server = new Server({
      ...channelOptions,
      'grpc.max_concurrent_streams': 4,
      'grpc.max_connection_idle_ms': idleDeadlineMs,
    });
    this.server.addService(service, {
      join: this.unary((call: ServerUnaryCall<JoinRequest, JoinResponse>) =>
        main.ask('join', call.getPeer(), call.request),
      ),
      renew: this.unary((call: ServerUnaryCall<RenewRequest, RenewResponse>) =>
        main.ask('renew', call.getPeer(), call.request, certificateOf(call)),
      ),
      compareEpochs: this.unary((call: ServerUnaryCall<EpochComparison, EpochComparison>) =>
        main.ask('compareEpochs', call.getPeer(), call.request),
      ),
      connect: (call: ConnectCall) => this.onMain(call, () => this.open(call)),
    });
  }

  /** Gives HOST:PORT. What a crash left in the inbox is filed first. */
  async listen(host: string, port: number, keys: ServerKeys[]): Promise<string> {
    await this.news.send();
    this.port = new AgentPort(this.server, keys, this.news.logger, this.options.idleDeadlineMs);
    return this.port.listen(host, port);
  }

  showKeys(keys: ServerKeys[]): void {
    this.port?.show(keys);
  }

  /** The main thread has accepted the stream's hello. */
  accept(sessionId: number): void {
    const session = this.sessions.get(sessionId);
    if (!session?.acknowledged) return;
    try {
      if (this.intake.reconcile(session.nodeId, session.acknowledged)) void this.news.send();
      session.acknowledged = undefined;
      session.state = 'accepted';
    } catch (error) {
      this.fail(session, error);
    }
  }

  send(sessionId: number, response: ConnectResponse): void {
    this.sessions.get(sessionId)?.send(response);
  }

  assign(sessionId: number, wanted: Wanted): void {
    this.naps?.stayAwake();
    this.sessions.get(sessionId)?.ask({ collectorNowMs: this.clock.nowMs(), ...wanted });
  }

  async isAlive(sessionId: number, deadlineMs: number): Promise<boolean> {
    return (await this.sessions.get(sessionId)?.isAlive(deadlineMs)) ?? false;
  }

  disconnect(sessionId: number, reason?: { code: ErrorCode; message: string }): void {
    this.sessions.get(sessionId)?.close(reason && new AirworthyError(reason.code, reason.message));
  }

  /** Blocks from another source than agents. It returns once the main thread has followed them. */
  append(blocks: IncomingBlock[]): Promise<void> {
    this.segments.append(blocks);
    return this.news.send();
  }

  /** What commits do in passing, for when none come. */
  async tidy(): Promise<void> {
    this.inbox.deleteFiled(DELETED_WHEN_IDLE);
    this.segments.tidy();
    await this.news.send();
  }

  /** Its answer shows that the thread runs. */
  ping(): void {}

  /** Commits what has arrived, disconnects every node, and has the main thread take the rest. */
  async stop(): Promise<void> {
    this.port?.stopAccepting();
    const shutdown = new Promise((resolve) => this.server.tryShutdown(resolve));
    this.closeSessions();
    await withTimeout(systemClock, CLOSE_DEADLINE_MS, 'an agent', shutdown).catch(() => undefined);
    this.closeSessions();
    this.server.forceShutdown();
    this.port?.dropConnections();
    await this.news.stop();
    this.database.close();
    try {
      this.segments.close();
    } finally {
      this.inbox.close();
    }
  }

  private state(): ReceiverState {
    const { inbox, segments, intake, commits } = this;
    const writeFailure = commits.failures.records ?? commits.failures.samples;
    return { inboxId: inbox.lastId, segments: segments.progress, counts: { ...intake.counts }, writeFailure };
  }

  private async sendNews(news: News): Promise<boolean> {
    this.inbox.filedThroughId = await this.main.ask('take', news);
    this.commits.noteFiled();
    return this.inbox.filedThroughId >= news.inboxId;
  }

  /** Nothing is read from a stream until its certificate has been checked. */
  private async open(call: ConnectCall): Promise<void> {
    const id = ++this.lastSessionId;
    const nodeId = await this.main.ask('open', call.getPeer(), id, certificateOf(call)).catch((error) => {
      call.emit('error', toGrpcStatus(error));
    });
    if (nodeId === undefined) return;
    const giveUp = (): void => this.fail(session, new AirworthyError('timed-out', 'no hello came'));
    const helloDeadline = setTimeout(giveUp, this.options.idleDeadlineMs);
    const session: Session = new Session(id, nodeId, call, this.clock, (reason) => {
      clearTimeout(helloDeadline);
      this.sessions.delete(id);
      this.news.add(id, { kind: 'closed' });
      if (!(reason instanceof AirworthyError) || reason.code === 'cancelled' || reason.code === 'unavailable') return;
      this.news.logger.warn({ nodeId, reason: reason.message }, "ended a node's stream");
    });
    this.sessions.set(id, session);
    if (call.cancelled) return session.close();
    call.on('data', (request: ConnectRequest | Error) => {
      if (session.isClosed) return;
      try {
        if (request instanceof Error) throw request;
        if (session.state === 'accepted') return this.receive(session, request);
        const { hello, revision } = request;
        if (!hello || session.state !== 'new')
          throw new AirworthyError('invalid-input', 'a stream starts with one hello, and waits for its answer');
        clearTimeout(helloDeadline);
        session.state = 'greeted';
        session.acknowledged = hello.acknowledged;
        this.news.add(id, { kind: 'hello', hello, revision });
      } catch (error) {
        this.fail(session, error);
      }
    });
    call.on('end', () => {
      this.commits.flush();
      session.close();
    });
  }

  private receive(session: Session, request: ConnectRequest): void {
    const { item, status, inventory, dictionary, revision, handledRevision } = request;
    this.news.noteHeard(session.nodeId);
    if (item?.lane === 'samples' && !item.backlog) this.naps?.plan(() => this.commits.dueMs);
    else this.naps?.stayAwake();
    if (handledRevision) session.noteAnswer(handledRevision);
    if (dictionary && this.intake.isKnown(session.nodeId, dictionary)) return;
    if (inventory) this.news.add(session.id, { kind: 'inventory', inventory });
    // A revision with nothing that this release knows comes from a newer agent, which still needs its answer.
    if (item || dictionary || status || inventory || revision) this.commits.add(session, request);
    else this.news.sendSoon();
  }

  private fail(session: Session, error: unknown): void {
    if (!(error instanceof AirworthyError))
      this.news.logger.error({ nodeId: session.nodeId, err: error }, "a node's stream failed");
    session.close(error);
  }

  private closeSessions(): void {
    this.commits.flush();
    for (const session of this.sessions.values())
      session.close(new AirworthyError('cancelled', 'the collector is stopping'));
  }

  private unary<UnaryCall extends Call & { request: unknown }, Response>(
    ask: (call: UnaryCall) => Promise<Response>,
  ): (call: UnaryCall, answer: sendUnaryData<Response>) => void {
    return (call, answer) => {
      const refuse = (error: unknown): void => answer(toGrpcStatus(error));
      if (!(call.request instanceof Error))
        return this.onMain(call, () => ask(call).then((response) => answer(null, response), refuse));
      this.news.logger.warn({ from: call.getPeer(), reason: messageOf(call.request) }, 'refused a node');
      refuse(call.request);
    };
  }

  private onMain(call: Call, work: () => Promise<void>): void {
    this.naps?.stayAwake();
    const start = (): void => {
      this.waitingCalls.delete(start);
      this.callsOnMain++;
      void work().finally(() => {
        this.callsOnMain--;
        this.waitingCalls.values().next().value?.();
      });
    };
    if (this.callsOnMain < MAX_CALLS_ON_MAIN) start();
    else {
      this.waitingCalls.add(start);
      call.once('cancelled', () => this.waitingCalls.delete(start));
    }
  }
}
