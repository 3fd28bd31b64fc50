import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { setTimeout as realDelay } from 'node:timers/promises';
import { agentSettingsSchema } from '../../agent/settings/agent-settings.js';
import { sleep } from '../../shared/time/clock.js';
import { operatingPointOf } from '../../sim/gpu-physics.js';
import { SimulatedClock } from '../../sim/simulated-clock.js';
import { SimWorld } from '../../sim/world.js';
import { simulations } from '../../subsystems/simulations.js';
import { projectRoot } from '../support/cli.js';

function fleet(faults = [], options = {}) {
  const clock = new SimulatedClock().start();
  const world = new SimWorld({ simulations, seed: 1, nodeCount: 9, clock, faults, ...options });
  return { clock, world, node: world.node('sim-001'), host: world.hostOf('sim-001') };
}

/** A hundred samples of GPU 0 through a burn. */
async function burn({ clock, node, host }, durationMs) {
  const releases = node.gpus.map((gpu) => gpu.takeLoad({ kind: 'burn', durationMs }));
  const samples = [];
  for (let i = 0; i < 100; i++) {
    await sleep(clock, durationMs / 100);
    samples.push((await host.nvml.sample()).gpus[0].values);
  }
  for (const release of releases) release();
  return samples;
}

describe('the simulated clock', () => {
  test('fires timers in order, those of one instant before any promise job, and no cancelled one', async () => {
    const clock = new SimulatedClock({ startMs: 1000 });
    const fired = [];
    clock.after(30, () => fired.push('last'));
    clock.after(10, () => Promise.resolve().then(() => fired.push('job')));
    clock.after(10, () => fired.push('batch'));
    clock.after(20, () => fired.push('cancelled'))();
    await sleep(clock.start(), 40);
    assert.deepEqual(fired, ['batch', 'job', 'last']);
    assert.equal(clock.nowMs(), 1040);
  });

  test('stands still before start, under a hold and after stop', async () => {
    const clock = new SimulatedClock();
    const slept = sleep(clock, 5);
    await realDelay(5);
    const [first, second] = [clock.hold(), clock.hold()];
    clock.start();
    first();
    first();
    await realDelay(5);
    assert.equal(clock.monotonicMs(), 0);
    second();
    await slept;
    clock.stop();
    clock.after(5, () => assert.fail('fired after stop'));
    await realDelay(5);
    assert.equal(clock.monotonicMs(), 5);
  });

  test('a paced clock reaches its timer, and no sooner than its pace allows', async () => {
    const clock = new SimulatedClock({ pace: 1000 }).start();
    const startedMs = performance.now();
    await sleep(clock, 150_000);
    assert.equal(clock.monotonicMs(), 150_000);
    assert.ok(performance.now() - startedMs >= 100);
  });

  test('nodes differ in wall time and agree in monotonic time', () => {
    const { clock, world } = fleet([], { maxSkewMs: 60_000 });
    const skews = world.nodes.map((node) => node.clock.nowMs() - clock.nowMs());
    assert.ok(new Set(skews).size > 1 && skews.every((skew) => Math.abs(skew) <= 60_000));
    assert.ok(world.nodes.every((node) => node.clock.monotonicMs() === 0));
  });
});

