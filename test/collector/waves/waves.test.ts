import assert from 'node:assert/strict';
import { test } from 'node:test';
import { retestRequestSchema, waveRequestSchema } from '../../../shared/api/requests.js';
import { gpuSubject } from '../../../shared/model/subject.js';
import { burnOf, isLoaded, pass, planOf, runWave, until, verdictsOf, withFleet } from '../../support/sim-fleet.js';

/** When each node first started the program, by the world's one true clock. */
function recordStarts(fleet, program) {
  const starts = new Map();
  for (const { name, processes } of fleet.world.nodes) {
    const original = processes.programOf(program);
    processes.replace(program, (call) => {
      if (!starts.has(name)) starts.set(name, fleet.clock.monotonicMs());
      return original(call);
    });
  }
  return starts;
}

function retest(fleet, wave, request = {}) {
  return fleet.collector.requests.retest(wave.id, retestRequestSchema.parse(request), 'test');
}

test("a two-node step starts together, whatever the nodes' clocks say and however late one is", () =>
  withFleet({ maxSkewMs: 3_600_000 }, async (fleet) => {
    const starts = recordStarts(fleet, 'gpu_burn');
    await fleet.stopAgent('sim-002');
    const { id } = fleet.startWave({ plan: planOf(burnOf(300)) });
    await pass(fleet, 100);
    assert.equal(starts.size, 0);
    await fleet.startAgent('sim-002');
    assert.deepEqual(verdictsOf(await fleet.waveEnd(id)), { 'sim-001': 'pass', 'sim-002': 'pass' });
    assert.ok(Math.abs(starts.get('sim-001') - starts.get('sim-002')) < 1000);
  }));

test('load comes up rack by rack, and all racks overlap for the whole burn', () =>
  withFleet({ collectorSettings: { ramp: 100 } }, async (fleet) => {
    fleet.collector.store.site.merge([{ name: 'sim-002', rack: 'rack-02' }]);
    const starts = recordStarts(fleet, 'gpu_burn');
    const wave = await runWave(fleet, { plan: planOf(burnOf(300)) });
    assert.equal(Math.round((starts.get('sim-002') - starts.get('sim-001')) / 1000), 100);
    assert.deepEqual(wave.verdicts, { pass: 2, fail: 0, incomplete: 0 });
  }));

test('the collector is down for an hour of a burn at no cost, and a pass leaves baselines', () =>
  withFleet({ samplePeriodSeconds: 120 }, async (fleet) => {
    const { id } = fleet.startWave({ plan: planOf('gpu.hbm-bandwidth', burnOf('3h'), 'burn.thermal-soak', 'gpu.xid') });
    await pass(fleet, 3600);
    await fleet.stopCollector();
    await pass(fleet, 3600);
    assert.ok(isLoaded(fleet, 'sim-001'));
    await fleet.startCollector();
    assert.deepEqual((await fleet.waveEnd(id)).verdicts, { pass: 2, fail: 0, incomplete: 0 });
    const baselines = fleet.collector.store.measurements
      .trendsOfSubject(fleet.world.node('sim-001').gpu(0).info.uuid)
      .map(({ baseline }) => baseline);
    const hbm = baselines.find(({ measurement }) => measurement.metric === 'hbm_bandwidth_bytes_per_second');
    assert.deepEqual([hbm.waveId, hbm.simulated, hbm.measurement.repeats.count], [id, true, 5]);
  }));

test("an agent's restart in a burn is never continuous load, and a dead or absent node holds nobody", () =>
  withFleet({ nodeCount: 5, samplePeriodSeconds: 60 }, async (fleet) => {
    fleet.collector.store.site.merge([{ name: 'sim-900' }]);
    const { id } = fleet.startWave({ plan: planOf(burnOf('30m'), 'gpu.enumeration', 'fabric.collectives') });
    await pass(fleet, 600);
    await Promise.all([fleet.stopAgent('sim-001'), fleet.stopAgent('sim-002')]);
    assert.equal(isLoaded(fleet, 'sim-001'), false);
    await fleet.startAgent('sim-001');
    const wave = await fleet.waveEnd(id);
    assert.deepEqual(Object.values(verdictsOf(wave)), [
      'incomplete',
      'incomplete',
      'pass',
      'pass',
      'pass',
      'incomplete',
    ]);
    assert.ok(wave.endedAtMs - wave.startedAtMs < 3600_000);
    assert.match(wave.nodes[0].reasons[0].message, /burn\.sustained was cut short/);
    assert.ok(wave.findings.some(({ message }) => message === 'sim-900 is expected, but has never joined.'));
    assert.deepEqual(
      fleet.collector.store.measurements.trendsOfSubject(fleet.world.node('sim-001').gpu(0).info.uuid),
      [],
    );
  }));

