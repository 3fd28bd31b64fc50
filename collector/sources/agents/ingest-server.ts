import { AirworthyError, messageOf } from '../../../shared/errors.js';
import { systemClock } from '../../../shared/time/clock.js';
import { PeriodicJobs } from '../../../shared/time/periodic-jobs.js';
import { DAY_MS } from '../../../shared/units.js';
import { formatJoinToken } from '../../../shared/wire/join-token.js';
import type { JoinRequest, JoinResponse, RenewRequest, RenewResponse } from '../../../shared/wire/messages.js';
import { Admission, type Peer, type ShownCertificate } from '../../access/admission.js';
import type { Authority } from '../../access/authority.js';
import { Fence } from '../../access/fence.js';
import { Rotation } from '../../access/rotation.js';
import { inTurns } from '../../in-turns.js';
import type { Token } from '../../store/access-stores.js';
import type { IncomingBlock } from '../../store/samples/open-segment.js';
import { REVOKED, type Source, type Wanted } from '../source.js';
import type { ServerKeys } from './agent-port.js';
import { Filing } from './filing.js';
import { Intake } from './intake.js';
import type { BlockCounts, News, ReceiverState } from './news.js';
import { type QuotaSettings, quotaSettings } from './quota.js';
import type { MainSide } from './receiver.js';
import { ReceiverHost } from './receiver-host.js';
import { Sessions, type SessionsOptions } from './sessions.js';

export interface IngestOptions
  extends Pick<SessionsOptions, 'stores' | 'events' | 'clock' | 'logger' | 'standbys' | 'mayAssign'> {
  authority: Authority;
  /** As the stores were opened. */
  durable: boolean;
  /** Whether the receiver gets a thread of its own, which a simulated clock cannot reach. */
  threaded?: boolean;
  quota?: QuotaSettings;
  largestSegmentBytes?: number;
  certificateLifetimeMs?: number;
  probeDeadlineMs?: number;
  idleDeadlineMs?: number;
}

export interface JoinTokenRequest {
  /** HOST:PORT as nodes reach it; where it listens, if absent. */
  address?: string;
  name?: string;
  /** `Infinity` for one that never expires. */
  lifetimeMs?: number;
}

const CERTIFICATE_LIFETIME_MS = 365 * DAY_MS;
const UPKEEP_PERIOD_MS = 600_000;
/** Longer than other work's turns, since a fault that arrives meanwhile waits until all earlier news is taken. */
const FILING_TURN_MS = 25;

/**
 * Ingest as the rest of the collector sees it: joins nodes, files what the receiver has acknowledged, and tells each
 * node what is wanted of it.
 */
export class IngestServer implements Source {
  /** HOST:PORT, once it listens. */
  address = '';
  private readonly receiver = new ReceiverHost();
  private readonly intake: Intake;
  private readonly filing: Filing;
  private received: Pick<ReceiverState, 'counts' | 'writeFailure'> = {
    counts: { blocks: 0, samples: 0, repeats: 0, refused: 0 },
  };
  readonly admission: Admission;
  readonly rotation: Rotation;
  private readonly fence: Fence;
  private readonly sessions: Sessions;
  private readonly certificateLifetimeMs: number;
  private readonly jobs: PeriodicJobs;

  constructor(private readonly options: IngestOptions) {
    const { certificateLifetimeMs = CERTIFICATE_LIFETIME_MS, probeDeadlineMs = 10_000 } = options;
    this.certificateLifetimeMs = certificateLifetimeMs;
    // Certificates expire in real time.
    this.jobs = new PeriodicJobs(systemClock, options.logger);
    const isAlive = (nodeId: string): Promise<boolean> => this.sessions.isAlive(nodeId);
    this.admission = new Admission({ ...options, certificateLifetimeMs, isAlive });
    this.fence = new Fence({ ...options, onFenced: (reason) => this.sessions.closeAll(reason) });
    this.intake = new Intake({ ...options, waveOf: (nodeId) => this.sessions.waveOf(nodeId) });
    const { admission, fence, intake, receiver } = this;
    this.sessions = new Sessions({ ...options, admission, fence, intake, receiver, probeDeadlineMs });
    this.filing = new Filing({ ...options, intake, sessions: this.sessions });
    this.rotation = new Rotation({ ...options, isConnected: (nodeId) => this.isConnected(nodeId) });
    options.authority.on('change', () => this.followAuthority());
  }

