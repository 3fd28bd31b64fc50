import { checkById } from '../catalogue.js';
import type { WaveView } from '../checks/descriptor.js';
import type { Evidence, EvidenceResult, NodeConclusion, ReferenceSet } from '../gate/evidence.js';
import { judgeValues } from '../gate/judge-entry.js';
import type { Finding } from '../model/finding.js';
import type { CheckResult } from '../model/result.js';
import type { Judgement } from '../model/schemas.js';
import type { PlanEntry } from '../plans/plan.js';
import { atOnce, type Sliced } from '../sliced.js';
import { buildReference, gatherCohorts, type WaveCohort } from './cohorts.js';
import { countedResults, type Participant, runsEntry, type WaveState, type WaveStep } from './wave-state.js';

interface Peers {
  cohorts: WaveCohort[];
  reference: ReferenceSet;
}

/** A wave's evidence at one moment, with its peers worked out once, when they are first needed. */
export class WaveEvidence {
  private peers?: Peers;
  private readonly counted: Map<string, EvidenceResult[]>;
  private readonly nodes: Map<string, Participant>;
  private readonly judged = new Map<CheckResult, Finding[]>();
  private conclusions?: Map<string, NodeConclusion[]>;

  /** `frozen` is the reference set of a wave that has ended, which then needs no cohorts. */
  constructor(
    readonly state: WaveState,
    frozen?: ReferenceSet,
  ) {
    this.counted = countedResults(state);
    this.nodes = new Map(state.nodes.map((node) => [node.id, node]));
    this.peers = frozen && { cohorts: [], reference: frozen };
  }

  get cohorts(): WaveCohort[] {
    return (this.peers ?? atOnce(this.findPeers())).cohorts;
  }

  get reference(): ReferenceSet {
    return (this.peers ?? atOnce(this.findPeers())).reference;
  }

  /** Works the peers out in slices, since that takes seconds in a large wave. */
  *findPeers(): Sliced<Peers> {
    if (this.peers) return this.peers;
    const cohorts = yield* gatherCohorts(this.state, this.counted);
    this.peers = { cohorts, reference: yield* buildReference(this.state, this.counted, cohorts) };
    return this.peers;
  }

  stepsOf(entry: PlanEntry): WaveStep[] {
    return this.state.steps.filter((step) => step.entry === entry.id);
  }

  resultsOf(nodeId: string, entry: PlanEntry): EvidenceResult[] {
    return this.counted.get(nodeId)?.filter((result) => result.entry === entry.id) ?? [];
  }

  /** The rules that one result's own values break. */
  judge(result: CheckResult): Finding[] {
    const known = this.judged.get(result);
    if (known) return known;
    const entry = this.state.plan.checks.find(({ id }) => id === result.entry);
    const node = this.nodes.get(result.nodeId);
    const basis = node && { node: this.identify(node), policy: this.state.policy, reference: this.reference };
    const findings = entry && basis ? judgeValues(basis, entry, result) : [];
    this.judged.set(result, findings);
    return findings;
  }

  failures(result: CheckResult): Finding[] {
    return this.judge(result).filter(({ effect }) => effect === 'fail');
  }

  view(entry: PlanEntry, nodes: Participant[]): WaveView<unknown> {
    const { plan, steps } = this.state;
    const earlier = plan.checks.slice(0, plan.checks.indexOf(entry));
    return {
      parameters: entry.parameters,
      nodes,
      // Steps that only recorded why a node cannot take part are none of the check's own planning.
      steps: this.stepsOf(entry).filter(({ results }) => !results.every(isExcused)),
      stepsOf: (check) => {
        const latest = earlier.findLast((one) => one.check === check);
        return steps.filter((step) => step.entry === latest?.id);
      },
      resultOf: (nodeId) => this.resultsOf(nodeId, entry).at(-1),
      concludedBefore: (nodeId) =>
        this.nodes.get(nodeId)?.concludedBefore?.flatMap((one) => (one.entry === entry.id ? one.measurement : [])) ??
        [],
      judge: (result) => this.judge(result),
    };
  }

  /** Without `concluded`, it holds only what the node itself reported. */
  of(node: Participant, { concluded }: { concluded: boolean }): Evidence {
    const { plan, policy, events, waivers } = this.state;
    return {
      node: this.identify(node),
      plan,
      policy,
      results: this.counted.get(node.id) ?? [],
      events: [...(node.retest?.events ?? []), ...(events.get(node.id) ?? [])],
      conclusions: [...(node.retest?.conclusions ?? []), ...((concluded && this.conclude().get(node.id)) || [])],
      ...(node.collectorFindings && { collectorFindings: node.collectorFindings }),
      reference: this.reference,
      waivers: waivers.get(node.id) ?? [],
    };
  }

  private identify(node: Participant): Evidence['node'] {
    return { id: node.id, name: node.name };
  }

  private conclude(): Map<string, NodeConclusion[]> {
    if (this.conclusions) return this.conclusions;
    const conclusions = new Map<string, NodeConclusion[]>(this.state.nodes.map(({ id }) => [id, []]));
    for (const entry of this.state.plan.checks) {
      if (!checkById(entry.check).conclude) continue;
      const isIn = (node: Participant): boolean =>
        node.inventory !== undefined && !this.resultsOf(node.id, entry).some(isExcused);
      const view = this.view(entry, this.state.nodes.filter(isIn));
      for (const { nodeIds, measurement } of checkById(entry.check).conclude?.(view) ?? []) {
        for (const node of nodeIds.map((id) => this.nodes.get(id))) {
          if (node && runsEntry(node, entry.id)) conclusions.get(node.id)?.push({ entry: entry.id, measurement });
        }
      }
    }
    this.conclusions = conclusions;
    return conclusions;
  }
}

/** The node cannot run the check at all, for a reason of its own. */
export function isExcused({ status, data }: CheckResult): boolean {
  return status === 'not-applicable' || status === 'tool-missing' || data?.loadStopped === true;
}

export function isClean(evidence: WaveEvidence, result: CheckResult): boolean {
  return result.status === 'completed' && evidence.failures(result).length === 0;
}

export interface JudgedNode extends Judgement {
  node: Participant;
  evidence: Evidence;
}
