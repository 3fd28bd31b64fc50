import { bmcPeriodMs, type RedfishSettings } from '../../../agent/settings/telemetry.js';
import type { NewEvent } from '../../../agent/telemetry/event-journal.js';
import type { SubjectWriter } from '../../../agent/telemetry/series-table.js';
import { partWriters, type Source, type SourceContext } from '../../../agent/telemetry/source.js';
import { AirworthyError, messageOf } from '../../../shared/errors.js';
import { HAZARD_REPEAT_MS } from '../../../shared/model/event.js';
import { nodeSubject, partSubject } from '../../../shared/model/subject.js';
import { sleep, withTimeout } from '../../../shared/time/clock.js';
import { HOUR_MS, MINUTE_MS } from '../../../shared/units.js';
import { RedfishClient, ResourceError } from '../redfish/client.js';
import { discoverLayout, type Layout } from '../redfish/layout.js';
import { readLeakDetector, readParts } from '../redfish/sensors.js';

const LAYOUT_LIFE_MS = HOUR_MS;
const PARTIAL_LAYOUT_LIFE_MS = 5 * MINUTE_MS;
/** How long after the agent's start a wave waits to hear whether the node is dry. */
const FIRST_READING_MS = 30_000;
const SUPPLY_FAULT = 'redfish-supply ';
const LEAK = 'coolant-leak ';
const CRITICAL = 2;

/**
 * Sensors, supplies and leak detectors from the Redfish service that the settings name. Each of the two readings has a
 * loop of its own, so that a leak waits neither for hundreds of sensors nor for the next sample.
 */
export class RedfishSource implements Source {
  readonly name = 'redfish';
  readonly periodMs: number;
  private readonly client: RedfishClient;
  private readonly node: SubjectWriter;
  private readonly part: (name: string) => SubjectWriter;
  private readonly failures = new Map<string, { sinceMs: number; message: string }>();
  private readonly alarmed = new Set<string>();
  private readonly supplies = new Set<string>();
  private readonly detectors = new Set<string>();
  /** It only grows, so that a chassis which a later discovery misses is still watched. */
  private readonly detectorLinks = new Set<string>();
  private readonly announced = new Map<string, { waveId?: string; atMs: number }>();
  private layout: { found: Layout; untilMs: number } | undefined;
  private discovery: Promise<Layout> | undefined;
  private firstReading: Promise<unknown> | undefined;

  constructor(
    private readonly context: SourceContext,
    private readonly settings: RedfishSettings,
    private readonly signal: AbortSignal,
  ) {
    this.periodMs = bmcPeriodMs(context.settings);
    this.client = new RedfishClient(settings, context);
    this.node = context.table.writer(nodeSubject(context.nodeId));
    this.part = partWriters(context, 'component');
    signal.addEventListener('abort', () => void this.client.close());
  }

  /** Starts the two loops, which do the reading, so that a hung BMC cannot hold up every check that takes a sample. */
  async read(): Promise<void> {
    if (!this.firstReading) {
      void this.repeat('Redfish sensors', this.periodMs, () => this.readSensors());
      const leaks = this.repeat('Redfish leak detectors', this.settings.leakPeriod * 1000, () => this.readLeaks());
      this.firstReading = withTimeout(this.context.clock, FIRST_READING_MS, 'Redfish', leaks).catch(() => undefined);
    }
    await this.firstReading;
    // A wave may be over before the next reading of the detectors.
    this.announceLeaks();
    const [failure] = this.failures.values();
    if (failure) throw new AirworthyError('unavailable', failure.message);
  }

  /** A detector that was wet stays so until it says that it is dry, also across a restart of the agent. */
  hazard(): string | undefined {
    const [name] = this.wetDetectors();
    return name && `${name} detects a coolant leak`;
  }

  /** Reads again and again. The promise settles when the first reading has ended. */
  private repeat(name: string, periodMs: number, read: () => Promise<void>): Promise<void> {
    const { clock } = this.context;
    const once = async (): Promise<void> => {
      const sinceMs = this.failures.get(name)?.sinceMs ?? clock.monotonicMs();
      await read().then(
        () => this.failures.delete(name),
        (error: unknown) => this.failures.set(name, { sinceMs, message: messageOf(error) }),
      );
      const seconds = this.failures.has(name) ? Math.max(1, (clock.monotonicMs() - sinceMs) / 1000) : 0;
      this.part(name).set('redfish_failing_seconds', seconds);
      sleep(clock, periodMs, this.signal).then(once, () => undefined);
    };
    return once();
  }

