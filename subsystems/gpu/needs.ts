import type { CheckContext, Lacks, NodeContext } from '../../agent/checks/check-runner.js';
import { gpuSpecOf } from '../../shared/catalogue.js';
import type { GpuInfo } from '../../shared/model/inventory.js';
import { gpuSubject, partSubject, type Subject } from '../../shared/model/subject.js';

export const DECLARE_NO_NVLINK = 'If the GPUs have no NVLink or no bridges, set gpu.nvlinks to 0.';

export function declaresNoGpu({ settings }: Pick<NodeContext, 'settings'>): string | undefined {
  return settings.gpu.count === 0 ? 'The settings declare that this node has no GPU.' : undefined;
}

export function hasNoNvlink(node: NodeContext): string | undefined {
  const { settings, gpus } = node;
  if (settings.gpu.nvlinks === 0) return 'The settings declare that this node has no NVLink.';
  if (settings.gpu.nvlinks !== undefined || gpus.length === 0) return declaresNoGpu(node);
  if (gpus.length === 1) return 'A lone GPU has no peer to reach over NVLink.';
  const hasNone = (gpu: GpuInfo): boolean => gpu.nvlinkCount === 0 && !gpuSpecOf(gpu.pciDeviceId);
  return gpus.every(hasNone) ? 'These GPUs have no NVLink.' : declaresNoGpu(node);
}

export async function lacksGpu({ gpus }: NodeContext): Promise<Lacks> {
  const fix = 'Install the NVIDIA driver and check that nvidia-smi lists the GPUs, or set gpu.count to 0.';
  return gpus.length > 0 ? [] : [{ what: 'no NVIDIA GPU is visible', fix }];
}

/** For a check that runs a tool on whole GPUs. */
export async function lacksForLoad(node: NodeContext, lacksTool: () => Promise<Lacks>): Promise<Lacks> {
  if (node.gpus.length === 0) return lacksGpu(node);
  if (!node.gpus.some(({ migEnabled }) => migEnabled)) return lacksTool();
  return [
    { what: 'MIG splits a GPU, so no tool can load all of it', fix: 'Turn it off for the test: nvidia-smi -mig 0.' },
  ];
}

/** Expects a value from every GPU that the wave began with, and returns those that the driver can still open. */
export async function expectGpus(context: CheckContext<unknown>): Promise<GpuInfo[]> {
  const { gpus, report, telemetry } = context;
  report.expect(gpus.map(gpuSubject));
  const system = await telemetry.describeGpus();
  const present = [];
  for (const gpu of gpus) {
    const current = system.gpus.find(({ uuid }) => uuid === gpu.uuid);
    if (current) present.push(current);
    else report.problem(`${gpuSubject(gpu).label} is lost.`);
  }
  return present;
}

/** Makes a CUDA program's device number an index into `gpus`. By default CUDA sorts by speed, and NVML by bus. */
export function cudaEnvironment(gpus: GpuInfo[]): Record<string, string> {
  return { CUDA_DEVICE_ORDER: 'PCI_BUS_ID', CUDA_VISIBLE_DEVICES: gpus.map(({ uuid }) => uuid).join(',') };
}

/** What one worker runs on. */
export interface Device {
  /** The name in the programs' `--devices` flag: a GPU's UUID, or cpu0. */
  name: string;
  subject: Subject;
  gpu?: GpuInfo;
}

export function devicesOf({ settings, gpus, nodeId }: NodeContext): Device[] {
  const { device, cpuWorkers } = settings.workloads;
  if (device === 'cuda') return gpus.map((gpu) => ({ name: gpu.uuid, subject: gpuSubject(gpu), gpu }));
  const names = Array.from({ length: cpuWorkers }, (_, index) => `cpu${index}`);
  return names.map((name) => ({ name, subject: partSubject('component', nodeId, name) }));
}

/** The memory of the smallest GPU. It is `undefined` on the CPU, or where the driver does not say. */
export function deviceMemoryBytes(devices: Device[]): number | undefined {
  const sizes = devices.flatMap(({ gpu }) => gpu?.memoryBytes ?? []);
  return sizes.length > 0 ? Math.min(...sizes) : undefined;
}
