import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { lockFolder, openDatabase } from '../../../collector/store/database.js';
import { largestSegmentBytes, Retention, retentionSettings } from '../../../collector/store/samples/retention.js';
import { allTime, readSegment, segmentMigrations } from '../../../collector/store/samples/segment.js';
import { encodeBlock } from '../../../shared/codec/block.js';
import { decodeDictionary, encodeDictionary } from '../../../shared/codec/dictionary.js';
import { systemClock } from '../../../shared/time/clock.js';
import { temporaryFolder } from '../../support/environment.js';
import { blockOf, openStores, recordingLogger, resultOf, twoSeries } from '../../support/transport.js';

const DAY_MS = 86_400_000;
const HOUR_MS = 3_600_000;
const dictionaryBytes = encodeDictionary(twoSeries);
const dictionary = decodeDictionary(dictionaryBytes);

function openSamples(t, dataDir = undefined) {
  const time = { nowMs: 0 };
  const logger = recordingLogger();
  const opened = openStores({ dataDir, logger, clock: { ...systemClock, nowMs: () => time.nowMs } });
  t.after(opened.close);
  const { samples, dictionaries } = opened.stores;
  dictionaries.add('n', dictionaryBytes);
  /** That day's first hour, in which power rises from 0 to 3,599. */
  const addDay = (day, blocks = 360) => {
    time.nowMs = day * DAY_MS;
    const incoming = (_, n) => ({
      ...{ nodeId: 'n', epoch: day + 1, sequence: n + 1, backlog: false },
      body: encodeBlock(blockOf(n, day * DAY_MS), dictionary),
    });
    return opened.ingest.append(Array.from({ length: blocks }, incoming));
  };
  const retain = (given) => {
    const settings = retentionSettings.parse({ minFreeBytes: 0, ...given });
    opened.ingest.limitSegments(largestSegmentBytes(settings));
    return new Retention({ ...opened, settings, logger }).run();
  };
  const power = async (fromMs, toMs, maxPoints) =>
    (await samples.series({ nodeId: 'n', metrics: ['gpu_power_watts'], fromMs, toMs, maxPoints }))[0];
  const rawDays = () => [
    ...new Set([...samples.blocks('n', allTime)].map(({ header }) => Math.floor(header.startMs / DAY_MS))),
  ];
  return { ...opened, samples, time, logger, addDay, retain, power, rawDays };
}

test('a query gives each sample, or steps that keep the peaks, from indexed and fresh blocks alike', async (t) => {
  const { addDay, power, samples } = openSamples(t);
  addDay(0, 5000);
  addDay(0, 5010);
  assert.deepEqual((await power(49_998_000, 50_001_000, 100)).mean, [49_998, 49_999, 50_000, 50_001]);
  const { atMs, min, mean, max } = await power(0, 199_999, 2);
  assert.deepEqual([atMs, min, mean, max].flat(), [0, 100_000, 0, 100, 49.5, 149.5, 99, 199]);
  assert.equal([...samples.blocks('n', allTime)].length, 5010);
  assert.deepEqual([...samples.blocks('other', allTime)], []);
  await assert.rejects(power(5, 1, 10), { code: 'invalid-input' });
});

test("a slow series' latest value is carried for two minutes, and no longer", (t) => {
  const { samples, ingest } = openSamples(t);
  const latestAfter = (...numbers) => {
    for (const n of numbers) {
      const block = blockOf(n);
      block.columns[1].fill(Number.NaN)[3] = n < 2 ? 40 + n : Number.NaN;
      ingest.append([{ nodeId: 'n', epoch: 1, sequence: n + 1, backlog: false, body: encodeBlock(block, dictionary) }]);
    }
    return [...samples.latest('n').values];
  };
  assert.equal(samples.latest('n'), undefined);
  assert.deepEqual(latestAfter(0), [9, 40]);
  assert.deepEqual(latestAfter(1, 2, 3), [39, 41]);
  assert.deepEqual(latestAfter(4), [49, 41]);
  assert.deepEqual(latestAfter(14), [149, Number.NaN]);
});

test('latest values that the monitor has decoded are not decoded again, and a late block changes none', (t) => {
  const { samples, ingest } = openSamples(t);
  const add = (n) => {
    ingest.append([
      { nodeId: 'n', epoch: 1, sequence: n + 1, backlog: false, body: encodeBlock(blockOf(n), dictionary) },
    ]);
    return [...samples.blocks('n', { fromMs: n * 10_000, toMs: n * 10_000 })][0];
  };
  const first = add(0);
  assert.deepEqual([...samples.latest('n').values], [9, 60]);
  samples.newest.noteValues('n', add(1), new Float64Array(20).fill(7));
  samples.newest.noteValues('n', first, first.values());
  assert.deepEqual([...samples.latest('n').values], [7, 7]);
});

test('expiry leaves rollups with their peaks, the pinned minutes in full, and every result', async (t) => {
  const { addDay, retain, power, samples, stores, rawDays, logger } = openSamples(t);
  stores.results.add(resultOf('n', 'old'));
  for (const day of [0, 1, 2]) addDay(day);
  samples.pin('n', 1_800_000);
  const before = await power(0, 3 * DAY_MS - 1, 3);
  await retain({ rawAge: '12h' });
  assert.deepEqual(logger.lines, []);
  assert.deepEqual(samples.segments.files.list(), [2, 3]);
  assert.deepEqual(rawDays(), [0, 1, 2]);

  const after = await power(0, 3 * DAY_MS - 1, 3);
  assert.deepEqual([after.min, after.max], [before.min, [3599, 3599, 3599]]);
  assert.ok(after.mean.every((mean) => Math.abs(mean - 1799.5) <= 0.5));
  const fine = await power(0, HOUR_MS - 1, 3600);
  const pinned = Array.from({ length: 900 }, (_, second) => 1500 + second);
  assert.deepEqual(fine.max, [299, 599, 899, 1199, 1499, ...pinned, 2699, 2999, 3299, 3599]);
  assert.equal((await power(DAY_MS, DAY_MS + HOUR_MS - 1, 3600)).max.length, 3600);
  assert.equal(stores.results.find({}).length, 1);
  assert.equal(addDay(0), 360, 'all are repeats');
});

