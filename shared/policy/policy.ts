import { z } from 'zod';
import { checks } from '../catalogue.js';
import { AirworthyError, suggest } from '../errors.js';
import type { Policy, Rule } from '../model/rule.js';
import { policySchema, ruleSchema } from '../model/rule.js';
import { isPlainObject, mergeDocuments, parseDocument } from '../parse-document.js';
import { isRelative, wordingOf } from '../rules/measurement.js';
import { mergeLimits, withBaseUnits } from './limits.js';
import { mistakeIn } from './rule-mistakes.js';

/** What a site writes: only what differs from the defaults. */
const policyOverrideSchema = z.strictObject({
  version: z.literal(1).default(1),
  checks: z.record(z.string(), z.record(z.string(), z.record(z.string(), z.unknown()))).nullish(),
});

function refuse(source: string, problem: string): never {
  throw new AirworthyError('invalid-input', `${source}: ${problem}`);
}

/** One rule with a site's changes. Maps merge, and limits merge by what they select. */
function changeRule(base: Rule | undefined, changes: Record<string, unknown>, place: string, source: string): Rule {
  const refuseRule = (problem: string): never => refuse(source, `${place}: ${problem}`);
  const written = mergeDocuments(base, changes) as Record<string, unknown>;
  // Programs act on the remedy, so it must not go on saying what a replaced action said.
  if (base?.remedy && (changes.action ?? base.action) !== base.action) written.remedy = changes.remedy ?? 'inspect';
  const { unit } = wordingOf(String(written.metric));
  const converted = (holder: unknown): unknown =>
    isPlainObject(holder) && Array.isArray(holder.limits)
      ? { limits: holder.limits.map((limit) => withBaseUnits(limit, unit, refuseRule)) }
      : undefined;
  const numeric = mergeDocuments(
    mergeDocuments(written, converted(changes)),
    changes.telemetry ? { telemetry: converted(changes.telemetry) } : undefined,
  );
  const rule = parseDocument(ruleSchema, numeric, `${source}: ${place}`);
  const mistake = mistakeIn(rule);
  if (mistake) refuseRule(mistake);

  if (base && 'limits' in base && 'limits' in rule && rule.metric === base.metric) {
    if (changes.limits && rule.limits.some(isRelative) && base.limits.length > 0 && !base.limits.some(isRelative))
      refuseRule('nothing says what to expect of this value: give `min` or `max` in place of a share');
    if (changes.limits) rule.limits = mergeLimits(base.limits, rule.limits);
    if (
      base.type === 'measurement' &&
      rule.type === 'measurement' &&
      rule.telemetry?.limits &&
      converted(changes.telemetry)
    )
      rule.telemetry.limits = mergeLimits(base.telemetry?.limits ?? rule.limits, rule.telemetry.limits);
  }
  return rule;
}

let defaults: { of: typeof checks; policy: Policy } | undefined;

/** Validating every rule takes milliseconds, so it is done once for a catalogue. */
function defaultPolicy(): Policy {
  if (defaults?.of !== checks) {
    const written = Object.fromEntries([...checks].map(([id, { rules }]) => [id, rules]));
    defaults = { of: checks, policy: policySchema.parse({ checks: written }) };
  }
  return defaults.policy;
}

/** The rules of every check, with a site's changes laid over them. `base` is the defaults, unless it is given. */
export function resolvePolicy(override: unknown = {}, source = 'policy', base = defaultPolicy()): Policy {
  const policy = structuredClone(base);
  for (const [id, changed] of Object.entries(parseDocument(policyOverrideSchema, override, source).checks ?? {})) {
    if (!checks.has(id)) refuse(source, `there is no check "${id}"${suggest(id, checks.keys())}`);
    const rules = new Map(Object.entries(policy.checks[id] ?? {}));
    for (const [name, changes] of Object.entries(changed)) {
      if (!rules.has(name) && !('type' in changes))
        refuse(source, `${id} has no rule "${name}", and a new rule needs a type${suggest(name, rules.keys())}`);
      rules.set(name, changeRule(rules.get(name), changes, `${id}.${name}`, source));
    }
    policy.checks[id] = Object.fromEntries(rules);
  }
  return policy;
}

/** Only the rules of these checks. */
export function policyFor(policy: Policy, checkIds: Iterable<string>): Policy {
  return {
    version: policy.version,
    checks: Object.fromEntries([...checkIds].map((id) => [id, policy.checks[id] ?? {}])),
  };
}

/** What a wave and its certificates keep: the rules that the gate applies to these checks. It reads no samples. */
export function gatePolicy(policy: Policy, checkIds: Iterable<string>): Policy {
  const own = structuredClone(policyFor(policy, checkIds));
  for (const rules of Object.values(own.checks)) {
    for (const [name, rule] of Object.entries(rules)) {
      if (rule.type === 'measurement') delete rule.telemetry;
      else if (rule.type === 'telemetry' || rule.type === 'change') delete rules[name];
    }
  }
  return own;
}
