import type { CheckContext } from '../../../agent/checks/check-runner.js';
import { combinedOutput } from '../../../agent/host/processes.js';
import { increaseBetween } from '../../../shared/analysis/counts.js';
import { sum, unique } from '../../../shared/collections.js';
import { AirworthyError } from '../../../shared/errors.js';
import { formatCount } from '../../../shared/format.js';
import { lastLine } from '../../../shared/parsing/clean-output.js';
import { sleep } from '../../../shared/time/clock.js';
import type { RdmaPort } from '../rdma-ports.js';
import type { Scan, ScannedCable } from '../scanned-fabric.js';
import { type Cable, type CableEnd, ibnetdiscoverCommand, ibnetdiscoverFormat } from '../tools/ibnetdiscover.js';
import {
  type FailedQuery,
  failedQueriesOf,
  ibqueryerrorsCommand,
  type PortErrors,
  parseIbqueryerrors,
} from '../tools/ibqueryerrors.js';

/** A longer list would make every member's barrier payload too large, so the blind spot then applies to all. */
const MAX_ADAPTERS = 1000;

/** What a scan could not see. */
export type BlindSpot = {
  problem: string;
  /** The GUIDs of the adapters that depend on it; all do where absent. */
  adapters?: string[];
};

/**
 * Works out which adapters a blind spot affects: an adapter itself, those below a leaf, or all for a spine or an
 * unknown device.
 */
function blindSpot(problem: string, descriptions: string[], cables: Cable[]): BlindSpot {
  const named = new Set(descriptions);
  const served = cables.filter(
    ({ ends }) => ends[0].device.kind === 'adapter' && ends.some(({ device }) => named.has(device.description)),
  );
  const placed = new Set(served.flatMap(({ ends }) => ends.map(({ device }) => device.description)));
  const adapters = unique(served.map(({ ends }) => ends[0].device.guid));
  return descriptions.every((one) => placed.has(one)) && adapters.length <= MAX_ADAPTERS
    ? { problem, adapters }
    : { problem };
}

const FIRST_SCAN_KEY = 'fabric.first-scan';
const TOOL_OPTIONS = { deadlineMs: 600_000, maxOutputBytes: 2 ** 26 };
const LANE_GBPS: Record<string, number> = {
  SDR: 2.5,
  DDR: 5,
  QDR: 10,
  FDR10: 10,
  FDR: 14,
  EDR: 25,
  HDR: 50,
  NDR: 100,
  XDR: 200,
};

/** Discards and relay errors are left out: other nodes cause them. */
const LINK_ERRORS = [
  'SymbolErrorCounter',
  'LinkErrorRecoveryCounter',
  'PortRcvErrors',
  'LocalLinkIntegrityErrors',
  'ExcessiveBufferOverrunErrors',
];

export interface IdentifiedRail extends RdmaPort {
  guid: string;
}

interface Snapshot {
  atMs: number;
  cables: Cable[];
  errors: PortErrors;
  /** The tool lists only counts above zero, so a port that did not answer would look clean. */
  failedQueries: FailedQuery[];
}

/** What the wave remembers of its first snapshot. */
interface FirstSnapshot extends Pick<Snapshot, 'atMs' | 'errors'> {
  uplinks: ScannedCable[];
}

/** Rails can be separate subnets, so each that no scan has reached gets its own. */
async function takeSnapshot(context: CheckContext<unknown>, rails: IdentifiedRail[]): Promise<Snapshot> {
  const found: Snapshot = { atMs: context.clock.nowMs(), cables: [], errors: {}, failedQueries: [] };
  for (const rail of rails) {
    const isOwn = ({ device, port }: CableEnd): boolean => device.guid === rail.guid && port === rail.portNumber;
    if (found.cables.some(({ ends }) => ends.some(isOwn))) continue;
    const discovered = await context.run(ibnetdiscoverCommand(rail), TOOL_OPTIONS);
    const { status, cables, problems } = ibnetdiscoverFormat.parse(combinedOutput(discovered));
    if (status !== 'ok')
      throw new AirworthyError('unavailable', `ibnetdiscover failed on ${rail.name}: ${problems[0]}`);
    // It exits 1 where it finds errors.
    const queried = await context.run(ibqueryerrorsCommand(rail), TOOL_OPTIONS);
    const errors = parseIbqueryerrors(queried.stdout);
    if (!errors) throw new AirworthyError('unavailable', `ibqueryerrors failed on ${rail.name}: ${lastLine(queried)}`);
    found.failedQueries = found.failedQueries.concat(failedQueriesOf(queried.stderr));
    found.cables = found.cables.concat(cables);
    Object.assign(found.errors, errors);
  }
  return found;
}

