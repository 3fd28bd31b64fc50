import type { HttpServer } from '../../collector/api/http-server.js';
import type { TrackedFinding } from '../../shared/api/monitor-views.js';
import { allMembers } from '../../shared/causes.js';
import { formatCount, formatDuration, formatTime } from '../../shared/format.js';
import type { Cause } from '../../shared/model/finding.js';
import { REPLAYED_LABELS } from '../../shared/model/inventory.js';
import type { Recording } from '../../shared/model/sample.js';
import { mergeDocuments } from '../../shared/parse-document.js';
import { sleep } from '../../shared/time/clock.js';
import { DAY_MS, MINUTE_MS } from '../../shared/units.js';
import { ReplayNvml, replayHost } from '../../sim/replay-host.js';
import { SimulatedClock } from '../../sim/simulated-clock.js';
import { listFindings } from '../analyze/listed-findings.js';
import { exitStatus } from '../command.js';
import { interruption, whenAborted } from '../interruption.js';
import { simulatedMark } from '../marks.js';
import { printTrackedFinding } from '../print-monitor.js';
import { readRecordings } from '../telemetry-log/read-recordings.js';
import { ProgressLine, print, printJson, printNotice, styled } from '../terminal.js';
import { demoSite, serveDemo } from './demo-site.js';
import { type FleetMember, type FleetOptions, InProcessFleet } from './sim-fleet.js';

const BLOCK_SECONDS = 30;
const MONITOR_PERIOD_SECONDS = 15;
// The range that an agent's settings allow.
const MIN_PERIOD_MS = 10;
const MAX_PERIOD_MS = 86_400_000;

/** An agent for each recording. All begin together, at the time when the earliest was recorded. */
export class ReplayFleet extends InProcessFleet {
  readonly durationMs: number;
  private readonly logsEnded: Promise<unknown>;

  constructor(
    recordings: readonly Recording[],
    options: Pick<FleetOptions, 'dataDir' | 'logger' | 'collectorSettings'>,
  ) {
    const clock = new SimulatedClock({ startMs: Math.min(...recordings.map(({ blocks }) => blocks[0]?.startMs ?? 0)) });
    const drivers = new Map(recordings.map((recording) => [recording.node, new ReplayNvml(recording, clock)]));
    const members = [...drivers].map(([name, nvml]): FleetMember => {
      const periodMs = Math.min(MAX_PERIOD_MS, Math.max(MIN_PERIOD_MS, nvml.periodMs));
      const telemetry = { period: periodMs / 1000, block: BLOCK_SECONDS, dcgm: 'none' };
      const settings = { name, labels: REPLAYED_LABELS, telemetry, bmc: 'none' };
      return { name, clock, host: () => replayHost(name, nvml), settings: () => settings };
    });
    const durationMs = Math.max(...[...drivers.values()].map((nvml) => nvml.durationMs));
    // An agent falls silent only because its log has ended, which says nothing of its node.
    const monitor = { silentAfter: Math.ceil((durationMs + DAY_MS) / 1000) };
    super(clock, members, {
      ...options,
      collectorSettings: mergeDocuments({ monitor }, options.collectorSettings) as FleetOptions['collectorSettings'],
      samplePeriodSeconds: MONITOR_PERIOD_SECONDS,
      spoolsInMemory: true,
      runners: [],
    });
    this.durationMs = durationMs;
    this.logsEnded = Promise.all([...drivers].map(([name, nvml]) => this.endWithLog(name, nvml)));
  }

  /** Settles when the collector has judged every recording's last sample. */
  async end(): Promise<void> {
    await this.logsEnded;
    await sleep(this.clock, MONITOR_PERIOD_SECONDS * 1000);
  }

  /** Stopping the runtime sends the block that is open, and leaves the agent connected. */
  private async endWithLog(name: string, nvml: ReplayNvml): Promise<void> {
    await nvml.ended;
    await sleep(this.clock, 1);
    await this.agentOf(name)?.runtime.stop();
  }
}

