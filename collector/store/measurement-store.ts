import type { RecheckPoint } from '../../shared/api/monitor-views.js';
import { groupBy, memoized, unique } from '../../shared/collections.js';
import { cohortKey } from '../../shared/gate/evidence.js';
import type { Measurement } from '../../shared/model/measurement.js';
import type { Series } from '../../shared/model/sample.js';
import type { Subject } from '../../shared/model/subject.js';
import type { PeerValue } from '../../shared/rules/peers.js';
import type { Database } from './database.js';
import { type Column, LayoutStore } from './layout-store.js';
import { decodeValues, encodeValues, readValues, type SeriesReader } from './part-values.js';

/** A measurement of a part, from a wave that it passed, that later ones are held against. */
export interface Baseline {
  nodeId: string;
  waveId: string;
  check: string;
  /** `adopted` is a running fleet's present state, taken without a burn-in. */
  origin: 'burn-in' | 'adopted';
  simulated: boolean;
  atMs: number;
  stack: string;
  measurement: Measurement;
}

/** One series of a part, from one baseline until the next. */
export interface Trend {
  seriesId: number;
  /** Where the part was last measured. */
  nodeId: string;
  cohort: string;
  baseline: Baseline;
  /** When its baseline was renewed. Absent for the one that holds now. */
  untilMs?: number;
  /** Where its rechecks are: the part's row id, and the subject's place in it. */
  partId: number;
  subject: number;
}

export interface PartMeasurement extends Pick<Baseline, 'check' | 'atMs' | 'stack' | 'measurement'> {
  cohort: string;
}

export interface PastMeasurement extends Omit<Series, 'subject'>, RecheckPoint {
  isBaseline: boolean;
}

type Occasion = Pick<Baseline, 'nodeId' | 'waveId'>;
type BaselineOccasion = Pick<Baseline, 'nodeId' | 'waveId' | 'origin' | 'simulated' | 'atMs'>;

/** A GPU with the pairs that begin at it, or a node with its ports, mounts and components. */
interface Part {
  id: number;
  /** Only ever added to. Each has the node and slot in which it was last measured. */
  subjects: { id: string; slot?: string; nodeId: string }[];
}

/** What a part gave in a wave that it passed. With `baseline`, these are its baselines, and otherwise only peers. */
interface Pass {
  baseline?: BaselineOccasion;
  times: number[];
  /** By place in the part, as they were named then. */
  subjects: (Subject | null)[];
  values: Omit<Measurement, 'metric' | 'subject' | 'labels' | 'conditions'>[];
}

type PassRow = { id: number; layoutId: number; pass: string };
type Peers = Map<string, PeerValue & { atMs: number }>;

/** More peers would not improve a cohort's summary, which each round of a small wave works out again. */
const MAX_PEERS = 16_384;
/** A series is numbered by the row and column of its first baseline. */
const COLUMNS_PER_ROW = 2 ** 20;

/** By check, not by plan entry: a recheck compares with the same check wherever it stood in the burn-in. */
export function historyCohort(simulated: boolean, check: string, measurement: Measurement): string {
  return cohortKey(simulated ? `simulated ${check}` : check, measurement);
}

export function partKeyOf(subjectId: string): string {
  return /^(?!(link|rack|switch|fleet)\/)[^>/]+/.exec(subjectId)?.[0] ?? subjectId;
}

export function isCurrent({ untilMs }: Trend): boolean {
  return untilMs === undefined;
}

function notePeer(peers: Peers, peer: PeerValue & { atMs: number }): void {
  if ((peers.get(peer.subjectId)?.atMs ?? Number.NEGATIVE_INFINITY) > peer.atMs) return;
  peers.delete(peer.subjectId);
  peers.set(peer.subjectId, peer);
  if (peers.size > MAX_PEERS) peers.delete(peers.keys().next().value as string);
}

/**
 * Each part's measurements over its life, on whichever nodes it has been. A row holds all that one wave measured of one
 * part, since a row for each value would take ten times the room and the time. Write to it inside a commit.
 */
export class MeasurementStore {
  private readonly layouts: LayoutStore;
  /** By cohort, of those that have been asked for. Each has the newest last. */
  private readonly peers = new Map<string, Peers>();

  constructor(private readonly database: Database) {
    this.layouts = new LayoutStore(database);
  }

  load(): void {
    this.layouts.load();
    this.peers.clear();
  }

  /** Adding a wave's again changes nothing. */
  addRechecks({ nodeId, waveId }: Occasion, all: readonly PartMeasurement[]): void {
    for (const { partId, layoutId, times, own } of this.rowsOf(nodeId, all)) {
      const values = own.map(({ measurement }) => measurement.value);
      const insert = 'INSERT OR IGNORE INTO part_measurements VALUES (?, ?, ?, ?)';
      this.database.run(insert, partId, Math.max(...times), waveId, encodeValues(layoutId, times, values));
      this.database.run('REPLACE INTO rechecked_layouts VALUES (NULL, ?)', layoutId);
    }
  }

  /** Baselines also count as peers. */
  addBaselines(baseline: BaselineOccasion, all: readonly PartMeasurement[]): void {
    this.addPasses(baseline, all, baseline);
  }

