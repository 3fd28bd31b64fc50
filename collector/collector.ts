import '../subsystems/index.js';
import { EventEmitter } from 'node:events';
import { hostname } from 'node:os';
import { isDeepStrictEqual } from 'node:util';
import type { Logger } from '../shared/logger.js';
import type { Finding } from '../shared/model/finding.js';
import type { Policy } from '../shared/model/rule.js';
import { resolvePolicy } from '../shared/policy/policy.js';
import { type Clock, systemClock } from '../shared/time/clock.js';
import { splitAddress } from '../shared/wire/join-token.js';
import { Authority } from './access/authority.js';
import { Certificates } from './certificates/certificates.js';
import type { CollectorEvents } from './collector-events.js';
import type { CollectorSettings } from './collector-settings.js';
import { Fleet } from './fleet.js';
import { Monitor } from './health/monitor.js';
import { JobViews } from './jobs/job-views.js';
import { JobWatch } from './jobs/job-watch.js';
import { RemoteWriter } from './remote-write/remote-writer.js';
import { Role } from './role.js';
import { Kubernetes } from './schedulers/kubernetes.js';
import type { Scheduler } from './schedulers/scheduler.js';
import type { DrainSettings } from './schedulers/settings.js';
import { Slurm } from './schedulers/slurm.js';
import { IngestServer } from './sources/agents/ingest-server.js';
import { PrometheusSource } from './sources/prometheus/prometheus-source.js';
import { unsetPrometheus } from './sources/prometheus/unset-source.js';
import { refuseUnpromoted } from './store/promotion.js';
import { largestSegmentBytes, Retention } from './store/samples/retention.js';
import { Store } from './store/store.js';
import { VerdictWriter } from './waves/verdict-writer.js';
import { WaveQueue } from './waves/wave-queue.js';
import { WaveRequests } from './waves/wave-requests.js';
import { WaveViews } from './waves/wave-views.js';

/** Less than an agent waits before it goes to a standby, so that two collectors never both count it. */
const OVERDUE_MS = 20_000;

/** Gives the scheduler that the settings name, if any. `signal` ends its calls when the collector stops. */
function createScheduler({ scheduler, slurm, kubernetes }: DrainSettings, signal: AbortSignal): Scheduler | undefined {
  if (scheduler === 'slurm') return new Slurm(slurm, signal);
  if (scheduler === 'kubernetes') return new Kubernetes(kubernetes, signal);
  return undefined;
}

interface CollectorOptions {
  settings: CollectorSettings;
  /** The site's changes to the default policy. */
  policyChanges?: unknown;
  clock: Clock;
  logger: Logger;
}

/** The collector's parts, wired together. The HTTP server stands on top of it. */
export class Collector {
  /** The defaults with the site's changes. */
  readonly policy: Policy;
  readonly settings: CollectorSettings;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly events: CollectorEvents = new EventEmitter().setMaxListeners(0) as CollectorEvents;
  readonly role: Role;
  readonly ingest: IngestServer;
  readonly prometheus?: PrometheusSource;
  readonly retention: Retention;
  readonly remoteWriters: RemoteWriter[];
  readonly fleet: Fleet;
  readonly verdictWriter: VerdictWriter;
  readonly queue: WaveQueue;
  readonly requests: WaveRequests;
  readonly waves: WaveViews;
  readonly certificates: Certificates;
  readonly scheduler?: Scheduler;
  readonly monitor: Monitor;
  readonly jobWatch: JobWatch;
  readonly jobs: JobViews;
  private readonly stopping = new AbortController();

