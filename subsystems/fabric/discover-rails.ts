// Tells a node's compute rails from its other RDMA ports. Which cards are the rails' must not depend on the state of
// their links, or a fabric that is wholly down would hand the role to the storage ports.

import type { NodeContext } from '../../agent/checks/check-runner.js';
import type { Files } from '../../agent/host/files.js';
import { PCI_DEVICES, RDMA_DEVICES, readAttribute, rootPortOf } from '../../agent/host/files.js';
import { physicalLinks, routedInterface } from '../../agent/host/interfaces.js';
import { groupBy, largestGroup, sum, unique } from '../../shared/collections.js';
import type { RdmaPort } from './rdma-ports.js';
import { listPorts, readPorts, slotOf } from './rdma-ports.js';

/** Any server may have this many Ethernet cards for storage and management, and leave some unused. */
const FEW_CARDS = 2;
/** The PCI classes of VGA and 3D controllers. */
const GPU_CLASS = /^0x030[02]/;
/** With fewer PCIe switches, one that has no rail shows no pattern. */
const MIN_BRANCHES = 4;

interface Card {
  ports: RdmaPort[];
  /** Cards are of one kind where they are the same product, and use the same link layer. */
  kind: string;
  /** The same, whoever sold the card. */
  chip: string;
  isEthernet: boolean;
  /** The PCIe root port that it shares with a GPU. */
  gpuBranch?: string;
}

export interface Discovery {
  rails: RdmaPort[];
  /** The ports that were left out. */
  others: RdmaPort[];
  /** Ethernet ports that are down, and may be rails or may be unused. */
  doubtful: RdmaPort[];
  /** How many ports are lacking beside GPUs, where most of the node's GPUs have more. */
  missing: number;
}

const scans = new WeakMap<Files, { listing: string; branches: string[] }>();

/** From the PCI bus, which shows every GPU, also to a job that was given one, and where the driver is not loaded. */
async function gpuBranches(files: Files): Promise<string[]> {
  const addresses = (await files.list(PCI_DEVICES)) ?? [];
  const known = scans.get(files);
  if (known?.listing === addresses.join()) return known.branches;
  const found = [];
  for (const folder of addresses.map((address) => `${PCI_DEVICES}/${address}`)) {
    if (GPU_CLASS.test((await files.read(`${folder}/class`)) ?? ''))
      found.push({ model: await files.read(`${folder}/device`), path: (await files.realPath(folder)) ?? '' });
  }
  // The commonest model, since a BMC or a hypervisor adds a display of its own.
  const gpus = largestGroup(found, ({ model }) => model);
  const branches = unique(gpus.map(({ path }) => rootPortOf(path)));
  scans.set(files, { listing: addresses.join(), branches });
  return branches;
}

/** The sysfs paths of the devices behind these RDMA devices, interfaces or bonds. */
async function devicePathsOf(files: Files, names: string[]): Promise<Set<string | undefined>> {
  const paths = new Set<string | undefined>();
  for (const name of names) {
    paths.add(await files.realPath(`${RDMA_DEVICES}/${name}/device`));
    for (const { devicePath } of await physicalLinks(files, name)) paths.add(devicePath);
  }
  return paths;
}

async function readCards(files: Files, all: RdmaPort[], branches: string[]): Promise<Card[]> {
  const cards = [];
  for (const ports of groupBy(all, ({ devicePath, linkLayer }) => `${slotOf(devicePath)} ${linkLayer}`).values()) {
    const { devicePath, linkLayer, board } = ports[0] as RdmaPort;
    cards.push({
      ports,
      kind: `${board} ${linkLayer}`,
      chip: `${await readAttribute(files, `${devicePath}/device`)} ${linkLayer} ${ports.length}`,
      isEthernet: linkLayer === 'Ethernet',
      gpuBranch: branches.find((branch) => devicePath.startsWith(`${branch}/`)),
    });
  }
  return cards;
}

const nearGpus = (cards: Card[]): Card[] => cards.filter(({ gpuBranch }) => gpuBranch);
const areFewAndEthernet = (cards: Card[]): boolean =>
  cards.length <= FEW_CARDS && cards.every((card) => card.isEthernet);

