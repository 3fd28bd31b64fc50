import type { Command } from '../../../agent/host/processes.js';
import { sum } from '../../../shared/collections.js';
import type { MetricName } from '../../../shared/model/metrics.js';
import { asArray, asObject, asText, findJson } from '../../../shared/parsing/find-json.js';
import { readNumber, readPciAddress, readQuantity } from '../../../shared/parsing/read-value.js';
import { OutputBuilder, type ParsedOutput, type ToolFormat } from '../../../shared/parsing/tool-format.js';
import { showsGpuFault } from './cuda-errors.js';

/** `device_local_copy` counts each byte once, though memory both reads and writes it. */
const testcases = {
  host_to_device_memcpy_ce: { metric: 'pcie_host_to_device_bytes_per_second', factor: 1e9, pairs: false },
  device_to_host_memcpy_ce: { metric: 'pcie_device_to_host_bytes_per_second', factor: 1e9, pairs: false },
  device_to_device_memcpy_write_ce: { metric: 'nvlink_write_bytes_per_second', factor: 1e9, pairs: true },
  device_to_device_memcpy_read_ce: { metric: 'nvlink_read_bytes_per_second', factor: 1e9, pairs: true },
  multinode_device_to_device_memcpy_write_ce: {
    metric: 'nvlink_domain_write_bytes_per_second',
    factor: 1e9,
    pairs: true,
  },
  device_local_copy: { metric: 'hbm_bandwidth_bytes_per_second', factor: 2e9, pairs: false },
} satisfies Record<string, { metric: MetricName; factor: number; pairs: boolean }>;

export type NvbandwidthTestcase = keyof typeof testcases;

export interface NvbandwidthOutput extends ParsedOutput {
  /** By the tool's device number, where its version prints them. */
  pciAddresses: Map<number, string>;
  /** By rank, in a run over several nodes. */
  ranks: Map<number, { host: string; pciAddress: string }>;
  /** Copied data came back wrong, or CUDA reported an uncorrectable error. */
  corrupted: boolean;
  /** CUDA reported a fault of the device. */
  crashed: boolean;
}

/** A test runs as often as it is named, which saves starting CUDA for each repeat. */
export function nvbandwidthCommand(
  testcase: NvbandwidthTestcase,
  repeats: number,
  env: Record<string, string>,
  pinsCpus = true,
): Command {
  // In MiB, as in the published runs that the floors rest on. Before version 0.7 the default was 64.
  const size = testcase === 'device_local_copy' ? '2048' : '512';
  const args = ['--json', '-b', size, ...(pinsCpus ? [] : ['-d']), '-t', ...Array<string>(repeats).fill(testcase)];
  return { program: 'nvbandwidth', args, env };
}

export const MULTINODE_WRITE: NvbandwidthTestcase = 'multinode_device_to_device_memcpy_write_ce';

/** For one rank a GPU. It prints text, since the JSON of version 0.8 does not say where each rank ran. */
export const NVBANDWIDTH_MULTINODE: Command = {
  program: 'nvbandwidth',
  args: ['-b', '512', '-d', '-t', MULTINODE_WRITE],
};

/** Reads the version from the heading of `nvbandwidth --list`. */
export function nvbandwidthVersion(text: string): [major: number, minor: number] | undefined {
  const [, major, minor] = /^nvbandwidth Version: v?(\d+)\.(\d+)/m.exec(text) ?? [];
  return major === undefined ? undefined : [Number(major), Number(minor)];
}

/** nvbandwidth exits with this error if it may not use the CPUs near a GPU, as under a container's cpuset. */
export const AFFINITY_REFUSED = /NVML_ERROR: .{0,300}setOptimalCpuAffinity/;

const CORRUPTION =
  /Invalid value when checking the pattern|h_errorFlag == 0|(?:CUDA_ERROR_|cudaError)\w{3,8}UNCORRECTABLE/i;
const ERROR_LINE =
  /^.*?(?:\] .{0,200}in expression|ASSERT in expression|^ERROR: |^Error: |error while loading shared).*/;

/** Returns whether the matrix is complete. Each row is a source GPU, whichever way the printed arrow points. */
function readMatrix(output: OutputBuilder, name: string, rows: string[][], total: number | undefined): boolean {
  if (!Object.hasOwn(testcases, name)) return rows.length > 0 && total !== undefined;
  const { metric, factor, pairs } = testcases[name as NvbandwidthTestcase];
  const cells = rows.flat();
  const values = cells.flatMap((cell) => readNumber(cell) ?? []);
  // Comparing with the sum that the tool prints reveals a lost row or a damaged digit.
  const addsUp = total !== undefined && Math.abs(sum(values) - total) <= 0.006 * (cells.length + 1) + total * 1e-5;
  for (const [row, columns] of rows.entries()) {
    for (const [column, cell] of columns.entries()) {
      const labels: Record<string, string> = pairs ? { source: `${row}`, target: `${column}` } : { gpu: `${column}` };
      output.measure(metric, readQuantity(cell, { '': factor }), labels);
      if (pairs && row !== column && cell === 'N/A') output.remark(`GPU ${row} has no peer access to GPU ${column}`);
    }
  }
  return addsUp && values.length > 0;
}

