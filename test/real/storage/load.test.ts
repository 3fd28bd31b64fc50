import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { createLinuxHost } from '../../../agent/host/linux/linux-host.js';
import { systemClock } from '../../../shared/time/clock.js';
import { SimWorld } from '../../../sim/world.js';
import { simulations } from '../../../subsystems/simulations.js';
import { fixturePath, requireProgram, temporaryFolder, testTools } from '../../support/environment.js';
import { createNamespace } from '../../support/namespaces.js';
import { cpuWorkloads } from '../../support/pytorch.js';
import { runOnHosts } from '../../support/run-check.js';
import { assertFails, assertPasses, measurementsOf, shellScript, temporaryMount } from '../../support/storage.js';
import { startAgentIn } from './own-disk.js';

requireProgram('fio');
const host = createLinuxHost();
after(() => host.close());

const FIO = ['storage.sequential-read', 'storage.sequential-write', 'storage.random-iops', 'storage.latency'];
const inScratch = (check) => ({ check, parameters: { duration: 1, size: '8MiB', scratch: true } });

async function runAgents(count, check, parameters, settings = {}) {
  const data = temporaryMount();
  const nodes = Array.from({ length: count }, () => ({
    host,
    settings: { bmc: 'none', storage: { mounts: { data } }, ...settings },
  }));
  const wave = await runOnHosts({ check, parameters: { size: '8MiB', ...parameters } }, nodes);
  assert.deepEqual(readdirSync(data.path), []);
  for (const { result } of wave.nodes) assert.equal(result.status, 'completed', result.problems.join());
  return wave;
}

test('with no settings, the fio checks pass in the data folder and leave it empty', async () => {
  const dataDir = temporaryFolder();
  const node = await runOnHosts(FIO.map(inScratch), [{ host, settings: { dataDir, bmc: 'none' } }]);
  assertPasses(node);
  for (const { measurements } of node.results)
    assert.ok(measurements[0].value > 0 && measurements[0].labels.kind === 'scratch');
  assert.deepEqual(readdirSync(dataDir), []);
});

test('a data folder that refuses direct I/O is measured through the cache, and the result says so', async (context) => {
  const namespace = await createNamespace();
  context.after(() => namespace.close());
  const dataDir = join(temporaryFolder(), 'a:b c');
  namespace.run('sh', ['-c', 'mkdir "$0" && mount -t ramfs ramfs "$0"', dataDir]);
  // ramfs reports no size.
  const job = { checks: inScratch(FIO[0]), settings: { dataDir, bmc: 'none' }, freeBytes: 2 ** 30 };
  const node = await (await startAgentIn(namespace, job)).outcome;
  assertPasses(node);
  assert.match(node.result.notes.join(), /refuses direct I\/O/);
});

test('a raw device is read, and a write check leaves it as it was', async (context) => {
  const image = join(temporaryFolder(), 'image');
  const content = randomBytes(16 * 2 ** 20);
  writeFileSync(image, content);
  const losetup = (...args) => execFileSync(requireProgram('losetup'), args, { encoding: 'utf8' }).trim();
  const path = losetup('--find', '--show', image);
  context.after(() => losetup('--detach', path));
  const storage = { devices: { raw: { path, kind: 'local' } }, destroySerials: ['another'] };
  const { results } = await runOnHosts(FIO.slice(0, 2).map(inScratch), [{ host, settings: { bmc: 'none', storage } }]);
  assert.ok(results[0].measurements[0].value > 0);
  assert.match(results[1].notes.join(), /raw is only read/);
  assert.ok(readFileSync(image).equals(content));
});

test('scaling over three agents gives a curve whose total is the sum of the clients', async () => {
  const { nodes } = await runAgents(3, 'storage.scaling', { duration: 2, clients: [1, 3] });
  const curve = measurementsOf(nodes[0], 'storage_total_bytes_per_second', { operation: 'read' });
  assert.deepEqual(
    curve.map(({ labels }) => labels.clients),
    ['1', '3'],
  );
  // One disk shares its rate unevenly, so a node may have run again alone. That must clear it.
  assert.ok(nodes.every(({ reasons }) => reasons.every(({ rule }) => rule !== 'alone')));
  const isJointRead = ({ labels, conditions }) =>
    labels?.operation === 'read' && conditions.parameters?.endsWith('clients=3');
  const own = nodes.map(
    ({ evidence }) => evidence.results.flatMap(({ measurements }) => measurements).find(isJointRead).value,
  );
  assert.ok(own.every((rate) => rate > 0));
  assert.ok(Math.abs((own[0] + own[1] + own[2]) / curve[1].value - 1) < 1e-9);
  assert.ok(measurementsOf(nodes[2], 'storage_read_p99_seconds', { clients: '3' })[0].value > 0);
});

