import { readBitErrorRate } from '../../../agent/host/bit-error-rate.js';
import type { Command } from '../../../agent/host/processes.js';
import { gpuSpecOfAny } from '../../../shared/catalogue.js';
import type { MetricName } from '../../../shared/model/metrics.js';
import { readNumber, readQuantity } from '../../../shared/parsing/read-value.js';
import { OutputBuilder, type ToolFormat } from '../../../shared/parsing/tool-format.js';
import { NVIDIA_SMI_LOST_GPU, NVIDIA_SMI_REFUSAL } from './nvidia-smi-messages.js';

export const nvlinkStatusCommand: Command = { program: 'nvidia-smi', args: ['nvlink', '-s'] };

const HEADER = /^GPU (\d{1,3}): (.{1,100}) \(UUID: ([^)\s]{1,80})\)$/;
const ALL_INACTIVE = /all links are inactive/i;
/** Blackwell also lists traffic totals, and counts from before error correction, which are billions on a healthy link. */
const ERROR_COUNTER = /^(?!Raw |FEC ).*(?:error|discard|recovery)/i;
const ERROR_RATES = new Map<string, MetricName>([
  ['Effective BER', 'nvlink_effective_errors_per_bit'],
  ['Symbol BER', 'nvlink_symbol_errors_per_bit'],
]);

/** The lines under one GPU's heading. A file of both `-s` and `-e` has two for each GPU. */
interface Section {
  name: string;
  labels: { gpu: string; uuid: string };
  lines: string[];
}

function sectionsOf(text: string): Section[] {
  const sections: Section[] = [];
  for (const line of text.split('\n').map((raw) => raw.trim())) {
    const [, gpu, name, uuid] = HEADER.exec(line) ?? [];
    if (gpu && name && uuid) sections.push({ name, labels: { gpu, uuid }, lines: [] });
    else sections.at(-1)?.lines.push(line.replace(/^GPU \d+ (?=Link)/, ''));
  }
  return sections;
}

/** Gives how many links the section lists, and for a status listing how many are up. */
function readSection({ labels, lines }: Section, output: OutputBuilder): { listed: number; active?: number } {
  const [listed, inactive] = [new Map<string, number>(), new Set<string>()];
  let isStatus = lines.some((line) => ALL_INACTIVE.test(line));
  for (const line of lines) {
    const [, link, said = ''] = /^Link (\d{1,2}): (.{1,200})$/.exec(line) ?? [];
    const rate = readQuantity(said, { 'GB/s': 1e9 });
    const [, counter, count] = /^([^:]+): +(\S.*)$/.exec(said) ?? [];
    if (link === undefined || (rate === undefined && !counter && !/^<inactive>$/i.test(said))) {
      if (/^(?:Link|GPU)\b/.test(line)) output.incomplete(`a line is cut short or damaged: ${line}`);
      continue;
    }
    listed.set(link, (listed.get(link) ?? 0) + 1);
    isStatus ||= !counter;
    if (!counter && !rate) inactive.add(link);
    output.measure('nvlink_link_bytes_per_second', rate || undefined, { ...labels, link });
    const errorRate = ERROR_RATES.get(counter ?? '');
    if (errorRate) output.measure(errorRate, readBitErrorRate(count), { ...labels, link });
    if (!counter || !ERROR_COUNTER.test(counter)) continue;
    const errors = readNumber(count);
    output.measure('nvlink_errors_total', errors, { ...labels, link, counter });
    if (errors) output.remark(`GPU ${labels.gpu} link ${link}: ${counter}: ${errors}`);
  }
  const lineCounts = [...listed.values()];
  if ((lineCounts.at(-1) ?? 0) < (lineCounts[0] ?? 0))
    output.incomplete(`the last link of GPU ${labels.gpu} lacks counters`);
  if (inactive.size > 0) output.remark(`GPU ${labels.gpu} has inactive links: ${[...inactive].join(', ')}`);
  if (!isStatus && listed.size === 0) output.incomplete(`GPU ${labels.gpu} lists no link`);
  return { listed: listed.size, active: isStatus ? listed.size - inactive.size : undefined };
}

export const nvidiaSmiNvlinkFormat: ToolFormat = {
  name: 'nvidia-smi-nvlink',
  start: /^ ?GPU 0: (?=.{1,100} \(UUID: )/,
  detect: (text) =>
    /^ ?GPU \d+: .{1,100} \(UUID: /m.test(text) &&
    (/^[ \t]{0,16}(?:GPU \d+ )?Link \d+: /m.test(text) || ALL_INACTIVE.test(text)),
  parse(text) {
    const output = new OutputBuilder();
    const gpus = sectionsOf(text).map((section) => ({ ...section, ...readSection(section, output) }));
    const maxActive = new Map<string, number>();
    for (const { name, active = 0 } of gpus) maxActive.set(name, Math.max(active, maxActive.get(name) ?? 0));
    for (const { name, labels, listed, active } of gpus) {
      const spec = gpuSpecOfAny({ name })?.nvlink;
      const wanted = spec && !spec.bridged ? spec.links : (maxActive.get(name) ?? 0);
      output.knowGpu({ index: Number(labels.gpu), uuid: labels.uuid, model: name });
      output.measure('nvlink_active_links', active, labels);
      if (active !== 0 && listed < wanted) output.incomplete(`GPU ${labels.gpu} lists ${listed} of ${wanted} links`);
      // A lone GPU in a virtual machine has no links by design, so none up is a fault only beside GPUs that have some.
      else if (active !== undefined && active < wanted && maxActive.get(name))
        output.fault(`GPU ${labels.gpu} has ${active} of ${wanted} links up`);
      // Some boards and virtual machines leave links unused, which only a GPU's neighbours can show.
      else if (active && active < listed && !spec && gpus.length === 1)
        output.incomplete(`GPU ${labels.gpu} has ${active} of ${listed} links up, and no neighbour to compare with`);
    }
    for (const [line] of text.matchAll(NVIDIA_SMI_LOST_GPU)) output.fault(line);
    if (gpus.length === 0) output.incomplete(NVIDIA_SMI_REFUSAL.exec(text)?.[0] ?? 'no GPU is listed');
    else if (gpus.every(({ active }) => active === 0)) output.incomplete('no link is up, as on cards without a bridge');
    return output.build();
  },
};
