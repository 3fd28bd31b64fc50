// CPU and memory of a joined `airworthy agent` and its children, on eight GPUs of the NVML double at 1 Hz.
// Usage: agent.js [--seconds 180] [--warm-up 60] [--real] [--json]. With --real, it reads this machine's own GPUs.
import '../../subsystems/index.js';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { attempt } from '../../agent/uplink/spool-file.js';
import { sum } from '../../shared/collections.js';
import { Random } from '../../shared/random.js';
import { airworthyBin } from '../support/cli.js';
import { eventually, temporaryFolder } from '../support/environment.js';
import { buildNvmlDouble } from '../support/nvml-double.js';

const { values: flags } = parseArgs({
  options: {
    seconds: { type: 'string', default: '180' },
    'warm-up': { type: 'string', default: '60' },
    real: { type: 'boolean' },
    json: { type: 'boolean' },
  },
});

const BUDGET = { corePercent: 0.3, anonymousMegabytes: 80 };

/** By then the child that reads the board's inventory has ended. */
const START_UP_SECONDS = 10;
const TICKS_PER_SECOND = 100;
/** The run is also reported in this many parts, which shows whether it is flat. */
const PARTS = 6;

const readProc = (pid, name) => readFileSync(`/proc/${pid}/${name}`, 'utf8');
const threadsOf = (pid) => readdirSync(`/proc/${pid}/task`);
const childrenOf = (pid) => threadsOf(pid).flatMap((id) => readProc(pid, `task/${id}/children`).match(/\d+/g) ?? []);

const megabytesOf = (text, field) => (Number(new RegExp(`^${field}: +(\\d+)`, 'm').exec(text)[1]) * 1024) / 1e6;

/** The scheduler's count, since clock ticks are too coarse for a process that runs a millisecond at a time. */
function usageOf(pid) {
  const command = readProc(pid, 'cmdline');
  return {
    pid,
    name:
      pid === agent.pid
        ? 'agent'
        : command.includes('nvml-child')
          ? 'NVML child'
          : command.includes('guardian') && 'guardian',
    cpuSeconds: sum(threadsOf(pid).map((id) => Number.parseInt(readProc(pid, `task/${id}/schedstat`), 10))) / 1e9,
    // The rest of a process's memory is pages of files, which the kernel can reclaim.
    anonymousMegabytes: megabytesOf(readProc(pid, 'smaps_rollup'), 'Pss_Anon'),
  };
}

/** Of the children that have ended, such as probes for tools, and of theirs. */
function endedChildrenSeconds(pid) {
  const fields = readProc(pid, 'stat').split(') ').at(-1).split(' ');
  return (Number(fields[13]) + Number(fields[14])) / TICKS_PER_SECOND;
}

const folder = temporaryFolder();
const double = flags.real ? undefined : buildNvmlDouble();
const started = [];
process.on('exit', () => {
  for (const child of started) child.kill();
});

function start(args) {
  started.push(spawn(process.execPath, [airworthyBin, ...args], { stdio: ['ignore', 'pipe', 'ignore'] }));
  return started.at(-1);
}

const loopback = ['--grpc', '127.0.0.1:0', '--http', '127.0.0.1:0'];
const collector = start(['collector', '--json', ...loopback, '--data-dir', join(folder, 'collector')]);
let printed = '';
collector.stdout.on('data', (text) => {
  printed += text;
});
const { joinToken, url } = await eventually('the collector', () => JSON.parse(printed));

const config = join(folder, 'agent.yaml');
const kernelLog = join(folder, 'kmsg');
writeFileSync(kernelLog, '6,0,0,-;Linux version\n');
writeFileSync(
  config,
  JSON.stringify({ bmc: 'none', telemetry: double ? { nvmlLibrary: double.library, kernelLog } : {} }),
);
const agentArgs = ['agent', '--config', config, '--data-dir', join(folder, 'agent')];
const agent = start([...agentArgs, '--join', joinToken]);

const random = new Random('agent-bench');
async function varyReadings(seconds) {
  for (let second = 0; second < seconds; second++) {
    for (let index = 0; index < 8; index++) {
      const instantMilliwatts = 680_000 + random.below(20_000);
      double?.setGpu(index, {
        celsius: 66 + random.below(3),
        instantMilliwatts,
        smMegahertz: 1740 + 15 * random.below(3),
      });
    }
    await delay(1000);
  }
}

