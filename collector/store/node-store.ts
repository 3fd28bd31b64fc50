import { createHash } from 'node:crypto';
import { unique } from '../../shared/collections.js';
import type { NodeInventory } from '../../shared/model/inventory.js';
import type { ExpectedNode } from '../../shared/model/site.js';
import type { Database } from './database.js';

export interface StoredNode {
  id: string;
  name: string;
  hardwareId?: string;
  inventory: NodeInventory;
  /** Rises with each join. Certificates of an earlier generation are refused. */
  generation: number;
  joinedAtMs: number;
  lastSeenMs: number;
  /** Refused until an operator admits it. */
  revoked: boolean;
  /** It was removed, or another machine has taken its name. Its history stays. */
  retired: boolean;
  claim?: NameClaim;
}

/**
 * What is known of other machines that want a node's name. It is `contested` once another has asked for it while the
 * node was connected, and `imitated` where that one could not be told from the node. An operator makes it `open`.
 */
type NameClaim = 'contested' | 'imitated' | 'open';

type NodeRow = Omit<StoredNode, 'inventory' | 'hardwareId' | 'revoked' | 'retired' | 'claim'> & {
  claim: NameClaim | null;
  inventory: string;
  hardwareId: string | null;
  revoked: number;
  retired: number;
};

type Changes = Partial<Pick<StoredNode, 'generation' | 'revoked' | 'retired'>>;

/** The nodes that have joined. All are kept in memory; do not change what it returns. */
export class NodeStore {
  /** Rises with each change but that of `lastSeenMs`. */
  revision = 0;
  private readonly nodes = new Map<string, StoredNode>();
  private readonly idsByName = new Map<string, string>();
  /** By a hardware id or MAC address that they have or had. */
  private readonly nodesByMark = new Map<string, Set<StoredNode>>();
  private readonly seenSinceSaved = new Set<StoredNode>();

  constructor(private readonly database: Database) {
    const sql = `
      SELECT id, name, hardware_id AS hardwareId, generation, joined_at_ms AS joinedAtMs,
        last_seen_ms AS lastSeenMs, revoked, retired, inventory, claim
      FROM nodes JOIN node_inventories ON node_id = id LEFT JOIN name_claims USING (node_id) ORDER BY nodes.rowid`;
    for (const row of database.statement<NodeRow>(sql).iterate()) {
      const flags = { revoked: row.revoked === 1, retired: row.retired === 1 };
      this.remember({
        ...row,
        ...flags,
        hardwareId: row.hardwareId ?? undefined,
        claim: row.claim ?? undefined,
        inventory: JSON.parse(row.inventory),
      });
    }
  }

  get(id: string): StoredNode | undefined {
    return this.nodes.get(id);
  }

  /** No two nodes that are not retired share a name. */
  named(name: string): StoredNode | undefined {
    const node = this.nodes.get(this.idsByName.get(name) ?? '');
    return node?.name === name && !node.retired ? node : undefined;
  }

  /** For history: also the retired node that had the name last. */
  lastNamed(name: string): StoredNode | undefined {
    return this.named(name) ?? this.list({ withRetired: true }).findLast((node) => node.name === name);
  }

  list({ withRetired = false } = {}): StoredNode[] {
    return [...this.nodes.values()].filter((node) => withRetired || !node.retired);
  }

  /** The nodes, retired or not, that have had this machine's hardware id or one of its MAC addresses. */
  resembling(inventory: NodeInventory): StoredNode[] {
    return unique(marksOf(inventory).flatMap((mark) => [...(this.nodesByMark.get(mark) ?? [])]));
  }

  /** It stays known after the GPU has vanished or been replaced, which is when a vendor asks for it. */
  gpuSerial(uuid: string): string | undefined {
    return this.database.statement<{ serial: string }>('SELECT serial FROM gpu_serials WHERE uuid = ?').get(uuid)
      ?.serial;
  }

  /** Those whose UUID or serial holds any of the parts, in either case. A part has only letters, digits and dashes. */
  gpuSerialsHolding(parts: string[]): { uuid: string; serial: string }[] {
    const tests = parts.map(() => 'uuid LIKE ? OR serial LIKE ?').join(' OR ');
    const patterns = parts.flatMap((part) => [`%${part}%`, `%${part}%`]);
    return this.database.all(`SELECT uuid, serial FROM gpu_serials WHERE ${tests}`, ...patterns);
  }

  /** The id for a machine that is no known node. */
  newId({ name, host: { hardwareId } }: NodeInventory): string {
    // Derived, so that a collector restored from before the join gives the same one again.
    for (let attempt = 0; ; attempt++) {
      const digest = createHash('sha256').update(JSON.stringify([name, hardwareId, attempt]));
      const id = `node-${digest.digest('hex').slice(0, 16)}`;
      if (!this.nodes.has(id)) return id;
    }
  }

