import type { GpuSpec } from './gpu-spec.js';
import type { GpuInfo } from './inventory.js';

export type Unit =
  | 'bytes_per_second'
  /** Bytes a second, shown in bits. Only `shownUnit` gives it. */
  | 'network_rate'
  | 'operations_per_second'
  | 'tokens_per_second'
  | 'flops'
  | 'bytes'
  | 'seconds'
  | 'hertz'
  | 'watts'
  | 'joules'
  | 'volts'
  | 'celsius'
  | 'rpm'
  | 'liters_per_second'
  | 'dbm'
  | 'decibels'
  | 'errors_per_bit'
  | 'ratio'
  | 'count'
  | 'flag'
  | 'bitmask';

export interface MetricDefinition {
  /** As it reads inside a sentence: "host-to-device bandwidth". */
  title: string;
  unit: Unit;
  /** A network's rate, which operators state in Gb/s. It is stored in bytes a second like any other. */
  inBits?: boolean;
  /** For a number that stands for a state: what each value means, from zero up. */
  states?: readonly string[];
  /** The good direction, where there is one. */
  better?: 'higher' | 'lower';
  /** The smallest difference from peers worth reporting, as a share of their median. 3% where absent. */
  smallestEffect?: number;
  /** The same in the metric's own unit, for scales such as Celsius, where a share means nothing. */
  smallestDifference?: number;
  /** A cumulative count, which only rises until its device restarts. */
  counter?: boolean;
  /** The step to which telemetry is rounded when stored. 1 where absent. */
  resolution?: number;
  /** It shows how hard its subject works, which a rule's load condition asks. */
  load?: 'utilization' | 'power' | 'power-limit';
  /** It falls when its subject is idle, so that a reading compares only under like load. */
  followsLoad?: boolean;
  /** It differs by design between the ports or pairs of one node, so each is held against its own slot. */
  differsBySlot?: boolean;
  /** With smaller messages than this, a run measures latency more than the links. */
  smallestLoadingBytes?: number;
  /** It measures the surroundings, such as the inlet air, and so can explain findings on the parts. */
  ambient?: boolean;
  /** What a healthy GPU reads, for limits on telemetry that are a share. Without it, the best reading so far counts. */
  expected?(gpu: Partial<GpuInfo>): number | undefined;
  /** The theoretical rate, which no measurement reaches. A site's minimum must be under it. */
  peak?(hardware: Hardware): number | undefined;
}

/** What is known of a node before a wave measures it. */
export interface Hardware {
  gpu?: GpuSpec;
  /** The highest present reading of a sampled metric. */
  highest?(metric: string): number | undefined;
}

export type MetricTable = Record<string, MetricDefinition>;

/** Each table of metrics adds itself here by declaration merging, which makes its names part of `MetricName`. */
// biome-ignore lint/suspicious/noEmptyInterface: only an interface can be merged into.
export interface MetricTables {}

export type MetricName = { [Table in keyof MetricTables]: keyof MetricTables[Table] }[keyof MetricTables];
