import { NET_DEVICES, RDMA_DEVICES, readNumberAttribute } from '../../agent/host/files.js';
import { linkDownCounter } from '../../agent/host/interfaces.js';
import { slowPeriodMs } from '../../agent/settings/telemetry.js';
import { type CreateSources, partWriters, type Source, type SourceContext } from '../../agent/telemetry/source.js';
import { sum } from '../../shared/collections.js';
import { formatCount } from '../../shared/format.js';
import { partSubject } from '../../shared/model/subject.js';
import { BYTES_PER_GIGABIT } from '../../shared/units.js';
import { surveyRails } from './rails.js';
import type { RdmaPort } from './rdma-ports.js';
import { listPorts, readPorts } from './rdma-ports.js';

// The data counters count words of four bytes.
const WORD_BYTES = 4;

const PORT_COUNTERS = [
  'symbol_error',
  'link_error_recovery',
  'port_rcv_errors',
  'port_rcv_remote_physical_errors',
  'port_xmit_discards',
  'local_link_integrity_errors',
  'excessive_buffer_overrun_errors',
  'port_xmit_wait',
];
const ROCE_COUNTERS = [
  'np_ecn_marked_roce_packets',
  'np_cnp_sent',
  'rp_cnp_handled',
  'out_of_buffer',
  'out_of_sequence',
  'packet_seq_err',
  'local_ack_timeout_err',
];

interface Watched {
  port: RdmaPort;
  isRail: boolean;
  wasUp?: boolean;
  /** The port was reported down before its counter showed it. */
  counterBehind?: boolean;
  /** The port has been up as a rail, so it stays one even if its card's other port later looks as likely. */
  wasRail?: boolean;
}

/** State, rate and counters of InfiniBand and RoCE ports, from sysfs. */
function rdmaSource(context: SourceContext): Source {
  const { host, journal, nodeId, settings } = context;
  const { files } = host;
  const writerOf = partWriters(context, 'port');
  const linkDownsOf = linkDownCounter(files);
  const watched = new Map<string, Watched>();
  let listings: (string | undefined)[] = [undefined];
  let links = '';

  async function watchPorts(names: readonly string[]): Promise<void> {
    for (const port of await readPorts(files, names))
      watched.set(port.name, { isRail: false, ...watched.get(port.name), port });
  }

  async function findRoles(): Promise<void> {
    const { rails } = settings.fabric.present ? await surveyRails(context) : { rails: [] };
    for (const one of watched.values()) {
      const { name, board, state } = one.port;
      // While drivers load, a storage card may be the only one, and so a rail until the real ones appear.
      one.wasRail &&= state === 'absent' || rails.every((rail) => rail.board === board);
      one.isRail = one.wasRail || rails.some((rail) => rail.name === name);
      one.wasRail ||= one.isRail && one.port.up;
    }
  }

  function reportFlap(one: Watched, up: boolean, downs: number): void {
    const { port } = one;
    const { linkDowns } = journal.memory;
    const earlier = linkDowns[port.name];
    const counted = earlier !== undefined && downs > earlier ? downs - earlier : 0;
    const seen = one.wasUp === true && !up;
    const times = Math.max(counted - (one.counterBehind ? 1 : 0), seen ? 1 : 0);
    one.counterBehind = counted === 0 && !up && (seen || one.counterBehind);
    one.wasUp = up;
    if (downs >= 0 && downs !== earlier) journal.remember({ linkDowns: { ...linkDowns, [port.name]: downs } });
    if (times === 0) return;
    const message = `${port.name} went down ${formatCount(times, 'time')}, and is now ${up ? 'up' : 'down'}`;
    const subject = partSubject('port', nodeId, port.name);
    journal.record([{ kind: 'link-flap', subject, message, details: { times: String(times) } }]);
  }

  async function writePort(one: Watched): Promise<void> {
    const { name, folder, up, gbps, state, linkLayer, interfaces } = one.port;
    if (state === 'absent' && !one.isRail && one.wasUp === undefined) return;
    const writer = writerOf(name);
    /** NaN for an absent file, and for "N/A (no PMA)". */
    const readNumber = (file: string): Promise<number> => readNumberAttribute(files, `${folder}/${file}`);
    const role = { role: one.isRail ? 'rail' : 'other' };
    const downs = await readNumber('counters/link_downed');
    writer.set('rdma_port_up', up ? 1 : 0, role);
    writer.set('rdma_counter_total', downs, 'link_downed');
    reportFlap(one, up, downs);
    if (gbps > 0) writer.set('rdma_port_bytes_per_second', gbps * BYTES_PER_GIGABIT, role);
    writer.set('rdma_transmit_bytes_total', (await readNumber('counters/port_xmit_data')) * WORD_BYTES);
    writer.set('rdma_receive_bytes_total', (await readNumber('counters/port_rcv_data')) * WORD_BYTES);
    for (const counter of PORT_COUNTERS)
      writer.set('rdma_counter_total', await readNumber(`counters/${counter}`), counter);
    if (linkLayer !== 'Ethernet') return;
    for (const counter of ROCE_COUNTERS)
      writer.set('rdma_counter_total', await readNumber(`hw_counters/${counter}`), counter);
    // mlx5 fills `counters` from the port's InfiniBand registers, so an Ethernet link's faults are read from its interface.
    if (interfaces.length === 0) return;
    const crcErrorsOf = (nic: string): Promise<number> =>
      readNumberAttribute(files, `${NET_DEVICES}/${nic}/statistics/rx_crc_errors`);
    writer.set('rdma_counter_total', sum(await Promise.all(interfaces.map(linkDownsOf))), 'carrier_down_count');
    writer.set('rdma_counter_total', sum(await Promise.all(interfaces.map(crcErrorsOf))), 'rx_crc_errors');
  }

  return {
    name: 'rdma',
    periodMs: slowPeriodMs(settings),
    async read() {
      // A device's ports appear a moment after the device, so a change is looked at twice.
      const devices = String(await files.list(RDMA_DEVICES));
      const added = listings.every((one) => one === devices)
        ? []
        : [...(await listPorts(files)), ...(settings.fabric.ports ?? [])];
      listings = [devices, listings[0]];
      await watchPorts([...watched.keys(), ...added]);
      const now = [...watched.values()].map(({ port }) => `${port.name} ${port.state}`).join();
      if (now !== links) await findRoles();
      links = now;
      for (const one of watched.values()) await writePort(one);
    },
  };
}

export const createSources: CreateSources = (context) => ({ fast: [rdmaSource(context)] });
