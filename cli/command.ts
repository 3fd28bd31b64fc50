import { type Command, InvalidArgumentError, Option } from 'commander';
import { systemClock } from '../shared/time/clock.js';
import type { DurationSchema } from '../shared/time/duration.js';
import { parseTime, TIME_HINT } from '../shared/time/parse-time.js';

/** The commands, in the order of `--help`. Each has a file of its name in `commands/`. */
export const commandSummaries: Record<string, string> = {
  // Test one node
  doctor: 'Show what this node lacks for a plan, and how to get it',
  check: 'Test this node, with no collector',
  stop: "Stop Airworthy's load on this node now",
  'test-gpu': "Try Airworthy's GPU code on this machine, and save the raw results",
  up: 'Start a collector and an agent on this machine, and test it',
  // Answer from logs or Prometheus
  analyze: 'Find faults and outliers in logs, tables or Prometheus',
  parse: "Show the values and faults in one tool's output",
  jobs: 'List the jobs that hardware ended or slowed, or explain one',
  import: 'Load tool logs into a collector',
  // Accept a delivery
  inventory: 'Load the expected nodes, racks and cabling',
  plan: 'Print a built-in plan or the default policy, to copy and change',
  wave: 'Start and follow burn-in waves',
  waive: 'Accept a failed or missing check, with a name and a reason',
  certificate: "List, show or export nodes' certificates",
  verify: 'Check a certificate offline',
  report: 'Export a wave, a node or a finding as HTML, CSV, JSON, JUnit or a vendor archive',
  demo: 'Burn in a simulated fleet',
  // Monitor and repair
  nodes: 'List, release, rename, remove or revoke nodes',
  findings: 'List, acknowledge, silence and resolve findings',
  events: 'List what happened on nodes: Xids, lost GPUs, reboots',
  baseline: 'Recheck nodes; show, compare, adopt, renew and export baselines',
  risk: 'Rank nodes and GPUs by the probability of a fault in the next days',
  maintenance: 'Take nodes out of service for repair, and return them',
  repair: "Follow resets and reboots, and record a repair's outcome",
  // Run the services
  collector: 'Run the collector',
  agent: "Run this node's agent",
  token: 'Make, list and revoke tokens',
  ca: "Show, export and rotate the site's certificate authority",
  backup: "Back up a collector's store and keys, while it runs",
  restore: "Restore a collector's store and keys from a backup",
  promote: "Make a standby the collector, from Litestream's replica",
};

/** Each file in `commands/` exports one: it fills in the options, example and action of its command. */
export type DefineCommand = (command: Command) => void;

export const exitStatus = { pass: 0, fail: 1, wrongUse: 2, incomplete: 3 } as const;

export function addExamples(command: Command, ...lines: string[]): void {
  const heading = lines.length > 1 ? 'Examples' : 'Example';
  command.addHelpText('after', `\n${heading}:\n${lines.map((line) => `  ${line}`).join('\n')}`);
}

/** For options that may be given more than once. */
export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

/** Commander puts the flag's name before the refusal. */
export function wholeNumberArgument(least: number, most: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
  };
}

/** Reads seconds, within the bounds of the request or setting that the flag fills. */
export function durationArgument(schema: DurationSchema): (text: string) => number {
  return (text) => {
    const { data, error } = schema.safeParse(text);
    if (data !== undefined) return data;
    throw new InvalidArgumentError(`${error?.issues[0]?.message.replace(/^give/, 'Give')}.`);
  };
}

/** Reads `--since`, `--until` or `--at` as milliseconds since 1970. */
export function timeArgument(text: string): number {
  const atMs = parseTime(text, systemClock.nowMs());
  if (atMs !== undefined) return atMs;
  throw new InvalidArgumentError(`Give ${TIME_HINT}.`);
}

/** Checks a time and leaves it as text, so that an age counts from the collector's clock, which a demo simulates. */
export function timeTextArgument(text: string): string {
  timeArgument(text);
  return text;
}

export function datesOption(): Option {
  const help = 'the order of day and month, if dates could be read either way';
  return new Option('--dates <order>', help).choices(['day-first', 'month-first']);
}

export function collectPairs(pair: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, key, value] = /^([^=]+)=(.*)$/s.exec(pair) ?? [];
  if (key === undefined || value === undefined) throw new InvalidArgumentError('Give KEY=VALUE.');
  return { ...earlier, [key]: value };
}
