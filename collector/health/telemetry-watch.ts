import { isDeepStrictEqual } from 'node:util';
import type { CountObservation } from '../../shared/analysis/counts.js';
import { AirworthyError, suggest } from '../../shared/errors.js';
import { type Finding, findingKey } from '../../shared/model/finding.js';
import type { Policy } from '../../shared/model/rule.js';
import type { Series } from '../../shared/model/sample.js';
import type { Subject } from '../../shared/model/subject.js';
import { isUnderRepair } from '../../shared/node-state.js';
import type { Plan } from '../../shared/plans/plan.js';
import { rulesOf } from '../../shared/rules/context.js';
import { countOf } from '../../shared/rules/measurement.js';
import { TelemetryEvaluator } from '../../shared/rules/telemetry/evaluator.js';
import type { Frame, TelemetryNode } from '../../shared/rules/telemetry/gauges.js';
import { type Gauge, type TelemetryRule, telemetryRulesOf } from '../../shared/rules/telemetry/layout.js';
import type { Sliced } from '../../shared/sliced.js';
import { DAY_MS, MINUTE_MS } from '../../shared/units.js';
import type { Fleet } from '../fleet.js';
import type { StoredEvent } from '../store/event-store.js';
import type { FindingRecord } from '../store/finding-store.js';
import type { ErrorCount } from '../store/history-store.js';
import { isCurrent } from '../store/measurement-store.js';
import type { NodeMemory } from '../store/node-record-store.js';
import type { BlockPosition } from '../store/samples/segments.js';
import { storedBlocks } from '../store/samples/stored-block.js';
import type { Store } from '../store/store.js';
import type { WaveQueue } from '../waves/wave-queue.js';
import type { DatingClock } from './dating-clock.js';
import type { FindingTracker } from './finding-tracker.js';
import type { NodeRecords } from './node-records.js';
import type { MonitorSettings } from './settings.js';

const CURSOR = 'telemetry';
const BLOCKS_PER_TURN = 256;
/** How long after a reboot a block from before it may still arrive. It bounds what a clock set back can hide. */
const STALE_BLOCKS_MS = 5 * MINUTE_MS;
/** How far back a counter's last value is sought after a restart. */
const RECALLED_MS = 15 * MINUTE_MS;

interface Dependencies {
  store: Pick<Store, 'samples' | 'dictionaries' | 'cursors' | 'nodes' | 'measurements' | 'history' | 'commit'>;
  fleet: Fleet;
  tracker: FindingTracker;
  records: NodeRecords;
  queue: WaveQueue;
  policy: Policy;
  settings: MonitorSettings;
  clock: DatingClock;
}

interface WatchedNode extends TelemetryNode {
  /** The checks of the wave that held it at its last frame. */
  waveChecks?: ReadonlySet<string>;
  /** By the collector's clock, and only over its present connection. */
  heardAtMs?: number;
  frameMs: number;
  /** The end of its last frame, by its own clock. */
  endMs: number;
  reboot?: StoredEvent;
  /** Levels that were accepted since the last sweep. */
  accepted?: NodeMemory['accepted'];
}

/** Refuses an unknown name in `monitor.rules`, which would otherwise be ignored silently. */
function rulesFor(policy: Policy, effects: MonitorSettings['rules']): TelemetryRule[] {
  const names = rulesOf(policy).map(({ check, name }) => `${check}/${name}`);
  const every = telemetryRulesOf(policy, Object.fromEntries(names.map((name) => [name, 'advise'])));
  const known = every.map(({ check, name }) => `${check}/${name}`);
  const unknown = Object.keys(effects).find((name) => !known.includes(name));
  if (unknown === undefined) return telemetryRulesOf(policy, effects);
  throw new AirworthyError(
    'invalid-input',
    `monitor.rules: no rule "${unknown}" reads telemetry${suggest(unknown, known)}`,
  );
}

/** Follows the stored blocks, gives them to the policy's rules, and tracks what those find. */
export class TelemetryWatch {
  readonly rules: readonly TelemetryRule[];
  private readonly evaluator: TelemetryEvaluator;
  /** For nodes that have no agent. Its time is that of their samples, which come hours at once after an outage. */
  private readonly agentless: TelemetryEvaluator;
  private agentlessMs = 0;
  private readonly nodes = new Map<string, WatchedNode>();
  private readonly checksOfPlans = new WeakMap<Plan, ReadonlySet<string>>();
  private readonly errors = new Map<string, ErrorCount>();
  private position: BlockPosition;
  private scratch: Float64Array = new Float64Array();

  constructor(private readonly uses: Dependencies) {
    const { samples, cursors } = uses.store;
    this.rules = rulesFor(uses.policy, uses.settings.rules);
    this.evaluator = new TelemetryEvaluator(this.rules);
    this.agentless = new TelemetryEvaluator(this.rules);
    const saved = cursors.get<BlockPosition>(CURSOR);
    this.position = saved && samples.segments.hasReached(saved) ? saved : samples.segments.end;
  }

