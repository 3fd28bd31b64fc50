import { eventKinds } from '../../shared/catalogue.js';
import { formatCount } from '../../shared/format.js';
import { findingKey } from '../../shared/model/finding.js';
import type { EventRule, Policy } from '../../shared/model/rule.js';
import { ESCALATED } from '../../shared/next-repair.js';
import type { NamedRule } from '../../shared/rules/context.js';
import {
  effectOfEvent,
  eventFinding,
  eventRulesOf,
  isCuredByReboot,
  isProgramsFault,
  isRestated,
  restatedKindOf,
  ruleForEvent,
} from '../../shared/rules/events.js';
import type { Fleet } from '../fleet.js';
import type { StoredEvent } from '../store/event-store.js';
import type { Ending, FindingRecord, Sighting } from '../store/finding-store.js';
import type { Store } from '../store/store.js';
import type { DatingClock } from './dating-clock.js';
import type { FindingTracker } from './finding-tracker.js';
import type { GpuSeats } from './gpu-seats.js';
import { concernsRepair } from './repairs.js';
import { concernsLoss, type Restatements } from './restatements.js';
import type { MonitorSettings } from './settings.js';
import type { TelemetryWatch } from './telemetry-watch.js';

const CURSOR = 'events';
const EVENTS_PER_COMMIT = 1000;
const RESET = 'Drain the node and reset the GPU, as the driver asks.';
const REBOOT = 'A reset did not cure it: drain and reboot the node. If it recurs, have the part inspected or replaced.';

interface Dependencies {
  store: Pick<Store, 'events' | 'cursors' | 'samples' | 'commit' | 'addCache'>;
  fleet: Fleet;
  tracker: FindingTracker;
  telemetry: TelemetryWatch;
  seats: GpuSeats;
  restatements: Restatements;
  policy: Policy;
  settings: MonitorSettings;
  clock: DatingClock;
  onRepairEvent(event: StoredEvent): void;
}

/** Judges each event by the policy's event rules, once and in order, whether it came now or before a crash. */
export class EventWatch {
  private readonly rules: NamedRule<EventRule>[];
  private position = 0;

  constructor(private readonly uses: Dependencies) {
    this.rules = eventRulesOf(uses.policy);
    uses.store.addCache(this);
  }

  load(): void {
    this.position = this.uses.store.cursors.get<number>(CURSOR) ?? 0;
  }

  /** Takes the next events. Gives whether there may be more. */
  follow(): boolean {
    const { store } = this.uses;
    const events = store.events.find({ afterPosition: this.position, limit: EVENTS_PER_COMMIT });
    const last = events.at(-1);
    if (!last) return false;
    // Events that mean nothing here can be read again after a restart, so they need no commit.
    const relevant = events.filter(
      (event) => event.kind === 'reboot' || concernsLoss(event) || concernsRepair(event) || this.ruleFor(event),
    );
    if (relevant.length > 0) {
      store.commit(() => {
        for (const event of relevant)
          this.uses.clock.at(event.details?.source === 'prometheus' ? event.receivedAtMs : undefined, () =>
            this.take(event),
          );
        store.cursors.save(CURSOR, last.position);
      });
    }
    this.position = last.position;
    return events.length === EVENTS_PER_COMMIT;
  }

  /** Advice ends after a quiet time in which the node was heard. */
  sweep(): void {
    const { tracker, fleet, settings } = this.uses;
    const quiet = tracker
      .all()
      .filter(({ source, effect }) => source === 'event' && effect !== 'fail')
      .filter((record) => tracker.hasBeenQuiet(record, settings.quietAfter))
      .filter(({ nodeIds }) => nodeIds.every((id) => fleet.isConnected(id)));
    tracker.resolve(quiet, 'cleared', 'it has not happened again.');
  }

  private ruleFor(event: StoredEvent): NamedRule<EventRule> | undefined {
    const named = ruleForEvent(this.rules, event);
    return named && !isProgramsFault(named.rule, event) ? named : undefined;
  }

