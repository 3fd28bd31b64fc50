// What a wave makes of a store that went back to a replica or a backup while it ran.
import { checkById } from '../../shared/catalogue.js';
import { COMPLETION_RULE, isErrorFinding, judgeDigests } from '../../shared/gate/judge-entry.js';
import type { Finding } from '../../shared/model/finding.js';
import type { CheckResult } from '../../shared/model/result.js';
import { nodeSubject } from '../../shared/model/subject.js';
import { WaveEvidence } from '../../shared/waves/wave-evidence.js';
import { type Participant, runsEntry, type WaveState } from '../../shared/waves/wave-state.js';
import type { Store } from '../store/store.js';

const LOST_STEP = "This was in an attempt whose planning the collector's store had lost.";
const RETEST = { effect: 'incomplete', remedy: 'retest', action: 'Retest the node.' } as const;

/**
 * A step that the store lacks is planned and run again, and its first result never counts towards a pass. What that
 * result broke still stands. It only asks for a retest where a partner may have caused it.
 */
function failuresOf(evidence: WaveEvidence, node: Participant, result: CheckResult): Finding[] {
  const { plan, policy } = evidence.state;
  const entry = plan.checks.find(({ id }) => id === result.entry);
  if (!entry) return [];
  const { shape, independent, remeasure } = checkById(entry.check);
  const basis = { node, policy, reference: evidence.reference };
  const attempts = evidence.resultsOf(node.id, entry);
  const repeated = [
    ...attempts.slice(-1).flatMap((last) => evidence.failures(last)),
    ...judgeDigests(basis, entry, attempts),
  ];
  const dissent = judgeDigests(basis, entry, [result, ...attempts]).filter(({ effect }) => effect !== 'advise');
  return [...evidence.failures(result), ...dissent].flatMap((failure) => {
    const isError = isErrorFinding(evidence.state, failure);
    const isDoubtful = !isError && (failure.kind === 'peer' || failure.marginal);
    // A doubtful first value is measured again in any wave.
    const isRemeasured = isDoubtful && remeasure && result.attempt === 1;
    const isRepeated = repeated.some(({ rule, subject }) => rule === failure.rule && subject.id === failure.subject.id);
    if (isRepeated || isRemeasured || (!isError && result.status !== 'completed')) return [];
    const isOwn = shape === 'node' || independent;
    return { ...failure, message: `${failure.message} ${LOST_STEP}`, ...(!isOwn && RETEST) };
  });
}

function unheard({ plan }: WaveState, node: Participant): Finding[] {
  const entry = plan.checks.findLast(({ id }) => runsEntry(node, id));
  if (!entry) return [];
  const message = `${node.name}: the collector's store lost records during the wave, and its agent has not sent them again.`;
  const evidence = { stepIds: [], eventIds: [] };
  const subject = nodeSubject(node.id);
  return [{ kind: 'missing', rule: COMPLETION_RULE, check: entry.check, subject, message, evidence, ...RETEST }];
}

export function isUnsettled(store: Pick<Store, 'nodeRecords'>, { id }: Participant): boolean {
  return store.nodeRecords.get(id).unsettled !== undefined;
}

/** Gives what must count against each node, beyond the results of the steps that the store knows. */
export function lostStepFindings(
  store: Pick<Store, 'results' | 'nodeRecords'>,
  state: WaveState,
): (node: Participant) => Finding[] {
  const planned = new Set(state.steps.map(({ id }) => id));
  let evidence: WaveEvidence | undefined;
  return (node) => {
    const lost = store.results.find({ waveId: state.id, nodeId: node.id }).filter(({ stepId }) => !planned.has(stepId));
    const failures = lost.flatMap((result) => {
      evidence ??= new WaveEvidence(state);
      return failuresOf(evidence, node, result);
    });
    return isUnsettled(store, node) ? [...failures, ...unheard(state, node)] : failures;
  };
}
