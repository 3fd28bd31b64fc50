import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { strFromU8, unzipSync } from 'fflate';
import { readClearance } from '../../../agent/uplink/clearance-file.js';
import { standingWaivers } from '../../../cli/apply-clearance.js';
import { vendorFileOfNode } from '../../../collector/reports/vendor-case.js';
import { judgeNode } from '../../../shared/gate/judge-node.js';
import { airworthy } from '../../support/cli.js';
import { NODE, startSite } from '../../support/repair-site.js';
import { startWatchedFleet } from '../../support/watched-fleet.js';

test('other faults of the same GPU escalate too, whereas another GPU begins with a reset', async (context) => {
  const site = await startSite(context);
  for (const [index, code] of [
    [2, 119],
    [5, 119],
    [2, 109],
  ]) {
    site.gpu(NODE, index).raiseXid(code, 'a fault');
    await site.recovers();
  }
  site.gpu(NODE, 2).raiseXid(95, 'a fault');
  await site.pass(30);
  site.gpu(NODE, 2).raiseXid(95, 'a fault');
  await site.pass(30);
  assert.deepEqual(site.ran, ['sim-001 reset', 'sim-001 reset', 'sim-001 reboot']);
  assert.deepEqual(
    site.findings().map(({ remedy }) => remedy),
    ['replace'],
  );
});

test('a repair outlasts a restart of either side, and an interrupted one is never repeated', async (context) => {
  const site = await startSite(context);
  const { fleet } = site;
  site.gpu(NODE, 2).raiseXid(119, 'a fault');
  await site.until('the reset', () => site.ran.length === 1);
  await fleet.stopCollector();
  await site.pass(3);
  await fleet.startCollector();
  await site.recovers();
  assert.deepEqual(site.ran, ['sim-001 reset']);

  site.onReset = (process) => process.hang();
  site.ignoresReboot = true;
  site.gpu(NODE, 4).raiseXid(119, 'a fault');
  await site.until('the reset', () => site.ran.length === 2);
  await site.restart(NODE, () => undefined);
  await site.until('the reboot', () => site.ran.length === 3);
  await site.restart(NODE, () => undefined);
  await site.pass(90);
  assert.deepEqual(site.ran, ['sim-001 reset', 'sim-001 reset', 'sim-001 reboot']);
  assert.match(site.repairOf().reason, /its reboot failed: nothing came of it/);
});

test('a hung driver and a lost GPU still leave evidence, and are rebooted', async (context) => {
  const site = await startSite(context);
  const node = site.fleet.world.node(NODE);
  const { serial } = site.gpu(NODE, 3).info;
  node.processes.hang('nvidia-smi -q');
  site.gpu(NODE, 3).fallOffBus();
  await site.recovers();
  const files = await site.filesOf(vendorFileOfNode(site.fleet.collector, 'operator', NODE, '3'));
  assert.match(
    files['README.txt'],
    new RegExp(`serial ${serial}.*nvidia-smi-q.txt is .*did not finish within 5 min`, 's'),
  );

  const started = [];
  node.processes.replace('nvidia-bug-report.sh', ({ args }) => started.push(args) && 1);
  node.nvml.driver = 'hung';
  await site.until('the reboot', () => site.ran.length === 2);
  assert.deepEqual(site.ran, ['sim-001 reboot', 'sim-001 reboot']);
  assert.ok(started[0].includes('--safe-mode'));
});

test('a capture that takes the machine down is tried once more, with caution', async (context) => {
  const site = await startWatchedFleet(context);
  const modes = [];
  site.fleet.world.node(NODE).processes.replace('nvidia-bug-report.sh', (process) => {
    modes.push(process.args.includes('--safe-mode'));
    return process.hang();
  });
  site.gpu(NODE, 2).raiseXid(54, 'a fault');
  await site.pass(1);
  for (let boot = 0; boot < 3; boot++) await site.restart(NODE);
  assert.deepEqual(modes, [false, true]);
});

test("a waiver reaches the node for one state of one part, and does not lead a later fault's archive", async (context) => {
  const site = await startWatchedFleet(context, { prepare: (node) => node.world.addFault('pcie-x8@sim-001/4') });
  const { fleet } = site;
  const wave = fleet.startWave({ plan: { name: 'links', checks: [{ check: 'gpu.pcie' }] }, nodes: NODE });
  await fleet.waveEnd(wave.id);
  await site.pass(2);
  await fleet.collector.requests.waive({ nodes: NODE, check: 'gpu.pcie', by: 'Ann', reason: 'A known riser' });
  await site.pass(2);
  const clearance = readClearance(join(fleet.collector.settings.dataDir, '../agents', NODE));
  async function prolog() {
    const { id } = fleet.startWave({ plan: 'prolog', nodes: NODE });
    await fleet.waveEnd(id);
    const { evidence, findings } = fleet.collector.waves.nodeReport(id, NODE);
    return judgeNode({ ...evidence, waivers: standingWaivers(clearance, evidence, findings) });
  }

  site.gpu(NODE, 2).raiseXid(119, 'a fault');
  await site.pass(2);
  const [[, summary]] = Object.entries(unzipSync((await vendorFileOfNode(fleet.collector, 'operator', NODE)).content));
  assert.match(strFromU8(summary), /GPU 2 .*Xid 119/);
  assert.doesNotMatch(strFromU8(summary), /lanes/);

  await site.restart(NODE);
  await site.pass(10);
  const { verdict, waived } = await prolog();
  assert.deepEqual([verdict, waived.map(({ waiver }) => waiver.by)], ['pass', ['Ann']]);
  site.gpu(NODE, 4).overrides.gpu_pcie_lanes = 4;
  assert.equal((await prolog()).verdict, 'fail');
  site.gpu(NODE, 4).overrides.gpu_pcie_lanes = 8;
  site.gpu(NODE, 5).overrides.gpu_pcie_lanes = 8;
  assert.equal((await prolog()).verdict, 'fail');
});

test("the demo's faults can be repaired, and their retest passes", async () => {
  const faults = ['--fault', 'pcie-x8@sim-001', '--fault', 'gpu-lost@sim-002'];
  const { status, json } = await airworthy([
    'demo',
    '--once',
    '--json',
    '--repair',
    '--nodes',
    '3',
    '--burn',
    '1m',
    ...faults,
  ]);
  assert.deepEqual(
    [status, json().number, json().nodes.map(({ name, verdict }) => `${name} ${verdict}`)],
    [0, 2, ['sim-001 pass', 'sim-002 pass']],
  );
});
