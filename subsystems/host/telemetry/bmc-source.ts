import { join } from 'node:path';
import { startTool } from '../../../agent/checks/find-tool.js';
import { bmcPeriodMs } from '../../../agent/settings/telemetry.js';
import type { NewEvent } from '../../../agent/telemetry/event-journal.js';
import type { SubjectWriter } from '../../../agent/telemetry/series-table.js';
import { partWriters, type Source, type SourceContext } from '../../../agent/telemetry/source.js';
import { AirworthyError } from '../../../shared/errors.js';
import { nodeSubject, partSubject } from '../../../shared/model/subject.js';
import type { ParsedOutput } from '../../../shared/parsing/tool-format.js';
import { withTimeout } from '../../../shared/time/clock.js';
import { HOUR_MS, MINUTE_MS } from '../../../shared/units.js';
import { ipmiSelFormat, isSelFull, type SelRecord } from '../tools/ipmi-sel.js';
import { ipmiSensorsArgs, ipmiSensorsFormat } from '../tools/ipmi-sensors.js';
import { ipmitoolCommand, ipmitoolError } from '../tools/ipmitool.js';

const DEADLINE_MS = 60_000;
/** ipmitool walks the whole log to list its end, one request for each record. */
const WALK_DEADLINE_MS = 15 * MINUTE_MS;
/** A reading of the sensors, or a listing of the log, that takes longer than this is slow. */
const SLOW_MS = 10_000;
/** An update of the BMC's firmware can number its sensors anew. */
const CACHE_LIFE_MS = HOUR_MS;
/** Advice about an event ends after a quiet day. */
const FULL_LOG_REPEAT_MS = 12 * HOUR_MS;
const BACKOFF_PERIODS = 20;
const RECORDS_LISTED = 200;
const VOLTAGE_SAG = /^Voltage .*Lower (?:Critical|Non-recoverable)/i;
const FAULT_PREFIX = 'power-fault ';

/** Fans, inlet, voltages and power supplies from the BMC's sensors, and power faults and host errors from its event log. */
export class BmcSource implements Source {
  readonly name = 'bmc';
  readonly periodMs: number;
  private readonly node: SubjectWriter;
  private readonly sensor: (name: string) => SubjectWriter;
  private readonly alarmed = new Set<string>();
  private readonly supplies = new Set<string>();
  private logSummary: string | undefined;
  private listing: Promise<void> | undefined;
  private listingFailure: unknown;
  private fullLogReported: string | undefined;
  private isSlow = false;
  private cache: { args: string[]; untilMs: number } | undefined;
  private hasAnswered = false;
  private backoff: { untilMs: number; error: unknown } | undefined;

  constructor(
    private readonly context: SourceContext,
    private readonly signal: AbortSignal,
  ) {
    const { settings, table, nodeId } = context;
    this.periodMs = bmcPeriodMs(settings);
    this.node = table.writer(nodeSubject(nodeId));
    this.sensor = partWriters(context, 'component');
  }

  async read(): Promise<void> {
    const { settings, clock } = this.context;
    if (settings.bmc === 'none') return;
    if (this.backoff && clock.monotonicMs() < this.backoff.untilMs) throw this.backoff.error;
    await this.cacheSensorRecords();
    const startedMs = clock.monotonicMs();
    try {
      await this.readSensors().finally(() => {
        this.isSlow ||= clock.monotonicMs() - startedMs > SLOW_MS;
      });
    } catch (error) {
      // Most such nodes have no BMC in reach, and trying costs seconds each time.
      if (!this.hasAnswered && (!this.isSlow || this.cache))
        this.backoff = { untilMs: clock.monotonicMs() + BACKOFF_PERIODS * this.periodMs, error };
      throw error;
    }
    this.hasAnswered = true;
    await this.readLog();
  }

