import { createHash } from 'node:crypto';
import { createReadStream, existsSync, lchownSync, readdirSync, statSync } from 'node:fs';
import { chmod, copyFile, mkdir, mkdtemp, open, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { basename, dirname, join, resolve, sep } from 'node:path';
import { z } from 'zod';
import { unique } from '../../shared/collections.js';
import { AirworthyError, messageOf } from '../../shared/errors.js';
import { version } from '../../shared/version.js';
import { type CarriedOver, carryOver } from './carry-over.js';
import { ANY_VERSION, lockFolder, MAIN_DATABASE, openDatabase, openForReading } from './database.js';
import { INBOX_DATABASE } from './inbox.js';
import { migrations } from './migrations/migrations.js';
import { NumberedFiles } from './samples/numbered-files.js';
import { SuccessionStore } from './succession-store.js';

const FORMAT = 1;
const REPLACED_PREFIX = 'replaced-';
const MANIFEST = 'manifest.json';

const manifestSchema = z.object({
  format: z.number(),
  release: z.string(),
  takenAt: z.string(),
  rawSamples: z.boolean(),
  files: z.array(
    z.object({
      path: z.string().regex(/^((keys|samples|rollups)\/)?\w[\w.-]*$/),
      bytes: z.number(),
      sha256: z.string(),
    }),
  ),
});

export type BackupManifest = z.output<typeof manifestSchema>;

interface BackupOptions {
  rawSamples: boolean;
  onFile(path: string): void;
}

interface RestoreOptions extends Pick<BackupOptions, 'onFile'> {
  replace: boolean;
}

function plainFiles(dataDir: string, folder: string): string[] {
  const entries = existsSync(join(dataDir, folder)) ? readdirSync(join(dataDir, folder), { withFileTypes: true }) : [];
  const isKept = (name: string): boolean => /^\w[\w.-]*$/.test(name) && !/^lock$|\.(db|db-\w+|new)$/.test(name);
  return entries.filter((entry) => entry.isFile() && isKept(entry.name)).map(({ name }) => join(folder, name));
}

/** Each is listed only when its turn comes, and later ones hold all that earlier ones refer to. */
function* pathsToSave(dataDir: string, rawSamples: boolean): Generator<string> {
  for (const folder of rawSamples ? ['rollups', 'samples'] : ['rollups']) {
    const files = new NumberedFiles(join(dataDir, folder));
    yield* files.list().map((number) => join(folder, basename(files.pathOf(number))));
  }
  yield* ['evidence.db', INBOX_DATABASE, MAIN_DATABASE, ...plainFiles(dataDir, 'keys'), ...plainFiles(dataDir, '')];
}

export async function snapshot(from: string, to: string): Promise<void> {
  const database = openForReading(from, ANY_VERSION);
  // In one step: between steps, each commit of the running collector would start the copy again.
  await database.backup(to, { progress: () => 2 ** 31 - 1 }).finally(() => database.close());
}

/** Makes a copied file private and durable, and describes it. */
export async function seal(folder: string, path: string): Promise<BackupManifest['files'][number]> {
  const whole = join(folder, path);
  await chmod(whole, 0o600);
  const file = await open(whole, 'r+');
  await file.sync().finally(() => file.close());
  const hash = createHash('sha256');
  for await (const chunk of createReadStream(whole)) hash.update(chunk);
  return { path, bytes: statSync(whole).size, sha256: hash.digest('hex') };
}

/** Runs `work` on a new private folder, which is gone afterwards unless `work` has renamed it. */
export async function staged<T>(prefix: string, what: string, work: (staging: string) => Promise<T>): Promise<T> {
  let staging: string | undefined;
  try {
    await mkdir(dirname(prefix), { recursive: true });
    staging = await mkdtemp(prefix);
    return await work(staging);
  } catch (cause) {
    if (cause instanceof AirworthyError) throw cause;
    throw new AirworthyError('unavailable', `cannot ${what}: ${messageOf(cause)}`, { cause });
  } finally {
    if (staging) await rm(staging, { recursive: true, force: true });
  }
}

/** Copies a collector's folder, keys included, while it runs or not. The backup appears whole or not at all. */
export async function backUp(
  dataDir: string,
  to: string,
  { rawSamples, onFile }: BackupOptions,
): Promise<BackupManifest> {
  const target = resolve(to);
  if (!existsSync(join(dataDir, MAIN_DATABASE)))
    throw new AirworthyError('not-found', `${dataDir} is not a collector's folder: it has no ${MAIN_DATABASE}`);
  if (existsSync(target) && !(statSync(target).isDirectory() && readdirSync(target).length === 0))
    throw new AirworthyError('conflict', `${to} already exists: give a new or an empty folder`);
  return staged(`${target}.partial-`, `write the backup ${to}`, async (staging) => {
    const takenAt = new Date().toISOString();
    const files: BackupManifest['files'] = [];
    for (const path of pathsToSave(dataDir, rawSamples)) {
      const [from, copy] = [join(dataDir, path), join(staging, path)];
      if (existsSync(from)) onFile(path);
      await mkdir(dirname(copy), { recursive: true, mode: 0o700 });
      try {
        await (path.endsWith('.db') ? snapshot : copyFile)(from, copy);
      } catch (error) {
        // It has expired since it was listed, or was never needed.
        if (!existsSync(from)) continue;
        throw error;
      }
      files.push(await seal(staging, path));
    }
    const manifest = { format: FORMAT, release: version, takenAt, rawSamples, files };
    await writeFile(join(staging, MANIFEST), JSON.stringify(manifest, null, 2), { mode: 0o600, flush: true });
    await rename(staging, target);
    return manifest;
  });
}

async function readManifest(from: string): Promise<BackupManifest> {
  const path = join(from, MANIFEST);
  if (!existsSync(path)) throw new AirworthyError('not-found', `${from} is not a backup: it has no ${MANIFEST}`);
  const document = await readFile(path, 'utf8')
    .then(JSON.parse)
    .catch(() => undefined);
  if (document?.format > FORMAT)
    throw new AirworthyError('unsupported-version', `${from} was made by a newer release: upgrade Airworthy`);
  const { data } = manifestSchema.safeParse(document);
  if (data?.files.some((file) => file.path === MAIN_DATABASE)) return data;
  throw new AirworthyError('corrupt', `${path} is damaged or unreadable`);
}

/** A service that runs as the folder's owner could not open files that root had restored. */
function giveToOwnerOf(dataDir: string, paths: string[]): void {
  const { uid, gid } = statSync(dataDir);
  if (process.getuid?.() === 0) for (const path of paths) lchownSync(path, uid, gid);
}

/** Where earlier restores put what they replaced, newest first. One that was cut short left the only store there. */
function replacedFolders(dataDir: string): string[] {
  const folders = readdirSync(dataDir).flatMap((name) => (name.startsWith(REPLACED_PREFIX) ? join(dataDir, name) : []));
  return folders.sort((left, right) => statSync(right).mtimeMs - statSync(left).mtimeMs);
}

/** A store's files, with Litestream's note of how far it has copied them. */
const STORE_FILES = /^(samples|rollups|(airworthy|evidence|inbox)\.db(-\w+)?|\.airworthy\.db-litestream)$/;

/** Moves these names from `staging` into the collector's folder. Gives the folder that holds what was in the way. */
export async function moveIn(staging: string, dataDir: string, incoming: string[]): Promise<string | undefined> {
  const isInTheWay = (name: string): boolean =>
    incoming.includes(name) || (incoming.includes(MAIN_DATABASE) && STORE_FILES.test(name));
  const outgoing = readdirSync(dataDir).filter(isInTheWay);
  const replacedKeptIn = outgoing.length > 0 ? await mkdtemp(join(dataDir, REPLACED_PREFIX)) : undefined;
  const copies = readdirSync(staging, { recursive: true, encoding: 'utf8' }).map((path) => join(staging, path));
  giveToOwnerOf(dataDir, [...copies, join(dataDir, 'lock'), ...(replacedKeptIn ? [replacedKeptIn] : [])]);
  // The main database leaves first and comes last, so that a folder left halfway never looks whole.
  const mainFirst = (names: string[]): string[] =>
    names.toSorted((left, right) => Number(right === MAIN_DATABASE) - Number(left === MAIN_DATABASE));
  for (const name of mainFirst(outgoing)) await rename(join(dataDir, name), join(replacedKeptIn as string, name));
  for (const name of mainFirst(incoming).reverse()) await rename(join(staging, name), join(dataDir, name));
  return replacedKeptIn;
}

/** Nothing in `dataDir` changes until every file has been copied and has matched its hash. */
export async function restore(
  from: string,
  dataDir: string,
  { replace, onFile }: RestoreOptions,
): Promise<BackupManifest & { replacedKeptIn?: string; access: CarriedOver }> {
  const manifest = await readManifest(from);
  const unlock = lockFolder(dataDir);
  return staged(join(dataDir, 'restoring-'), `restore into ${dataDir}`, async (staging) => {
    const isReplacing = existsSync(join(dataDir, MAIN_DATABASE));
    if (isReplacing && !replace)
      throw new AirworthyError('conflict', `${dataDir} already holds a store: add --replace to move it aside`);
    for (const { path, sha256 } of manifest.files) {
      onFile(path);
      await mkdir(dirname(join(staging, path)), { recursive: true, mode: 0o700 });
      await copyFile(join(from, path), join(staging, path));
      if ((await seal(staging, path)).sha256 !== sha256)
        throw new AirworthyError('corrupt', `${join(from, path)} does not match its hash. Nothing was restored`);
    }
    const restored = openDatabase(join(staging, MAIN_DATABASE), migrations);
    let access: CarriedOver;
    try {
      access = carryOver(restored, staging, [dataDir, ...replacedFolders(dataDir)]);
      new SuccessionStore(restored).noteRollback();
    } finally {
      restored.close();
    }
    const incoming = unique(manifest.files.map(({ path }) => path.split(sep)[0] as string));
    const replacedKeptIn = await moveIn(staging, dataDir, incoming);
    return { ...manifest, replacedKeptIn, access };
  }).finally(unlock);
}
