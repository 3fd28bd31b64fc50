import type { NodeHealth, NodeHealthView } from '../../shared/api/monitor-views.js';
import { unique } from '../../shared/collections.js';
import { isReplayed } from '../../shared/model/inventory.js';
import { healthOf, type Presence } from '../../shared/node-state.js';
import { withNote } from '../../shared/rules/context.js';
import type { Fleet, FleetNode } from '../fleet.js';
import type { FindingTracker } from './finding-tracker.js';
import type { NodeRecords } from './node-records.js';
import type { Rechecks } from './rechecks.js';
import type { Releases } from './releases.js';
import type { Repairs } from './repairs.js';
import type { TelemetryWatch } from './telemetry-watch.js';

interface Dependencies {
  fleet: Fleet;
  tracker: FindingTracker;
  records: NodeRecords;
  telemetry: TelemetryWatch;
  rechecks: Rechecks;
  repairs: Repairs;
  releases: Releases;
}

/** Says how each node stands, and why. Lists ask this of every node, so a well one must cost little. */
export class NodeHealths {
  constructor(private readonly uses: Dependencies) {}

  of(nodeId: string): NodeHealth {
    const { fleet, tracker, records, rechecks, repairs, releases } = this.uses;
    const record = records.of(nodeId);
    const findings = tracker.ofNode(nodeId);
    const presence = this.presenceOf(nodeId);
    const [health, reason] = healthOf(
      record,
      // A cause is a better reason than what it explains.
      findings.length < 2
        ? findings
        : findings.toSorted((left, right) => Number(left.causeId !== undefined) - Number(right.causeId !== undefined)),
      presence,
      presence === 'disconnected' ? fleet.sourceOf(nodeId)?.whyUnheard(nodeId) : undefined,
    );
    const node = record.quarantine && fleet.find(nodeId);
    const repair = record.quarantine || record.repairs ? repairs.viewOf(nodeId) : undefined;
    const isAutomatic = repair && ['waiting', 'running', 'rechecking'].includes(repair.state);
    return {
      health,
      reason: withNote(withNote(reason, repair?.reason), node && !isAutomatic ? releases.wayOutOf(node) : undefined),
      repair,
      maintenance: record.maintenance,
      lastRecheckMs: record.lastRecheckMs,
      findingIds: findings.length === 0 ? [] : unique(findings.map(({ id, causeId }) => causeId ?? id)),
      released: fleet.statusOf(nodeId)?.released ?? false,
      quarantinedAtMs: record.quarantine?.atMs,
      probationUntilMs: rechecks.probationOf(nodeId)?.untilMs,
      overdue: record.recheck !== undefined && rechecks.isOverdue(nodeId),
    };
  }

  viewOf({ id, name, inventory }: FleetNode): NodeHealthView {
    const view = { nodeId: id, name, simulated: inventory?.simulated ?? false, ...this.of(id) };
    return isReplayed(inventory) ? { ...view, replayed: true } : view;
  }

  private presenceOf(nodeId: string): Presence {
    const { fleet, telemetry } = this.uses;
    if (!fleet.isConnected(nodeId)) return fleet.sourceOf(nodeId) ? 'disconnected' : 'never-joined';
    return telemetry.nextBlockAtMs(nodeId) === undefined && !fleet.isAgentless(nodeId) ? 'connected' : 'reporting';
  }
}
