import { formatDuration } from '../../format.js';
import type { Subject } from '../../model/subject.js';
import { describeSubject } from '../../model/subject.js';
import { atOnce, type Sliced } from '../../sliced.js';
import { findingOf } from '../context.js';
import type { Columns, Frame, GaugedNode, TelemetryNode } from './gauges.js';
import { acceptLevel, durationOf, readCount, readLevel, restartLevel, startLevel } from './gauges.js';
import type { Gauge, TelemetryRule } from './layout.js';
import { Layouts, NUMBERS_PER_GAUGE, windowSecondsOf } from './layout.js';
import { addToMean, judgeMeans } from './means.js';

interface Watched extends GaugedNode {
  /** By rule and subject id, the GPUs that have stopped giving readings, and for how long. */
  absent: Map<TelemetryRule, Map<string, { subject: Subject; seconds: number }>>;
}

export interface FrameOptions {
  /**
   * A rule that does not judge still follows the samples, so that what happens meanwhile is not reported afterwards.
   */
  judges?(rule: TelemetryRule, kind: Gauge['kind']): boolean;
  /** False where the node has no finding to clear, which saves naming each good gauge. */
  clears?: boolean;
}

function gaugeName({ kind, rule, metric, labels, column }: Gauge, columns: Columns): string {
  return JSON.stringify([kind, rule.check, rule.name, metric, labels, columns.subjectOf(column).id]);
}

/** Holds telemetry from any source against the policy's rules. It has no clock: frames bring their time. */
export class TelemetryEvaluator {
  /** The rules whose limits have been held against a sample, even where nothing was raised or cleared. */
  readonly applied = new Set<TelemetryRule>();
  private readonly layouts: Layouts;
  private readonly nodes = new Map<string, Watched>();
  private readonly windowStartsMs = new Map<TelemetryRule, number>();

  constructor(readonly rules: readonly TelemetryRule[]) {
    this.layouts = new Layouts(rules);
  }

  take(node: TelemetryNode, frame: Frame, { judges = () => true, clears = true }: FrameOptions = {}): void {
    const watched = this.watch(node, frame.columns);
    for (const gauge of watched.layout.gauges) {
      const { kind, rule } = gauge;
      if (kind === 'mean') {
        if (judges(rule, kind)) addToMean(watched, gauge, frame);
        continue;
      }
      const isGood = (kind === 'level' ? readLevel : readCount)(watched, gauge, frame, judges(rule, kind));
      if (isGood !== undefined && !gauge.isApplied) {
        gauge.isApplied = true;
        this.applied.add(rule);
      }
      if (isGood && clears) node.clear(rule, frame.columns.subjectOf(gauge.column), kind);
    }
    for (const { rule, gpus } of watched.layout.heartbeats) {
      if (judges(rule, 'level')) this.findAbsent(watched, rule, gpus, frame, clears);
      else watched.absent.delete(rule);
    }
  }

  /** Compares GPUs with their peers under each rule whose window is over. After the last frame, all are. */
  comparePeers(nowMs: number, isFinal = false): void {
    atOnce(this.comparingPeers(nowMs, isFinal));
  }

  /** The same, for a live fleet. Frames may be taken between its slices. */
  *comparingPeers(nowMs: number, isFinal = false): Sliced<void> {
    for (const rule of this.rules) {
      if (rule.reading.compare !== 'siblings' && rule.reading.compare !== 'fleet') continue;
      const startMs = this.windowStartsMs.get(rule) ?? nowMs;
      const isOver = isFinal || nowMs - startMs >= windowSecondsOf(rule, 'mean') * 1000;
      this.windowStartsMs.set(rule, isOver ? nowMs : startMs);
      if (isOver) yield* judgeMeans(rule, this.nodes.values(), isFinal);
    }
  }

  /** A pass or a waiver accepts the node's links and flags under these checks, as they were read after `sinceMs`. */
  accept(nodeId: string, checkIds: ReadonlySet<string>, sinceMs: number, waived: ReadonlySet<string>): void {
    const watched = this.nodes.get(nodeId);
    if (!watched) return;
    for (const gauge of watched.layout.gauges) {
      const { kind, rule } = gauge;
      if (kind === 'level' && rule.isInWaves && checkIds.has(rule.check))
        acceptLevel(watched, gauge, sinceMs, waived.has(rule.check));
    }
  }

