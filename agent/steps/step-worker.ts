import type { Logger } from '../../shared/logger.js';
import type { NodeEvent } from '../../shared/model/event.js';
import type { GpuInfo } from '../../shared/model/inventory.js';
import { emptyResult } from '../../shared/model/result.js';
import type { AgentStatus, Assignment, Step } from '../../shared/model/step.js';
import type { CheckRunner, NodeContext } from '../checks/check-runner.js';
import type { Outbox } from '../outbox.js';
import { StepRun } from './step-run.js';
import { WaveWatch } from './wave-watch.js';

const RUNNING_KEY = 'running-step';
const FINISHED_KEY = 'finished-steps';
const LOAD_STOPPED_KEY = 'load-stopped';
const RETRY_MS = 5000;
const REMEMBERED_STEPS = 128;

interface RunningStep {
  step: Pick<Step, 'id' | 'waveId' | 'entry' | 'check' | 'attempt'>;
  startedAtMs: number;
}

export interface StepWorkerOptions {
  runners: readonly CheckRunner[];
  outbox: Outbox;
  logger: Logger;
  /** The node as of its last inventory scan. */
  node(): NodeContext;
  /** Called before a wave begins. */
  scanInventory(): Promise<void>;
  gpusBusy(gpus: GpuInfo[]): Promise<boolean>;
  /** Why no load may start on the node now. */
  hazard(): string | undefined;
  onChange(): void;
}

/** Makes what runs on the node agree with its latest assignment. */
export class StepWorker {
  private wanted?: Assignment;
  private wave?: WaveWatch;
  private current?: StepRun;
  private working?: Promise<void>;
  private isStopped = false;
  private fleetOffsetMs?: number;
  private settledAtMs = Number.NEGATIVE_INFINITY;

  constructor(private readonly options: StepWorkerOptions) {}

  /** Takes up the wave that the last run was in, and reports the step that it left unfinished. */
  resume(): void {
    const { outbox, node } = this.options;
    this.wave = WaveWatch.resume({ outbox, telemetry: node().telemetry });
    const running = outbox.getState<RunningStep>(RUNNING_KEY);
    if (!running) return;
    if (this.resumes(running.step)) return;
    const problem = 'The agent restarted, or the node rebooted, during the step.';
    const result = emptyResult(running.step, {
      nodeId: node().nodeId,
      status: 'cut-short',
      atMs: running.startedAtMs,
      problem,
    });
    outbox.addResult(result, [], this.finishedState(running.step.id));
  }

  get waveId(): string | undefined {
    return this.wave?.waveId;
  }

  get status(): AgentStatus['step'] {
    return this.current && { id: this.current.step.id, arrivals: [...this.current.barriers.arrivals] };
  }

  /** A step of ours has load on the GPUs. */
  get isLoading(): boolean {
    return this.current?.began === true && this.current.load !== 'none';
  }

  get isLoadStopped(): boolean {
    return this.wave?.get(LOAD_STOPPED_KEY) !== undefined;
  }

  assign(assignment: Assignment): void {
    if (this.isStopped) return;
    this.wanted = assignment;
    this.fleetOffsetMs = assignment.collectorNowMs - this.options.node().clock.monotonicMs();
    if (assignment.step && assignment.step.id === this.current?.step.id)
      this.current.barriers.release(assignment.step.releases);
    else if (!this.isAheadOf(assignment)) this.current?.end('cancelled', 'The step was cancelled.');
    this.work();
  }

  noteEvents(events: NodeEvent[]): void {
    this.wave?.addEvents(events);
  }

  /** Ends any load, and refuses more for the rest of the wave. Gives the check that it ended. */
  async stopLoad(reason: string): Promise<string | undefined> {
    const problem = `Load was stopped: ${reason}`;
    const run = this.current?.load === 'none' ? undefined : this.current;
    run?.end('cancelled', problem);
    this.wave?.set(LOAD_STOPPED_KEY, problem);
    if (run) await this.working;
    return run?.step.check;
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    this.wanted = undefined;
    this.current?.end('cut-short', 'Airworthy was stopped on this node while the check ran.');
    await this.working;
    this.wave?.suspend();
  }

