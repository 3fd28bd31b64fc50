// The formats that no check runs, and that only people's own files bring.
import assert from 'node:assert/strict';
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { formatByName, formatNames } from '../../subsystems/formats.js';
import { analyzePaths } from '../support/analyze.js';
import { fixturePath, readFixture, temporaryFolder } from '../support/environment.js';

const textOf = (path) => readFixture(`tools/${path}`);
const read = (path, change = (text) => text) => formatByName(path.split('/')[0]).parse(change(textOf(path)));
const valuesOf = ({ measurements }, metric) =>
  measurements.filter((one) => one.metric === metric).map(({ value }) => value);
const ofGpu = ({ measurements }, gpu) =>
  Object.fromEntries(
    measurements.filter(({ labels }) => labels.gpu === gpu).map(({ metric, value }) => [metric, value]),
  );
const eventsOf = ({ events }) =>
  events.map(({ kind, code, labels: { host, gpu, port, pciAddress, severity } }) =>
    [kind, code, host, gpu ?? port ?? pciAddress, severity].filter(Boolean).join(' '),
  );

async function analyze(name, text) {
  const path = join(temporaryFolder(), name);
  writeFileSync(path, text);
  const { findings } = await analyzePaths([path]);
  return findings.map(({ subject, rule, effect }) => `${subject} ${rule} ${effect}`).sort();
}

const PASTED = formatNames.filter((name) =>
  /^(gpu-fryer|nvidia-smi-(table|text|csv|dmon)|ibstatus|ibv-|fabric-manager|nccl-log|dcgm-health|p2p|superbench|prometheus)/.test(
    name,
  ),
);

test("none of them claims another tool's healthy output", () => {
  for (const owner of formatNames) {
    for (const name of readdirSync(fixturePath(`tools/${owner}`)).filter((one) => one.startsWith('ok-'))) {
      const claims = PASTED.filter(
        (other) => other !== owner && formatByName(other).detect(textOf(`${owner}/${name}`)),
      );
      // NCCL also logs into the output of its tests, whose format comes first.
      assert.deepEqual(
        claims.filter((other) => `${owner} ${other}` !== 'nccl-tests nccl-log'),
        [],
        `${owner}/${name}`,
      );
    }
  }
  const lookalikes = [
    '# gpu         pid   type     sm    mem    command\n    0      41077     C     97     41    python3',
    '$ nvidia-smi --query-gpu=index,temperature.gpu --format=csv',
    '[2026-02-10 08:00:12.100] [info] [tid 1] Server started',
    'node,gpu,h2d_gbs\ngpu01,0,55.2',
  ];
  for (const text of lookalikes)
    assert.deepEqual(
      PASTED.filter((name) => formatByName(name).detect(text)),
      [],
      text,
    );
});

test('gpu-fryer: each precision is apart, text and JSON agree, and every run must end', () => {
  const both = read('gpu-fryer/ok-two-gpus.log', (text) => text + textOf('gpu-fryer/ok-fp8.jsonl'));
  const rates = both.measurements.filter(({ metric }) => metric === 'gpu_burn_flops');
  assert.deepEqual(
    rates.map(({ value, labels }) => `${labels.gpu} ${labels.precision} ${value / 1e9}`),
    ['0 BF16 725678', '1 BF16 720180', '0 FP8 1319000', '1 FP8 1319000'],
  );
  assert.deepEqual([both.status, both.knownGpus.map(({ index }) => index)], ['ok', [0, 1]]);
  assert.equal(read('gpu-fryer/ok-two-gpus.log', (text) => text.split('All GPUs')[0] + text).status, 'incomplete');
  assert.deepEqual(read('gpu-fryer/fault-stopped-but-called-healthy.log').problems, [
    'GPU 1 did no work in the last 11 seconds',
  ]);
});

test("nvidia-smi's table gives the same with its spaces lost, and names the GPU that it cannot read", async () => {
  const output = read('nvidia-smi-table/ok-two-gpus.txt');
  assert.deepEqual(ofGpu(output, '1'), {
    gpu_ecc_uncorrected_since_load: 0,
    gpu_temperature_celsius: 61,
    gpu_power_watts: 640,
    gpu_power_limit_watts: 700,
    gpu_memory_used_bytes: 70_312 * 2 ** 20,
    gpu_utilization_ratio: 1,
  });
  assert.deepEqual(output.knownGpus[1], { index: 1, pciAddress: '0000:2b:00.0', model: 'NVIDIA H200' });
  assert.deepEqual(
    read('nvidia-smi-table/ok-two-gpus.txt', (text) => text.replace(/ +/g, ' ')),
    output,
  );
  assert.equal(read('nvidia-smi-table/ok-two-gpus.txt', (text) => text.replace('612W', 'ERR!')).status, 'incomplete');
  assert.equal(read('nvidia-smi-table/ok-two-gpus.txt', (text) => text.split(' 61C')[0]).status, 'incomplete');
  assert.deepEqual(await analyze('gpu01.txt', textOf('nvidia-smi-table/fault-uncorrected-and-unreadable.txt')), [
    'gpu01/1 since-load fail',
    'gpu01/2 driver-hung fail',
  ]);
});

