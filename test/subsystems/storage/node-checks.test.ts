import assert from 'node:assert/strict';
import { test } from 'node:test';
import { agentSettingsSchema } from '../../../agent/settings/agent-settings.js';
import { fio } from '../../../subsystems/storage/simulation/fio.js';
import { readSmartLog } from '../../../subsystems/storage/tools/nvme-smart.js';
import { readFixture } from '../../support/environment.js';
import { runSimulated } from '../../support/run-check.js';
import { assertFails, assertIncomplete, assertPasses, measurementsOf } from '../../support/storage.js';

const FIO = ['storage.sequential-read', 'storage.sequential-write', 'storage.random-iops', 'storage.latency'];
const [READ, WRITE] = FIO;
const first = (change) => ({ prepare: (world) => change(world.nodes[0], world) });

/** Records every run of fio, on every node. */
function watchFio(world, runs) {
  for (const node of world.nodes) {
    node.processes.replace('fio', async (process) => {
      const run = { node: node.name, line: process.args.join(' '), startMs: world.clock.nowMs() };
      runs.push(run);
      const exitCode = await fio(process);
      run.endMs = world.clock.nowMs();
      return exitCode;
    });
  }
}

test('a slow disk fails each fio check on its own node and mount, and nothing is left behind', async () => {
  const { nodes, world } = await runSimulated([...FIO, 'storage.devices'], {
    nodeCount: 7,
    faults: ['slow-disk@sim-007'],
  });
  assertPasses(...nodes.slice(0, 6));
  assert.deepEqual(
    nodes[6].reasons.map(({ check, subject }) => `${check} ${subject.label}`),
    FIO.map((id) => `${id} local`),
  );
  for (const { files } of world.nodes)
    assert.deepEqual([files.listNow('/scratch'), files.listNow('/mnt/data')], [[], []]);
});

test('nodes take turns on a shared mount, all run at once on a local one, and a hung node holds nobody up', async () => {
  const runs = [];
  const prepare = (world) => {
    watchFio(world, runs);
    world.nodes[0].processes.replace('fio', (process) =>
      process.args.join().includes('/mnt/data') ? process.hang() : fio(process),
    );
  };
  const { nodes } = await runSimulated({ check: WRITE, parameters: { turns: 3 } }, { nodeCount: 6, prepare });
  assertIncomplete(nodes[0], /fio did not finish within/);
  assertPasses(...nodes.slice(1));
  const mostAtOnce = (folder) => {
    const some = runs.filter(({ line }) => line.includes(folder));
    return Math.max(
      ...some.map(({ startMs }) => some.filter((run) => run.startMs <= startMs && startMs < run.endMs).length),
    );
  };
  assert.deepEqual([mostAtOnce('/scratch'), mostAtOnce('/mnt/data')], [5, 2]);
  assert.ok(Math.max(...runs.map(({ endMs }) => endMs)) - runs[0].startMs < 75_000);
});

for (const [what, line, message] of [
  ['not mounted', '', /nothing is mounted at \/mnt\/data/],
  ['read-only', '62 29 259:9 / /mnt/data ro - xfs /dev/nvme4n1 ro', /which is read-only/],
  ['memory', '62 29 0:9 / /mnt/data rw - tmpfs tmpfs rw', /lies on tmpfs/],
  [
    'hidden',
    '62 29 259:9 / /mnt/data rw - xfs /dev/nvme4n1 rw\n63 29 8:1 / /mnt rw - xfs /dev/sdb rw',
    /mounted at \/mnt,/,
  ],
]) {
  test(`nothing is written where the file system is ${what}`, async () => {
    const runs = [];
    const table = `61 29 9:0 / /scratch rw - xfs /dev/md0 rw\n${line}\n29 1 8:2 / / rw - ext4 /dev/sda2 rw\n`;
    const node = await runSimulated(
      WRITE,
      first(({ files }, world) => {
        files.setNow('/proc/self/mountinfo', table);
        watchFio(world, runs);
      }),
    );
    assertFails(node, ['mounted'], message);
    assert.deepEqual(
      runs.map(({ line }) => line.includes('--directory=/scratch/airworthy-scratch-sim-001-')),
      [true],
    );
  });
}

test('a mount of another type fails, and one without room is not filled', async () => {
  const settings = { storage: { mounts: { data: { kind: 'lustre' } } } };
  assertFails(await runSimulated(READ, { settings }), ['mounted'], /not on lustre/);
  const full = await runSimulated(
    READ,
    first(({ files }) => Object.assign(files, { free: 17 * 2 ** 30 })),
  );
  assertIncomplete(full, /has 17 GiB free, too little for 16 GiB/);
});

