import { median } from '../shared/analysis/statistics.js';
import type { Derivation } from '../shared/api/dashboard-views.js';
import { metrics } from '../shared/catalogue.js';
import { groupBy, sum } from '../shared/collections.js';
import { formatNumber, formatValue } from '../shared/format.js';
import type { Measurement } from '../shared/model/measurement.js';
import type { Unit } from '../shared/model/metrics.js';
import type { OutputRef } from '../shared/model/result.js';
import { BYTES_PER_GIGABIT } from '../shared/units.js';
import { iperf3Format } from './ethernet/tools/iperf3.js';
import { intervalRates, progressOf } from './storage/fio-progress.js';
import { fioFormat } from './storage/tools/fio.js';

export type Output = OutputRef & { text: string };

/** A number where a tool printed it. */
type Printed = Derivation['marks'][number] & { value: number };

/** One way in which a value may have been computed from the outputs. It is accepted only if it reproduces the value. */
interface Candidate {
  value: number;
  from: Printed[];
  sentence: string;
}

type Tracer = (measurement: Measurement, outputs: Output[]) => Candidate[];

const MAX_MARKS = 2000;
/** A number with fewer digits could match any output by chance. */
const MIN_DIGITS = 4;

/** The pattern ends with the number, which is its first group. */
function printedIn({ sha256, text }: Output, pattern: RegExp, offset = 0): Printed[] {
  return [...text.matchAll(pattern)].map(({ 0: whole, 1: number = '', index }) => {
    const end = offset + index + whole.length;
    return { sha256, start: end - number.length, end, value: Number(number) };
  });
}

function isSame(left: number, right: number): boolean {
  return Math.abs(left - right) <= Math.abs(right) * 1e-9;
}

function medianOf(from: Printed[], factor: number, what: string, then = ''): Candidate {
  const middle = median(from.map(({ value }) => value));
  const how = from.length > 1 ? `The median of ${from.length} readings of ${what}` : `One reading of ${what}`;
  return { value: middle * factor, from, sentence: `${how}: ${Number(middle.toPrecision(10))}${then}.` };
}

const nvbandwidth: Tracer = ({ metric, subject }, outputs) =>
  outputs.flatMap((output) => {
    const matrices = [...output.text.matchAll(/"bandwidth_matrix"\s*:[^:}]*/g)].map(({ 0: text, index }) =>
      printedIn({ ...output, text }, /"([\d.]+|N\/A)(?=")/g, index),
    );
    const isLocal = metric === 'hbm_bandwidth_bytes_per_second';
    const then = isLocal ? ', doubled, since a copy both reads and writes each byte' : '';
    const cells = (matrices[0] ?? []).map((_, cell) =>
      medianOf(
        matrices.flatMap((matrix) => matrix[cell] ?? []),
        isLocal ? 2e9 : 1e9,
        "nvbandwidth's GB/s",
        then,
      ),
    );
    // Two GPUs may read the same, so the subject's own cell is tried first.
    const [row = 0, column] = (subject.slot ?? '').split('>').map(Number);
    const own = cells[column === undefined ? row : row * Math.sqrt(cells.length) + column];
    return own ? [own, ...cells] : cells;
  });

const ncclTests: Tracer = ({ repeats, labels }, outputs) =>
  outputs.flatMap((output) => {
    const size = repeats ? '\\d+' : String(Number(labels?.bytes));
    const row = new RegExp(`^ *${size} +\\d+ +[a-z]\\w* +[a-z]+ +-?\\d+ +\\S+ +\\S+ +([\\d.]+)`, 'gm');
    return medianOf(printedIn(output, row), 1e9, "nccl-tests' out-of-place busbw, in GB/s");
  });

const perftest: Tracer = ({ subject, labels }, outputs) => {
  const own = outputs.filter(
    ({ name }) => name.includes(` -d ${subject.label} `) && name.includes(`_${labels?.operation}_bw`),
  );
  // A client's command ends with the server's address. Both ends print each result.
  return [...groupBy(own, ({ name }) => / [^ -]*[.:]\S*$/.test(name)).values()].map((runs) =>
    medianOf(
      runs.flatMap((run) => printedIn(run, /^ *\d+ +\d+ +[\d.]+ +([\d.]+)/gm)),
      BYTES_PER_GIGABIT,
      "perftest's BW average, in Gb/s",
    ),
  );
};

const FIO_LATENCIES: Record<string, [field: string, meaning: string]> = {
  storage_latency_p99_seconds: ['99.000000', '99th percentile'],
  storage_latency_seconds: ['mean', 'mean'],
  storage_stall_seconds: ['max', 'longest'],
};

function fioRates({ metric }: Measurement, output: Output): Candidate[] {
  const parsed = fioFormat.parse(output.text);
  const progress = progressOf(parsed, parsed.reports[0]?.jobs[0]?.name ?? '');
  const rates = intervalRates(progress, Number(/--status-interval=(\d+)ms/.exec(output.name)?.[1]));
  const { bytesPerSecond = 0 } = progress.at(-1)?.totals ?? {};
  const [, size = '1', prefix = ''] = /--bs=(\d+)([kM])/.exec(output.name) ?? [];
  const perOperation =
    metric === 'storage_operations_per_second' ? Number(size) * (prefix === 'M' ? 2 ** 20 : 1024) : 1;
  const then = perOperation > 1 ? `, divided by the ${formatValue(perOperation, 'bytes')} of a request` : '';
  const field = (name: string): Printed[] =>
    printedIn(output, new RegExp(`"${name}" ?: ?(\\d+)`, 'g')).filter(({ value }) => value > 0);
  const between = `The median of ${rates.length} rates, each the rise in fio's io_bytes from one report to the next, over the time between them${then}. The time before the first report is left out.`;
  return [
    { value: median(rates) / perOperation, from: field('io_bytes'), sentence: between },
    {
      value: bytesPerSecond / perOperation,
      from: field('bw_bytes').slice(-1),
      sentence: `fio's bw_bytes over the whole run${then}.`,
    },
  ];
}

