import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

// The benchmark itself fails where a verdict, certificate or baseline is missing.
test('a wave that is planned, stored and read back in turns comes out whole, and its benchmark prints three figures', async () => {
  const bench = fileURLToPath(new URL('../../bench/judge.js', import.meta.url));
  const { stdout } = await promisify(execFile)(process.execPath, [bench, '--nodes', '72', '--read-back', '--json']);
  assert.deepEqual(Object.keys(JSON.parse(stdout)), ['storedSeconds', 'longestAckWaitMs', 'peakMegabytes']);
});
