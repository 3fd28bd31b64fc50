import { AirworthyError } from '../../../shared/errors.js';
import type { Logger } from '../../../shared/logger.js';
import type { NodeInventory } from '../../../shared/model/inventory.js';
import type { Clock } from '../../../shared/time/clock.js';
import type { ConnectResponse, Hello } from '../../../shared/wire/messages.js';
import { type Admission, type Peer, withOperatorsName } from '../../access/admission.js';
import type { Fence } from '../../access/fence.js';
import type { CollectorEvents } from '../../collector-events.js';
import type { IngestStores } from '../../store/ingest-stores.js';
import type { Wanted } from '../source.js';
import type { Intake, Notice } from './intake.js';
import type { Link } from './link.js';
import type { PlacedNote } from './news.js';
import type { Receiver } from './receiver.js';

export interface SessionsOptions {
  stores: IngestStores;
  events: CollectorEvents;
  clock: Clock;
  logger: Logger;
  admission: Admission;
  fence: Fence;
  intake: Intake;
  receiver: Link<Receiver>;
  /** Where else agents may find the collector, as HOST:PORT. */
  standbys?: string[];
  /** Where it gives false, agents get no assignment, and so go on with what they are doing. */
  mayAssign?(): boolean;
  /** How long a connected agent has to show that it is alive when another claims its node. */
  probeDeadlineMs: number;
}

/** A stream that the receiver has open. */
interface Caller {
  sessionId: number;
  peer: Peer;
  /** Of the agent's process; known from its hello. */
  epoch?: number;
}

const NOTHING_WANTED: Wanted = { maintenance: false };

/** The connected agents, as the main thread knows them: at most one for each node. */
export class Sessions {
  readonly byNode = new Map<string, Caller>();
  private readonly all = new Map<number, Caller>();
  private readonly wanted = new Map<string, Wanted>();

  constructor(private readonly options: SessionsOptions) {}

  waveOf(nodeId: string): string | undefined {
    return this.wanted.get(nodeId)?.waveId;
  }

  assign(nodeId: string, wanted: Wanted): void {
    this.wanted.set(nodeId, wanted);
    const caller = this.byNode.get(nodeId);
    if (caller) this.sendAssignment(caller);
  }

  /** One that does not answer is disconnected. */
  async isAlive(nodeId: string): Promise<boolean> {
    const { receiver, probeDeadlineMs } = this.options;
    const caller = this.byNode.get(nodeId);
    if (!caller) return false;
    const isAlive = await receiver.ask('isAlive', caller.sessionId, probeDeadlineMs);
    if (!isAlive) this.forget(caller);
    return isAlive;
  }

  open(sessionId: number, peer: Peer): void {
    this.all.set(sessionId, { sessionId, peer });
  }

  take(note: PlacedNote): void {
    const caller = this.all.get(note.sessionId);
    if (!caller) return;
    const fail = (error: unknown): void => this.close(caller, error);
    try {
      if (note.kind === 'closed') this.forget(caller);
      else if (note.kind === 'hello') this.greet(caller, note.hello, note.revision).catch(fail);
      else if (note.kind === 'inventory') this.takeInventory(caller, this.named(caller.peer.nodeId, note.inventory));
      else this.notify((events) => events.emit('status', caller.peer.nodeId, note.status));
    } catch (error) {
      fail(error);
    }
  }

  send({ sessionId }: Caller, response: ConnectResponse): void {
    this.options.receiver.tell('send', sessionId, response);
  }

  /** The agent is told the reason, if there is one. */
  close(caller: Caller, reason?: unknown): void {
    const { logger, receiver } = this.options;
    const isTold = !reason || reason instanceof AirworthyError;
    if (!isTold) logger.error({ nodeId: caller.peer.nodeId, err: reason }, "a node's stream failed");
    const told = reason instanceof AirworthyError ? { code: reason.code, message: reason.message } : undefined;
    receiver.tell('disconnect', caller.sessionId, told);
    this.forget(caller);
  }

  closeAll(reason: AirworthyError): void {
    for (const caller of this.all.values()) this.close(caller, reason);
  }

