import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, test } from 'node:test';
import { deflateRawSync } from 'node:zlib';
import { parse } from 'csv-parse/sync';
import { XMLParser, XMLValidator } from 'fast-xml-parser';
import { strFromU8, unzipSync } from 'fflate';
import { csvLines } from '../../collector/reports/csv.js';
import { wavePage } from '../../collector/reports/html/wave-page.js';
import { gatherReport } from '../../collector/reports/report.js';
import { importLogs } from '../../collector/sources/import-logs.js';
import { readFixture } from '../support/environment.js';
import { planOf, servedFleet } from '../support/served-fleet.js';

const ODD = '=1+1;"<b>x</b>';
let site;
const textOf = async (path) => (await site.get(path)).text();
const rowsOf = async (path) => parse(await textOf(path), { columns: true });

before(async () => {
  site = await servedFleet({
    samplePeriodSeconds: 2,
    agentSettings: { telemetry: { block: 10 } },
    faults: ['pcie-x8@sim-002', 'write-interference'],
  });
  site.collector.store.site.merge([{ name: ODD, rack: '@rack' }]);
  await site.runWave({ plan: planOf('delivery', 'gpu.pcie', 'gpu.hbm-bandwidth') });
});
after(() => site.stop());

test('CSV keeps text from running as a formula, and numbers as numbers', async () => {
  assert.equal(
    csvLines([['-1', -1, ' =A1', 'a;=A1', '\tx', undefined, false]]),
    `'-1,-1,' =A1,"a;=A1","'\tx",,false\r\n`,
  );
  const nodes = await rowsOf('/waves/1/report?format=csv');
  assert.deepEqual(
    nodes.map(({ node, verdict, simulated, certificate }) => [node, verdict, simulated, certificate !== '']),
    [
      [`'${ODD}`, 'incomplete', 'true', false],
      ['sim-001', 'pass', 'true', true],
      ['sim-002', 'fail', 'true', false],
      ['sim-003', 'pass', 'true', true],
    ],
  );
  const lanes = (await rowsOf('/waves/1/report?format=csv&node=sim-002')).filter(
    ({ metric }) => metric === 'gpu_pcie_lanes',
  );
  assert.deepEqual(lanes.map(({ value }) => Number(value)).sort(), [...Array(7).fill(16), 8]);
  const [finding] = await rowsOf('/waves/1/report?format=csv&node=sim-002&table=findings');
  const { gpus } = site.collector.fleet.require('sim-002').inventory;
  assert.equal(finding.part_serial, gpus.find(({ uuid }) => uuid === finding.part_id).serial);
});

test('JSON and JUnit hold every verdict, and missing evidence is an error', async () => {
  const { simulated, nodes } = JSON.parse(await textOf('/waves/1/report?format=json'));
  assert.deepEqual([simulated, nodes.map(({ verdict }) => verdict)], [true, ['incomplete', 'pass', 'fail', 'pass']]);
  const xml = await textOf('/waves/1/report?format=junit');
  assert.equal(XMLValidator.validate(xml), true);
  const { testsuite } = new XMLParser({ ignoreAttributes: false, attributeNamePrefix: '' }).parse(xml).testsuites;
  assert.deepEqual(
    testsuite.map(({ failures, errors }) => `${failures}/${errors}`),
    ['0/2', '0/0', '1/0', '0/0'],
  );
  assert.ok(testsuite.every(({ name }) => name.endsWith('[SIMULATED]')));
});

