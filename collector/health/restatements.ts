import { isDeepStrictEqual } from 'node:util';
import { checks } from '../../shared/catalogue.js';
import { unique } from '../../shared/collections.js';
import type { NodeEvent } from '../../shared/model/event.js';
import { isNodesFault } from '../../shared/model/finding.js';
import { describeSubject, gpuSubject, nodeSubject } from '../../shared/model/subject.js';
import { isUnderRepair } from '../../shared/node-state.js';
import { Backoff, type Clock } from '../../shared/time/clock.js';
import { HOUR_MS } from '../../shared/units.js';
import type { Fleet } from '../fleet.js';
import type { StoredEvent } from '../store/event-store.js';
import type { Store } from '../store/store.js';
import { RESTORED_CURSOR } from '../store/succession-store.js';
import type { FindingTracker } from './finding-tracker.js';
import type { NodeRecords } from './node-records.js';
import type { Retests } from './retests.js';

const FIRST_WAIT_MS = 10_000;

interface Dependencies {
  store: Pick<Store, 'nodes' | 'cursors' | 'commit'>;
  fleet: Fleet;
  tracker: FindingTracker;
  records: NodeRecords;
  retests: Retests;
  clock: Clock;
}

export function concernsLoss({ kind, details }: NodeEvent): boolean {
  return kind === 'restated' || kind === 'was-quarantined' || (kind === 'spool-gap' && details?.lane === 'records');
}

/** Tells each agent of its node's quarantine, and asks for that and its events again where records were lost. */
export class Restatements {
  private readonly changed = new Set<string>();
  /** An event that cannot be stored is lost again each time that it is sent, so requests come ever more rarely. */
  private readonly asked = new Map<string, { backoff: Backoff; nextAtMs: number }>();

  constructor(private readonly uses: Dependencies) {
    uses.records.onChange((nodeId, changes) => {
      if ('quarantine' in changes || 'unsettled' in changes || 'waived' in changes) this.changed.add(nodeId);
    });
    uses.tracker.onChange((record) => {
      for (const nodeId of isNodesFault(record) ? record.nodeIds : []) this.changed.add(nodeId);
    });
  }

  /** Before anything is drained or released, and before any agent connects. */
  start(): void {
    const { store, fleet, records, clock } = this.uses;
    const restoredAtMs = store.cursors.get<number | null>(RESTORED_CURSOR);
    if (!restoredAtMs) return;
    store.commit(() => {
      // What is read from Prometheus is read again, since its cursor was restored too.
      for (const { id } of store.nodes.list({ withRetired: true }).filter(({ id }) => !fleet.isAgentless(id)))
        records.apply(id, { type: 'records-lost', atMs: clock.nowMs(), request: `restore-${restoredAtMs}` });
      store.cursors.save(RESTORED_CURSOR, null);
    });
  }

  /** Inside a commit, for an event that `concernsLoss`. */
  take({ id, kind, nodeId, message, details = {}, receivedAtMs }: StoredEvent): void {
    const { records, tracker, retests, fleet } = this.uses;
    if (kind === 'spool-gap')
      records.apply(nodeId, { type: 'records-lost', atMs: receivedAtMs, request: `${id}-${receivedAtMs}` });
    if (kind === 'restated') this.resumeMaintenance(nodeId, Number(details.maintenanceSinceMs));
    if (kind === 'restated') records.apply(nodeId, { type: 'restated', request: details.request ?? '' });
    if (kind !== 'was-quarantined') return;
    // The agent repeats this until it hears of a fault that is no older than the one it knows.
    const knownAtMs = Math.min(Number(details.faultAtMs) || 0, receivedAtMs + HOUR_MS);
    records.apply(nodeId, { type: 'fault', reason: message, atMs: Math.max(receivedAtMs, knownAtMs) });
    const failing = (details.checks ?? '').split(' ').filter((check) => checks.has(check));
    const known = tracker.ofNode(nodeId).filter(isNodesFault);
    // A GPU's fault gets the GPU as its subject again, so that it goes where the GPU goes.
    const subjects = (records.of(nodeId).gpus ?? [])
      .filter(
        ({ uuid }) => details.gpus?.split(' ').includes(uuid) && !known.some(({ subject }) => subject.id === uuid),
      )
      .map(gpuSubject);
    if (failing.length > 0 || subjects.length + known.length === 0) subjects.push(nodeSubject(nodeId));
    for (const subject of subjects)
      retests.demand(nodeId, {
        rule: 'earlier-fault',
        subject,
        message: `${describeSubject(fleet.nameOf(nodeId), subject)} had a fault before the collector lost its records. ${message}`,
        checks: failing,
        simulated: fleet.isSimulated(nodeId),
      });
  }

  /** A maintenance whose start was lost must not end in the node's return to service. */
  private resumeMaintenance(nodeId: string, sinceMs: number): void {
    const { records, clock } = this.uses;
    const record = records.of(nodeId);
    const knownAtMs = Math.max(record.maintenance?.atMs ?? 0, record.repairedAtMs ?? 0);
    if (!record.unsettled || isUnderRepair(record) || !(sinceMs > knownAtMs)) return;
    const note = 'It was in maintenance before the collector lost its records.';
    records.apply(nodeId, { type: 'maintenance-began', remark: { by: 'its agent', note, atMs: clock.nowMs() } });
    records.note(nodeId, { kind: 'maintenance', message: note });
    this.changed.add(nodeId);
  }

  /** Outside a commit, so that no agent hears of what is then rolled back. */
  tellChanged(): void {
    for (const nodeId of [...this.changed]) this.tell(nodeId);
  }

  tell(nodeId: string): void {
    const { records, tracker, fleet, retests } = this.uses;
    const { quarantine, releasedAtMs = 0, unsettled, waived = [], capture: lastFault } = records.of(nodeId);
    const faults = quarantine ? tracker.ofNode(nodeId).filter(isNodesFault) : [];
    const standing = {
      atMs: quarantine?.faultAtMs ?? releasedAtMs,
      quarantine: quarantine?.reason,
      checks: quarantine ? retests.failingChecksOf(nodeId) : [],
      gpus: unique(faults.flatMap(({ subject }) => (subject.kind === 'gpu' ? subject.id : []))),
      waived,
    };
    const capture = quarantine && lastFault;
    const wanted = fleet.wantedOf(nodeId);
    if (isUnderRepair(records.of(nodeId)) && !wanted.maintenance) fleet.assign(nodeId, { maintenance: true });
    if (!unsettled) this.asked.delete(nodeId);
    const mustWait = unsettled && unsettled.request !== wanted.restate && !this.takeTurn(nodeId);
    const restate = mustWait ? wanted.restate : unsettled?.request;
    if (!mustWait) this.changed.delete(nodeId);

    if (!isDeepStrictEqual(standing, wanted.standing) || restate !== wanted.restate || capture !== wanted.capture)
      fleet.assign(nodeId, { standing, restate, capture });
  }

  private takeTurn(nodeId: string): boolean {
    const nowMs = this.uses.clock.monotonicMs();
    const { backoff = new Backoff(FIRST_WAIT_MS, HOUR_MS), nextAtMs = nowMs } = this.asked.get(nodeId) ?? {};
    if (nowMs < nextAtMs) return false;
    this.asked.set(nodeId, { backoff, nextAtMs: nowMs + backoff.nextMs() });
    return true;
  }
}
