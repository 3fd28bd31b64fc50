import { PRESENT_RECHECKS } from '../../shared/analysis/drift/history.js';
import { describeValue } from '../../shared/analysis/sentences.js';
import { median } from '../../shared/analysis/statistics.js';
import type { BaselineView, HashBaseline, HistoryEntry, PartHistory } from '../../shared/api/monitor-views.js';
import { groupBy } from '../../shared/collections.js';
import { AirworthyError } from '../../shared/errors.js';
import { formatNumber } from '../../shared/format.js';
import type { RepairOutcome } from '../../shared/model/repair.js';
import { gpuSubject, nodeSubject, type Subject } from '../../shared/model/subject.js';
import { wordingOf } from '../../shared/rules/measurement.js';
import type { Fleet } from '../fleet.js';
import type { Trend } from '../store/measurement-store.js';
import { isCurrent } from '../store/measurement-store.js';
import type { Store } from '../store/store.js';
import { driftKey } from './drift-watch.js';
import type { FindingTracker } from './finding-tracker.js';

const RATE_UNITS = new Set(['bytes_per_second', 'flops']);

interface Dependencies {
  store: Pick<Store, 'nodes' | 'waves' | 'measurements' | 'digests' | 'history' | 'findings'>;
  fleet: Fleet;
  tracker: FindingTracker;
}

export interface BaselineQuery {
  nodeIds: readonly string[];
  /** Takes the place of `nodeIds`. */
  part?: string;
  metric?: string;
  /** Also those that were renewed since. */
  earlier?: boolean;
  points?: boolean;
}

/** Baselines and histories, as people and programs read them. */
export class PartViews {
  constructor(private readonly uses: Dependencies) {}

  baselines({ nodeIds, part, metric, earlier, points }: BaselineQuery): BaselineView[] {
    const { measurements } = this.uses.store;
    const trends =
      part === undefined
        ? nodeIds.flatMap((id) => [...groupBy(measurements.trendsOfNode(id), ({ cohort }) => cohort).values()].flat())
        : measurements.trendsOfSubject(this.find(part));
    return trends
      .filter(
        (trend) =>
          (earlier || isCurrent(trend)) && (metric === undefined || metric === trend.baseline.measurement.metric),
      )
      .map((trend) => this.view(trend, points));
  }

  /** The hashes that the corruption check holds GPUs against. Only a GPU that is in one of the nodes is listed. */
  hashes({ nodeIds, part }: BaselineQuery): HashBaseline[] {
    const { store, fleet } = this.uses;
    const wanted = part === undefined ? undefined : this.find(part);
    return nodeIds.flatMap((nodeId) => {
      const gpus = store.nodes.get(nodeId)?.inventory.gpus.filter(({ uuid }) => (wanted ?? uuid) === uuid) ?? [];
      return gpus.flatMap((gpu) => {
        const owner = { node: fleet.nameOf(nodeId), subject: gpuSubject(gpu), simulated: fleet.isSimulated(nodeId) };
        return store.digests.ofSubject(owner.simulated, gpu.uuid).map((baseline) => ({ ...owner, ...baseline }));
      });
    });
  }

  /** A node's history holds that of its parts while they were in it. */
  history(part: string): PartHistory {
    const { store } = this.uses;
    const id = this.find(part);
    const isNode = store.nodes.get(id) !== undefined;
    const stored = isNode ? store.history.ofNode(id) : store.history.ofSubject(id);
    const { subject, nodeId } = (!isNode && stored.at(-1)) || { subject: nodeSubject(id), nodeId: id };
    const entries = stored.map(({ subject: own, nodeId: where, ...entry }): HistoryEntry => {
      const isUnnamed = isNode && own.label !== '' && (entry.kind === 'move' || entry.kind === 'swap');
      return {
        ...entry,
        ...(isNode && own.kind !== 'node' && { partId: own.id }),
        node: this.uses.fleet.nameOf(where),
        message: isUnnamed ? `${own.label}: ${entry.message}` : entry.message,
      };
    });
    if (!isNode) entries.push(...this.measuredEntries(id));
    for (const { subject: own, nodeId: where, dayMs, metric, labels, count } of store.history.errorsOf(id)) {
      const message = `${isNode && own.label ? `${own.label}: ` : ''}${wordingOf(metric, labels).title} rose by ${formatNumber(count)} on this day.`;
      entries.push({ kind: 'errors', atMs: dayMs, node: this.uses.fleet.nameOf(where), message });
    }
    return {
      subject,
      serial: store.nodes.gpuSerial(id),
      node: this.uses.fleet.nameOf(nodeId),
      simulated: this.uses.fleet.isSimulated(nodeId),
      entries: entries.sort((left, right) => left.atMs - right.atMs),
    };
  }

