import { shortfallOf } from '../../shared/analysis/direction.js';
import { median } from '../../shared/analysis/statistics.js';
import { compareNames } from '../../shared/collections.js';
import type { SurveyCohort } from '../../shared/survey/survey.js';
import { pathOfMember } from '../../shared/survey/survey.js';

export interface RankedNode {
  node: string;
  /** Its worst value, of all metrics: the one furthest on the bad side of its cohort's median. */
  subject: string;
  metric: string;
  value: number;
  reference: number;
  /** As a share of the reference. Negative on the good side. */
  shortfall: number;
}

/** Ranks nodes, the worst first. It uses only the median, so even two nodes can be compared. */
export function rankNodes(cohorts: readonly SurveyCohort[]): RankedNode[] {
  const worst = new Map<string, RankedNode>();
  for (const { rule, metric, readMembers } of cohorts) {
    const members = readMembers();
    const reference = median(members.map(({ measurement }) => measurement.value));
    if (rule.peers === 'count' || reference <= 0) continue;
    for (const member of members) {
      const [node, { value }] = [member.node.name, member.measurement];
      const shortfall = shortfallOf(metric.better ?? 'higher', value, reference) / reference;
      if (shortfall > (worst.get(node)?.shortfall ?? Number.NEGATIVE_INFINITY))
        worst.set(node, { node, subject: pathOfMember(member), metric: rule.metric, value, reference, shortfall });
    }
  }
  return [...worst.values()].sort(
    (left, right) => right.shortfall - left.shortfall || compareNames(left.node, right.node),
  );
}
