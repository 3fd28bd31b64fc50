import { type CheckContext, defineRunner } from '../../../agent/checks/check-runner.js';
import type { Frame } from '../../../agent/telemetry/telemetry.js';
import { summarizeRepeats } from '../../../shared/analysis/statistics.js';
import { gpuSpecOf } from '../../../shared/catalogue.js';
import type { GpuInfo } from '../../../shared/model/inventory.js';
import { gpuSubject, nodeSubject } from '../../../shared/model/subject.js';
import { sleep } from '../../../shared/time/clock.js';
import { LANES_KEY, pcieBytesPerSecond, reachesHostOverC2c } from '../host-link.js';
import { chooseProvider, lacksProvider, providerOf } from '../loads/choose-provider.js';
import { declaresNoGpu, expectGpus, lacksForLoad } from '../needs.js';
import { readingsOf, reportIncrease } from '../readings.js';
import { gpuPcie } from './check.js';

interface Link {
  generation: number;
  lanes: number;
}

const SAMPLE_EVERY_MS = 3000;
const LINK_LOAD_SECONDS = 8;

/** Clouds put Gen5 GPUs in Gen4 hosts. A guest or container cannot see the BIOS, so it accepts a generation that all GPUs report. */
function olderHostGeneration({ settings, inventory, gpus }: CheckContext<unknown>): number | undefined {
  if (settings.gpu.pcieGeneration || inventory.environment === 'bare-metal') return undefined;
  const older = (gpuSpecOf(gpus[0]?.pciDeviceId ?? '')?.pcie?.generation ?? 0) - 1;
  return gpus.every(({ maxPcieGeneration }) => maxPcieGeneration === older) ? older : undefined;
}

/** The model's specification decides, because a slot that trained low also lowers the maximum that the device reports. */
function expectedLink(context: CheckContext<unknown>, gpu: GpuInfo): Partial<Link> {
  if (reachesHostOverC2c(gpu)) return {};
  const spec = gpuSpecOf(gpu.pciDeviceId);
  const link = spec ? spec.pcie : { generation: gpu.maxPcieGeneration, lanes: gpu.maxPcieLanes };
  // A B300 behind a Gen6 switch states a higher generation than its model promises, and is held to it.
  const best = Math.max(link?.generation ?? 0, gpu.maxPcieGeneration ?? 0) || undefined;
  return {
    lanes: link?.lanes,
    generation: context.settings.gpu.pcieGeneration ?? olderHostGeneration(context) ?? best,
  };
}

/** A link that is faster than the model promises does not make the rest of the path to the host faster. */
function expectedRate(gpu: GpuInfo, { lanes, generation = 0 }: Partial<Link>): number | undefined {
  const promised = gpuSpecOf(gpu.pciDeviceId)?.pcie?.generation ?? generation;
  return pcieBytesPerSecond({ lanes, generation: Math.min(generation, promised) });
}

/** An idle link slows down to save power, so this keeps the best reading under load. */
function noteLinks(frame: Frame, gpus: GpuInfo[], links: Map<string, Link>): void {
  for (const gpu of gpus) {
    const read = readingsOf(frame, gpu);
    const [generation, lanes, best] = [read('gpu_pcie_generation'), read('gpu_pcie_lanes'), links.get(gpu.uuid)];
    const isLoaded =
      read('gpu_processes') || read('gpu_utilization_ratio') || (read('gpu_memory_used_bytes') ?? 0) > 2 ** 28;
    if (!isLoaded || generation === undefined || lanes === undefined) continue;
    if (!best || (generation - best.generation || lanes - best.lanes) > 0) links.set(gpu.uuid, { generation, lanes });
  }
}

async function withLinks<T>(
  context: CheckContext<unknown>,
  gpus: GpuInfo[],
  load: Promise<T>,
): Promise<[T, Map<string, Link>]> {
  const { telemetry, clock } = context;
  const links = new Map<string, Link>();
  const over = new AbortController();
  const stopWatching = telemetry.watch((frame) => noteLinks(frame, gpus, links));
  // Where telemetry is sparse, the whole load could fall between two of its frames.
  const sample = async (): Promise<void> => {
    while (telemetry.periodMs > SAMPLE_EVERY_MS && links.size < gpus.length) {
      await sleep(clock, SAMPLE_EVERY_MS, over.signal);
      noteLinks(await telemetry.sampleNow(), gpus, links);
    }
  };
  // A reading that fails leaves its GPU without a link, which the gate counts as missing.
  const sampling = sample().catch(() => undefined);
  try {
    return [await load, links];
  } finally {
    stopWatching();
    over.abort();
    await sampling;
  }
}

export const pcieRunner = defineRunner({
  descriptor: gpuPcie,
  notApplicable: declaresNoGpu,
  lacks: (node) => lacksForLoad(node, () => lacksProvider(node, 'copy')),
  providers: (node, wanted) => providerOf(node, 'copy', { rate: 'host-to-device', wanted }),
  async run(context) {
    const { report, wave, parameters } = context;
    const gpus = await expectGpus(context);
    const provider = await chooseProvider(context, 'copy', { rate: 'host-to-device' });
    const copying = provider.copy(context, { gpus, kind: 'host-to-device', ...parameters, seconds: LINK_LOAD_SECONDS });
    const [{ conditions, devices }, links] = await withLinks(context, gpus, copying);
    const counters = await wave.counters();
    const older = olderHostGeneration(context);
    if (older) {
      const slots = { value: `Gen${older}`, expected: `Gen${older + 1}` };
      report.fact({ name: 'pcie_host_generation', subject: nodeSubject(context.nodeId), ...slots });
    }
    for (const gpu of gpus) {
      const [subject, link, wanted] = [gpuSubject(gpu), links.get(gpu.uuid), expectedLink(context, gpu)];
      const rate = devices.find((one) => one.subject.id === gpu.uuid);
      reportIncrease(report, counters, gpu, 'gpu_pcie_replays');
      reportIncrease(report, counters, gpu, 'c2c_errors');
      if (!rate) continue;
      if (link) {
        report.measure({ metric: 'gpu_pcie_generation', subject, value: link.generation, expected: wanted.generation });
        report.measure({ metric: 'gpu_pcie_lanes', subject, value: link.lanes, expected: wanted.lanes });
        wave.set(LANES_KEY, { ...wave.get<object>(LANES_KEY), [gpu.uuid]: link.lanes });
      } else report.problem(`The link of ${subject.label} was not seen under load.`);

      report.measure({
        metric: 'pcie_host_to_device_bytes_per_second',
        subject,
        ...summarizeRepeats(rate.bytesPerSecond),
        conditions: {
          ...conditions,
          ...(context.settings.gpu.pcieGeneration && { parameters: `Gen${wanted.generation}` }),
        },
        expected: expectedRate(gpu, wanted),
        note: link && `The link runs at Gen${link.generation} x${link.lanes}.`,
      });
    }
  },
});
