import { isDeepStrictEqual } from 'node:util';
import { MIN_PEERS } from '../../shared/analysis/levels.js';
import { causesOnNode } from '../../shared/causes.js';
import { groupBy, unique } from '../../shared/collections.js';
import { isErrorFinding } from '../../shared/gate/judge-entry.js';
import { splitWaived } from '../../shared/gate/judge-node.js';
import type { Finding, PlacedFinding } from '../../shared/model/finding.js';
import { findingKey, isNodesFault } from '../../shared/model/finding.js';
import { stateKey } from '../../shared/model/repair.js';
import { isShared } from '../../shared/model/subject.js';
import type { Clock } from '../../shared/time/clock.js';
import type { JudgedNode } from '../../shared/waves/wave-evidence.js';
import type { WaveRecord } from '../../shared/waves/wave-record.js';
import { expectedNodeId } from '../fleet.js';
import type { FindingRecord } from '../store/finding-store.js';
import type { Store } from '../store/store.js';
import type { WaveResult } from '../waves/verdict-writer.js';
import { couldShowAgain, ranUnderLoad } from './disproof.js';
import type { FindingTracker } from './finding-tracker.js';
import { CLASH, UNPROVEN } from './gpu-seats.js';
import { STACK_CHANGED } from './inventory-watch.js';
import type { NodeRecords } from './node-records.js';

/** How the note begins on a finding that a waiver resolved. */
export const WAIVED = 'it was waived in wave';
/** Waived states are sent in every assignment, so their number is bounded. */
const MAX_WAIVED_STATES = 64;

interface Dependencies {
  store: Pick<Store, 'findings' | 'waves'>;
  tracker: FindingTracker;
  records: NodeRecords;
  clock: Clock;
}

function keyOf(finding: Finding): string {
  return findingKey(finding, ['missing', 'spread', 'event'].includes(finding.kind) ? finding.kind : '');
}

function shareAnEvent(left: Finding, right: Finding): boolean {
  return left.evidence.eventIds.some((id) => right.evidence.eventIds.includes(id));
}

/** A check that was skipped disproves nothing. */
function checksRunOn(judged: JudgedNode | undefined): Set<string> {
  const entries = judged?.evidence.plan.checks.filter(({ id }) => !judged.node.skipped?.includes(id));
  return new Set(entries?.map(({ check }) => check));
}

/** Tracks what a wave found, ends what it has disproved, and tells each node's state machine of its verdict. */
export class WaveFindings {
  constructor(private readonly uses: Dependencies) {}

  /** A waiver can only take findings away. */
  take({ wave, nodes, findings, isWaiver }: WaveResult): void {
    const { tracker, records, clock } = this.uses;
    const shown = findings.filter(({ effect }) => effect !== 'incomplete' || wave.state !== 'cancelled');
    // A clash was a finding before the wave took it up, and ends without one.
    const own = shown.filter(({ check, rule }) => check !== CLASH.check || rule !== CLASH.rule);
    const byKey = groupBy(this.withoutTrackedEvents(own), keyOf);
    this.withdrawDisproved(wave, nodes, byKey, isWaiver);
    if (!isWaiver) for (const [key, alike] of byKey) this.report(wave, key, alike);

    for (const judged of nodes) {
      const { id } = judged.node;
      const waived = tracker
        .ofNode(id)
        .filter((record) => judged.waived.some(({ finding }) => shareAnEvent(record, finding)));
      tracker.resolve(waived, 'operator', `${WAIVED} ${wave.number}.`);
      this.noteWaived(judged);
      if (judged.verdict === 'pass') this.takePass(wave, judged);
      const [fault] = causesOnNode(id, judged.findings.filter(isNodesFault));
      if (fault && !isWaiver)
        records.apply(id, { type: 'wave-failed', reason: fault.message, atMs: wave.endedAtMs ?? clock.nowMs() }, wave);
    }
  }

  /** For `check` on the node. An error that is waived is over, whereas a state lasts until its check next runs. */
  private noteWaived({ node, waived, evidence, findings }: JudgedNode): void {
    const { records } = this.uses;
    const before = records.of(node.id).waived ?? [];
    const hasRun = (check: string): boolean =>
      evidence.plan.checks.some((entry) => entry.check === check) &&
      !findings.some((one) => one.check === check && one.kind === 'missing');
    const states = waived
      .filter(({ finding }) => isNodesFault(finding) && !isErrorFinding(evidence, finding))
      .map(({ finding, waiver: { check, by, reason, atMs } }) => ({ key: stateKey(finding), check, by, reason, atMs }));
    const now = [...states, ...before.filter(({ check }) => !hasRun(check))].slice(0, MAX_WAIVED_STATES);
    if (!isDeepStrictEqual(now, before)) records.remember(node.id, { waived: now });
  }

  /** An event became a finding when it arrived. A group of nothing but such events goes with them. */
  private withoutTrackedEvents(findings: PlacedFinding[]): PlacedFinding[] {
    const isTracked = (finding: Finding): boolean =>
      finding.kind === 'event' &&
      this.uses.store.findings
        .ofSubject(finding.subject.id)
        .some((record) => record.source === 'event' && shareAnEvent(record, finding));
    return [...groupBy(findings, ({ check, rule }) => `${check}|${rule}`).values()].flatMap((alike) => {
      const left = alike.filter((finding) => !isTracked(finding));
      return left.length < alike.length && left.every(({ kind }) => kind === 'group') ? [] : left;
    });
  }

