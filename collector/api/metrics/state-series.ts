import type { NodeHealth } from '../../../shared/api/monitor-views.js';
import { healths } from '../../../shared/api/states.js';
import type { EntryProgress, NodeView } from '../../../shared/api/views.js';
import { groupBy, sum } from '../../../shared/collections.js';
import type { Labels } from '../../../shared/model/measurement.js';
import type { Collector } from '../../collector.js';
import { nodeLabels } from '../../series-labels.js';
import { entryProgress, liveOf, secondsLeft } from '../../waves/wave-progress.js';
import { type Exposition, labelText, withLabels } from './exposition.js';

/** What the collector holds of a node as a whole, also of one that is silent or only expected. */
export function addNodeSeries(exposition: Exposition, node: NodeView, standing: NodeHealth, risk?: number): void {
  const own = labelText(nodeLabels(node.name, node));
  const add = (name: string, help: string, value: number, more?: Partial<Labels>): void =>
    exposition.add(name, help, withLabels(own, more), value);
  const { rack, gpuModel, driver, latest, lastSeenMs } = node;
  add('airworthy_node_info', "The node's place and GPUs", 1, { rack, gpu_model: gpuModel, driver });
  add('airworthy_node_connected', "Whether the node's agent is connected", Number(node.connected));
  if (node.noAgent) add('airworthy_node_no_agent', '1 for a node that is read from Prometheus', 1);
  add('airworthy_node_gpus', 'GPUs that the driver lists', node.gpuCount);
  add('airworthy_node_in_wave', 'Whether a wave holds the node', Number(node.running !== undefined));
  for (const health of healths)
    add('airworthy_node_health', "1 for the node's health", Number(standing.health === health), { health });
  add('airworthy_node_findings', 'Findings that are not resolved', standing.findingIds.length);
  add(
    'airworthy_node_in_maintenance',
    'Whether the node is released for repair',
    Number(standing.maintenance !== undefined),
  );
  add(
    'airworthy_node_recheck_overdue',
    'Whether its recheck has found no idle time for too long',
    Number(standing.overdue),
  );
  add(
    'airworthy_node_on_probation',
    'Whether it has lately returned from repair',
    Number(standing.probationUntilMs !== undefined),
  );
  if (risk !== undefined)
    add(
      'airworthy_node_fault_probability',
      'The probability of a hardware fault within 7 days',
      Number(risk.toPrecision(3)),
    );
  if (lastSeenMs !== undefined)
    add('airworthy_node_last_seen_timestamp_seconds', 'When the agent last sent anything', lastSeenMs / 1000);
  if (!latest) return;
  for (const verdict of ['pass', 'fail', 'incomplete']) {
    const labels = { plan: latest.plan, verdict };
    add(
      'airworthy_node_verdict',
      "1 for the verdict of the node's latest burn-in",
      Number(latest.verdict === verdict),
      labels,
    );
  }
  add('airworthy_node_verdict_timestamp_seconds', 'When the node was last judged', latest.judgedAtMs / 1000);
}

export type WaveSources = Pick<Collector, 'store' | 'queue' | 'clock'>;

interface Running {
  labels: string;
  entries: EntryProgress[];
  leftSeconds: number;
  spentSeconds: number;
}

/** Progress alone: judging a large wave would take seconds of each scrape. */
function runningWaves({ store, queue, clock }: WaveSources): Running[] {
  const nowMs = clock.nowMs();
  return store.waves.unfinished().flatMap(({ id, plan, simulated, startedAtMs = nowMs }) => {
    const { run, definition } = queue.active(id) ?? {};
    if (!run || !definition) return [];
    const live = liveOf(run);
    const entries = entryProgress({
      state: run.state,
      options: definition.options,
      findingsByNode: new Map(),
      live,
    });
    return {
      labels: labelText({ plan, simulated: simulated ? 'true' : undefined }),
      entries,
      leftSeconds: secondsLeft(entries, startedAtMs, nowMs, live),
      spentSeconds: (nowMs - startedAtMs) / 1000,
    };
  });
}

/** Waves of one plan are taken together, since a wave's id as a label would make new series without end. */
export function addWaveSeries(exposition: Exposition, sources: WaveSources): void {
  for (const [labels, waves] of groupBy(runningWaves(sources), (wave) => wave.labels)) {
    const { leftSeconds, spentSeconds } = waves.reduce((last, wave) =>
      wave.leftSeconds > last.leftSeconds ? wave : last,
    );
    const share = spentSeconds / (spentSeconds + leftSeconds) || 0;
    exposition.add('airworthy_wave_remaining_seconds', "Expected time until the plan's waves end", labels, leftSeconds);
    exposition.add('airworthy_wave_progress_ratio', 'The share of the expected time that has passed', labels, share);
    const all = waves.flatMap(({ entries }) => entries);
    for (const [entry, own] of groupBy(all, ({ id }) => id)) {
      for (const state of ['done', 'running', 'pending'] as const) {
        const text = withLabels(labels, { entry, state });
        const count = sum(own.map((progress) => progress[state]));
        exposition.add('airworthy_wave_nodes', 'Nodes of running waves, by plan entry and state', text, count);
      }
    }
  }
}
