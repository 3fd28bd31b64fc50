import assert from 'node:assert/strict';
import { createPrivateKey, generateKeyPairSync } from 'node:crypto';
import { appendFileSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, test } from 'node:test';
import { openSigningKey } from '../../../collector/certificates/certificates.js';
import { retestRequestSchema } from '../../../shared/api/requests.js';
import { CertificateDrafter } from '../../../shared/certificates/certificate-drafter.js';
import { describeCertificate } from '../../../shared/certificates/describe-certificate.js';
import { signText } from '../../../shared/certificates/signed-text.js';
import { readPublicKey, verifyCertificate } from '../../../shared/certificates/verify-certificate.js';
import { sleep } from '../../../shared/time/clock.js';
import { temporaryFolder } from '../../support/environment.js';
import { planOf, servedFleet } from '../../support/served-fleet.js';

const plan = planOf('delivery', 'system.stack', 'gpu.pcie', 'storage.devices');
const short = planOf('short', 'gpu.pcie');
let site;
let key;
let keyPath;

const listed = (name) => site.collector.store.certificates.find({ name });
const standings = (name) => listed(name).map(({ plan, superseded }) => [plan, superseded?.reason ?? 'current']);
const fileOf = ({ id }) => site.collector.store.certificates.file(id).toString();
const outcomes = (json, by = key) => verifyCertificate(json, by).steps.map(({ outcome }) => outcome);
const waive = (nodes, wave, check = 'gpu.pcie') =>
  site.collector.requests.waive({ nodes, wave, check, by: 'Hall 2', reason: 'Spare on order' });

function signAgain(change) {
  const { signature: _, ...certificate } = JSON.parse(fileOf(listed('sim-001').at(-1)));
  change(certificate);
  const text = JSON.stringify(certificate);
  return text.slice(0, -1) + signText([text], createPrivateKey(readFileSync(keyPath))).ending;
}

function* places(value, path = []) {
  yield { value, path };
  if (typeof value === 'object' && value !== null)
    for (const [name, child] of Object.entries(value)) yield* places(child, [...path, name]);
}

before(async () => {
  const faults = ['pcie-x8@sim-003', 'pcie-x8@sim-004', 'pcie-x8@sim-005'];
  site = await servedFleet({ nodeCount: 6, faults, collectorSettings: { productionPlan: 'delivery' } });
  key = readPublicKey((await (await site.get('/certificate-key')).json()).publicKey, 'the route');
  keyPath = join(site.collector.settings.dataDir, 'keys', 'certificate-key.pem');
  await site.runWave({ plan });
});
after(() => site.stop());

test('each node that passed has one certificate, whose evidence gives its verdict again', async () => {
  const { certificates, total } = await (await site.get('/certificates')).json();
  assert.deepEqual([certificates.map(({ node }) => node), total], [['sim-001', 'sim-002', 'sim-006'], 3]);
  const json = await (await site.get(`/certificates/${certificates[0].id}/file`)).text();
  assert.deepEqual(outcomes(json), ['pass', 'pass']);
  const { hardware, stack, evidence, simulated, clearsForProduction, changedRules } = JSON.parse(json);
  const { gpus } = site.collector.fleet.require('sim-001').inventory;
  assert.deepEqual(
    hardware.gpus.map(({ serial }) => serial),
    gpus.map(({ serial }) => serial),
  );
  assert.match(stack.fingerprint, /\w{8}/);
  assert.deepEqual([simulated, clearsForProduction, changedRules], [true, false, []]);
  assert.ok(Object.keys(evidence.reference.cohorts).length > 0);
  assert.ok(
    evidence.results.flatMap(({ outputs }) => outputs).some(({ sha256 }) => site.collector.store.outputs.get(sha256)),
  );
  assert.equal(statSync(keyPath).mode & 0o777, 0o600);
  const found = await (await site.get(`/certificates?search=${gpus[3].uuid.toUpperCase()}`)).json();
  assert.deepEqual(
    found.certificates.map(({ node }) => node),
    ['sim-001'],
  );
  assert.equal((await (await site.get('/certificates?search=%25')).json()).total, 0);
});

test('only a real node on the production plan is cleared, and an unknown model and changed rules are stated', () => {
  const record = site.collector.store.waves.require('1');
  const { definition, judged } = site.collector.waves.judged(record);
  const [node] = judged.nodes;
  const inventory = {
    ...node.node.inventory,
    simulated: false,
    gpus: [{ ...node.node.inventory.gpus[0], pciDeviceId: 'FFFF' }],
  };
  const policy = structuredClone(definition.policy);
  policy.checks['system.stack'].driver.effect = 'advise';
  const occasion = {
    wave: { ...record, simulated: false },
    definition: { ...definition, policy },
    keyId: 'k',
    atMs: 0,
  };
  const headFor = (productionPlan) =>
    new CertificateDrafter({ ...occasion, productionPlan }).draft(node, inventory).head;
  assert.deepEqual(
    ['delivery', 'acceptance'].map((name) => headFor(name).clearsForProduction),
    [true, false],
  );
  const rows = Object.fromEntries(describeCertificate(headFor('delivery')));
  assert.deepEqual(rows['Changed rules'], ['system.stack/driver']);
  assert.match(rows['Unknown model'][0], /has no limits/);
});

