// The collector's history as the model of risk takes it. A fault is a quarantine that hardware caused, however many
// findings it had, and its repair is the release.

import { groupBy, unique } from '../../shared/collections.js';
import type { Policy } from '../../shared/model/rule.js';
import type { Subject } from '../../shared/model/subject.js';
import type { Fault, History, Part, Stay } from '../../shared/risk/timeline.js';
import type { Sliced } from '../../shared/sliced.js';
import { MINUTE_MS } from '../../shared/units.js';
import { isOfNodeHardware } from '../../subsystems/hardware-faults.js';
import type { Fleet } from '../fleet.js';
import type { StoredEntry } from '../store/history-store.js';
import type { StoredNode } from '../store/node-store.js';
import type { Store } from '../store/store.js';
import { CAME_WITH_A_FAULT } from './gpu-seats.js';
import { QUARANTINED } from './node-records.js';

const NEVER = Number.POSITIVE_INFINITY;
/** A wave's findings are noted just before the quarantine that they cause, and an event's just after. */
const TOGETHER_MS = MINUTE_MS;
const ENTRIES_PER_SLICE = 500;
/** Each column costs a pass over the fleet, and a node may have any number of labels. */
const MAX_LABELS = 12;

export interface HistorySources {
  store: Pick<Store, 'nodes' | 'history' | 'findings' | 'waves'>;
  fleet: Fleet;
  policy: Policy;
}

export interface FleetPart extends Part {
  /** Where a GPU was last. */
  nodeId: string;
  uuid?: string;
  isQuarantined?: boolean;
}

interface Outage {
  fromMs: number;
  toMs: number;
  /** Absent where no hardware was at fault. */
  fault?: Fault;
  gpu?: Subject;
}

interface NodePast extends FleetPart {
  stay: Stay;
  outages: Outage[];
}

function without(stay: Stay, outages: readonly Outage[]): Stay[] {
  const starts = [stay.fromMs, ...outages.map(({ toMs }) => Math.max(stay.fromMs, toMs))];
  return starts
    .map((fromMs, at) => ({ ...stay, fromMs, toMs: Math.min(stay.toMs, outages[at]?.fromMs ?? NEVER) }))
    .filter(({ fromMs, toMs }) => fromMs < toMs);
}

/** Reads what had been noted by `atMs`. */
export class FaultHistory {
  readonly simulated: boolean;
  /** Beside real nodes, simulated ones must not teach the model anything. */
  readonly simulatedLeftOut: number;
  private readonly members: StoredNode[];
  private readonly labels: string[];
  private readonly pasts = new Map<string, NodePast>();
  private swaps: StoredEntry[] = [];

  constructor(
    private readonly uses: HistorySources,
    private readonly atMs: number,
  ) {
    const joined = uses.store.nodes.list({ withRetired: true }).filter(({ joinedAtMs }) => joinedAtMs <= atMs);
    this.simulated = joined.length > 0 && joined.every(({ inventory }) => inventory.simulated);
    this.members = joined.filter(({ inventory }) => inventory.simulated === this.simulated);
    this.simulatedLeftOut = joined.length - this.members.length;
    const names = this.members.flatMap(({ id, inventory }) => Object.keys((uses.fleet.find(id) ?? inventory).labels));
    const byUse = [...groupBy(names, (name) => name)].sort(([, left], [, right]) => right.length - left.length);
    this.labels = byUse.slice(0, MAX_LABELS).map(([name]) => name);
  }

  private get columns(): string[] {
    return ['rack', 'leaf switch', 'GPU model', 'server model', ...this.labels];
  }

  *ofNodes(): Sliced<History<FleetPart>> {
    const byNode = (entries: StoredEntry[]) => groupBy(entries, ({ nodeId }) => nodeId);
    const quarantines = byNode(yield* this.entries('quarantine', this.atMs));
    const findings = byNode(yield* this.entries('finding', this.atMs));
    // Later swaps may be read too: they only end stays, and the timeline ignores an end after `atMs`.
    this.swaps = yield* this.entries('swap', NEVER);
    const ownSwaps = byNode(this.swaps.filter(({ subject }) => subject.kind === 'node'));
    for (const node of this.members) {
      const { id, name, joinedAtMs, retired, revoked, lastSeenMs } = node;
      const outages = this.outagesOf(quarantines.get(id) ?? [], findings.get(id) ?? []);
      // The last swap of a node that is heard no more is its retirement. Nothing notes when one was revoked.
      const retiredAtMs = ownSwaps.get(id)?.findLast(({ atMs }) => atMs >= lastSeenMs)?.atMs;
      const toMs = retired || revoked ? (retiredAtMs ?? lastSeenMs) : NEVER;
      const stay = { fromMs: joinedAtMs, toMs, groups: this.groupsOf(node) };
      const faults = outages.flatMap(({ fault }) => fault ?? []);
      const isQuarantined = toMs > this.atMs && outages.at(-1)?.toMs === NEVER;
      this.pasts.set(id, {
        subject: name,
        nodeId: id,
        isQuarantined,
        stay,
        outages,
        stays: without(stay, outages),
        faults,
      });
      yield;
    }
    return { columns: this.columns, parts: [...this.pasts.values()] };
  }

