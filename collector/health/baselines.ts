import { metrics } from '../../shared/catalogue.js';
import { groupBy, memoized } from '../../shared/collections.js';
import { AirworthyError } from '../../shared/errors.js';
import { formatCount, formatValue } from '../../shared/format.js';
import { steadyValues } from '../../shared/model/digests.js';
import { findingKey } from '../../shared/model/finding.js';
import type { Conditions, Measurement } from '../../shared/model/measurement.js';
import type { CheckResult } from '../../shared/model/result.js';
import type { MeasurementRule, Policy } from '../../shared/model/rule.js';
import { nodeSubject } from '../../shared/model/subject.js';
import type { NodeName } from '../../shared/rules/context.js';
import { changeFinding } from '../../shared/rules/context.js';
import { isFor } from '../../shared/rules/measurement.js';
import { atOnce } from '../../shared/sliced.js';
import type { Clock } from '../../shared/time/clock.js';
import type { JudgedNode } from '../../shared/waves/wave-evidence.js';
import type { WaveRecord } from '../../shared/waves/wave-record.js';
import type { FleetNode } from '../fleet.js';
import type { Baseline, PartMeasurement, Trend } from '../store/measurement-store.js';
import { historyCohort, isCurrent } from '../store/measurement-store.js';
import type { Store } from '../store/store.js';
import { loadEnded } from '../waves/load-wave.js';
import type { FindingTracker } from './finding-tracker.js';
import { UNPROVEN } from './gpu-seats.js';
import type { NodeRecords } from './node-records.js';
import type { Rechecks } from './rechecks.js';

const VERDICTS_SEARCHED = 20;
const INCOMPARABLE = { check: 'system.stack', rule: 'incomparable' };
const LEVEL_UNITS = new Set([
  'watts',
  'celsius',
  'hertz',
  'bytes_per_second',
  'operations_per_second',
  'tokens_per_second',
  'flops',
]);

interface Dependencies {
  store: Pick<
    Store,
    'measurements' | 'digests' | 'verdicts' | 'waves' | 'results' | 'outputs' | 'events' | 'findings' | 'commit'
  >;
  tracker: FindingTracker;
  records: NodeRecords;
  rechecks: Rechecks;
  policy: Policy;
  productionPlan: string;
  clock: Clock;
}

/** A value of a wave, with its place in its part's history. */
interface Measured {
  result: CheckResult;
  measurement: Measurement;
  cohort: string;
  stack: string;
  /** The baseline that holds for it now. */
  baseline?: Baseline;
  isWaived: boolean;
}

function stackOf({ driver, tool, toolVersion }: Conditions): string {
  const [ofDriver, ofTool] = [driver ? `driver ${driver}` : '', toolVersion ? `${tool} ${toolVersion}` : ''];
  return ofDriver && ofTool ? `${ofDriver} with ${ofTool}` : ofDriver || ofTool;
}

function inHistory({ result: { check }, measurement, cohort, stack }: Measured, atMs: number): PartMeasurement {
  return { cohort, check, atMs, stack, measurement };
}

function describeConditions({ conditions: { tool, powerLimitWatts, parameters } }: Measurement): string {
  const limit = powerLimitWatts && `a limit of ${formatValue(powerLimitWatts, 'watts')}`;
  return [tool, limit, parameters].filter(Boolean).join(', ');
}

/** Keeps each part's measurements, and which of them it is held against: the first that passed, until someone renews it. */
export class Baselines {
  constructor(private readonly uses: Dependencies) {}

  /** Inside the commit of the node's verdict. A later burn-in counts as a recheck, and resets nothing. */
  take(wave: WaveRecord, judged: JudgedNode): void {
    const { store, records, productionPlan } = this.uses;
    const { id: nodeId } = judged.node;
    const isBurnIn = wave.purpose === 'burn-in';
    const givesBaselines = judged.verdict === 'pass' && (isBurnIn || records.of(nodeId).adopts === true);
    const trends = this.currentTrends(nodeId);
    const all = this.measuredIn(wave, judged, trends);
    const isFirst = ({ baseline, isWaived }: Measured): boolean => givesBaselines && !baseline && !isWaived;
    const own = all.filter(({ result }) => result.waveId === wave.id);
    const later = own.filter((one) => !isFirst(one) && one.baseline?.waveId !== wave.id);
    const occasion = { nodeId, waveId: wave.id };
    const timed = (one: Measured): PartMeasurement => inHistory(one, one.result.endedAtMs);
    store.measurements.addRechecks(occasion, later.map(timed));
    if (givesBaselines && isBurnIn)
      store.measurements.addPeers(occasion, later.filter(({ isWaived }) => !isWaived).map(timed));
    this.begin(wave, nodeId, all.filter(isFirst));
    // A recheck gives digest baselines too, since each change of the stack needs new ones.
    if (judged.verdict === 'pass') this.keepDigests(wave, judged, false);
    this.reportIncomparable(wave, judged.node, own, trends, isFirst);
    if (!givesBaselines) return;
    if (!isBurnIn) records.remember(nodeId, { adopts: undefined });
    if (!isBurnIn || wave.plan === productionPlan) records.apply(nodeId, { type: 'admitted' });
  }

