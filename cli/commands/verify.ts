import type { KeyObject } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Certificate, CertificateDetail } from '../../shared/certificates/certificate.js';
import { type CertificateStanding, describeClearance } from '../../shared/certificates/describe-certificate.js';
import { sha256Of } from '../../shared/certificates/signed-text.js';
import {
  readPublicKey,
  type Verification,
  type VerificationStep,
  verifyCertificate,
} from '../../shared/certificates/verify-certificate.js';
import { AirworthyError } from '../../shared/errors.js';
import { fileNameOf, formatCount, formatTime } from '../../shared/format.js';
import { splitWaived } from '../../shared/gate/judge-node.js';
import { limits } from '../../shared/limits.js';
import type { Verdict } from '../../shared/model/finding.js';
import { ApiClient, addClientOptions, apiPath, type ClientFlags } from '../api-client.js';
import { addExamples, type DefineCommand, exitStatus } from '../command.js';
import { markOf, simulatedMark } from '../marks.js';
import { printCertificate } from '../print-certificate.js';
import { describePath, readError, readTextFile } from '../read-text-file.js';
import { print, printJson, printTable, type Text } from '../terminal.js';

interface Flags extends ClientFlags {
  key: string;
  outputs?: string;
  online?: boolean;
}

type Outcome = Omit<VerificationStep, 'name'>;

interface Checked extends Verification {
  file: string;
  outcome: Verdict;
  /** Where the collector says that it is superseded. */
  standing?: CertificateStanding;
}

function hashOfFile(path: string): string | undefined {
  try {
    return existsSync(path) ? sha256Of(readFileSync(path)) : undefined;
  } catch (error) {
    throw readError(path, error);
  }
}

function checkOutputs({ evidence }: Certificate, folder: string | undefined): Outcome {
  const outputs = new Map(
    evidence.results.flatMap((result) => result.outputs.map(({ sha256, name }) => [sha256, name])),
  );
  const all = formatCount(outputs.size, 'raw output');
  if (folder === undefined) return { outcome: 'skipped', message: `--outputs compares its ${all} with their hashes` };
  let missing = 0;
  for (const [sha256, name] of outputs) {
    const path = join(folder, `${fileNameOf(sha256)}.txt`);
    const found = hashOfFile(path);
    if (found === undefined) missing++;
    else if (found !== sha256) return { outcome: 'fail', message: `${path} is not what \`${name}\` printed` };
  }
  if (missing > 0) return { outcome: 'incomplete', message: `${folder} lacks ${missing} of its ${all}` };
  return { outcome: 'pass', message: `${all}, each matching its hash` };
}

async function checkStanding(
  id: string,
  sha256: string,
  client: ApiClient | undefined,
): Promise<Outcome & Pick<Checked, 'standing'>> {
  if (!client)
    return { outcome: 'skipped', message: 'offline, it cannot be known whether it is superseded: --online asks' };
  try {
    const known = await client.get<CertificateDetail>(apiPath`/certificates/${id}`);
    if (known.sha256 !== sha256) return { outcome: 'fail', message: 'the collector has another one under this id' };
    if (!known.superseded) return { outcome: 'pass', message: `current, says ${client.url}` };
    const { superseded, successorId } = known;
    const message = `superseded ${formatTime(superseded.atMs)}: ${superseded.reason}`;
    return { outcome: 'fail', message, standing: { superseded, successorId } };
  } catch (error) {
    if (!(error instanceof AirworthyError)) throw error;
    return { outcome: 'incomplete', message: `it is not known whether it is superseded: ${error.message}` };
  }
}

function worstOf(all: { outcome: VerificationStep['outcome'] }[]): Verdict {
  return (['fail', 'incomplete'] as const).find((wanted) => all.some(({ outcome }) => outcome === wanted)) ?? 'pass';
}

async function check(file: string, key: KeyObject, flags: Flags, client?: ApiClient): Promise<Checked> {
  const json = await readTextFile(file, limits.toolOutputBytes);
  const { steps, signed } = verifyCertificate(json, key, describePath(file));
  if (!signed) return { file, outcome: worstOf(steps), steps };
  steps.push({ name: 'outputs', ...checkOutputs(signed.certificate, flags.outputs) });
  const { standing, ...step } = await checkStanding(signed.certificate.id, signed.sha256, client);
  steps.push({ name: 'standing', ...step });
  // A whole wave's evidence would not fit in memory, and is not printed.
  Reflect.deleteProperty(signed.certificate, 'evidence');
  return { file, outcome: worstOf(steps), steps, signed, standing };
}

function printOne({ steps, signed, standing }: Checked): void {
  if (signed) {
    printCertificate(signed.certificate, standing);
    print();
  }
  const rows = steps.map(({ name, outcome, message }) => [
    name,
    outcome === 'skipped' ? 'not checked' : markOf(outcome),
    message,
  ]);
  printTable(['check', 'outcome', 'why'], rows);
}

function printMany(all: Checked[], isOnline: boolean): void {
  const rows = all.map(({ file, outcome, steps, signed }): Text[] => {
    const problem = steps.find((step) => outcome !== 'pass' && step.outcome === outcome);
    const head = signed?.certificate;
    const { skipped, accepted } = splitWaived(head?.waived ?? []);
    const waived = [
      ...skipped.map(({ check }) => `, ${check} skipped`),
      accepted.length > 0 ? `, ${formatCount(accepted.length, 'finding')} waived` : '',
    ].join('');
    const said = problem
      ? `${problem.name}: ${problem.message}`
      : head && `${head.plan}${waived}; ${describeClearance(head)}`;
    return [file, markOf(outcome), said ?? ''];
  });
  printTable(['file', 'outcome', 'why'], rows);
  const passed = all.filter(({ outcome }) => outcome === 'pass').length;
  const isSimulated = all.some(({ signed }) => signed?.certificate.simulated);
  print(`\n${passed} of ${formatCount(all.length, 'certificate')} hold.`, simulatedMark(isSimulated));
  if (!isOnline) print('Offline, it cannot be known whether any is superseded: --online asks the collector.');
}

export const define: DefineCommand = (command) => {
  addClientOptions(command)
    .argument('<files...>', 'certificates, or - for standard input')
    .requiredOption('--key <file>', 'the public key, from a source that you trust')
    .option('--outputs <folder>', "also check the tools' raw output against the certificate's hashes")
    .option('--online', 'also ask the collector whether it is superseded; --url and --data-dir imply it')
    .action(async (files: string[], flags: Flags) => {
      const pem = flags.key.includes('-----BEGIN') ? flags.key : await readTextFile(flags.key, limits.settingsBytes);
      const key = readPublicKey(pem, pem === flags.key ? '--key' : describePath(flags.key));
      const isOnline = Boolean(flags.online || flags.url || flags.dataDir);
      const client = isOnline ? await ApiClient.open(flags) : undefined;
      const all: Checked[] = [];
      for (const file of files) all.push(await check(file, key, flags, client));
      const outcome = worstOf(all);
      process.exitCode = exitStatus[outcome];
      if (flags.json) {
        const certificates = all.map(({ signed, ...one }) => ({ ...one, certificate: signed?.certificate }));
        printJson({ outcome, certificates });
      } else if (all.length > 1) printMany(all, isOnline);
      else all.forEach(printOne);
    });
  addExamples(
    command,
    'airworthy verify gpu017.json --key site.pub',
    'airworthy verify certificates/*.json --key site.pub --outputs certificates/outputs --online',
  );
};
