// What a release stored must open in every later one. Mend the code, never these fixtures.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { loadIdentity } from '../agent/uplink/identity-file.js';
import { Spool } from '../agent/uplink/spool.js';
import { Uplink } from '../agent/uplink/uplink.js';
import { SimFleet } from '../cli/demo/sim-fleet.js';
import { readLocalAccess } from '../cli/local-access.js';
import { restore } from '../collector/store/backup.js';
import { CursorStore } from '../collector/store/cursor-store.js';
import { ANY_VERSION, readDatabase } from '../collector/store/database.js';
import { silentLogger } from '../shared/logger.js';
import { systemClock } from '../shared/time/clock.js';
import { recordCodec } from '../shared/wire/contract.js';
import { airworthy } from './support/cli.js';
import { eventually, fixturePath, readFixture, temporaryFolder } from './support/environment.js';
import { readBack, readBackVersion2 } from './support/formats/read-back.js';

for (const release of readdirSync(fixturePath('formats'))) {
  const pathOf = (name) => fixturePath(`formats/${release}/${name}`);
  const {
    ranges,
    spooled,
    facts,
    version2,
    unfiled = [],
  } = JSON.parse(readFixture(`formats/${release}/expected.json`));

  const unpack = (name) => {
    const dataDir = join(temporaryFolder(), name);
    execFileSync('tar', ['-xzf', pathOf(`${name}.tar.gz`), `--one-top-level=${name}`, '-C', join(dataDir, '..')]);
    return dataDir;
  };

  /** Its clock stands where the fixture's ended, so that nothing expires. */
  const withCollector = async (dataDir, work) => {
    const options = { seed: 1, nodeCount: 1, samplePeriodSeconds: 20, startMs: spooled.toMs };
    const fleet = new SimFleet({ ...options, dataDir: join(dataDir, '..') });
    try {
      await work(await fleet.startCollector());
    } finally {
      await fleet.stop();
    }
  };

  describe(`what ${release} stored`, () => {
    test("the collector's folder holds all that it held, and its agent delivers its spool without joining again", () =>
      withCollector(unpack('collector'), async (collector) => {
        const { store, ingest, settings } = collector;
        assert.deepEqual(await readBack(collector, ranges), { ...facts, events: [...facts.events, ...unfiled] });
        if (version2) assert.deepEqual(readBackVersion2(collector), version2);
        store.tokens.verify(readLocalAccess(settings.dataDir).token, ['operator']);

        const agentDir = unpack('agent');
        const identity = loadIdentity(agentDir);
        const spool = new Spool({ path: join(agentDir, 'spool.db') });
        const waiting = () => ['samples', 'records'].map((lane) => spool.totals(lane).count);
        const [blocks] = waiting();
        assert.equal(identity.collectorEpoch?.number, version2?.collectorEpoch);
        if (version2) {
          const [{ epoch, first }] = spool.kept();
          assert.ok(
            recordCodec.decode(spool.keptRecord(epoch, first).body),
            'an acknowledged record can be sent again',
          );
        }
        assert.ok(waiting().every((count) => count > 0));
        const uplink = new Uplink({
          ...{ identity, spool, address: ingest.address, clock: systemClock, logger: silentLogger },
          onAssignment: () => undefined,
        });
        uplink.setInventory(store.nodes.get(identity.nodeId).inventory);
        uplink.start();
        try {
          await eventually('the spool to empty', () => waiting().every((count) => count === 0));
        } finally {
          await uplink.stop();
          spool.close();
        }
        assert.deepEqual([ingest.stats().blocks, ingest.stats().refused, store.gaps.totals()], [blocks, 0, []]);
        assert.ok((await readBack(collector, { spooled })).samples.spooled.points >= 60);
        assert.equal(store.events.find({ ...spooled, kind: 'agent-start' }).length, 1);
      }));

    test('its backup restores', async () => {
      const dataDir = join(temporaryFolder(), 'collector');
      const beforeMs = Date.now();
      await restore(unpack('backup'), dataDir, { onFile: () => undefined });
      const restoredAtMs = readDatabase(join(dataDir, 'airworthy.db'), ANY_VERSION, (database) =>
        new CursorStore(database).get('restored'),
      );
      assert.ok(restoredAtMs >= beforeMs);
      await withCollector(dataDir, async (collector) => {
        assert.deepEqual(await readBack(collector, ranges), facts);
        if (version2) assert.deepEqual(readBackVersion2(collector), version2);
      });
    });

    test('its certificate verifies', async () => {
      const { status, stdout, stderr } = await airworthy([
        'verify',
        pathOf('certificate.json'),
        '--key',
        pathOf('site.pub'),
      ]);
      assert.equal(status, 0, stdout + stderr);
    });
  });
}