test("an agent that starts removes a killed step's folder, and nothing else", async () => {
  const [runs, waves] = [[], []];
  const { world } = await runSimulated(WRITE, {
    prepare: (made) => watchFio(made, runs),
    onWave: (wave) => waves.push(wave),
  });
  const { files } = world.nodes[0];
  const folder = /--directory=(\S+)/.exec(runs[1].line)[1];
  for (const path of [`${folder}/data.0`, '/mnt/data/airworthy-scratch-other/data.0']) files.setNow(path, '');
  await waves[0].runtimes.get('sim-001').recover();
  assert.deepEqual(files.listNow('/mnt/data'), ['airworthy-scratch-other']);
});

async function onRawDevice(check, { destroySerials = ['S1'], files = {}, blkid = () => 2 }) {
  const runs = [];
  const folder = '/sys/class/block/nvme9n1';
  const device = { '/dev/nvme9n1': '', [`${folder}/size`]: '7500000000\n', [`${folder}/dev`]: '259:40\n' };
  const node = await runSimulated(check, {
    settings: { storage: { devices: { raw: { path: '/dev/nvme9n1', kind: 'local' } }, destroySerials } },
    ...first((sim, world) => {
      const all = { ...device, [`${folder}/device/serial`]: 'S1   \n', [`${folder}/holders/`]: '', ...files };
      for (const [path, text] of Object.entries(all)) sim.files.setNow(path, text);
      if (blkid) sim.processes.replace('blkid', blkid);
      watchFio(world, runs);
    }),
  });
  return { node, lines: runs.map(({ line }) => line).filter((line) => line.includes('/dev/nvme9n1')) };
}

test('a raw device is only read, unless its serial is named', async () => {
  const read = await onRawDevice(READ, {});
  assert.deepEqual(
    read.lines.map((line) => line.includes('--readonly')),
    [true],
  );
  const unnamed = await onRawDevice(WRITE, { destroySerials: ['S2'] });
  assert.deepEqual(unnamed.lines, []);
  assert.match(unnamed.node.result.notes.join(), /raw is only read/);
  const named = await onRawDevice(WRITE, {});
  assert.match(named.lines.join(), /--rw=write/);
  assertPasses(read.node, unnamed.node, named.node);
});

test('a named raw device that may be in use is not written to', async () => {
  const signed = (process) => process.print('TYPE=zfs_member') ?? 0;
  for (const [state, message] of [
    [{ files: { '/proc/self/mountinfo': '70 29 259:40 / /srv rw - xfs /dev/disk/x rw\n' } }, /mounted at \/srv/],
    [{ files: { '/sys/class/block/nvme9n1/holders/md1': '' } }, /part of md1/],
    [{ files: { '/sys/class/block/nvme9n1/nvme9n1p1/': '' } }, /has partitions/],
    [{ blkid: signed }, /zfs_member signature/],
    [{ blkid: null }, /could not show it to be blank/],
  ]) {
    const { node, lines } = await onRawDevice(WRITE, state);
    assert.deepEqual(lines, []);
    assert.match(node.result.problems.join(), message);
    assert.notEqual(node.verdict, 'pass');
  }
});

test('corrupt data fails, and so does a stall in the writes', async () => {
  const corrupt = (process) => process.print(readFixture('tools/fio/fault-verification.txt')) ?? 1;
  assertFails(
    await runSimulated(
      READ,
      first(({ processes }) => processes.replace('fio', corrupt)),
    ),
    ['io-errors'],
    /bad magic header/,
  );
  const stalling = (process) => {
    const write = process.write.bind(process);
    process.write = (text) => write(text.replace(/"max":\d+/, '"max":3000000000'));
    return fio(process);
  };
  assertFails(
    await runSimulated(
      WRITE,
      first(({ processes }) => processes.replace('fio', stalling)),
    ),
    ['stall'],
    /stall .* 3 s/,
  );
});

test('each fio check is incomplete without fio', async () => {
  const { reasons } = await runSimulated(
    FIO,
    first(({ processes }) => processes.remove('fio')),
  );
  assert.deepEqual(
    reasons.map(({ check, message }) => /fio is not installed/.test(message) && check),
    FIO,
  );
});

