// What a wave makes of a store that went back to a replica or a backup while it ran.
import { checkById } from '../../shared/catalogue.js';
import { groupBy } from '../../shared/collections.js';
import { COMPLETION_RULE, isErrorFinding, judgeDigests, judgeEntry } from '../../shared/gate/judge-entry.js';
import type { Finding } from '../../shared/model/finding.js';
import type { CheckResult } from '../../shared/model/result.js';
import { nodeSubject } from '../../shared/model/subject.js';
import type { PlanEntry } from '../../shared/plans/plan.js';
import { isClean, WaveEvidence } from '../../shared/waves/wave-evidence.js';
import { type Participant, runsEntry, type WaveState } from '../../shared/waves/wave-state.js';
import type { Store } from '../store/store.js';

const LOST_STEP = "This was in an attempt whose planning the collector's store had lost.";
const RETEST = { effect: 'incomplete', remedy: 'retest', action: 'Retest the node.' } as const;

const keyOf = ({ entry, rule, subject }: Finding): string => `${entry}|${rule}|${subject.id}`;

/**
 * A step that the store lacks is planned and run again, and its first result never counts towards a pass. What that
 * result broke still stands, so that a fault which comes and goes cannot slip through the second run.
 */
class LostSteps {
  private readonly resultsByStep: Map<string, CheckResult[]>;
  private readonly nodes: Map<string, Participant>;
  private readonly hasCulprit = new Map<string, boolean>();

  constructor(
    private readonly evidence: WaveEvidence,
    results: CheckResult[],
  ) {
    this.resultsByStep = groupBy(results, ({ stepId }) => stepId);
    this.nodes = new Map(evidence.state.nodes.map((node) => [node.id, node]));
  }

  /** Those that the second run has not found again. `lost` is oldest first. */
  failuresOf(node: Participant, lost: CheckResult[]): Finding[] {
    const failures = lost.flatMap((result, place) => {
      const entry = this.evidence.state.plan.checks.find(({ id }) => id === result.entry);
      if (!entry) return [];
      const { shape, independent } = checkById(entry.check);
      const broken = this.brokenBy(node, entry, result);
      const isOwn = shape === 'node' || independent;
      if (broken.length === 0 || (!isOwn && this.isExplained(entry, result, lost.slice(place + 1)))) return [];
      const repeated = new Set(this.secondRunOf(node, entry).map(keyOf));
      return broken
        .filter((failure) => !repeated.has(keyOf(failure)))
        .map((failure) => ({ ...failure, message: `${failure.message} ${LOST_STEP}`, ...(!isOwn && RETEST) }));
    });
    return [...new Map(failures.map((failure) => [keyOf(failure), failure])).values()];
  }

  private brokenBy(node: Participant, entry: PlanEntry, result: CheckResult): Finding[] {
    const { state, reference } = this.evidence;
    const attempts = [result, ...this.evidence.resultsOf(node.id, entry)];
    const dissent = judgeDigests({ node, policy: state.policy, reference }, entry, attempts);
    // A doubtful first value is measured again in any wave.
    const isRemeasured = ({ kind, marginal }: Finding): boolean =>
      Boolean((kind === 'peer' || marginal) && checkById(entry.check).remeasure && result.attempt === 1);
    return [...this.evidence.failures(result), ...dissent.filter(({ effect }) => effect !== 'advise')].filter(
      (failure) => isErrorFinding(state, failure) || (result.status === 'completed' && !isRemeasured(failure)),
    );
  }

  private secondRunOf(node: Participant, entry: PlanEntry): Finding[] {
    return judgeEntry(this.evidence.of(node, { concluded: true }), entry).filter(({ effect }) => effect !== 'advise');
  }

  /** Whether a step of several nodes failed for another's sake: the node did well without them, or one has failed again. */
  private isExplained(entry: PlanEntry, { stepId }: CheckResult, later: CheckResult[]): boolean {
    const membersOf = (id: string): string[] => this.resultsByStep.get(id)?.map(({ nodeId }) => nodeId) ?? [];
    const failsAgain = (id: string): boolean =>
      this.secondRunOf(this.nodes.get(id) as Participant, entry).some(({ effect }) => effect === 'fail');
    if (!this.hasCulprit.has(stepId)) this.hasCulprit.set(stepId, membersOf(stepId).some(failsAgain));
    if (this.hasCulprit.get(stepId)) return true;
    // A sweep changes partners by design, so a good round excuses no bad one.
    const last = checkById(entry.check).shape === 'sweep' ? undefined : later.findLast((one) => one.entry === entry.id);
    return (
      last !== undefined && isClean(this.evidence, last) && membersOf(last.stepId).join() !== membersOf(stepId).join()
    );
  }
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
  const lostOf = new Map(
    state.nodes.map(({ id: nodeId }) => [
      nodeId,
      store.results
        .stepIdsOf(state.id, nodeId)
        .flatMap((stepId) => (planned.has(stepId) ? [] : store.results.find({ stepId, nodeId }))),
    ]),
  );
  const lost = [...lostOf.values()].flat();
  const steps = lost.length > 0 ? new LostSteps(new WaveEvidence(state), lost) : undefined;
  return (node) => {
    const failures = steps?.failuresOf(node, lostOf.get(node.id) ?? []) ?? [];
    return isUnsettled(store, node) ? [...failures, ...unheard(state, node)] : failures;
  };
}
