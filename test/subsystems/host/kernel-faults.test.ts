import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { judgeFiles } from '../../../cli/logs/judge-output.js';
import { readLogs } from '../../../cli/logs/measure-logs.js';
import { readInputs } from '../../../cli/read-inputs.js';
import { kernelLogFormat } from '../../../subsystems/host/tools/kernel-log.js';
import { builtInPlan } from '../../../subsystems/plans.js';
import { analyzePaths } from '../../support/analyze.js';
import { temporaryFolder } from '../../support/environment.js';
import { runSimulated } from '../../support/run-check.js';
import { startWatchedFleet } from '../../support/watched-fleet.js';

const eventsOf = (lines) => kernelLogFormat.parse([lines].flat().join('\n')).events;
const brief = ({ kind, labels }) =>
  [kind, labels.part ?? labels.pciAddress, labels.severity, labels.boot].filter(Boolean).join(' ');
const mlx5 = (said) => `mlx5_core 0000:4f:00.1: some_function:712:(pid 88): ${said}`;
const amdgpu = (said) => `amdgpu 0000:c5:00.0: amdgpu: ${said}`;
const corrected = (count, module = 'DIMM_B2') =>
  `EDAC MC1: ${count} CE memory read error on ${module} (channel:1 slot:0 page:0x3c1a2 offset:0x40 grain:32 syndrome:0x0)`;
const RESET_REQUIRED =
  'NVRM: nvCheckOkFailedNoLog: Check failed: Reset required [NV_ERR_RESET_REQUIRED] (0x00000062) returned from status @ mem.c:180';
const LOST = 'NVRM: nvAssertOkFailedNoLog: Assertion failed: GPU lost from the bus [NV_ERR_GPU_IS_LOST] (0x0000000F)';
const PROBE_FAILED = 'NVRM: The NVIDIA probe routine failed for 1 device(s).';

