import type { Logger } from '../shared/logger.js';
import type { NodeEvent } from '../shared/model/event.js';
import type { CheckResult } from '../shared/model/result.js';
import type { Policy } from '../shared/model/rule.js';
import type { Placement } from '../shared/model/site.js';
import type { Step } from '../shared/model/step.js';
import type { Plan } from '../shared/plans/plan.js';
import { refuseUnreachable } from '../shared/policy/limits.js';
import type { Clock } from '../shared/time/clock.js';
import { type JudgedWave, judgeWave } from '../shared/waves/judge-wave.js';
import type { WaveOptions } from '../shared/waves/step-orders.js';
import { WaveRun } from '../shared/waves/wave-run.js';
import type { Participant, WaveState } from '../shared/waves/wave-state.js';
import type { CheckRunner } from './checks/check-runner.js';
import type { Host } from './host/host.js';
import { NodeRuntime } from './node-runtime.js';
import { MemoryOutbox } from './outbox.js';
import type { AgentSettings } from './settings/agent-settings.js';
import type { CreateSources } from './telemetry/source.js';

const WAVE_ID = 'local';

export interface LocalNode extends Placement {
  id: string;
  host: Host;
  settings: AgentSettings;
}

export interface LocalWaveOptions {
  nodes: LocalNode[];
  clock: Clock;
  plan: Plan;
  policy: Policy;
  options: WaveOptions;
  runners: readonly CheckRunner[];
  sources: readonly CreateSources[];
  logger: Logger;
  /** Leaves out the sources of telemetry that take seconds to read. */
  brief?: boolean;
  onStep?(step: Step): void;
  onResult?(result: CheckResult, outputs: Uint8Array[]): void;
}

/** A wave with no collector: the same rounds and the same gate, with the nodes in this process. */
export class LocalWave {
  readonly runtimes = new Map<string, NodeRuntime>();
  readonly state: WaveState;
  private readonly events = new Map<string, NodeEvent[]>();
  private waveRun?: WaveRun;
  private finish?: () => void;
  private fail?: (error: unknown) => void;
  private isCancelled = false;

  constructor(private readonly setup: LocalWaveOptions) {
    const { plan, policy } = setup;
    this.state = { id: WAVE_ID, plan, policy, nodes: [], steps: [], events: this.events, waivers: new Map() };
  }

  async run(): Promise<JudgedWave> {
    try {
      this.state.nodes = await Promise.all(this.setup.nodes.map((node) => this.startNode(node)));
      refuseUnreachable(this.state.policy, this.state.nodes);
      if (!this.isCancelled) await new Promise<void>((resolve, reject) => this.startRun(resolve, reject));
    } finally {
      this.waveRun?.suspend();
      await Promise.all([...this.runtimes.values()].map((runtime) => runtime.stop()));
    }
    return judgeWave(this.state);
  }

  /** Ends all steps. `run` then judges the results so far. */
  cancel(): void {
    this.isCancelled = true;
    this.finish?.();
  }

  private async startNode({ id, host, settings, ...placement }: LocalNode): Promise<Participant> {
    const { clock, plan, logger, onResult } = this.setup;
    const events: NodeEvent[] = [];
    this.events.set(id, events);
    const runtime = new NodeRuntime({
      nodeId: id,
      host,
      clock,
      settings,
      logger,
      brief: this.setup.brief,
      mayLoadSomeGpus: true,
      hostInventory: await host.inventory(),
      sources: this.setup.sources,
      runners: this.setup.runners.filter(({ descriptor }) => plan.checks.some(({ check }) => check === descriptor.id)),
      outbox: new MemoryOutbox({
        onEvents: (added) =>
          events.push(...added.filter(({ waveId, details }) => waveId === WAVE_ID || details?.bootId)),
        onResult: (result, outputs) => {
          onResult?.(result, outputs);
          // A cancelled run takes no more results, but the step that was cut short still reports what it saw.
          if (this.isCancelled) this.state.steps.find(({ id }) => id === result.stepId)?.results.push(result);
          else this.notifyRun((run) => run.onResult(result));
        },
      }),
      onStatus: (status) => this.notifyRun((run) => run.onStatus(id, status)),
    });
    this.runtimes.set(id, runtime);
    await runtime.start();
    return { id, name: runtime.inventory.name, rack: settings.rack, ...placement, inventory: runtime.inventory };
  }

  private notifyRun(notify: (run: WaveRun) => void): void {
    try {
      if (this.waveRun) notify(this.waveRun);
    } catch (error) {
      this.fail?.(error);
    }
  }

  private startRun(onEnd: () => void, onError: (error: unknown) => void): void {
    const { clock, options, onStep } = this.setup;
    this.finish = onEnd;
    this.fail = onError;
    this.waveRun = new WaveRun(this.state, options, clock, {
      assign: (id, step) => {
        if (step?.releases.length === 0) onStep?.(step);
        // This is deferred, since the node may still be inside the call that reported its last result.
        queueMicrotask(() =>
          this.runtimes.get(id)?.assign({ collectorNowMs: clock.nowMs(), waveId: WAVE_ID, step, maintenance: false }),
        );
      },
      isConnected: () => true,
      saveSteps: () => undefined,
      saveResult: () => undefined,
      onEnd,
      onError,
    });
    this.waveRun.start();
  }
}
