import type { PeerCertificate } from 'node:tls';
import { AirworthyError } from '../../shared/errors.js';
import { hasNoAgent, type NodeInventory } from '../../shared/model/inventory.js';
import { checkNodeName } from '../../shared/node-name.js';
import { isUnderRepair } from '../../shared/node-state.js';
import type { Clock } from '../../shared/time/clock.js';
import { HOUR_MS, MINUTE_MS } from '../../shared/units.js';
import type { JoinRequest, JoinResponse, RenewRequest, RenewResponse } from '../../shared/wire/messages.js';
import type { Token } from '../store/access-stores.js';
import type { IngestStores } from '../store/ingest-stores.js';
import type { StoredNode } from '../store/node-store.js';
import type { Authority } from './authority.js';
import { isSame, isSameBoot, likenessOf } from './likeness.js';

/** Who a certificate says that its holder is. */
export interface Peer {
  nodeId: string;
  generation: number;
  /** Of the CA that signed it. */
  authorityPin: string;
  /** In real time: when a third of the certificate's life has passed, or at once where its CA is an old one. */
  renewAtMs: number;
}

/** The parts of a certificate that say who its holder is. */
export type ShownCertificate = Pick<PeerCertificate, 'subject' | 'issuer' | 'valid_to'>;

export interface AdmissionOptions {
  stores: IngestStores;
  authority: Authority;
  clock: Clock;
  certificateLifetimeMs: number;
  /** Whether an agent of that node is connected and answers. One that does not is disconnected. */
  isAlive(nodeId: string): Promise<boolean>;
}

const JOIN_AGAIN = 'join again with a token from `airworthy token`';

/** How long a node that is away keeps its name. It is longer than a GPU server takes to reboot. */
const NAME_KEPT_MS = HOUR_MS;
/** Twice the longest pause between an agent's attempts to connect. */
const RECONNECT_MS = MINUTE_MS;
/** How long an agent may take from joining to connecting. */
const FIRST_CONNECTION_MS = 2 * MINUTE_MS;

/** Not `unauthenticated`, on which an agent that still has its join token would try that at once. */
function wasRevoked({ id, name, retired }: StoredNode): AirworthyError {
  const command = `airworthy nodes ${retired ? id : name} --admit`;
  const what = retired ? 'removed or revoked' : 'revoked';
  return new AirworthyError('forbidden', `${name} was ${what}, and stays out until an operator runs \`${command}\``);
}

function nameIsConnected({ name }: StoredNode): AirworthyError {
  return new AirworthyError('conflict', `a node named "${name}" is connected: give this one another name with --name`);
}

function nameIsTaken({ name }: StoredNode): AirworthyError {
  const fixes = `give this one another with --name, or if it is ${name} or replaces it, run \`airworthy nodes ${name} --admit\``;
  return new AirworthyError('conflict', `the name "${name}" belongs to a node that is away: ${fixes}`);
}

/** A name that an operator gave a node holds until its agent reports a different name from before. */
export function withOperatorsName(node: StoredNode | undefined, inventory: NodeInventory): NodeInventory {
  const isRenamed = node?.inventory.nameOnNode === inventory.name;
  return isRenamed ? { ...inventory, name: node.name, nameOnNode: inventory.name } : inventory;
}

/** Decides which machine may speak as which node. */
export class Admission {
  /** Called before a machine takes another's name. It may refuse that by throwing. */
  onReplacing: (oldId: string, newId: string) => void = () => undefined;
  /** When each node that has not connected since joined, in real time. */
  private readonly joinedAtMs = new Map<string, number>();

  /** The collector's own absence is not held against a node. */
  private readonly startedAtMs: number;

  constructor(private readonly options: AdmissionOptions) {
    this.startedAtMs = options.clock.nowMs();
  }

  async join({ secret, inventory: given, ...request }: JoinRequest): Promise<JoinResponse & { token: Token }> {
    const { stores, authority, certificateLifetimeMs } = this.options;
    const token = stores.tokens.verify(secret, ['join']);
    checkNodeName(given.name);
    const renamed = this.onHardwareOf(given).find((node) => node.inventory.nameOnNode === given.name);
    const inventory = withOperatorsName(renamed, given);
    const alive = await this.aliveAmong(
      [stores.nodes.named(inventory.name) ?? [], this.onHardwareOf(inventory)].flat(),
    );
    const nodeId = this.recognise(inventory, alive);
    // Taken from the clock, so that it also rises in a collector restored from a backup.
    const generation = Math.max(Date.now(), (stores.nodes.get(nodeId)?.generation ?? 0) + 1);
    const issued = await authority.issue(nodeId, generation, request, certificateLifetimeMs);
    if (this.recognise(inventory, alive) !== nodeId)
      throw new AirworthyError('conflict', 'another machine like it joined at the same moment');
    this.save(nodeId, inventory, generation);
    this.joinedAtMs.set(nodeId, Date.now());
    return { nodeId, ...issued, token };
  }

