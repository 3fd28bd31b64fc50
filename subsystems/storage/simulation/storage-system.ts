import { pciSlot } from '../../../sim/hardware.js';
import { pciDeviceFiles } from '../../../sim/node-files.js';
import { attributeFiles, type FileTable } from '../../../sim/sim-files.js';
import type { SimNode } from '../../../sim/sim-node.js';
import type { SimProgram } from '../../../sim/sim-process.js';
import { stateOf } from '../../../sim/simulation.js';
import type { SimWorld } from '../../../sim/world.js';
import { storageWritersOf } from '../../fabric/simulation/fabric-model.js';
import { storageNicsOf } from './storage-nics.js';

export const LOCAL_PATH = '/scratch';
export const SHARED_PATH = '/mnt/data';
export const LOCAL_DRIVES = 4;
/** What one 400 Gb/s storage NIC carries. */
export const NIC_BYTES_PER_SECOND = 48.6e9;

export type Direction = 'read' | 'write';

const LOCAL_RATES = { read: 26e9, write: 15e9 };
const CLIENT_RATES = { read: 44e9, write: 30e9 };
const CEILINGS = { read: 800e9, write: 480e9 };
/** A site buys storage for its fleet, so past this many nodes the ceiling grows with them. */
const NODES_AT_SMALLEST_CEILING = 128;
/** With contention in the controllers, the total falls from this many clients on. */
const CONTENDED_CLIENTS = 8;

export function ceilingOf(world: SimWorld, direction: Direction): number {
  return CEILINGS[direction] * Math.max(1, world.nodes.length / NODES_AT_SMALLEST_CEILING);
}

/** One node's side of the storage. */
class StorageClient {
  /** Interfaces that have been set down. */
  readonly linksDown = new Set<string>();
  /** How long each failover so far held I/O, in seconds. */
  readonly stalls: number[] = [];
  pausedMs = 0;
  marks = 0;
  discards = 0;

  constructor(private readonly node: SimNode) {}

  losePath(): void {
    this.stalls.push((this.node.hasFault('slow-failover') ? 9 : 0.6) * this.node.noise.jitter('failover', 0.1));
  }

  /** Counts what writing for this long does to the storage NICs. */
  wrote(durationMs: number): void {
    const storm = this.node.hasFault('pause-storm');
    this.pausedMs += durationMs * (storm ? 0.6 : 0.002);
    this.marks += Math.round(durationMs * (storm ? 900 : 12));
    this.discards += storm ? Math.round(durationMs / 10) : 0;
  }
}

export const clientOf = stateOf((node: SimNode) => new StorageClient(node));

/** An NVMe-oF array with two controllers, which every node shares. */
class StorageSystem {
  readonly streams: Record<Direction, Set<SimNode>>;
  readonly controllersDown = new Set<string>();

  constructor(private readonly world: SimWorld) {
    this.streams = { read: new Set(), write: storageWritersOf(world) };
  }

  shareOfCeiling(direction: Direction): number {
    return ceilingOf(this.world, direction) / Math.max(1, this.streams[direction].size);
  }

  /** The rate that one of the nodes that are streaming gets. */
  rateOf(node: SimNode, direction: Direction): number {
    const clients = Math.max(1, this.streams[direction].size);
    const contended = node.hasFault('controller-contention') && clients > CONTENDED_CLIENTS;
    const total = contended
      ? (CLIENT_RATES[direction] * CONTENDED_CLIENTS ** 2) / clients
      : ceilingOf(this.world, direction);
    return Math.min(CLIENT_RATES[direction], total / clients) * clientFactor(node);
  }
}

export const storageOf = stateOf((world: SimWorld) => new StorageSystem(world));

export function clientFactor(node: SimNode): number {
  return node.noise.trait('storage-client', 0.01) * (node.hasFault('slow-client') ? 0.5 : 1);
}

export function localFactor(node: SimNode): number {
  return node.noise.trait('local-disk', 0.015) * (node.hasFault('slow-disk') ? 0.5 : 1);
}

export function localRate(node: SimNode, direction: Direction): number {
  return LOCAL_RATES[direction] * localFactor(node);
}

export const CONTROLLERS = ['controller-a', 'controller-b'];
export const SHARED_DEVICE = `/dev/nvme${LOCAL_DRIVES}n1`;

const PCIE_PORT = 3;

export function driveFiles(node: SimNode): FileTable[] {
  return Array.from({ length: LOCAL_DRIVES }, (_, index) => {
    const { numaNode, device } = pciSlot(index * 2);
    const { path, address } = device(PCIE_PORT);
    const serial = `SIM${node.noise.hex(`drive-${index}`, 10).toUpperCase()}`;
    return {
      ...pciDeviceFiles({ path, vendor: '144d', device: 'a826', classCode: '010802', numaNode, maxLanes: 4 }),
      ...attributeFiles(`/sys/class/nvme/nvme${index}`, { transport: 'pcie', state: 'live', serial, address }),
      [`/sys/class/nvme/nvme${index}/device`]: { link: path },
    };
  });
}

function subsystemsOf(node: SimNode): object[] {
  const routes = storageNicsOf(node).flatMap(({ netdev }) => CONTROLLERS.map((controller) => ({ netdev, controller })));
  const paths = routes.map(({ netdev, controller }, index) => {
    const isLost = clientOf(node).linksDown.has(netdev) || storageOf(node.world).controllersDown.has(controller);
    return {
      Name: `nvme${LOCAL_DRIVES + index}`,
      Transport: 'rdma',
      Address: `traddr=198.19.0.${index + 1},trsvcid=4420`,
      State: isLost ? 'connecting' : 'live',
      ANAState: 'optimized',
    };
  });
  const subsystem = { Name: `nvme-subsys${LOCAL_DRIVES}`, NQN: 'nqn.2026-01.invalid.sim:array', Paths: paths };
  return [{ HostNQN: `nqn.2026-01.invalid.sim:${node.name}`, Subsystems: [subsystem] }];
}

export const nvme: SimProgram = (process) => {
  const { node, args } = process;
  if (args[0] === 'smart-log' && !node.processes.isRoot) return process.fail(1, `${args[1]}: Permission denied`);
  const failing = args[1] === `/dev/nvme${node.faultyPart('failing-drive', LOCAL_DRIVES)}`;
  const smartLog = {
    critical_warning: failing ? 4 : 0,
    temperature: 311,
    avail_spare: 100,
    spare_thresh: 10,
    percent_used: 1,
    media_errors: failing ? 37 : 0,
  };
  process.print(JSON.stringify(args[0] === 'smart-log' ? smartLog : subsystemsOf(node), null, 2));
  return 0;
};
