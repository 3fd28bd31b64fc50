import { generateKeyPairSync, X509Certificate } from 'node:crypto';
import { connect } from 'node:tls';
import { unique } from '../../shared/collections.js';
import { AirworthyError } from '../../shared/errors.js';
import type { HostInventory, NodeInventory } from '../../shared/model/inventory.js';
import { checkNodeName } from '../../shared/node-name.js';
import type { Clock } from '../../shared/time/clock.js';
import { collectorService } from '../../shared/wire/contract.js';
import { type JoinToken, parseJoinToken, pinOf, serverNameOf, splitAddress } from '../../shared/wire/join-token.js';
import { probe } from './addresses.js';
import { CALL_DEADLINE_MS, callOnce, credentialsOf, openClient } from './client.js';
import { type Identity, loadIdentity, peekIdentity, saveIdentity } from './identity-file.js';

export function makeKeys(): { publicKey: Buffer; privateKey: string } {
  return generateKeyPairSync('ec', {
    namedCurve: 'P-256',
    publicKeyEncoding: { type: 'spki', format: 'der' },
    privateKeyEncoding: { type: 'pkcs8', format: 'pem' },
  });
}

export interface JoinOptions {
  token: string;
  inventory: NodeInventory;
  /** Where to keep the identity. */
  dataDir?: string;
  clock?: Clock;
  /** The identity that it had. With that, a token from before a rotation of the CA can still be used. */
  earlier?: Identity;
  /** Where else to look, if the collector is not at the token's address. */
  addresses?: string[];
}

/** Takes the CA's certificate from a handshake in which nothing is sent. Only the pin makes it trusted. */
function fetchAuthority(address: string, pin: string): Promise<string | undefined> {
  return new Promise((resolve, reject) => {
    const socket = connect({ ...splitAddress(address), servername: serverNameOf(pin), rejectUnauthorized: false });
    socket.setTimeout(CALL_DEADLINE_MS, () => socket.destroy(new Error('no answer')));
    socket.on('error', (cause: Error) =>
      reject(new AirworthyError('unavailable', `cannot reach the collector at ${address}: ${cause.message}`)),
    );
    socket.once('secureConnect', () => {
      const issuer: Buffer | undefined = socket.getPeerCertificate(true).issuerCertificate?.raw;
      socket.destroy();
      resolve(issuer && pinOf(issuer) === pin ? new X509Certificate(issuer).toString() : undefined);
    });
  });
}

async function authorityFor({ address, pin }: JoinToken, earlier?: Identity): Promise<string> {
  // A CA that the node has left may have leaked, so it is never trusted again.
  const authority = earlier?.formerPins?.includes(pin) ? earlier.authority : await fetchAuthority(address, pin);
  if (authority) return authority;
  const problem = `${address} is not the collector that made this token, or has retired the token's CA`;
  throw new AirworthyError(
    'unauthenticated',
    `${problem}, so the secret was not sent: make another with \`airworthy token\``,
  );
}

async function joinAt(token: JoinToken, { inventory, dataDir, earlier }: JoinOptions): Promise<Identity> {
  const authority = await authorityFor(token, earlier);
  const { publicKey, privateKey } = makeKeys();
  const client = openClient(token.address, credentialsOf({ authority }));
  const request = { secret: token.secret, publicKey, inventory, followsAuthority: true };
  const issued = await callOnce(client, collectorService.join, request).finally(() => client.close());
  const { hardwareId, hostname } = inventory.host;
  const machine = { name: inventory.name, hostname, hardwareId, dataDir };
  // Joining the same site again must not make the node forget that a collector was replaced.
  const isSameSite = earlier && [pinOf(authority), ...issued.formerPins].includes(pinOf(earlier.authority));
  const site = isSameSite ? { standbys: earlier.standbys, collectorEpoch: earlier.collectorEpoch } : {};
  const identity = { authority, ...issued, collectorAddress: token.address, privateKey, ...machine, ...site };
  saveIdentity(identity);
  return identity;
}

/** Trades a join token for a certificate. The error is `unavailable`, `timed-out` or `conflict` where trying again may help. */
export async function joinCollector(options: JoinOptions): Promise<Identity> {
  const { token, clock, earlier, addresses: given = [] } = options;
  const parsed = parseJoinToken(token);
  const addresses = unique([parsed.address, ...given, ...(earlier?.standbys ?? [])]);
  const release = clock?.hold();
  const failures: unknown[] = [];
  try {
    for (const address of addresses) {
      try {
        if (addresses.length > 1) await probe(address);
        return await joinAt({ ...parsed, address }, options);
      } catch (error) {
        const { code } = error as AirworthyError;
        const isAway = code === 'unavailable' || code === 'timed-out';
        // An address that the node learned earlier may be another site's, so a refusal from there ends nothing.
        if (!isAway && [parsed.address, ...given].includes(address)) throw error;
        failures.push(error);
      }
    }
    throw failures[0];
  } finally {
    release?.();
  }
}

function isCopied({ hardwareId }: Identity, host: HostInventory): boolean {
  return Boolean(hardwareId && host.hardwareId && hardwareId !== host.hardwareId);
}

/** The name that was given, or else the one that the node had, or else its host's. */
export function chooseName(given: string | undefined, dataDir: string, host: HostInventory): string {
  const stored = peekIdentity(dataDir);
  const own = stored && !isCopied(stored, host) ? stored : undefined;
  const name = given ?? own?.name ?? host.hostname;
  // A node that joined before names were checked keeps its own. Where that is not on record, the collector decides.
  if (!own || (own.name ?? name) !== name) checkNodeName(name);
  return name;
}

/** Whether the token is from the identity's own collector, though a rotation of the CA may lie between the two. */
async function isSameCollector(
  { authority, formerPins = [] }: Identity,
  { address, pin }: JoinToken,
): Promise<boolean> {
  const ownPin = pinOf(authority);
  return [ownPin, ...formerPins].includes(pin) || (await fetchAuthority(address, ownPin)) !== undefined;
}

async function isStillValid(identity: Identity, token: JoinToken, { host }: NodeInventory): Promise<boolean> {
  const hasExpired = Date.parse(new X509Certificate(identity.certificate).validTo) < Date.now();
  return !isCopied(identity, host) && !hasExpired && isSameCollector(identity, token);
}

/**
 * The stored identity, so that a service may keep its token, even an expired one, on its command line.
 * It joins where there is none, or the one there is has expired, is damaged, or is another machine's or collector's.
 */
export async function ensureIdentity(
  options: Omit<JoinOptions, 'token'> & { token?: string; dataDir: string },
): Promise<Identity> {
  const { token, dataDir, inventory } = options;
  let stored: Identity | undefined;
  try {
    stored = loadIdentity(dataDir);
  } catch (error) {
    if (token === undefined || (error as AirworthyError).code !== 'corrupt') throw error;
  }
  if (token === undefined) {
    if (stored && !isCopied(stored, inventory.host)) return stored;
    const problem = stored ? `the identity in ${dataDir} is another machine's` : 'this node has not joined a collector';
    throw new AirworthyError('invalid-input', `${problem}: run it with --join TOKEN`);
  }
  const parsed = parseJoinToken(token);
  if (!stored || !(await isStillValid(stored, parsed, inventory)))
    return joinCollector({ ...options, token, earlier: stored });
  const identity = { ...stored, collectorAddress: parsed.address };
  if (stored.collectorAddress !== parsed.address) saveIdentity(identity);
  return identity;
}
