// Dates the events of kernel logs. `analyze` counts them, but only its time ties an event to a job.

import { groupBy } from '../../shared/collections.js';
import type { Fault, HardwareEvidence } from '../../shared/jobs/evidence.js';
import { shortName } from '../../shared/jobs/job.js';
import type { Policy } from '../../shared/model/rule.js';
import { detached } from '../../shared/parsing/clean-output.js';
import type { ParsedEvent } from '../../shared/parsing/tool-format.js';
import { joinFindings } from '../../shared/survey/join-findings.js';
import { judgeLogEvents, type NodeLog } from '../../shared/survey/log-states.js';
import { DAY_MS } from '../../shared/units.js';
import { harmOf } from '../../subsystems/hardware-faults.js';
import { KernelEventReader } from '../../subsystems/host/tools/kernel-events.js';
import { syslogHost } from '../logs/headings.js';
import { toLog } from '../logs/measure-logs.js';
import { hasZone, isOfOtherZone, readLocalTime } from './local-time.js';

const MAX_EVENTS = 200_000;
const STAMPS = [
  /\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z| ?[+-]\d\d:?\d\d| UTC)?/, // the journal, rsyslog and dmesg, in ISO 8601
  /[A-Z][a-z]{2} [ \d]?\d \d\d:\d\d:\d\d(?: \d{4})?/, // syslog, the journal's default, and dmesg -T
  /\d{10}\.\d{6}/, // journalctl -o short-unix
];
/** Behind the prefix of a parallel shell or of grep, a priority, and a weekday. */
const STAMPED = new RegExp(
  `^(?:([\\w.-]{1,253}): |[\\w./-]{1,500}:)?? {0,4}(?:<\\d{1,3}>|kern {0,2}:\\w{3,6} {0,3}: )?\\[?(?:[A-Z][a-z]{2} )?(${STAMPS.map(({ source }) => source).join('|')})`,
);
const SHELL_PREFIX = /^(?!NVRM|kernel)([\w.-]{1,253}): /;
const HOST_BEFORE_KERNEL = /(?:^|[\s\]])([a-z][\w.-]{0,252}) kernel: /i;

/** One host's lines in one file. Where they name no host, the file's name does. */
interface Stream {
  path: string;
  host?: string;
  reader: KernelEventReader;
  firstStamp?: string;
  /** By the minute and the part, since an Xid may repeat thousands of times a second. */
  events: Map<string, { event: ParsedEvent; stamp?: string }>;
}

export class KernelTimeline {
  hasLocalTimes = false;
  /** A stamp whose offset is not that of the zone in use. */
  foreignStamp?: string;
  /** Files with more events than are kept, and those with events of no known host. */
  readonly overflowed = new Set<string>();
  readonly unplaced = new Set<string>();
  private readonly streams = new Map<string, Stream>();
  private count = 0;

