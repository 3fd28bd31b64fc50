import type { CheckContext } from '../../../../agent/checks/check-runner.js';
import { FULL_RATE_BYTES } from '../../tools/nccl-tests.js';
import { meetAlone, meetGroup } from '../../workloads/rendezvous.js';
import { runWorkload } from '../../workloads/run-workload.js';
import { pinImage, runBriefly } from '../../workloads/workload-command.js';
import { pyTorchLacks } from '../../workloads/workload-lacks.js';
import { CPU_BYTES, ownLoads, runCollective } from '../own-loads.js';
import { COLLECTIVES, type Collective, type CollectiveRun, type Loads, type ProviderRunner } from '../provider.js';

export { workloadLacks as lacks } from '../../workloads/workload-lacks.js';

export const isAbsent: ProviderRunner['isAbsent'] = async (machine) => (await pyTorchLacks(machine)).length > 0;

const WARM_UP_MS = 120_000;

/** Imports PyTorch once, so that the load's own start finds it in the page cache. */
export const prepare: ProviderRunner['prepare'] = async (context) => {
  const { clock, signal } = context;
  await pinImage(context);
  const startMs = clock.monotonicMs();
  await runBriefly(context, ['pulse', '--help'], { deadlineMs: WARM_UP_MS, signal });
  return (clock.monotonicMs() - startMs) / 1000;
};

export const { burn, copy, sweep, pulse, battery } = ownLoads(runWorkload);

async function runCollectives(
  context: CheckContext<unknown>,
  scope: 'node' | 'group',
  { repeats, envOf }: { repeats: number; envOf?(operation: Collective): Record<string, string> },
): Promise<CollectiveRun[]> {
  const runs: CollectiveRun[] = [];
  for (const [index, operation] of COLLECTIVES.entries()) {
    const rendezvous = scope === 'group' ? await meetGroup(context, `collective-${index}`) : meetAlone(context);
    if (!rendezvous) continue;
    if (rendezvous.ranks < 2) {
      context.report.incomplete('unsupported', `${operation} needs two GPUs or more`);
      continue;
    }
    const roomBytes =
      context.settings.workloads.device === 'cpu' ? CPU_BYTES : (rendezvous.memoryBytes ?? Infinity) / 4;
    const bytes = Math.floor(Math.min(FULL_RATE_BYTES, roomBytes));
    const launch = { rendezvous, env: envOf?.(operation) };
    const run = await runCollective(runWorkload, context, { operation, bytes, repeats }, launch);
    if (run) runs.push({ operation, ...run });
  }
  return runs;
}

export const reduce: Loads['reduce'] = (context, options) => runCollectives(context, 'node', options);
export const reduceGroup: Loads['reduceGroup'] = (context, options) => runCollectives(context, 'group', options);
