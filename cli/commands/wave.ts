import type { Command } from 'commander';
import { MAX_LISTED, type WaveRequest } from '../../shared/api/requests.js';
import type { NodeReport, WaveDetail, WaveStarted, WaveSummary } from '../../shared/api/views.js';
import { AirworthyError } from '../../shared/errors.js';
import { formatTime } from '../../shared/format.js';
import { looseFloorsOf } from '../../shared/gate/evidence.js';
import { compressHostList } from '../../shared/host-list.js';
import type { WaveRecord } from '../../shared/waves/wave-record.js';
import { ApiClient, addClientOptions, apiPath, type ClientFlags } from '../api-client.js';
import { addExamples, collect, collectPairs, type DefineCommand, exitStatus, wholeNumberArgument } from '../command.js';
import { followWave } from '../follow-wave.js';
import { burnOption, isPlanFile, loadPlan, loadPolicyChanges, PLAN_HELP } from '../load-plan.js';
import { printNodeReport } from '../print-node-report.js';
import { exitStatusOf, printPreview, printWave } from '../print-wave.js';
import { confirm, print, printJson, printNotice, printTable } from '../terminal.js';

const WAVE_HELP = 'its number or id';

interface ShowFlags extends ClientFlags {
  all?: boolean;
}

interface RunFlags extends ShowFlags {
  force?: boolean;
  disruptive?: boolean;
  dryRun?: boolean;
  yes?: boolean;
  watch?: boolean;
}

interface StartFlags extends RunFlags {
  plan: string;
  burn?: number;
  policy?: string;
  rack?: string[];
  skip?: string[];
  by?: string;
  reason?: string;
  label?: Record<string, string>;
}

function show(wave: WaveDetail, flags: ShowFlags): void {
  process.exitCode = exitStatusOf(wave.nodes.map(({ verdict }) => verdict));
  if (flags.json) printJson(wave);
  else printWave(wave, { showAll: flags.all });
}

/** A wave outlives its collector's restart, and so does watching it. */
async function watch(client: ApiClient, name: string, flags: ShowFlags): Promise<void> {
  let last = await client.get<WaveDetail>(apiPath`/waves/${name}`);
  let isAway = false;
  const read = async (): Promise<WaveDetail> => {
    try {
      last = await client.get<WaveDetail>(apiPath`/waves/${last.id}`);
      isAway = false;
    } catch (error) {
      if (!(error instanceof AirworthyError) || error.code !== 'unavailable') throw error;
      if (!isAway) printNotice('\nThe collector does not answer. The nodes go on without it; still watching.');
      isAway = true;
    }
    return last;
  };
  show(await followWave(read, { periodMs: 1000 }), flags);
}

async function previewAndStart(path: string, request: object, flags: RunFlags): Promise<void> {
  const client = await ApiClient.open(flags);
  const send = (dryRun: boolean, previewId?: string): Promise<WaveStarted> =>
    client.send('POST', path, { ...request, force: flags.force, disruptive: flags.disruptive, dryRun, previewId });
  const planned = await send(true);
  if (!flags.json) printPreview(planned);
  if (planned.noAgent) printNotice(`Left out, since they have no agent: ${compressHostList(planned.noAgent)}`);
  if (flags.dryRun) {
    if (planned.preview.missing.length > 0) process.exitCode = exitStatus.incomplete;
    return flags.json ? printJson(planned) : undefined;
  }
  const asks = !flags.yes && process.stdin.isTTY;
  if (asks && !(await confirm('Start it?'))) return printNotice('Nothing was started.');
  // A node that joined while the question was open must not be loaded unseen.
  const started = await send(false, asks ? planned.previewId : undefined);
  const { id = '', number, state } = started.wave ?? {};
  const standing = `\nWave ${number} ${state === 'queued' ? 'is queued until its nodes are free' : 'has started'}.`;
  if (flags.watch) {
    printNotice(`${standing} Ctrl-C stops watching, not the wave.`);
    await watch(client, id, flags);
  } else if (flags.json) printJson(started);
  else print(`${standing} Follow it with: airworthy wave watch ${number}`);
}

function addRunOptions(command: Command): Command {
  return addClientOptions(command)
    .option('--force', 'start load even on GPUs that run jobs')
    .option('--disruptive', 'allow checks that interrupt service, on nodes that allow them too')
    .option('--dry-run', 'only show what it would do')
    .option('-y, --yes', 'do not ask before starting')
    .option('--watch', 'follow it to its end, and exit by its verdicts');
}

function skipsOf({ skip, by, reason }: StartFlags): WaveRequest['skip'] | undefined {
  if (!skip && (by ?? reason) === undefined) return undefined;
  if (!skip || !by || !reason) throw new AirworthyError('invalid-input', '--skip, --by and --reason go together');
  return skip.flatMap((list) => list.split(',')).map((check) => ({ check: check.trim(), by, reason }));
}

