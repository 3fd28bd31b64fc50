import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { test } from 'node:test';
import { setTimeout } from 'node:timers/promises';
import { Spool } from '../../../agent/uplink/spool.js';
import { RemoteWriter } from '../../../collector/remote-write/remote-writer.js';
import { remoteWriteSettings } from '../../../collector/remote-write/settings.js';
import { Retention, retentionSettings } from '../../../collector/store/samples/retention.js';
import { encodeBlock } from '../../../shared/codec/block.js';
import { decodeDictionary, encodeDictionary } from '../../../shared/codec/dictionary.js';
import { eventually, temporaryFolder } from '../../support/environment.js';
import { makeReceiver } from '../../support/receivers.js';
import {
  blockOf,
  inventoryOf,
  makeUplink,
  openStores,
  recordingLogger,
  startIngest,
  twoSeries,
} from '../../support/transport.js';

const originMs = Math.floor(Date.now() / 60_000 - 20) * 60_000;
const dictionaryBytes = encodeDictionary(twoSeries);
const NAME = 'gpu"001\\é';
const range = (from, to) => Array.from({ length: to - from }, (_, n) => from + n);

function startWriter(t, target, dataDir = undefined) {
  const opened = openStores({ dataDir });
  const { stores } = opened;
  stores.nodes.save('n', inventoryOf(NAME), 0);
  stores.dictionaries.add('n', dictionaryBytes);
  const logger = recordingLogger();
  const writer = new RemoteWriter({ stores, logger, target: remoteWriteSettings.parse([target])[0] });
  writer.start();
  const stop = () => writer.stop().then(opened.close);
  t.after(stop);
  const bodyOf = (n) => encodeBlock(blockOf(n, originMs), decodeDictionary(dictionaryBytes));
  const add = (numbers, backlog = false) =>
    opened.ingest.append(numbers.map((n) => ({ nodeId: 'n', epoch: 1, sequence: n + 1, backlog, body: bodyOf(n) })));
  const caughtUp = () => eventually('remote write to catch up', () => writer.status().isCaughtUp);
  return { ...opened, writer, logger, add, stop, caughtUp };
}

async function startReceiver(t, kind) {
  const receiver = await makeReceiver(kind);
  t.after(receiver.stop);
  await receiver.start();
  return receiver;
}

/** Power is the number of seconds since the origin, so a value shows its own time. */
async function assertHolds(receiver, seconds, labels = '') {
  const read = async () => (await receiver.query(`airworthy_gpu_power_watts${labels}[15m]`, originMs + 800_000))[0];
  const series = await eventually('the samples to be searchable', async () => {
    const found = await read();
    return found?.values.length >= seconds.length && found;
  });
  assert.deepEqual(
    series.values,
    seconds.map((second) => [originMs / 1000 + second, String(second)]),
  );
  return series.metric;
}

for (const kind of ['prometheus', 'victoriametrics']) {
  test(`${kind} gets every sample once, through its own outage and the collector's restart`, async (t) => {
    const receiver = await startReceiver(t, kind);
    const target = { url: receiver.url, labels: { cluster: 'east' } };
    const first = startWriter(t, target);
    first.add(range(0, 10));
    await first.caughtUp();
    await receiver.stop();
    first.ingest.limitSegments(0);
    first.add(range(10, 20));
    first.add([39]);
    await eventually('the failure', () => first.writer.status().failure);
    await first.stop();

    const second = startWriter(t, target, first.dataDir);
    await receiver.start();
    await eventually('what was waiting', () => second.writer.status().sentSamples === 400);
    second.add(range(20, 39), true);
    await second.caughtUp();
    assert.deepEqual(await assertHolds(receiver, range(0, 400)), {
      ...{ __name__: 'airworthy_gpu_power_watts', cluster: 'east', node: NAME, simulated: 'true' },
      ...{ gpu: '0', uuid: twoSeries[0].subject.id },
    });
    const { sentSamples, refusedSamples, missedSegments } = second.writer.status();
    assert.deepEqual([sentSamples, refusedSamples, missedSegments], [800, 0, 0]);
  });
}

test('what Prometheus refuses as out of order is counted, and costs no other sample', async (t) => {
  const receiver = await startReceiver(t, 'prometheus');
  const { add, caughtUp, writer, logger } = startWriter(t, { url: receiver.url, interval: '5s' });
  add([2, 3, 4, 5]);
  await caughtUp();
  add([0, 6, 7, 8, 9]);
  await caughtUp();
  await assertHolds(
    receiver,
    range(4, 20).map((n) => n * 5),
  );
  assert.equal(writer.status().refusedSamples, 4);
  assert.match(logger.lines.join(), /refused samples.*400 out of order/);
});