  /** Port 0 takes any free one. */
  async listen({ host, port }: { host: string; port: number }): Promise<void> {
    const { stores, clock, durable, threaded = false, largestSegmentBytes } = this.options;
    const { quota = quotaSettings.parse({}), idleDeadlineMs = 60_000 } = this.options;
    const settings = {
      durable,
      quota,
      largestSegmentBytes,
      idleDeadlineMs,
      dataDir: stores.samples.options.dataDir,
      databasePath: stores.database.name,
      filedThroughId: this.filing.filedThroughId,
      segment: stores.samples.segments.openNumber,
    };
    await this.receiver.start(settings, this.mainSide(), threaded ? undefined : clock);
    this.address = await this.receiver.ask('listen', host, port, this.serverKeys());
    const periodMs = Math.min(UPKEEP_PERIOD_MS, this.certificateLifetimeMs / 10);
    this.jobs.every('renew certificates', periodMs, () => this.keepUp());
    this.fence.start();
  }

  /** Commits what has arrived, and disconnects every node. */
  async close(): Promise<void> {
    const release = this.options.clock.hold();
    this.jobs.stop();
    this.fence.stop();
    try {
      await this.receiver.stop();
    } finally {
      this.filing.close();
      release();
    }
  }

  /** Stores blocks that came from another source than agents. Each new one has been announced when this returns. */
  append(blocks: IncomingBlock[]): Promise<void> {
    return this.receiver.ask('append', blocks).finally(this.options.clock.hold());
  }

  /** Closes the open file of samples, where that is due. */
  tidy(): Promise<void> {
    return this.receiver.ask('tidy');
  }

  /** Rejects where the receiver's thread is stuck, as on a disk that hangs. */
  ping(): Promise<void> {
    return this.receiver.ping();
  }

  /** Replaces what is wanted of a node. It is sent now, and again whenever the node connects. */
  assign(nodeId: string, assignment: Wanted): void {
    this.sessions.assign(nodeId, assignment);
  }

  isConnected(nodeId: string): boolean {
    return this.sessions.byNode.has(nodeId);
  }

  lastHeardMs(nodeId: string): number | undefined {
    return this.options.stores.nodes.get(nodeId)?.lastSeenMs;
  }

  whyUnheard(nodeId: string): string {
    return this.options.stores.nodes.get(nodeId)?.revoked ? REVOKED : 'Its agent is not connected.';
  }

  /** `writeFailure` says why the store takes no writes, while it does not. */
  stats(): BlockCounts & { records: number; connected: number; writeFailure?: string } {
    const [{ counts, writeFailure }, filed] = [this.received, this.intake.counts];
    return {
      ...counts,
      records: filed.records,
      repeats: counts.repeats + filed.repeats,
      refused: counts.refused + filed.refused,
      connected: this.sessions.byNode.size,
      writeFailure: writeFailure ?? this.filing.failure,
    };
  }

  /** `token` is what a node is given. Any number of nodes may use it until it expires, by default after a day. */
  makeJoinToken(request: JoinTokenRequest = {}): Token & { token: string } {
    const { address = this.address, name = 'join', lifetimeMs = DAY_MS } = request;
    const { stores, authority } = this.options;
    const limited = Number.isFinite(lifetimeMs) ? lifetimeMs : undefined;
    const { secret, ...made } = stores.tokens.create({ role: 'join', name, lifetimeMs: limited });
    return { ...made, token: formatJoinToken({ address, secret, pin: authority.current.pin }) };
  }

  /** Refuses all of the node's certificates, and disconnects it. It stays out until an operator admits it. */
  revokeNode(nodeId: string): void {
    this.admission.revoke(nodeId);
    const caller = this.sessions.byNode.get(nodeId);
    if (caller) this.sessions.close(caller, new AirworthyError('forbidden', 'its certificate was revoked'));
  }