function defineStarting(wave: Command): void {
  const start = addRunOptions(wave.command('start'))
    .description('Show what a wave will do, and start it')
    .argument('[nodes]', 'a host list such as gpu[001-064] (default: all nodes)')
    .option('--rack <rack>', 'only nodes in this rack; repeatable', collect)
    .option('--label <key=value>', 'only nodes with this label; repeatable', collectPairs)
    .option('--plan <plan>', PLAN_HELP, 'quick')
    .addOption(burnOption())
    .option('--policy <file>', "changes to the collector's policy, as YAML")
    .option('--skip <check>', 'leave this check out on purpose, in retests too; repeatable', collect)
    .option('--by <name>', 'who is responsible for skipping the check')
    .option('--reason <text>', 'why it is skipped; printed on the certificate')
    .action(async (nodes: string | undefined, flags: StartFlags) => {
      const skip = skipsOf(flags);
      const plan = isPlanFile(flags.plan) ? await loadPlan(flags.plan, flags.burn) : flags.plan;
      const { changes: policy } = await loadPolicyChanges(flags.policy);
      await previewAndStart(
        '/waves',
        { nodes, racks: flags.rack, labels: flags.label, plan, burn: flags.burn, policy, skip },
        flags,
      );
    });
  addExamples(
    start,
    "airworthy wave start 'gpu[001-256]' --plan acceptance --burn 72h --dry-run",
    "airworthy wave start --plan acceptance --skip storage.failover --by 'Storage team' --reason 'Tested on site'",
  );

  const retest = addRunOptions(wave.command('retest'))
    .description('After a repair, repeat the checks that failed, did not run or are affected by the repair')
    .argument('[wave]', WAVE_HELP, 'latest')
    .option('--nodes <nodes>', 'a host list (default: all that did not pass)')
    .option('--also <check>', 'a further check that the repair invalidates; repeatable', collect)
    .action((name: string, flags: RunFlags & { nodes?: string; also?: string[] }) =>
      previewAndStart(apiPath`/waves/${name}/retest`, { nodes: flags.nodes, also: flags.also }, flags),
    );
  addExamples(retest, 'airworthy wave retest 1 --nodes gpu017');

  const cancel = addClientOptions(wave.command('cancel'))
    .description("End a wave's load now")
    .argument('<wave>', `${WAVE_HELP}, or \`latest\``)
    .action(async (name: string, flags: ClientFlags) => {
      const cancelled = await (await ApiClient.open(flags)).send<WaveRecord>('POST', apiPath`/waves/${name}/cancel`);
      if (flags.json) printJson(cancelled);
      else
        print(
          `Wave ${cancelled.number} is cancelled. A node that is not connected stops when it connects, or by \`airworthy stop\`.`,
        );
    });
  addExamples(cancel, 'airworthy wave cancel 1');
}

function listRow({
  number,
  plan,
  simulated,
  state,
  nodeCount,
  verdicts,
  createdAtMs,
  retestOf,
  purpose,
}: WaveSummary): string[] {
  const kind = [
    plan,
    retestOf && `(retest of ${/\d+/.exec(retestOf)})`,
    simulated && '[SIMULATED]',
    purpose === 'import' && '[IMPORTED]',
  ]
    .filter(Boolean)
    .join(' ');
  return [
    number,
    kind,
    state,
    nodeCount,
    verdicts.pass,
    verdicts.fail,
    verdicts.incomplete,
    formatTime(createdAtMs),
  ].map(String);
}

function defineReading(wave: Command): void {
  const watching = addClientOptions(wave.command('watch'))
    .description('Follow a wave to its end')
    .argument('[wave]', WAVE_HELP, 'latest')
    .option('--all', 'list every finding')
    .action(async (name: string, flags: ShowFlags) => watch(await ApiClient.open(flags), name, flags));
  addExamples(watching, 'airworthy wave watch');

  const list = addClientOptions(wave.command('list'))
    .description('List waves, newest first')
    .option('--limit <count>', 'how many', wholeNumberArgument(1, MAX_LISTED), 50)
    .option('--rechecks', 'list rechecks too')
    .action(async (flags: ClientFlags & { limit: number; rechecks?: boolean }) => {
      const { waves } = await (await ApiClient.open(flags)).get<{ waves: WaveSummary[] }>('/waves', {
        limit: flags.limit,
        rechecks: String(flags.rechecks ?? false),
      });
      if (flags.json) printJson({ waves });
      else if (waves.length === 0) print('No wave yet. `airworthy wave start` starts one.');
      else printTable(['wave', 'plan', 'state', 'nodes', 'pass', 'fail', 'incomplete', 'created'], waves.map(listRow));
    });
  addExamples(list, 'airworthy wave list');

  const showing = addClientOptions(wave.command('show'))
    .description("Show a wave's verdicts and findings, or one node's measurements")
    .argument('[wave]', WAVE_HELP, 'latest')
    .option('--node <name>', 'one node in detail')
    .option('--all', 'list every finding')
    .action(async (name: string, flags: ShowFlags & { node?: string }) => {
      const client = await ApiClient.open(flags);
      if (flags.node === undefined) return show(await client.get(apiPath`/waves/${name}`), flags);
      const report = await client.get<NodeReport>(apiPath`/waves/${name}/nodes/${flags.node}`);
      process.exitCode = exitStatusOf([report.verdict]);
      if (flags.json) printJson(report);
      else printNodeReport(report, { showAll: flags.all, notes: looseFloorsOf(report.evidence) });
    });
  addExamples(showing, 'airworthy wave show 1', 'airworthy wave show 1 --node gpu017');
}

export const define: DefineCommand = (command) => {
  defineStarting(command);
  defineReading(command);
  addExamples(command, 'airworthy wave start --plan quick --watch');
};
