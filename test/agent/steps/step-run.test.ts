import assert from 'node:assert/strict';
import { test } from 'node:test';
import { redactSecrets } from '../../../agent/checks/redact-secrets.js';
import { CounterTally } from '../../../agent/steps/wave-watch.js';
import { bmcOf } from '../../../subsystems/host/simulation/ipmitool.js';
import { runSimulated } from '../../support/run-check.js';

const burn = { check: 'burn.sustained', parameters: { duration: 600 } };
const someonesJob = (world) => world.node('sim-001').gpu(3).takeLoad({ kind: 'compute', durationMs: 1e9 });

test("a check starts no load beside someone's job, unless forced", async () => {
  const refused = await runSimulated('gpu.hbm-bandwidth', { prepare: someonesJob });
  assert.deepEqual([refused.verdict, refused.result.status, refused.result.outputs], ['incomplete', 'skipped', []]);
  const forced = await runSimulated('gpu.hbm-bandwidth', { prepare: someonesJob, force: true });
  assert.equal(forced.result.status, 'completed');
});

test('an interrupted wave says that the running check was cut short, and that only the later ones never ran', async () => {
  let wave;
  const { verdict, reasons } = await runSimulated([burn, 'gpu.ecc'], {
    prepare: (world) => world.clock.after(120_000, () => wave.cancel()),
    onWave: (started) => {
      wave = started;
    },
  });
  assert.equal(verdict, 'incomplete');
  assert.deepEqual(
    reasons.map(({ message }) => /^sim-001: (.*?)\.(?: |$)/.exec(message)[1]),
    ['burn.sustained was cut short', 'gpu.ecc never ran'],
  );
});

test('the GPUs settle after a burn, before the next measurement', async () => {
  const secondsOfLast = async (checks) => {
    const { result } = await runSimulated(checks, { settings: { settle: 500 } });
    return (result.endedAtMs - result.startedAtMs) / 1000;
  };
  assert.ok((await secondsOfLast([burn, 'gpu.hbm-bandwidth'])) >= 500);
  assert.ok((await secondsOfLast(['gpu.hbm-bandwidth'])) < 100);
});

test('a lost power supply stops the load with no collector, and no later load starts', async () => {
  const { results, verdict, evidence } = await runSimulated([burn, 'gpu.hbm-bandwidth'], {
    settings: { telemetry: { period: 2 } },
    prepare: (world) =>
      world.clock.after(120_000, () => {
        bmcOf(world.node('sim-001')).lostSupplies.add(1);
      }),
  });
  assert.notEqual(verdict, 'pass');
  assert.deepEqual(
    results.map(({ status }) => status),
    ['cancelled', 'skipped'],
  );
  assert.ok(results[0].endedAtMs - results[0].startedAtMs < 500_000);
  assert.equal(evidence.events.filter(({ kind }) => kind === 'load-stopped').length, 1);
});

test("raw output is kept without the environment's secrets", () => {
  const environment = { HF_TOKEN: 'hf_abcdefghijk', USE_TOKEN: '1', PATH: '/usr/local/bin' };
  const text =
    'url?hf_abcdefghijk /usr/local/bin AWS_SECRET_ACCESS_KEY=xyz "WANDB_API_KEY": "abc", tokens=1 MAX_TOKENS=5';
  assert.equal(
    redactSecrets(text, environment),
    'url?[redacted] /usr/local/bin AWS_SECRET_ACCESS_KEY=[redacted] "WANDB_API_KEY": "[redacted]", tokens=1 MAX_TOKENS=5',
  );
});

test("a secret of the host's environment that a tool prints reaches neither evidence nor result", async () => {
  const prepare = ({ nodes: [{ processes }] }) => {
    processes.environment.HF_TOKEN = 'hf_abcdefghijk';
    processes.replace('slurmd', (process) => {
      process.printError('bad token hf_abcdefghijk');
      return 1;
    });
  };
  const { outputs, result } = await runSimulated('system.stack', { prepare });
  for (const text of [[...outputs.values()].join(), result.problems.join()])
    assert.match(text, /bad token \[redacted\]/);
});

test("a counter's increase survives its reset, a missing sample and the agent's restart", () => {
  const series = [{ metric: 'gpu_ecc_corrected_total', subject: { kind: 'gpu', id: 'g', label: '' } }];
  const frame = (second, value) => ({ series, atMs: second * 1000, values: Float64Array.of(value) });
  let saved;
  const first = new CounterTally({}, (state) => {
    saved = JSON.stringify(state);
  });
  for (const [second, value] of [100, 103, Number.NaN, 2, ...Array(10).fill(4)].entries())
    first.add(frame(second, value));
  const [{ increase, observedSeconds, latest }] = new CounterTally(JSON.parse(saved), () => {}).increasesUpTo(
    frame(60, 9),
  );
  assert.deepEqual([increase, observedSeconds, latest], [12, 60, 9]);
});
