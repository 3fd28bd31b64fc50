import { type CheckContext, defineRunner } from '../../../agent/checks/check-runner.js';
import { summarizeRepeats } from '../../../shared/analysis/statistics.js';
import { gpuModelOf } from '../../../shared/catalogue.js';
import type { Labels } from '../../../shared/model/measurement.js';
import { nodeSubject } from '../../../shared/model/subject.js';
import { reportCollectives } from '../../fabric/collective-runs.js';
import { chooseProvider, lacksProvider, providerOf } from '../../gpu/loads/choose-provider.js';
import { declaresNoGpu } from '../../gpu/needs.js';
import { fullBoardOf, nvlinkCollectivesCheck } from './check.js';

async function exchangeInstead(
  context: CheckContext<{ repeats: number }>,
  labels: Labels,
  model?: string,
): Promise<void> {
  const { report } = context;
  const run = await (await chooseProvider(context, 'exchange')).exchange(context, context.parameters);
  if (!run) return report.incomplete('cut-short', 'The exchange that stands in for NCCL gave no result.');
  const subject = nodeSubject(context.nodeId);
  report.measure({ metric: 'nccl_wrong_values', subject, value: run.wrongValues });
  if (run.busBytesPerSecond.length === 0) return;
  const rate = { ...summarizeRepeats(run.busBytesPerSecond), conditions: { ...run.conditions, model } };
  report.measure({ metric: 'nvlink_exchange_bytes_per_second', subject, labels, ...rate });
  report.incomplete(
    'unsupported',
    'NCCL is not installed (nccl-tests, PyTorch or libnccl2), so a checked all-pairs exchange ran in place of collectives.',
  );
}

export const nvlinkCollectivesRunner = defineRunner({
  descriptor: nvlinkCollectivesCheck,
  notApplicable: (node) => (node.gpus.length === 1 ? 'The node has one GPU.' : declaresNoGpu(node)),
  async lacks(node) {
    const lacks = await lacksProvider(node, 'reduce');
    if (lacks.length === 0 || (await lacksProvider(node, 'exchange')).length > 0) return lacks;
    return lacks.map((lack) => ({ ...lack, when: { unsupported: 'incomplete' } }));
  },
  async providers(node, wanted) {
    const withNccl = await providerOf(node, 'reduce', { wanted });
    return withNccl.length > 0
      ? withNccl
      : (await providerOf(node, 'exchange', {})).map((name) => `${name} without NCCL`);
  },
  async run(context) {
    const { gpus, parameters, report } = context;
    const [labels, model] = [{ gpus: String(gpus.length) }, gpus[0] && gpuModelOf(gpus[0])];
    if (gpus.length !== fullBoardOf(model))
      report.note(
        `No floor is built in for collectives over ${gpus.length} of these GPUs: the rates are compared only with peers.`,
      );
    if ((await lacksProvider(context, 'reduce')).length > 0) return exchangeInstead(context, labels, model);
    const provider = await chooseProvider(context, 'reduce');
    reportCollectives(context, await provider.reduce(context, parameters), { labels });
  },
});
