// Gathers what a vendor asks for about some faults of one node, whether a wave or the monitor found them.

import type { SeriesPoints } from '../../shared/api/dashboard-views.js';
import { type CertifiedHardware, hardwareOf } from '../../shared/certificates/certificate.js';
import { unique } from '../../shared/collections.js';
import { AirworthyError } from '../../shared/errors.js';
import { fileNameOf } from '../../shared/format.js';
import { spansBehind } from '../../shared/gate/evidence.js';
import type { Finding } from '../../shared/model/finding.js';
import { HOUR_MS, MINUTE_MS } from '../../shared/units.js';
import type { Fleet } from '../fleet.js';
import { HARDWARE_FILE } from '../health/repair-log.js';
import { WAIVED } from '../health/wave-findings.js';
import type { FindingRecord } from '../store/finding-store.js';
import type { TimeRange } from '../store/samples/segment.js';
import type { Store } from '../store/store.js';
import type { WaveQueue } from '../waves/wave-queue.js';
import { mayRead, ONLY_FOR_OPERATORS, type Role } from './readable-output.js';
import { gatherReport, isImported, type Report, type ReportedNode } from './report.js';
import { type FileSources, fileStemOf, pageOf, periodOf, type ReportFile } from './report-files.js';
import { type CaseFinding, partIdsOf, type VendorCase, vendorArchiveOf } from './vendor-archive.js';

const MARGIN_MS = 5 * MINUTE_MS;
const MAX_WINDOWS = 8;
const MAX_CAPTURES = 3;
const MAX_FAILURES = 200;
const MAX_EVENTS = 1000;
const POINTS = { wave: 600, window: 2400 };

export type VendorSources = FileSources & { store: Store; fleet: Fleet; queue: WaveQueue };

type Span = [fromMs: number, toMs: number];

interface WaveShare {
  report: Report;
  node: ReportedNode;
  findings: Finding[];
}

interface Request {
  role: Role;
  nodeId: string;
  /** The start of the file's name. */
  stem: string;
  findings: CaseFinding[];
  /** When the findings showed. */
  spans: Span[];
  /** Captures from this time belong to the case. */
  period: TimeRange;
  wave?: WaveShare;
}

function ofPart<T extends Finding>(findings: T[], part: string | undefined, hardware?: CertifiedHardware): T[] {
  if (part === undefined) return findings;
  const gpu = hardware?.gpus.find(({ uuid, serial, index }) => [uuid, serial, String(index)].includes(part));
  // By its slot, a GPU that has been lost or taken out is found too.
  return findings.filter(
    ({ subject }) =>
      subject.label === part ||
      (subject.kind === 'gpu' && subject.slot === part) ||
      partIdsOf(subject).includes(gpu?.uuid ?? part),
  );
}

/** The node's failures, waived ones last; without any, what it left incomplete, since a hung tool is a vendor's case too. */
function findingsOfWave(node: ReportedNode, part?: string): Finding[] {
  const all = [...node.findings, ...node.waived.map(({ finding }) => finding)];
  const failures = all.filter(({ effect }) => effect === 'fail');
  const open = failures.length > 0 ? failures : all.filter(({ effect }) => effect === 'incomplete');
  if (open.length === 0)
    throw new AirworthyError('conflict', `${node.name} has no failure in this wave to send to a vendor`);
  const chosen = ofPart(open, part, node.hardware);
  if (chosen.length > 0) return chosen;
  const failed = unique(open.map(({ subject }) => subject.label || 'the node itself')).slice(0, 20);
  throw new AirworthyError('not-found', `${node.name} has no failure of "${part}"; it has of ${failed.join(', ')}`);
}

/** The results behind the findings, and those of the load that a check such as `gpu.ecc` reads. */
function resultsBehind({ node: { evidence }, findings }: WaveShare): ReportedNode['evidence']['results'] {
  const entries = new Set(findings.map(({ entry }) => entry));
  const needed = new Set(evidence.plan.checks.filter(({ id }) => entries.has(id)).flatMap(({ needs }) => needs));
  return evidence.results.filter(({ entry, check }) => entries.has(entry) || needed.has(check));
}

/** The minutes around each span, with overlaps merged. */
function windowsAround(spans: Span[]): TimeRange[] {
  const windows: TimeRange[] = [];
  for (const [from, to] of spans.sort(([left], [right]) => left - right)) {
    const last = windows.at(-1);
    if (last && from - MARGIN_MS <= last.toMs) last.toMs = Math.max(last.toMs, to + MARGIN_MS);
    else windows.push({ fromMs: from - MARGIN_MS, toMs: to + MARGIN_MS });
  }
  return windows.slice(0, MAX_WINDOWS);
}

