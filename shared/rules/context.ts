import type { Effect, Finding } from '../model/finding.js';
import type { Policy, Rule } from '../model/rule.js';

export interface NodeName {
  id: string;
  name: string;
}

/** A rule with its place in the policy. */
export interface NamedRule<R extends Rule = Rule> {
  check: string;
  name: string;
  rule: R;
}

/** One rule, as it is applied to one node. */
export interface RuleContext<R extends Rule = Rule> extends NamedRule<R> {
  node: NodeName;
  /** The plan entry and the step whose result is judged, in a wave. */
  entry?: string;
  stepId?: string;
}

export function rulesOf(policy: Pick<Policy, 'checks'>): NamedRule[] {
  return Object.entries(policy.checks).flatMap(([check, rules]) =>
    Object.entries(rules).map(([name, rule]) => ({ check, name, rule })),
  );
}

/** A finding of the rule, with the rule's own effect, action and remedy unless `parts` has others. */
export function findingOf(
  { check, name, rule, entry, stepId }: Omit<RuleContext, 'node'>,
  parts: Pick<Finding, 'kind' | 'subject' | 'message'> & Partial<Finding>,
): Finding {
  return {
    effect: rule.effect as Effect,
    rule: name,
    check,
    entry,
    action: rule.action,
    remedy: rule.remedy ?? 'inspect',
    evidence: { stepIds: stepId ? [stepId] : [], eventIds: [] },
    ...parts,
  };
}

export function withNote(sentence: string, note: string | undefined): string {
  return note ? `${sentence} ${note}` : sentence;
}

/** The finding of a rule that the collector applies by itself. Undefined if the site ignores the rule. */
export function changeFinding(
  policy: Policy,
  { check, rule: name }: Pick<Finding, 'check' | 'rule'>,
  parts: Pick<Finding, 'kind' | 'subject' | 'message'>,
): Finding | undefined {
  const rule = policy.checks[check]?.[name];
  return rule && rule.effect !== 'ignore' ? findingOf({ check, name, rule }, parts) : undefined;
}
