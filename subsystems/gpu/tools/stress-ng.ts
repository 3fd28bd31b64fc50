import type { Command } from '../../../agent/host/processes.js';
import type { HostInventory } from '../../../shared/model/inventory.js';

/** stress-ng's other exit statuses mean a lack of resources or support, which says nothing about the hardware. */
export const STRESS_NG_STRESSOR_FAILED = 2;

const MEMORY_WORKERS = 4;
/** A container sees its host's memory, of which it may use far less. */
const CONTAINER_WORKER_BYTES = 2 ** 28;

/** Loads half of the CPUs, which leaves the rest to feed the GPUs, and at most half of the memory. */
export function stressNgCommand({ cpuCount, memoryBytes, environment }: HostInventory, seconds: number): Command {
  const inContainer = environment === 'container';
  const cpuWorkers = inContainer ? 2 : Math.max(1, Math.floor(cpuCount / 2) - MEMORY_WORKERS);
  // Versions differ on whether --vm-bytes is for each worker or for all.
  const bytes = inContainer ? CONTAINER_WORKER_BYTES : memoryBytes / 2 / MEMORY_WORKERS;
  const memory = ['--vm', String(MEMORY_WORKERS), '--vm-bytes', `${Math.ceil(bytes / 2 ** 20)}M`];
  const args = ['--cpu', String(cpuWorkers), ...memory, '--verify', '--timeout', `${Math.ceil(seconds)}s`];
  // stress-ng refuses to start in a folder that it cannot write to.
  return { program: 'stress-ng', args, cwd: '/tmp' };
}