  /** When its next block is expected; absent before the first of its present connection. */
  nextBlockAtMs(nodeId: string): number | undefined {
    const node = this.nodes.get(nodeId);
    return node?.heardAtMs === undefined ? undefined : node.heardAtMs + node.frameMs;
  }

  /** Whether a whole block from after this time has been judged. */
  hasReadSince(nodeId: string, atMs: number): boolean {
    const node = this.nodes.get(nodeId);
    return node?.heardAtMs !== undefined && node.heardAtMs - node.frameMs >= atMs;
  }

  noteReboot(event: StoredEvent): void {
    (this.nodes.get(event.nodeId) ?? this.watch(event.nodeId)).reboot = event;
    this.evaluator.restart(event.nodeId);
  }

  notePresence(nodeId: string): void {
    const node = this.nodes.get(nodeId);
    if (node) node.heardAtMs = undefined;
  }

  /** Takes the next blocks. Gives whether there may be more. What a failed commit loses is found again if it lasts. */
  follow(): boolean {
    const { store, clock } = this.uses;
    const { segments } = store.samples;
    const { segment, block: lastId } = this.position;
    if (segment === segments.end.segment && lastId === segments.end.block) return false;
    const rows = segments.blocksAfter(this.position, BLOCKS_PER_TURN) ?? [];
    const last = rows.at(-1);
    if (!last && segment === segments.openNumber) return false;
    this.position = last ? { segment, block: last.id } : { segment: segment + 1, block: 0 };
    store.commit(() => {
      // The backlog is out of order. What a counter gained meanwhile shows in the next live block.
      for (const row of rows.filter(({ backlog }) => !backlog)) {
        const isAgentless = this.uses.fleet.isAgentless(row.nodeId);
        for (const block of storedBlocks(store.dictionaries, row.nodeId, [row])) {
          const { sampleCount: length, seriesCount, periodMs, endMs } = block.header;
          if (this.scratch.length < length * seriesCount) this.scratch = new Float64Array(length * seriesCount);
          const values = block.values(this.scratch);
          if (!values) continue;
          store.samples.newest.noteValues(row.nodeId, block, values);
          const frame = { columns: block.dictionary, values, length, periodMs, atMs: clock.nowMs() };
          if (isAgentless) this.takeAgentless(row.nodeId, { ...frame, atMs: endMs });
          else this.take(row.nodeId, frame, endMs);
        }
      }
    });
    return true;
  }

  /** A pass or a waiver accepts the node's links and flags as that wave saw them. */
  accept(nodeId: string, checks: ReadonlySet<string>, sinceMs: number, waived: ReadonlySet<string>): void {
    this.evaluator.accept(nodeId, checks, sinceMs, waived);
    this.saveAccepted(this.nodes.get(nodeId));
  }

  /** Each slice inside a commit. The cursor is saved with the error counts, so that a restart counts nothing twice. */
  *sweep(): Sliced<void> {
    const { store, clock } = this.uses;
    yield* this.evaluator.comparingPeers(clock.nowMs());
    for (const node of this.nodes.values()) if (node.accepted) yield this.saveAccepted(node);
    for (const errors of this.errors.values()) store.history.addErrors(errors);
    this.errors.clear();
    if (!isDeepStrictEqual(store.cursors.get(CURSOR), this.position)) store.cursors.save(CURSOR, this.position);
  }

  /** Inside a commit, for what the same rules found in a node's past. */
  report(nodeId: string, finding: Finding, rule: TelemetryRule): void {
    this.raise({ id: nodeId, endMs: this.uses.clock.nowMs() }, finding, rule);
  }

  private takeAgentless(nodeId: string, frame: Frame): void {
    const { store, clock } = this.uses;
    const { atMs } = frame;
    if (!this.nodes.has(nodeId)) {
      // Without the sample before, what a counter gained across a restart would be lost.
      const node = this.watch(nodeId);
      const last = [...store.samples.blocks(nodeId, { fromMs: atMs - RECALLED_MS, toMs: atMs - 1 })].at(-1);
      const values = last?.values();
      if (last && values) {
        const before = { ...frame, columns: last.dictionary, values, atMs: last.header.endMs };
        this.agentless.take(node, before, { judges: () => false, clears: false });
      }
    }
    clock.at(atMs, () => {
      if (atMs > this.agentlessMs) this.agentless.comparePeers(atMs);
      this.agentlessMs = atMs;
      this.take(nodeId, frame, atMs, this.agentless);
    });
  }

