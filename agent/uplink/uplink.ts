import { unique } from '../../shared/collections.js';
import { AirworthyError, messageOf } from '../../shared/errors.js';
import { limits } from '../../shared/limits.js';
import type { Logger } from '../../shared/logger.js';
import type { NodeInventory } from '../../shared/model/inventory.js';
import type { AgentStatus, Assignment } from '../../shared/model/step.js';
import { Random } from '../../shared/random.js';
import { Backoff, type Cancel, type Clock } from '../../shared/time/clock.js';
import { collectorService } from '../../shared/wire/contract.js';
import { pinOf } from '../../shared/wire/join-token.js';
import type { Welcome } from '../../shared/wire/messages.js';
import { collectorAddresses, probe } from './addresses.js';
import { type Credentials, callOnce, credentialsOf, openClient } from './client.js';
import { makeKeys } from './identity.js';
import { type Identity, saveIdentity } from './identity-file.js';
import type { Spool } from './spool.js';
import { Stream } from './stream.js';

export interface UplinkOptions {
  identity: Identity;
  spool: Spool;
  clock: Clock;
  logger: Logger;
  /** Acknowledged as handled when it returns. */
  onAssignment(assignment: Assignment): void;
  /** Where the collector may be, if not where the node joined it. */
  address?: string | string[];
  /** Joins again when the collector no longer accepts the certificate. Throws where it cannot. */
  rejoin?(earlier: Identity): Promise<Identity>;
  /** In real time, as all of the transport's deadlines are. */
  acknowledgementDeadlineMs?: number;
  maxBackoffMs?: number;
}

const FIRST_BACKOFF_MS = 500;
const MAX_BACKOFF_MS = 30_000;
const ACKNOWLEDGEMENT_DEADLINE_MS = 60_000;
/** In its place where there is a standby to go to. A hello keeps the longer one, since a whole fleet may connect at once. */
const FAIL_OVER_MS = 30_000;
const GOODBYE_DEADLINE_MS = 3000;
const UNKNOWN_AUTHORITY = /self.signed certificate in certificate chain/;
const JOIN_ANEW = "the collector does not have this node's CA: join again with a new token";

/** Keeps one stream to the collector open, and empties the spool into it. */
export class Uplink {
  private identity: Identity;
  private savedIdentity: Identity;
  private credentials: Credentials;
  private isReplacingIdentity = false;
  private isReconnecting = false;
  private readonly random: Random;
  private readonly current: { inventory?: NodeInventory; status?: AgentStatus } = {};
  private isRunning = false;
  private stream?: Stream;
  private readonly backoff: Backoff;
  /** Counts the attempts since a collector last accepted it. Each goes to the next address. */
  private attempts = 0;
  private lastAddress?: string;
  /** By address. */
  private readonly lastProblems = new Map<string, string>();
  private cancelRetry?: Cancel;
  private onStreamClosed?: () => void;

  constructor(private readonly options: UplinkOptions) {
    const { identity, spool } = options;
    this.identity = identity;
    this.savedIdentity = identity;
    this.credentials = credentialsOf(identity);
    this.random = new Random(identity.nodeId);
    this.backoff = new Backoff(FIRST_BACKOFF_MS, options.maxBackoffMs ?? MAX_BACKOFF_MS);
    spool.onAdded = () => this.stream?.pump();
  }

  get isConnected(): boolean {
    return this.stream?.state === 'open';
  }

  /** Connected, with nothing left to send. */
  get isIdle(): boolean {
    return this.stream?.isIdle ?? false;
  }

  /** Give a new object for each change. The first must come before `start`. */
  setInventory(inventory: NodeInventory): void {
    this.current.inventory = inventory;
    this.stream?.pump();
  }

  /** Sent after all records spooled so far, and again on each connection. */
  setStatus(status: AgentStatus): void {
    this.current.status = structuredClone(status);
    this.stream?.pump();
  }

  start(): void {
    const { inventory } = this.current;
    if (!inventory) throw new Error('the uplink needs an inventory before it starts');
    if (this.isRunning) return;
    this.isRunning = true;
    this.connect();
  }

