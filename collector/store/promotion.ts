import { createPublicKey } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { copyFile, mkdir } from 'node:fs/promises';
import { basename, join, resolve } from 'node:path';
import { keyIdOf } from '../../shared/certificates/signed-text.js';
import { unique } from '../../shared/collections.js';
import { AirworthyError } from '../../shared/errors.js';
import { formatTime } from '../../shared/format.js';
import { limits } from '../../shared/limits.js';
import { AuditStore } from './access-stores.js';
import { authorityPath, certificateKeyPath, pinsIn, readAuthorityFile, writeAuthorityFile } from './authority-file.js';
import { moveIn, seal, staged } from './backup.js';
import { ANY_VERSION, type Database, lockFolder, MAIN_DATABASE, openDatabase, readDatabase } from './database.js';
import { migrations } from './migrations/migrations.js';
import { type Holder, SuccessionStore } from './succession-store.js';

export interface PromotionOptions {
  /** Writes the replica's database to this path. Without it, the store in the folder is promoted. */
  fetchReplica?(path: string): Promise<void>;
  /** Holds the keys, itself or in `keys/`. The collector's folder where absent. */
  keysFrom?: string;
  replace: boolean;
  force: boolean;
  dryRun: boolean;
}

export interface Promotion {
  /** Absent after a dry run. */
  collectorEpoch?: number;
  nodes: number;
  unfinishedWaves: number;
  /** The last change by an operator that the store holds. */
  lastChange?: { atMs: number; actor: string; action: string };
  /** What `force` overrode. */
  warnings: string[];
  replacedKeptIn?: string;
}

const COPY_KEYS = "Give --keys a backup or a copy of the collector's keys/ folder that is newer than that";

/** Checks `folder`'s keys against what the store knows of them. `source` is where the user has them. */
function keyProblems(folder: string, source: string, holder: Holder | undefined): string[] {
  const problems: string[] = [];
  const missing = (path: string, what: string, without: string): string =>
    `${join(source, basename(path))} is missing. It holds ${what}, which no replica has: give --keys a backup or a copy of the collector's keys/ folder. Without it, ${without}`;
  if (!existsSync(authorityPath(folder)))
    problems.push(missing(authorityPath(folder), 'the CA', 'every node must join again'));
  else if (holder) {
    const pins = pinsIn(readAuthorityFile(folder));
    if (pins[0] !== holder.pins[0])
      problems.push(`The CA in ${source} is another site's. With it, every node must join again`);
    else if (!holder.pins.every((pin) => pins.includes(pin)))
      problems.push(
        `The CA in ${source} is from before a rotation. ${COPY_KEYS}. With this one, the nodes that have moved must join again`,
      );
  }
  const keyPath = certificateKeyPath(folder);
  const newKey = 'certificates are signed with a key that their readers do not know';
  if (!existsSync(keyPath)) problems.push(missing(keyPath, 'the key that signs certificates', newKey));
  else if (holder && idOfKey(keyPath) !== holder.certificateKeyId)
    problems.push(
      `The certificate key in ${source} is not the collector's, which is ${holder.certificateKeyId}. With it, ${newKey}`,
    );
  return problems;
}

function idOfKey(path: string): string | undefined {
  try {
    return keyIdOf(createPublicKey(readFileSync(path)));
  } catch {
    return undefined;
  }
}

/** A copy from the middle of a rotation has every key that is needed, but must not trust the old CA again. */
function retireAsStored(folder: string, holder: Holder | undefined): boolean {
  const file = existsSync(authorityPath(folder)) ? readAuthorityFile(folder) : undefined;
  const oldPin = file?.previous && pinsIn(file).at(-2);
  if (!file || !oldPin || !holder?.pins.slice(0, holder.retiredCount).includes(oldPin)) return false;
  writeAuthorityFile(folder, { ...file, previous: undefined, retiredPins: [...file.retiredPins, oldPin] });
  return true;
}

async function stageKeys(source: string, staging: string): Promise<void> {
  await mkdir(join(staging, 'keys'), { mode: 0o700 });
  for (const name of [authorityPath(staging), certificateKeyPath(staging)].map((path) => basename(path))) {
    if (!existsSync(join(source, name))) continue;
    await copyFile(join(source, name), join(staging, 'keys', name));
    await seal(staging, join('keys', name));
  }
}

function describeStore(database: Database): Omit<Promotion, 'warnings'> {
  const [last] = new AuditStore(database).list(1);
  const count = (rows: string): number => database.column<number>(`SELECT count(*) FROM ${rows}`)[0] ?? 0;
  return {
    nodes: count('nodes WHERE NOT retired'),
    unfinishedWaves: count("waves WHERE state IN ('queued', 'running')"),
    lastChange: last && { atMs: last.atMs, actor: last.actor, action: last.action },
  };
}

