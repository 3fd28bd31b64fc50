import { formatDuration } from '../../shared/format.js';
import type { Logger } from '../../shared/logger.js';
import type { Labels } from '../../shared/model/measurement.js';
import { REPAIR_NAMES, type RepairAction, type RepairOrder } from '../../shared/model/repair.js';
import type { Assignment } from '../../shared/model/step.js';
import { nodeSubject } from '../../shared/model/subject.js';
import { type Cancel, sleep } from '../../shared/time/clock.js';
import { MINUTE_MS } from '../../shared/units.js';
import type { NodeContext } from '../checks/check-runner.js';
import { startTool } from '../checks/find-tool.js';
import { redactSecrets } from '../checks/redact-secrets.js';
import { combinedOutput, type ProcessOutcome } from '../host/processes.js';
import type { Outbox } from '../outbox.js';
import type { NodeTelemetry } from '../telemetry/node-telemetry.js';
import { ClearanceFile, type LogPosition } from '../uplink/clearance-file.js';
import { capture } from './capture.js';

const CAPTURED_KEY = 'captured';
const REPAIR_KEY = 'repair';
/** Captures are spaced out, because one fault often opens several findings, minutes apart. */
const BETWEEN_CAPTURES_MS = 10 * MINUTE_MS;
const COMMAND_DEADLINE_MS = 5 * MINUTE_MS;
/** The driver refuses a reset while another program, such as a health check, is briefly reading the GPUs. */
const IN_USE = /in use by another/i;
const RESET_TRIES = 3;
const RESET_RETRY_MS = 20_000;

/** The last order that was begun. It is stored before the command starts, so none is ever carried out twice. */
interface Begun {
  id: string;
  isResetting?: boolean;
}

interface LastCapture {
  request: string;
  /** The capture left out whatever could disturb the running job, so it is made again before a repair. */
  wasBesideJob?: boolean;
  /** The capture may be what took the machine down, so it is tried only once more, in safe mode. */
  isUnfinished?: boolean;
}

interface RepairerOptions {
  node(): NodeContext;
  telemetry: NodeTelemetry;
  outbox: Outbox;
  logger: Logger;
  /** Runs `work` while the agent has no handle on the driver. */
  withoutDriver(work: () => Promise<void>): Promise<void>;
}

/** Saves the evidence of each fault, carries out the repairs that the node's settings allow, and records what is cured. */
export class Repairer {
  private readonly stopping = new AbortController();
  private readonly clearance?: ClearanceFile;
  private wanted?: Assignment;
  private working?: Promise<void>;
  private nextCaptureMs = Number.NEGATIVE_INFINITY;
  private cancelTimer?: Cancel;

  constructor(private readonly options: RepairerOptions) {
    const { dataDir } = options.node().settings;
    this.clearance = dataDir === undefined ? undefined : new ClearanceFile(dataDir);
  }

  /** Reports a reset that the last run left unfinished. */
  recover(): void {
    const begun = this.options.outbox.getState<Begun>(REPAIR_KEY);
    if (begun?.isResetting) this.end(begun.id, 'the agent stopped in the middle of it');
  }

  /**
   * A repair order is acted on only when it arrives. The collector repeats it whenever the scheduler confirms its hold.
   */
  take(assignment: Assignment): void {
    this.wanted = assignment;
    this.work(assignment.repair);
    if (assignment.standing) this.clearance?.follow(assignment.standing, this.logPosition());
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    this.cancelTimer?.();
    await this.working;
  }

  private work(order?: RepairOrder): void {
    const { outbox, logger, node } = this.options;
    if (this.working || this.stopping.signal.aborted) return;
    const { clock, settings } = node();
    const request = this.wanted?.capture;
    const last = outbox.getState<LastCapture>(CAPTURED_KEY);
    const isNeeded = request !== last?.request || last?.isUnfinished || (order && last?.wasBesideJob);
    const isDue = request !== undefined && settings.capture.enabled && isNeeded;
    const waitMs = order ? 0 : this.nextCaptureMs - clock.monotonicMs();
    this.cancelTimer?.();
    if (isDue && waitMs > 0) this.cancelTimer = clock.after(waitMs, () => this.work());
    else if (isDue || order)
      this.working = (isDue ? this.capture(request) : this.repair(order as RepairOrder))
        .catch((error) => this.stopping.signal.aborted || logger.error({ err: error }, 'a capture or repair failed'))
        .then(() => {
          this.working = undefined;
          this.work();
        });
  }