test("nvidia-smi's text tells its headings apart, with or without indentation", () => {
  const output = read('nvidia-smi-text/fault-remap-pending.txt');
  assert.deepEqual(ofGpu(output, '1'), {
    gpu_temperature_celsius: 58,
    gpu_memory_temperature_celsius: 63,
    gpu_temperature_margin_celsius: 29,
    gpu_power_watts: 655.25,
    gpu_power_limit_watts: 700,
    gpu_sm_clock_hertz: 1755e6,
    gpu_memory_clock_hertz: 3201e6,
    gpu_clock_event_reasons: 4,
    gpu_power_cap_seconds_total: 2.5,
    gpu_software_thermal_seconds_total: 0,
    gpu_utilization_ratio: 0.97,
    gpu_memory_utilization_ratio: 0.41,
    gpu_memory_used_bytes: 512 * 2 ** 20,
    gpu_memory_unowned_bytes: 0,
    gpu_processes: 0,
    gpu_ecc_corrected_total: 7,
    gpu_ecc_uncorrected_total: 2,
    gpu_ecc_uncorrected_since_load: 2,
    gpu_recovery_action: 4,
    nvlink_fabric_state: 0,
    gpu_sram_threshold_exceeded: 0,
    gpu_remapped_rows_corrected_total: 0,
    gpu_remapped_rows_uncorrected_total: 1,
    gpu_remap_pending: 1,
    gpu_remap_failed: 0,
    gpu_pcie_generation: 5,
    gpu_pcie_lanes: 16,
    gpu_pcie_replays_total: 3,
  });
  assert.equal(output.knownGpus[1].serial, '1650000000401');
  assert.deepEqual(
    read('nvidia-smi-text/fault-remap-pending.txt', (text) => text.replace(/^ +/gm, '')),
    output,
  );
});

test("an excerpt of nvidia-smi's text gives no GPU a wrong index, and no count a wrong meaning", () => {
  const { parse } = formatByName('nvidia-smi-text');
  const second = read('nvidia-smi-text/fault-remap-pending.txt', (text) => text.slice(text.indexOf('GPU 00000000:2B')));
  assert.deepEqual(
    [second.measurements[0].labels.gpu, second.measurements[0].labels.pciAddress],
    [undefined, '0000:2b:00.0'],
  );
  assert.deepEqual(ofGpu(read('nvidia-smi-text/fault-from-grep.txt'), '2'), { gpu_remap_failed: 1 });
  const volta = parse('Volatile\nSingle Bit\nTotal : 4\nDouble Bit\nTotal : 1\nAggregate\nSingle Bit\nTotal : 9\n');
  assert.deepEqual(ofGpu(volta, '0'), { gpu_ecc_corrected_total: 9, gpu_ecc_uncorrected_since_load: 1 });
  assert.equal(parse('GPU Current Temp : 40 C\nDRAM Uncorrectable : 3\n').status, 'incomplete');
});

test("nvidia-smi's query reads the same with and without units, and as a spreadsheet saves it", () => {
  const path = 'nvidia-smi-csv/ok-with-units.csv';
  const output = read(path);
  assert.deepEqual(ofGpu(output, '1'), {
    gpu_temperature_celsius: 58,
    gpu_power_watts: 655.25,
    gpu_sm_clock_hertz: 1755e6,
    gpu_clock_event_reasons: 4,
    gpu_utilization_ratio: 0.97,
    gpu_memory_used_bytes: 512 * 2 ** 20,
  });
  const changes = [
    (text) => text.replace(/ (W|%|MHz|MiB),/g, ','),
    (text) => text.replaceAll(', ', ';').replaceAll('655.25', '655,25'),
    (text) => text.replaceAll(', ', '","').replace(/^.+/gm, '"$&"'),
  ];
  for (const change of changes) assert.deepEqual(read(path, change), output);
  const faulty = read('nvidia-smi-csv/fault-without-units.csv');
  assert.deepEqual(
    [valuesOf(faulty, 'gpu_recovery_action'), valuesOf(faulty, 'nvlink_fabric_state'), eventsOf(faulty)],
    [[0, 1, 0], [0, 0, 2], ['gpu-lost 3']],
  );
});

