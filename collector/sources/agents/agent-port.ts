import { constants } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { createSecureContext, type SecureContext, type SecureContextOptions } from 'node:tls';
import { type Server, ServerCredentials } from '@grpc/grpc-js';
import { AirworthyError, messageOf } from '../../../shared/errors.js';
import type { Logger } from '../../../shared/logger.js';
import { serverNameOf } from '../../../shared/wire/join-token.js';
import type { ActiveAuthority } from '../../access/authority.js';
import { afterFirstBytes } from '../../first-bytes.js';

/** A whole fleet may reconnect at once. The kernel lowers it to `net.core.somaxconn`. */
const ACCEPT_BACKLOG = 16_384;

const PROTOCOL = { minVersion: 'TLSv1.3', secureOptions: constants.SSL_OP_NO_TICKET } as const;

/** Of one CA that is not retired. */
export type ServerKeys = Pick<ActiveAuthority, 'pin' | 'authorityCertificate' | 'serverCertificate' | 'serverKey'>;

/** The chain ends in the CA's certificate, which is how a joining node gets it. */
function contextOptions(all: ServerKeys[], shown: ServerKeys): SecureContextOptions {
  const ca = all.map(({ authorityCertificate }) => authorityCertificate);
  return { ...PROTOCOL, ca, key: shown.serverKey, cert: shown.serverCertificate + shown.authorityCertificate };
}

/** Asks for a certificate but lets a client without one in, for Join. Each other call checks that there was one. */
class OptionalClientCredentials extends ServerCredentials {
  /** By server name, oldest first. */
  private contexts = new Map<string, SecureContext>();

  constructor(keys: ServerKeys[], idleDeadlineMs: number) {
    const options = { requestCert: true, rejectUnauthorized: false, handshakeTimeout: idleDeadlineMs };
    super(
      { ...options, SNICallback: (name, choose) => choose(null, this.contextFor(name)) },
      contextOptions(keys, keys[0] as ServerKeys),
    );
    this.show(keys);
  }

  show(keys: ServerKeys[]): void {
    this.contexts = new Map(keys.map((one) => [serverNameOf(one.pin), createSecureContext(contextOptions(keys, one))]));
  }

  /** Shows each agent the CA that it asks for by its server name, and any other the oldest. */
  private contextFor(name: string): SecureContext | undefined {
    return this.contexts.get(name) ?? this.contexts.values().next().value;
  }

  _equals(other: ServerCredentials): boolean {
    return other === this;
  }
}

/** Accepts connections in gRPC's place, since gRPC cannot close those whose handshake has not ended. */
export class AgentPort {
  private readonly sockets = new Set<Socket>();
  private readonly acceptor = createServer({ noDelay: true });
  private readonly credentials: OptionalClientCredentials;

  /** `keys` has the oldest first. */
  constructor(
    server: Server,
    keys: ServerKeys[],
    private readonly logger: Logger,
    idleDeadlineMs: number,
  ) {
    this.credentials = new OptionalClientCredentials(keys, idleDeadlineMs);
    const injector = server.createConnectionInjector(this.credentials);
    this.acceptor.on('connection', (socket) => {
      this.sockets.add(socket);
      socket.on('close', () => this.sockets.delete(socket));
      // TLS sizes its read buffer by its first input: 1 KiB when handed a greeting, but 64 KiB when it reads for itself.
      afterFirstBytes(socket, idleDeadlineMs, () => injector.injectConnection(socket));
    });
  }

  /** Gives HOST:PORT. */
  async listen(host: string, port: number): Promise<string> {
    const name = host.includes(':') ? `[${host}]` : host;
    try {
      await once(this.acceptor.listen({ host, port, backlog: ACCEPT_BACKLOG }), 'listening');
    } catch (cause) {
      const problem =
        (cause as NodeJS.ErrnoException).code === 'EADDRINUSE'
          ? 'the port is in use. Stop what has it, such as `npm start`, or choose another with --grpc'
          : messageOf(cause);
      throw new AirworthyError('unavailable', `cannot listen for agents on ${name}:${port}: ${problem}`, { cause });
    }
    this.acceptor.on('error', ({ message }) => this.logger.error({ reason: message }, 'could not accept a connection'));
    return `${name}:${(this.acceptor.address() as AddressInfo).port}`;
  }

  show(keys: ServerKeys[]): void {
    this.credentials.show(keys);
  }

  stopAccepting(): void {
    this.acceptor.close();
  }

  dropConnections(): void {
    for (const socket of this.sockets) socket.destroy();
  }
}
