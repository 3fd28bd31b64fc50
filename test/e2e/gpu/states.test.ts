import assert from 'node:assert/strict';
import { test } from 'node:test';
import { builtInPlan } from '../../../subsystems/plans.js';
import { assertOutcome, onFirstNode } from '../../subsystems/gpu/outcomes.js';
import { readFixture } from '../../support/environment.js';
import { judgeOutput } from '../../support/judge-output.js';
import { runSimulated } from '../../support/run-check.js';
import { startWatchedFleet } from '../../support/watched-fleet.js';

const prolog = (change, options) => runSimulated(builtInPlan('prolog').checks, { ...onFirstNode(change), ...options });
const named = (findings) => [...new Set(findings.map(({ check, rule, effect }) => `${check}/${rule} ${effect}`))];
const reads = (values) => (node) => Object.assign(node.gpus[3].overrides, values);
const allRead = (values) => (node) => node.gpus.map((gpu) => Object.assign(gpu.overrides, values));
const unknownModel = (name) => (node) => node.gpus.map((gpu) => Object.assign(gpu.info, { name, pciDeviceId: 'FFFF' }));
const both =
  (...changes) =>
  (node) =>
    changes.map((change) => change(node));
const asksFor = (action) => (node) =>
  node.gpus[3].raiseXid(154, `GPU recovery action changed from 0x4 (Drain and Reset) to ${action}`);

/** What an idle node shows, its finding in the prolog, and its live finding where that has another rule. */
const STATES = [
  [reads({ gpu_recovery_action: 2 }), 'gpu.xid/recovery fail'],
  [reads({ gpu_repair_pending: 1 }), 'gpu.ecc/repair-pending fail'],
  [reads({ gpu_memory_unrepairable: 1 }), 'gpu.ecc/unrepairable fail'],
  [reads({ gpu_ecc_uncorrected_since_load: 2 }), 'gpu.ecc/since-load fail'],
  [reads({ nvlink_fabric_state: 3 }), 'gpu.enumeration/fabric fail'],
  [allRead({ nvlink_fabric_state: 2 }), 'gpu.enumeration/fabric fail'],
  [(node) => Object.assign(node.gpus[3].info, { inforomValid: false }), 'gpu.enumeration/inforom fail'],
  [reads({ gpu_clock_event_reasons: 0x88 }), 'gpu.enumeration/slowdown fail', 'burn.thermal-soak/power-brake fail'],
  [
    both(reads({ gpu_pcie_lanes: 8 }), (node) => Object.assign(node.gpus[3].info, { maxPcieLanes: 8 })),
    'gpu.xid/lanes fail',
    'gpu.pcie/lanes fail',
  ],
  [allRead({ nvlink_active_links: 9 }), 'nvlink.topology/links fail'],
  [both(unknownModel('NVIDIA H20'), allRead({ nvlink_active_links: 9 })), 'nvlink.topology/links fail'],
  [asksFor('0x1 (GPU Reset Required)'), 'gpu.xid/earlier fail', 'gpu.xid/xid fail'],
  [
    reads({ gpu_clock_event_reasons: 0x20 }),
    'gpu.enumeration/heat advise',
    'burn.thermal-soak/software-thermal advise',
  ],
  [reads({ gpu_clock_event_reasons: 0x2 }), 'gpu.enumeration/clocks advise'],
  [reads({ gpu_memory_used_bytes: 40e9 }), 'gpu.enumeration/held-memory advise'],
  [reads({ gpu_ecc_corrected_total: 5e6 }), 'gpu.ecc/lifetime-corrected advise'],
  [reads({ gpu_ecc_uncorrected_total: 500 }), 'gpu.ecc/lifetime-uncorrected advise'],
  [reads({ nvlink_effective_errors_per_bit: 2e-12 }), 'nvlink.topology/effective-ber fail'],
  [reads({ nvlink_symbol_errors_per_bit: 3e-18 }), 'nvlink.topology/symbol-ber advise'],
];

