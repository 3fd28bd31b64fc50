import { posix } from 'node:path';
import type { Files } from '../../agent/host/files.js';
import { NET_DEVICES, RDMA_DEVICES, readAttribute } from '../../agent/host/files.js';
import { physicalLinks } from '../../agent/host/interfaces.js';
import { compareNames } from '../../shared/collections.js';
/** A port of an RDMA device. */
export interface RdmaPort {
  /** "mlx5_0", or "mlx5_0:2" for a port other than the first. */
  name: string;
  device: string;
  portNumber: number;
  folder: string;
  /** The device's folder under /sys/devices. */
  devicePath: string;
  up: boolean;
  /** It has a link to a switch, whether or not a subnet manager has configured it. */
  hasLink: boolean;
  /** "DOWN (Polling)", or "absent". */
  state: string;
  /** 0 where it is down. */
  gbps: number;
  /** "InfiniBand", "Ethernet" for RoCE, or "Unknown" for AWS's EFA. Empty where the port is absent. */
  linkLayer: string;
  /** For RoCE: its physical interface, or the members of its bond. */
  interfaces: string[];
  board: string;
}

/** The interfaces of a RoCE port. mlx5 makes one RDMA device of a bond, on the PCI function of one member. */
async function interfacesOf(files: Files, folder: string, devicePath: string): Promise<string[]> {
  const own = (await files.list(`${devicePath}/net`)) ?? [];
  // A port has no GID while its interface is switched off.
  const ofGid = await readAttribute(files, `${folder}/gid_attrs/ndevs/0`);
  const links = ofGid ? await physicalLinks(files, ofGid) : [];
  const onCard = links.filter((link) => slotOf(link.devicePath) === slotOf(devicePath));
  return onCard.length > 0 ? onCard.map(({ name }) => name) : own.length === 1 ? own : [];
}

/** The ports of one card are functions of one PCI slot. */
export function slotOf(devicePath: string): string {
  return devicePath.replace(/\.\d+$/, '');
}

async function readPort(files: Files, name: string): Promise<RdmaPort> {
  const [device = name, number = '1'] = name.split(':');
  const folder = `${RDMA_DEVICES}/${device}/ports/${number}`;
  const read = async (path: string): Promise<string> => (await readAttribute(files, path))?.replace(/^\d+: /, '') ?? '';
  const [state, physical] = [await read(`${folder}/state`), await read(`${folder}/phys_state`)];
  const devicePath = (await files.realPath(`${RDMA_DEVICES}/${device}/device`)) ?? device;
  const linkLayer = await read(`${folder}/link_layer`);
  const interfaces = linkLayer === 'Ethernet' ? await interfacesOf(files, folder, devicePath) : [];
  // A bond stays active, at the same rate, for as long as any member is up.
  let lost: string | undefined;
  for (const member of interfaces.length > 1 ? interfaces : [])
    if ((await read(`${NET_DEVICES}/${member}/operstate`)) !== 'up') lost = member;
  const up = state === 'ACTIVE' && !lost;
  const detail = lost ? `its bond has lost ${lost}` : physical;
  return {
    name: number === '1' ? device : name,
    device,
    portNumber: Number(number),
    folder,
    devicePath,
    up,
    hasLink: ['INIT', 'ARMED', 'ACTIVE'].includes(state),
    state: state ? `${state}${detail && ` (${detail})`}` : 'absent',
    gbps: (up && Number.parseFloat(await read(`${folder}/rate`))) || 0,
    linkLayer,
    interfaces,
    board: await read(`${RDMA_DEVICES}/${device}/board_id`),
  };
}

/** One at a time: an adapter whose firmware hangs then holds one thread, not all of them. */
export async function readPorts(files: Files, names: readonly string[]): Promise<RdmaPort[]> {
  const ports = [];
  for (const name of names) ports.push(await readPort(files, name));
  return ports;
}

/** Every port but those that only stand for another: of virtual and scalable functions, and of XDR's SMI devices. */
export async function listPorts(files: Files): Promise<string[]> {
  const paths = new Map<string, string>();
  for (const device of ((await files.list(RDMA_DEVICES)) ?? []).sort(compareNames))
    paths.set(device, (await files.realPath(`${RDMA_DEVICES}/${device}/device`)) ?? `${RDMA_DEVICES}/${device}`);
  const names = [];
  for (const [device, path] of paths) {
    // A guest or a pod may have nothing but virtual functions, which are then its rails.
    const parent = (await files.realPath(`${path}/physfn`)) ?? posix.dirname(path);
    if ([...paths.values()].includes(parent)) continue;
    // An SMI device shares its parent's PCI function, and has no verbs.
    const [verbs] = (await files.list(`${path}/infiniband_verbs`)) ?? [];
    if (verbs && ((await readAttribute(files, `${path}/infiniband_verbs/${verbs}/ibdev`)) ?? device) !== device)
      continue;
    const numbers = ((await files.list(`${RDMA_DEVICES}/${device}/ports`)) ?? []).sort(compareNames);
    names.push(...numbers.map((number) => `${device}:${number}`));
  }
  return names;
}
