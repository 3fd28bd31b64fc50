import { Option } from 'commander';
import type { NodeView } from '../../shared/api/views.js';
import { AirworthyError } from '../../shared/errors.js';
import { formatTime } from '../../shared/format.js';
import { compressHostList, expandHostList } from '../../shared/host-list.js';
import { ApiClient, actOnNodes, addClientOptions, apiPath, type ClientFlags } from '../api-client.js';
import { addExamples, type DefineCommand } from '../command.js';
import { markedName, markOf, markOfHealth } from '../marks.js';
import { printHealthReasons } from '../print-monitor.js';
import { confirm, print, printJson, printNotice, printTable, styled, type Text } from '../terminal.js';

interface NodesFlags extends ClientFlags {
  revoke?: boolean;
  admit?: boolean;
  release?: boolean;
  remove?: boolean;
  rename?: string;
  by?: string;
  reason?: string;
  yes?: boolean;
}

function agentOf({ joined, revoked, noAgent, connected, lastSeenMs = 0, running }: NodeView): Text {
  if (!joined) return styled('yellow', 'never joined');
  if (revoked) return styled('red', 'revoked');
  if (noAgent) return connected ? 'none' : styled('yellow', `none, last read ${formatTime(lastSeenMs)}`);
  if (!connected) return styled('yellow', `silent since ${formatTime(lastSeenMs)}`);
  return running ? `in wave${running.entry ? `: ${running.entry}` : ''}` : 'connected';
}

function rowOf(node: NodeView): Text[] {
  const { name, rack = '', gpuCount, gpuModel, driver = '', latest } = node;
  const verdict = latest ? [markOf(latest.verdict), latest.plan, formatTime(latest.judgedAtMs)] : ['not tested'];
  return [
    markedName(name, node),
    rack,
    gpuModel ? `${gpuCount} × ${gpuModel}` : 'none',
    driver,
    agentOf(node),
    node.agentVersion ?? '',
    markOfHealth(node.health),
    ...verdict,
  ];
}

async function listNodes(client: ApiClient, hostList: string | undefined): Promise<NodeView[]> {
  const { nodes } = await client.get<{ nodes: NodeView[] }>('/nodes');
  if (hostList === undefined) return nodes;
  const names = new Set(expandHostList(hostList));
  const named = nodes.filter(({ name }) => names.has(name));
  if (named.length === 0) throw new AirworthyError('not-found', `the fleet has no node ${hostList}`);
  return named;
}

/** Asks only on a terminal, so that a script does not hang. */
async function agrees(question: string, { yes }: NodesFlags): Promise<boolean> {
  if (yes || !process.stdin.isTTY || (await confirm(question))) return true;
  printNotice('Nothing was changed.');
  return false;
}

/** Under the table, says why nodes are quarantined or `unknown`: there may be no finding that would. */
function printNodes(nodes: NodeView[]): void {
  const columns = ['node', 'rack', 'GPUs', 'driver', 'agent', 'version', 'health', 'verdict', 'plan', 'judged'];
  printTable(columns, nodes.map(rowOf));
  const notable = nodes.filter(({ health }) => health === 'quarantined' || health === 'unknown');
  if (notable.length > 0) print();
  printHealthReasons(notable);
}

async function release(hostList: string, flags: NodesFlags): Promise<void> {
  const { by, reason } = flags;
  if (by === undefined || reason === undefined)
    throw new AirworthyError('invalid-input', '--release needs --by NAME and --reason TEXT');
  if (!(await agrees(`Return ${hostList} to service without a test?`, flags))) return;
  const outcome = 'released. A new error, or a reading that stays bad, will start a new quarantine.';
  await actOnNodes('/nodes/release', { nodes: hostList, by, reason }, flags, outcome);
}

async function remove(hostList: string, flags: NodesFlags): Promise<void> {
  const { by, reason } = flags;
  if (!(await agrees(`Remove ${hostList} from the fleet, and end the certificates?`, flags))) return;
  const outcome = `removed. The history stays. To let a machine join again: airworthy nodes '${hostList}' --admit`;
  await actOnNodes('/nodes/remove', { nodes: hostList, by, reason }, flags, outcome);
}

