import { type Command, Option } from 'commander';
import { csvLines, labelCell } from '../../collector/reports/csv.js';
import { shortfallOf, smallestShortfall } from '../../shared/analysis/direction.js';
import { describeDay } from '../../shared/analysis/drift/drift-sentences.js';
import { describeDistance, describeValue } from '../../shared/analysis/sentences.js';
import type { BaselineView, HashBaseline, MonitorView, PartHistory } from '../../shared/api/monitor-views.js';
import { metrics } from '../../shared/catalogue.js';
import { chunked, unique } from '../../shared/collections.js';
import { formatCount, formatTime } from '../../shared/format.js';
import { compressHostList, expandHostList } from '../../shared/host-list.js';
import { describeSubject } from '../../shared/model/subject.js';
import { wordingOf } from '../../shared/rules/measurement.js';
import { ApiClient, actOnNodes, addClientOptions, apiPath, type ClientFlags } from '../api-client.js';
import { addExamples, type DefineCommand, exitStatus } from '../command.js';
import { simulatedMark } from '../marks.js';
import { print, printJson, printNotice, printTable, styled, type Text, writeOutput } from '../terminal.js';
import { writeUserFile } from '../write-file.js';

function cellsOf({ node, subject, metric, labels, value }: BaselineView): string[] {
  const wording = wordingOf(metric, labels);
  return [describeSubject(node, subject), wording.title, describeValue(wording, value)];
}

function markSimulated(baselines: readonly { simulated: boolean }[]): void {
  if (baselines.some(({ simulated }) => simulated)) print('Values of simulated nodes', simulatedMark(true));
}

function printBaselines(baselines: readonly BaselineView[]): void {
  const rows = baselines.map((baseline) => {
    const { metric, repeats, origin, atMs, current } = baseline;
    const spread = repeats ? `± ${describeValue(metrics[metric], repeats.spread)} in ${repeats.count}` : '';
    const from = `${origin === 'adopted' ? 'adopted, not burned in' : 'burn-in'}${current ? '' : ' (renewed since)'}`;
    return [...cellsOf(baseline), spread, describeDay(atMs), from];
  });
  printTable(['part', 'metric', 'baseline', 'repeats', 'taken', 'from'], rows);
}

/** A GPU has dozens of hashes, so they are only counted unless one part was asked for. */
function printHashes(baselines: readonly HashBaseline[], isOnePart: boolean): void {
  if (baselines.length === 0) return;
  print();
  printTable(
    ['part', 'hashes', 'wave', 'valid for'],
    baselines.map(({ node, subject, values, waveId, cohort }) => [
      describeSubject(node, subject),
      String(Object.keys(values).length),
      waveId,
      cohort,
    ]),
  );
  if (!isOnePart) print('--part lists the hashes of one GPU.');
  for (const { cohort, values } of isOnePart ? baselines : []) {
    print('\n', cohort);
    printTable(['computation', 'hash'], Object.entries(values));
  }
}

/** How far the present is on the bad side of the baseline, in units of the smallest effect worth reporting. */
function lossOf({ metric, value, present = value }: BaselineView): number {
  const { better, ...effect } = metrics[metric];
  return (better && shortfallOf(better, present, value) / smallestShortfall({ ...effect, better }, value)) || 0;
}

function printComparison(baselines: readonly BaselineView[]): void {
  const rows = baselines.map((baseline): Text[] => {
    const { metric, value, present = value, findingId } = baseline;
    const change = present === value ? 'none' : describeDistance(metrics[metric], present, value);
    const drift = findingId === undefined ? '' : styled('yellow', `finding ${findingId}`);
    return [...cellsOf(baseline), describeValue(metrics[metric], present), change, drift];
  });
  printTable(['part', 'metric', 'baseline', 'now', 'change', 'drift'], rows);
  markSimulated(baselines);
}

function printHistory({ subject, serial, node, simulated, replayed, entries }: PartHistory): void {
  print(
    styled('bold', describeSubject(node, subject)),
    serial ? `, serial ${serial}` : '',
    simulatedMark(simulated, replayed),
  );
  printTable(
    ['when', 'node', 'what', ''],
    entries.map((entry) => [formatTime(entry.atMs), entry.node, entry.kind, entry.message]),
  );
}