  /** What has not been acknowledged by then stays in the spool. */
  async stop(): Promise<void> {
    this.isRunning = false;
    this.cancelRetry?.();
    const { stream } = this;
    if (!stream || (stream.state === 'ending' && !this.isReconnecting)) return;
    this.isReconnecting = false;
    const giveUp = (): void => stream.close(new AirworthyError('cancelled', 'the agent stopped'));
    const deadline = setTimeout(giveUp, GOODBYE_DEADLINE_MS);
    await new Promise<void>((resolve) => {
      this.onStreamClosed = resolve;
      if (stream.state === 'open') stream.end();
      else giveUp();
    });
    clearTimeout(deadline);
  }

  /** The one that last worked comes first. */
  private get addresses(): string[] {
    const known = collectorAddresses(this.identity, this.options.address);
    return unique([...known.filter((one) => one === this.lastAddress), ...known]);
  }

  private connect(): void {
    const { addresses } = this;
    const address = addresses[this.attempts++ % addresses.length] as string;
    if (addresses.length === 1) {
      this.openStream(address);
      return;
    }
    const release = this.options.clock.hold();
    let isCancelled = false;
    this.cancelRetry = () => {
      isCancelled = true;
    };
    probe(address)
      .then(
        () => isCancelled || this.openStream(address),
        (error: unknown) => isCancelled || this.handleClosed(address, error),
      )
      .finally(release);
  }

  private openStream(address: string): void {
    const { spool, clock, logger, acknowledgementDeadlineMs: deadlineMs } = this.options;
    const inventory = this.current.inventory as NodeInventory;
    try {
      const { nodeId, authority, formerPins = [], collectorEpoch: known } = this.identity;
      const recipientAt = (pin: string): string => `${nodeId}@${pin}`;
      const acknowledged = spool.acknowledged(recipientAt(pinOf(authority)), formerPins.map(recipientAt));
      const collectorEpoch = known && { ...known, proofs: known.proofs.map((proof) => Buffer.from(proof, 'base64')) };
      const hello = { inventory, epoch: spool.epoch, acknowledged, kept: spool.kept(), collectorEpoch };
      const client = openClient(address, this.credentials);
      this.stream = new Stream({
        client,
        spool,
        clock,
        hello,
        deadlineMs: (isHello) =>
          deadlineMs ?? (isHello || this.addresses.length === 1 ? ACKNOWLEDGEMENT_DEADLINE_MS : FAIL_OVER_MS),
        current: () => this.current,
        onAccepted: (welcome) => {
          this.remember(address, inventory, welcome);
          [this.attempts, this.lastAddress] = [0, address];
          this.lastProblems.clear();
          logger.info({ collector: address, waitingBlocks: spool.totals('samples').count }, 'connected');
        },
        onAssignment: (assignment) => this.options.onAssignment(assignment),
        onRenewalDue: () => void this.replaceIdentity('renew its certificate', () => this.renew(address)),
        onSpoolError: (error) => this.report('cannot update the spool', error),
        onClosed: (reason) => this.handleClosed(address, reason),
      });
    } catch (error) {
      this.handleClosed(address, error);
    }
  }

  private handleClosed(address: string, reason: unknown): void {
    // A collector that accepts connections but cannot commit must not be hammered.
    if (this.stream?.hasDelivered) this.backoff.reset();
    this.stream = undefined;
    this.onStreamClosed?.();
    const isWanted = this.isReconnecting;
    this.isReconnecting = false;
    if (!this.isRunning) return;
    if (isWanted) {
      this.connect();
      return;
    }
    this.report('no connection to the collector; spooling meanwhile', reason, address);
    const { clock, rejoin } = this.options;
    if (rejoin && reason instanceof AirworthyError && reason.code === 'unauthenticated')
      void this.replaceIdentity('join again', () => rejoin(this.identity));
    // A frozen collector still accepts connections, so the others get their turn first.
    if (reason instanceof AirworthyError && reason.code === 'timed-out') this.attempts ||= 1;
    const hasTriedAll = this.attempts % this.addresses.length === 0;
    const delayMs = hasTriedAll ? this.backoff.nextMs() * (0.25 + 0.75 * this.random.next()) : 0;
    this.cancelRetry = clock.after(delayMs, () => this.connect());
  }

