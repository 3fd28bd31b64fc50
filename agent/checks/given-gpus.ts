import type { CheckDescriptor } from '../../shared/checks/descriptor.js';
import type { GpuInfo } from '../../shared/model/inventory.js';
import type { NodeContext } from './check-runner.js';

/**
 * The GPUs that a CUDA program would get from this environment, in the order of `gpus`. Without device cgroups, that
 * is Slurm's only way to confine a job. An ambiguous list selects no GPU.
 */
export function givenGpus(gpus: GpuInfo[], environment: Record<string, string | undefined>): GpuInfo[] {
  const { CUDA_VISIBLE_DEVICES: list, CUDA_DEVICE_ORDER: order } = environment;
  if (list === undefined) return gpus;
  const given = new Set<GpuInfo>();
  let hasIndex = false;
  for (const name of list.split(',').map((each) => each.trim())) {
    const isIndex = /^\d+$/.test(name);
    const [gpu, another] = gpus.filter(({ index, uuid }) =>
      isIndex ? index === Number(name) : name.startsWith('GPU-') && uuid.startsWith(name),
    );
    // CUDA stops at the first name that is invalid, such as -1. A MIG device is no whole GPU, and ends the list too.
    if (!gpu || another) break;
    if (given.has(gpu)) return [];
    given.add(gpu);
    hasIndex ||= isIndex;
  }
  // By default CUDA numbers the fastest GPU first, which is the order of the bus only where all are alike.
  const isBusOrder = order === 'PCI_BUS_ID' || gpus.every(({ pciDeviceId }) => pciDeviceId === gpus[0]?.pciDeviceId);
  return hasIndex && !isBusOrder && given.size < gpus.length ? [] : gpus.filter((gpu) => given.has(gpu));
}

/** A sentence on the node's GPUs that may not be loaded; `undefined` where there are none. */
export function describeLeftOut({ gpus, host }: Pick<NodeContext, 'gpus' | 'host'>): string | undefined {
  const { environment } = host.processes;
  const given = givenGpus(gpus, environment);
  const indices = gpus.filter((gpu) => !given.includes(gpu)).map(({ index }) => index);
  if (indices.length === 0) return undefined;
  return `CUDA_VISIBLE_DEVICES="${environment.CUDA_VISIBLE_DEVICES}" keeps load off GPU ${indices.join(', ')}.`;
}

/**
 * The node as a check sees it. A check that loads GPUs, or reads a load's results, sees only the GPUs that were given.
 */
export function nodeSeenBy(descriptor: Pick<CheckDescriptor, 'load' | 'readsLoad'>, node: NodeContext): NodeContext {
  if (!node.mayLoadSomeGpus || (descriptor.load === 'none' && !descriptor.readsLoad)) return node;
  const gpus = givenGpus(node.gpus, node.host.processes.environment);
  return gpus.length > 0 ? { ...node, gpus } : node;
}
