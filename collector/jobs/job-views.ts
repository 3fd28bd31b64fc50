import type { TrackedFinding } from '../../shared/api/monitor-views.js';
import { groupBy, unique } from '../../shared/collections.js';
import { AirworthyError } from '../../shared/errors.js';
import {
  type Fault,
  Hardware,
  type HardwareEvidence,
  lagOfRule,
  MAX_LAG_MS,
  SAMPLE_LAG_MS,
} from '../../shared/jobs/evidence.js';
import { isSameHost, keyOf, overlaps, type StartedJob } from '../../shared/jobs/job.js';
import { type JobList, type JobReport, listReports } from '../../shared/jobs/job-report.js';
import { judgeJob } from '../../shared/jobs/judge-job.js';
import type { Policy } from '../../shared/model/rule.js';
import { telemetryRulesOf } from '../../shared/rules/telemetry/layout.js';
import type { Sliced } from '../../shared/sliced.js';
import type { Clock } from '../../shared/time/clock.js';
import { LATEST_MS } from '../../shared/units.js';
import { harmOf, lostShareOf } from '../../subsystems/hardware-faults.js';
import type { Fleet } from '../fleet.js';
import type { FindingRecord, NodeOccurrence } from '../store/finding-store.js';
import type { Store } from '../store/store.js';
import type { JobWatch } from './job-watch.js';

const MAX_JOBS_OF_FINDING = 20;
/** Schedulers keep whole seconds. */
const SECOND_MS = 1000;

interface Dependencies {
  store: Pick<Store, 'jobs' | 'findings' | 'nodes' | 'clockOffsets'>;
  fleet: Fleet;
  jobWatch: JobWatch;
  policy: Policy;
  clock: Clock;
}

interface Span {
  fromMs: number;
  toMs: number;
  lagMs: number;
}

/** Matches the stored jobs with findings. The result is not stored, so evidence that comes late still counts. */
export class JobViews {
  /** By `check/rule`. */
  private readonly lagsMs: Map<string, number>;

  constructor(private readonly uses: Dependencies) {
    this.lagsMs = new Map(telemetryRulesOf(uses.policy).map((rule) => [`${rule.check}/${rule.name}`, lagOfRule(rule)]));
  }

  /** The faults that were not resolved before the period, and every node with the time in which it was heard. */
  evidence(fromMs: number, toMs: number): HardwareEvidence {
    const { store, fleet, jobWatch } = this.uses;
    const faults = store.findings.during(fromMs).flatMap((record) => {
      const harm = harmOf(record);
      return harm ? this.faultsOf(record, harm).filter((fault) => fault.fromMs <= toMs + MAX_LAG_MS) : [];
    });
    const nodes = store.nodes.list().map(({ id, name, inventory, joinedAtMs, lastSeenMs }) => ({
      name,
      alias: jobWatch.aliasOf(name),
      gpus: inventory.gpus.map(({ index, pciAddress }) => ({ index, pciAddress })),
      fromMs: joinedAtMs,
      toMs: fleet.isConnected(id) ? undefined : lastSeenMs,
    }));
    return { faults, nodes };
  }

  *list({ fromMs, toMs, all, limit }: { fromMs: number; toMs: number; all: boolean; limit: number }): Sliced<JobList> {
    const { store, clock } = this.uses;
    const nowMs = clock.nowMs();
    const latest = all ? store.jobs.latest(fromMs, toMs, limit) : [];
    const candidates = new Map(latest.map((job) => [keyOf(job), job]));
    for (const page of store.jobs.failed(fromMs, toMs)) {
      for (const job of page) candidates.set(keyOf(job), job);
      yield;
    }
    // A job that began before the period may have met its fault then.
    const evidence = this.evidence(Math.min(fromMs, store.jobs.firstStartMs(fromMs) ?? fromMs), nowMs);
    for (const [node, faults] of groupBy(evidence.faults, (fault) => fault.node)) {
      yield;
      const meets = (job: StartedJob): boolean =>
        faults.some(({ harm, fromMs = 0, toMs = nowMs }) =>
          overlaps(job, fromMs - MAX_LAG_MS, harm === 'slows' ? toMs : fromMs),
        );
      for (const job of this.jobsOn(node, fromMs, toMs).filter(meets)) candidates.set(keyOf(job), job);
    }
    const groupOf = this.groupReader();
    for (const group of unique([...candidates.values()].map((job) => job.group)))
      for (const job of groupOf(group)) if (overlaps(job, fromMs, toMs)) candidates.set(keyOf(job), job);
    const hardware = new Hardware(evidence);
    const reports: JobReport[] = [];
    for (const job of candidates.values())
      yield reports.push(judgeJob(job, { hardware, nowMs, group: groupOf(job.group) }));
    const list = listReports(reports, { count: store.jobs.count(fromMs, toMs), all, limit });
    return { ...list, simulated: this.isSimulated(), problem: this.problem() };
  }