const stampOf = (atMs: number): string => new Date(atMs).toISOString().replace(/[-:]|\.\d+/g, '');

async function telemetryOf(store: Store, { nodeId, findings, spans, wave }: Request): Promise<VendorCase['telemetry']> {
  const parts = new Set(findings.flatMap(({ subject }) => partIdsOf(subject)));
  const isOfNode = findings.some(({ subject }) => subject.kind === 'node');
  // The part itself, and what surrounds it: the host, its fans, inlet and power supplies.
  const isRelevant = ({ subject: { id, kind } }: SeriesPoints): boolean =>
    isOfNode || parts.has(id) || kind === 'node' || kind === 'component';
  const read = async (window: TimeRange, maxPoints: number): Promise<SeriesPoints[]> =>
    (await store.clockOffsets.series({ ...window, nodeId, maxPoints })).filter(isRelevant);
  const telemetry: VendorCase['telemetry'] = new Map();
  if (wave && isImported(wave.report)) return telemetry;
  if (wave) telemetry.set('whole-wave', await read(periodOf(wave.report), POINTS.wave));
  for (const window of windowsAround(spans))
    telemetry.set(`around-findings-from-${stampOf(window.fromMs)}`, await read(window, POINTS.window));
  return telemetry;
}

async function archiveOf({ store, fleet }: VendorSources, request: Request): Promise<ReportFile> {
  const { nodeId, findings, period, wave } = request;
  const parts = new Set(findings.flatMap(({ subject }) => partIdsOf(subject)));
  const history = store.history.ofNode(nodeId);
  // A capture may wait for an earlier one, and takes minutes itself.
  const saved = history.filter(({ files, atMs }) => files && atMs >= period.fromMs && atMs <= period.toMs + HOUR_MS);
  const captures = saved
    .filter((_, place) => place === 0 || place > saved.length - MAX_CAPTURES)
    .map(({ atMs, message, files = {} }) => {
      const all = Object.entries(files).map(([name, sha256]) => ({ name, content: store.outputs.get(sha256) }));
      const given = all.filter(({ content }) => !content || mayRead(request.role, content));
      const withheld = given.length < all.length ? ` Left out: ${ONLY_FOR_OPERATORS}.` : '';
      return { folder: `captures/${stampOf(atMs)}`, message: message + withheld, files: given };
    });

  // A GPU that is lost or has been taken out is only in the earlier lists.
  const inventory = store.nodes.get(nodeId)?.inventory;
  const lists: Pick<VendorCase, 'hardware' | 'driver'>[] = [
    ...(wave ? [wave.node] : []),
    ...captures.flatMap(({ files }) => {
      const content = files.find(({ name }) => name === HARDWARE_FILE)?.content;
      return content ? [JSON.parse(content.toString())] : [];
    }),
    { hardware: inventory && hardwareOf(inventory), driver: inventory?.driverVersion },
  ];
  const { hardware, driver } =
    lists.find((list) => list.hardware?.gpus.some(({ uuid }) => parts.has(uuid))) ?? lists[0] ?? {};

  const results = wave ? resultsBehind(wave) : [];
  const printed = results.flatMap(({ entry, outputs }) => outputs.map((one) => ({ entry, ...one })));
  const around = { nodeId, fromMs: period.fromMs - HOUR_MS, toMs: period.toMs + HOUR_MS, limit: MAX_EVENTS };
  const name = `${request.stem}-vendor`;
  const vendorCase: VendorCase = {
    name: wave?.node.name ?? fleet.nameOf(nodeId),
    simulated: wave?.report.wave.simulated ?? findings.some(({ simulated }) => simulated),
    hardware,
    driver,
    findings,
    results,
    captures,
    wave: wave && { record: wave.report.wave, page: await pageOf(store.clockOffsets, wave.report, wave.node) },
    events: wave && !findings.some(({ id }) => id) ? wave.node.evidence.events : store.events.find(around),
    history: history.filter(({ subject, kind }) => parts.has(subject.id) && kind !== 'capture'),
    telemetry: await telemetryOf(store, request),
    outputs: [...new Map(printed.map((one) => [one.sha256, one])).values()].map((one) => ({
      ...one,
      content: store.outputs.get(one.sha256),
    })),
  };
  return { name: `${name}.zip`, type: 'application/zip', content: Buffer.from(vendorArchiveOf(vendorCase, name)) };
}

export function vendorFileOfWave(
  sources: VendorSources,
  role: Role,
  waveName: string,
  nodeName: string,
  part?: string,
): Promise<ReportFile> {
  const report = gatherReport(sources, waveName, nodeName);
  const [node] = report.nodes as [ReportedNode];
  const findings = findingsOfWave(node, part);
  return archiveOf(sources, {
    role,
    nodeId: node.id,
    stem: fileStemOf(report, node),
    findings,
    spans: spansBehind(node.evidence, findings),
    period: periodOf(report),
    wave: { report, node, findings },
  });
}

