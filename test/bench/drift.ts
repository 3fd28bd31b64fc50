// One pass of drift over a fleet's stored rechecks. docs/performance.md gives the method.
import '../../subsystems/index.js';
import assert from 'node:assert/strict';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as delay } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { Command } from 'commander';
import { Collector } from '../../collector/collector.js';
import { collectorSettingsSchema } from '../../collector/collector-settings.js';
import { encodeValues } from '../../collector/store/part-values.js';
import { silentLogger } from '../../shared/logger.js';
import { Random } from '../../shared/random.js';
import { systemClock } from '../../shared/time/clock.js';
import { DAY_MS } from '../../shared/units.js';
import { builtInPlan } from '../../subsystems/plans.js';
import { temporaryFolder } from '../support/environment.js';
import { planOf, runWave, withFleet } from '../support/sim-fleet.js';
import { rounded } from './ingest/measure.js';

const NOISE = 0.002;
const PASSES = 3;
/** One node in so many has a GPU whose memory bandwidth fell a week ago. */
const FAULT_EVERY = 256;
const FAULT = { metric: 'hbm_bandwidth_bytes_per_second', slot: '3', days: 7, share: 0.95 };
const RECHECK_MS = 20 * 60_000;

const flags = new Command('npm run bench:drift --')
  .option('--nodes <count>', 'of eight GPUs each', Number, 2048)
  .option('--days <count>', 'with one recheck of each node a day', Number, 365)
  .option('--data-dir <folder>', 'keep the store there, and use it again if it is filled')
  .option('--json', 'print one JSON document')
  .parse()
  .opts();

const template = await withFleet({ nodeCount: 1 }, async (fleet) => {
  const checks = builtInPlan('recheck').checks.filter(({ check }) => check !== 'fabric.bandwidth');
  await runWave(fleet, { plan: planOf(...checks) });
  const [{ id, inventory }] = fleet.collector.fleet.list();
  const trends = fleet.collector.store.measurements.trendsOfNode(id);
  const measured = trends.map(({ cohort, baseline }) => ({ ...baseline, cohort }));
  return { id, text: JSON.stringify({ inventory, measured }) };
});

const startMs = Date.now() - (flags.days + 1) * DAY_MS;
const random = new Random('drift');

/** The first recheck goes through the store. The others are its rows with other numbers, which is much quicker. */
function addNode({ store, monitor }, place) {
  const nodeId = `node-${place}`;
  const text = template.text.replaceAll(template.id, nodeId).replaceAll('GPU-', `GPU-${place}-`);
  const { inventory, measured } = JSON.parse(text);
  store.nodes.save(
    nodeId,
    { ...inventory, name: `gpu${place}`, host: { ...inventory.host, hardwareId: nodeId, nics: [] } },
    startMs,
  );
  monitor.records.remember(nodeId, {
    gpus: inventory.gpus.map(({ uuid, index, pciAddress }) => ({ uuid, index, pciAddress })),
  });
  const occasion = { nodeId, waveId: 'w1-0000', origin: 'burn-in', simulated: true, atMs: startMs };
  const checks = [...new Set(measured.map(({ check }) => check))];
  const timeOf = (day, check) =>
    startMs + (day + place / flags.nodes) * DAY_MS + (checks.indexOf(check) / checks.length) * RECHECK_MS;
  store.measurements.addBaselines(
    occasion,
    measured.map((one) => ({ ...one, atMs: startMs })),
  );
  store.measurements.addRechecks(
    { nodeId, waveId: `w${place + 2}-0000` },
    measured.map((one) => ({ ...one, atMs: Math.round(timeOf(1, one.check)) })),
  );
  const sql =
    'SELECT part_id AS partId, numbers, subjects FROM parts JOIN part_measurements ON part_id = id WHERE node_id = ?';
  for (const { partId, numbers, subjects } of store.database.all(sql, nodeId)) {
    const [layoutId, , ...rest] = new Float64Array(new Uint8Array(numbers).buffer);
    const columns = store.measurements.layouts.columnsOf(layoutId);
    const isFaulty = place % FAULT_EVERY === 0 && JSON.parse(subjects)[0].slot === FAULT.slot;
    for (let day = 2; day <= flags.days; day++) {
      const hasFallen = isFaulty && day > flags.days - FAULT.days;
      const values = columns.map(
        ({ metric }, column) =>
          rest[column] * (1 + NOISE * random.normal()) * (hasFallen && metric === FAULT.metric ? FAULT.share : 1),
      );
      const times = rest.slice(columns.length).map((atMs) => atMs + (day - 1) * DAY_MS);
      const row = [
        partId,
        Math.max(...times),
        `w${(day - 1) * flags.nodes + place + 2}-0000`,
        encodeValues(layoutId, times, values),
      ];
      store.database.run('INSERT INTO part_measurements VALUES (?, ?, ?, ?)', ...row);
    }
  }
}

// As `airworthy collector` does.
setFlagsFromString('--heap-growing-percent=30');
const given = { fsync: false, grpc: { listen: '127.0.0.1:0' }, monitor: { period: '1d', silentAfter: '3650d' } };
const settings = { ...collectorSettingsSchema.parse(given), dataDir: flags.dataDir ?? temporaryFolder() };
const collector = await Collector.start({ settings, clock: systemClock, logger: silentLogger });
const { store, monitor } = collector;
console.error(`Storing ${flags.days} days of ${flags.nodes} nodes`);
for (let place = store.nodes.list().length; place < flags.nodes; place++) store.commit(() => addNode(collector, place));
await delay(1000);

const passes = [];
for (let pass = 0; pass < PASSES; pass++) {
  // All cohorts are due, and have been gathered for long enough.
  store.cursors.save('drift', 0);
  monitor.drift.gatheringSinceMs = 0;
  const stalls = monitorEventLoopDelay();
  stalls.enable();
  const [beganMs, cpu] = [performance.now(), process.cpuUsage()];
  await monitor.drift.sweep();
  const { user, system } = process.cpuUsage(cpu);
  passes.push({
    passSeconds: rounded((performance.now() - beganMs) / 1000),
    cpuSeconds: rounded((user + system) / 1e6),
    longestTurnMs: Math.round(stalls.max / 1e6),
  });
  const found = store.findings.unresolved().filter(({ source }) => source === 'drift');
  assert.deepEqual(
    found.map(({ metric, subject }) => [metric, subject.slot]),
    Array(Math.ceil(flags.nodes / FAULT_EVERY)).fill([FAULT.metric, FAULT.slot]),
  );
}
await collector.close();
console.error(passes);
const middle = passes.toSorted((left, right) => left.passSeconds - right.passSeconds)[PASSES >> 1];
const figures = { gpus: flags.nodes * 8, ...middle, peakMegabytes: Math.round(process.resourceUsage().maxRSS / 977) };
console.log(flags.json ? JSON.stringify(figures) : figures);
