import { messageOf } from '../shared/errors.js';
import type { Logger } from '../shared/logger.js';
import type { HostInventory, Lack, NodeInventory } from '../shared/model/inventory.js';
import type { AgentStatus, Assignment } from '../shared/model/step.js';
import { nodeSubject, type Subject } from '../shared/model/subject.js';
import type { Clock } from '../shared/time/clock.js';
import { PeriodicJobs } from '../shared/time/periodic-jobs.js';
import { version } from '../shared/version.js';
import type { CheckRunner, Lacks, NodeContext } from './checks/check-runner.js';
import { nodeSeenBy } from './checks/given-gpus.js';
import type { Host } from './host/host.js';
import type { GpuSystem } from './host/nvml.js';
import type { Outbox } from './outbox.js';
import { ownAddress } from './own-address.js';
import { readParts } from './read-parts.js';
import { Repairer } from './repair/repairer.js';
import { Restater } from './restater.js';
import { watchSafety } from './safety-guard.js';
import type { AgentSettings } from './settings/agent-settings.js';
import { StepWorker } from './steps/step-worker.js';
import { NodeTelemetry } from './telemetry/node-telemetry.js';
import type { CreateSources } from './telemetry/source.js';

/** In sample periods, so that a node that samples rarely also scans its inventory rarely. */
const PERIODS_BETWEEN_SCANS = 60;

export interface NodeRuntimeOptions {
  nodeId: string;
  host: Host;
  clock: Clock;
  settings: AgentSettings;
  hostInventory: HostInventory;
  runners: readonly CheckRunner[];
  sources: readonly CreateSources[];
  outbox: Outbox;
  logger: Logger;
  brief?: boolean;
  mayLoadSomeGpus?: boolean;
  onInventory?(inventory: NodeInventory): void;
  onStatus?(status: AgentStatus): void;
}

/** All of an agent but its link to the collector: telemetry, steps and the guard that stops unsafe load. */
export class NodeRuntime {
  inventory: NodeInventory;
  private readonly jobs: PeriodicJobs;
  private readonly telemetry: NodeTelemetry;
  private readonly worker: StepWorker;
  private readonly restater: Restater;
  private readonly repairer: Repairer;
  private isInMaintenance = false;
  private isResetting = false;
  private lastStatus = '';

  constructor(private readonly options: NodeRuntimeOptions) {
    const { host, clock, settings, hostInventory, logger } = options;
    this.inventory = initialInventory(host, settings, hostInventory);
    this.jobs = new PeriodicJobs(clock, logger);
    this.telemetry = new NodeTelemetry({
      ...options,
      jobs: this.jobs,
      inventory: hostInventory,
      currentWaveId: () => this.worker.waveId,
      onEvents: (events) => this.worker.noteEvents(events),
      onHazard: (reason, subject) => this.stopUnsafeLoad(reason, subject),
    });
    this.restater = new Restater(options.nodeId, options.outbox, this.telemetry);
    this.worker = new StepWorker({
      ...options,
      node: () => this.node,
      scanInventory: () => this.scanInventory(),
      gpusBusy: (gpus) => this.telemetry.sampleNow().then(() => this.telemetry.gpusBusy(gpus)),
      hazard: () => this.telemetry.hazard(),
      onChange: () => this.reportStatus(),
    });
    this.repairer = new Repairer({
      ...options,
      node: () => this.node,
      telemetry: this.telemetry,
      withoutDriver: (work) => this.withoutDriver(work),
    });
  }

  private get isReleased(): boolean {
    return this.isInMaintenance || this.isResetting;
  }

  get node(): NodeContext {
    const { nodeId, host, clock, settings, mayLoadSomeGpus } = this.options;
    const { gpus, driverVersion, host: inventory } = this.inventory;
    return {
      nodeId,
      host,
      clock,
      settings,
      telemetry: this.telemetry,
      inventory,
      gpus,
      driverVersion,
      mayLoadSomeGpus,
    };
  }

  async start(): Promise<void> {
    const { host, settings, hostInventory } = this.options;
    // This comes first, so that what the kernel logged while no agent ran counts for the wave that held the node.
    this.worker.resume();
    await this.telemetry.start();
    this.inventory = { ...this.inventory, address: await ownAddress(host, settings, hostInventory) };
    await this.scanInventory();
    this.telemetry.watch(() => this.reportStatus());
    watchSafety({
      telemetry: this.telemetry,
      settings: this.options.settings,
      gpus: () => this.inventory.gpus,
      onUnsafe: (reason, subject) => {
        if (this.worker.isLoading) this.stopUnsafeLoad(reason, subject);
      },
    });
    this.jobs.every('inventory', this.telemetry.periodMs * PERIODS_BETWEEN_SCANS, () =>
      this.worker.waveId === undefined && !this.isReleased ? this.scanInventory() : undefined,
    );
    this.reportStatus();
  }

