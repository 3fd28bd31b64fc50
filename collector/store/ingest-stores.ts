import { NodeAuthorityStore, TokenStore } from './access-stores.js';
import { CursorStore, HeldBlocks } from './cursor-store.js';
import type { Database } from './database.js';
import { GapStore, RecordReceipts } from './delivery-stores.js';
import { DictionaryStore } from './dictionary-store.js';
import { EventStore } from './event-store.js';
import { NodeRecordStore } from './node-record-store.js';
import { NodeStore } from './node-store.js';
import { OutputStore } from './output-store.js';
import { ResultStore } from './result-store.js';
import { SampleStore, type SampleStoreOptions } from './samples/sample-store.js';
import { SuccessionStore } from './succession-store.js';

/** All that agents fill. The main database stays its opener's to close. */
export class IngestStores {
  readonly nodes: NodeStore;
  readonly nodeRecords: NodeRecordStore;
  readonly tokens: TokenStore;
  readonly nodeAuthorities: NodeAuthorityStore;
  readonly recordReceipts: RecordReceipts;
  readonly events: EventStore;
  readonly results: ResultStore;
  readonly outputs: OutputStore;
  readonly gaps: GapStore;
  readonly dictionaries: DictionaryStore;
  readonly samples: SampleStore;
  readonly cursors: CursorStore;
  readonly heldBlocks: HeldBlocks;
  readonly succession: SuccessionStore;

  constructor(
    readonly database: Database,
    options: SampleStoreOptions,
  ) {
    this.nodes = new NodeStore(database);
    this.nodeRecords = new NodeRecordStore(database);
    this.tokens = new TokenStore(database);
    this.nodeAuthorities = new NodeAuthorityStore(database);
    this.recordReceipts = new RecordReceipts(database);
    this.events = new EventStore(database);
    this.results = new ResultStore(database);
    this.outputs = new OutputStore(database);
    this.gaps = new GapStore(database);
    this.cursors = new CursorStore(database);
    this.heldBlocks = new HeldBlocks(database);
    this.succession = new SuccessionStore(database);
    this.dictionaries = new DictionaryStore(database);
    this.samples = new SampleStore(database, this.dictionaries, options);
  }

  /** One commit of the main database. */
  transaction<T>(work: () => T): T {
    return this.database.transaction(work)();
  }

  close(): void {
    try {
      this.nodes.saveLastSeen();
    } finally {
      this.samples.close();
    }
  }
}
