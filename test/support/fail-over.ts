import assert from 'node:assert/strict';
import { join } from 'node:path';
import { snapshot } from '../../collector/store/backup.js';
import { promote } from '../../collector/store/promotion.js';
import { temporaryFolder } from './environment.js';

/** Copies the main database of a fleet's collector, as a replica that lags from now on. */
export async function takeReplica(fleet) {
  const release = fleet.collector.clock.hold();
  const replica = join(temporaryFolder(), 'replica.db');
  await snapshot(join(fleet.collector.settings.dataDir, 'airworthy.db'), replica).finally(release);
  return replica;
}

export function promoteFrom(replica, dataDir, options = {}) {
  const fetchReplica = replica && ((path) => snapshot(replica, path));
  return promote(dataDir, { fetchReplica, replace: true, force: false, dryRun: false, ...options });
}

/** Replaces the fleet's collector by one that is promoted from the replica. */
export async function failOver(fleet, replica) {
  const release = fleet.clock.hold();
  const { dataDir } = fleet.collector.settings;
  await fleet.stopCollector();
  assert.ok((await promoteFrom(replica, dataDir)).collectorEpoch);
  await fleet.startCollector().finally(release);
}
