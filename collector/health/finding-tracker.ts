import { findCauses } from '../../shared/causes.js';
import { unique } from '../../shared/collections.js';
import { isNodesFault, severityOf } from '../../shared/model/finding.js';
import { repairActions } from '../../shared/model/repair.js';
import { isShared } from '../../shared/model/subject.js';
import { ESCALATED } from '../../shared/next-repair.js';
import type { Clock } from '../../shared/time/clock.js';
import { MINUTE_MS } from '../../shared/units.js';
import type { Fleet } from '../fleet.js';
import type { StoredEvent } from '../store/event-store.js';
import type { Ending, FindingRecord, Sighting } from '../store/finding-store.js';
import type { Store } from '../store/store.js';
import type { NodeRecords } from './node-records.js';
import type { MonitorSettings } from './settings.js';

const SAVE_UNCHANGED_MS = MINUTE_MS;
const MAX_DOUBLINGS = 6;

interface Dependencies {
  store: Pick<Store, 'findings' | 'addCache'>;
  fleet: Fleet;
  records: NodeRecords;
  settings: MonitorSettings;
  clock: Clock;
}

function indexInto<K>(index: Map<K, Set<number>>, key: K, id: number): void {
  index.set(key, (index.get(key) ?? new Set<number>()).add(id));
}

/** The findings that are not resolved, each once and under its cause. Call what changes them inside a commit. */
export class FindingTracker {
  private readonly byId = new Map<number, FindingRecord>();
  private readonly byKey = new Map<string, FindingRecord>();
  private readonly byNode = new Map<string, Set<number>>();
  private readonly byCause = new Map<number, Set<number>>();
  private readonly listeners: ((record: FindingRecord) => void)[] = [];
  private lastId = 0;
  private isGrouped = true;

  constructor(private readonly uses: Dependencies) {
    uses.store.addCache(this);
  }

  load(): void {
    const { findings } = this.uses.store;
    for (const index of [this.byId, this.byKey, this.byNode, this.byCause]) index.clear();
    for (const record of findings.unresolved()) this.index(record);
    this.lastId = findings.lastId();
  }

  /** Groups the findings by cause. It waits for the end of a commit, since one may open thousands. */
  flush(): void {
    if (this.isGrouped) return;
    const causes = findCauses(this.all(), (nodeId, domain) => this.uses.fleet.domainOf(nodeId, domain));
    for (const [cause, members] of causes) {
      if (cause.causeId !== undefined) this.amend(cause, { causeId: undefined });
      const joined = members.filter(({ causeId }) => causeId !== cause.id);
      for (const member of joined) this.amend(member, { causeId: cause.id });
      // Whoever acknowledged or silenced the cause did not know of a worse finding under it.
      if (joined.some((member) => severityOf(member) > severityOf(cause)))
        this.amend(cause, { acknowledged: undefined, silenced: undefined });
    }
    this.isGrouped = true;
  }

  /** Called inside the commit of each change that a reader would notice. */
  onChange(listener: (record: FindingRecord) => void): void {
    this.listeners.push(listener);
  }

  /** Oldest first. */
  all(): FindingRecord[] {
    return [...this.byId.values()].sort((left, right) => left.id - right.id);
  }

  /** Resolved or not. */
  get(id: number): FindingRecord | undefined {
    return this.byId.get(id) ?? this.uses.store.findings.get(id);
  }

  active(key: string): FindingRecord | undefined {
    return this.byKey.get(key);
  }

  /** What a node reports of another's GPU is a finding of its own, and never changes the owner's. */
  keyOn(nodeId: string, { key, subject }: Pick<Sighting, 'key' | 'subject'>): string {
    return this.uses.records.isAnothers(nodeId, subject) ? `${key}@${nodeId}` : key;
  }

  ofNode(nodeId: string): FindingRecord[] {
    const ids = this.byNode.get(nodeId);
    return ids?.size ? this.lookUp(ids) : [];
  }

