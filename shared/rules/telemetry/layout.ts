import { gpuSpecOfAny, metrics } from '../../catalogue.js';
import { groupBy } from '../../collections.js';
import type { GpuInfo } from '../../model/inventory.js';
import type { Labels } from '../../model/measurement.js';
import type { MetricDefinition, MetricName } from '../../model/metrics.js';
import type { Limit, MeasurementRule, Policy, Rule, SampleReading } from '../../model/rule.js';
import type { Series } from '../../model/sample.js';
import type { Subject } from '../../model/subject.js';
import type { NamedRule } from '../context.js';
import { rulesOf } from '../context.js';
import { limitFor } from '../measurement.js';

const MAX_LAYOUTS = 1000;
const COUNT_WINDOW_SECONDS = 3600;
const PEER_WINDOW_SECONDS = 180;

/** A rule of the policy as it reads telemetry: `rule` has the effect and the limits that hold there. */
export interface TelemetryRule extends NamedRule<MeasurementRule> {
  reading: SampleReading;
  /** A check measures the same thing, so a wave that holds the node judges it instead. */
  isInWaves: boolean;
}

/** `effects` are a site's own for telemetry, by `check/rule`. Rules that are ignored are left out. */
export function telemetryRulesOf(
  policy: Policy,
  effects: Partial<Record<string, Rule['effect']>> = {},
): TelemetryRule[] {
  const found: TelemetryRule[] = [];
  for (const { check, name, rule } of rulesOf(policy)) {
    if (rule.type !== 'measurement' && rule.type !== 'telemetry') continue;
    const reading = rule.type === 'telemetry' ? rule : rule.telemetry;
    if (!reading) continue;
    const effect =
      effects[`${check}/${name}`] ?? (rule.effect === 'ignore' ? 'ignore' : (reading.effect ?? rule.effect));
    if (effect === 'ignore') continue;
    const limits = reading.limits ?? rule.limits;
    const own: MeasurementRule = {
      subject: 'gpu',
      optional: true,
      error: false,
      ...rule,
      type: 'measurement',
      effect,
      limits,
      peers: 'level',
    };
    found.push({ check, name, rule: own, reading, isInWaves: rule.type === 'measurement' });
  }
  return found;
}

export function windowSecondsOf({ reading }: TelemetryRule, kind: Gauge['kind']): number {
  return reading.window ?? (kind === 'mean' ? PEER_WINDOW_SECONDS : COUNT_WINDOW_SECONDS);
}

/** One series under one rule. */
export interface Gauge {
  /** A `level` is held against a limit, a `mean` against peers, and a `count` is added up over a window. */
  kind: 'level' | 'mean' | 'count';
  rule: TelemetryRule;
  metric: MetricName;
  definition: MetricDefinition;
  labels?: Labels;
  /** Of its GPU, as the driver prints it. */
  modelName?: string;
  limit: Limit;
  column: number;
  /** Several rules may read one counter. The first of them reports its increases. */
  isFirstOfColumn: boolean;
  /** The load that a sample needs in order to count. */
  load: SampleReading['load'];
  /** The columns of the same subject that show its load, or -1. */
  utilization: number;
  power: number;
  powerLimit: number;
  /** Where its numbers begin in a node's state. */
  offset: number;
  /** Whether it has judged a sample of any node. */
  isApplied: boolean;
}

/** Which columns matter. Like nodes share one layout, so that a node costs only its numbers. */
export interface Layout {
  gauges: Gauge[];
  means: Map<TelemetryRule, Gauge[]>;
  /** For each rule on GPUs that give no readings, each GPU's columns. */
  heartbeats: { rule: TelemetryRule; gpus: number[][] }[];
  size: number;
}

export const NUMBERS_PER_GAUGE: Record<Gauge['kind'], number> = { level: 4, count: 4, mean: 7 };

type GpuOf = (subject: Subject) => Partial<GpuInfo> | undefined;

function modelOf(gpu: Partial<GpuInfo> | undefined): string | undefined {
  return gpu && (gpuSpecOfAny(gpu)?.id ?? gpu.name);
}

function layOut(series: readonly Series[], rules: readonly TelemetryRule[], gpuOf: GpuOf): Layout {
  const layout: Layout = { gauges: [], means: new Map(), heartbeats: [], size: 0 };
  const columns = [...series.entries()];
  const loads = columns.filter(([, { metric }]) => metrics[metric].load);
  for (const rule of rules) {
    const { metrics: names = [rule.rule.metric], counters, compare, absent, asLevel } = rule.reading;
    const read = columns.filter(
      ([, { metric, labels }]) => names.includes(metric) && (counters?.includes(labels?.counter ?? '') ?? true),
    );
    if (absent) {
      const bySubject = groupBy(read, ([, { subject }]) => subject.id);
      layout.heartbeats.push({ rule, gpus: [...bySubject.values()].map((own) => own.map(([column]) => column)) });
      continue;
    }
    for (const [column, { metric, subject, labels }] of read) {
      const beside = (load: MetricDefinition['load']): number =>
        loads.find(([, other]) => metrics[other.metric].load === load && other.subject.id === subject.id)?.[0] ?? -1;
      const gpu = gpuOf(subject);
      const limit = limitFor(rule.rule, { conditions: { model: modelOf(gpu) }, labels });
      const add = (kind: Gauge['kind']): void => {
        const load = { utilization: beside('utilization'), power: beside('power'), powerLimit: beside('power-limit') };
        const isFirstOfColumn = !layout.gauges.some((gauge) => gauge.column === column && gauge.kind === kind);
        layout.gauges.push({
          kind,
          rule,
          metric,
          labels,
          definition: metrics[metric],
          modelName: gpu?.name,
          limit: limit ?? {},
          column,
          isFirstOfColumn,
          load: rule.reading.load?.exceptModels?.includes(modelOf(gpu) ?? '') ? undefined : rule.reading.load,
          ...load,
          offset: layout.size,
          isApplied: false,
        });
        layout.size += NUMBERS_PER_GAUGE[kind];
      };
      if (limit) add((metrics[metric].counter && !asLevel) || metrics[metric].unit === 'bitmask' ? 'count' : 'level');
      if (compare === 'siblings' || compare === 'fleet') add('mean');
    }
  }
  const means = layout.gauges.filter(({ kind }) => kind === 'mean');
  return { ...layout, means: groupBy(means, ({ rule }) => rule) };
}

export class Layouts {
  private readonly known = new Map<string, Layout>();

  constructor(private readonly rules: readonly TelemetryRule[]) {}

  of(series: readonly Series[], gpuOf: GpuOf): Layout {
    const places = new Map<string, string>();
    for (const { subject } of series)
      if (!places.has(subject.id))
        places.set(subject.id, `${places.size} ${modelOf(gpuOf(subject))} ${gpuOf(subject)?.name}`);
    const shape = JSON.stringify(series.map(({ metric, subject, labels }) => [metric, places.get(subject.id), labels]));
    if (this.known.size >= MAX_LAYOUTS) this.known.clear();
    const layout = this.known.get(shape) ?? layOut(series, this.rules, gpuOf);
    this.known.set(shape, layout);
    return layout;
  }
}
