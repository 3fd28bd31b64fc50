import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { openDatabase } from '../../../collector/store/database.js';
import { isCurrent } from '../../../collector/store/measurement-store.js';
import { migrations } from '../../../collector/store/migrations/migrations.js';
import { Store } from '../../../collector/store/store.js';
import { systemClock } from '../../../shared/time/clock.js';
import { temporaryFolder } from '../../support/environment.js';

/** Opens a store of version 1 that holds these rows, by table. Objects stand for their JSON. */
function migrated(context, tables) {
  const dataDir = temporaryFolder();
  const old = openDatabase(join(dataDir, 'airworthy.db'), migrations.slice(0, 1));
  for (const [table, rows] of Object.entries(tables)) {
    for (const row of rows) {
      const cells = row.map((cell) => (cell !== null && typeof cell === 'object' ? JSON.stringify(cell) : cell));
      old.prepare(`INSERT INTO ${table} VALUES (${row.map(() => '?')})`).run(cells);
    }
  }
  old.close();
  const store = Store.open({ dataDir, clock: systemClock, durable: false });
  context.after(() => store.close());
  return store;
}

const gpu = { kind: 'gpu', id: 'GPU-a', label: 'GPU 0', slot: '0' };
const finding = (rule, subject, rest = {}) => ({
  kind: 'spec',
  effect: 'fail',
  check: 'gpu.pcie',
  rule,
  subject,
  message: `${rule}.`,
  action: 'Act.',
  evidence: { stepIds: ['s1'], eventIds: [] },
  ...rest,
});

test('findings of version 1 keep their life, and those inside them become rows under their cause', (context) => {
  const member = (rule, members = []) => ({
    ...finding(rule, gpu, { value: 8, marginal: true }),
    nodeIds: ['n2'],
    members,
  });
  const life = {
    id: 7,
    key: 'k',
    source: 'wave',
    nodeIds: ['n2', 'n1'],
    simulated: true,
    waveId: 'w1',
    openedAtMs: 10,
    lastSeenMs: 20,
    returns: 2,
  };
  const acknowledged = { by: 'ops', atMs: 15, note: 'on it' };
  const rack = finding(
    'lanes',
    { kind: 'rack', id: 'rack/r1', label: 'rack r1' },
    { kind: 'group', entry: 'gpu.pcie' },
  );
  const record = { ...life, finding: rack, acknowledged, members: [member('lanes', [member('rate'), member('rate')])] };
  const { findings } = migrated(context, { findings: [[7, 'k', 'rack/r1', null, null, record]] });

  const [cause, ...members] = findings.unresolved();
  assert.deepEqual(cause, { ...rack, ...life, acknowledged });
  assert.deepEqual(
    members.map(({ key, causeId, nodeIds, value, marginal, acknowledged }) => [
      key,
      causeId,
      nodeIds,
      value,
      marginal,
      acknowledged,
    ]),
    ['lanes|GPU-a|', 'rate|GPU-a|', 'rate|GPU-a|#10'].map((key) => [`gpu.pcie|${key}`, 7, ['n2'], 8, true, undefined]),
  );
  assert.deepEqual(findings.occurrences(7, 10), [{ fromMs: 10, toMs: 20, waveId: 'w1' }]);
});

test('baselines of version 1 keep their rechecks across a renewal, and the last pass is the peer', (context) => {
  const measurement = (value) => ({ metric: 'hbm_bandwidth_bytes_per_second', subject: gpu, value, conditions: {} });
  const baseline = (waveId, atMs, value) => ({
    nodeId: 'n1',
    waveId,
    atMs,
    check: 'gpu.hbm-bandwidth',
    origin: 'burn-in',
    simulated: false,
    stack: 'driver 1',
    measurement: measurement(value),
  });
  const { measurements } = migrated(context, {
    trends: [
      [1, gpu.id, 'n1', 'c', 0, baseline('w1', 10, 100)],
      [2, gpu.id, 'n1', 'c', 1, baseline('w2', 21, 99)],
    ],
    trend_points: [
      [1, 20, 99, 'w2', ''],
      [2, 30, 98, 'w3', ''],
      [2, 40, 90, 'w4', ''],
    ],
    baselines: [[1, gpu.id, 'n1', 'w3', 'e', 'e', 'burn-in', 0, 31, measurement(98)]],
  });
  assert.deepEqual(
    measurements
      .trendsOfSubject(gpu.id)
      .map((trend) => [trend.baseline, isCurrent(trend), measurements.rechecksOf(trend).map(({ value }) => value)]),
    [
      [baseline('w1', 10, 100), false, [99]],
      [baseline('w2', 21, 99), true, [98, 90]],
    ],
  );
  assert.deepEqual(
    measurements.peersOf('c').map(({ value, slot }) => [value, slot]),
    [[98, '0']],
  );
});

test('cursors, drains, alerts and node records of version 1 stay', (context) => {
  const store = migrated(context, {
    monitor_state: [
      ['cursor', 'events', '12'],
      ['drained', 'gpu01', 'true'],
      ['node', 'n1', { admitted: true }],
    ],
    export_cursors: [['mimir', 3, 4, 5, 6, 7]],
    alerts: [['slack', 1, 'firing', 9]],
  });
  assert.deepEqual(
    [
      store.cursors.get('events'),
      store.cursors.get('mimir'),
      [...store.drains.counted()],
      store.nodeRecords.all().get('n1'),
      store.alerts.due('slack', 1),
    ],
    [
      12,
      { segment: 3, block: 4, sentSamples: 5, refusedSamples: 6, missedSegments: 7 },
      ['gpu01'],
      { admitted: true },
      [{ findingId: 1, delivered: 'firing' }],
    ],
  );
});

test("a GPU's serial is read from version 1, and stays known once the GPU is gone", (context) => {
  const inventory = { name: 'n1', host: { nics: [] }, gpus: [{ uuid: 'GPU-a', serial: '0165' }, { uuid: 'GPU-b' }] };
  const { nodes } = migrated(context, {
    nodes: [['n1', 'n1', null, 0, 1, 1, 0, 0]],
    node_inventories: [['n1', inventory]],
  });
  nodes.save('n1', { ...inventory, gpus: [{ uuid: 'GPU-c', serial: '0166' }] }, 2);
  assert.deepEqual(
    ['GPU-a', 'GPU-b', 'GPU-c'].map((uuid) => nodes.gpuSerial(uuid)),
    ['0165', undefined, '0166'],
  );
});
