import { describeValue } from '../../shared/analysis/sentences.js';
import { checkById, checks } from '../../shared/catalogue.js';
import type { CheckDescriptor } from '../../shared/checks/descriptor.js';
import { groupBy, sum, unique } from '../../shared/collections.js';
import { formatDuration, formatPercent } from '../../shared/format.js';
import type { Limit, MeasurementRule, Rule } from '../../shared/model/rule.js';
import { resolvePlan } from '../../shared/plans/plan.js';
import { resolvePolicy } from '../../shared/policy/policy.js';
import { wordingOf } from '../../shared/rules/measurement.js';
import type { TelemetryRule } from '../../shared/rules/telemetry/layout.js';
import { telemetryRulesOf } from '../../shared/rules/telemetry/layout.js';
import { deadlineSeconds, expectedSeconds } from '../../shared/waves/phases.js';
import { builtInPlan, builtInPlanNames } from '../../subsystems/plans.js';
import { code, page, table } from './markdown.js';
import { schemaRows } from './schema-table.js';

const STAGES = ['Firmware and configuration', 'Hardware health', 'Interconnect', 'Load', 'Shared storage'];
const NODES_IN_ESTIMATE = 64;
const RUNS_ON: Record<CheckDescriptor['shape'], string> = {
  node: 'on each node',
  pair: 'on pairs of nodes',
  group: 'on many nodes at once',
  sweep: 'in rounds, each on some of the nodes',
};
const LEGEND = [
  ['expected', "What the device, its data sheet or the node's settings give, or a level that a link reached before"],
  ['peers', 'The value is also [compared](analysis.md) with the same measurement of like parts'],
  ['the pin', "A value that the node's [settings](settings.md#agent) require, such as `firmware.bios`"],
  ['the majority', 'The value that most nodes of the wave have'],
  ['marginal', 'A value between this and the limit is measured again before it fails'],
  ['at 700 W', 'The limit is for that power limit, and falls in proportion under a lower one'],
  ['derived', 'No run of this tool on this model is published, so the limit is [estimated](machines.md#floors)'],
  ['loose', 'The healthy rate is not known, so the limit catches only gross faults. Waves and certificates say so'],
  ['if measured', 'The rule is skipped on a node that gives no such value. For other rules, that is `incomplete`'],
  ['remedy', "The first thing to do about a finding, as a code for programs. The finding's action says more"],
];
const policy = resolvePolicy();
const plans = builtInPlanNames.map((name) => resolvePlan(builtInPlan(name)));

function describeLimit(
  { metric }: Pick<MeasurementRule, 'metric'>,
  { models, tool, labels = {}, min, max, minShare, maxShare, marginalMin, atWatts, derived, loose }: Limit,
  side: 'kept' | 'broken' = 'kept',
): string {
  const value = (amount: number): string => describeValue(wordingOf(metric), amount);
  const isFlag = wordingOf(metric).unit === 'flag';
  const [ofMin, ofMax] = side === 'kept' ? ['≥', '≤'] : ['<', '>'];
  const bound = (sign: string, amount: number): string =>
    isFlag ? value(side === 'kept' ? amount : 1 - amount) : `${sign} ${value(amount)}`;
  const bounds = [
    min !== undefined && bound(ofMin, min),
    marginalMin !== undefined && `marginal from ${value(marginalMin)}`,
    max !== undefined && bound(ofMax, max),
    minShare !== undefined && `${ofMin} ${formatPercent(minShare)} of expected`,
    maxShare !== undefined && `${ofMax} ${formatPercent(maxShare)} of expected`,
    atWatts !== undefined && `at ${atWatts} W`,
    derived !== undefined && `derived from ${derived}`,
    loose && 'loose',
  ].filter(Boolean);
  const scope = [...(models ?? []), tool, ...Object.values(labels)].filter(Boolean).join(', ');
  return `${bounds.join(', ') || 'no limit'}${scope && ` (${scope})`}`;
}

function remedyOf({ remedy = 'inspect' }: Pick<Rule, 'remedy'>): string {
  return code(remedy);
}

function ruleRow([name, rule]: [string, Rule]): string[] {
  if (rule.type === 'change')
    return [code(name), rule.title, 'never happens; the collector watches for it', rule.effect];
  if (rule.type === 'vote')
    return [code(name), 'the hash of each result', "the majority's, else the baseline's", rule.effect];
  if (rule.type === 'telemetry')
    return [code(name), rule.title ?? wordingOf(rule.metric).title, '[on telemetry](#rules-on-telemetry)', rule.effect];
  if (rule.type === 'event') {
    const exceptions = Object.entries(rule.severities).map(([severity, effect]) => `${severity}: ${effect}`);
    const bars = [Object.keys(rule.codes).length > 0 ? '[by code](#xid-and-sxid-codes)' : 'none', ...exceptions];
    return [code(name), `${code(rule.kind)} events`, bars.join('; '), rule.effect];
  }
  const effect = `${rule.effect}${rule.optional ? ', if measured' : ''}`;
  if (rule.type === 'fact')
    return [
      code(name),
      rule.title,
      rule.allowed?.join(' or ') ?? (rule.majority ? 'the pin, else the majority' : 'the pin, if any'),
      effect,
    ];
  const bars = [...rule.limits.map((limit) => describeLimit(rule, limit)), ...(rule.peers ? ['peers'] : [])];
  return [code(name), wordingOf(rule.metric, rule.labels).title, bars.join('; ') || 'must be measured', effect];
}

