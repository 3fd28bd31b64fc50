// How long agents wait for acknowledgements, apart from the load generator's own stalls.
import '../../../subsystems/index.js';
import { once } from 'node:events';
import { setTimeout as delay } from 'node:timers/promises';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { recordCodec } from '../../../shared/wire/contract.js';
import { BenchFleet } from './fleet.js';

const TICK_MS = 5;
const PROBE_MS = 25;
/** They take turns, so that each sends a record a second. A single agent that sent them all would be throttled. */
export const PROBE_AGENTS = 40;

/** The longest wait of the fleet's agents, less the time in which their own thread could not have heard an answer. */
function watchFleet({ waits }) {
  const stalls = [];
  let [tickedAtMs, longestMs] = [performance.now(), 0];
  const tick = () => {
    const nowMs = performance.now();
    if (nowMs - tickedAtMs > 4 * TICK_MS) stalls.push({ fromMs: tickedAtMs + TICK_MS, toMs: nowMs });
    tickedAtMs = nowMs;
  };
  const timer = setInterval(tick, TICK_MS);
  const push = (waitMs) => {
    if (waitMs <= longestMs) return;
    const nowMs = performance.now();
    const ongoing = { fromMs: tickedAtMs + TICK_MS, toMs: nowMs };
    const overlapOf = ({ fromMs, toMs }) => Math.max(0, toMs - Math.max(fromMs, nowMs - waitMs));
    const during = stalls.slice(stalls.findLastIndex(({ toMs }) => toMs < nowMs - waitMs) + 1);
    longestMs = Math.max(
      longestMs,
      [...during, ongoing].reduce((left, stall) => left - overlapOf(stall), waitMs),
    );
  };
  Object.assign(waits, { samples: { push }, records: { push } });
  return () => {
    clearInterval(timer);
    return longestMs;
  };
}

/**
 * A stall of the collector could hide behind one of the fleet's thread. So a few more agents have a thread of their own,
 * send a record every few milliseconds, and are timed with nothing taken off. Await what this gives for both longest waits.
 */
export async function watchWaits(fleet, options) {
  const probe = new Worker(new URL(import.meta.url), { workerData: { ...options, first: fleet.nodes.length } });
  await once(probe, 'message');
  const stopWatching = watchFleet(fleet);
  return async () => {
    probe.postMessage('stop');
    const [probeMs] = await once(probe, 'message');
    await probe.terminate();
    return { probeMs, fleetMs: stopWatching() };
  };
}

if (!isMainThread) {
  const fleet = await BenchFleet.create({ ...workerData, count: PROBE_AGENTS });
  await fleet.connect();
  const record = recordCodec.encode({ batch: { events: [] } });
  let turn = 0;
  const timer = setInterval(() => fleet.nodes[turn++ % PROBE_AGENTS].spool.addRecord(record), PROBE_MS);
  parentPort.postMessage('connected');
  await once(parentPort, 'message');
  clearInterval(timer);
  while (fleet.nodes.some(({ spool }) => spool.addedAtMs.size > 0)) await delay(PROBE_MS);
  parentPort.postMessage(fleet.waits.records.reduce((longest, waitMs) => Math.max(longest, waitMs)));
}