describe('the world', () => {
  test('places nodes, finds them by address, and gives settings that an agent accepts', () => {
    const { world } = fleet();
    const last = world.node('sim-009');
    assert.deepEqual([last.rack, last.leaf, world.find(last.address)], ['rack-02', 'leaf-03', last]);
    assert.equal(agentSettingsSchema.parse(world.settingsOf('sim-009')).rack, 'rack-02');
    assert.equal(new Set(world.nodes.flatMap((node) => node.gpus.map((gpu) => gpu.uuid))).size, 72);
  });

  test('noise depends on the seed, and not on fleet size or the order of calls', () => {
    const draw = (node) => [node.gpu(3).speedFactor, node.noise.jitter('run', 0.01), node.gpu(3).read()];
    const busy = fleet([], { nodeCount: 20 });
    draw(busy.world.node('sim-002'));
    busy.node.noise.jitter('another', 0.01);
    assert.deepEqual(draw(busy.node), draw(fleet().node));
    assert.notDeepEqual(draw(fleet([], { seed: 2 }).node), draw(fleet().node));
  });

  test('demo tails stay within 2.5 sigma, and full tails do not', () => {
    const worst = (tails) => {
      const { world } = fleet([], { nodeCount: 64, tails });
      return Math.max(...world.nodes.flatMap((node) => node.gpus.map((gpu) => Math.abs(gpu.hbmFactor - 1) / 0.002)));
    };
    assert.ok(worst('demo') <= 2.5 && worst('full') > 3);
  });

  test('a bad fault is refused with its cause', () => {
    const { world } = fleet();
    for (const [text, message] of [
      ['slow-hmb@sim-001', /did you mean "slow-hbm"/],
      ['', /the faults are slow-hbm, /],
      ['slow-hbm', /name the node that it strikes, as in slow-hbm@sim-001/],
      ['slow-hbm@', /name the node/],
      ['slow-hbm@sim-010', /has sim-001 to sim-009/],
      ['hot-rack@sim-001', /not a rack/],
      ['hot-rack@rack-01/1', /no part number/],
      ['slow-hbm@sim-001/8', /0 to 7/],
    ])
      assert.throws(() => world.addFault(text), { code: 'invalid-input', message });
    assert.deepEqual(world.faults, []);
  });

  test('no two simulations claim one program or fault, and the manual lists every fault', () => {
    const { programs, faultDefinitions } = fleet().world;
    assert.equal(simulations.flatMap((simulation) => Object.keys(simulation.programs ?? {})).length, programs.size);
    const kinds = faultDefinitions.map(({ kind }) => kind);
    assert.equal(new Set(kinds).size, kinds.length);
    const manual = readFileSync(join(projectRoot, 'docs/internals/simulator.md'), 'utf8');
    const listed = [...manual.matchAll(/^\| `([a-z0-9-]+)` +\| (?:GPU|node|rack|switch|site) /gm)].map(
      ([, kind]) => kind,
    );
    assert.deepEqual(listed.sort(), kinds.sort());
  });

  test("a rack's fault strikes that rack alone, until it is repaired", () => {
    const { world } = fleet();
    const hot = () => world.nodes.filter((node) => node.inletCelsius > 30).length;
    world.addFault('hot-rack@rack-01');
    assert.equal(hot(), 8);
    world.removeFault('hot-rack@rack-01');
    assert.equal(hot(), 0);
  });
});

describe('a GPU', () => {
  test('wakes its link, warms and levels off under load, then cools', async () => {
    const site = fleet();
    const idle = site.node.gpu(0).read();
    const samples = await burn(site, 300_000);
    const [first, late, last] = [samples[0], samples[80], samples[99]];
    assert.deepEqual([idle.gpu_pcie_generation, first.gpu_pcie_generation, last.gpu_processes], [1, 5, 1]);
    assert.ok(last.gpu_temperature_celsius > first.gpu_temperature_celsius + 15 && last.gpu_power_watts > 650);
    assert.ok(Math.abs(last.gpu_temperature_celsius - late.gpu_temperature_celsius) <= 1);
    assert.ok(samples.every((values) => (values.gpu_clock_event_reasons & 0xe8) === 0));
    await sleep(site.clock, 120_000);
    assert.ok(site.node.gpu(0).read().gpu_temperature_celsius <= idle.gpu_temperature_celsius + 1);
  });

  for (const durationMs of [60_000, 72 * 3_600_000]) {
    test(`throttles late, and goes silent for a tenth, in a burn of ${durationMs / 1000} s`, async () => {
      const samples = await burn(fleet(['hot-gpu@sim-001/0', 'telemetry-gap@sim-001']), durationMs);
      assert.equal(samples[60].gpu_software_thermal_seconds_total, 0);
      assert.equal(samples[99].gpu_clock_event_reasons & 0x20, 0x20);
      assert.equal(Math.round(samples[99].gpu_software_thermal_seconds_total), (0.35 * durationMs) / 1000);
      assert.equal(samples.filter((values) => values.gpu_power_watts === undefined).length, 10);
    });
  }

  test('a reboot brings a lost GPU back with its lifetime counts, and only a swap cures it', async () => {
    const site = fleet(['gpu-lost@sim-001/0', 'ecc-corrected@sim-001/0']);
    const { node, host } = site;
    const [{ bootId }, { uuid }] = [await host.inventory(), node.gpu(0)];
    await burn(site, 60_000);
    assert.match((await host.kernelLog.read(1))[0].text, /Xid \(PCI:0000:18:00\): 79,/);
    assert.equal((await host.nvml.describe()).gpus.length, 7);

    node.reboot();
    assert.notEqual((await host.inventory()).bootId, bootId);
    assert.deepEqual(await host.kernelLog.read(1), []);
    assert.equal(node.gpu(0).read().gpu_power_cap_seconds_total, 0);
    assert.ok(node.gpu(0).read().gpu_ecc_corrected_total >= 100);
    await burn(site, 60_000);
    assert.ok(node.gpu(0).lost);

    assert.notEqual(node.swapGpu(0).uuid, uuid);
    assert.equal((await burn(site, 60_000))[99].gpu_ecc_corrected_total, 0);
  });

  test('drifts by 1% in 30 days, from when the fault is planted', async () => {
    const { clock, world, node } = fleet();
    const before = node.gpu(2).hbmFactor;
    await sleep(clock, 86_400_000);
    world.addFault('drift@sim-001/2');
    await sleep(clock, 90 * 86_400_000);
    assert.ok(Math.abs(node.gpu(2).hbmFactor / before - 0.97) < 1e-9);
  });
});

