import type { Finding } from '../model/finding.js';
import type { Judgement, Skip } from '../model/schemas.js';
import { withoutRestated } from '../rules/events.js';
import type { Evidence } from './evidence.js';
import { judgeEntry } from './judge-entry.js';

/** Where a plan holds a check twice, both entries see the same events. */
function withoutRepeats(findings: Finding[]): Finding[] {
  const keyOf = (finding: Finding): unknown =>
    finding.kind === 'event' ? `${finding.check}|${finding.rule}|${finding.message}` : finding;
  return [...new Map(findings.map((finding) => [keyOf(finding), finding])).values()];
}

/** The gate. The same evidence always gives the same judgement. */
export function judgeNode(evidence: Evidence): Judgement {
  const findings: Finding[] = [];
  const waived: Judgement['waived'] = [];
  for (const finding of withoutRepeats(evidence.plan.checks.flatMap((entry) => judgeEntry(evidence, entry)))) {
    const waiver = evidence.waivers.find(
      ({ check, rule = finding.rule }) => check === finding.check && rule === finding.rule,
    );
    if (waiver && finding.effect !== 'advise') waived.push({ finding, waiver });
    else findings.push(finding);
  }
  const notApplicable = new Map<string, string>();
  for (const { id, check } of evidence.plan.checks) {
    const last = evidence.results.findLast(({ entry }) => entry === id);
    if (last?.status === 'not-applicable') notApplicable.set(check, last.problems.join(' '));
  }
  const has = (wanted: Finding['effect']): boolean => findings.some(({ effect }) => effect === wanted);
  // If no check of the plan applies to the node, nothing was tested, so it cannot pass.
  const showsNothing = evidence.plan.checks.every(({ check, added }) => added || notApplicable.has(check));
  return {
    verdict: has('fail') ? 'fail' : has('incomplete') || showsNothing ? 'incomplete' : 'pass',
    findings: withoutRestated(findings, evidence.events),
    waived,
    notApplicable: [...notApplicable].map(([check, reason]) => ({ check, reason })),
  };
}

/**
 * Splits what was waived into the checks that were skipped on purpose, each once, and the findings that were accepted.
 */
export function splitWaived(waived: Judgement['waived']): { skipped: Skip[]; accepted: Judgement['waived'] } {
  const skips = waived.flatMap(({ waiver }) => (waiver.skipped ? [[waiver.check, waiver] as const] : []));
  return { skipped: [...new Map(skips).values()], accepted: waived.filter(({ waiver }) => !waiver.skipped) };
}

/** Undefined where nothing of the plan entry was waived. */
export function waivedStateOf(waived: Judgement['waived'], entry: string): 'waived' | 'skipped' | undefined {
  const own = waived.filter(({ finding }) => finding.entry === entry);
  if (own.length === 0) return undefined;
  return own.every(({ waiver }) => waiver.skipped) ? 'skipped' : 'waived';
}

/** Why the verdict is not `pass`: the rules that failed or, where none did, the evidence that is missing. */
export function reasonsOf({ verdict, findings }: Pick<Judgement, 'verdict' | 'findings'>): Finding[] {
  return findings.filter(({ effect }) => effect === verdict);
}
