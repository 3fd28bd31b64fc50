import { FALSE_ALARM_BUDGET } from '../../shared/analysis/levels.js';
import { unique } from '../../shared/collections.js';
import type { MeasurementRule, Policy } from '../../shared/model/rule.js';
import { gpuSubject } from '../../shared/model/subject.js';
import { policyFor } from '../../shared/policy/policy.js';
import type { NamedRule } from '../../shared/rules/context.js';
import { rulesOf } from '../../shared/rules/context.js';
import type { DriftFinding, Followed } from '../../shared/rules/drift.js';
import { judgeDrift } from '../../shared/rules/drift.js';
import { hasLabels, wordingOf } from '../../shared/rules/measurement.js';
import type { Sliced } from '../../shared/sliced.js';
import type { Clock } from '../../shared/time/clock.js';
import type { Fleet } from '../fleet.js';
import { inTurns } from '../in-turns.js';
import type { FindingRecord } from '../store/finding-store.js';
import type { Column } from '../store/layout-store.js';
import type { Trend } from '../store/measurement-store.js';
import { isCurrent } from '../store/measurement-store.js';
import type { Store } from '../store/store.js';
import type { FindingTracker } from './finding-tracker.js';
import type { NodeRecords } from './node-records.js';
import { type RecheckRow, RecheckTable } from './recheck-table.js';
import type { MonitorSettings } from './settings.js';

const CURSOR = 'drift';
/** A large cohort is judged on fewer rechecks of each part, so that one pass reads a bounded amount. */
const POINTS = { inAll: 500_000, min: 12, max: 400 };
const GATHER_MS_PER_NODE = 2000;
const ACCEPT = 'To accept the new level, run `airworthy baseline renew`.';

interface Dependencies {
  store: Pick<Store, 'measurements' | 'cursors' | 'nodes' | 'commit'>;
  fleet: Fleet;
  tracker: FindingTracker;
  records: NodeRecords;
  policy: Policy;
  settings: MonitorSettings;
  clock: Clock;
}

/** The node's name and the GPU's slot are looked up lazily, since only a finding needs them. */
class FollowedTrend implements Followed {
  constructor(
    readonly history: RecheckRow,
    private readonly uses: Pick<Dependencies, 'fleet' | 'records'>,
  ) {}

  get node(): Followed['node'] {
    const { nodeId } = this.history.trend;
    return { id: nodeId, name: this.uses.fleet.nameOf(nodeId) };
  }

  /** A GPU is named by its present seat. */
  get measurement(): Followed['measurement'] {
    const {
      nodeId,
      baseline: { measurement },
    } = this.history.trend;
    const seat = this.uses.records.of(nodeId).gpus?.find(({ uuid }) => uuid === measurement.subject.id);
    return seat ? { ...measurement, subject: gpuSubject(seat) } : measurement;
  }
}

export function driftKey({ cohort, baseline }: Trend): string {
  return `drift|${baseline.measurement.subject.id}|${cohort}`;
}

/** Follows the parts' measurements, and holds each cohort that has new ones against its parts' own baselines. */
export class DriftWatch {
  /** When new measurements were first seen. */
  private gatheringSinceMs?: number;
  private readonly stopping = new AbortController();

  constructor(private readonly uses: Dependencies) {}

  stop(): void {
    this.stopping.abort();
  }

  /** A large fleet's rechecks are gathered for a while, since each pass reads the whole cohort. */
  async sweep(): Promise<void> {
    const { store, clock } = this.uses;
    const [position, end] = [store.cursors.get<number>(CURSOR) ?? 0, store.measurements.lastPosition()];
    if (position === end) return;
    this.gatheringSinceMs ??= clock.nowMs();
    if (clock.nowMs() - this.gatheringSinceMs < GATHER_MS_PER_NODE * (store.nodes.list().length - 1)) return;
    const { signal } = this.stopping;
    try {
      await inTurns(clock, this.pass(position, end), { signal });
    } catch (error) {
      if (!signal.aborted) throw error;
    }
  }

  private *pass(position: number, end: number): Sliced<void> {
    const { store } = this.uses;
    const rules = new Map<string, NamedRule<MeasurementRule>>();
    for (const column of store.measurements.cohortsAfter(position)) {
      const named = this.ruleOf(column);
      if (named) rules.set(column.cohort, named);
    }
    const tables = yield* this.read(new Set(rules.keys()));
    for (const [cohort, named] of rules) {
      const table = tables.get(cohort);
      tables.delete(cohort);
      if (table) yield* this.judge(cohort, named, table);
    }
    store.cursors.save(CURSOR, end);
    this.gatheringSinceMs = undefined;
  }