for (const [place, [change, wanted, live = wanted]] of STATES.entries()) {
  test(`state ${place + 1}, ${wanted}: the prolog finds it, and so does the monitor where it is older than the agent`, async (context) => {
    assert.deepEqual(named((await prolog(change)).findings), [wanted]);
    const { fleet, findings, pass } = await startWatchedFleet(context, { nodeCount: 1, prepare: change });
    assert.equal(fleet.world.nodes[0].gpus[3].loads.size, 0);
    await pass(11);
    assert.deepEqual(named(findings()), [live]);
  });
}

test('what a healthy node may show passes the prolog without advice', async () => {
  const healthy = [
    both(unknownModel('NVIDIA A10G'), reads({ gpu_pcie_lanes: 8 })),
    both(asksFor('0x1 (GPU Reset Required)'), asksFor('0x0 (None)')),
    allRead({ nvlink_fabric_state: undefined }),
    allRead({ nvlink_effective_errors_per_bit: 1e-12, nvlink_symbol_errors_per_bit: 0 }),
    (node) => node.gpus[3].raiseXid(108, 'channel 0x8'),
    both(reads({ gpu_memory_used_bytes: 40e9 }), (node) =>
      Object.assign(node.inventoryOverrides, { environment: 'container' }),
    ),
  ];
  for (const change of healthy) assert.deepEqual((await prolog(change)).findings, []);
});

test('the prolog waits for a fabric that is being joined, and gives no verdict on one just after a boot', async () => {
  const joining = allRead({ nvlink_fabric_state: 2 });
  const joins = (node) => node.clock.after(15_000, () => allRead({ nvlink_fabric_state: 0 })(node));
  assertOutcome(await prolog(both(joining, joins)), 'pass');
  const reboot = (node) => node.reboot();
  const early = await prolog(both(reboot, joining, allRead({ nvlink_active_links: 0 })));
  assertOutcome(early, 'incomplete', ['gpu.enumeration/completed', 'nvlink.topology/completed'], /booted .* ago/);
  const leftOut = await prolog(both(reboot, reads({ nvlink_fabric_state: 2 })));
  assertOutcome(leftOut, 'fail', ['gpu.enumeration/fabric'], /GPU 3 .*registration in progress/);
});

test('a state that a GPU should give, and does not, is missing evidence', async () => {
  for (const [check, metric] of [
    ['gpu.xid', 'gpu_recovery_action'],
    ['gpu.enumeration', 'nvlink_fabric_state'],
    ['gpu.ecc', 'gpu_ecc_uncorrected_since_load'],
  ])
    assertOutcome(await runSimulated(check, onFirstNode(reads({ [metric]: undefined }))), 'incomplete', [
      `${check}/completed`,
    ]);
});

test('a link that narrows after gpu.pcie fails the wave', async () => {
  const narrows = (node) => node.clock.after(120_000, () => reads({ gpu_pcie_lanes: 8 })(node));
  const plan = ['gpu.pcie', { check: 'burn.sustained', parameters: { duration: 300 } }, 'gpu.xid'];
  assertOutcome(await runSimulated(plan, onFirstNode(narrows)), 'fail', ['gpu.xid/lanes']);
});

test('a reboot ends the finding of a state that it cures, and the fabric has time to come up', async (context) => {
  const sick = both(reads({ gpu_recovery_action: 1 }), allRead({ nvlink_fabric_state: 2 }));
  const { findings, pass, restart } = await startWatchedFleet(context, { nodeCount: 1, prepare: sick });
  await pass(6);
  assert.deepEqual(named(findings()).sort(), ['gpu.enumeration/fabric fail', 'gpu.xid/recovery fail']);
  await restart(
    'sim-001',
    both((node) => node.reboot(), reads({ gpu_recovery_action: 0 })),
  );
  assert.deepEqual(findings(), []);
  await pass(6);
  assert.deepEqual(named(findings()), ['gpu.enumeration/fabric fail']);
});