  /** For nodes already in service: their next passed recheck gives baselines to the parts that have none. */
  adopt(nodes: readonly FleetNode[], by: string): void {
    const { store, records, rechecks } = this.uses;
    store.commit(() => {
      rechecks.request(nodes, by);
      for (const { id } of nodes) records.remember(id, { adopts: true });
    });
  }

  /** Holds the nodes' parts against their latest wave from now on. Gives how many baselines that made, by node name. */
  renew(nodes: readonly FleetNode[], by: string): Record<string, number> {
    const { store, tracker } = this.uses;
    const judgedByWave = new Map<string, Map<string, JudgedNode>>();
    const renewOne = ({ id, name }: FleetNode): number => {
      const latest = store.verdicts
        .ofNode(id, VERDICTS_SEARCHED)
        .find(({ waveId }) => store.waves.require(waveId).state === 'done');
      if (latest?.verdict !== 'pass') {
        const why = latest ? 'did not pass its latest wave' : 'has been in no wave';
        throw new AirworthyError(
          'conflict',
          `${name} ${why}: recheck it first (\`airworthy baseline recheck ${name}\`)`,
        );
      }
      const wave = store.waves.require(latest.waveId);
      if (!judgedByWave.has(wave.id))
        judgedByWave.set(
          wave.id,
          new Map(atOnce(loadEnded(store, wave))?.judged.nodes.map((one) => [one.node.id, one])),
        );
      const judged = judgedByWave.get(wave.id)?.get(id);
      const all = judged ? this.measuredIn(wave, judged, this.currentTrends(id)) : [];
      const renewed = all.filter(({ baseline, isWaived }) => baseline?.waveId !== wave.id && !isWaived);
      this.begin(wave, id, renewed, by);
      if (judged) this.keepDigests(wave, judged, true);
      const checks = new Set(renewed.map(({ result }) => result.check));
      for (const record of tracker.ofNode(id))
        if (record.source === 'drift' && checks.has(record.check))
          tracker.withdraw(record, new Set([id]), 'operator', `${by} renewed the baseline.`);
      for (const check of checks) this.endIncomparable(id, check, `${by} renewed the baseline.`);
      return renewed.length;
    };
    return store.commit(() => Object.fromEntries(nodes.map((node) => [node.name, renewOne(node)])));
  }

  /** A digest with a waived finding does not become a baseline. */
  private keepDigests(wave: WaveRecord, { evidence, waived }: JudgedNode, renewed: boolean): void {
    for (const { id } of evidence.plan.checks) {
      const result = evidence.results.findLast(({ entry }) => entry === id);
      if (result?.status !== 'completed') continue;
      for (const digests of result.digests ?? []) {
        const subjectId = digests.subject.id;
        if (waived.some(({ finding }) => finding.entry === id && finding.subject.id === subjectId)) continue;
        this.uses.store.digests.add(wave, digests.cohort, { subjectId, values: steadyValues(digests) }, renewed);
      }
    }
  }

  private currentTrends(nodeId: string): Trend[] {
    return this.uses.store.measurements.trendsOfNode(nodeId).filter(isCurrent);
  }

