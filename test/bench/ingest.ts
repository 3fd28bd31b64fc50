// Measures the real `airworthy collector` under a fleet's telemetry. docs/performance.md gives the method.
import '../../subsystems/index.js';
import { writeFileSync } from 'node:fs';
import { cpus, loadavg } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { Command, Option } from 'commander';
import { temporaryFolder } from '../support/environment.js';
import { makeReceiver } from '../support/receivers.js';
import { startCollectorProcess } from '../support/service-process.js';
import { BenchFleet } from './ingest/fleet.js';
import { bytesIn, cpuSecondsOf, megabytesOf, rounded, spreadOf } from './ingest/measure.js';
import { raiseXid, repeatedly } from './ingest/probes.js';
import { measureRival, requestsOf, takenBy } from './ingest/rivals.js';
import { BLOCK_MS, blockFor, SAMPLES_PER_BLOCK } from './ingest/telemetry.js';

const COMPARED_ROUNDS = 2;
const BACKLOG_BLOCKS = 360;

const flags = new Command('npm run bench --')
  .addOption(new Option('--only <part...>').choices(['compare', 'steady', 'large', 'storm', 'export']))
  .option('--quick', 'only the comparison with Prometheus and VictoriaMetrics')
  .option('--runs <count>', 'of the comparison, whose medians are given', Number, 3)
  .option('--nodes <count>', 'for all parts but `large`', Number, 2048)
  .option('--large-nodes <count>', 'for `large`', Number, 12_500)
  .option('--minutes <count>', 'of `steady`; `large` and `export` take a tenth of it, and at least one', Number, 30)
  .option('--profile <folder>', "write a CPU profile of each part's collector there")
  .option('--json', 'print one JSON document')
  .parse()
  .opts();

const roundsIn = (minutes) => Math.ceil((Math.max(1, minutes) * 60_000) / BLOCK_MS);

/** Runs `work` on a fresh collector and a fleet, and then says what the samples take on its disk. */
async function withCollector({ settings = {}, ...fleetOptions }, work) {
  const dataDir = temporaryFolder();
  const config = join(temporaryFolder(), 'collector.yaml');
  const nodeFlags = flags.profile ? ['--cpu-prof', `--cpu-prof-dir=${flags.profile}`] : [];
  // Makes segments of 128 MiB, so that a run of minutes pays for closing and rolling them up.
  writeFileSync(config, JSON.stringify({ ...settings, retention: { rawBytes: 2 * 2 ** 30 } }));
  const collector = await startCollectorProcess({ dataDir, nodeFlags, env: { AIRWORTHY_CONFIG: config } });
  const fleet = await BenchFleet.create({ ...fleetOptions, dataDir, address: collector.grpc });
  const figures = await work(fleet, collector);
  Object.assign(figures, { peakMegabytes: megabytesOf(collector.child.pid, 'VmHWM'), brokenConnections: fleet.breaks });
  await Promise.all(fleet.nodes.map(({ uplink }) => uplink.stop()));
  await collector.kill('SIGTERM');
  const bytesPerSample = bytesIn(join(dataDir, 'samples')) / (fleet.acknowledgedBlocks * SAMPLES_PER_BLOCK);
  return { nodes: fleet.nodes.length, ...figures, bytesPerSample: rounded(bytesPerSample) };
}

/** The first round carries the dictionaries, and is left out. */
async function warmUp(fleet) {
  await fleet.connect();
  await fleet.send(1);
  fleet.setClocks();
  fleet.waits.samples.length = 0;
}

async function measureLoad(fleet, { child: { pid } }, rounds) {
  const [startSeconds, startMs] = [cpuSecondsOf(pid), performance.now()];
  const stopWatching = repeatedly((rounds * BLOCK_MS) / 6, () => megabytesOf(pid));
  await fleet.send(rounds);
  const cpuSeconds = cpuSecondsOf(pid) - startSeconds;
  return {
    samplesPerCpuSecond: Math.round((rounds * fleet.nodes.length * SAMPLES_PER_BLOCK) / cpuSeconds),
    shareOfCore: rounded(cpuSeconds / ((rounds * BLOCK_MS) / 1000)),
    behindSeconds: rounded((performance.now() - startMs - rounds * BLOCK_MS) / 1000),
    megabytesOverTime: await stopWatching(),
    blockAcknowledgedMs: spreadOf(fleet.waits.samples),
  };
}

