import { AirworthyError, messageOf } from '../../../shared/errors.js';
import type { Logger } from '../../../shared/logger.js';
import type { NodeInventory } from '../../../shared/model/inventory.js';
import type { Clock } from '../../../shared/time/clock.js';
import type { ConnectRequest, Hello } from '../../../shared/wire/messages.js';
import { type Admission, type Peer, withOperatorsName } from '../../access/admission.js';
import type { Fence } from '../../access/fence.js';
import type { CollectorEvents } from '../../collector-events.js';
import type { IngestStores } from '../../store/ingest-stores.js';
import type { Wanted } from '../source.js';
import { GroupCommit } from './group-commit.js';
import type { Notice } from './intake.js';
import { Intake } from './intake.js';
import type { QuotaSettings } from './quota.js';
import { type ConnectCall, Session } from './session.js';

export interface SessionsOptions {
  stores: IngestStores;
  events: CollectorEvents;
  clock: Clock;
  logger: Logger;
  admission: Admission;
  fence: Fence;
  /** Where else agents may find the collector, as HOST:PORT. */
  standbys?: string[];
  /** Where it gives false, agents get no assignment, and so go on with what they are doing. */
  mayAssign?(): boolean;
  quota?: QuotaSettings;
  /** As the stores were opened. */
  durable: boolean;
  /** How long a connected agent has to show that it is alive when another claims its node. */
  probeDeadlineMs: number;
  /** How long a connection may take over its handshake or its hello, or stay without a call. */
  idleDeadlineMs: number;
}

const NOTHING_WANTED: Wanted = { maintenance: false };

/** The connected agents: at most one for each node. */
export class Sessions {
  readonly intake: Intake;
  readonly commits: GroupCommit;
  readonly byNode = new Map<string, Session>();
  private readonly all = new Set<Session>();
  private readonly wanted = new Map<string, Wanted>();

  constructor(private readonly options: SessionsOptions) {
    const { stores, clock, logger, durable, quota } = options;
    this.intake = new Intake({ stores, clock, logger, quota, waveOf: (nodeId) => this.wanted.get(nodeId)?.waveId });
    const notify = (notice: Notice): void => this.notify(notice);
    this.commits = new GroupCommit({ intake: this.intake, logger, lingers: durable, notify });
  }

  assign(nodeId: string, wanted: Wanted): void {
    this.wanted.set(nodeId, wanted);
    const session = this.byNode.get(nodeId);
    if (session) this.sendAssignment(session);
  }

  async isAlive(nodeId: string): Promise<boolean> {
    return (await this.byNode.get(nodeId)?.isAlive(this.options.probeDeadlineMs)) ?? false;
  }

  open(peer: Peer, call: ConnectCall): void {
    const session: Session = new Session(peer, call, this.options.clock, (reason) => {
      clearTimeout(helloDeadline);
      this.forget(session, reason);
    });
    const fail = (error: unknown): void => session.close(error);
    const helloDeadline = setTimeout(
      () => fail(new AirworthyError('timed-out', 'no hello came')),
      this.options.idleDeadlineMs,
    );
    this.all.add(session);
    call.on('data', (request: ConnectRequest | Error) => {
      if (session.isClosed) return;
      try {
        if (request instanceof Error) throw request;
        if (this.byNode.get(peer.nodeId) === session) return this.receive(session, request);
        if (!request.hello || session.epoch !== 0)
          throw new AirworthyError('invalid-input', 'a stream starts with one hello, and waits for its answer');
        clearTimeout(helloDeadline);
        session.epoch = request.hello.epoch;
        this.greet(session, request.hello, request.revision).catch(fail);
      } catch (error) {
        fail(error);
      }
    });
    call.on('end', () => {
      this.commits.flush();
      session.close();
    });
  }

  closeAll(reason = new AirworthyError('cancelled', 'the collector is stopping')): void {
    this.commits.flush();
    for (const session of this.all) session.close(reason);
  }

