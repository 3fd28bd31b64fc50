import type { Contact, FleetMetrics, FleetValues, LiveValues } from '../../../shared/api/dashboard-views.js';
import { metrics } from '../../../shared/catalogue.js';
import { unique } from '../../../shared/collections.js';
import type { MetricName } from '../../../shared/model/metrics.js';
import type { CheckResult } from '../../../shared/model/result.js';
import type { Sliced } from '../../../shared/sliced.js';
import { MINUTE_MS } from '../../../shared/units.js';
import type { WaveRecord } from '../../../shared/waves/wave-record.js';
import type { Collector } from '../../collector.js';
import { valuesOfMetric } from '../../store/samples/latest-samples.js';
import type { Store } from '../../store/store.js';

/** How late a block of samples may be. */
const GRACE_MS = MINUTE_MS;

export type LiveSources = Pick<Collector, 'store' | 'fleet' | 'monitor' | 'clock'>;

export function contactOf({ fleet, monitor, clock }: Omit<LiveSources, 'store'>, nodeId: string): Contact {
  if (!fleet.isConnected(nodeId)) return 'offline';
  return clock.nowMs() > (monitor.nextBlockAtMs(nodeId) ?? Number.POSITIVE_INFINITY) + GRACE_MS ? 'stale' : 'live';
}

export function liveValues(sources: LiveSources, nodeId: string): LiveValues {
  const latest = sources.store.samples.latest(nodeId);
  const values = latest?.dictionary.series.map((series, place) => ({
    ...series,
    value: latest.values[place] ?? Number.NaN,
  }));
  return {
    contact: contactOf(sources, nodeId),
    health: sources.monitor.healthOf(nodeId),
    receivedAtMs: latest?.receivedAtMs,
    values: values?.filter(({ value }) => !Number.isNaN(value)) ?? [],
  };
}

/** One metric's present values on a node. A node that is stale or offline has none. */
export function presentValues(sources: LiveSources, nodeId: string, metric: string): number[] {
  const latest = sources.store.samples.latest(nodeId);
  return latest && contactOf(sources, nodeId) === 'live' ? valuesOfMetric(latest, metric) : [];
}

const WAVES_READ = 20;
/** Nodes are alike, so a few tell which metrics there are. */
const NODES_SAMPLED = 4;

/** Newest first. */
function recentWaves(store: Store): WaveRecord[] {
  return store.waves.list(WAVES_READ, { rechecks: false });
}

function sampledIds(store: Store): string[] {
  const nodes = store.nodes.list();
  const stride = Math.ceil(nodes.length / NODES_SAMPLED);
  return nodes.filter((_, place) => place % stride === 0).map(({ id }) => id);
}

function sampledResults(store: Store): CheckResult[] {
  const ids = sampledIds(store);
  return recentWaves(store).flatMap(({ id: waveId }) =>
    ids.flatMap((nodeId) => store.results.find({ waveId, nodeId })),
  );
}

export function fleetMetrics(store: Store): FleetMetrics {
  const series = sampledIds(store).flatMap((id) => store.samples.latest(id)?.dictionary.series ?? []);
  const measurements = sampledResults(store).flatMap((result) => result.measurements);
  return {
    live: unique(series.map(({ metric }) => metric)),
    measured: unique(measurements.map(({ metric }) => metric)),
  };
}

/** From each node's newest result that has the metric. Of several checks that measure it, only the first counts. */
function* measuredValues(store: Store, metric: MetricName): Sliced<Map<string, number[]>> {
  const valuesOf = ({ measurements }: CheckResult): number[] =>
    measurements.filter((one) => one.metric === metric).map(({ value }) => value);
  const check = sampledResults(store).find((result) => valuesOf(result).length > 0)?.check;
  const found = new Map<string, number[]>();
  for (const { id: waveId } of check ? recentWaves(store) : []) {
    for (const { id: nodeId } of store.nodes.list()) {
      if (found.has(nodeId)) continue;
      const own = store.results.find({ waveId, nodeId, check, newestFirst: true }).map(valuesOf);
      const newest = own.find((values) => values.length > 0);
      if (newest) found.set(nodeId, newest);
      yield;
    }
  }
  return found;
}

export function* fleetValues(
  sources: LiveSources,
  metric: MetricName,
  source: keyof FleetMetrics,
): Sliced<FleetValues> {
  const measured = source === 'measured' ? yield* measuredValues(sources.store, metric) : undefined;
  const worst = metrics[metric].better === 'higher' ? Math.min : Math.max;
  const values: FleetValues['values'] = [];
  for (const { id, name } of sources.store.nodes.list()) {
    const own = measured ? (measured.get(id) ?? []) : presentValues(sources, id, metric);
    if (own.length > 0) values.push({ node: name, value: worst(...own) });
    yield;
  }
  return { values };
}
