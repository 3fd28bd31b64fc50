import assert from 'node:assert/strict';
import { test } from 'node:test';
import { mergedP99 } from '../../../subsystems/storage/client-runs.js';
import { withoutFallback } from '../../../subsystems/storage/gds-throughput/platform.js';
import { gdscheck } from '../../../subsystems/storage/gds-throughput/simulation.js';
import { clientCounts } from '../../../subsystems/storage/scaling/check.js';
import { fio } from '../../../subsystems/storage/simulation/fio.js';
import { storageOf } from '../../../subsystems/storage/simulation/storage-system.js';
import { runSimulated } from '../../support/run-check.js';
import {
  assertFails,
  assertIncomplete,
  assertPasses,
  measurementsOf,
  sharedStorageChecks,
} from '../../support/storage.js';

const quiet = { telemetry: { period: 60 } };
const run = (check, { settings, ...options } = {}) =>
  runSimulated(check, { settings: { ...quiet, ...settings }, ...options });
const onFirst = (change) => ({ prepare: (world) => change(world.nodes[0]) });
const lustre = {
  settings: { storage: { mounts: { data: { kind: 'lustre' } } } },
  prepare(world) {
    for (const { files } of world.nodes)
      files.setNow('/proc/self/mountinfo', '62 29 0:50 / /mnt/data rw - lustre mgs@o2ib:/data rw\n');
  },
};

test('healthy nodes pass all eight, and leave nothing behind', async () => {
  const { nodes, world } = await run(sharedStorageChecks, { nodeCount: 2 });
  assertPasses(...nodes);
  for (const { files } of world.nodes)
    assert.deepEqual([files.listNow('/mnt/data'), files.listNow('/var/tmp')], [[], []]);
});

