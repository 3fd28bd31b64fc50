import { type CheckContext, defineRunner } from '../../../agent/checks/check-runner.js';
import { reportUnseenHardware } from '../../../agent/checks/unseen.js';
import { gpuSpecOf } from '../../../shared/catalogue.js';
import type { GpuInfo } from '../../../shared/model/inventory.js';
import { gpuSubject } from '../../../shared/model/subject.js';
import type { Reading } from '../../../shared/parsing/tool-format.js';
import { DECLARE_NO_NVLINK, hasNoNvlink, lacksGpu } from '../../gpu/needs.js';
import { nvlinkSettling } from '../../gpu/present-states.js';
import { readingsOf, reportIncrease } from '../../gpu/readings.js';
import { nvidiaSmiNvlinkFormat, nvlinkStatusCommand } from '../tools/nvidia-smi-nvlink.js';
import { nvlinkTopology } from './check.js';

const DEADLINE_MS = 30_000;
const ERROR_RATES = ['nvlink_effective_errors_per_bit', 'nvlink_symbol_errors_per_bit'] as const;

async function listLinks({ run, report }: CheckContext<unknown>): Promise<Reading[]> {
  const { ending, stdout } = await run(nvlinkStatusCommand, { deadlineMs: DEADLINE_MS, tolerant: true });
  if (ending === 'timed-out')
    report.incomplete('timed-out', 'nvidia-smi nvlink gave no answer: the driver may be hung.');
  return ending === 'exited' ? nvidiaSmiNvlinkFormat.parse(stdout).measurements : [];
}

function downLinksNote(gpu: GpuInfo, rates: Reading[]): string | undefined {
  const spec = gpuSpecOf(gpu.pciDeviceId)?.nvlink;
  if (!spec || spec.bridged || rates.length === 0) return undefined;
  const down = Array.from({ length: spec.links }, (_, link) => String(link)).filter(
    (link) => !rates.some(({ labels }) => labels.link === link),
  );
  return down.length > 0 ? `Down: link ${down.join(', ')}.` : undefined;
}

export const nvlinkTopologyRunner = defineRunner({
  descriptor: nvlinkTopology,
  notApplicable: hasNoNvlink,
  lacks: lacksGpu,
  async run(context) {
    const { gpus, report, wave, telemetry, parameters } = context;
    report.expect(gpus.map(gpuSubject));
    const [counters, frame] = await Promise.all([wave.counters(), telemetry.sampleNow()]);
    const sampled = gpus.map((gpu) => readingsOf(frame, gpu)('nvlink_active_links'));
    const listed = parameters.rates || sampled.includes(undefined) ? await listLinks(context) : [];
    const listedOf = ({ uuid }: GpuInfo, metric: Reading['metric']): Reading[] =>
      listed.filter((reading) => reading.metric === metric && reading.labels.uuid === uuid);
    const active = gpus.map((gpu, at) => sampled[at] ?? listedOf(gpu, 'nvlink_active_links')[0]?.value);
    const maxActive = Math.max(...active.map((links) => links ?? 0));

    const settling = gpus.every((gpu) => maxActive < (gpu.expectedNvlinks ?? 0)) && (await nvlinkSettling(context));
    if (settling) return report.incomplete('skipped', settling);

    for (const [at, gpu] of gpus.entries()) {
      const [subject, value, spec] = [gpuSubject(gpu), active[at], gpuSpecOf(gpu.pciDeviceId)?.nvlink];
      const expected = gpu.expectedNvlinks ?? maxActive;
      const hasErrors = reportIncrease(report, counters, gpu, 'nvlink_errors');
      reportIncrease(report, counters, gpu, 'nvlink_crc_errors', 'nvlink_crc_errors_a_minute');
      for (const metric of ERROR_RATES) {
        const rate = readingsOf(frame, gpu)(metric);
        if (rate !== undefined) report.measure({ metric, subject, value: rate });
      }
      if (value === undefined) {
        report.problem(`${subject.label} does not show its links. ${DECLARE_NO_NVLINK}`);
        continue;
      }
      if (expected === 0) {
        report.incomplete('unsupported', `No NVLink is up. ${DECLARE_NO_NVLINK}`);
        continue;
      }
      const rates = listedOf(gpu, 'nvlink_link_bytes_per_second');
      report.measure({ metric: 'nvlink_active_links', subject, value, expected, note: downLinksNote(gpu, rates) });
      if (!hasErrors)
        reportUnseenHardware(context, 'The driver gives no NVLink error counters. Reading them needs NVML.');
      if (rates.length === 0) {
        if (parameters.rates && value > 0)
          reportUnseenHardware(context, "The links' rates were not read. Reading them needs nvidia-smi.");
        continue;
      }
      const slowest = Math.min(...rates.map((rate) => rate.value));
      report.measure({
        metric: 'nvlink_link_bytes_per_second',
        subject,
        value: slowest,
        expected: spec?.linkBytesPerSecond,
      });
    }
  },
});