/** A watched replay takes long enough to follow, and is short enough to wait for. */
const WATCHED_MS = 30_000;
const PROGRESS_PERIOD_MS = 500;

interface ReplayFlags {
  replay: string[];
  http?: string;
  once?: boolean;
  all?: boolean;
  json?: boolean;
}

function announce(recordings: Recording[], { clock, durationMs }: ReplayFleet): void {
  const gpuCount = recordings.reduce((count, { gpus }) => count + gpus.length, 0);
  const what = `${formatCount(recordings.length, 'node')} with ${formatCount(gpuCount, 'GPU')}`;
  printNotice(`Replaying ${formatDuration(durationMs / 1000)} of ${what}, from ${formatTime(clock.nowMs())}.`);
  const moved = recordings.filter(({ blocks }) => (blocks[0]?.startMs ?? 0) - clock.nowMs() > MINUTE_MS);
  if (moved.length > 0)
    printNotice(
      `All logs begin together, so ${formatCount(moved.length, 'node')} will show earlier times than logged.`,
    );
}

/** Gives whether the replay reached its end. */
async function follow(fleet: ReplayFleet, signal: AbortSignal): Promise<boolean> {
  const progress = new ProgressLine();
  const timer = setInterval(() => {
    const playedMs = Math.min(fleet.durationMs, fleet.clock.monotonicMs());
    progress.update('Replaying', `${formatDuration(playedMs / 1000)} of ${formatDuration(fleet.durationMs / 1000)}`);
  }, PROGRESS_PERIOD_MS);
  try {
    await Promise.race([fleet.end(), whenAborted(signal)]);
    return !signal.aborted;
  } finally {
    clearInterval(timer);
    progress.clear();
  }
}

function report({ collector }: ReplayFleet, findings: TrackedFinding[], notes: string[], flags: ReplayFlags): void {
  const nodes = collector.fleet.list();
  if (flags.json) {
    const all = findings.flatMap((finding): Cause[] => [finding, ...allMembers<Cause>(finding)]);
    printJson({
      simulated: true,
      replayed: true,
      nodes: nodes.map(({ id, name }) => ({ name, health: collector.monitor.healthOf(id).health })),
      findings: listFindings(
        all.map((finding) => ({ ...finding, nodeIds: finding.nodeIds.map((id) => collector.fleet.nameOf(id)) })),
      ),
      notes,
    });
    return;
  }
  const count = findings.length > 0 ? formatCount(findings.length, 'finding') : 'No findings';
  print(styled('bold', `${count} on ${formatCount(nodes.length, 'node')}`), simulatedMark(true, true));
  for (const finding of findings) printTrackedFinding({ ...finding, replayed: true }, { showAll: flags.all });
}

/** Sends recorded telemetry through real agents to a real collector, and tells what its monitor found. */
export async function runReplay(flags: ReplayFlags): Promise<void> {
  const { recordings, notes } = await readRecordings(flags.replay);
  for (const note of notes) printNotice(styled('dim', note));
  const signal = interruption();
  const fleet = new ReplayFleet(recordings, demoSite(flags.http));
  announce(recordings, fleet);
  let server: HttpServer | undefined;
  try {
    if (!flags.once) fleet.clock.pace = Math.max(1, fleet.durationMs / WATCHED_MS);
    await fleet.start();
    if (!flags.once) server = await serveDemo(fleet.collector, flags.http, 'replayed');
    if (!(await follow(fleet, signal))) process.exitCode = exitStatus.incomplete;
    report(fleet, fleet.collector.monitor.findings({ state: 'all', limit: Number.MAX_SAFE_INTEGER }), notes, flags);
    if (!server || signal.aborted) return;
    // Time stands still, so that the dashboard goes on showing the end of the logs.
    const release = fleet.clock.hold();
    printNotice(`\nThe replayed fleet: ${server.url}`);
    printNotice('Press Ctrl-C to stop.');
    await whenAborted(signal);
    release();
  } finally {
    await server?.close();
    await fleet.stop();
  }
}
