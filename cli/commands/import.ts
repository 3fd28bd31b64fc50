import type { Imported, ImportRequest } from '../../shared/api/import-request.js';
import type { WaveDetail } from '../../shared/api/views.js';
import { groupBy, unique } from '../../shared/collections.js';
import { formatCount, formatValue } from '../../shared/format.js';
import { limits } from '../../shared/limits.js';
import { ApiClient, addClientOptions, apiPath, type ClientFlags } from '../api-client.js';
import { addExamples, type DefineCommand, exitStatus } from '../command.js';
import { loadPolicyChanges } from '../load-plan.js';
import { HeldText } from '../logs/held-text.js';
import { measureLogs } from '../logs/measure-logs.js';
import { TooMuchError } from '../logs/runs.js';
import { importedMark } from '../marks.js';
import { printFindings } from '../print-findings.js';
import { print, printJson, printNotice, styled } from '../terminal.js';

interface Flags extends ClientFlags {
  format?: string;
  policy?: string;
  all?: boolean;
}

/** The logs' values, and apart from them their texts, which may be far larger. */
async function readRequest(
  paths: string[],
  { format, policy: file }: Flags,
): Promise<{ request: ImportRequest; texts: HeldText[] }> {
  const { changes } = await loadPolicyChanges(file);
  const held = new Map<string, HeldText>();
  let last: HeldText | undefined;
  let bytes = 0;
  const onText = (path: string, text: string): void => {
    bytes += Buffer.byteLength(text);
    if (bytes > limits.toolOutputBytes) throw tooMuch('the logs', limits.toolOutputBytes);
    if (!held.has(path)) {
      last?.end();
      last = new HeldText();
      held.set(path, last);
    }
    held.get(path)?.write(text);
  };
  const { logs, skipped } = await measureLogs(paths, { format, onText, maxValues: limits.importValues });
  const ofFiles = [...groupBy(logs, ({ node, path }) => `${node}\n${path}`).values()];
  const firsts = new Set(ofFiles.map(([first]) => first));
  const sent = logs.map((log) => ({ ...log, sha256: firsts.has(log) ? held.get(log.path)?.end() : undefined }));
  let size = Buffer.byteLength(JSON.stringify({ logs: [], skipped, policy: changes }));
  for (const log of sent) {
    size += Buffer.byteLength(JSON.stringify(log)) + 1;
    if (size > limits.importBodyBytes) throw tooMuch("the logs' values", limits.importBodyBytes);
  }
  const texts = unique(logs.flatMap(({ path }) => held.get(path) ?? []));
  return { request: { logs: sent, skipped, policy: changes }, texts };
}

function tooMuch(what: string, limitBytes: number): TooMuchError {
  const limit = formatValue(limitBytes, 'bytes');
  return new TooMuchError('too-large', `${what} are over the limit of ${limit}: import one tool's at a time`);
}

export const define: DefineCommand = (command) => {
  addClientOptions(command)
    .argument('<file...>', 'tool logs, named for their nodes, and folders of them')
    .option('--format <name>', 'the tool that wrote them, where it is not recognised')
    .option('--policy <file>', "changes to the collector's policy, as YAML")
    .option('--all', 'list every finding')
    .addHelpText('after', '\nExit status: 0 no findings, 1 findings, 2 nothing was imported.')
    .action(async (paths: string[], flags: Flags) => {
      const client = await ApiClient.open(flags);
      const { request, texts } = await readRequest(paths, flags);
      for (const text of texts) for (const chunk of text.chunks()) await client.send('POST', '/outputs', chunk);
      const { wave, isRepeat } = await client.send<Imported>('POST', '/imports', request);
      const { findings, notes } = await client.get<WaveDetail>(apiPath`/waves/${wave.id}`);
      for (const note of notes) printNotice(styled('dim', note));
      if (findings.length > 0) process.exitCode = exitStatus.fail;
      if (flags.json) return printJson({ imported: true, isRepeat, wave, findings, notes });
      printFindings(findings, { showAll: flags.all });
      const what = `${formatCount(wave.nodeCount, 'node')}, ${formatCount(findings.length, 'finding')}`;
      print(
        `${findings.length > 0 ? '\n' : ''}${isRepeat ? 'These logs are already' : 'Stored as'} wave ${wave.number}`,
        importedMark,
        `: ${what}. \`airworthy report ${wave.number}\` makes a page of it.`,
      );
    });
  addExamples(command, 'airworthy import vendor-logs/');
};