  /** Undoes what killed steps left behind. Only for the process that holds the node's spool: no other step runs then. */
  async recover(): Promise<void> {
    const { runners, logger } = this.options;
    this.repairer.recover();
    for (const runner of runners) {
      await runner
        .recover?.(this.node)
        .catch((error) => logger.error({ err: error, check: runner.descriptor.id }, 'could not clean up'));
    }
  }

  assign(assignment: Assignment): void {
    this.worker.assign(assignment);
    for (const part of [this.restater, this.repairer]) {
      try {
        part.take(assignment);
      } catch (error) {
        // A full disk must not end the stream, which is what empties the spool. The next assignment tries again.
        this.options.logger.error({ err: error }, "could not keep or report the node's faults");
      }
    }
    if (assignment.maintenance === this.isInMaintenance) return;
    this.isInMaintenance = assignment.maintenance;
    this.followRelease().catch((error) =>
      this.options.logger.error({ err: error }, 'could not enter or leave maintenance'),
    );
  }

  /** Gives the check whose load was ended, once its processes are gone. */
  async stopLoad(reason: string, subject: Subject = nodeSubject(this.options.nodeId)): Promise<string | undefined> {
    const wasLoading = this.worker.isLoading;
    // The load ends first: recording it may fail on a full disk.
    const stopped = this.worker.stopLoad(reason);
    if (wasLoading) this.telemetry.emit({ kind: 'load-stopped', subject, message: `Load was stopped: ${reason}` });
    return stopped;
  }

  async stop(): Promise<void> {
    await Promise.all([this.worker.stop(), this.repairer.stop()]);
    this.jobs.stop();
    this.telemetry.stop();
  }

  private async withoutDriver(work: () => Promise<void>): Promise<void> {
    this.isResetting = true;
    try {
      await this.followRelease();
      await work();
    } finally {
      this.isResetting = false;
      await this.followRelease();
    }
  }

  private async followRelease(): Promise<void> {
    if (this.isReleased) await this.telemetry.release();
    else {
      this.telemetry.resume();
      await this.scanInventory();
    }
    this.reportStatus();
  }

  private stopUnsafeLoad(reason: string, subject: Subject): void {
    const { logger } = this.options;
    if (this.worker.waveId === undefined || this.worker.isLoadStopped) return;
    logger.warn({ reason }, 'stopping unsafe load');
    this.stopLoad(reason, subject).catch((error) => logger.error({ err: error }, 'could not record the stop'));
  }

  private async scanInventory(): Promise<void> {
    const { runners, host, onInventory } = this.options;
    const before = JSON.stringify(this.inventory);
    const system: Partial<GpuSystem> = await this.telemetry.describeGpus().catch(() => ({}));
    const { gpus = [], driverVersion, cudaVersion } = system;
    const checks = await scanChecks({ ...this.node, gpus, driverVersion }, runners);
    const parts = await readParts(host.files);
    this.inventory = { ...this.inventory, gpus, parts, driverVersion, cudaVersion, ...checks };
    if (JSON.stringify(this.inventory) !== before) onInventory?.(this.inventory);
  }

  private reportStatus(): void {
    const step = this.worker.status;
    const status: AgentStatus = {
      step,
      busy: !this.worker.isLoading && this.telemetry.gpusBusy(),
      released: this.isReleased,
    };
    const summary = `${step?.id}|${step?.arrivals.length}|${status.busy}|${status.released}`;
    if (summary === this.lastStatus) return;
    this.lastStatus = summary;
    this.options.onStatus?.(status);
  }
}

/** What a node can say of itself before it has an id, which is all that joining needs. Its address is chosen later. */
export function initialInventory(host: Host, settings: AgentSettings, inventory: HostInventory): NodeInventory {
  const { allow, dryRun } = settings.repair;
  return {
    name: settings.name ?? inventory.hostname,
    address: settings.address ?? '127.0.0.1',
    rack: settings.rack,
    labels: settings.labels,
    simulated: host.simulated,
    agentVersion: version,
    host: inventory,
    gpus: [],
    lacks: [],
    notApplicable: [],
    ...(allow.length > 0 && { repairs: { actions: allow, dryRun } }),
  };
}

/** Which of these checks do not apply to the node, and what it lacks for the others. */
async function scanChecks(
  node: NodeContext,
  runners: readonly CheckRunner[],
): Promise<Pick<NodeInventory, 'lacks' | 'notApplicable'>> {
  const applicable = runners.filter(
    (runner) => runner.notApplicable?.(nodeSeenBy(runner.descriptor, node)) === undefined,
  );
  const lacksOf = async (runner: CheckRunner): Promise<Lack[]> => {
    const unknown = (error: unknown): Lacks => [{ what: messageOf(error), fix: 'Run `airworthy doctor` on the node.' }];
    const lacks = (await runner.lacks?.(nodeSeenBy(runner.descriptor, node)).catch(unknown)) ?? [];
    return lacks.map((lack) => ({ ...lack, check: runner.descriptor.id }));
  };
  return {
    lacks: (await Promise.all(applicable.map(lacksOf))).flat(),
    notApplicable: runners.filter((runner) => !applicable.includes(runner)).map(({ descriptor }) => descriptor.id),
  };
}