  /** Each reading first fetches every sensor's description, which ipmitool can take from a file instead. */
  private async cacheSensorRecords(): Promise<void> {
    const { host, clock, settings } = this.context;
    const nowMs = clock.monotonicMs();
    if (!this.isSlow || settings.dataDir === undefined || nowMs < (this.cache?.untilMs ?? nowMs)) return;
    // `airworthy check` may run beside the agent, and must not write the file that the agent reads.
    const path = join(settings.dataDir, `bmc-${process.pid}.sdr`);
    if (!this.cache) this.signal.addEventListener('abort', () => void host.files.remove(path).catch(() => undefined));
    this.cache = { args: [], untilMs: nowMs + CACHE_LIFE_MS };
    await host.files.makeFolder(settings.dataDir);
    await this.ipmitool(['sdr', 'dump', path], WALK_DEADLINE_MS);
    this.cache.args = ['-S', path];
  }

  private async ipmitool(args: readonly string[], deadlineMs = DEADLINE_MS): Promise<string> {
    const command = ipmitoolCommand(this.context.settings, args);
    const run = startTool(this.context, command, { deadlineMs, signal: this.signal });
    const { ending, exitCode, stdout, stderr } = await run.outcome;
    // One unreadable sensor, or a BMC that cannot say how its log is allocated, makes it exit 1 after all the rest.
    if (ending === 'exited' && (exitCode === 0 || /\||^Entries /m.test(stdout))) return `${stdout}\n${stderr}`;
    const cause =
      ending === 'not-started'
        ? 'ipmitool is not installed'
        : (ipmitoolError(stderr) ?? `ipmitool ended (${exitCode ?? ending})`);
    throw new AirworthyError('unavailable', `${cause}; \`bmc: none\` declares that the node has no BMC`);
  }

  private async readSensors(): Promise<void> {
    const output = ipmiSensorsFormat.parse(await this.ipmitool([...(this.cache?.args ?? []), ...ipmiSensorsArgs]));
    if (output.measurements.length === 0) throw new AirworthyError('unavailable', output.problems.join('; '));
    const whole = !output.problems.some((problem) => ipmitoolError(problem));
    // An alarm that has ended, and a supply that was pulled, print nothing of their own.
    if (whole) for (const name of this.alarmed) this.sensor(name).set('bmc_sensor_alarm', 0);
    const missing = new Set(whole ? this.supplies : []);
    for (const { metric, value, labels } of output.measurements) {
      const { sensor } = labels;
      (sensor === undefined ? this.node : this.sensor(sensor)).set(metric, value);
      if (sensor === undefined) continue;
      if (metric === 'bmc_sensor_alarm') this.alarmed.add(sensor);
      if (metric !== 'power_supply_failed') continue;
      missing.delete(sensor);
      if (value === 0) this.supplies.add(sensor);
    }
    const pulled = [...missing].filter((name) => !output.unread.includes(name));
    for (const name of pulled) this.sensor(name).set('power_supply_failed', 1);
    this.reportSupplies(output, pulled, whole);
  }

  private reportSupplies({ events }: ParsedOutput, pulled: string[], whole: boolean): void {
    const { journal } = this.context;
    const faults = [
      ...events.map(({ message, labels }) => this.powerFault(labels.sensor ?? '', message, labels.severity)),
      ...pulled.map((name) => this.powerFault(name, `${name}: no longer present`, 'fatal')),
    ];
    const keyOf = ({ subject, details }: NewEvent): string => `${FAULT_PREFIX}${details?.severity} ${subject.label}`;
    const present = new Set(faults.map(keyOf));
    for (const key of journal.memory.standing) {
      if (whole && key.startsWith(FAULT_PREFIX) && !present.has(key)) journal.clear(key);
    }
    journal.record(faults.filter((fault) => journal.raise(keyOf(fault))));
  }