  private mainSide(): MainSide {
    return {
      join: (from, request) => this.answer(from, () => this.join(from, request)),
      renew: (from, request, certificate) => this.answer(from, () => this.renew(request, certificate)),
      compareEpochs: (from, request) => this.fence.answer(request, from),
      open: (from, sessionId, certificate) => this.answer(from, () => this.open(sessionId, certificate)),
      take: (news) => this.take(news),
    };
  }

  private async take(news: News): Promise<number> {
    const { clock, threaded } = this.options;
    this.received = { counts: news.counts, writeFailure: news.writeFailure };
    // Within one thread all is taken at once, so that an agent's acknowledgement never arrives ahead of its effects.
    await inTurns(clock, this.filing.take(news), { turnMs: threaded ? FILING_TURN_MS : Number.POSITIVE_INFINITY });
    return this.filing.filedThroughId;
  }

  private serverKeys(): ServerKeys[] {
    return this.options.authority.active.map(({ authorityKey, ...keys }) => keys);
  }

  private async join(from: string, request: JoinRequest): Promise<JoinResponse> {
    const { token, ...response } = await this.admission.join(request);
    const fields = { nodeId: response.nodeId, name: request.inventory.name, tokenId: token.id };
    this.options.logger.info({ ...fields, from }, 'a node joined');
    return response;
  }

  private async renew(request: RenewRequest, certificate: ShownCertificate | undefined): Promise<RenewResponse> {
    const peer = this.admission.authenticate(certificate);
    const issued = await this.admission.renew(peer, request);
    // If the agent fails to keep it, it is asked again while its old one is still good. One that is to move to a new
    // CA is asked at each upkeep, until it connects with that CA's certificate.
    const session = this.sessions.byNode.get(peer.nodeId);
    const isMoving = request.followsAuthority && session?.peer.authorityPin !== this.options.authority.current.pin;
    if (session && !isMoving) session.peer.renewAtMs = Date.now() + this.certificateLifetimeMs / 4;
    this.options.logger.debug({ nodeId: peer.nodeId }, 'renewed a certificate');
    return issued;
  }

  private open(sessionId: number, certificate: ShownCertificate | undefined): string {
    const peer = this.admission.authenticate(certificate);
    this.noteAuthority(peer);
    this.sessions.open(sessionId, peer);
    return peer.nodeId;
  }

  /** A store that takes no writes must not keep nodes from connecting. */
  private noteAuthority({ nodeId, authorityPin }: Peer): void {
    const { authority, stores, logger } = this.options;
    try {
      if (authority.hasRotated) stores.nodeAuthorities.save(nodeId, authorityPin);
    } catch (error) {
      logger.warn({ nodeId, reason: messageOf(error) }, 'could not save which CA a node uses');
    }
  }

  /** After a rotation, agents are asked to renew. After a retirement, those that did not are disconnected. */
  private followAuthority(): void {
    const { authority } = this.options;
    this.receiver.tell('showKeys', this.serverKeys());
    for (const session of this.sessions.byNode.values()) {
      const { peer } = session;
      if (!authority.isActive(peer.authorityPin))
        this.sessions.close(session, new AirworthyError('forbidden', 'its CA was retired'));
      else if (peer.authorityPin !== authority.current.pin) peer.renewAtMs = 0;
    }
    this.keepUp();
  }

  private async answer<Answer>(from: string, work: () => Answer | Promise<Answer>): Promise<Answer> {
    // The fence has been logged once, and a whole fleet may keep trying.
    this.fence.refuseIfFenced();
    try {
      return await work();
    } catch (error) {
      if (error instanceof AirworthyError) this.options.logger.warn({ from, reason: error.message }, 'refused a node');
      else this.options.logger.error({ from, err: error }, "a node's call failed");
      throw error;
    }
  }

  private keepUp(): void {
    for (const session of this.sessions.byNode.values()) {
      if (session.peer.renewAtMs <= Date.now()) this.sessions.send(session, { receipts: [], renew: true });
    }
    try {
      this.options.stores.nodes.saveLastSeen();
    } catch (error) {
      this.options.logger.warn({ reason: messageOf(error) }, 'could not save when nodes were last seen');
    }
  }
}
