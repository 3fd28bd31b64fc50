import assert from 'node:assert/strict';
import { test } from 'node:test';
import { unique } from '../../../shared/collections.js';
import { resolvePolicy } from '../../../shared/policy/policy.js';
import { telemetryRulesOf } from '../../../shared/rules/telemetry/layout.js';
import { addPortCounter } from '../../../subsystems/fabric/simulation/fabric-model.js';
import { logBmcEvent } from '../../../subsystems/host/simulation/ipmitool.js';
import { redfishSettings } from '../../../subsystems/host/simulation/redfish.js';
import { startWatchedFleet } from '../../support/watched-fleet.js';

const nameOfRule = ({ check, rule }) => `${check}/${rule}`;

// Each happens to GPU 2 or rail 2 of a node under load.
const reads = (metric, value) => (node) => Object.assign(node.gpu(2).overrides, { [metric]: value });
const counts = (counter, increase) => (node) => addPortCounter(node, 2, counter, increase);
const suffers = (fault) => (node) => node.world.addFault(`${fault}@${node.name}/2`);
const logs = (line) => (node) => node.kernelLog.write(line);
const briefly = (seconds, begin, end) => (node) => {
  begin(node);
  node.clock.after(seconds * 1000, () => end(node));
};
const reasons = (bits, seconds) =>
  briefly(seconds, reads('gpu_clock_event_reasons', bits), reads('gpu_clock_event_reasons', 0x4));
const dips = (metric, low, usual, seconds) => briefly(seconds, reads(metric, low), reads(metric, usual));
const passes = (fault, seconds) =>
  briefly(seconds, suffers(fault), (node) => node.world.removeFault(`${fault}@${node.name}/2`));
const warms = (celsius) => (node) =>
  node.gpus.map((gpu, index) =>
    Object.assign(gpu.overrides, { gpu_temperature_celsius: 55 + (index === 2 ? celsius : 0) }),
  );
const rises = (metric, harmless, faulty) => [reads(metric, harmless), reads(metric, faulty)];