const NODES_PER_REQUEST = 4;
const MAX_COMPARED = 20;
const NONE = 'No baselines. A node gets them by passing a wave, or from `airworthy baseline adopt`.';
const CSV_HEADER = [
  'time',
  'node',
  'part',
  'part_id',
  'check',
  'metric',
  'labels',
  'unit',
  'value',
  'kind',
  'wave',
  'stack',
  'simulated',
];

interface ReadFlags extends ClientFlags {
  part?: string;
  metric?: string;
  all?: boolean;
}

interface Listed {
  baselines: BaselineView[];
  hashes?: HashBaseline[];
}

async function read(
  nodes: string | undefined,
  flags: ReadFlags,
  wanted: { points?: string; earlier?: string; hashes?: string } = {},
): Promise<Listed> {
  const { part, metric } = flags;
  const client = await ApiClient.open(flags);
  const ask = (some?: string): Promise<Listed> => client.get('/baselines', { nodes: some, part, metric, ...wanted });
  if (part !== undefined) return ask();
  const names =
    nodes === undefined
      ? (await client.get<MonitorView>('/monitor')).nodes.map(({ name }) => name)
      : unique(expandHostList(nodes));
  const pages: Listed[] = [];
  for (const some of chunked(names, NODES_PER_REQUEST)) pages.push(await ask(compressHostList(some)));
  return { baselines: pages.flatMap((page) => page.baselines), hashes: pages.flatMap((page) => page.hashes ?? []) };
}

async function show(nodes: string | undefined, flags: ReadFlags): Promise<void> {
  const wanted = { earlier: String(flags.all === true), hashes: String(flags.metric === undefined) };
  const { baselines, hashes = [] } = await read(nodes, flags, wanted);
  if (flags.json) return printJson({ baselines, hashes });
  if (baselines.length + hashes.length === 0) return print(NONE);
  if (baselines.length > 0) printBaselines(baselines);
  printHashes(hashes, flags.part !== undefined);
  markSimulated([...baselines, ...hashes]);
}

async function compare(nodes: string | undefined, flags: ReadFlags): Promise<void> {
  const { baselines: all } = await read(nodes, flags);
  const drifts = ({ findingId }: BaselineView): number => Number(findingId !== undefined);
  const baselines = all
    .filter(({ present }) => present !== undefined)
    .sort((left, right) => drifts(right) - drifts(left) || lossOf(right) - lossOf(left));
  if (baselines.length === 0) process.exitCode = exitStatus.incomplete;
  if (baselines.some(drifts)) process.exitCode = exitStatus.fail;
  if (flags.json) return printJson({ baselines });
  if (baselines.length === 0)
    return print(all.length === 0 ? NONE : 'Nothing has been rechecked yet: run `airworthy baseline recheck`.');
  const shown = baselines.filter((one, place) => flags.all || place < MAX_COMPARED || drifts(one));
  printComparison(shown);
  if (shown.length < baselines.length)
    print(`These are the ${shown.length} worst of ${formatCount(baselines.length, 'value')} (--all lists them).`);
}

function csvOf(baselines: readonly BaselineView[]): string {
  const rows = baselines.flatMap(({ node, subject, check, metric, labels, simulated, origin, rechecks, ...baseline }) =>
    [baseline, ...rechecks].map(({ atMs, value, waveId, stack }, place) => [
      new Date(atMs).toISOString(),
      node,
      subject.label,
      subject.id,
      check,
      metric,
      labelCell(labels),
      metrics[metric].unit,
      value,
      place === 0 ? origin : 'recheck',
      waveId,
      stack,
      simulated,
    ]),
  );
  return csvLines([CSV_HEADER, ...rows]);
}

