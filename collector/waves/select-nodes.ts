import type { NodeSelection } from '../../shared/api/requests.js';
import { AirworthyError, suggest } from '../../shared/errors.js';
import { compressHostList, expandHostList } from '../../shared/host-list.js';
import { hasNoAgent, isReplayed } from '../../shared/model/inventory.js';
import { hasLabels } from '../../shared/rules/measurement.js';
import type { Fleet, FleetNode } from '../fleet.js';
import type { Store } from '../store/store.js';

/** The named ones of `nodes`. A name that is not among them is an error, so that a typo cannot leave a node out. */
export function nodesNamed<Node extends { name: string }>(
  nodes: readonly Node[],
  hostList: string,
  where: string,
): Node[] {
  const names = new Set(expandHostList(hostList));
  const known = new Set(nodes.map(({ name }) => name));
  const unknown = [...names].filter((name) => !known.has(name));
  if (unknown.length > 0) {
    const hint = unknown.length === 1 && known.size < 5000 ? suggest(unknown[0] ?? '', known) : '';
    throw new AirworthyError('not-found', `${where} has no node ${compressHostList(unknown).slice(0, 500)}${hint}`);
  }
  return nodes.filter(({ name }) => names.has(name));
}

/** One of a wave's nodes, by its id, or by the name that it had then or has now. */
export function nodeNamed<Judged extends { node: { id: string; name: string } }>(
  nodes: readonly Judged[],
  name: string,
  store: Pick<Store, 'nodes'>,
): Judged | undefined {
  const id = store.nodes.named(name)?.id ?? name;
  return nodes.find(({ node }) => node.id === id) ?? nodes.find(({ node }) => node.name === name);
}

/** The nodes that meet every part of the selection; all of them where it has none. */
export function selectNodes(fleet: readonly FleetNode[], { nodes, racks, labels }: NodeSelection): FleetNode[] {
  if (fleet.length === 0)
    throw new AirworthyError('not-found', 'no node has joined: `airworthy token` prints the line that joins one');
  const knownRacks = new Set(fleet.flatMap(({ rack }) => rack ?? []));
  for (const rack of racks ?? []) {
    if (!knownRacks.has(rack))
      throw new AirworthyError('not-found', `there is no rack "${rack}"${suggest(rack, knownRacks)}`);
  }
  const selected = (nodes === undefined ? fleet : nodesNamed(fleet, nodes, 'the fleet')).filter(
    (node) => (!racks?.length || racks.includes(node.rack ?? '')) && hasLabels(node.labels, labels),
  );
  if (selected.length === 0) throw new AirworthyError('not-found', 'no node meets the selection');
  return selected;
}

/** Retired nodes are found too. The whole fleet is listed only if a name is not among the present nodes. */
export function idsOfHostList(fleet: Fleet, hostList: string): string[] {
  const names = expandHostList(hostList);
  const present = names.flatMap((name) => (fleet.find(name)?.name === name ? fleet.require(name) : []));
  const isWhole = present.length > 0 && present.length === names.length;
  return (isWhole ? present : selectNodes(fleet.listWithRetired(), { nodes: hostList })).map(({ id }) => id);
}

/** A node that has no agent can run no check. It is an error to name one, and any other selection leaves it out. */
export function withAgents(
  selected: readonly FleetNode[],
  areNamed: boolean,
): { kept: FleetNode[]; leftOut: string[] } {
  const kept = selected.filter(({ inventory }) => !hasNoAgent(inventory));
  const leftOut = selected.filter(({ inventory }) => hasNoAgent(inventory)).map(({ name }) => name);
  if (leftOut.length === 0 || (!areNamed && kept.length > 0)) return { kept, leftOut };
  const fix = '`airworthy token` prints the line that starts one';
  throw new AirworthyError(
    'invalid-input',
    `no wave can run on a node that has no agent: ${compressHostList(leftOut)}. ${fix}`,
  );
}

/** A log can take no load, so a replayed node runs no check and earns no certificate. */
export function refuseReplayed(nodes: readonly Pick<FleetNode, 'name' | 'inventory'>[]): void {
  const names = nodes.filter(({ inventory }) => isReplayed(inventory)).map(({ name }) => name);
  if (names.length > 0)
    throw new AirworthyError(
      'invalid-input',
      `no wave can run on a node that is replayed from a log: ${compressHostList(names)}`,
    );
}