  /** After `ofNodes`. A GPU's record goes with it from node to node, and its slot's stays behind. */
  *ofGpus(): Sliced<History<FleetPart>> {
    const gpus = new Map<string, FleetPart>();
    const seat = (node: NodePast, { id: uuid, slot = '' }: Subject, fromMs: number, leftMs: number): FleetPart => {
      const { subject: name, nodeId, stay, outages } = node;
      const gpu = gpus.get(uuid) ?? { subject: `${name}/${slot}`, nodeId, uuid, stays: [], faults: [] };
      gpu.stays.push(
        ...without({ fromMs, toMs: Math.min(leftMs, stay.toMs), groups: [name, slot, ...stay.groups] }, outages),
      );
      gpus.set(uuid, gpu);
      return gpu;
    };
    const seatings = yield* this.entries('move', this.atMs);
    const removals = groupBy(this.swaps, ({ subject }) => subject.id);
    const nextSeatedMs = new Map<string, number>();
    for (const { subject, nodeId, atMs: fromMs } of seatings.reverse()) {
      const removedMs = removals.get(subject.id)?.find((one) => one.nodeId === nodeId && one.atMs > fromMs)?.atMs;
      const leftMs = Math.min(nextSeatedMs.get(subject.id) ?? NEVER, removedMs ?? NEVER);
      nextSeatedMs.set(subject.id, fromMs);
      const node = this.pasts.get(nodeId);
      if (node) yield seat(node, subject, fromMs, leftMs);
    }
    // Prometheus's history has faults of GPUs that were gone before the collector looked, and so were never seated.
    for (const node of this.pasts.values())
      for (const { fault, gpu, toMs } of node.outages.toReversed())
        if (fault && gpu) (gpus.get(gpu.id) ?? seat(node, gpu, node.stay.fromMs, toMs)).faults.push(fault);
    return { columns: ['node', 'slot', ...this.columns], parts: [...gpus.values()] };
  }

  /** Of findings, only those that may have failed a node. */
  private *entries(kind: StoredEntry['kind'], untilMs: number): Sliced<StoredEntry[]> {
    const entries: StoredEntry[] = [];
    for (const page of this.uses.store.history.ofKind(kind, ENTRIES_PER_SLICE))
      yield entries.push(...page.filter(({ atMs, effect = 'fail' }) => atMs <= untilMs && effect === 'fail'));
    return entries;
  }

  private groupsOf({ id, name, inventory }: StoredNode): string[] {
    // A retired node stood where the one with its name stands now.
    const place = this.uses.fleet.find(id) ?? this.uses.fleet.find(name);
    const { labels } = place?.id === id ? place : inventory;
    const model = unique(inventory.gpus.map((gpu) => gpu.name)).join(' and ');
    const own = this.labels.map((label) => (Object.hasOwn(labels, label) ? labels[label] : undefined));
    return [place?.rack ?? inventory.rack, place?.leaf, model, inventory.host.product, ...own].map((one) => one ?? '');
  }

  private outagesOf(quarantines: StoredEntry[], findings: StoredEntry[]): Outage[] {
    return quarantines.flatMap(({ message, atMs }, place): Outage | [] => {
      if (message !== QUARANTINED) return [];
      const toMs = quarantines[place + 1]?.atMs ?? NEVER;
      const fromMs = Math.max(atMs - TOGETHER_MS, quarantines[place - 1]?.atMs ?? 0);
      const signs = findings.flatMap(
        (entry) => (entry.atMs >= fromMs && entry.atMs < toMs && this.signOf(entry)) || [],
      );
      const [first] = signs;
      if (!first) return { fromMs: atMs, toMs };
      const gpu = signs.find((sign) => sign.subject.kind === 'gpu' && sign.atMs - first.atMs <= TOGETHER_MS);
      // What a burn-in provokes, or what shows while the node is out anyway, is no fault in service.
      const wasInService = !first.isOfBurnIn && first.atMs - atMs <= TOGETHER_MS;
      const fault = { startMs: atMs, endMs: toMs, cause: (gpu ?? first).cause };
      return { fromMs: wasInService ? atMs : atMs - 1, toMs, fault, gpu: gpu?.subject };
    });
  }

  /** What a noted finding says of the node's hardware, if anything. */
  private signOf({ findingId = 0, effect, message, atMs, waveId = '' }: StoredEntry) {
    const { store, policy } = this.uses;
    const finding = store.findings.get(findingId);
    if (!finding || (effect ?? finding.effect) !== 'fail' || message.includes(CAME_WITH_A_FAULT)) return undefined;
    const { check, rule, subject, remedy = policy.checks[check]?.[rule]?.remedy } = finding;
    if (!isOfNodeHardware({ remedy, subject })) return undefined;
    const cause = /: (S?Xid \d+, [^.(]*[^.( ])/.exec(message)?.[1] ?? `${check}/${rule}`;
    return { atMs, subject, cause, isOfBurnIn: store.waves.find(waveId)?.purpose === 'burn-in' };
  }
}
