import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { cpSync, readFileSync, rmSync, statfsSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import Database from 'better-sqlite3';
import { airworthy } from '../cli.js';
import { eventually } from '../environment.js';

const DAY_MS = 86_400_000;

/** Shrinks the file system under `dataDir` to what it holds, so that any growth meets ENOSPC. */
async function withFullDisk(dataDir, work) {
  const mountPoint = dirname(dataDir);
  const resize = (bytes) => execFileSync('mount', ['-o', `remount,size=${bytes}`, mountPoint], { stdio: 'ignore' });
  const { blocks, bsize } = statfsSync(mountPoint);
  await eventually('the disk to be full', () => resize((blocks - statfsSync(mountPoint).bfree) * bsize) ?? true);
  await work();
  resize(blocks * bsize);
}

/** Opening it rolls back a commit that the kill cut short, as the next agent would. */
export function readSpool(dataDir, sql) {
  const spool = new Database(join(dataDir, 'spool.db'), { fileMustExist: true });
  const rows = spool.prepare(sql).all();
  spool.close();
  return rows;
}

const countWaiting = (dataDir) => readSpool(dataDir, 'SELECT 1 FROM samples UNION ALL SELECT 1 FROM records').length;

async function run(...args) {
  const { status, stderr } = await airworthy(args);
  assert.equal(status, 0, stderr);
}

/**
 * Each strikes while both feeders are sending, and mends what it broke. It may give `mayLose`, the only reason for
 * which gaps are then allowed, or `wiped`, how many unacknowledged items it destroyed along with their spool.
 */
export const faults = {
  async 'kill-agent'(world, random) {
    await world.restartFeeder(random.below(2));
  },

  async 'kill-collector'(world) {
    await world.collector.kill();
    await world.startCollector();
  },

  async partition({ relay }, random) {
    const way = random.below(2) ? 'isCut' : 'dropsAnswers';
    relay[way] = true;
    await delay(200 + random.below(2800));
    relay[way] = false;
  },

  async 'frozen-peer'(world, random) {
    const { child } = random.below(2) ? world.collector : world.feeders[0];
    child.kill('SIGSTOP');
    await delay(200 + random.below(2800));
    child.kill('SIGCONT');
  },

  async 'agent-disk-full'(world, random) {
    const feeder = world.feeders[random.below(2)];
    await withFullDisk(feeder.dataDir, async () => {
      world.tell(feeder, 'burst 150');
      // It must empty itself while the disk is still full.
      await world.drain([feeder]);
    });
    return { mayLose: 'disk-full' };
  },

  async 'collector-disk-full'(world) {
    const refusals = () =>
      world.feeders.flatMap(({ stderr }) => stderr.match(/cannot write to its store/g) ?? []).length;
    const before = refusals();
    await withFullDisk(world.dataDir, async () => {
      // A log that has been written before has room inside it, which takes more than a trickle to fill.
      for (let turn = 1; refusals() === before; turn++) {
        assert.ok(turn < 1000, 'the full disk was never reported');
        if (turn % 20 === 0) world.tell(world.feeders[0], 'burst 50');
        await delay(100);
      }
    });
  },

  async 'damaged-spool'(world, random) {
    const place = random.below(2);
    world.collector.child.kill('SIGSTOP');
    world.tell(world.feeders[place], 'burst 10');
    await delay(400);
    await world.restartFeeder(place, (dataDir) => {
      world.collector.child.kill('SIGCONT');
      const path = join(dataDir, 'spool.db');
      // Without its free pages and its acknowledged records, the tail of the file is data that waits.
      new Database(path).exec('DELETE FROM kept; VACUUM').close();
      const keptBytes = Math.max(8192, statSync(path).size - 1 - random.below(60_000));
      if (random.below(2)) truncateSync(path, keptBytes);
      else writeFileSync(path, readFileSync(path).fill(random.below(256), keptBytes));
    });
    return { mayLose: 'spool-damaged' };
  },

  async 'clock-jump'(world, random) {
    const service = random.below(2) ? world.collector : world.feeders[0];
    world.tell(service, `jump ${(random.next() * 40 - 20) * DAY_MS}`);
    await delay(400);
    world.tell(service, 'jump 0');
  },

  async 'reinstalled-agent'(world, random) {
    const place = random.below(2);
    const { nodeId } = world.feeders[place];
    const wiped = await world.restartFeeder(place, (dataDir) => {
      const waiting = countWaiting(dataDir);
      rmSync(dataDir, { recursive: true });
      return waiting;
    });
    assert.equal(world.feeders[place].nodeId, nodeId);
    return { wiped };
  },

  async 'cloned-identity'(world, random) {
    const place = random.below(2);
    const copy = join(world.root, 'clone');
    await world.restartFeeder(place, (dataDir) => cpSync(dataDir, copy, { recursive: true }));
    const original = world.feeders[place];
    await world.drain([original]);
    const clone = await world.startFeeder(original.name, copy);
    world.tell(clone, 'go');
    await eventually('the clone to be refused', () => /was its folder copied/.test(clone.stderr));
    // In the original's absence the clone gets in, with repeats of the original's items and new ones of its own.
    await world.restartFeeder(place, () => world.drain([clone]).then(() => clone.kill()));
    rmSync(copy, { recursive: true });
  },

  async 'restored-collector'(world, random) {
    const backup = join(world.root, 'backup');
    await run('backup', backup, '--data-dir', world.dataDir);
    await delay(300 + random.below(300));
    await world.collector.kill();
    rmSync(world.dataDir, { recursive: true });
    await run('restore', backup, '--data-dir', world.dataDir);
    rmSync(backup, { recursive: true });
    await world.startCollector();
    return { mayLose: 'store-rolled-back' };
  },
};
