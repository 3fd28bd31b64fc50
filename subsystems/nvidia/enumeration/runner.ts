import { type CheckContext, defineRunner } from '../../../agent/checks/check-runner.js';
import { describeLeftOut } from '../../../agent/checks/given-gpus.js';
import { reportUnseen, type Unseen } from '../../../agent/checks/unseen.js';
import type { GpuSystem } from '../../../agent/host/nvml.js';
import type { Frame } from '../../../agent/telemetry/telemetry.js';
import { gpuModelOf, gpuSpecOf, metrics } from '../../../shared/catalogue.js';
import { groupBy } from '../../../shared/collections.js';
import { formatCount, formatNumber } from '../../../shared/format.js';
import type { GpuInfo } from '../../../shared/model/inventory.js';
import { gpuSubject, nodeSubject } from '../../../shared/model/subject.js';
import { declaresNoGpu, lacksGpu } from '../../gpu/needs.js';
import { reportStates } from '../../gpu/present-states.js';
import { readingsOf } from '../../gpu/readings.js';
import { earlierErrors } from '../earlier-errors.js';
import { nvidiaPciDevices } from '../pci-devices.js';
import { gpuEnumeration } from './check.js';
import { readinessStates } from './states.js';

type Context = CheckContext<Unseen>;

const HISTORY = [
  'gpu_ecc_corrected_total',
  'gpu_ecc_uncorrected_total',
  'gpu_remapped_rows_corrected_total',
  'gpu_remapped_rows_uncorrected_total',
] as const;

/** A container or a Slurm job may have any of its host's GPUs, and sees all of them on the bus. */
async function isConfined({ inventory, host }: Context): Promise<boolean> {
  const groups = (await host.files.read('/proc/self/cgroup')) ?? '';
  return inventory.environment === 'container' || /slurm.*\/(?:job_\d+|step_\w+)\b/.test(groups);
}

/** A GPU that was lost before the boot is not on the bus. Baseboards have four or eight, so the count is rounded up. */
function expectedCount({ settings, gpus }: Context, system: GpuSystem, onBus: number | undefined): number {
  const seen = Math.max(1, gpus.length, system.gpus.length + system.unreachable.length);
  if (onBus === undefined) return settings.gpu.count ?? seen;
  const count = Math.max(seen, onBus);
  const onBaseboard = system.gpus.some((gpu) => gpuSpecOf(gpu.pciDeviceId)?.nvlink.bridged === false);
  return settings.gpu.count ?? (onBaseboard && count > 2 ? Math.ceil(count / 4) * 4 : count);
}

async function reportCounts(context: Context, system: GpuSystem): Promise<void> {
  const { report, host, gpus } = context;
  const subject = nodeSubject(context.nodeId);
  const onBus = (await nvidiaPciDevices(host.files))?.gpus ?? [];
  const own = (await isConfined(context)) ? undefined : onBus;
  const expected = expectedCount(context, system, own?.length);
  const isOpen = (address: string): boolean => system.gpus.some(({ pciAddress }) => pciAddress === address);
  const known = [...gpus.map(({ pciAddress }) => pciAddress), ...(own ?? [])];
  const closed = [...new Set(known.filter((address) => !isOpen(address)))];
  const note = closed.length > 0 ? `The driver cannot open ${closed.join(', ')}.` : system.unreachable[0];
  report.measure({ metric: 'gpu_count', subject, value: system.gpus.length, expected, note });
  if (onBus.length > 0) report.measure({ metric: 'gpu_pci_count', subject, value: onBus.length, expected });
  else reportUnseen(context, 'No GPU shows in /sys/bus/pci, so the bus was not compared with the driver.');
  if (!own && context.settings.gpu.count === undefined)
    reportUnseen(context, 'A GPU that is missing from this container or job cannot be seen. Set gpu.count.');
}

function reportGpu({ report, settings }: Context, gpu: GpuInfo, commonModel: string): void {
  const subject = gpuSubject(gpu);
  const { memoryBytes, powerLimitWatts, inforomValid } = gpu;
  report.fact({ name: 'gpu_model', subject, value: gpuModelOf(gpu), expected: settings.gpu.model ?? commonModel });
  const spec = gpuSpecOf(gpu.pciDeviceId);
  if (memoryBytes !== undefined) {
    report.measure({ metric: 'gpu_memory_bytes', subject, value: memoryBytes, expected: spec?.memoryBytes });
  }
  if (inforomValid !== undefined)
    report.measure({ metric: 'gpu_inforom_corrupt', subject, value: Number(!inforomValid) });
  if (powerLimitWatts !== undefined) {
    const expected = settings.gpu.powerLimit ?? gpu.defaultPowerLimitWatts ?? spec?.powerWatts;
    report.measure({ metric: 'gpu_power_limit_watts', subject, value: powerLimitWatts, expected });
  }
}

function noteHistory(context: Context, gpus: GpuInfo[], frame: Frame): void {
  const { report, telemetry } = context;
  for (const gpu of gpus) {
    const read = readingsOf(frame, gpu);
    const found = HISTORY.filter(read).map((metric) => `${metrics[metric].title} ${formatNumber(read(metric) ?? 0)}`);
    if (found.length > 0) report.note(`${gpuSubject(gpu).label}: ${found.join('; ')}.`);
  }
  if (gpus.length > 0 && gpus.every((gpu) => HISTORY.every((metric) => readingsOf(frame, gpu)(metric) === 0))) {
    report.note('No GPU has an ECC error or a remapped row in its lifetime.');
  }
  for (const { subject, name, meaning, count } of earlierErrors(context, Number.POSITIVE_INFINITY)) {
    report.note(
      `${subject.label || 'The node'}, earlier in this boot: ${name}, ${meaning} (${formatCount(count, 'time')}).`,
    );
  }
  if (telemetry.errorCoverage().source !== 'kernel-log')
    report.note('Earlier Xids cannot be seen, because the kernel log cannot be read.');
}

export const enumerationRunner = defineRunner({
  descriptor: gpuEnumeration,
  notApplicable: declaresNoGpu,
  lacks: async (node) => (node.settings.gpu.count && node.driverVersion ? [] : lacksGpu(node)),
  async run(context) {
    const system = await context.telemetry.describeGpus();
    context.report.expect(system.gpus.map(gpuSubject));
    await reportCounts(context, system);
    const leftOut = describeLeftOut(context);
    if (leftOut) reportUnseen(context, `${leftOut} A pass says nothing of them under load.`);
    const models = [...groupBy(system.gpus, gpuModelOf)].sort(([, left], [, right]) => right.length - left.length);
    for (const gpu of system.gpus) reportGpu(context, gpu, models[0]?.[0] ?? '');
    for (const [model, [gpu]] of models) {
      if (gpu && !gpuSpecOf(gpu.pciDeviceId))
        context.report.note(`${model} has no built-in limits: it is judged on peers and events.`);
    }
    const frame = await context.telemetry.sampleNow();
    noteHistory(context, system.gpus, frame);
    await reportStates(context, system.gpus, readinessStates(context), frame);
  },
});
