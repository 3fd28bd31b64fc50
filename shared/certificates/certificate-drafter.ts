import { isDeepStrictEqual } from 'node:util';
import { unique } from '../collections.js';
import {
  cohortKey,
  type Evidence,
  type EvidenceResult,
  GATE_VERSION,
  looseFloorsOf,
  majorityKey,
  type ReferenceSet,
} from '../gate/evidence.js';
import type { NodeInventory } from '../model/inventory.js';
import type { Policy } from '../model/rule.js';
import { gatePolicy, resolvePolicy } from '../policy/policy.js';
import { describeVote, type Votes, voteKey } from '../rules/vote.js';
import { version } from '../version.js';
import type { JudgedNode } from '../waves/wave-evidence.js';
import type { WaveDefinition, WaveRecord } from '../waves/wave-record.js';
import { runsEntry } from '../waves/wave-state.js';
import {
  CERTIFICATE_FORMAT,
  CERTIFICATE_VERSION,
  type CertificateHead,
  type CertifiedRetest,
  hardwareOf,
} from './certificate.js';
import { JsonWriter } from './json-writer.js';
import { sha256Of } from './signed-text.js';

export interface Occasion {
  wave: WaveRecord;
  definition: Pick<WaveDefinition, 'plan' | 'policy'>;
  /** In a retest, the names of the nodes that were lent to it. */
  partners: string[];
  productionPlan: string;
  keyId: string;
  atMs: number;
  /** Set where the store may have lost certificates of this wave. It goes into new ids, so that none is used twice. */
  rollbackMark?: string;
}

export function changedRulesOf(policy: Policy): string[] {
  // A stored policy has been through JSON, which drops undefined keys. What to do about a finding changes no verdict.
  const both = [policy, gatePolicy(resolvePolicy(), Object.keys(policy.checks))];
  const [given, defaults]: Policy[] = JSON.parse(
    JSON.stringify(both, (key, value) =>
      (key === 'action' || key === 'remedy') && typeof value === 'string' ? undefined : value,
    ),
  );
  return Object.entries(given?.checks ?? {}).flatMap(([check, rules]) =>
    Object.entries(rules).flatMap(([name, rule]) =>
      isDeepStrictEqual(rule, defaults?.checks[check]?.[name]) ? [] : `${check}/${name}`,
    ),
  );
}

/** A waiver that accepts something more makes another certificate. Judging the same again does not. */
export function certificateIdOf(wave: WaveRecord, { node, waived }: JudgedNode, rollbackMark = ''): string {
  return `cert-${sha256Of(JSON.stringify([wave.id, wave.createdAtMs, node.id, waived.length]) + rollbackMark).slice(0, 16)}`;
}

/** Only the cohorts, majorities and votes that the gate can look up for this node. */
export function trimReference({ results, conclusions, reference }: Evidence): ReferenceSet {
  const trimmed: ReferenceSet = { cohorts: {}, majorities: {} };
  const keep = <T>(from: Record<string, T>, to: Record<string, T>, key: string): void => {
    if (from[key]) to[key] = from[key];
  };
  for (const { entry, measurements, facts } of results) {
    for (const measurement of measurements) keep(reference.cohorts, trimmed.cohorts, cohortKey(entry, measurement));
    for (const fact of facts) keep(reference.majorities, trimmed.majorities, majorityKey(entry, fact));
  }
  for (const { entry, measurement } of conclusions)
    keep(reference.cohorts, trimmed.cohorts, cohortKey(entry, measurement));
  const votes = votesOf({ results, reference });
  return Object.keys(votes).length > 0 ? { ...trimmed, votes } : trimmed;
}

/** The votes that this node took part in, without other nodes' baselines. */
function votesOf({ results, reference }: Pick<Evidence, 'results' | 'reference'>): Votes {
  const own: Votes = {};
  for (const { entry, digests = [] } of results)
    for (const { subject, cohort } of digests) {
      const key = voteKey(entry, { cohort });
      const vote = reference.votes?.[key];
      if (!vote) continue;
      const baseline = vote.baselines[subject.id];
      own[key] = { ...vote, baselines: { ...own[key]?.baselines, ...(baseline && { [subject.id]: baseline }) } };
    }
  return own;
}

