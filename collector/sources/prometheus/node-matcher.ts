import { type Dictionary, encodeDictionary, hashOfDictionary } from '../../../shared/codec/dictionary.js';
import { largestGroup } from '../../../shared/collections.js';
import { hasNoAgent, NO_ADDRESS, type NodeInventory } from '../../../shared/model/inventory.js';
import type { Columns } from '../../../shared/rules/telemetry/gauges.js';
import { DAY_MS } from '../../../shared/units.js';
import type { CollectorEvents } from '../../collector-events.js';
import type { StoredNode } from '../../store/node-store.js';
import type { Store } from '../../store/store.js';
import { type ExportedFleet, type ExportedNode, STALE_MS } from './exported-fleet.js';

/** A node that went away longer than this before the first start has left the fleet. */
const GONE_MS = DAY_MS;

function inventoryOf({ name, instance = '', driverVersion, gpus }: ExportedNode): NodeInventory {
  const unknown = { bootId: 'unknown', os: '', kernel: '', cpuModel: '', cpuCount: 0, memoryBytes: 0 };
  return {
    name,
    source: 'prometheus',
    address: instance,
    labels: {},
    simulated: false,
    agentVersion: '',
    host: { hostname: name, ...unknown, environment: 'bare-metal', nics: [] },
    driverVersion,
    gpus: gpus.map(({ uuid, index, name: model = 'GPU', pciAddress = `${NO_ADDRESS}${index}` }) => ({
      uuid,
      index,
      name: model,
      pciDeviceId: '',
      pciAddress,
    })),
    lacks: [],
    notApplicable: [],
  };
}

/** For one page: which stored node each exported one is. It is known by its name, or else by most of its GPUs. */
export class NodeMatcher {
  private readonly owners = new Map<string, StoredNode>();
  private readonly retired = new Map<string, StoredNode>();
  private readonly matched = new Map<ExportedNode, { id: string; columns?: Columns }>();
  private readonly dictionaries = new Map<Columns, Dictionary>();

  /** Without `events` it adds and changes no node. */
  constructor(
    private readonly store: Pick<Store, 'nodes' | 'dictionaries'>,
    private readonly fleet: ExportedFleet,
    private readonly events?: CollectorEvents,
  ) {
    for (const node of store.nodes.list({ withRetired: true })) {
      if (!node.retired) this.index(node);
      else if (hasNoAgent(node.inventory)) this.retired.set(node.name, node);
    }
  }

  /** Gives the stored node's id. Undefined if the node has an agent, is revoked, or is read under another name. */
  idOf(node: ExportedNode, columns?: Columns): string | undefined {
    const { nodes } = this.store;
    const known = this.matched.get(node);
    const isKnown = known !== undefined && known.columns === (columns ?? known.columns);
    const stored = known ? nodes.get(known.id) : this.find(node);
    if (stored && (stored.revoked || !hasNoAgent(stored.inventory))) return undefined;
    if (isKnown || !this.events) return stored?.id;
    const namesake = stored && stored.name !== node.name ? this.fleet.named(stored.name) : undefined;
    // Two exporters on one machine may give it two names. It takes the other only once the first has gone.
    if (namesake && node.readAtMs - namesake.readAtMs <= STALE_MS) return undefined;
    const id = this.save(node, stored);
    this.matched.set(node, { id, columns });
    return id;
  }

  /** Adds the nodes of a history that ends at `endMs`. A node's earlier names get the id of its last. */
  addPast(endMs: number): Map<ExportedNode, string> {
    const ids = new Map<ExportedNode, string>();
    const added = new Set<string>();
    for (const node of this.fleet.nodes.sort((left, right) => right.readAtMs - left.readAtMs)) {
      const stored = this.find(node);
      if (stored && !hasNoAgent(stored.inventory)) continue;
      const isNew = !added.has(stored?.id ?? '');
      const id = stored && !isNew ? stored.id : this.save(node, stored, endMs - node.readAtMs > GONE_MS);
      if (isNew) this.store.nodes.touch(id, node.readAtMs);
      added.add(id);
      ids.set(node, id);
    }
    this.store.nodes.saveLastSeen();
    return ids;
  }

  dictionaryOf(nodeId: string, columns: Columns): Dictionary {
    const known = this.dictionaries.get(columns);
    if (known) return known;
    const bytes = encodeDictionary(columns.series);
    this.store.dictionaries.add(nodeId, bytes);
    const dictionary = this.store.dictionaries.get(nodeId, hashOfDictionary(bytes)) as Dictionary;
    this.dictionaries.set(columns, dictionary);
    return dictionary;
  }

  private find({ name, gpus }: ExportedNode): StoredNode | undefined {
    const owners = gpus.flatMap(({ uuid }) => this.owners.get(uuid) ?? []);
    const most = largestGroup(owners, (owner) => owner);
    const owner = most.length * 2 > gpus.length ? most[0] : undefined;
    // An agent may know its machine by another name than the exporter does.
    if (owner && !hasNoAgent(owner.inventory)) return owner;
    return this.store.nodes.named(name) ?? owner ?? this.retired.get(name);
  }

  private save(node: ExportedNode, stored: StoredNode | undefined, retired = false): string {
    const { nodes } = this.store;
    const inventory = inventoryOf(node);
    const [id, { revision }] = [stored?.id ?? nodes.newId(inventory), nodes];
    nodes.save(id, inventory, node.firstAtMs, { retired });
    this.index(nodes.get(id) as StoredNode);
    if (nodes.revision !== revision) this.events?.emit('inventory', id, inventory);
    return id;
  }

  /** An agent's node comes first, unless it is revoked: its GPUs may be in use elsewhere then. */
  private index(node: StoredNode): void {
    if (node.revoked && !hasNoAgent(node.inventory)) return;
    for (const { uuid } of node.inventory.gpus) {
      const other = this.owners.get(uuid);
      if (!other || hasNoAgent(other.inventory)) this.owners.set(uuid, node);
    }
  }
}