  /**
   * While a node's records cannot be filed, its status would overtake them, and its hello would have them counted as
   * lost. So it is kept out, and keeps its later records itself.
   */
  keepOut(nodeIds: ReadonlySet<string>, cause: string): void {
    const refusal = new AirworthyError('unavailable', `the collector cannot write to its store: ${cause}`);
    for (const caller of this.all.values()) if (nodeIds.has(caller.peer.nodeId)) this.close(caller, refusal);
  }

  notify(notice: Notice): void {
    try {
      notice(this.options.events);
    } catch (error) {
      this.options.logger.error({ err: error }, 'what a node sent was stored, but acting on it failed');
    }
  }

  private async greet(caller: Caller, hello: Hello, revision: number | undefined): Promise<void> {
    const { admission, intake, receiver, fence, stores, clock, logger } = this.options;
    const { peer, sessionId } = caller;
    const { nodeId } = peer;
    caller.epoch = hello.epoch;
    fence.hearAgent(hello.collectorEpoch, hello.inventory.name);
    await admission.vet(peer, this.named(nodeId, hello.inventory));
    for (let other = this.byNode.get(nodeId); other && this.all.has(sessionId); other = this.byNode.get(nodeId)) {
      if (other.epoch === hello.epoch || other.peer.generation < peer.generation) this.close(other);
      else if (await this.isAlive(nodeId)) {
        admission.noteRival(nodeId, hello.inventory);
        throw new AirworthyError('conflict', 'another agent with this identity is connected: was its folder copied?');
      }
    }
    if (!this.all.has(sessionId)) return;
    const inventory = this.named(nodeId, hello.inventory);
    intake.admitInventory(nodeId, inventory, (notice) => this.notify(notice));
    admission.accept(peer, inventory);
    const notice = intake.reconcile(nodeId, hello);
    receiver.tell('accept', sessionId);
    this.welcome(caller, hello);
    stores.nodes.touch(nodeId, clock.nowMs());
    this.byNode.set(nodeId, caller);
    logger.debug({ nodeId, name: inventory.name }, 'a node connected');
    const before = this.wanted.get(nodeId);
    this.notify((events) => {
      events.emit('presence', nodeId, true);
      events.emit('inventory', nodeId, inventory);
    });
    if (notice) this.notify(notice);
    // Always one, so that an agent drops a step that nobody wants any more.
    if (this.wanted.get(nodeId) === before) this.sendAssignment(caller);
    this.send(caller, { handledRevision: revision, receipts: [], renew: peer.renewAtMs <= Date.now() });
  }

  private welcome(caller: Caller, { kept = [] }: Hello): void {
    const { stores, fence, standbys = [] } = this.options;
    const resend = kept.flatMap((receipt) => stores.recordReceipts.lacking(caller.peer.nodeId, receipt) ?? []);
    if (fence.epoch > 0 || standbys.length + resend.length > 0)
      this.send(caller, { receipts: [], welcome: { collectorEpoch: fence.prove(), standbys, resend } });
  }

  private named(nodeId: string, inventory: NodeInventory): NodeInventory {
    return withOperatorsName(this.options.stores.nodes.get(nodeId), inventory);
  }

  private takeInventory({ peer }: Caller, inventory: NodeInventory): void {
    const { nodeId } = peer;
    const { name, host } = this.options.stores.nodes.get(nodeId)?.inventory ?? inventory;
    if (inventory.name !== name || inventory.host.hardwareId !== host.hardwareId)
      throw new AirworthyError('conflict', "the node's name or hardware changed, so it must connect anew");
    this.options.intake.admitInventory(nodeId, inventory, (notice) => this.notify(notice));
    this.options.admission.accept(peer, inventory);
    this.notify((events) => events.emit('inventory', nodeId, inventory));
  }

  private sendAssignment({ sessionId, peer }: Caller): void {
    if (this.options.mayAssign?.() === false) return;
    this.options.receiver.tell('assign', sessionId, this.wanted.get(peer.nodeId) ?? NOTHING_WANTED);
  }

  private forget(caller: Caller): void {
    const { nodeId } = caller.peer;
    this.all.delete(caller.sessionId);
    if (this.byNode.get(nodeId) !== caller) return;
    this.byNode.delete(nodeId);
    this.notify((events) => events.emit('presence', nodeId, false));
  }
}