/** The finding, then what comes near it and must raise nothing, then what must raise it. */
const TELEMETRY = [
  ['gpu.ecc/uncorrected fail', ...rises('gpu_ecc_uncorrected_total', 0, 1)],
  ['gpu.ecc/corrected advise', ...rises('gpu_ecc_corrected_total', 49, 500)],
  ['gpu.ecc/remapped advise', ...rises('gpu_remapped_rows_corrected_total', 0, 1)],
  ['gpu.ecc/remapped advise', ...rises('gpu_remapped_rows_uncorrected_total', 0, 1)],
  ['gpu.ecc/remap-failed fail', ...rises('gpu_remap_failed', undefined, 1)],
  ['gpu.ecc/remap-pending fail', ...rises('gpu_remap_pending', undefined, 1)],
  ['gpu.ecc/repair-pending fail', ...rises('gpu_repair_pending', 0, 1)],
  ['gpu.ecc/unrepairable fail', ...rises('gpu_memory_unrepairable', 0, 1)],
  ['gpu.ecc/since-load fail', ...rises('gpu_ecc_uncorrected_since_load', 0, 1)],
  ['gpu.xid/recovery fail', dips('gpu_recovery_action', 3, 0, 20), reads('gpu_recovery_action', 1)],
  ['gpu.enumeration/fabric fail', dips('nvlink_fabric_state', 2, 0, 240), reads('nvlink_fabric_state', 2)],
  ['gpu.enumeration/clocks advise', reasons(0x2, 120), reads('gpu_clock_event_reasons', 0x2)],
  ['nvlink.topology/crc advise', ...rises('nvlink_crc_errors_total', 49, 500)],
  ['gpu.ecc/sram fail', ...rises('gpu_sram_threshold_exceeded', undefined, 1)],
  ['burn.thermal-soak/software-thermal advise', ...rises('gpu_software_thermal_seconds_total', 59, 60)],
  ['burn.thermal-soak/hardware-thermal fail', ...rises('gpu_hardware_thermal_seconds_total', 9, 10)],
  ['burn.thermal-soak/power-brake fail', ...rises('gpu_power_brake_seconds_total', 9, 10)],
  ['burn.thermal-soak/software-thermal advise', reasons(0x20, 40), reasons(0x20, 40)],
  ['burn.thermal-soak/hardware-thermal fail', reasons(0x4, 120), reasons(0x48, 120)],
  ['burn.thermal-soak/power-brake fail', reasons(0x4, 120), reasons(0x88, 120)],
  ['burn.thermal-soak/hardware-slowdown fail', reasons(0x8, 40), reasons(0x8, 40)],
  ['burn.thermal-soak/clock advise', passes('low-clock', 120), suffers('low-clock')],
  [
    'burn.thermal-soak/memory-clock advise',
    dips('gpu_memory_clock_hertz', 1.6e9, 3.2e9, 120),
    reads('gpu_memory_clock_hertz', 1.6e9),
  ],
  ['burn.thermal-soak/temperature advise', warms(8), warms(23)],
  ['burn.thermal-soak/memory-temperature advise', ...rises('gpu_memory_temperature_celsius', 90, 95)],
  ['gpu.pcie/lanes fail', dips('gpu_pcie_lanes', 8, 16, 20), reads('gpu_pcie_lanes', 8)],
  ['gpu.pcie/generation fail', dips('gpu_pcie_generation', 4, 5, 20), reads('gpu_pcie_generation', 4)],
  ['gpu.pcie/replays advise', ...rises('gpu_pcie_replays_total', 49, 500)],
  ['gpu.pcie/c2c advise', ...rises('c2c_errors_total', 49, 500)],
  ['nvlink.topology/effective-ber fail', ...rises('nvlink_effective_errors_per_bit', 1e-12, 2e-12)],
  ['nvlink.topology/symbol-ber advise', ...rises('nvlink_symbol_errors_per_bit', 0, 3e-18)],
  ['nvlink.topology/links fail', passes('nvlink-down', 120), suffers('nvlink-down')],
  ['nvlink.topology/errors advise', ...rises('nvlink_errors_total', 49, 500)],
  ['fabric.ports/rate fail', passes('port-half-rate', 120), suffers('port-half-rate')],
  ['fabric.ports/up fail', passes('port-down', 120), suffers('port-down')],
  ['fabric.ports/flaps advise', counts('port_xmit_wait', 1e6), counts('link_downed', 1)],
  ['fabric.ports/errors advise', counts('symbol_error', 49), counts('symbol_error', 500)],
  ['fabric.ports/errors advise', counts('port_xmit_discards', 500), counts('port_rcv_errors', 500)],
];

const raises = (code) => (node) => node.gpu(2).raiseXid(code, 'An error');
const asksFor = (action) => (node) =>
  node.gpu(2).raiseXid(154, `GPU recovery action changed from 0x1 (GPU Reset Required) to ${action}`);
const switchSays = (rest) => logs(`nvidia-nvswitch0: SXid (PCI:0000:05:00.0): ${rest}`);
const busSays = (severity) => logs(`pcieport 0000:00:01.1: AER: ${severity} error received: 0000:00:01.1`);
const bmcSays = (sensor, text) => (node) => logBmcEvent(node, sensor, text);
const nothing = () => undefined;

