import { eventKinds } from '../catalogue.js';
import { groupBy, sum } from '../collections.js';
import type { NodeEvent } from '../model/event.js';
import type { Effect, Finding } from '../model/finding.js';
import type { EventCode, EventRule, Policy } from '../model/rule.js';
import { describeSubject } from '../model/subject.js';
import type { NamedRule, RuleContext } from './context.js';
import { findingOf, rulesOf } from './context.js';

const MAX_EVENT_IDS = 20;
const MAX_QUOTED_CHARACTERS = 200;

export function listedCode(
  codes: EventRule['codes'],
  { code, details }: Pick<NodeEvent, 'code' | 'details'>,
): EventCode | undefined {
  const listed = codes[String(code)];
  return details?.severity && details.severity === listed?.unlessSeverity ? undefined : listed;
}

export function effectOfEvent(rule: EventRule, event: NodeEvent): EventRule['effect'] {
  return listedCode(rule.codes, event)?.effect ?? rule.severities[event.details?.severity ?? ''] ?? rule.effect;
}

/** The kind that an event restates, where one happening is reported both by a code and as a kind of its own. */
export function restatedKindOf({ kind, code }: Pick<NodeEvent, 'kind' | 'code'>): string | undefined {
  return eventKinds.get(kind)?.restates?.[String(code)];
}

/** Whether some code of another kind reports the same as this kind does. */
export function isRestated(kind: string): boolean {
  return [...eventKinds.values()].some(({ restates = {} }) => Object.values(restates).includes(kind));
}

/** The finding about an event that has happened `times` times. The rule must not ignore it. */
export function eventFinding(
  context: RuleContext<EventRule>,
  event: NodeEvent,
  times: number,
  eventIds: string[],
): Finding {
  const { rule, node } = context;
  const { kind, code, subject, message } = event;
  const listed = listedCode(rule.codes, event);
  const what = listed
    ? `${eventKinds.get(kind)?.codeName ?? kind} ${code}, ${listed.meaning}`
    : message.slice(0, MAX_QUOTED_CHARACTERS);
  // A sensor's own message often begins with its name.
  const isNamed = subject.kind === 'component' && [' ', ':'].some((next) => what.startsWith(subject.label + next));
  const lead = isNamed ? node.name : `${describeSubject(node.name, subject)}:`;
  return findingOf(context, {
    kind: 'event',
    effect: effectOfEvent(rule, event) as Effect,
    subject,
    message: `${lead} ${what.trim().replace(/\.$/, '')}${times > 1 ? ` (${times} times)` : ''}.`,
    action: listed?.action ?? rule.action,
    remedy: (listed ?? rule).remedy ?? 'inspect',
    evidence: { stepIds: [], eventIds: eventIds.slice(0, MAX_EVENT_IDS) },
  });
}

/** One finding for each subject and code, however often it happened. */
export function judgeEvents(context: RuleContext<EventRule>, events: readonly NodeEvent[]): Finding[] {
  const { rule } = context;
  const alike = groupBy(
    events.filter((event) => event.kind === rule.kind && effectOfEvent(rule, event) !== 'ignore'),
    (event) => `${event.subject.id}|${event.code}|${effectOfEvent(rule, event)}`,
  );
  return [...alike.values()].map((repeats) =>
    eventFinding(
      context,
      repeats[0] as NodeEvent,
      sum(repeats.map(({ details }) => Number(details?.times) || 1)),
      repeats.map(({ id }) => id),
    ),
  );
}

/** Where an event only restates another of the same part, the one with the code stands for both. */
export function withoutRestated(findings: Finding[], events: readonly NodeEvent[]): Finding[] {
  const restated = new Set<Finding>();
  const isOf = ({ evidence }: Finding, { id }: NodeEvent): boolean => evidence.eventIds[0] === id;
  for (const coded of events.filter(restatedKindOf)) {
    const finding = findings.find((one) => isOf(one, coded));
    if (!finding) continue;
    const twins = events.filter(
      ({ kind, subject }) => kind === restatedKindOf(coded) && subject.id === coded.subject.id,
    );
    const twin = findings.find((one) => one.effect === finding.effect && twins.some((event) => isOf(one, event)));
    if (!twin) continue;
    finding.evidence.eventIds.push(...twin.evidence.eventIds);
    restated.add(twin);
  }
  return findings.filter((finding) => !restated.has(finding));
}

export function eventRulesOf(policy: Policy): NamedRule<EventRule>[] {
  return rulesOf(policy).filter((named): named is NamedRule<EventRule> => named.rule.type === 'event');
}

/**
 * Outside a wave there is no plan to choose the check. The first rule that fails the event judges it, or else the first
 * that does not ignore it.
 */
export function ruleForEvent(
  rules: readonly NamedRule<EventRule>[],
  event: NodeEvent,
): NamedRule<EventRule> | undefined {
  const heeding = rules.filter(({ rule }) => rule.kind === event.kind && effectOfEvent(rule, event) !== 'ignore');
  return heeding.find(({ rule }) => effectOfEvent(rule, event) === 'fail') ?? heeding[0];
}

/** A program's own fault says nothing about the node, unless the site fails it. */
export function isProgramsFault(rule: EventRule, event: NodeEvent): boolean {
  return listedCode(rule.codes, event)?.class === 'application' && effectOfEvent(rule, event) !== 'fail';
}

export function isCuredByReboot(rule: EventRule, event: NodeEvent): boolean {
  const listed = listedCode(rule.codes, event);
  return listed ? listed.cure === 'reboot' : eventKinds.get(event.kind)?.curedByReboot === true;
}
