import assert from 'node:assert/strict';
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { judgeFiles } from '../../cli/logs/judge-output.js';
import { readLogs } from '../../cli/logs/measure-logs.js';
import { readInputs } from '../../cli/read-inputs.js';
import { cleanOutput } from '../../shared/parsing/clean-output.js';
import { formatNames } from '../../subsystems/formats.js';
import { tarOf, zipOf } from '../support/archives.js';
import { fixturePath, readFixture, temporaryFolder } from '../support/environment.js';
import { judgeOutput } from '../support/judge-output.js';

const seeded = { seed: Number(process.env.FORMAT_SEED ?? 1), numRuns: Number(process.env.FORMAT_RUNS ?? 150) };

const fixtures = formatNames.flatMap((format) =>
  readdirSync(fixturePath(`tools/${format}`)).map((name) => {
    const text = cleanOutput(readFixture(`tools/${format}/${name}`)).replace(/\n?$/, '\n');
    return { format, status: name.split('-')[0], text, [fc.toStringMethod]: () => `${format}/${name}` };
  }),
);

const linesOf = (text) => text.slice(0, -1).split('\n');
const behind = (prefix, text) => linesOf(text).map((line) => `${prefix}${line}\n`);

/** Each makes one text of the hosts' texts. Only those that start with "by" name the hosts. */
const layouts = {
  joined: (texts) => texts.join(''),
  'with CRLF': (texts) => texts.join('\n').replaceAll('\n', '\r\n'),
  quoted: (texts) => behind('> ', texts.join('')).join(''),
  indented: (texts) => behind('    ', texts.join('')).join(''),
  'in a CI log': (texts) => behind('2026-03-01T10:00:00.1234567Z ', texts.join('')).join(''),
  'by prompts': (texts) => texts.map((text, at) => `root@gpu0${at}:~# ./run\n${text}`).join(''),
  'by clush -b': (texts) =>
    texts.map((text, at) => `${'-'.repeat(15)}\ngpu0${at}\n${'-'.repeat(15)}\n${text}`).join(''),
  'by pdsh': (texts) =>
    texts
      .flatMap((text, host) => behind(`gpu0${host}: `, text).map((line, at) => ({ line, at })))
      .sort((left, right) => left.at - right.at)
      .map(({ line }) => line)
      .join(''),
};

const packings = {
  log: (text) => text,
  txt: (text) => Buffer.from(`\ufeff${text}`, 'utf16le'),
  gz: (text) => gzipSync(text),
  tgz: async (text) => gzipSync(await tarOf({ 'all.log': text })),
  zip: (text) => zipOf({ 'all.log': text }),
};

const folder = temporaryFolder();
async function judge(parts, layout, packing) {
  const texts = parts.map((own) => own.map(({ text }) => text).join(''));
  const path = join(folder, `all.${packing}`);
  writeFileSync(path, await packings[packing](layouts[layout](texts)));
  return judgeFiles(await readLogs(readInputs([path])));
}

function assertOfMixes(chosen, check) {
  const ofHost = fc.array(fc.constantFrom(...chosen), { minLength: 1, maxLength: 3 });
  const oneOf = (table) => fc.constantFrom(...Object.keys(table));
  const holds = async (parts, layout, packing) => check(parts, await judge(parts, layout, packing), layout);
  const hosts = fc.array(ofHost, { minLength: 1, maxLength: 3 });
  return fc.assert(fc.asyncProperty(hosts, oneOf(layouts), oneOf(packings), holds), seeded);
}

/** Some tools name hosts themselves, which then counts before a prompt's or a prefix. */
const namesHosts = ({ text }) => judgeOutput(text)?.sections.some(({ host }) => host !== undefined);

test('no fault is lost when fixtures are joined, prefixed and compressed', () =>
  assertOfMixes(fixtures, (parts, output, layout) => {
    for (const [at, own] of parts.entries()) {
      for (const part of own.filter(({ status }) => status === 'fault')) {
        const isAnyHost = !layout.startsWith('by') || own.some(namesHosts);
        const isIts = ({ format, status, host }) =>
          status === 'fault' && format === part.format && (isAnyHost || host === `gpu0${at}`);
        assert.ok(output.sections.some(isIts), `the fault of ${part.format} is lost`);
        const found = new Set(output.events.map(({ kind, code }) => `${kind} ${code}`));
        for (const { kind, code } of judgeOutput(part.text).events) assert.ok(found.has(`${kind} ${code}`), kind);
      }
    }
  }));

test('healthy fixtures stay healthy when they are joined, prefixed and compressed', () =>
  assertOfMixes(
    fixtures.filter(({ status }) => status === 'ok'),
    (_, { status, problems }) => assert.equal(status, 'ok', problems.join('\n')),
  ));