for (const [fault, check, rules, message, nodeCount = 3] of [
  ['gds-fallback', 'gds.throughput', ['direct'], /fell back to the CPU: nvidia-fs carried 0%/],
  ['pcie-x8', 'gds.throughput', ['bandwidth'], /27\.\d GB\/s, below the minimum of 46\.\d+ GB\/s \(95% of 49 GB\/s\)/],
  ['numa-crossed', 'gds.affinity', ['numa'], /GPU 4 .* mlx5_8 \(SYS, from NUMA node 1 to 0\).* mlx5_4 \(PIX\)/],
  ['slow-client', 'storage.scaling', ['client'], /sim-002 data: this client's bandwidth \(read\)/, 7],
  ['pause-storm', 'storage.congestion', ['all-reduce', 'discards', 'pauses', 'storms'], /sim-002 mlx5_8: pause storms/],
  ['slow-failover', 'storage.failover', ['stall'], /stall \(stor0, nvmeof\) .* above the maximum of 2 s/],
  ['starved-loader', 'storage.dataloader', ['busy'], /kept it busy (59|60)/],
]) {
  test(`${fault} fails ${check} on its own node only`, async () => {
    const { nodes } = await run(check, { nodeCount, faults: [`${fault}@sim-002`] });
    assertFails(nodes[1], rules, message);
    assertPasses(...nodes.toSpliced(1, 1));
  });
}

test('in a wave too small for peers, a slow client fails alone, with or without a target', async () => {
  const untargeted = (world) => {
    const settingsOf = world.settingsOf.bind(world);
    world.settingsOf = (name) => {
      const settings = settingsOf(name);
      delete settings.storage.mounts.data.targets;
      return settings;
    };
  };
  for (const [nodeCount, slow, prepare] of [
    [4, 1],
    [2, 1, untargeted],
    [3, 0, untargeted],
  ]) {
    const { nodes } = await run('storage.scaling', { nodeCount, faults: [`slow-client@sim-00${slow + 1}`], prepare });
    assertFails(nodes[slow], ['alone'], prepare ? /\(read\) 2\d.*, not 26/ : /\(read\) 2\d.*, not 40 GB/);
    assertPasses(...nodes.toSpliced(slow, 1));
  }
});

test('a client that is slow only beside others is not blamed in a small wave', async () => {
  const prepare = (world) => {
    const storage = storageOf(world);
    const fair = storage.rateOf.bind(storage);
    storage.rateOf = (node, direction) =>
      fair(node, direction) * (node.index === 1 && storage.streams[direction].size > 1 ? 0.5 : 1);
  };
  const { nodes } = await run('storage.scaling', { nodeCount: 4, prepare });
  assertPasses(...nodes);
  assert.equal(nodes[1].evidence.results.length, 2);
});

for (const [fault, check, rules, message, options] of [
  [
    'controller-contention',
    'storage.scaling',
    ['total', 'collapse'],
    /collapses from 11 clients on\. By clients: .* at 1, .* at 8, .* at 11\./,
    { nodeCount: 11 },
  ],
  ['write-interference', 'storage.mixed', ['rise'], /It went from \d+.* µs to 1\.\d+ ms/, {}],
  ['slow-metadata', 'storage.metadata', ['rate'], /directory-creation, lustre/, lustre],
  [
    'congested-leaf@leaf-01',
    'storage.congestion',
    ['discards', 'pauses', 'queues'],
    /^switch leaf-01: packets discarded 5,200/,
    {},
  ],
]) {
  test(`${fault} is a finding about what the nodes share, and each of them says so`, async () => {
    const { nodes, fleetFindings } = await run(check, { nodeCount: 2, faults: [fault], ...options });
    for (const node of nodes) assertFails(node, rules, message);
    for (const { subject, nodeIds } of fleetFindings) {
      assert.match(subject.label, /^(the storage system behind data|switch leaf-01)$/);
      assert.equal(nodeIds.length, nodes.length);
    }
  });
}

for (const [check, tool] of [
  ['gds.affinity', 'nvidia-smi topo'],
  ['gds.throughput', 'gdscheck'],
  ['gds.throughput', 'gdsio'],
  ['storage.scaling', 'fio'],
  ['storage.mixed', 'fio'],
  ['storage.metadata', 'mdtest'],
  ['storage.congestion', 'all_reduce_perf'],
  ['storage.failover', 'fio'],
  ['storage.dataloader', 'python3'],
]) {
  test(`${check} is incomplete where ${tool} is missing or hangs`, async () => {
    for (const action of ['remove', 'hang']) {
      const nodeCount = check === 'storage.congestion' ? 2 : 1;
      assertIncomplete(await run(check, { nodeCount, ...onFirst(({ processes }) => processes[action](tool)) }), /./);
    }
  });
}

test('a total counts only the time when all clients ran', async () => {
  // Two clients share 100 GB/s, and the second starts a third of the way in.
  const running = new Set();
  const sharing = async (process) => {
    const name = process.option('--name');
    if (name !== 'read') return fio(process);
    await process.sleep(process.node.index * 20_000);
    running.add(process.node);
    let bytes = 0;
    for (let seconds = 1; seconds <= 60; seconds++) {
      await process.sleep(500);
      bytes += 100e9 / running.size;
      await process.sleep(500);
      const jobs = [
        {
          jobname: name,
          read: { io_bytes: bytes, io_kbytes: bytes / 1024, bw_bytes: bytes / seconds, runtime: seconds * 1000 },
        },
      ];
      process.print(JSON.stringify({ 'fio version': 'fio-3.36', timestamp_ms: process.node.clock.nowMs(), jobs }));
    }
    running.delete(process.node);
    return 0;
  };
  const prepare = (world) => world.nodes.map(({ processes }) => processes.replace('fio', sharing));
  const node = await run({ check: 'storage.scaling', parameters: { clients: [2] } }, { nodeCount: 2, prepare });
  const [total] = measurementsOf(node, 'storage_total_bytes_per_second', { operation: 'read' });
  assert.ok(Math.abs(total.value / 100e9 - 1) < 0.001, `${total.value}, where adding their averages gives 133 GB/s`);
  assert.equal(measurementsOf(node, 'storage_overlap_ratio', { load: 'read' })[0].value, 39 / 60);
});

test('p99 comes from the merged histograms', () => {
  const client = (histogram) => ({ runs: { reads: { bytesPerSecond: 1, histogram } } });
  const fast = client({ 100000: 1000 });
  assert.equal(mergedP99([fast, fast, fast, client({ 100000: 900, 50000000: 100 })], 'reads'), 0.05);
  assert.equal(mergedP99([fast, fast, fast, client({ 50000000: 20 })], 'reads'), 0.0001);
  assert.equal(mergedP99([client({})], 'reads'), undefined);
});

test('the sweep ends with the whole wave', () => {
  assert.deepEqual(clientCounts([1, 8], 100), [1, 8, 16, 32, 64, 100]);
  assert.deepEqual(
    [1, 5, 8].map((size) => clientCounts([8, 1], size)),
    [[1], [1, 5], [1, 8]],
  );
});

test('on one file system, one mdtest job spans all clients', async () => {
  const { nodes } = await run('storage.metadata', { nodeCount: 3, ...lustre });
  assertPasses(...nodes);
  const commands = nodes.flatMap(({ result }) => result.outputs.map(({ name }) => name));
  assert.equal(commands.length, 1);
  assert.match(commands[0], /--nodes=3 .* mdtest -D -C -T -r -u -n 1250 -i 5 -N 8 -d \/mnt\/data\/airworthy-scratch-/);
});

test('a GPU that is given the far NIC is told the near one, and a shared switch is asked for by default', async () => {
  const crossed = await run('gds.affinity', { settings: { storage: { gds: { gpus: { mlx5_8: [5] } } } } });
  assertFails(crossed, ['numa'], /GPU 5 .* through mlx5_8 .* Use mlx5_9 \(NODE\) for it/);
  const strict = await run('gds.affinity', { settings: { storage: { gds: { layout: 'switch' } } } });
  assertFails(strict, ['switch'], /GPU 1 /);
  assert.equal(strict.reasons.length, 6);
});

test('GPUDirect is never assumed', async () => {
  const rewriting = (from, to) => (process) => {
    const write = process.write.bind(process);
    process.write = (text) => write(text.replace(from, to));
    return gdscheck(process);
  };
  const check = (change) => run('gds.throughput', onFirst(change));
  const unsupported = await check(({ processes }) =>
    processes.replace('gdscheck', rewriting(/(NVMeOF +): Supported/, '$1: compat')),
  );
  assertFails(unsupported, ['direct'], /only the CPU path for nvmeof/);
  const refused = (process) =>
    process.printError('file register error: GPUDirect Storage not supported on current file') ?? 1;
  assertFails(await check(({ processes }) => processes.replace('gdsio', refused)), ['direct'], /cuFile refused/);
  const uncounted = ({ files }) => files.removeNow('/proc/driver/nvidia-fs');
  assertPasses(await check(uncounted));
  const unproven = await check((node) => {
    uncounted(node);
    node.processes.replace('gdscheck', rewriting('use_compat_mode : false', 'use_compat_mode : true'));
  });
  assertIncomplete(unproven, /Fallback could not be turned off/);
});

test("the site's cuFile configuration is kept, with only the fallback turned off", () => {
  const site = (line) => `{ "properties": {\n${line}\n"rdma_dev_addr_list": ["192.0.2.1"] } }`;
  for (const line of ['"allow_compat_mode": true,', '', '// "allow_compat_mode": true,']) {
    const { properties } = JSON.parse(withoutFallback(site(line)).replace(/^\/\/.*/m, ''));
    assert.deepEqual(properties, { allow_compat_mode: false, rdma_dev_addr_list: ['192.0.2.1'] });
  }
});

test('a site can allow no pause at all, and one without shared storage skips stage 5', async () => {
  const policy = { checks: { 'storage.congestion': { pauses: { limits: [{ max: 0 }] } } } };
  assertFails(await run('storage.congestion', { nodeCount: 2, policy }), ['pauses'], /where none is allowed/);
  const { results } = await run(sharedStorageChecks, {
    settings: { storage: { shared: false, mounts: { data: { kind: 'local' } } } },
  });
  assert.deepEqual(
    results.map(({ status }) => status),
    sharedStorageChecks.map(() => 'not-applicable'),
  );
});

test('where cuFile sends writes through the CPU, only reads are judged, and the result says so', async () => {
  for (const [kind, line, offBy] of [
    ['weka', 'fs.weka.rdma_write_support: false', 'fs.weka.rdma_write_support'],
    ['weka', 'fs.weka.rdma_write_support: 1'],
    ['gpfs', 'fs.weka.rdma_write_support: true', 'fs.gpfs.gds_write_support'],
    ['gpfs', 'fs.gpfs.gds_write_support: true'],
    ['nvmeof', 'properties.gds_rdma_write_support : false', 'properties.gds_rdma_write_support'],
    ['nvmeof', 'fs.weka.rdma_write_support: false'],
  ]) {
    const prepare = ({ nodes: [node] }) =>
      node.processes.replace('gdscheck', (process) => process.print(` ${line}`) ?? gdscheck(process));
    const settings = { ...quiet, storage: { mounts: { data: { kind, fileSystem: 'xfs' } } } };
    const outcome = await runSimulated('gds.throughput', { prepare, settings });
    assertPasses(outcome);
    const operations = new Set(
      measurementsOf(outcome, 'gds_bandwidth_bytes_per_second').map(({ labels }) => labels.operation),
    );
    assert.deepEqual([...operations], offBy ? ['read'] : ['write', 'read']);
    assert.equal(/cuFile's (\S+) is off/.exec(outcome.result.problems.join())?.[1], offBy);
  }
});
