import assert from 'node:assert/strict';
import { test } from 'node:test';
import { loadStops } from '../../../collector/waves/rack-hazards.js';
import { redfishSettings } from '../../../subsystems/host/simulation/redfish.js';
import { runSimulated } from '../../support/run-check.js';
import { simulatedNode } from '../../support/running-telemetry.js';
import { burnOf, isLoaded, pass, planOf, runWave, until, verdictsOf, withFleet } from '../../support/sim-fleet.js';
import { assertOutcome } from '../gpu/outcomes.js';

// The first eight nodes are one rack.
const SITE = { nodeCount: 10, faults: ['coolant-leak@sim-002'] };
const OTHER_RACK = ['sim-009', 'sim-010'];
const wetting = (fleet) => fleet.world.node('sim-002').gpus[0].takeLoad({ kind: 'burn', durationMs: 1e7 });
const loaded = (fleet) => fleet.world.nodes.map(({ name }) => name).filter((name) => isLoaded(fleet, name));
const passed = (wave) =>
  Object.entries(verdictsOf(wave)).flatMap(([name, verdict]) => (verdict === 'pass' ? name : []));

test("a leak ends a wave's load in its rack, also across a restart of the collector, and the other rack goes on", () =>
  withFleet(SITE, async (fleet) => {
    const plan = planOf(burnOf(600), 'gpu.hbm-bandwidth', 'fabric.collectives', 'system.host-errors');
    const { id } = fleet.startWave({ plan });
    await until(fleet, () => isLoaded(fleet, 'sim-009'), 1);
    await pass(fleet, 10);
    assert.deepEqual(loaded(fleet), OTHER_RACK);
    await fleet.stopCollector();
    await fleet.startCollector();
    const wave = await fleet.waveEnd(id);
    assert.deepEqual(passed(wave), OTHER_RACK);
    const { 'sim-002': leaking, 'sim-003': neighbour } = verdictsOf(wave);
    assert.deepEqual([leaking, neighbour], ['fail', 'incomplete']);
    const { findings } = fleet.collector.waves.nodeReport(id, 'sim-003');
    assert.equal(findings.length, 3);
    for (const { message } of findings) assert.match(message, /in rack-01: sim-002 ColdPlate_0 detects a coolant leak/);
    for (const causes of [wave.findings, fleet.collector.monitor.findings()]) {
      assert.deepEqual(
        causes.map(({ rule }) => rule),
        ['leak'],
      );
      assert.match(causes[0].message, /^sim-002 ColdPlate_0 detects a coolant leak/);
    }
  }));

test('a leak on a node outside the wave stops it too, and partners in another rack run again without blame', () =>
  withFleet(SITE, async (fleet) => {
    const nodes = ['sim-003', 'sim-004', ...OTHER_RACK];
    const { id } = fleet.startWave({ plan: planOf('fabric.collectives'), nodes: nodes.join() });
    await until(fleet, () => isLoaded(fleet, 'sim-009'), 1);
    const endJob = wetting(fleet);
    assert.deepEqual(passed(await fleet.waveEnd(id)), OTHER_RACK);

    const again = () => runWave(fleet, { plan: planOf(burnOf(60)), nodes: nodes.join() });
    await pass(fleet, 900);
    assert.equal(fleet.collector.monitor.healthOf(fleet.collector.fleet.require('sim-002').id).health, 'quarantined');
    assert.deepEqual(passed(await again()), OTHER_RACK);
    endJob();
    fleet.world.removeFault('coolant-leak@sim-002');
    await pass(fleet, 400);
    assert.deepEqual(passed(await again()), nodes);
  }));

test('a burn is incomplete where the Redfish service that the settings name does not answer, or stops answering', async () => {
  const plan = [burnOf(900), 'burn.thermal-soak'];
  const run = (redfish, prepare) => runSimulated(plan, { settings: { bmc: { redfish } }, prepare });
  assertOutcome(await run(redfishSettings), 'pass');
  const unanswered = await run({ ...redfishSettings, url: 'https://other.sim.invalid' });
  assertOutcome(unanswered, 'incomplete', ['burn.thermal-soak/completed', 'burn.thermal-soak/redfish']);
  const failing = (world) => {
    const hostOf = world.hostOf.bind(world);
    world.hostOf = (name) => {
      const host = hostOf(name);
      world.clock.after(300_000, () => Object.assign(host.network, { http: async () => ({ status: 503, body: '' }) }));
      return host;
    };
  };
  assertOutcome(await run(redfishSettings, failing), 'incomplete', ['burn.thermal-soak/redfish']);
});

test('no BMC is asked over HTTP unless the settings name it', async (t) => {
  const { world, node, start, wait } = simulatedNode(t);
  const [host, asked] = [world.hostOf(node.name), []];
  host.network.http = async ({ url }) => asked.push(url);
  await start({ host, settings: { telemetry: { dcgm: 'none' } } });
  await wait(120);
  assert.deepEqual(asked, []);
});

test("where no rack is named, a leak stops its tray's NVLink domain", () => {
  const node = (id, nvlink) => ({ id, name: id, nvlink });
  const nodes = [node('a', 'one'), node('b', 'one'), node('c', 'two'), node('d'), node('e')];
  const find = (id) => nodes.find((one) => one.id === id);
  const fleet = { find, domainOf: (id, domain) => find(id)[domain] };
  const stopped = (nodeId) => [...loadStops(fleet, nodes, [{ nodeId, message: 'it leaks' }]).keys()];
  assert.deepEqual([stopped('a'), stopped('d')], [['a', 'b'], ['d']]);
});