  /** They passed a burn-in, so a small wave may be compared with them. */
  addPeers(occasion: Occasion, all: readonly PartMeasurement[]): void {
    this.addPasses(occasion, all);
  }

  /** A GPU's series go with it. Those of its pairs are of its old seat, and show on neither node. */
  move(subjectId: string, nodeId: string): void {
    const [part] = this.parts('key = ?', partKeyOf(subjectId));
    const subjects = part?.subjects.map((subject) => (subject.id === subjectId ? { ...subject, nodeId } : subject));
    if (subjects) this.savePart(partKeyOf(subjectId), nodeId, subjects, part?.id);
  }

  trendsOfSubject(subjectId: string): Trend[] {
    const trends = this.parts('key = ?', partKeyOf(subjectId)).flatMap((part) => this.trendsOf(part));
    return trends.filter(({ baseline }) => baseline.measurement.subject.id === subjectId);
  }

  /** The oldest baselines first. With `cohorts`, only theirs. */
  trendsOfNode(nodeId: string, cohorts?: ReadonlySet<string>): Trend[] {
    return this.parts('node_id = ?', nodeId)
      .flatMap((part) => this.trendsOf(part, cohorts))
      .filter((trend) => trend.nodeId === nodeId)
      .sort((left, right) => left.baseline.atMs - right.baseline.atMs);
  }

  /** Gives each reader what was measured after its trend's baseline. A part's rows are read once for all its readers. */
  readRechecks(readers: readonly (SeriesReader & { trend: Trend })[]): void {
    for (const [partId, own] of groupBy(readers, ({ trend }) => trend.partId))
      readValues(this.database, this.layouts, partId, own);
  }

  /** The last `limit` that were measured after its baseline, oldest first. */
  rechecksOf(trend: Trend, limit = Number.POSITIVE_INFINITY): RecheckPoint[] {
    const points: RecheckPoint[] = [];
    this.readRechecks([
      { trend, left: limit, take: (value, atMs, stack, waveId) => points.push({ atMs, value, waveId, stack }) },
    ]);
    return points.reverse();
  }

  /** Its baselines, and then its other values, oldest first. */
  ofSubject(subjectId: string): PastMeasurement[] {
    const [part] = this.parts('key = ?', partKeyOf(subjectId));
    const place = part?.subjects.findIndex(({ id }) => id === subjectId) ?? -1;
    if (!part || place < 0) return [];
    const past = this.trendsOfSubject(subjectId).map(({ baseline: { measurement, atMs, waveId } }): PastMeasurement => {
      const { metric, labels, value } = measurement;
      return { metric, labels, atMs, value, waveId, isBaseline: true };
    });
    const sql = 'SELECT wave_id AS waveId, numbers FROM part_measurements WHERE part_id = ? ORDER BY at_ms';
    for (const { waveId, numbers } of this.database.all<{ waveId: string; numbers: Buffer }>(sql, part.id)) {
      for (const {
        column: { subject, metric, labels },
        value,
        atMs,
      } of decodeValues(this.layouts, numbers))
        if (subject === place) past.push({ metric, labels, atMs, value, waveId, isBaseline: false });
    }
    return past;
  }

  /** Each part's latest value from a wave that it passed, of the parts that passed last. */
  peersOf(cohort: string): PeerValue[] {
    const peers = this.peers.get(cohort) ?? this.readPeers(cohort);
    this.peers.set(cohort, peers);
    return [...peers.values()];
  }

  /** Rises with each recheck. */
  lastPosition(): number {
    return this.database.column<number>('SELECT coalesce(max(position), 0) FROM rechecked_layouts')[0] ?? 0;
  }

  /** A column of each cohort that has been rechecked since `position`. */
  cohortsAfter(position: number): Column[] {
    const ids = this.database.column<number>('SELECT layout_id FROM rechecked_layouts WHERE position > ?', position);
    return [...new Map(ids.flatMap((id) => this.layouts.columnsOf(id)).map((one) => [one.cohort, one])).values()];
  }

  private addPasses({ nodeId, waveId }: Occasion, all: readonly PartMeasurement[], baseline?: BaselineOccasion): void {
    for (const { partId, layoutId, times, subjects, own } of this.rowsOf(nodeId, all)) {
      const values = own.map(({ measurement: { value, expected, repeats, observedSeconds, note } }) => {
        return { value, expected, repeats, observedSeconds, note };
      });
      const pass = JSON.stringify({ baseline, times, subjects, values } satisfies Pass);
      const insert = 'INSERT OR IGNORE INTO part_passes VALUES (NULL, ?, ?, ?, ?, ?)';
      this.database.run(insert, partId, Number(baseline !== undefined), waveId, layoutId, pass);
    }
    for (const { cohort, atMs, measurement } of all) {
      const peers = this.peers.get(cohort);
      if (!peers) continue;
      const { subject, value, observedSeconds } = measurement;
      notePeer(peers, { subjectId: subject.id, slot: subject.slot, value, observedSeconds, atMs });
    }
  }

