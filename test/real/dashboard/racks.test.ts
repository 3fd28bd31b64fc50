import assert from 'node:assert/strict';
import { test } from 'node:test';
import { startHttpServer } from '../../../collector/api/http-server.js';
import { bareCollector } from '../../support/bare-collector.js';
import { openPage, seriousViolations, settled, startBrowser } from '../../support/browser.js';
import { inventoryOf } from '../../support/sample-data.js';
import { planOf, servedFleet } from '../../support/served-fleet.js';

test("the overview draws each rack's trays by NVLink domain", async (t) => {
  const served = await servedFleet({ hardware: 'gb200-nvl72', nodeCount: 21, faults: ['wrong-clique@sim-002'] });
  const browser = await startBrowser();
  t.after(() => Promise.all([browser.close(), served.stop()]));
  await served.runWave({ plan: planOf('trays', 'nvlink.domain') });
  const { page, problems } = await openPage(browser, served.url);
  await page.goto('/');
  await settled(page);
  const drawn = await page
    .locator('.rack .domain')
    .evaluateAll((domains) =>
      domains.map((domain) => [
        domain.parentElement.querySelector('h3').textContent,
        domain.querySelector('h4').textContent.replace(/ \w{8},/, ''),
        domain.querySelectorAll('.cell').length,
        domain.querySelectorAll('.fail').length,
      ]),
    );
  assert.deepEqual(drawn, [
    ['rack-01', 'NVLink clique 32766', 17, 0],
    ['rack-01', 'NVLink clique 2', 1, 1],
    ['rack-02', 'NVLink clique 32766', 3, 0],
  ]);
  assert.deepEqual([await seriousViolations(page), problems], [[], []]);
});

test('a large fleet has a cell for each rack, which opens its nodes, and the node list finds those in quarantine', async (t) => {
  const [browser, collector] = await Promise.all([startBrowser(), bareCollector()]);
  const server = await startHttpServer(collector);
  t.after(() => Promise.all([browser.close(), server.close()]).then(() => collector.close()));
  const { store, monitor } = collector;
  store.commit(() => {
    for (let place = 0; place < 2600; place++)
      store.nodes.save(`id-${place}`, { ...inventoryOf(`n${place}`), rack: `r${Math.floor(place / 20)}` }, Date.now());
  });
  const { page, problems } = await openPage(browser, server.url);
  await page.goto('/');
  await page.getByRole('link', { name: 'r7: 20 untested' }).waitFor();
  store.commit(() => monitor.records.apply('id-143', { type: 'fault', reason: 'It smokes.', atMs: Date.now() }));
  await page.getByRole('link', { name: 'r7: 1 quarantined, 19 untested' }).click();
  await page.getByRole('link', { name: 'n143 Quarantined' }).waitFor();
  assert.deepEqual([await page.locator('.racks a').count(), await page.locator('.racks .fail').count()], [150, 2]);
  assert.deepEqual(await seriousViolations(page), []);
  await page.goto('/nodes?search=quarantined');
  await page.getByRole('heading', { name: '1 node' }).waitFor();
  assert.deepEqual([await page.locator('tbody a').allTextContents(), problems], [['n143'], []]);
});
