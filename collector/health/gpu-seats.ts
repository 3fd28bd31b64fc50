import { unique } from '../../shared/collections.js';
import type { Finding } from '../../shared/model/finding.js';
import { findingKey } from '../../shared/model/finding.js';
import { type GpuInfo, NO_ADDRESS } from '../../shared/model/inventory.js';
import type { Policy } from '../../shared/model/rule.js';
import { describeSubject, gpuSubject, nodeSubject, type Subject } from '../../shared/model/subject.js';
import { isUnderRepair } from '../../shared/node-state.js';
import { changeFinding } from '../../shared/rules/context.js';
import type { Clock } from '../../shared/time/clock.js';
import type { Fleet } from '../fleet.js';
import type { SeatedGpu } from '../store/node-record-store.js';
import type { Store } from '../store/store.js';
import type { FindingTracker } from './finding-tracker.js';
import type { NodeRecords } from './node-records.js';
import type { MonitorSettings } from './settings.js';

const MISSING = { check: 'gpu.enumeration', rule: 'missing' };
export const CLASH = { check: 'gpu.enumeration', rule: 'clash' };
export const UNPROVEN = { check: 'gpu.enumeration', rule: 'swapped' };
export const CAME_WITH_A_FAULT = ' came with a fault. ';

interface Dependencies {
  store: Pick<Store, 'nodes' | 'findings' | 'history' | 'measurements' | 'addCache'>;
  fleet: Fleet;
  tracker: FindingTracker;
  records: NodeRecords;
  policy: Policy;
  settings: MonitorSettings;
  clock: Clock;
}

/** Keeps track of which node each GPU is in, so that its faults and baselines go where it goes. Call it inside a commit. */
export class GpuSeats {
  /** The node in which each GPU was last seated, by UUID. */
  private readonly ownerIds = new Map<string, string>();

  constructor(private readonly uses: Dependencies) {
    uses.store.addCache(this);
  }

  load(): void {
    const { store, records } = this.uses;
    this.ownerIds.clear();
    for (const { id } of store.nodes.list().sort((left, right) => left.lastSeenMs - right.lastSeenMs))
      for (const { uuid, ownerId, missingSinceMs } of records.of(id).gpus ?? [])
        if (!ownerId && !(missingSinceMs && this.ownerIds.has(uuid))) this.ownerIds.set(uuid, id);
  }

  /** A GPU may be absent for a while as its driver loads. One that stays away has vanished, with or without an Xid. */
  sweep(): void {
    const { records, clock, settings, fleet, store } = this.uses;
    const limitMs = clock.nowMs() - settings.silentAfter * 1000;
    const isDue = ({ missingSinceMs = Number.POSITIVE_INFINITY, reported }: SeatedGpu): boolean =>
      !reported && missingSinceMs <= limitMs;
    for (const [nodeId, { gpus = [] }] of records.all()) {
      if (!fleet.isConnected(nodeId)) continue;
      if (gpus.some(isDue) && !isUnderRepair(records.of(nodeId))) {
        for (const gpu of gpus.filter(isDue))
          this.report(
            nodeId,
            gpuSubject(gpu),
            MISSING,
            `it is no longer at ${gpu.pciAddress}, and nothing has taken its place`,
          );
        records.remember(nodeId, { gpus: gpus.map((gpu) => (isDue(gpu) ? { ...gpu, reported: true } : gpu)) });
      }
      // A clash also ends by a change on the other node.
      if (gpus.some(({ ownerId }) => ownerId)) this.take(nodeId, store.nodes.get(nodeId)?.inventory.gpus ?? []);
    }
  }

