import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { airworthy } from '../../support/cli.js';
import { readFixture, temporaryFolder } from '../../support/environment.js';
import { SACCT } from '../../support/sacct.js';

const XID = 'NVRM: Xid (PCI:0000:9b:00): 79, pid=0, name=python, GPU has fallen off the bus.';
const BOOT = 'kernel: Linux version 6.8.0';

/** Runs `jobs` among these files, on a machine in `zone`. */
function jobs(files, args, zone = 'UTC') {
  const cwd = temporaryFolder();
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(cwd, name)), { recursive: true });
    writeFileSync(join(cwd, name), text);
  }
  return airworthy(['jobs', ...args], { cwd, env: { TZ: zone, AIRWORTHY_DATA_DIR: cwd } });
}

const brief = (answer) => answer.json().jobs.map(({ job, impact, suspect }) => `${job.id} ${impact} ${suspect?.part}`);

test("a kernel log's Xid is dated in each way that it is saved, and its GPU is named by nvidia-smi", async () => {
  const gpus = 'index, pci.bus_id, temperature.gpu\n0, 00000000:19:00.0, 40\n4, 00000000:9B:00.0, 41\n';
  const logs = {
    'logs/syslog': `Jan  5 00:00:00 gpu01 ${BOOT}\nJan  5 03:00:00 gpu02.site.example kernel: [512.000100] ${XID}\n`,
    'logs/gpu02/dmesg.txt': `[Mon Jan  5 03:00:00 2026] ${XID}\r\n`,
    'logs/all.txt': `gpu01: 2026-01-04T23:00:00+0000 localhost ${BOOT}\ngpu02: 2026-01-05T02:00:00+0000 localhost kernel: ${XID}\n`,
    'logs/gpu02/journal.txt': `1767578400.000100 gpu02 kernel: ${XID}\n`,
  };
  for (const [name, text] of Object.entries(logs)) {
    const files = { 'jobs.txt': SACCT, [name]: text, 'logs/gpu02/gpus.csv': gpus, 'logs/gpu01/gpus.csv': gpus };
    const answer = await jobs(files, ['jobs.txt', 'logs', '--json'], 'Europe/Berlin');
    assert.deepEqual([answer.status, ...brief(answer)], [1, '4711 ended gpu02 GPU 4'], name);
    assert.equal(answer.json().jobs[0].evidence[0].fromMs, Date.UTC(2026, 0, 5, 2), name);
    assert.equal(answer.json().jobs[0].gpuHours, (16 * 130) / 60);
  }
});

test('missing evidence is no clean bill, and a zone in doubt is refused', async () => {
  const files = {
    'jobs.txt': SACCT,
    'gpu02.log': `[  512.000100] ${XID}\n`,
    'late.log': ['gpu01', 'gpu02', 'gpu03'].map((host) => `2026-01-05T04:00:00Z ${host} ${BOOT}\n`).join(''),
    'early.log': ['gpu01', 'gpu02', 'gpu03'].map((host) => `2026-01-05T00:00:00Z ${host} ${BOOT}\n`).join(''),
    'tokyo.log': `2026-01-05T03:00:00+09:00 gpu02 kernel: ${XID}\n`,
  };
  const run = (...args) => jobs(files, ['--sacct', 'jobs.txt', ...args]);
  const [none, undated, rebooted, watched, doubt, zoned] = await Promise.all(
    [[], ['gpu02.log'], ['late.log'], ['early.log'], ['tokyo.log'], ['tokyo.log', '--timezone', 'Asia/Tokyo']].map(
      (args) => run(...args),
    ),
  );
  assert.deepEqual(
    [none, undated, rebooted, watched, doubt, zoned].map(({ status }) => status),
    [3, 3, 3, 0, 2, 1],
  );
  assert.match(undated.stderr, /gpu02 show faults, but have no dates/);
  assert.match(watched.stdout, /2 jobs failed with no evidence of a hardware fault\.\n/);
  assert.match(doubt.stderr, /give the cluster's with --timezone/);
});

test('a list of jobs that cannot be read is status 2, with the cause', async () => {
  const { status, stderr } = await jobs({ 'jobs.txt': 'JobID|JobName|State\n1|a|FAILED\n' }, ['--sacct', 'jobs.txt']);
  assert.equal(status, 2);
  assert.match(stderr, /lacks the columns Start, End, NodeList/);
});

test('arrays, steps, requeues and names with bars are read as Slurm 22.05 printed them', async () => {
  const files = {
    'jobs.txt': `${readFixture('jobs/sacct-parsable.txt')}9|9|root|COMPLETING|0:0|1798860981|Unknown|n1|cpu=1|late\n`,
  };
  const found = (await jobs(files, ['jobs.txt', '--all', '--json'])).json().jobs;
  assert.deepEqual(
    found.map(({ job }) => `${job.id} ${job.outcome} ${job.gpus} ${job.name} ${job.failedSteps?.[0].id}`).sort(),
    [
      '1 cancelled 16 requeue me undefined',
      '1 requeued 16 requeue me undefined',
      '2_1 completed 2 a|b 2_1.0',
      '2_2 completed 2 a|b 2_2.0',
      '3 failed 0 cpu undefined',
      '5 node-failed 1 wrap undefined',
      '9 running 0 late undefined',
    ],
  );
  assert.deepEqual(brief(await jobs(files, ['6', 'jobs.txt', '--json'])), ['2_1 none undefined']);
});

test('a log alone names the node of an uncorrectable error, and a list takes logs by their names', async () => {
  const log = [
    '[rank3]:[E105 03:10:00.000000000 ProcessGroupNCCL.cpp:616] [Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)',
    '[rank9]: RuntimeError: CUDA error: uncorrectable ECC error encountered',
    'Root Cause (first observed failure):',
    '  host      : gpu02.site.example',
    '  rank      : 9 (local_rank: 1)',
    '  exitcode  : 1 (pid: 77)',
  ].join('\n');
  const files = { 'jobs.txt': SACCT, 'slurm-4711.out': log };
  assert.deepEqual(brief(await jobs(files, ['4711', 'slurm-4711.out', '--json'])), ['4711 ended gpu02.site.example']);
  assert.deepEqual(brief(await jobs(files, ['.', '--json'])), ['4711 ended gpu02']);
  assert.deepEqual(brief(await jobs(files, ['4712', '.', '--json'])), ['4712 none undefined']);
});
