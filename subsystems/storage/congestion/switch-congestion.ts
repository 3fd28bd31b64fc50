import type { CheckContext, Lacks, NodeContext } from '../../../agent/checks/check-runner.js';
import { AirworthyError } from '../../../shared/errors.js';
import { sharedSubject } from '../../../shared/model/subject.js';
import { queryPrometheus } from '../../host/monitoring-client.js';

const METRICS = {
  queueQuery: 'congestion_queue_bytes',
  pauseQuery: 'congestion_pause_ratio',
  discardQuery: 'congestion_discards',
} as const;
/** How many switches are kept from each query. Every member's result repeats them. */
const WORST_SWITCHES = 16;

type Query = keyof typeof METRICS;

export type SwitchValue = { query: Query; name: string; value: number };

function prometheusOf({ settings }: NodeContext): string | undefined {
  return settings.storage.switches.prometheusUrl ?? settings.monitoring.prometheusUrl;
}

function isDeclaredAbsent({ settings: { storage, monitoring } }: NodeContext): boolean {
  return !storage.switches.present || (!monitoring.present && !storage.switches.prometheusUrl);
}

export function queriesOf(node: NodeContext): Query[] {
  const { switches } = node.settings.storage;
  const all = Object.keys(METRICS) as Query[];
  return isDeclaredAbsent(node) ? [] : all.filter((query) => switches[query]);
}

export function switchLacks(node: NodeContext): Lacks {
  if (isDeclaredAbsent(node) || (prometheusOf(node) && queriesOf(node).length > 0)) return [];
  const fix = 'Set prometheusUrl and the queries in storage.switches, or set storage.switches.present to false.';
  return [{ what: "no query for the switches' counters is configured", fix }];
}

/** Each switch's worst port over the last `windowSeconds`. Throws where a query fails or matches nothing. */
export async function querySwitches(node: NodeContext, windowSeconds: number): Promise<SwitchValue[]> {
  const { switches } = node.settings.storage;
  const values: SwitchValue[] = [];
  for (const query of queriesOf(node)) {
    const text = (switches[query] ?? '').replaceAll('$window', `${Math.ceil(windowSeconds)}s`);
    const { series, summary } = await queryPrometheus(node, prometheusOf(node) ?? '', text);
    if (!series) throw new AirworthyError('unavailable', `storage.switches.${query} gave ${summary}`);
    const worst = new Map<string, number>();
    for (const { labels, value } of series) {
      const name = labels[switches.label] ?? `without a label ${switches.label}`;
      if (Number.isFinite(value)) worst.set(name, Math.max(value, worst.get(name) ?? 0));
    }
    if (worst.size === 0) throw new AirworthyError('unavailable', `storage.switches.${query} matches no series`);
    const ranked = [...worst].sort(([, left], [, right]) => right - left).slice(0, WORST_SWITCHES);
    values.push(...ranked.map(([name, value]) => ({ query, name, value })));
  }
  return values;
}

export function reportSwitches({ report, settings }: CheckContext<unknown>, values: readonly SwitchValue[]): void {
  for (const { query, name, value } of values) {
    const expected = query === 'queueQuery' ? settings.storage.switches.queueLimit : undefined;
    report.measure({ metric: METRICS[query], subject: sharedSubject('switch', name), value, expected });
  }
}