  private readPeers(cohort: string): Peers {
    const sql = 'SELECT id FROM part_passes WHERE layout_id IN (SELECT value FROM json_each(?)) ORDER BY id DESC';
    const newestFirst: Peers = new Map();
    for (const id of this.database.column<number>(sql, JSON.stringify(this.layouts.idsWith(cohort)))) {
      if (newestFirst.size >= MAX_PEERS) break;
      const [row] = this.passes('id = ?', id) as [PassRow];
      const { times, subjects, values }: Pass = JSON.parse(row.pass);
      for (const [place, column] of this.layouts.columnsOf(row.layoutId).entries()) {
        if (column.cohort !== cohort) continue;
        const [{ id: subjectId, slot }, atMs = 0] = [subjects[column.subject] as Subject, times[column.time]];
        const { value, observedSeconds } = values[place] as Measurement;
        if (atMs > (newestFirst.get(subjectId)?.atMs ?? Number.NEGATIVE_INFINITY))
          newestFirst.set(subjectId, { subjectId, slot, value, observedSeconds, atMs });
      }
    }
    return new Map([...newestFirst].reverse());
  }

  /** Sorts a node's measurements by part, and notes each part as being in that node. */
  private *rowsOf(
    nodeId: string,
    all: readonly PartMeasurement[],
  ): Generator<Pick<Pass, 'times' | 'subjects'> & { partId: number; layoutId: number; own: PartMeasurement[] }> {
    const keyOf = memoized(({ id }: Subject) => partKeyOf(id));
    for (const [key, own] of groupBy(all, ({ measurement }) => keyOf(measurement.subject))) {
      const [stored] = this.parts('key = ?', key);
      const subjects = stored?.subjects ?? [];
      const measured: Subject[] = [];
      const times = unique(own.map(({ atMs }) => atMs));
      const columns = own.map(({ cohort, check, stack, atMs, measurement }): Column => {
        const { metric, labels, conditions, subject } = measurement;
        let place = measured.indexOf(subject);
        if (place < 0) {
          const known = subjects.findIndex(({ id }) => id === subject.id);
          place = known < 0 ? subjects.length : known;
          subjects[place] = { id: subject.id, slot: subject.slot, nodeId };
          measured[place] ??= subject;
        }
        return { cohort, check, stack, metric, labels, conditions, subject: place, time: times.indexOf(atMs) };
      });
      const partId = this.savePart(key, nodeId, subjects, stored?.id);
      const bySubjectPlace = subjects.map((_, place) => measured[place] ?? null);
      yield { partId, layoutId: this.layouts.idOf(columns), times, subjects: bySubjectPlace, own };
    }
  }

  /** Gives the part's id. `id` is absent for a new part. */
  private savePart(key: string, nodeId: string, subjects: Part['subjects'], id?: number): number {
    const text = JSON.stringify(subjects);
    if (id === undefined)
      return Number(this.database.run('INSERT INTO parts VALUES (NULL, ?, ?, ?)', key, nodeId, text).lastInsertRowid);
    const sql = `UPDATE parts SET node_id = @nodeId, subjects = @text
      WHERE id = @id AND (node_id != @nodeId OR subjects != @text)`;
    this.database.run(sql, { id, nodeId, text });
    return id;
  }

  private parts(condition: string, value: string): Part[] {
    return this.database
      .all<{ id: number; subjects: string }>(`SELECT id, subjects FROM parts WHERE ${condition} ORDER BY id`, value)
      .map(({ id, subjects }) => ({ id, subjects: JSON.parse(subjects) }));
  }

  private passes(condition: string, value: number): PassRow[] {
    const sql = `SELECT id, layout_id AS layoutId, pass FROM part_passes WHERE ${condition} ORDER BY id`;
    return this.database.all<PassRow>(sql, value);
  }

  private trendsOf(part: Part, cohorts?: ReadonlySet<string>): Trend[] {
    const trends: Trend[] = [];
    for (const row of this.passes('part_id = ? AND is_baseline = 1', part.id)) {
      const pass: Required<Pass> = JSON.parse(row.pass);
      const { nodeId, waveId, origin, simulated, atMs } = pass.baseline;
      const earlier = [...trends];
      for (const [place, column] of this.layouts.columnsOf(row.layoutId).entries()) {
        const { cohort, check, stack, metric, labels, conditions, subject } = column;
        if (cohorts && !cohorts.has(cohort)) continue;
        const own = pass.values[place] as Measurement;
        const measurement: Measurement = {
          metric,
          subject: pass.subjects[subject] as Subject,
          value: own.value,
          conditions,
        };
        if (labels) measurement.labels = labels;
        Object.assign(measurement, own);
        const renewed = earlier.findLast((trend) => trend.subject === subject && trend.cohort === cohort);
        if (renewed) renewed.untilMs = atMs;
        trends.push({
          seriesId: renewed?.seriesId ?? row.id * COLUMNS_PER_ROW + place,
          nodeId: part.subjects[subject]?.nodeId ?? nodeId,
          cohort,
          baseline: { nodeId, waveId, check, origin, simulated, atMs, stack, measurement },
          untilMs: undefined,
          partId: part.id,
          subject,
        });
      }
    }
    return trends;
  }
}
