import assert from 'node:assert/strict';
import { test } from 'node:test';
import { walkIdentities } from '../../support/identity-walk.js';

test('no renames, reimages, swaps, clashes, gaps and restores release a node whose fault stands', async (context) => {
  const totals = {};
  for (const seed of [1, 2, 3])
    await context.test(`seed ${seed}`, async (own) => {
      for (const [name, count] of Object.entries(await walkIdentities(own, seed, 40)))
        totals[name] = (totals[name] ?? 0) + count;
    });
  const wanted = ['rename', 'reimage', 'takeName', 'swapGpu', 'swapBoard', 'moveGpu', 'clash', 'gap', 'restore'];
  assert.deepEqual(
    wanted.filter((name) => !totals[name]),
    [],
  );
  assert.ok(totals.checked > 50 && totals.inService > 20, `the walk saw too little: ${JSON.stringify(totals)}`);
});
