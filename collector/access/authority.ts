import { createPrivateKey, X509Certificate } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { existsSync } from 'node:fs';
import type { PeerCertificate } from 'node:tls';
import { AirworthyError } from '../../shared/errors.js';
import { pinOf } from '../../shared/wire/join-token.js';
import type { RenewRequest, RenewResponse } from '../../shared/wire/messages.js';
import {
  AUTHORITY_FILE_VERSION,
  type AuthorityFile,
  authorityPath,
  damagedAuthority,
  type KeySet,
  pinsIn,
  readAuthorityFile,
  writeAuthorityFile,
} from '../store/authority-file.js';
import {
  issueAuthorityCertificate,
  issueClientCertificate,
  issueServerCertificate,
  makeKeySet,
} from './issue-certificates.js';

/** A CA that is not retired. */
export interface ActiveAuthority extends KeySet {
  pin: string;
  /** As `CN=NAME`. */
  subject: string;
}

/** It throws where a key or a certificate is damaged. */
function activate({ authorityKey, authorityCertificate, serverKey, serverCertificate }: KeySet): ActiveAuthority {
  createPrivateKey(authorityKey);
  const { subject } = new X509Certificate(authorityCertificate);
  return {
    authorityKey,
    authorityCertificate,
    serverKey,
    serverCertificate,
    subject,
    pin: pinOf(authorityCertificate),
  };
}

/**
 * The site's CA, behind mutual TLS with agents and behind HTTPS. From a rotation until the old one is retired there
 * are two, and both are trusted. It keeps real time, and emits `change` when a CA comes or goes.
 */
export class Authority extends EventEmitter<{ change: [] }> {
  private constructor(
    private readonly dataDir: string,
    private file: AuthorityFile,
    /** Oldest first. */
    public active: ActiveAuthority[],
  ) {
    super();
  }

  /** Makes its keys on first use, in `keys/authority.json`. */
  static async open(dataDir: string): Promise<Authority> {
    if (!existsSync(authorityPath(dataDir)))
      writeAuthorityFile(dataDir, { ...(await makeKeySet()), version: AUTHORITY_FILE_VERSION, retiredPins: [] });
    const file = readAuthorityFile(dataDir);
    let authority: Authority;
    try {
      authority = new Authority(dataDir, file, activeIn(file));
    } catch {
      throw damagedAuthority(dataDir);
    }
    if (file.version === 1) {
      // That version's CA had no key identifier. Its name and key stay, and so its pin and all that it signed.
      const authorityCertificate = await issueAuthorityCertificate(authority.current.subject, file.authorityKey);
      authority.replace({ ...file, authorityCertificate, version: AUTHORITY_FILE_VERSION });
    }
    return authority;
  }

  /** The CA of new tokens and certificates. */
  get current(): ActiveAuthority {
    return this.active.at(-1) as ActiveAuthority;
  }

  /** The CA for clients that cannot be told of a new one: HTTP clients, and agents of version 0.1.0. */
  get oldest(): ActiveAuthority {
    return this.active[0] as ActiveAuthority;
  }

  get hasRotated(): boolean {
    return this.active.length + this.file.retiredPins.length > 1;
  }

  /** Of every CA that the site has had, oldest first. */
  get pins(): string[] {
    return pinsIn(this.file);
  }

  /** What a client must trust, as PEM. */
  get certificates(): string {
    return this.active.map(({ authorityCertificate }) => authorityCertificate).join('');
  }

  /** The pin of the CA that signed a certificate which TLS has verified. Undefined once that CA is retired. */
  pinOfIssuer({ issuer }: Pick<PeerCertificate, 'issuer'>): string | undefined {
    return this.active.find(({ subject }) => subject === `CN=${issuer.CN}`)?.pin;
  }

  isActive(pin: string): boolean {
    return this.active.some((one) => one.pin === pin);
  }

  /** A node's certificate is always from the CA that the node trusts, so it shows which CA the node depends on. */
  async issue(
    nodeId: string,
    generation: number,
    { publicKey, followsAuthority }: RenewRequest,
    lifetimeMs: number,
  ): Promise<RenewResponse> {
    const issuer = followsAuthority ? this.current : this.oldest;
    const { pins } = this;
    return {
      certificate: await issueClientCertificate(issuer, `CN=${nodeId}, OU=${generation}`, publicKey, lifetimeMs),
      authority: issuer.authorityCertificate,
      formerPins: pins.slice(0, pins.indexOf(issuer.pin)),
    };
  }

  issueForHttp(names: string[], lifetimeMs: number): Promise<{ key: string; cert: string }> {
    return issueServerCertificate(this.oldest, names, lifetimeMs);
  }

  async rotate(): Promise<void> {
    const keys = await makeKeySet();
    if (this.file.previous)
      throw new AirworthyError('conflict', 'the last rotation is not finished: run `airworthy ca retire` first');
    const { version, retiredPins, ...previous } = this.file;
    this.replace({ ...keys, version, retiredPins, previous });
  }

  /** Forgets the old CA's keys. */
  retire(): void {
    const { previous, retiredPins, ...rest } = this.file;
    if (!previous)
      throw new AirworthyError('conflict', 'there is no old CA to retire: `airworthy ca rotate` makes one');
    this.replace({ ...rest, retiredPins: [...retiredPins, this.oldest.pin] });
  }

  private replace(file: AuthorityFile): void {
    writeAuthorityFile(this.dataDir, file);
    this.file = file;
    this.active = activeIn(file);
    this.emit('change');
  }
}

function activeIn(file: AuthorityFile): ActiveAuthority[] {
  return (file.previous ? [file.previous, file] : [file]).map(activate);
}