test('changing, removing or adding any field fails', async () => {
  await site.runWave({ plan: planOf('stack', 'system.stack'), nodes: 'sim-002' });
  const document = JSON.parse(fileOf(listed('sim-002')[0]));
  let count = 0;
  const mustFail = (path) => {
    count++;
    assert.deepEqual(outcomes(JSON.stringify(document)), ['fail'], path.join('.'));
  };
  for (const { value, path } of [...places(document)]) {
    if (typeof value === 'object' && value !== null) {
      const added = Array.isArray(value) ? value.length : 'added';
      value[added] = 1;
      mustFail(path);
      if (Array.isArray(value)) value.pop();
      else delete value[added];
      continue;
    }
    const parent = path.slice(0, -1).reduce((at, name) => at[name], document);
    for (const other of [
      typeof value === 'string' ? `${value}0` : typeof value === 'number' ? value + 1 : !value,
      undefined,
    ]) {
      parent[path.at(-1)] = other;
      mustFail(path);
    }
    parent[path.at(-1)] = value;
  }
  assert.ok(count > 500);
  assert.deepEqual(outcomes(JSON.stringify(document)), ['pass', 'pass']);
});

test('a repeated key fails, and another layout or spelling does not', () => {
  const json = fileOf(listed('sim-001')[0]);
  for (const changed of [
    json.replace('{', '{"simulated":false,'),
    json.replace('"simulated":true', '"simulated":true,"simulated":true'),
    json.replace('"value":', '"\\u0076alue":0,"value":'),
    json.replace(/(,"signature":"\w+")/, '$1$1'),
    json.replace(/"signature":"(\w+)"/, (_, hex) => `"signature":"${hex.toUpperCase()}"`),
  ])
    assert.deepEqual(outcomes(changed), ['fail']);
  const respelled = JSON.stringify(JSON.parse(json), null, 2)
    .replaceAll('\n', '\r\n')
    .replaceAll('…', '\\u2026')
    .replace('"version": 1', '"version": 1.0');
  assert.deepEqual(outcomes(respelled), ['pass', 'pass']);
  assert.throws(() => outcomes(json.slice(0, 999)), /cut short/);
  assert.throws(() => outcomes('[]'), /is not a certificate/);
});

test('another key, a verdict that the evidence does not give, and other versions are each named', () => {
  const other = generateKeyPairSync('ed25519').publicKey;
  assert.match(verifyCertificate(fileOf(listed('sim-001')[0]), other).steps[0].message, /not from this key/);
  const narrow = ({ evidence }) => {
    evidence.results
      .flatMap(({ measurements }) => measurements)
      .find(({ metric }) => metric === 'gpu_pcie_lanes').value = 8;
  };
  assert.deepEqual(outcomes(signAgain(narrow)), ['pass', 'fail']);
  assert.deepEqual(outcomes(signAgain(({ evidence }) => evidence.results.pop())), ['pass', 'fail']);
  assert.deepEqual(outcomes(signAgain(({ issuer }) => issuer.gateVersion++)), ['pass', 'incomplete']);
  assert.throws(() => outcomes(signAgain((certificate) => certificate.version++)), /Upgrade/);
  assert.throws(() => readPublicKey(readFileSync(keyPath, 'utf8'), 'site.pub'), /private key/);
});

test('a waiver earns a certificate that prints it, once', async () => {
  await waive('sim-003', '1');
  await waive('sim-003', '1');
  await assert.rejects(waive('sim-[001,003]', '1'), /sim-001 did not fail gpu.pcie in wave 1.*Name only sim-003/);
  assert.deepEqual([listed('sim-001').length, standings('sim-003')], [1, [['delivery', 'current']]]);
  const { signed, steps } = verifyCertificate(fileOf(listed('sim-003')[0]), key);
  assert.equal(steps[1].outcome, 'pass');
  assert.match(Object.fromEntries(describeCertificate(signed.certificate)).Waived[0], /by Hall 2 \(Spare on order\)/);
});

