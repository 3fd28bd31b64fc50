import { isMetricName, metrics } from '../../shared/catalogue.js';
import { findingKey, isNodesFault } from '../../shared/model/finding.js';
import { DAY_MS, MINUTE_MS } from '../../shared/units.js';
import type { ExportedNode } from '../sources/prometheus/exported-fleet.js';
import type { Episode, History, PastXid } from '../sources/prometheus/history.js';
import type { Ending, FindingRecord } from '../store/finding-store.js';
import type { Store } from '../store/store.js';
import type { DatingClock } from './dating-clock.js';
import type { EventWatch } from './event-watch.js';
import type { FindingTracker } from './finding-tracker.js';
import type { GpuSeats } from './gpu-seats.js';
import type { NodeRecords } from './node-records.js';
import type { TelemetryWatch } from './telemetry-watch.js';

/** A condition seen this shortly before a node's last reading still lasts. A rule may report only every few minutes. */
const LASTING_MS = 15 * MINUTE_MS;
/** No reading shows that a counted error was repaired, so it is taken as over once the node has run this long since. */
const LASTING_ERROR_MS = DAY_MS;

interface Dependencies {
  store: Pick<Store, 'nodes' | 'events'>;
  tracker: FindingTracker;
  records: NodeRecords;
  seats: GpuSeats;
  telemetry: TelemetryWatch;
  eventWatch: EventWatch;
  clock: DatingClock;
}

type Happening = [atMs: number, happen: () => void];

/** Nodes that have no agent come with a past, which this turns into findings. */
export class AgentlessNodes {
  constructor(private readonly uses: Dependencies) {}

  /** Inside a commit. It plays the history in order, so that only what is not over stands at the end. */
  takeHistory({ xids, episodes }: History, nodeIds: ReadonlyMap<ExportedNode, string>): void {
    const { store, tracker, seats, clock } = this.uses;
    const happenings: Happening[] = [];
    for (const id of new Set(nodeIds.values())) {
      const { joinedAtMs = 0, lastSeenMs = 0, retired, inventory } = store.nodes.get(id) ?? {};
      if (!retired) happenings.push([joinedAtMs, () => seats.take(id, inventory?.gpus ?? [])]);
      else happenings.push([lastSeenMs + 1, () => this.end(id, () => true, 'removed', 'the node went away.')]);
    }
    for (const xid of xids) {
      const nodeId = nodeIds.get(xid.node);
      if (nodeId) happenings.push(...this.ofXid(nodeId, xid));
    }
    for (const episode of episodes) {
      const nodeId = nodeIds.get(episode.node);
      if (nodeId) happenings.push(...this.ofEpisode(nodeId, episode));
    }
    for (const [atMs, happen] of happenings.sort(([left], [right]) => left - right)) {
      clock.at(atMs, happen);
      tracker.flush();
    }
  }

  private ofXid(nodeId: string, { gpu, event, clearedAtMs }: PastXid): Happening[] {
    const { store, eventWatch } = this.uses;
    const isOwn = ({ source, subject }: FindingRecord): boolean => source === 'event' && subject.id === gpu.uuid;
    const add = (): void => {
      store.events.add(nodeId, [event], event.atMs);
      eventWatch.follow();
    };
    const happenings: Happening[] = [[event.atMs, add]];
    if (clearedAtMs !== undefined)
      happenings.push([clearedAtMs, () => this.end(nodeId, isOwn, 'reboot', 'dcgm-exporter no longer showed an Xid.')]);
    else if (gpu.replacedAtMs !== undefined)
      happenings.push([gpu.replacedAtMs, () => this.end(nodeId, isOwn, 'removed', 'the GPU was taken out.')]);
    return happenings;
  }

  private ofEpisode(nodeId: string, { node, rule, finding, fromMs, toMs }: Episode): Happening[] {
    const { effect, metric = '' } = finding;
    const isError = effect === 'fail' && isMetricName(metric) && metrics[metric].counter;
    const raise = (): void => this.uses.telemetry.report(nodeId, finding, rule);
    const happenings: Happening[] = [
      [fromMs, raise],
      [toMs, raise],
    ];
    const isOwn = ({ key }: FindingRecord): boolean => key === findingKey(finding);
    if (node.readAtMs - toMs > (isError ? LASTING_ERROR_MS : LASTING_MS))
      happenings.push([
        toMs + 1,
        () => this.end(nodeId, isOwn, 'cleared', 'it was over before the collector watched.'),
      ]);
    return happenings;
  }

  private end(nodeId: string, isOver: (record: FindingRecord) => boolean, ending: Ending, note: string): void {
    const { tracker, records, clock } = this.uses;
    tracker.resolve(tracker.ofNode(nodeId).filter(isOver), ending, note);
    if (tracker.ofNode(nodeId).some(isNodesFault)) return;
    records.apply(nodeId, {
      type: 'released',
      how: "in Prometheus's history, where its faults end.",
      atMs: clock.nowMs(),
    });
  }
}
