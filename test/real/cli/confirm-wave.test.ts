// `wave start` asks only on a terminal, which util-linux's `script` provides.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { test } from 'node:test';
import { serveHttp } from '../../../cli/serve-http.js';
import { airworthyBin } from '../../support/cli.js';
import { eventually, requireProgram } from '../../support/environment.js';
import { startWatchedFleet } from '../../support/watched-fleet.js';

test('a wave that was confirmed starts only on the nodes that were shown', async (context) => {
  const { fleet } = await startWatchedFleet(context, { nodeCount: 1 });
  const { store, settings } = fleet.collector;
  const release = fleet.clock.hold();
  const server = await serveHttp(fleet.collector);
  const confirmAfter = async (meanwhile) => {
    const command = `${process.execPath} ${airworthyBin} wave start --data-dir ${settings.dataDir}`;
    const terminal = spawn(requireProgram('script'), ['-qc', command, '/dev/null']);
    context.after(() => terminal.kill());
    let shown = '';
    terminal.stdout.on('data', (text) => {
      shown += text;
    });
    await eventually('the question', () => shown.includes('Start it?'));
    meanwhile();
    terminal.stdin.write('y\n');
    await once(terminal, 'close');
    return shown;
  };
  try {
    assert.match(await confirmAfter(() => store.site.merge([{ name: 'late' }])), /changed since the preview/);
    assert.deepEqual(store.waves.list(10), []);
    assert.match(await confirmAfter(() => {}), /Wave 1 has started/);
  } finally {
    await server.close();
    release();
  }
});
