// Writes every stored format into test/fixtures/formats/NAME. Once a release has written a folder, it never changes:
// a release that changes a format adds another. The keys in it are made for the purpose, and guard nothing.
import '../../../subsystems/index.js';
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { serveHttp } from '../../../cli/serve-http.js';
import { INBOX_CURSOR } from '../../../collector/sources/agents/intake.js';
import { backUp } from '../../../collector/store/backup.js';
import { CursorStore } from '../../../collector/store/cursor-store.js';
import { ANY_VERSION, readDatabase } from '../../../collector/store/database.js';
import { InboxWriter } from '../../../collector/store/inbox.js';
import { silentLogger } from '../../../shared/logger.js';
import { gpuSubject } from '../../../shared/model/subject.js';
import { recordCodec } from '../../../shared/wire/contract.js';
import { fixturePath, temporaryFolder } from '../environment.js';
import { failOver } from '../fail-over.js';
import { eventOf } from '../sample-data.js';
import { burnOf, pass, planOf, runWave, withFleet } from '../sim-fleet.js';
import { watch } from '../watched-fleet.js';
import { readBack, readBackVersion2 } from './read-back.js';

const [name = ''] = process.argv.slice(2);
const target = fixturePath(`formats/${name}`);
if (!/^v\d+$/.test(name) || existsSync(target)) {
  console.error('Give the name of a folder that test/fixtures/formats does not have yet: npm run fixtures -- v3');
  process.exit(2);
}

const DAY_SECONDS = 86_400;
const dataDir = temporaryFolder();
const options = {
  ...{
    dataDir,
    nodeCount: 3,
    samplePeriodSeconds: 20,
    faults: ['pcie-x8@sim-002', 'pcie-x8@sim-003', 'app-xid@sim-001'],
  },
  collectorSettings: {
    grpc: { certificateLifetime: 100 * 365 * DAY_SECONDS },
    retention: { rawAge: DAY_SECONDS },
    recheck: { burn: 300, checks: ['gpu.hbm-bandwidth', 'burn.sustained', 'gpu.xid'] },
  },
};
const files = {};

await withFleet(options, async (fleet) => {
  // A promotion comes first, so that the store and the agents' identities hold a collector epoch.
  await failOver(fleet, undefined);
  await pass(fleet, 120);
  const { collector, clock } = fleet;
  const { store } = collector;
  const ranges = {};
  const mark = (range, fromMs) => Object.assign(ranges, { [range]: { fromMs, toMs: clock.nowMs() } });
  const everyAgent = (act) => Promise.all(fleet.world.nodes.map((node) => act(node.name)));
  /** A file of samples closes after a day. */
  const skipDays = async (days) => {
    await everyAgent((node) => fleet.stopAgent(node));
    await pass(fleet, days * DAY_SECONDS);
    await collector.retention.run().finally(clock.hold());
  };
  const sample = async (range) => {
    const fromMs = clock.nowMs();
    await fleet.startAgent('sim-001');
    await pass(fleet, 1300);
    mark(range, fromMs);
  };

  const startMs = clock.nowMs();
  await runWave(fleet, { plan: planOf('gpu.pcie', 'gpu.hbm-bandwidth', 'gpu.corruption', burnOf(300), 'gpu.xid') });
  await collector.requests.waive({ nodes: 'sim-003', check: 'gpu.pcie', by: 'site', reason: 'a riser is on order' });
  store.samples.pin(collector.fleet.require('sim-001').id, startMs, clock.nowMs());
  mark('pinned', startMs);

  // The second recheck is packed as a change of the first, and the third stays whole.
  const watched = watch(fleet);
  for (let count = 0; count < 3; count++) await watched.recheck('sim-001');
  const { id: nodeId, inventory } = watched.nodeOf('sim-001');
  const subject = gpuSubject(inventory.gpus[0]);
  store.commit(() => {
    collector.monitor.repairLog.addOutcome(nodeId, subject, 'reseated', 'site');
    store.history.addErrors({ subject, nodeId, metric: 'gpu_pcie_replays_total', dayMs: 0, count: 3 });
    const times = { startMs: clock.nowMs() - 60_000, endMs: clock.nowMs() };
    store.jobs.save({
      id: '4711',
      state: 'FAILED',
      outcome: 'failed',
      nodes: ['sim-001'],
      gpus: 8,
      simulated: true,
      ...times,
    });
  });
  await pass(fleet, 1200);
  await skipDays(1);
  await sample('rolledUp');
  await skipDays(1);
  await sample('closedSegment');
  await skipDays(1);
  await sample('openSegment');
  await (await serveHttp(collector).finally(clock.hold())).close().finally(clock.hold());

  const release = clock.hold();
  assert.equal(store.samples.segments.closed.size, 1, 'two segments should have expired, and one be kept');
  const facts = await readBack(collector, ranges);
  const version2 = readBackVersion2(collector);
  for (const [fact, value] of Object.entries(version2)) assert.ok(value.length ?? value, `it should hold ${fact}`);
  assert.equal(store.database.column('SELECT count(*) FROM packed_waves WHERE base_number IS NOT NULL')[0], 1);
  await backUp(collector.settings.dataDir, join(dataDir, 'backup'), { rawSamples: true, onFile: () => undefined });
  const [{ id }] = store.certificates.find({ name: 'sim-001' });
  Object.assign(files, {
    'certificate.json': store.certificates.file(id),
    'site.pub': collector.certificates.publicKey.publicKey,
  });
  await fleet.stopCollector();

  // A crash leaves in the inbox what was acknowledged and not yet filed.
  const event = eventOf(nodeId, 'unfiled', { kind: 'unfiled', atMs: clock.nowMs() });
  const unfiled = [[event.kind, event.code, event.atMs].join(' ')];
  const { dataDir: folder } = collector.settings;
  const filedThroughId = readDatabase(join(folder, 'airworthy.db'), ANY_VERSION, (database) =>
    new CursorStore(database).get(INBOX_CURSOR),
  );
  const inbox = new InboxWriter({ dataDir: folder, durable: false, logger: silentLogger }, filedThroughId);
  inbox.add([
    { kind: 'record', nodeId, epoch: 1, sequence: 1, body: recordCodec.encode({ batch: { events: [event] } }) },
  ]);
  inbox.close();
  release();

  // What the agent sees from here on stays in its spool.
  const outageMs = clock.nowMs();
  await fleet.stopAgent('sim-001');
  await fleet.startAgent('sim-001');
  await pass(fleet, 1300);
  const spooled = { fromMs: outageMs, toMs: clock.nowMs() };
  files['expected.json'] = `${JSON.stringify({ ranges, spooled, facts, version2, unfiled }, null, 2)}\n`;
});

mkdirSync(target, { recursive: true });
for (const [file, content] of Object.entries(files)) writeFileSync(join(target, file), content);
for (const [archive, folder] of Object.entries({ collector: 'collector', agent: 'agents/sim-001', backup: 'backup' }))
  execFileSync('tar', [
    '--owner=0',
    '--group=0',
    '-czf',
    join(target, `${archive}.tar.gz`),
    '-C',
    join(dataDir, folder),
    '.',
  ]);
console.log(`Wrote ${readdirSync(target).join(', ')} in test/fixtures/formats/${name}.`);