test('a page is marked as simulated, names the failure, and shows odd names as text', async () => {
  for (const query of ['', `?node=${encodeURIComponent(ODD)}`]) {
    const response = await site.get(`/waves/1/report${query}`);
    const page = await response.text();
    assert.match(response.headers.get('content-disposition'), /^inline; filename="[\w.-]+simulated\.html"$/);
    assert.match(page, /<title>\[SIMULATED\]/);
    assert.ok(page.includes('&lt;b>x') && !page.includes('<b>x'));
    // SVG's namespace looks like an address, but is only a name.
    assert.doesNotMatch(page.replaceAll("xmlns='http://www.w3.org/2000/svg'", ''), /NaN|undefined|\[object|https?:/);
  }
  assert.match(await textOf('/waves/1/report?node=sim-001'), /<h1>sim-001 <span class="status pass/);
  assert.match(await textOf('/waves/1/report?node=sim-002'), /✕ 8</);
  assert.match(await textOf('/waves/1/report?node=sim-02'), /has no node .*sim-002/);
});

test('a page replaces characters that would turn or hide text', () => {
  const report = gatherReport(site.collector, '1', 'sim-001');
  const page = wavePage({ ...report, nodes: [{ ...report.nodes[0], rack: 'a\u202eb\u001bc' }] });
  assert.ok(page.includes('<td>a�b�c</td>'));
});

test("a vendor's archive holds the part's serial, findings, telemetry and raw output, and no other node", async () => {
  const { subject } = site.collector.waves.nodeReport('1', 'sim-002').findings[0];
  const { serial } = site.collector.fleet.require('sim-002').inventory.gpus.find(({ uuid }) => uuid === subject.id);
  const response = await site.get(`/waves/1/nodes/sim-002/vendor-archive?part=${serial}`);
  const files = Object.entries(unzipSync(new Uint8Array(await response.arrayBuffer())));
  const read = (part) => strFromU8(files.find(([path]) => path.includes(part))[1]);
  assert.match(read('README.txt'), new RegExp(`^SIMULATED.*serial ${serial}.*gpu.pcie`, 's'));
  assert.match(read('outputs/gpu.pcie'), /nvbandwidth/);
  const lanes = parse(read('around-findings'), { columns: true }).filter(({ metric }) => metric === 'gpu_pcie_lanes');
  assert.deepEqual([...new Set(lanes.map(({ part, max }) => `${part} ${max}`))], [`${subject.label} 8`]);
  assert.doesNotMatch(files.map(([, bytes]) => strFromU8(bytes)).join(), /sim-00[13]/);
  assert.match(await textOf('/waves/1/nodes/sim-001/vendor-archive'), /has no failure in this wave/);
  assert.equal((await site.get('/waves/1/nodes/sim-002/vendor-archive?part=mlx5_0')).status, 404);
});

test("the storage charts draw each client count, and the storage system's failure leaves certificates standing", async () => {
  const plan = planOf(
    'shared',
    { check: 'storage.scaling', parameters: { clients: [1], duration: 10 } },
    { check: 'storage.mixed', parameters: { duration: 20 } },
  );
  const { number, verdicts } = await site.runWave({ plan, nodes: 'sim-[001-003]' });
  const figures = (await textOf(`/waves/${number}/report`)).match(/<figure>.*?<\/figure>/gs);
  assert.deepEqual(
    figures.map((figure) => [/<b>(.*?)</.exec(figure)[1], figure.match(/<circle|<rect/g).length]),
    [
      ['Reads by number of clients', 3],
      ['Checkpoint writes by number of clients', 3],
      ['Read latency with and without writes', 2],
    ],
  );
  const [alone, mixed] = [...figures[2].matchAll(/height="([\d.]+)"/g)].map(([, height]) => Number(height));
  assert.ok(mixed > 1.5 * alone);
  assert.deepEqual([verdicts.fail, site.collector.store.certificates.find({ standing: 'current' }).length], [3, 2]);
});

test('imported logs give findings and keep their text, but no verdict, baseline or certificate', async () => {
  const { cli, cwd, collector } = site;
  const log = readFixture('tools/nvbandwidth/ok-local-copy.json');
  const logOf = (share) => log.replace(/\d{4}\.\d+/g, (rate) => (rate * share).toFixed(2));
  mkdirSync(join(cwd, 'logs'));
  for (let node = 1; node <= 8; node++)
    writeFileSync(join(cwd, `logs/sim-00${node}.json`), logOf(node === 3 ? 0.7 : 1 + node / 5000));
  writeFileSync(join(cwd, 'logs/sim-009.json'), 'nvbandwidth: command not found');
  const certificates = collector.store.certificates.find({});
  const imported = await cli('import', 'logs', '--json');
  const { wave, findings } = imported.json();
  assert.equal(imported.status, 1);
  assert.deepEqual(
    [...new Set(findings.map(({ effect, nodeIds }) => `${effect} ${nodeIds}`))],
    ['fail imported-sim-003', 'incomplete imported-sim-009'],
  );
  const own = collector.waves.nodeReport(wave.id, 'sim-003');
  assert.deepEqual([own.imported, own.verdict, own.findings.at(-1).subject.kind], [true, undefined, 'gpu']);
  assert.equal(await textOf(`/outputs/${own.evidence.results[0].outputs[0].sha256}`), logOf(0.7));
  assert.deepEqual(
    [collector.store.verdicts.ofWave(wave.id), collector.store.certificates.find({})],
    [[], certificates],
  );
  assert.throws(() => collector.requests.retest(wave.id, { also: [] }, 'test'), /no verdicts to retest/);
  for (const query of ['', '?node=sim-001']) {
    const page = await textOf(`/waves/${wave.id}/report${query}`);
    assert.match(page, /<title>\[IMPORTED\]/);
    assert.doesNotMatch(page, /class="[^"]*\bpass\b|NaN|undefined/);
  }
  assert.equal((await site.get(`/waves/${wave.id}/report?format=junit`)).status, 409);
  assert.match((await cli('import', 'logs')).stdout, new RegExp(`already wave ${wave.number} \\[IMPORTED\\]`));
  writeFileSync(join(cwd, 'other.yaml'), 'checks: {gpu.pcie: {host-to-device: {effect: advise}}}');
  const isRepeat = async () => (await cli('import', 'logs', '--policy', 'other.yaml', '--json')).json().isRepeat;
  assert.deepEqual([await isRepeat(), await isRepeat()], [false, true]);
});

test('a log of many chunks is imported whole, and a text that was not sent is refused', async () => {
  const { cli, cwd, collector } = site;
  const log = `${'[ 1.000001] audit: → nothing\n'.repeat(30_000)}${readFixture('tools/kernel-log/fault-lost-gpu.log')}`;
  writeFileSync(join(cwd, 'long.log'), log);
  const { wave, findings } = (await cli('import', 'long.log', '--json')).json();
  const [{ outputs }] = collector.waves.nodeReport(wave.id, findings[0].nodeIds[0].replace('imported-', '')).evidence
    .results;
  assert.ok((await textOf(`/outputs/${outputs[0].sha256}`)) === log);

  const sha256 = 'a'.repeat(64);
  const chunk = { sha256, index: 0, last: true, deflated: deflateRawSync('another text') };
  assert.throws(() => collector.store.outputs.addUploaded(chunk), /does not match its hash/);
  const logs = [{ node: 'far', path: 'a.log', status: 'ok', measurements: [], events: [], problems: [], sha256 }];
  await assert.rejects(importLogs(collector, { logs, skipped: [] }, 'test'), /has not been sent whole/);
});

test('an output is kept whatever the order of its chunks, and never without one of them', () => {
  const { store } = site.collector;
  const senderOf = (pieces) => {
    const sha256 = createHash('sha256').update(pieces.join('')).digest('hex');
    const send = (index) =>
      store.outputs.addUploaded({ sha256, index, last: index === 2, deflated: deflateRawSync(pieces[index]) });
    return { sha256, send };
  };
  const shuffled = senderOf(['a', 'b', 'c']);
  for (const index of [1, 0, 2]) shuffled.send(index);
  assert.equal(String(store.outputs.get(shuffled.sha256)), 'abc');

  const holed = senderOf(['d', 'e', 'f']);
  holed.send(0);
  const failedCommit = () => {
    holed.send(1);
    throw new Error('the disk is full');
  };
  assert.throws(() => store.transaction(failedCommit), /is full/);
  assert.throws(() => holed.send(2), /does not match its hash/);
});

test('an import of too many values is refused while it is read, and stores nothing', async () => {
  const { cli, cwd } = site;
  const lines = Array.from({ length: 10_000 }, (_, n) => `gpu${n}: [ 1.0] NVRM: Xid (PCI:0000:53:00): 13, pid=1\n`);
  writeFileSync(join(cwd, 'fleet.log'), lines.join(''));
  const before = await textOf('/waves');
  const { status, stderr } = await cli('import', 'fleet.log');
  assert.equal(status, 2);
  assert.match(stderr, /limit of 100,000 different values/);
  assert.equal(await textOf('/waves'), before);
});
