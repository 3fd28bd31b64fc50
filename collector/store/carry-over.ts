// What a restore keeps of the store that it replaces, so that it lets nobody back in who was shut out since the backup.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { type AuthorityFile, authorityPath, pinsIn, readAuthorityFile, writeAuthorityFile } from './authority-file.js';
import { ANY_VERSION, type Database, MAIN_DATABASE, readDatabase } from './database.js';
import { SuccessionStore } from './succession-store.js';

export interface CarriedOver {
  /** Whether the replaced store went on from the backup, and so knew of every revocation since. */
  isComplete: boolean;
  /** How many are revoked that the backup did not have as revoked. */
  revokedTokens: number;
  revokedNodes: number;
  /** How many wait for `airworthy token confirm`. */
  heldTokens: number;
  /** Whether a rotation or retirement of the CA since the backup was kept. */
  keptAuthority: boolean;
}

interface TokenRow {
  secret_sha256: string;
  revoked_at_ms: number | null;
  /** Version 1 of the store has no such column. */
  held_at_ms?: number | null;
}

interface NodeRow {
  id: string;
  name: string;
  generation: number;
  revoked: number;
  retired: number;
}

interface Access {
  tokens: TokenRow[];
  nodes: NodeRow[];
}

function orNothing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    // A missing or damaged store is the usual reason for a restore.
    return undefined;
  }
}

const readAccess = (database: Database): Access => ({
  tokens: database.all('SELECT * FROM tokens'),
  nodes: database.all('SELECT nodes.*, inventory FROM nodes JOIN node_inventories ON node_id = id'),
});

const countRevoked = ({ tokens, nodes }: Access): [tokens: number, nodes: number] => [
  tokens.filter((token) => token.revoked_at_ms !== null).length,
  nodes.filter((node) => node.revoked).length,
];

/** Revoked tokens that the backup lacks are kept too, since a later backup may hold them. */
function carryTokens(restored: Database, tokens: TokenRow[], isComplete: boolean): void {
  const revoke = `
    INSERT INTO tokens VALUES (@id, @role, @name, @secret_sha256, @created_at_ms, @expires_at_ms, @revoked_at_ms, NULL)
    ON CONFLICT DO UPDATE SET revoked_at_ms = coalesce(revoked_at_ms, excluded.revoked_at_ms)`;
  const hold = 'UPDATE tokens SET held_at_ms = ? WHERE secret_sha256 = ?';
  for (const token of tokens) {
    if (token.revoked_at_ms !== null) restored.run(revoke, token);
    else if (isComplete) restored.run(hold, token.held_at_ms ?? null, token.secret_sha256);
  }
}

/** A node's generation makes its earlier certificates void, so it is kept even for a node that the backup lacks. */
function carryNodes(restored: Database, nodes: NodeRow[]): void {
  const update = `
    UPDATE nodes SET generation = @generation, hardware_id = coalesce(hardware_id, @hardware_id),
      revoked = iif(generation < @generation, @revoked, max(revoked, @revoked))
    WHERE id = @id AND generation <= @generation`;
  const insert = `
    INSERT INTO nodes (id, name, hardware_id, generation, joined_at_ms, last_seen_ms, revoked, retired)
    VALUES (@id, @name, @hardware_id, @generation, @joined_at_ms, @last_seen_ms, @revoked, @retired)`;
  const known = new Set(restored.column<string>('SELECT id FROM nodes'));
  const holders = restored.all<NodeRow>('SELECT id, name FROM nodes WHERE NOT retired');
  const holderIds = new Map(holders.map(({ id, name }) => [name, id]));
  for (const node of nodes) {
    if (known.has(node.id)) {
      restored.run(update, node);
      continue;
    }
    // A node that took another's name since the backup takes it again when it connects. Until then it is retired.
    const holderId = node.retired ? undefined : holderIds.get(node.name);
    if (holderId && !node.revoked) restored.run("REPLACE INTO name_claims VALUES (?, 'open')", holderId);
    restored.run(insert, { ...node, retired: holderId ? 1 : node.retired });
    restored.run('REPLACE INTO node_inventories VALUES (@id, @inventory)', node);
  }
}

/** A restore neither takes back a promotion nor lifts a fence. Only `promote` raises the collector epoch. */
function carryEpoch(restored: Database, replaced: Database): void {
  const [own, later] = [new SuccessionStore(restored), new SuccessionStore(replaced)];
  const fencedBy = later.get('fencedBy') ?? own.get('fencedBy');
  if (later.epoch > own.epoch) own.save('promotion', later.get('promotion'));
  own.save('fencedBy', fencedBy && fencedBy.epoch > own.epoch ? fencedBy : undefined);
}

/** Each rotation and each retirement adds one. */
const changesIn = (file: AuthorityFile): number => pinsIn(file).length + file.retiredPins.length;

/** The backup's keys would trust a retired CA again, and shut out the nodes that have moved to a later one. */
function carryAuthority(staging: string, folders: string[]): boolean {
  if (!existsSync(authorityPath(staging))) return false;
  const saved = readAuthorityFile(staging);
  const isLater = (file: AuthorityFile): boolean =>
    pinsIn(file)[0] === pinsIn(saved)[0] && changesIn(file) > changesIn(saved);
  const [latest] = folders
    .flatMap((folder) => orNothing(() => [readAuthorityFile(folder)].filter(isLater)) ?? [])
    .sort((left, right) => changesIn(right) - changesIn(left));
  if (latest) writeAuthorityFile(staging, latest);
  return latest !== undefined;
}

/**
 * `restored` is the main database in `staging`. `folders` are the collector's own, and then those that earlier
 * restores left, newest first. The first that holds this site's store says what was revoked.
 */
export function carryOver(restored: Database, staging: string, folders: string[]): CarriedOver {
  const before = readAccess(restored);
  const secrets = new Set(before.tokens.map((token) => token.secret_sha256));
  const countShared = ({ tokens }: Access): number => tokens.filter((token) => secrets.has(token.secret_sha256)).length;
  let later: Access | undefined;
  let isComplete = false;
  for (const folder of folders) {
    const found = orNothing(() => readDatabase(join(folder, MAIN_DATABASE), ANY_VERSION, readAccess));
    // Tokens are never deleted. So a store that shares none is another site's, and one that lacks any is older.
    if (!found || countShared(found) === 0) continue;
    later = found;
    orNothing(() =>
      readDatabase(join(folder, MAIN_DATABASE), ANY_VERSION, (replaced) => carryEpoch(restored, replaced)),
    );
    isComplete = folder === folders[0] && countShared(found) === secrets.size;
    break;
  }
  const usable = 'revoked_at_ms IS NULL AND (expires_at_ms IS NULL OR expires_at_ms > ?)';
  restored.transaction(() => {
    carryTokens(restored, later?.tokens ?? [], isComplete);
    carryNodes(restored, later?.nodes ?? []);
    if (!isComplete) restored.run(`UPDATE tokens SET held_at_ms = ? WHERE ${usable}`, Date.now(), Date.now());
  })();
  const [[tokensBefore, nodesBefore], [tokens, nodes]] = [countRevoked(before), countRevoked(readAccess(restored))];
  return {
    isComplete,
    revokedTokens: tokens - tokensBefore,
    revokedNodes: Math.max(0, nodes - nodesBefore),
    heldTokens: restored.column(`SELECT id FROM tokens WHERE held_at_ms IS NOT NULL AND ${usable}`, Date.now()).length,
    keptAuthority: carryAuthority(staging, folders),
  };
}