function fileOfRecords(
  sources: VendorSources,
  role: Role,
  nodeId: string,
  records: FindingRecord[],
): Promise<ReportFile> {
  const { store, fleet } = sources;
  const findings = records.map(({ key: _key, curedByReboot: _cured, ...finding }) => finding);
  const waveId = records.find(({ source }) => source === 'wave')?.waveId;
  const report = waveId !== undefined && nodeId !== '' ? gatherReport(sources, waveId, nodeId) : undefined;
  const [node] = report?.nodes ?? [];
  const wave = report && node && { report, node, findings: findings.filter((one) => one.waveId === waveId) };
  // A fault that came back is a new finding, and a vendor asks about the earlier times too.
  const times = records.flatMap(({ key, subject }) =>
    store.findings.ofSubject(subject.id).filter((one) => one.key === key),
  );
  const watched = times.filter(({ source }) => source !== 'wave');
  const moments = watched.flatMap(({ openedAtMs, lastSeenMs }) => [openedAtMs, lastSeenMs]).sort((a, b) => b - a);
  const marks = [nodeId && fileNameOf(fleet.nameOf(nodeId)).slice(0, 50), records[0]?.simulated && 'simulated'];
  return archiveOf(sources, {
    role,
    nodeId,
    stem: [`finding-${records[0]?.id}`, ...marks].filter(Boolean).join('-'),
    findings,
    spans: [
      ...(wave ? spansBehind(wave.node.evidence, wave.findings) : []),
      ...moments.slice(0, MAX_WINDOWS).map((atMs): Span => [atMs, atMs]),
    ],
    period: {
      fromMs: Math.min(
        ...times.map(({ openedAtMs }) => openedAtMs),
        wave?.report.wave.startedAtMs ?? Number.POSITIVE_INFINITY,
      ),
      toMs: Math.max(...records.map(({ lastSeenMs, resolved }) => resolved?.atMs ?? lastSeenMs)),
    },
    wave,
  });
}

/**
 * Includes the findings that it explains. If it is on several nodes, the evidence is from `nodeName`, or else the
 * first.
 */
export function vendorFileOfFinding(
  sources: VendorSources,
  role: Role,
  id: number,
  nodeName?: string,
): Promise<ReportFile> {
  const { store, fleet } = sources;
  const records = [store.findings.get(id) as FindingRecord, ...store.findings.causedBy(id)];
  const nodeIds = records.flatMap((record) => record.nodeIds);
  const nodeId = nodeName === undefined ? (nodeIds[0] ?? '') : fleet.require(nodeName).id;
  if (nodeName !== undefined && !nodeIds.includes(nodeId))
    throw new AirworthyError('not-found', `finding ${id} does not concern ${nodeName}`);
  const own = records.filter((record, place) => place === 0 || record.nodeIds.includes(nodeId));
  return fileOfRecords(sources, role, nodeId, own);
}

/**
 * Covers the node's open failures. If there are none, it takes the last one that was not waived, or else the latest
 * wave.
 */
export function vendorFileOfNode(
  sources: VendorSources,
  role: Role,
  nodeName: string,
  part?: string,
): Promise<ReportFile> {
  const { store, fleet } = sources;
  const { id, name, inventory } = fleet.require(nodeName);
  const failures = ofPart(store.findings.failuresOf(id, MAX_FAILURES), part, inventory && hardwareOf(inventory));
  const open = failures.filter(({ resolved }) => !resolved);
  const last = failures.find(({ resolved }) => !resolved?.note?.startsWith(WAIVED));
  const causeId = last?.causeId ?? last?.id;
  const chosen = open.length > 0 ? open : failures.filter((one) => last && (one.causeId ?? one.id) === causeId);
  chosen.sort(
    (left, right) =>
      Number(left.causeId !== undefined) - Number(right.causeId !== undefined) || right.openedAtMs - left.openedAtMs,
  );
  const [first] = chosen;
  if (first && chosen.some(({ source, waveId }) => source !== 'wave' || waveId !== first.waveId))
    return fileOfRecords(sources, role, id, chosen);
  const waveId = first?.waveId ?? store.verdicts.ofNode(id, 1)[0]?.waveId ?? sources.queue.holderOf(id)?.record.id;
  if (waveId === undefined)
    throw new AirworthyError(
      'conflict',
      `${name} has had no failure${part ? ` of "${part}"` : ''} to send to a vendor`,
    );
  return vendorFileOfWave(sources, role, waveId, id, part);
}
