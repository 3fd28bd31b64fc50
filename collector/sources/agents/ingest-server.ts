import { Server, type ServerUnaryCall, type ServiceDefinition, type sendUnaryData } from '@grpc/grpc-js';
import { AirworthyError, messageOf } from '../../../shared/errors.js';
import { systemClock, withTimeout } from '../../../shared/time/clock.js';
import { PeriodicJobs } from '../../../shared/time/periodic-jobs.js';
import { DAY_MS } from '../../../shared/units.js';
import { channelOptions, collectorService, toGrpcStatus } from '../../../shared/wire/contract.js';
import { formatJoinToken } from '../../../shared/wire/join-token.js';
import type {
  EpochComparison,
  JoinRequest,
  JoinResponse,
  RenewRequest,
  RenewResponse,
} from '../../../shared/wire/messages.js';
import { Admission, type Peer } from '../../access/admission.js';
import type { Authority } from '../../access/authority.js';
import { Fence } from '../../access/fence.js';
import { Rotation } from '../../access/rotation.js';
import type { Token } from '../../store/access-stores.js';
import { REVOKED, type Source, type Wanted } from '../source.js';
import { AgentPort } from './agent-port.js';
import type { Intake } from './intake.js';
import type { ConnectCall } from './session.js';
import { Sessions, type SessionsOptions } from './sessions.js';

type Deadlines = Pick<SessionsOptions, 'probeDeadlineMs' | 'idleDeadlineMs'>;

