import { setImmediate } from 'node:timers/promises';
import { encodeBlock } from '../../../shared/codec/block.js';
import { AirworthyError, messageOf } from '../../../shared/errors.js';
import { formatTime } from '../../../shared/format.js';
import type { Logger } from '../../../shared/logger.js';
import { hasNoAgent } from '../../../shared/model/inventory.js';
import type { TelemetryRule } from '../../../shared/rules/telemetry/layout.js';
import type { Sliced } from '../../../shared/sliced.js';
import { type Clock, sleep } from '../../../shared/time/clock.js';
import { HOUR_MS } from '../../../shared/units.js';
import type { CollectorEvents } from '../../collector-events.js';
import { inTurns } from '../../in-turns.js';
import type { IncomingBlock } from '../../store/samples/open-segment.js';
import type { Store } from '../../store/store.js';
import { REVOKED, type Source } from '../source.js';
import { ExportedFleet, type ExportedNode, type Moment, STALE_MS } from './exported-fleet.js';
import { History } from './history.js';
import { NodeMatcher } from './node-matcher.js';
import { type Page, PageQueries } from './page-queries.js';
import type { SourceSettings } from './settings.js';

const CURSOR = 'prometheus';
/** Only this much of the history is stored as samples, for charts. Prometheus has the rest. */
const CHARTED_MS = HOUR_MS;
/**
 * Longer than the rules take to find a GPU missing. The GPU is then dropped, so that it does not undo its node's
 * release.
 */
const KEEPS_ABSENT_MS = 2 * STALE_MS;

interface Cursor {
  /** The last step that had any sample. Later ones are asked for again, since a server may get them late. */
  readThroughMs: number;
  heldXids: Record<string, number[]>;
}

/** What the source needs of the monitor. */
export interface HistoryTaker {
  readonly telemetryRules: readonly TelemetryRule[];
  takeHistory(history: History, nodeIds: ReadonlyMap<ExportedNode, string>): void;
}

interface Dependencies {
  store: Store;
  settings: SourceSettings;
  ingest: { append(blocks: IncomingBlock[]): Promise<void> };
  events: CollectorEvents;
  clock: Clock;
  logger: Logger;
}

/** Follows dcgm-exporter's series in Prometheus, and stores them as an agent's samples and events would be. */
export class PrometheusSource implements Source {
  /** Why the last poll failed, and how many have in a row. */
  failure?: { message: string; count: number };
  private readonly stopping = new AbortController();
  private readonly queries: PageQueries;
  private readonly stepMs: number;
  private readonly announced = new Set<string>();
  private readonly warned = new Set<string>();
  private fleet?: ExportedFleet;
  private hasPolled = false;
  /** The steps that this collector has read since the last gap in all of them. */
  private unbroken?: { fromMs: number; toMs: number };
  private running?: Promise<void>;

  constructor(private readonly uses: Dependencies) {
    this.queries = new PageQueries(uses.settings, this.stopping.signal);
    this.stepMs = Math.round(uses.settings.step * 1000);
  }

  get isUp(): boolean {
    return this.hasPolled && !this.failure;
  }

  /** The store went back to a replica or a backup, and the time that it lost has yet to be read again. */
  get isRereading(): boolean {
    const { cursors, succession } = this.uses.store;
    return (cursors.get<Cursor>(CURSOR)?.readThroughMs ?? 0) < (succession.get('rollback')?.atMs ?? 0);
  }

  start(monitor: HistoryTaker): void {
    this.running = this.run(monitor);
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    await this.running;
  }

  isConnected(nodeId: string): boolean {
    const node = this.uses.store.nodes.get(nodeId);
    if (!this.isUp || !node || node.revoked || !hasNoAgent(node.inventory)) return false;
    return this.presentMs() - node.lastSeenMs <= STALE_MS + this.stepMs;
  }

  lastHeardMs(nodeId: string): number | undefined {
    const node = this.uses.store.nodes.get(nodeId);
    return hasNoAgent(node?.inventory) ? node?.lastSeenMs : undefined;
  }

