import { reasonsOf, splitWaived } from '../../shared/gate/judge-node.js';
import type { JudgedVerdict } from '../../shared/waves/wave-record.js';
import { ApiClient, addClientOptions, type ClientFlags } from '../api-client.js';
import { addExamples, type DefineCommand } from '../command.js';
import { markOf } from '../marks.js';
import { print, printJson, printTable } from '../terminal.js';

interface Flags extends ClientFlags {
  rule?: string;
  wave?: string;
  by: string;
  reason: string;
}

export const define: DefineCommand = (command) => {
  addClientOptions(command)
    .argument('<nodes>', 'a host list such as gpu[001-064]')
    .argument('<check>', 'a check id')
    .requiredOption('--by <name>', 'who is responsible for this decision')
    .requiredOption('--reason <text>', 'printed on the certificate')
    .option('--rule <rule>', 'only this rule of the check')
    .option('--wave <wave>', "(default: each node's running or latest wave)")
    .action(async (nodes: string, check: string, flags: Flags) => {
      const { rule, wave, by, reason } = flags;
      const client = await ApiClient.open(flags);
      const { verdicts } = await client.send<{ verdicts: JudgedVerdict[] }>('POST', '/waivers', {
        nodes,
        check,
        rule,
        wave,
        by,
        reason,
      });
      if (flags.json) return printJson({ verdicts });
      if (verdicts.length === 0) return print('The waiver is recorded, and will apply when the wave ends.');
      const rows = verdicts.map((node) => [
        node.name,
        markOf(node.verdict),
        String(splitWaived(node.waived).accepted.length),
        [...new Set(reasonsOf(node).map(({ check }) => check))].join(', '),
      ]);
      printTable(['node', 'verdict now', 'findings waived', 'still because of'], rows);
    });
  addExamples(
    command,
    "airworthy waive gpu017 system.firmware --by 'Platform team' --reason 'Its BIOS is flashed next week'",
  );
};