const EVENTS = [
  ['gpu.xid/xid fail', raises(31), raises(74)],
  ['gpu.xid/xid advise', raises(45), raises(63)],
  ['gpu.xid/gpu-lost fail', nothing, (node) => Object.assign(node.gpu(2), { lost: true })],
  ['gpu.xid/xid fail', asksFor('0x0 (None)'), asksFor('0x2 (Node Reboot Required)')],
  ['gpu.xid/start-failed fail', raises(108), logs('NVRM: GPU 0000:53:00.0: RmInitAdapter failed! (0x62:0x40:1860)')],
  ['gpu.xid/sxid fail', switchSays('19057, Non-fatal, Link 32 ECC'), switchSays('19057, Fatal, Link 32 ECC')],
  ['gpu.xid/driver-hung fail', nothing, (node) => Object.assign(node.nvml, { driver: 'hung' })],
  ['gpu.xid/sxid fail', switchSays('11012, Non-fatal, Link 4 ECC'), switchSays('20034, Fatal, Link 4 LTSSM Fault Up')],
  ['gpu.xid/pcie-error fail', logs('pcieport 0000:00:01.1: AER: enabled with IRQ 27'), busSays('Uncorrected (Fatal)')],
  ['gpu.xid/pcie-error advise', nothing, busSays('Corrected')],
  [
    'system.host-errors/machine-check fail',
    logs('EDAC MC: Ver: 3.0.0'),
    logs('EDAC MC0: 1 UE memory read error on DIMM#0'),
  ],
  [
    'system.host-errors/bmc-log advise',
    bmcSays('Event Logging Disabled SEL', 'Log almost full'),
    bmcSays('Event Logging Disabled SEL', 'Log full'),
  ],
  ['system.host-errors/machine-check advise', nothing, logs('EDAC MC0: 1 CE memory read error on DIMM#0')],
  [
    'gpu.xid/reset-required fail',
    logs(
      'NVRM: nvAssertOkFailedNoLog: Assertion failed: Out of memory [NV_ERR_NO_MEMORY] (0x00000051) returned from x',
    ),
    logs(
      'NVRM: nvCheckOkFailedNoLog: Check failed: Reset required [NV_ERR_RESET_REQUIRED] (0x00000062) returned from x',
    ),
  ],
  [
    'system.host-errors/adapter fail',
    logs('mlx5_core 0000:19:00.0: mlx5_pcie_event:299:(pid 9): Detected insufficient power on the PCIe slot (27W).'),
    logs("mlx5_core 0000:19:00.0: poll_health:824:(pid 0): device's health compromised - reached miss count"),
  ],
  [
    'system.host-errors/drive fail',
    logs('nvme nvme9: Removing ctrl: NQN "nqn.2026-01.example:scratch"'),
    logs('nvme nvme1: Disabling device after reset failure: -19'),
  ],
  [
    'system.host-errors/amdgpu fail',
    logs('amdgpu 0000:e5:00.0: amdgpu: 0 uncorrectable hardware errors detected in umc block'),
    logs('amdgpu 0000:e5:00.0: amdgpu: 2 uncorrectable hardware errors detected in umc block'),
  ],
  [
    'burn.thermal-soak/power-fault fail',
    bmcSays('Power Supply PSU2 Status', 'Presence detected'),
    bmcSays('Power Supply PSU2 Status', 'Failure detected'),
  ],
];

for (const [place, [wanted, harmless, faulty]] of [...TELEMETRY, ...EVENTS].entries()) {
  test(`case ${place + 1}, ${wanted}: raised by its fault, and not by what comes near it`, async (context) => {
    const watched = await startWatchedFleet(context, { nodeCount: 1, hasBmc: /power-fault|bmc-log/.test(wanted) });
    const after = async (happening) => {
      happening(watched.fleet.world.node('sim-001'));
      await watched.pass(10);
      return [watched.findings().map((one) => `${nameOfRule(one)} ${one.effect}`), watched.health('sim-001').health];
    };
    watched.runJob('sim-001');
    await watched.pass(2);
    assert.deepEqual(await after(harmless), [[], 'healthy']);
    assert.deepEqual(await after(faulty), [[wanted], wanted.endsWith('fail') ? 'quarantined' : 'degraded']);
    if (TELEMETRY.some(([name]) => name === wanted)) assert.match(watched.findings()[0].subject.slot, /^(mlx5_)?2$/);
  });
}

