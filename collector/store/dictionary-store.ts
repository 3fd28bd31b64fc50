import { type Dictionary, decodeDictionary, hashOfDictionary } from '../../shared/codec/dictionary.js';
import type { Database } from './database.js';

/** One for live blocks and one for a backlog. */
const CACHED_PER_NODE = 2;

/** Each node's series dictionaries, stored once and for good. */
export class DictionaryStore {
  private readonly cache = new Map<string, Dictionary[]>();

  constructor(private readonly database: Database) {}

  /** It is remembered only once it is read, since a transaction around this may yet fail. */
  add(nodeId: string, bytes: Uint8Array): void {
    this.database.run('INSERT OR IGNORE INTO dictionaries VALUES (?, ?, ?)', nodeId, hashOfDictionary(bytes), bytes);
  }

  get(nodeId: string, hash: string): Dictionary | undefined {
    const cached = this.cache.get(nodeId)?.find((dictionary) => dictionary.hash === hash);
    if (cached) return cached;
    const stored = this.read(nodeId, hash);
    return stored && this.remember(nodeId, stored);
  }

  /** Reads the database, and neither uses nor fills the cache. */
  read(nodeId: string, hash: string): Dictionary | undefined {
    const sql = 'SELECT body FROM dictionaries WHERE node_id = ? AND hash = ?';
    const row = this.database.get<{ body: Buffer }>(sql, nodeId, hash);
    return row && decodeDictionary(row.body);
  }

  private remember(nodeId: string, dictionary: Dictionary): Dictionary {
    this.cache.set(nodeId, [dictionary, ...(this.cache.get(nodeId) ?? [])].slice(0, CACHED_PER_NODE));
    return dictionary;
  }
}
