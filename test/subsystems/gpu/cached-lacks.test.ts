import assert from 'node:assert/strict';
import { test } from 'node:test';
import { HOUR_MS, MINUTE_MS } from '../../../shared/units.js';
import { cachedLacks } from '../../../subsystems/gpu/cached-lacks.js';

function lackingNode(changedAtMs) {
  const state = { nowMs: 100 * HOUR_MS, changedAtMs, probes: 0 };
  const clock = { nowMs: () => state.nowMs, monotonicMs: () => state.nowMs };
  const node = { settings: {}, clock, host: { files: { changedAtMs: async () => state.changedAtMs } } };
  const lacks = cachedLacks(async (_node, watch) => {
    watch(['/site-packages']);
    return [{ what: `probe ${++state.probes}`, fix: '' }];
  });
  const scanFor = async (minutes) => {
    for (let minute = 0; minute < minutes; minute++, state.nowMs += MINUTE_MS)
      assert.equal((await lacks(node))[0].what, `probe ${state.probes}`);
    return state.probes;
  };
  return { state, scanFor };
}

test('a lack is probed once an hour while nothing is installed, and at each scan after something is', async () => {
  const { state, scanFor } = lackingNode(HOUR_MS);
  assert.equal(await scanFor(60), 1);
  assert.equal(await scanFor(5), 2);
  state.changedAtMs = state.nowMs;
  assert.equal(await scanFor(3), 5);
  assert.equal(await scanFor(30), 14);
});

test('a lack is probed at each scan where no watched path can be seen', async () => {
  assert.equal(await lackingNode(undefined).scanFor(4), 4);
});
