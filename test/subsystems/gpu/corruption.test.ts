import assert from 'node:assert/strict';
import { test } from 'node:test';
import { runSimulated } from '../../support/run-check.js';
import { planOf, runWave } from '../../support/sim-fleet.js';
import { startWatchedFleet } from '../../support/watched-fleet.js';

const CHECK = 'gpu.corruption';

for (const [fault, message] of [
  ['bad-sm', /GPU 3 .* different bits for the same work/],
  ['repeatable-corruption', /GPU 3 .* other bits than 7 of 8 like GPUs for [A-Z]+\d+ product/],
])
  test(`a lone node finds ${fault} in two runs`, async () => {
    const { verdict, reasons, results } = await runSimulated(CHECK, { faults: [`${fault}@sim-001/3`] });
    assert.deepEqual([verdict, reasons.length, results.length], ['fail', 1, 2]);
    assert.match(reasons[0].message, message);
  });

test('a GPU that is lost during the battery does not pass', async () => {
  const prepare = ({ clock, nodes }) => clock.after(12_000, () => Object.assign(nodes[0].gpu(2), { lost: true }));
  const { verdict, findings } = await runSimulated(CHECK, { prepare });
  assert.notEqual(verdict, 'pass');
  assert.match(findings.map(({ message }) => message).join(), /GPU 2/);
});

test('a single GPU is rechecked against its baseline, and a new driver gives it a new one', async (context) => {
  const { fleet, recheck, restart, findings, nodeOf } = await startWatchedFleet(context, {
    nodeCount: 1,
    recheck: { checks: [CHECK] },
    prepare: (node) => node.gpus.splice(1),
  });
  const { faults } = fleet.world.nodes[0].gpu(0);
  const wave = await runWave(fleet, { plan: planOf(CHECK) });
  assert.match(wave.notes.join(), /No like GPU/);
  const [{ id }] = fleet.collector.certificates.currentOf(nodeOf('sim-001').id);
  assert.match(fleet.collector.certificates.detail(id).certificate.votes.join(), /across 1 GPU.*No like GPU/);

  const recheckWithAndWithoutFault = async () => {
    assert.equal((await recheck('sim-001')).verdict, 'pass');
    faults.set('repeatable-corruption', 0);
    assert.equal((await recheck('sim-001')).verdict, 'fail');
    assert.match(findings().find(({ check }) => check === CHECK).message, /than at its baseline/);
    faults.clear();
  };
  await recheckWithAndWithoutFault();
  await restart('sim-001', (node) => {
    node.installedDriver = '580.65.06';
    node.reboot();
  });
  await recheckWithAndWithoutFault();
  const cohorts = fleet.collector.store.results.find({ check: CHECK }).map(({ digests }) => digests.at(-1).cohort);
  assert.equal(new Set(cohorts).size, 2);
});
