// Calls the API and scrapes /metrics from a thread of its own, so that the load generator's stalls are not timed.
import { once } from 'node:events';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { nodeAt, repeatedly, timedGet } from './probes.js';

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

/** Await what this gives to stop it, and for the times of its `calls` and `scrapes`. */
export async function startReader(url, fleet) {
  const nodes = fleet.nodes.map(({ name, inventory }) => ({ name, uuid: inventory.gpus[0].uuid }));
  const reader = new Worker(new URL(import.meta.url), { workerData: { url, nodes } });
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
  const stops = [repeatedly(100, timeRoute), repeatedly(15_000, () => timedGet(`${workerData.url}/metrics`))];
  parentPort.postMessage('started');
  await once(parentPort, 'message');
  const [calls, scrapes] = await Promise.all(stops.map((stop) => stop()));
  parentPort.postMessage({ calls, scrapes });
}