  /** A fault between two readings of the sensors shows only here. A slow listing goes on beside later readings. */
  private async readLog(): Promise<void> {
    if (!this.listing) {
      this.listing = this.listLog()
        .then(
          () => undefined,
          (error: unknown) => error,
        )
        .then((failure) => {
          this.listingFailure = failure;
          this.listing = undefined;
        });
      await withTimeout(this.context.clock, SLOW_MS, "the BMC's event log", this.listing).catch(() => undefined);
    }
    if (this.listingFailure) throw this.listingFailure;
  }

  private async listLog(): Promise<void> {
    const { journal } = this.context;
    const { waveId } = journal;
    const summary = await this.ipmitool(['sel', 'info']);
    if (summary !== this.logSummary) {
      const { records, measurements, problems } = ipmiSelFormat.parse(
        await this.ipmitool(['sel', 'elist', 'last', String(RECORDS_LISTED)], WALK_DEADLINE_MS),
      );
      const failure = measurements.length === 0 ? problems[0] : problems.find((problem) => ipmitoolError(problem));
      if (failure) throw new AirworthyError('unavailable', `the BMC's event log cannot be read: ${failure}`);
      const { lastBmcRecord: cursor, bmcLogSpansReboot = false, bmcLogWraps } = journal.memory;
      // What the log held before the agent first saw it may be years old.
      const fresh = cursor === undefined ? [] : records.slice(records.findLastIndex(({ key }) => key === cursor) + 1);
      journal.remember({
        lastBmcRecord: records.at(-1)?.key ?? '',
        bmcLogSpansReboot: undefined,
        bmcLogWraps: bmcLogWraps || (fresh.length > 0 && isSelFull(this.logSummary ?? '') && isSelFull(summary)),
      });
      this.logSummary = summary;
      journal.record(fresh.flatMap((record) => this.eventOf(record, bmcLogSpansReboot, waveId !== undefined) ?? []));
    }
    if (isSelFull(summary) && !journal.memory.bmcLogWraps) this.reportFullLog();
  }

  /** A full log is reported again in each wave, and often enough to keep its advice open. */
  private reportFullLog(): void {
    const { journal, clock, nodeId } = this.context;
    const occasion = `${journal.waveId} ${Math.floor(clock.nowMs() / FULL_LOG_REPEAT_MS)}`;
    if (occasion === this.fullLogReported) return;
    this.fullLogReported = occasion;
    const message = "The BMC's event log is full, so power faults and host errors may go unrecorded";
    journal.record([{ kind: 'bmc-log-full', subject: nodeSubject(nodeId), message }]);
  }

  private eventOf(record: SelRecord, spansReboot: boolean, isInWave: boolean): NewEvent | undefined {
    const { journal, nodeId } = this.context;
    if (record.event?.kind === 'host-error') {
      const details = { severity: 'fatal', ...(spansReboot && { bootId: journal.memory.bootId }) };
      return { kind: 'host-error', subject: nodeSubject(nodeId), message: record.message, details };
    }
    const fault = this.loggedFault(record);
    if (!fault || !spansReboot || isInWave) return fault;
    // Pulling the cords for a repair logs the same as an outage. The sensors show a supply that is still out.
    const message = `Around the last reboot: ${fault.message}`;
    return { ...fault, message, details: { severity: 'unknown' }, historic: true };
  }

  private loggedFault({ sensor, message, asserted, event }: SelRecord): NewEvent | undefined {
    if (event?.kind !== 'power-fault' && !(asserted && VOLTAGE_SAG.test(message))) return undefined;
    const name = sensor.replace(/^(?:Power Supply|Power Unit|Voltage) /, '');
    const severity = event?.labels.severity ?? 'nonfatal';
    const stillShown = this.context.journal.memory.standing.includes(`${FAULT_PREFIX}${severity} ${name}`);
    return stillShown ? undefined : this.powerFault(name, message, severity);
  }

  private powerFault(sensor: string, message: string, severity = 'nonfatal'): NewEvent {
    const subject = partSubject('component', this.context.nodeId, sensor);
    return { kind: 'power-fault', subject, message, details: { severity } };
  }
}
