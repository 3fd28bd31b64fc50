import { gpuSpecs, namesOf } from '../../../shared/catalogue.js';
import { unique } from '../../../shared/collections.js';
import { formatTime } from '../../../shared/format.js';
import { limits } from '../../../shared/limits.js';
import type { NodeEvent } from '../../../shared/model/event.js';
import { gpuSubject, type Subject } from '../../../shared/model/subject.js';
import { nodeNameProblem } from '../../../shared/node-name.js';
import { readPciAddress } from '../../../shared/parsing/read-value.js';
import type { Columns, Frame } from '../../../shared/rules/telemetry/gauges.js';
import { MINUTE_MS } from '../../../shared/units.js';
import type { Page, PagedGpu, Reading } from './page-queries.js';

/** Prometheus's own limit. Samples that are further apart have a gap between them, and not a slow scrape. */
export const STALE_MS = 5 * MINUTE_MS;
/** The readings for which the Xid gauge must lack a code before that counts as gone. One may be a failed scrape. */
const READINGS_TO_FORGET = 2;
/** If two GPUs report one index for this many steps, they are in different machines and neither replaced the other. */
const CLASH_STEPS = 3;
const STEPS_AT_ONCE = 32;

export interface ExportedGpu {
  uuid: string;
  index: number;
  name?: string;
  pciAddress?: string;
  subject: Subject;
  readAtMs: number;
  replacedAtMs?: number;
}

export interface ExportedNode {
  name: string;
  /** Also those that have stopped giving readings. */
  gpus: ExportedGpu[];
  driverVersion?: string;
  /** Where Prometheus scrapes it. */
  instance?: string;
  /** The start of the step in which it was first seen. */
  firstAtMs: number;
  /** Zero before its first reading. */
  readAtMs: number;
}

/** One step of the whole fleet. */
export interface Moment {
  atMs: number;
  /** A frame's values hold only until the next moment. */
  frames: { node: ExportedNode; frame: Frame }[];
  xids: { node: ExportedNode; gpu: ExportedGpu; event: NodeEvent }[];
  /** The GPUs whose Xid gauge is empty again, as it is after a reboot or a restart of the exporter. */
  cleared: string[];
}

interface Followed extends ExportedNode {
  readings: Reading[];
  /** Absent where the GPUs or readings have changed since they were made. */
  columns?: Columns;
  /** Room for the values of `STEPS_AT_ONCE` frames. */
  rows: Float64Array;
}

/** A node while one page is played. */
interface Playing {
  node: Followed;
  paged: PagedGpu[];
  /** Which of them have readings, step by step. */
  isRead: Uint8Array;
  /** The places of those whose Xid gauge is to be followed. */
  withXids: number[];
  /** The node's GPU for each entry of `paged`. `sources` has the values of each column. */
  seats: (ExportedGpu | undefined)[];
  sources?: (Float64Array | undefined)[];
  /** The step at which the node's `rows` begin. */
  firstRow?: number;
}

/** A page holds each series apart. Fetching one value from each of a fleet's would miss the CPU's cache every time. */
function rowAt(playing: Playing, step: number): Float64Array {
  const { sources = [], node } = playing;
  const width = sources.length;
  if (playing.firstRow === undefined || step >= playing.firstRow + STEPS_AT_ONCE) {
    const { rows } = node;
    playing.firstRow = step;
    if (sources.includes(undefined)) rows.fill(Number.NaN);
    for (let column = 0; column < width; column++) {
      const source = sources[column];
      if (!source) continue;
      const count = Math.min(STEPS_AT_ONCE, source.length - step);
      for (let row = 0; row < count; row++) rows[row * width + column] = source[step + row] as number;
    }
  }
  const start = (step - playing.firstRow) * width;
  return node.rows.subarray(start, start + width);
}

function numbered({ uuid, index, name, pciAddress, readAtMs }: Omit<ExportedGpu, 'subject'>): ExportedGpu {
  return { uuid, index, name, pciAddress, readAtMs, replacedAtMs: undefined, subject: gpuSubject({ uuid, index }) };
}

/** Whether more GPUs report at once than have indexes, as when two clusters each have a node of this name. */
function isSeveralNodes(gpus: PagedGpu[], steps: number): boolean {
  const indexCount = unique(gpus.flatMap(({ first, last }) => [first.labels.gpu, last.labels.gpu])).length;
  if (indexCount >= gpus.length) return false;
  const counts = Array.from({ length: steps }, (_, step) => gpus.filter(({ isRead }) => isRead[step]).length);
  const stepsOver = (most: number): number => counts.filter((count) => count > most).length;
  // A page may hold only a step or two of the node.
  return stepsOver(indexCount) >= Math.max(1, Math.min(CLASH_STEPS, stepsOver(0)));
}

