import { AirworthyError, messageOf } from '../../shared/errors.js';
import { formatDuration } from '../../shared/format.js';
import type { Logger } from '../../shared/logger.js';
import type { GpuInfo } from '../../shared/model/inventory.js';
import { lacksFor } from '../../shared/model/inventory.js';
import type { Json } from '../../shared/model/json.js';
import type { ResultStatus } from '../../shared/model/result.js';
import { type BarrierArrival, type BarrierRelease, START_BARRIER, type Step } from '../../shared/model/step.js';
import { type Cancel, type Clock, sleep, withTimeout } from '../../shared/time/clock.js';
import type { CheckContext, CheckRunner, NodeContext, WaveMemory } from '../checks/check-runner.js';
import { describeLeftOut, nodeSeenBy } from '../checks/given-gpus.js';
import { ResultBuilder, type StepOutcome } from '../checks/result-builder.js';
import { StepTools } from './step-tools.js';

interface BarrierOptions {
  step: Step;
  clock: Clock;
  signal: AbortSignal;
  fleetNowMs(): number;
  onArrival(): void;
}

/** A step's meeting points with its other members. */
class Barriers {
  /** Every arrival so far is kept, so that a collector that restarts can release the barriers again. */
  readonly arrivals: BarrierArrival[] = [];
  private readonly waiting = new Map<string, Waiter>();
  private released: BarrierRelease[];

  constructor(private readonly options: BarrierOptions) {
    const { signal, step } = options;
    this.released = step.releases;
    signal.addEventListener('abort', () => {
      for (const { reject } of this.waiting.values()) reject(signal.reason);
    });
  }

  async meet<Payload extends Json>(name: string, payload?: Payload): Promise<(Payload | undefined)[]> {
    const { step, clock, signal, fleetNowMs, onArrival } = this.options;
    signal.throwIfAborted();
    if (step.members.length === 1) return [(payload ?? null) as Payload];
    const release = await new Promise<BarrierRelease>((resolve, reject) => {
      this.waiting.set(name, { resolve, reject });
      this.arrivals.push({ name, payload: payload ?? null });
      onArrival();
      this.release(this.released);
    });
    await sleep(clock, Math.max(0, release.atMs - fleetNowMs()), signal);
    return step.members.map(({ nodeId }) => release.payloads[nodeId] as Payload | undefined);
  }

  release(releases: BarrierRelease[]): void {
    this.released = releases;
    for (const release of releases) {
      this.waiting.get(release.name)?.resolve(release);
      this.waiting.delete(release.name);
    }
  }
}

interface Waiter {
  resolve(release: BarrierRelease): void;
  reject(reason: unknown): void;
}

// Time for an ended check to report what it has and undo what it did.
const WIND_DOWN_MS = 30_000;
// A busy GPU is looked at again, because the driver may list a process for a moment after it has exited.
const BUSY_RECHECKS = 3;
const BUSY_RECHECK_MS = 2000;

type Refusal = [status: Exclude<ResultStatus, 'completed'>, problem: string];

export interface StepRunOptions {
  step: Step;
  runner: CheckRunner | undefined;
  node: NodeContext;
  wave: WaveMemory;
  logger: Logger;
  /** How much longer the GPUs must cool down after the last full load. */
  settleMs: number;
  /** Why the node takes no load now. */
  loadRefusal: string | undefined;
  gpusBusy(gpus: GpuInfo[]): Promise<boolean>;
  fleetNowMs(): number;
  onArrival(): void;
}

/** One step on this node, from its preconditions to its result. It ends with a result, whatever the check does. */
export class StepRun {
  readonly step: Step;
  readonly barriers: Barriers;
  /** The check itself began, so its load may have warmed the GPUs. */
  began = false;
  private readonly controller = new AbortController();
  private readonly report: ResultBuilder;
  private readonly tools: StepTools;
  private readonly options: StepRunOptions;
  private cancelLease?: Cancel;

  constructor(options: StepRunOptions) {
    const { step, runner, fleetNowMs, onArrival } = options;
    const node = runner ? nodeSeenBy(runner.descriptor, options.node) : options.node;
    this.options = { ...options, node };
    const { signal } = this.controller;
    this.step = step;
    this.report = new ResultBuilder(step, node, fleetNowMs());
    if (node.gpus.length < options.node.gpus.length) this.report.problem(describeLeftOut(options.node) ?? '');
    this.tools = new StepTools(node, this.report, signal);
    this.barriers = new Barriers({ step, clock: node.clock, signal, fleetNowMs, onArrival });
  }

