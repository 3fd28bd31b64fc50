import { readBitErrorRate } from '../../../agent/host/bit-error-rate.js';
import type { Command } from '../../../agent/host/processes.js';
import { readNumber } from '../../../shared/parsing/read-value.js';
import { OutputBuilder, type ToolFormat } from '../../../shared/parsing/tool-format.js';

/** NVIDIA's MFT has the first. The open mstflint builds the same program under the second name. */
export const MLXLINK_PROGRAMS = ['mlxlink', 'mstlink'];

/** It only reads: the module's levels, and the error counters. */
export function mlxlinkCommand(program: string, pciAddress: string): Command {
  return { program, args: ['-d', pciAddress, '-m', '-c'] };
}

/** Marks a link that retransmits what its error correction cannot repair, and so is designed for more such errors. */
export const RETRANSMITTING = { correction: 'with retransmission' };
/** Marks a rate that was counted for less than the 125 minutes that NVIDIA's limits assume. */
export const BRIEF = { counted: 'over a short time' };
const MIN_MINUTES = 125;
/** A lane that is not in use, or has no light to measure, reads -40 dBm. A link with a dark lane would not be up. */
const UNLIT_DBM = -30;

const FIELD =
  /^\s*"?(State|FEC|Recommendation|Time Since Last Clear \[Min\]|(?:Raw Physical|Effective Physical|Symbol) BER|[RT]x Power Current \[dBm\])"?\s*: +"?([^"]{0,300}?)"?,?\s*$/;
const DEVICE = /\b(?:mlx|mst)link\b.{0,100}? (?:-d|--device)[ =]+([\w./:-]{1,80})/;
/** The first line of a link's text, or of its JSON. */
const OPENING = /^(?:Operational Info|\{)\s*$/;
/** At the very end of a file, this is what is left of 15E-255 or 3E-12, and no rate of its own. */
const CUT_RATE = /E-(?:1|25?)$/;
const ERROR = /^\s*-E- .*|^.{0,200} raised the following exception.*|^\s*"message" : "(?!success).*/;

interface Link {
  port?: string;
  fields: Map<string, string>;
}

function linksOf(text: string, output: OutputBuilder): Link[] {
  const links: Link[] = [];
  let link: Link = { fields: new Map() };
  for (const line of text.replace(CUT_RATE, '').split('\n')) {
    if (line.length > 1000) continue;
    const [, key, value = ''] = FIELD.exec(line) ?? [];
    const port = DEVICE.exec(line)?.[1];
    const isNext = link.fields.size > 0 && (OPENING.test(line) || link.fields.has(key ?? ''));
    if (port || isNext) link = { port, fields: new Map() };
    if (ERROR.test(line)) output.incomplete(line);
    if (key === undefined) continue;
    if (link.fields.size === 0) links.push(link);
    link.fields.set(key, value);
  }
  return links;
}

/** Reads `-1.2,-0.9,-1.1,-1.3 [-10.4..6]`: each lane's level, and the levels at which the module raises its alarm. */
function measureLight(output: OutputBuilder, port: string, direction: string, said = 'N/A'): void {
  const [, list = '', ...bounds] = /^([-\d.,]+)(?: \[(-?[\d.]+?)\.\.(-?[\d.]+)\])?$/.exec(said) ?? [];
  if (!list && said !== 'N/A') output.incomplete(`the light levels of ${port} are cut short or damaged`);
  const [low = 0, high = 0] = bounds.map(readNumber);
  const margins = [];
  for (const [lane, dbm] of list.split(',').map(readNumber).entries()) {
    if (dbm === undefined || dbm <= UNLIT_DBM) continue;
    output.measure('link_optical_power_dbm', dbm, { port, direction, lane: String(lane) });
    // Healthy lanes run close to the upper alarm, so it counts only once it is passed.
    if (low < high) margins.push(dbm > high ? high - dbm : dbm - low);
  }
  if (margins.length > 0)
    output.measure('link_optical_margin_decibels', Number(Math.min(...margins).toFixed(3)), { port, direction });
}

function measureLink(output: OutputBuilder, port: string, fields: Link['fields']): void {
  const [state = 'Active', advice = ''] = [fields.get('State'), fields.get('Recommendation')];
  if (advice && !/^No issue was observed/.test(advice)) output.remark(`${port}: ${advice}`);
  if (state !== 'Active') {
    output.incomplete(`${port} is not up (${state}), so it has no error rate`);
    return;
  }
  const minutes = readNumber(fields.get('Time Since Last Clear [Min]')) ?? 0;
  const rateOf = (kind: string): number | undefined => readBitErrorRate(fields.get(`${kind} BER`));
  const [raw, effective] = [rateOf('Raw Physical'), rateOf('Effective Physical')];
  if (raw === undefined || effective === undefined)
    output.incomplete(`${port} has no bit error rates: the output is cut short, or -c was not given`);
  output.measure('link_raw_errors_per_bit', raw, { port });
  output.measure('link_effective_errors_per_bit', effective, {
    port,
    ...(/PLR/.test(fields.get('FEC') ?? '') && RETRANSMITTING),
  });
  output.measure('link_symbol_errors_per_bit', rateOf('Symbol'), { port, ...(minutes < MIN_MINUTES && BRIEF) });
  measureLight(output, port, 'received', fields.get('Rx Power Current [dBm]'));
  measureLight(output, port, 'sent', fields.get('Tx Power Current [dBm]'));
}

/** The output does not name its port, so one is named by the command above it, or else by its place in the file. */
export const mlxlinkFormat: ToolFormat = {
  name: 'mlxlink',
  start: /^Operational Info$/,
  isList: true,
  command: DEVICE,
  detect: (text) =>
    /^[ \t]{0,40}"?(?:Operational Info\b|Effective Physical BER"? {0,30}:|Rx Power Current \[dBm\])/m.test(text),
  parse(text) {
    const output = new OutputBuilder();
    const links = linksOf(text, output);
    if (links.length === 0) output.incomplete('the output describes no link');
    for (const [index, { port = `link ${index + 1}`, fields }] of links.entries()) measureLink(output, port, fields);
    return output.build();
  },
};
