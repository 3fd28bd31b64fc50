import { median } from '../../shared/analysis/statistics.js';
import type { Conclusion, WaveView } from '../../shared/checks/descriptor.js';
import { groupBy } from '../../shared/collections.js';
import { formatCount } from '../../shared/format.js';
import type { Measurement } from '../../shared/model/measurement.js';
import type { MetricName } from '../../shared/model/metrics.js';
import { switchTraysOf } from '../../shared/model/nvlink-domain.js';
import type { CheckResult } from '../../shared/model/result.js';
import type { Subject } from '../../shared/model/subject.js';

/** One run over a domain. `nodeIds` has the trays whose verdicts rest on this run. */
interface DomainRun {
  subject: Subject;
  nodeIds: string[];
  /** How many trays took part, with a retest's partners. */
  size: number;
  /** The results of the trays that broke no rule of their own. */
  sound: CheckResult[];
}

export function domainRuns(wave: WaveView<unknown>): DomainRun[] {
  const judged = wave.nodes.flatMap((node) => {
    const [subject, result] = [switchTraysOf(node), wave.resultOf(node.id)];
    return subject && result ? { subject, result } : [];
  });
  return [...groupBy(judged, ({ result }) => result.stepId)].map(([stepId, own]) => ({
    subject: own[0]?.subject as Subject,
    nodeIds: own.map(({ result }) => result.nodeId),
    size: wave.steps.find(({ id }) => id === stepId)?.nodeIds.length ?? own.length,
    sound: own.flatMap(({ result }) => (wave.judge(result).some(({ effect }) => effect === 'fail') ? [] : result)),
  }));
}

function kindOf({ metric, labels, conditions }: Measurement): string {
  return JSON.stringify([metric, labels, conditions.model, conditions.tool]);
}

function sizeOf({ conditions }: Measurement): number {
  return Number.parseInt(conditions.parameters ?? '', 10);
}

/**
 * Gives each domain the median of its trays' `measured` values, and expects the median of the wave's other domains.
 * Two domains are compared only if the smaller has at least `minSizeShare` of the larger's trays. A retest has only
 * domains that failed, so it keeps the first wave's expected value.
 */
export function concludeRates(
  wave: WaveView<unknown>,
  { measured, metric, minSizeShare = 0 }: { measured: MetricName; metric: MetricName; minSizeShare?: number },
): Conclusion[] {
  const rates = domainRuns(wave).flatMap(({ subject, nodeIds, size, sound }) => {
    const values = sound.flatMap(({ measurements }) => measurements.filter((one) => one.metric === measured));
    return [...groupBy(values, kindOf).values()].map((own): Conclusion => {
      const [{ labels, conditions: given }] = own as [Measurement];
      const conditions = { ...given, parameters: formatCount(size, 'tray') };
      return {
        nodeIds,
        measurement: { metric, subject, labels, conditions, value: median(own.map(({ value }) => value)) },
      };
    });
  });
  return rates.map(({ nodeIds, measurement }) => {
    const isAlike = (other: Measurement): boolean => {
      const sizes = [other, measurement].map(sizeOf);
      return kindOf(other) === kindOf(measurement) && Math.min(...sizes) >= minSizeShare * Math.max(...sizes);
    };
    const peers = rates.flatMap(({ measurement: other }) =>
      other.subject.id !== measurement.subject.id && isAlike(other) ? other.value : [],
    );
    const before = nodeIds.flatMap(wave.concludedBefore).find(isAlike)?.expected;
    const expected = before ?? (peers.length > 0 ? median(peers) : undefined);
    const reference = before ? "the first wave's other domains" : formatCount(peers.length, 'other domain');
    const note = `Measured over ${measurement.conditions.parameters}, and compared with ${reference}.`;
    return { nodeIds, measurement: { ...measurement, expected, note } };
  });
}
