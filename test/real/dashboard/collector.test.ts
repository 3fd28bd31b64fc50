import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { startHttpServer } from '../../../collector/api/http-server.js';
import { encodeBlock } from '../../../shared/codec/block.js';
import { decodeDictionary, encodeDictionary } from '../../../shared/codec/dictionary.js';
import { bareCollector } from '../../support/bare-collector.js';
import { openPage, seriousViolations, settled, startBrowser } from '../../support/browser.js';
import { airworthy } from '../../support/cli.js';
import { fixturePath } from '../../support/environment.js';
import { inventoryOf, twoSeries } from '../../support/sample-data.js';

const HOUR_MS = 3_600_000;

let browser, collector, server;

before(async () => {
  [browser, collector] = await Promise.all([startBrowser(), bareCollector()]);
  server = await startHttpServer(collector);
});

after(async () => {
  await browser?.close();
  await server?.close();
  await collector?.close();
});

test('with no nodes, it shows how to join one, and every view says that it is empty', async () => {
  const { page, problems } = await openPage(browser, server.url);
  await page.goto('/');
  await page.getByText('airworthy agent --join - <<< TOKEN').waitFor();
  assert.deepEqual(await seriousViolations(page), []);
  for (const name of ['Waves', 'Nodes', 'Findings', 'Jobs', 'Risk', 'Outliers', 'History', 'Fabric', 'Certificates']) {
    await page.getByRole('link', { name, exact: true }).click();
    await page.getByRole('heading', { name, level: 1 }).waitFor();
    await page.locator('.empty:not(.loading), .steps').waitFor();
  }
  assert.deepEqual(problems, []);
  await page.goto('/nodes/nobody');
  await page.getByRole('alert').getByText('There is no node "nobody"').waitFor();
});

test('a token in the fragment signs in, and leaves the address', async () => {
  const { secret } = collector.store.tokens.create({ role: 'operator', name: 'ada' });
  const { page } = await openPage(browser, server.url);
  await page.goto(`/waves#token=${secret}`);
  await page.getByTitle('Signed in as ada, operator').waitFor();
  assert.equal(page.url(), `${server.url}/waves`);
});

test('a lost connection is marked, and the page catches up when the collector returns', async () => {
  const { page } = await openPage(browser, server.url);
  await page.goto('/');
  await page.getByText('Live').waitFor();
  await server.close();
  await page.getByRole('alert').getByText('The connection to the collector is lost').waitFor();
  assert.deepEqual(await seriousViolations(page), []);
  const gpus = [{ uuid: twoSeries[0].subject.id, index: 0, name: 'NVIDIA H200' }];
  collector.store.nodes.save('n', { ...inventoryOf('gpu001'), gpus }, Date.now());
  collector.settings.http.listen = new URL(server.url).host;
  server = await startHttpServer(collector);
  await page.getByTitle('gpu001 Untested, offline').waitFor();
  await page.locator('.lost').waitFor({ state: 'detached' });
});

test('a chart of 72 hours keeps a peak of one second', async () => {
  const bytes = encodeDictionary(twoSeries);
  collector.store.dictionaries.add('n', bytes);
  const blocks = Array.from({ length: 72 * 12 }, (_, n) => {
    const columns = [new Float64Array(300).fill(400), new Float64Array(300).fill(60)];
    if (n === 500) columns[0][123] = 987;
    const startMs = Math.floor(Date.now() / 1000) * 1000 - 72 * HOUR_MS + n * 300_000;
    const body = encodeBlock({ startMs, periodMs: 1000, series: twoSeries, columns }, decodeDictionary(bytes));
    return { nodeId: 'n', epoch: 1, sequence: n + 1, backlog: true, body };
  });
  await collector.ingest.append(blocks);
  const { page, problems } = await openPage(browser, server.url);
  await page.goto('/nodes/gpu001?hours=72');
  const chart = page.getByRole('img', { name: 'Power draw, peak 987 W' });
  // The mean never leaves the foot of the chart, so only the peak can be blue in its top third.
  const bluePixels = await chart.locator('canvas').evaluate((canvas) => {
    const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height / 3);
    return data.filter((red, place) => place % 4 === 0 && data[place + 2] - red > 45 && data[place + 3] > 60).length;
  });
  assert.ok(bluePixels > 10, `${bluePixels} pixels`);
  assert.deepEqual(problems, []);
});

test('an imported wave is marked, and leads to its logs without a verdict', async () => {
  const { secret } = collector.store.tokens.create({ role: 'operator', name: 'ada' });
  const log = fixturePath('tools/nvbandwidth/ok-pair-writes.txt');
  const imported = await airworthy(['import', log, '--url', server.url, '--token', secret]);
  assert.equal(imported.status, 0, imported.stderr);
  const { page, problems } = await openPage(browser, server.url);
  await page.goto('/waves/1');
  await page.getByText('That is not a pass').waitFor();
  await page.locator('td a').click();
  await page.getByText('NVLink write bandwidth').first().waitFor();
  assert.match(await page.locator('.output pre').innerText(), /device_to_device_memcpy_write_ce/);
  assert.equal(await page.locator('.page-head .tag').textContent(), 'Imported');
  assert.deepEqual(problems, []);
});

test("a finding leads to its job, whose page names the GPU and keeps the job's name as text", async () => {
  const { store, events } = collector;
  const atMs = Date.now() - HOUR_MS;
  const name = '<img src=x onerror=alert(1)>';
  store.nodes.save('struck', inventoryOf('gpu009'), 0);
  const job = { id: 'ml/train-0', name, state: 'Error', outcome: 'failed', nodes: ['gpu009'], gpus: 8 };
  store.jobs.save({ ...job, startMs: atMs - 2 * HOUR_MS, endMs: atMs });
  const subject = { kind: 'gpu', id: 'GPU-struck', label: 'GPU 4', slot: '4' };
  events.emit(
    'events',
    'struck',
    store.events.add('struck', [{ id: '1', kind: 'xid', code: 79, atMs, subject, message: '' }], atMs),
  );
  const { page, problems } = await openPage(browser, server.url);
  await page.goto('/findings');
  await page.getByRole('link', { name: 'Job ml/train-0' }).click();
  await page.getByText('A fault of gpu009 GPU 4 most likely ended it.').waitFor();
  await page.reload();
  await page.getByText(name).waitFor();
  await page.getByRole('link', { name: 'Jobs', exact: true }).click();
  await page.getByText('16 GPU-hours at stake').waitFor();
  assert.deepEqual([await seriousViolations(page), problems], [[], []]);
});

test('where reading needs a token, the page asks for one, and a viewer cannot act', async (t) => {
  // This is 127.0.0.1, in a spelling that the server takes for an address that others can reach.
  Object.assign(collector.settings.http, { listen: '127.1:0', plain: true });
  const guarded = await startHttpServer(collector);
  t.after(() => guarded.close());
  const { secret } = collector.store.tokens.create({ role: 'viewer', name: 'wall' });
  const { page } = await openPage(browser, `http://127.0.0.1:${new URL(guarded.url).port}`);
  const signIn = async (token) => {
    await page.getByLabel('Token').fill(token);
    await page.keyboard.press('Enter');
  };
  await page.goto('/');
  await signIn('wrong');
  await page.getByRole('alert').getByText('is not known to this collector').waitFor();
  await signIn(secret);
  await settled(page);
  await page.getByText('Live').waitFor();
  await page.getByRole('button', { name: 'Start a wave' }).click();
  await signIn(secret);
  await page.getByRole('alert').getByText('can only read').waitFor();
});
