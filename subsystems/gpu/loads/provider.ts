import type { CheckContext, Lacks, NodeContext } from '../../../agent/checks/check-runner.js';
import type { GpuInfo } from '../../../shared/model/inventory.js';
import type { Conditions, Labels } from '../../../shared/model/measurement.js';
import type { Limit } from '../../../shared/model/rule.js';
import type { Subject } from '../../../shared/model/subject.js';

type Load<Options, Outcome> = (context: CheckContext<unknown>, options: Options) => Promise<Outcome>;

/** What each GPU, or each ordered pair, reported. */
type ByDevice<Result> = { conditions: Conditions; devices: (Result & { subject: Subject })[] };

/** `wrongNote` names the SMs that erred, where they are known. */
type WrongResults = { wrongResults: number; wrongNote?: string };

/** `flops` has a value for each report. A worker that ran out of memory or was ended has not `died`. */
export interface BurnOutcome extends ByDevice<WrongResults & { flops: number[]; died: boolean; note?: string }> {
  complete: boolean;
}

export type CopyKind = 'hbm' | 'host-to-device' | 'pair';

export const COLLECTIVES = ['all-reduce', 'all-to-all'] as const;
export type Collective = (typeof COLLECTIVES)[number];

export interface CollectiveRun {
  operation: Collective;
  conditions: Conditions;
  /** One for each repeat, by the slowest rank. */
  busBytesPerSecond: number[];
  wrongValues?: number;
  labels?: Labels;
  /** Why the collective broke off after it had begun. This fails the node. */
  failure?: string;
  /** Why the run gave no result. This makes the check incomplete. */
  problem?: string;
}

/** One seeded computation on one GPU. */
export interface BatteryCase {
  operator: string;
  format: string;
  /** The inputs are of about this power of two. */
  scale: number;
  /** The hash of the result, for each repeat. */
  digests: string[];
  /** Where every SM does the same work: for each repeat, the SMs whose result was not that of most. */
  dissentingSms?: number[][];
}

export interface BatteryOutcome extends ByDevice<{ cases: BatteryCase[]; finished: boolean }> {
  /** The software that the results depend on, such as the versions of the driver and of the computations. */
  stack: string;
}

/** A load that cannot finish makes the step incomplete with the reason, and returns what it has. */
export interface Loads {
  burn: Load<{ gpus: GpuInfo[]; seconds: number }, BurnOutcome>;
  /** HBM counts reads and writes. All GPUs should copy for `seconds`, so that their links can be read under load. */
  copy: Load<
    { gpus: GpuInfo[]; kind: CopyKind; repeats: number; seconds?: number },
    ByDevice<{ bytesPerSecond: number[] }>
  >;
  /** `swept` is absent where the sweep broke off. */
  sweep: Load<
    { seconds: number; holdSeconds: number; deadlineMs: number },
    ByDevice<{ mismatches: number; note?: string; swept?: { bytes: number; total: number; passes: number } }>
  >;
  /** `startMs` is by the node's clock. `inStep` has the share of punctual pulses for each period that ended. */
  pulse: Load<
    { startMs: number; periods: number[]; cycles: number[]; deadlineMs: number },
    ByDevice<WrongResults & { finished: boolean; inStep: number[] }>
  >;
  /** The same seeded computations on each GPU. */
  battery: Load<{ gpus: GpuInfo[]; seed: number; repeats: number }, BatteryOutcome>;
  /** Each collective over the node's GPUs. `sweep` also asks for the rates by message size. */
  reduce: Load<{ repeats: number; sweep: boolean }, CollectiveRun[]>;
  /** Every GPU of the node sends to every other at once, without NCCL. */
  exchange: Load<
    { repeats: number },
    Pick<Required<CollectiveRun>, 'conditions' | 'busBytesPerSecond' | 'wrongValues'> | undefined
  >;
  /** Each collective over the step's members, who all make this call. `gpus` and `bytes` fit every member. */
  reduceGroup: Load<
    { repeats: number; gpus: number; bytes: number; envOf(operation: Collective): Record<string, string> },
    CollectiveRun[]
  >;
}

export type Capability = keyof Loads;

/** A rate that has floors. */
export type Rate = 'burn' | CopyKind | Collective | 'exchange';

/** The exports of a provider's `runner.ts`. */
export interface ProviderRunner extends Partial<Loads> {
  lacks(node: NodeContext, capability: Capability, rate?: Rate): Promise<Lacks>;
  /** For `doctor`, where looking for its tools by name would give the wrong answer. */
  isAbsent?(machine: Pick<NodeContext, 'host' | 'settings' | 'clock'>): Promise<boolean>;
  /** Warms up before a load that must begin on time. Returns the seconds that a trial start took. */
  prepare?(context: CheckContext<unknown>): Promise<number>;
}

/**
 * Something that can load GPUs. The collector loads this too, so the code that runs loads is imported only by `runner`.
 */
export interface LoadProvider {
  /** As in a measurement's `conditions.tool` and a plan's `provider`. */
  name: string;
  title: string;
  /** The programs that `doctor` looks for, and where it says to get them. */
  tools: string[];
  source: string;
  capabilities: Capability[];
  /** These floors apply only to values that this provider measured. The first that matches is used. */
  floors: Partial<Record<Rate, Limit[]>>;
  /** On these models any other provider with a floor is preferred. */
  doubtfulOn?: string[];
  runner(): Promise<ProviderRunner>;
}
