// How a site's limits are read, laid over the defaults, and held against what the hardware can do.

import { gpuSpecOf } from '../catalogue.js';
import { unique } from '../collections.js';
import { AirworthyError } from '../errors.js';
import { formatValue, parseValue, shownUnit, suffixesOf } from '../format.js';
import type { Hardware, Unit } from '../model/metrics.js';
import type { Limit, Policy } from '../model/rule.js';
import type { WaveNode } from '../model/site.js';
import { isPlainObject } from '../parse-document.js';
import { rulesOf } from '../rules/context.js';
import { hasLabels, wordingOf } from '../rules/measurement.js';

const SIDES = [
  ['min', 'minShare', 'marginalMin'],
  ['max', 'maxShare'],
] as const;

/** A limit as a site wrote it, with each bound that has a unit turned into a number. The schema refuses what is left. */
export function withBaseUnits(limit: unknown, unit: Unit, refuse: (problem: string) => never): unknown {
  if (!isPlainObject(limit)) return limit;
  const converted = { ...limit };
  for (const key of SIDES.flat()) {
    const text = limit[key];
    if (typeof text !== 'string' || !Number.isNaN(Number(text))) continue;
    const own = key.endsWith('Share') ? 'ratio' : unit;
    const suffixes = suffixesOf(own).map(([, suffix]) => suffix);
    const hint = text.endsWith('%')
      ? `give a share as \`${key.slice(-3).toLowerCase()}Share\``
      : `give a number${suffixes.length > 0 ? ` with one of ${suffixes.join(', ')}` : ''}`;
    converted[key] = parseValue(text, own) ?? refuse(`${key} cannot be "${text}": ${hint}`);
  }
  return converted;
}

/** Whether `wider` applies to every value that `narrower` does. */
function covers(wider: Limit, narrower: Limit): boolean {
  return (
    (wider.models === undefined || (narrower.models?.every((model) => wider.models?.includes(model)) ?? false)) &&
    (wider.tool === undefined || wider.tool === narrower.tool) &&
    hasLabels(narrower.labels, wider.labels)
  );
}

/** The site's limit for the values that a default selects too, with the bounds of that default which it leaves alone. */
function overlay(own: Limit, base: Limit): Limit | undefined {
  const models =
    own.models && base.models
      ? own.models.filter((model) => base.models?.includes(model))
      : (own.models ?? base.models);
  const labels = (own.labels ?? base.labels) && { ...base.labels, ...own.labels };
  const merged: Limit = { ...base, ...own, ...(models && { models }), ...(labels && { labels }) };
  if (models?.length === 0 || !covers(base, merged)) return undefined;
  // These say where the default's minimum comes from. A site's own is neither derived nor scaled, unless it says so.
  if ((own.min ?? own.minShare) !== undefined)
    for (const key of ['derived', 'loose', 'atWatts'] as const) if (own[key] === undefined) delete merged[key];
  for (const side of SIDES) {
    const given = side.filter((key) => key !== 'marginalMin' && own[key] !== undefined);
    // A default that has both an amount and a share, such as a mount's own target, keeps the one that is not given.
    const replaced: readonly string[] = given.some((key) => base[key] !== undefined) ? ['marginalMin'] : side;
    if (given.length > 0)
      for (const key of side) if (own[key] === undefined && replaced.includes(key)) delete merged[key];
  }
  return merged;
}

/**
 * A site's limit holds for what it selects, and all else keeps its default. Only an empty list, or a limit with no
 * bound, takes a default away.
 */
export function mergeLimits(defaults: readonly Limit[], own: readonly Limit[]): Limit[] {
  if (own.length === 0) return [];
  const all = own.flatMap((limit) => {
    const hasBound = SIDES.flat().some((key) => limit[key] !== undefined);
    return [...(hasBound ? defaults.flatMap((base) => overlay(limit, base) ?? []) : []), limit];
  });
  all.push(...defaults);
  return all.filter((limit, place) => !all.slice(0, place).some((earlier) => covers(earlier, limit)));
}

/** Says which minimum of the policy this hardware cannot reach, if there is one. Every such node would fail it. */
export function unreachableMinimum(policy: Policy, hardware: Hardware): string | undefined {
  const model = hardware.gpu?.id ?? '';
  for (const { check, name, rule } of rulesOf(policy)) {
    if (rule.type !== 'measurement' || rule.effect === 'ignore') continue;
    const { title, peak } = wordingOf(rule.metric);
    const unit = shownUnit(wordingOf(rule.metric));
    const most = peak?.(hardware) ?? Number.POSITIVE_INFINITY;
    const fitting = rule.limits.flatMap(({ models, ...limit }) => (models?.includes(model) === false ? [] : limit));
    for (const [place, limit] of fitting.entries()) {
      const { min } = limit;
      if (min !== undefined && min >= most && !fitting.slice(0, place).some((earlier) => covers(earlier, limit)))
        return `${check}.${name}: a minimum of ${formatValue(min, unit)} cannot be reached, since the theoretical peak of ${title} is ${formatValue(most, unit)}`;
    }
  }
  return undefined;
}

/** Before a wave. `highest` gives a node's highest present reading of a metric, where it has telemetry. */
export function refuseUnreachable(
  policy: Policy,
  nodes: readonly WaveNode[],
  highest?: (nodeId: string, metric: string) => number | undefined,
): void {
  for (const { id, name, inventory } of nodes) {
    for (const gpu of unique(
      inventory?.gpus.length ? inventory.gpus.map((one) => gpuSpecOf(one.pciDeviceId)) : [undefined],
    )) {
      const problem = unreachableMinimum(policy, { gpu, highest: (metric) => highest?.(id, metric) });
      if (problem) throw new AirworthyError('invalid-input', `policy: ${problem} on ${name}`);
    }
  }
}