  /** Rates, levels and error counts. Of a check's values in one wave, which are not independent, the last counts. */
  private measuredIn(wave: WaveRecord, { node, evidence, waived }: JudgedNode, trends: readonly Trend[]): Measured[] {
    const trendsByCohort = groupBy(trends, ({ cohort }) => cohort);
    const withBaselines = new Set(trends.map(({ baseline }) => baseline.measurement.metric));
    const stackFor = memoized(stackOf);
    const all: Measured[] = [];
    const placesIn = memoized((_cohort: string) => new Map<string, number>());
    for (const entry of evidence.plan.checks) {
      const result = evidence.results.findLast((one) => one.entry === entry.id);
      if (result?.status !== 'completed') continue;
      const peerRules = Object.values(evidence.policy.checks[entry.check] ?? {}).filter(
        (rule): rule is MeasurementRule => rule.type === 'measurement' && rule.peers !== undefined,
      );
      for (const measurement of result.measurements) {
        const { metric, subject, value, conditions } = measurement;
        const isFollowed = LEVEL_UNITS.has(metrics[metric].unit) || peerRules.some((rule) => isFor(rule, measurement));
        if (!Number.isFinite(value) || !(isFollowed || withBaselines.has(metric))) continue;
        if (this.uses.records.isAnothers(node.id, subject)) continue;
        const cohort = historyCohort(wave.simulated, entry.check, measurement);
        const trend = trendsByCohort
          .get(cohort)
          ?.findLast(({ baseline }) => baseline.measurement.subject.id === subject.id);
        if (!trend && !isFollowed) continue;
        const isWaived = waived.some(({ finding }) => finding.metric === metric && finding.subject.id === subject.id);
        const places = placesIn(cohort);
        const place = places.get(subject.id) ?? all.length;
        places.set(subject.id, place);
        all[place] = { result, measurement, cohort, stack: stackFor(conditions), baseline: trend?.baseline, isWaived };
      }
    }
    return all;
  }

  private begin(wave: WaveRecord, nodeId: string, chosen: readonly Measured[], by?: string): void {
    const { store, records, tracker, clock } = this.uses;
    if (chosen.length === 0) return;
    const { id: waveId, simulated, endedAtMs: atMs = clock.nowMs() } = wave;
    const origin = wave.purpose === 'burn-in' ? 'burn-in' : 'adopted';
    const all = chosen.map((one) => inHistory(one, atMs));
    store.measurements.addBaselines({ nodeId, waveId, origin, simulated, atMs }, all);
    const how = by ? `renewed by ${by}` : origin === 'adopted' ? 'adopted without a burn-in' : 'taken';
    const message = `${formatCount(chosen.length, 'baseline')} ${how}, from wave ${wave.number}.`;
    records.note(nodeId, { kind: 'baseline', message, waveId });
    const proven = new Set<string>();
    for (const { measurement } of chosen) if (measurement.subject.kind === 'gpu') proven.add(measurement.subject.id);
    if (proven.size > 0 && (by || !records.of(nodeId).baselineWaveId))
      records.remember(nodeId, { baselineWaveId: waveId });
    const unproven = tracker
      .ofNode(nodeId)
      .filter(({ rule, subject }) => rule === UNPROVEN.rule && proven.has(subject.id));
    tracker.resolve(unproven, 'retest', `wave ${wave.number} gave it baselines.`);
  }

  /** A recheck under other conditions than its baseline's shows no drift, and must say so. */
  private reportIncomparable(
    wave: WaveRecord,
    node: NodeName,
    own: Measured[],
    trends: Trend[],
    isFirst: (one: Measured) => boolean,
  ): void {
    const { tracker, policy } = this.uses;
    const nameOf = (check: string, { subject, metric, labels }: Measurement): string =>
      JSON.stringify([check, subject.id, metric, labels]);
    const earlier = new Map(
      trends.map(({ baseline: { check, measurement } }) => [nameOf(check, measurement), measurement]),
    );
    for (const [check, measured] of groupBy(own, ({ result }) => result.check)) {
      const now = measured.find((one) => !one.baseline && !isFirst(one) && earlier.has(nameOf(check, one.measurement)));
      const before = now && earlier.get(nameOf(check, now.measurement));
      if (!before) this.endIncomparable(node.id, check, `wave ${wave.number} measured it as its baseline did.`);
      if (!before || wave.purpose !== 'recheck') continue;
      const subject = nodeSubject(node.id);
      const [was, is] = [before, now.measurement].map(describeConditions);
      const message = `${node.name}: ${check} was measured with ${is}, and its baseline with ${was}, so its drift cannot be followed.`;
      const finding = changeFinding(policy, INCOMPARABLE, { kind: 'event', subject, message });
      const key = findingKey({ ...INCOMPARABLE, subject }, check);
      if (finding)
        tracker.report({ ...finding, key, source: 'inventory', nodeIds: [node.id], simulated: wave.simulated });
    }
  }

  private endIncomparable(nodeId: string, check: string, note: string): void {
    const { tracker } = this.uses;
    const record = tracker.active(findingKey({ subject: nodeSubject(nodeId), ...INCOMPARABLE }, check));
    if (record) tracker.resolve([record], 'retest', note);
  }
}