  /** Each run of the job, oldest first, and the jobs of its group. */
  get(id: string): { jobs: JobReport[]; group: StartedJob[] } {
    const { store, clock } = this.uses;
    const runs = store.jobs.withId(id);
    const [first] = runs;
    if (!first)
      throw new AirworthyError('not-found', `the collector knows no job "${id}". ${this.problem() ?? ''}`.trim());
    const context = { hardware: new Hardware(this.evidence(first.startMs, clock.nowMs())), nowMs: clock.nowMs() };
    const groupOf = this.groupReader();
    return {
      jobs: runs.map((job) => judgeJob(job, { ...context, group: groupOf(job.group) })),
      group: unique(runs.map(({ group }) => group)).flatMap(groupOf),
    };
  }

  /** Adds the jobs that were on its nodes when it, or a finding that it explains, was seen. */
  withJobs(finding: TrackedFinding): TrackedFinding {
    const { store, fleet } = this.uses;
    if (store.jobs.isEmpty()) return finding;
    const jobs = new Map<string, StartedJob>();
    for (const one of [finding, ...(finding.members as TrackedFinding[])]) {
      const harm = harmOf(one);
      for (const [nodeId, occurrences] of groupBy(store.findings.occurrencesOnNodes(one.id), (each) => each.nodeId)) {
        const spans = occurrences
          .map((occurrence) => this.spanOf(one, occurrence, harm))
          .map(({ fromMs, toMs, lagMs }) => [fromMs - lagMs - SECOND_MS, toMs] as const);
        const firstMs = spans.reduce((first, [fromMs]) => Math.min(first, fromMs), Number.POSITIVE_INFINITY);
        const lastMs = spans.reduce((last, [, toMs]) => Math.max(last, toMs), 0);
        for (const job of this.jobsOn(fleet.nameOf(nodeId), firstMs, lastMs))
          if ((job.gpus !== 0 || one.subject.kind !== 'gpu') && spans.some((span) => overlaps(job, ...span)))
            jobs.set(keyOf(job), job);
      }
    }
    const listed = [...jobs.values()].sort((left, right) => right.startMs - left.startMs).slice(0, MAX_JOBS_OF_FINDING);
    return {
      ...finding,
      jobs: listed.map(({ id, name, user, state, startMs, endMs }) => ({ id, name, user, state, startMs, endMs })),
      jobCount: jobs.size,
    };
  }

  private isSimulated(): boolean {
    return this.uses.store.jobs.latest(0, LATEST_MS, 1)[0]?.simulated === true;
  }

  /** A demo has no scheduler, and stores its jobs itself. */
  private problem(): string | undefined {
    return this.isSimulated() ? undefined : this.uses.jobWatch.problem;
  }

  private jobsOn(host: string, fromMs: number, toMs: number): StartedJob[] {
    const { store, jobWatch } = this.uses;
    const name = jobWatch.aliasOf(host) ?? host;
    return store.jobs.onNode(name, fromMs, toMs).filter(({ nodes }) => nodes.some((node) => isSameHost(node, name)));
  }

  private groupReader(): (group: string | undefined) => StartedJob[] {
    const groups = new Map<string | undefined, StartedJob[]>([[undefined, []]]);
    return (group) => {
      if (!groups.has(group)) groups.set(group, this.uses.store.jobs.ofGroup(group ?? ''));
      return groups.get(group) ?? [];
    };
  }

  /** By the collector's clock. An event counts from when it happened, which after a crash is long before it arrived. */
  private spanOf(
    { check, rule, source, resolved }: FindingRecord | TrackedFinding,
    { nodeId, fromMs, toMs, eventAtMs, eventSource }: NodeOccurrence,
    harm: Fault['harm'] | undefined,
  ): Span {
    const { store, clock } = this.uses;
    if (eventAtMs !== null) {
      const atMs = Math.min(fromMs, eventAtMs - store.clockOffsets.at(nodeId, fromMs));
      // An agent sees an event as it happens, and Prometheus only at its next scrape.
      return { fromMs: atMs, toMs: atMs, lagMs: eventSource === 'prometheus' ? SAMPLE_LAG_MS : 0 };
    }
    if (source === 'telemetry') return { fromMs, toMs, lagMs: this.lagsMs.get(`${check}/${rule}`) ?? SAMPLE_LAG_MS };
    // A part that a check measured as slow is so until a later check shows otherwise.
    return { fromMs, toMs: harm === 'slows' ? (resolved?.atMs ?? clock.nowMs()) : toMs, lagMs: 0 };
  }

  private faultsOf(record: FindingRecord, harm: Fault['harm']): (Fault & { fromMs: number })[] {
    const { store, fleet } = this.uses;
    const { id: findingId, subject, message, action, resolved } = record;
    return store.findings.occurrencesOnNodes(findingId).map((occurrence) => {
      const { fromMs, toMs, lagMs } = this.spanOf(record, occurrence, harm);
      const times = { fromMs, toMs: harm === 'slows' ? toMs : resolved?.atMs, lagMs: lagMs || undefined };
      return {
        node: fleet.nameOf(occurrence.nodeId),
        subject,
        harm,
        message,
        action,
        findingId,
        lostShare: lostShareOf(record),
        ...times,
      };
    });
  }
}
