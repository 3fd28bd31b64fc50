import { metrics } from '../../../shared/catalogue.js';
import type { NodeEvent } from '../../../shared/model/event.js';
import { type Finding, findingKey } from '../../../shared/model/finding.js';
import type { MetricName } from '../../../shared/model/metrics.js';
import { TelemetryEvaluator } from '../../../shared/rules/telemetry/evaluator.js';
import type { TelemetryNode } from '../../../shared/rules/telemetry/gauges.js';
import type { TelemetryRule } from '../../../shared/rules/telemetry/layout.js';
import type { Sliced } from '../../../shared/sliced.js';
import { DAY_MS } from '../../../shared/units.js';
import { ExportedFleet, type ExportedGpu, type ExportedNode, type Moment, STALE_MS } from './exported-fleet.js';
import type { Page } from './page-queries.js';

/** A rule that is broken again within this time counts as the same episode. */
const SAME_EPISODE_MS = DAY_MS;
const NOTHING_TO_CLEAR = { clears: false };

/** A time in which one subject broke one rule. */
export interface Episode {
  node: ExportedNode;
  rule: TelemetryRule;
  /** As it was last seen. */
  finding: Finding;
  fromMs: number;
  toMs: number;
}

export interface PastXid {
  node: ExportedNode;
  gpu: ExportedGpu;
  event: NodeEvent;
  /** When the GPU's gauge was next empty. */
  clearedAtMs?: number;
}

/** A time without readings: from the last before it to the first after it. */
export interface Silence {
  /** Absent where no node had any. */
  node?: ExportedNode;
  fromMs: number;
  toMs: number;
}

export function metricsOf({ rule, reading }: TelemetryRule): string[] {
  return reading.metrics ?? [rule.metric];
}

/** Gives a fleet's past to the rules that watch live telemetry. It keeps what they find, and none of the samples. */
export class History {
  readonly fleet: ExportedFleet;
  readonly episodes: Episode[] = [];
  readonly xids: PastXid[] = [];
  readonly silences: Silence[] = [];
  /** The rules that had something to judge. */
  readonly applied: Set<TelemetryRule>;
  /** The first and last steps that have readings. */
  span?: { fromMs: number; toMs: number };
  private readonly evaluator: TelemetryEvaluator;
  private readonly judged = new Map<ExportedNode, TelemetryNode & { readAtMs?: number }>();
  private readonly latest = new Map<string, Episode>();
  private readonly uncleared = new Map<string, PastXid[]>();
  private readonly readMetrics = new Set<string>();
  private readonly knownColumns = new WeakSet<object>();

  constructor(
    readonly rules: readonly TelemetryRule[],
    private readonly stepMs: number,
    /**
     * The period's length. If that is shorter than a rule's duration, a condition that lasts throughout breaks the
     * rule.
     */
    private readonly spanSeconds?: number,
    private readonly sameEpisodeMs = SAME_EPISODE_MS,
  ) {
    this.fleet = new ExportedFleet(stepMs);
    this.evaluator = new TelemetryEvaluator(rules);
    this.applied = this.evaluator.applied;
  }

  readonly needs = (metric: MetricName): boolean =>
    metrics[metric].load !== undefined || this.rules.some((rule) => metricsOf(rule).includes(metric));

  hasSeriesFor(rule: TelemetryRule): boolean {
    return metricsOf(rule).some((metric) => this.readMetrics.has(metric));
  }

  *take(page: Page, onMoment?: (moment: Moment) => void): Sliced<void> {
    for (const moment of this.fleet.moments(page)) {
      this.takeXids(moment);
      if (moment.frames.length > 0) this.takeFrames(moment);
      yield onMoment?.(moment);
    }
  }

  /** After the last page. */
  finish(): void {
    this.evaluator.comparePeers(this.span?.toMs ?? 0, true);
  }

  private takeXids({ xids, cleared, atMs }: Moment): void {
    for (const id of cleared) {
      for (const xid of this.uncleared.get(id) ?? []) xid.clearedAtMs = atMs;
      this.uncleared.delete(id);
    }
    for (const xid of xids) {
      const own = this.uncleared.get(xid.event.subject.id) ?? [];
      this.uncleared.set(xid.event.subject.id, own);
      for (const list of [own, this.xids]) list.push(xid);
    }
  }

  private takeFrames({ atMs, frames }: Moment): void {
    const lastMs = this.span?.toMs ?? atMs;
    const longestMs = STALE_MS + this.stepMs;
    this.evaluator.comparePeers(atMs);
    this.span = { fromMs: this.span?.fromMs ?? atMs, toMs: atMs };
    if (atMs - lastMs > longestMs) this.silences.push({ fromMs: lastMs, toMs: atMs });
    for (const { node, frame } of frames) {
      const judged = this.judged.get(node) ?? this.watch(node);
      const { readAtMs = atMs } = judged;
      if (lastMs - readAtMs > longestMs) this.silences.push({ node, fromMs: readAtMs, toMs: atMs });
      judged.readAtMs = atMs;
      if (!this.knownColumns.has(frame.columns)) {
        this.knownColumns.add(frame.columns);
        for (const { metric } of frame.columns.series) this.readMetrics.add(metric);
      }
      this.evaluator.take(judged, frame, NOTHING_TO_CLEAR);
    }
  }

  private watch(node: ExportedNode): TelemetryNode & { readAtMs?: number } {
    const judged: TelemetryNode = {
      id: node.name,
      name: node.name,
      spanSeconds: this.spanSeconds,
      gpuOf: ({ id }) => node.gpus.find(({ uuid }) => uuid === id),
      raise: (finding, rule) => this.raise(node, finding, rule),
      clear: (rule) => this.applied.add(rule),
    };
    this.judged.set(node, judged);
    return judged;
  }

  private raise(node: ExportedNode, finding: Finding, rule: TelemetryRule): void {
    this.applied.add(rule);
    const key = findingKey(finding, node.name);
    const known = this.latest.get(key);
    if (known && node.readAtMs - known.toMs <= this.sameEpisodeMs) {
      known.finding = finding;
      known.toMs = node.readAtMs;
      return;
    }
    // A GPU is found to be missing minutes after it went, and a job that it ended has ended by then.
    const gone = node.gpus.find(({ uuid }) => rule.reading.absent && uuid === finding.subject.id);
    const episode = { node, rule, finding, fromMs: gone?.readAtMs || node.readAtMs, toMs: node.readAtMs };
    this.latest.set(key, episode);
    this.episodes.push(episode);
  }
}
