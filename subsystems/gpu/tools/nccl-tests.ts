import type { Command } from '../../../agent/host/processes.js';
import { formatCount } from '../../../shared/format.js';
import type { GpuInfo } from '../../../shared/model/inventory.js';
import { readNumber, readQuantity } from '../../../shared/parsing/read-value.js';
import { OutputBuilder, type ParsedOutput, readLines, type ToolFormat } from '../../../shared/parsing/tool-format.js';
import { MIB } from '../../../shared/units.js';

export const ncclPrograms = { 'all-reduce': 'all_reduce_perf', 'all-to-all': 'alltoall_perf' } as const;

type Collective = keyof typeof ncclPrograms;

export const INSTALL_NCCL_TESTS =
  'Build nccl-tests (github.com/NVIDIA/nccl-tests) with MPI=1, and put its programs on PATH.';

export interface NcclOptions {
  bytes: number;
  gpusPerProcess: number;
  repeats: number;
  env: Record<string, string>;
}

const MIN_SWEPT_BYTES = 2048;
/** NCCL reaches its full rate only at about this size. */
export const FULL_RATE_BYTES = 8192 * MIB;

/** nccl-tests holds three buffers of this size, and keeps some memory back. */
export function messageBytes(gpus: GpuInfo[]): number {
  const memoryBytes = Math.min(...gpus.map((gpu) => gpu.memoryBytes ?? 16_384 * MIB));
  return Math.min(FULL_RATE_BYTES, 2 ** Math.floor(Math.log2(memoryBytes / 4.5)));
}

/** Makes NCCL print its channels, which show whether it has NVLink SHARP. */
export const NCCL_LOG_SET_UP = { NCCL_DEBUG: 'INFO', NCCL_DEBUG_SUBSYS: 'INIT' };

/** `undefined` where the log does not say. A version that predates NVLS lists no such channels. */
export function hasNvls(text: string): boolean | undefined {
  const channels = /NCCL INFO \d+ coll channels,.{0,80}? p2p channels/.exec(text)?.[0];
  return channels === undefined ? undefined : / [1-9]\d* nvls /.test(channels);
}

/**
 * Prints one row for each repeat. A step of one byte repeats the size on every version, while only later ones have -N.
 */
export function ncclCommand(operation: Collective, options: NcclOptions): Command {
  return commandFor(operation, ['-b', options.bytes, '-e', options.bytes + options.repeats - 1, '-i', 1], options);
}

/** Prints one row for each size, each four times the last. */
export function ncclSweepCommand(operation: Collective, options: Omit<NcclOptions, 'repeats'>): Command {
  return commandFor(operation, ['-b', MIN_SWEPT_BYTES, '-e', options.bytes, '-f', 4], options);
}

function commandFor(
  operation: Collective,
  sizes: (string | number)[],
  { gpusPerProcess, env }: Pick<NcclOptions, 'gpusPerProcess' | 'env'>,
): Command {
  const args = [...sizes, '-g', gpusPerProcess, '-w', 2, '-n', 10, '-c', 1].map(String);
  return { program: ncclPrograms[operation], args, env };
}

export interface NcclOutput extends ParsedOutput {
  /** Wrong elements, or failed comparisons where the version does not count elements. Absent with validation off. */
  wrongValues?: number;
}

interface Run {
  operation?: string;
  ranks: Set<string>;
  columns: string[];
  rows: number;
  moved: boolean;
  verdict?: string;
  ended: boolean;
  /** The run was pasted without its banner, so its ranks are not known. */
  isExcerpt: boolean;
}

const START = /^#\s*nThread \d+ nGpus \d+/;
const HEADING = /^#?\s*size\s+count\s+type\s/;
/** A row of the usual table. It identifies a table that was pasted without its heading. */
const BARE_ROW =
  /^ {0,20}\d{1,15} +\d{1,15} +[a-z]\w{1,10} +(?:sum|prod|min|max|avg|none) +-?\d{1,6}(?:(?: +\d[\d.e+]{0,12}){3} +(?:\d[\d.e+]{0,12}|N\/A)){2} *$/m;
