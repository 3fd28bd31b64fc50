import assert from 'node:assert/strict';
import { test } from 'node:test';
import { nvmlFunctions, nvmlStructs } from '../../../agent/host/linux/nvml/nvml-abi.js';
import { NvmlLibrary } from '../../../agent/host/linux/nvml/nvml-library.js';
import { NvmlSession } from '../../../agent/host/linux/nvml/nvml-session.js';
import { limitFor, minimumOf } from '../../../shared/rules/measurement.js';
import { floorsOf } from '../../../subsystems/gpu/loads/providers.js';
import { readFixture } from '../../support/environment.js';
import { judgeOutput } from '../../support/judge-output.js';

const linesOf = (name) => readFixture(`h100/${name}`).match(/^\{.*/gm).map(JSON.parse);
const resultsOf = (name) => linesOf(name).filter(({ type }) => type === 'result');

const FIELD = nvmlStructs.nvmlFieldValue_t;
const NOT_SUPPORTED = 3;

/** Answers as the real library did: a call by its name and numbers, and a field by its id and scope. */
function replayedNvml() {
  const calls = linesOf('nvml.jsonl');
  const bytesOf = (text, length) => Buffer.concat([Buffer.from(text.slice(2), 'hex')], length);
  const fields = calls
    .filter(({ name }) => name === 'nvmlDeviceGetFieldValues')
    .flatMap(({ args: [, count, text] }) =>
      Array.from({ length: count }, (_, at) => bytesOf(text, count * FIELD.size).subarray(at * FIELD.size)),
    );
  const answer = (name, args) => {
    const found = calls.find(
      (call) =>
        call.name === name &&
        args.every((arg, at) => Buffer.isBuffer(arg) || call.args[at] === (arg?.toString() ?? null)),
    );
    for (const [at, arg] of args.entries())
      if (found && Buffer.isBuffer(arg)) arg.set(bytesOf(found.args[at], arg.length));
    return found?.status ?? NOT_SUPPORTED;
  };
  const call = Object.fromEntries(Object.keys(nvmlFunctions).map((name) => [name, (...args) => answer(name, args)]));
  call.nvmlDeviceGetFieldValues = (_device, _count, cells) => {
    for (let at = 0; at < cells.length; at += FIELD.size)
      fields.find((field) => field.compare(cells, at, at + 8, 0, 8) === 0)?.copy(cells, at, 0, FIELD.size);
    return 0;
  };
  return Object.assign(Object.create(NvmlLibrary.prototype), { call, out: Buffer.alloc(256) });
}

test("NVML's raw answers read as nvidia-smi shows the same GPU", () => {
  const session = new NvmlSession(replayedNvml());
  const { gpus, driverVersion } = session.describe();
  const shown = readFixture('tools/nvidia-smi-text/ok-h100-580.txt');
  for (const text of [driverVersion, gpus[0].uuid, gpus[0].serial, gpus[0].vbios, gpus[0].name])
    assert.ok(shown.includes(`: ${text}\n`), text);
  const { pciDeviceId, computeCapability, memoryBusBits, nvlinkCount, clusterUuid } = gpus[0];
  assert.deepEqual(
    [pciDeviceId, computeCapability, memoryBusBits, nvlinkCount, clusterUuid],
    ['2330', 90, 5120, undefined, undefined],
  );

  const { values } = session.sample(Infinity).gpus[0];
  const common = judgeOutput(shown).measurements.filter(({ metric }) => metric in values);
  assert.ok(common.length >= 28, `only ${common.length} metrics are in both`);
  // The two were read a moment apart, and nvidia-smi's power is an average.
  for (const { metric, value } of common)
    assert.ok(Math.abs(values[metric] - value) <= (/celsius|power_watts/.test(metric) ? 0.05 * value : 0), metric);
});

for (const tool of ['libcuda', 'pytorch']) {
  test(`a healthy H100 is over ${tool}'s floors, and under them once it has lost the stated share`, () => {
    for (const [rate, check, loss, expected] of [
      ['hbm', 'gpu.hbm-bandwidth', 0.15],
      ['burn', 'burn.sustained', 0.2],
      ['host-to-device', 'gpu.pcie', 0.5, 63e9],
    ]) {
      const limit = limitFor({ limits: floorsOf(rate) }, { conditions: { model: 'h100-sxm', tool } });
      const floor = minimumOf(limit, expected);
      for (const value of resultsOf(`${tool}/${check}.log`).flatMap(({ rates, flops }) => rates ?? flops))
        assert.ok(value > floor && value * (1 - loss) < floor, `${check}: ${value} against ${floor}`);
    }
  });

  test(`two healthy H100s give the same bits in ${tool}'s battery, and each case has its own`, () => {
    const [one, other] = ['', '.other-gpu'].map((gpu) =>
      resultsOf(`${tool}/gpu.corruption${gpu}.log`).map(({ digests }) => [...new Set(digests)].join()),
    );
    assert.deepEqual(one, other);
    assert.equal(new Set(one).size, tool === 'libcuda' ? 40 : 32);
  });
}