test('a budget of bytes or a low disk expires the oldest; a clock that jumps ten years expires nothing', async (t) => {
  const { addDay, retain, samples, time, rawDays, power } = openSamples(t);
  for (const day of [0, 1, 2]) addDay(day);
  time.nowMs += 3650 * DAY_MS;
  await retain({});
  assert.deepEqual(rawDays(), [0, 1, 2]);
  const { files } = samples.segments;
  await retain({ rawBytes: files.bytesOf(2) + files.bytesOf(3) + files.bytesOf(4) });
  assert.deepEqual(rawDays(), [1, 2]);
  await retain({ minFreeBytes: 1e15, rollupBytes: 0 });
  assert.deepEqual(rawDays(), []);
  assert.deepEqual((await power(0, 3 * DAY_MS - 1, 3)).atMs, [2 * DAY_MS]);
});

test('receipts outlive a crash in the middle of starting a segment', (t) => {
  const first = openSamples(t);
  first.addDay(0);
  first.close();
  openDatabase(first.samples.segments.files.pathOf(2), segmentMigrations).close();
  const second = openSamples(t, first.dataDir);
  assert.equal(second.addDay(0), 360, 'all are repeats');
  assert.deepEqual(second.rawDays(), [0]);
});

test("a large fleet's blocks are all found while their index is half written, after a crash then, and once it is whole", (t) => {
  const first = openSamples(t);
  const nodeIds = Array.from({ length: 2100 }, (_, n) => `node-${n}`);
  const roundOf = (n) => {
    const body = encodeBlock(blockOf(n), dictionary);
    return nodeIds.map((nodeId) => ({ nodeId, epoch: 1, sequence: n + 1, backlog: false, body }));
  };
  const counts = ({ samples: { segments } }) => [
    ...new Set(nodeIds.map((nodeId) => segments.blocksOf(1, nodeId, allTime).length)),
  ];
  for (let n = 0; n < 17; n++) first.ingest.append(roundOf(n));
  const rowsIn = (table) =>
    readSegment(first.samples.segments.files.pathOf(1), (file) => file.all(`SELECT 1 FROM ${table}`).length);
  assert.deepEqual([rowsIn('runs'), rowsIn('batches'), counts(first)], [1024, 0, [17]]);
  const copy = temporaryFolder();
  execFileSync('cp', ['-r', `${first.dataDir}/.`, copy]);
  const crashed = openSamples(t, copy);
  assert.deepEqual([crashed.ingest.append(roundOf(16)), counts(crashed)], [2100, [17]]);
  for (const n of [17, 18]) first.ingest.append(roundOf(n));
  assert.deepEqual([rowsIn('runs'), rowsIn('batches'), counts(first)], [2100, 1, [19]]);
});

test('a damaged segment is set aside, and its blocks no longer count as held', (t) => {
  const first = openSamples(t);
  for (const day of [0, 1]) first.addDay(day);
  first.close();
  writeFileSync(first.samples.segments.files.pathOf(2), 'x'.repeat(9000));
  const { logger, rawDays, addDay } = openSamples(t, first.dataDir);
  assert.match(logger.lines.join(), /damaged, and was set aside/);
  assert.deepEqual(rawDays(), [0]);
  assert.deepEqual([addDay(0), addDay(1)], [360, 0], 'only the first day is repeated');
});

test('the write-ahead log stays bounded, and shrinks again after a long reader', () => {
  const path = join(temporaryFolder(), 'store.db');
  const open = () => openDatabase(path, ['CREATE TABLE t (b BLOB)'], { durable: false });
  const [writer, reader] = [open(), open()];
  const logMibAfter = (commits) => {
    for (let n = 0; n < commits; n++) writer.exec('REPLACE INTO t (rowid, b) VALUES (1, randomblob(1000000))');
    return statSync(`${path}-wal`).size / 2 ** 20;
  };
  assert.ok(logMibAfter(12) < 8);
  reader.exec('BEGIN; SELECT count(*) FROM t');
  assert.ok(logMibAfter(40) > 32);
  reader.exec('COMMIT');
  assert.ok(logMibAfter(3) <= 32);
});

test('migrations apply together or not at all, and a newer store is refused untouched', () => {
  const path = join(temporaryFolder(), 'store.db');
  const migrations = ['CREATE TABLE a (x); INSERT INTO a VALUES (1)', 'ALTER TABLE a ADD y DEFAULT 2'];
  openDatabase(path, migrations.slice(0, 1)).close();
  assert.throws(() => openDatabase(path, [...migrations, 'NOT SQL']), /cannot open/);
  const database = openDatabase(path, migrations);
  assert.deepEqual(database.prepare('SELECT * FROM a').all(), [{ x: 1, y: 2 }]);
  assert.deepEqual(database.pragma('synchronous', { simple: true }), 2);
  const contents = () => [path, `${path}-wal`].map((file) => readFileSync(file));
  const before = contents();
  assert.throws(() => openDatabase(path, migrations.slice(0, 1)), { code: 'unsupported-version' });
  assert.deepEqual(contents(), before);
});

test('a folder takes one collector at a time', () => {
  const folder = temporaryFolder();
  const unlock = lockFolder(folder);
  assert.throws(() => lockFolder(folder), /a collector is already running/);
  unlock();
  lockFolder(folder)();
});
