import type { AlertTargetView, TrackedFinding } from '../../shared/api/monitor-views.js';
import { chunked } from '../../shared/collections.js';
import { messageOf } from '../../shared/errors.js';
import type { Logger } from '../../shared/logger.js';
import { Backoff, type Cancel, type Clock } from '../../shared/time/clock.js';
import { PeriodicJobs } from '../../shared/time/periodic-jobs.js';
import { MINUTE_MS } from '../../shared/units.js';
import type { AlertRow, AlertStore } from '../store/alert-store.js';
import { type AlertTarget, nameOfTarget } from './settings.js';
import { type Alert, type Answer, formats, labelsOf, postAlerts, readAddress } from './targets.js';

/** One fault shows as several events within moments. Waiting for them makes it one alert. */
const GATHER_MS = 1000;
const HELD_MS = 5000;
const FIRST_BACKOFF_MS = 1000;
const MAX_BACKOFF_MS = 5 * MINUTE_MS;
/** Alertmanager asks for this, since one of its replicas may have missed the end. */
const REPEAT_ENDED_MS = 5 * MINUTE_MS;
const MAX_ROWS_PER_PASS = 1000;

export interface AlertableFinding {
  finding: TrackedFinding;
  /** Another finding explains it, and alerts for both. */
  hasCause: boolean;
  /** This stays true of a finding that was resolved while it was silenced. */
  isSilenced: boolean;
}

/** What the sender reads of findings and nodes. Whoever changes either calls `AlertSender.enqueue`. */
export interface AlertSource {
  /** The findings that are not resolved. */
  openIds(): number[];
  find(id: number): AlertableFinding | undefined;
  isInMaintenance(nodeId: string): boolean;
  /** Where the collector is not active, the only findings that may be sent. The others stay in the outbox. */
  onlyIds?(): number[] | undefined;
}

export interface AlertSenderOptions {
  target: AlertTarget;
  source: AlertSource;
  outbox: AlertStore;
  transaction(work: () => void): void;
  clock: Clock;
  logger: Logger;
}

/** What a target has accepted about a firing finding, as the outbox stores it. Only a change to it is sent. */
interface Delivered {
  labels: Record<string, string>;
  failedNodes: number;
}

/**
 * Keeps one target up to date with the state of each finding. A finding enters the outbox in the commit that changes
 * it, so a crash or an outage loses nothing. A crash between sending and recording the delivery repeats one request.
 */
export class AlertSender {
  private readonly target: AlertTarget;
  private readonly name: string;
  private readonly jobs: PeriodicJobs;
  private readonly backoff = new Backoff(FIRST_BACKOFF_MS, MAX_BACKOFF_MS);
  private readonly stopping = new AbortController();
  private readonly changedInFlight = new Set<number>();
  /** The alerts that Alertmanager was lately told to end, by their labels. */
  private readonly ended = new Map<string, { alert: Alert; untilMs: number }>();
  private cancelTimer?: Cancel;
  private sending?: Promise<void>;
  private isRepeatDue = true;
  private error?: string;

  constructor(private readonly options: AlertSenderOptions) {
    this.target = options.target;
    this.name = nameOfTarget(this.target);
    this.jobs = new PeriodicJobs(options.clock, options.logger);
    // A wrong file in the settings should stop the collector's start, and not the first alert.
    readAddress(this.target);
  }

  /** Every open finding is enqueued, so that a target that is new in the settings learns of it. */
  start(): void {
    const { source, transaction } = this.options;
    transaction(() => {
      for (const id of source.openIds()) this.enqueue(id);
    });
    this.sendAfter(GATHER_MS);
    if (this.target.type !== 'alertmanager') return;
    this.jobs.every('repeat alerts', MINUTE_MS, () => {
      this.isRepeatDue = true;
      this.sendAfter(0);
    });
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    this.cancelTimer?.();
    this.jobs.stop();
    await this.sending;
  }

  view(): AlertTargetView {
    const { name, target, error } = this;
    return { name, type: target.type, pending: this.options.outbox.countDue(name), error };
  }

  /** Call this inside the commit that changes the finding, or the maintenance of one of its nodes. */
  enqueue(findingId: number): void {
    const { outbox, clock } = this.options;
    outbox.enqueue(this.name, findingId, clock.nowMs());
    if (this.sending) this.changedInFlight.add(findingId);
    this.sendAfter(GATHER_MS);
  }

  private sendAfter(delayMs: number): void {
    if (this.cancelTimer || this.sending || this.stopping.signal.aborted) return;
    this.cancelTimer = this.options.clock.after(delayMs, () => {
      this.cancelTimer = undefined;
      const release = this.options.clock.hold();
      this.sending = this.sendAll()
        .catch((error): Answer => ({ problem: messageOf(error) }))
        .then((answer) => {
          this.sending = undefined;
          this.scheduleNext(answer);
        })
        .finally(release);
    });
  }

  private scheduleNext({ problem, retryAfterMs = 0 }: Answer): void {
    if (this.stopping.signal.aborted) return;
    if (problem === undefined) {
      this.backoff.reset();
      if (this.view().pending > 0) this.sendAfter(this.options.source.onlyIds?.() ? HELD_MS : GATHER_MS);
      return;
    }
    if (problem !== this.error)
      this.options.logger.warn({ target: this.name, problem }, 'alerts cannot be delivered; they are kept');
    this.error = problem;
    this.sendAfter(Math.min(MAX_BACKOFF_MS, Math.max(retryAfterMs, this.backoff.nextMs())));
  }

