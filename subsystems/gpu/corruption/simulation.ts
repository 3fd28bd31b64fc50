import { createHash } from 'node:crypto';
import { kernelCases } from '../../../agent/workloads/cuda/battery-cases.js';
import type { Json } from '../../../shared/model/json.js';
import type { SimGpu } from '../../../sim/sim-gpu.js';
import type { SimulatedProgram, Simulation } from '../../../sim/simulation.js';
import type { BatteryCase } from '../loads/provider.js';
import { isOnDriver } from '../simulation/python.js';

const SM_COUNT = 132;
const BAD_SM_ERROR_RATE = 0.1;
const REPEAT_MS = 1000;
const STACK = 'PyTorch 2.8.0+cu128, simulated battery';
const SCALES = [-4, 0, 4];
const FORMATS = {
  product: ['fp64', 'fp32', 'tf32', 'bf16', 'fp16', 'fp8', 'int8'],
  attention: ['bf16'],
  normalisation: ['fp32'],
  scatter: ['fp32'],
  training: ['bf16'],
};
const CASES = Object.entries(FORMATS).flatMap(([operator, formats]) =>
  formats.flatMap((format) => (operator === 'product' ? SCALES : [0]).map((scale) => ({ operator, format, scale }))),
);

/** One repeat of a case on a simulated GPU. `repeatable-corruption` affects every SM alike, so no SM is outvoted. */
function simulateCase(
  gpu: SimGpu,
  { operator, format, scale }: Pick<BatteryCase, 'operator' | 'format' | 'scale'>,
  seed: number,
): { digest: string; dissentingSms: number[] } {
  const { noise } = gpu;
  const isAlwaysWrong =
    gpu.hasFault('repeatable-corruption') &&
    format.toLowerCase() === FORMATS.product[noise.choice('corrupt-format', FORMATS.product.length)];
  const isWrongNow = gpu.hasFault('bad-sm') && noise.stream('bad-sm').next() < BAD_SM_ERROR_RATE;
  const errors = [isAlwaysWrong && gpu.uuid, isWrongNow && noise.stream('bad-sm').next()];
  const digest = createHash('sha256').update([operator, format, scale, seed, ...errors].join());
  return {
    digest: digest.digest('hex').slice(0, 16),
    dissentingSms: isWrongNow ? [noise.choice('bad-sm', SM_COUNT)] : [],
  };
}

const battery: SimulatedProgram = async ({ process, gpus, number, emit }) => {
  const [seed, repeats] = [number('seed'), number('repeats')];
  process.loadGpus({ kind: 'compute', durationMs: repeats * REPEAT_MS }, gpus);
  await process.sleep(repeats * REPEAT_MS);
  for (const gpu of gpus)
    for (const { operator, format, scale } of isOnDriver(process) ? kernelCases : CASES) {
      const one = { operator, format, scale };
      const runs = Array.from({ length: repeats }, () => simulateCase(gpu, one, seed));
      const own: Record<string, Json> = isOnDriver(process)
        ? { stack: 'libcuda kernels, simulated', dissentingSms: runs.map(({ dissentingSms }) => dissentingSms) }
        : { stack: STACK };
      emit(gpu, 'result', { ...own, ...one, digests: runs.map(({ digest }) => digest) });
    }
};

export const simulation: Simulation = {
  faults: [
    { kind: 'bad-sm', target: 'gpu', summary: 'One SM now and then computes a wrong bit' },
    {
      kind: 'repeatable-corruption',
      target: 'gpu',
      summary: 'One number format gives the same small error every time',
    },
  ],
  workloads: { battery },
};
