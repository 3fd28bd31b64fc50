import assert from 'node:assert/strict';
import { test } from 'node:test';
import { readFixture } from '../../support/environment.js';
import { judgeOutput } from '../../support/judge-output.js';
import { runSimulated } from '../../support/run-check.js';
import { assertOutcome, hanging, onFirstNode, without } from '../gpu/outcomes.js';

const CHECK = 'fabric.link-quality';
const healthy = readFixture('tools/mlxlink/ok-two-ports.txt');
const valuesOf = ({ measurements }, wanted) =>
  measurements.filter(({ metric }) => metric === wanted).map(({ value, labels }) => `${labels.port} ${value}`);

test('each link is named by its command, and copper has no light', () => {
  const output = judgeOutput(healthy.replaceAll('+ mlx', 'root@gpu07:~# mlx'));
  assert.deepEqual([output.format, output.status, output.problems], ['mlxlink', 'ok', []]);
  assert.deepEqual(valuesOf(output, 'link_raw_errors_per_bit'), ['mlx5_0 8e-9', 'mlx5_8 0']);
  assert.deepEqual(valuesOf(output, 'link_optical_margin_decibels'), ['mlx5_0 10.06', 'mlx5_0 9.963']);
});

test('the limits follow retransmission, the time counted and the module', () => {
  const symbols = [/(?<=Symbol BER +: ).*/, '3E-13'];
  for (const [changes, status, problem] of [
    [[['5E-15', '8E-12']], 'ok', /^$/],
    [
      [
        ['5E-15', '8E-12'],
        ['_PLR', ''],
      ],
      'fault',
      /mlx5_0.*after error correction.* 8e-12/,
    ],
    [[['5E-15', '2E-11']], 'fault', /after error correction/],
    [[symbols], 'fault', /symbol bit error rate/],
    [[symbols, ['3120.4', '4.0']], 'ok', /^$/],
    [[[': 8E-9', ': 4E-5']], 'ok', /with little margin/],
    [[['-0.350', '-9.9']], 'ok', /Clean the fiber/],
    [[['-0.350', '-11.2']], 'fault', /-0.79 dB/],
    [[['-0.350', '5.8']], 'ok', /^$/],
    [[['-0.350', '6.5']], 'fault', /-0.5 dB/],
    [[['-0.350', '-40']], 'ok', /^$/],
    [[['[-10.41..6]', '[0..0]']], 'ok', /^$/],
    [[[/55\n$/, '']], 'incomplete', /mlx5_8 has no bit error rates/],
    [[[': Active', ': Polling']], 'incomplete', /mlx5_0 is not up/],
    [[[/Raw Physical BER +: 15E-255\n$/, '']], 'incomplete', /mlx5_8 has no bit error rates/],
  ]) {
    const output = judgeOutput(changes.reduce((text, [from, to]) => text.replace(from, to), healthy));
    assert.equal(output.status, status, String(changes));
    assert.match(output.problems.join(), problem, String(changes));
  }
});

test('its JSON reads as its text does, though the module comes first', () => {
  const documentOf = (rate) => {
    const output = {
      'Module Info': { 'Rx Power Current [dBm]': '1.5,-2 [-10..6]' },
      'Operational Info': { State: 'Active' },
      'Physical Counters and BER Info': { 'Effective Physical BER': rate, 'Raw Physical BER': '1E-8' },
    };
    return JSON.stringify({ result: { output }, status: { code: 0, message: 'success' } }, null, '\t').replaceAll(
      '":',
      '" :',
    );
  };
  const output = judgeOutput(`${documentOf('15E-255')}\n${documentOf('1E-9')}\n`);
  assert.equal(output.status, 'fault');
  assert.deepEqual(valuesOf(output, 'link_effective_errors_per_bit'), ['link 1 0', 'link 2 1e-9']);
  assert.deepEqual(valuesOf(output, 'link_optical_margin_decibels'), ['link 1 8', 'link 2 8']);
});

test('a dirty fiber fails its own rail, which still has its rate', async () => {
  const sound = await runSimulated(CHECK);
  assertOutcome(sound, 'pass');
  assert.ok(['mlx5_0', 'eth0'].every((name) => sound.result.subjects.some(({ label }) => label === name)));
  const node = await runSimulated(['fabric.ports', CHECK], { faults: ['dirty-fiber@sim-001/3'] });
  assertOutcome(node, 'fail', [`${CHECK}/effective`], /mlx5_3.* 6e-12/);
});

test('it does not apply without the tool, and is incomplete where the tool gives no rate', async () => {
  const absent = await runSimulated(['fabric.ports', CHECK], without('mlxlink'));
  assert.deepEqual([absent.verdict, absent.notApplicable.map(({ check }) => check)], ['pass', [CHECK]]);
  assertOutcome(await runSimulated(CHECK, hanging('mlxlink')), 'incomplete', [`${CHECK}/completed`]);
  const asUser = onFirstNode(({ processes }) => Object.assign(processes, { isRoot: false }));
  assertOutcome(await runSimulated(CHECK, asUser), 'incomplete', [`${CHECK}/completed`], /needs root/);
  const refusing = onFirstNode(({ processes }) =>
    processes.replace('mlxlink', (process) => process.fail(1, '-E- Failed to send access register')),
  );
  assertOutcome(await runSimulated(CHECK, refusing), 'incomplete', [`${CHECK}/effective`], /access register/);
});
