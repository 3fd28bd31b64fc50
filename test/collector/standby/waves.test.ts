import assert from 'node:assert/strict';
import { test } from 'node:test';
import { failOver, takeReplica } from '../../support/fail-over.js';
import { burnOf, pass, planOf, until, verdictsOf, withFleet } from '../../support/sim-fleet.js';

const FAULT = 'slow-hbm@sim-001';
const plan = planOf('gpu.enumeration', burnOf(120), 'gpu.hbm-bandwidth', 'gpu.xid');
const certificatesOf = (fleet) => fleet.collector.store.certificates.find({}).map(({ node, id }) => [node, id]);

test('steps that the replica lacks run again under new ids, and a failure in one of them stands', () =>
  withFleet({ faults: [FAULT] }, async (fleet) => {
    const { id } = fleet.startWave({ plan });
    const replica = await takeReplica(fleet);
    const lost = await fleet.waveEnd(id);
    const [lostSteps, lostCertificates] = [fleet.collector.store.waves.steps(id), certificatesOf(fleet)];
    fleet.world.removeFault(FAULT);
    await failOver(fleet, replica);
    const known = fleet.collector.store.waves.steps(id).length;
    const wave = await fleet.waveEnd(id);
    for (const one of [lost, wave]) assert.deepEqual(verdictsOf(one), { 'sim-001': 'fail', 'sim-002': 'pass' });
    assert.match(wave.nodes[0].reasons[0].message, /an attempt whose planning the collector's store had lost/);
    const newSteps = fleet.collector.store.waves.steps(id).slice(known);
    assert.ok(newSteps.length > 0 && newSteps.every((step) => !lostSteps.some((old) => old.id === step.id)));
    const [[name, certificateId], ...others] = certificatesOf(fleet);
    assert.deepEqual([name, others], ['sim-002', []]);
    assert.notEqual(certificateId, lostCertificates[0][1]);
  }));

test('a wave that had ended on its nodes goes on with what they had seen', () =>
  withFleet({}, async (fleet) => {
    const { id } = fleet.startWave({ plan: planOf(burnOf(600), 'burn.thermal-soak') });
    await until(fleet, () => fleet.collector.fleet.statusOf(fleet.collector.fleet.list()[0].id).step);
    await pass(fleet, 60);
    const replica = await takeReplica(fleet);
    await fleet.waveEnd(id);
    await failOver(fleet, replica);
    assert.deepEqual(Object.values(verdictsOf(await fleet.waveEnd(id))), ['pass', 'pass']);
  }));

test('a node whose agent does not come back to the standby cannot pass on what the replica holds', () =>
  withFleet({ nodeCount: 3 }, async (fleet) => {
    await fleet.stopAgent('sim-003');
    const { id } = fleet.startWave({ plan: planOf('gpu.enumeration', 'gpu.xid') });
    await until(fleet, () => fleet.collector.store.results.find({ waveId: id }).length === 4);
    const replica = await takeReplica(fleet);
    await fleet.stopAgent('sim-001');
    await fleet.startAgent('sim-003');
    await failOver(fleet, replica);
    const wave = await fleet.waveEnd(id);
    assert.deepEqual(Object.values(verdictsOf(wave)), ['incomplete', 'pass', 'pass']);
    assert.match(wave.nodes[0].reasons[0].message, /its agent has not sent them again/);
  }));

test('a maintenance that the replica lacks goes on, and one that had ended does not', () =>
  withFleet({}, async (fleet) => {
    const [begun, ended] = fleet.collector.fleet.list();
    const maintenanceOf = ({ id }) => fleet.collector.monitor.healthOf(id).maintenance;
    fleet.collector.monitor.maintenance.start([ended], 'ann', 'a fan');
    await pass(fleet, 60);
    await fleet.stopAgent(ended.name);
    fleet.collector.monitor.maintenance.end([ended], 'ann');
    const replica = await takeReplica(fleet);
    fleet.collector.monitor.maintenance.start([begun], 'ann', 'a cable');
    await pass(fleet, 60);
    await failOver(fleet, replica);
    await fleet.startAgent(ended.name);
    await pass(fleet, 90);
    assert.equal(maintenanceOf(begun).by, 'its agent');
    assert.equal(fleet.collector.fleet.statusOf(begun.id).released, true);
    assert.notEqual(maintenanceOf(ended)?.by, 'its agent');
  }));
