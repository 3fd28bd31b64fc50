import type { CheckContext, Lacks, NodeContext } from '../../agent/checks/check-runner.js';
import { missingTools } from '../../agent/checks/find-tool.js';
import { RDMA_DEVICES, readAttribute } from '../../agent/host/files.js';
import { compareNames, unique } from '../../shared/collections.js';
import { AirworthyError } from '../../shared/errors.js';
import { BYTES_PER_GIGABIT } from '../../shared/units.js';
import type { Discovery } from './discover-rails.js';
import { discoverRails } from './discover-rails.js';
import { pcieRates } from './pcie-rates.js';
import type { RdmaPort } from './rdma-ports.js';
import { readPorts } from './rdma-ports.js';

const SEEN_KEY = 'fabric.rails';

type Context = Pick<NodeContext, 'host' | 'settings'> & Partial<Pick<CheckContext<unknown>, 'wave'>>;

/** The rails that the settings list, or else that sysfs shows now or showed earlier in the wave. */
export async function surveyRails(node: Context): Promise<Discovery> {
  const { files } = node.host;
  const { ports } = node.settings.fabric;
  if (ports) return { rails: await readPorts(files, unique(ports)), others: [], doubtful: [], missing: 0 };
  const found = await discoverRails(node);
  const seen = node.wave?.get<string[]>(SEEN_KEY) ?? [];
  const gone = await readPorts(
    files,
    seen.filter((name) => !found.rails.some((rail) => rail.name === name)),
  );
  const rails = [...found.rails, ...gone].sort((left, right) => compareNames(left.name, right.name));
  // On a card with no link, which port is the rail is only a guess, so it is not remembered.
  const known = rails.filter(({ name, hasLink }) => hasLink || seen.includes(name)).map(({ name }) => name);
  if (known.length > seen.length) node.wave?.set(SEEN_KEY, known);
  const unseen = (list: RdmaPort[]): RdmaPort[] => list.filter(({ name }) => !seen.includes(name));
  const missing = Math.max(0, found.missing - gone.length);
  return { rails, others: unseen(found.others), doubtful: unseen(found.doubtful), missing };
}

export const NO_RAIL =
  "No RDMA port looks like a compute rail. List the rails in fabric.ports, or set fabric.present to false in the agent's settings.";

/** The node's rails. It throws if there are none, since the check would have nothing to measure. */
export async function findRails(node: Context): Promise<RdmaPort[]> {
  const { rails } = await surveyRails(node);
  if (rails.length === 0) throw new AirworthyError('unavailable', NO_RAIL);
  return rails;
}

/** What a rail should carry: its rate, or less where even the best rail's PCIe links are built for less. */
export async function attainableGbps(node: NodeContext, rails: RdmaPort[], memory: 'host' | 'gpu'): Promise<number> {
  const { files } = node.host;
  const limits = [];
  for (const { devicePath } of rails) {
    // From a GPU, data turns at a PCIe switch, so only the adapter's own link is sure to be on its way.
    const links = await pcieRates(files, devicePath);
    limits.push(Math.min(...(memory === 'gpu' ? links.slice(0, 1) : links)) / BYTES_PER_GIGABIT);
  }
  const [nominal, limit] = [nominalGbps(node, rails), Math.round(Math.max(0, ...limits))];
  // Rails that run below the rate in the settings are not held back by PCIe.
  return rails.some(({ gbps }) => gbps > limit) ? Math.min(nominal, limit) : nominal;
}

/** What each rail should run at. */
export function nominalGbps({ settings }: Context, rails: RdmaPort[]): number {
  return settings.fabric.gbps ?? Math.max(0, ...rails.map(({ gbps }) => gbps));
}

export function withoutFabric({ settings }: Context): string | undefined {
  return settings.fabric.present ? undefined : 'The settings declare that the node has no fabric.';
}

/** `tools` says how to install each tool that the check needs. */
export async function fabricLacks(node: Context, tools: Record<string, string> = {}): Promise<Lacks> {
  const hasPorts = node.settings.fabric.ports ?? (await node.host.files.list(RDMA_DEVICES))?.[0];
  const fix = "Load the adapters' driver (mlx5_ib), or set fabric.present to false in the agent's settings.";
  return [
    ...(hasPorts ? [] : [{ what: 'no InfiniBand or RoCE device is visible', fix }]),
    ...(await missingTools(node, tools)),
  ];
}

async function linkLayers({ host, settings }: Context): Promise<(string | undefined)[]> {
  const layers = [];
  for (const name of settings.fabric.ports ?? (await host.files.list(RDMA_DEVICES)) ?? []) {
    const [device, number = '1'] = name.split(':');
    layers.push(await readAttribute(host.files, `${RDMA_DEVICES}/${device}/ports/${number}/link_layer`));
  }
  return layers;
}

/** `tools` says how to install each perftest program that the check needs. They use RC connections, which EFA lacks. */
export async function perftestLacks(node: Context, tools: Record<string, string>): Promise<Lacks> {
  if (!(await linkLayers(node)).includes('Unknown')) return fabricLacks(node, tools);
  const what = 'the adapters are neither InfiniBand nor RoCE, and pairs cannot be measured on EFA or its like';
  return [{ what, fix: 'Waive this check. fabric.collectives measures such a fabric.' }];
}

/** For tools that send management datagrams, which only InfiniBand has. */
export async function managementLacks(node: Context, tools: string[]): Promise<Lacks> {
  if (!(await surveyRails(node)).rails.some(({ linkLayer }) => linkLayer === 'InfiniBand')) return [];
  const absent = await missingTools(node, Object.fromEntries(tools.map((tool) => [tool, 'Install infiniband-diags.'])));
  return node.host.processes.isRoot
    ? absent
    : [...absent, { what: `${tools[0]} needs root`, fix: 'Run the agent as root.' }];
}