const USUAL_COLUMNS = 'size count type redop root time algbw busbw #wrong time algbw busbw #wrong'.split(' ');
const ROW = /^\s*\d+\s+\d+\s+[a-z]\w*(?:\s|$)/;
const LIBRARY_LINE = /\S{0,255}:\d{1,10}:\d{1,10} \[-?\d{1,4}\] /;
const FAILURE = /^(?:\S{1,255}: )?Test (?:NCCL failure|CUDA failure|timeout)/;
const SET_UP_FAILURE =
  /out of memory|invalid usage|invalid argument|invalid device|no CUDA-capable|driver version|busy/;
const LAUNCH_FAILURE =
  /^\s*\.\. \S+ pid \d+: Test failure|^(?:srun|slurmstepd): error: .*(?:task|CANCELLED)|^Invalid number of GPUs|error while loading shared|(?:mpirun|prterun|mpiexec) (?:detected|noticed|was unable)/;

class NcclReader {
  private readonly output = new OutputBuilder();
  private wrongValues?: number;
  private announced?: string;
  private run?: Run;
  private begunRow = '';

  /** NCCL's own log can land inside a row, whose rest then follows on a later line. */
  read(line: string): void {
    const logAt = line.includes(' NCCL ') ? line.slice(0, 600).search(LIBRARY_LINE) : -1;
    if (logAt < 0 && this.begunRow && /^\s+[\d.]/.test(line) && !ROW.test(line)) {
      this.readWhole(this.begunRow + line);
      this.begunRow = '';
    } else if (logAt < 0) this.readWhole(line);
    else if (line.slice(0, logAt).trim() !== '') {
      // The last cell runs into the host name.
      this.begunRow += line.slice(0, logAt) + (/^(?:N\/A|-?\d+(?:e[+-]\d\d)?)/.exec(line.slice(logAt))?.[0] ?? '?');
    }
  }