  private async greet(session: Session, hello: Hello, revision: number | undefined): Promise<void> {
    const { nodeId, peer } = session;
    const { epoch } = hello;
    this.options.fence.hearAgent(hello.collectorEpoch, hello.inventory.name);
    await this.options.admission.vet(peer, this.named(nodeId, hello.inventory));
    for (let other = this.byNode.get(nodeId); other && !session.isClosed; other = this.byNode.get(nodeId)) {
      if (other.epoch === epoch || other.peer.generation < peer.generation) other.close();
      else if (await other.isAlive(this.options.probeDeadlineMs)) {
        this.options.admission.noteRival(nodeId, hello.inventory);
        throw new AirworthyError('conflict', 'another agent with this identity is connected: was its folder copied?');
      }
    }
    if (session.isClosed) return;
    const inventory = this.named(nodeId, hello.inventory);
    this.intake.admitInventory(nodeId, inventory, (notice) => this.notify(notice));
    this.options.admission.accept(peer, inventory);
    const notices = this.intake.reconcile(nodeId, hello);
    this.welcome(session, hello);
    this.options.stores.nodes.touch(nodeId, this.options.clock.nowMs());
    this.byNode.set(nodeId, session);
    this.options.logger.debug({ nodeId, name: inventory.name }, 'a node connected');
    const before = this.wanted.get(nodeId);
    this.notify((events) => {
      events.emit('presence', nodeId, true);
      events.emit('inventory', nodeId, inventory);
    });
    for (const notice of notices) this.notify(notice);
    // Always one, so that an agent drops a step that nobody wants any more.
    if (this.wanted.get(nodeId) === before) this.sendAssignment(session);
    session.send({ handledRevision: revision, receipts: [], renew: peer.renewAtMs <= Date.now() });
  }

  private welcome(session: Session, { kept = [] }: Hello): void {
    const { stores, fence, standbys = [] } = this.options;
    const resend = kept.flatMap((receipt) => stores.recordReceipts.lacking(session.nodeId, receipt) ?? []);
    if (fence.epoch > 0 || standbys.length + resend.length > 0)
      session.send({ receipts: [], welcome: { collectorEpoch: fence.prove(), standbys, resend } });
  }

  private receive(session: Session, request: ConnectRequest): void {
    const { nodeId } = session;
    const { item, status, inventory, dictionary, handledRevision } = request;
    this.options.stores.nodes.touch(nodeId, this.options.clock.nowMs());
    if (handledRevision) session.noteAnswer(handledRevision);
    if (dictionary) this.intake.takeDictionary(nodeId, dictionary);
    else if (status) this.commits.add(session, request, (events) => events.emit('status', nodeId, status));
    else if (inventory) this.commits.add(session, request, this.takeInventory(session, this.named(nodeId, inventory)));
    // A revision with nothing that this release knows comes from a newer agent, which still needs its answer.
    else if (item || request.revision) this.commits.add(session, request);
  }

  private named(nodeId: string, inventory: NodeInventory): NodeInventory {
    return withOperatorsName(this.options.stores.nodes.get(nodeId), inventory);
  }

  private takeInventory({ nodeId, peer }: Session, inventory: NodeInventory): Notice {
    const { name, host } = this.options.stores.nodes.get(nodeId)?.inventory ?? inventory;
    if (inventory.name !== name || inventory.host.hardwareId !== host.hardwareId)
      throw new AirworthyError('conflict', "the node's name or hardware changed, so it must connect anew");
    this.intake.admitInventory(nodeId, inventory, (notice) => this.notify(notice));
    this.options.admission.accept(peer, inventory);
    return (events) => events.emit('inventory', nodeId, inventory);
  }

  private sendAssignment(session: Session): void {
    if (this.options.mayAssign?.() === false) return;
    session.ask({ ...(this.wanted.get(session.nodeId) ?? NOTHING_WANTED), collectorNowMs: this.options.clock.nowMs() });
  }

  private forget(session: Session, reason: unknown): void {
    const { nodeId } = session;
    this.all.delete(session);
    if (!(reason instanceof AirworthyError)) {
      if (reason) this.options.logger.error({ nodeId, err: reason }, "a node's stream failed");
    } else if (reason.code !== 'cancelled' && reason.code !== 'unavailable') {
      this.options.logger.warn({ nodeId, reason: messageOf(reason) }, "ended a node's stream");
    }
    if (this.byNode.get(nodeId) !== session) return;
    this.byNode.delete(nodeId);
    this.notify((events) => events.emit('presence', nodeId, false));
  }

  private notify(notice: Notice): void {
    try {
      notice(this.options.events);
    } catch (error) {
      this.options.logger.error({ err: error }, 'what a node sent was stored, but acting on it failed');
    }
  }
}
