import { formatTime } from '../../shared/format.js';
import { findingKey } from '../../shared/model/finding.js';
import type { Policy } from '../../shared/model/rule.js';
import { nodeSubject, sharedSubject } from '../../shared/model/subject.js';
import { isUnderRepair } from '../../shared/node-state.js';
import { changeFinding } from '../../shared/rules/context.js';
import type { Clock } from '../../shared/time/clock.js';
import type { Fleet } from '../fleet.js';
import type { Role } from '../role.js';
import type { PrometheusSource } from '../sources/prometheus/prometheus-source.js';
import type { Store } from '../store/store.js';
import type { FindingTracker } from './finding-tracker.js';
import type { NodeRecords } from './node-records.js';
import type { MonitorSettings } from './settings.js';
import type { TelemetryWatch } from './telemetry-watch.js';

const SILENT = { check: 'observability.telemetry', rule: 'silent' };
const PROMETHEUS = sharedSubject('fleet', 'Prometheus');
const COLLECTOR = sharedSubject('fleet', 'The collector');
const COLLECTOR_KEY = findingKey({ ...SILENT, subject: COLLECTOR });
const CHECK_ROLE = {
  waiting:
    'If a standby was promoted, stop this collector. If the nodes are down and will stay so, stop it, run `airworthy promote --in-place`, and start it.',
  fenced: 'Stop this collector, and use the one that was promoted.',
};
/** One poll may fall into a restart of the server. */
const FAILED_POLLS = 2;
const CHECK_EXPORTER =
  'See whether the node is up, and its dcgm-exporter runs. For a node that is gone for good, revoke it.';
const CHECK_SOURCE =
  "See whether Prometheus is up and scrapes dcgm-exporter, and check the collector's sources.prometheus.";

interface Dependencies {
  store: Pick<Store, 'nodes'>;
  role: Pick<Role, 'view'>;
  fleet: Fleet;
  tracker: FindingTracker;
  records: NodeRecords;
  telemetry: TelemetryWatch;
  prometheus?: PrometheusSource;
  policy: Policy;
  settings: MonitorSettings;
  clock: Clock;
}

/** Notices nodes that have gone, or that stay connected and send nothing. */
export class SilenceWatch {
  private readonly goneAtMs = new Map<string, number>();
  private startedAtMs: number;
  private activeAtMs: number;

  constructor(private readonly uses: Dependencies) {
    this.startedAtMs = uses.clock.nowMs();
    this.activeAtMs = this.startedAtMs;
  }

  notePresence(nodeId: string, isConnected: boolean): void {
    if (isConnected) this.goneAtMs.delete(nodeId);
    else this.goneAtMs.set(nodeId, this.uses.clock.nowMs());
  }

  sweep(): void {
    const { store, fleet, records, tracker, telemetry, policy, clock, settings } = this.uses;
    if (!this.watchRole()) return;
    this.watchPrometheus();
    for (const { id, name, revoked, lastSeenMs } of store.nodes.list()) {
      const isConnected = fleet.isConnected(id);
      const dueMs = isConnected ? telemetry.nextBlockAtMs(id) : undefined;
      // Nearly all of a fleet is on time, and has no finding to clear.
      const isOnTime = dueMs !== undefined && clock.nowMs() - dueMs < settings.silentAfter * 1000;
      if (isOnTime && tracker.ofNode(id).length === 0) continue;
      const isAgentless = fleet.isAgentless(id);
      // The collector's own absence is not held against the agents.
      let sinceMs = isConnected ? dueMs : (this.goneAtMs.get(id) ?? Math.max(this.startedAtMs, lastSeenMs));
      if (isAgentless && !revoked) {
        const silenceMs = this.uses.prometheus?.silenceMs(id);
        sinceMs = silenceMs === undefined ? undefined : clock.nowMs() - silenceMs;
      }
      if (sinceMs === undefined) continue;
      const subject = nodeSubject(id);
      const key = findingKey({ ...SILENT, subject });
      const known = tracker.active(key);
      if (clock.nowMs() - sinceMs < settings.silentAfter * 1000 || revoked || isUnderRepair(records.of(id))) {
        const isBack =
          known && isConnected && (known.returns === 0 || tracker.hasBeenQuiet(known, settings.clearAfter));
        if (known && (isBack || revoked))
          tracker.resolve(
            [known],
            'cleared',
            revoked ? 'the node was revoked.' : `${isAgentless ? 'the node' : 'the agent'} is back.`,
          );
        continue;
      }
      const ofAgent = isConnected
        ? `${name}: its agent is connected, but has sent no telemetry since ${formatTime(sinceMs)}.`
        : `${name}: its agent has been silent since ${formatTime(fleet.sourceOf(id)?.lastHeardMs(id) ?? sinceMs)}.`;
      const ofExporter = `${name}: Prometheus has no readings of it since ${formatTime(lastSeenMs)}, while it has of other nodes.`;
      const finding = changeFinding(policy, SILENT, {
        kind: 'missing',
        subject,
        message: isAgentless ? ofExporter : ofAgent,
      });
      if (finding && isAgentless) finding.action = CHECK_EXPORTER;
      if (finding)
        tracker.report({ ...finding, key, source: 'watch', nodeIds: [id], simulated: fleet.isSimulated(id) });
    }
  }

  /** The finding that says that this collector is not active, if it is open. */
  ownFindingIds(): number[] {
    const known = this.uses.tracker.active(COLLECTOR_KEY);
    return known ? [known.id] : [];
  }

  /** Gives whether the collector is active. Where it is not, silent nodes may be well, and talking to another. */
  private watchRole(): boolean {
    const { role, tracker, policy, settings, clock } = this.uses;
    const { state, reason } = role.view();
    const known = tracker.active(COLLECTOR_KEY);
    if (state === 'active') {
      this.activeAtMs = clock.nowMs();
      if (known) tracker.resolve([known], 'cleared', 'the collector is active again.');
      return true;
    }
    this.startedAtMs = clock.nowMs();
    if (state === 'waiting' && clock.nowMs() - this.activeAtMs < settings.silentAfter * 1000) return false;
    const message = `Nothing is drained, repaired, tested or certified, because ${reason}.`;
    const finding = changeFinding(policy, SILENT, { kind: 'missing', subject: COLLECTOR, message });
    const own = { action: CHECK_ROLE[state], key: COLLECTOR_KEY, nodeIds: [], simulated: false };
    if (finding) tracker.report({ ...finding, ...own, source: 'watch' });
    return false;
  }

  /** One finding stands for all of its nodes. They are unknown meanwhile, and none of them is at fault. */
  private watchPrometheus(): void {
    const { prometheus, tracker, policy } = this.uses;
    const key = findingKey({ ...SILENT, subject: PROMETHEUS });
    const known = tracker.active(key);
    if (known && (prometheus?.isUp ?? true)) tracker.resolve([known], 'cleared', 'Prometheus no longer fails.');
    const { message: cause = '', count = 0 } = prometheus?.failure ?? {};
    if (count < FAILED_POLLS) return;
    const message = `${cause}. Nothing is known of the nodes that have no agent.`;
    const finding = changeFinding(policy, SILENT, { kind: 'missing', subject: PROMETHEUS, message });
    if (finding)
      tracker.report({ ...finding, action: CHECK_SOURCE, key, source: 'watch', nodeIds: [], simulated: false });
  }
}