/** Follows which GPUs each node has and what their Xid gauges hold, and turns pages into frames and events. */
export class ExportedFleet {
  /** By name, the nodes whose series cannot be judged, and why. */
  readonly problems = new Map<string, string>();
  /** How long a GPU that gives no readings stays in its node's frames. */
  keepsAbsentMs = Number.POSITIVE_INFINITY;
  private readonly followed = new Map<string, Followed>();
  /** By GPU and code, for how many readings the gauge has lacked it. */
  private readonly held: Map<string, Map<number, number>>;

  constructor(
    private readonly stepMs: number,
    heldXids: Record<string, number[]> = {},
  ) {
    this.held = new Map(Object.entries(heldXids).map(([id, codes]) => [id, new Map(codes.map((code) => [code, 0]))]));
  }

  get nodes(): ExportedNode[] {
    return [...this.followed.values()].filter(({ gpus }) => gpus.length > 0);
  }

  named(name: string): ExportedNode | undefined {
    return this.followed.get(name);
  }

  /** The codes that each GPU's gauge shows, so that a later `ExportedFleet` does not report them as new Xids. */
  get heldXids(): Record<string, number[]> {
    return Object.fromEntries([...this.held].map(([id, codes]) => [id, [...codes.keys()]]));
  }

  /** Leaves out the steps that have no sample of any node. */
  *moments({ fromMs, steps, nodes }: Page): Generator<Moment> {
    const all = [...nodes].flatMap(([name, gpus]) => this.begin(name, [...gpus.values()], steps) ?? []);
    for (let step = 0; step < steps; step++) {
      const moment: Moment = { atMs: fromMs + (step + 1) * this.stepMs, frames: [], xids: [], cleared: [] };
      for (const playing of all) this.play(playing, step, moment);
      if (moment.frames.length + moment.xids.length > 0) yield moment;
    }
  }

  private begin(name: string, paged: PagedGpu[], steps: number): Playing | undefined {
    const readings = unique(paged.flatMap((gpu) => [...gpu.readings.keys()]));
    const isSeveral = paged.length * readings.length > limits.seriesPerNode || isSeveralNodes(paged, steps);
    const problem =
      name === ''
        ? 'some series lack the label that names their node'
        : (nodeNameProblem(name) ?? (isSeveral ? `several machines have the name ${name}` : undefined));
    if (problem) return void this.problems.set(name, problem);
    const node = this.followed.get(name) ?? {
      name,
      gpus: [],
      firstAtMs: 0,
      readAtMs: 0,
      readings: [],
      rows: new Float64Array(),
    };
    this.followed.set(name, node);
    const added = readings.filter((reading) => !node.readings.includes(reading));
    if (added.length > 0) {
      // In one order, so that like nodes share a layout.
      const keyOf = ({ metric, labels }: Reading): string => `${metric} ${labels?.counter}`;
      node.readings = [...node.readings, ...added].sort((left, right) => (keyOf(left) < keyOf(right) ? -1 : 1));
      node.columns = undefined;
    }
    const { labels } = paged.map(({ last }) => last).reduce((latest, one) => (one.step > latest.step ? one : latest));
    node.driverVersion = labels.DCGM_FI_DRIVER_VERSION;
    node.instance = labels.instance;
    const seats = paged.map(({ id }) => node.gpus.find(({ uuid }) => uuid === id));
    const withXids = [...paged.entries()].flatMap(([place, gpu]) => (this.keepsItsXids(gpu) ? [] : place));
    const isRead = new Uint8Array(steps * paged.length);
    paged.forEach((gpu, place) => {
      for (let step = 0; step < steps; step++) isRead[step * paged.length + place] = gpu.isRead[step] as number;
    });
    return { node, paged, seats, withXids, isRead, sources: undefined, firstRow: undefined };
  }

  /** Whether the gauge shows throughout the page just what it held before, as most do for weeks. */
  private keepsItsXids({ id, xids }: PagedGpu): boolean {
    const held = this.held.get(id);
    const isKept = ([code, timesMs]: [number, Float64Array]): boolean =>
      held?.get(code) === 0 && !timesMs.includes(Number.NaN);
    return xids.size === (held?.size ?? 0) && [...xids].every(isKept);
  }

  private play(playing: Playing, step: number, moment: Moment): void {
    const { node, paged, isRead } = playing;
    const { atMs } = moment;
    for (const place of playing.withXids) this.followXids(playing, place, step, moment);
    let readCount = 0;
    for (let place = 0; place < paged.length; place++) {
      if (!isRead[step * paged.length + place]) continue;
      (playing.seats[place] ?? this.seat(playing, place, step, moment)).readAtMs = atMs;
      readCount++;
    }
    if (readCount === 0) return;
    if (readCount < node.gpus.length) this.dropAbsent(playing, atMs);
    if (!node.columns || !playing.sources) this.layOut(playing);
    const columns = node.columns as Columns;
    const values = rowAt(playing, step);
    // Where scrapes are further apart than steps, a reading stands for the time since the last.
    const periodMs = atMs - node.readAtMs <= STALE_MS ? atMs - node.readAtMs : this.stepMs;
    node.readAtMs = atMs;
    moment.frames.push({ node, frame: { columns, values, length: 1, periodMs, atMs } });
  }

