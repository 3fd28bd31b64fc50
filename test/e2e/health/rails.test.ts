import assert from 'node:assert/strict';
import { test } from 'node:test';
import { planOf, runWave } from '../../support/sim-fleet.js';
import { startWatchedFleet } from '../../support/watched-fleet.js';

const recheck = { schedule: '30 */2 * * *', idleFor: '2m', checks: ['gpu.enumeration'], rails: true };

function railWaves({ collector: { store } }) {
  return store.waves
    .list(1000)
    .filter(({ plan }) => plan === 'rails')
    .reverse()
    .map(
      (wave) =>
        `${wave.state} ${store.waves
          .definition(wave.id)
          .nodes.map(({ name }) => name.at(-1))
          .sort()
          .join('')}`,
    );
}

test('rails are rechecked among idle neighbours; a slow one is advice on its own end, until it is mended', async (context) => {
  const { fleet, findings, health, monitor, pass, runJob, until } = await startWatchedFleet(context, {
    nodeCount: 7,
    period: 60,
    recheck,
  });
  await runWave(fleet, { plan: planOf('fabric.bandwidth') });
  fleet.world.addFault('slow-cable@sim-002/5');
  runJob('sim-004');
  runJob('sim-007');
  await until('a finding', () => findings().length > 0, 240);
  await pass(5);
  assert.deepEqual(railWaves(fleet), ['done 123'], 'the two idle nodes under the other leaf are too few');
  assert.deepEqual(
    findings().map(({ nodes, subject, effect }) => `${nodes} ${subject.label} ${effect}`),
    ['sim-002 mlx5_5 advise'],
  );
  assert.deepEqual([health('sim-001').health, health('sim-002').health], ['healthy', 'degraded']);
  const [{ value, present }] = monitor().views.baselines({ nodeIds: [], part: 'sim-002/mlx5_5' });
  assert.equal((present / value).toFixed(2), '0.75');

  fleet.world.removeFault('slow-cable@sim-002/5');
  await until('its end', () => findings().length === 0, 240);
  assert.deepEqual(railWaves(fleet), ['done 123', 'done 123']);
});

test('a recheck of rails outlives a restart, gives way to a job on any node, and takes company for a late one', async (context) => {
  const { fleet, findings, health, pass, runJob, until } = await startWatchedFleet(context, {
    nodeCount: 4,
    period: 60,
    recheck,
  });
  await until('a wave', () => railWaves(fleet).length === 1, 180);
  await fleet.stopCollector();
  await fleet.startCollector();
  await pass(1);
  const endJob = runJob('sim-003');
  await pass(1.5);
  assert.equal(railWaves(fleet)[0], 'cancelled 1234');
  await until('the others', () => railWaves(fleet)[1] === 'done 124');
  endJob();
  await until('the late one', () => railWaves(fleet)[2] === 'done 123');
  await pass(5);
  assert.deepEqual([railWaves(fleet).length, findings()], [3, []]);
  assert.ok(health('sim-003').lastRecheckMs, 'its own recheck was still owed');
  const { waves } = fleet.collector.store;
  const latestOfFourth = waves.list(1000).filter(({ plan }) => plan === 'rails')[1];
  assert.equal(waves.isPacked(latestOfFourth), false, "it is still one node's latest, so its raw output stays");
});
