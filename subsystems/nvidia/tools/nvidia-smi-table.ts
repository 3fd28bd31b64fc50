import type { Labels } from '../../../shared/model/measurement.js';
import { readNumber, readPciAddress, readQuantity } from '../../../shared/parsing/read-value.js';
import { OutputBuilder, type ToolFormat } from '../../../shared/parsing/tool-format.js';
import { MIB } from '../../../shared/units.js';
import { NVIDIA_SMI_REFUSAL, readNvidiaSmiMessages } from './nvidia-smi-messages.js';

const MAX_LINE_LENGTH = 200;
const BANNER = /^ {0,8}\| NVIDIA-SMI (\d[\d.]{1,20}) /;
/** The index and name, then the PCI address. A paste may have lost the spaces that align them. */
const FIRST_ROW = /^ {0,8}\| {0,8}(\d{1,3}) {1,4}([^|\n]{1,60})\| {0,8}([0-9A-F]{4,8}:[0-9A-F]{2}:[0-9A-F]{2}\.\d)/;
const SECOND_ROW = /^ {0,8}\| {0,4}(?:N\/A|ERR!|\d{1,3}%) {1,8}(?:\d{1,3}C|ERR!|N\/A) /;
const FAILED = 'ERR!';
const UNITS = { C: 1, W: 1, MiB: MIB, '%': 0.01 };

function wordsOf(line: string): string[][] {
  return line
    .split('|')
    .slice(1, -1)
    .map((cell) =>
      cell
        .replace(/(?<!N)\//g, ' ')
        .trim()
        .split(/ +/),
    );
}

/** A GPU has two rows of three cells. Drivers with MIG add a third, which holds no reading. */
function readGpu(output: OutputBuilder, first: string, second: string | undefined): void {
  const [, gpu = '', name = '', address] = FIRST_ROW.exec(first) ?? [];
  const labels: Labels = { gpu };
  const model = name.trim().replace(/ +(?:On|Off|N\/A|ERR!|TCC|WDDM|MCDM)$/, '');
  const isNamed = !model.includes('...') && !/ERR!|Unknown Error/.test(model);
  output.knowGpu({ index: Number(gpu), pciAddress: readPciAddress(address), ...(isNamed && { model }) });
  const [ecc] = wordsOf(first)[2] ?? [];
  const [[fan, temperature, , draw, limit] = [], [used] = [], [utilization] = []] = wordsOf(second ?? '');
  // A star says that the mode of ECC changes at the next reset.
  output.measure('gpu_ecc_uncorrected_since_load', readNumber(ecc?.replace('*', '')), labels);
  output.measure('gpu_temperature_celsius', readQuantity(temperature, UNITS), labels);
  output.measure('gpu_power_watts', readQuantity(draw, UNITS), labels);
  output.measure('gpu_power_limit_watts', readQuantity(limit, UNITS), labels);
  output.measure('gpu_memory_used_bytes', readQuantity(used, UNITS), labels);
  output.measure('gpu_utilization_ratio', readQuantity(utilization, UNITS), labels);
  // Working cards can print ERR! for their fan or power, but not for these.
  if ([model, ecc, temperature, utilization].includes(FAILED))
    output.event({ kind: 'driver-hung', message: `nvidia-smi cannot read it, and prints ${FAILED}`, labels });
  else if ([fan, draw, limit, used].includes(FAILED)) output.incomplete(`some of GPU ${gpu}'s readings are ${FAILED}`);
  else if (ecc === undefined || utilization === undefined) output.incomplete(`the rows of GPU ${gpu} are cut short`);
}

const onAnyLine = ({ source }: RegExp): RegExp => new RegExp(source, 'm');
const MARKS = [BANNER, FIRST_ROW, NVIDIA_SMI_REFUSAL, /^Unable to determine the device handle for /].map(onAnyLine);

/** What `nvidia-smi` prints with no arguments, and the lines that it prints in its place. */
export const nvidiaSmiTableFormat: ToolFormat = {
  name: 'nvidia-smi-table',
  start: BANNER,
  detect: (text) => MARKS.some((mark) => mark.test(text)),
  parse(text) {
    const output = new OutputBuilder();
    let first: string | undefined;
    for (const whole of text.split('\n')) {
      const line = whole.slice(0, MAX_LINE_LENGTH);
      output.toolVersion ??= BANNER.exec(line)?.[1];
      if (FIRST_ROW.test(line)) {
        if (first) readGpu(output, first, undefined);
        first = line;
      } else if (first && SECOND_ROW.test(line)) {
        readGpu(output, first, line);
        first = undefined;
      }
    }
    if (first) readGpu(output, first, undefined);
    readNvidiaSmiMessages(output, text);
    if (output.knownGpus.length === 0) output.incomplete('no GPU is listed');
    return output.build();
  },
};