export interface Draft {
  head: CertificateHead;
  headJson: string;
  /** This, `planAndPolicy` and a closing brace are the certificate as compact JSON. The next draft overwrites it. */
  opening: Buffer;
}

/** Writes the certificates of one wave. What they share is worked out once. */
export class CertificateDrafter {
  private readonly changedRules: string[];
  /** Closes the evidence of each certificate. */
  readonly planAndPolicy: Buffer;
  private readonly json = new JsonWriter();

  constructor(private readonly occasion: Occasion) {
    const { plan, policy } = occasion.definition;
    this.changedRules = changedRulesOf(policy);
    this.planAndPolicy = Buffer.from(`,${JSON.stringify({ plan, policy }).slice(1)}`);
  }

  draft(judged: JudgedNode, inventory: NodeInventory): Draft {
    const head = this.headOf(judged, inventory);
    const headJson = JSON.stringify(head);
    const { plan: _plan, policy: _policy, results, ...own } = judged.evidence;
    const evidenceJson = JSON.stringify({ ...own, reference: trimReference(judged.evidence) });
    this.json.text(headJson.slice(0, -1)).text(',"evidence":').text(evidenceJson.slice(0, -1));
    this.json.text(',"results":').list(results, (result) => this.writeResult(result));
    return { head, headJson, opening: this.json.take() };
  }

  /** A result's `data` is left out. It can describe a whole fabric, and the evidence holds what was concluded from it. */
  private writeResult({ data: _data, subjects, measurements, digests, ...rest }: EvidenceResult): void {
    const { json } = this;
    json.text(`${JSON.stringify(rest).slice(0, -1)},"subjects":`).values(subjects);
    json.text(',"measurements":').rows(measurements);
    if (digests) json.text(',"digests":').rows(digests);
    json.text('}');
  }

  private headOf(judged: JudgedNode, inventory: NodeInventory): CertificateHead {
    const { wave, productionPlan, keyId, atMs } = this.occasion;
    const { node, verdict, findings, waived, notApplicable, evidence } = judged;
    const { id, number, nodeCount, createdBy: startedBy, startedAtMs, endedAtMs } = wave;
    const simulated = wave.simulated || inventory.simulated;
    const facts = evidence.results.flatMap((result) => result.facts);
    return {
      format: CERTIFICATE_FORMAT,
      version: CERTIFICATE_VERSION,
      id: certificateIdOf(wave, judged, this.occasion.rollbackMark),
      node: { id: node.id, name: node.name, rack: node.rack },
      plan: wave.plan,
      verdict,
      simulated,
      clearsForProduction: verdict === 'pass' && !simulated && wave.plan === productionPlan,
      productionPlan,
      issuedAtMs: atMs,
      issuer: { keyId, release: version, gateVersion: GATE_VERSION },
      wave: { id, number, nodeCount, startedBy, startedAtMs, endedAtMs },
      retest: this.retestOf(judged),
      hardware: hardwareOf(inventory),
      order: node.order,
      stack: {
        fingerprint: facts.findLast(({ name }) => name === 'stack_fingerprint')?.value,
        os: inventory.host.os,
        kernel: inventory.host.kernel,
        driver: inventory.driverVersion,
        cuda: inventory.cudaVersion,
        agent: inventory.agentVersion,
      },
      votes: unique(Object.values(votesOf(evidence)).flatMap(describeVote)),
      looseFloors: looseFloorsOf(evidence),
      changedRules: this.changedRules,
      waived,
      notApplicable,
      advice: findings,
    };
  }

  private retestOf({ node, evidence }: JudgedNode): CertifiedRetest | undefined {
    const { wave, partners } = this.occasion;
    const firstWaveId = wave.retestOf;
    if (firstWaveId === undefined) return undefined;
    const carried = evidence.plan.checks.filter(({ id }) => !runsEntry(node, id) && !node.skipped?.includes(id));
    return {
      firstWaveId,
      partners,
      carriedOver: carried.map(({ id }) => ({
        entry: id,
        waveId: evidence.results.findLast(({ entry }) => entry === id)?.waveId ?? firstWaveId,
      })),
    };
  }
}
