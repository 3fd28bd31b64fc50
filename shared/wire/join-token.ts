import { createHash, X509Certificate } from 'node:crypto';
import { AirworthyError } from '../errors.js';
import { COLLECTOR_TLS_NAME } from './contract.js';

export interface JoinToken {
  /** host:port */
  address: string;
  secret: string;
  /** Names the collector's CA, so that the secret is sent to no one else. */
  pin: string;
}

const TOKEN = /^aw1\.([\w-]{20,100})\.([\w-]{43})@((?:[\w.-]+|\[[0-9a-fA-F:.]+\]):(\d{1,5}))$/;

export function formatJoinToken({ secret, pin, address }: JoinToken): string {
  return `aw1.${secret}.${pin}@${address}`;
}

export function parseJoinToken(token: string): JoinToken {
  // A pasted token may have been wrapped, or have kept its quotes.
  const [, secret, pin, address, port] = TOKEN.exec(token.replace(/[\s'"]/g, '')) ?? [];
  if (secret && pin && address && Number(port) <= 65_535) return { secret, pin, address };
  throw new AirworthyError(
    'invalid-input',
    'the join token is not whole: it reads aw1.SECRET.PIN@HOST:PORT. Copy it again, or make one with `airworthy token`',
  );
}

/** The SHA-256 of the certificate's public key. */
export function pinOf(certificate: string | Buffer): string {
  const publicKey = new X509Certificate(certificate).publicKey.export({ type: 'spki', format: 'der' });
  return createHash('sha256').update(publicKey).digest('base64url');
}

/** The TLS server name by which an agent asks a collector that has two CAs for the one that it trusts. */
export function serverNameOf(pin: string): string {
  return `ca-${Buffer.from(pin, 'base64url').toString('hex', 0, 16)}.${COLLECTOR_TLS_NAME}`;
}

export function splitAddress(address: string): { host: string; port: number } {
  const colon = address.lastIndexOf(':');
  return { host: address.slice(0, colon).replace(/^\[|\]$/g, ''), port: Number(address.slice(colon + 1)) };
}