const fio: Tracer = (measurement, outputs) =>
  outputs.flatMap((output) => {
    const [field, meaning] = FIO_LATENCIES[measurement.metric] ?? [];
    if (!field) return fioRates(measurement, output);
    const sentence = `The ${meaning} time of a request, in nanoseconds, from fio's last report.`;
    return printedIn(output, new RegExp(`"${field}" ?: ?([\\d.]+)`, 'g'))
      .reverse()
      .map((one) => ({ value: one.value / 1e9, from: [one], sentence }));
  });

const iperf3: Tracer = (_, outputs) => {
  const clients = outputs.filter(({ name }) => name.includes(' -c '));
  const parsed = clients.map(({ text }) => iperf3Format.parse(text));
  const length = Math.min(...parsed.map((one) => one.intervalBytesPerSecond.length));
  if (clients.length === 0) return [];
  const seconds = parsed.map((one) => one.intervalBytesPerSecond.slice(0, length));
  const bitsIn = (name: string): Printed[][] =>
    clients.map((one) => printedIn(one, new RegExp(`"${name}":\\s*\\{[^}]*?"bits_per_second":\\s*([\\d.e+]+)`, 'g')));
  const added = clients.length > 1 ? `, added up over ${clients.length} processes` : '';
  const totals = bitsIn('sum_received').flat();
  return [
    {
      value: median(Array.from({ length }, (_, second) => sum(seconds.map((own) => own[second] ?? 0)))),
      from: bitsIn('sum').flatMap((all, place) =>
        all.filter(({ value }) => seconds[place]?.some((rate) => isSame(value / 8, rate))),
      ),
      sentence: `The median of ${length} seconds of iperf3's bits_per_second at the receiving end${added}. The first second is left out.`,
    },
    {
      value: sum(totals.map(({ value }) => value)) / 8,
      from: totals,
      sentence: `iperf3's bits_per_second received over the whole run${added}.`,
    },
  ];
};

const PRINTED_UNITS: Partial<Record<Unit, [factor: number, name: string][]>> = {
  bytes_per_second: [
    [1e9, 'GB/s'],
    [2 ** 30, 'GiB/s'],
  ],
  flops: [[1e9, 'GFLOPS']],
  seconds: [
    [1e-3, 'milliseconds'],
    [1e-6, 'microseconds'],
  ],
};

function describeRepeats({ repeats, conditions: { tool } }: Measurement): string | undefined {
  return repeats && repeats.count > 1
    ? `The median of ${formatNumber(repeats.count)} readings${tool ? ` by ${tool}` : ''}`
    : undefined;
}

/** For any other tool: the value itself, in one of the units that tools print. */
const verbatim: Tracer = (measurement, outputs) => {
  const { metric, subject, value } = measurement;
  const units = [[1, ''] as const, ...(PRINTED_UNITS[metrics[metric].unit] ?? [])];
  const isNamed = ({ name }: Output): number => Number(name.split(' ').includes(subject.label));
  return outputs
    .toSorted((left, right) => isNamed(right) - isNamed(left))
    .flatMap((output) => {
      const numbers = printedIn(output, /(?<![\w.-])(-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)/g).filter(
        (one) => output.text.slice(one.start, one.end).replace(/^[-0.]+|\./g, '').length >= MIN_DIGITS,
      );
      return units.flatMap(([factor, name]) => {
        const from = numbers.filter((one) => isSame(one.value * factor, value));
        const repeats = describeRepeats(measurement);
        const sentence = `${repeats ? `${repeats}. ` : ''}The output holds this number${name && ` in ${name}`}, where it is marked.`;
        return from.length > 0 ? { value, from, sentence } : [];
      });
    });
};

const TRACERS = new Map(Object.entries({ nvbandwidth, 'nccl-tests': ncclTests, perftest, fio, iperf3 }));

/** Recomputes a value from one node's raw outputs. Returns nothing unless they give exactly that value. */
export function traceValue(measurement: Measurement, outputs: Output[]): Derivation | undefined {
  const trace = TRACERS.get(measurement.conditions.tool ?? '');
  const isIt = ({ value, from }: Candidate): boolean => from.length > 0 && isSame(value, measurement.value);
  const found = trace?.(measurement, outputs).find(isIt) ?? verbatim(measurement, outputs).find(isIt);
  return (
    found && { sentence: found.sentence, marks: found.from.slice(0, MAX_MARKS).map(({ value: _, ...mark }) => mark) }
  );
}

/** The explanation for a value that cannot be traced to any output. */
export function untraced(measurement: Measurement): Derivation {
  const how =
    describeRepeats(measurement) ?? "From the driver, the kernel or telemetry, or worked out from a tool's numbers";
  return { sentence: `${how}. No number of any output is marked for it.`, marks: [] };
}
