import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { analyzePaths, lines, writeAll } from '../support/analyze.js';
import { airworthy } from '../support/cli.js';
import { readFixture } from '../support/environment.js';
import { writeTrainingLog } from '../support/telemetry-log.js';

const xml = readFixture('tools/nvidia-smi-xml/ok-two-h200.xml');
const xidAt = (bus) =>
  `[ 9100.3] NVRM: Xid (PCI:0000:${bus}:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus.\n`;
const analyze = (files, flags) => analyzePaths([writeAll(files)], flags);
const rates = `node,gpu,h2d_gbs\n${lines(16, (i) => `gpu0${(i >> 1) + 1},${i % 2},${i === 1 ? 27 : 55}`)}`;
const hotLog = () =>
  readFileSync(writeTrainingLog({ change: ({ gpu, celsius }) => ({ celsius: celsius + (gpu === 1 ? 19 : 0) }) }));

test("an Xid's address becomes the GPU's index and serial, and two files that show it give one finding", async () => {
  const { findings } = await analyze({
    'gpu01/dmesg.txt': xidAt('2b'),
    'gpu01/old-dmesg.txt': xidAt('2b').repeat(2),
    'gpu01/nvidia-smi.xml': xml,
    'gpu02/dmesg.txt': xidAt('2b'),
  });
  assert.deepEqual(
    findings.map(({ subject, gpu }) => [subject, gpu?.serial]),
    [
      ['gpu01/1', '1650000000101'],
      ['gpu02', undefined],
    ],
  );
  assert.match(findings[0].message, /^gpu01 GPU 1 \(.*serial 1650000000101, at 0000:2b:00.0\): Xid 79/);
});

test('no serial is named where the files disagree on it, or a tool saw only some GPUs', async () => {
  const swapped = xml.replace('1650000000101', '1650000000999').replace('GPU-00000001', 'GPU-00000999');
  const { findings } = await analyze({
    'gpu01/dmesg.txt': xidAt('2b'),
    'gpu01/nvidia-smi.xml': xml,
    'gpu01/nvidia-smi.txt': swapped,
  });
  assert.deepEqual(
    findings.map(({ subject, gpu }) => [subject, gpu.serial, gpu.uuid]),
    [['gpu01/1', undefined, undefined]],
  );

  const serialsWith = async (...cells) => {
    const copies = `nvbandwidth Version: v0.8\nDevice 0: NVIDIA H200\n\nRunning device_local_copy.\n0 ${cells.join(' ')}\n\nSUM device_local_copy ${(900 * cells.length).toFixed(2)}\n`;
    const report = await analyze({ 'gpu01/nvbandwidth.txt': copies, 'gpu01/nvidia-smi.xml': xml });
    return report.findings.filter(({ kind }) => kind === 'spec').map(({ gpu }) => gpu?.serial);
  };
  assert.deepEqual(await serialsWith('900.00', '900.00'), ['1650000000100', '1650000000101']);
  assert.deepEqual(await serialsWith('900.00'), [undefined]);
});

test('one folder may mix logs, telemetry and tables, and what is none of them is named', async () => {
  const { findings, unread } = await analyze({
    'gpu01/nvidia-smi.xml': xml,
    'gpu02/dmesg.txt': xidAt('1b'),
    'gpu03/nvidia-smi.csv': hotLog(),
    'gpu04/nvidia-smi.csv': 'timestamp, index, temperature.gpu\n2026-01-05 10:00, 0, 4x0y\n2026-01-05 10:01, 0, 40\n',
    'results.csv': rates,
    'contacts.csv': 'who,phone\nfront desk,none\nhall,none\n',
    'README.md': 'Hall 2',
  });
  assert.deepEqual([...new Set(findings.map(({ effect, subject }) => `${effect} ${subject}`))].sort(), [
    'advise gpu03/1',
    'fail gpu01/1',
    'fail gpu02',
    'incomplete gpu04',
  ]);
  assert.equal(findings.find(({ subject }) => subject === 'gpu01/1').gpu.serial, '1650000000101');
  assert.deepEqual(unread.map(({ file }) => file.split('/').at(-1)).sort(), ['README.md', 'contacts.csv']);
});

