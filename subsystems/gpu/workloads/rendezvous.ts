import type { CheckContext } from '../../../agent/checks/check-runner.js';
import { gather } from '../../../agent/checks/group.js';
import { hostArgument } from '../../../agent/launcher.js';
import { sum } from '../../../shared/collections.js';
import { deviceMemoryBytes, devicesOf } from '../needs.js';

/** Where this node's torchrun meets the others'. */
export interface Rendezvous {
  nodes: number;
  nodeRank: number;
  address: string;
  port: number;
  /** The number of ranks over all nodes. */
  ranks: number;
  /** The memory of the smallest GPU of any member, so that all size their work alike. */
  memoryBytes?: number;
  env: Record<string, string>;
}

type Offer = { port: number; ranks: number; memoryBytes?: number };

export function meetAlone(context: CheckContext<unknown>): Rendezvous {
  const devices = devicesOf(context);
  return {
    nodes: 1,
    nodeRank: 0,
    address: '127.0.0.1',
    port: context.settings.workloads.port,
    ranks: devices.length,
    memoryBytes: deviceMemoryBytes(devices),
    env: { GLOO_SOCKET_IFNAME: 'lo', NCCL_SOCKET_IFNAME: 'lo' },
  };
}

/** Every member of the step calls it. The first member's torchrun is the one that the others reach. */
export async function meetGroup(context: CheckContext<unknown>, barrier: string): Promise<Rendezvous | undefined> {
  const { members, rank } = context.step;
  const alone = meetAlone(context);
  if (members.length === 1) return alone;
  const offers = await gather<Offer>(context, barrier, {
    port: alone.port,
    ranks: alone.ranks,
    memoryBytes: alone.memoryBytes,
  });
  if (!offers?.[0] || !members[0]) return undefined;
  const memories = offers.flatMap((offer) => offer.memoryBytes ?? []);
  // gloo otherwise listens where the host name resolves, which is often loopback.
  const nic = context.inventory.nics.find(({ address }) => address === members[rank]?.address);
  return {
    nodes: members.length,
    nodeRank: rank,
    address: hostArgument(members[0].address),
    port: offers[0].port,
    ranks: sum(offers.map((offer) => offer.ranks)),
    memoryBytes: memories.length > 0 ? Math.min(...memories) : undefined,
    env: { ...(nic && { GLOO_SOCKET_IFNAME: nic.name }), ...context.settings.fabric.ncclEnv },
  };
}
