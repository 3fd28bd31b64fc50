import { once } from 'node:events';
import { get } from 'node:http';
import { setTimeout as delay } from 'node:timers/promises';
import { gpuSubject } from '../../../shared/model/subject.js';
import { eventOf } from '../../support/sample-data.js';

/** With Node's plain client, which costs the machine less than `fetch`. Without `keeps`, the body is only counted. */
export async function timedGet(url, { keeps = false } = {}) {
  const startMs = performance.now();
  const [response] = await once(get(url), 'response');
  let [body, bytes] = ['', 0];
  response.on('data', (chunk) => {
    bytes += chunk.length;
    if (keeps) body += chunk;
  });
  await once(response, 'end');
  if (response.statusCode !== 200) throw new Error(`${url} answered ${response.statusCode}`);
  return { ms: performance.now() - startMs, body, bytes };
}

/** Runs `probe` again and again, `pauseMs` apart, until the returned function is awaited. That gives its results. */
export function repeatedly(pauseMs, probe) {
  const stop = new AbortController();
  const results = [];
  const running = (async () => {
    for (let turn = 0; !stop.signal.aborted; turn++) {
      results.push(await probe(turn));
      await delay(pauseMs, undefined, { signal: stop.signal }).catch(() => undefined);
    }
    return results;
  })();
  return () => {
    stop.abort();
    return running;
  };
}

/** A stride that is prime, so that each turn takes another node. */
export const nodeAt = ({ nodes }, turn) => nodes[(turn * 7919) % nodes.length];

export function raiseXid(fleet, turn, code) {
  const node = nodeAt(fleet, turn);
  const subject = gpuSubject(node.inventory.gpus[turn % 8]);
  node.spool.addEvent(eventOf(node.nodeId, `xid-${code}-${turn}`, { code, subject, atMs: Date.now() }));
  return node;
}

/** From an Xid 79 entering a node's spool until the API lists a finding for that node. */
export async function timeFinding(url, fleet, turn) {
  const startMs = performance.now();
  const { name, inventory } = raiseXid(fleet, turn, 79);
  while (
    !(await timedGet(`${url}/api/v1/findings?nodes=${name}`, { keeps: true })).body.includes(
      inventory.gpus[turn % 8].uuid,
    )
  ) {
    if (performance.now() - startMs > 30_000) throw new Error(`an Xid 79 on ${name} raised no finding`);
    await delay(10);
  }
  return performance.now() - startMs;
}