  get load(): 'none' | 'gpu' | 'full' {
    return this.options.runner?.descriptor.load ?? 'none';
  }

  end(status: 'cancelled' | 'timed-out' | 'cut-short', problem: string): void {
    if (this.controller.signal.aborted) return;
    this.report.incomplete(status, problem);
    this.controller.abort(new AirworthyError('cancelled', problem));
  }

  async run(): Promise<StepOutcome> {
    const { node, fleetNowMs } = this.options;
    const work = this.attempt().catch((error: unknown) => this.reportCrash(error));
    await Promise.race([work, new Promise((resolve) => this.controller.signal.addEventListener('abort', resolve))]);
    await withTimeout(node.clock, WIND_DOWN_MS, 'the check', work).catch((error) =>
      this.report.problem(messageOf(error)),
    );
    this.cancelLease?.();
    this.controller.abort(new AirworthyError('cancelled', 'the step is over'));
    await this.tools.killAll();
    return this.report.finish(fleetNowMs());
  }

  private async attempt(): Promise<void> {
    const { step, runner, node, settleMs } = this.options;
    const { signal } = this.controller;
    if (!runner) return this.report.incomplete('unsupported', `This agent has no check ${step.check}: upgrade it.`);
    const parameters = runner.descriptor.parameters.parse(step.parameters);

    this.renewLease(settleMs + step.leaseMs);
    const refusal = await this.refusal(runner);
    if (refusal) return this.report.incomplete(...refusal);
    if (this.load !== 'none' && settleMs > 0) await sleep(node.clock, settleMs, signal);

    // The wait for the other members does not count against the lease. The collector ends it if they never come.
    this.cancelLease?.();
    await this.barriers.meet(START_BARRIER);
    this.renewLease(step.leaseMs);
    if (step.rampDelayMs > 0) await sleep(node.clock, step.rampDelayMs, signal);

    if (this.load !== 'none' && !step.force && (await this.staysBusy())) {
      return this.report.incomplete('skipped', "A GPU runs someone's job. Wait for it to end, or use --force.");
    }
    signal.throwIfAborted();
    this.began = true;
    await runner.run(this.context(parameters));
  }

  private async refusal(runner: CheckRunner): Promise<Refusal | undefined> {
    const { step, node, loadRefusal } = this.options;
    const reason = runner.notApplicable?.(node);
    if (reason !== undefined) return ['not-applicable', reason];
    if (runner.descriptor.disruptive && !step.disruptive) {
      return ['skipped', 'It interrupts service. Start the wave with --disruptive, or waive it.'];
    }
    if (this.load !== 'none' && loadRefusal) return ['skipped', loadRefusal];
    const leftOut = this.load !== 'none' && describeLeftOut(node);
    if (leftOut) return ['skipped', `${leftOut} Unset it, or name every GPU in it.`];
    const lacks = lacksFor((await runner.lacks?.(node)) ?? [], step.parameters);
    if (lacks.length === 0) return undefined;
    return ['tool-missing', lacks.map(({ what, fix }) => `${what.replace(/\.$/, '')}. ${fix}`).join(' ')];
  }

  private async staysBusy(): Promise<boolean> {
    for (let recheck = 0; await this.options.gpusBusy(this.options.node.gpus); recheck++) {
      if (recheck === BUSY_RECHECKS) return true;
      await sleep(this.options.node.clock, BUSY_RECHECK_MS, this.controller.signal);
    }
    return false;
  }

  private renewLease(leaseMs: number): void {
    this.cancelLease = this.options.node.clock.after(leaseMs, () =>
      this.end('timed-out', `The check did not finish within ${formatDuration(leaseMs / 1000)}.`),
    );
  }

  private context(parameters: unknown): CheckContext<unknown> {
    const { step, node, wave, fleetNowMs } = this.options;
    return {
      ...node,
      step,
      parameters,
      wave,
      fleetNowMs,
      signal: this.controller.signal,
      report: this.report,
      run: async (command, options) => this.tools.start(command, options).outcome,
      start: (command, options) => this.tools.start(command, options),
      barrier: (name, payload) => this.barriers.meet(name, payload),
    };
  }

  private reportCrash(error: unknown): void {
    if (this.controller.signal.aborted) return;
    if (!(error instanceof AirworthyError))
      this.options.logger.error({ err: error, check: this.step.check }, 'a check threw');
    const timedOut = error instanceof AirworthyError && error.code === 'timed-out';
    this.report.incomplete(timedOut ? 'timed-out' : 'cut-short', messageOf(error));
  }
}
