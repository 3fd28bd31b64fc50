import type { Limit } from '../../../shared/model/rule.js';
import { type GpuModelId, pcieModelIds } from '../models.js';

/** What a healthy GPU reaches, and what that is derived from where this tool has no published run on the model. */
type HealthyRates = Partial<Record<GpuModelId, [rate: number, derived?: string]>>;

/** The default power limits, at which the healthy rates hold. */
const WATTS: Record<GpuModelId, number> = {
  'h100-sxm': 700,
  'h100-pcie': 350,
  'h100-nvl': 400,
  'h200-sxm': 700,
  'h200-nvl': 600,
  'a100-40gb': 400,
  'a100-80gb': 400,
  'gh200-96gb': 900,
  'gh200-144gb': 900,
  b200: 1000,
  b300: 1100,
  gb200: 1200,
  gb300: 1400,
};

/** A floor for each model: `share` of a published rate, and `derivedShare` of a derived one. */
function floorsAt(rates: HealthyRates, share: number, derivedShare = share): Limit[] {
  return Object.entries(rates).map(([model, [rate, derived]]) => ({
    models: [model],
    min: Number((rate * (derived ? derivedShare : share)).toPrecision(4)),
    ...(derived && { derived }),
  }));
}

/** Floors at `share` of rates that are all derived from one source. */
export function derivedFloors(derived: string, share: number, rates: Partial<Record<GpuModelId, number>>): Limit[] {
  return Object.entries(rates).flatMap(([model, rate]) => floorsAt({ [model]: [rate, derived] }, share));
}

/** A burn runs at the power limit, so its floors fall with that limit. */
function followingPower(floors: Limit[]): Limit[] {
  return floors.map((floor) => ({ ...floor, atWatts: WATTS[floor.models?.[0] as GpuModelId] }));
}

/** For models whose healthy burn rate is not known: a small share of the data sheet's dense peak. */
export function looseBurnFloors(minShare: number, models: GpuModelId[]): Limit[] {
  return followingPower(models.map((model) => ({ models: [model], minShare, derived: 'the data sheet', loose: true })));
}

/** Takes the best sustained rate of healthy GPUs, so that one which is 20% slower than any of them fails. */
export function burnFloors(rates: HealthyRates): Limit[] {
  return followingPower(floorsAt(rates, 0.85, 0.81));
}

/**
 * A GPU that is 15% slower than these rates fails. All providers copy with the driver's own memcpy, and agree within
 * 2% on an H100. Rates count reads and writes.
 */
export function hbmFloors(rates: HealthyRates): Limit[] {
  return [
    ...floorsAt({ ...rates, b200: [7040e9, "STREAM's copy"] }, 0.9, 0.86),
    ...derivedFloors('the GB300, which has the same memory clock', 0.86, { b300: 6625e9 }),
    // An H100 and an H200 both copy at 90% of the data sheet's rate.
    ...derivedFloors('the H100 and H200', 0.8, { 'gh200-96gb': 3600e9, 'gh200-144gb': 4410e9 }),
    ...derivedFloors("other tools' copies", 0.8, {
      'h100-pcie': 1639e9,
      'h100-nvl': 2725e9,
      'h200-nvl': 2950e9,
      'a100-40gb': 1317e9,
      'a100-80gb': 1610e9,
    }),
    // The share is of the rate that the device's own memory clock and bus allow.
    { minShare: 0.4, derived: 'a healthy H20, which reaches 46%', loose: true },
  ];
}

/** Our PyTorch programs and those that need only the driver make the same copies. */
export const ownCopyFloors = {
  hbm: hbmFloors({
    'h100-sxm': [3000e9],
    'h200-sxm': [4300e9],
    gb200: [6548e9, "nvbandwidth's copy"],
    gb300: [6625e9, "nvbandwidth's copy"],
  }),
  'host-to-device': [
    ...derivedFloors("nvbandwidth's copy", 0.8, { gb200: 201e9, gb300: 211e9 }),
    ...derivedFloors("nvbandwidth's copy on the GB200", 0.8, { 'gh200-96gb': 201e9, 'gh200-144gb': 201e9 }),
    // This holds in older slots too. It is 41 GB/s on Gen5 x16.
    { models: pcieModelIds, minShare: 0.65, derived: "the link's rate" },
  ],
  pair: derivedFloors("nvbandwidth's copy", 0.85, {
    'h100-sxm': 397e9,
    'h200-sxm': 396e9,
    'a100-40gb': 280e9,
    'a100-80gb': 280e9,
    b200: 775e9,
    b300: 775e9,
    gb200: 765e9,
    gb300: 776e9,
  }),
} satisfies Record<string, Limit[]>;

/** For an all-reduce that may not use NVLink SHARP. */
export const ringFloors = derivedFloors("nccl-tests' ring", 0.85, {
  'h100-sxm': 367e9,
  'h200-sxm': 367e9,
  'a100-40gb': 236e9,
  'a100-80gb': 232e9,
  b200: 682e9,
  b300: 682e9,
  gb200: 680e9,
  gb300: 685e9,
});