  /** Adds or updates a node, and retires any other of its name. Writes nothing where nothing changed. */
  save(id: string, inventory: NodeInventory, nowMs: number, changes: Changes = {}): void {
    const known = this.nodes.get(id);
    const fresh = { id, generation: 0, joinedAtMs: nowMs, lastSeenMs: nowMs, revoked: false };
    const hardwareId = inventory.host.hardwareId ?? known?.hardwareId;
    const node = { ...(known ?? fresh), name: inventory.name, hardwareId, inventory, retired: false, ...changes };
    const json = JSON.stringify(inventory);
    const flagsOf = ({ generation, revoked, retired }: StoredNode): string => [generation, revoked, retired].join();
    if (known && flagsOf(known) === flagsOf(node) && JSON.stringify(known.inventory) === json) return;
    const namesake = node.retired ? undefined : this.named(node.name);
    const replaced = namesake?.id === id ? undefined : namesake;
    this.database.transaction(() => {
      if (replaced) this.database.run('UPDATE nodes SET retired = 1 WHERE id = ?', replaced.id);
      const sql = `
        INSERT INTO nodes VALUES (@id, @name, @hardwareId, @generation, @joinedAtMs, @lastSeenMs, @revoked, @retired)
        ON CONFLICT (id) DO UPDATE SET
          name = @name, hardware_id = @hardwareId, generation = @generation, revoked = @revoked, retired = @retired`;
      this.database.run(sql, { ...node, revoked: Number(node.revoked), retired: Number(node.retired) });
      this.database.run('REPLACE INTO node_inventories VALUES (?, ?)', id, json);
      for (const { uuid, serial } of inventory.gpus)
        if (serial) this.database.run('INSERT OR IGNORE INTO gpu_serials VALUES (?, ?)', uuid, serial);
    })();
    if (replaced) replaced.retired = true;
    this.remember(known ? Object.assign(known, node) : node);
  }

  setClaim(node: StoredNode, claim: NameClaim | undefined): void {
    if (node.claim === claim) return;
    if (claim) this.database.run('REPLACE INTO name_claims VALUES (?, ?)', node.id, claim);
    else this.database.run('DELETE FROM name_claims WHERE node_id = ?', node.id);
    node.claim = claim;
  }

  /** In memory only, until `saveLastSeen`. */
  touch(id: string, nowMs: number): void {
    const node = this.nodes.get(id);
    if (!node) return;
    node.lastSeenMs = nowMs;
    this.seenSinceSaved.add(node);
  }

  saveLastSeen(): void {
    const update = this.database.statement('UPDATE nodes SET last_seen_ms = ? WHERE id = ?');
    this.database.transaction(() => {
      for (const { id, lastSeenMs } of this.seenSinceSaved) update.run(lastSeenMs, id);
    })();
    this.seenSinceSaved.clear();
  }

  private remember(node: StoredNode): void {
    this.revision++;
    this.nodes.set(node.id, node);
    if (!node.retired) this.idsByName.set(node.name, node.id);
    for (const mark of marksOf(node.inventory, node.hardwareId))
      this.nodesByMark.set(mark, (this.nodesByMark.get(mark) ?? new Set<StoredNode>()).add(node));
  }
}

/** Of physical NICs. Of an InfiniBand address only the last eight bytes stay the same from boot to boot. */
export function macsOf({ host }: NodeInventory): string[] {
  return unique(host.nics.flatMap(({ mac = '', virtual }) => (virtual || !/[1-9a-f]/.test(mac) ? [] : mac.slice(-23))));
}

function marksOf(inventory: NodeInventory, hardwareId = inventory.host.hardwareId): string[] {
  return [...(hardwareId ? [hardwareId] : []), ...macsOf(inventory)];
}

/** The nodes that the site expects, joined or not, with their racks and cabling. */
export class SiteStore {
  /** Rises with each change. */
  revision = 0;

  constructor(private readonly database: Database) {}

  /** What a file does not say of a node stays as it was, so racks and cabling can come from different files. */
  merge(nodes: readonly ExpectedNode[]): void {
    this.revision++;
    const sql =
      'INSERT INTO expected_nodes VALUES (?, ?) ON CONFLICT DO UPDATE SET placement = json_patch(placement, excluded.placement)';
    for (const { name, ...placement } of nodes) this.database.run(sql, name, JSON.stringify(placement));
  }

  remove(name: string): void {
    this.revision++;
    this.database.run('DELETE FROM expected_nodes WHERE name = ?', name);
  }

  /** Where both names are expected, both stay as they are. */
  rename(from: string, to: string): void {
    this.revision++;
    this.database.run('UPDATE OR IGNORE expected_nodes SET name = ? WHERE name = ?', to, from);
  }

  clear(): void {
    this.revision++;
    this.database.run('DELETE FROM expected_nodes');
  }

  list(): ExpectedNode[] {
    return this.database
      .all<{ name: string; placement: string }>('SELECT name, placement FROM expected_nodes')
      .map(({ name, placement }) => ({ name, ...JSON.parse(placement) }));
  }
}