test('waves on disjoint nodes run at once, others queue, and a cancel leaves no load', () =>
  withFleet({}, async (fleet) => {
    const plan = planOf(burnOf('10h'));
    const waves = ['sim-001', 'sim-002', 'sim-00[1-2]'].map((nodes, index) =>
      fleet.startWave({ nodes, plan: index < 2 ? plan : planOf('gpu.enumeration') }),
    );
    assert.deepEqual(
      waves.map(({ state }) => state),
      ['running', 'running', 'queued'],
    );
    await until(fleet, () => isLoaded(fleet, 'sim-001') && isLoaded(fleet, 'sim-002'));
    fleet.collector.queue.cancel(waves[0]);
    await pass(fleet, 10);
    assert.deepEqual([isLoaded(fleet, 'sim-001'), isLoaded(fleet, 'sim-002')], [false, true]);
    assert.deepEqual(verdictsOf(fleet.collector.waves.detail(waves[0].id)), { 'sim-001': 'incomplete' });
    fleet.collector.queue.cancel(waves[1]);
    assert.equal((await fleet.waveEnd(waves[2].id)).verdicts.pass, 2);
  }));

test('a dry run names what is missing, and starts nothing', () =>
  withFleet({}, async (fleet) => {
    const { processes } = fleet.world.node('sim-002');
    processes.remove('stress-ng');
    await pass(fleet, 30 * 61);
    const ask = (plan) => fleet.collector.requests.start(waveRequestSchema.parse({ plan, dryRun: true }), 'test');
    const { preview, wave } = ask('standard');
    assert.deepEqual(
      [wave, preview.peakWatts.gpus, preview.missing.map(({ nodes, checks }) => [nodes, checks])],
      [undefined, 16 * 700, [[['sim-002'], ['burn.sustained']]]],
    );
    assert.deepEqual(ask('quick').preview.missing, []);
    assert.deepEqual(fleet.collector.waves.list(10), []);
  }));

test('a node that failed against its peers still fails alone, passes once repaired, and keeps its other evidence', () =>
  withFleet({ nodeCount: 4, faults: ['slow-hbm@sim-002'], samplePeriodSeconds: 60 }, async (fleet) => {
    // All its GPUs are slow alike, so that it could set its own standard.
    for (let index = 0; index < 8; index++) fleet.world.addFault(`slow-hbm@sim-002/${index}`);
    const policy = { checks: { 'gpu.hbm-bandwidth': { bandwidth: { limits: [] } } } };
    const plan = planOf('gpu.hbm-bandwidth', burnOf(300), { check: 'fabric.bandwidth', parameters: { repeats: 1 } });
    await runWave(fleet, { nodes: 'sim-00[1,3,4]', plan: planOf('gpu.hbm-bandwidth') });
    const lone = await runWave(fleet, { nodes: 'sim-002', plan: planOf('gpu.hbm-bandwidth'), policy });
    assert.deepEqual(verdictsOf(lone), { 'sim-002': 'fail' }, 'a new wave borrows peers from the baselines');

    for (let index = 1; index < 8; index++) fleet.world.removeFault(`slow-hbm@sim-002/${index}`);
    const first = await runWave(fleet, { plan, policy });
    assert.deepEqual(first.verdicts, { pass: 3, fail: 1, incomplete: 0 });
    assert.deepEqual(verdictsOf(await fleet.waveEnd(retest(fleet, first).wave.id)), { 'sim-002': 'fail' });

    fleet.world.removeFault('slow-hbm@sim-002');
    const { wave, preview } = retest(fleet, first);
    assert.deepEqual(
      [preview.entries.map(({ id }) => id), preview.partners.length],
      [['gpu.hbm-bandwidth', 'fabric.bandwidth'], 3],
    );
    assert.deepEqual(verdictsOf(await fleet.waveEnd(wave.id)), { 'sim-002': 'pass' });
    const { results } = fleet.collector.waves.nodeReport(wave.id, 'sim-002').evidence;
    assert.equal(results.find(({ check }) => check === 'burn.sustained').waveId, first.id);
    assert.throws(() => retest(fleet, first), /every node of wave \d+ has passed/);
  }));