test("nvidia-smi's dmon is read by its headings", () => {
  const output = read('nvidia-smi-dmon/ok-two-gpus.txt');
  assert.deepEqual(
    ['gpu_power_watts', 'gpu_memory_temperature_celsius', 'gpu_clock_event_reasons'].map((one) =>
      valuesOf(output, one),
    ),
    [
      [650, 651, 650, 651],
      [63, 63],
      [4, 4, 4, 4],
    ],
  );
  assert.deepEqual(ofGpu(read('nvidia-smi-dmon/ok-with-times.txt'), '0'), {
    gpu_power_watts: 43,
    gpu_temperature_celsius: 31,
    gpu_utilization_ratio: 0,
  });
});

test('ibstatus and ibv_devinfo give a rate only for a port that is up', () => {
  const ports = (path) => read(path).measurements.map(({ value, labels }) => `${labels.port} ${value}`);
  assert.deepEqual(ports('ibstatus/fault-no-subnet-manager.txt'), ['mlx5_0 1', 'mlx5_0 50000000000', 'mlx5_2 0']);
  assert.match(read('ibstatus/fault-no-subnet-manager.txt').problems[0], /mlx5_2 is INIT.*subnet manager/);
  assert.deepEqual(ports('ibv-devinfo/ok-verbose.txt'), ['mlx5_0 1', 'mlx5_0 50000000000']);
  assert.deepEqual(ports('ibv-devinfo/fault-second-port-down.txt'), ['mlx4_0 1', 'mlx4_0:2 0']);
  const grepped = read('ibv-devinfo/fault-second-port-down.txt', (text) =>
    text.match(/.*(hca_id|state).*\n/g).join(''),
  );
  assert.deepEqual([grepped.status, valuesOf(grepped, 'rdma_port_up')], ['fault', [1, 0]]);
});

test("Fabric Manager's SXids keep their severity, and an unknown error never passes", () => {
  assert.deepEqual(eventsOf(read('fabric-manager-log/fault-link.log')), ['sxid 20034 0000:08:00.0 fatal']);
  assert.deepEqual(eventsOf(read('fabric-manager-log/ok-started-twice.log')), ['sxid 22013 0000:08:00.0 nonfatal']);
  const statusAfter = (said) =>
    read('fabric-manager-log/ok-started-twice.log', (text) => `${text}[Feb 10 2026 09:00:00] [ERROR] [tid 9] ${said}`)
      .status;
  const errors = [
    'Fabric Manager detected GPU NVL Fatal error on :',
    'Fabric Manager detected GPU NVL Non Fatal error on :',
    'new words',
  ];
  assert.deepEqual(errors.map(statusAfter), ['fault', 'ok', 'incomplete']);
});

test("NCCL's warnings name the host and adapter in each version's words, and a flushed request blames nobody", () => {
  assert.deepEqual(eventsOf(read('nccl-log/fault-retries-and-port.log')), [
    'nccl-error gpu01 mlx5_3 fatal',
    'nccl-error gpu02 mlx5_3 fatal',
  ]);
  const warned = (said) => formatByName('nccl-log').parse(`gpu07:1:2 [0] net_ib.cc:9 NCCL WARN ${said}`);
  const faults = [
    'NET/IB : Got completion with error 12, opcode 0, len 0, vendor err 129',
    'NET/IB : Got completion from peer 192.0.2.7<4100> with error 12, opcode 0, len 0, vendor err 129',
    'NET/IB : Got async event : local catastrophic error',
    "Cuda failure 'uncorrectable ECC error encountered'",
  ];
  for (const said of faults) assert.deepEqual(eventsOf(warned(said)), ['nccl-error gpu07 fatal'], said);
  for (const said of [
    'NET/IB: Got completion from peer 192.0.2.7<4100> with status=5 opcode=0',
    "Cuda failure 'out of memory'",
  ])
    assert.deepEqual([warned(said).status, warned(said).events], ['incomplete', []], said);
});

test("dcgmi health's incidents name their GPUs, and a state that DCGM only warns of is the policy's to judge", async () => {
  assert.deepEqual(await analyze('gpu01.txt', textOf('dcgm-health/fault-memory-and-inforom.txt')), [
    'gpu01/1 incident fail',
    'gpu01/6 inforom fail',
  ]);
  assert.deepEqual(await analyze('gpu01.txt', textOf('dcgm-health/ok-warning.txt')), ['gpu01/2 incident advise']);
  assert.deepEqual(eventsOf(read('dcgm-health/fault-one-link.json')), ['dcgm-incident 4 fatal']);
});

