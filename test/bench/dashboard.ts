// How soon Chromium shows a usable overview of a large fleet. The store is filled directly: every node has an
// inventory, a verdict and a block of live telemetry. Usage: dashboard.js [--nodes N] [--picture FILE]
import '../../subsystems/index.js';
import { readdirSync, readFileSync } from 'node:fs';
import { loadavg } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { gzipSync } from 'node:zlib';
import { startHttpServer } from '../../collector/api/http-server.js';
import { median } from '../../shared/analysis/statistics.js';
import { encodeBlock } from '../../shared/codec/block.js';
import { decodeDictionary } from '../../shared/codec/dictionary.js';
import { nodeSubject } from '../../shared/model/subject.js';
import { resolvePlan } from '../../shared/plans/plan.js';
import { Random } from '../../shared/random.js';
import { builtInPlan } from '../../subsystems/plans.js';
import { bareCollector } from '../support/bare-collector.js';
import { openPage, startBrowser } from '../support/browser.js';
import { projectRoot } from '../support/cli.js';
import { inventoryOf } from '../support/sample-data.js';
import { dictionaryOf, gpusOf } from './ingest/telemetry.js';

const LOADS = 7;
const NODES_PER_RACK = 16;
/** About 3% of the nodes. */
const FAILING_Z = 1.88;
const CAUSES = ['gpu.pcie', 'gpu.hbm-bandwidth', 'nvlink.matrix', 'burn.thermal-soak', 'gpu.ecc'];

const { values } = parseArgs({ options: { nodes: { type: 'string', default: '2048' }, picture: { type: 'string' } } });
const collector = await bareCollector();
const { store, policy } = collector;
const random = new Random('dashboard');
const nodes = Array.from({ length: Number(values.nodes) }, (_, index) => {
  const name = `gpu${String(index + 1).padStart(4, '0')}`;
  const rack = `rack-${Math.floor(index / NODES_PER_RACK) + 1}`;
  return { id: `node-${index}`, name, rack, inventory: { ...inventoryOf(name), rack, gpus: gpusOf(name) } };
});

function judgementOf({ id, name }, place) {
  const check = CAUSES[place % CAUSES.length];
  const finding = { kind: 'spec', effect: 'fail', rule: 'bench', check, subject: nodeSubject(id), message: name };
  const findings = random.normal() > FAILING_Z ? [finding] : [];
  return { verdict: findings.length > 0 ? 'fail' : 'pass', findings, waived: [], notApplicable: [] };
}

function addBlocks() {
  const blocks = nodes.map(({ id, inventory }) => {
    const bytes = dictionaryOf(inventory.gpus);
    store.dictionaries.add(id, bytes);
    const dictionary = store.dictionaries.get(id, decodeDictionary(bytes).hash);
    const columns = dictionary.series.map(() => new Float64Array(10).fill(60 + 3 * random.normal()));
    const body = encodeBlock({ startMs: Date.now() - 10_000, periodMs: 1000, columns }, dictionary);
    return { nodeId: id, epoch: 1, sequence: 1, backlog: false, body };
  });
  return collector.ingest.append(blocks);
}

store.transaction(() => {
  const [startedAtMs, endedAtMs] = [Date.now() - 3 * 86_400_000, Date.now()];
  const definition = { plan: resolvePlan(builtInPlan('acceptance')), policy, nodes, options: {} };
  const queued = store.waves.add(
    { purpose: 'burn-in', simulated: true, createdBy: 'bench', createdAtMs: startedAtMs },
    definition,
  );
  store.waves.update({ ...queued, state: 'done', startedAtMs, endedAtMs });
  for (const [place, node] of nodes.entries()) {
    store.nodes.save(node.id, node.inventory, endedAtMs);
    store.verdicts.save(queued.id, node, judgementOf(node, place), endedAtMs);
  }
});
await addBlocks();
collector.fleet.isConnected = () => true;

const server = await startHttpServer(collector);
const browser = await startBrowser();
const seconds = [];
const cpuSeconds = [];
const browserSession = await browser.newBrowserCDPSession();
/** Of the collector and all of Chromium's processes. Other work on the machine barely moves it. */
async function cpuSoFar() {
  const { processInfo } = await browserSession.send('SystemInfo.getProcessInfo');
  const { user, system } = process.cpuUsage();
  return processInfo.reduce((total, { cpuTime }) => total + cpuTime, (user + system) / 1e6);
}
for (let load = 0; load < LOADS; load++) {
  const { page } = await openPage(browser, server.url);
  const cpuBefore = await cpuSoFar();
  await page.goto('/', { waitUntil: 'commit' });
  // From the start of navigation, with an empty cache, to the frame after the last node's link is on the page.
  const whenDrawn = (count) =>
    new Promise((resolve) => {
      const look = () =>
        document.querySelectorAll('.racks a').length === count
          ? requestAnimationFrame(() => setTimeout(() => resolve(performance.now() / 1000)))
          : requestAnimationFrame(look);
      look();
    });
  seconds.push(await page.evaluate(whenDrawn, nodes.length));
  cpuSeconds.push((await cpuSoFar()) - cpuBefore);
  if (values.picture && load === LOADS - 1) await page.screenshot({ path: values.picture, fullPage: true });
  await page.context().close();
}
await browser.close();
await server.close();
await collector.close();

const assets = join(projectRoot, 'dist/web/assets');
const scripts = readdirSync(assets).filter((name) => name.endsWith('.js'));
const bytes = scripts.reduce((total, name) => total + gzipSync(readFileSync(join(assets, name))).length, 0);
const all = seconds.map((one) => one.toFixed(2)).join(', ');
console.log(`Overview of ${nodes.length} nodes, usable after: median ${median(seconds).toFixed(2)} s (${all})`);
console.log(
  `CPU time of collector and browser: median ${median(cpuSeconds).toFixed(2)} s; load average ${loadavg()[0].toFixed(1)}`,
);
console.log(`Scripts, gzipped: ${(bytes / 1000).toFixed(1)} kB`);
