import { Collector } from '../../collector/collector.js';
import { collectorSettingsSchema } from '../../collector/collector-settings.js';
import { silentLogger } from '../../shared/logger.js';
import { systemClock } from '../../shared/time/clock.js';
import { temporaryFolder } from './environment.js';

/** A collector with no agents, on free ports and in real time, whose store a test fills itself. */
export function bareCollector(more = {}, dataDir = temporaryFolder()) {
  const anyPort = { listen: '127.0.0.1:0' };
  const given = { fsync: false, retention: { minFreeBytes: 0 }, grpc: anyPort, http: anyPort, ...more };
  const settings = { ...collectorSettingsSchema.parse(given), dataDir };
  return Collector.start({ settings, clock: systemClock, logger: silentLogger });
}