  take(nodeId: string, gpus: readonly GpuInfo[]): void {
    const { records, tracker, clock } = this.uses;
    const before = records.of(nodeId).gpus ?? [];
    const absent = before.filter(({ uuid }) => !gpus.some((gpu) => gpu.uuid === uuid));
    const successorOf = ({ pciAddress }: SeatedGpu): GpuInfo | undefined =>
      gpus.find((gpu) => gpu.pciAddress === pciAddress);
    const earlierSeat = (uuid: string): SeatedGpu | undefined => before.find((seat) => seat.uuid === uuid);
    const listed = gpus.map(({ uuid, index, pciAddress }): SeatedGpu => {
      const ownerId = this.otherOwnerOf(nodeId, uuid, earlierSeat(uuid));
      return { uuid, index, pciAddress, ownerId };
    });
    const seated = [
      ...listed,
      ...absent
        .filter((gpu) => !successorOf(gpu))
        .map((gpu) => ({ ...gpu, missingSinceMs: gpu.missingSinceMs ?? clock.nowMs() })),
    ];
    if (JSON.stringify(seated) !== JSON.stringify(before)) {
      records.remember(nodeId, { gpus: seated });
      for (const gpu of absent) this.noteSwap(nodeId, gpu, successorOf(gpu));
      for (const gpu of listed.filter(({ ownerId }) => !ownerId)) {
        const missing = tracker.active(findingKey({ ...MISSING, subject: gpuSubject(gpu) }));
        if (missing?.nodeIds.includes(nodeId)) tracker.resolve([missing], 'reboot', 'the GPU is back.');
        const earlier = earlierSeat(gpu.uuid);
        const hasMoved = earlier?.pciAddress !== gpu.pciAddress && !earlier?.pciAddress.startsWith(NO_ADDRESS);
        if (earlier?.ownerId || hasMoved) this.seat(nodeId, gpu, before.length > 0);
      }
    }
    this.judgeClash(nodeId, listed);
  }

  /** The open finding that another node lists this one's GPUs, if any, as a plain finding for a wave's evidence. */
  clashesOf(nodeId: string): Finding[] {
    const record = this.uses.tracker.active(findingKey({ ...CLASH, subject: nodeSubject(nodeId) }));
    if (!record) return [];
    const { kind, effect, subject, message, action, remedy, evidence } = record;
    return [{ ...CLASH, kind, effect, subject, message, action, remedy, evidence }];
  }

  /** The node that an event of this one concerns. One that arrives late may be about a GPU that has moved on. */
  presentNodeOf(nodeId: string, { id }: Subject): string {
    const { store, records } = this.uses;
    const ownerId = this.ownerIds.get(id) ?? nodeId;
    if (ownerId === nodeId || store.nodes.get(nodeId)?.inventory.gpus.some(({ uuid }) => uuid === id)) return nodeId;
    const isSeated = records.of(ownerId).gpus?.some(({ uuid }) => uuid === id);
    return isSeated && store.history.ofSubject(id).some((entry) => entry.nodeId === nodeId) ? ownerId : nodeId;
  }

  /** The node that keeps a GPU which this one lists. Undefined where the GPU is this node's, or has moved to it. */
  private otherOwnerOf(nodeId: string, uuid: string, earlier: SeatedGpu | undefined): string | undefined {
    const { fleet, records, store, tracker } = this.uses;
    // The inventory of a node that is away says where its GPUs were, not where they are.
    if (earlier && !fleet.isConnected(nodeId)) return earlier.ownerId;
    const owner = store.nodes.get(this.ownerIds.get(uuid) ?? '');
    if (!owner || owner.id === nodeId || owner.revoked) return undefined;
    const seat = records.of(owner.id).gpus?.find((gpu) => gpu.uuid === uuid);
    if (!seat || seat.reported) return undefined;
    // An owner does not lose a GPU in dispute by restarting.
    const isInDispute = earlier?.ownerId && tracker.active(findingKey({ ...CLASH, subject: nodeSubject(nodeId) }));
    const listsIt = fleet.isConnected(owner.id) && owner.inventory.gpus.some((gpu) => gpu.uuid === uuid);
    return isInDispute || listsIt ? owner.id : undefined;
  }

