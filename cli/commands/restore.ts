import { collectorSettingsSchema } from '../../collector/collector-settings.js';
import { restore } from '../../collector/store/backup.js';
import type { CarriedOver } from '../../collector/store/carry-over.js';
import { formatCount } from '../../shared/format.js';
import { addExamples, type DefineCommand } from '../command.js';
import { loadSettings } from '../load-settings.js';
import { print, printJson, printNotice } from '../terminal.js';

interface Flags {
  config?: string;
  dataDir?: string;
  replace?: boolean;
  json?: boolean;
}

function printAccess({ isComplete, revokedTokens, revokedNodes, heldTokens, keptAuthority }: CarriedOver): void {
  if (isComplete || revokedTokens + revokedNodes > 0) {
    const revoked = `${formatCount(revokedTokens, 'token')} and ${formatCount(revokedNodes, 'node')}`;
    print(`What was revoked since the backup stays revoked: ${revoked}.`);
  }
  if (keptAuthority) print('The CA was rotated since the backup, and stays as it was after that.');
  if (!isComplete) print('The backup does not know what was revoked after it was taken. Revoke such nodes again.');
  if (heldTokens > 0) {
    print(
      `On hold: ${formatCount(heldTokens, 'token')}. Joined nodes, and commands on this machine, work without them.`,
    );
    print('Start the collector, read `airworthy token list`, and run `airworthy token confirm ID...` or `--all`.');
  }
}

export const define: DefineCommand = (command) => {
  command
    .argument('<folder>', 'a folder that `airworthy backup` wrote')
    .option('--config <file>', "the collector's settings as YAML")
    .option('--data-dir <folder>', 'where the store and the keys are kept')
    .option('--replace', 'replace an existing store, which is moved aside and kept')
    .option('--json', 'print the manifest')
    .action(async (folder: string, { config, dataDir, replace = false, json }: Flags) => {
      const settings = await loadSettings('collector', collectorSettingsSchema, { config, dataDir });
      const onFile = (path: string): void => printNotice(`Copying and checking ${path}`);
      const restored = await restore(folder, settings.dataDir, { replace, onFile });
      if (json) return printJson(restored);
      print(`Restored the backup of ${restored.takenAt} into ${settings.dataDir}.`);
      if (restored.replacedKeptIn) print(`The store that was there is in ${restored.replacedKeptIn}.`);
      print(
        'Agents reconnect by themselves. They send again the events and results that they have kept; the rest shows as gaps.',
      );
      printAccess(restored.access);
    });
  addExamples(command, 'airworthy restore /mnt/backups/airworthy-friday --replace');
};
