import { median, quantile } from '../../shared/analysis/statistics.js';
import type { Conditions, Labels } from '../../shared/model/measurement.js';

/** The key in the wave's memory under which nvlink.matrix leaves its rates for nvlink.switch. */
export const MATRIX_KEY = 'nvlink-matrix';

export interface PairRate {
  /** UUIDs. */
  from: string;
  to: string;
  bytesPerSecond: number;
}

export interface StoredMatrix {
  pairs: PairRate[];
  conditions: Conditions;
  labels?: Labels;
}

export interface MatrixPattern {
  /** The lower of a GPU's row and column, as a share of the best pairs. Empty if half or more of the GPUs are slow. */
  shares: Map<string, number>;
  slowGpus: string[];
  unexplainedSlowPairs: number;
}

const SLOW_SHARE = 0.97;

/** A bad GPU or link slows one row and column. Every pair crosses every switch, so a bad switch slows many. */
export function matrixPattern(pairs: PairRate[], slowPairShare = SLOW_SHARE): MatrixPattern {
  const ratesOf = (some: PairRate[]): number[] => some.map(({ bytesPerSecond }) => bytesPerSecond);
  const best = quantile(ratesOf(pairs), 0.9);
  const shares = new Map<string, number>();
  for (const uuid of new Set(pairs.map(({ from }) => from))) {
    const lines = [pairs.filter(({ from }) => from === uuid), pairs.filter(({ to }) => to === uuid)];
    const medians = lines.filter((line) => line.length > 0).map((line) => median(ratesOf(line)));
    shares.set(uuid, Math.min(1, Math.min(...medians) / best));
  }
  const slow = [...shares].filter(([, share]) => share < SLOW_SHARE).map(([uuid]) => uuid);
  const slowGpus = slow.length * 2 < shares.size ? slow : [];
  const unexplained = pairs.filter(
    ({ from, to, bytesPerSecond }) =>
      bytesPerSecond < slowPairShare * best && !slowGpus.includes(from) && !slowGpus.includes(to),
  );
  return {
    shares: slowGpus.length === slow.length ? shares : new Map(),
    slowGpus,
    unexplainedSlowPairs: unexplained.length,
  };
}