  membersOf({ id, resolved }: FindingRecord): FindingRecord[] {
    this.flush();
    return resolved ? this.uses.store.findings.causedBy(id) : this.lookUp(this.byCause.get(id));
  }

  /** The last finding of this key, where it was resolved so recently that another is its return. */
  recentlyResolved(key: string): FindingRecord | undefined {
    const { store, clock, settings } = this.uses;
    const earlier = store.findings.latest(key);
    return earlier?.resolved && clock.nowMs() - earlier.resolved.atMs < settings.returnWithin * 1000
      ? earlier
      : undefined;
  }

  /** Each return doubles the wait, so a condition that comes and goes ends up as one lasting finding. */
  hasBeenQuiet({ lastSeenMs, returns }: FindingRecord, seconds: number): boolean {
    const { clock, settings } = this.uses;
    const longest = Math.max(seconds, 2 * settings.quietAfter);
    const waitSeconds = Math.min(longest, seconds * 2 ** Math.min(returns, MAX_DOUBLINGS));
    return clock.nowMs() - lastSeenMs >= waitSeconds * 1000;
  }

  /** Opens the finding or brings it up to date. A fault quarantines its nodes, except that a wave's verdict does that. */
  report(given: Sighting, event?: StoredEvent): void {
    const { store, records, clock } = this.uses;
    const sighting = { ...given, key: this.keyOn(given.nodeIds[0] ?? '', given) };
    const { key, source, nodeIds, value, waveId, message } = sighting;
    const atMs = event?.receivedAtMs ?? clock.nowMs();
    const known = this.byKey.get(key);
    const isWorse = !known || severityOf(sighting) > severityOf(known);
    for (const nodeId of source !== 'wave' && isNodesFault(sighting) ? nodeIds : [])
      if (isWorse || event || !records.of(nodeId).quarantine)
        records.apply(nodeId, { type: 'fault', reason: message, atMs });
    // A wave's finding is updated only by another wave, or by something worse.
    if (!isWorse && known.source === 'wave' && source !== 'wave') return;

    const isNewOccurrence = !known || event !== undefined || source === 'wave';
    const id = known ? this.update(known, sighting, atMs, isNewOccurrence) : this.open(sighting, atMs);
    if (isNewOccurrence)
      store.findings.addOccurrence(id, { fromMs: atMs, toMs: atMs, value, waveId, eventId: event?.id });
    for (const nodeId of isNodesFault(sighting) && (isWorse || source === 'wave') ? nodeIds : [])
      records.remember(nodeId, { capture: `${id}-${atMs}` });
    if (isWorse) this.noteInHistory({ ...sighting, id }, 'finding', message);
  }

  amend({ id }: FindingRecord, changes: Partial<FindingRecord>): void {
    const before = this.byId.get(id) as FindingRecord;
    const record = { ...before, ...changes };
    this.unindex(before);
    this.keep(record, before);
    for (const causeId of unique([before.causeId, record.causeId])) this.announce(this.byId.get(causeId ?? 0));
    if ('nodeIds' in changes || record.resolved) this.isGrouped = false;
  }

  /** Their members that are not resolved with them are grouped anew. */
  resolve(records: readonly FindingRecord[], ending: Ending, note: string, by = 'airworthy'): void {
    const { store, clock } = this.uses;
    for (const record of records.flatMap(({ id }) => this.byId.get(id) ?? [])) {
      if (!this.byId.has(record.id)) continue;
      store.findings.extendOccurrence(record);
      this.amend(record, { resolved: { by, atMs: clock.nowMs(), note, ending } });
      this.noteInHistory(record, 'resolution', `Finding ${record.id} was resolved by ${by}: ${note}`);
    }
  }

