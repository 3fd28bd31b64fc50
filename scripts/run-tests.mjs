// Runs one suite of built tests. Usage: run-tests.mjs unit|e2e|real|long [PART-OF-PATH]...
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { dirname } from 'node:path';

const [suite, ...filters] = process.argv.slice(2);
const files = readdirSync('dist/test', { recursive: true, encoding: 'utf8' })
  .filter((path) => path.endsWith('.test.js') && (/^(e2e|real|long)\//.exec(path)?.[1] ?? 'unit') === suite)
  .filter((path) => filters.length === 0 || filters.some((filter) => path.includes(filter)))
  .map((path) => `dist/test/${path}`)
  .sort();

if (files.length === 0) {
  console.error(`No built ${suite} test matches. Run npm run build first.`);
  process.exit(2);
}

/**
 * A test process lives for seconds and has no core to spare, so V8 should collect garbage and optimise code less often
 * than in a service. V8 renames its flags, and refuses one that it does not know.
 * @returns {string[]}
 */
function flagsForShortRuns() {
  const known = execFileSync(process.execPath, ['--v8-options'], { encoding: 'utf8' });
  const wanted = [
    '--min-semi-space-size=32',
    '--max-semi-space-size=32',
    '--single-threaded-gc',
    '--interrupt-budget=700000',
  ];
  return wanted.filter((flag) => known.includes(`  ${flag.split('=')[0]} (`));
}

/** Hooks, the global mock and the environment belong to a process, so they would reach the tests of other files. */
const NEEDS_OWN_PROCESS = /^import \{[^}]*\b(before|after|mock)[^}]*\} from 'node:test'|process\.env\.\w+ = /m;

/**
 * Loading and warming up the product costs a small file more than its tests do. So the unit tests of a folder share a
 * process, whose entry point is written into `entryFolder`.
 * @param {string} entryFolder
 * @returns {string[]}
 */
function entryPoints(entryFolder) {
  const entries = new Set();
  for (const file of files) {
    const canShare = suite === 'unit' && !NEEDS_OWN_PROCESS.test(readFileSync(file, 'utf8'));
    const entry = canShare ? `${entryFolder}/${dirname(file).replaceAll('/', '-')}.test.js` : file;
    if (canShare) writeFileSync(entry, `import '../../${file}';\n`, { flag: 'a' });
    entries.add(entry);
  }
  return [...entries];
}

const flags = [
  '--import=./dist/test/support/setup.js',
  '--test',
  '--test-reporter=spec',
  `--test-concurrency=${availableParallelism()}`,
  // An outside program's daemon can hold a pipe open for good. Elsewhere a file ends by itself, so that an error
  // after its last test still fails it.
  ...(suite === 'unit' || suite === 'e2e' ? flagsForShortRuns() : ['--test-force-exit']),
];
const entryFolder = mkdtempSync('dist/folders-');
const { status } = spawnSync(process.execPath, [...flags, ...entryPoints(entryFolder)], { stdio: 'inherit' });
rmSync(entryFolder, { recursive: true, force: true });
process.exitCode = status ?? 1;
