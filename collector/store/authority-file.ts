import { closeSync, fsyncSync, mkdirSync, openSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { AirworthyError, messageOf } from '../../shared/errors.js';
import { pinOf } from '../../shared/wire/join-token.js';

export const AUTHORITY_FILE_VERSION = 2;

/** One CA, and the certificate that it gave the agents' port. All PEM. */
const keySetSchema = z.object({
  authorityKey: z.string(),
  authorityCertificate: z.string(),
  serverKey: z.string(),
  serverCertificate: z.string(),
});

const authorityFileSchema = keySetSchema.extend({
  version: z.number(),
  /** The CA before a rotation, until it is retired. */
  previous: keySetSchema.optional(),
  /** Oldest first. */
  retiredPins: z.array(z.string()).default([]),
});

export type KeySet = z.output<typeof keySetSchema>;
export type AuthorityFile = z.output<typeof authorityFileSchema>;

export const authorityPath = (dataDir: string): string => join(dataDir, 'keys', 'authority.json');
export const certificateKeyPath = (dataDir: string): string => join(dataDir, 'keys', 'certificate-key.pem');

/** The cause is left out: a parser's message would quote the key. */
export function damagedAuthority(dataDir: string): AirworthyError {
  const message = `${authorityPath(dataDir)} is damaged or unreadable. Restore it, or every node must join again`;
  return new AirworthyError('corrupt', message);
}

export function readAuthorityFile(dataDir: string): AuthorityFile {
  const path = authorityPath(dataDir);
  try {
    const document = JSON.parse(readFileSync(path, 'utf8'));
    if (!(document.version > AUTHORITY_FILE_VERSION)) return authorityFileSchema.parse(document);
  } catch {
    throw damagedAuthority(dataDir);
  }
  throw new AirworthyError('unsupported-version', `${path} is from a newer release of Airworthy: upgrade this one`);
}

/** It is replaced whole, and is on the disk when this returns, since nodes may then move to a CA that only it holds. */
export function writeAuthorityFile(dataDir: string, file: AuthorityFile): void {
  const path = authorityPath(dataDir);
  try {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    writeFileSync(`${path}.new`, JSON.stringify(file), { mode: 0o600, flush: true });
    renameSync(`${path}.new`, path);
    const folder = openSync(dirname(path), 'r');
    fsyncSync(folder);
    closeSync(folder);
  } catch (cause) {
    throw new AirworthyError('unavailable', `cannot write ${path}: ${messageOf(cause)}`, { cause });
  }
}

/** The pin of every CA that the site has had, oldest first. */
export function pinsIn({ retiredPins, previous, authorityCertificate }: AuthorityFile): string[] {
  return [...retiredPins, ...(previous ? [pinOf(previous.authorityCertificate)] : []), pinOf(authorityCertificate)];
}
