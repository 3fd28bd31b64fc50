// Makes one archive that runs on nodes with no internet, compiler, npm or Node.
import { execFileSync } from 'node:child_process';
import {
  cpSync,
  existsSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { machine, tmpdir } from 'node:os';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { Command } from 'commander';
import { AirworthyError, messageOf } from '../../shared/errors.js';
import { formatValue } from '../../shared/format.js';
import { version } from '../../shared/version.js';
import { type BinaryNeeds, binaryNeeds, librariesToCarry, newest } from './binary-needs.js';

/** Sources, and binaries for other systems. */
const UNUSED = /\/better-sqlite3\/(deps|src|build\/(?!Release$|Release\/better_sqlite3\.node$))|[/-]musl(_\w+)?$/;

const carried = new Map(librariesToCarry(process.execPath));

function copy(from: string, to: string): void {
  // The lock file lists each nested package by itself.
  const filter = (path: string): boolean => relative(from, path) !== 'node_modules' && !UNUSED.test(path);
  cpSync(from, to, { recursive: true, dereference: true, filter });
}

function packageFiles(): string[] {
  const flags = ['--dry-run', '--json', '--ignore-scripts', '--foreground-scripts=false'];
  const listed: Record<string, { files: { path: string }[] }> = JSON.parse(
    execFileSync('npm', ['pack', ...flags], { encoding: 'utf8', maxBuffer: 2 ** 26 }),
  );
  return Object.values(listed).flatMap(({ files }) => files.map(({ path }) => path));
}

function dependencyFolders(): string[] {
  const lock: { packages: Record<string, { dev?: boolean }> } = JSON.parse(readFileSync('package-lock.json', 'utf8'));
  return Object.keys(lock.packages).filter((path) => path && !lock.packages[path]?.dev && existsSync(path));
}

/** Lays out the package, its installed dependencies, and the Node that runs this, for which they were built. */
function gatherFiles(folder: string): void {
  for (const path of [...packageFiles(), ...dependencyFolders()]) copy(path, join(folder, path));
  copy(process.execPath, join(folder, 'node/node'));
  for (const [name, path] of carried) copy(realpathSync(path), join(folder, 'node/lib', name));
  const prefix = dirname(dirname(process.execPath));
  const licence = ['LICENSE', 'share/doc/node/LICENSE', 'share/doc/nodejs/LICENSE', 'share/doc/nodejs/copyright']
    .map((name) => join(prefix, name))
    .find((path) => existsSync(path));
  if (licence) copy(licence, join(folder, 'node/LICENSE'));
  copy('scripts/bundle/airworthy.sh', join(folder, 'bin/airworthy'));
  copy('scripts/bundle/install.sh', join(folder, 'install.sh'));
}

type Binary = BinaryNeeds & { path: string };
type Oldest = Pick<BinaryNeeds, 'glibc' | 'glibcxx'>;

const LIBRARIES = ['glibc', 'glibcxx'] as const;

const name = `airworthy-${version}-linux-${process.arch}`;

function refuseUnportable({ path, otherLibraries, ...needs }: Binary, oldest: Oldest): void {
  const refuse = (problem: string): never => {
    throw new AirworthyError('invalid-input', `${basename(path)} ${problem}`);
  };
  const missing = otherLibraries.filter((library) => !carried.has(library));
  if (missing.length > 0)
    refuse(`needs ${missing.join(', ')}, which nodes may lack. Use a build of Node from nodejs.org`);
  for (const library of LIBRARIES) {
    const [needed, allowed] = [needs[library], oldest[library]];
    if (allowed && newest([needed, allowed]) !== allowed)
      refuse(
        `needs ${library} ${needed}, which is newer than ${allowed}. docs/reference/install.md says how to build for that`,
      );
  }
}

function bundle(staging: string, { out, ...oldest }: Oldest & { out: string }): void {
  for (const library of LIBRARIES) {
    const given = oldest[library];
    if (given !== undefined && !/^\d+(\.\d+)+$/.test(given))
      throw new AirworthyError('invalid-input', `--${library} takes a version number, not "${given}"`);
  }
  const node = { path: 'node/node', ...binaryNeeds(process.execPath) };
  refuseUnportable(node, oldest);
  const folder = join(staging, name);
  gatherFiles(folder);
  const libraries = readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((path) => path.endsWith('.node') || path.startsWith('node/lib/'))
    .map((path) => ({ path, ...binaryNeeds(join(folder, path)) }));
  for (const library of libraries) refuseUnportable(library, oldest);

  const binaries = [node, ...libraries];
  const glibc = newest(binaries.map((binary) => binary.glibc));
  const glibcxx = newest(binaries.map((binary) => binary.glibcxx));
  writeFileSync(join(folder, 'NEEDS'), `machine=${machine()}\nglibc=${glibc}\nglibcxx=${glibcxx}\n`);
  execFileSync(join(folder, 'install.sh'), ['check'], { stdio: ['ignore', 'ignore', 'inherit'] });
  execFileSync('tar', ['--owner=0', '--group=0', '--mode=go+rX,go-w', '-czf', resolve(out), '-C', staging, name]);

  for (const binary of binaries) console.log(`  ${basename(binary.path)}: glibc ${binary.glibc}`);
  console.log(`${out} (${formatValue(statSync(out).size, 'bytes')}) holds Node ${process.versions.node}.`);
  console.log(`It needs ${machine()} Linux with glibc ${glibc} and GLIBCXX ${glibcxx}, or later.`);
}

const flags = new Command('npm run bundle --')
  .option('--out <file>', 'the archive to write', `${name}.tar.gz`)
  .option('--glibc <version>', 'fail unless it runs with this glibc: 2.28 for RHEL 8')
  .option('--glibcxx <version>', 'fail unless it runs with this libstdc++: 3.4.25 for RHEL 8')
  .parse()
  .opts<Oldest & { out: string }>();
const staging = mkdtempSync(join(tmpdir(), 'airworthy-bundle-'));
try {
  bundle(staging, flags);
} catch (error) {
  console.error(`No bundle was made: ${messageOf(error)}`);
  process.exitCode = 2;
} finally {
  rmSync(staging, { recursive: true, force: true });
}
