import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ResultPool } from '../../../collector/waves/result-pool.js';
import { runSimulated } from '../../support/run-check.js';

test('a shared result reads the same, and holds equal subjects and conditions once', async () => {
  const { steps } = await runSimulated([{ check: 'nvlink.matrix' }]);
  const text = JSON.stringify(steps[0].results[0]);
  const pool = new ResultPool();
  const [first, second] = [pool.share(JSON.parse(text)), pool.share(JSON.parse(text))];
  assert.equal(JSON.stringify(second), text);
  assert.equal(first.measurements[0].subject, second.measurements[0].subject);
  assert.equal(first.measurements[0].conditions, first.measurements[1].conditions);
});