test('p2pBandwidthLatencyTest: the row is the source, and only writes are compared', async () => {
  const { measurements, knownGpus } = read('p2p-bandwidth/ok-two-gpus.txt');
  assert.deepEqual(
    measurements.filter(({ labels }) => labels.source === '1').map(({ labels, value }) => [labels.operation, value]),
    [
      ['through the host', 37.9e9],
      [undefined, 374.8e9],
      ['writes, both ways', 741.6e9],
      ['writes', 3.31e-6],
    ],
  );
  assert.equal(knownGpus[1].pciAddress, '0000:2b:00.0');
  const gpus = [0, 1, 2, 3, 4, 5, 6, 7];
  const runOf = (model, rateOf) =>
    [
      ...gpus.map((gpu) => `Device: ${gpu}, ${model}, pciBusID: ${gpu + 1}, pciDeviceID: 0, pciDomainID:0`),
      'Unidirectional P2P=Enabled Bandwidth (P2P Writes) Matrix (GB/s)',
      `D\\D ${gpus.join(' ')}`,
      ...gpus.map((source) =>
        [source, ...gpus.map((target) => rateOf(source, target) + (source + target) / 10)].join(' '),
      ),
      'NOTE: The CUDA Samples are not meant for performance measurements.\n',
    ].join('\n');
  const oneSlowPair = runOf('NVIDIA H200', (source, target) => (source === 2 && target === 5 ? 290 : 372));
  assert.deepEqual(
    (await analyze('gpu01.txt', oneSlowPair)).map((one) => one.split(' ')[0]),
    ['gpu01/2/5'],
  );
  assert.deepEqual(
    await analyze(
      'gpu01.txt',
      runOf('NVIDIA H100 PCIe', (source, target) => (source >> 1 === target >> 1 ? 260 : 24)),
    ),
    [],
  );
});

test("SuperBench's keys give the node, the GPU and the size", async () => {
  const { measurements } = read('superbench/ok-two-nodes.jsonl');
  const ofSecond = measurements.filter(({ labels }) => labels.host === 'gpu02');
  assert.deepEqual(
    ofSecond.map(({ metric, value, labels: { gpu, port, source, bytes } }) => [
      metric,
      value,
      gpu ?? port ?? source ?? bytes,
    ]),
    [
      ['pcie_host_to_device_bytes_per_second', 55.2e9, '0'],
      ['pcie_host_to_device_bytes_per_second', 55.4e9, '1'],
      ['gpu_burn_flops', 612.0005e12, '1'],
      ['nccl_bus_bytes_per_second', 471.3e9, '8589934592'],
      ['rdma_bandwidth_bytes_per_second', 46.1e9, 'adapter 2'],
      ['gpu_peer_write_bytes_per_second', 392.5e9, '0'],
      ['gpu_burn_faulty', 0, '1'],
      ['gpu_ecc_uncorrected_since_load', 0, '1'],
    ],
  );
  const lineOf = (_, at) =>
    `${JSON.stringify({ 'mem-bw/h2d_bw:0': 55 + at / 50, 'mem-bw/h2d_bw:1': at === 6 ? 27 : 55.1, node: `gpu0${at}` })}\n`;
  const findings = await analyze('results-summary.jsonl', Array.from({ length: 9 }, lineOf).join(''));
  assert.deepEqual(
    findings.map((one) => one.split(' ')[0]),
    ['gpu06/1'],
  );
});

test("Prometheus's series are joined by time, and a partial or nameless answer is incomplete", () => {
  assert.deepEqual(valuesOf(read('prometheus/fault-range.json'), 'gpu_ecc_uncorrected_total'), [4, 5, 5]);
  assert.deepEqual(eventsOf(read('prometheus/fault-range.json')), ['xid 79 gpu01 1', 'gpu-lost gpu01 1']);
  const instant = (change) => read('prometheus/ok-instant.json', change);
  assert.equal(instant((text) => text.replaceAll('Hostname', 'other')).measurements[0].labels.host, '192.0.2.1');
  assert.equal(
    instant((text) => text.replace('"data"', '"warnings":["a store timed out"],"data"')).status,
    'incomplete',
  );
  assert.equal(instant((text) => text.replace('__name__', 'other')).status, 'incomplete');
});
