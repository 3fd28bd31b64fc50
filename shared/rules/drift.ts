import { analyzeCohort } from '../analysis/cohort.js';
import { describeDay, driftSentence, shiftSentence } from '../analysis/drift/drift-sentences.js';
import type { RecheckColumns } from '../analysis/drift/entries.js';
import type { CohortShift, Drift, Move } from '../analysis/drift/find-drift.js';
import { findDrift } from '../analysis/drift/find-drift.js';
import type { History } from '../analysis/drift/history.js';
import { PRESENT_RECHECKS } from '../analysis/drift/history.js';
import { describeDistance } from '../analysis/sentences.js';
import { median } from '../analysis/statistics.js';
import { formatCount } from '../format.js';
import { describeSubject, FLEET, nounOf } from '../model/subject.js';
import { describeRunNumber, isCalendarTime } from '../time/run-number.js';
import { findingOf } from './context.js';
import type { Cohort, CohortFinding, Describe, Observation } from './peers.js';
import { groupFinding } from './peers.js';

/** A part with its baseline, and what was measured since. */
export interface Followed extends Observation {
  history: History;
}

export interface DriftFinding<Member> extends CohortFinding<Member> {
  /** Absent for a group that only stands out from the other groups. */
  move?: Move & Pick<CohortShift, 'change'>;
}

/**
 * Holds each member against its own baseline. What all lost together is one finding about the fleet. With
 * `describe`, so is what a group lost together.
 */
export function judgeDrift<Member extends Followed>(
  cohort: Cohort<Member> & { columns?: RecheckColumns },
  budget: number,
  describe?: Describe<Member>,
): DriftFinding<Member>[] {
  const { metric, members, rule } = cohort;
  const [first] = members;
  if (!first) return [];
  const histories = members.map(({ history }) => history);
  const options = { ...metric, better: metric.better ?? 'higher', falseAlarmBudget: budget };
  const { drifts, shifts, standings } = findDrift(histories, options, cohort.columns);
  const describeTime = isCalendarTime(first.history.baseline.atMs) ? describeDay : describeRunNumber;

  const ofFleet = shifts.map((shift): DriftFinding<Member> => {
    const finding = findingOf(cohort, {
      kind: 'group',
      effect: 'advise',
      subject: FLEET,
      metric: rule.metric,
      value: shift.value,
      reference: shift.baseline,
      message: shiftSentence(metric, shift, cohort.noun ?? nounOf(first.measurement.subject), describeTime),
      action: shift.change ? 'Roll the change back.' : 'Look for what changed on all of them.',
      remedy: shift.change ? 'fix-setup' : 'inspect',
    });
    return { finding, members: shift.subjects.map((index) => members[index] as Member), move: shift };
  });

  const unmoved = metric.smallestDifference === undefined ? 1 : 0;
  const placed = describe
    ? members.map((one, index) => ({ ...describe(one), value: standings[index] ?? unmoved }))
    : [];
  const ofGroups = analyzeCohort(placed, options).groups.map((group) => {
    const own = group.members.map((index) => histories[index] as History);
    const reference = median(own.map(({ baseline }) => baseline.median));
    const value = median(own.flatMap(({ rechecks }) => rechecks.slice(-PRESENT_RECHECKS).map((row) => row.value)));
    const distance = `${describeDistance(metric, value, reference)} their own baselines`;
    return groupFinding(
      cohort,
      { ...group, median: value, reference },
      (name, noun) => `${name}: ${metric.title} of its ${formatCount(own.length, noun)} is ${distance}.`,
    );
  });

  const loss = ({ value, expected }: Drift): number => Math.abs(value / expected - 1);
  const ofParts = drifts
    .sort((left, right) => loss(right) - loss(left))
    .map((drift): DriftFinding<Member> => {
      const member = members[drift.subject] as Member;
      const { subject } = member.measurement;
      const message = driftSentence(describeSubject(member.node.name, subject), metric, drift, describeTime);
      const values = { metric: rule.metric, value: drift.value, reference: drift.baseline };
      return {
        finding: findingOf(cohort, { kind: 'drift', subject, message, ...values }),
        members: [member],
        move: drift,
      };
    });
  return [...ofFleet, ...ofGroups, ...ofParts];
}
