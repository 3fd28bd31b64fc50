import { type CheckContext, defineRunner } from '../../../agent/checks/check-runner.js';
import { describeGpus, nodeFact } from '../../../agent/checks/node-facts.js';
import { gpuModelOf } from '../../../shared/catalogue.js';
import type { GpuInfo } from '../../../shared/model/inventory.js';
import { type Order, serialKey } from '../../../shared/model/order.js';
import { gpuSubject, partSubject } from '../../../shared/model/subject.js';
import { surveyRails, withoutFabric } from '../../fabric/rails.js';
import { declaresNoGpu } from '../../gpu/needs.js';
import { orderCheck } from './check.js';

type Context = CheckContext<Order>;

function modelKey(name: string): string {
  return name.toUpperCase().replace(/^NVIDIA|[^A-Z0-9]/g, '');
}

function reportSerial(context: Context, ordered: string): void {
  const { serial } = context.inventory;
  if (serial === undefined)
    context.report.incomplete('unsupported', "The system's serial cannot be read from DMI. Run the agent as root.");
  else nodeFact(context, 'serial', serial, { expected: serialKey(serial) === serialKey(ordered) ? serial : ordered });
}

/** The length of the list is not checked, since the GPUs of one module may share a serial. */
function reportGpuSerials(context: Context, gpus: GpuInfo[], ordered: string[]): void {
  const { report } = context;
  const listed = new Set(ordered.map(serialKey));
  const absent = ordered.filter((one) => !gpus.some(({ serial = '' }) => serialKey(serial) === serialKey(one)));
  for (const gpu of gpus) {
    const [subject, value] = [gpuSubject(gpu), gpu.serial];
    if (value === undefined) report.incomplete('unsupported', `${subject.label} does not report its serial.`);
    else {
      const expected = listed.has(serialKey(value)) ? value : absent.join(' or ') || 'one that was ordered';
      report.fact({ name: 'gpu_serial', subject, value, expected });
    }
  }
  // Where another GPU stands in its place, that one's finding names it.
  if (absent.length > 0 && gpus.every(({ serial = '' }) => listed.has(serialKey(serial))))
    nodeFact(context, 'ordered_gpu', 'absent', { expected: 'fitted', note: `No GPU has ${absent.join(' or ')}.` });
}

/** What the node's settings declare absent is tested by no check, so it does not count as delivered. */
async function reportGpus(context: Context): Promise<void> {
  const { report, parameters } = context;
  const { gpuCount, gpuModel, gpuSerials } = parameters;
  const note = declaresNoGpu(context);
  const system = note ? { gpus: [] } : await describeGpus(context);
  if ('failure' in system) return report.incomplete('unsupported', `The GPUs cannot be read: ${system.failure}`);
  const { gpus } = system;
  const expected = gpuCount ?? (gpus.length || 'one or more');
  nodeFact(context, 'gpu_count', String(gpus.length), { expected: String(expected), note });
  if (gpuSerials) reportGpuSerials(context, gpus, gpuSerials);
  if (gpuModel === undefined) return;
  for (const gpu of gpus) {
    const value = gpuModelOf(gpu);
    const isSame = [value, gpu.name].map(modelKey).includes(modelKey(gpuModel));
    report.fact({ name: 'gpu_model', subject: gpuSubject(gpu), value, expected: isSame ? value : gpuModel });
  }
}

async function reportRails(context: Context): Promise<void> {
  const { report, nodeId, parameters } = context;
  const { railCount, railGbps } = parameters;
  const note = withoutFabric(context);
  const rails = note ? [] : (await surveyRails(context)).rails.filter(({ state }) => state !== 'absent');
  const expected = railCount ?? (rails.length || 'one or more');
  nodeFact(context, 'rail_count', String(rails.length), { expected: String(expected), note });
  if (railGbps === undefined) return;
  for (const { name, gbps, state } of rails) {
    const subject = partSubject('port', nodeId, name);
    if (gbps > 0) report.fact({ name: 'rail_rate', subject, value: `${gbps} Gb/s`, expected: `${railGbps} Gb/s` });
    else report.incomplete('unsupported', `${name} shows no rate: it is ${state}.`);
  }
}

export const orderRunner = defineRunner({
  descriptor: orderCheck,
  async run(context) {
    const { serial, gpuCount, gpuModel, gpuSerials, railCount, railGbps } = context.parameters;
    if (Object.keys(context.parameters).length === 0)
      return context.report.incomplete('not-applicable', 'The inventory states no order for this node.');
    if (serial !== undefined) reportSerial(context, serial);
    if ((gpuCount ?? gpuModel ?? gpuSerials) !== undefined) await reportGpus(context);
    if ((railCount ?? railGbps) !== undefined) await reportRails(context);
  },
});
