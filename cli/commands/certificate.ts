import { join } from 'node:path';
import type {
  Certificate,
  CertificateDetail,
  CertificateKey,
  CertificateList,
  CertificateSummary,
} from '../../shared/certificates/certificate.js';
import { certificateFileName } from '../../shared/certificates/describe-certificate.js';
import { unique } from '../../shared/collections.js';
import { AirworthyError } from '../../shared/errors.js';
import { fileNameOf, formatCount, formatTime } from '../../shared/format.js';
import { compressHostList, expandHostList } from '../../shared/host-list.js';
import { ApiClient, addClientOptions, apiPath, type ClientFlags, download } from '../api-client.js';
import { addExamples, type DefineCommand, exitStatus } from '../command.js';
import { markedName } from '../marks.js';
import { printCertificate } from '../print-certificate.js';
import {
  ProgressLine,
  print,
  printDocument,
  printJson,
  printNotice,
  printTable,
  styled,
  type Text,
} from '../terminal.js';
import { writeUserFile } from '../write-file.js';

interface Flags extends ClientFlags {
  wave?: string;
  search?: string;
  all?: boolean;
  out?: string;
  outputs?: boolean;
  publicKey?: boolean;
}

async function listAll(client: ApiClient, { wave, search }: Flags): Promise<CertificateSummary[]> {
  const all: CertificateSummary[] = [];
  for (;;) {
    const page = await client.get<CertificateList>('/certificates', { wave, search, limit: 5000, offset: all.length });
    all.push(...page.certificates);
    if (all.length >= page.total) return all;
  }
}

async function saveOutputs(client: ApiClient, { evidence }: Certificate, folder: string): Promise<void> {
  for (const sha256 of unique(evidence.results.flatMap(({ outputs }) => outputs.map((output) => output.sha256)))) {
    try {
      writeUserFile(join(folder, `${fileNameOf(sha256)}.txt`), await download(client, apiPath`/outputs/${sha256}`));
    } catch (error) {
      if (!(error instanceof AirworthyError) || error.code !== 'not-found') throw error;
      printNotice(`The collector lacks output ${sha256} of ${evidence.node.name}.`);
      process.exitCode = exitStatus.incomplete;
    }
  }
}

async function save(client: ApiClient, chosen: CertificateSummary[], out: string, flags: Flags): Promise<string[]> {
  const isFile = out.endsWith('.json');
  if (isFile && chosen.length > 1)
    throw new AirworthyError('invalid-input', `${chosen.length} certificates match: give a folder, or add --wave`);
  const progress = new ProgressLine();
  const paths: string[] = [];
  for (const summary of chosen) {
    progress.update(
      `Saving ${formatCount(chosen.length, 'certificate')}`,
      paths.length > 0 ? `${paths.length} done` : '',
    );
    const path = isFile ? out : join(out, certificateFileName(summary));
    const file = await download(client, apiPath`/certificates/${summary.id}/file`);
    writeUserFile(path, file);
    if (flags.outputs) await saveOutputs(client, JSON.parse(file.toString()), join(path, '..', 'outputs'));
    paths.push(path);
  }
  progress.clear();
  return paths;
}

function standingOf({ superseded, successorId }: CertificateSummary): Text {
  if (!superseded) return 'current';
  const text = `SUPERSEDED ${formatTime(superseded.atMs)}: ${superseded.reason}`;
  return successorId ? text : styled('red', text);
}

function rowOf(summary: CertificateSummary): Text[] {
  const { node, plan, waveNumber, issuedAtMs, clearsForProduction, waivedCount, id } = summary;
  return [
    node,
    markedName(plan, summary),
    String(waveNumber),
    formatTime(issuedAtMs),
    clearsForProduction && !summary.superseded ? 'cleared' : 'no',
    String(waivedCount),
    String(summary.skippedCount),
    id,
    standingOf(summary),
  ];
}

async function printKey(client: ApiClient, { out, json }: Flags): Promise<void> {
  const key = await client.get<CertificateKey>('/certificate-key');
  if (out !== undefined) writeUserFile(out, key.publicKey);
  if (json) printJson(key);
  else if (out === undefined) printDocument(key.publicKey);
  else print(`Saved key ${key.keyId} as ${out}.`);
}

/** Says which of the named nodes have no current certificate, and sets the exit status by them. */
function noteLacking(names: string[], found: CertificateSummary[]): void {
  const held = new Set(found.filter(({ superseded }) => !superseded).map(({ node }) => node));
  const lacking = names.filter((name) => !held.has(name));
  if (lacking.length === 0) return;
  printNotice(`No current certificate: ${compressHostList(lacking)}`);
  for (const name of lacking) {
    const reason = found.find(({ node }) => node === name)?.superseded?.reason;
    if (reason) printNotice(`  The certificate of ${name} is superseded: ${reason}`);
  }
  process.exitCode = exitStatus.fail;
}

async function run(nodes: string | undefined, flags: Flags): Promise<void> {
  if (flags.outputs && flags.out === undefined) throw new AirworthyError('invalid-input', '--outputs needs --out');
  const client = await ApiClient.open(flags);
  if (flags.publicKey) return printKey(client, flags);
  const names = nodes === undefined ? undefined : new Set(expandHostList(nodes));
  const found = (await listAll(client, flags)).filter(({ node }) => names?.has(node) ?? true);
  const chosen = found.filter(({ superseded }) => flags.all || !superseded);
  noteLacking([...(names ?? [])], found);
  if (flags.out !== undefined && chosen.length === 0) process.exitCode = exitStatus.fail;
  const paths = flags.out === undefined ? [] : await save(client, chosen, flags.out, flags);

  if (flags.json) return printJson({ certificates: chosen.map((one, index) => ({ ...one, file: paths[index] })) });
  const [first] = chosen;
  if (paths.length > 0) print(`Saved ${formatCount(paths.length, 'certificate')} in ${flags.out}.`);
  else if (first && chosen.length === 1 && names) {
    printCertificate((await client.get<CertificateDetail>(apiPath`/certificates/${first.id}`)).certificate, first);
    print('\nStanding: ', standingOf(first));
  } else if (first)
    printTable(
      ['node', 'plan', 'wave', 'issued', 'production', 'waived', 'skipped', 'id', 'standing'],
      chosen.map(rowOf),
    );
  else if (!names) print('No current certificate. A node gets one when it passes a wave.');
  const hidden = found.length - chosen.length;
  if (hidden > 0) printNotice(`Left out: ${formatCount(hidden, 'superseded certificate')} (--all includes them).`);
}

export const define: DefineCommand = (command) => {
  addClientOptions(command)
    .argument('[nodes]', 'a host list such as gpu[001-064] (default: all nodes)')
    .option('--wave <wave>', 'only those of this wave')
    .option('--search <text>', 'only those with this in their id, node, rack, plan, serials or GPU UUIDs')
    .option('--all', 'also list superseded certificates')
    .option('--out <path>', 'save the signed files in a folder, or a single one as NAME.json')
    .option('--outputs', "also save the tools' raw output, in `outputs` beside them")
    .option('--public-key', 'print the key that `verify` needs')
    .action(run);
  addExamples(
    command,
    'airworthy certificate gpu017',
    'airworthy certificate --wave 1 --out certificates',
    'airworthy certificate --public-key > site.pub',
  );
};
