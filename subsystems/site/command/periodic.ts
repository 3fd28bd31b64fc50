import { startTool } from '../../../agent/checks/find-tool.js';
import { cleanOutcome } from '../../../agent/checks/redact-secrets.js';
import type { RunningProcess } from '../../../agent/host/processes.js';
import { MAX_SITE_VALUES, type SiteCheck } from '../../../agent/settings/site-checks.js';
import type { CreateSources, Source } from '../../../agent/telemetry/source.js';
import { MINUTE_MS } from '../../../shared/units.js';
import { limitsOf, type Reading, readOutcome } from './read-outcome.js';

/** A node that has just booted may not have its mounts and services yet. */
const FIRST_WAIT_MS = MINUTE_MS;

/** Runs one of the site's checks on its period, and gives its result and its values as samples. */
class PeriodicCheck implements Source {
  private dueMs: number;
  private running?: RunningProcess;
  private isReleased = false;
  /** The names seen so far are capped, because each one permanently uses some of the node's limited series. */
  private readonly valueNames = new Set<string | undefined>();

  constructor(
    private readonly context: Parameters<CreateSources>[0],
    readonly name: string,
    private readonly check: SiteCheck,
    private readonly everyMs: number,
  ) {
    this.dueMs = context.clock.monotonicMs() + Math.min(everyMs, FIRST_WAIT_MS);
  }

  /** Starts the command without waiting for it, because a slow source would hold up sampling and steps. */
  async read(): Promise<void> {
    const { clock, journal, logger } = this.context;
    // The command never runs during a wave: it would disturb the wave's measurements, and be disturbed by its load.
    if (this.running || this.isReleased || journal.waveId !== undefined || clock.monotonicMs() < this.dueMs) return;
    this.dueMs = clock.monotonicMs() + this.everyMs;
    this.run().catch((error) => logger.error({ err: error, check: this.name }, "could not record a site's check"));
  }

  /** Kills the command, since it may hold a GPU open. */
  async release(): Promise<void> {
    this.isReleased = true;
    this.running?.kill('SIGKILL');
    await this.running?.outcome;
  }

  resume(): void {
    this.isReleased = false;
  }

  private async run(): Promise<void> {
    const { context, name, check } = this;
    const { nodeId, host, journal, stopping } = context;
    const [program = '', ...args] = check.command;
    this.running = startTool(context, { program, args }, { ...limitsOf(check), signal: stopping });
    const outcome = await this.running.outcome;
    this.running = undefined;
    if (this.isReleased || stopping.aborted || journal.waveId !== undefined) return;
    const cleaned = cleanOutcome(outcome, host.processes.environment);
    this.record(readOutcome({ nodeId, gpus: journal.memory.gpus, name, check }, cleaned));
  }

  private record({ subject, failure, problems, values }: Reading): void {
    const { table, journal } = this.context;
    for (const { metric, subject: part, labels, value } of values) {
      if (this.valueNames.size < MAX_SITE_VALUES) this.valueNames.add(labels?.name);
      if (this.valueNames.has(labels?.name)) table.writer(part).set(metric, value, labels);
      else problems.push(`${this.name} has printed values of more than ${MAX_SITE_VALUES} names.`);
    }
    const states = { failed: failure, incomplete: failure ? undefined : problems[0] };
    const writer = table.writer(subject);
    if (!states.incomplete) writer.set('site_check_failed', failure ? 1 : 0);
    writer.set('site_check_incomplete', states.incomplete ? 1 : 0);
    // Samples hold no text, so the command's own words go into an event, once for as long as the state lasts.
    for (const [state, message] of Object.entries(states)) {
      const fault = `site-check ${this.name} ${state}`;
      if (message === undefined) journal.clear(fault);
      else if (journal.raise(fault)) journal.record([{ kind: 'site-check', subject, message }]);
    }
  }
}

export const createSources: CreateSources = (context) => ({
  slow: Object.entries(context.settings.siteChecks).flatMap(([name, check]) =>
    check.period === undefined ? [] : new PeriodicCheck(context, name, check, check.period * 1000),
  ),
});