test('a failing, narrow or missing drive is named; an unread SMART log never passes', async () => {
  const check = (options) => runSimulated('storage.devices', options);
  assertFails(
    await check({ faults: ['failing-drive@sim-001/2'] }),
    ['warning', 'media-errors'],
    /nvme2 \(serial SIM\w+\): SMART/,
  );
  const narrow = await check(
    first(({ files }) => files.setNow('/sys/class/nvme/nvme1/device/current_link_width', '2\n')),
  );
  assertFails(narrow, ['lanes'], /nvme1 .* 2, not 4/);
  assert.equal(measurementsOf(narrow, 'drive_link_lanes').length, 4);
  assertFails(await check(first(({ files }) => files.removeNow('/sys/class/nvme/nvme3'))), ['count'], /is 3, not 4/);
  assertIncomplete(
    await check(first(({ processes }) => Object.assign(processes, { isRoot: false }))),
    /run the agent as root/,
  );
  assertIncomplete(await check(first(({ processes }) => processes.remove('nvme'))), /Install nvme-cli/);
});

test('drives are counted against servers of the same model', async () => {
  const prepare = (world) => {
    world.settingsOf = (name) => ({ name });
    for (const { files } of world.nodes.slice(0, 2)) files.removeNow('/sys/class/nvme/nvme3');
    world.nodes[0].inventoryOverrides.product = 'Three bays';
  };
  const { nodes } = await runSimulated('storage.devices', { nodeCount: 4, prepare });
  assertFails(nodes[1], ['count'], /is 3, while 2 of 3 nodes have 4/);
  assertPasses(...nodes.toSpliced(1, 1));
});

test('the SMART log reads alike in the forms that nvme-cli prints', () => {
  const log = readSmartLog('{\n"critical_warning":{"value":5},\n"percent_used":12,\n"media_errors":"1,204"\n}');
  assert.deepEqual([log.criticalWarning, log.warnings.length, log.mediaErrors, log.wearRatio], [5, 2, 1204, 0.12]);
  assert.equal(readSmartLog('{\n"critical_warning":0\n}').mediaErrors, undefined);
});

test('settings that contradict themselves or confuse bits with bytes are refused', () => {
  const mount = { path: '/data', kind: 'nfs' };
  for (const [storage, message] of [
    [{ shared: false, mounts: { mount } }, /shared is false/],
    [{ mounts: { mount: { ...mount, targets: { read: '400Gb/s' } } } }, /rate in bytes/],
    [{ mounts: { mount: { ...mount, path: 'data' } } }, /absolute path/],
    [{ failover: { hook: ['cycle'] } }, /both hook and controllers/],
  ])
    assert.throws(() => agentSettingsSchema.parse({ storage }), message);
});

test('an nvme-cli 3 that was built without smart-log is asked by the new name', async () => {
  const nvme = (process) =>
    process.args.slice(0, 2).join(' ') === 'log smart'
      ? (process.print('{\n"critical_warning":0,\n"percent_used":1,\n"media_errors":0\n}') ?? 0)
      : process.fail(1, "ERROR: Invalid sub-command 'smart-log'");
  assertPasses(
    await runSimulated(
      'storage.devices',
      first(({ processes }) => processes.replace('nvme', nvme)),
    ),
  );
});

test('on Lustre a direct read is at least a page, and the files that it reads do not repeat a block', async () => {
  const runOn = async (fileSystem, pageKibibytes) => {
    const runs = [];
    const prepare = (world) => {
      const { files } = world.nodes[0];
      files.setNow(
        '/proc/self/mountinfo',
        `40 1 0:50 / /big rw - ${fileSystem} server:/big rw\n${files.readNow('/proc/self/mountinfo')}`,
      );
      files.setNow('/big/', '');
      files.setNow('/proc/self/smaps', `Size: 64 kB\nKernelPageSize:       ${pageKibibytes} kB\n`);
      watchFio(world, runs);
    };
    const settings = { storage: { mounts: { big: { path: '/big', kind: fileSystem } } } };
    const outcome = await runSimulated('storage.random-iops', { prepare, settings });
    const own = runs.filter(({ line }) => line.includes('/big/'));
    assert.match(own[0].line, /refill_buffers=1/);
    const { value, conditions } = measurementsOf(outcome, 'storage_operations_per_second').find(
      ({ subject }) => subject.label === 'big',
    );
    return { value, sizes: [own[1].line, conditions.parameters].map((text) => /bs=(\w+)/.exec(text)[1]) };
  };
  const [large, small] = [await runOn('lustre', 64), await runOn('lustre', 4)];
  assert.deepEqual(
    [large.sizes, small.sizes, (await runOn('nfs', 64)).sizes],
    [
      ['64k', '64k'],
      ['4k', '4k'],
      ['4k', '4k'],
    ],
  );
  assert.ok(large.value <= small.value * 1.05);
});