  private readWhole(line: string): void {
    if (HEADING.test(line) && (!this.run || this.run.columns.length > 0)) this.begin(true);
    else if ((!this.run || this.run.ended) && BARE_ROW.test(line)) this.begin(true, USUAL_COLUMNS);
    const [, version] = /^#\s*nccl-tests version (\S+)/.exec(line) ?? [];
    const [, program] = /^#\s*Collective test starting: (\S+)/.exec(line) ?? [];
    if (version) this.output.toolVersion = version;
    if (version || program) this.announced = program?.replace(/_perf\w*$/, '') ?? '';
    else if (START.test(line)) this.begin();
    else if (FAILURE.test(line)) this.readFailure(line);
    else if (LAUNCH_FAILURE.test(line)) this.output.incomplete(line);
    else if (this.run && HEADING.test(line)) this.run.columns = line.replace(/^#/, '').trim().split(/\s+/);
    else if (line.startsWith('#')) this.readComment(line, this.run);
    else if (ROW.test(line)) this.readRow(line, this.run);
  }

  finish(): NcclOutput {
    if (this.begunRow) this.readWhole(this.begunRow);
    this.endRun();
    if (!this.run) this.output.incomplete('the output does not hold the start of an nccl-tests run');
    else if (this.announced !== undefined) this.output.incomplete('the last run was cut short before it began');
    return { ...this.output.build(), wrongValues: this.wrongValues };
  }

  private begin(isExcerpt = false, columns: string[] = []): void {
    this.endRun();
    this.run = { operation: this.announced, ranks: new Set(), columns, rows: 0, moved: false, ended: false, isExcerpt };
    this.announced = undefined;
  }

  private endRun(): void {
    const { run, output } = this;
    if (!run) return;
    const name = run.operation || 'a run';
    if (run.ranks.size > 0) output.measure('nccl_ranks', run.ranks.size, run.operation ? { operation: name } : {});
    if (!run.verdict || !run.ended) output.incomplete(`${name} was cut short after ${formatCount(run.rows, 'row')}`);
    else if (run.ranks.size === 1)
      output.incomplete(`${name} had one rank and measured nothing: was it built with MPI=1?`);
    else if (!run.moved) output.incomplete(`${name} moved no data`);
  }

  private readFailure(line: string): void {
    // A failure after the table has begun is a fault. So is one pasted without its run, unless it names a set-up problem.
    if ((!this.run || this.run.columns.length > 0) && !SET_UP_FAILURE.test(line)) this.output.fault(line);
    else this.output.incomplete(line);
  }

  private readComment(line: string, run: Run | undefined): void {
    const [, rank] = /^#\s*Rank\s+(\d+)\s/.exec(line) ?? [];
    const [, failures, verdict] = /^#\s*Out of bounds values\s*:\s*(\d+) (OK|FAILED)/.exec(line) ?? [];
    if (verdict === 'FAILED' || Number(failures) > 0) {
      this.wrongValues = Math.max(this.wrongValues ?? 0, Number(failures), 1);
      this.output.fault(`${run?.operation || 'a run'} gave wrong values in ${formatCount(Number(failures), 'check')}`);
    }
    if (!run) return;
    if (rank) run.ranks.add(rank);
    else if (verdict) run.verdict = verdict;
    else if (/^#\s*Avg bus bandwidth\s*:\s*\S/.test(line)) {
      run.ended = true;
      if (line.includes('FAILED')) this.output.fault('the average bus bandwidth is under NCCL_TESTS_MIN_BW');
    }
  }

  private readRow(line: string, run: Run | undefined): void {
    if (!run?.columns.length || run.ended) return;
    const cells = line.trim().split(/\s+/);
    // Some versions leave the cell of the reduction or the root blank.
    const firstTime = cells.findIndex((cell, index) => index > 2 && /^\d+\.\d|^\d+e\+/.test(cell));
    const blanks = cells.length < run.columns.length && firstTime > 0 ? run.columns.indexOf('time') - firstTime : 0;
    const cellsOf = (...names: string[]): (string | undefined)[] =>
      [...run.columns.entries()]
        .filter(([, column]) => names.includes(column))
        .map(([index]) => cells[index - Math.max(0, blanks)]);
    const rates = cellsOf('busbw').map((cell) => readQuantity(cell, { '': 1e9 }));
    const checks = cellsOf('#wrong', 'error');
    if (rates.includes(undefined) || checks.includes(undefined)) {
      this.output.incomplete(`a row is cut short or damaged: ${line.trim()}`);
      return;
    }
    run.rows++;
    const labels = { ...(run.operation && { operation: run.operation }), bytes: cells[0] ?? '' };
    for (const [index, rate] of rates.entries()) {
      run.moved ||= run.isExcerpt ? Number(rate) > 0 : Number(cells[0]) > 0 && run.ranks.size > 1;
      this.output.measure('nccl_bus_bytes_per_second', rate, {
        ...labels,
        placement: index ? 'in-place' : 'out-of-place',
      });
    }
    for (const cell of checks) {
      const value = readNumber(cell);
      if (value === undefined) continue;
      // The old `error` column is a rounding deviation, which the footer judges.
      const wrong = run.columns.includes('#wrong') ? value : 0;
      this.wrongValues = (this.wrongValues ?? 0) + wrong;
      if (wrong > 0) this.output.fault(`${formatCount(wrong, 'wrong value')} at ${cells[0]} bytes`);
    }
  }
}

export const ncclTestsFormat: ToolFormat<NcclOutput> = {
  name: 'nccl-tests',
  start: /^# ?(?:nThread (?=\d+ nGpus \d)|nccl-tests version |Collective test starting:)/,
  detect: (text) =>
    /^# ?(?:nThread \d+ nGpus \d+|nccl-tests version |Out of bounds values *:)|^#?[ \t]{0,40}size +count +type .{0,80}busbw|^(?:\S{1,255}: )?Test (?:NCCL|CUDA) failure/m.test(
      text,
    ) || BARE_ROW.test(text),
  parse: (text) => readLines(new NcclReader(), text),
  reader: () => new NcclReader(),
};