  /** Takes nodes out of a finding, which ends with the last of them. */
  withdraw(record: FindingRecord, nodeIds: ReadonlySet<string>, ending: Ending, note: string, by?: string): void {
    const left = record.nodeIds.filter((id) => !nodeIds.has(id));
    if (left.length === 0) this.resolve([record], ending, note, by);
    else this.amend(record, { nodeIds: left });
  }

  private open(sighting: Sighting, atMs: number): number {
    const earlier = this.recentlyResolved(sighting.key);
    // One that went by itself and is back is the same finding, with what was said about it.
    const isSame = earlier?.resolved?.ending === 'cleared' && severityOf(sighting) <= severityOf(earlier);
    const { id, openedAtMs, acknowledged, silenced } = isSame
      ? earlier
      : ({ id: ++this.lastId, openedAtMs: atMs } as FindingRecord);
    this.keep({
      ...sighting,
      id,
      openedAtMs,
      acknowledged,
      silenced,
      lastSeenMs: atMs,
      returns: earlier ? earlier.returns + 1 : 0,
    });
    this.isGrouped = false;
    return id;
  }

  private update(known: FindingRecord, sighting: Sighting, atMs: number, isNewOccurrence: boolean): number {
    const { findings } = this.uses.store;
    // A fault that has outlasted its repairs keeps the remedy that it was escalated to.
    const isEscalated = known.action === ESCALATED && repairActions.some((action) => action === sighting.remedy);
    const escalated = isEscalated && { action: known.action, remedy: known.remedy };
    const changes = { marginal: undefined, ...sighting, ...escalated, lastSeenMs: Math.max(atMs, known.lastSeenMs) };
    const isSame = sighting.effect === known.effect && sighting.nodeIds.join() === known.nodeIds.join();
    const isDue = Math.floor(atMs / SAVE_UNCHANGED_MS) !== Math.floor(known.lastSeenMs / SAVE_UNCHANGED_MS);
    if (severityOf(sighting) > severityOf(known))
      this.amend(known, { ...changes, acknowledged: undefined, silenced: undefined });
    else if (!isSame || sighting.awaits || sighting.source === 'wave' || sighting.source === 'drift')
      this.amend(known, changes);
    else {
      // A storm of one error must not become a storm of alerts and writes.
      Object.assign(known, changes);
      if (isDue) findings.save(known, known);
    }
    if (isDue && !isNewOccurrence) findings.extendOccurrence({ ...known, ...changes });
    return known.id;
  }

  private keep(record: FindingRecord, before?: FindingRecord): void {
    this.uses.store.findings.save(record, before);
    if (!record.resolved) this.index(record);
    this.announce(record);
  }

  private announce(record: FindingRecord | undefined): void {
    if (record) for (const listener of this.listeners) listener(record);
  }

  private noteInHistory(
    { id: findingId, subject, nodeIds, waveId, effect }: Sighting & { id: number },
    kind: 'finding' | 'resolution',
    message: string,
  ): void {
    for (const nodeId of nodeIds)
      this.uses.records.note(
        nodeId,
        { kind, message, findingId, waveId, effect },
        isShared(subject) ? undefined : subject,
      );
  }

  private lookUp(ids: Iterable<number> = []): FindingRecord[] {
    return [...ids].sort((left, right) => left - right).flatMap((id) => this.byId.get(id) ?? []);
  }

  private index(record: FindingRecord): void {
    this.byId.set(record.id, record);
    this.byKey.set(record.key, record);
    for (const nodeId of record.nodeIds) indexInto(this.byNode, nodeId, record.id);
    if (record.causeId !== undefined) indexInto(this.byCause, record.causeId, record.id);
  }

  private unindex({ id, key, nodeIds, causeId }: FindingRecord): void {
    this.byId.delete(id);
    this.byKey.delete(key);
    for (const nodeId of nodeIds) this.byNode.get(nodeId)?.delete(id);
    const siblings = this.byCause.get(causeId ?? 0);
    if (siblings?.delete(id) && siblings.size === 0) this.byCause.delete(causeId ?? 0);
  }
}
