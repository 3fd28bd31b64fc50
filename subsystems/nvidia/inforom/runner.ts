import { defineRunner } from '../../../agent/checks/check-runner.js';
import { gpuSubject } from '../../../shared/model/subject.js';
import { declaresNoGpu, expectGpus, lacksGpu } from '../../gpu/needs.js';
import { gpuInforom } from './check.js';

export const inforomRunner = defineRunner({
  descriptor: gpuInforom,
  notApplicable: declaresNoGpu,
  lacks: lacksGpu,
  async run(context) {
    const { report } = context;
    for (const gpu of await expectGpus(context)) {
      if (gpu.inforomValid === undefined)
        report.problem('The driver does not validate the InfoROM here; that needs NVML.');
      else
        report.measure({ metric: 'gpu_inforom_corrupt', subject: gpuSubject(gpu), value: Number(!gpu.inforomValid) });
    }
  },
});
