import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { describe, test } from 'node:test';
import fc from 'fast-check';
import { isMetricName } from '../../shared/catalogue.js';
import { cleanOutput } from '../../shared/parsing/clean-output.js';
import { formatNames } from '../../subsystems/formats.js';
import { fixturePath, readFixture } from '../support/environment.js';
import { judgeOutput } from '../support/judge-output.js';

const seeded = { seed: Number(process.env.FORMAT_SEED ?? 1), numRuns: Number(process.env.FORMAT_RUNS ?? 25) };

/** These are lists with no count or closing line, so their first lines are a whole output too. */
const OPEN_ENDED = new Set([
  'dcgm-dmon',
  'dcgm-exporter',
  'dcgm-health',
  'fabric-manager-log',
  'nccl-log',
  'nvidia-smi-csv',
  'nvidia-smi-dmon',
  'nvidia-smi-table',
  'nvidia-smi-text',
  'superbench',
  'ethtool-stats',
  'ipmi-sel',
  'ipmi-sensors',
  'kernel-log',
  'slurm-topology',
]);

/** Fixtures of several whole runs or devices, with nothing to say how many. */
const MAY_END_EARLY = new Set([
  'gdsio/ok-cpu-write-verified.txt',
  'ibstat/ok-uncabled-ethernet.txt',
  'ibstatus/ok-uncabled-ethernet.txt',
  'ibstatus/fault-no-subnet-manager.txt',
  'ibv-devinfo/ok-verbose.txt',
  'mlxlink/ok-two-ports.txt',
  'ibv-devinfo/fault-second-port-down.txt',
]);

const eachLine = (change) => (text) => text.replace(/\n$/, '').split('\n').map(change).join('\n').concat('\n');
const prefixed = (prefix) => eachLine((line) => prefix + line);

const disguises = {
  CRLF: (text) => text.replaceAll('\n', '\r\n'),
  'a byte-order mark': (text) => `\ufeff${text}`,
  colours: eachLine((line) => `\x1b[1;32m${line}\x1b[0m\x1b[K`),
  'no-break spaces': (text) => text.replaceAll(' ', '\u00a0'),
  mpirun: prefixed('[1,0]<stdout>:'),
  srun: prefixed(' 0: '),
  torchrun: prefixed('[rank0]:'),
  pdsh: prefixed('gpu-017: '),
  'CI and srun': prefixed('2026-03-01T10:00:00.1234567Z 0: '),
};

const NOISE = [
  'srun: job 4711 has been allocated resources',
  'Warning: Permanently added host to the list of known hosts.',
];

function assertSound({ status, measurements, problems }) {
  assert.ok(['ok', 'fault', 'incomplete'].includes(status));
  assert.ok(status === 'ok' || problems.length > 0, 'it says why');
  for (const { metric, value } of measurements)
    assert.ok(isMetricName(metric) && Number.isFinite(value), `${metric} is ${value}`);
}

const essence = ({ status, measurements, events }) => ({ status, measurements, events });

function testFixture(format, name) {
  const raw = readFixture(`tools/${format}/${name}`);
  const text = cleanOutput(raw);
  const whole = judgeOutput(raw, format);
  const position = fc.nat(text.length - 1);
  assertSound(whole);
  assert.equal(whole.status, name.split('-')[0], whole.problems.join('; '));
  if (whole.status === 'ok') assert.equal(judgeOutput(raw)?.format, format, 'it is recognised');

  for (const [disguise, apply] of Object.entries(disguises)) {
    assert.deepEqual(essence(judgeOutput(apply(text), format)), essence(whole), `with ${disguise}`);
  }

  const lines = text.split('\n');
  const withNoise = (at, noise) => {
    const output = judgeOutput(lines.toSpliced(at, 0, noise).join('\n'), format);
    assert.deepEqual(essence(output), essence(whole), `with noise before line ${at + 1}`);
  };
  fc.assert(fc.property(fc.nat(lines.length - 1), fc.constantFrom(...NOISE), withNoise), seeded);

  const cutAt = (at) => {
    const cut = judgeOutput(text.slice(0, at), format);
    assertSound(cut);
    if (cut.status !== 'ok' || OPEN_ENDED.has(format)) return;
    // It may stop between two whole runs or devices. Then it holds no value that the whole does not.
    const known = new Set(whole.measurements.map(({ metric, value }) => `${metric} ${value}`));
    const invented = cut.measurements.filter(
      ({ metric, value }) => !known.has(`${metric} ${value}`) && !/count|ranks/.test(metric),
    );
    assert.deepEqual(invented, [], `cut after ${JSON.stringify(text.slice(0, at).slice(-40))}`);
    assert.ok(cut.measurements.length > 0, `ok with no value, cut at ${at}`);
    const lost = whole.status !== 'ok' || cut.measurements.length < whole.measurements.length;
    assert.ok(
      !lost || MAY_END_EARLY.has(`${format}/${name}`),
      `ok when cut after ${JSON.stringify(text.slice(0, at).slice(-40))}`,
    );
  };
  fc.assert(fc.property(position, cutAt), seeded);

  const garble = (edits) => {
    const edit = (so, [at, length, junk]) => so.slice(0, at) + junk + so.slice(at + length);
    assertSound(judgeOutput(edits.reduce(edit, text), format));
  };
  const junk = fc.oneof(
    fc.string({ unit: 'binary', maxLength: 8 }),
    fc.constantFrom('\n', '"', '{', '-1', '1e999', '__proto__'),
  );
  fc.assert(
    fc.property(fc.array(fc.tuple(position, fc.nat(30), junk), { minLength: 1, maxLength: 5 }), garble),
    seeded,
  );
}

for (const format of formatNames) {
  describe(format, () => {
    const names = readdirSync(fixturePath(`tools/${format}`));
    test('has a healthy fixture', () => assert.ok(names.some((name) => name.startsWith('ok-'))));
    for (const name of names)
      test(`${name} reads the same in disguise, and is safe to cut and garble`, () => testFixture(format, name));
    test('nothing, prose and long runs of one character are never ok', () => {
      // A pattern that backtracks would take minutes over these.
      const runs = [' ', '\n', '1', '[', '{"a":', '|', '0: ', '\t'].map((unit) => unit.repeat(50_000));
      for (const text of ['', 'bash: line 1: command not found\n', ...runs]) {
        assert.notEqual(judgeOutput(text, format).status, 'ok', JSON.stringify(text.slice(0, 20)));
      }
    });
  });
}
