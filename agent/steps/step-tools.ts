import { formatDuration } from '../../shared/format.js';
import type { NodeContext, ToolOptions } from '../checks/check-runner.js';
import { startTool, toolProgram } from '../checks/find-tool.js';
import { cleanOutcome, redactSecrets } from '../checks/redact-secrets.js';
import type { ResultBuilder } from '../checks/result-builder.js';
import type { Command, ProcessOutcome, RunningProcess } from '../host/processes.js';

/** The processes of one step: their output becomes evidence, and none outlives the step. */
export class StepTools {
  private readonly running = new Set<RunningProcess>();

  constructor(
    private readonly node: NodeContext,
    private readonly report: ResultBuilder,
    private readonly signal: AbortSignal,
  ) {}

  start(command: Command, { tolerant, ...options }: ToolOptions): RunningProcess {
    this.signal.throwIfAborted();
    const started = startTool(this.node, command, { ...options, signal: this.signal });
    const running: RunningProcess = {
      kill: (signal) => started.kill(signal),
      outcome: started.outcome.then((outcome) => {
        this.running.delete(running);
        this.keepEvidence([toolProgram(this.node, command.program), ...command.args], outcome);
        if (!tolerant) this.reportEnding(command.program, outcome, options.deadlineMs);
        return cleanOutcome(outcome, this.node.host.processes.environment);
      }),
    };
    this.running.add(running);
    return running;
  }

  async killAll(): Promise<void> {
    const running = [...this.running];
    for (const process of running) process.kill('SIGKILL');
    await Promise.all(running.map(({ outcome }) => outcome));
  }

  private redacted(text: string): string {
    return redactSecrets(text, this.node.host.processes.environment);
  }

  private keepEvidence(words: string[], { ending, exitCode, stdout, stderr, truncated }: ProcessOutcome): void {
    if (ending === 'not-started') return;
    const text = [
      stdout,
      stderr && `\n--- stderr ---\n${stderr}`,
      truncated ? '\n--- the middle of this output was too long to keep ---\n' : '',
      ending !== 'exited' || exitCode !== 0
        ? `\n--- ${ending === 'exited' ? `exit status ${exitCode}` : ending} ---\n`
        : '',
    ].join('');
    const name = this.redacted(words.join(' ')).slice(0, 1000);
    this.report.keepOutput(name, this.redacted(text));
  }

  private reportEnding(tool: string, { ending, stderr }: ProcessOutcome, deadlineMs: number): void {
    if (ending === 'not-started')
      this.report.incomplete('tool-missing', `${tool} could not be started: ${stderr.trim()}`);
    if (ending === 'timed-out') {
      this.report.incomplete('timed-out', `${tool} did not finish within ${formatDuration(deadlineMs / 1000)}.`);
    }
  }
}