  private async capture(request: string): Promise<void> {
    const { telemetry, outbox } = this.options;
    const node = this.options.node();
    const { signal } = this.stopping;
    this.nextCaptureMs = node.clock.monotonicMs() + BETWEEN_CAPTURES_MS;
    const wasBesideJob = telemetry.gpusBusy();
    const isRetry = outbox.getState<LastCapture>(CAPTURED_KEY)?.isUnfinished === true;
    outbox.setState({ [CAPTURED_KEY]: { request, isUnfinished: !isRetry } satisfies LastCapture });
    const isCautious = wasBesideJob || isRetry || telemetry.isDriverHung;
    const { hashes, contents, message } = await capture(node, telemetry.captureSources, { signal, isCautious });
    if (signal.aborted) return;
    outbox.addOutputs(contents);
    this.emit('captured', message, hashes);
    outbox.setState({ [CAPTURED_KEY]: { request, wasBesideJob } satisfies LastCapture });
  }

  private async repair(order: RepairOrder): Promise<void> {
    const { telemetry, outbox, logger } = this.options;
    const { settings, inventory } = this.options.node();
    const { id, bootId } = order;
    const action = settings.repair.allow.find((allowed) => allowed === order.action);
    if (!action || settings.repair.dryRun || bootId !== inventory.bootId) return;
    if (id === outbox.getState<Begun>(REPAIR_KEY)?.id) return;
    await telemetry.sampleNow();
    const { repair, waveId, maintenance } = this.wanted ?? {};
    if (telemetry.gpusBusy() || repair?.id !== id || waveId || maintenance || this.stopping.signal.aborted) return;

    outbox.setState({ [REPAIR_KEY]: { id, isResetting: action === 'reset-gpu' } });
    this.emit('repair-began', `The ${REPAIR_NAMES[action]} began`, { repair: id });
    logger.warn({ action, gpus: order.gpus }, 'repairing this node');
    if (action === 'reset-gpu') return this.options.withoutDriver(() => this.reset(order));
    // The collector sees a reboot by the new boot id. The shutdown itself may kill the command.
    const outcome = await this.run(action, []);
    if (outcome.ending === 'not-started' || outcome.exitCode) this.end(id, this.failureOf(outcome));
  }

  private async reset({ id, gpus }: RepairOrder): Promise<void> {
    // The UUIDs come from the collector and end up in a command line.
    if (!gpus.every((uuid) => /^GPU-[\da-f-]+$/i.test(uuid))) return this.end(id, 'the order names no GPU');
    const position = this.logPosition();
    const args = gpus.length > 0 ? ['-i', gpus.join()] : [];
    let outcome = await this.run('reset-gpu', args);
    for (let tries = 1; tries < RESET_TRIES && outcome.exitCode && IN_USE.test(combinedOutput(outcome)); tries++) {
      await sleep(this.options.node().clock, RESET_RETRY_MS, this.stopping.signal);
      if (this.wanted?.repair?.id !== id) break;
      outcome = await this.run('reset-gpu', args);
    }
    const failure = this.failureOf(outcome);
    this.end(id, failure);
    if (!failure && position) this.clearance?.noteReset(position);
  }

  private run(action: RepairAction, more: string[]): Promise<ProcessOutcome> {
    const node = this.options.node();
    const [program = '', ...args] = node.settings.repair[action === 'reboot' ? 'rebootCommand' : 'resetCommand'];
    const options = { deadlineMs: COMMAND_DEADLINE_MS, signal: this.stopping.signal };
    return startTool(node, { program, args: [...args, ...more] }, options).outcome;
  }

  private failureOf(outcome: ProcessOutcome): string | undefined {
    const { ending, exitCode } = outcome;
    if (exitCode === 0) return undefined;
    if (ending === 'timed-out') return `its command did not end within ${formatDuration(COMMAND_DEADLINE_MS / 1000)}`;
    const said = redactSecrets(combinedOutput(outcome), this.options.node().host.processes.environment);
    const how = exitCode === undefined ? `was ${ending.replace('-', ' ')}` : `exited with ${exitCode}`;
    return `its command ${how}: ${said.replace(/\s+/g, ' ').trim().slice(0, 300) || 'it said nothing'}`;
  }

  private end(id: string, failure: string | undefined): void {
    const message = failure ? `The repair failed: ${failure}` : 'The GPU reset ended';
    this.emit('repair-ended', message, { repair: id, ...(failure && { failure }) });
    this.options.outbox.setState({ [REPAIR_KEY]: { id } });
  }

  private emit(kind: string, message: string, details: Labels): void {
    const subject = nodeSubject(this.options.node().nodeId);
    this.options.telemetry.emitApartFromWaves({ kind, subject, message, details });
  }

  private logPosition(): LogPosition | undefined {
    const { inventory, clock } = this.options.node();
    const sequence = this.options.telemetry.kernelSequence;
    return sequence === undefined ? undefined : { bootId: inventory.bootId, sequence, atMs: clock.nowMs() };
  }
}