  whyUnheard(nodeId: string): string {
    if (this.uses.store.nodes.get(nodeId)?.revoked) return REVOKED;
    return `It has no agent, and ${this.failure?.message ?? 'no fresh readings of it have come from Prometheus'}.`;
  }

  /** For how long other nodes have had readings and this one has not. Undefined while that cannot be told. */
  silenceMs(nodeId: string): number | undefined {
    const { unbroken, isUp } = this;
    return isUp && unbroken ? unbroken.toMs - Math.max(unbroken.fromMs, this.lastHeardMs(nodeId) ?? 0) : undefined;
  }

  private async run(monitor: HistoryTaker): Promise<void> {
    const { clock, logger, settings } = this.uses;
    const { signal } = this.stopping;
    while (!signal.aborted) {
      const askedMs = this.presentMs();
      try {
        await this.poll(monitor, askedMs);
        if (this.failure) logger.info({}, 'Prometheus answers again');
        this.failure = undefined;
      } catch (error) {
        if (signal.aborted) return;
        const message = messageOf(error);
        if (!(error instanceof AirworthyError)) logger.error({ err: error }, "could not store Prometheus's series");
        else if (!this.failure) logger.warn({ reason: message }, 'cannot read Prometheus');
        this.failure = { message, count: (this.failure?.count ?? 0) + 1 };
        // It may have gone past what was stored, so the next poll begins at the cursor again.
        this.fleet = undefined;
      }
      this.hasPolled = true;
      this.announcePresence();
      const dueMs = (this.failure ? this.presentMs() : askedMs) + this.stepMs + settings.delay * 1000;
      await sleep(clock, Math.min(this.stepMs, dueMs - clock.nowMs()), signal).catch(() => undefined);
    }
  }

  /** The end of the last step whose samples have all had time to arrive. */
  private presentMs(): number {
    const { clock, settings } = this.uses;
    return this.wholeSteps(clock.nowMs() - settings.delay * 1000);
  }

  private wholeSteps(ms: number): number {
    return Math.floor(ms / this.stepMs) * this.stepMs;
  }

  private async poll(monitor: HistoryTaker, toMs: number): Promise<void> {
    const { store, logger } = this.uses;
    if (!store.cursors.get(CURSOR)) await this.readHistory(monitor, toMs);
    const cursorOf = (): Cursor => store.cursors.get<Cursor>(CURSOR) as Cursor;
    const { readThroughMs, heldXids } = cursorOf();
    const fleet = this.fleet ?? new ExportedFleet(this.stepMs, heldXids);
    this.fleet = fleet;
    fleet.keepsAbsentMs = KEEPS_ABSENT_MS;
    for await (const page of this.queries.pages(this.wholeSteps(readThroughMs), toMs))
      await this.storePage(page, fleet, false);
    for (const problem of fleet.problems.values()) {
      if (!this.warned.has(problem)) logger.warn({ problem }, "left out some of Prometheus's series");
      this.warned.add(problem);
    }
    const lastMs = cursorOf().readThroughMs;
    if (toMs - lastMs > STALE_MS) throw this.nothingIn(fleet, lastMs);
  }

  private nothingIn({ problems }: ExportedFleet, sinceMs: number): AirworthyError {
    const [problem] = problems.values();
    if (!problem) return this.queries.nothingFound(`since ${formatTime(sinceMs)}`);
    return new AirworthyError('invalid-input', `In Prometheus, ${problem}: set \`selector\` or \`nodeLabel\``);
  }

