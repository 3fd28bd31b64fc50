import { createHash } from 'node:crypto';
import { messageOf } from '../../shared/errors.js';
import { formatDuration, formatValue } from '../../shared/format.js';
import type { Labels } from '../../shared/model/measurement.js';
import { withTimeout } from '../../shared/time/clock.js';
import type { NodeContext } from '../checks/check-runner.js';
import { startTool, type ToolContext } from '../checks/find-tool.js';
import { redactSecrets } from '../checks/redact-secrets.js';
import { type Command, combinedOutput, type ProcessOutcome } from '../host/processes.js';
import type { Captured, CaptureLimits, CaptureSource } from '../telemetry/source.js';

/** Extra time for a killed tool to exit, and for its file to be read. */
const GRACE_MS = 30_000;

export function problemOf({ ending, exitCode }: ProcessOutcome, deadlineMs: number): string | undefined {
  if (ending === 'not-started') return 'its tool is not installed';
  if (ending === 'timed-out') return `its tool did not finish within ${formatDuration(deadlineMs / 1000)}`;
  return exitCode === 0
    ? undefined
    : `its tool ended with ${exitCode === undefined ? 'a signal' : `status ${exitCode}`}`;
}

/** Captures a tool's output as a file. */
export function printedBy(node: ToolContext, file: string, command: Command): CaptureSource {
  return {
    file,
    async collect({ deadlineMs, maxBytes, signal }) {
      const outcome = await startTool(node, command, { deadlineMs, signal, maxOutputBytes: maxBytes }).outcome;
      const content = outcome.ending === 'not-started' ? undefined : combinedOutput(outcome);
      const cut = outcome.truncated ? 'its middle was too long to keep' : undefined;
      return { content, problem: problemOf(outcome, deadlineMs) ?? cut };
    },
  };
}

export interface Capture {
  /** The hash of each file, by its name. */
  hashes: Labels;
  contents: Map<string, Uint8Array>;
  message: string;
}

/** Runs all sources at once, so that one which hangs costs the others nothing. */
export async function capture(
  { host, clock, settings }: Pick<NodeContext, 'host' | 'clock' | 'settings'>,
  sources: readonly CaptureSource[],
  given: Pick<CaptureLimits, 'signal' | 'isCautious'>,
): Promise<Capture> {
  const { maxBytes, timeout } = settings.capture;
  const limits = { ...given, maxBytes, deadlineMs: timeout * 1000 };
  const collect = (source: CaptureSource): Promise<Captured> =>
    withTimeout(clock, limits.deadlineMs + GRACE_MS, 'it', source.collect(limits)).catch((error) => ({
      problem: messageOf(error),
    }));
  const collected = await Promise.all(sources.map(async (source) => ({ ...source, ...(await collect(source)) })));
  const hashes: Labels = {};
  const contents = new Map<string, Uint8Array>();
  const problems: string[] = [];
  for (const { file, content = '', problem } of collected) {
    const isText = typeof content === 'string';
    const whole = isText ? Buffer.from(redactSecrets(content, host.processes.environment)) : content;
    // A log matters most at its end, and a compressed file can be read only from its start.
    const kept = isText ? whole.subarray(-maxBytes) : whole.subarray(0, maxBytes);
    const why = problem ?? (kept.length < whole.length ? `it was cut to ${formatValue(maxBytes, 'bytes')}` : undefined);
    if (why) problems.push(` ${file} is ${kept.length > 0 ? 'not whole' : 'missing'}: ${why.replace(/\.$/, '')}.`);
    if (kept.length === 0) continue;
    const sha256 = createHash('sha256').update(kept).digest('hex');
    hashes[file] = sha256;
    contents.set(sha256, kept);
  }
  return { hashes, contents, message: `Saved ${Object.keys(hashes).join(', ') || 'nothing'}.${problems.join('')}` };
}