  /** One part may break one rule several times, as by two of its counters. These are numbered. */
  private report(wave: WaveRecord, firstKey: string, alike: PlacedFinding[]): void {
    const { tracker } = this.uses;
    for (const [place, finding] of alike.entries()) {
      const key = place === 0 ? firstKey : `${firstKey}#${place}`;
      // A part that moved takes its finding along, whereas something shared may concern nodes outside this wave.
      const earlier = isShared(finding.subject) ? (tracker.active(key)?.nodeIds ?? []) : [];
      const nodeIds = unique([...earlier, ...finding.nodeIds]);
      tracker.report({ ...finding, key, source: 'wave', waveId: wave.id, simulated: wave.simulated, nodeIds });
    }
  }

  private withdrawDisproved(
    wave: WaveRecord,
    nodes: JudgedNode[],
    byKey: ReadonlyMap<string, PlacedFinding[]>,
    isWaiver: boolean,
  ): void {
    const { tracker, store } = this.uses;
    const judgedById = new Map(nodes.map((judged) => [judged.node.id, judged]));
    const planned = checksRunOn(nodes[0]);
    const note = isWaiver ? `${WAIVED} ${wave.number}.` : `wave ${wave.number} did not find it again.`;

    for (const record of tracker.all()) {
      const { source, nodeIds, waveId = '' } = record;
      if (source !== 'wave' || (isWaiver && waveId !== wave.id)) continue;
      const again = byKey.get(keyOf(record));
      if (nodeIds.length === 0) {
        const couldShowIt = nodes.length >= MIN_PEERS && wave.state === 'done' && planned.has(record.check);
        if (couldShowIt && !again) tracker.resolve([record], 'retest', note);
        continue;
      }
      const still = new Set(again?.flatMap((one) => one.nodeIds));
      const cleared = nodeIds.filter((id) => {
        const judged = judgedById.get(id);
        if (!judged || still.has(id)) return false;
        // What a group only summed up may be on its node still, but is then a finding of its own.
        return isWaiver || couldShowAgain(wave, judged, record, store.waves.find(waveId)?.plan);
      });
      if (cleared.length > 0) tracker.withdraw(record, new Set(cleared), 'retest', note);
    }
    // A node that was only expected has another id once it has joined.
    for (const { node } of nodes) {
      const before = expectedNodeId(node.name);
      if (node.id !== before)
        for (const record of tracker.ofNode(before)) tracker.withdraw(record, new Set([before]), 'retest', note);
    }
  }

  private takePass(wave: WaveRecord, judged: JudgedNode): void {
    const { tracker, records } = this.uses;
    const { id } = judged.node;
    const { startedAtMs = 0, endedAtMs = 0 } = wave;
    const planned = checksRunOn(judged);
    const wasLoaded = ranUnderLoad(wave, judged);
    for (const record of wasLoaded ? tracker.ofNode(id) : []) {
      const isProven =
        record.rule === STACK_CHANGED.rule || (record.rule === UNPROVEN.rule && wave.purpose === 'burn-in');
      if (record.source === 'inventory' && isProven && record.openedAtMs <= startedAtMs)
        tracker.withdraw(record, new Set([id]), 'retest', `wave ${wave.number} passed after the change.`);
    }
    this.noteAwaited(wave, judged);
    // Errors that came under full load are not disproved by a bandwidth test.
    const isDisproved = ({ source, effect, check, lastSeenMs }: FindingRecord): boolean =>
      lastSeenMs <= startedAtMs &&
      effect === 'fail' &&
      (source === 'event' || (source === 'telemetry' && planned.has(check)));
    if (ranUnderLoad(wave, judged, 'full'))
      tracker.resolve(
        tracker.ofNode(id).filter(isDisproved),
        'retest',
        `the node passed wave ${wave.number} under load.`,
      );

    const hasOpenFault = tracker
      .ofNode(id)
      .some((record) => isNodesFault(record) && !(record.source === 'wave' && record.waveId === wave.id));
    records.apply(
      id,
      {
        type: 'wave-passed',
        startedAtMs,
        endedAtMs,
        wasLoaded,
        hasWaivers: splitWaived(judged.waived).accepted.length > 0,
        hasOpenFault,
      },
      wave,
    );
  }

  /** A fault also needs full load to be disproved, as it would have had its own finding been kept. */
  private noteAwaited(wave: WaveRecord, judged: JudgedNode): void {
    const { tracker } = this.uses;
    const ran = new Set(judged.evidence.results.flatMap(({ waveId, check }) => (waveId === wave.id ? check : [])));
    for (const record of tracker.ofNode(judged.node.id)) {
      if (!record.awaits || record.lastSeenMs > (wave.startedAtMs ?? 0)) continue;
      const awaits = record.awaits.filter((check) => !ran.has(check));
      if (awaits.length === 0 && (record.effect !== 'fail' || ranUnderLoad(wave, judged, 'full')))
        tracker.resolve([record], 'retest', `the node passed wave ${wave.number}.`);
      else if (awaits.length < record.awaits.length) tracker.amend(record, { awaits });
    }
  }
}