test("a kernel's line among a table's rows is read too", async () => {
  const table = `index, name, temperature.gpu, power.draw, clocks.sm\n0, NVIDIA H200, 40, 80, 345\n${xidAt('2b')}`;
  const { findings } = await analyzePaths([join(writeAll({ 'gpu01.csv': table }), 'gpu01.csv')]);
  assert.deepEqual(
    findings.map(({ subject, kind }) => `${kind} ${subject}`),
    ['event gpu01'],
  );
  const narrow = 'index, temperature.gpu, power.draw\n0, 40, 80\n';
  for (const rest of [
    xidAt('2b'),
    xidAt('2b').replace(/ name=\S+/, ''),
    readFixture('tools/dcgm-exporter/fault-lost.prom'),
  ]) {
    const { findings } = await analyzePaths([join(writeAll({ 'gpu01.txt': narrow + rest }), 'gpu01.txt')]);
    assert.ok(
      findings.some(({ effect }) => effect === 'fail'),
      rest,
    );
  }
});

test('flags apply to the table that has their columns, and are refused where none has', async () => {
  const flags = { id: ['node,gpu'], metric: ['h2d_gbs:higher'] };
  const files = { 'a/gpu03.csv': hotLog(), 'a/results.csv': rates };
  assert.deepEqual(
    [...new Set((await analyze(files, flags)).findings.map(({ subject }) => subject))],
    ['gpu01/1', 'gpu03/1'],
  );
  await assert.rejects(analyze({ 'gpu03.csv': hotLog() }, flags), /no column "node"/);
  await assert.rejects(analyze({ 'gpu01.xml': xml }, flags), /apply to tables/);
});

test('the answer comes first, says what to do, and fits 80 columns', async () => {
  const cwd = writeAll({
    'gpu01/dmesg.txt': xidAt('2b'),
    'gpu01/nvidia-smi.xml': xml,
    'gpu03/nvidia-smi.csv': hotLog(),
  });
  const { status, stdout, stderr } = await airworthy(['analyze', '.'], { cwd });
  assert.equal(status, 1);
  assert.match(stdout, /^At fault: gpu01\/1\.\nWorth a look: gpu03\/1\.\n/);
  assert.match(
    stdout,
    /\nFAIL +gpu01\/1\n +NVIDIA H200, serial 1650000000101.*\n +Xid 79.*\n +→ Power-cycle.*\nMetric /s,
  );
  assert.deepEqual(
    `${stdout}${stderr}`.split('\n').filter((line) => line.length > 80),
    [],
  );
});

test('input that was not understood is in the answer, and is not called healthy', async () => {
  const cwd = writeAll({
    'gpu01.xml': xml,
    'burn.pdf': 'Report of the burn',
    'idle.csv': 'index, memory.used [MiB]\n0, 1\n',
  });
  const some = await airworthy(['analyze', 'gpu01.xml', 'burn.pdf'], { cwd });
  assert.match(some.stdout, /^No findings in what was understood of .*Not understood.*\n +burn\.pdf: /s);
  const none = await airworthy(['analyze', 'idle.csv'], { cwd });
  assert.deepEqual([some.status, none.status], [0, 3]);
  assert.match(none.stdout, /^No findings, but no rule could judge /);
});

test('the page names files without their folders, and never takes the place of a log', async () => {
  const folder = writeAll({
    'private/gpu01/dmesg.txt': xidAt('2b'),
    'private/gpu02/dmesg.txt': '/home/someone/run.sh: line 3: /dev/kmsg: Permission denied\n',
    'private/gpu03/nvidia-smi.csv': hotLog(),
  });
  const out = join(folder, 'report.html');
  for (const path of [join(folder, 'private'), 'private']) {
    assert.equal((await airworthy(['analyze', path, '--out', out], { cwd: folder })).status, 1);
    const page = readFileSync(out, 'utf8');
    assert.doesNotMatch(page, /private|someone|airworthy-test/);
    for (const text of ['Seen in dmesg.txt', '/dev/kmsg', 'GPU temperature on gpu03'])
      assert.ok(page.includes(text), text);
  }
  const log = join(folder, 'private/gpu01/dmesg.txt');
  assert.equal((await airworthy(['analyze', '--out', log, folder])).status, 2);
  assert.equal(readFileSync(log, 'utf8'), xidAt('2b'));
});
