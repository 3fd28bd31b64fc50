import { defineRunner } from '../../../agent/checks/check-runner.js';
import { reportUnseen } from '../../../agent/checks/unseen.js';
import { gpuSpecOf } from '../../../shared/catalogue.js';
import { gpuSubject } from '../../../shared/model/subject.js';
import { declaresNoGpu, lacksGpu } from '../needs.js';
import { readingsOf, reportIncrease } from '../readings.js';
import { gpuEcc } from './check.js';

const LEVELS = [
  'gpu_remap_failed',
  'gpu_remap_pending',
  'gpu_sram_threshold_exceeded',
  'gpu_repair_pending',
  'gpu_memory_unrepairable',
  'gpu_ecc_uncorrected_since_load',
  'gpu_ecc_corrected_total',
  'gpu_ecc_uncorrected_total',
] as const;

export const eccRunner = defineRunner({
  descriptor: gpuEcc,
  notApplicable: declaresNoGpu,
  lacks: lacksGpu,
  async run(context) {
    const { gpus, report, wave, telemetry } = context;
    report.expect(gpus.map(gpuSubject));
    const [counters, frame] = await Promise.all([wave.counters(), telemetry.sampleNow()]);
    for (const gpu of gpus) {
      const subject = gpuSubject(gpu);
      if (gpu.eccEnabled === false) {
        report.problem(`ECC is off on ${subject.label}: turn it on with nvidia-smi -e 1, and reboot.`);
        continue;
      }
      const read = readingsOf(frame, gpu);
      reportIncrease(report, counters, gpu, 'gpu_ecc_corrected_errors');
      reportIncrease(report, counters, gpu, 'gpu_ecc_uncorrected_errors');
      for (const metric of LEVELS) {
        const value = read(metric);
        if (value !== undefined) report.measure({ metric, subject, value });
      }
      if (read('gpu_ecc_uncorrected_total') === undefined) report.problem(`${subject.label} gives no ECC counts.`);
      // Every known model remaps rows; older GPUs and drivers lack the flags.
      else if (gpuSpecOf(gpu.pciDeviceId) && read('gpu_remap_failed') === undefined) {
        report.incomplete('unsupported', `${subject.label} does not show its remapped rows.`);
      } else if (read('gpu_ecc_uncorrected_since_load') === undefined)
        reportUnseen(context, 'The ECC errors since the driver loaded cannot be read.');
      else if (read('gpu_sram_threshold_exceeded') === undefined)
        reportUnseen(context, 'The SRAM error flag cannot be read. That needs root and a recent driver.');
    }
  },
});