  /** Gives whether the line is one of a node's system log. */
  read(line: string, path: string): boolean {
    const [stamped, shellHost, stamp] = STAMPED.exec(line) ?? [];
    const isKernels =
      line.includes('kernel: ') || /^.{0,300}?(?:\[[^\]]{12,30}\] |,\d{6}\S{0,6} |NVRM: )/.test(line.slice(0, 340));
    const ofSyslog =
      stamped && (syslogHost(line.slice(line.indexOf(stamp ?? ''))) ?? HOST_BEFORE_KERNEL.exec(line)?.[1]);
    if (!isKernels && !ofSyslog) return false;
    const named = shellHost ?? (stamped ? undefined : SHELL_PREFIX.exec(line)?.[1]) ?? ofSyslog;
    const host = named === 'localhost' ? undefined : named;
    const stream = this.streamOf(path, host);
    if (stamp && !stream.firstStamp) {
      stream.firstStamp = detached(stamp);
      if (isOfOtherZone(stamp)) this.foreignStamp = stream.firstStamp;
    }
    for (const event of stream.reader.read(line)) {
      const key = JSON.stringify([
        event.kind,
        event.code,
        event.labels,
        stamp?.replace(/(?<=:\d\d):\d\d\S*|\.\d{6}$/, ''),
      ]);
      if (stream.events.has(key) || event.labels.severity === 'corrected') continue;
      if (++this.count > MAX_EVENTS) this.overflowed.add(path);
      else stream.events.set(key, structuredClone({ event, stamp }));
    }
    // A program's own line may start with a time and two words as well.
    return Boolean(ofSyslog) && / kernel: |\[\d+\]: /.test(line);
  }

  /** `logs` are what `analyze` makes of the same files. A stamp without a year is taken to lie before `latestMs`. */
  evidence(logs: readonly NodeLog[], policy: Policy, latestMs: number): HardwareEvidence {
    const kernelLogs = groupBy(
      logs.filter(({ format }) => format === 'kernel-log'),
      ({ path }) => path,
    );
    const listings = logs.flatMap(({ node, path, knownGpus: gpus }) =>
      gpus ? { node: shortName(node), path, gpus } : [],
    );
    const listingsOf = groupBy(listings, ({ node }) => node);
    const nodes: HardwareEvidence['nodes'] = [...listingsOf].map(([name, own]) => {
      const gpus = groupBy(
        own.flatMap((listing) => listing.gpus),
        ({ index }) => index,
      );
      gpus.delete(undefined);
      return {
        name,
        gpus: [...gpus].map(([index, same]) => ({ index, pciAddress: same.find((one) => one.pciAddress)?.pciAddress })),
      };
    });
    const faults = [...this.streams.values()].flatMap(({ path, host, firstStamp, events }): Fault[] => {
      const [ofFile, ...others] = new Set(kernelLogs.get(path)?.map(({ node }) => node));
      // Under headings, as from `clush -b`, a file holds several hosts and its lines name none.
      const named = host ?? (others.length === 0 ? ofFile : undefined);
      if (ofFile === undefined || named === undefined) {
        if (ofFile !== undefined && events.size > 0) this.unplaced.add(path);
        return [];
      }
      const node = shortName(named);
      nodes.push({ name: node, gpus: [], fromMs: this.timeOf(firstStamp, latestMs) });
      const byStamp = groupBy(events.values(), ({ stamp }) => stamp?.replace(/[.,]\d+/, ''));
      return [...byStamp.values()].flatMap((own) => {
        const run = { format: 'kernel-log', status: 'ok' as const, problems: [], measurements: [] };
        const log = toLog(node, path, { ...run, events: own.map(({ event }) => event) });
        const fromMs = this.timeOf(own[0]?.stamp, latestMs);
        return joinFindings(judgeLogEvents(policy, log), listingsOf.get(node) ?? []).flatMap((finding) => {
          const { subject, message, action } = finding;
          const harm = harmOf(finding);
          return harm ? { node, subject, harm, message, action, fromMs } : [];
        });
      });
    });
    return { faults, nodes };
  }

  private streamOf(path: string, host: string | undefined): Stream {
    const key = `${path}\n${host}`;
    if (!this.streams.has(key))
      this.streams.set(detached(key), {
        path,
        host: host && detached(host),
        reader: new KernelEventReader(),
        events: new Map(),
      });
    return this.streams.get(key) as Stream;
  }

  private timeOf(stamp: string | undefined, latestMs: number): number | undefined {
    if (stamp === undefined) return undefined;
    this.hasLocalTimes ||= !hasZone(stamp);
    if (/\d{4}/.test(stamp)) return readLocalTime(stamp);
    // Logs are often collected some days after the last job.
    const limitMs = latestMs + 30 * DAY_MS;
    const year = new Date(limitMs).getFullYear();
    return [year, year - 1]
      .map((one) => readLocalTime(`${stamp} ${one}`))
      .find((atMs) => atMs !== undefined && atMs <= limitMs);
  }
}
