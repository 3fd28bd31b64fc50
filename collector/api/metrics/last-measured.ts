import { metrics } from '../../../shared/catalogue.js';
import type { Measurement } from '../../../shared/model/measurement.js';
import type { MetricName } from '../../../shared/model/metrics.js';
import type { CheckResult } from '../../../shared/model/result.js';
import { nodeSubject } from '../../../shared/model/subject.js';
import type { Collector } from '../../collector.js';
import { nodeLabels, seriesLabels } from '../../series-labels.js';
import type { StoredNode } from '../../store/node-store.js';
import { type Exposition, labelText, withLabels } from './exposition.js';

/** After a restart, a node's values come from this many of its newest results: more than the longest plan leaves. */
const RESULTS_READ = 100;
const EXPORTED: ReadonlySet<MetricName> = new Set([
  'hbm_bandwidth_bytes_per_second',
  'pcie_host_to_device_bytes_per_second',
  'nvlink_write_bytes_per_second',
  'nccl_bus_bytes_per_second',
  'rdma_bandwidth_bytes_per_second',
  'storage_bandwidth_bytes_per_second',
  'gpu_burn_flops',
  'training_mfu_ratio',
]);

type Value = Pick<Measurement, 'metric' | 'subject' | 'labels' | 'value'>;

interface Measured {
  waveId: string;
  atMs: number;
  values: Map<string, Value>;
}

/** Only a node's slowest pair is exported, in place of 56 series for each node. */
function valuesOf({ nodeId, measurements }: CheckResult): Map<string, Value> {
  const values = new Map<string, Value>();
  for (const { metric, subject: measured, labels, value } of measurements) {
    if (!EXPORTED.has(metric)) continue;
    const subject = measured.kind.endsWith('-pair') ? nodeSubject(nodeId) : measured;
    const key = [metric, subject.id, labelText(labels ?? {})].join();
    values.set(key, { metric, subject, labels, value: Math.min(value, values.get(key)?.value ?? value) });
  }
  return values;
}

/** The headline rates that checks last measured on each node, whatever the verdict. */
export class LastMeasured {
  private readonly nodes = new Map<string, Map<string, Measured>>();

  constructor(private readonly parts: Pick<Collector, 'store' | 'events'>) {
    parts.events.on('result', (result) => this.note(result));
  }

  addTo(exposition: Exposition, node: StoredNode): void {
    if (!this.nodes.has(node.id)) {
      this.nodes.set(node.id, new Map());
      const results = this.parts.store.results.find({ nodeId: node.id, newestFirst: true, limit: RESULTS_READ });
      for (const result of results.reverse()) this.note(result);
    }
    const present = new Set(node.inventory.gpus.map(({ uuid }) => uuid));
    for (const [check, { atMs, values }] of this.nodes.get(node.id) ?? []) {
      for (const { metric, subject, labels, value } of values.values()) {
        if (subject.kind === 'gpu' && !present.has(subject.id)) continue;
        const text = withLabels(labelText(seriesLabels(node, { subject, labels })), { check });
        exposition.add(`airworthy_measured_${metric}`, `Last measured: ${metrics[metric].title}`, text, value);
      }
      const text = withLabels(labelText(nodeLabels(node.name, node.inventory)), { check });
      exposition.add('airworthy_measured_timestamp_seconds', 'When the check last measured', text, atMs / 1000);
    }
  }

  private note(result: CheckResult): void {
    const { nodeId, check, waveId, endedAtMs, status } = result;
    const byCheck = this.nodes.get(nodeId);
    if (!byCheck || status !== 'completed') return;
    const values = valuesOf(result);
    if (values.size === 0) return;
    // A later round of one wave may measure only some of the node's ports again.
    const earlier = byCheck.get(check);
    const kept = earlier?.waveId === waveId ? earlier.values : [];
    byCheck.set(check, { waveId, atMs: endedAtMs, values: new Map([...kept, ...values]) });
  }
}
