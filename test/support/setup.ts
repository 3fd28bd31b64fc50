// Loaded before each test file, and before the threads and Node processes that inherit its flags.
import { pathToFileURL } from 'node:url';
import { isMainThread } from 'node:worker_threads';
// Each test file is an entry point, and so needs the catalogue filled.
import '../../subsystems/index.js';

const LINGER_MS = Number(process.env.AIRWORTHY_TEST_LINGER_MS ?? 60_000);
const file = process.argv[1];

if (isMainThread && file?.endsWith('.test.js') && !process.execArgv.includes('--test')) {
  const { after, before } = await import('node:test');

  // Node takes a file for finished once the tests declared so far have run. It would then run the `after` hooks, and
  // under --test-force-exit pass the file, before it had seen the tests below a top-level await.
  const loaded = import(pathToFileURL(file).href);
  before(() => loaded);

  after(() => {
    if (process.execArgv.includes('--test-force-exit')) return;
    setTimeout(() => {
      console.error(`${file} did not end after its last test. Still open: ${process.getActiveResourcesInfo()}`);
      process.exit(1);
    }, LINGER_MS).unref();
  });
}
