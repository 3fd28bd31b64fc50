import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { test } from 'node:test';
import { Spool } from '../../../agent/uplink/spool.js';
import { allTime } from '../../../collector/store/samples/segment.js';
import { nodeSubject } from '../../../shared/model/subject.js';
import { systemClock } from '../../../shared/time/clock.js';
import { recordCodec } from '../../../shared/wire/contract.js';
import { eventually } from '../../support/environment.js';
import { startRelay } from '../../support/relay.js';
import { bareStream, blockOf, eventOf, makeUplink, resultOf, startIngest } from '../../support/transport.js';

const storedNumbers = ({ stores }, nodeId) =>
  [...stores.samples.blocks(nodeId, allTime)].map(({ header }) => header.startMs / 10_000);
const upTo = (count) => Array.from({ length: count }, (_, n) => n);

test('blocks, events, results and raw output arrive whole, and a status stays behind them', async (t) => {
  const ingest = await startIngest(t, { durable: true });
  const { nodeId, spool, uplink, drained, assignments } = await makeUplink(t, ingest);
  const output = randomBytes(3_000_000);
  const result = resultOf(nodeId, 'step-1', [output]);
  spool.addBlock(blockOf(0));
  spool.addEvents([eventOf(nodeId, 'a')]);
  spool.addResult(result, [output]);
  uplink.setStatus({ busy: false, released: false });
  ingest.server.assign(nodeId, { waveId: 'wave-1', maintenance: false });
  uplink.start();
  await drained();

  const order = ingest.heard.map(([name]) => name).filter((name) => name !== 'Block');
  assert.deepEqual(order, ['Connect', 'Events', 'Result', 'Status']);
  assert.deepEqual(ingest.stores.results.find({ waveId: 'wave-1' }), [result]);
  assert.ok(ingest.stores.outputs.get(result.outputs[0].sha256).equals(output));
  assert.deepEqual(ingest.of('Block')[0].decode(), blockOf(0));
  assert.deepEqual([...ingest.stores.samples.latest(nodeId).values], [9, 60]);
  assert.equal(assignments[0].waveId, 'wave-1');
  assert.equal(spool.totals('records').count + spool.totals('samples').count, 0);
  await uplink.stop();
  await eventually('the disconnection', () => !ingest.server.isConnected(nodeId));
});

test('after an outage, events and the newest block go ahead of the backlog', async (t) => {
  const ingest = await startIngest(t);
  const { nodeId, spool, uplink, drained } = await makeUplink(t, ingest);
  for (const n of upTo(200)) spool.addBlock(blockOf(n));
  spool.addEvents([eventOf(nodeId, 'late')]);
  uplink.start();
  await drained();
  assert.equal(ingest.heard[1][0], 'Events');
  assert.deepEqual(storedNumbers(ingest, nodeId), [199, ...upTo(199)]);
  assert.equal(ingest.stores.samples.latest(nodeId).atMs, 1_999_000);
});

test('lost acknowledgements end in a new connection, and the repeats are dropped, across a restart too', async (t) => {
  const first = await startIngest(t);
  const relay = await startRelay(first.port);
  t.after(relay.close);
  const options = { address: relay.address, acknowledgementDeadlineMs: 700 };
  const { nodeId, spool, uplink, drained } = await makeUplink(t, first, options);
  uplink.start();
  await drained();
  relay.dropsAnswers = true;
  for (const n of upTo(3)) spool.addBlock(blockOf(n));
  spool.addResult(resultOf(nodeId, 's'), []);
  await eventually('the commit', () => first.of('Block').length === 3 && first.of('Result').length === 1);
  await eventually('a new connection', () => relay.connections > 1);
  await first.stop();
  relay.dropsAnswers = false;
  const second = await startIngest(t, { dataDir: first.dataDir, port: first.port });
  await drained();
  assert.ok(second.server.stats().repeats >= 4);
  assert.deepEqual(storedNumbers(second, nodeId), upTo(3));
  assert.deepEqual([...second.of('Block'), ...second.of('Result'), ...second.stores.gaps.find()], []);
  assert.deepEqual(second.stores.results.find({ late: true }), []);
});

test('the clock is held until the other side has handled each thing, and let go on a disconnection', async (t) => {
  let holds = 0;
  const idleAt = [];
  const hold = () => {
    let isHeld = true;
    holds++;
    return () => {
      if (isHeld && --holds === 0) idleAt.push([ingest?.of('Status').length, agent?.assignments.length]);
      isHeld = false;
    };
  };
  const clock = { ...systemClock, hold };
  let agent;
  let ingest;
  ingest = await startIngest(t, { clock });
  const onAssignment = (assignment) => {
    agent.assignments.push(assignment);
    agent.uplink.setStatus({ busy: false, released: assignment.maintenance });
  };
  agent = await makeUplink(t, ingest, { clock, onAssignment });
  idleAt.length = 0;
  agent.uplink.start();
  await eventually('rest', () => holds === 0);
  ingest.server.assign(agent.nodeId, { maintenance: true });
  await eventually('rest', () => holds === 0);
  assert.deepEqual(idleAt.flat(), [1, 1, 2, 2]);
  ingest.server.assign(agent.nodeId, { maintenance: false });
  agent.spool.addBlock(blockOf(0));
  await agent.uplink.stop();
  await eventually('rest', () => holds === 0);
});

