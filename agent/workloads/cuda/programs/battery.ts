import { inputMasks, kernelCases } from '../battery-cases.js';
import type { ProgramOnEach } from '../device.js';
import { versionOf } from '../modules.js';
import { SmVote } from '../sm-vote.js';
import { progress } from '../worker.js';

/** The digests depend on this number, so it is the same on every GPU. A launch takes some tens of milliseconds. */
const ROUNDS = 2 ** 17;

/** Runs each case that the GPU and its driver can, on every SM. */
export const battery: ProgramOnEach = (device, flags) => {
  const stack = `libcuda kernels ${versionOf(['battery', 'fp8'])}`;
  const vote = new SmVote(device);
  for (const { module, kernel, ...which } of kernelCases) {
    if (module === 'fp8' && !device.canRun(module)) continue;
    const launch = device.kernel(module, kernel, { blockForEachSm: true });
    const runs = Array.from({ length: Number(flags.repeats ?? 1) }, () => {
      progress(`${which.operator} in ${which.format}`);
      launch(vote.open(), Number(flags.seed ?? 0), ROUNDS, ...inputMasks(which));
      return vote.count();
    });
    device.report({
      stack,
      ...which,
      digests: runs.map((run) => run.digest),
      dissentingSms: runs.map((run) => run.dissentingSms),
    });
  }
  vote.requireEverySm();
};
