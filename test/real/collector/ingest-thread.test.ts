import assert from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import { eventually, temporaryFolder } from '../../support/environment.js';
import { startCollectorProcess } from '../../support/service-process.js';

/** A collector whose ingest thread runs `code` on SIGUSR2. */
async function startBreakable(t, code) {
  const preload = `
    import { isMainThread } from 'node:worker_threads';
    const channel = new BroadcastChannel('break');
    if (isMainThread) process.on('SIGUSR2', () => channel.postMessage(0));
    else channel.onmessage = () => { ${code} };
    channel.unref();`;
  const nodeFlags = ['--import', `data:text/javascript,${encodeURIComponent(preload)}`];
  const collector = await startCollectorProcess({ dataDir: temporaryFolder(), nodeFlags });
  t.after(() => collector.kill());
  return collector;
}

for (const code of ['throw new Error("a bug")', 'process.exit(0)']) {
  test(`a collector ends with its ingest thread, after ${code}`, async (t) => {
    const collector = await startBreakable(t, code);
    collector.child.kill('SIGUSR2');
    assert.deepEqual(await once(collector.child, 'close'), [2, null]);
    assert.match(collector.stderr, /the ingest thread has crashed/);
  });
}

test('a collector whose ingest thread is stuck is neither healthy nor ready', async (t) => {
  const collector = await startBreakable(t, 'Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)');
  const statuses = () =>
    Promise.all(['healthz', 'readyz'].map(async (path) => (await fetch(`${collector.url}/${path}`)).status));
  assert.deepEqual(await statuses(), [200, 200]);
  collector.child.kill('SIGUSR2');
  await eventually('both to fail', async () => (await statuses()).join() === '503,503');
});