test("a retest's certificate names the first wave, its partners and what was carried over", async () => {
  site.fleet.world.removeFault('pcie-x8@sim-004');
  const { wave, preview } = site.collector.requests.retest(
    '1',
    retestRequestSchema.parse({ nodes: 'sim-004' }),
    'test',
  );
  await site.ended(wave.id);
  const json = fileOf(listed('sim-004')[0]);
  const firstWaveId = site.collector.store.waves.require('1').id;
  assert.deepEqual(JSON.parse(json).retest, {
    firstWaveId,
    partners: preview.partners,
    carriedOver: ['system.stack', 'storage.devices'].map((entry) => ({ entry, waveId: firstWaveId })),
  });
  assert.deepEqual(
    [outcomes(json), preview.partners.length, listed(preview.partners[0]).length],
    [['pass', 'pass'], 3, 1],
  );
  await assert.rejects(waive('sim-004', '1'), /the retest in wave \d+ decides the verdict of sim-004/);
  assert.deepEqual(standings('sim-004'), [['delivery', 'current']]);
});

test('a later failure supersedes, even a certificate that a waiver earns afterwards; a pass of another plan does not', async () => {
  const { number } = await site.runWave({ plan: short, nodes: 'sim-[001,003,005]' });
  await waive('sim-005', '1');
  const failed = [['delivery', `it failed gpu.pcie in wave ${number}`]];
  assert.deepEqual([standings('sim-003'), standings('sim-005')], [failed, failed]);
  await site.runWave({ plan: short, nodes: 'sim-001' });
  const [newest] = listed('sim-001');
  assert.deepEqual(standings('sim-001'), [
    ['short', 'current'],
    ['short', `${newest.id} of wave ${number + 1} replaces it`],
    ['delivery', 'current'],
  ]);
});

test('a new GPU or board supersedes, and a driver that does not answer does not', async () => {
  const { events, fleet, store, clock } = site.collector;
  const report = async (id, inventory) => {
    store.nodes.save(id, inventory, clock.nowMs());
    events.emit('inventory', id, inventory);
    await sleep(clock, 1);
  };
  const [six, two] = ['sim-006', 'sim-002'].map((name) => fleet.require(name));
  await report(six.id, {
    ...six.inventory,
    gpus: [],
    host: { ...six.inventory.host, hardwareId: undefined },
  });
  await report(six.id, { ...six.inventory, gpus: six.inventory.gpus.slice(1) });
  assert.deepEqual(standings('sim-006'), [['delivery', 'current']]);
  await report(six.id, {
    ...six.inventory,
    gpus: six.inventory.gpus.with(2, { index: 2, uuid: 'GPU-new' }),
  });
  assert.deepEqual(standings('sim-006'), [['delivery', 'a GPU was swapped: GPU 2 is now GPU-new']]);
  site.collector.monitor.takeReplacement(two.id, 'node-other');
  await report('node-other', { ...two.inventory, host: { ...two.inventory.host, hardwareId: 'other' } });
  assert.deepEqual(
    standings('sim-002').map(([, reason]) => reason),
    Array(2).fill('the board was swapped'),
  );
});

test('the commands export, and verify the files, their raw output and their standing', async () => {
  const { cli, cwd, collector } = site;
  writeFileSync(join(cwd, 'site.pub'), collector.certificates.publicKey.publicKey.replaceAll('\n', '\r\n'));
  assert.equal((await cli('certificate', 'sim-001', '--wave', '1', '--out', 'one.json', '--outputs')).status, 0);
  const verify = async (...flags) => {
    const { status, json } = await cli('verify', 'one.json', '--key', 'site.pub', '--json', ...flags);
    return [
      status,
      ...json()
        .certificates[0].steps.slice(2)
        .map(({ outcome }) => outcome),
    ];
  };
  assert.deepEqual(await verify('--outputs', 'outputs', '--online'), [0, 'pass', 'pass']);
  const output = join(cwd, 'outputs', readdirSync(join(cwd, 'outputs'))[0]);
  appendFileSync(output, ' ');
  assert.deepEqual(await verify('--outputs', 'outputs'), [1, 'fail', 'skipped']);
  rmSync(output);
  collector.certificates.supersede(collector.fleet.require('sim-001').id, 'Xid 79');
  assert.deepEqual(await verify('--outputs', 'outputs', '--online'), [1, 'incomplete', 'fail']);
  const gone = await cli('certificate', 'sim-001');
  assert.deepEqual([gone.status, /superseded: Xid 79/.test(gone.stderr)], [1, true]);
});

test('the key lasts, and a damaged one is never replaced', () => {
  const folder = temporaryFolder();
  assert.equal(openSigningKey(folder).keyId, openSigningKey(folder).keyId);
  writeFileSync(join(folder, 'keys', 'certificate-key.pem'), 'cut');
  assert.throws(() => openSigningKey(folder), /not a readable Ed25519 private key/);
});
