// How soon a busy collector answers: findings, the API, /metrics and the dashboard. docs/performance.md gives the method.
import '../../subsystems/index.js';
import { mkdirSync } from 'node:fs';
import { cpus, loadavg } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { Command } from 'commander';
import { groupBy } from '../../shared/collections.js';
import { nodeSubject } from '../../shared/model/subject.js';
import { resolvePlan } from '../../shared/plans/plan.js';
import { Random } from '../../shared/random.js';
import { DAY_MS } from '../../shared/units.js';
import { builtInPlan } from '../../subsystems/plans.js';
import { bareCollector } from '../support/bare-collector.js';
import { openPage, settled, startBrowser } from '../support/browser.js';
import { freePort, temporaryFolder } from '../support/environment.js';
import { startCollectorProcess } from '../support/service-process.js';
import { BenchFleet } from './ingest/fleet.js';
import { cpuSecondsOf, megabytesOf, rounded, spreadOf } from './ingest/measure.js';
import { raiseXid, timedGet } from './ingest/probes.js';
import { startReader } from './ingest/reader.js';
import { BLOCK_MS } from './ingest/telemetry.js';
import { PROBE_AGENTS, watchWaits } from './ingest/waits.js';

const flags = new Command('npm run bench:fleet --')
  .option('--nodes <count>', 'of eight GPUs each', Number, 12_500)
  .option('--seconds <count>', 'of timing findings, the API and scrapes', Number, 120)
  .option('--pictures <folder>', 'save pictures of the overview and the node list there')
  .option('--profile <folder>', 'write a CPU profile of the collector there')
  .option('--json', 'print one JSON document')
  .parse()
  .opts();

const FAILED_SHARE = 0.03;
/** Of the nodes: those that have lost a GPU, and as many that have had an Xid which is only advice. */
const FAULTY_SHARE = 0.03;
const CAUSES = ['gpu.pcie', 'gpu.hbm-bandwidth', 'nvlink.matrix', 'burn.thermal-soak', 'gpu.ecc'];
const PAGE_LOADS = 5;

/** Every node has joined, and has a verdict of a burn-in that has just ended. */
async function storeBurnIn(fleet, dataDir) {
  const collector = await bareCollector({}, dataDir);
  const { store, policy } = collector;
  const random = new Random('fleet');
  const nodes = fleet.nodes.map(({ nodeId: id, name, inventory }) => ({ id, name, rack: inventory.rack, inventory }));
  const [startedAtMs, endedAtMs] = [Date.now() - 3 * DAY_MS, Date.now()];
  store.transaction(() => {
    const definition = { plan: resolvePlan(builtInPlan('acceptance')), policy, nodes, options: {} };
    const wave = { purpose: 'burn-in', simulated: true, createdBy: 'bench', createdAtMs: startedAtMs };
    const queued = store.waves.add(wave, definition);
    store.waves.update({ ...queued, state: 'done', startedAtMs, endedAtMs });
    for (const [place, node] of nodes.entries()) {
      const [check, subject] = [CAUSES[place % CAUSES.length], nodeSubject(node.id)];
      const finding = { kind: 'spec', effect: 'fail', rule: 'bench', check, subject, message: node.name };
      const findings = random.next() < FAILED_SHARE ? [finding] : [];
      const verdict = findings.length > 0 ? 'fail' : 'pass';
      store.nodes.save(node.id, node.inventory, endedAtMs, { generation: 1 });
      store.verdicts.save(queued.id, node, { verdict, findings, waived: [], notApplicable: [] }, endedAtMs);
    }
  });
  await collector.close();
}

/** From the start of navigation, with an empty cache, to the frame after the view's last link is on the page. */
async function timePage(browser, url, path, selector) {
  const waitsMs = [];
  for (let load = 1; load <= PAGE_LOADS; load++) {
    const { page, problems } = await openPage(browser, url);
    await page.goto(path, { waitUntil: 'commit' });
    const whenDrawn = (wanted) =>
      new Promise((resolve) => {
        const drawn = () => setTimeout(() => resolve(performance.now()));
        const look = () => requestAnimationFrame(document.querySelector(wanted) ? drawn : look);
        look();
      });
    waitsMs.push(await page.evaluate(whenDrawn, selector));
    if (problems.length > 0) throw new Error(`${path}: ${problems[0]}`);
    if (flags.pictures && load === PAGE_LOADS) {
      await settled(page);
      mkdirSync(flags.pictures, { recursive: true });
      await page.screenshot({ path: join(flags.pictures, `${path.slice(1) || 'overview'}.png`), fullPage: true });
    }
    await page.context().close();
  }
  return spreadOf(waitsMs);
}