async function exportAll(
  nodes: string | undefined,
  flags: ReadFlags & { format: string; out?: string },
): Promise<void> {
  const { baselines } = await read(nodes, flags, { points: 'true', earlier: 'true' });
  const text =
    flags.json || flags.format === 'json'
      ? `${JSON.stringify({ version: 1, baselines }, null, 2)}\n`
      : csvOf(baselines);
  if (flags.out === undefined) return writeOutput(text);
  writeUserFile(flags.out, text);
  printNotice(`Wrote ${formatCount(baselines.length, 'baseline')} and their rechecks to ${flags.out}.`);
}

function addReader(command: Command, name: string, description: string): Command {
  return addClientOptions(command.command(name).description(description))
    .argument('[nodes]', 'a host list such as gpu[001-064] (default: all nodes)')
    .option('--part <part>', "only this part: a GPU's UUID, NODE/GPU-INDEX or NODE/PORT")
    .option('--metric <name>', 'only this metric');
}

function addChanger(command: Command, name: string, description: string): Command {
  return addClientOptions(command.command(name).description(description)).argument(
    '<nodes>',
    'a host list such as gpu[001-064]',
  );
}

const EXAMPLES: Record<string, string> = {
  show: 'airworthy baseline show --part gpu017/4',
  compare: "airworthy baseline compare 'gpu[001-064]'",
  export: 'airworthy baseline export --out baselines.csv',
  history: 'airworthy baseline history gpu017/4',
  recheck: 'airworthy baseline recheck gpu017',
  adopt: "airworthy baseline adopt 'gpu[001-064]'",
  renew: 'airworthy baseline renew gpu017',
};

export const define: DefineCommand = (command) => {
  addReader(command, 'show', 'Show the baselines that later measurements are compared with')
    .option('--all', 'also show baselines that a renewal has replaced')
    .action(show);
  addReader(command, 'compare', 'Compare the latest rechecks with the baselines, worst first')
    .option('--all', 'list every value')
    .action(compare);
  addReader(command, 'export', 'Write every baseline and recheck')
    .addOption(new Option('--format <format>', 'the format').choices(['csv', 'json']).default('csv'))
    .option('-o, --out <file>', 'the file to write (default: standard output)')
    .action(exportAll);
  addClientOptions(
    command.command('history').description("A node's or a part's baselines, rechecks, findings, moves and swaps"),
  )
    .argument('<part>', "a node, a GPU's UUID, NODE/GPU-INDEX or NODE/PORT")
    .action(async (part: string, flags: ClientFlags) => {
      const history = await (await ApiClient.open(flags)).get<PartHistory>(apiPath`/history/${part}`);
      if (flags.json) printJson(history);
      else printHistory(history);
    });
  addChanger(command, 'recheck', 'Measure nodes again under load, each as soon as it is idle').action(
    (nodes: string, flags: ClientFlags) =>
      actOnNodes(
        '/rechecks',
        { nodes },
        flags,
        'a recheck starts when the GPUs are idle. `airworthy wave list --rechecks` shows it.',
      ),
  );
  addChanger(command, 'adopt', 'Recheck nodes that are already in service, and take that as their baseline').action(
    (nodes: string, flags: ClientFlags) =>
      actOnNodes(
        '/baselines/adopt',
        { nodes },
        flags,
        'a recheck starts when the GPUs are idle. If it passes, parts without a baseline get theirs from it.',
      ),
  );
  addChanger(command, 'renew', "Replace nodes' baselines with the values of their latest passed wave").action(
    async (nodes: string, flags: ClientFlags) => {
      const { renewed } = await (await ApiClient.open(flags)).send<{ renewed: Record<string, number> }>(
        'POST',
        '/baselines/renew',
        { nodes },
      );
      if (flags.json) return printJson({ renewed });
      for (const [name, count] of Object.entries(renewed))
        print(
          `${name}: ${count > 0 ? `renewed ${formatCount(count, 'baseline')}` : 'its baselines are already those of its latest wave'}.`,
        );
    },
  );
  for (const subcommand of command.commands) addExamples(subcommand, EXAMPLES[subcommand.name()] ?? '');
  addExamples(
    command,
    'airworthy baseline compare gpu017',
    'airworthy baseline history gpu017/4',
    "airworthy baseline adopt 'gpu[001-064]'",
  );
};
