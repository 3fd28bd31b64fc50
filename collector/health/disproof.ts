import { checks } from '../../shared/catalogue.js';
import type { CheckDescriptor } from '../../shared/checks/descriptor.js';
import { isErrorFinding } from '../../shared/gate/judge-entry.js';
import { splitWaived } from '../../shared/gate/judge-node.js';
import type { Finding } from '../../shared/model/finding.js';
import { isSkipped } from '../../shared/waves/skips.js';
import type { JudgedNode } from '../../shared/waves/wave-evidence.js';
import type { WaveRecord } from '../../shared/waves/wave-record.js';

/** The checks that this wave itself completed, without those that a retest carried over. */
function completedIn(wave: WaveRecord, { evidence }: JudgedNode): CheckDescriptor[] {
  return evidence.results.flatMap(
    ({ waveId, status, check }) => (waveId === wave.id && status === 'completed' && checks.get(check)) || [],
  );
}

/** Whether the wave itself put load on the node's GPUs. A node without any has nothing to load. */
export function ranUnderLoad(wave: WaveRecord, judged: JudgedNode, wanted: 'gpu' | 'full' = 'gpu'): boolean {
  return (
    judged.node.inventory?.gpus.length === 0 ||
    completedIn(wave, judged).some(({ load }) => load === 'full' || load === wanted)
  );
}

/** A check that only counts errors sees none without load: traffic for a port, and full power for all else. */
function provokedError(wave: WaveRecord, judged: JudgedNode, finding: Finding): boolean {
  const { shape, load, area } = checks.get(finding.check) ?? {};
  if (shape !== 'node' || load !== 'none' || !isErrorFinding(judged.evidence, finding)) return true;
  if (finding.subject.kind !== 'port') return ranUnderLoad(wave, judged, 'full');
  return completedIn(wave, judged).some((other) => other.area === area && other.shape === 'pair');
}

function wasMeasured(
  wave: WaveRecord,
  { findings, evidence, waived }: JudgedNode,
  { check, rule, kind }: Finding,
): boolean {
  if (kind !== 'missing' && isSkipped(splitWaived(waived).skipped, { check })) return false;
  const judging = evidence.policy.checks[check]?.[rule];
  const lacksPeers = (kind === 'peer' || kind === 'group') && judging?.type === 'measurement' && !judging.peers;
  if (lacksPeers && wave.purpose === 'recheck') return false;
  return (
    evidence.plan.checks.some((entry) => entry.check === check) &&
    !findings.some((one) => one.check === check && one.kind === 'missing')
  );
}

/** Whether the wave would have shown on this node what an earlier one, of `earlierPlan`, found, were it still there. */
export function couldShowAgain(
  wave: WaveRecord,
  judged: JudgedNode,
  finding: Finding,
  earlierPlan: string | undefined,
): boolean {
  // Evidence that an earlier plan lacked is no longer asked for, once a burn-in under another plan has loaded the GPUs.
  const isReplaced =
    wave.purpose === 'burn-in' &&
    wave.state === 'done' &&
    completedIn(wave, judged).some(({ load }) => load !== 'none');
  if (finding.kind === 'missing' && isReplaced) return true;
  if (!wasMeasured(wave, judged, finding)) return false;
  return finding.effect !== 'fail' || earlierPlan === wave.plan || provokedError(wave, judged, finding);
}
