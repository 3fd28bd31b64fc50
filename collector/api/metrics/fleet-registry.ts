import { Counter, Gauge, Registry } from 'prom-client';
import { version } from '../../../shared/version.js';
import type { Collector } from '../../collector.js';
import type { FleetNode } from '../../fleet.js';

export type FleetSources = Pick<
  Collector,
  'role' | 'store' | 'fleet' | 'monitor' | 'ingest' | 'retention' | 'remoteWriters' | 'prometheus'
>;

/** The series whose number does not grow with the fleet, as they stand now. */
export function fleetRegistry(sources: FleetSources): Registry {
  const { store, fleet, monitor, ingest, retention, remoteWriters, prometheus } = sources;
  const registry = new Registry();
  const gauge = (name: string, help: string, ...labelNames: string[]): Gauge =>
    new Gauge({ name: `airworthy_${name}`, help, labelNames, registers: [registry] });
  const counter = (name: string, help: string, value: number): void =>
    new Counter({ name: `airworthy_${name}_total`, help, registers: [registry] }).inc(value);
  /** Every value has a series, also where nothing has it. */
  const tally = (made: Gauge, values: string[], items: [value: string, simulated: boolean][]): void => {
    for (const value of values) for (const simulated of ['false', 'true']) made.labels(value, simulated).set(0);
    for (const [value, simulated] of items) made.labels(value, String(simulated)).inc();
  };
  const stateOf = ({ id, inventory }: FleetNode): string =>
    inventory ? (fleet.isConnected(id) ? 'connected' : 'disconnected') : 'expected';
  const [stats, cpu, usage] = [ingest.stats(), process.cpuUsage(), retention.usage()];

  gauge('build_info', "The collector's version", 'version').set({ version }, 1);
  tally(
    gauge('nodes', 'Nodes, by whether their agent is connected', 'state', 'simulated'),
    ['connected', 'disconnected', 'expected'],
    fleet.list().map((node) => [stateOf(node), node.inventory?.simulated ?? false]),
  );
  tally(
    gauge('waves', 'Waves that have not ended', 'state', 'simulated'),
    ['queued', 'running'],
    store.waves.unfinished().map(({ state, simulated }) => [state, simulated]),
  );
  tally(
    gauge('findings', 'Findings that stand now', 'effect', 'simulated'),
    ['fail', 'incomplete', 'advise'],
    monitor.triage.outlines().map(({ effect, simulated }) => [effect, simulated]),
  );
  const { state: role, collectorEpoch } = sources.role.view();
  const roles = gauge(
    'collector_role',
    '1 for whether the collector acts, waits for its agents, or was replaced',
    'role',
  );
  for (const one of ['active', 'waiting', 'fenced']) roles.labels(one).set(Number(one === role));
  gauge('collector_epoch', 'The collector epoch, which each promotion raises').set(collectorEpoch);
  gauge('store_writable', 'Whether the store takes writes').set(Number(!stats.writeFailure));
  gauge('collector_resident_memory_bytes', "The collector's resident memory").set(process.memoryUsage.rss());
  counter('collector_cpu_seconds', "The collector's CPU time", (cpu.user + cpu.system) / 1e6);
  counter('ingested_samples', 'Samples stored', stats.samples);
  counter('ingested_blocks', 'Blocks of samples stored', stats.blocks);
  counter('ingested_records', 'Events, results and pieces of output stored', stats.records);
  counter('ingest_repeats', 'Items that came again and were dropped', stats.repeats);
  counter('ingest_refusals', 'Items that were refused as invalid', stats.refused);
  const bytes = gauge('store_bytes', 'Disk space that samples take', 'kind');
  bytes.set({ kind: 'raw' }, usage.rawBytes);
  bytes.set({ kind: 'rollup' }, usage.rollupBytes);
  const lost = gauge('lost_items', 'Blocks and records that could not be kept, over all time', 'lane', 'reason');
  for (const { count, ...labels } of store.gaps.totals()) lost.set(labels, count);
  const up = gauge('remote_write_up', 'Whether the last remote write succeeded', 'target');
  const caughtUp = gauge('remote_write_caught_up', 'Whether every stored sample has been sent', 'target');
  for (const { target, failure, isCaughtUp } of remoteWriters.map((writer) => writer.status())) {
    up.set({ target }, Number(!failure));
    caughtUp.set({ target }, Number(isCaughtUp));
  }
  if (prometheus)
    gauge('prometheus_up', 'Whether the last poll of Prometheus had readings').set(Number(prometheus.isUp));
  return registry;
}
