import { closeSync, fsyncSync, mkdirSync, openSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { AirworthyError, messageOf } from '../../shared/errors.js';

/** Who a node is to its collector. Keys and certificates are PEM. */
export interface Identity {
  nodeId: string;
  collectorAddress: string;
  /** The one CA that it trusts, which also signed its certificate. */
  authority: string;
  /** The pins of the CAs that its collector had before that one. */
  formerPins?: string[];
  certificate: string;
  privateKey: string;
  /** Where else its collector said that it may be found. */
  standbys?: string[];
  /** The highest collector epoch that it has met, with the proofs in base64. It follows no collector of a lower one. */
  collectorEpoch?: { number: number; proofs: string[] };
  /** Of the machine that joined, to notice a disk image that was copied to another. */
  hardwareId?: string;
  /** The name that the collector last accepted, and the machine's host name then. Version 0.1.0 kept neither. */
  name?: string;
  hostname?: string;
  /** Where it is kept. Without one it lasts only as long as the process. */
  dataDir?: string;
}

const VERSION = 1;
const FILE_NAME = 'identity.json';
const REQUIRED = ['nodeId', 'collectorAddress', 'authority', 'certificate', 'privateKey'] as const;

/** Undefined where the node has not joined. */
export function loadIdentity(dataDir: string): Identity | undefined {
  const path = join(dataDir, FILE_NAME);
  let stored: Identity & { version?: number };
  try {
    stored = { ...JSON.parse(readFileSync(path, 'utf8')) };
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    // The parser's message would quote the key.
    if (cause instanceof SyntaxError) throw new AirworthyError('corrupt', `${path} is damaged: join again`);
    throw new AirworthyError('unavailable', `cannot read ${path}: ${messageOf(cause)}`, { cause });
  }
  const { version, ...identity } = stored;
  if (version !== undefined && version > VERSION)
    throw new AirworthyError('unsupported-version', `${path} is from a newer release of Airworthy: upgrade this one`);
  if (REQUIRED.some((key) => typeof identity[key] !== 'string'))
    throw new AirworthyError('corrupt', `${path} is damaged: join again`);
  return { ...identity, dataDir };
}

/** For readers that can do without it, such as a user who may not open the agent's folder. */
export function peekIdentity(dataDir: string): Identity | undefined {
  try {
    return loadIdentity(dataDir);
  } catch {
    return undefined;
  }
}

/** One file, replaced whole, so that a crash cannot part a key from its certificate. */
export function saveIdentity({ dataDir, ...identity }: Identity): void {
  if (dataDir === undefined) return;
  const path = join(dataDir, FILE_NAME);
  try {
    mkdirSync(dataDir, { recursive: true, mode: 0o700 });
    writeFileSync(`${path}.new`, JSON.stringify({ version: VERSION, ...identity }), { mode: 0o600, flush: true });
    renameSync(`${path}.new`, path);
    // The collector may retire the old certificate's CA once it has seen the new one.
    const folder = openSync(dataDir, 'r');
    fsyncSync(folder);
    closeSync(folder);
  } catch (cause) {
    throw new AirworthyError('unavailable', `cannot write ${path}: ${messageOf(cause)}`, { cause });
  }
}
