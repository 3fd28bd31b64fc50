import { type Command, InvalidArgumentError, Option } from 'commander';
import type { MonitorView, TrackedFinding } from '../../shared/api/monitor-views.js';
import { MAX_LISTED, silenceDurationSchema } from '../../shared/api/requests.js';
import { findingStates } from '../../shared/api/states.js';
import type { NodeView } from '../../shared/api/views.js';
import { AirworthyError } from '../../shared/errors.js';
import { expandHostList } from '../../shared/host-list.js';
import { parseIsoTime } from '../../shared/time/parse-time.js';
import { ApiClient, addClientOptions, apiPath, type ClientFlags } from '../api-client.js';
import {
  addExamples,
  type DefineCommand,
  durationArgument,
  exitStatus,
  timeTextArgument,
  wholeNumberArgument,
} from '../command.js';
import { printHealthReasons, printMonitor, printTrackedFinding } from '../print-monitor.js';
import { print, printJson } from '../terminal.js';

interface ListFlags extends ClientFlags {
  state?: string;
  since?: string;
  limit?: number;
  all?: boolean;
}

interface ActionFlags extends ClientFlags {
  note?: string;
  for?: number;
  until?: string;
}

async function list(nodes: string | undefined, flags: ListFlags): Promise<void> {
  const client = await ApiClient.open(flags);
  const { findings } = await client.get<{ findings: TrackedFinding[] }>('/findings', {
    nodes,
    state: flags.state,
    since: flags.since,
    limit: flags.limit,
  });
  if (findings.some(({ state }) => state !== 'resolved')) process.exitCode = exitStatus.fail;
  if (flags.json) return printJson({ findings });
  if (findings.length === 0) print('No findings.');
  for (const finding of findings) printTrackedFinding(finding, { showAll: flags.all });
  // A quarantine outlasts its findings, so a list without any must not read as all clear.
  const named = nodes === undefined ? undefined : new Set(expandHostList(nodes));
  const explained = new Set(
    findings.flatMap(({ state, effect, nodes }) => (state !== 'resolved' && effect === 'fail' ? nodes : [])),
  );
  const fleet = await client.get<{ nodes: NodeView[] }>('/nodes');
  printHealthReasons(
    fleet.nodes.filter(
      ({ name, health }) => health === 'quarantined' && !explained.has(name) && (named?.has(name) ?? true),
    ),
  );
}

/** Other flags take an age for a time, which here would lie in the past. */
function dateArgument(text: string): string {
  if (parseIsoTime(text.trim()) === undefined) throw new InvalidArgumentError('Give a date, such as 2027-03-04T09:00.');
  return text;
}

function addAction(command: Command, verb: string, description: string): Command {
  return addClientOptions(command.command(verb).description(description))
    .argument('<findings...>', 'their numbers')
    .action(async (ids: string[], flags: ActionFlags) => {
      const client = await ApiClient.open(flags);
      const findings: TrackedFinding[] = [];
      for (const id of ids) {
        const finding = await client.send<TrackedFinding>('POST', apiPath`/findings/${id}/${verb}`, {
          note: flags.note,
          duration: flags.for,
          until: flags.until,
        });
        findings.push(finding);
        if (!flags.json) printTrackedFinding(finding);
      }
      if (flags.json) printJson({ findings });
    });
}

const EXAMPLES: Record<string, string> = {
  list: 'airworthy findings list gpu017 --state all',
  acknowledge: "airworthy findings acknowledge 12 --note 'Ticket 4711'",
  silence: 'airworthy findings silence 12 13 --for 4h',
  reopen: 'airworthy findings reopen 12',
  resolve: "airworthy findings resolve 12 --note 'Reseated the cable'",
  status: 'airworthy findings status',
};

export const define: DefineCommand = (command) => {
  addClientOptions(
    command.command('list', { isDefault: true }).description('List findings, the worst first (the default)'),
  )
    .argument('[nodes]', 'a host list such as gpu[001-064] (default: all nodes)')
    .addOption(
      new Option('--state <state>', 'which findings (default: active, and all with --since)').choices([
        'active',
        ...findingStates,
        'all',
      ]),
    )
    .option('--since <time>', 'those seen since an ISO 8601 time, or an age such as 7d', timeTextArgument)
    .option('--limit <count>', 'how many resolved ones (default: 100)', wholeNumberArgument(1, MAX_LISTED))
    .option('--all', 'list every member of a group')
    .action(list);
  addAction(command, 'acknowledge', 'Mark findings as being dealt with')
    .alias('ack')
    .option('--note <text>', 'a remark, such as a ticket number');
  addAction(command, 'silence', "Stop findings' alerts for a time")
    .option('--for <duration>', 'such as 4h or 7d', durationArgument(silenceDurationSchema))
    .option('--until <time>', 'in place of --for: an ISO 8601 time, in UTC where it has no zone', dateArgument)
    .hook('preAction', (silence) => {
      const { for: seconds, until } = silence.opts<ActionFlags>();
      if ((seconds === undefined) === (until === undefined))
        throw new AirworthyError(
          'invalid-input',
          'give either --for, such as 4h, or --until, such as 2027-03-04T09:00',
        );
    })
    .option('--note <text>', 'why');
  addAction(command, 'reopen', 'Take back an acknowledgement or a silence');
  addAction(
    command,
    'resolve',
    'Close findings. A node stays in quarantine until it passes under load, or is released',
  ).requiredOption('--note <text>', 'what was done');
  addClientOptions(
    command.command('status').description("Show the fleet's health, and the state of rechecks, alerts and draining"),
  ).action(async (flags: ClientFlags) => {
    const view = await (await ApiClient.open(flags)).get<MonitorView>('/monitor');
    if (flags.json) printJson(view);
    else printMonitor(view);
  });
  for (const subcommand of command.commands) addExamples(subcommand, EXAMPLES[subcommand.name()] ?? '');
  addExamples(
    command,
    'airworthy findings',
    'airworthy findings --since 7d',
    'airworthy findings gpu017 --state all --json',
    "airworthy findings silence 12 --for 3d --note 'Replacement ordered'",
  );
};