  /** Someone who replaces a GPU names its slot, which by then may hold the new one. They mean the one with the fault. */
  repairedPart(part: string, outcome: RepairOutcome): { subject: Subject; nodeIds: string[] } {
    const { store } = this.uses;
    const [name = '', slot] = part.split('/');
    const node = store.nodes.named(name);
    const own = node && slot !== undefined ? store.history.ofNode(node.id) : [];
    const last = own
      .filter(({ subject }) => subject.kind === 'gpu' && subject.slot === slot)
      .findLast((entry) => entry.kind === 'finding' || entry.outcome === 'replaced');
    const isInSlot = node?.inventory.gpus.some(({ index }) => String(index) === slot);
    if (last?.kind === 'finding' && (outcome === 'replaced' || !isInSlot))
      return { subject: last.subject, nodeIds: [last.nodeId] };
    const id = this.find(part);
    if (store.nodes.get(id)) return { subject: nodeSubject(id), nodeIds: [id] };
    const known = store.history.ofSubject(id).at(-1);
    if (known) return { subject: known.subject, nodeIds: [known.nodeId] };
    // A port or drive that has only been measured.
    const subject = store.measurements.trendsOfSubject(id)[0]?.baseline.measurement.subject;
    if (subject && node) return { subject, nodeIds: [node.id] };
    throw new AirworthyError('not-found', `"${part}" has no history: name its node, or a finding of it`);
  }

  /** One entry for each wave that measured the part, with its rates. */
  private measuredEntries(subjectId: string): HistoryEntry[] {
    const { store } = this.uses;
    const values = store.measurements
      .ofSubject(subjectId)
      .map(({ metric, labels, value, isBaseline, atMs, waveId }) => {
        const wording = wordingOf(metric, labels);
        const rates = RATE_UNITS.has(wording.unit) ? [`${wording.title} ${describeValue(wording, value)}`] : [];
        return { kind: isBaseline ? ('baseline' as const) : ('recheck' as const), atMs, waveId, rates };
      });
    const seats = store.history.ofSubject(subjectId).filter(({ kind }) => kind === 'move');
    return [...groupBy(values, ({ kind, waveId }) => kind + waveId).values()].flatMap((own) => {
      if (!own[0]) return [];
      const { kind, atMs, waveId } = own[0];
      const rates = own.flatMap((one) => one.rates).join(', ');
      const message = `${kind === 'baseline' ? 'Baseline from' : 'Measured in'} wave ${store.waves.find(waveId)?.number}${rates && `: ${rates}`}.`;
      const nodeId = seats.findLast((seat) => seat.atMs <= atMs)?.nodeId ?? subjectId.split('/')[0] ?? '';
      return [{ kind, atMs, waveId, message, node: this.uses.fleet.nameOf(nodeId) }];
    });
  }

  private view(trend: Trend, withPoints = false): BaselineView {
    const { store, tracker } = this.uses;
    const { origin, simulated, waveId, atMs, check, stack, measurement } = trend.baseline;
    const { subject, metric, labels, value, repeats, observedSeconds } = measurement;
    const rechecks = store.measurements.rechecksOf(trend, withPoints ? undefined : PRESENT_RECHECKS);
    const finding = isCurrent(trend) ? tracker.active(driftKey(trend)) : undefined;
    return {
      node: this.uses.fleet.nameOf(trend.nodeId),
      subject,
      check,
      metric,
      labels,
      value,
      repeats,
      observedSeconds,
      origin,
      simulated,
      waveId,
      atMs,
      stack,
      seriesId: trend.seriesId,
      current: isCurrent(trend),
      rechecks,
      present: rechecks.length > 0 ? median(rechecks.slice(-PRESENT_RECHECKS).map((point) => point.value)) : undefined,
      findingId: finding && (finding.causeId ?? finding.id),
      findingIds: withPoints ? this.findingsAbout(trend) : undefined,
    };
  }

  private findingsAbout(trend: Trend): number[] {
    const { check, measurement } = trend.baseline;
    return this.uses.store.findings
      .ofSubject(measurement.subject.id)
      .filter((one) =>
        one.source === 'drift' ? one.key === driftKey(trend) : one.check === check && one.metric === measurement.metric,
      )
      .map(({ id }) => id);
  }

  /** A node's name or id, `NODE/PART`, or a GPU's UUID or the start of one. */
  private find(part: string): string {
    const { store } = this.uses;
    const [name = '', ...rest] = part.split('/');
    const node = store.nodes.lastNamed(name) ?? store.nodes.get(name);
    const inSlot = node?.inventory.gpus.find(({ index }) => rest.join('/') === String(index));
    if (inSlot) return inSlot.uuid;
    const wanted = node ? [node.id, ...rest].join('/') : part.replace(/…$/, '');
    if (wanted === node?.id || store.measurements.ofSubject(wanted).length > 0) return wanted;
    const known = store.history.subjectsStartingWith(wanted, 1000).filter((id) => !id.includes('>'));
    if (known.includes(wanted)) return wanted;
    if (known[0] !== undefined && known.length === 1) return known[0];
    if (known.length > 1)
      throw new AirworthyError('invalid-input', `several parts begin with "${part}": give more of the UUID`);
    throw new AirworthyError(
      'not-found',
      `there is no part "${part}": give a node's name, NODE/GPU-INDEX, NODE/PORT or a GPU's UUID`,
    );
  }
}
