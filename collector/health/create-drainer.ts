import type { Logger } from '../../shared/logger.js';
import type { Clock } from '../../shared/time/clock.js';
import type { CollectorEvents } from '../collector-events.js';
import type { Fleet } from '../fleet.js';
import type { Role } from '../role.js';
import { Drainer } from '../schedulers/drainer.js';
import type { Scheduler } from '../schedulers/scheduler.js';
import type { DrainSettings } from '../schedulers/settings.js';
import type { PrometheusSource } from '../sources/prometheus/prometheus-source.js';
import type { Store } from '../store/store.js';
import type { WaveQueue } from '../waves/wave-queue.js';
import type { NodeRecords } from './node-records.js';

interface Dependencies {
  store: Pick<Store, 'site' | 'waves' | 'drains'>;
  role: Role;
  fleet: Fleet;
  queue: WaveQueue;
  records: NodeRecords;
  scheduler?: Scheduler;
  prometheus?: Pick<PrometheusSource, 'isRereading'>;
  events: CollectorEvents;
  settings: DrainSettings;
  clock: Clock;
  logger: Logger;
}

/** A drainer that reads the nodes' records, and reconciles when one of them or a wave changes. */
export function createDrainer(uses: Dependencies): Drainer {
  const { settings, scheduler, role, clock, logger, events, store, fleet, queue, records } = uses;
  const source = {
    nodes: () => {
      // Reading a fleet from Prometheus must not drain it as new. A node that the site expects was new before.
      const expected = new Set(settings.newNodes ? store.site.list().map(({ name }) => name) : []);
      // No agent can say that such a node had a fault, so its drain stays until its readings have been judged again.
      const lost = uses.prometheus?.isRereading && { unsettled: {} };
      return fleet.list().map(({ id, name }) => {
        const record = lost && fleet.isAgentless(id) ? { ...records.of(id), ...lost } : records.of(id);
        return {
          name,
          record: fleet.isAgentless(id) && !expected.has(name) ? { ...record, admitted: true } : record,
        };
      });
    },
    nodeName: (nodeId: string) => fleet.nameOf(nodeId),
    waves: store.waves,
    queue,
  };
  const drainer = new Drainer(scheduler, {
    settings,
    source,
    breaker: store.drains,
    role,
    clock,
    logger,
  });
  records.onChange((_nodeId, changes) => {
    if (['quarantine', 'maintenance', 'admitted', 'stack', 'unsettled', 'repairs'].some((name) => name in changes))
      drainer.reconcileSoon();
  });
  events.on('wave', ({ endedAtMs }) => endedAtMs !== undefined && drainer.reconcileSoon());
  return drainer;
}