const xid = '[ 9100.300001] NVRM: Xid (PCI:0000:53:00): 79, pid=7, GPU has fallen off the bus.\n';
const boot = '[   22.100001] nvidia-uvm: Loaded the UVM driver.\n';
const ibstat = readFixture('tools/ibstat/ok-uncabled-ethernet.txt');
const summaryOf = (text) => judgeOutput(text).sections.map(({ host, format, status }) => `${host} ${format} ${status}`);

test('the host comes from headings and stamps', () => {
  const expected = ['gpu01 kernel-log ok', 'gpu02 kernel-log fault'];
  for (const heading of [
    '=== HOST ===',
    'HOST | CHANGED | rc=0 >>',
    '==> logs/HOST/dmesg.txt <==',
    '[me@HOST ~]$ dmesg',
  ]) {
    const [first, second] = ['gpu01', 'gpu02'].map((host) => `${heading.replace('HOST', host)}\n`);
    assert.deepEqual(summaryOf(first + boot + second + xid), expected, heading);
  }
  assert.deepEqual(summaryOf(`Mar  1 10:00:00 gpu01 kernel: ${boot}Mar  1 10:00:00 gpu02 kernel: ${xid}`), expected);
  assert.deepEqual(summaryOf(`=== run2 ===\n${boot}=== GPU3 ===\n${xid}`), ['undefined kernel-log fault']);
});

test('a host that did not answer is incomplete', () => {
  const unreached = {
    pdsh: `${behind('gpu01: ', ibstat).join('')}pdsh@login: gpu02: ssh exited with exit code 255\n`,
    'no tool': `${behind('gpu01: ', ibstat).join('')}gpu02: bash: ibstat: command not found\n`,
    ansible: `gpu01 | CHANGED | rc=0 >>\n${ibstat}gpu02 | UNREACHABLE! => {\n    "unreachable": true\n}\n`,
  };
  for (const [name, text] of Object.entries(unreached))
    assert.deepEqual(summaryOf(text).sort(), ['gpu01 ibstat ok', 'gpu02 undefined incomplete'], name);
});

test('a bug report is read by its parts, and what no format reads is counted', () => {
  const parts = [
    'Start of NVIDIA bug report log file.\n\nuname: Linux gpu07 6.8.0',
    '*** /proc/cpuinfo\nprocessor : 0\nmodel : 143',
    `dmesg:\n${xid}`,
    `/usr/bin/nvidia-smi --query\n${readFixture('tools/nvidia-smi-text/fault-remap-pending.txt')}`,
  ];
  const cut = parts.map((part) => `${'_'.repeat(44)}\n\n${part}\n`).join('');
  const whole = `${cut}End of NVIDIA bug report log file.\n`;
  assert.deepEqual(summaryOf(whole), ['gpu07 nvidia-smi-text fault', 'gpu07 kernel-log fault']);
  assert.equal(judgeOutput(whole).unreadLines, 4);
  assert.ok(judgeOutput(cut).problems.includes('the bug report is cut short'));
});

test('each run of a tool is reported, and the banners of its workers start none', () => {
  const burn = readFixture('tools/gpu-burn/ok-two-gpus.log');
  const echoed = burn.replace('done\n', `${'Burning for 60 seconds.\nFreed memory for dev 0\n'.repeat(2)}done\n`);
  const runs = [echoed, burn.split('Killing')[0], readFixture('tools/gpu-burn/fault-overflowed-errors.log'), echoed];
  assert.deepEqual(
    judgeOutput(runs.join('\n')).sections.map(({ status }) => status),
    ['ok', 'incomplete', 'fault', 'ok'],
  );
});

test('what people paste from a job or a journal is never ok', () => {
  const statuses = {
    'RuntimeError: CUDA error: uncorrectable ECC error encountered': 'fault',
    '[ 8.100000] critical medium error, dev nvme0n1, sector 4096 op 0x0:(READ)': 'fault',
    '[ 8.100000] NVRM: GPU2 RPC event history (CPU <- GSP):': 'incomplete',
    '[ 8.100000] watchdog: BUG: soft lockup - CPU#9 stuck for 44s! [python:71]': 'incomplete',
    'Job for nvidia-fabricmanager.service failed because the control process exited with error code.': 'incomplete',
    'GPU 1: Tesla V100-SXM2-16GB (UUID: GPU-1)\n\t Link 0: 25.781 GB/s\n\t Link 1: <inactive>': 'incomplete',
  };
  for (const [text, status] of Object.entries(statuses))
    assert.equal(judgeOutput(`${ibstat}${text}\n`).status, status, text);
});

test('a log that repeats is thinned, and keeps its one fault', () => {
  const rows = (uncorrected) => `    0    650     57      ${uncorrected}\n`;
  const output = judgeOutput(`# gpu    pwr  gtemp  dbecc\n${rows(0).repeat(20_000)}${rows(1)}${rows(0)}`);
  assert.equal(output.status, 'fault');
  assert.ok(output.thinnedValues > 50_000);
});
