import type { FindingState, Remark, TrackedFinding } from '../../shared/api/monitor-views.js';
import { effectOfCause } from '../../shared/causes.js';
import { unique } from '../../shared/collections.js';
import { AirworthyError } from '../../shared/errors.js';
import { severityOf } from '../../shared/model/finding.js';
import type { Clock } from '../../shared/time/clock.js';
import type { Fleet } from '../fleet.js';
import type { FindingRecord } from '../store/finding-store.js';
import type { Store } from '../store/store.js';
import type { FindingTracker } from './finding-tracker.js';

export interface FindingQuery {
  /** `active` is all that are not resolved. */
  state?: FindingState | 'active' | 'all';
  nodeIds?: ReadonlySet<string>;
  /** Only those that were seen since, themselves or in a member. */
  sinceMs?: number;
  /** Of resolved findings. */
  limit?: number;
}

const MAX_OCCURRENCES = 1000;

interface Dependencies {
  store: Pick<Store, 'findings' | 'nodes' | 'commit'>;
  fleet: Fleet;
  tracker: FindingTracker;
  clock: Clock;
}

function stateOf({ resolved, silenced, acknowledged }: FindingRecord, nowMs: number): FindingState {
  if (resolved) return 'resolved';
  if (silenced && silenced.untilMs > nowMs) return 'silenced';
  return acknowledged ? 'acknowledged' : 'open';
}

/** Findings as people read them, and what people do with them. */
export class Triage {
  constructor(private readonly uses: Dependencies) {}

  /** The worst first, then the resolved ones from the latest back. */
  list({ state = 'active', nodeIds, sinceMs = 0, limit = 100 }: FindingQuery = {}): TrackedFinding[] {
    const { tracker, store, clock } = this.uses;
    // Records are chosen before they are viewed, or a question about one node would cost as much as the whole list.
    const concerns = (record: FindingRecord): boolean =>
      !nodeIds || record.nodeIds.some((id) => nodeIds.has(id)) || tracker.membersOf(record).some(concerns);
    const isRecent = (record: FindingRecord): boolean =>
      record.lastSeenMs >= sinceMs || tracker.membersOf(record).some(isRecent);
    const isInState = (record: FindingRecord): boolean =>
      ['active', 'all', stateOf(record, clock.nowMs())].includes(state);
    const active = tracker
      .all()
      .filter((record) => record.causeId === undefined && isInState(record) && concerns(record) && isRecent(record))
      .map((record) => this.view(record))
      .sort((left, right) => severityOf(right) - severityOf(left));
    const resolved: TrackedFinding[] = [];
    for (const record of state === 'resolved' || state === 'all' ? store.findings.resolved() : []) {
      if ((record.resolved?.atMs ?? 0) < sinceMs) break;
      if (concerns(record) && isRecent(record) && resolved.push(this.view(record)) >= limit) break;
    }
    return [...active, ...resolved];
  }

  /** The state and effect of each unresolved cause, the worst first. It costs much less than `list`. */
  outlines(): (Pick<TrackedFinding, 'state' | 'effect' | 'simulated'> & { record: FindingRecord })[] {
    const { tracker, clock } = this.uses;
    return tracker
      .all()
      .filter(({ causeId }) => causeId === undefined)
      .map((record) => ({
        record,
        state: stateOf(record, clock.nowMs()),
        effect: effectOfCause(record, tracker.membersOf(record)),
        simulated: record.simulated,
      }))
      .sort((left, right) => severityOf(right) - severityOf(left));
  }

  view(record: FindingRecord): TrackedFinding {
    const { tracker, fleet, clock, store } = this.uses;
    const {
      key: _key,
      causeId: _causeId,
      curedByReboot: _curedByReboot,
      awaits: _awaits,
      silenced,
      resolved,
      ...finding
    } = record;
    const members = tracker.membersOf(record).map((member) => this.view(member));
    const nodeIds = unique([...record.nodeIds, ...members.flatMap((member) => member.nodeIds)]);
    const state = stateOf(record, clock.nowMs());
    return {
      ...finding,
      serial: record.subject.kind === 'gpu' ? store.nodes.gpuSerial(record.subject.id) : undefined,
      state,
      effect: effectOfCause(record, members),
      nodeIds,
      nodes: nodeIds.map((nodeId) => fleet.nameOf(nodeId)),
      members,
      silenced: state === 'silenced' ? silenced : undefined,
      resolved: resolved && { by: resolved.by, atMs: resolved.atMs, note: resolved.note },
    };
  }

  get(id: string): TrackedFinding {
    const record = this.require(id);
    return { ...this.view(record), occurrences: this.uses.store.findings.occurrences(record.id, MAX_OCCURRENCES) };
  }

  acknowledge(id: string, by: string, note?: string): TrackedFinding {
    return this.change(id, (record) => this.uses.tracker.amend(record, { acknowledged: this.remark(by, note) }));
  }

  silence(id: string, by: string, untilMs: number, note?: string): TrackedFinding {
    const silenced = { ...this.remark(by, note), untilMs };
    return this.change(id, (record) => this.uses.tracker.amend(record, { silenced }));
  }

  /** Takes back an acknowledgement or a silence. */
  reopen(id: string): TrackedFinding {
    return this.change(id, (record) =>
      this.uses.tracker.amend(record, { acknowledged: undefined, silenced: undefined }),
    );
  }

  /** It ends no quarantine, and a condition that lasts is found again. */
  resolve(id: string, by: string, note: string): TrackedFinding {
    const { tracker } = this.uses;
    return this.change(id, (record) => tracker.resolve([record, ...tracker.membersOf(record)], 'operator', note, by));
  }

  /** Lets go of silences that have run out, so that their alerts fire again. */
  sweep(): void {
    const { tracker, clock } = this.uses;
    for (const record of tracker.all())
      if (record.silenced && record.silenced.untilMs <= clock.nowMs()) tracker.amend(record, { silenced: undefined });
  }

  private remark(by: string, note: string | undefined): Remark {
    return { by, atMs: this.uses.clock.nowMs(), note };
  }

  private require(id: string): FindingRecord {
    const record = /^\d{1,15}$/.test(id) ? this.uses.tracker.get(Number(id)) : undefined;
    if (record) return record;
    throw new AirworthyError('not-found', `there is no finding "${id}": \`airworthy findings\` shows their numbers`);
  }

  private change(id: string, work: (record: FindingRecord) => unknown): TrackedFinding {
    const record = this.require(id);
    if (record.resolved) throw new AirworthyError('conflict', `finding ${id} is already resolved`);
    this.uses.store.commit(() => work(record));
    return this.get(id);
  }
}