  private async sendAll(): Promise<Answer> {
    const { outbox, transaction, source } = this.options;
    const { alertsPerRequest, isRateLimited } = formats[this.target.type];
    this.changedInFlight.clear();
    const only = source.onlyIds?.();
    const due = outbox
      .due(this.name, only ? -1 : MAX_ROWS_PER_PASS)
      .filter((row) => only?.includes(row.findingId) ?? true);
    for (const rows of chunked(due, alertsPerRequest)) {
      const updates = rows.map((row) => ({ row, ...this.updateFor(row) }));
      const alerts = updates.map(({ alert }) => alert).filter((alert) => alert !== undefined);
      const answer = await this.post(alerts);
      if (answer.problem !== undefined) return answer;
      transaction(() => {
        for (const { row, delivered } of updates) this.recordDelivery(row.findingId, delivered);
      });
      if (this.target.type === 'alertmanager') for (const alert of alerts) this.noteEnded(alert);
      // The next pass takes the rest, a second later.
      if (isRateLimited && alerts.length > 0) return {};
    }
    if (!this.isRepeatDue || this.target.type !== 'alertmanager') return {};
    const firing = (only ?? source.openIds())
      .map((id) => source.find(id))
      .filter((found) => found !== undefined)
      .map((found) => this.alertFor(found))
      .filter(({ status }) => status === 'firing');
    for (const [labels, { untilMs }] of this.ended) if (untilMs < this.options.clock.nowMs()) this.ended.delete(labels);
    const ended = [...this.ended.values()].map(({ alert }) => alert);
    for (const alerts of chunked([...ended, ...firing], alertsPerRequest)) {
      const answer = await this.post(alerts.filter(({ finding }) => !this.changedInFlight.has(finding.id)));
      if (answer.problem !== undefined) return answer;
    }
    this.isRepeatDue = false;
    return {};
  }

  private noteEnded({ status, finding, earlierLabels }: Alert): void {
    const labels = labelsOf(finding, this.target);
    const alert: Alert = { status: 'muted', finding, earlierLabels: earlierLabels ?? labels };
    this.ended.set(JSON.stringify(alert.earlierLabels), {
      alert,
      untilMs: this.options.clock.nowMs() + REPEAT_ENDED_MS,
    });
    if (status === 'firing') this.ended.delete(JSON.stringify(labels));
  }

  private async post(alerts: Alert[]): Promise<Answer> {
    const { clock, logger } = this.options;
    const format = formats[this.target.type];
    if (this.stopping.signal.aborted) return { problem: 'the collector is stopping' };
    const body = alerts.length > 0 ? format.body(alerts, this.target, clock.nowMs()) : undefined;
    if (body === undefined) return {};
    const answer = await postAlerts(this.target, format.path, body, this.stopping.signal);
    if (answer.problem === undefined) this.error = undefined;
    if (!answer.isRefusal) return answer;
    this.error = `${answer.problem} to finding ${alerts[0]?.finding.id}, which is not sent again`;
    logger.error({ target: this.name, problem: this.error }, 'an alert was refused');
    return {};
  }

  private recordDelivery(findingId: number, delivered: string): void {
    const { outbox, clock } = this.options;
    if (this.changedInFlight.has(findingId)) outbox.markDelivered(this.name, findingId, delivered, clock.nowMs());
    else if (delivered === '') outbox.forget(this.name, findingId);
    else outbox.markDelivered(this.name, findingId, delivered);
  }

  private alertFor(found: AlertableFinding): Alert {
    const { finding } = found;
    if (finding.state === 'resolved') return { status: 'resolved', finding };
    return { status: finding.state === 'silenced' || this.isMuted(found) ? 'muted' : 'firing', finding };
  }

  private isMuted({ hasCause, finding: { nodeIds, effect } }: AlertableFinding): boolean {
    const isInMaintenance = nodeIds.length > 0 && nodeIds.every((id) => this.options.source.isInMaintenance(id));
    return hasCause || isInMaintenance || !this.target.effects.includes(effect);
  }

  /** Gives the alert that the target needs, if any, and what the outbox holds once the target has accepted it. */
  private updateFor({ findingId, delivered: before }: AlertRow): { alert?: Alert; delivered: string } {
    const found = this.options.source.find(findingId);
    if (!found) return { delivered: '' };
    const alert = this.alertFor(found);
    const { finding, status } = alert;
    const earlierLabels = before === '' ? undefined : (JSON.parse(before) as Delivered).labels;
    if (status === 'firing') {
      const delivered = JSON.stringify({
        labels: labelsOf(finding, this.target),
        failedNodes: finding.effect === 'fail' ? finding.nodeIds.length : 0,
      } satisfies Delivered);
      return { delivered, alert: delivered === before ? undefined : { ...alert, earlierLabels } };
    }
    // A fault that came and went while the target was away is still worth knowing of.
    const wasMissed = status === 'resolved' && !found.isSilenced && !this.isMuted(found);
    return { delivered: '', alert: earlierLabels || wasMissed ? { ...alert, earlierLabels } : undefined };
  }
}