  private constructor(
    { settings, policyChanges, clock, logger }: CollectorOptions,
    readonly store: Store,
    readonly authority: Authority,
  ) {
    const { events } = this;
    this.settings = settings;
    this.policy = resolvePolicy(policyChanges);
    this.clock = clock;
    this.logger = logger;
    const role = new Role({
      store,
      events,
      clock,
      logger,
      standbys: settings.grpc.standbys,
      isPresent: (nodeId) => this.isPresent(nodeId),
      onActive: (isFirst) => this.carryOn(isFirst),
    });
    this.role = role;
    this.ingest = new IngestServer({
      mayAssign: () => role.hasBeenActive,
      stores: store,
      authority,
      clock,
      logger,
      durable: settings.fsync,
      threaded: clock === systemClock,
      largestSegmentBytes: largestSegmentBytes(settings.retention),
      quota: settings.quota,
      standbys: settings.grpc.standbys,
      certificateLifetimeMs: settings.grpc.certificateLifetime * 1000,
      events,
    });
    this.retention = new Retention({ stores: store, settings: settings.retention, ingest: this.ingest, logger });
    this.remoteWriters = settings.remoteWrite.map((target) => new RemoteWriter({ stores: store, target, logger }));
    const source = settings.sources.prometheus;
    this.prometheus =
      source && new PrometheusSource({ store, settings: source, ingest: this.ingest, events, clock, logger });
    const fleet = new Fleet(store, [this.prometheus ?? unsetPrometheus(store.nodes), this.ingest], events);
    const certificates = new Certificates({ settings, store, clock, logger });
    const verdictWriter = new VerdictWriter({
      role,
      store,
      events,
      clock,
      logger,
      onOutcome: (result) => {
        // First, so that a certificate is superseded for the failed checks, and not for the quarantine that follows.
        certificates.noteFailures(result.wave, result.nodes);
        this.monitor.takeOutcome(result);
      },
      onVerdict: (wave, node) => {
        certificates.certify(wave, node);
        this.monitor.takeVerdict(wave, node);
      },
    });
    const findingsAgainst = (nodeId: string): Finding[] => this.monitor.clashesOf(nodeId);
    const queue = new WaveQueue({ role, store, fleet, verdictWriter, findingsAgainst, events, clock, logger });
    const canLend = (nodeId: string): boolean => this.monitor.canLend(nodeId);
    this.fleet = fleet;
    this.certificates = certificates;
    this.verdictWriter = verdictWriter;
    this.queue = queue;
    this.waves = new WaveViews({ store, fleet, queue, clock, events });
    this.requests = new WaveRequests({
      store,
      fleet,
      verdictWriter,
      queue,
      clock,
      policy: this.policy,
      rampSeconds: settings.ramp,
      canLend,
      waves: this.waves,
    });
    this.scheduler = createScheduler(settings.drain, this.stopping.signal);
    this.monitor = new Monitor(this);
    this.jobWatch = new JobWatch(this);
    this.jobs = new JobViews(this);
    this.ingest.admission.onReplacing = (oldId, newId) => this.monitor.takeReplacement(oldId, newId);
  }

  static async start(options: CollectorOptions): Promise<Collector> {
    const { settings, clock, logger } = options;
    const release = clock.hold();
    let opened: { close(): unknown } | undefined;
    try {
      refuseUnpromoted(settings.dataDir, settings.grpc.standbys);
      const store = Store.open({ dataDir: settings.dataDir, clock, logger, durable: settings.fsync });
      opened = store;
      const collector = new Collector(options, store, await Authority.open(settings.dataDir));
      opened = collector;
      collector.queue.resume();
      collector.verdictWriter.resume();
      collector.monitor.start();
      collector.jobWatch.start();
      await collector.ingest.listen(splitAddress(settings.grpc.listen));
      collector.recordHolder();
      collector.authority.on('change', () => collector.recordHolder());
      for (const job of [collector.retention, ...collector.remoteWriters]) job.start();
      collector.prometheus?.start(collector.monitor);
      return collector;
    } catch (error) {
      await opened?.close();
      throw error;
    } finally {
      release();
    }
  }

  /** What join tokens name. No other machine can reach "all addresses", so this machine's name stands for that. */
  get joinAddress(): string {
    return this.settings.grpc.advertise ?? this.ingest.address.replace(/^(0\.0\.0\.0|\[::\])/, hostname());
  }

  /** A cut connection looks open for over a minute, so the node's samples must also be on time. */
  private isPresent(nodeId: string): boolean {
    if (!this.ingest.isConnected(nodeId)) return false;
    const dueAtMs = this.monitor.nextBlockAtMs(nodeId) ?? Number.POSITIVE_INFINITY;
    return this.clock.nowMs() - Math.max(dueAtMs, this.ingest.lastHeardMs(nodeId) ?? 0) < OVERDUE_MS;
  }

  /** Takes up what was held back while this collector was not active. */
  private carryOn(isFirst: boolean): void {
    for (const { id } of isFirst ? this.store.nodes.list() : []) this.fleet.assign(id, {});
    this.verdictWriter.resume();
    this.queue.startWhatCan();
    this.monitor.carryOn();
  }

  private recordHolder(): void {
    const { pins, active } = this.authority;
    const { keyId: certificateKeyId } = this.certificates.publicKey;
    const holder = { address: this.joinAddress, pins, retiredCount: pins.length - active.length, certificateKeyId };
    if (!isDeepStrictEqual(holder, this.store.succession.get('holder'))) this.store.succession.save('holder', holder);
  }

  /** Running waves go on when a collector next starts on the folder. */
  async close(): Promise<void> {
    this.role.stop();
    this.queue.suspend();
    this.waves.stop();
    await this.verdictWriter.stop();
    this.stopping.abort();
    await this.prometheus?.stop();
    await this.jobWatch.stop();
    await this.monitor.stop();
    await Promise.all([this.retention, ...this.remoteWriters].map((job) => job.stop()));
    await this.ingest.close().finally(() => this.store.close());
  }
}
