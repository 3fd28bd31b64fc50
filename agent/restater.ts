import type { Assignment, Standing } from '../shared/model/step.js';
import { nodeSubject } from '../shared/model/subject.js';
import type { Outbox } from './outbox.js';
import type { NodeTelemetry } from './telemetry/node-telemetry.js';

const STANDING_KEY = 'standing';
const MAINTENANCE_KEY = 'maintenance-since';
const OWN_KINDS = ['restated', 'was-quarantined'];

type Kept = Standing & { nodeId: string };

/** Tells a collector that has lost records, or gone back to a backup, what was wrong with this node. */
export class Restater {
  private answered?: string;
  private reported?: string;

  constructor(
    private readonly nodeId: string,
    private readonly outbox: Outbox,
    private readonly telemetry: Pick<NodeTelemetry, 'keptEvents' | 'emitApartFromWaves'>,
  ) {}

  /** Events go again under their old ids, so the collector stores and judges only those that it lacks. */
  take({ standing, restate, maintenance, collectorNowMs }: Assignment): void {
    if (!standing) return;
    const isAsked = restate !== undefined && restate !== this.answered;
    const events = isAsked ? this.telemetry.keptEvents().filter(({ kind }) => !OWN_KINDS.includes(kind)) : [];
    if (events.length > 0) this.outbox.addEvents(events);
    const stored = this.outbox.getState<Kept>(STANDING_KEY);
    const kept = stored?.nodeId === this.nodeId ? stored : undefined;
    // An agent that has lost its own state too, as after a reimage, cannot vouch for the node. Only a test can.
    if (kept || restate === undefined) this.compare(kept, standing, restate);
    const sinceMs = this.outbox.getState<number>(MAINTENANCE_KEY);
    if (isAsked && kept) {
      const details = { request: restate, ...(sinceMs !== undefined && { maintenanceSinceMs: String(sinceMs) }) };
      const [subject, message] = [nodeSubject(this.nodeId), 'The agent sent its latest events again'];
      this.telemetry.emitApartFromWaves({ kind: 'restated', subject, message, details });
    }
    if (maintenance === (sinceMs === undefined))
      this.outbox.setState({ [MAINTENANCE_KEY]: maintenance ? collectorNowMs : undefined });
    this.answered = restate;
  }

  /** Reports a quarantine that the collector has forgotten. This covers faults with no event, such as a failed wave. */
  private compare(kept: Kept | undefined, standing: Standing, request: string | undefined): void {
    const { nodeId, outbox } = this;
    if (kept?.quarantine === undefined || kept.atMs <= standing.atMs) {
      const next = { ...standing, nodeId };
      if (JSON.stringify(next) !== JSON.stringify(kept)) outbox.setState({ [STANDING_KEY]: next });
      return;
    }
    const occasion = `${kept.atMs} ${request}`;
    if (occasion === this.reported) return;
    const details = { faultAtMs: String(kept.atMs), checks: kept.checks.join(' '), gpus: kept.gpus.join(' ') };
    this.telemetry.emitApartFromWaves({
      kind: 'was-quarantined',
      subject: nodeSubject(nodeId),
      message: kept.quarantine,
      details,
    });
    this.reported = occasion;
  }
}