export interface IngestOptions
  extends Omit<SessionsOptions, 'admission' | 'fence' | keyof Deadlines>,
    Partial<Deadlines> {
  authority: Authority;
  certificateLifetimeMs?: number;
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
const CLOSE_DEADLINE_MS = 2000;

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

/** The collector's gRPC side: joins nodes, takes what they send, and tells each what is wanted of it. */
export class IngestServer implements Source {
  /** HOST:PORT, once it listens. */
  address = '';
  private readonly server: Server;
  private readonly port: AgentPort;
  readonly admission: Admission;
  readonly rotation: Rotation;
  private readonly fence: Fence;
  private readonly sessions: Sessions;
  private readonly certificateLifetimeMs: number;
  private readonly jobs: PeriodicJobs;

  constructor(private readonly options: IngestOptions) {
    const {
      certificateLifetimeMs = CERTIFICATE_LIFETIME_MS,
      probeDeadlineMs = 10_000,
      idleDeadlineMs = 60_000,
    } = options;
    this.server = new Server({
      ...channelOptions,
      'grpc.max_concurrent_streams': 4,
      'grpc.max_connection_idle_ms': idleDeadlineMs,
    });
    this.certificateLifetimeMs = certificateLifetimeMs;
    // Certificates expire in real time.
    this.jobs = new PeriodicJobs(systemClock, options.logger);
    const isAlive = (nodeId: string): Promise<boolean> => this.sessions.isAlive(nodeId);
    this.admission = new Admission({ ...options, certificateLifetimeMs, isAlive });
    this.fence = new Fence({ ...options, onFenced: (reason) => this.sessions.closeAll(reason) });
    this.sessions = new Sessions({
      ...options,
      admission: this.admission,
      fence: this.fence,
      probeDeadlineMs,
      idleDeadlineMs,
    });
    this.port = new AgentPort(this.server, options.authority, options.logger, idleDeadlineMs);
    this.rotation = new Rotation({ ...options, isConnected: (nodeId) => this.isConnected(nodeId) });
    options.authority.on('change', () => this.followAuthority());
    this.server.addService(service, {
      join: this.unary((call: ServerUnaryCall<JoinRequest, JoinResponse>) => this.join(call)),
      renew: this.unary((call: ServerUnaryCall<RenewRequest, RenewResponse>) => this.renew(call)),
      connect: (call: ConnectCall) => this.connect(call),
      compareEpochs: this.unary(async (call: ServerUnaryCall<EpochComparison, EpochComparison>) =>
        this.fence.answer(call.request, call.getPeer()),
      ),
    });
  }

  /** Port 0 takes any free one. */
  async listen({ host, port }: { host: string; port: number }): Promise<void> {
    this.address = await this.port.listen(host, port);
    const periodMs = Math.min(UPKEEP_PERIOD_MS, this.certificateLifetimeMs / 10);
    this.jobs.every('renew certificates', periodMs, () => this.keepUp());
    this.fence.start();
  }

  /** Commits what has arrived, and disconnects every node. */
  async close(): Promise<void> {
    const release = this.options.clock.hold();
    this.jobs.stop();
    this.fence.stop();
    this.port.stopAccepting();
    const shutdown = new Promise((resolve) => this.server.tryShutdown(resolve));
    this.sessions.closeAll();
    await withTimeout(systemClock, CLOSE_DEADLINE_MS, 'an agent', shutdown).catch(() => undefined);
    this.sessions.closeAll();
    this.server.forceShutdown();
    this.port.dropConnections();
    release();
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
  stats(): Intake['counts'] & { connected: number; writeFailure?: string } {
    const { intake, byNode, commits } = this.sessions;
    const writeFailure = commits.failures.records ?? commits.failures.samples;
    return { ...intake.counts, connected: byNode.size, writeFailure };
  }

  /** `token` is what a node is given. Any number of nodes may use it until it expires, by default after a day. */
  makeJoinToken(request: JoinTokenRequest = {}): Token & { token: string } {
    const { address = this.address, name = 'join', lifetimeMs = DAY_MS } = request;
    const { stores, authority } = this.options;
    const limited = Number.isFinite(lifetimeMs) ? lifetimeMs : undefined;
    const { secret, ...made } = stores.tokens.create({ role: 'join', name, lifetimeMs: limited });
    return { ...made, token: formatJoinToken({ address, secret, pin: authority.current.pin }) };
  }

  /** Refuses all of the node's certificates, and disconnects it. It can join again with a valid token. */
  revokeNode(nodeId: string): void {
    this.admission.revoke(nodeId);
    this.sessions.byNode.get(nodeId)?.close(new AirworthyError('forbidden', 'its certificate was revoked'));
  }

  private async join(call: ServerUnaryCall<JoinRequest, JoinResponse>): Promise<JoinResponse> {
    this.fence.refuseIfFenced();
    const { token, ...response } = await this.admission.join(call.request);
    const fields = { nodeId: response.nodeId, name: call.request.inventory.name, tokenId: token.id };
    this.options.logger.info({ ...fields, from: call.getPeer() }, 'a node joined');
    return response;
  }

  private async renew(call: ServerUnaryCall<RenewRequest, RenewResponse>): Promise<RenewResponse> {
    this.fence.refuseIfFenced();
    const peer = this.admission.authenticate(call.getAuthContext().sslPeerCertificate);
    const issued = await this.admission.renew(peer, call.request);
    // If the agent fails to keep it, it is asked again while its old one is still good. One that is to move to a new
    // CA is asked at each upkeep, until it connects with that CA's certificate.
    const session = this.sessions.byNode.get(peer.nodeId);
    const isMoving = call.request.followsAuthority && session?.peer.authorityPin !== this.options.authority.current.pin;
    if (session && !isMoving) session.peer.renewAtMs = Date.now() + this.certificateLifetimeMs / 4;
    this.options.logger.debug({ nodeId: peer.nodeId }, 'renewed a certificate');
    return issued;
  }

  private connect(call: ConnectCall): void {
    try {
      this.fence.refuseIfFenced();
      const peer = this.admission.authenticate(call.getAuthContext().sslPeerCertificate);
      this.noteAuthority(peer);
      this.sessions.open(peer, call);
    } catch (error) {
      call.emit('error', this.refusal(error, call.getPeer()));
    }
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
    for (const session of this.sessions.byNode.values()) {
      const { peer } = session;
      if (!authority.isActive(peer.authorityPin)) session.close(new AirworthyError('forbidden', 'its CA was retired'));
      else if (peer.authorityPin !== authority.current.pin) peer.renewAtMs = 0;
    }
    this.keepUp();
  }

  private unary<Call extends { request: unknown; getPeer(): string }, Response>(
    handle: (call: Call) => Promise<Response>,
  ): (call: Call, answer: sendUnaryData<Response>) => void {
    return (call, answer) => {
      (call.request instanceof Error ? Promise.reject(call.request) : handle(call)).then(
        (response) => answer(null, response),
        (error) => answer(this.refusal(error, call.getPeer())),
      );
    };
  }

  private refusal(error: unknown, from: string): ReturnType<typeof toGrpcStatus> {
    // The fence has been logged once, and a whole fleet may keep trying.
    if (error === this.fence.refusal) return toGrpcStatus(error);
    if (error instanceof AirworthyError) this.options.logger.warn({ from, reason: error.message }, 'refused a node');
    else this.options.logger.error({ from, err: error }, "a node's call failed");
    return toGrpcStatus(error);
  }

  private keepUp(): void {
    for (const session of this.sessions.byNode.values()) {
      if (session.peer.renewAtMs <= Date.now()) session.send({ receipts: [], renew: true });
    }
    try {
      this.options.stores.nodes.saveLastSeen();
    } catch (error) {
      this.options.logger.warn({ reason: messageOf(error) }, 'could not save when nodes were last seen');
    }
  }
}