test("a Prometheus with default settings takes real agents' backlogs, of this start and an earlier one", async (t) => {
  const receiver = await startReceiver(t, 'prometheus');
  const ingest = await startIngest(undefined);
  const target = remoteWriteSettings.parse([{ url: receiver.url }])[0];
  const writer = new RemoteWriter({ stores: ingest.stores, logger: ingest.logger, target });
  writer.start();
  t.after(() => writer.stop().then(ingest.stop));
  const path = join(temporaryFolder(), 'spool.db');
  const earlier = new Spool({ path, fsync: false });
  for (const n of range(0, 50)) earlier.addBlock(blockOf(n, originMs));
  earlier.close();
  const restarted = await makeUplink(t, ingest, { name: 'gpu001', spool: new Spool({ path, fsync: false }) });
  const cutOff = await makeUplink(t, ingest, { name: 'gpu002' });
  restarted.spool.addBlock(blockOf(55, originMs));
  for (const n of range(0, 56)) cutOff.spool.addBlock(blockOf(n, originMs));
  for (const { uplink } of [restarted, cutOff]) uplink.start();
  for (const n of range(56, 70)) {
    await setTimeout(n < 58 ? 0 : 200);
    for (const { spool } of [restarted, cutOff]) spool.addBlock(blockOf(n, originMs));
  }
  await Promise.all([restarted.drained(), cutOff.drained()]);
  await eventually('remote write to catch up', () => writer.status().isCaughtUp);
  assert.ok(ingest.of('Block').filter(({ backlog }) => backlog).length > 100);
  await assertHolds(receiver, [...range(0, 500), ...range(550, 700)], '{node="gpu001"}');
  await assertHolds(receiver, range(0, 700), '{node="gpu002"}');
  assert.equal(writer.status().refusedSamples, 0);
});

test('in any order, Prometheus refuses what is over an hour behind its newest sample', async (t) => {
  const receiver = await startReceiver(t, 'prometheus');
  const { add, caughtUp } = startWriter(t, { url: receiver.url });
  add(range(0, 4));
  await caughtUp();
  const other = startWriter(t, { url: receiver.url, labels: { cluster: 'west' } });
  other.add([-360, -350], true);
  await other.caughtUp();
  assert.deepEqual([other.writer.status().refusedSamples, other.writer.status().sentSamples], [20, 20]);
  assert.match(other.logger.lines.join(), /out of bounds/);
});

/** A proxy that refuses every request with `status` until that is unset. */
async function startGate(t, receiver, status) {
  const gate = { status, requests: [] };
  const server = createServer(async (request, response) => {
    const body = await buffer(request);
    const password = Buffer.from(request.headers.authorization.slice(6), 'base64').toString();
    gate.requests.push({ password, hasSamples: body.length > 1 });
    const headers = { 'content-type': 'application/x-protobuf', 'content-encoding': 'snappy' };
    response.writeHead(gate.status ?? (await fetch(receiver.url, { method: 'POST', headers, body })).status).end();
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  t.after(() => server.close().closeAllConnections());
  return Object.assign(gate, { url: `http://ann:hunter%402@127.0.0.1:${server.address().port}/write` });
}

for (const [kind, status, isRetried] of [
  ['prometheus', 401, false],
  ['victoriametrics', 404, false],
  ['prometheus', 429, true],
]) {
  test(`after a ${status} samples are ${isRetried ? '' : 'not '}retried, and ${kind} gets them all in the end`, async (t) => {
    const receiver = await startReceiver(t, kind);
    const gate = await startGate(t, receiver, status);
    const { add, writer, logger, caughtUp } = startWriter(t, { url: gate.url });
    add(range(0, 5));
    await eventually('a third attempt', () => gate.requests.length > 2);
    assert.deepEqual(
      gate.requests.slice(0, 3),
      [true, isRetried, isRetried].map((hasSamples) => ({ password: 'ann:hunter@2', hasSamples })),
    );
    assert.deepEqual([writer.status().failure, writer.status().isCaughtUp], [`${status} `, false]);
    gate.status = undefined;
    await caughtUp();
    await assertHolds(receiver, range(0, 50));
    assert.doesNotMatch(JSON.stringify([logger.lines, writer.status()]), /hunter/);
  });
}

test('what expires while samples wait is counted', async (t) => {
  const receiver = await startReceiver(t, 'prometheus');
  const gate = await startGate(t, receiver, 403);
  const { add, writer, logger, stores, ingest, caughtUp } = startWriter(t, { url: gate.url });
  add(range(0, 5));
  await eventually('the failure', () => writer.status().failure);
  add(range(5, 10));
  ingest.limitSegments(0);
  await new Retention({ stores, ingest, logger, settings: retentionSettings.parse({ rawBytes: 0 }) }).run();
  gate.status = undefined;
  await caughtUp();
  assert.equal(writer.status().missedSegments, 1);
});

for (const kind of ['prometheus', 'victoriametrics']) {
  test(`${kind} learns at once that a steady series has ended, and keeps a slow one`, async (t) => {
    const receiver = await startReceiver(t, kind);
    const { ingest, caughtUp } = startWriter(t, { url: receiver.url });
    for (const n of [0, 1, 2]) {
      const block = blockOf(n, originMs);
      const [steady, slow] = block.columns;
      if (n > 0) steady.fill(Number.NaN);
      slow.fill(Number.NaN, n === 0 ? 1 : 0);
      const body = encodeBlock(block, decodeDictionary(dictionaryBytes));
      ingest.append([{ nodeId: 'n', epoch: 1, sequence: n + 1, backlog: false, body }]);
    }
    await caughtUp();
    const countAt = async (seconds) => (await receiver.query('{node!=""}', originMs + seconds * 1000)).length;
    await eventually('the samples to be searchable', async () => (await countAt(5)) === 2);
    assert.equal(await countAt(12), 1);
  });
}
