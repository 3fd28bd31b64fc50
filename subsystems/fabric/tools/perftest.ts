import type { Command } from '../../../agent/host/processes.js';
import type { Labels } from '../../../shared/model/measurement.js';
import { readNumber, readQuantity } from '../../../shared/parsing/read-value.js';
import { OutputBuilder, type ParsedOutput, type ToolFormat } from '../../../shared/parsing/tool-format.js';
import { BYTES_PER_GIGABIT } from '../../../shared/units.js';

export const perftestPrograms = { write: 'ib_write_bw', read: 'ib_read_bw', latency: 'ib_write_lat' } as const;

export type PerftestKind = keyof typeof perftestPrograms;

export interface PerftestOptions {
  device: string;
  portNumber: number;
  tcpPort: number;
  seconds: number;
  /** For RoCE. */
  gidIndex?: number;
  /** For GPUDirect: the GPU whose memory is used. */
  gpu?: { uuid: string; dmabuf: boolean; dataDirect?: boolean };
  trafficClass?: number;
  serviceLevel?: number;
  /** The server's address is IPv6. */
  ipv6?: boolean;
  /** Absent for the server. */
  server?: string;
}

export const PERFTEST_MESSAGE_BYTES = 2 ** 20;
export const PERFTEST_QUEUE_PAIRS = 4;

export function perftestCommand(kind: PerftestKind, options: PerftestOptions): Command {
  const { device, portNumber, tcpPort, seconds, gidIndex, gpu, server } = options;
  const bandwidth = ['--report_gbits', '-s', PERFTEST_MESSAGE_BYTES, '-q', PERFTEST_QUEUE_PAIRS, '-D', seconds];
  const args = ['-d', device, '-i', portNumber, '-p', tcpPort, '-F'];
  args.push(...(kind === 'latency' ? ['-s', 2, '-n', 10_000] : bandwidth));
  if (gidIndex !== undefined) args.push('-x', gidIndex);
  if (gpu) args.push('--use_cuda=0');
  if (gpu?.dmabuf) args.push('--use_cuda_dmabuf');
  if (gpu?.dataDirect) args.push('--use_data_direct');
  if (options.trafficClass !== undefined) args.push(`--tclass=${options.trafficClass}`);
  if (options.serviceLevel !== undefined) args.push(`--sl=${options.serviceLevel}`);
  if (options.ipv6) args.push('--ipv6-addr');
  if (server) args.push(server);
  return { program: perftestPrograms[kind], args: args.map(String), env: gpu && { CUDA_VISIBLE_DEVICES: gpu.uuid } };
}

/** perftest's "MB" has always been 2^20 bytes. */
const RATE_UNITS: Record<string, number> = { 'Gb/sec': BYTES_PER_GIGABIT, 'MB/sec': 2 ** 20, 'MiB/sec': 2 ** 20 };

const BANNER = /^\s*(RDMA_Write|RDMA_Read|Send|Atomic)[\w ]{0,60} (?:BW|Latency) Test/;
const LINK_FAILURE =
  /Completion with error|Failed status|Failed to complete run_iter|Did not get Message for|Data validation.*fail/i;
const SET_UP_FAILURE =
  /Couldn't |Unable to |Failed to |failed to |Did not detect devices|No IB devices|IB device \S+ not found|Port number \d+ state is|ethernet_(?:read|write)_|Unexpected CM event|Unsupported memory type|Parser function exited|unrecognized option|command not found/;

interface Table {
  columns: string[];
  rateFactor?: number;
}

