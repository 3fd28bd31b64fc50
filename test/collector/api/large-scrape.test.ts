import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as delay } from 'node:timers/promises';
import { fastify } from 'fastify';
import { Exposition, labelText } from '../../../collector/api/metrics/exposition.js';
import { sendInTurn } from '../../../collector/api/send-in-turn.js';
import { recordingLogger } from '../../support/transport.js';

async function serve(t, pieces, logger = recordingLogger()) {
  const app = fastify({ forceCloseConnections: true }).get('/', (_, reply) => sendInTurn(reply, pieces(), logger));
  t.after(() => app.close());
  return app.listen({ host: '127.0.0.1', port: 0 });
}

test('a page of many chunks reaches a slow reader whole', async (t) => {
  const exposition = new Exposition();
  const lines = ['# HELP heat Its heat', '# TYPE heat gauge'];
  for (let line = 0; line < 60_000; line++) {
    const labels = labelText({ node: `gpu${line}`, rack: 'Süd→'.repeat(line === 7 ? 200_000 : 25) });
    const value = -line / 7e9;
    exposition.add('heat', 'Its heat', labels, value);
    lines.push(`heat{${labels}} ${value}`);
  }
  const response = await fetch(
    await serve(t, async function* () {
      yield* exposition.chunks();
    }),
  );
  await delay(100);
  assert.ok((await response.text()) === `${lines.join('\n')}\n`);
});

test('a page that fails halfway is no whole answer, and the log says why', async (t) => {
  const logger = recordingLogger();
  async function* pieces() {
    yield 'heat 1\n';
    throw new Error('the disk is gone');
  }
  const url = await serve(t, pieces, logger);
  await assert.rejects(fetch(url).then((response) => response.text()));
  assert.match(logger.lines.join(), /the disk is gone/);
});
