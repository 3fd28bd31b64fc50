import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ClockWatch } from '../../../collector/health/clock-watch.js';
import { startWatchedFleet } from '../../support/watched-fleet.js';

test("blocks that waited for a busy collector are not taken for a node's slow clock", async (context) => {
  const { fleet, nodeOf, pass } = await startWatchedFleet(context, { nodeCount: 1 });
  const { store, policy, clock } = fleet.collector;
  const { id } = nodeOf('sim-001');
  const lateMs = 200_000;
  const found = [];
  const tracker = { active: () => undefined, report: ({ message }) => found.push(message) };
  const watch = new ClockWatch({ store, fleet: fleet.collector.fleet, tracker, policy, clock });
  const takeLateBlocks = async (waitedMs) => {
    for (let count = 0; count < 2; count++) {
      await pass(1);
      const endMs = clock.nowMs() - lateMs;
      watch.noteBlock(id, { header: { startMs: endMs - 60_000, endMs }, backlog: false }, waitedMs);
    }
    store.commit(() => watch.sweep());
    return [store.clockOffsets.presentOf(id), found.length];
  };
  assert.deepEqual(await takeLateBlocks(lateMs), [0, 0]);
  assert.deepEqual(await takeLateBlocks(0), [-lateMs, 1]);
});
