import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as delay } from 'node:timers/promises';
import { backUp, restore } from '../../../collector/store/backup.js';
import { Store } from '../../../collector/store/store.js';
import { systemClock } from '../../../shared/time/clock.js';
import { airworthy } from '../../support/cli.js';
import { eventually, fixturePath, temporaryFolder } from '../../support/environment.js';
import { select } from '../../support/faults/checker.js';
import { copyOfReplica, startLitestream, withLitestream } from '../../support/litestream.js';

test('a released store is migrated, written to, backed up and restored while Litestream replicates it', async (t) => {
  const [dataDir, replicas] = [temporaryFolder(), temporaryFolder()];
  const [replica, backup, quiet] = [join(replicas, 'a'), join(temporaryFolder(), 'backup'), { onFile() {} }];
  execFileSync('tar', ['-xzf', fixturePath('formats/v1/collector.tar.gz'), '-C', dataDir]);
  let litestream = startLitestream(dataDir, replicas, 'a');
  t.after(() => litestream.kill());
  await eventually('the first copy', () => copyOfReplica(replica));
  const counterOf = (path) => Number(select(path, "SELECT position FROM cursors WHERE name = 'counter'")[0].position);

  // Each commit reads before it writes, and together they fill the log many times over.
  const store = Store.open({ dataDir, clock: systemClock, durable: false });
  const COMMITS = 1500;
  for (let commit = 1; commit <= COMMITS; commit++, await delay(2)) {
    store.commit(() => {
      store.cursors.save('counter', (store.cursors.get<number>('counter') ?? 0) + 1);
      store.cursors.save(`filler ${commit % 50}`, randomBytes(20_000).toString('hex'));
    });
    if (commit === COMMITS / 2) await backUp(dataDir, backup, { rawSamples: false, ...quiet });
  }
  assert.ok(store.succession.isReplicated);
  t.diagnostic(`the log has ${statSync(join(dataDir, 'airworthy.db-wal')).size} bytes`);
  store.close();
  await litestream.kill('SIGTERM');
  const copy = copyOfReplica(replica);
  assert.equal(counterOf(copy), COMMITS);
  assert.deepEqual(select(copy, 'PRAGMA integrity_check'), [{ integrity_check: 'ok' }]);

  await restore(backup, dataDir, { replace: true, ...quiet });
  assert.ok(!existsSync(join(dataDir, '.airworthy.db-litestream')));
  litestream = startLitestream(dataDir, replicas, 'a');
  await eventually('the replica to go back too', () => counterOf(copyOfReplica(replica)) === COMMITS / 2);

  const odd = join(temporaryFolder(), 'head 1 é$HOME');
  execFileSync('cp', ['-r', replica, odd]);
  for (const source of [odd, `file://${replica}`]) {
    const { status, stderr } = await airworthy(['promote', source, '--data-dir', dataDir, '--dry-run'], withLitestream);
    assert.equal(status, 0, stderr);
  }
  const empty = await airworthy(['promote', temporaryFolder(), '--data-dir', temporaryFolder()], withLitestream);
  assert.match(empty.stderr, /Litestream could not restore .*no matching backup files/s);
});