  /** Inside a commit. With no GPU named, all were reset. */
  noteReset(event: StoredEvent, gpus: readonly string[]): void {
    const wasReset = ({ subject, remedy }: FindingRecord): boolean =>
      gpus.length > 0 ? gpus.includes(subject.id) : subject.kind.startsWith('gpu') || remedy === 'reset-gpu';
    this.cure(event, wasReset, 'reset', 'the GPU was reset.');
  }

  private cure(event: StoredEvent, reaches: (record: FindingRecord) => boolean, ending: Ending, note: string): void {
    const { tracker, telemetry } = this.uses;
    telemetry.noteReboot(event);
    const cured = tracker.ofNode(event.nodeId).filter((record) => record.curedByReboot && reaches(record));
    // What telemetry showed of the same fault goes with it, and is found again if it lasts.
    const symptoms = cured.flatMap((cause) => tracker.membersOf(cause)).filter(({ source }) => source === 'telemetry');
    tracker.resolve([...cured, ...symptoms], ending, note);
  }

  private take(event: StoredEvent): void {
    if (event.kind === 'reboot') this.cure(event, () => true, 'reboot', 'the node rebooted.');
    if (concernsRepair(event)) this.uses.onRepairEvent(event);
    if (concernsLoss(event)) this.uses.restatements.take(event);
    const named = this.ruleFor(event);
    if (named) this.report(event, named);
  }

  private report(event: StoredEvent, named: NamedRule<EventRule>): void {
    const { tracker, store, fleet } = this.uses;
    const { subject, code, waveId } = event;
    const nodeId = this.uses.seats.presentNodeOf(event.nodeId, subject);
    const { check, name, rule } = named;
    const effect = effectOfEvent(rule, event);
    // One happening that is reported both by a code and as a kind of its own is one finding, which is not counted.
    const isPlain = isRestated(event.kind);
    const happening = isPlain ? event.kind : restatedKindOf(event);
    const key = findingKey({ check, rule: happening ?? name, subject }, `${happening ? '' : (code ?? '')}|${effect}`);
    const known = tracker.active(tracker.keyOn(nodeId, { key, subject }));
    const earlier = known ? undefined : tracker.recentlyResolved(key);
    const returns = effect === 'fail' ? (known?.returns ?? (earlier ? earlier.returns + 1 : 0)) : 0;
    const times = happening ? 1 : (known?.value ?? 0) + 1;
    const node = { id: nodeId, name: fleet.nameOf(nodeId) };
    const finding = eventFinding({ ...named, node }, event, times, [...(known?.evidence.eventIds ?? []), event.id]);
    const wasOnlyReset = known ? known.action === REBOOT : earlier?.resolved?.ending === 'reset';
    if (returns > 0) {
      finding.message += ` It has come back after ${formatCount(returns, 'cure')}.`;
      finding.action = wasOnlyReset ? REBOOT : ESCALATED;
      finding.remedy = wasOnlyReset ? 'reboot' : 'replace';
    } else if (finding.remedy === 'reboot' && eventKinds.get(event.kind)?.asksForReset?.(event)) {
      finding.action = RESET;
      finding.remedy = 'reset-gpu';
    }
    const sighting: Sighting = {
      ...finding,
      // Alerts are keyed by rule, so the first report sets the rule. The report that has a code gives the message.
      rule: known?.rule ?? name,
      message: known && isPlain ? known.message : finding.message,
      value: times,
      key,
      source: 'event',
      waveId,
      nodeIds: [nodeId],
      simulated: fleet.isSimulated(nodeId),
      curedByReboot: (returns === 0 || wasOnlyReset) && isCuredByReboot(rule, event),
    };
    tracker.report(sighting, event);
    if (!known) store.samples.pin(event.nodeId, event.atMs);
  }
}
