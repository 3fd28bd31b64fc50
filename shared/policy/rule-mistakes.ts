import { checks, eventKinds, gpuSpecs, isMetricName, metrics, namesOf } from '../catalogue.js';
import { suggest } from '../errors.js';
import { formatValue } from '../format.js';
import type { MetricDefinition, Unit } from '../model/metrics.js';
import type { Limit, MeasurementRule, Rule, SampleReading } from '../model/rule.js';
import { isRelative } from '../rules/measurement.js';

/** A minimum under this was meant in another unit. */
const PLAUSIBLE_MINIMUMS: Partial<Record<Unit, [least: number, example: string]>> = {
  bytes_per_second: [1e5, 'its unit, as in 390GB/s'],
  flops: [1e6, 'its unit, as in 600TFLOPS'],
  hertz: [1e5, 'its unit, as in 1400MHz'],
};

/** Suggests a tool that has default limits, where this name is close to one. */
function mistakeInTool(tool: string): string {
  const tools = new Set(
    [...checks.values()]
      .flatMap(({ rules }) => Object.values(rules))
      .flatMap((rule) => (rule.type === 'measurement' && rule.limits) || [])
      .flatMap(({ tool }) => tool ?? []),
  );
  return tools.has(tool) ? '' : suggest(tool, tools);
}

function mistakeInModel(model: string): string | undefined {
  if (gpuSpecs.some(({ id }) => id === model)) return undefined;
  const named = gpuSpecs.find((spec) => namesOf(spec).some((name) => name.toLowerCase() === model.toLowerCase()));
  if (named) return `write the model "${model}" as "${named.id}"`;
  // A model with no id goes by the name that its driver prints, which has a space in it.
  if (model.includes(' ')) return undefined;
  return `there is no model "${model}": give ${gpuSpecs.map(({ id }) => id).join(', ')}, or another GPU's whole name as its driver reports it`;
}

function mistakeInLimit(
  { models = [], tool, min, max, minShare = 0 }: Limit,
  { unit, peak }: MetricDefinition,
): string | undefined {
  const hint = tool === undefined ? '' : mistakeInTool(tool);
  if (hint) return `no value comes from a tool "${tool}"${hint}`;
  const [least = 0, example] = PLAUSIBLE_MINIMUMS[unit] ?? [];
  if (min !== undefined && min > 0 && min < least)
    return `a minimum of ${min} is taken as ${unit.replaceAll('_', ' ')}: write ${example}`;
  if (min !== undefined && max !== undefined && min > max)
    return 'no value can meet a minimum that is over the maximum';
  if (minShare >= 2 || (unit === 'ratio' && (min ?? 0) >= 2)) return 'a share is a part of one: write 0.9 or 90%';
  // A limit that names no model is held against the nodes of each wave.
  for (const gpu of gpuSpecs.filter(({ id }) => models.includes(id))) {
    const most = peak?.({ gpu }) ?? Number.POSITIVE_INFINITY;
    if (min !== undefined && min >= most)
      return `a minimum of ${formatValue(min, unit)} cannot be reached, since the theoretical peak is ${formatValue(most, unit)} on ${gpu.id}`;
  }
  return models.map(mistakeInModel).find(Boolean);
}

function mistakeInMetric(metric: string): string | undefined {
  return isMetricName(metric) ? undefined : `there is no metric "${metric}"${suggest(metric, Object.keys(metrics))}`;
}

function mistakeInReading(
  reading: SampleReading,
  { metric, limits }: Pick<MeasurementRule, 'metric' | 'limits'>,
): string | undefined {
  const { compare, absent, bits } = reading;
  const isComparedAsLevel = compare === 'siblings' || compare === 'fleet';
  if (limits.length === 0 && !isComparedAsLevel && !absent)
    return 'a rule on telemetry needs `limits`, `compare` or `absent`';
  for (const name of reading.metrics ?? [metric]) {
    if (!isMetricName(name)) return mistakeInMetric(name);
    const { unit, better, counter } = metrics[name];
    if (unit === 'bitmask' && !bits) return `${name} is a bitmask: give the \`bits\` to look for`;
    if (isComparedAsLevel && (counter || !better))
      return `${name} is no level with a good direction, so it cannot be compared`;
    if (!better && limits.some(isRelative))
      return `nothing says what to expect of ${name}: give \`min\` or \`max\` in place of a share`;
  }
  return undefined;
}

/** A rule that fits nothing, or that everything meets, would pass every node without a word. */
export function mistakeIn(rule: Rule): string | undefined {
  if (rule.type === 'event' && !eventKinds.has(rule.kind))
    return `there is no event kind "${rule.kind}"${suggest(rule.kind, eventKinds.keys())}`;
  if (rule.type !== 'measurement' && rule.type !== 'telemetry') return undefined;
  const { metric } = rule;
  if (!isMetricName(metric)) return mistakeInMetric(metric);
  const { better } = metrics[metric];
  if (rule.type === 'measurement' && rule.peers === 'level' && !better)
    return `${metric} has no good direction, so it cannot be compared with peers`;
  const reading = rule.type === 'telemetry' ? rule : rule.telemetry;
  const limits = reading?.limits ?? rule.limits;
  return (
    [...rule.limits, ...limits].map((limit) => mistakeInLimit(limit, metrics[metric])).find(Boolean) ??
    (reading && mistakeInReading(reading, { metric, limits }))
  );
}