test('every rule has a case', () => {
  const { checks } = resolvePolicy();
  const namesIn = (cases) => unique(cases.map(([wanted]) => wanted.split(' ')[0])).sort();
  // These have tests of their own.
  const others = [
    'burn.thermal-soak/peak-temperature',
    'gpu.enumeration/missing',
    'gpu.enumeration/inforom',
    'gpu.enumeration/held-memory',
    'gpu.ecc/lifetime-corrected',
    'gpu.ecc/lifetime-uncorrected',
    'nvlink.topology/crc-rate',
    'burn.thermal-soak/leak-detector',
    'burn.thermal-soak/redfish',
  ];
  const names = telemetryRulesOf(resolvePolicy())
    // No agent samples link quality. Its rules are there for logs.
    .filter(({ check }) => check !== 'site.command' && check !== 'fabric.link-quality')
    .map(({ check, name }) => `${check}/${name}`);
  assert.deepEqual([...namesIn(TELEMETRY), ...others].sort(), names.sort());
  const eventRules = Object.entries(checks).flatMap(([check, rules]) =>
    Object.entries(rules).flatMap(([rule, { type }]) => (type === 'event' ? nameOfRule({ check, rule }) : [])),
  );
  const ofLogs = ['gpu.dcgm/incident', 'fabric.collectives/logged'];
  // An SXid is one finding, under the first of its two rules.
  // A storm comes with advice on its single errors. It and a leak have tests of their own.
  assert.deepEqual(
    [
      ...namesIn(EVENTS),
      'nvlink.switch/sxid',
      ...ofLogs,
      'system.host-errors/memory-storm',
      'system.host-errors/leak',
    ].sort(),
    eventRules.sort(),
  );
});

for (const [rule, change] of [
  ['leak-detector', (answer) => ({ ...answer, body: answer.body.replace('"OK"', '"Unavailable"') })],
  ['redfish', () => ({ status: 503, body: '' })],
])
  test(`burn.thermal-soak/${rule} advises once leaks have gone unwatched for five minutes`, async (context) => {
    let isBroken = false;
    const prepare = ({ world }) => {
      const hostOf = world.hostOf.bind(world);
      world.hostOf = (name) => {
        const host = hostOf(name);
        const http = async (request) => (isBroken ? change : (same) => same)(await host.network.http(request));
        return { ...host, network: { ...host.network, http } };
      };
    };
    const agentSettings = { bmc: { redfish: redfishSettings } };
    const watched = await startWatchedFleet(context, { nodeCount: 1, agentSettings, prepare });
    const after = (minutes) =>
      watched.pass(minutes).then(() => watched.findings().map((one) => `${nameOfRule(one)} ${one.effect}`));
    isBroken = true;
    assert.deepEqual(await after(3), []);
    assert.deepEqual(await after(10), [`burn.thermal-soak/${rule} advise`]);
  });

test('idle links, old counts and a counter that resets raise nothing', async (context) => {
  const { findings, gpu, health, pass, restart, runJob } = await startWatchedFleet(context, { nodeCount: 1 });
  await restart('sim-001', (node) => {
    Object.assign(node.swapGpu(2).overrides, {
      gpu_ecc_uncorrected_total: 3,
      gpu_remapped_rows_corrected_total: 7,
      gpu_power_brake_seconds_total: 900,
      gpu_pcie_replays_total: 5000,
    });
  });
  const endJob = runJob('sim-001');
  await pass(3);
  endJob();
  Object.assign(gpu('sim-001', 2).overrides, { gpu_power_brake_seconds_total: 0, gpu_pcie_replays_total: 0 });
  await pass(10);
  assert.equal(gpu('sim-001', 2).pcieGeneration, 1);
  assert.deepEqual([findings().map(({ rule }) => rule), health('sim-001').health], [['swapped'], 'degraded']);
});

test("a site changes a rule's effect, or turns it off", async (context) => {
  const rules = { 'burn.thermal-soak/power-brake': 'advise', 'gpu.ecc/sram': 'ignore', 'gpu.pcie/replays': 'fail' };
  const { findings, gpu, pass } = await startWatchedFleet(context, { nodeCount: 1, monitor: { rules } });
  gpu('sim-001', 0).overrides.gpu_power_brake_seconds_total = 100;
  gpu('sim-001', 1).overrides.gpu_sram_threshold_exceeded = 1;
  gpu('sim-001', 2).overrides.gpu_pcie_replays_total = 500;
  await pass(3);
  assert.deepEqual(
    findings().map(({ rule, effect }) => `${rule} ${effect}`),
    ['replays fail', 'power-brake advise'],
  );
});
