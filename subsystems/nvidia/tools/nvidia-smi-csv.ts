import { parse as parseCsv } from 'csv-parse/sync';
import { metrics } from '../../../shared/catalogue.js';
import type { Labels } from '../../../shared/model/measurement.js';
import type { MetricName } from '../../../shared/model/metrics.js';
import { readPciAddress, readQuantity } from '../../../shared/parsing/read-value.js';
import { OutputBuilder, type ToolFormat } from '../../../shared/parsing/tool-format.js';
import { MIB } from '../../../shared/units.js';
import { readNvidiaSmiMessages } from './nvidia-smi-messages.js';
import { asDecimal, type QueryField, queryFields } from './nvidia-smi-query.js';

const MAX_LINE_LENGTH = 16_384;
const MAX_GPUS = 16;
/** By the unit of the metric, nvidia-smi's own unit and its factor. With `nounits`, only the header has it. */
const UNITS: Record<string, [name: string, factor: number]> = {
  watts: ['W', 1],
  hertz: ['MHz', 1e6],
  ratio: ['%', 0.01],
  bytes: ['MiB', MIB],
  seconds: ['us', 1e-6],
};
const NAMING_COLUMNS = {
  time: ['timestamp'],
  host: ['host', 'hostname', 'node'],
  index: ['index'],
  uuid: ['uuid', 'gpu_uuid'],
  serial: ['serial', 'gpu_serial'],
  address: ['pci.bus_id', 'gpu_bus_id'],
  model: ['name', 'gpu_name'],
};

const fieldNames = queryFields.flatMap(({ names }) => names.map((name) => name.replaceAll('.', '\\.')));
/** A known field, as a whole cell among others of nvidia-smi's kind. A command line has `=` before its fields. */
const HEADER = new RegExp(
  String.raw`^(?:[\w .[\]%"]{0,80}[,;\t]){0,200}? ?"?(?:${fieldNames.join('|')})(?: \[[\w%]{1,4}\])?"? ?(?:[,;\t]|$)`,
  'im',
);

interface Layout {
  delimiter: string;
  width: number;
  places: Record<keyof typeof NAMING_COLUMNS, number>;
  /** The better of two fields with one metric comes first. */
  readings: (QueryField & { at: number; factors: Record<string, number> })[];
  /** The GPUs that have appeared, for a query without their indexes. */
  order: Map<string, number>;
}

function cellsOf(line: string, delimiter: string): string[] {
  if (!line.includes('"')) return line.split(delimiter).map((cell) => cell.trim());
  return parseCsv(line, { delimiter, trim: true, relax_quotes: true, skip_records_with_error: true })[0] ?? [];
}

function layoutOf(line: string): Layout {
  const delimiter = /[,;\t]/.exec(line)?.[0] ?? ',';
  const header = cellsOf(line.toLowerCase(), delimiter);
  const placeOf = (names: string[], unit = ''): number => {
    const spellings = names.flatMap((name) => [name, `${name} [${unit}]`]).map((name) => name.toLowerCase());
    return header.findIndex((cell) => spellings.includes(cell));
  };
  const readings = queryFields.flatMap((field) => {
    const [unit, factor] = UNITS[metrics[field.metric].unit] ?? ['', 1];
    const at = placeOf(field.names, unit);
    return at < 0 ? [] : [{ ...field, at, factors: { '': factor, [unit]: factor } }];
  });
  const places = Object.fromEntries(Object.entries(NAMING_COLUMNS).map(([role, names]) => [role, placeOf(names)]));
  return { delimiter, width: header.length, places: places as Layout['places'], readings, order: new Map() };
}

function nameGpu(output: OutputBuilder, { places, order }: Layout, cells: string[]): Labels {
  const [host, stated, uuid, serial, address, model] = (
    ['host', 'index', 'uuid', 'serial', 'address', 'model'] as const
  ).map((role) => cells[places[role]]?.match(/^(?!\[|N\/A$).+/)?.[0]);
  // nvidia-smi lists GPUs by their indexes. Rows that name none are one poll, unless they have times.
  const key = uuid ?? address ?? (places.time < 0 && order.size <= MAX_GPUS ? `row ${order.size}` : undefined);
  if (stated === undefined && key === undefined) {
    output.incomplete('the rows do not say which GPU they are of: query index, uuid or pci.bus_id too');
    return host ? { host } : {};
  }
  const own = `${host} ${stated ?? key}`;
  if (!order.has(own)) {
    const count = order.get(`${host}`) ?? 0;
    order.set(`${host}`, count + 1).set(own, stated === undefined ? count : Number(stated));
  }
  const index = order.get(own);
  if (!host) output.knowGpu({ index, uuid, serial, pciAddress: readPciAddress(address), model });
  return { gpu: String(index), ...(uuid && { uuid }), ...(host && { host }) };
}

function readRow(output: OutputBuilder, layout: Layout, cells: string[]): void {
  const labels = nameGpu(output, layout, cells);
  const values = new Map<MetricName, number>();
  for (const { metric, at, bit, factors } of layout.readings) {
    const value = readQuantity(asDecimal(cells[at] ?? '', metric), factors);
    // Without a GPU's name a counter is left out, since different GPUs' counts would look like one that rises.
    if (value === undefined || (labels.gpu === undefined && metrics[metric].counter)) continue;
    if (bit !== undefined) values.set(metric, (values.get(metric) ?? 0) | (value && bit));
    else if (!values.has(metric)) values.set(metric, value);
  }
  if (cells.includes('[GPU requires reset]') && !values.get('gpu_recovery_action'))
    values.set('gpu_recovery_action', 1);
  for (const [metric, value] of values) output.measure(metric, value, labels);
  const name = `GPU ${labels.gpu ?? ''}`.trim();
  if (cells.includes('[GPU is lost]')) output.event({ kind: 'gpu-lost', message: `${name} is lost`, labels });
  else if (cells.includes('[Unknown Error]')) output.incomplete(`some readings of ${name} are an unknown error`);
  else if (values.size === 0) output.incomplete(`${name} gave no reading`);
}

/** A damaged row still begins as the rows above it do, and another tool's line does not. */
function beginsAlike(line: string, row: string): boolean {
  const [own = '', usual = ''] = [line, row].map((one) => one.trim().slice(0, 4).replace(/\d+/g, '0').slice(0, 2));
  return usual.startsWith(own);
}

/** `nvidia-smi --query-gpu=... --format=csv`, and `--query-remapped-rows`. Without its header a query cannot be read. */
export const nvidiaSmiCsvFormat: ToolFormat = {
  name: 'nvidia-smi-csv',
  detect: (text) => HEADER.test(text),
  parse(text) {
    const output = new OutputBuilder();
    let layout: Layout | undefined;
    let lastRow: string | undefined;
    for (const whole of text.split('\n')) {
      const line = whole.slice(0, MAX_LINE_LENGTH);
      if (HEADER.test(line)) layout = layoutOf(line);
      else if (layout && /\w/.test(line)) {
        const cells = cellsOf(line, layout.delimiter);
        if (cells.length === layout.width && !/[a-z]: /.test(line)) {
          readRow(output, layout, cells);
          lastRow = line;
        } else if (lastRow === undefined ? cells.length > 1 : beginsAlike(line, lastRow))
          output.incomplete(`a row is cut short or damaged: ${line}`);
      }
    }
    if (output.measurements.length === 0)
      output.incomplete(layout ? 'no known field has a value' : 'there is no header: query without noheader');
    readNvidiaSmiMessages(output, text);
    return output.build();
  },
};
