import assert from 'node:assert/strict';
import { test } from 'node:test';
import { serveHttp } from '../../../cli/serve-http.js';
import { createApp } from '../../../collector/api/http-server.js';
import { NODE_PROGRAM } from '../../../sim/world.js';
import { airworthy } from '../../support/cli.js';
import { startMachines } from '../../support/machines.js';
import { burnOf, planOf } from '../../support/sim-fleet.js';

const [A, B] = ['sim-001', 'sim-002'];
const BURN = ['gpu.enumeration', 'gpu.hbm-bandwidth', burnOf(300)];
const SIGNED = ['--by', 'Night shift', '--reason', 'reseated'];
const failGpu = (gpu) => gpu.raiseXid(48, 'An uncorrectable double bit error');
const flat = ({ stdout }) => stdout.replace(/\s+/g, ' ');

test('a node with no load tool says why it is in quarantine, and a person releases it', async (context) => {
  const prepare = (node) =>
    ['python3', 'python', 'gpu_burn', 'gpu-burn', NODE_PROGRAM].map((tool) => node.processes.remove(tool));
  const { cli, gpu, pass, health, findings, monitor, nodeOf, start } = await startMachines(context, { prepare });
  failGpu(gpu(A, 2));
  await pass(1);
  monitor().triage.resolve(String(findings()[0].id), 'test', 'seen');
  monitor().maintenance.start([nodeOf(A)], 'test', 'reseat');
  monitor().maintenance.end([nodeOf(A)], 'test');
  await pass(20);
  const why = /sim-001 is in quarantine: .*Xid 48.* no load tool.* nodes sim-001 --release/;
  assert.match(flat(await cli('nodes')), why);
  assert.match(flat(await cli('findings')), why);

  assert.equal((await cli('nodes', A, '--release', '--reason', 'reseated')).status, 2);
  assert.match((await cli('nodes', `${A},${B}`, '--release', ...SIGNED)).stderr, /sim-002 is not in quarantine/);
  assert.equal(health(A).health, 'quarantined');
  assert.equal((await cli('nodes', A, '--release', ...SIGNED)).status, 0);
  await start(A);
  assert.deepEqual([health(A).quarantinedAtMs, health(A).maintenance], [undefined, undefined]);
  assert.ok(
    monitor()
      .views.history(A)
      .entries.some(({ message }) => message === 'Released by Night shift: reseated'),
  );
  failGpu(gpu(A, 2));
  await pass(1);
  assert.equal(health(A).health, 'quarantined');
});

test('a quarantine names the test that ends it, and a release certifies nothing', async (context) => {
  const { fleet, cli, gpu, pass, health, runWave, certificatesOf } = await startMachines(context);
  fleet.world.addFault(`silent-corruption@${A}`);
  await runWave(A, ...BURN);
  failGpu(gpu(B, 2));
  await pass(1);
  assert.match(health(A).reason, /run `airworthy wave retest 1 --nodes sim-001`/);
  assert.match(health(B).reason, /run `airworthy baseline recheck sim-002`/);
  await cli('nodes', A, '--release', ...SIGNED);
  await pass(5);
  assert.deepEqual([health(A).health, health(B).health, certificatesOf(A)], ['healthy', 'quarantined', []]);
});

test('a removed node leaves lists, metrics and retests, keeps its history, and comes back with its fault', async (context) => {
  const { fleet, cli, gpu, pass, start, runWave, idOf, healthOf, findings } = await startMachines(context);
  const { store, certificates } = fleet.collector;
  const id = idOf(A);
  store.site.merge([{ name: A }, { name: 'ordered' }]);
  await runWave(`${A},${B}`, ...BURN);
  const { id: waveId } = fleet.startWave({ nodes: A, plan: planOf(...BURN) });
  assert.match((await cli('nodes', A, '--remove')).stderr, /sim-001 is in wave 2/);
  await pass(1);
  failGpu(gpu(A, 2));
  await fleet.waveEnd(waveId);

  assert.equal((await cli('nodes', `${A},ordered`, '--remove', ...SIGNED)).status, 0);
  await pass(10);
  assert.deepEqual([fleet.collector.fleet.list().map(({ name }) => name), findings(), idOf(A)], [[B], [], undefined]);
  const app = createApp(fleet.collector);
  const release = fleet.clock.hold();
  const metrics = (await app.inject('/metrics').finally(release)).body;
  assert.deepEqual([metrics.includes(A), metrics.includes(B)], [false, true]);
  assert.match((await cli('wave', 'retest', '2')).stderr, /every node of wave 2 has passed or been removed/);
  assert.match(flat(await cli('baseline', 'history', A)), /Xid 48.*Removed by Night shift: reseated/);
  assert.match((await cli('events', A)).stdout, /Xid/);
  assert.match(await start(A, { reimage: true }), /sim-001 was removed or revoked/);

  await cli('nodes', A, '--admit');
  assert.equal(await start(A), undefined);
  assert.deepEqual([idOf(A), healthOf(A).health], [id, 'quarantined']);
  await cli('nodes', B, '--remove');
  assert.deepEqual(certificates.currentOf(store.nodes.lastNamed(B).id), []);
});

test("an operator's name for a node outlasts restarts and a reimage, and two nodes can exchange theirs", async (context) => {
  const { fleet, cli, start, runWave, idOf, nodeOf } = await startMachines(context);
  const ids = [idOf(A), idOf(B)];
  fleet.collector.store.site.merge([{ name: A, rack: 'r7' }]);
  await runWave(A, ...BURN);
  assert.match((await cli('nodes', A, '--rename', B)).stderr, /named sim-002 already/);
  assert.equal((await cli('nodes', A, '--rename', 'a b')).status, 2);
  await cli('nodes', A, '--rename', 'spare');
  assert.equal(nodeOf('spare').rack, 'r7');
  assert.equal((await cli('certificate', 'spare')).status, 0);
  assert.equal(fleet.collector.waves.nodeReport('1', 'spare').verdict, 'pass');

  await cli('nodes', B, '--rename', A);
  await cli('nodes', 'spare', '--rename', B);
  assert.deepEqual([await start(A, { reimage: true }), await start(B)], [undefined, undefined]);
  assert.deepEqual([nodeOf(B).id, nodeOf(A).id], ids);
  await start(A, { name: 'own' });
  assert.equal(nodeOf('own').id, ids[0]);
});

test('revoking the local token replaces it, and the old one is refused', async (context) => {
  const { fleet } = await startMachines(context, { nodeCount: 1 });
  const release = fleet.clock.hold();
  const { token, close } = await serveHttp(fleet.collector);
  const tokens = (...args) => airworthy(['token', ...args, '--data-dir', fleet.collector.settings.dataDir]);
  const { id } = fleet.collector.store.tokens.verify(token, ['operator']);
  const outcomes = [await tokens('revoke', id), await tokens('list'), await tokens('list', '--token', token)];
  await close();
  release();
  assert.deepEqual(
    outcomes.map(({ status }) => status === 0),
    [true, true, false],
  );
});
