import type { Command } from '../../../agent/host/processes.js';
import { readNumber } from '../../../shared/parsing/read-value.js';
import { OutputBuilder, type ParsedOutput, type ToolFormat } from '../../../shared/parsing/tool-format.js';

export interface MdtestRun {
  folder: string;
  directoriesPerRank: number;
  iterations: number;
  /** Each phase works on what a rank this far away made, so that no client's cache can answer. */
  rankShift: number;
}

export function mdtestCommand(run: MdtestRun): Command {
  // Directories only, and of the phases only creation, stat and removal.
  const args = ['-D', '-C', '-T', '-r', '-u', '-n', String(run.directoriesPerRank), '-i', String(run.iterations)];
  if (run.rankShift > 0) args.push('-N', String(run.rankShift));
  return { program: 'mdtest', args: [...args, '-d', run.folder] };
}

export interface MdtestOutput extends ParsedOutput {
  /** Of the last run in the output. */
  ranks?: number;
  /** Each rate's standard deviation over the iterations, by operation. */
  deviations: Map<string, number>;
}

const ROW = /^((?:Directory|File|Tree) [a-z]+(?: \(stonewall\))?) *:? +([\dN].*)$/;
/** Since 3.4 a failed operation is only a warning, and it still counts towards the rate. */
const FAULT =
  /ERROR: verifying|unable to (?:create|remove|stat|open|write|read|rename|mknode|verify write \(read\/back\)) (?:directory|file) (?!system)/;
const ABORT = /\bFAILED in \w+|MPI_ABORT|^ERROR: /;

function parse(text: string): MdtestOutput {
  const output = new OutputBuilder();
  const deviations = new Map<string, number>();
  let table: 'rate' | 'time' | undefined;
  let running = false;
  let launch: string[] = [];
  for (const line of text.split('\n').map((raw) => raw.trim())) {
    const launched = /mdtest-(\S{1,40}) was launched with (\d+) total task\(s\) on \d+ node/.exec(line);
    if (launched && running) output.incomplete('a run did not finish');
    launch = launched ?? launch;
    running ||= launched !== null || line.startsWith('SUMMARY');
    if (line.startsWith('SUMMARY')) table = line.startsWith('SUMMARY time') ? 'time' : 'rate';
    if (/-- finished at .* --/.test(line)) [running, table] = [false, undefined];
    if (FAULT.test(line)) output.fault(line);
    else if (ABORT.test(line)) output.incomplete(line);

    const [, name, cells = ''] = (table === 'rate' && ROW.exec(line)) || [];
    if (!name) continue;
    // Statistics by rank add three columns in front. The mean and its deviation are always the last two.
    const values = cells.split(/\s+/);
    const [mean, deviation] = values.slice(-2).map(readNumber);
    const operation = name.toLowerCase().replace(/[()]/g, '').replaceAll(' ', '-');
    if (values.length < 4) output.incomplete(`the row "${name}" is cut short`);
    else if (mean) output.measure('metadata_operations_per_second', mean, { operation });
    if (deviation !== undefined) deviations.set(operation, deviation);
  }
  if (running || output.measurements.length === 0) output.incomplete('mdtest did not finish with a table of rates');
  if (text.lastIndexOf('-- started at') > text.lastIndexOf('-- finished at')) output.incomplete('a run did not finish');
  output.toolVersion = launch[1];
  return { ...output.build(), ranks: readNumber(launch[2]), deviations };
}

export const mdtestFormat: ToolFormat<MdtestOutput> = {
  name: 'mdtest',
  start: /^ *(?:-- started at |mdtest-(?=\S{1,40} was launched))/,
  detect: (text) =>
    /mdtest-\S{1,40} was launched with/.test(text) || (/^ *SUMMARY/m.test(text) && /^ *Tree creation/m.test(text)),
  parse,
};