  /** It is stored in one commit, so a collector that stops before that reads it again. */
  private async readHistory(monitor: HistoryTaker, toMs: number): Promise<void> {
    const { store, settings, logger, events } = this.uses;
    const fromMs = this.wholeSteps(toMs - Math.max(settings.history * 1000, STALE_MS));
    const history = new History(monitor.telemetryRules, this.stepMs);
    const queries = new PageQueries(settings, this.stopping.signal, history.needs);
    if (!this.failure) logger.info({ since: formatTime(fromMs) }, "reading Prometheus's history");
    for await (const page of queries.pages(fromMs, toMs)) await this.inTurns(history.take(page));
    const { span, fleet } = history;
    if (!span) throw this.nothingIn(fleet, fromMs);
    const nodeIds = new NodeMatcher(store, fleet, events).addPast(span.toMs);
    store.commit(() => {
      monitor.takeHistory(history, nodeIds);
      store.cursors.save(CURSOR, { readThroughMs: span.toMs, heldXids: fleet.heldXids } satisfies Cursor);
    });
    logger.info({ nodes: new Set(nodeIds.values()).size, since: formatTime(span.fromMs) }, "read Prometheus's history");
    this.fleet = fleet;
    const charted = new ExportedFleet(this.stepMs);
    for await (const page of this.queries.pages(this.wholeSteps(Math.max(fromMs, toMs - CHARTED_MS)), span.toMs))
      await this.storePage(page, charted, true);
  }

  private inTurns<T>(work: Sliced<T>): Promise<T> {
    return inTurns(this.uses.clock, work, { signal: this.stopping.signal });
  }

  /** A `backlog` has been judged already. */
  private async storePage(page: Page, fleet: ExportedFleet, backlog: boolean): Promise<void> {
    const { store, events, ingest, clock } = this.uses;
    const matcher = new NodeMatcher(store, fleet, backlog ? undefined : events);
    const release = clock.hold();
    try {
      for (const moment of fleet.moments(page)) {
        const blocks = await this.inTurns(this.encodeFrames(moment, matcher, backlog));
        if (!backlog) for (const { nodeId } of blocks) store.nodes.touch(nodeId, moment.atMs);
        await ingest.append(blocks);
        if (!backlog) this.storeEvents(moment, matcher, fleet);
        await setImmediate();
      }
    } finally {
      release();
    }
  }

  /** A block's number is its step, so one that is read again after a crash is known for a repeat. */
  private *encodeFrames({ atMs, frames }: Moment, matcher: NodeMatcher, backlog: boolean): Sliced<IncomingBlock[]> {
    const blocks = [];
    for (const { node, frame } of frames) {
      const nodeId = matcher.idOf(node, frame.columns);
      if (nodeId === undefined) continue;
      const { columns, values, periodMs } = frame;
      const dictionary = matcher.dictionaryOf(nodeId, columns);
      const samples = Array.from(values, (_, at) => values.subarray(at, at + 1));
      const body = encodeBlock({ startMs: atMs, periodMs, series: columns.series, columns: samples }, dictionary);
      yield blocks.push({ nodeId, epoch: this.stepMs, sequence: atMs / this.stepMs, backlog, body });
    }
    // An agent may have joined since the first of them was made.
    return blocks.filter(({ nodeId }) => this.lastHeardMs(nodeId) !== undefined);
  }

  private storeEvents({ atMs, xids }: Moment, matcher: NodeMatcher, { heldXids }: ExportedFleet): void {
    const { store, events } = this.uses;
    const own = xids.flatMap(({ node, event }) => {
      const nodeId = matcher.idOf(node);
      return nodeId === undefined ? [] : { nodeId, event };
    });
    const added = store.commit(() => {
      store.cursors.save(CURSOR, { readThroughMs: atMs, heldXids } satisfies Cursor);
      return own.flatMap(({ nodeId, event }) => store.events.add(nodeId, [event], event.atMs));
    });
    for (const event of added) events.emit('events', event.nodeId, [event]);
    const { fromMs = atMs, toMs = atMs } = this.unbroken ?? {};
    this.unbroken = { fromMs: atMs - toMs > STALE_MS ? atMs : fromMs, toMs: atMs };
  }

  private announcePresence(): void {
    for (const { id, inventory } of this.uses.store.nodes.list()) {
      const isConnected = this.isConnected(id);
      if (!hasNoAgent(inventory) || isConnected === this.announced.has(id)) continue;
      if (isConnected) this.announced.add(id);
      else this.announced.delete(id);
      this.uses.events.emit('presence', id, isConnected);
    }
  }
}