/** The kind with the most cards. Among kinds of few cards, Ethernet comes last. */
async function chooseKind(files: Files, cards: Card[]): Promise<Card[]> {
  const management = await devicePathsOf(files, [(await routedInterface(files)) ?? 'lo']);
  const isForManagement = (card: Card): boolean =>
    card.isEthernet && card.ports.some(({ devicePath }) => management.has(devicePath));
  const kinds = [...groupBy(cards, ({ kind }) => kind).values()]
    .filter((kind) => !(areFewAndEthernet(kind) && kind.some(isForManagement)))
    .sort(
      (left, right) =>
        Math.max(right.length, FEW_CARDS) - Math.max(left.length, FEW_CARDS) ||
        Number(left[0]?.isEthernet) - Number(right[0]?.isEthernet) ||
        nearGpus(right).length - nearGpus(left).length ||
        right.length - left.length,
    );
  for (const kind of kinds) {
    // An HGX B200 manages its NVSwitches through a ConnectX-7. Only root can read the product data that marks it.
    const vpd = kind.length === 1 ? await files.read(`${kind[0]?.ports[0]?.devicePath}/vpd`) : undefined;
    if (!vpd?.includes('SW_MNG')) return kind.filter((card) => !isForManagement(card));
  }
  return [];
}

/** Servers give each GPU's PCIe switch the same number of rails. Gives the cards that fit that, and how many lack. */
function fitToGpus(
  chosen: Card[],
  all: Card[],
  forStorage: Card[],
  branches: string[],
): { cards: Card[]; missing: number } {
  const on = (branch: string, cards: Card[]): Card[] => cards.filter(({ gpuBranch }) => gpuBranch === branch);
  const counts = branches.map((branch) => on(branch, chosen).length).sort((left, right) => left - right);
  const usual = counts[Math.floor((counts.length - 1) / 2)] ?? 0;
  if (branches.length < MIN_BRANCHES || usual === 0 || nearGpus(chosen).length <= chosen.length / 2)
    return { cards: chosen, missing: 0 };
  // A card that was replaced may be another maker's version of the same chip.
  const alike = all.filter((card) => !chosen.includes(card) && card.chip === chosen[0]?.chip);
  const fitted = branches.map((branch) => {
    const own = on(branch, chosen);
    const cards = [...own, ...on(branch, alike).slice(0, Math.max(0, usual - own.length))];
    // A site may have given one of its rails over to storage.
    const lent = on(branch, forStorage).filter(({ kind }) => kind === chosen[0]?.kind);
    return { cards, missing: Math.max(0, usual - cards.length - lent.length) };
  });
  return { cards: fitted.flatMap(({ cards }) => cards), missing: sum(fitted.map(({ missing }) => missing)) };
}

/** Picks the rails on each card: as many ports as the median card has cabled, and at least one. */
function portsInUse(cards: Card[]): RdmaPort[][] {
  const cabled = cards.map(({ ports }) => ports.filter(({ hasLink }) => hasLink).length);
  const usual = cabled.sort((left, right) => right - left)[Math.floor((cards.length - 1) / 2)] || 1;
  const cabledAt = (place: number): number => cards.filter(({ ports }) => ports[place]?.hasLink).length;
  return cards.map(({ ports }) =>
    [...ports.entries()]
      .sort(([a, left], [b, right]) => Number(right.hasLink) - Number(left.hasLink) || cabledAt(b) - cabledAt(a))
      .slice(0, usual)
      .map(([, port]) => port),
  );
}

export async function discoverRails({
  host: { files },
  settings,
}: Pick<NodeContext, 'host' | 'settings'>): Promise<Discovery> {
  const all = await readPorts(files, await listPorts(files));
  const storagePaths = await devicePathsOf(
    files,
    Object.values(settings.storage.mounts).flatMap(({ ports }) => ports),
  );
  const branches = all.length > 0 ? await gpuBranches(files) : [];
  const isForStorage = ({ devicePath }: RdmaPort): boolean => storagePaths.has(devicePath);
  const candidates = await readCards(
    files,
    all.filter((port) => !isForStorage(port)),
    branches,
  );
  const forStorage = await readCards(files, all.filter(isForStorage), branches);
  const { cards, missing } = fitToGpus(await chooseKind(files, candidates), candidates, forStorage, branches);
  const inUse = portsInUse(cards);
  const chosen = all.filter((port) => inUse.flat().includes(port));
  const isSure = !areFewAndEthernet(cards) || nearGpus(cards).length === FEW_CARDS;
  return {
    rails: chosen.filter(({ hasLink }) => isSure || hasLink),
    others: all.filter((port) => !chosen.includes(port)),
    doubtful: chosen.filter(({ hasLink }) => !isSure && !hasLink),
    missing: missing * (inUse[0]?.length ?? 1),
  };
}
