import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { readClearance } from '../../../agent/uplink/clearance-file.js';
import { vendorFileOfFinding, vendorFileOfNode } from '../../../collector/reports/vendor-case.js';
import { BOTH, NODE, startSite } from '../../support/repair-site.js';

test('a fault that comes back goes from a reset to a reboot to a replacement, and no further', async (context) => {
  const site = await startSite(context);
  const gpu = site.gpu(NODE, 2);
  gpu.addUncorrectedError();
  gpu.raiseXid(154, 'GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)');
  await site.recovers();
  assert.deepEqual(site.ran, ['sim-001 reset']);
  assert.match(site.steps().join(' '), /^captured.* ordered (captured )?began done released$/);
  const dataDir = join(site.fleet.collector.settings.dataDir, '../agents', NODE);
  assert.equal(readClearance(dataDir).log.how, 'release');

  // What the reset destroyed is in the archive, though every finding is resolved and no burn-in ever ran.
  const files = await site.filesOf(vendorFileOfNode(site.fleet.collector, 'operator', NODE));
  assert.match(
    files['README.txt'],
    new RegExp(`^SIMULATED.*serial ${gpu.info.serial}.*Xid 48.*Ordered a GPU reset`, 's'),
  );
  assert.match(files['kernel.log'], /Xid .*: 48/);
  assert.ok(files['nvidia-smi-q.txt'].includes(gpu.uuid) && files['nvidia-bug-report.log.gz']);
  const forViewer = await site.filesOf(vendorFileOfNode(site.fleet.collector, 'viewer', NODE));
  assert.ok(forViewer['kernel.log'] && !forViewer['nvidia-bug-report.log.gz']);
  assert.match(forViewer['README.txt'], /Left out: NVIDIA's bug report/);

  gpu.addUncorrectedError();
  await site.until('the fault', () => site.findings().length > 0);
  assert.equal(readClearance(dataDir).log, undefined);
  await site.recovers();
  assert.deepEqual(site.ran, ['sim-001 reset', 'sim-001 reboot']);

  gpu.addUncorrectedError();
  await site.pass(180);
  assert.deepEqual([site.ran.length, site.repairOf().state, site.findings()[0].remedy], [2, 'needs-person', 'replace']);
  assert.deepEqual(site.steps().filter((step) => step === 'stopped').length, 1);
});

test('nothing is touched beside a job or a program, past the breaker, or under a drain of someone else', async (context) => {
  const site = await startSite(context);
  const waitsFor = async (pattern, name = NODE) => {
    await site.pass(20);
    assert.match(site.repairOf(name).reason, pattern);
    assert.deepEqual(site.ran, []);
  };
  const endProgram = site.runJob(NODE);
  await site.pass(1);
  site.gpu(NODE, 2).raiseXid(119, 'a fault');
  await waitsFor(/a program uses its GPUs/);
  const [{ id }] = site.findings();
  const files = await site.filesOf(vendorFileOfFinding(site.fleet.collector, 'operator', id));
  assert.match(files['kernel.log'], /Xid .*: 119/);
  site.slurm[NODE].jobs = [{ name: 'job 7', hasGpus: true }];
  endProgram();
  await waitsFor(/job 7 is still on it/);
  site.gpu('sim-002', 0).raiseXid(119, 'a fault');
  await waitsFor(/breaker/, 'sim-002');
  Object.assign(site.slurm[NODE], { jobs: [], ours: undefined, theirs: 'fan on order' });
  await waitsFor(/someone else .*fan on order/);
  site.slurm[NODE].theirs = undefined;
  await site.recovers();
  await site.recovers('sim-002');
  assert.deepEqual(site.ran, ['sim-001 reset', 'sim-002 reset']);
});

for (const [what, repair, code, said] of [
  ['by default', {}, 119, undefined],
  ['in a dry run', { ...BOTH, dryRun: true }, 119, /would have a GPU reset/],
  ['where a reboot is needed and not allowed', { allow: ['reset-gpu'] }, 61, /needs a reboot/],
  ['for a fault that needs hands', BOTH, 54, /"inspect"/],
])
  test(`there is no repair ${what}`, async (context) => {
    const site = await startSite(context, repair);
    site.gpu(NODE, 2).raiseXid(code, 'a fault');
    await site.pass(30);
    assert.deepEqual([site.ran, site.health(NODE).health], [[], 'quarantined']);
    assert.deepEqual(site.steps().toSorted(), ['captured', ...(said ? [repair.dryRun ? 'dry-run' : 'stopped'] : [])]);
    if (said) assert.match(site.health(NODE).reason, said);
  });