const WORDINGS = {
  'adapter-error 0000:4f:00.1 fatal this': [
    mlx5('cmd[0]: ACCESS_REG(0x805) No done completion'),
    mlx5('cmd[2]: QUERY_VPORT_COUNTER(0x770) Async, timeout. Will cause a leak of a command resource'),
    mlx5("device's health compromised - reached miss count"),
    mlx5('health recovery flow aborted, PCI reads still not working'),
    mlx5('Firmware over 120000 MS in pre-initializing state, aborting'),
    'mlx5_core: probe of 0000:4f:00.1 failed with error -110',
    'mlx5_core 0000:4f:00.1: probe with driver mlx5_core failed with error -110',
  ],
  'adapter-error 0000:4f:00.1 fatal': [
    mlx5('Fatal error 1 detected'),
    mlx5('Health issue observed, firmware internal error, severity(3) ERROR:'),
  ],
  'adapter-error 0000:4f:00.1 nonfatal': [
    mlx5('Health issue observed, High temperature, severity(4) WARNING:'),
    mlx5('cmd[0]: ACCESS_REG(0x805) recovered after timeout'),
    'mlx5_core 0000:4f:00.1 ens6f1np1: TX timeout detected',
    'mlx5_core 0000:4f:00.1: Port module event[error]: module 1, Cable error, Bad or shorted cable/module',
  ],
  'drive-error nvme3 fatal this': [
    'nvme nvme3: Removing after probe failure status: -19',
    'nvme nvme3: Disabling device after reset failure: -5',
  ],
  'drive-error 0000:81:00.0 fatal this': [
    'nvme 0000:81:00.0: Unable to change power state from D3cold to D0, device inaccessible',
  ],
  'drive-error nvme3 fatal': ['nvme nvme3: controller is down; will reset: CSTS=0x3, PCI_STATUS=0x10'],
  'drive-error nvme3 nonfatal': ['nvme nvme3: I/O 412 QID 7 timeout, reset controller'],
  'amdgpu-error 0000:c5:00.0 fatal this': [
    amdgpu('{4}uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!'),
    amdgpu('{4}socket: 5, die: 0, 1 new uncorrectable hardware errors detected in umc block'),
    amdgpu('GPU reset(2) failed'),
    amdgpu('Fatal error during GPU init'),
    amdgpu('ERROR: GPU HW Critical Temperature Fault(aka CTF) detected!'),
  ],
  'amdgpu-error 0000:c5:00.0 nonfatal': [amdgpu('ring sdma0 timeout, signaled seq=41, emitted seq=43')],
  'amdgpu-error nonfatal': ['[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring gfx timeout, but soft recovered'],
  'amdgpu-error 0000:c5:00.0 corrected': [amdgpu('10 correctable hardware errors detected in umc block')],
  'gpu-reset-required': [
    RESET_REQUIRED,
    'NVRM: nvAssertFailedNoLog: Assertion failed: GPU marked for reset @ kernel_gsp.c:2100',
    'NVRM: nvGpuOpsReportFatalError: uvm encountered global fatal error 0x60, requiring os reboot to recover.',
  ],
  'gpu-reset-required 0000:9b:00.0': [
    'NVRM: Rate limiting GSP RPC error prints for GPU at PCI:0000:9b:00 (printing 1 of every 30).  The GPU likely needs to be reset.',
  ],
  'gpu-start-failed 0000:9b:00.0': [
    'NVRM: GPU 0000:9b:00.0: rm_init_adapter failed, device minor number 4',
    [
      'NVRM: GPU 0000:9b:00.0: RmInitAdapter failed! (0x23:0x65:1438)',
      'NVRM: GPU 0000:9b:00.0: rm_init_adapter failed, device minor number 4',
    ],
    ['NVRM: BAR0 is 0M @ 0x0 (PCI:0000:9b:00.0)', PROBE_FAILED],
  ],
  'gpu-start-failed': [PROBE_FAILED],
  'gpu-lost': [[LOST, LOST]],
  'gpu-lost 0000:9b:00.0': [['NVRM: GPU 0000:9b:00.0: GPU has fallen off the bus.', LOST]],
  'host-error corrected': ['mce: CPU12 BANK7 CMCI storm detected', corrected(99)],
  '': [
    mlx5('Detected insufficient power on the PCIe slot (27W).'),
    mlx5('ACCESS_REG(0x805) op_mod(0x1) failed, status bad operation(0x2), syndrome (0x305684), err(-22)'),
    mlx5('health recovery succeeded'),
    'mlx5_core 0000:4f:00.1: Port module event: module 1, Cable unplugged',
    'mlx5_core: probe of 0000:4f:00.1 failed with error -517',
    'nvme nvme3: Shutdown timeout set to 8 seconds',
    'nvme nvme3: I/O 12 QID 2 timeout, completion polled',
    'nvme nvme3: Device not ready; aborting shutdown, CSTS=0x1',
    ['nvme nvme9: queue 3: timeout request 0x21 type 4', 'nvme nvme9: Removing controller...'],
    amdgpu('0 uncorrectable hardware errors detected in umc block'),
    amdgpu('[gfxhub0] retry page fault (src_id:0 ring:0 vmid:3 pasid:32770)'),
    amdgpu('{1}[Hardware Error]: aca entry[00].STATUS=0x9c2040000000011b'),
    amdgpu('GPU reset end with ret = 0'),
    ['NVRM: ignoring the legacy GPU 0000:02:00.0', PROBE_FAILED],
    'NVRM: The NVIDIA probe routine was not called for 1 device(s).',
  ],
};

test("each of the drivers' wordings gives its event, and their harmless lines give none", () => {
  for (const [wanted, cases] of Object.entries(WORDINGS))
    for (const lines of cases) assert.equal(eventsOf(lines).map(brief).join(), wanted, String(lines));
});

