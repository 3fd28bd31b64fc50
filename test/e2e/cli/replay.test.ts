import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { ReplayFleet } from '../../../cli/demo/run-replay.js';
import { serveHttp } from '../../../cli/serve-http.js';
import { readRecordings } from '../../../cli/telemetry-log/read-recordings.js';
import { unpackBlock } from '../../../shared/model/sample.js';
import { airworthy } from '../../support/cli.js';
import { temporaryFolder } from '../../support/environment.js';

const START_MS = Date.UTC(2025, 2, 4, 10);
const HEADER =
  'timestamp, index, name, utilization.gpu [%], temperature.gpu, power.draw [W], clocks.current.sm [MHz], clocks_event_reasons.active\n';

/** Four busy GPUs, in whole watts as the store keeps them. `reasonsOf` gives a row's mask, or nothing to leave the row out. */
function writeLog(
  node,
  { polls, periodMs = 5000, startMs = START_MS, model = 'NVIDIA H200', reasonsOf = () => '0x4' },
) {
  let text = HEADER;
  for (let poll = 0; poll < polls; poll++) {
    for (let gpu = 0; gpu < 4; gpu++) {
      const time = new Date(startMs + poll * periodMs + gpu).toISOString();
      const reasons = reasonsOf(gpu, poll);
      if (reasons) text += `${time}, ${gpu}, ${model}, 99, ${60 + gpu}, ${600 + (poll % 50)}.00, 1755, ${reasons}\n`;
    }
  }
  const path = join(temporaryFolder(), `${node}.csv`);
  writeFileSync(path, text);
  return path;
}

async function replayed(t, paths) {
  const { recordings } = await readRecordings(paths);
  const fleet = new ReplayFleet(recordings, { dataDir: temporaryFolder() });
  await fleet.start();
  await fleet.end();
  const release = fleet.clock.hold();
  t.after(() => {
    release();
    return fleet.stop();
  });
  return { fleet, recordings };
}

/** Every value as "GPU, metric, time from the first, value". */
function samplesOf(blocks) {
  const lines = blocks.flatMap(({ startMs, periodMs, series, columns }) =>
    series.flatMap(({ subject, metric }, at) =>
      [...columns[at]].map((value, row) => [subject.slot, metric, startMs - blocks[0].startMs + row * periodMs, value]),
    ),
  );
  return lines
    .filter((line) => !Number.isNaN(line[3]))
    .map(String)
    .sort();
}

test("the collector stores the log's samples, and the end of a log is no finding", async (t) => {
  const { fleet, recordings } = await replayed(t, [
    writeLog('long', { polls: 500 }),
    // It is a year later, and was stopped in the middle of its last poll.
    writeLog('short', {
      polls: 101,
      periodMs: 1005,
      startMs: Date.UTC(2026, 2, 4),
      model: 'NVIDIA X1',
      reasonsOf: (gpu, poll) => (poll < 100 || gpu < 2) && '0x4',
    }),
  ]);
  const { collector } = fleet;
  for (const { node, blocks } of recordings) {
    const range = { fromMs: 0, toMs: fleet.clock.nowMs() };
    const stored = [...collector.store.samples.blocks(collector.fleet.require(node).id, range)].map((block) =>
      block.decode(),
    );
    assert.deepEqual(samplesOf(stored), samplesOf(blocks.map(unpackBlock)));
    assert.equal(stored[0].startMs, START_MS);
    assert.equal(Math.round((stored[0].columns[0].length * stored[0].periodMs) / 1000), 30);
  }
  assert.deepEqual(collector.monitor.findings({ state: 'all' }), []);
  assert.deepEqual(
    collector.fleet.list().map(({ inventory }) => inventory.gpus[0].pciDeviceId),
    ['2335', ''],
  );
});

test('a replayed node is marked so, and runs no wave', async (t) => {
  const reasonsOf = (gpu, poll) => (gpu !== 3 || poll < 5) && '0x4';
  const { fleet } = await replayed(t, [writeLog('gpu01', { polls: 20, reasonsOf })]);
  assert.throws(() => fleet.startWave({ plan: 'quick' }), /replayed from a log: gpu01/);
  const server = await serveHttp(fleet.collector);
  t.after(() => server.close());
  const get = (path) => fetch(new URL(path, server.url));
  for (const [path, pick] of Object.entries({
    '/nodes': ({ nodes }) => nodes[0],
    '/overview': ({ findings }) => findings[0],
    '/monitor': ({ nodes }) => nodes[0],
    '/findings': ({ findings }) => findings[0],
    '/events': ({ events }) => events[0],
    '/nodes/gpu01/series?metrics=gpu_power_watts': (answer) => answer,
    '/history/gpu01:gpu0': (answer) => answer,
  })) {
    const { simulated, replayed: isReplayed } = pick(await (await get(`/api/v1${path}`)).json());
    assert.deepEqual([simulated, isReplayed], [true, true], path);
  }
  const series = (await (await get('/metrics')).text()).split('\n').filter((line) => line.includes('node="gpu01"'));
  assert.ok(series.some((line) => line.startsWith('airworthy_gpu_power_watts')));
  assert.ok(series.every((line) => line.includes('simulated="true"') && line.includes('replayed="true"')));
});

test('a sustained power brake and a GPU whose rows stop become findings on those GPUs', async () => {
  const braking = writeLog('gpu01', {
    polls: 200,
    reasonsOf: (gpu, poll) => (gpu === 2 && poll > 50 ? '0x88' : '0x4'),
  });
  const losing = writeLog('gpu02', { polls: 200, reasonsOf: (gpu, poll) => (gpu !== 1 || poll < 50) && '0x4' });
  const { status, stdout } = await airworthy(['demo', '--once', '--json', '--replay', braking, losing]);
  const { simulated, replayed: isReplayed, findings } = JSON.parse(stdout);
  assert.deepEqual([status, simulated, isReplayed], [0, true, true]);
  assert.deepEqual(new Set(findings.map(({ subject }) => subject)), new Set(['gpu01/2', 'gpu02/1']));
  assert.ok(findings.some(({ subject, message }) => subject === 'gpu01/2' && /brake/.test(message)));
});

test('flags of the simulator, and tables that are no logs, are refused by name', async () => {
  const table = join(temporaryFolder(), 'rates.csv');
  writeFileSync(table, 'node,gpu,tflops\na,0,700\n');
  for (const [flags, cause] of [
    [['--fault', 'none'], /--replay.*cannot be used with option '--fault/],
    [[], /rates.csv is not a telemetry log/],
  ]) {
    const { status, stderr } = await airworthy(['demo', '--once', '--replay', table, ...flags]);
    assert.equal(status, 2);
    assert.match(stderr, cause);
  }
});
