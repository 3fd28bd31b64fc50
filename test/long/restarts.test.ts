import assert from 'node:assert/strict';
import { test } from 'node:test';
import { compareDisturbed, promoteLagging } from '../support/disturbed-wave.js';

for (let seed = 2; seed <= 40; seed++) {
  test(`restarts at random points pass no faulty node and fail no healthy one, seed ${seed}`, () =>
    compareDisturbed(seed));
}

for (let seed = 2; seed <= 25; seed++) {
  test(`a promotion from a replica that lags changes no verdict, seed ${seed}`, async () => {
    const { before, after } = await compareDisturbed(seed, promoteLagging);
    assert.deepEqual(after, before);
  });
}