test('a storm is a hundred corrected errors of one module within an hour, by any kind of stamp', () => {
  const date = (seconds) => new Date(Date.UTC(2026, 1, 27, 20) + seconds * 1000);
  const stamps = [
    (seconds) => `[${String(seconds).padStart(6)}.000100] `,
    (seconds) => `4,1,${seconds * 1e6},-;`,
    (seconds) => `${date(seconds).toISOString()} gpu01 kernel: `,
    (seconds) =>
      `${date(seconds)
        .toUTCString()
        .replace(/.*, (\d+) (\w+) \d+ (\S+).*/, '$2 $1 $3')} gpu01 kernel: `,
  ];
  for (const stamp of stamps) {
    const storms = (count, apart, line = () => corrected(1)) =>
      eventsOf(Array.from({ length: count }, (_, at) => stamp(at * apart) + line(at)))
        .filter(({ kind }) => kind === 'memory-storm')
        .map(brief);
    assert.deepEqual(storms(500, 1), ['memory-storm DIMM_B2 this'], stamp(0));
    assert.deepEqual([storms(99, 1), storms(500, 600)], [[], []], stamp(0));
    assert.deepEqual(
      storms(160, 1, (at) => corrected(1, `DIMM_A${at % 8}`)),
      [],
    );
    assert.equal(storms(3, 7200, () => corrected(4000)).length, 3);
  }
});

/** A line, the rule that it breaks, and that rule in the prolog where the line is older than the check. */
const FAULTS = [
  [mlx5('CREATE_QP(0x500) timeout. Will cause a leak of a command resource'), 'system.host-errors/adapter'],
  ['nvme nvme3: Disabling device after reset failure: -19', 'system.host-errors/drive'],
  [amdgpu('device lost from bus!'), 'system.host-errors/amdgpu'],
  [corrected(2400), 'system.host-errors/memory-storm'],
  [RESET_REQUIRED, 'gpu.xid/reset-required', 'gpu.xid/earlier'],
];
const failed = (findings) =>
  findings.filter(({ effect }) => effect === 'fail').map(({ check, rule }) => `${check}/${rule}`);

for (const [line, rule, inProlog = rule] of FAULTS) {
  test(`${rule} fails a wave, the prolog, the monitor, parse and analyze`, async (context) => {
    const write = (node) => node.kernelLog.write(line);
    const checks = [{ check: 'burn.sustained', parameters: { duration: 30 } }, 'gpu.xid', 'system.host-errors'];
    const wave = await runSimulated(checks, {
      prepare: ({ nodes: [node] }) => node.clock.after(10_000, () => write(node)),
    });
    const prolog = await runSimulated(builtInPlan('prolog').checks, { prepare: ({ nodes }) => write(nodes[0]) });
    const { fleet, findings, pass } = await startWatchedFleet(context, { nodeCount: 1 });
    write(fleet.world.node('sim-001'));
    await pass(2);
    const path = join(temporaryFolder(), 'gpu01.log');
    writeFileSync(path, `[ 7100.250000] ${line}\n`);
    const analyzed = await analyzePaths([path]);
    assert.deepEqual([wave.findings, prolog.findings, findings(), analyzed.findings].map(failed), [
      [rule],
      [inProlog],
      [rule],
      [rule],
    ]);
    assert.equal(judgeFiles(await readLogs(readInputs([path]))).status, 'fault');
  });
}

test('the prolog passes once the device has recovered, the request is lifted or the node has rebooted', async () => {
  const lifted = (node) =>
    node.gpus[2].raiseXid(154, 'GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)');
  const cases = [
    [mlx5('Fatal error 1 detected'), (node) => node.kernelLog.write(mlx5('health recovery succeeded'))],
    [RESET_REQUIRED, lifted],
    [corrected(2400), (node) => node.reboot()],
  ];
  for (const [line, cure] of cases) {
    const prepare = ({ nodes: [node] }) => [node.kernelLog.write(line), cure(node)];
    assert.deepEqual(failed((await runSimulated(builtInPlan('prolog').checks, { prepare })).findings), [], line);
  }
});

test('analyze names the drive and the memory module', async () => {
  const path = join(temporaryFolder(), 'gpu01.log');
  writeFileSync(path, `${FAULTS[1][0]}\n${corrected(300)}\n`);
  const { findings } = await analyzePaths([path]);
  const subjects = findings.filter(({ effect }) => effect === 'fail').map(({ subject }) => subject);
  assert.deepEqual(subjects.sort(), ['gpu01/DIMM_B2', 'gpu01/nvme3']);
});
