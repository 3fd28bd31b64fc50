import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { projectRoot } from './support/cli.js';
import { temporaryFolder } from './support/environment.js';

/** Runs a suite whose one file has this text. */
function runSuite(suite, text) {
  const cwd = temporaryFolder();
  for (const folder of ['support', suite]) mkdirSync(join(cwd, 'dist/test', folder), { recursive: true });
  writeFileSync(join(cwd, 'package.json'), '{"type":"module"}');
  writeFileSync(join(cwd, 'dist/test/support/setup.js'), `import '${import.meta.resolve('./support/setup.js')}';`);
  writeFileSync(join(cwd, 'dist/test', suite, 'one.test.js'), `import { test } from 'node:test';\n${text}`);
  const env = { AIRWORTHY_TEST_LINGER_MS: '500' };
  return spawnSync(process.execPath, [join(projectRoot, 'scripts/run-tests.mjs'), suite], {
    cwd,
    env,
    encoding: 'utf8',
  });
}

test('a test below a top-level await is run, even where the exit is forced', () => {
  const { status, stdout } = runSuite(
    'real',
    `test('first', () => {});
    await new Promise((resolve) => setTimeout(resolve, 100));
    test('second', () => { throw new Error('it ran'); });`,
  );
  assert.equal(status, 1);
  assert.match(stdout, /it ran/);
});

test('an error after the last test is reported, and a file that stays open fails', () => {
  const late = runSuite('unit', `test('one', () => { setTimeout(() => { throw new Error('too late'); }, 50); });`);
  assert.equal(late.status, 1);
  assert.match(late.stdout, /too late/);
  const open = runSuite('unit', `test('one', () => { setInterval(() => {}, 1000); });`);
  assert.equal(open.status, 1);
  assert.match(open.stdout, /did not end after its last test. Still open: .*Timeout/);
});