const NAMES = ['agent', 'NVML child', 'guardian'];

/** A child that runs only briefly is counted once it has ended. */
function measure() {
  const lasting = [agent.pid, ...childrenOf(agent.pid)].flatMap((pid) => attempt(() => usageOf(pid)) ?? []);
  const ended = { name: 'brief children', cpuSeconds: endedChildrenSeconds(agent.pid), anonymousMegabytes: 0 };
  return [...NAMES.flatMap((name) => lasting.find((usage) => usage.name === name) ?? []), ended];
}

// Memory rises and falls with garbage collection, so the highest reading counts, warm-up included.
const peaks = new Map();
function notePeaks() {
  for (const { name, anonymousMegabytes } of measure())
    peaks.set(name, Math.max(peaks.get(name) ?? 0, anonymousMegabytes));
}

await varyReadings(START_UP_SECONDS);
notePeaks();
const watching = setInterval(notePeaks, 5000);
await varyReadings(Number(flags['warm-up']) - START_UP_SECONDS);
const marks = [{ atMs: performance.now(), usages: measure() }];
while (marks.length <= PARTS) {
  await varyReadings(Number(flags.seconds) / PARTS);
  marks.push({ atMs: performance.now(), usages: measure() });
}
clearInterval(watching);
notePeaks();

const usageBetween = (first, last) =>
  last.usages.map(({ name, pid, cpuSeconds, anonymousMegabytes }) => {
    const earlier = first.usages.find((usage) => usage.name === name);
    if (earlier.pid !== pid) throw new Error(`the ${name} was started again, so the figures would mean nothing`);
    return {
      name,
      corePercent: (100_000 * (cpuSeconds - earlier.cpuSeconds)) / (last.atMs - first.atMs),
      peakAnonymousMegabytes: peaks.get(name),
      firstAnonymousMegabytes: earlier.anonymousMegabytes,
      anonymousMegabytes,
    };
  });
const seconds = (marks.at(-1).atMs - marks[0].atMs) / 1000;
const processes = usageBetween(marks[0], marks.at(-1));
const parts = marks.slice(1).map((mark, place) => {
  const total = (key) => sum(usageBetween(marks[place], mark).map((usage) => usage[key]));
  return { corePercent: total('corePercent'), anonymousMegabytes: total('anonymousMegabytes') };
});

const scrape = await (await fetch(`${url}/metrics`)).text();
const gpus = scrape.match(/^airworthy_gpu_temperature_celsius\{/gm)?.length ?? 0;
if (double ? gpus !== 8 : gpus === 0) {
  throw new Error("the collector does not have the GPUs' samples, so the figures would mean nothing");
}
for (const child of started.splice(0).reverse()) {
  child.kill();
  await once(child, 'exit');
}

const figures = Object.keys(processes[0]).filter((key) => key !== 'name');
const totals = figures.map((key) => [key, sum(processes.map((usage) => usage[key]))]);
const rows = [...processes, { name: 'together', ...Object.fromEntries(totals) }];
if (flags.json)
  console.log(JSON.stringify({ seconds, node: process.version, gpus, budget: BUDGET, processes: rows, parts }));
else {
  console.log(
    `${Math.round(seconds)} s of ${gpus} ${double ? 'stand-in' : 'real'} GPUs on ${cpus()[0].model}, Node ${process.version}`,
  );
  const change = (first, last) => `${first.toFixed(1)} → ${last.toFixed(1)} MB`;
  for (const row of rows) {
    const memory = `at most ${row.peakAnonymousMegabytes.toFixed(1)} MB, ${change(row.firstAnonymousMegabytes, row.anonymousMegabytes)}`;
    console.log(`${row.name.padEnd(15)} ${row.corePercent.toFixed(3)}% of a core  anonymous memory ${memory}`);
  }
  const inParts = parts.map((part) => `${part.corePercent.toFixed(2)}% ${part.anonymousMegabytes.toFixed(1)} MB`);
  console.log(`In ${PARTS} parts: ${inParts.join(', ')}`);
  console.log(
    `The budget is ${BUDGET.corePercent}% of a core and ${BUDGET.anonymousMegabytes} MB of anonymous memory.`,
  );
}
