import { hash } from 'node:crypto';
import { z } from 'zod';
import type { NodeView } from '../../../shared/api/views.js';
import type { Dictionary } from '../../../shared/codec/dictionary.js';
import { memoized } from '../../../shared/collections.js';
import type { Labels } from '../../../shared/model/measurement.js';
import type { MetricName } from '../../../shared/model/metrics.js';
import type { Subject } from '../../../shared/model/subject.js';
import type { Sliced } from '../../../shared/sliced.js';
import { MINUTE_MS } from '../../../shared/units.js';
import type { Collector } from '../../collector.js';
import { inTurns, paced } from '../../in-turns.js';
import { nodeLabels, seriesLabels } from '../../series-labels.js';
import type { StoredNode } from '../../store/node-store.js';
import type { LatestValues } from '../../store/samples/latest-samples.js';
import { nodeView } from '../views/nodes.js';
import { addDcgmSeries, hostLabels } from './dcgm-series.js';
import { EventTally } from './event-tally.js';
import { Exposition, labelText } from './exposition.js';
import { type FleetSources, fleetRegistry } from './fleet-registry.js';
import { LastMeasured } from './last-measured.js';
import { addNodeSeries, addWaveSeries, type WaveSources } from './state-series.js';

const MIN_FRESH_MS = MINUTE_MS;
const KEY_METRICS: ReadonlySet<MetricName> = new Set([
  'gpu_temperature_celsius',
  'gpu_power_watts',
  'gpu_sm_clock_hertz',
  'gpu_utilization_ratio',
  'gpu_memory_used_bytes',
  'gpu_ecc_corrected_total',
  'gpu_ecc_uncorrected_total',
]);

export const metricsQuerySchema = z
  .strictObject({
    names: z.enum(['airworthy', 'dcgm']).default('airworthy'),
    hostLabel: z.enum(hostLabels).default('both'),
    detail: z.enum(['fleet', 'node', 'gpu', 'full']).default('full'),
    shard: z.coerce.number().int().min(0).max(1023).default(0),
    shards: z.coerce.number().int().min(1).max(1024).default(1),
  })
  .refine(({ shard, shards }) => shard < shards, '`shard` counts from 0, and must be less than `shards`')
  .refine(({ names, detail }) => names !== 'dcgm' || detail === 'full', '`names=dcgm` has no levels of detail');

type MetricsQuery = z.output<typeof metricsQuerySchema>;

/** /metrics. Series are made afresh for each scrape, so a part that is gone or silent has none. */
export class MetricsPage {
  private readonly events: EventTally;
  private readonly measured: LastMeasured;
  private readonly labels = new WeakMap<Dictionary, { ofNode: string; ofColumns: Buffer[] }>();

  constructor(private readonly sources: FleetSources & WaveSources & Pick<Collector, 'events'>) {
    this.events = new EventTally(sources.store.events);
    this.measured = new LastMeasured(sources);
  }

  /** A piece is good only until the next is asked for. */
  async *render(query: MetricsQuery): AsyncGenerator<string | Buffer> {
    const { names, detail, shard } = query;
    const exposition = new Exposition();
    if (shard === 0 && names === 'airworthy') {
      yield await fleetRegistry(this.sources).metrics();
      addWaveSeries(exposition, this.sources);
    }
    if (detail !== 'fleet') {
      const risks = names === 'airworthy' ? await this.sources.monitor.risk.promptProbabilities() : undefined;
      await inTurns(this.sources.clock, this.addNodes(exposition, query, risks));
    }
    yield* paced(exposition.chunks());
  }

  private *addNodes(exposition: Exposition, query: MetricsQuery, risks?: ReadonlyMap<string, number>): Sliced<void> {
    const { names, shard, shards } = query;
    yield* this.events.catchUp();
    for (const node of this.sources.fleet.list()) {
      if (shards > 1 && hash('sha256', node.id, 'buffer').readUInt32BE() % shards !== shard) continue;
      const view = nodeView(this.sources, node);
      yield names === 'dcgm'
        ? this.addAsDcgm(exposition, view, query)
        : this.addNode(exposition, view, query, risks?.get(node.id));
    }
  }

  private addNode(exposition: Exposition, view: NodeView, { detail }: MetricsQuery, risk?: number): void {
    addNodeSeries(exposition, view, this.sources.monitor.healthOf(view.id), risk);
    const node = this.sources.store.nodes.get(view.id);
    if (!node) return;
    this.events.addTo(exposition, node);
    if (detail === 'node') return;
    if (detail === 'full') this.measured.addTo(exposition, node);
    const latest = this.readingsOf(view);
    if (!latest) return;
    const { dictionary, values } = latest;
    const labels = this.labelsOf(node, dictionary);
    for (let column = 0; column < values.length; column++) {
      const metric = dictionary.metricOf(column);
      const value = values[column] as number;
      if (Number.isNaN(value) || (detail === 'gpu' && !KEY_METRICS.has(metric))) continue;
      exposition.addReading(metric, labels[column] as Buffer, value);
    }
  }

  /** For each column. The series of one part share one buffer. */
  private labelsOf(node: StoredNode, dictionary: Dictionary): Buffer[] {
    const ofNode = labelText(nodeLabels(node.name, node.inventory));
    const known = this.labels.get(dictionary);
    if (known?.ofNode === ofNode) return known.ofColumns;
    const bytesOf = (subject: Subject, labels?: Labels): Buffer =>
      Buffer.from(labelText(seriesLabels(node, { subject, labels })));
    const ofSubject = memoized(bytesOf);
    const ofColumns = dictionary.series.map(({ subject, labels }) =>
      labels ? bytesOf(subject, labels) : ofSubject(subject),
    );
    this.labels.set(dictionary, { ofNode, ofColumns });
    return ofColumns;
  }

  private addAsDcgm(exposition: Exposition, view: NodeView, { hostLabel }: MetricsQuery): void {
    const node = this.sources.store.nodes.get(view.id);
    const lastXid = (uuid: string): number | undefined => this.events.lastXid(view.id, uuid);
    // Prometheus has the exporter's own series of a node that has no agent, and would be read its copies back.
    const readings = view.noAgent ? undefined : this.readingsOf(view);
    if (node && readings) addDcgmSeries(exposition, { node, hostLabel, lastXid, readings });
  }

  private readingsOf({ id, connected }: NodeView): LatestValues | undefined {
    const { store, clock } = this.sources;
    const latest = connected ? store.samples.latest(id) : undefined;
    const isFresh = latest && clock.nowMs() - latest.receivedAtMs <= Math.max(MIN_FRESH_MS, 60 * latest.periodMs);
    return isFresh ? latest : undefined;
  }
}
