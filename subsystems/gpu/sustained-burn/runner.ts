import { type CheckContext, defineRunner, type Lacks, type NodeContext } from '../../../agent/checks/check-runner.js';
import { findTool, missingTools } from '../../../agent/checks/find-tool.js';
import type { RunningProcess } from '../../../agent/host/processes.js';
import { summarizeRepeats } from '../../../shared/analysis/statistics.js';
import { gpuSpecOf } from '../../../shared/catalogue.js';
import { sum } from '../../../shared/collections.js';
import { formatValue } from '../../../shared/format.js';
import type { GpuInfo } from '../../../shared/model/inventory.js';
import { gpuSubject, nodeSubject } from '../../../shared/model/subject.js';
import { BurnRecorder, type BurnSegment } from '../burn-recorder.js';
import { chooseProvider, lacksProvider, providerOf } from '../loads/choose-provider.js';
import type { BurnOutcome } from '../loads/provider.js';
import { declaresNoGpu, expectGpus, lacksForLoad } from '../needs.js';
import { STRESS_NG_STRESSOR_FAILED, stressNgCommand } from '../tools/stress-ng.js';
import type { LoadedInterval } from './burn-overlap.js';
import { BURN_START_UP_SECONDS, burnSustained } from './check.js';

type Context = CheckContext<ReturnType<typeof burnSustained.parameters.parse>>;

const STRESS_OVERRUN_MS = 180_000;
/** Throttling for less of a burn than this cannot explain its median clock. */
const MAX_THROTTLED_SHARE = 0.02;

function reportWorkers({ report, gpus }: Context, { conditions, complete, devices }: BurnOutcome): void {
  for (const { subject, flops, wrongResults, wrongNote, died, note } of devices) {
    // A zero is reported only after a complete run that did work. An error is always reported.
    const wasTested = complete && flops.length > 0;
    if (wrongResults > 0 || wasTested)
      report.measure({
        metric: 'gpu_burn_faulty',
        subject,
        value: Number(wrongResults > 0),
        conditions,
        note: wrongNote,
      });
    if (died || wasTested)
      report.measure({ metric: 'gpu_burn_worker_died', subject, value: Number(died), conditions, note });
    if (!wasTested || died) continue;
    const expected = gpuSpecOf(gpus.find(({ uuid }) => uuid === subject.id)?.pciDeviceId ?? '')?.denseBf16Flops;
    report.measure({ metric: 'gpu_burn_flops', subject, ...summarizeRepeats(flops), conditions, expected });
  }
}

/** Reports the clocks beside the device's own maximum, so that they can be judged without peers or a known model. */
function reportClocks({ report }: Context, gpu: GpuInfo, segment: BurnSegment): void {
  const { loaded, secondsByReason } = segment.gpus[gpu.uuid] ?? {};
  if (!loaded || !secondsByReason) return;
  const [subject, spec] = [gpuSubject(gpu), gpuSpecOf(gpu.pciDeviceId)];
  const { clockHertz, memoryClockHertz } = loaded;
  const note = `The SMs ran at ${formatValue(clockHertz, 'hertz')}.`;
  if (secondsByReason.clocksSet > 0) report.measure({ metric: 'burn_clocks_set', subject, value: 1, note });
  if (sum(Object.values(secondsByReason)) < MAX_THROTTLED_SHARE * loaded.seconds) {
    const expected = gpu.maxSmClockHertz ?? spec?.maxSmClockHertz;
    report.measure({ metric: 'burn_unthrottled_clock_hertz', subject, value: clockHertz, expected });
  }
  const expected = gpu.maxMemoryClockHertz ?? spec?.maxMemoryClockHertz;
  if (memoryClockHertz === undefined) report.problem(`The driver does not give the memory clock of ${subject.label}.`);
  else report.measure({ metric: 'burn_memory_clock_hertz', subject, value: memoryClockHertz, expected });
}

function reportLoad(context: Context, segment: BurnSegment): void {
  const { report, gpus, parameters } = context;
  const spans = [];
  const expected = parameters.duration;
  for (const gpu of gpus) {
    const [subject, loaded] = [gpuSubject(gpu), segment.gpus[gpu.uuid]?.loaded];
    report.measure({ metric: 'burn_loaded_seconds', subject, value: loaded?.seconds ?? 0, expected });
    if (!loaded) continue;
    report.measure({ metric: 'burn_coverage_ratio', subject, value: loaded.coverage });
    reportClocks(context, gpu, segment);
    spans.push(loaded);
  }
  if (spans.length === 0) return;
  const toFleetMs = context.fleetNowMs() - context.clock.monotonicMs();
  const loaded = {
    fromMs: Math.max(...spans.map(({ fromMs }) => fromMs)) + toFleetMs,
    toMs: Math.min(...spans.map(({ toMs }) => toMs)) + toFleetMs,
  } satisfies LoadedInterval;
  report.attach({ loaded });
}

async function finishHostLoad(
  { report, nodeId, parameters }: Context,
  stress: RunningProcess,
  complete: boolean,
): Promise<void> {
  if (!complete) stress.kill('SIGKILL');
  const { ending, exitCode, stdout, stderr } = await stress.outcome;
  const said = `${stdout}\n${stderr}`.split('\n').find((line) => /\b(?:fail|error):/.test(line));
  if (exitCode === 0 || exitCode === STRESS_NG_STRESSOR_FAILED) {
    report.measure({
      metric: 'host_stress_failed',
      subject: nodeSubject(nodeId),
      value: Number(exitCode !== 0),
      note: said,
    });
  } else if (complete) {
    const problem = `stress-ng did not load the CPUs to the end: ${said ?? (ending === 'exited' ? `status ${exitCode}` : ending)}.`;
    if (parameters.hostLoad === 'required') report.incomplete('cut-short', problem);
    else report.problem(problem);
  }
}

async function lacksBurnTools(node: NodeContext): Promise<Lacks> {
  const burn = await lacksProvider(node, 'burn');
  const stress = await missingTools(node, { 'stress-ng': 'Install the stress-ng package.' });
  return [...burn, ...stress.map((lack) => ({ ...lack, when: { hostLoad: 'required' } }))];
}

export const burnSustainedRunner = defineRunner({
  descriptor: burnSustained,
  notApplicable: declaresNoGpu,
  lacks: (node) => lacksForLoad(node, () => lacksBurnTools(node)),
  providers: (node, wanted) => providerOf(node, 'burn', { rate: 'burn', wanted }),
  async run(context) {
    const { report, parameters, step, telemetry, inventory } = context;
    const gpus = await expectGpus(context);
    const loadsHost = parameters.hostLoad !== 'off' && (await findTool(context, 'stress-ng')) !== undefined;
    if (!loadsHost) report.note('CPUs and DRAM were not loaded during the burn; that needs stress-ng.');

    // Racks start in turn, and telemetry can miss up to a period of the load at each end.
    const seconds = parameters.duration + BURN_START_UP_SECONDS + (step.rampTotalMs + 2 * telemetry.periodMs) / 1000;
    const provider = await chooseProvider(context, 'burn', { rate: 'burn' });
    const segment = await new BurnRecorder(context, provider.name).record(async () => {
      const options = { deadlineMs: seconds * 1000 + STRESS_OVERRUN_MS, tolerant: true };
      const stress = loadsHost ? context.start(stressNgCommand(inventory, seconds), options) : undefined;
      const outcome = await provider.burn(context, { gpus, seconds });
      reportWorkers(context, outcome);
      if (stress) await finishHostLoad(context, stress, outcome.complete);
      return outcome.complete;
    });
    if (segment.complete) reportLoad(context, segment);
  },
});