  /** A collector that went back to a replica asks for finished steps, until their results have reached it again. */
  private isAheadOf({ waveId, step }: Assignment): boolean {
    return step !== undefined && waveId === this.current?.step.waveId && this.finishedSteps().includes(step.id);
  }

  private resumes(step: RunningStep['step']): boolean {
    const runner = this.options.runners.find(({ descriptor }) => descriptor.id === step.check);
    return this.wave !== undefined && runner?.resumes?.(this.wave, step) === true;
  }

  private work(): void {
    if (this.working || !this.hasWork()) return;
    const { logger, node } = this.options;
    this.working = this.advance().then(
      () => {
        this.working = undefined;
        this.work();
      },
      (error: unknown) => {
        logger.error({ err: error }, 'the assignment could not be followed; trying again');
        this.working = undefined;
        node().clock.after(RETRY_MS, () => this.work());
      },
    );
  }

  private hasWork(): boolean {
    if (!this.wanted) return false;
    const { waveId, step } = this.wanted;
    return waveId !== this.wave?.waveId || (step !== undefined && !this.finishedSteps().includes(step.id));
  }

  private async advance(): Promise<void> {
    const { outbox, node, scanInventory } = this.options;
    const { waveId, step } = this.wanted ?? {};
    if (waveId === this.wave?.waveId) {
      if (step && this.wave) return this.runStep(step, this.wave);
      throw new Error(`step ${step?.id} belongs to no wave`);
    }
    this.wave?.end();
    this.wave = undefined;
    if (waveId === undefined) return;
    await scanInventory();
    this.wave = await WaveWatch.begin(waveId, node().gpus, { outbox, telemetry: node().telemetry });
  }

  private async runStep(step: Step, wave: WaveWatch): Promise<void> {
    const { runners, outbox, logger, gpusBusy, onChange } = this.options;
    const node = { ...this.options.node(), gpus: wave.gpus };
    const { id, waveId, entry, check, attempt } = step;
    const running: RunningStep = { step: { id, waveId, entry, check, attempt }, startedAtMs: this.fleetNowMs() };
    outbox.setState({ [RUNNING_KEY]: running });
    const hazard = this.options.hazard();
    const run = new StepRun({
      step,
      node,
      wave,
      logger,
      gpusBusy,
      runner: runners.find(({ descriptor }) => descriptor.id === check),
      settleMs: Math.max(0, this.settledAtMs - node.clock.monotonicMs()),
      loadRefusal: wave.get<string>(LOAD_STOPPED_KEY) ?? (hazard && `Load was not started: ${hazard}`),
      fleetNowMs: () => this.fleetNowMs(),
      onArrival: onChange,
    });
    this.current = run;
    onChange();
    logger.info({ wave: waveId, check, attempt }, 'step started');
    try {
      const { result, outputs } = await run.run();
      if (this.isStopped && this.resumes(step)) return;
      if (run.began && run.load === 'full') this.settledAtMs = node.clock.monotonicMs() + node.settings.settle * 1000;
      outbox.addResult(result, outputs, this.finishedState(id));
      logger.info({ wave: waveId, check, status: result.status, problems: result.problems }, 'step ended');
    } finally {
      this.current = undefined;
      onChange();
    }
  }

  private fleetNowMs(): number {
    const { clock } = this.options.node();
    return Math.round(this.fleetOffsetMs === undefined ? clock.nowMs() : clock.monotonicMs() + this.fleetOffsetMs);
  }

  /** The collector asks for a step until its result arrives, and that may take a while. */
  private finishedSteps(): string[] {
    return this.options.outbox.getState<string[]>(FINISHED_KEY) ?? [];
  }

  private finishedState(stepId: string): Record<string, unknown> {
    return { [RUNNING_KEY]: undefined, [FINISHED_KEY]: [...this.finishedSteps(), stepId].slice(-REMEMBERED_STEPS) };
  }
}
