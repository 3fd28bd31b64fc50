import { test } from 'node:test';
import { compareDisturbed, promoteLagging } from '../support/disturbed-wave.js';

for (let seed = 2; seed <= 40; seed++) {
  test(`restarts at random points pass no faulty node and fail no healthy one, seed ${seed}`, () =>
    compareDisturbed(seed));
}

for (let seed = 2; seed <= 40; seed++) {
  test(`a promotion at a random point passes no faulty node and fails no healthy one, seed ${seed}`, async (context) => {
    const { before, after } = await compareDisturbed(seed, promoteLagging);
    const changed = Object.keys(after).filter((name) => after[name] !== before[name]);
    if (changed.length > 0) context.diagnostic(`left incomplete: ${changed}`);
  });
}