test('a node speaks only for itself: the rest is counted as lost, and what follows arrives', async (t) => {
  const ingest = await startIngest(t);
  const { nodeId, spool, uplink, drained } = await makeUplink(t, ingest);
  ingest.server.assign(nodeId, { waveId: 'wave-9', maintenance: false });
  spool.addResult(resultOf('node-other', 's'), []);
  spool.addEvents([eventOf('node-other', 'framed')]);
  spool.addResult(resultOf(nodeId, 'tampered', [Buffer.from('said')]), [Buffer.from('sent')]);
  const series = [{ metric: 'host_cpu_busy_ratio', subject: nodeSubject('node-other') }];
  spool.addBlock({ ...blockOf(0), series, columns: [Float64Array.of(1)] });
  spool.addBlock(blockOf(1));
  uplink.start();
  await drained();
  const [kept, ...others] = ingest.stores.results.find({});
  assert.deepEqual([kept.stepId, others], ['tampered', []]);
  assert.equal(ingest.stores.outputs.get(kept.outputs[0].sha256), undefined);
  assert.deepEqual(storedNumbers(ingest, nodeId), [1]);
  const messages = ingest.stores.events.find({ waveId: 'wave-9', kind: 'spool-gap' }).map(({ message }) => message);
  assert.match(messages.join(), /result is for node-other.*event is about node-other.*its hash.*Lost 1 block/);
  assert.equal(ingest.stores.events.find({}).length, 4);
});

test("a full spool's loss is shown as an event", async (t) => {
  const ingest = await startIngest(t);
  const spool = new Spool({ path: ':memory:', maxBytes: 1000 });
  const { nodeId, uplink, drained } = await makeUplink(t, ingest, { spool });
  for (const n of upTo(50)) spool.addBlock(blockOf(n));
  uplink.start();
  await drained();
  const lost = 50 - storedNumbers(ingest, nodeId).length;
  assert.deepEqual(ingest.stores.gaps.totals(), [{ lane: 'samples', reason: 'spool-full', count: lost }]);
  assert.equal(ingest.of('Events')[0][0].message, `Lost ${lost} blocks of samples: the node's spool was full.`);
});

test('while a record cannot be filed, its node is kept out and its status waits; all arrives once the store takes it', async (t) => {
  const ingest = await startIngest(t);
  const { nodeId, spool, uplink, drained } = await makeUplink(t, ingest);
  uplink.start();
  await drained();
  ingest.database.pragma(`max_page_count = ${ingest.database.pragma('page_count', { simple: true })}`);
  const output = randomBytes(100_000);
  spool.addResult(resultOf(nodeId, 's', [output]), [output]);
  uplink.setStatus({ busy: false, released: false });
  await eventually('the failure', () => /full/.test(ingest.server.stats().writeFailure));
  await eventually('the disconnection', () => !uplink.isConnected);
  assert.deepEqual([ingest.server.isConnected(nodeId), ingest.of('Status'), ingest.of('Result')], [false, [], []]);
  ingest.database.pragma('max_page_count = 1000000');
  await drained();
  assert.ok(ingest.stores.outputs.get(ingest.of('Result')[0].outputs[0].sha256).equals(output));
  assert.deepEqual([ingest.server.stats().writeFailure, ingest.stores.gaps.totals()], [undefined, []]);
  assert.deepEqual(
    ingest.heard.map(([name]) => name).filter((name) => /Result|Status/.test(name)),
    ['Result', 'Status'],
  );
});

test('a noisy agent gets a bounded share of each commit, so a quiet one is not kept waiting', async (t) => {
  const ingest = await startIngest(t, { durable: true });
  const quiet = await makeUplink(t, ingest, { name: 'quiet' });
  quiet.uplink.start();
  const { call, nodeId } = await bareStream(t, ingest.server.makeJoinToken().token, 'noisy');
  await quiet.drained();
  call.on('data', ({ receipts }) => {
    for (const { first, last } of receipts) assert.ok(last - first < 80);
  });
  for (const n of upTo(3000)) {
    const body = recordCodec.encode({ batch: { events: [eventOf(nodeId, `noise-${n}`)] } });
    call.write({ item: { epoch: 1, lane: 'records', sequence: n + 1, body, backlog: false } });
  }
  await eventually('the noise', () => ingest.of('Events').length > 0);
  const before = ingest.of('Events').length;
  quiet.spool.addEvents([eventOf(quiet.nodeId, 'xid')]);
  await quiet.drained();
  const place = ingest.of('Events').findIndex(([{ id }]) => id === 'xid');
  assert.ok(place >= 0 && place - before < 500, `${place - before} of the noisy agent's records came first`);
  call.cancel();
});
