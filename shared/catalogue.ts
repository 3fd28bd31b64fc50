import type { CheckDescriptor } from './checks/descriptor.js';
import { AirworthyError, suggest } from './errors.js';
import { agentEventKinds, type EventKind } from './model/event.js';
import type { GpuSpec } from './model/gpu-spec.js';
import type { GpuInfo } from './model/inventory.js';
import type { MetricDefinition, MetricName, MetricTable } from './model/metrics.js';

/** What a subsystem tells the engines. A new kind of declaration is a field here, and a line in `register`. */
export interface Declarations {
  checks?: readonly CheckDescriptor[];
  metrics?: MetricTable;
  eventKinds?: Record<string, EventKind>;
  gpuSpecs?: readonly GpuSpec[];
}

/** Stands for a table until `register` replaces it. An empty one would find nothing, and so pass everything. */
function unregistered<Table extends object>(): Table {
  const fail = (): never => {
    throw new Error('the catalogue is empty: import subsystems/index.js before anything is looked up');
  };
  return new Proxy({} as Table, { get: fail, has: fail, ownKeys: fail, getOwnPropertyDescriptor: fail });
}

/** By stage, then by id. */
export let checks: ReadonlyMap<string, CheckDescriptor> = unregistered();
/** Every metric that is sampled, measured or parsed. Values are in base units throughout. */
export let metrics: Readonly<Record<MetricName, MetricDefinition>> = unregistered();
export let eventKinds: ReadonlyMap<string, EventKind> = unregistered();
export let gpuSpecs: readonly GpuSpec[] = unregistered();

function byName<Value>(kind: string, entries: [string, Value][]): Map<string, Value> {
  const table = new Map<string, Value>();
  for (const [name, value] of entries) {
    if (table.has(name)) throw new Error(`the ${kind} "${name}" is declared twice`);
    table.set(name, value);
  }
  return table;
}

/** Fills the catalogue from every subsystem's declarations. A program calls it once. */
export function register(all: readonly Declarations[]): void {
  const descriptors = all.flatMap((declared) => declared.checks ?? []);
  descriptors.sort((a, b) => a.stage - b.stage || (a.id < b.id ? -1 : 1));
  const definitions = [...all, ...descriptors].flatMap((declared) => Object.entries(declared.metrics ?? {}));
  checks = byName(
    'check',
    descriptors.map((check) => [check.id, check]),
  );
  metrics = Object.fromEntries(byName('metric', definitions)) as typeof metrics;
  const kinds = [agentEventKinds, ...all.map((declared) => declared.eventKinds ?? {})];
  eventKinds = byName('event kind', kinds.flatMap(Object.entries));
  gpuSpecs = all.flatMap((declared) => declared.gpuSpecs ?? []);
}

export function checkById(id: string): CheckDescriptor {
  const check = checks.get(id);
  if (!check) throw new AirworthyError('invalid-input', `there is no check "${id}"${suggest(id, checks.keys())}`);
  return check;
}

export function isMetricName(name: string): name is MetricName {
  return Object.hasOwn(metrics, name);
}

/** By PCI id, never by name: "B200" is part of "GB200". */
export function gpuSpecOf(pciDeviceId: string): GpuSpec | undefined {
  return gpuSpecs.find((spec) => spec.pciDeviceId === pciDeviceId.toUpperCase());
}

/** The model's id, or the device's own name where the model is not known. */
export function gpuModelOf(gpu: Pick<GpuInfo, 'pciDeviceId' | 'name'>): string {
  return gpuSpecOf(gpu.pciDeviceId)?.id ?? gpu.name;
}

export function namesOf({ name, otherNames = [] }: GpuSpec): string[] {
  return [name, ...otherNames];
}

/** For a GPU that may be known only from a log. Its whole name then stands in for the PCI id. */
export function gpuSpecOfAny({ pciDeviceId, name }: Partial<GpuInfo>): GpuSpec | undefined {
  return pciDeviceId ? gpuSpecOf(pciDeviceId) : gpuSpecs.find((spec) => namesOf(spec).includes(name ?? ''));
}
