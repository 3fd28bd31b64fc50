import type { Command } from '../../../agent/host/processes.js';
import { unique } from '../../../shared/collections.js';
import type { JsonObject } from '../../../shared/model/json.js';
import { asArray, asObject, asText, findJson } from '../../../shared/parsing/find-json.js';
import { readNumber } from '../../../shared/parsing/read-value.js';
import { OutputBuilder, type ParsedOutput, type ToolFormat } from '../../../shared/parsing/tool-format.js';

/** What DCGM said of one test, on one GPU or on all. */
export interface DcgmFinding {
  /** In DCGM 4's spelling, whatever the version: "targeted_power". */
  test: string;
  gpu?: number;
  status: 'pass' | 'fail' | 'warn' | 'skip';
  warnings: { message: string; errorId?: number }[];
}

const olderNames: Record<string, string> = { gpu_memory: 'memory', eud_test: 'eud' };

function dcgmTestName(printed: string): string {
  const name = printed
    .trim()
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '_');
  return Object.hasOwn(olderNames, name) ? (olderNames[name] ?? name) : name;
}

function dcgmStatus(printed: string | undefined): DcgmFinding['status'] | undefined {
  const word = printed?.toLowerCase();
  if (word === 'not run') return 'skip';
  return (['pass', 'fail', 'warn', 'skip'] as const).find((status) => status === word);
}

/** The codes of dcgm_errors.h for a library, permission, mode or other process in the way, or DCGM's own failure. */
const SETUP_ERROR_IDS = new Set([
  18, 21, 22, 23, 24, 25, 26, 27, 28, 29, 32, 37, 44, 47, 48, 49, 53, 55, 56, 60, 61, 67, 68, 72, 73, 74, 77, 78, 82,
  89, 90, 91, 92, 93, 94, 96, 97, 108, 117, 122, 124, 130,
]);
/** DCGM 4.4.2 and 4.5.0 fail the nvbandwidth test if the last test still shows as load. 4.4.2 misspells the message. */
export const STILL_BUSY = /memory copy utili[a-z]{0,3}zation for the GPU/i;
const SETUP_TESTS =
  /^(?:denylist|blacklist|nvml_library|cuda_\w+_librar\w+|permissions_and_os_blocks|persistence_mode|environment_variables|graphics_processes)$/;
const SETUP_WORDS =
  /persistence mode|system not yet initialized|fabric ?manager (?:is|has) not|internal error|cannot open library|permission|environment variable|graphics processes|other processes|ecc is not enabled|out of memory|driver version is insufficient/i;

/** Whether a failure says only that the test could not run properly. One that gives no reason counts against the hardware. */
export function isSetupFailure({ test, warnings }: DcgmFinding): boolean {
  if (SETUP_TESTS.test(test)) return true;
  const isSetup = ({ message, errorId = 0 }: DcgmFinding['warnings'][number]): boolean =>
    SETUP_ERROR_IDS.has(errorId) || SETUP_WORDS.test(message) || STILL_BUSY.test(message);
  return warnings.length > 0 && warnings.every(isSetup);
}

/** A test that breaks off marks every GPU as failed, but gives its reason for one of them, or for none. */
function withTestReasons(findings: DcgmFinding[], reasons: DcgmFinding['warnings']): DcgmFinding[] {
  return findings.map((finding) =>
    finding.status === 'fail' && finding.warnings.length === 0 ? { ...finding, warnings: reasons } : finding,
  );
}

/** Messages wrap after this many characters, in the middle of a word. */
const WRAP_WIDTH = 45;
const ROW = /^\|([^|]{1,60})\|(.{1,200})\|$/;
const RESULT = /^(?:GPU ?(\d+): |CPU ?\d+: )?(Pass|Fail|Warn|Skip|Not Run)(?: - (?:All|GPUs?: ([\d, ]+)))?$/;

const TABLE_ROW =
  /^ {0,8}\|(?: Diagnostic +\| Result|[^|\n]{20,40}\| (?:GPU ?\d+: )?(?:Pass|Fail|Warn|Skip)(?: - (?:All|GPUs?: [\d, ]{1,60}?))?) {1,60}\|/m;

const OTHER_LABEL = /^(?:Info\b|-|Diagnostic$)|Version|Detected/;

interface TableTest {
  findings: DcgmFinding[];
  warnings: { message: string }[];
}

