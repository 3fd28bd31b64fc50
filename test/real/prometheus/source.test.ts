import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { serveHttp } from '../../../cli/serve-http.js';
import { Collector } from '../../../collector/collector.js';
import { collectorSettingsSchema } from '../../../collector/collector-settings.js';
import { gpuSubject } from '../../../shared/model/subject.js';
import { systemClock } from '../../../shared/time/clock.js';
import { airworthy } from '../../support/cli.js';
import { eventually, temporaryFolder } from '../../support/environment.js';
import { msAt, serveExportedFleet, uuidOf } from '../../support/exported-fleet.js';
import { promoteFrom, takeReplica } from '../../support/fail-over.js';
import { startKubernetes } from '../../support/kubernetes.js';
import { inventoryOf, makeUplink, recordingLogger } from '../../support/transport.js';

/** The collector first starts at minute 60. */
const nodes = {
  well() {},
  mended({ values, gpu, minute }) {
    if (gpu === 0 && minute >= 10 && minute < 20) values.XID_ERRORS = 79;
    return minute < 20 || minute > 30;
  },
  held({ values, gpu, minute }) {
    if (gpu === 1 && minute >= 40) values.XID_ERRORS = 48;
  },
  ecc({ values, gpu, minute }) {
    if (gpu === 2 && minute >= 70) values.ECC_DBE_AGG_TOTAL = 3;
  },
  lost: ({ gpu, minute }) => gpu !== 3 || minute < 72,
  gone: ({ minute }) => minute < 75,
  late({ values, gpu, minute }) {
    if (gpu === 0 && minute >= 97) values.XID_ERRORS = 79;
  },
};

/** A collector whose time of day the test sets, and whose timers all run out within moments. */
async function startSite(context, more) {
  const anyPort = { listen: '127.0.0.1:0' };
  const given = { fsync: false, retention: { minFreeBytes: 0 }, grpc: anyPort, http: anyPort, ...more };
  const settings = { ...collectorSettingsSchema.parse(given), dataDir: temporaryFolder() };
  const after = (delayMs, callback) => systemClock.after(Math.min(delayMs, 100), callback);
  const site = {
    minute: 60,
    logger: recordingLogger(),
    async start() {
      const clock = { ...systemClock, nowMs: () => msAt(site.minute) + 30_000, after };
      site.collector = await Collector.start({ settings, clock, logger: site.logger });
      site.server = await serveHttp(site.collector);
    },
    async stop() {
      await site.server.close();
      await site.collector.close();
    },
    cli: (...args) => airworthy(args, { env: { AIRWORTHY_DATA_DIR: settings.dataDir } }),
    idOf: (name) => site.collector.fleet.require(name).id,
    findings: (state = 'active') =>
      site.collector.monitor.findings({ state }).flatMap((cause) => [cause, ...cause.members]),
    /** Waits for the healths by node and the open findings to be these. */
    async becomes(healths, findings) {
      const look = () => [
        Object.fromEntries(site.collector.monitor.view().nodes.map(({ name, health }) => [name, health])),
        site
          .findings()
          .map(({ nodes, rule }) => `${nodes} ${rule}`)
          .sort(),
      ];
      await eventually('the state', () => assert.deepEqual(look(), [healths, findings]) ?? true, 60_000);
    },
    async reaches(minute) {
      site.minute = minute;
      await eventually('the poll', () => site.collector.store.cursors.get('prometheus').readThroughMs === msAt(minute));
    },
  };
  await site.start();
  context.after(() => site.stop());
  return site;
}

async function startWebhook(context) {
  const bodies = [];
  const server = createServer(async (request, response) => response.end(void bodies.push(await text(request))));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  context.after(() => server.close());
  return { bodies, target: { type: 'webhook', url: `http://127.0.0.1:${server.address().port}` } };
}

