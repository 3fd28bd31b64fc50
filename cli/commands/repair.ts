import { Option } from 'commander';
import type { MonitorView, PartHistory } from '../../shared/api/monitor-views.js';
import { AirworthyError } from '../../shared/errors.js';
import { repairOutcomes } from '../../shared/model/repair.js';
import { describeSubject } from '../../shared/model/subject.js';
import { ApiClient, addClientOptions, type ClientFlags } from '../api-client.js';
import { addExamples, type DefineCommand, wholeNumberArgument } from '../command.js';
import { markedName, simulatedMark } from '../marks.js';
import { print, printJson, printTable } from '../terminal.js';

interface RecordFlags extends ClientFlags {
  finding?: number;
  outcome: string;
  by?: string;
  note?: string;
}

async function list(flags: ClientFlags): Promise<void> {
  const view = await (await ApiClient.open(flags)).get<MonitorView>('/monitor');
  const nodes = view.nodes.filter(({ health, repair }) => repair || health === 'quarantined');
  if (flags.json) return printJson({ nodes });
  if (nodes.length === 0) return print('No node needs a repair.');
  const rows = nodes.map(({ name, repair, maintenance, ...node }) => [
    markedName(name, node),
    repair?.state ?? 'needs-person',
    repair?.reason ?? (maintenance ? 'It is in maintenance.' : 'Its settings allow no repair (repair.allow).'),
  ]);
  printTable(['node', 'repair', 'why'], rows);
}

async function record(part: string | undefined, flags: RecordFlags): Promise<void> {
  const { finding, outcome, by, note } = flags;
  if ((part === undefined) === (finding === undefined))
    throw new AirworthyError('invalid-input', 'name either a part, such as gpu017/4, or its --finding');
  const client = await ApiClient.open(flags);
  const history = await client.send<PartHistory>('POST', '/repairs', { part, finding, outcome, by, note });
  if (flags.json) return printJson(history);
  const { node, subject, simulated } = history;
  print(`Recorded for ${describeSubject(node, subject)}: ${outcome.replaceAll('-', ' ')}.`, simulatedMark(simulated));
}

const RECORD_EXAMPLE = "airworthy repair record gpu017/4 --outcome replaced --note 'RMA 4711'";

export const define: DefineCommand = (command) => {
  const lister = addClientOptions(
    command.command('list', { isDefault: true }).description("Show how far each node's repair has come (the default)"),
  ).action(list);
  const recorder = addClientOptions(
    command.command('record').description("Record in a part's history what a person did. It releases no node"),
  )
    .argument('[part]', "a node, a GPU's UUID, NODE/GPU-INDEX or NODE/PORT")
    .option('--finding <number>', 'name the part by one of its findings instead', wholeNumberArgument(1, 1e12))
    .addOption(
      new Option('--outcome <outcome>', 'what was done to the part').choices(repairOutcomes).makeOptionMandatory(),
    )
    .option('--by <name>', "who did it (default: the token's name)")
    .option('--note <text>', 'a remark, such as a ticket number')
    .action(record);
  addExamples(lister, 'airworthy repair list');
  addExamples(recorder, RECORD_EXAMPLE);
  addExamples(command, 'airworthy repair', RECORD_EXAMPLE);
};