describe('the simulated Host', () => {
  test('a process streams its lines, and its load ends with it however it ends', async () => {
    const { clock, node, host } = fleet();
    node.processes.replace('load', async (process) => {
      process.loadGpus({ kind: 'compute', durationMs: 1000 });
      process.write('a\rb');
      await process.sleep(1000);
      process.print('c');
      return 3;
    });
    const endings = {
      exited: () => undefined,
      signalled: (running) => running.kill('SIGTERM'),
      cancelled: (_, controller) => controller.abort(),
      'timed-out': () => undefined,
    };
    for (const [ending, act] of Object.entries(endings)) {
      const [lines, controller] = [[], new AbortController()];
      const deadlineMs = ending === 'timed-out' ? 500 : 5000;
      const options = { deadlineMs, signal: controller.signal, onLine: (line) => lines.push(line) };
      const running = host.processes.start({ program: '/opt/load', args: [] }, options);
      await sleep(clock, 100);
      assert.equal(node.gpu(7).loads.size, 1);
      act(running, controller);
      const outcome = await running.outcome;
      assert.deepEqual([outcome.ending, outcome.exitCode], [ending, ending === 'exited' ? 3 : undefined]);
      assert.deepEqual(lines, ['a', ending === 'exited' ? 'bc' : 'b']);
      assert.equal(node.gpu(7).loads.size, 0);
    }
  });

  test('a program can be removed or hung, and the kernel log closed', async () => {
    const { node, host } = fleet();
    const run = () => host.processes.start({ program: 'lspci', args: [] }, { deadlineMs: 1000 }).outcome;
    node.processes.hang('lspci');
    assert.equal((await run()).ending, 'timed-out');
    const closed = run();
    await host.close();
    assert.equal((await closed).ending, 'signalled');
    node.processes.remove('lspci');
    assert.deepEqual([await host.processes.find('lspci'), (await run()).ending], [undefined, 'not-started']);
    node.kernelLog.closed = true;
    await assert.rejects(host.kernelLog.read(-1), { code: 'forbidden' });
  });

  test('files follow links, show faults, and keep what was written through a reboot', async () => {
    const { node, host } = fleet(['pcie-x8@sim-001/0']);
    const { files } = host;
    const device = '/sys/bus/pci/devices/0000:18:00.0';
    assert.equal(await files.read(`${device}/current_link_width`), '8\n');
    assert.match(await files.realPath(device), /^\/sys\/devices\/pci0000:15\/.*\/0000:18:00\.0$/);
    await assert.rejects(files.write('/tmp/absent/file', 'x'), /ENOENT/);
    for (const folder of ['/tmp/kept', '/tmp/gone']) {
      await files.makeFolder(folder);
      await files.write(`${folder}/file`, 'x');
    }
    await files.remove('/tmp/gone');
    node.reboot();
    assert.deepEqual([await files.list('/tmp'), await files.read('/tmp/kept/file')], [['kept'], 'x']);
  });
});

test('a node under load has a warm and a cool group of four GPUs', () => {
  for (const { gpus } of fleet([], { nodeCount: 200 }).world.nodes) {
    for (const gpu of gpus) gpu.takeLoad({ kind: 'burn', durationMs: 60_000 });
    const celsius = gpus.map((gpu) => operatingPointOf(gpu).celsius).sort((a, b) => a - b);
    const span = celsius[7] - celsius[0];
    assert.ok(span >= 8 && span <= 18 && celsius[7] - celsius[6] <= 4.5 && celsius[4] - celsius[3] > 4, `${celsius}`);
  }
});