  private judgeClash(nodeId: string, listed: SeatedGpu[]): void {
    const { tracker, fleet } = this.uses;
    if (!fleet.isConnected(nodeId)) return;
    const subject = nodeSubject(nodeId);
    const clashing = listed.filter(({ ownerId }) => ownerId);
    const known = tracker.active(findingKey({ ...CLASH, subject }));
    if (known && clashing.length === 0) tracker.resolve([known], 'cleared', 'no other node lists its GPUs any more.');
    if (!clashing[0]) return;
    const owners = unique(clashing.map(({ ownerId = '' }) => fleet.nameOf(ownerId))).join(' and ');
    const which =
      clashing.length > 1 ? `${clashing.length} of its GPUs are` : `its ${gpuSubject(clashing[0]).label} is`;
    this.report(nodeId, subject, CLASH, `${which} also listed by ${owners}, where the faults and baselines stay`);
  }

  private noteSwap(nodeId: string, gpu: SeatedGpu, successor: GpuInfo | undefined): void {
    const { records, tracker } = this.uses;
    if (!successor) return;
    const message = `Taken out of slot ${gpu.index}; ${successor.uuid} took its place.`;
    if (!gpu.ownerId) records.note(nodeId, { kind: 'swap', message }, gpuSubject(gpu));
    const own = tracker.ofNode(nodeId).filter(({ subject }) => subject.id.split('>').includes(gpu.uuid));
    tracker.resolve(own, 'removed', 'the GPU was taken out.');
  }

  private seat(nodeId: string, gpu: SeatedGpu, hadGpus: boolean): void {
    const { records, tracker, store, fleet, clock } = this.uses;
    const subject = gpuSubject(gpu);
    const lastOwnerId = this.ownerIds.get(gpu.uuid) ?? nodeId;
    this.ownerIds.set(gpu.uuid, nodeId);
    const left = records.of(lastOwnerId).gpus;
    if (lastOwnerId !== nodeId && left)
      records.remember(lastOwnerId, {
        gpus: left.map((one) => (one.uuid === gpu.uuid ? { ...one, ownerId: nodeId } : one)),
      });
    const from = store.history.ofSubject(gpu.uuid).at(-1);
    const whence = from ? `Moved from ${fleet.nameOf(from.nodeId)} slot ${from.subject.slot} to` : 'First seen in';
    records.note(nodeId, { kind: 'move', message: `${whence} slot ${gpu.index} (${gpu.pciAddress}).` }, subject);
    if (from) store.measurements.move(gpu.uuid, nodeId);

    // A GPU that left its last node with a fault brings it along. That it is missing there stays that node's fault.
    const latest = new Map(store.findings.ofSubject(gpu.uuid).map((record) => [record.key, record]));
    for (const record of latest.values()) {
      if (record.effect !== 'fail' || (record.resolved && record.resolved.ending !== 'removed')) continue;
      if (record.rule === MISSING.rule && record.source === 'inventory') continue;
      const { id: _id, openedAtMs: _openedAtMs, causeId: _causeId, resolved: _resolved, ...finding } = record;
      const message = `${describeSubject(fleet.nameOf(nodeId), subject)}${CAME_WITH_A_FAULT}${record.message}`;
      tracker.report({ ...finding, subject, message, nodeIds: [nodeId], waveId: undefined, curedByReboot: undefined });
      records.apply(nodeId, { type: 'fault', reason: message, atMs: clock.nowMs() });
    }
    if (hadGpus && !fleet.isAgentless(nodeId) && store.measurements.trendsOfSubject(gpu.uuid).length === 0)
      this.report(nodeId, subject, UNPROVEN, 'it is new in this node, and has no baseline');
  }

  private report(nodeId: string, subject: Subject, rule: Pick<Finding, 'check' | 'rule'>, what: string): void {
    const { tracker, fleet, policy } = this.uses;
    const message = `${describeSubject(fleet.nameOf(nodeId), subject)}: ${what}.`;
    const finding = changeFinding(policy, rule, { kind: 'event', subject, message });
    const simulated = fleet.isSimulated(nodeId);
    if (finding)
      tracker.report({ ...finding, key: findingKey(finding), source: 'inventory', nodeIds: [nodeId], simulated });
  }
}