  private ruleOf({ check, metric, labels }: Column): NamedRule<MeasurementRule> | undefined {
    if (!wordingOf(metric, labels).better) return undefined;
    return rulesOf(policyFor(this.uses.policy, [check])).find(
      (one): one is NamedRule<MeasurementRule> =>
        one.rule.type === 'measurement' &&
        one.rule.peers === 'level' &&
        one.rule.effect !== 'ignore' &&
        one.rule.metric === metric &&
        hasLabels(labels, one.rule.labels),
    );
  }

  /** All cohorts at once, since one row of the store holds a value of each. */
  private *read(cohorts: ReadonlySet<string>): Sliced<Map<string, RecheckTable>> {
    const { nodes, measurements } = this.uses.store;
    const byNode: Trend[][] = [];
    const sizes = new Map<string, number>();
    for (const { id } of cohorts.size > 0 ? nodes.list() : []) {
      const trends = measurements.trendsOfNode(id, cohorts).filter((trend) => isCurrent(trend) && this.isSeated(trend));
      for (const { cohort } of trends) sizes.set(cohort, (sizes.get(cohort) ?? 0) + 1);
      yield byNode.push(trends);
    }
    const tables = new Map<string, RecheckTable>();
    for (const [cohort, size] of sizes) {
      const limit = Math.max(POINTS.min, Math.min(POINTS.max, Math.floor(POINTS.inAll / size)));
      tables.set(cohort, new RecheckTable(size, limit));
    }
    for (const trends of byNode)
      yield measurements.readRechecks(trends.map((trend) => (tables.get(trend.cohort) as RecheckTable).add(trend)));
    return tables;
  }

  private *judge(cohort: string, named: NamedRule<MeasurementRule>, { rows, columns }: RecheckTable): Sliced<void> {
    const [first] = rows;
    if (!first) return;
    const { measurement, simulated } = first.trend.baseline;
    const { store, tracker } = this.uses;
    const isOwn = ({ source, key }: FindingRecord): boolean => source === 'drift' && key.endsWith(`|${cohort}`);
    const drifting = new Set(tracker.all().flatMap((record) => (isOwn(record) ? record.subject.id : [])));
    for (const row of drifting.size > 0 ? rows : [])
      row.wasDrifting = drifting.has(row.trend.baseline.measurement.subject.id);
    const members = rows.map((row) => new FollowedTrend(row, this.uses));
    const metric = wordingOf(measurement.metric, measurement.labels);
    const found = judgeDrift({ ...named, metric, members, columns }, FALSE_ALARM_BUDGET);
    yield;
    store.commit(() => this.report(cohort, simulated, found, tracker.all().filter(isOwn)));
  }

  private report(
    cohort: string,
    simulated: boolean,
    found: DriftFinding<FollowedTrend>[],
    open: FindingRecord[],
  ): void {
    const { tracker, settings } = this.uses;
    const keys = new Set<string>();
    for (const { finding, members, move } of found) {
      const part = finding.kind === 'drift' ? members[0] : undefined;
      if (part && !this.isStillFollowed(part.history.trend)) continue;
      const key = part ? driftKey(part.history.trend) : `drift|${move?.change?.to}|${cohort}`;
      keys.add(key);
      tracker.report({
        ...finding,
        effect: part ? settings.drift : finding.effect,
        action: `${finding.action} ${ACCEPT}`,
        key,
        source: 'drift',
        nodeIds: unique(members.map(({ node }) => node.id)),
        simulated,
      });
    }
    const ended = open.filter(({ key }) => !keys.has(key));
    tracker.resolve(ended, 'cleared', 'its latest rechecks no longer show it.');
  }

  /** A pass over a large fleet takes many turns, in which a baseline may be renewed or a GPU taken out. */
  private isStillFollowed(trend: Trend): boolean {
    const { cohort, baseline } = trend;
    const trends = this.uses.store.measurements.trendsOfSubject(baseline.measurement.subject.id);
    const present = trends.find((one) => one.cohort === cohort && isCurrent(one));
    return present?.baseline.waveId === baseline.waveId && this.isSeated(trend);
  }

  private isSeated({ nodeId, baseline: { measurement } }: Trend): boolean {
    const { records } = this.uses;
    const { kind, id } = measurement.subject;
    if (kind !== 'gpu' && kind !== 'gpu-pair') return true;
    return id.split('>').every((uuid) => records.of(nodeId).gpus?.some((gpu) => gpu.uuid === uuid));
  }
}
