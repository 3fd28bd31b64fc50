import { eventKinds } from '../../shared/catalogue.js';
import { HAZARD_REPEAT_MS } from '../../shared/model/event.js';
import type { WaveNode } from '../../shared/model/site.js';
import { HOUR_MS, MINUTE_MS } from '../../shared/units.js';
import type { Fleet } from '../fleet.js';
import type { EventStore, StoredEvent } from '../store/event-store.js';

/** An agent repeats a hazard that lasts, so one that was last heard of longer than this before a wave has ended. */
const LASTS_MS = HAZARD_REPEAT_MS + MINUTE_MS;
/** The store finds events by their node's clock. */
const MAX_SKEW_MS = 24 * HOUR_MS;
/** Far more than a fleet reports in that time. */
const MAX_EVENTS = 10_000;

export function isHazard({ kind }: Pick<StoredEvent, 'kind'>): boolean {
  return eventKinds.get(kind)?.stopsRackLoad === true;
}

/** The hazards that have been reported since a wave started, or that still lasted then. Newest first. */
export function hazardsSince(events: EventStore, startedAtMs: number): StoredEvent[] {
  return [...eventKinds.keys()]
    .filter((kind) => isHazard({ kind }))
    .flatMap((kind) => events.find({ kind, fromMs: startedAtMs - MAX_SKEW_MS, newestFirst: true, limit: MAX_EVENTS }))
    .filter(({ receivedAtMs }) => receivedAtMs >= startedAtMs - LASTS_MS);
}

/** Why each of a wave's nodes takes no more load, by its id. The node with the hazard need not be in the wave. */
export function loadStops(fleet: Fleet, nodes: readonly WaveNode[], hazards: StoredEvent[]): Map<string, string> {
  const stops = new Map<string, string>();
  for (const { nodeId, message } of new Map(hazards.map((event) => [event.nodeId, event])).values()) {
    const source = fleet.find(nodeId);
    if (!source) continue;
    // The trays of an NVL72 know their rack by their NVLink domain, where the site has not named it.
    const domain = source.rack === undefined ? 'nvlink' : 'rack';
    const rack = fleet.domainOf(nodeId, domain);
    const sharesRack = (id: string): boolean => rack !== undefined && fleet.domainOf(id, domain) === rack;
    // It ends in the words of the hazard's own finding, by which `hazardFinder` groups the two.
    const problem = `Load was stopped${source.rack ? ` in ${source.rack}` : ''}: ${source.name} ${message}.`;
    for (const { id } of nodes) if (id === nodeId || sharesRack(id)) stops.set(id, problem);
  }
  return stops;
}
