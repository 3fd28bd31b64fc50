import { collectorSettingsSchema } from '../../collector/collector-settings.js';
import { backUp } from '../../collector/store/backup.js';
import { sum } from '../../shared/collections.js';
import { formatValue } from '../../shared/format.js';
import { addExamples, type DefineCommand } from '../command.js';
import { loadSettings } from '../load-settings.js';
import { print, printJson, printNotice } from '../terminal.js';

interface Flags {
  config?: string;
  dataDir?: string;
  samples: boolean;
  json?: boolean;
}

export const define: DefineCommand = (command) => {
  command
    .argument('<folder>', 'a new or empty folder')
    .option('--config <file>', "the collector's settings as YAML")
    .option('--data-dir <folder>', 'where the store and the keys are kept')
    .option('--no-samples', 'leave out raw samples; rollups and the minutes around findings are still copied')
    .option('--json', 'print the manifest')
    .action(async (folder: string, { config, dataDir, samples, json }: Flags) => {
      const settings = await loadSettings('collector', collectorSettingsSchema, { config, dataDir });
      const onFile = (path: string): void => printNotice(`Copying ${path}`);
      const manifest = await backUp(settings.dataDir, folder, { rawSamples: samples, onFile });
      if (json) return printJson(manifest);
      const size = formatValue(sum(manifest.files.map(({ bytes }) => bytes)), 'bytes');
      print(`Saved a backup in ${folder} (${size}). It holds the collector's private keys, so keep it private.`);
    });
  addExamples(command, 'airworthy backup /mnt/backups/airworthy-friday --no-samples');
};