function compact({ ends: [near, far], lanes, speed }: Cable): ScannedCable {
  const nameOf = ({ device }: CableEnd): string => (device.kind === 'switch' ? device.name : device.guid);
  const gbps = (lanes ?? 0) * (LANE_GBPS[speed ?? ''] ?? 0);
  return [nameOf(near), near.port, nameOf(far), far.port, gbps || null];
}

function isUplink({ ends }: Cable): boolean {
  return ends.every(({ device }) => device.kind === 'switch');
}

function errorsOf(cable: Cable, index: number, first: FirstSnapshot, now: Snapshot): Scan['errors'] {
  // A node's link goes down when the node reboots, and fabric.ports watches it otherwise.
  const names = isUplink(cable) ? [...LINK_ERRORS, 'LinkDownedCounter'] : LINK_ERRORS;
  const all = cable.ends.flatMap(({ device, port }) => {
    const key = `${device.portGuids?.[port] ?? device.guid}/${port}`;
    return names.map((name) => {
      const [before, count] = [first.errors[key]?.[name] ?? 0, now.errors[key]?.[name] ?? 0];
      const fresh = increaseBetween(before, count);
      const change = fresh > 0 ? `rose by ${fresh}` : `stands at ${count}`;
      return { count, fresh, text: `${name} of ${device.name} port ${port} ${change}` };
    });
  });
  const counts = all.filter(({ count }) => count > 0);
  if (counts.length === 0) return [];
  const fresh = sum(counts.map((one) => one.fresh));
  const earlier = sum(counts.map(({ count }) => count)) - fresh;
  const relevant = counts.filter((count) => fresh === 0 || count.fresh > 0);
  return [{ cable: index, fresh, earlier, detail: `${relevant.map(({ text }) => text).join('; ')}.` }];
}

function blindSpotsOf({ cables, failedQueries }: Snapshot): BlindSpot[] {
  const spots = [];
  if (failedQueries[0]) {
    const problem = `${formatCount(failedQueries.length, 'query', 'queries')} of counters failed: ${failedQueries[0].line}`;
    spots.push(
      blindSpot(
        problem,
        failedQueries.map(({ description }) => description),
        cables,
      ),
    );
  }
  const unrated = cables.filter((cable) => compact(cable)[4] === null).map(({ ends }) => ends[0]);
  if (unrated[0]) {
    const problem = `the rate of ${unrated[0].device.name} port ${unrated[0].port} is not known`;
    spots.push(
      blindSpot(
        problem,
        unrated.map(({ device }) => device.description),
        cables,
      ),
    );
  }
  return spots;
}

/** Compares the fabric with the wave's first snapshot. Without one, it takes one and waits `seconds` first. */
export async function scanFabric(
  context: CheckContext<unknown>,
  rails: IdentifiedRail[],
  seconds: number,
): Promise<{ scan: Scan; blindSpots: BlindSpot[] }> {
  let first = context.wave.get<FirstSnapshot>(FIRST_SCAN_KEY);
  if (!first) {
    const { atMs, errors, cables } = await takeSnapshot(context, rails);
    first = { atMs, errors, uplinks: cables.filter(isUplink).map(compact) };
    context.wave.set(FIRST_SCAN_KEY, first);
    await sleep(context.clock, seconds * 1000, context.signal);
  }
  const earlier = first;
  const now = await takeSnapshot(context, rails);
  const cables = now.cables.map(compact);
  const present = new Set(cables.map((cable) => cable.slice(0, 4).join('\n')));
  const gone = earlier.uplinks.filter((cable) => !present.has(cable.slice(0, 4).join('\n')));
  const devices = now.cables.flatMap(({ ends }) => ends.map(({ device }) => device));
  const scan: Scan = {
    switches: Object.fromEntries(devices.filter(({ kind }) => kind === 'switch').map(({ name, guid }) => [name, guid])),
    cables: [
      ...cables,
      ...gone.map(([near, nearPort, far, farPort]): ScannedCable => [near, nearPort, far, farPort, 0]),
    ],
    errors: now.cables.flatMap((cable, index) => errorsOf(cable, index, earlier, now)),
    observedSeconds: Math.max(0, now.atMs - earlier.atMs) / 1000,
  };
  return { scan, blindSpots: blindSpotsOf(now) };
}