/** A warning that starts with a GPU's number is that GPU's; any other is for the whole test. */
function withWarnings({ findings, warnings }: TableTest): DcgmFinding[] {
  const tidy = warnings.map(({ message }) => ({ message: message.replace(/\s+/g, ' ').trim() }));
  const own = findings.map((finding) => ({
    ...finding,
    warnings: tidy.filter(({ message }) => {
      const named = /^GPU ?(\d+)/.exec(message)?.[1];
      return named === undefined || finding.gpu === undefined || Number(named) === finding.gpu;
    }),
  }));
  return withTestReasons(own, tidy);
}

/** The table that `dcgmi diag` prints without `-j`. */
function readDcgmTable(text: string): { findings: DcgmFinding[]; version?: string; isWhole: boolean } {
  const tests: TableTest[] = [];
  let name = '';
  let version: string | undefined;
  let warning: { message: string } | undefined;
  let inMessage = false;
  let isClosed = false;
  let isDamaged = false;
  for (const line of text.split('\n').map((raw) => raw.trim())) {
    // nvidia-smi's table may follow, whose top border has one cell, or a shell's trace of the next command.
    if (/^(?:\||\+(?!\+* ))(?!-+\+$)/.test(line)) isClosed = /^\+-+\+-+\+$/.test(line);
    const [, left, cell] = ROW.exec(line) ?? [];
    if (left === undefined || cell === undefined) {
      isDamaged ||= line.startsWith('| ');
      continue;
    }
    const [label, value] = [left.trim(), cell.trim()];
    const [, gpu, word, list] = RESULT.exec(value) ?? [];
    const status = dcgmStatus(word);
    const test = tests.at(-1);
    if (label === 'DCGM Version') version = value;
    if (label !== '' || status) {
      warning = undefined;
      inMessage = !status;
    }
    if (status) {
      // An excerpt may begin below the row that names its test.
      if (label !== '' || !test) {
        name = dcgmTestName(label || 'unnamed');
        tests.push({ findings: [], warnings: [] });
      }
      const gpus = (gpu ?? list)?.match(/\d+/g)?.map(Number) ?? [undefined];
      tests.at(-1)?.findings.push(...gpus.map((index) => ({ test: name, gpu: index, status, warnings: [] })));
    } else if (/^(?:Warning|Error)\b/.test(label)) {
      const owner = /GPU ?\d+/.exec(label)?.[0];
      warning = { message: owner ? `${owner}: ` : '' };
      if (test && test.warnings.length < 256) test.warnings.push(warning);
    } else if (test && (label === '' ? !inMessage && value !== '' : !OTHER_LABEL.test(label))) isDamaged = true;
    if (warning) warning.message += cell.slice(1, WRAP_WIDTH + 1);
  }
  return {
    findings: tests.flatMap(withWarnings),
    version,
    isWhole: isClosed && !isDamaged && /\| Diagnostic +\|/.test(text),
  };
}

export interface DcgmDiagOutput extends ParsedOutput {
  findings: DcgmFinding[];
}

const JSON_ROOT = /"DCGM (?:GPU )?Diagnostic" ?:/;

/** `run` is a level, or test names joined by commas. Each of `parameters` is "test.name=value". */
export function dcgmDiagCommand(run: string, ids: number[], parameters: string[] = []): Command {
  const given = parameters.length > 0 ? ['-p', parameters.join(';')] : [];
  return { program: 'dcgmi', args: ['diag', '-r', run, '-i', ids.join(','), ...given, '-j'] };
}

export const DCGM_DISCOVERY: Command = { program: 'dcgmi', args: ['discovery', '-l'] };

/** DCGM's id of each GPU, by UUID. Its host engine numbers all of the host's GPUs, whichever of them we can see. */
export function readDcgmIds(discovery: string): Map<string, number> {
  const ids = new Map<string, number>();
  let id = Number.NaN;
  for (const [, first, uuid] of discovery.matchAll(/^\| (\d*) +\| (?:Device UUID: (\S+))?/gm)) {
    if (first) id = Number(first);
    if (uuid && id >= 0) ids.set(uuid, id);
  }
  return ids;
}

function warningsOf({ warnings }: JsonObject): DcgmFinding['warnings'] {
  return (Array.isArray(warnings) ? warnings : warnings ? [warnings] : []).map((entry) => {
    const { warning, warnings: misspelt, error_id: errorId } = asObject(entry);
    return { message: asText(entry) ?? asText(warning ?? misspelt) ?? '', errorId: readNumber(errorId) };
  });
}

function gpusOf(result: JsonObject): (number | undefined)[] {
  if (result.entity_group !== undefined && result.entity_group !== 'GPU') return [undefined];
  return (
    asText(result.entity_id ?? result.gpu_id ?? result.gpu_ids)
      ?.match(/\d+/g)
      ?.map(Number) ?? [undefined]
  );
}