test('mixed load from two agents gives the latency with and without a fifth of writes', async (context) => {
  const node = await runAgents(2, 'storage.mixed', { duration: 3, load: 0.1 });
  const [alone, mixed] = measurementsOf(node, 'storage_read_p99_seconds');
  assert.deepEqual([alone.labels.load, mixed.labels.load], ['reads-alone', 'with-writes']);
  assert.equal(measurementsOf(node, 'storage_latency_rise_ratio')[0].value, mixed.value / alone.value - 1);
  const [{ value }] = measurementsOf(node, 'storage_write_share_ratio');
  context.diagnostic(`writes were ${value} of the load`);
  assert.ok(value > 0.05 && value < 0.4);
});

test('the real DataLoader keeps a device busy when fed, and not when it asks for more than can be read', async (context) => {
  const { workloads } = cpuWorkloads({ cpuWorkers: 1 });
  const busyAt = async (parameters) => {
    const node = await runAgents(1, 'storage.dataloader', { duration: 3, workers: 1, ...parameters }, { workloads });
    assert.notEqual(node.verdict, 'pass', 'a run on the CPU shows nothing about a GPU');
    const [{ value }] = measurementsOf(node, 'dataloader_busy_ratio');
    context.diagnostic(`busy ${value} at ${parameters.ingest}`);
    return { value, starved: node.findings.some(({ rule, effect }) => rule === 'busy' && effect === 'fail') };
  };
  const fed = await busyAt({ ingest: '1MB/s', sample: '64KiB', batch: 4 });
  const hungry = await busyAt({ ingest: '1000GB/s', sample: '4KiB', batch: 1024 });
  assert.ok(hungry.starved && fed.value > hungry.value);
});

test('the real gdsio, moving data through the CPU, fails the GPUDirect check', async () => {
  const [libraries, nvidia] = [temporaryFolder(), join(testTools, 'nvidia')];
  symlinkSync(join(nvidia, 'lib/stubs/libcuda.so'), join(libraries, 'libcuda.so.1'));
  const gdsio = shellScript(`LD_LIBRARY_PATH=${libraries}:${nvidia}/lib exec ${nvidia}/gds/tools/gdsio "$@" -x 1`);
  const gdscheck = shellScript(`cat ${fixturePath('tools/gdscheck/ok-two-gpus.txt')}`);
  // The GPUs and NICs are simulated. The mount and gdsio are real.
  const simulated = new SimWorld({ simulations, seed: 1, nodeCount: 1, clock: systemClock });
  simulated.nodes[0].gpus.length = 2;
  const sim = simulated.hostOf('sim-001');
  const fromSysfs = (method) => (path) => (path.startsWith('/sys/') ? sim : host).files[method](path);
  const processesOf = (program) => (program === 'nvidia-smi' ? sim : host).processes;
  const joined = {
    ...sim,
    files: { ...host.files, read: fromSysfs('read'), list: fromSysfs('list'), realPath: fromSysfs('realPath') },
    processes: {
      environment: host.processes.environment,
      find: (program) => processesOf(program).find(program),
      start: (command, options) => processesOf(command.program).start(command, options),
    },
  };
  const storage = { mounts: { data: { ...temporaryMount('nvmeof'), ports: ['mlx5_8'] } } };
  const entry = { check: 'gds.throughput', parameters: { duration: 1, size: '8MiB', workers: 2 } };
  const node = await runOnHosts(entry, [
    { host: joined, settings: { bmc: 'none', tools: { gdsio, gdscheck }, storage } },
  ]);
  assertFails(node, ['direct'], /gdsio moved the data by CPUONLY/);
});
