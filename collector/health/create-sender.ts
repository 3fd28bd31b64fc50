import type { Logger } from '../../shared/logger.js';
import type { Clock } from '../../shared/time/clock.js';
import { AlertSender, type AlertSource } from '../alerts/alert-sender.js';
import type { AlertTarget } from '../alerts/settings.js';
import type { Role } from '../role.js';
import type { Store } from '../store/store.js';
import type { FindingTracker } from './finding-tracker.js';
import type { NodeRecords } from './node-records.js';
import type { SilenceWatch } from './silence-watch.js';
import type { Triage } from './triage.js';

interface Dependencies {
  store: Pick<Store, 'alerts' | 'commit'>;
  role: Pick<Role, 'whyInactive'>;
  tracker: FindingTracker;
  records: NodeRecords;
  triage: Triage;
  silence: SilenceWatch;
  /** While it gives true, changes to findings are from the past, and nobody is alerted to them. */
  isTakingHistory(): boolean;
  clock: Clock;
  logger: Logger;
}

/** A sender that follows the tracker's findings and the nodes' maintenance. */
export function createSender(target: AlertTarget, uses: Dependencies): AlertSender {
  const { store, role, tracker, records, triage, silence, clock, logger } = uses;
  const source: AlertSource = {
    openIds: () => tracker.all().map(({ id }) => id),
    onlyIds: () => (role.whyInactive ? silence.ownFindingIds() : undefined),
    find: (id) => {
      const record = tracker.get(id);
      return (
        record && {
          finding: triage.view(record),
          hasCause: record.causeId !== undefined,
          isSilenced: record.silenced !== undefined,
        }
      );
    },
    // Alerts stay muted until the recheck that follows a maintenance has run.
    isInMaintenance: (nodeId) => {
      const { maintenance, recheck } = records.of(nodeId);
      return maintenance !== undefined && (!maintenance.ended || recheck !== undefined);
    },
  };
  const sender = new AlertSender({
    target,
    source,
    outbox: store.alerts,
    transaction: (work) => store.commit(work),
    clock,
    logger,
  });
  tracker.onChange(({ id }) => uses.isTakingHistory() || sender.enqueue(id));
  records.onChange((nodeId, changes) => {
    if ('maintenance' in changes || ('recheck' in changes && records.of(nodeId).maintenance))
      for (const { id, causeId } of tracker.ofNode(nodeId)) sender.enqueue(causeId ?? id);
  });
  return sender;
}