async function rename(hostList: string, flags: NodesFlags): Promise<void> {
  const [from, ...others] = expandHostList(hostList);
  if (from === undefined || others.length > 0) throw new AirworthyError('invalid-input', '--rename takes one node');
  const body = { name: flags.rename, by: flags.by };
  const node = await (await ApiClient.open(flags)).send('POST', apiPath`/nodes/${from}/rename`, body);
  if (flags.json) printJson({ nodes: [node] });
  else print(`${from} is now ${flags.rename}.`);
}

/** The names go to the collector as they are, since a retired node is in no list. */
async function admit(hostList: string, flags: NodesFlags): Promise<void> {
  const question = `Let the next machine that asks, with a valid token, join as ${hostList}?`;
  if (!(await agrees(question, flags))) return;
  const client = await ApiClient.open(flags);
  const nodes: Pick<NodeView, 'id' | 'name'>[] = [];
  for (const name of expandHostList(hostList)) nodes.push(await client.send('POST', apiPath`/nodes/${name}/admit`));
  if (flags.json) return printJson({ nodes });
  const names = compressHostList(nodes.map(({ name }) => name));
  print(`${names}: admitted. Start each agent with a join token. A quarantine stays until the node passes.`);
}

async function list(hostList: string | undefined, flags: NodesFlags): Promise<void> {
  const nodes = await listNodes(await ApiClient.open(flags), hostList);
  if (flags.json) printJson({ nodes });
  else if (nodes.length === 0) print('No node has joined. `airworthy token` prints the line that joins one.');
  else printNodes(nodes);
}

async function revoke(hostList: string, flags: NodesFlags): Promise<void> {
  const client = await ApiClient.open(flags);
  const nodes = await listNodes(client, hostList);
  const unknown = expandHostList(hostList).filter((name) => !nodes.some((node) => node.name === name));
  // A mistyped name would leave its node connected, with no word of it.
  if (unknown.length > 0) throw new AirworthyError('not-found', `the fleet has no node ${compressHostList(unknown)}`);
  for (const { id } of nodes) await client.send('POST', apiPath`/nodes/${id}/revoke`);
  printNotice(`Revoked. To let them join again: airworthy nodes '${hostList}' --admit`);
  await list(hostList, flags);
}

const ACTIONS = { release, remove, rename, revoke, admit };
const ACTION_NAMES = Object.keys(ACTIONS) as (keyof typeof ACTIONS)[];

function actionOption(flag: string, description: string): Option {
  const option = new Option(flag, description);
  return option.conflicts(ACTION_NAMES.filter((name) => name !== option.name()));
}

export const define: DefineCommand = (command) => {
  addClientOptions(command)
    .argument('[nodes]', 'a host list such as gpu[001-064] (default: all nodes)')
    .addOption(actionOption('--release', 'lift their quarantine without a test; needs --by and --reason'))
    .addOption(actionOption('--remove', 'retire them from the fleet, and end their certificates; the history stays'))
    .addOption(actionOption('--rename <name>', 'give one node another name'))
    .addOption(actionOption('--revoke', 'refuse them, whatever their token or name, until they are admitted'))
    .addOption(
      actionOption(
        '--admit',
        'let revoked or removed nodes join again, or another machine take the name of one that is away',
      ),
    )
    .option('--by <name>', "who is responsible for this decision; kept in the nodes' history")
    .option('--reason <text>', "why they are released or removed; kept in the nodes' history")
    .option('--yes', 'do not ask')
    .action(async (hostList: string | undefined, flags: NodesFlags) => {
      const action = ACTION_NAMES.find((name) => flags[name] !== undefined);
      if (!action) return list(hostList, flags);
      if (hostList === undefined) throw new AirworthyError('invalid-input', `--${action} needs the nodes to be named`);
      await ACTIONS[action](hostList, flags);
    });
  addExamples(
    command,
    'airworthy nodes',
    "airworthy nodes 'gpu[001-064]' --json",
    "airworthy nodes gpu017 --release --by 'Night shift' --reason 'Cable reseated'",
    'airworthy nodes gpu017 --rename gpu117',
    "airworthy nodes gpu017 --remove --reason 'Returned to the vendor'",
  );
};
