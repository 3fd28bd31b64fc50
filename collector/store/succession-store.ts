import { CursorStore } from './cursor-store.js';
import type { Database } from './database.js';

/** The cursor that holds the time of a restore or a promotion, until the next start has dealt with it. */
export const RESTORED_CURSOR = 'restored';

/** The later collector that has taken over. */
export interface FencedBy {
  epoch: number;
  /** The node, or the address of the collector, that told of it. */
  from: string;
}

/** What a standby must know of the collector that last ran on this store. It holds no secret. */
export interface Holder {
  address: string;
  /** Of every CA that the site has had, oldest first. The first `retiredCount` are retired. */
  pins: string[];
  retiredCount: number;
  certificateKeyId: string;
}

interface Succession {
  /** Absent until the first promotion. `formerAddresses` are those of the collectors that this one has replaced. */
  promotion: { epoch: number; formerAddresses: string[] };
  fencedBy: FencedBy;
  holder: Holder;
  /** A node counts towards the majority if it has been heard since then. */
  countedSinceMs: number;
  /** When the store last went back to a backup or a replica. */
  rollback: { atMs: number; lastWaveNumber: number };
}

/** Where this store stands among the site's collectors. */
export class SuccessionStore {
  private readonly cursors: CursorStore;

  constructor(private readonly database: Database) {
    this.cursors = new CursorStore(database);
  }

  get epoch(): number {
    return this.get('promotion')?.epoch ?? 0;
  }

  /** Litestream adds this table when it first opens a database. */
  get isReplicated(): boolean {
    return this.database.get("SELECT 1 FROM sqlite_schema WHERE name = '_litestream_seq'") !== undefined;
  }

  /** The collector learns from this, at its next start, that it may have lost records. */
  noteRollback(): void {
    const [lastWaveNumber = 0] = this.database.column<number>('SELECT coalesce(max(number), 0) FROM waves');
    const atMs = Date.now();
    this.save('rollback', { atMs, lastWaveNumber });
    this.cursors.save(RESTORED_CURSOR, atMs);
  }

  /**
   * Present for a wave from before the last rollback, whose steps and certificates may have been given ids that the
   * store lacks. New ids carry it, so that none is given twice.
   */
  rollbackMarkOf({ number }: { number: number }): string | undefined {
    const rollback = this.get('rollback');
    return rollback && number <= rollback.lastWaveNumber ? rollback.atMs.toString(36) : undefined;
  }

  get<Name extends keyof Succession>(name: Name): Succession[Name] | undefined {
    return this.cursors.get<Succession[Name] | null>(`succession.${name}`) ?? undefined;
  }

  save<Name extends keyof Succession>(name: Name, value: Succession[Name] | undefined): void {
    this.cursors.save(`succession.${name}`, value ?? null);
  }
}
