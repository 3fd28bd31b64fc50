import { join } from 'node:path';
import { AuditStore } from './access-stores.js';
import { AlertStore } from './alert-store.js';
import { CertificateStore } from './certificate-store.js';
import { ClockOffsets } from './clock-offsets.js';
import { type Database, lockFolder, MAIN_DATABASE, openDatabase } from './database.js';
import { DigestStore } from './digest-store.js';
import { FindingStore } from './finding-store.js';
import { HistoryStore } from './history-store.js';
import { IngestStores } from './ingest-stores.js';
import { JobStore } from './job-store.js';
import { MeasurementStore } from './measurement-store.js';
import { migrations } from './migrations/migrations.js';
import { DrainStore } from './node-record-store.js';
import { SiteStore } from './node-store.js';
import type { SampleStoreOptions } from './samples/sample-store.js';
import { VerdictStore } from './verdict-store.js';
import { WaveStore } from './wave-store.js';

/** Something that holds part of the store in memory, and changes both together. */
interface Cache {
  /** Reads the store anew. */
  load(): void;
  /** Writes what it has put off, as the last step of a commit. */
  flush?(): void;
}

/** All that a collector keeps. */
export class Store extends IngestStores {
  readonly waves: WaveStore;
  readonly verdicts: VerdictStore;
  readonly measurements: MeasurementStore;
  readonly digests: DigestStore;
  readonly audit: AuditStore;
  readonly certificates: CertificateStore;
  readonly findings: FindingStore;
  readonly history: HistoryStore;
  readonly jobs: JobStore;
  readonly alerts: AlertStore;
  readonly drains: DrainStore;
  readonly site: SiteStore;
  readonly clockOffsets: ClockOffsets;
  private readonly caches: Cache[] = [];
  private depth = 0;

  private constructor(
    database: Database,
    options: SampleStoreOptions,
    private readonly closeFiles: () => void,
  ) {
    super(database, options);
    this.waves = new WaveStore(database);
    this.verdicts = new VerdictStore(database);
    this.measurements = new MeasurementStore(database);
    this.digests = new DigestStore(database);
    this.audit = new AuditStore(database);
    this.certificates = new CertificateStore(database);
    this.findings = new FindingStore(database);
    this.history = new HistoryStore(database);
    this.jobs = new JobStore(database);
    this.alerts = new AlertStore(database);
    this.drains = new DrainStore(database);
    this.site = new SiteStore(database);
    this.clockOffsets = new ClockOffsets(database, this.samples);
    for (const cache of [this.clockOffsets, this.measurements, this.digests, this.certificates]) this.addCache(cache);
  }

  static open(options: SampleStoreOptions): Store {
    const unlock = lockFolder(options.dataDir);
    let database: Database | undefined;
    const closeFiles = (): void => {
      database?.close();
      unlock();
    };
    try {
      database = openDatabase(join(options.dataDir, MAIN_DATABASE), migrations, options);
      return new Store(database, options, closeFiles);
    } catch (error) {
      closeFiles();
      throw error;
    }
  }

  /** Loads the cache now, and again after each commit that fails. */
  addCache(cache: Cache): void {
    this.caches.push(cache);
    cache.load();
  }

  /** A transaction that may change caches. One inside another is part of it. */
  commit<T>(work: () => T): T {
    const isOutermost = this.depth++ === 0;
    try {
      return this.transaction(() => {
        const result = work();
        if (isOutermost) for (const cache of this.caches) cache.flush?.();
        return result;
      });
    } catch (error) {
      for (const cache of this.caches) cache.load();
      throw error;
    } finally {
      this.depth--;
    }
  }

  override close(): void {
    try {
      super.close();
    } finally {
      this.closeFiles();
    }
  }
}
