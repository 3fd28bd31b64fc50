import assert from 'node:assert/strict';
import { cpSync, existsSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { joinCollector } from '../../../agent/uplink/identity.js';
import { loadIdentity } from '../../../agent/uplink/identity-file.js';
import { Spool } from '../../../agent/uplink/spool.js';
import { Collector } from '../../../collector/collector.js';
import { collectorSettingsSchema } from '../../../collector/collector-settings.js';
import { backUp, restore, snapshot } from '../../../collector/store/backup.js';
import { systemClock } from '../../../shared/time/clock.js';
import { eventually, freePort, temporaryFolder } from '../../support/environment.js';
import { promoteFrom } from '../../support/fail-over.js';
import { eventOf, inventoryOf, makeUplink, recordingLogger } from '../../support/transport.js';

async function start(t, dataDir, grpc = {}) {
  const given = { fsync: false, retention: { minFreeBytes: 0 }, grpc: { listen: '127.0.0.1:0', ...grpc } };
  const settings = { ...collectorSettingsSchema.parse(given), dataDir };
  const collector = await Collector.start({ settings, clock: systemClock, logger: recordingLogger() });
  let closing: Promise<void>;
  const stop = () => (closing ??= collector.close());
  t.after(stop);
  const state = () => collector.role.view().state;
  return { collector, dataDir, stop, state, server: collector.ingest, address: collector.ingest.address };
}

async function replicaOf({ dataDir }) {
  const replica = join(temporaryFolder(), 'replica.db');
  await snapshot(join(dataDir, 'airworthy.db'), replica);
  return replica;
}

async function promoted(old, replica) {
  const dataDir = temporaryFolder();
  await promoteFrom(replica, dataDir, { keysFrom: old.dataDir });
  return dataDir;
}

async function startNode(t, site, more = {}) {
  const [dataDir, logger] = [temporaryFolder(), recordingLogger()];
  const spool = new Spool({ path: join(dataDir, 'spool.db'), fsync: false, ...more });
  const node = await makeUplink(t, site, { dataDir, spool, logger, ...more });
  node.uplink.start();
  await node.drained();
  return { ...node, dataDir, logger };
}

const eventIdsOf = ({ collector }) => collector.store.events.find({}).map(({ id }) => id);

test('an agent learns of the standby, sends it what it lacks, and fences the old collector when it meets it', async (t) => {
  const standbys = [`127.0.0.1:${await freePort()}`];
  const old = await start(t, temporaryFolder(), { standbys, advertise: `127.0.0.1:${await freePort()}` });
  const node = await startNode(t, old, { keptBytes: 2 * 4096 });
  const replica = await replicaOf(old);
  for (const id of ['dropped', 'kept', 'latest']) node.spool.addEvents([eventOf(node.nodeId, id)]);
  await node.drained();
  await old.stop();
  const standby = await start(t, await promoted(old, replica), { listen: standbys[0] });
  await eventually('the events', () => eventIdsOf(standby).includes('latest'));
  assert.deepEqual(eventIdsOf(standby), ['gap-1', 'kept', 'latest']);
  assert.deepEqual(standby.collector.store.gaps.totals(), [{ lane: 'records', reason: 'store-rolled-back', count: 1 }]);
  const { collectorEpoch, standbys: remembered } = loadIdentity(node.dataDir);
  assert.deepEqual([collectorEpoch.number, remembered], [standby.collector.role.view().collectorEpoch, standbys]);

  await standby.stop();
  node.spool.addEvents([eventOf(node.nodeId, 'unsent')]);
  const assignments = node.assignments.length;
  const returned = await start(t, old.dataDir, { listen: old.address });
  await eventually('the fence', () => returned.state() === 'fenced');
  await eventually("the agent's log", () => /is fenced/.test(node.logger.lines.join()));
  assert.deepEqual([eventIdsOf(returned).includes('unsent'), node.assignments.length], [false, assignments]);
  const joining = joinCollector({ token: returned.server.makeJoinToken().token, inventory: inventoryOf('new') });
  await assert.rejects(joining, /is fenced/);
});

test('a collector that was never stopped lets its agents go, and of two promotions the later one wins', async (t) => {
  const standbys = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
  const old = await start(t, temporaryFolder(), { standbys });
  const { token } = old.server.makeJoinToken();
  const node = await startNode(t, old);
  const replica = await replicaOf(old);
  const [earlier, later] = [await promoted(old, replica), await promoted(old, replica)];
  const second = await start(t, later, { listen: standbys[1] });
  await eventually('the agent to move', () => second.server.isConnected(node.nodeId));
  const first = await start(t, earlier, { listen: standbys[0], standbys });
  await eventually('the fence', () => first.state() === 'fenced' && second.state() === 'active');
  assert.equal(old.state(), 'fenced');
  assert.equal(
    (await joinCollector({ token, inventory: inventoryOf('new'), addresses: standbys })).collectorAddress,
    standbys[1],
  );
  await assert.rejects(promoted(old, await replicaOf(old)), /Promote from the replica of the one that replaced it/);
});

test('an agent that claims an epoch without proof is refused, and fences nothing', async (t) => {
  const site = await start(t, temporaryFolder());
  const { identity } = await makeUplink(t, site);
  for (const proofs of [[], [Buffer.alloc(32).toString('base64'), 'AA==']]) {
    const logger = recordingLogger();
    const claim = { ...identity, collectorEpoch: { number: Number.MAX_SAFE_INTEGER, proofs } };
    const { uplink } = await makeUplink(t, site, { identity: claim, logger });
    uplink.start();
    await eventually('the refusal', () => /without proof/.test(logger.lines.join()));
    await uplink.stop();
  }
  assert.equal(site.state(), 'active');
  await startNode(t, site, { name: 'gpu002' });
});

test('a backup from before a promotion keeps the epoch of the store that it replaces, or else needs a promotion', async (t) => {
  const old = await start(t, temporaryFolder());
  const [grpc, backup, quiet] = [{ listen: old.address }, join(temporaryFolder(), 'backup'), { onFile() {} }];
  const node = await startNode(t, old);
  await backUp(old.dataDir, backup, { rawSamples: false, ...quiet });
  await old.stop();
  const serves = async (dataDir) => {
    const site = await start(t, dataDir, grpc);
    await eventually('the agent', () => site.server.isConnected(node.nodeId) && node.uplink.isIdle);
    await site.stop();
  };
  await promoteFrom(undefined, old.dataDir);
  await serves(old.dataDir);
  await restore(backup, old.dataDir, { replace: true, ...quiet });
  await serves(old.dataDir);

  const bare = temporaryFolder();
  await restore(backup, bare, { replace: false, ...quiet });
  const restored = await start(t, bare, grpc);
  await eventually('the fence', () => restored.state() === 'fenced');
  await restored.stop();
  await promoteFrom(undefined, bare, { force: true });
  await serves(bare);
});

test("keys that are missing, stale or another site's are refused by name, and nothing changes", async (t) => {
  const [site, other] = [await start(t, temporaryFolder()), await start(t, temporaryFolder())];
  const copyKeys = () => {
    const copy = temporaryFolder();
    cpSync(join(site.dataDir, 'keys'), copy, { recursive: true });
    return copy;
  };
  const beforeRotation = copyKeys();
  await site.collector.authority.rotate();
  const [inRotation, withoutSigningKey] = [copyKeys(), copyKeys()];
  rmSync(join(withoutSigningKey, 'certificate-key.pem'));
  site.collector.authority.retire();
  const [replica, dataDir] = [await replicaOf(site), temporaryFolder()];
  for (const [keysFrom, cause] of [
    [undefined, /authority\.json is missing/],
    [beforeRotation, /from before a rotation/],
    [withoutSigningKey, /certificate-key\.pem is missing/],
    [other.dataDir, /another site's.*certificate key .* is not the collector's/s],
  ] as const)
    await assert.rejects(promoteFrom(replica, dataDir, { keysFrom }), cause);
  await promoteFrom(replica, dataDir, { keysFrom: inRotation, dryRun: true });
  assert.deepEqual(readdirSync(dataDir), ['lock']);

  await promoteFrom(replica, dataDir, { keysFrom: inRotation });
  await assert.rejects(promoteFrom(replica, dataDir, { replace: false }), /add --replace/);
  await site.stop();
  const { collector } = await start(t, dataDir);
  assert.equal(collector.authority.certificates, site.collector.authority.certificates);
  assert.deepEqual(collector.certificates.publicKey, site.collector.certificates.publicKey);
  await assert.rejects(promoteFrom(replica, dataDir), /already running/);
  writeFileSync(replica, 'not a database');
  await assert.rejects(promoteFrom(replica, temporaryFolder()), /is damaged/);
});

test('a collector does not start on a replica that was restored by hand, nor on keys alone', async (t) => {
  const site = await start(t, temporaryFolder());
  site.collector.store.database.exec('CREATE TABLE _litestream_seq (id INTEGER PRIMARY KEY, seq INTEGER)');
  const dataDir = temporaryFolder();
  cpSync(await replicaOf(site), join(dataDir, 'airworthy.db'));
  await site.stop();
  await assert.rejects(start(t, dataDir), /authority\.json is missing: run `airworthy promote --in-place --keys/);
  assert.ok(!existsSync(join(dataDir, 'keys')));
  cpSync(join(site.dataDir, 'keys'), join(dataDir, 'keys'), { recursive: true });
  await assert.rejects(start(t, dataDir), /a copy of a replicated store/);
  await promoteFrom(undefined, dataDir);
  await (await start(t, dataDir)).stop();
  rmSync(join(dataDir, 'airworthy.db'));
  await assert.rejects(start(t, dataDir, { standbys: [site.address] }), /has keys but no store/);
});
