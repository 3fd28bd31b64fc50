// The guide's page on deploying. Plain processes stand in for systemd's services; deploy/install.test.ts runs install.sh.
import assert from 'node:assert/strict';
import { chownSync, lstatSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { airworthyBin } from '../../support/cli.js';
import { commandsOf } from '../../support/doc-commands.js';
import { eventually, freePort, temporaryFolder } from '../../support/environment.js';
import { follow } from '../../support/follow-guide.js';
import { startCollectorProcess, startProcess } from '../../support/service-process.js';

const SERVICE_USER = 9470;

/** The page's backup stands in for Litestream's replica, and for the copy of the keys. */
const toRun = (line) => line.replace(/s3:\S+ --keys \S+/, 'backups/friday/airworthy.db --keys backups/friday');

test('deploy, upgrade and recover runs as written', async (t) => {
  const [cwd, grpcPort] = [temporaryFolder(), await freePort()];
  let dataDir = temporaryFolder();
  chownSync(dataDir, SERVICE_USER, SERVICE_USER);
  let collector;
  let token;
  t.after(() => collector.kill());
  const connected = () =>
    eventually('the node', async () => (await (await fetch(`${collector.url}/api/v1/nodes/gpu001`)).json()).connected);
  for (const command of commandsOf('docs/guide/deploy.md')) {
    const { line } = command;
    if (/promote .* --replace/.test(line)) {
      await connected();
      await collector.kill();
      dataDir = temporaryFolder();
    }
    if (/install\.sh collector|^systemctl (start|enable --now)/.test(line)) {
      collector = await startCollectorProcess({ dataDir, grpcPort });
    } else if (line.startsWith('systemctl stop')) {
      await collector.kill('SIGTERM');
    } else if (line.includes('install.sh agent')) {
      const env = { AIRWORTHY_JOIN: token, AIRWORTHY_NAME: 'gpu001', AIRWORTHY_DATA_DIR: temporaryFolder() };
      const agent = startProcess([airworthyBin, 'agent'], env);
      t.after(() => agent.kill());
      await connected();
    } else {
      const printed = await follow(command, { cwd, env: { AIRWORTHY_DATA_DIR: dataDir } }, { toRun });
      token ??= /<<< (\S+)/.exec(printed)?.[1];
    }
    if (line.startsWith('airworthy restore')) {
      const restored = readdirSync(dataDir, { recursive: true }).filter((path) => !/^replaced-.*\//.test(path));
      assert.deepEqual(
        restored.filter((path) => lstatSync(join(dataDir, path)).uid !== SERVICE_USER),
        [],
      );
    }
  }
  await connected();
});
