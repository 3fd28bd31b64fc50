import { type CheckContext, defineRunner } from '../../../agent/checks/check-runner.js';
import { missingTools } from '../../../agent/checks/find-tool.js';
import { exchange, partnerOf } from '../../../agent/checks/group.js';
import { withServers } from '../../../agent/checks/servers.js';
import { physicalLinks } from '../../../agent/host/interfaces.js';
import { combinedOutput } from '../../../agent/host/processes.js';
import { hostArgument } from '../../../agent/launcher.js';
import { summarizeRepeats } from '../../../shared/analysis/statistics.js';
import { sum } from '../../../shared/collections.js';
import { formatCount } from '../../../shared/format.js';
import type { StepMember } from '../../../shared/model/step.js';
import { nodeSubject } from '../../../shared/model/subject.js';
import { BYTES_PER_GIGABIT } from '../../../shared/units.js';
import { readNic } from '../nics.js';
import { iperf3Command, iperf3Format, iperf3ServerCommand } from '../tools/iperf3.js';
import { ethernetThroughputCheck } from './check.js';

type Context = CheckContext<{ duration: number }>;

/** Before 3.16, iperf3 has one thread, so a fast link needs several processes. */
const BYTES_PER_SECOND_PER_PROCESS = 12.5 * BYTES_PER_GIGABIT;
const MAX_PROCESSES = 16;
const PROCESSES_WITHOUT_A_RATE = 4;
const STREAMS_PER_PROCESS = 2;
const MIN_INTERVALS = 5;

/** What one end received. */
interface Transfer {
  /** By the second, or the whole run's where it was too short. Empty where the tool failed. */
  rates: number[];
  retransmits: number;
  toolVersion?: string;
  problem?: string;
}

async function lineRate(context: Context): Promise<number | undefined> {
  const { ethernet } = context.settings;
  if (ethernet.throughputGbps) return ethernet.throughputGbps * BYTES_PER_GIGABIT;
  const own = context.step.members[context.step.rank]?.address;
  const name = context.inventory.nics.find(({ address }) => address === own)?.name;
  if (!name) return undefined;
  const nic = await readNic(context, name);
  // IPoIB gives the InfiniBand link's rate as its speed, which TCP does not come near.
  if (!nic.isEthernet) return void context.report.problem(`${own} is on ${name}, which is not Ethernet: set address.`);
  const pinnedRate = (link: string): number => (ethernet.nics[link]?.gbps ?? 0) * BYTES_PER_GIGABIT;
  // A bond's speed is the sum of its members', but its usual hashes put all traffic to one peer on one member.
  const members = (await physicalLinks(context.host.files, name)).filter((link) => link.name !== name);
  const memberRates = members.map((link) => pinnedRate(link.name) || (link.megabits / 1000) * BYTES_PER_GIGABIT);
  const rates = [pinnedRate(name) || (nic.bytesPerSecond ?? 0), Math.max(0, ...memberRates)].filter((rate) => rate > 0);
  return rates.length > 0 ? Math.min(...rates) : undefined;
}

async function receive(context: Context, partner: StepMember, ports: number[]): Promise<Transfer> {
  const seconds = Math.ceil(context.parameters.duration);
  const outputs = await Promise.all(
    ports.map(async (port) => {
      const command = iperf3Command({
        server: hostArgument(partner.address),
        port,
        seconds,
        streams: STREAMS_PER_PROCESS,
      });
      const outcome = await context.run(command, { deadlineMs: (seconds + 30) * 1000 });
      return iperf3Format.parse(combinedOutput(outcome));
    }),
  );
  const failed = outputs.find(({ status }) => status !== 'ok');
  if (failed) return { rates: [], retransmits: 0, problem: failed.problems[0] };
  const total = (metric: string): number =>
    sum(
      outputs.flatMap(({ measurements }) =>
        measurements.filter((one) => one.metric === metric).map(({ value }) => value),
      ),
    );
  const intervals = outputs.map(({ intervalBytesPerSecond }) => intervalBytesPerSecond);
  const length = Math.min(...intervals.map((own) => own.length));
  const bySecond = Array.from({ length }, (_, second) => sum(intervals.map((own) => own[second] ?? 0)));
  return {
    rates: length >= MIN_INTERVALS ? bySecond : [total('ethernet_bandwidth_bytes_per_second')],
    retransmits: total('ethernet_retransmits'),
    toolVersion: outputs[0]?.toolVersion,
  };
}

export const ethernetThroughputRunner = defineRunner({
  descriptor: ethernetThroughputCheck,
  lacks: (node) => missingTools(node, { iperf3: 'Install iperf3.' }),
  async run(context) {
    const { report, step } = context;
    const partner = partnerOf(context);
    if (!partner) return;
    const rate = await lineRate(context);
    const other = await exchange(context, 'rates', { rate });
    if (!other) return;
    const expected = rate && other.rate && Math.min(rate, other.rate);
    if (!expected)
      report.incomplete(
        'unsupported',
        'The line rate is not known, so no minimum can be set. Set ethernet.throughputGbps.',
      );
    const count = expected
      ? Math.min(MAX_PROCESSES, Math.ceil(expected / BYTES_PER_SECOND_PER_PROCESS))
      : PROCESSES_WITHOUT_A_RATE;
    const address = hostArgument(step.members[step.rank]?.address ?? '');

    await withServers(context, async (servers) => {
      const ports = await servers.listen(Array(count).fill((port: number) => iperf3ServerCommand(address, port)));
      const offer = await exchange(context, 'listening', { ports });
      if (!offer) return;
      // One direction at a time, so that acknowledgements have room.
      for (const receiver of [0, 1]) {
        const own = receiver === step.rank ? await receive(context, partner, offer.ports) : undefined;
        const theirs = await exchange(context, `received-${receiver}`, { transfer: own });
        const transfer = own ?? theirs?.transfer;
        if (!transfer) return;
        if (transfer.rates.length === 0)
          return report.incomplete('cut-short', `iperf3 with ${partner.name} failed: ${transfer.problem}`);
        report.measure({
          metric: 'ethernet_bandwidth_bytes_per_second',
          subject: nodeSubject(context.nodeId),
          labels: { direction: own ? 'receive' : 'send' },
          ...summarizeRepeats(transfer.rates),
          expected,
          conditions: {
            tool: 'iperf3',
            toolVersion: transfer.toolVersion,
            parameters: `streams=${count * STREAMS_PER_PROCESS} rate=${expected ?? '?'}`,
          },
          note: `Measured with ${partner.name}, with ${formatCount(transfer.retransmits, 'retransmit')}.`,
        });
      }
    });
  },
});
