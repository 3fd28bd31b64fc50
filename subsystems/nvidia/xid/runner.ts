import { type CheckContext, defineRunner } from '../../../agent/checks/check-runner.js';
import { reportUnseen, type Unseen } from '../../../agent/checks/unseen.js';
import { gpuSpecOf } from '../../../shared/catalogue.js';
import type { GpuInfo } from '../../../shared/model/inventory.js';
import { nodeSubject } from '../../../shared/model/subject.js';
import { LANES_KEY, reachesHostOverC2c } from '../../gpu/host-link.js';
import { declaresNoGpu, lacksGpu } from '../../gpu/needs.js';
import type { PresentState } from '../../gpu/present-states.js';
import { reportStates } from '../../gpu/present-states.js';
import { readingsOf, reportIncrease } from '../../gpu/readings.js';
import { earlierErrors } from '../earlier-errors.js';
import { gpuXid } from './check.js';

/** A link that is marginal only when hot has replays during the burn, long after gpu.pcie has counted them. */
async function reportReplays(context: CheckContext<Unseen>): Promise<void> {
  const { report, wave, gpus } = context;
  const counters = await wave.counters();
  for (const gpu of gpus) {
    const replays = reportIncrease(report, counters, gpu, 'gpu_pcie_replays', 'gpu_pcie_replays_a_minute');
    if (!replays && !reachesHostOverC2c(gpu)) reportUnseen(context, 'The driver gives no count of PCIe replays.');
  }
}

const FIRST_DRIVER_WITH_RECOVERY = 570;

/** This check comes last in a plan, so it sees the state that the load has left the GPUs in. */
async function reportPresent(context: CheckContext<Unseen>): Promise<void> {
  const { telemetry, wave, driverVersion = '' } = context;
  const frame = await telemetry.sampleNow();
  // A lost GPU has an event of its own.
  const gpus = context.gpus.filter(
    (gpu) =>
      readingsOf(frame, gpu)('gpu_recovery_action') || readingsOf(frame, gpu)('gpu_temperature_celsius') !== undefined,
  );
  const modelLanes = (gpu: GpuInfo) => gpuSpecOf(gpu.pciDeviceId)?.pcie?.lanes;
  const reported = wave.get<Record<string, number>>(LANES_KEY) ?? {};
  // A width that gpu.pcie has already reported is not reported twice.
  const isUnreported = (gpu: GpuInfo) =>
    modelLanes(gpu) !== undefined &&
    !(gpu.uuid in reported && reported[gpu.uuid] === readingsOf(frame, gpu)('gpu_pcie_lanes'));
  const states: PresentState[] = [
    {
      metric: 'gpu_recovery_action',
      clearsWithinMs: 2000,
      isRequired: Number.parseInt(driverVersion, 10) >= FIRST_DRIVER_WITH_RECOVERY,
    },
    { metric: 'gpu_pcie_lanes', clearsWithinMs: 2000, appliesTo: isUnreported, expected: modelLanes, isRequired: true },
  ];
  await reportStates(context, gpus, states, frame);
}

/** Xids reach the gate as events, without this runner. It proves that the agent was watching for them. */
export const xidRunner = defineRunner({
  descriptor: gpuXid,
  notApplicable: declaresNoGpu,
  lacks: lacksGpu,
  async run(context) {
    const { report, telemetry, wave, parameters } = context;
    const subject = nodeSubject(context.nodeId);
    await reportReplays(context);
    // This takes a fresh sample, which also brings the events up to date.
    await reportPresent(context);
    const { source, problem = 'the kernel log cannot be read' } = telemetry.errorCoverage();
    const note = source === 'none' ? `NVML does not report Xids here, and ${problem.replace(/\.$/, '')}.` : undefined;
    report.measure({ metric: 'gpu_xids_watched', subject, value: Number(source !== 'none'), note });
    report.measure({ metric: 'gpu_xid_watch_lapses', subject, value: wave.lapses() });
    if (source === 'nvml') {
      reportUnseen(
        context,
        `Xids came from NVML; SXids, PCIe errors and Xids from before the agent started were not seen: ${problem}`,
      );
    }
    if (parameters.earlier === 0) return;
    for (const error of earlierErrors(context, parameters.earlier * 1000)) {
      const labels = { event: error.name, class: error.class };
      const meaning = `It means: ${error.meaning}.`;
      report.measure({
        metric: 'gpu_earlier_errors',
        subject: error.subject,
        value: error.count,
        labels,
        note: meaning,
      });
    }
  },
});
