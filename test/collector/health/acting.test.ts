import assert from 'node:assert/strict';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { test } from 'node:test';
import { serveHttp } from '../../../cli/serve-http.js';
import { collectorSettingsSchema } from '../../../collector/collector-settings.js';
import { planDrains } from '../../../collector/schedulers/plan-drains.js';
import type { Clock } from '../../../shared/time/clock.js';
import { airworthy } from '../../support/cli.js';
import { temporaryFolder } from '../../support/environment.js';
import { startWatchedFleet } from '../../support/watched-fleet.js';

async function startReceiver(context, nowMs = () => 0) {
  const receiver = { status: 200, requests: [], url: '' };
  const server = createServer(async (request, response) => {
    const body = JSON.parse(Buffer.concat(await request.toArray()).toString());
    if (receiver.status === 200)
      receiver.requests.push({ body, atMs: nowMs(), authorization: request.headers.authorization });
    response.writeHead(receiver.status).end();
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  context.after(() => server.close().closeAllConnections());
  receiver.url = `http://127.0.0.1:${server.address().port}/hook`;
  return receiver;
}

test('one cause is one alert, which outlives an outage and a restart, and follows silences', async (context) => {
  const [hook, slack] = [await startReceiver(context), await startReceiver(context)];
  const [tokenFile, urlFile] = ['token', 'url'].map((name) => join(temporaryFolder(), name));
  writeFileSync(tokenFile, 'secret\n');
  writeFileSync(urlFile, `${slack.url}\r\n`);
  const alerts = [
    { type: 'webhook', url: hook.url, tokenFile },
    { type: 'slack', urlFile, effects: ['fail'] },
  ];
  const { fleet, gpu, pass, monitor, restart, findings, nodeOf } = await startWatchedFleet(context, {
    nodeCount: 1,
    alerts,
  });
  const told = () => hook.requests.map(({ body }) => `${body.finding.id} ${body.status}`);

  hook.status = 503;
  gpu('sim-001', 2).raiseXid(63, 'Row Remapper: New row marked for remapping');
  gpu('sim-001', 2).addUncorrectedError();
  await pass(3);
  assert.match(monitor().view().alerts[0].error, /answered 503/);
  assert.equal(slack.requests.length, 1, "one target's outage does not hold up another");
  assert.match(
    slack.requests[0].body.text,
    /^\*FAIL\* finding 2 \[simulated\]\nsim-001 GPU 2 .*Xid 48.*\n.*Xid 63.*→ Drain the node/s,
  );
  await fleet.stopCollector();
  hook.status = 200;
  await fleet.startCollector();
  await pass(3);
  assert.deepEqual([told(), hook.requests[0].authorization], [['2 firing'], 'Bearer secret']);
  assert.equal(hook.requests[0].body.finding.evidence.eventIds.length, 1);

  monitor().triage.acknowledge('2', 'test');
  monitor().triage.silence('2', 'test', fleet.clock.nowMs() + 120_000);
  assert.equal(findings()[0].state, 'silenced');
  await pass(3);
  await restart('sim-001');
  assert.deepEqual([told(), findings()], [['2 firing', '2 muted', '2 firing', '2 resolved'], []]);

  monitor().maintenance.start([nodeOf('sim-001')], 'test', 'repair');
  fleet.world.addFault('silent-corruption@sim-001');
  await pass(1);
  gpu('sim-001', 5).raiseXid(92, 'High single-bit ECC error rate');
  await pass(1);
  monitor().maintenance.end([nodeOf('sim-001')], 'test');
  await pass(2);
  assert.deepEqual([findings().length, told().length], [1, 4], 'nothing is sent until its recheck ends');
  await pass(10);
  assert.ok(hook.requests.some(({ body }) => body.status === 'firing' && body.finding.check === 'burn.sustained'));
  assert.deepEqual(
    monitor()
      .view()
      .alerts.map(({ pending, error }) => [pending, error]),
    [
      [0, undefined],
      [0, undefined],
    ],
  );
});

test('Slack gets one request a second, and Alertmanager hears of an end for five minutes', async (context) => {
  let clock: Clock | undefined;
  const [slack, manager] = [await startReceiver(context, () => clock.nowMs()), await startReceiver(context)];
  const alerts = [
    { type: 'slack', url: slack.url },
    { type: 'alertmanager', url: manager.url },
  ];
  const { fleet, gpu, pass, findings, monitor } = await startWatchedFleet(context, { nodeCount: 12, alerts });
  clock = fleet.clock;
  for (const { name } of fleet.world.nodes) gpu(name, 2).raiseXid(63, 'Row Remapper: New row marked for remapping');
  await pass(1);
  assert.deepEqual([findings().length, slack.requests.length], [12, 2]);
  assert.ok(slack.requests[1].atMs - slack.requests[0].atMs >= 1000);

  monitor().triage.resolve('1', 'test', 'mended');
  await pass(8);
  const ended = manager.requests.flatMap(({ body }) => body).filter(({ startsAt, endsAt }) => startsAt === endsAt);
  assert.deepEqual(
    ended.map(({ labels }) => labels.finding),
    Array(6).fill('1'),
  );
});

test('the commands list, silence and explain a finding, and refuse what makes no sense', async (context) => {
  const { fleet, gpu, pass } = await startWatchedFleet(context, { nodeCount: 1 });
  await fleet.waveEnd(
    fleet.startWave({ plan: { name: 'hbm', checks: [{ check: 'gpu.hbm-bandwidth' }, { check: 'gpu.corruption' }] } })
      .id,
  );
  assert.equal(fleet.collector.certificates.currentOf(fleet.collector.fleet.require('sim-001').id).length, 1);
  gpu('sim-001', 2).raiseXid(119, 'Timeout waiting for RPC from GSP');
  await pass(1);
  assert.equal(fleet.collector.certificates.currentOf(fleet.collector.fleet.require('sim-001').id).length, 0);
  const release = fleet.clock.hold();
  const server = await serveHttp(fleet.collector);
  try {
    const run = (...args) => airworthy([...args, '--data-dir', fleet.collector.settings.dataDir]);
    const silenced = await run('findings', 'silence', '1', '--for', '2h', '--note', 'ticket 7');
    assert.match(silenced.stdout, /FAIL {2}1 {2}gpu.xid \[SIMULATED\] {2}silenced until .* by local: ticket 7/);
    const listed = await run('findings', 'sim-001', '--json');
    assert.deepEqual([listed.status, listed.json().findings[0].state], [1, 'silenced']);
    assert.match((await run('findings', 'status')).stdout, /^quarantined {2}sim-001 \[SIMULATED\]\n {2}\S/);
    const shown = (await run('baseline', 'show', '--part', 'sim-001/0')).stdout;
    assert.match(shown, /\ncomputation +hash\n.* at 2\^\S+ +[\da-f]{8}/);
    const { hashes } = (await run('baseline', 'show', '--json')).json();
    assert.equal(new Set(hashes.map(({ subject }) => subject.id)).size, 8);
    const exported = await run('baseline', 'export', '--metric', 'hbm_bandwidth_bytes_per_second');
    assert.match(
      exported.stdout,
      /^time,node,.*\r\n.*,sim-001,GPU 0 .*,hbm_bandwidth_bytes_per_second,,bytes_per_second,\d+.*,burn-in,/,
    );
    const post = async (path, body) => {
      const headers = { authorization: `Bearer ${server.token}`, 'content-type': 'application/json' };
      const answer = await fetch(`${server.url}/api/v1${path}`, {
        method: 'POST',
        headers,
        body: JSON.stringify(body),
      });
      return [answer.status, (await answer.json()).error?.message];
    };
    assert.match(String(await post('/findings/9/acknowledge', {})), /^404,there is no finding "9"/);
    assert.match(String(await post('/rechecks', {})), /^400,.*nodes/);
    assert.deepEqual(await post('/findings/1/resolve', { note: 'reset' }), [200, undefined]);
    assert.match(String(await post('/findings/1/resolve', { note: 'again' })), /^409,.*already resolved/);
    assert.equal(fleet.collector.monitor.view().health.quarantined, 1);
  } finally {
    await server.close();
    release();
  }
});

test('the breaker stops further drains for faults, oldest first, and nothing else', () => {
  const settings = collectorSettingsSchema.parse({ drain: { maxShare: 0.25, newNodes: true } }).drain;
  const node = (name, record, rest = {}) => ({
    name,
    record: { admitted: true, ...record },
    standing: { runsJobs: false },
    isCounted: false,
    ...rest,
  });
  const failed = (atMs) => ({ quarantine: { atMs, reason: 'a fault' } });
  const nodes = [
    node('late', failed(3)),
    node('early', failed(2)),
    node('out', failed(9), { isCounted: true }),
    node('recovered', {}, { isCounted: true }),
    node('theirs', failed(1), { standing: { runsJobs: false, theirs: 'a disk' } }),
    node('repaired', { maintenance: { note: 'a fan' } }),
    node('new', { admitted: false }),
    node('new-at-work', { admitted: false }, { standing: { runsJobs: true } }),
  ];
  const plan = [...planDrains(nodes, settings)];
  const named = (wanted) => plan.flatMap(([name, { isBlocked }]) => (isBlocked === wanted ? [name] : [])).sort();
  assert.deepEqual(
    [named(false), named(true)],
    [
      ['early', 'new', 'out', 'repaired', 'theirs'],
      ['late', 'new-at-work'],
    ],
  );
  assert.equal(planDrains([node('only', failed(1))], settings).get('only').isBlocked, false);
});

test('by default nothing is scheduled, sent or drained, and bad settings are named', async (context) => {
  const { recheck, alerts, drain } = collectorSettingsSchema.parse({});
  assert.deepEqual([recheck.schedule, alerts, drain.scheduler], [undefined, [], undefined]);
  const problem = (settings) => collectorSettingsSchema.safeParse(settings).error.issues[0].message;
  assert.match(problem({ recheck: { schedule: 'daily' } }), /cron expression/);
  assert.match(problem({ alerts: [{ type: 'slack' }] }), /either url or urlFile/);
  const rules = { 'gpu.pcie/lane': 'ignore' };
  await assert.rejects(
    startWatchedFleet(context, { monitor: { rules } }),
    /no rule "gpu.pcie\/lane" reads telemetry.*gpu.pcie\/lanes/,
  );
});

test('a GPU that falls off the bus is one alert, whichever report comes first and whatever it takes along', async (context) => {
  const hook = await startReceiver(context);
  const { fleet, gpu, pass, findings } = await startWatchedFleet(context, {
    nodeCount: 3,
    alerts: [{ type: 'webhook', url: hook.url }],
  });
  gpu('sim-001', 3).fallOffBus();
  gpu('sim-001', 4).raiseXid(39, 'Copy engine exception');
  gpu('sim-001', 5).overrides.nvlink_errors_total = 5000;
  gpu('sim-002', 3).lost = true;
  await pass(2);
  gpu('sim-002', 3).fallOffBus();
  fleet.world.addFault('gpu-lost@sim-003/3');
  await fleet.waveEnd(fleet.startWave({ nodes: 'sim-003', plan: 'quick' }).id);
  await pass(1);
  assert.deepEqual(
    hook.requests.map(({ body: { status, finding } }) => `${status} ${finding.nodes} ${finding.rule}`).sort(),
    ['firing sim-001 xid', 'firing sim-002 gpu-lost', 'firing sim-003 xid'],
  );
  for (const { message, members } of findings()) {
    assert.match(message, /GPU 3 .*: Xid 79, the GPU fell off the bus\.$/);
    assert.doesNotMatch(members.map((member) => member.message).join(), /off the bus/);
  }
  const { members } = findings().find(({ nodes }) => nodes[0] === 'sim-001');
  assert.deepEqual(
    members.slice(0, 2).map(({ rule, subject }) => `${rule} ${subject.slot}`),
    ['xid 4', 'errors 5'],
  );
});
