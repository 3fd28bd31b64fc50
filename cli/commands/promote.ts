import { execFile } from 'node:child_process';
import { statSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { promisify } from 'node:util';
import { collectorSettingsSchema } from '../../collector/collector-settings.js';
import { snapshot } from '../../collector/store/backup.js';
import { type Promotion, promote } from '../../collector/store/promotion.js';
import { AirworthyError } from '../../shared/errors.js';
import { formatCount, formatSecond } from '../../shared/format.js';
import { addExamples, type DefineCommand } from '../command.js';
import { loadSettings } from '../load-settings.js';
import { print, printJson, printNotice } from '../terminal.js';

interface Flags {
  config?: string;
  dataDir?: string;
  keys?: string;
  inPlace?: boolean;
  replace?: boolean;
  force?: boolean;
  dryRun?: boolean;
  json?: boolean;
}

async function restoreWithLitestream(replica: string, ...args: string[]): Promise<void> {
  printNotice(`Restoring ${replica} with Litestream`);
  await promisify(execFile)('litestream', ['restore', ...args]).catch(({ code, stdout, stderr }) => {
    if (code === 'ENOENT') throw new AirworthyError('not-found', 'litestream is not on the PATH: install version 0.5');
    throw new AirworthyError('unavailable', `Litestream could not restore ${replica}: ${`${stderr}${stdout}`.trim()}`);
  });
}

/** By a configuration file, since Litestream 0.5.10 misreads a space or an accent in a file:// URL. */
async function restoreFolder(folder: string, path: string): Promise<void> {
  const config = `${path}.yml`;
  await writeFile(config, JSON.stringify({ dbs: [{ path: resolve(path), replica: { path: resolve(folder) } }] }));
  await restoreWithLitestream(folder, '-config', config, '-no-expand-env', resolve(path));
}

function fetcherOf(replica: string): (path: string) => Promise<void> {
  if (/^[a-z\d]+:\/\//i.test(replica)) {
    if (!/^[^/]*\/\/[^/]*:[^/]*@/.test(replica)) return (path) => restoreWithLitestream(replica, '-o', path, replica);
    const instead = 'run `litestream restore -config FILE -o COPY` yourself, and promote that copy';
    throw new AirworthyError('invalid-input', `a password in the replica's URL would show in \`ps\`: ${instead}`);
  }
  const found = statSync(replica, { throwIfNoEntry: false });
  if (!found) throw new AirworthyError('not-found', `there is no replica at ${replica}`);
  return (path) => (found.isFile() ? snapshot : restoreFolder)(replica, path);
}

function printPromotion(promotion: Promotion, dataDir: string): void {
  const { collectorEpoch, nodes, unfinishedWaves, lastChange, warnings, replacedKeptIn } = promotion;
  const holds = `${formatCount(nodes, 'node')} and ${formatCount(unfinishedWaves, 'unfinished wave')}`;
  if (collectorEpoch === undefined) print(`This can be promoted. The store has ${holds}. Nothing was changed.`);
  else print(`Promoted ${dataDir} to collector epoch ${collectorEpoch}. The store has ${holds}.`);
  for (const warning of warnings) print(`Overridden by --force: ${warning}.`);
  if (lastChange)
    print(
      `Its last change by an operator is ${lastChange.action}, by ${lastChange.actor} at ${formatSecond(lastChange.atMs)}.`,
    );
  if (collectorEpoch === undefined) return;
  if (replacedKeptIn) print(`What was there before is in ${replacedKeptIn}.`);
  print(
    'Now start the collector. Agents send again the events and results that it lacks; repeat any later change yourself.',
  );
}

export const define: DefineCommand = (command) => {
  command
    .argument('[replica]', "Litestream's replica, as a URL or a folder, or a database file restored from it")
    .option('--keys <folder>', "a backup, or a copy of the collector's keys/ (default: keys/ in the data folder)")
    .option('--config <file>', "the collector's settings as YAML")
    .option('--data-dir <folder>', 'where the store and the keys are kept')
    .option('--replace', 'move the store that is there aside')
    .option('--in-place', 'promote the store that is there, and stop waiting for agents that are away')
    .option('--force', 'go on though keys are missing or out of date, or the store is of a replaced collector')
    .option('--dry-run', 'restore the replica and check the keys, and change nothing')
    .option('--json', 'print the outcome as JSON')
    .action(async (replica: string | undefined, flags: Flags) => {
      const { config, keys: keysFrom, inPlace = false, replace = false, force = false, dryRun = false } = flags;
      if (inPlace === (replica !== undefined))
        throw new AirworthyError('invalid-input', 'give either a replica or --in-place');
      const { dataDir } = await loadSettings('collector', collectorSettingsSchema, { config, dataDir: flags.dataDir });
      const fetchReplica = replica === undefined ? undefined : fetcherOf(replica);
      const promotion = await promote(dataDir, { fetchReplica, keysFrom, replace, force, dryRun });
      if (flags.json) printJson(promotion);
      else printPromotion(promotion, dataDir);
    });
  addExamples(
    command,
    'airworthy promote s3://backups/airworthy/head1 --keys /mnt/backups/friday',
    'airworthy promote /srv/airworthy-replicas/head1 --dry-run',
  );
};
