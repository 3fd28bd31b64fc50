import { readFileSync } from 'node:fs';
import { isIP, type Socket } from 'node:net';
import { hostname, networkInterfaces } from 'node:os';
import { createSecureContext, type Server } from 'node:tls';
import type { FastifyInstance } from 'fastify';
import { unique } from '../../shared/collections.js';
import { AirworthyError, messageOf } from '../../shared/errors.js';
import { systemClock } from '../../shared/time/clock.js';
import { PeriodicJobs } from '../../shared/time/periodic-jobs.js';
import { DAY_MS } from '../../shared/units.js';
import { COLLECTOR_TLS_NAME } from '../../shared/wire/contract.js';
import { splitAddress } from '../../shared/wire/join-token.js';
import type { Collector } from '../collector.js';
import { HOST_NAME } from '../collector-settings.js';
import { afterFirstBytes } from '../first-bytes.js';
import { isLoopback } from './serve-api.js';

type Site = Pick<Collector, 'settings' | 'authority' | 'joinAddress' | 'logger'>;

export interface ServerKeys {
  key: string | Buffer;
  cert: string | Buffer;
}

/** Browsers refuse a certificate that lasts for years, even from a private CA. */
const LIFETIME_MS = 180 * DAY_MS;
/** Long, because a browser's user who has accepted one certificate by hand is asked again about the next. */
const REISSUE_PERIOD_MS = 20 * DAY_MS;
const IDLE_DEADLINE_MS = 60_000;
/** The first byte of a TLS handshake. */
const HANDSHAKE = 22;

/** The names and addresses by which clients may know this machine. None is looked up. */
function namesOf({ settings: { http }, joinAddress }: Site): string[] {
  const addresses = Object.values(networkInterfaces()).flatMap((all = []) => all.map(({ address }) => address));
  const configured = [http.listen, joinAddress].map((address) => splitAddress(address).host);
  const own = [hostname(), hostname().replace(/\..*/, ''), ...addresses, 'localhost', '127.0.0.1', '::1'];
  const names = [...http.names, ...configured, ...own, COLLECTOR_TLS_NAME];
  return unique(names).filter((name) => (isIP(name) ? !/^(0\.0\.0\.0|::|fe80:.*)$/.test(name) : HOST_NAME.test(name)));
}

/** What the HTTP port serves TLS with. Undefined where it serves plain HTTP. */
export async function serverKeys(site: Site): Promise<ServerKeys | undefined> {
  const { listen, tls, plain } = site.settings.http;
  if (!tls) {
    if (plain || isLoopback(splitAddress(listen).host)) return undefined;
    return site.authority.issueForHttp(namesOf(site), LIFETIME_MS);
  }
  try {
    const keys = { cert: readFileSync(tls.certificate), key: readFileSync(tls.key) };
    createSecureContext(keys);
    return keys;
  } catch (cause) {
    throw new AirworthyError('invalid-input', `http.tls: ${messageOf(cause)}`, { cause });
  }
}

/** Issues the server a new certificate long before its own expires, and when its CA is retired. */
export function keepCertificateFresh(app: FastifyInstance, site: Site): void {
  const { authority, logger } = site;
  const jobs = new PeriodicJobs(systemClock, logger);
  let issuerPin = authority.oldest.pin;
  const reissue = async (): Promise<void> => {
    issuerPin = authority.oldest.pin;
    (app.server as unknown as Server).setSecureContext(await authority.issueForHttp(namesOf(site), LIFETIME_MS));
  };
  const followAuthority = (): void => {
    if (issuerPin !== authority.oldest.pin)
      reissue().catch((err) => logger.error({ err }, 'could not issue the HTTPS certificate'));
  };
  app.addHook('onListen', async () => {
    jobs.every('issue the HTTPS certificate', REISSUE_PERIOD_MS, reissue);
    authority.on('change', followAuthority);
  });
  app.addHook('onClose', async () => {
    jobs.stop();
    authority.off('change', followAuthority);
  });
}

function refusePlainRequest(socket: Socket): void {
  const message = 'this port serves HTTPS: use https://, and trust the CA that `airworthy ca certificate` prints';
  const body = JSON.stringify({ error: { code: 'invalid-input', message } });
  const headers = `content-type: application/json\r\ncontent-length: ${body.length}\r\nconnection: close`;
  socket.resume().end(`HTTP/1.1 400 Use HTTPS\r\n${headers}\r\n\r\n${body}`);
  const deadline = setTimeout(() => socket.destroy(), IDLE_DEADLINE_MS);
  socket.on('close', () => clearTimeout(deadline));
}

/** A plain request to the TLS port is told so, where it would otherwise only see its connection closed. */
export function answerPlainRequests(app: FastifyInstance): void {
  const { server } = app;
  const [startTls] = server.listeners('connection') as [(socket: Socket) => void];
  const sockets = new Set<Socket>();
  server.off('connection', startTls).on('connection', (socket: Socket) => {
    sockets.add(socket);
    socket.on('close', () => sockets.delete(socket));
    afterFirstBytes(socket, IDLE_DEADLINE_MS, () => {
      const greeting: Buffer = socket.read();
      socket.unshift(greeting);
      if (greeting[0] === HANDSHAKE) startTls.call(server, socket);
      else refusePlainRequest(socket);
    });
  });
  // The server itself closes only the connections whose handshake has ended, and would wait for the others.
  app.addHook('preClose', async () => {
    for (const socket of sockets) socket.destroy();
  });
}