const steadyRun = (count, minutes) =>
  withCollector({ count }, (fleet, collector) =>
    warmUp(fleet).then(() => measureLoad(fleet, collector, roundsIn(minutes))),
  );

async function compareOnce() {
  let nodes;
  const airworthy = await withCollector({ count: flags.nodes }, async (fleet, collector) => {
    nodes = fleet.nodes;
    await warmUp(fleet);
    return measureLoad(fleet, collector, COMPARED_ROUNDS);
  });
  const requests = requestsOf(nodes, 1 + COMPARED_ROUNDS);
  const prometheus = await measureRival('prometheus', requests);
  return { airworthy, prometheus, victoriametrics: await measureRival('victoriametrics', requests) };
}

const parts = {
  async compare() {
    const runs = [];
    while (runs.length < flags.runs) runs.push(await compareOnce());
    const median = (figureOf) => runs.map(figureOf).sort((left, right) => left - right)[runs.length >> 1];
    const each = (names, figureOf) =>
      Object.fromEntries(names.map((name) => [name, median((run) => figureOf(run, name))]));
    const rivals = ['prometheus', 'victoriametrics'];
    return {
      samplesPerCpuSecond: each(['airworthy', ...rivals], (run, name) => run[name].samplesPerCpuSecond),
      timesAsMany: each(rivals, (run, name) =>
        rounded(run.airworthy.samplesPerCpuSecond / run[name].samplesPerCpuSecond),
      ),
      bytesPerSample: median(({ airworthy }) => airworthy.bytesPerSample),
      compare: runs,
    };
  },

  steady: async () => ({ steady: await steadyRun(flags.nodes, flags.minutes) }),

  large: async () => ({ large: await steadyRun(flags.largeNodes, flags.minutes / 10) }),

  async export() {
    const receiver = await makeReceiver('victoriametrics');
    await receiver.start();
    const settings = { remoteWrite: [{ url: receiver.url }] };
    const figures = await withCollector({ count: flags.nodes, settings }, async (fleet, collector) => {
      await warmUp(fleet);
      const load = await measureLoad(fleet, collector, roundsIn(flags.minutes / 10));
      const startMs = performance.now();
      while ((await takenBy('victoriametrics', receiver)) < fleet.acknowledgedBlocks * SAMPLES_PER_BLOCK)
        await delay(100);
      return { ...load, exportBehindSeconds: rounded((performance.now() - startMs) / 1000) };
    }).finally(() => receiver.child.kill('SIGKILL'));
    return { export: figures };
  },

  storm: async () => ({
    storm: await withCollector({ count: flags.nodes, backlogBlocks: BACKLOG_BLOCKS }, async (fleet, { child }) => {
      const { nodes, waits } = fleet;
      for (const node of nodes.slice(0, 32)) blockFor(node, BACKLOG_BLOCKS);
      const [startSeconds, startMs] = [cpuSecondsOf(child.pid), performance.now()];
      const secondsSinceStart = () => rounded((performance.now() - startMs) / 1000);
      for (const { uplink } of nodes) uplink.start();
      while (!nodes.every(({ spool }) => spool.acknowledgedBlocks > 0)) await delay(100);
      const allLiveAfterSeconds = secondsSinceStart();
      const stopEvents = repeatedly(100, (turn) => raiseXid(fleet, turn, 13));
      let isCaughtUp = false;
      const stopWatching = repeatedly(500, () => {
        isCaughtUp = fleet.unacknowledgedBlocks < nodes.length;
      });
      await fleet.send(Number.POSITIVE_INFINITY, () => isCaughtUp);
      await Promise.all([stopEvents(), stopWatching()]);
      return {
        allLiveAfterSeconds,
        caughtUpAfterSeconds: secondsSinceStart(),
        cpuSeconds: rounded(cpuSecondsOf(child.pid) - startSeconds),
        liveBlockAcknowledgedMs: spreadOf(waits.samples),
        eventAcknowledgedMs: spreadOf(waits.records),
      };
    }),
  }),
};

const report = {};
for (const name of flags.quick ? ['compare'] : (flags.only ?? Object.keys(parts))) {
  console.error(`Measuring: ${name}`);
  Object.assign(report, await parts[name]());
}
report.machine = { cpu: cpus()[0].model, cores: cpus().length, node: process.version, loadAverage: loadavg()[1] };
if (flags.json) console.log(JSON.stringify(report, null, 2));
else console.dir(report, { depth: null });
