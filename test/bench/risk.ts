// What risk costs a collector, and how long it stalls the main thread. The store is filled directly, with a year
// of faults at a real fleet's rate. Usage: risk.js [--nodes N]
// With --accuracy, it gives the model's record on seeded fleets instead.
import '../../subsystems/index.js';
import { loadavg } from 'node:os';
import { setTimeout } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { startHttpServer } from '../../collector/api/http-server.js';
import { quantile } from '../../shared/analysis/statistics.js';
import { sum } from '../../shared/collections.js';
import { formatPercent } from '../../shared/format.js';
import { assess } from '../../shared/risk/assess.js';
import { atOnce } from '../../shared/sliced.js';
import { DAY_MS } from '../../shared/units.js';
import { bareCollector } from '../support/bare-collector.js';
import { atDay, DAY_ZERO_MS, repairedFleet, replacedFleet } from '../support/fault-histories.js';
import { storedPast } from '../support/stored-past.js';

const DAYS = 365;
const { values } = parseArgs({
  options: { nodes: { type: 'string', default: '12500' }, accuracy: { type: 'boolean' } },
});

if (values.accuracy) {
  const fleets = [
    ['all nodes alike', 350, (seed) => repairedFleet({ seed, lemons: 0, botched: 0, rate: 0.004 })],
    ['lemons and failed repairs', 350, (seed) => repairedFleet({ seed })],
    ['a bad rack and failed repairs', 350, (seed) => repairedFleet({ seed, lemons: 0, badRack: 5 })],
    ['a batch begins to wear out', 550, (seed) => replacedFleet({ seed })],
    ['the same, a year later', 900, (seed) => replacedFleet({ seed })],
  ];
  for (const [name, day, fleetOf] of fleets) {
    const records = Array.from(
      { length: 10 },
      (_, seed) => atOnce(assess('part', fleetOf(seed + 1), atDay(day), 7)).population.backtest,
    );
    const perFailure = (count) => sum(records.map(count)) / sum(records.map(({ failures }) => failures));
    const [model, count] = ['model', 'count'].map((by) =>
      formatPercent(perFailure(({ caught, failures }) => caught[by] * failures)),
    );
    console.log(
      `${name}: model ${model}, count ${count}, expected over came ${perFailure(({ predicted }) => predicted).toFixed(2)}`,
    );
  }
  process.exit();
}

const collector = await bareCollector();
const past = storedPast(collector, Date.now() - DAYS * DAY_MS);
const dayOf = (atMs) => (atMs - DAY_ZERO_MS) / DAY_MS;
collector.store.transaction(() => {
  for (const { subject, stays, faults } of repairedFleet({ count: Number(values.nodes), days: DAYS, rate: 0.0024 })
    .parts) {
    const node = past.join(subject, { gpuCount: 8, rack: stays[0].groups[0], labels: { batch: stays[0].groups[1] } });
    for (const [at, { startMs, endMs }] of faults.entries()) node.fail(dayOf(startMs), dayOf(endMs), { slot: at % 8 });
  }
});
collector.fleet.list();
const server = await startHttpServer(collector);
console.log(
  `${values.nodes} nodes of eight GPUs, ${collector.store.findings.lastId()} faults; load ${loadavg()[0].toFixed(1)}`,
);

/** A turn is measured in CPU time, which other programs on the machine do not stretch. It includes the collection of garbage. */
async function measure(name, work) {
  const cpuMs = () => (process.cpuUsage().user + process.cpuUsage().system) / 1000;
  const [startMs, startCpuMs, turnsMs] = [performance.now(), cpuMs(), []];
  let lastMs = startCpuMs;
  const timer = setInterval(() => {
    turnsMs.push(cpuMs() - lastMs);
    lastMs = cpuMs();
  }, 1);
  await work();
  await setTimeout(5);
  clearInterval(timer);
  const times = `${((performance.now() - startMs) / 1000).toFixed(2)} s, ${((cpuMs() - startCpuMs) / 1000).toFixed(2)} s of CPU`;
  const turns = `99% of turns under ${quantile(turnsMs, 0.99).toFixed(0)} ms, the longest ${quantile(turnsMs, 1).toFixed(0)} ms`;
  console.log(`${name}: ${times}; ${turns}; ${(process.memoryUsage.rss() / 1e6).toFixed(0)} MB resident`);
}

const get = async (query) => (await fetch(`${server.url}/api/v1/risk?${query}`)).arrayBuffer();
await measure('idle', () => fetch(`${server.url}/healthz`));
await measure('nodes, for /metrics and rechecks', () => collector.monitor.risk.probabilities());
await measure('nodes and GPUs, with their backtests', () => get('limit=10'));
await measure('the largest page of the same', () => get('limit=500'));
await server.close();
await collector.close();