test('a pass does not accept a state that began after its check had looked', async (context) => {
  const { fleet, findings, pass, recheck, until } = await startWatchedFleet(context, { nodeCount: 1 });
  const [node] = fleet.world.nodes;
  const rechecked = recheck('sim-001');
  await until('load', () => node.gpus[3].loads.size > 0);
  reads({ nvlink_fabric_state: 6 })(node);
  await rechecked;
  await pass(8);
  assert.deepEqual(named(findings()), ['gpu.enumeration/fabric fail']);
});

test('a GPU that the driver cannot open when the agent starts is a live finding', async (context) => {
  const prepare = ({ nvml }) => {
    const describe = nvml.describe.bind(nvml);
    nvml.describe = async () => ({ ...(await describe()), fault: 'GPU 8 cannot be reached: GPU requires reset' });
  };
  const { findings } = await startWatchedFleet(context, { nodeCount: 1, prepare });
  assert.deepEqual(named(findings()), ['gpu.xid/start-failed fail']);
});

test('an NVLink Xid that only NVML announced fails unless the driver asks for no recovery', async () => {
  const plan = [
    { check: 'burn.sustained', parameters: { duration: 60 } },
    { check: 'gpu.xid', parameters: { unseen: 'listed' } },
  ];
  for (const [action, effect] of [
    [0, 'advise'],
    [undefined, 'fail'],
  ]) {
    const announces = (node) => {
      node.kernelLog.closed = true;
      node.clock.after(30_000, () => node.gpus[3].raiseXid(145, 'RLW_REMAP'));
    };
    const { findings } = await runSimulated(plan, onFirstNode(both(announces, reads({ gpu_recovery_action: action }))));
    assert.deepEqual(named(findings), [`gpu.xid/xid ${effect}`]);
  }
});

test('NVLink CRC errors fail only at 100 a second, in a wave and live', async (context) => {
  const counting = (count) => (node) => {
    const startMs = node.clock.monotonicMs();
    const get = () => Math.floor(count((node.clock.monotonicMs() - startMs) / 1000));
    Object.defineProperty(node.gpus[3].overrides, 'nvlink_crc_errors_total', { enumerable: true, get });
  };
  const plan = [{ check: 'burn.sustained', parameters: { duration: 120 } }, 'nvlink.topology'];
  const [few, storm] = [counting((seconds) => (seconds > 30 ? 18 : 0)), counting((seconds) => 150 * seconds)];
  assertOutcome(await runSimulated(plan, onFirstNode(few)), 'pass');
  assertOutcome(await runSimulated(plan, onFirstNode(storm)), 'fail', ['nvlink.topology/crc-rate']);
  const { findings, pass } = await startWatchedFleet(context, { nodeCount: 1, prepare: storm });
  await pass(2);
  assert.ok(named(findings()).includes('nvlink.topology/crc-rate fail'));
});

test('C2C errors far above those of the other GPUs fail, and a few do not', async () => {
  const counting = (perSecond) => (node) => {
    allRead({ c2c_errors_total: 7 })(node);
    const startMs = node.clock.monotonicMs();
    const get = () => Math.floor((perSecond * (node.clock.monotonicMs() - startMs)) / 1000);
    Object.defineProperty(node.gpus[3].overrides, 'c2c_errors_total', { enumerable: true, get });
  };
  assertOutcome(await runSimulated('gpu.pcie', onFirstNode(counting(0.1))), 'pass');
  assertOutcome(await runSimulated('gpu.pcie', onFirstNode(counting(50))), 'fail', ['gpu.pcie/c2c']);
});

test("parse holds Blackwell's links to their bit error rate, and not to what error correction mended", () => {
  const listing = (rate) => {
    const counters = [
      'Symbol Errors: 0',
      'FEC Errors - 0: 41000000000',
      'Raw Errors Lane 0: 90',
      'Symbol BER: 15e-255',
    ];
    const lines = (link) => [...counters, `Effective BER: ${link === 4 ? rate : '15e-255'}`];
    const links = Array.from({ length: 18 }, (_, link) => lines(link).map((line) => `\t Link ${link}: ${line}`));
    return judgeOutput(['GPU 0: NVIDIA B300 SXM6 PC (UUID: GPU-1)', ...links.flat()].join('\n'));
  };
  assert.deepEqual([listing('1e-15').status, listing('1e-15').problems], ['ok', []]);
  assert.equal(listing('3e-9').status, 'fault');
  assert.match(listing('3e-9').problems[0], /bit error rate of the worst NVLink.* 3e-9/);
});

