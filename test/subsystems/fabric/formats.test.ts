import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ibnetdiscoverFormat } from '../../../subsystems/fabric/tools/ibnetdiscover.js';
import { slurmTopologyFormat } from '../../../subsystems/fabric/tools/slurm-topology.js';
import { ncclTestsFormat } from '../../../subsystems/gpu/tools/nccl-tests.js';
import { readFixture } from '../../support/environment.js';
import { judgeOutput } from '../../support/judge-output.js';

const fixture = (name) => readFixture(`tools/${name}`);
const valuesOf = (text, metric, format = undefined) =>
  judgeOutput(text, format)
    .measurements.filter((reading) => reading.metric === metric)
    .map(({ value }) => value);

test('values come out in base units', () => {
  const cases: [string, string, number[]][] = [
    ['nccl-tests/ok-all-reduce.log', 'nccl_bus_bytes_per_second', [48e9, 48.1e9, 48.2e9, 48.3e9, 48.4e9, 48.5e9]],
    ['nccl-tests/ok-old-layout.log', 'nccl_bus_bytes_per_second', [200e9, 201e9]],
    ['perftest/ok-write-gigabits.txt', 'rdma_bandwidth_bytes_per_second', [49e9]],
    ['perftest/ok-read-mebibytes.txt', 'rdma_bandwidth_bytes_per_second', [23_000 * 2 ** 20]],
    ['perftest/ok-latency.txt', 'rdma_latency_seconds', [1.6e-6]],
    ['ibstat/ok-uncabled-ethernet.txt', 'rdma_port_up', [1, 0]],
    ['ibstat/ok-uncabled-ethernet.txt', 'rdma_port_bytes_per_second', [50e9]],
    ['ibping/ok-two-replies.txt', 'rdma_ping_seconds', [30e-6]],
    ['ibping/fault-all-lost.txt', 'rdma_ping_seconds', []],
    ['ibping/fault-all-lost.txt', 'rdma_ping_loss_ratio', [1]],
    ['ethtool-stats/ok-counters.txt', 'nic_counter', [91_422, 88_310, 3, 40, 7]],
    ['ibnetdiscover/ok-two-leaves.txt', 'fabric_node_count', [2]],
  ];
  for (const [name, metric, values] of cases) assert.deepEqual(valuesOf(fixture(name), metric), values, name);
});

test('iperf3 gives what was received, from JSON, streamed JSON or text', () => {
  const metric = 'ethernet_bandwidth_bytes_per_second';
  const { start, end } = JSON.parse(fixture('iperf3/ok-tcp.json'));
  const streamed = [
    { event: 'start', data: start },
    { event: 'end', data: end },
  ].map((line) => JSON.stringify(line));
  for (const text of [fixture('iperf3/ok-tcp.json'), streamed.join('\n')]) {
    assert.deepEqual(valuesOf(text, metric).map(Math.round), [Math.round(end.sum_received.bits_per_second / 8)]);
  }
  const megabits = /\[SUM\].* ([\d.]+) Mbits\/sec\s+receiver/.exec(fixture('iperf3/ok-text.txt'))[1];
  assert.deepEqual(valuesOf(fixture('iperf3/ok-text.txt'), metric), [Number(megabits) * 125_000]);
});

test("perftest's report, which states no unit, is read by its message rate", () => {
  const report = (average) => `{"results": {"MsgSize": 1048576, "BW_average": ${average}, "MsgRate": 0.046730}}`;
  assert.deepEqual(valuesOf(report(392), 'rdma_bandwidth_bytes_per_second', 'perftest'), [49e9]);
  assert.deepEqual(valuesOf(report(46_730), 'rdma_bandwidth_bytes_per_second', 'perftest'), [46_730 * 2 ** 20]);
});

test('nccl-tests counts wrong elements, not rounding, and names the host that failed', () => {
  const parse = (name) => ncclTestsFormat.parse(fixture(`nccl-tests/${name}.log`));
  assert.equal(parse('fault-wrong-values').wrongValues, 12);
  assert.equal(parse('ok-old-layout').wrongValues, 0);
  assert.match(parse('fault-network-error').problems[0], /^gpu002: /);
  const secondRunAfterADeadOne =
    fixture('nccl-tests/incomplete-cut-short.log') + fixture('nccl-tests/ok-all-reduce.log');
  assert.equal(ncclTestsFormat.parse(secondRunAfterADeadOne).status, 'incomplete');
});

test('output that has an end is never ok without it', () => {
  const ends = {
    'nccl-tests/ok-all-reduce.log': 'Avg bus bandwidth    : ',
    'perftest/ok-write-gigabits.txt': '0.046730\n',
    'ibping/ok-two-replies.txt': '0.031 m',
    'iperf3/ok-tcp.json': '\t}\n',
    'ibnetdiscover/ok-two-leaves.txt': '4xND',
  };
  for (const [name, end] of Object.entries(ends)) {
    const text = fixture(name);
    for (let length = text.lastIndexOf(end) + end.length; length >= 0; length -= 7) {
      assert.notEqual(judgeOutput(text.slice(0, length), name.split('/')[0]).status, 'ok', `${name} at ${length}`);
    }
  }
});

test('ibnetdiscover gives each cable once, without aggregation nodes', () => {
  const { cables } = ibnetdiscoverFormat.parse(fixture('ibnetdiscover/ok-two-leaves.txt'));
  const describe = ({ ends, lanes, speed }) =>
    `${ends.map(({ device, port }) => `${device.name}[${port}]`)} ${lanes}x${speed}`;
  assert.deepEqual(cables.map(describe).sort(), [
    'H-0200000000000201[1],Quantum-2 # spare[2] 4xHDR',
    'gpu001 mlx5_0[1],leaf-01[1] 4xNDR',
    'leaf-01[33],Quantum-2 # spare[34] 2xNDR',
  ]);
});

test('topology.conf gives switches with their nodes, and refuses a huge range', () => {
  const { switches } = slurmTopologyFormat.parse(fixture('slurm-topology/ok-tree.conf'));
  assert.deepEqual(switches[0], { name: 'spine', nodes: [], switches: ['leaf1', 'leaf2'] });
  assert.deepEqual(switches[1].nodes, ['gpu001', 'gpu002', 'gpu003', 'gpu004', 'gpu009']);
  assert.match(
    slurmTopologyFormat.parse('SwitchName=s Nodes=n[1-99999999999]').problems[0],
    /line 1: .* more than 100,000/,
  );
});