  /**
   * Keeps what the collector has said, and throws where a later one has replaced it. The node's name is kept only
   * now, so that a refused name is gone with the flag that gave it.
   */
  private remember(address: string, { name, host: { hostname } }: NodeInventory, welcome?: Welcome): void {
    const { number = 0, proofs = [] } = welcome?.collectorEpoch ?? {};
    const known = this.identity.collectorEpoch?.number ?? 0;
    if (number < known)
      throw new AirworthyError('unavailable', `its collector epoch is ${number}, and this node has met ${known}`);
    const told = welcome?.standbys.slice(0, limits.collectorAddresses) ?? [];
    const isStandby = this.identity.standbys?.includes(address) && address !== this.identity.collectorAddress;
    const standbys = isStandby ? unique([address, ...told]) : told;
    const collectorEpoch = { number, proofs: proofs.map((proof) => Buffer.from(proof).toString('base64')) };
    const identity = {
      ...this.identity,
      name,
      hostname,
      standbys: standbys.length > 0 ? standbys : undefined,
      collectorEpoch: number > 0 ? collectorEpoch : undefined,
    };
    if (JSON.stringify(identity) === JSON.stringify(this.savedIdentity)) return;
    this.identity = identity;
    try {
      saveIdentity(identity);
      this.savedIdentity = identity;
    } catch (error) {
      // The stream goes on: on a full disk, sending is what makes room.
      this.options.logger.warn(
        { reason: messageOf(error) },
        'cannot keep what the collector said; trying again at the next connection',
      );
    }
  }

  /** On a connection of its own, since the stream's may be older than the present certificate. */
  private async renew(address: string): Promise<Identity> {
    const { publicKey, privateKey } = makeKeys();
    const client = openClient(address, this.credentials);
    const request = { publicKey, followsAuthority: true };
    const issued = await callOnce(client, collectorService.renew, request).finally(() => client.close());
    const identity = { ...this.identity, ...issued, privateKey };
    saveIdentity(identity);
    return identity;
  }

  private async replaceIdentity(what: string, obtain: () => Promise<Identity>): Promise<void> {
    if (this.isReplacingIdentity) return;
    this.isReplacingIdentity = true;
    const release = this.options.clock.hold();
    try {
      const identity = await obtain();
      if (identity.nodeId !== this.identity.nodeId)
        throw new AirworthyError('conflict', `it is now node ${identity.nodeId}: restart the agent`);
      const hasMoved = pinOf(identity.authority) !== pinOf(this.identity.authority);
      this.credentials = credentialsOf(identity);
      this.identity = identity;
      this.options.logger.info({}, hasMoved ? "moved to the collector's new CA" : 'got a new certificate');
      // A connection with the new certificate is the collector's proof that this node no longer needs the old CA.
      if (hasMoved) this.reconnect();
    } catch (error) {
      this.options.logger.warn({ reason: messageOf(error) }, `the agent could not ${what}`);
    } finally {
      this.isReplacingIdentity = false;
      release();
    }
  }

  private reconnect(): void {
    this.isReconnecting = this.stream !== undefined;
    if (this.stream?.state === 'open') this.stream.end();
    else if (this.stream?.state === 'greeting') this.stream.close(undefined);
  }

  /** Once for each cause, however many attempts meet it. */
  private report(what: string, error: unknown, collector?: string): void {
    const reason = messageOf(error).replace(UNKNOWN_AUTHORITY, (found) => `${found} (${JOIN_ANEW})`);
    const problem = what + reason.replace(/\d+/g, '');
    if (problem === this.lastProblems.get(collector ?? '')) return;
    this.lastProblems.set(collector ?? '', problem);
    this.options.logger.warn({ collector, ...(error instanceof AirworthyError ? { reason } : { err: error }) }, what);
  }
}
