import { AirworthyError, messageOf } from '../shared/errors.js';
import { type Clock, sleep } from '../shared/time/clock.js';
import { readAttribute } from './host/files.js';
import type { Host } from './host/host.js';

const POLL_MS = 10_000;

/**
 * A pod gets the driver's libraries only if the driver is there when its container is made. This rejects where the
 * driver came later and the library is absent, since Kubernetes then makes a new container, which has it. It resolves
 * where a restart would cure nothing: outside a pod that asks for GPUs, or with a driver that was there from the start.
 */
export async function watchForLateDriver(
  { files, nvml }: Pick<Host, 'files' | 'nvml'>,
  clock: Clock,
  env: Record<string, string | undefined>,
  signal: AbortSignal,
): Promise<void> {
  const isLoaded = async (): Promise<boolean> =>
    (await readAttribute(files, '/sys/module/nvidia/initstate')) === 'live';
  if (!env.KUBERNETES_SERVICE_HOST || (env.NVIDIA_VISIBLE_DEVICES || 'void') === 'void' || (await isLoaded())) return;
  while (!(await isLoaded())) await sleep(clock, POLL_MS, signal);
  const problem = await nvml.describe().then(() => '', messageOf);
  if (problem.startsWith('NVML cannot be loaded'))
    throw new AirworthyError(
      'unavailable',
      'the NVIDIA driver loaded after this container started, so the container must be recreated',
    );
}
