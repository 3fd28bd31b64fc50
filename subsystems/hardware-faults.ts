// Says which findings are faults of the hardware, for the risk model, and what each does to the jobs on it.

import { isMetricName, metrics } from '../shared/catalogue.js';
import type { Fault } from '../shared/jobs/evidence.js';
import type { Finding, Remedy } from '../shared/model/finding.js';
import type { SubjectKind } from '../shared/model/subject.js';

const SOFTWARE_REMEDIES: readonly (Remedy | undefined)[] = ['fix-setup', 'restart-job', 'retest'];
const OUTSIDE_THE_NODE: readonly SubjectKind[] = ['mount', 'rack', 'switch', 'fleet'];

/** Whether a failure lies in the node's own hardware. One that does not, such as a hot rack, can still harm a job. */
export function isOfNodeHardware({ remedy, subject }: Pick<Finding, 'remedy' | 'subject'>): boolean {
  return !SOFTWARE_REMEDIES.includes(remedy) && !OUTSIDE_THE_NODE.includes(subject.kind);
}

/**
 * What each rule on telemetry means for a job, by `check/rule`. The others tell of wear or of a setting, as a pending
 * remap does, and a job runs on beside them.
 */
export const harmOfRules: Record<string, Fault['harm']> = {
  'gpu.ecc/uncorrected': 'ends',
  'gpu.ecc/since-load': 'may-end',
  'gpu.enumeration/missing': 'ends',
  'gpu.enumeration/fabric': 'may-end',
  'gpu.xid/recovery': 'ends',
  'nvlink.topology/links': 'may-end',
  'fabric.ports/up': 'may-end',
  'fabric.ports/flaps': 'may-end',
  'gpu.pcie/lanes': 'slows',
  'gpu.pcie/generation': 'slows',
  'fabric.ports/rate': 'slows',
  'burn.thermal-soak/software-thermal': 'slows',
  'burn.thermal-soak/hardware-thermal': 'slows',
  'burn.thermal-soak/power-brake': 'slows',
  'burn.thermal-soak/hardware-slowdown': 'slows',
  'burn.thermal-soak/clock': 'slows',
  'burn.thermal-soak/memory-clock': 'slows',
};

/** What a finding does to the jobs on its hardware, if anything. A program's own Xid fails no node, so it does nothing. */
export function harmOf({ kind, effect, check, rule, metric = '', subject }: Finding): Fault['harm'] | undefined {
  if (effect === 'incomplete') return undefined;
  const listed = harmOfRules[`${check}/${rule}`];
  if (listed) return listed;
  if (kind === 'event') return effect !== 'fail' ? undefined : check === 'gpu.xid' ? 'ends' : 'may-end';
  const isRate = isMetricName(metric) && ['bytes_per_second', 'flops'].includes(metrics[metric].unit);
  return isRate && ['gpu', 'gpu-pair', 'port'].includes(subject.kind) ? 'slows' : undefined;
}

/** Of a rate or a clock that is under its peers' or its own past one. A job loses at most this share of its speed to it. */
export function lostShareOf({ kind, metric = '', value, reference }: Finding): number | undefined {
  const isSpeed = isMetricName(metric) && ['bytes_per_second', 'flops', 'hertz'].includes(metrics[metric].unit);
  const isCompared = (kind === 'peer' || kind === 'drift') && value !== undefined && reference !== undefined;
  return isSpeed && isCompared && value < reference ? 1 - value / reference : undefined;
}