function readJson(text: string, output: OutputBuilder): number {
  const { documents, broken } = findJson(text);
  if (broken) output.incomplete('the JSON is cut short or damaged');
  let measured = 0;
  for (const run of documents.map((document) => asObject(asObject(document).nvbandwidth))) {
    output.toolVersion ??= asText(run.version ?? run.git_version);
    if (run.error !== undefined) output.incomplete(asText(run.error) ?? 'the tool reports an error');
    for (const testcase of asArray(run.testcases).map(asObject)) {
      const [name = '', status] = [asText(testcase.name), asText(testcase.status)];
      const rows = asArray(testcase.bandwidth_matrix).map((row) => asArray(row).map((cell) => asText(cell) ?? ''));
      if (status === 'Waived') output.remark(`${name} was waived`);
      else if (status !== 'Passed') output.incomplete(`${name} ended as "${status}"`);
      else if (readMatrix(output, name, rows, readNumber(testcase.sum))) measured++;
      else output.incomplete(`the matrix of ${name} is not whole`);
    }
  }
  return measured;
}

function readText(text: string, output: OutputBuilder): number {
  output.toolVersion = /^nvbandwidth Version: (\S+)/m.exec(text)?.[1];
  let measured = 0;
  const [before = '', ...sections] = text.split(/^ ?Running (?=\w+\.[ \t]*$)/m);
  // A matrix that is pasted without the line that names its test is still named by its sum.
  const excerpts = before.split(/(?<=^SUM \w{1,80} \S{1,30})$/m).flatMap((part) => {
    const name = /^SUM (\w+) /m.exec(part)?.[1];
    return name ? `${name}.\n${part}` : [];
  });
  for (const section of [...excerpts, ...sections]) {
    const name = section.slice(0, section.indexOf('.'));
    const lines = section.split('\n').map((line) => line.trim().split(/\s+/));
    const end = lines.findIndex(([first]) => first === 'SUM');
    const isCell = (word: string): boolean => /^(?:\d+\.\d\d|N\/A)$/.test(word);
    const rows = lines
      .slice(0, end < 0 ? undefined : end)
      .filter(([first = '', ...cells]) => /^\d+$/.test(first) && cells.length > 0 && cells.every(isCell))
      .map((words) => words.slice(1));
    if (readMatrix(output, name, rows, readNumber(lines[end]?.[2]))) measured++;
    else if (rows.length === 0 && /^Waiv/m.test(section)) output.remark(`${name} was waived`);
    else output.incomplete(`${name} did not finish`);
  }
  if (/^Running(?! \w+\.[ \t]*$) ?\w*$/.test(text.slice(text.lastIndexOf('\n') + 1)))
    output.incomplete('the output is cut short');
  return measured;
}

export const nvbandwidthFormat: ToolFormat<NvbandwidthOutput> = {
  name: 'nvbandwidth',
  start: /^(?:nvbandwidth Version: |\{$)/,
  detect: (text) =>
    /^nvbandwidth Version: |"nvbandwidth" ?:|^memcpy (?:CE|SM|local) .{0,60}\(GB\/s\)|Invalid value when checking the pattern|h_errorFlag == 0/m.test(
      text,
    ),
  parse(text) {
    const output = new OutputBuilder();
    const isJson = /"nvbandwidth" ?:/.test(text);
    const corrupted = CORRUPTION.test(text);
    const crashed = !corrupted && showsGpuFault(text);
    if (corrupted) output.fault('copied data came back wrong, or met an uncorrectable error');
    if (crashed) output.fault('a GPU faulted during a copy');
    const measured = readText(text, output) + (isJson ? readJson(text, output) : 0);
    for (const line of isJson ? [] : text.split('\n')) {
      if (ERROR_LINE.test(line.slice(0, 500))) output.incomplete(line);
    }
    if (measured === 0) output.incomplete('no test ran to its end');
    const devices = [...text.matchAll(/(?:^Device |")(\d{1,3}): ([^\n"(]{1,100})\(([0-9a-f:]{10,14})\)/gim)];
    const pciAddresses = new Map(devices.map(([, index, , at]) => [Number(index), readPciAddress(at) ?? '']));
    // nvbandwidth numbers GPUs as CUDA does, which may differ from the driver's indexes, so no index is recorded.
    for (const [, , model, at] of devices) output.knowGpu({ model: model?.trim(), pciAddress: readPciAddress(at) });
    const processes = text.matchAll(
      /^Process {1,4}(\d{1,4}) \((\S{1,253})\): device \d+: [^\n(]{1,100}\(([0-9a-f:]{10,14})\)/gim,
    );
    const ranks = new Map(
      [...processes].map(([, rank, host = '', at]) => [Number(rank), { host, pciAddress: readPciAddress(at) ?? '' }]),
    );
    return { ...output.build(), pciAddresses, ranks, corrupted, crashed };
  },
};