test('nodes without an agent are watched from their history on, until an agent takes over', async (context) => {
  const prometheus = await serveExportedFleet(context, 'prometheus', 120, nodes);
  const { bodies, target } = await startWebhook(context);
  const site = await startSite(context, { sources: { prometheus: { url: prometheus.origin } }, alerts: [target] });
  const healths = { ...Object.fromEntries(Object.keys(nodes).map((name) => [name, 'healthy'])), held: 'quarantined' };

  await context.test('the past is stored at its own times, and only what lasts stands', async () => {
    await site.becomes(healths, ['held xid']);
    const [past] = site.findings('resolved');
    assert.deepEqual([past.nodes, past.openedAtMs, past.resolved.atMs], [['mended'], msAt(10) + 1234, msAt(32)]);
    assert.equal(site.collector.monitor.healthOf(site.idOf('held')).quarantinedAtMs, msAt(40) + 1234);
    await eventually('the alert', () => bodies.some((body) => body.includes('Xid 48')));
    assert.doesNotMatch(bodies.join(), /mended/);
  });

  await context.test('risk counts the faults of that past, and their repairs', async () => {
    const { populations } = await site.collector.monitor.risk.view({ days: 7, limit: 1, offset: 0 });
    for (const {
      reliability: { faults, unrepaired, repairSeconds },
    } of populations)
      assert.deepEqual([faults, unrepaired, repairSeconds], [2, 1, 22 * 60 - 1]);
  });

  await context.test('they are shown as such, and run no wave', async () => {
    assert.match((await site.cli('nodes')).stdout, /well +4 × NVIDIA H100 80GB HBM3 +none +healthy/i);
    assert.match((await site.cli('wave', 'start', 'well', '--yes')).stderr, /has no agent: well/);
    assert.match((await site.cli('baseline', 'recheck', 'well')).stderr, /well has no agent/);
    const page = async (query) => (await fetch(`${site.server.url}/metrics${query}`)).text();
    await site.reaches(61);
    assert.match(await page(''), /airworthy_gpu_temperature_celsius\{node="well".* 60\n/);
    assert.match(await page(''), /airworthy_node_no_agent\{node="well"\} 1\n/);
    assert.doesNotMatch(await page('?names=dcgm'), /DCGM_FI/);
  });

  const faults = ['ecc uncorrected', 'gone silent', 'held xid', 'lost missing'];
  await context.test('a restart loses and repeats nothing', async () => {
    await site.reaches(70);
    await eventually('the sweep', () => {
      const { cursors, samples } = site.collector.store;
      return cursors.get('telemetry').block === samples.segments.end.block;
    });
    await site.stop();
    site.minute = 90;
    await site.start();
    Object.assign(healths, { ecc: 'quarantined', lost: 'quarantined', gone: 'unknown' });
    await site.becomes(healths, faults);
    assert.equal(site.findings().find(({ rule }) => rule === 'uncorrected').openedAtMs, msAt(71));
    assert.equal(site.collector.store.events.find({}).length, 2);
    const blocks = site.collector.store.samples.blocks(site.idOf('well'), { fromMs: 0, toMs: msAt(200) });
    assert.deepEqual(
      Array.from(blocks, ({ header }) => header.startMs),
      Array.from({ length: 90 }, (_, minute) => msAt(minute + 1)),
    );
  });

  await context.test('an outage is one finding, and what happened in it is read afterwards', async () => {
    await prometheus.stop();
    site.minute = 105;
    await site.becomes({ ...healths, well: 'unknown', mended: 'unknown', late: 'unknown' }, [' silent', ...faults]);
    assert.match(
      site.collector.monitor.healthOf(site.idOf('well')).reason,
      /no agent, and Prometheus at .*ECONNREFUSED/,
    );
    await prometheus.start();
    healths.late = 'quarantined';
    await site.becomes(healths, faults.toSpliced(3, 0, 'late xid'));
  });

  await context.test('an operator releases a node, and the Xid that its gauge repeats stays resolved', async () => {
    const { status, stderr } = await site.cli('nodes', 'late,lost', '--release', '--by', 'Ops', '--reason', 'reseated');
    assert.equal(status, 0, stderr);
    await site.reaches(115);
    faults.pop();
    await site.becomes(Object.assign(healths, { late: 'healthy', lost: 'healthy' }), faults);
  });

  await context.test('an agent takes over the node under its own name, and nothing counts twice', async (inner) => {
    const id = site.idOf('held');
    const { gpus } = site.collector.fleet.require('held').inventory;
    const inventory = { ...inventoryOf('held.example.org'), simulated: false, gpus };
    const { nodeId, spool, uplink, drained } = await makeUplink(
      inner,
      { server: site.collector.ingest },
      { inventory },
    );
    assert.equal(nodeId, id);
    const subject = gpuSubject({ uuid: uuidOf('held', 1), index: 1 });
    const xid = { id: 'kernel-7', kind: 'xid', code: 48, subject, message: 'NVRM: Xid 48', atMs: msAt(39.7) };
    spool.addEvents([xid]);
    spool.addEvents([xid]);
    uplink.start();
    await drained();
    await site.reaches(118);
    const { held: _held, ...others } = healths;
    await site.becomes({ ...others, 'held.example.org': 'quarantined' }, faults.with(2, 'held.example.org xid'));
    const { store, monitor } = site.collector;
    const [event, ...repeats] = store.events.find({ nodeId });
    const [finding] = monitor.findings({ nodeIds: new Set([id]) });
    assert.deepEqual([event.message, repeats, finding.evidence.eventIds], [xid.message, [], [event.id]]);
    assert.deepEqual([...store.samples.blocks(id, { fromMs: msAt(116), toMs: msAt(200) })], []);
    const { noAgent } = (await site.cli('wave', 'start', '--dry-run', '--json')).json();
    assert.deepEqual(noAgent, Object.keys(others).sort());
  });
  assert.deepEqual(
    site.logger.lines.filter((line) => line.includes('"err"')),
    [],
  );
});

test('from VictoriaMetrics, only the node at fault is cordoned, until it is released', async (context) => {
  const { well, mended, held } = nodes;
  const [{ origin }, { kubectl, url, caFile, tokenFile, close }] = await Promise.all([
    serveExportedFleet(context, 'victoriametrics', 70, { well, mended, held }),
    startKubernetes(),
  ]);
  context.after(close);
  const items = ['well', 'mended', 'held'].map((name) => ({ apiVersion: 'v1', kind: 'Node', metadata: { name } }));
  await kubectl(['create', '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  const drain = { scheduler: 'kubernetes', newNodes: true, maxShare: 1, kubernetes: { url, caFile, tokenFile } };
  const site = await startSite(context, { sources: { prometheus: { url: origin } }, drain });
  const cordoned = async () =>
    JSON.parse(await kubectl(['get', 'nodes', '--output=json']))
      .items.filter(({ spec }) => spec.unschedulable)
      .map(({ metadata }) => metadata.name)
      .join();
  assert.equal(await eventually('a cordon', cordoned), 'held');
  await site.cli('nodes', 'held', '--release', '--by', 'Ops', '--reason', 'GPU replaced');
  await eventually('the release', async () => (await cordoned()) === '');
});

test('a promoted standby keeps the cordon of a node whose fault it has yet to read again', async (context) => {
  const [{ origin }, { kubectl, url, caFile, tokenFile, close }] = await Promise.all([
    serveExportedFleet(context, 'prometheus', 110, { late: nodes.late }),
    startKubernetes(),
  ]);
  context.after(close);
  await kubectl(['create', '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'Node', metadata: { name: 'late' } }));
  const drain = { scheduler: 'kubernetes', maxShare: 1, kubernetes: { url, caFile, tokenFile } };
  const site = await startSite(context, { sources: { prometheus: { url: origin } }, drain });
  const isCordoned = async () => JSON.parse(await kubectl(['get', 'node', 'late', '--output=json'])).spec.unschedulable;
  await site.reaches(90);
  const replica = await takeReplica(site);
  await site.reaches(100);
  await eventually('a cordon', isCordoned);
  await site.stop();
  await promoteFrom(replica, site.collector.settings.dataDir);
  // With its clock held before the fault, it cannot have read that yet.
  site.minute = 90;
  await site.start();
  await eventually(
    'the drain to be kept',
    () => site.collector.monitor.view().drain.nodes[0]?.state === 'drained',
    20_000,
  );
  assert.equal(site.collector.monitor.isQuarantined(site.idOf('late')), false);
  assert.equal(await isCordoned(), true);
});