function readHeader(line: string): Table {
  const columns = line
    .trim()
    .replace(/(BW|%|MsgRate|tps) +(?=[a-zP])/g, '$1_')
    .split(/\s+/);
  const unit = /BW average\[([\w/]+)\]/.exec(line)?.[1];
  return {
    columns: columns.map((column) => column.replace(/\[.*/, '')),
    rateFactor: unit ? RATE_UNITS[unit] : undefined,
  };
}

function readRow(output: OutputBuilder, { columns, rateFactor }: Table, line: string, labels: Labels): void {
  const cells = line.trim().split(/\s+/);
  const cell = (name: string): string | undefined => cells[columns.indexOf(name)];
  const rowLabels = { ...labels, bytes: cells[0] ?? '' };
  const value = rateFactor
    ? readQuantity(cell('BW_average'), { '': rateFactor })
    : readQuantity(cell('t_typical') ?? cell('t_avg'), { '': 1e-6 });
  if (value === undefined || cells.length < columns.length)
    output.incomplete(`a row is cut short or damaged: ${line.trim()}`);
  else if (cell('#iterations') === '0') output.incomplete('no message completed within the run');
  else output.measure(rateFactor ? 'rdma_bandwidth_bytes_per_second' : 'rdma_latency_seconds', value, rowLabels);
}

/** The file of --out_json, which older versions write without quotes. */
function readReport(output: OutputBuilder, text: string): void {
  const field = (name: string): string | undefined => new RegExp(`\\b${name}"? ?: *"?([\\w.+-]+)`).exec(text)?.[1];
  const labels = { port: field('Device') ?? '', bytes: field('MsgSize') ?? '' };
  const average = readNumber(field('BW_average'));
  if (average === undefined) {
    output.measure('rdma_latency_seconds', readQuantity(field('t_typical') ?? field('t_avg'), { '': 1e-6 }), labels);
  } else {
    // It states no unit, but the message rate and size tell which one it is.
    const implied = Number(field('MsgRate')) * 1e6 * Number(labels.bytes);
    const rates = Object.values(RATE_UNITS).map((factor) => average * factor);
    output.measure(
      'rdma_bandwidth_bytes_per_second',
      rates.find((rate) => rate > implied / 3 && rate < implied * 3),
      labels,
    );
  }
  if (text.split('{').length !== text.split('}').length) output.incomplete('the report is cut short');
}

function parse(text: string): ParsedOutput {
  const output = new OutputBuilder();
  const labels: Labels = {};
  let table: Table | undefined;
  let state: 'closed' | 'started' | 'rows' = 'closed';
  for (const line of text.split('\n')) {
    const operation = BANNER.exec(line)?.[1];
    const device = /\bDevice {1,20}: (\S+)/.exec(line)?.[1];
    if (device) labels.port = device;
    if (operation) labels.operation = operation.replace('RDMA_', '').toLowerCase();
    if (operation && line.includes('Bidirectional')) labels.operation += '-bidirectional';
    if (operation || line.includes('Waiting for client')) state = 'started';
    else if (LINK_FAILURE.test(line)) output.fault(line);
    // perftest goes on after a warning.
    else if (/^\s*Warning:/i.test(line)) output.remark(line);
    else if (SET_UP_FAILURE.test(line)) output.incomplete(line);
    else if (/^\s*#bytes\s/.test(line)) {
      table = readHeader(line);
      state = 'started';
    } else if (table && /^\s*\d+\s+\d+(?:\s|$)/.test(line)) {
      readRow(output, table, line, labels);
      state = 'rows';
    } else if (state === 'rows' && /^\s*-{20}/.test(line)) state = 'closed';
  }
  if (!table && /\bresults"?: *\{/.test(text)) readReport(output, text);
  else if (state !== 'closed') output.incomplete('the run was cut short');
  if (output.measurements.length === 0) output.incomplete('the output holds no result');
  return output.build();
}

export const perftestFormat: ToolFormat = {
  name: 'perftest',
  start: new RegExp(`^(?:\\* Waiting for client|(?=${BANNER.source}))`),
  // A server and its client that write to one file each print the banner before they connect.
  continues: (before) => !/local address|#bytes/.test(before) && !SET_UP_FAILURE.test(before),
  detect: (text) =>
    /#bytes\s+#(?:iterations|sl) |(?:RDMA_Write|RDMA_Read|Send|Atomic)[\w ]{0,60}[ _](?:BW|Latency)[ _]Test|Completion with error at |Failed status \d+: wr_id|Failed to complete run_iter|Did not get Message for|Unable to init the socket connection/.test(
      text,
    ),
  parse,
};
