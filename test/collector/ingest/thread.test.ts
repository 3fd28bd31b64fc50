import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { Worker } from 'node:worker_threads';
import { NewsQueue } from '../../../collector/sources/agents/news.js';
import { backUp, restore } from '../../../collector/store/backup.js';
import { allTime } from '../../../collector/store/samples/segment.js';
import { eventually, temporaryFolder } from '../../support/environment.js';
import { startIngest } from '../../support/transport.js';

/** Has an agent send while this thread is stuck inside a transaction. Gives whether all of it was acknowledged. */
async function sendDuringStall(t, ingest, { stallMs, meanwhile = () => undefined, ...sent }) {
  const signals = new Int32Array(new SharedArrayBuffer(8));
  const workerData = { token: ingest.server.makeJoinToken().token, signals, ...sent };
  const agent = new Worker(new URL('../../support/agent-worker.js', import.meta.url), { workerData });
  const ended = once(agent, 'exit');
  t.after(() => ended);
  const [nodeId] = await once(agent, 'message');
  return ingest.stores.transaction(() => {
    ingest.stores.cursors.save('a long write', 1);
    Atomics.store(signals, 0, 1);
    Atomics.notify(signals, 0);
    const isAcknowledged = Atomics.wait(signals, 1, 0, stallMs) !== 'timed-out';
    meanwhile();
    return { nodeId, isAcknowledged, ended };
  });
}

function assertHolds({ stores }, nodeId, count) {
  const held = [stores.events.find({}), [...stores.samples.blocks(nodeId, allTime)], stores.results.find({})];
  assert.deepEqual([...held.map(({ length }) => length), stores.gaps.totals()], [count, count, 1, []]);
}

test('all is acknowledged while the main thread holds the write lock, and outlives a crash or a backup then', async (t) => {
  const ingest = await startIngest(t, { threaded: true, durable: true });
  const [crashed, damaged, restored] = [temporaryFolder(), temporaryFolder(), temporaryFolder()];
  const meanwhile = () => {
    // In another process, since closing a file here would lift this process's locks on it.
    for (const copy of [crashed, damaged]) execFileSync('cp', ['-r', `${ingest.dataDir}/.`, copy]);
  };
  const { nodeId, isAcknowledged } = await sendDuringStall(t, ingest, { count: 20, stallMs: 60_000, meanwhile });
  assert.ok(isAcknowledged);
  await eventually('the blocks', () => ingest.of('Block').length === 20);
  assertHolds(ingest, nodeId, 20);
  const order = ingest.heard.map(([name]) => name).filter((name) => name !== 'Block');
  assert.deepEqual(order, ['Connect', ...Array(20).fill('Events'), 'Result', 'Status', 'Disconnect']);

  const [backup, quiet] = [join(temporaryFolder(), 'backup'), { onFile: () => undefined }];
  await backUp(crashed, backup, { ...quiet, rawSamples: true });
  await restore(backup, restored, { ...quiet, replace: false });
  for (const dataDir of [crashed, restored]) assertHolds(await startIngest(t, { dataDir }), nodeId, 20);

  for (const name of ['inbox.db', 'inbox.db-wal']) writeFileSync(join(damaged, name), 'x'.repeat(9000));
  const { logger } = await startIngest(t, { dataDir: damaged });
  assert.match(logger.lines.join(), /the inbox is damaged, and was set aside/);
  assert.ok(readdirSync(damaged).some((name) => name.startsWith('inbox.db.damaged-')));
});

test('an agent that floods a stalled main thread is made to wait, and loses nothing', async (t) => {
  const ingest = await startIngest(t, { threaded: true });
  const { nodeId, isAcknowledged, ended } = await sendDuringStall(t, ingest, { count: 1200, stallMs: 2000 });
  assert.equal(isAcknowledged, false);
  await ended;
  await eventually('the blocks', () => ingest.of('Block').length === 1200 && ingest.of('Disconnect').length === 1);
  assertHolds(ingest, nodeId, 1200);
});

test('a block that waited for a stalled main thread says so', async (t) => {
  const ingest = await startIngest(t, { threaded: true });
  const meanwhile = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 500);
  await sendDuringStall(t, ingest, { count: 1, stallMs: 60_000, meanwhile });
  await eventually('the block', () => ingest.of('Block').length === 1);
  const [, , , waitedMs] = ingest.heard.find(([name]) => name === 'Block');
  assert.ok(waitedMs >= 500);
});

test('an inventory is announced before a later result is stored, since a wave takes none after that', async (t) => {
  const ingest = await startIngest(t, { threaded: true });
  const resultsThen = new Map();
  ingest.events.on('inventory', (_, { driverVersion }) =>
    resultsThen.set(driverVersion, ingest.stores.results.find({}).length),
  );
  await sendDuringStall(t, ingest, { count: 1, stallMs: 60_000, driverVersion: '999.1' });
  await eventually('the result', () => ingest.of('Result').length === 1);
  assert.equal(resultsThen.get('999.1'), 0);
});

test('news that waits for the main thread keeps only the last status of a stream, and a bounded log', async () => {
  const sent = [];
  let inboxId = 0;
  const news = new NewsQueue({ state: () => ({ inboxId }), send: async (one) => sent.push(one), lingers: false });
  for (; inboxId < 5000; inboxId++) {
    news.add(1, { kind: 'inventory', inventory: inboxId });
    news.add(1, { kind: 'status', status: inboxId });
    news.logger.warn({}, 'refused');
  }
  await news.stop();
  assert.deepEqual(sent[0].notes, [
    { sessionId: 1, kind: 'inventory', inventory: 4999, afterId: 0 },
    { sessionId: 1, kind: 'status', status: 4999, afterId: 4999 },
  ]);
  assert.deepEqual([sent.length, sent[0].logs.length, sent[0].logs.at(-1)[1]], [1, 1001, { count: 4000 }]);
});