  renew({ nodeId, generation }: Peer, request: RenewRequest): Promise<RenewResponse> {
    return this.options.authority.issue(nodeId, generation, request, this.options.certificateLifetimeMs);
  }

  /** `certificate` is absent unless TLS found it valid and signed by our CA. */
  authenticate(certificate: ShownCertificate | undefined): Peer {
    const expiresAtMs = Date.parse(certificate?.valid_to ?? '');
    const { authority, certificateLifetimeMs } = this.options;
    const authorityPin = certificate && authority.pinOfIssuer(certificate);
    if (!certificate || !authorityPin || !(expiresAtMs > Date.now()))
      throw new AirworthyError('unauthenticated', `its certificate is missing, expired or another CA's: ${JOIN_AGAIN}`);
    const renewAtMs = authorityPin === authority.current.pin ? expiresAtMs - (certificateLifetimeMs * 2) / 3 : 0;
    const nodeId = String(certificate.subject.CN);
    const peer = {
      // Lists of the fleet look its session up with the store's string, which is fastest where that is the key itself.
      nodeId: this.options.stores.nodes.get(nodeId)?.id ?? nodeId,
      generation: Number(certificate.subject.OU),
      authorityPin,
      renewAtMs,
    };
    this.checkIsCurrent(peer);
    return peer;
  }

  /** Checks what a node says of itself when it connects. */
  async vet({ nodeId }: Peer, inventory: NodeInventory): Promise<void> {
    const { nodes } = this.options.stores;
    const node = nodes.get(nodeId);
    if (node && this.isCopy(node, inventory))
      throw new AirworthyError('unauthenticated', `its identity was copied from ${node.name}: ${JOIN_AGAIN}`);
    if (node?.name !== inventory.name) checkNodeName(inventory.name);
    const holder = nodes.named(inventory.name);
    if (holder && holder !== node && (await this.options.isAlive(holder.id))) throw nameIsConnected(holder);
  }

  /**
   * A node that a restored collector does not know is taken on its certificate's word. It may have replaced the one
   * that has its name in the backup, so that one keeps the name only if it reconnects.
   */
  accept(peer: Peer, inventory: NodeInventory): void {
    const { nodes } = this.options.stores;
    this.checkIsCurrent(peer);
    const [node, holder] = [nodes.get(peer.nodeId), nodes.named(inventory.name)];
    const isKept = holder && holder !== node && holder.claim !== 'open' && !hasNoAgent(holder.inventory);
    if (isKept && (node || this.awayMs(holder) < RECONNECT_MS)) throw nameIsTaken(holder);
    this.save(peer.nodeId, inventory, peer.generation);
    this.joinedAtMs.delete(peer.nodeId);
  }

  /** For another machine that came with the node's name or identity while the node was connected. */
  noteRival(nodeId: string, inventory: NodeInventory): void {
    const { nodes } = this.options.stores;
    const node = nodes.get(nodeId);
    const likeness = node && likenessOf(node, inventory);
    if (node && likeness !== 'same-board' && node.claim !== 'imitated')
      nodes.setClaim(node, likeness === 'same-parts' ? 'imitated' : 'contested');
  }

  revoke(nodeId: string): void {
    const node = this.require(nodeId);
    this.options.stores.nodes.save(nodeId, node.inventory, node.lastSeenMs, { revoked: true, retired: node.retired });
  }

  /** Lets a revoked node join again, and the next machine that asks have the name of a node that is away. */
  async admit(nodeId: string): Promise<void> {
    const { stores, isAlive } = this.options;
    const node = this.require(nodeId);
    const { inventory, lastSeenMs, generation, retired } = node;
    // The certificates that were revoked may have been stolen, so they stay void.
    if (node.revoked)
      stores.nodes.save(nodeId, inventory, lastSeenMs, { revoked: false, generation: generation + 1, retired });
    stores.nodes.setClaim(node, retired || (await isAlive(nodeId)) ? undefined : 'open');
  }

  private require(nodeId: string): StoredNode {
    const node = this.options.stores.nodes.get(nodeId);
    if (!node) throw new AirworthyError('not-found', `no node has the id "${nodeId}"`);
    return node;
  }