function readTest(entry: JsonObject, output: OutputBuilder): DcgmFinding[] {
  const test = dcgmTestName(asText(entry.name) ?? 'unnamed');
  const read = (result: JsonObject): DcgmFinding[] => {
    const status = dcgmStatus(asText(result.status));
    if (!status) output.incomplete(`${test} has a result without a known status`);
    return status ? gpusOf(result).map((gpu) => ({ test, gpu, status, warnings: warningsOf(result) })) : [];
  };
  const findings = asArray(entry.results).map(asObject).flatMap(read);
  const summary = entry.test_summary === undefined ? [] : read(asObject(entry.test_summary));
  // A test can fail as a whole while every GPU passes.
  const all = [...findings, ...summary.filter(({ status }) => !findings.some((finding) => finding.status === status))];
  if (all.length === 0) output.incomplete(`${test} has no result`);
  const failures = [...findings, ...summary].filter(({ status }) => status === 'fail');
  return withTestReasons(
    all,
    failures.flatMap(({ warnings }) => warnings),
  );
}

function readJson(text: string, output: OutputBuilder): DcgmFinding[] {
  const { documents, broken } = findJson(text);
  if (broken) output.incomplete('the JSON is cut short or damaged');
  const runs = documents.map(asObject).flatMap((document) => [document, ...asArray(document.iterations).map(asObject)]);
  return runs.flatMap((run) => {
    const root = asObject(run['DCGM Diagnostic'] ?? run['DCGM GPU Diagnostic']);
    output.toolVersion ??= asText(asObject(run.metadata).version ?? run.version ?? root.version);
    const error = asText(root.runtime_error ?? (run['Overall Result'] === 'Fail' ? run.Warning : undefined));
    if (error !== undefined) output.incomplete(error);
    const tests = asArray(root.test_categories).flatMap((category) => asArray(asObject(category).tests));
    return tests.flatMap((test) => readTest(asObject(test), output));
  });
}

function readTable(text: string, output: OutputBuilder): DcgmFinding[] {
  const { findings, version, isWhole } = readDcgmTable(text);
  output.toolVersion = version;
  for (const [line] of JSON_ROOT.test(text) ? [] : text.matchAll(/^Error: .*/gm)) output.incomplete(line);
  if (findings.length > 0 && !isWhole) output.incomplete('the table is cut short or damaged');
  return findings;
}

export function describeDcgmFinding({ test, gpu, status, warnings }: DcgmFinding): string {
  const outcome = { pass: 'passed', fail: 'failed', warn: 'warned', skip: 'was skipped' }[status];
  const reason = warnings[0] ? `: ${warnings[0].message.slice(0, 300)}` : '';
  return `${test} ${outcome}${gpu === undefined ? '' : ` on GPU ${gpu}`}${reason}`;
}

export const dcgmDiagFormat: ToolFormat<DcgmDiagOutput> = {
  name: 'dcgm-diag',
  start: /^(?:Successfully ran diagnostic| ?\| Diagnostic +\| Result|\{$)/,
  detect: (text) => JSON_ROOT.test(text) || TABLE_ROW.test(text),
  parse(text) {
    const output = new OutputBuilder();
    const findings = [...readTable(text, output), ...(JSON_ROOT.test(text) ? readJson(text, output) : [])];
    const testsWith = (status: DcgmFinding['status']): string[] =>
      unique(findings.filter((finding) => finding.status === status).map(({ test }) => test));
    const failures = findings.filter(({ status }) => status === 'fail');
    const testsFailedOnGpus = new Set(failures.filter(({ gpu }) => gpu !== undefined).map(({ test }) => test));
    // DCGM 4's table heads each test with a summary row, which repeats what its GPUs say.
    for (const failure of failures.filter(({ test, gpu }) => gpu !== undefined || !testsFailedOnGpus.has(test))) {
      if (isSetupFailure(failure)) output.incomplete(`set-up, not hardware: ${describeDcgmFinding(failure)}`);
      else output.fault(describeDcgmFinding(failure));
    }
    for (const finding of findings) if (finding.status === 'warn') output.remark(describeDcgmFinding(finding));
    for (const test of testsWith('skip')) output.remark(`${test} was skipped`);
    if (findings.length > 0) {
      output.measure('dcgm_failed_tests', testsWith('fail').length);
      output.measure('dcgm_skipped_tests', testsWith('skip').length);
    }
    if (findings.every(({ status }) => status === 'skip')) output.incomplete('no test ran');
    return { ...output.build(), findings };
  },
};
