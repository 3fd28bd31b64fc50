import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { inventoryRequestSchema } from '../../../shared/api/requests.js';
import { airworthy } from '../../support/cli.js';
import { temporaryFolder } from '../../support/environment.js';
import { planOf, servedFleet } from '../../support/served-fleet.js';

const odd = (what) => `${what}\nFORGED\r\u001b[2J\u001b]0;title\u0007\u009b1A\u202e\u2028\tend`;

function assertHarmless({ stdout, stderr }, command) {
  assert.doesNotMatch(stdout + stderr, /^FORGED|(?!\n)\p{Cc}|[\u202e\u2028]/mu, command);
}

test('no text of a node or a user starts a line, or drives the terminal', async (t) => {
  const site = await servedFleet({ nodeCount: 2, faults: ['pcie-x8@sim-001'] });
  t.after(() => site.stop());
  const { store } = site.collector;
  store.site.merge([{ name: 'sim-001', rack: odd('rack'), leaf: odd('leaf'), labels: { [odd('key')]: odd('label') } }]);
  const { id, inventory } = store.nodes.named('sim-001');
  for (const gpu of inventory.gpus) gpu.name = odd('gpu');
  inventory.driverVersion = odd('driver');
  store.tokens.create({ role: 'viewer', name: odd('token') });
  const subject = { kind: 'gpu', id: inventory.gpus[0].uuid, label: odd('subject') };
  await site.runWave({ plan: planOf('own', 'gpu.pcie') });
  store.events.add(
    id,
    [{ id: 'e', kind: 'xid', code: 79, atMs: site.fleet.clock.nowMs(), subject, message: odd('message') }],
    0,
  );

  let shown = '';
  for (const args of [
    ['wave', 'start', '--dry-run', '--rack', odd('typed')],
    ['waive', 'sim-001', 'gpu.pcie', '--by', odd('by'), '--reason', odd('reason')],
    ['wave', 'show', '--node', 'sim-001'],
    ['certificate', 'sim-001'],
    ['maintenance', 'start', 'sim-001', '--reason', odd('repair')],
    ['findings', '--state', 'all'],
    ['nodes'],
    ['token', 'list'],
  ]) {
    const printed = await site.cli(...args);
    assertHarmless(printed, args.slice(0, 2).join(' '));
    shown += printed.stdout + printed.stderr;
  }
  for (const what of ['rack', 'gpu', 'token', 'by', 'reason']) assert.ok(shown.includes(`${what} FORGED`), what);
  const asJson = await site.cli('token', 'list', '--json');
  assertHarmless(asJson, 'JSON');
  assert.equal(asJson.json().tokens.at(-1).name, odd('token'));
});

test("an inventory's names are held to the rule for nodes, in a file and in a request", async () => {
  for (const name of ['a\nb', 'gpu[1-2]', 'a b', 'a,b', 'a\u200b', '', 'a'.repeat(254)])
    assert.match(inventoryRequestSchema.safeParse({ nodes: [{ name }] }).error.issues[0].message, /a node's name/);
  const path = join(temporaryFolder(), 'racks.csv');
  writeFileSync(path, 'node,rack\ngpu01,r1\ngpu\u202e02,r1\n');
  const refused = await airworthy(['inventory', path, '--dry-run']);
  assert.equal(refused.status, 2);
  assert.match(refused.stderr, /line 3: "gpu�02" cannot be a node's name/);
});
