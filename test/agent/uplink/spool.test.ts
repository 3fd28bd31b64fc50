import assert from 'node:assert/strict';
import { readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import Database from 'better-sqlite3';
import { Spool } from '../../../agent/uplink/spool.js';
import { readBlockHeader } from '../../../shared/codec/block.js';
import { recordCodec } from '../../../shared/wire/contract.js';
import { temporaryFolder } from '../../support/environment.js';
import { blockOf, eventOf, resultOf } from '../../support/transport.js';

function itemsOf(spool, lane) {
  const items = [];
  for (let item = spool.next(lane, 0); item; item = spool.next(lane, item.id)) items.push(item);
  return items;
}

const blockNumbers = (spool) => itemsOf(spool, 'samples').map(({ body }) => readBlockHeader(body).startMs / 10_000);
const recordsOf = (spool) => itemsOf(spool, 'records').map(({ body }) => recordCodec.decode(body));

function gapsOf(spool) {
  spool.reportLosses();
  return recordsOf(spool).flatMap(({ gap }) => gap ?? []);
}

/** A closed spool that holds one event, one state and `count` blocks. */
function filledSpool(count) {
  const path = join(temporaryFolder(), 'spool.db');
  const spool = new Spool({ path, fsync: false });
  spool.addEvents([eventOf('n', 'first')], { cursor: { at: 7 } });
  for (let n = 0; n < count; n++) spool.addBlock(blockOf(n));
  spool.close();
  return path;
}

test('items and state outlive a restart, under the epoch that they were given', () => {
  const spool = new Spool({ path: filledSpool(3), fsync: false });
  spool.addBlock(blockOf(3));
  assert.deepEqual(spool.getState('cursor'), { at: 7 });
  assert.deepEqual(
    itemsOf(spool, 'samples').map(({ epoch, sequence }) => [epoch === spool.epoch, sequence]),
    [1, 2, 3].map((sequence) => [false, sequence]).concat([[true, 1]]),
  );
  spool.setState({ cursor: undefined });
  assert.equal(spool.getState('cursor'), undefined);
});

test('a record and its state are kept together or not at all', () => {
  const spool = new Spool({ path: ':memory:' });
  assert.throws(() => spool.addEvents([eventOf('n', 'a')], { good: 1, bad: 1n }));
  assert.equal(spool.totals('records').count, 0);
  assert.equal(spool.getState('good'), undefined);
});

test('past its cap it drops the oldest samples, counts them as one gap, and keeps records', () => {
  const spool = new Spool({ path: ':memory:', maxBytes: 2000 });
  spool.addResult(resultOf('n', 's'), []);
  for (let n = 0; n < 100; n++) spool.addBlock(blockOf(n));
  const kept = blockNumbers(spool);
  assert.ok(spool.totals('samples').bytes <= 2000 && kept.length > 20 && kept.at(-1) === 99);
  const gap = { lane: 'samples', reason: 'spool-full', count: kept[0], fromMs: 0, toMs: kept[0] * 10_000 - 1000 };
  assert.deepEqual(gapsOf(spool), [gap]);
  assert.equal(recordsOf(spool)[0].result.stepId, 's');
});

test('it starts with a cap below its backlog', () => {
  const spool = new Spool({ path: filledSpool(50), fsync: false, maxBytes: 500 });
  spool.addBlock(blockOf(50));
  assert.equal(gapsOf(spool)[0].count, blockNumbers(spool)[0]);
});

test('a cut tail or a ruined page costs only the blocks there, and they are counted', () => {
  const damages = [
    (path) => truncateSync(path, statSync(path).size - 5000),
    (path) =>
      writeFileSync(path, readFileSync(path).fill(0xff, statSync(path).size - 12_288, statSync(path).size - 8192)),
  ];
  for (const damage of damages) {
    const path = filledSpool(500);
    damage(path);
    const spool = new Spool({ path, fsync: false });
    const kept = blockNumbers(spool);
    assert.ok(kept.length > 350 && kept.length < 500 && kept[0] === 0, `kept ${kept.length}`);
    assert.deepEqual(gapsOf(spool), [{ lane: 'samples', reason: 'spool-damaged', count: 500 - kept.length }]);
    assert.deepEqual(spool.getState('cursor'), { at: 7 });
    assert.equal(recordsOf(spool)[0].batch.events[0].id, 'first');
  }
});

test('a flipped bit is caught by the checksum, and the queue moves on', () => {
  const path = filledSpool(1);
  const bytes = readFileSync(path);
  bytes[bytes.indexOf('event first')] ^= 1;
  writeFileSync(path, bytes);
  const spool = new Spool({ path, fsync: false });
  assert.deepEqual(recordsOf(spool), []);
  assert.deepEqual(gapsOf(spool), [{ lane: 'records', reason: 'spool-damaged', count: 1 }]);
});

test('garbled state reads as absent, and damage met while running is mended on the spot', () => {
  const path = filledSpool(500);
  const bytes = readFileSync(path);
  writeFileSync(path, bytes.fill('!', bytes.indexOf('{"at":7}'), bytes.indexOf('{"at":7}') + 1));
  const spool = new Spool({ path, fsync: false });
  assert.equal(spool.getState('cursor'), undefined);
  writeFileSync(path, readFileSync(path).fill(0xff, bytes.length - 12_288, bytes.length - 8192), { flag: 'r+' });
  spool.database.pragma('shrink_memory');
  const kept = blockNumbers(spool).length;
  assert.deepEqual([spool.rebuilds, gapsOf(spool)[0].count], [1, 500 - kept]);
});

test('a file that is no database is replaced, and the loss of unknown size is reported', () => {
  const path = filledSpool(1);
  writeFileSync(path, 'x'.repeat(9000));
  const losses = gapsOf(new Spool({ path, fsync: false })).map(({ lane, count }) => `${lane} ${count}`);
  assert.deepEqual(losses, ['records 0', 'samples 0']);
});

test("a second agent and a newer release's spool are refused", () => {
  const path = filledSpool(1);
  const spool = new Spool({ path });
  assert.throws(() => new Spool({ path }), { code: 'conflict', message: /another agent/ });
  spool.close();
  new Database(path).exec('PRAGMA user_version = 99').close();
  const before = readFileSync(path);
  assert.throws(() => new Spool({ path }), { code: 'unsupported-version' });
  assert.ok(readFileSync(path).equals(before));
});

test('a result too large for a message becomes one that says so', () => {
  const spool = new Spool({ path: ':memory:' });
  spool.addResult({ ...resultOf('n', 's'), notes: ['x'.repeat(5 * 2 ** 20)] }, []);
  const [{ result }] = recordsOf(spool);
  assert.equal(result.status, 'cut-short');
  assert.match(result.problems[0], /more than a message holds/);
});

test('the latest acknowledged records are kept within their room, across a restart, and for one collector', () => {
  const options = { path: join(temporaryFolder(), 'spool.db'), fsync: false, keptBytes: 5 * 4096 };
  const first = new Spool(options);
  first.acknowledged('here');
  for (let n = 1; n <= 8; n++) first.addEvents([eventOf('n', `e${n}`)]);
  first.acknowledge(itemsOf(first, 'records').filter(({ sequence }) => sequence !== 6));
  first.close();
  new Database(options.path).exec("UPDATE kept SET body = x'00' WHERE sequence = 8").close();
  const spool = new Spool(options);
  const keptRanges = () => spool.kept().map(({ first, last }) => `${first}-${last}`);
  assert.deepEqual(keptRanges(), ['3-5', '7-8']);
  assert.equal(recordCodec.decode(spool.keptRecord(first.epoch, 3).body).batch.events[0].id, 'e3');
  assert.equal(spool.keptRecord(first.epoch, 8), undefined);
  assert.deepEqual(keptRanges(), ['3-5', '7-7']);
  spool.acknowledged('elsewhere');
  assert.deepEqual(keptRanges(), []);
});