function telemetryRow({ check, name, rule, reading }: TelemetryRule): string[] {
  const { metrics: read = [rule.metric], counters = [], load, compare, absent } = reading;
  const [metric = rule.metric] = read;
  const { siblingMargin: { difference, share } = {} } = rule;
  const gap = difference === undefined ? formatPercent(share ?? 0) : describeValue(wordingOf(metric), difference);
  const isCount = wordingOf(metric).counter && reading.bits === undefined && !reading.asLevel;
  const breaches = [
    absent && 'a GPU gives no reading',
    reading.bits !== undefined && `${reading.title} is active`,
    // A limit that only selects exempts what it selects.
    ...(reading.bits === undefined ? rule.limits : [])
      .filter(({ min, max, minShare, maxShare }) => (min ?? max ?? minShare ?? maxShare) !== undefined)
      .map(
        (limit) =>
          `${describeLimit({ metric }, limit, 'broken')}${isCount ? ` in ${formatDuration(reading.window ?? 3600)}` : ''}`,
      ),
    compare === 'baseline' && 'far over its baseline too',
    (compare === 'siblings' || compare === 'fleet') &&
      `${gap} beyond the node's other GPUs${compare === 'fleet' ? ', or an outlier in the fleet' : ''}`,
  ];
  const when = [
    load && `under load${load.exceptModels ? ', or at any load on a known model' : ''}`,
    reading.for && `for ${formatDuration(reading.for)}`,
  ]
    .filter(Boolean)
    .join(', ');
  return [
    code(`${check}/${name}`),
    [...read, ...counters].map(code).join(', '),
    breaches.filter(Boolean).join('; ') || "a limit of the site's own",
    when,
    rule.effect,
    remedyOf(rule),
  ];
}

function section(check: CheckDescriptor): string {
  const defaults = check.parameters.parse({});
  const parameters = schemaRows(check.parameters).map(
    ([key, value, meaning]) => `- ${key}${value && ` (${value})`}${meaning && `: ${meaning}`}`,
  );
  const held = plans.filter((plan) => plan.checks.some((entry) => entry.check === check.id)).map(({ name }) => name);
  const providers = check.providers ? ` Load providers: ${check.providers.map(code).join(', ')}.` : '';
  const times = `about ${formatDuration(check.durationSeconds(defaults))}, and times out after ${formatDuration(deadlineSeconds(check, defaults))}`;
  return [
    `### ${check.id}`,
    `${check.summary}.`,
    `It runs ${RUNS_ON[check.shape]}. Tools: ${check.tools.map(code).join(', ') || 'none'}.${providers} One run takes ${times}. Plans: ${held.join(', ') || 'none'}.`,
    parameters.join('\n'),
    table(
      ['rule', 'judges', 'passes', 'otherwise', 'remedy'],
      Object.entries(policy.checks[check.id] ?? {}).map((named) => [...ruleRow(named), remedyOf(named[1])]),
    ),
  ]
    .filter(Boolean)
    .join('\n\n');
}

function codeRows(): string[][] {
  return Object.values(policy.checks['gpu.xid'] ?? {}).flatMap((rule) => {
    if (rule.type !== 'event') return [];
    const alike = groupBy(Object.entries(rule.codes), ([, entry]) => JSON.stringify(entry));
    return [...alike.values()].flatMap((entries) => {
      const entry = entries[0]?.[1];
      return entry
        ? [
            [
              `${rule.kind} ${entries.map(([number]) => number).join(', ')}`,
              entry.meaning,
              entry.class,
              entry.effect,
              remedyOf(entry),
              entry.cure,
            ],
          ]
        : [];
    });
  });
}

export function checksPage(): string {
  const planRows = plans.map(({ name, description, checks: entries }) => [
    code(name),
    description,
    formatDuration(sum(entries.map((entry) => expectedSeconds(entry, NODES_IN_ESTIMATE)))),
  ]);
  const inPlanOrder = unique([...builtInPlan('acceptance').checks.map(({ check }) => check), ...checks.keys()]).map(
    checkById,
  );
  const stages = STAGES.flatMap((title, index) => [
    `## Stage ${index + 1}: ${title}`,
    ...inPlanOrder.filter(({ stage }) => stage === index + 1).map(section),
  ]);
  return page(
    'Checks',
    'This page lists every check, with its parameters and its default rules. A parameter shows its default in brackets, in seconds or bytes. [Waves](waves.md) says how to change a plan or a rule, and [Verification](../verification.md) what each check has run against.',
    table(['plan', 'tests', `estimate for ${NODES_IN_ESTIMATE} nodes`], planRows),
    table(['in the tables below', 'means'], LEGEND),
    ...stages,
    '## Rules on telemetry',
    'These rules judge telemetry, both from live nodes and from logs. [Monitoring](monitoring.md#rules-on-telemetry) says how to change or add one.',
    table(
      ['rule', 'reads', 'broken when', 'condition', 'effect', 'remedy'],
      telemetryRulesOf(policy).map(telemetryRow),
    ),
    '## Xid and SXid codes',
    "A code that is not listed gets the effect and remedy of the `xid` or `sxid` rule of [`gpu.xid`](#gpuxid). `airworthy plan quick --rules` also prints each code's action.",
    table(['code', 'meaning', 'class', 'effect', 'remedy', 'cleared by'], codeRows()),
  );
}
