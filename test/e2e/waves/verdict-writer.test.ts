import assert from 'node:assert/strict';
import { test } from 'node:test';
import { overview } from '../../../collector/api/views/overview.js';
import { silentLogger } from '../../../shared/logger.js';
import { burnOf, isLoaded, planOf, runWave, until, withFleet } from '../../support/sim-fleet.js';

// Past the size that is stored in one commit.
const NODES = 18;
const plan = planOf('gpu.pcie');
const large = (work, options) =>
  withFleet({ nodeCount: NODES, spoolsInMemory: true, ...options }, (fleet) => {
    fleet.world.addFault('pcie-x8@sim-017/2');
    return work(fleet);
  });

const count = ({ collector }, sql) => collector.store.database.prepare(`SELECT ${sql}`).pluck().get();

/** Ends the commit in which the fifth verdict is stored, by outlasting its turn, and then calls `interrupt`. */
function afterFiveVerdicts({ collector }, interrupt) {
  const stored = new Promise((resolve) => {
    let verdicts = 0;
    collector.events.on('verdict', () => {
      if (++verdicts !== 5) return;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
      resolve();
    });
  });
  return stored.then(interrupt);
}

function assertStoredOnce(fleet, wave) {
  const { store, monitor, fleet: nodes } = fleet.collector;
  assert.deepEqual([wave.state, wave.verdicts], ['done', { pass: NODES - 1, fail: 1, incomplete: 0 }]);
  assert.equal(store.certificates.find({ standing: 'current' }).length, NODES - 1);
  const sizes = nodes
    .list()
    .map(({ id, inventory }) => [
      store.measurements.ofSubject(inventory.gpus[0].uuid).length,
      store.measurements.trendsOfNode(id).length > 0,
    ]);
  assert.deepEqual(
    sizes,
    sizes.map((_, place) => [2, place !== 16]),
  );
  assert.deepEqual(
    monitor.findings({ state: 'all' }).map(({ nodes, returns }) => [nodes, returns]),
    [[['sim-017'], 0]],
  );
  assert.equal(monitor.healthOf(nodes.require('sim-017').id).health, 'quarantined');
  assert.equal(overview(fleet.collector).quarantinedCount, 1);
  assert.deepEqual(store.verdicts.pending(), []);
}

test('a collector that stops while it stores a large wave leaves whole nodes, and the next finishes it', () =>
  large(async (fleet) => {
    const stopped = afterFiveVerdicts(fleet, async () => {
      const { store, requests, monitor } = fleet.collector;
      assert.equal(store.waves.find('latest').state, 'running');
      assert.deepEqual([store.certificates.find({}).length, count(fleet, 'count(*) FROM verdicts')], [5, 5]);
      assert.equal(monitor.findings().length, 1, 'the fault is known before the passes are');
      assert.throws(() => requests.retest('latest', { also: [] }, 'test'), /being stored/);
      const waived = requests.waive({ nodes: 'sim-017', check: 'gpu.pcie', by: 'QA', reason: 'early' });
      await Promise.all([assert.rejects(waived, /being stored/), fleet.stopCollector()]);
    });
    const { id } = fleet.startWave({ plan });
    await stopped;
    await fleet.startCollector();
    assert.equal(count(fleet, 'count(*) FROM verdicts'), 5);
    assertStoredOnce(fleet, await fleet.waveEnd(id));

    const verdicts = await fleet.collector.requests.waive({
      nodes: 'sim-017',
      check: 'gpu.pcie',
      by: 'QA',
      reason: 'x8',
    });
    assert.deepEqual(
      verdicts.map(({ name, verdict }) => [name, verdict]),
      [['sim-017', 'pass']],
    );
    assert.deepEqual([fleet.collector.monitor.findings(), fleet.collector.waves.detail(id).findings], [[], []]);
    assert.equal(fleet.collector.store.certificates.find({ standing: 'current' }).length, NODES);
  }));

test('a commit that fails half way through a large wave is tried again', async () => {
  const errors = [];
  const logger = { ...silentLogger, error: ({ err }) => errors.push(err.message) };
  await large(
    async (fleet) => {
      const failOnce = () => {
        throw new Error('the disk is full');
      };
      afterFiveVerdicts(fleet, () => fleet.collector.events.once('verdict', failOnce));
      assertStoredOnce(fleet, await runWave(fleet, { plan }));
    },
    { logger },
  );
  assert.deepEqual(errors, ['the disk is full']);
});

test('a large wave that was cancelled stays so, though the collector stops before it is judged', () =>
  large(async (fleet) => {
    const wave = fleet.startWave({ plan: planOf(burnOf(3600)) });
    await until(fleet, () => isLoaded(fleet, 'sim-001'));
    fleet.collector.queue.cancel(wave);
    await fleet.stopCollector();
    await fleet.startCollector();
    const { state, verdicts } = await fleet.waveEnd(wave.id);
    assert.deepEqual([state, verdicts.pass, verdicts.fail + verdicts.incomplete], ['cancelled', 0, NODES]);
    await until(fleet, () => !isLoaded(fleet, 'sim-001'));
  }));

test('a pass that does not cover the fault of a node in quarantine earns no standing certificate', () =>
  withFleet({}, async (fleet) => {
    fleet.world.addFault('pcie-x8@sim-002/2');
    await runWave(fleet, { plan });
    const { id, verdicts } = await runWave(fleet, { plan: { ...planOf('gpu.inforom'), name: 'short' } });
    assert.equal(verdicts.pass, 2);
    const [sound, faulty] = fleet.collector.store.certificates.find({ waveId: id });
    assert.equal(sound.superseded, undefined);
    assert.match(faulty.superseded.reason, /still in quarantine.*sim-002/);
  }));
