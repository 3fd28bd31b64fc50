// A `quick` wave on the real `airworthy collector`, amid telemetry and queries. docs/performance.md gives the method.
import '../../subsystems/index.js';
import assert from 'node:assert/strict';
import { setTimeout as delay } from 'node:timers/promises';
import { Command } from 'commander';
import { readLocalAccess } from '../../cli/local-access.js';
import { readPublicKey, verifyCertificate } from '../../shared/certificates/verify-certificate.js';
import { resolvePlan } from '../../shared/plans/plan.js';
import { builtInPlan } from '../../subsystems/plans.js';
import { temporaryFolder } from '../support/environment.js';
import { startCollectorProcess } from '../support/service-process.js';
import { BenchFleet } from './ingest/fleet.js';
import { cpuSecondsOf, megabytesOf, rounded, spreadOf } from './ingest/measure.js';
import { repeatedly } from './ingest/probes.js';
import { watchWaits } from './ingest/waits.js';
import { isFaulty, ReplayedChecks } from './judge/replayed-checks.js';

// So that the collector and its folder go too.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

const PACE_MS = 10;
const GIVE_UP_MS = 600_000;

const flags = new Command('npm run bench:judge --')
  .option('--nodes <count>', 'of eight GPUs each', Number, 2048)
  .option('--rate <count>', 'results a second, from all nodes together', Number, 600)
  .option('--cancel', 'cancel the wave when its burn begins')
  .option('--read-back', 'also time showing the wave on a collector that has just started')
  .option('--profile <folder>', "write the collector's CPU profile there")
  .option('--json', 'print one JSON document')
  .parse()
  .opts();

const dataDir = temporaryFolder();
const nodeFlags = flags.profile ? ['--cpu-prof', `--cpu-prof-dir=${flags.profile}`] : [];
const plan = resolvePlan(builtInPlan('quick'));
const checks = await ReplayedChecks.create(plan);
let collector = await startCollectorProcess({ dataDir, nodeFlags });
const secondsSince = (startMs) => rounded((performance.now() - startMs) / 1000);

async function call(path, body = undefined) {
  const headers = { authorization: `Bearer ${readLocalAccess(dataDir).token}`, 'content-type': 'application/json' };
  const request = body && { method: 'POST', body: JSON.stringify(body) };
  const response = await fetch(`${collector.url}/api/v1/${path}`, { headers, ...request });
  const text = await response.text();
  assert.ok(response.ok, `${path}: ${text}`);
  return text;
}

const ask = async (path, body = undefined) => JSON.parse(await call(path, body));

async function timeQuery(turn) {
  const { name } = fleet.nodes[(turn * 7919) % fleet.nodes.length];
  const paths = ['waves', `nodes/${name}`, 'findings', `nodes/${name}/series`, 'nodes', 'overview'];
  const askedMs = performance.now();
  await call(paths[turn % paths.length]);
  return performance.now() - askedMs;
}

async function requireStored({ id, verdicts }) {
  const fail = fleet.nodes.filter(({ place }) => isFaulty(place)).length;
  const sound = flags.nodes - fail;
  const pass = flags.cancel ? 0 : sound;
  assert.deepEqual(verdicts, { pass, fail, incomplete: sound - pass });
  const { certificates, total } = await ask('certificates?standing=current&limit=1');
  assert.equal(total, pass, 'a certificate for each pass');
  if (pass === 0) return;
  const key = readPublicKey((await ask('certificate-key')).publicKey, 'the key');
  const { steps } = verifyCertificate(await call(`certificates/${certificates[0].id}/file`), key);
  assert.ok(
    steps.every(({ outcome }) => outcome !== 'fail'),
    JSON.stringify(steps),
  );
  const { baselines } = await ask(`baselines?nodes=${fleet.nodes.findLast(({ place }) => !isFaulty(place)).name}`);
  assert.ok(baselines.length > 100 && baselines.every(({ waveId }) => waveId === id), 'the last node has baselines');
}

console.error(`Connecting ${flags.nodes} agents`);
const where = { dataDir, address: collector.grpc };
const fleet = await BenchFleet.create({ ...where, count: flags.nodes, prepare: checks.prepare });
checks.fleet = fleet;
await fleet.connect();
await fleet.send(1);
const stopWaits = await watchWaits(fleet, where);
let isOver = false;
fleet.setClocks();
const sending = fleet.send(Number.POSITIVE_INFINITY, () => isOver);
const stopQueries = repeatedly(250, (turn) => timeQuery(turn));

console.error(`Running the wave, from ${megabytesOf(collector.child.pid)} MB`);
const startMs = performance.now();
const [{ name: firstName }, { name: lastName }] = [fleet.nodes[0], fleet.nodes.at(-1)];
const nodes = `gpu[${firstName.slice(3)}-${lastName.slice(3)}]`;
let { wave } = await ask('waves', { plan: plan.name, nodes });
const stopWatching = repeatedly(2000, async (turn) => {
  await call(`waves/${wave.id}`);
  if (turn % 5 === 4)
    console.error(`${checks.results} results after ${secondsSince(startMs)} s; ${megabytesOf(collector.child.pid)} MB`);
});
let [cpuSeconds, cancelling] = [0, undefined];
const stopAnswering = repeatedly(PACE_MS, () => {
  const [next] = checks.waiting;
  if (!next || cancelling) return;
  cpuSeconds = cpuSecondsOf(collector.child.pid);
  if (!flags.cancel || next.step.check !== 'burn.sustained')
    return checks.answer(Math.ceil((flags.rate * PACE_MS) / 1000));
  checks.lastResultAtMs = performance.now();
  cancelling = ask(`waves/${wave.id}/cancel`, {});
});
// A wave is listed as ended only by the commit that stores its last verdict and certificate.
for (; wave.endedAtMs === undefined; await delay(flags.nodes / 40)) {
  assert.ok(performance.now() - Math.max(startMs, checks.lastResultAtMs) < GIVE_UP_MS, 'the wave is stuck');
  [wave] = (await ask('waves?limit=1')).waves;
}
const storedSeconds = secondsSince(checks.lastResultAtMs);
const details = {
  storingCpuSeconds: rounded(cpuSecondsOf(collector.child.pid) - cpuSeconds),
  waveSeconds: secondsSince(startMs),
  results: checks.results,
};
await requireStored(wave);
isOver = true;
const [queries] = await Promise.all([stopQueries(), stopWatching(), stopAnswering(), sending, cancelling]);
const { probeMs, fleetMs } = await stopWaits();
assert.equal(fleet.breaks, 0, 'connections were lost');
const peakMegabytes = megabytesOf(collector.child.pid, 'VmHWM');
await Promise.all(fleet.nodes.map(({ uplink }) => uplink.stop()));
await collector.kill('SIGTERM');

if (flags.readBack) {
  collector = await startCollectorProcess({ dataDir, nodeFlags });
  const [readMs, stopAsking] = [performance.now(), repeatedly(100, () => timeQuery(0))];
  assert.equal((await ask(`waves/${wave.id}`)).nodes.length, flags.nodes);
  details.readBack = { seconds: secondsSince(readMs), queryMs: spreadOf(await stopAsking()) };
  await collector.kill('SIGTERM');
}

const figures = { storedSeconds, longestAckWaitMs: Math.round(Math.max(probeMs, fleetMs)), peakMegabytes };
console.error({ ...details, queryMs: spreadOf(queries), probeMs: Math.round(probeMs), fleetMs: Math.round(fleetMs) });
console.log(flags.json ? JSON.stringify(figures) : figures);