function checkIsStore(database: Database): void {
  if (!database.get("SELECT 1 FROM sqlite_schema WHERE name = 'record_receipts'"))
    throw new AirworthyError('invalid-input', `that is not a collector's ${MAIN_DATABASE}. Nothing was promoted`);
  const verdict = database.pragma('quick_check(1)', { simple: true });
  if (verdict !== 'ok') throw new AirworthyError('corrupt', `the store is damaged (${verdict}). Nothing was promoted`);
}

/** The epoch is taken from the clock, so that of two promotions from one replica the later one wins. */
function raiseEpoch(succession: SuccessionStore, isInPlace: boolean): number {
  const epoch = Math.max(Date.now(), succession.epoch + 1, (succession.get('fencedBy')?.epoch ?? 0) + 1);
  const former = [succession.get('holder')?.address ?? [], succession.get('promotion')?.formerAddresses ?? []].flat();
  succession.save('promotion', { epoch, formerAddresses: unique(former).slice(0, limits.collectorAddresses) });
  succession.save('fencedBy', undefined);
  if (isInPlace) succession.save('countedSinceMs', Date.now());
  succession.noteRollback();
  return epoch;
}

/** Makes `dataDir` the folder of the site's collector. Nothing there changes until the store and the keys have been checked. */
export async function promote(dataDir: string, options: PromotionOptions): Promise<Promotion> {
  const { fetchReplica, keysFrom = dataDir, replace, force, dryRun } = options;
  const hasStore = existsSync(join(dataDir, MAIN_DATABASE));
  if (!fetchReplica && !hasStore)
    throw new AirworthyError('not-found', `${dataDir} has no ${MAIN_DATABASE} to promote`);
  if (fetchReplica && hasStore && !replace && !dryRun)
    throw new AirworthyError('conflict', `${dataDir} already holds a store: add --replace to move it aside`);
  const source = resolve(keysFrom, existsSync(join(keysFrom, basename(authorityPath('')))) ? '' : 'keys');
  const unlock = dryRun && fetchReplica ? undefined : lockFolder(dataDir);
  return staged(join(dataDir, 'promoting-'), `promote ${dataDir}`, async (staging) => {
    const path = join(fetchReplica ? staging : dataDir, MAIN_DATABASE);
    await fetchReplica?.(path);
    await stageKeys(source, staging);
    readDatabase(path, ANY_VERSION, checkIsStore);
    const database = openDatabase(path, migrations);
    const incoming = fetchReplica ? [MAIN_DATABASE] : [];
    let promotion: Promotion;
    try {
      const succession = new SuccessionStore(database);
      const [holder, fencedBy] = [succession.get('holder'), succession.get('fencedBy')];
      const warnings = keyProblems(staging, source, holder);
      if (fencedBy)
        warnings.push(
          `This store's collector was replaced at ${formatTime(fencedBy.epoch)}. Promote from the replica of the one that replaced it: this store lacks all that has happened since`,
        );
      if (warnings.length > 0 && !force)
        throw new AirworthyError(
          'conflict',
          `nothing was promoted.\n${warnings.join('.\n')}.\n--force goes on all the same`,
        );
      promotion = { ...describeStore(database), warnings };
      if (dryRun) return promotion;
      if (retireAsStored(staging, holder) || source !== resolve(dataDir, 'keys')) incoming.push('keys');
      promotion.collectorEpoch = database.transaction(() => {
        const epoch = raiseEpoch(succession, !fetchReplica);
        // The next start records its own address and keys, and makes any key that is missing.
        if (warnings.length > 0) succession.save('holder', undefined);
        return epoch;
      })();
    } finally {
      database.close();
    }
    if (fetchReplica) await seal(staging, MAIN_DATABASE);
    return { ...promotion, replacedKeptIn: await moveIn(staging, dataDir, incoming) };
  }).finally(unlock);
}

/**
 * Refuses to start on a replica that was restored by hand, or on a standby's keys alone. The collector would make a
 * new CA, or pass for the old collector without its store.
 */
export function refuseUnpromoted(dataDir: string, standbys: string[]): void {
  const path = join(dataDir, MAIN_DATABASE);
  const [hasRunHere, hasAuthority] = [existsSync(join(dataDir, 'lock')), existsSync(authorityPath(dataDir))];
  if (hasAuthority && !existsSync(path) && standbys.length > 0)
    throw new AirworthyError('conflict', `${dataDir} has keys but no store: run \`airworthy promote\` first`);
  if (!existsSync(path) || (hasRunHere && hasAuthority)) return;
  const isReplica = readDatabase(path, migrations.length, (database) => {
    const succession = new SuccessionStore(database);
    return database.version > 1 && succession.isReplicated && succession.get('holder') !== undefined;
  });
  const problem = hasAuthority ? `${path} is a copy of a replicated store` : `${authorityPath(dataDir)} is missing`;
  if (isReplica)
    throw new AirworthyError(
      'conflict',
      `${problem}: run \`airworthy promote --in-place${hasAuthority ? '' : ' --keys FOLDER'}\` first`,
    );
}
