import type { CheckContext, Lacks, NodeContext } from '../../agent/checks/check-runner.js';
import { missingTools } from '../../agent/checks/find-tool.js';
import { type Files, PCI_DEVICES, RDMA_DEVICES, readNumberAttribute } from '../../agent/host/files.js';
import { combinedOutput } from '../../agent/host/processes.js';
import { AirworthyError } from '../../shared/errors.js';
import type { GpuInfo } from '../../shared/model/inventory.js';
import { BYTES_PER_GIGABIT } from '../../shared/units.js';
import { pcieRates } from '../fabric/pcie-rates.js';
import { declaresNoGpu, lacksGpu } from '../gpu/needs.js';
import { nvidiaSmiTopoCommand, nvidiaSmiTopoFormat } from '../nvidia/tools/nvidia-smi-topo.js';
import type { NamedMount } from './scratch.js';
import { type StoragePort, sharedMountLacks, storagePortsOf, withoutSharedStorage } from './shared-mount.js';

const NEAREST_FIRST = ['PIX', 'PXB', 'PHB', 'NODE', 'SOC', 'SYS'];
/** What is left for data after headers: 392 of 400 Gb/s. */
const WIRE_PAYLOAD_SHARE = 0.98;

/** How a GPU reaches storage. */
export interface Route {
  gpu: GpuInfo;
  port: StoragePort;
  /** In nvidia-smi's terms. */
  path: string;
  /** A NIC that is nearer, where there is one. */
  nearer?: { name: string; path: string; isForStorage: boolean };
}

export function withoutGds(node: NodeContext): string | undefined {
  return (
    withoutSharedStorage(node) ??
    declaresNoGpu(node) ??
    (node.settings.storage.gds.present
      ? undefined
      : 'The settings declare that the site does not use GPUDirect Storage.')
  );
}

export async function routeLacks(node: NodeContext): Promise<Lacks> {
  const fix = 'Install the NVIDIA driver.';
  const driver = node.gpus.length > 0 ? await missingTools(node, { 'nvidia-smi': fix }) : await lacksGpu(node);
  return [...sharedMountLacks(node, { ports: true }), ...driver];
}

export function distanceOf(path: string | undefined): number {
  return path && NEAREST_FIRST.includes(path) ? NEAREST_FIRST.indexOf(path) : NEAREST_FIRST.length;
}

export async function findRoutes(context: CheckContext<unknown>, mount: NamedMount): Promise<Route[]> {
  const ports = await storagePortsOf(context.host.files, mount);
  const outcome = await context.run(nvidiaSmiTopoCommand, { deadlineMs: 60_000 });
  const { status, problems, matrix, nics, gpus } = nvidiaSmiTopoFormat.parse(combinedOutput(outcome));
  if (status !== 'ok') throw new AirworthyError('unavailable', `nvidia-smi topo: ${problems[0]}`);
  if (gpus.length !== context.gpus.length)
    throw new AirworthyError('unavailable', `nvidia-smi topo lists ${gpus.length} GPUs, not ${context.gpus.length}`);
  const unlisted = ports.find(({ rdmaDevice }) => !nics.includes(rdmaDevice ?? ''));
  if (unlisted)
    throw new AirworthyError(
      'unavailable',
      `nvidia-smi topo does not list ${unlisted.name}: GPUDirect Storage needs an RDMA NIC`,
    );

  const assigned = context.settings.storage.gds.gpus;
  const unknown = Object.keys(assigned).find((name) =>
    Object.values(context.settings.storage.mounts).every((one) => !one.ports.includes(name)),
  );
  if (unknown) throw new AirworthyError('invalid-input', `storage.gds.gpus names ${unknown}, which is no mount's port`);

  return context.gpus.flatMap((gpu) => {
    const pathTo = (nic = ''): string => matrix.get(`GPU${gpu.index}`)?.get(nic) ?? '';
    const byDistance = (left?: string, right?: string): number => distanceOf(pathTo(left)) - distanceOf(pathTo(right));
    const ranked = ports.toSorted((left, right) => byDistance(left.rdmaDevice, right.rdmaDevice));
    const port = ranked.find(({ name }) => assigned[name]?.includes(gpu.index)) ?? ranked[0];
    if (!port) return [];
    const name = [ranked[0]?.rdmaDevice, nics.toSorted(byDistance)[0]].find(
      (nic) => byDistance(nic, port.rdmaDevice) < 0,
    );
    const nearer = name ? { name, path: pathTo(name), isForStorage: name === ranked[0]?.rdmaDevice } : undefined;
    return [{ gpu, port, path: pathTo(port.rdmaDevice), nearer }];
  });
}

/** What the narrowest link from the wire to the GPU can carry, in bytes per second. */
export async function narrowestLink(files: Files, { gpu, port, path }: Route): Promise<number | undefined> {
  const gigabits = await readNumberAttribute(files, `${RDMA_DEVICES}/${port.rdmaDevice}/ports/1/rate`);
  if (!(gigabits > 0)) return undefined;
  // A Grace CPU reaches its GPUs over C2C, beside a PCIe link of one lane that carries no data.
  const isOverC2c = gpu.maxPcieLanes === 1 && distanceOf(path) > distanceOf('PXB');
  const gpuPath = isOverC2c ? '' : ((await files.realPath(`${PCI_DEVICES}/${gpu.pciAddress}`)) ?? '');
  const links = [...(await pcieRates(files, port.devicePath)), ...(await pcieRates(files, gpuPath))];
  return Math.min(gigabits * BYTES_PER_GIGABIT * WIRE_PAYLOAD_SHARE, ...links);
}
