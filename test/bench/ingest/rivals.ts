import { setTimeout as delay } from 'node:timers/promises';
import { compressSync } from 'snappy';
import { encodeForRemoteWrite } from '../../../collector/remote-write/write-request.js';
import { StoredBlock } from '../../../collector/store/samples/stored-block.js';
import { decodeDictionary } from '../../../shared/codec/dictionary.js';
import { eventually } from '../../support/environment.js';
import { makeReceiver } from '../../support/receivers.js';
import { cpuSecondsOf, megabytesOf, rounded } from './measure.js';
import { BLOCK_MS, blockFor, SAMPLES_PER_BLOCK } from './telemetry.js';

const SENDERS = 8;
const headers = {
  'content-type': 'application/x-protobuf',
  'content-encoding': 'snappy',
  'x-prometheus-remote-write-version': '0.1.0',
};
const takenCounters = {
  prometheus: /^prometheus_tsdb_head_samples_appended_total(?:\{type="float"\})? (\S+)/m,
  victoriametrics: /^vm_rows_inserted_total\{type="promremotewrite"\} (\S+)/m,
};

export async function takenBy(kind, receiver) {
  return Number(takenCounters[kind].exec(await (await receiver.get('/metrics')).text())[1]);
}

/** The fleet's first blocks as remote write: for each round, one request a node. */
export function requestsOf(nodes, rounds) {
  const requests = Array.from({ length: rounds }, () => []);
  for (const node of nodes) {
    const dictionary = decodeDictionary(node.dictionary);
    const asReal = { ...node, inventory: { simulated: false } };
    for (const [round, list] of requests.entries()) {
      const block = new StoredBlock(blockFor(node, round), dictionary, false);
      list.push(compressSync(encodeForRemoteWrite(asReal, block, { labels: {}, intervalMs: 0 }).bytes));
    }
  }
  return requests;
}

/** At the fleet's pace: the requests of each round are spread evenly over a block's length. */
async function post(url, rounds) {
  const queue = rounds.flat().entries();
  const startMs = performance.now();
  const sender = async () => {
    for (const [place, body] of queue) {
      await delay(Math.max(0, startMs + (place * BLOCK_MS) / rounds[0].length - performance.now()));
      const response = await fetch(url, { method: 'POST', headers, body });
      const text = await response.text();
      if (!response.ok) throw new Error(`${url} answered ${response.status}: ${text}`);
    }
  };
  await Promise.all(Array.from({ length: SENDERS }, sender));
  return rounded((performance.now() - startMs - rounds.length * BLOCK_MS) / 1000);
}

/** The first round makes the series, and is left out, along with the work that it leaves behind. */
export async function measureRival(kind, [warmUp, ...rounds]) {
  const receiver = await makeReceiver(kind);
  try {
    await receiver.start();
    const { pid } = receiver.child;
    await post(receiver.url, [warmUp]);
    await receiver.flush();
    let startSeconds = -1;
    for (let waits = 0; waits < 5 && cpuSecondsOf(pid) - startSeconds > 0.05; waits++) {
      startSeconds = cpuSecondsOf(pid);
      await delay(1000);
    }
    startSeconds = cpuSecondsOf(pid);
    const behindSeconds = await post(receiver.url, rounds);
    await receiver.flush();
    const cpuSeconds = cpuSecondsOf(pid) - startSeconds;
    const samplesPerRound = warmUp.length * SAMPLES_PER_BLOCK;
    await eventually(
      `${kind} to count every sample`,
      async () => (await takenBy(kind, receiver)) === samplesPerRound * (rounds.length + 1),
      10_000,
    );
    return {
      samplesPerCpuSecond: Math.round((samplesPerRound * rounds.length) / cpuSeconds),
      behindSeconds,
      megabytes: megabytesOf(pid),
    };
  } finally {
    receiver.child?.kill('SIGKILL');
  }
}