  private discover(): Promise<Layout> {
    this.discovery ??= discoverLayout(this.client)
      .then((found) => {
        const lifeMs = found.problems.length > 0 ? PARTIAL_LAYOUT_LIFE_MS : LAYOUT_LIFE_MS;
        this.layout = { found, untilMs: this.context.clock.monotonicMs() + lifeMs };
        for (const { leakDetectors } of found.chassis) if (leakDetectors) this.detectorLinks.add(leakDetectors);
        return found;
      })
      .finally(() => {
        this.discovery = undefined;
      });
    return this.discovery;
  }

  private async readSensors(): Promise<void> {
    const { clock, journal, nodeId } = this.context;
    const layout = this.layout && clock.monotonicMs() < this.layout.untilMs ? this.layout.found : await this.discover();
    const { parts, emptyBays, problems } = await readParts(this.client, layout.chassis);
    const read = parts.filter(({ values }) => Object.values(values).some((value) => value !== undefined));
    for (const { name, values, alarm } of parts) {
      const writer = this.part(name);
      for (const [metric, value] of Object.entries(values)) writer.set(metric as keyof typeof values, value);
      if (alarm > 0) this.alarmed.add(name);
      if (this.alarmed.has(name)) writer.set('bmc_sensor_alarm', alarm);
      if (values.power_supply_failed !== 0) continue;
      this.supplies.add(name);
      journal.clear(`${SUPPLY_FAULT}${name}`);
    }
    const pulled = emptyBays.filter((name) => this.supplies.has(name));
    for (const name of pulled) this.part(name).set('power_supply_failed', 1);
    const failed = parts.filter(({ values }) => values.power_supply_failed).map(({ name }) => name);
    journal.record(
      [...failed, ...pulled]
        .filter((name) => journal.raise(`${SUPPLY_FAULT}${name}`))
        .map((name) => ({
          kind: 'power-fault',
          subject: partSubject('component', nodeId, name),
          message: `${name}: ${pulled.includes(name) ? 'no longer present' : 'failed, or without input'}`,
          details: { severity: 'fatal' },
        })),
    );
    // One unreadable sensor is common. If half or more are unreadable, the whole reading has failed.
    if (read.length <= problems.length) throw new ResourceError(problems[0] ?? 'no Redfish sensor has a reading');
    const critical = parts.filter(({ alarm }) => alarm === CRITICAL).length;
    this.node.set('bmc_sensors_critical', critical, { source: 'redfish' });
  }

  private async readLeaks(): Promise<void> {
    try {
      const layout = this.layout?.found ?? (await this.discover());
      // A chassis that could not be read may be the one with the detectors.
      const problems = this.detectorLinks.size === 0 ? [...layout.problems] : [];
      const unseen = new Set(this.detectors);
      for (const link of this.detectorLinks) problems.push(...(await this.readDetectors(link, unseen)));
      if (problems[0]) throw new ResourceError(problems[0]);
      for (const name of unseen) this.part(name).set('leak_detector_failed', 1);
    } finally {
      this.announceLeaks();
    }
  }

  /** Reads one collection of leak detectors, and gives the problems that it met. */
  private async readDetectors(link: string, unseen: Set<string>): Promise<string[]> {
    const { journal } = this.context;
    const { members, problems } = await this.client.members(link).catch((error: unknown) => {
      if (!(error instanceof ResourceError)) throw error;
      return { members: [], problems: [error.message] };
    });
    for (const { name, state } of members.flatMap((member) => readLeakDetector(member) ?? [])) {
      this.detectors.add(name);
      unseen.delete(name);
      this.part(name).set('leak_detector_failed', Number(state === 'failed'));
      if (state === 'failed') continue;
      this.part(name).set('coolant_leak', Number(state === 'wet'));
      if (state === 'wet') journal.raise(`${LEAK}${name}`);
      else {
        journal.clear(`${LEAK}${name}`);
        this.announced.delete(name);
      }
    }
    this.announceLeaks();
    return problems;
  }

  private wetDetectors(): string[] {
    return this.context.journal.memory.standing.flatMap((key) => (key.startsWith(LEAK) ? key.slice(LEAK.length) : []));
  }

  /**
   * A leak is reported again in each wave, for its verdict, and every few minutes while it lasts, for other waves in
   * the rack.
   */
  private announceLeaks(): void {
    const { journal, clock, nodeId } = this.context;
    const now = { waveId: journal.waveId, atMs: clock.monotonicMs() };
    const events: NewEvent[] = [];
    for (const name of this.wetDetectors()) {
      const last = this.announced.get(name);
      if (last && (last.waveId === now.waveId || !now.waveId) && now.atMs - last.atMs < HAZARD_REPEAT_MS) continue;
      this.announced.set(name, now);
      const subject = partSubject('component', nodeId, name);
      events.push({ kind: 'coolant-leak', subject, message: `${name} detects a coolant leak` });
    }
    const [first] = events;
    // The load ends first: recording may fail on a full disk.
    if (first) this.context.onHazard?.(first.message, first.subject);
    journal.record(events);
  }
}