  /** Gives a node that has rebooted time to settle. */
  restart(nodeId: string): void {
    const watched = this.nodes.get(nodeId);
    if (watched) for (const gauge of watched.layout.gauges) if (gauge.kind === 'level') restartLevel(watched, gauge);
  }

  private findAbsent(watched: Watched, rule: TelemetryRule, gpus: number[][], frame: Frame, clears: boolean): void {
    const { node, columns } = watched;
    const { values, length, periodMs } = frame;
    const hasReading = (column: number): boolean => {
      for (let at = column * length; at < (column + 1) * length; at++) if (!Number.isNaN(values[at])) return true;
      return false;
    };
    const reporting = gpus.filter((own) => own.some(hasReading));
    if (reporting.length > 0) this.applied.add(rule);
    // Where no GPU reports, the driver or the source is at fault, which other rules tell.
    if (reporting.length === 0 || (reporting.length === gpus.length && !clears && !watched.absent.has(rule))) return;
    const absent = watched.absent.get(rule) ?? new Map();
    const listed = new Set<string>();
    for (const own of gpus) {
      const subject = columns.subjectOf(own[0] as number);
      listed.add(subject.id);
      if (reporting.includes(own)) {
        absent.delete(subject.id);
        node.clear(rule, subject, 'level');
      } else if (!absent.has(subject.id)) absent.set(subject.id, { subject, seconds: 0 });
    }
    for (const [id, gpu] of absent) {
      gpu.seconds += (length * periodMs) / 1000;
      if (gpu.seconds < durationOf(rule, node)) continue;
      const time = node.spanSeconds === 0 ? '' : ` for ${formatDuration(gpu.seconds)}`;
      const message = `${describeSubject(node.name, gpu.subject)}: it has given no reading${time}, while the node's other GPUs have.`;
      node.raise(findingOf(rule, { kind: 'event', subject: gpu.subject, message }), rule);
      // One that the node no longer lists is reported once, since it may have been taken out for good.
      if (!listed.has(id)) absent.delete(id);
    }
    if (absent.size > 0) watched.absent.set(rule, absent);
    else watched.absent.delete(rule);
  }

  /** When a node's series change, each gauge keeps its numbers. */
  private watch(node: TelemetryNode, columns: Columns): Watched {
    const known = this.nodes.get(node.id);
    if (known?.columns === columns) return known;
    const layout = this.layouts.of(columns.series, (subject) =>
      subject.kind === 'gpu' ? node.gpuOf(subject) : undefined,
    );
    const state = new Float64Array(layout.size).fill(Number.NaN);
    const watched: Watched = { node, columns, layout, state, absent: new Map() };
    const offsets = new Map(known?.layout.gauges.map((gauge) => [gaugeName(gauge, known.columns), gauge.offset]));
    for (const gauge of layout.gauges) {
      const from = known && offsets.get(gaugeName(gauge, columns));
      if (known && from !== undefined)
        state.set(known.state.subarray(from, from + NUMBERS_PER_GAUGE[gauge.kind]), gauge.offset);
      else if (gauge.kind === 'level') startLevel(watched, gauge);
    }
    if (known) carryAbsent(known, watched);
    this.nodes.set(node.id, watched);
    return watched;
  }
}

/** A GPU whose series are gone is absent too, unless a new one has taken its slot. */
function carryAbsent(before: Watched, after: Watched): void {
  const subjectsOf = ({ layout, columns }: Watched, rule: TelemetryRule): Subject[] =>
    layout.heartbeats.find((one) => one.rule === rule)?.gpus.map(([column = 0]) => columns.subjectOf(column)) ?? [];
  for (const { rule } of before.layout.heartbeats) {
    const [earlier, present] = [subjectsOf(before, rule), subjectsOf(after, rule)];
    const absent = new Map(before.absent.get(rule));
    for (const subject of earlier)
      if (!absent.has(subject.id) && !present.some(({ id }) => id === subject.id))
        absent.set(subject.id, { subject, seconds: 0 });
    const added = present.filter(({ id }) => !absent.has(id) && !earlier.some((subject) => subject.id === id));
    for (const [id, { subject }] of absent) if (added.some(({ slot }) => slot === subject.slot)) absent.delete(id);
    if (absent.size > 0) after.absent.set(rule, absent);
  }
}