  /** `endMs` is the frame's end by the node's clock. */
  private take(nodeId: string, frame: Frame, endMs: number, evaluator = this.evaluator): void {
    const { fleet, records, tracker } = this.uses;
    const node = this.nodes.get(nodeId) ?? this.watch(nodeId);
    node.name = fleet.nameOf(nodeId);
    node.endMs = endMs;
    node.heardAtMs = evaluator === this.evaluator && fleet.isConnected(nodeId) ? frame.atMs : undefined;
    if (evaluator === this.evaluator) node.frameMs = Math.max(node.frameMs, frame.length * frame.periodMs);
    // What a wave's own checks judge is left to them, up to the frame in which the wave ended.
    const before = node.waveChecks;
    node.waveChecks = this.checksHolding(nodeId);
    const waveChecks = node.waveChecks ?? before;
    const isWatched = !isUnderRepair(records.of(nodeId));
    // A state from before a reboot may have been cured by it. Errors from then still count.
    const isBeforeReboot =
      node.reboot !== undefined && endMs < node.reboot.atMs && frame.atMs < node.reboot.receivedAtMs + STALE_BLOCKS_MS;
    evaluator.take(node, frame, {
      judges: (rule, kind) =>
        isWatched && (kind === 'count' || !isBeforeReboot) && !(rule.isInWaves && waveChecks?.has(rule.check)),
      clears: tracker.ofNode(nodeId).some(({ source }) => source === 'telemetry'),
    });
  }

  private watch(id: string): WatchedNode {
    const { store, fleet, records, tracker } = this.uses;
    const node: WatchedNode = {
      id,
      name: id,
      population: String(fleet.isSimulated(id)),
      frameMs: 0,
      endMs: 0,
      gpuOf: (subject) => store.nodes.get(id)?.inventory.gpus.find(({ uuid }) => uuid === subject.id),
      raise: (finding, rule) => this.raise(node, finding, rule),
      clear: ({ check, name }, subject, kind) =>
        this.clear(tracker.keyOn(id, { key: findingKey({ check, rule: name, subject }), subject }), kind),
      count: (series, increase) => this.count(id, series, increase),
      baselineOf: (subject, metric) => this.baselineOf(subject, metric),
      acceptedLevel: (key) => (node.accepted && key in node.accepted ? node.accepted : records.of(id).accepted)?.[key],
      saveLevel: (key, level) => {
        node.accepted = { ...node.accepted, [key]: level };
      },
    };
    // A lookup with the very same string is faster than one with an equal string.
    this.nodes.set(store.nodes.get(id)?.id ?? id, node);
    return node;
  }

  private raise({ id, endMs }: Pick<WatchedNode, 'id' | 'endMs'>, finding: Finding, rule: TelemetryRule): void {
    const { store, fleet, tracker } = this.uses;
    const key = findingKey(finding);
    const isNew = !tracker.active(key);
    // That a GPU which has failed gives no readings says nothing more about it.
    const hasFailed = (record: FindingRecord): boolean =>
      record.effect === 'fail' && record.subject.id === finding.subject.id;
    if (isNew && rule.reading.absent && tracker.ofNode(id).some(hasFailed)) return;
    const curedByReboot = rule.reading.cure === 'reboot' || undefined;
    tracker.report({
      ...finding,
      key,
      source: 'telemetry',
      nodeIds: [id],
      simulated: fleet.isSimulated(id),
      curedByReboot,
    });
    if (isNew) store.samples.pin(id, endMs);
  }

  /** For a good reading. Errors that failed a node are not undone by their stopping. */
  private clear(key: string, kind: Gauge['kind']): void {
    const { tracker, settings } = this.uses;
    const record = tracker.active(key);
    const isCount = kind === 'count';
    if (record?.source !== 'telemetry' || (isCount && record.effect === 'fail')) return;
    if (tracker.hasBeenQuiet(record, isCount ? settings.quietAfter : settings.clearAfter))
      tracker.resolve([record], 'cleared', isCount ? 'it has not happened again.' : 'its readings are normal again.');
  }

  private count(nodeId: string, series: Series, increase: number): void {
    const dayMs = Math.floor(this.uses.clock.nowMs() / DAY_MS) * DAY_MS;
    const key = JSON.stringify([nodeId, series.subject.id, series.metric, series.labels, dayMs]);
    this.errors.set(key, { ...series, nodeId, dayMs, count: (this.errors.get(key)?.count ?? 0) + increase });
  }

  private baselineOf({ id }: Subject, metric: string): CountObservation | undefined {
    const trends = this.uses.store.measurements.trendsOfSubject(id).filter(isCurrent);
    const measured = trends.map(({ baseline }) => baseline.measurement).find((one) => one.metric === metric);
    return measured?.observedSeconds ? countOf(measured) : undefined;
  }

  private saveAccepted(node: WatchedNode | undefined): void {
    const { records } = this.uses;
    if (!node?.accepted) return;
    records.remember(node.id, { accepted: { ...records.of(node.id).accepted, ...node.accepted } });
    node.accepted = undefined;
  }

  private checksHolding(nodeId: string): ReadonlySet<string> | undefined {
    const plan = this.uses.queue.holderOf(nodeId)?.run?.state.plan;
    if (plan && !this.checksOfPlans.has(plan))
      this.checksOfPlans.set(plan, new Set(plan.checks.map(({ check }) => check)));
    return plan && this.checksOfPlans.get(plan);
  }
}