test('an error, or a new GPU, repeats the whole plan; a waiver judges the node again', () =>
  withFleet({ faults: ['ecc-uncorrected@sim-001', 'pcie-x8@sim-002/5'], samplePeriodSeconds: 60 }, async (fleet) => {
    const first = await runWave(fleet, { plan: planOf('gpu.pcie', burnOf(300), 'gpu.ecc') });
    await fleet.stopAgent('sim-002');
    fleet.world.node('sim-002').swapGpu(5);
    await fleet.startAgent('sim-002');
    await pass(fleet, 5);
    const { scope } = retest(fleet, first, { dryRun: true });
    assert.match(scope['sim-001'], /^the whole plan, since .* saw an error/);
    assert.equal(scope['sim-002'], 'the whole plan, since its GPUs have changed');

    const waive = (check) =>
      fleet.collector.requests.waive({ nodes: 'sim-002', check, by: 'QA', reason: 'an x8 riser by design' });
    await assert.rejects(waive('gpu.ecc'), /sim-002 did not fail gpu.ecc in wave 1/);
    assert.equal((await waive('gpu.pcie'))[0].verdict, 'pass');
    await assert.rejects(waive('gpu.pci'), /did you mean "gpu\.pcie"/);
    assert.deepEqual(verdictsOf(fleet.collector.waves.detail(first.id)), { 'sim-001': 'fail', 'sim-002': 'pass' });
  }));

test('nodes that failed for their rack cannot be retested one by one', () =>
  withFleet({ nodeCount: 3, faults: ['power-sag@rack-01'], samplePeriodSeconds: 10 }, async (fleet) => {
    const first = await runWave(fleet, { plan: planOf(burnOf(300), 'burn.thermal-soak') });
    assert.equal(first.verdicts.fail, 3);
    assert.throws(() => retest(fleet, first, { nodes: 'sim-001' }), /rack rack-01 .* retest sim-\[002-003\] with them/);
    assert.equal(retest(fleet, first, { dryRun: true }).preview.nodes.length, 3);
  }));

test('two waves take turns at a disruptive check, so that they cannot take down a storage controller each', () =>
  withFleet({}, async (fleet) => {
    const waves = ['sim-001', 'sim-002'].map((nodes) => fleet.startWave({ nodes, plan: planOf('storage.failover') }));
    const spans = [];
    for (const { id } of waves) {
      assert.equal((await fleet.waveEnd(id)).verdicts.pass, 1);
      spans.push(...fleet.collector.store.results.find({ waveId: id }));
    }
    assert.equal(spans.length, 2);
    assert.ok(spans[0].endedAtMs <= spans[1].startedAtMs);
  }));

/** A wave that failed a node for its PCIe link, and has been read since. The node then sends an Xid of that wave. */
const withLateXid = (work) =>
  withFleet({ nodeCount: 1 }, async (fleet) => {
    const { store, waves, fleet: nodes } = fleet.collector;
    fleet.world.addFault('pcie-x8@sim-001/2');
    const { id: waveId } = await runWave(fleet, { plan: planOf('gpu.pcie', 'gpu.xid') });
    const { state } = waves.judged(store.waves.require(waveId));
    const { id, inventory } = nodes.require('sim-001');
    const atMs = fleet.clock.nowMs();
    const subject = gpuSubject(inventory.gpus[0]);
    store.events.add(id, [{ id: 'late', kind: 'xid', code: 79, subject, message: 'Xid 79', waveId, atMs }], atMs);
    await work(fleet, state);
  });

test("a waiver sees an event that came after its wave's end, also where the wave is still in memory", () =>
  withLateXid(async ({ collector: { waves, requests } }, state) => {
    // Only a large wave's state is used again like this.
    waves.endedState = () => state;
    const [{ verdict }] = await requests.waive({ nodes: 'sim-001', check: 'gpu.pcie', by: 'QA', reason: 'x8' });
    assert.equal(verdict, 'fail');
  }));

test("a retest carries over an event that came after the first wave's end", () =>
  withLateXid(async (fleet) => {
    fleet.world.removeFault('pcie-x8@sim-001/2');
    const { wave } = fleet.collector.requests.retest('latest', { also: [] }, 'test');
    const { findings } = await fleet.waveEnd(wave.id);
    assert.deepEqual(
      findings.map(({ check, effect }) => [check, effect]),
      [['gpu.xid', 'fail']],
    );
  }));

test('a running wave counts an event once, though it read it from the store before it was announced', () =>
  withFleet({ nodeCount: 1 }, async (fleet) => {
    const { store, events, queue, fleet: nodes } = fleet.collector;
    const { id: waveId } = fleet.startWave({ plan: planOf('gpu.xid') });
    const { id, inventory } = nodes.require('sim-001');
    const atMs = fleet.clock.nowMs();
    const common = { kind: 'xid', code: 63, subject: gpuSubject(inventory.gpus[0]), message: 'Xid 63', waveId, atMs };
    const first = { ...common, id: 'first', details: { bootId: inventory.host.bootId } };
    for (const event of store.events.add(id, [first, { ...common, id: 'second' }], atMs))
      events.emit('events', id, [event]);
    const known = queue.active(waveId).run.state.events.get(id);
    assert.deepEqual(
      known.map((event) => event.id),
      ['first', 'second'],
    );
  }));