async function measureAnswers(fleet, { url, child: { pid } }) {
  const stopWaits = await watchWaits(fleet, where);
  const stopReading = await startReader(url, fleet, {
    ...where,
    seconds: flags.seconds,
    first: flags.nodes + PROBE_AGENTS,
  });
  const startSeconds = cpuSecondsOf(pid);
  await delay(flags.seconds * 1000);
  const [{ calls, scrapes, findings }, { probeMs, fleetMs }] = await Promise.all([stopReading(), stopWaits()]);
  const spreadOfAll = (timed) => spreadOf(timed.map(({ ms }) => ms));
  return {
    shareOfCore: rounded((cpuSecondsOf(pid) - startSeconds) / flags.seconds),
    eventToFindingMs: spreadOf(findings),
    apiMs: spreadOfAll(calls),
    routeMs: Object.fromEntries([...groupBy(calls, ({ route }) => route)].map(([key, own]) => [key, spreadOfAll(own)])),
    scrapeMs: spreadOfAll(scrapes),
    longestAckWaitMs: Math.round(Math.max(probeMs, fleetMs)),
    scrapeBytes: scrapes.at(-1).bytes,
  };
}

async function measureLevels(url) {
  const levels = {};
  for (const detail of ['node', 'gpu']) {
    const { ms, bytes } = await timedGet(`${url}/metrics?detail=${detail}`);
    levels[detail] = { ms: Math.round(ms), bytes };
  }
  return levels;
}

console.error('Issuing certificates, and filling the store');
const dataDir = temporaryFolder();
const grpcPort = await freePort();
const where = { dataDir, address: `127.0.0.1:${grpcPort}` };
const fleet = await BenchFleet.create({ ...where, count: flags.nodes });
for (const { place, inventory } of fleet.nodes)
  for (const gpu of inventory.gpus) gpu.serial = String(1_650_000_000_000 + 8 * place + gpu.index);
await storeBurnIn(fleet, dataDir);
const nodeFlags = flags.profile ? ['--cpu-prof', `--cpu-prof-dir=${flags.profile}`] : [];
const collector = await startCollectorProcess({ dataDir, grpcPort, nodeFlags });
const { url } = collector;

console.error('Connecting');
await fleet.connect();
let isDone = false;
fleet.setClocks();
const sending = fleet.send(Number.POSITIVE_INFINITY, () => isDone);
const faults = 2 * Math.round(FAULTY_SHARE * flags.nodes);
for (let turn = 0; turn < faults; turn++) raiseXid(fleet, turn, turn % 2 === 0 ? 79 : 63);
// The first round carries the dictionaries. The first scrape after a start reads each node's last results.
await delay(BLOCK_MS);
while (!fleet.nodes.every(({ spool }) => spool.acknowledgedBlocks > 0)) await delay(100);
const firstScrapeMs = Math.round((await timedGet(`${url}/metrics`)).ms);

console.error('Measuring');
const answers = await measureAnswers(fleet, collector);
const scrapeLevels = await measureLevels(url);
const browser = await startBrowser();
const overviewDrawnMs = await timePage(browser, url, '/', '.racks a');
const nodeListDrawnMs = await timePage(browser, url, '/nodes', 'tbody a');
await browser.close();

const { findingCount, quarantinedCount } = await (await fetch(`${url}/api/v1/overview`)).json();
const report = {
  nodes: flags.nodes,
  openFindings: findingCount,
  quarantinedNodes: quarantinedCount,
  ...answers,
  firstScrapeMs,
  scrapeLevels,
  overviewDrawnMs,
  nodeListDrawnMs,
  peakMegabytes: megabytesOf(collector.child.pid, 'VmHWM'),
  brokenConnections: fleet.breaks,
  machine: { cpu: cpus()[0].model, cores: cpus().length, node: process.version, loadAverage: loadavg()[0] },
};
if (flags.json) console.log(JSON.stringify(report, null, 2));
else console.dir(report, { depth: null, breakLength: 120 });
isDone = true;
await sending;
await Promise.all(fleet.nodes.map(({ uplink }) => uplink.stop()));
await collector.kill('SIGTERM');