  private save(nodeId: string, inventory: NodeInventory, generation: number): void {
    const { stores, clock } = this.options;
    const holder = stores.nodes.named(inventory.name);
    if (holder && holder.id !== nodeId) this.onReplacing(holder.id, nodeId);
    stores.nodes.save(nodeId, inventory, clock.nowMs(), { generation });
    if (holder?.claim === 'open') stores.nodes.setClaim(holder, undefined);
  }

  private checkIsCurrent({ nodeId, generation, authorityPin }: Peer): void {
    if (!this.options.authority.isActive(authorityPin))
      throw new AirworthyError('unauthenticated', `its CA was retired: ${JOIN_AGAIN}`);
    const node = this.options.stores.nodes.get(nodeId);
    if (node?.revoked) throw wasRevoked(node);
    if (node && generation < node.generation)
      throw new AirworthyError(
        'unauthenticated',
        `${node.name} was revoked or has joined again since this certificate was issued: ${JOIN_AGAIN}`,
      );
  }

  private async aliveAmong(nodes: StoredNode[]): Promise<Set<StoredNode>> {
    const answers = await Promise.all(nodes.map(({ id }) => this.options.isAlive(id)));
    return new Set(nodes.filter((_, place) => answers[place]));
  }

  private onHardwareOf(inventory: NodeInventory): StoredNode[] {
    const { nodes } = this.options.stores;
    const isAlike = (node: StoredNode): boolean => isSame(likenessOf(node, inventory));
    const marked = nodes.resembling(inventory).filter(isAlike);
    // Of a node that has no agent only the GPUs are known, and the exporter may call it by another name.
    return marked.length > 0 ? marked : nodes.list().filter((node) => hasNoAgent(node.inventory) && isAlike(node));
  }

  /** The id of the node that a joining machine is, or a new one. Throws where it may not have its name. */
  private recognise(inventory: NodeInventory, alive: ReadonlySet<StoredNode>): string {
    const { nodes } = this.options.stores;
    const holder = nodes.named(inventory.name);
    if (!holder) return this.earlierNodeOf(inventory, alive)?.id ?? nodes.newId(inventory);
    if (alive.has(holder)) {
      this.noteRival(holder.id, inventory);
      throw nameIsConnected(holder);
    }
    const likeness = likenessOf(holder, inventory);
    if (holder.revoked && (isSame(likeness) || likeness === 'unknown')) throw wasRevoked(holder);
    if (hasNoAgent(holder.inventory) && !inventory.simulated) return holder.id;
    if (likeness === 'same-board' || (likeness === 'same-parts' && holder.claim !== 'imitated')) return holder.id;
    if (!this.isNameGivenUp(holder)) throw nameIsTaken(holder);
    if (likeness === 'same-parts') return holder.id;
    return this.earlierNodeOf(inventory, alive)?.id ?? (likeness === 'unknown' ? holder.id : nodes.newId(inventory));
  }

  /** The node that this machine was under another name. Hardware that several nodes run on identifies none of them. */
  private earlierNodeOf(inventory: NodeInventory, alive: ReadonlySet<StoredNode>): StoredNode | undefined {
    const alike = this.onHardwareOf(inventory);
    const revoked = alike.find(({ revoked }) => revoked);
    if (revoked) throw wasRevoked(revoked);
    const [node] = alike;
    if (!node || alike.length > 1 || alive.has(node)) return undefined;
    const isStarting = Date.now() - (this.joinedAtMs.get(node.id) ?? 0) < FIRST_CONNECTION_MS;
    return isStarting && isSameBoot(node.inventory, inventory) ? undefined : node;
  }

  /** A node that is merely restarting keeps its name, and so does one with a fault, until an operator decides. */
  private isNameGivenUp(node: StoredNode): boolean {
    if (node.claim) return node.claim === 'open';
    const state = this.options.stores.nodeRecords.get(node.id);
    return isUnderRepair(state) || (!state.quarantine && !state.unsettled && this.awayMs(node) >= NAME_KEPT_MS);
  }

  private awayMs({ lastSeenMs }: StoredNode): number {
    return this.options.clock.nowMs() - Math.max(lastSeenMs, this.startedAtMs);
  }

  /** New NICs alone may be a repair. With new GPUs too, or after a rival was seen, it is another machine. */
  private isCopy(node: StoredNode, inventory: NodeInventory): boolean {
    const likeness = likenessOf(node, inventory);
    if (likeness !== 'other-parts') return likeness === 'other-board';
    if (node.claim) return node.claim !== 'open';
    const hasOtherGpus = node.inventory.gpus.length > 0 && inventory.gpus.length > 0;
    return hasOtherGpus && !isUnderRepair(this.options.stores.nodeRecords.get(node.id));
  }
}
