import { MIN_PEERS } from '../analysis/levels.js';
import { findingsOfNode, groupByCause } from '../causes.js';
import { groupBy, unique } from '../collections.js';
import { formatCount } from '../format.js';
import type { Evidence } from '../gate/evidence.js';
import { judgeNode } from '../gate/judge-node.js';
import type { PlacedFinding } from '../model/finding.js';
import type { Judgement } from '../model/schemas.js';
import { boundsOf, describeLooseFloor, wordingOf } from '../rules/measurement.js';
import { isCompared } from '../rules/peers.js';
import { gapsOf } from '../rules/vote.js';
import { atOnce, type Sliced } from '../sliced.js';
import type { WaveCohort } from './cohorts.js';
import { type JudgedNode, WaveEvidence } from './wave-evidence.js';
import { findingsOfWave } from './wave-findings.js';
import type { WaveOutcome } from './wave-record.js';
import type { WaveState } from './wave-state.js';

const FEW = `fewer than ${MIN_PEERS} peers`;
const OPENINGS = {
  neither: `Measured but not judged (no limit, and ${FEW})`,
  'limit only': `Judged by the specification alone (${FEW})`,
  'peers only': 'Judged by peers alone (no limit applies)',
};

function referencesOf({ reference }: WaveEvidence, { key, rule, members }: WaveCohort) {
  const hasPeers = isCompared(reference.cohorts[key]);
  const { min, max } = members[0] ? boundsOf(rule, members[0].measurement) : {};
  if (min !== undefined || max !== undefined) return hasPeers ? undefined : 'limit only';
  // A rule without limits is meant to use only peers, so that needs no note.
  return hasPeers ? rule.limits.length > 0 && 'peers only' : 'neither';
}

/** Lists the values that were judged without peers, without a limit, or without either. */
function notesOnReferences(wave: WaveEvidence): string[] {
  const byReferences = groupBy(wave.cohorts, (cohort) => referencesOf(wave, cohort));
  return (Object.keys(OPENINGS) as (keyof typeof OPENINGS)[]).flatMap((references) => {
    const titles = unique(byReferences.get(references)?.map(({ rule }) => wordingOf(rule.metric).title) ?? []);
    return titles.length > 0 ? `${OPENINGS[references]}: ${titles.join(', ')}.` : [];
  });
}

/** Where the plan lets a node pass a check that it does not support, the wave must still say that it did. */
function notesOnUnsupported({ plan }: WaveState, nodes: JudgedNode[]): string[] {
  return plan.checks.flatMap(({ id, unsupported }) => {
    if (!unsupported) return [];
    const results = nodes.flatMap(({ evidence }) => evidence.results.findLast(({ entry }) => entry === id) ?? []);
    const partial = results.filter(({ status }) => status === 'unsupported');
    const where = formatCount(partial.length, 'node');
    return partial[0] ? `${id} was not whole on ${where}, which this plan accepts: ${partial[0].problems[0]}` : [];
  });
}

export interface JudgedWave extends WaveOutcome {
  nodes: JudgedNode[];
}

export function judgeWave(state: WaveState): JudgedWave {
  return atOnce(judgeWaveSliced(state));
}

/**
 * Results and events that come in meanwhile are left for the next time. `settled` holds, by node id, the judgements
 * that are stored already and must stay as they are. `ungrouped` has the findings before they are grouped by cause.
 */
export function* judgeWaveSliced(
  live: WaveState,
  settled?: ReadonlyMap<string, Judgement>,
): Sliced<JudgedWave & { ungrouped: PlacedFinding[] }> {
  const steps = live.steps.map((step) => ({ ...step, results: [...step.results] }));
  const wave = new WaveEvidence({ ...live, steps, events: new Map(live.events) });
  yield* wave.findPeers();
  const nodes = yield* withEvidence(wave, (evidence) => settled?.get(evidence.node.id) ?? judgeNode(evidence));
  const ungrouped = yield* findingsOfWave(wave, nodes);
  return {
    nodes,
    ungrouped,
    findings: groupByCause(ungrouped),
    reference: wave.reference,
    notes: [
      ...notesOnReferences(wave),
      ...unique(
        wave.cohorts.flatMap(({ rule, members: [one] }) => (one && describeLooseFloor(rule, one.measurement)) ?? []),
      ),
      ...notesOnUnsupported(live, nodes),
      ...unique(Object.values(wave.reference.votes ?? {}).flatMap(gapsOf)),
    ],
  };
}

/** Puts the evidence of an ended wave beside what was stored of it, and applies no rule. */
export function* readWave(
  state: WaveState,
  outcome: WaveOutcome,
  stored: ReadonlyMap<string, Judgement>,
): Sliced<JudgedWave> {
  const judgementOf = ({ node: { id } }: Evidence): Judgement =>
    // Imported logs have findings, and no verdicts.
    stored.get(id) ?? {
      verdict: 'incomplete',
      findings: findingsOfNode(outcome.findings, id),
      waived: [],
      notApplicable: [],
    };
  return { ...outcome, nodes: yield* withEvidence(new WaveEvidence(state, outcome.reference), judgementOf) };
}

function* withEvidence(wave: WaveEvidence, judgementOf: (evidence: Evidence) => Judgement): Sliced<JudgedNode[]> {
  const nodes: JudgedNode[] = [];
  for (const node of wave.state.nodes.filter(({ partner }) => !partner)) {
    yield;
    const evidence = wave.of(node, { concluded: true });
    const { verdict, findings, waived, notApplicable } = judgementOf(evidence);
    nodes.push({ node, evidence, verdict, findings, waived, notApplicable });
  }
  return nodes;
}