test('in a burn, software thermal slowdown fails near the limit or past 10 s, and one sample of hw_slowdown does not', async () => {
  const plan = [{ check: 'burn.sustained', parameters: { duration: 300 } }, 'burn.thermal-soak'];
  const during = (values, after = {}) =>
    onFirstNode((node) => {
      allRead({ gpu_temperature_celsius: 60 })(node);
      node.clock.after(105_000, () => reads(values)(node));
      node.clock.after(115_000, () => reads({ gpu_temperature_celsius: 60, ...after })(node));
    });
  const slowed = (seconds) => ({ gpu_software_thermal_seconds_total: seconds });
  const brief = await runSimulated(plan, during(slowed(0.01)));
  assert.deepEqual(named(brief.findings), ['burn.thermal-soak/brief-software-thermal advise']);
  for (const values of [
    slowed(11),
    { ...slowed(0.01), gpu_temperature_celsius: 86 },
    { ...slowed(0.01), gpu_memory_temperature_celsius: 94 },
  ])
    assertOutcome(await runSimulated(plan, during(values)), 'fail', ['burn.thermal-soak/software-thermal']);
  const flag = { gpu_clock_event_reasons: 0x8 };
  assertOutcome(await runSimulated(plan, during(flag, { gpu_clock_event_reasons: 0x4 })), 'pass');
  assertOutcome(await runSimulated(plan, during(flag)), 'fail', ['burn.thermal-soak/hardware-slowdown']);
});

test('a B300 board needs Fabric Manager and the subnet manager, though no switch is on the bus', async () => {
  const b300 = unknownModel('NVIDIA B300 SXM6 AC');
  assertOutcome(await runSimulated('system.driver', onFirstNode(b300)), 'fail', ['system.driver/subnet-manager']);
  const runs = (node) => node.files.setNow('/proc/2816/stat', '2816 (nvlsm) S 1');
  assertOutcome(await runSimulated('system.driver', onFirstNode(both(b300, runs))), 'pass');
});

test("parse judges the states in nvidia-smi's document by the same rules", () => {
  const healthy = readFixture('tools/nvidia-smi-xml/ok-two-h200.xml');
  const withElement = (xml) => {
    const [, name] = /^<(\w+)/.exec(xml);
    const bare = healthy.replace(new RegExp(`<${name}>.*?</${name}>`, 's'), '');
    return judgeOutput(bare.replace('</gpu>', `${xml}</gpu>`));
  };
  const joined = '<state>Completed</state><status>Success</status>';
  const cases = [
    ['<gpu_recovery_action>Reboot</gpu_recovery_action>', /asks for: reboot the node/],
    ['<gpu_recovery_action>Drain and Reset</gpu_recovery_action>', /drain and reset/],
    ['<fan_speed>GPU requires reset</fan_speed>', /reset the GPU/],
    ['<fabric><state>In Progress</state></fabric>', /registration in progress/],
    [`<fabric>${joined}<health><bandwidth>Degraded</bandwidth></health></fabric>`, /bandwidth degraded/],
    ['<ecc_errors><tpc_repair_pending>Yes</tpc_repair_pending></ecc_errors>', /compute unit pending/],
    ['<ecc_errors><unrepairable_memory>Yes</unrepairable_memory></ecc_errors>', /cannot be repaired/],
  ];
  for (const [xml, message] of cases) {
    const { status, problems } = withElement(xml);
    assert.equal(status, 'fault', xml);
    assert.match(problems[0], message);
  }
  assert.equal(withElement(`<fabric>${joined}</fabric>`).status, 'ok');
  assert.equal(judgeOutput(`${healthy}WARNING: infoROM is corrupted at gpu 0000:2B:00.0\n`).status, 'fault');
});
