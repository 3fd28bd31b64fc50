// Times findings, the API and /metrics from a thread of its own, so that the load generator's stalls are left out.
import '../../../subsystems/index.js';
import { once } from 'node:events';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { BenchFleet } from './fleet.js';
import { nodeAt, repeatedly, timedGet, timeFinding } from './probes.js';

const FAULT_PAUSE_MS = 500;

const routes = {
  node: ({ name }) => `nodes/${name}`,
  series: ({ name }) => `nodes/${name}/series`,
  nodes: () => 'nodes',
  waves: () => 'waves',
  findings: () => 'findings',
  events: () => 'events',
  monitor: () => 'monitor',
  gpuSearch: ({ uuid }) => `gpus?search=${uuid}`,
  overview: () => 'overview',
  overviewValues: () => 'overview/values?metric=gpu_temperature_celsius',
};

/** It has agents of its own to raise faults on, numbered from `first`. Gives a function that stops it, with the times. */
export async function startReader(url, fleet, { seconds, ...agents }) {
  const nodes = fleet.nodes.map(({ name, inventory }) => ({ name, uuid: inventory.gpus[0].uuid }));
  const reader = new Worker(new URL(import.meta.url), { workerData: { url, nodes, seconds, agents } });
  await once(reader, 'message');
  return async () => {
    reader.postMessage('stop');
    const [timed] = await once(reader, 'message');
    await reader.terminate();
    return timed;
  };
}

async function timeRoute(turn) {
  const [route, pathOf] = Object.entries(routes)[turn % Object.keys(routes).length];
  return { route, ms: (await timedGet(`${workerData.url}/api/v1/${pathOf(nodeAt(workerData, turn))}`)).ms };
}

if (!isMainThread) {
  const { url, seconds, agents } = workerData;
  const faulty = await BenchFleet.create({ ...agents, count: Math.ceil((seconds * 1000) / FAULT_PAUSE_MS) + 1 });
  await faulty.connect();
  const stops = [
    repeatedly(100, timeRoute),
    repeatedly(15_000, () => timedGet(`${url}/metrics`)),
    repeatedly(FAULT_PAUSE_MS, (turn) => timeFinding(url, faulty, turn)),
  ];
  parentPort.postMessage('started');
  await once(parentPort, 'message');
  const [calls, scrapes, findings] = await Promise.all(stops.map((stop) => stop()));
  parentPort.postMessage({ calls, scrapes, findings });
}
