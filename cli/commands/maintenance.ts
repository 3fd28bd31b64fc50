import type { MonitorView } from '../../shared/api/monitor-views.js';
import { formatTime } from '../../shared/format.js';
import { ApiClient, actOnNodes, addClientOptions, type ClientFlags } from '../api-client.js';
import { addExamples, type DefineCommand } from '../command.js';
import { print, printJson, printTable } from '../terminal.js';

async function list(flags: ClientFlags): Promise<void> {
  const view = await (await ApiClient.open(flags)).get<MonitorView>('/monitor');
  const nodes = view.nodes.filter(({ maintenance }) => maintenance);
  if (flags.json) return printJson({ nodes });
  if (nodes.length === 0) return print('No node is in maintenance.');
  const rows = nodes.map(({ name, maintenance, released }) => {
    const { ended, atMs = 0, by = '', note = '' } = maintenance ?? {};
    const state = ended ? 'ended; yet to pass its recheck' : released ? 'GPUs released' : 'not confirmed by its agent';
    return [name, state, formatTime(atMs), by, note];
  });
  printTable(['node', 'state', 'since', 'by', 'reason'], rows);
}

const EXAMPLES: Record<string, string> = {
  start: "airworthy maintenance start gpu017 --reason 'Replacing GPU 4'",
  end: 'airworthy maintenance end gpu017',
  list: 'airworthy maintenance list',
};

export const define: DefineCommand = (command) => {
  addClientOptions(
    command.command('start').description('Drain nodes, mute their alerts, and have their agents close NVML and DCGM'),
  )
    .argument('<nodes>', 'a host list such as gpu[001-064]')
    .requiredOption('--reason <text>', "kept in the nodes' history")
    .action((nodes: string, flags: ClientFlags & { reason: string }) =>
      actOnNodes(
        '/maintenance/start',
        { nodes, reason: flags.reason },
        flags,
        'in maintenance. `airworthy maintenance` shows when the agent has closed the GPUs.',
      ),
    );
  addClientOptions(
    command.command('end').description('End maintenance. Each node returns to service once it passes a recheck'),
  )
    .argument('<nodes>', 'a host list such as gpu[001-064]')
    .action((nodes: string, flags: ClientFlags) =>
      actOnNodes(
        '/maintenance/end',
        { nodes },
        flags,
        'maintenance has ended. A node with GPUs is back in service once it passes its recheck.',
      ),
    );
  addClientOptions(
    command.command('list', { isDefault: true }).description('List the nodes in maintenance (the default)'),
  ).action(list);
  for (const subcommand of command.commands) addExamples(subcommand, EXAMPLES[subcommand.name()] ?? '');
  addExamples(
    command,
    "airworthy maintenance start gpu017 --reason 'Replacing GPU 4'",
    'airworthy maintenance end gpu017',
  );
};
