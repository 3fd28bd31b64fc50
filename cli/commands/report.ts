import { statSync } from 'node:fs';
import { extname, join } from 'node:path';
import { Option } from 'commander';
import { reportFormats, reportTables } from '../../collector/reports/report.js';
import type { NodeDetail } from '../../shared/api/views.js';
import { AirworthyError } from '../../shared/errors.js';
import { fileNameOf, formatValue } from '../../shared/format.js';
import { ApiClient, addClientOptions, apiPath, bodyOf, type ClientFlags } from '../api-client.js';
import { addExamples, type DefineCommand, wholeNumberArgument } from '../command.js';
import { print, printJson, writeOutput } from '../terminal.js';
import { writeUserFile } from '../write-file.js';

const FORMAT_OF_ENDING: Record<string, string> = { '.csv': 'csv', '.json': 'json', '.xml': 'junit', '.zip': 'vendor' };

interface Flags extends ClientFlags {
  node?: string;
  format?: string;
  table?: string;
  part?: string;
  finding?: number;
  out?: string;
  retests: boolean;
}

function refuse(problem: string): never {
  throw new AirworthyError('invalid-input', problem);
}

function formatOf({ format, out, table, part, finding, json }: Flags): string {
  const ending = extname(out ?? '').toLowerCase();
  if (ending === '.pdf') refuse('save the report as .html, and print that to PDF from a browser');
  const implied =
    (table && 'csv') ||
    ((part ?? finding) !== undefined && 'vendor') ||
    (json && out === undefined && 'json') ||
    'html';
  return format ?? FORMAT_OF_ENDING[ending] ?? implied;
}

async function latestWaveOf(client: ApiClient, node?: string): Promise<string> {
  if (node === undefined) return 'latest';
  const { verdicts, running } = await client.get<NodeDetail>(apiPath`/nodes/${node}`);
  return verdicts[0]?.waveId ?? running?.waveId ?? refuse(`${node} has been in no wave`);
}

async function pathOf(client: ApiClient, wave: string | undefined, format: string, flags: Flags): Promise<string> {
  const { node, table, part, finding } = flags;
  const retests = flags.retests ? undefined : 'false';
  const query = (given: Record<string, string | undefined>): URLSearchParams =>
    new URLSearchParams(Object.entries(given).filter((pair): pair is [string, string] => pair[1] !== undefined));
  if (format !== 'vendor')
    return `${apiPath`/waves/${wave ?? (await latestWaveOf(client, node))}/report`}?${query({ format, node, table, retests })}`;
  if (finding !== undefined) return `/findings/${finding}/vendor-archive?${query({ node })}`;
  const inWave = wave === undefined ? '' : apiPath`/waves/${wave}`;
  return `${inWave}${apiPath`/nodes/${node ?? ''}/vendor-archive`}?${query({ part })}`;
}

async function run(wave: string | undefined, flags: Flags): Promise<void> {
  const format = formatOf(flags);
  const { node, part, finding } = flags;
  if (format === 'vendor' && (node ?? finding) === undefined) refuse('a vendor archive needs --node or --finding');
  if (format !== 'vendor' && (part ?? finding) !== undefined) refuse('--part and --finding are for --format vendor');
  if (finding !== undefined && (wave ?? part) !== undefined) refuse('--finding takes no wave and no --part');
  const out = flags.out ?? (flags.json && format === 'json' ? '-' : '.');
  if (out === '-' && flags.json && format !== 'json') refuse(`with --json, a ${format} report must go to a file`);
  const client = await ApiClient.open(flags);
  const response = await client.fetch('GET', await pathOf(client, wave, format, flags));
  const content = await bodyOf(response);
  if (out === '-') return writeOutput(content);

  const [, offered = 'report'] = /filename="(.*)"/.exec(response.headers.get('content-disposition') ?? '') ?? [];
  const isFolder = out.endsWith('/') || statSync(out, { throwIfNoEntry: false })?.isDirectory();
  const file = isFolder ? join(out, fileNameOf(offered)) : out;
  writeUserFile(file, content);
  if (flags.json) printJson({ file, format, bytes: content.length });
  else print(`Saved ${file} (${formatValue(content.length, 'bytes')}).`);
}

export const define: DefineCommand = (command) => {
  addClientOptions(command)
    .argument(
      '[wave]',
      "its number or id (default: the latest, or the node's latest; for a vendor, whatever found the node's faults)",
    )
    .option('--node <name>', 'only this node, in detail')
    .option('--no-retests', 'report the wave as it ended, without the results of its retests')
    .addOption(
      new Option('--format <format>', '(default: by the ending of --out, else html)').choices([
        ...reportFormats,
        'vendor',
      ]),
    )
    .addOption(
      new Option('--table <table>', "for CSV (default: a wave's nodes, a node's measurements)").choices(reportTables),
    )
    .option('--part <part>', 'for a vendor: only this GPU (index, UUID or serial), port or drive')
    .option('--finding <number>', 'for a vendor: this finding, resolved or not', wholeNumberArgument(1, 1e12))
    .option('--out <path>', 'a file, a folder, or - for standard output (default: this folder)')
    .action(run);
  addExamples(
    command,
    'airworthy report 1 --out delivery.html',
    'airworthy report 1 --table measurements --out measurements.csv',
    'airworthy report --node gpu017 --format vendor',
    'airworthy report --finding 12',
  );
};