  /** The gauge repeats its last code on every scrape, so only a code that it did not just hold is an event. */
  private followXids(playing: Playing, place: number, step: number, moment: Moment): void {
    const { node, paged } = playing;
    const { id, xids, isRead } = paged[place] as PagedGpu;
    const held = this.held.get(id) ?? new Map<number, number>();
    for (const [code, lacked] of isRead[step] ? held : []) {
      if ((xids.get(code)?.[step] as number) > 0) continue;
      if (lacked + 1 < READINGS_TO_FORGET) held.set(code, lacked + 1);
      else held.delete(code);
    }
    for (const [code, timesMs] of xids) {
      const atMs = timesMs[step] as number;
      if (Number.isNaN(atMs)) continue;
      if (!held.has(code)) {
        const gpu = playing.seats[place] ?? this.seat(playing, place, step, moment);
        const { subject, readAtMs } = gpu;
        const isUndated = moment.atMs - readAtMs > STALE_MS + this.stepMs;
        const when = isUndated ? `at or before ${formatTime(atMs)}` : `at ${formatTime(atMs)}`;
        const details = { source: 'prometheus', ...(isUndated && { undated: 'true' }) };
        const message = `dcgm-exporter shows Xid ${code} ${when}`;
        const event = { id: `prometheus-${id}-${code}-${atMs}`, kind: 'xid', code, atMs, subject, message, details };
        moment.xids.push({ node, gpu, event });
      }
      held.set(code, 0);
    }
    if (held.size > 0) this.held.set(id, held);
    else if (this.held.delete(id)) moment.cleared.push(id);
  }

  /**
   * A new GPU replaces a silent one at its address, or without addresses one of its index. The others keep their
   * indexes, although the driver numbers them anew when it loses one.
   */
  private seat(playing: Playing, place: number, step: number, { atMs }: Moment): ExportedGpu {
    const { node, paged } = playing;
    const { id: uuid, first } = paged[place] as PagedGpu;
    const { labels } = first;
    const [index, pciAddress] = [Number(labels.gpu) || 0, readPciAddress(labels.pci_bus_id)];
    const isSilent = (gpu: ExportedGpu): boolean => !paged.some(({ id, isRead }) => id === gpu.uuid && isRead[step]);
    const replaced = node.gpus.find(
      (gpu) => (pciAddress && gpu.pciAddress ? gpu.pciAddress === pciAddress : gpu.index === index) && isSilent(gpu),
    );
    // The exporter can be told to write a model's name with hyphens.
    const name =
      gpuSpecs.flatMap(namesOf).find((known) => known.replaceAll(' ', '-') === labels.modelName) ?? labels.modelName;
    const seated = numbered({ uuid, index: replaced?.index ?? index, name, pciAddress, readAtMs: 0 });
    if (replaced) replaced.replacedAtMs = atMs;
    node.firstAtMs ||= atMs - this.stepMs;
    const others = node.gpus.filter((gpu) => gpu !== replaced);
    // One that was lost before the first reading has come back, and the driver has made room for it.
    if (others.some((gpu) => gpu.index === seated.index))
      for (const gpu of others) {
        gpu.index = Number(paged.find(({ id }) => id === gpu.uuid)?.last.labels.gpu ?? gpu.index);
        gpu.subject = gpuSubject(gpu);
      }
    this.reseat(playing, [...others, seated]);
    return seated;
  }

  private dropAbsent(playing: Playing, atMs: number): void {
    const kept = playing.node.gpus.filter(({ readAtMs }) => atMs - readAtMs <= this.keepsAbsentMs);
    if (kept.length < playing.node.gpus.length) this.reseat(playing, kept);
  }

  private reseat(playing: Playing, gpus: ExportedGpu[]): void {
    const { node, paged } = playing;
    node.gpus = gpus.sort((left, right) => left.index - right.index);
    node.columns = undefined;
    playing.seats = paged.map(({ id }) => gpus.find(({ uuid }) => uuid === id));
  }

  private layOut(playing: Playing): void {
    const { node, paged } = playing;
    if (!node.columns) {
      const series = node.gpus.flatMap(({ subject }) => node.readings.map((reading) => ({ ...reading, subject })));
      const subjects = series.map(({ subject }) => subject);
      node.columns = { series, subjectOf: (column) => subjects[column] as Subject };
      node.rows = new Float64Array(series.length * STEPS_AT_ONCE);
    }
    playing.firstRow = undefined;
    playing.sources = node.gpus.flatMap(({ uuid }) => {
      const own = paged.find(({ id }) => id === uuid)?.readings;
      return node.readings.map((reading) => own?.get(reading));
    });
  }
}
