// The part of version 2 that SQL cannot do. It writes through the stores, so a later version that changes their
// tables must first give this a copy of what they do now.

import { groupBy } from '../../../shared/collections.js';
import type { WaveDefinition } from '../../../shared/waves/wave-record.js';
import type { Database } from '../database.js';
import { type Baseline, MeasurementStore, type PartMeasurement, partKeyOf } from '../measurement-store.js';
import { WaveStore } from '../wave-store.js';

interface OldTrend {
  id: number;
  cohort: string;
  nodeId: string;
  baseline: Baseline;
}

interface OldPoint {
  trendId: number;
  atMs: number;
  value: number;
  waveId: string;
  stack: string;
  isPeer: number;
  observedSeconds: number | null;
}

/** The old table of baselines only said which values are peers. */
const POINTS = `
  SELECT trend_id AS trendId, point.at_ms AS atMs, value, point.wave_id AS waveId, stack,
    passed.position IS NOT NULL AS isPeer, passed.measurement ->> 'observedSeconds' AS observedSeconds
  FROM trends JOIN trend_points AS point ON trends.id = trend_id
  LEFT JOIN baselines AS passed ON passed.subject_id = trends.subject_id AND passed.wave_id = point.wave_id
    AND passed.measurement ->> 'metric' = baseline ->> '$.measurement.metric' AND passed.measurement ->> 'value' = value
  WHERE trends.id IN (SELECT wanted.value FROM json_each(?) AS wanted) ORDER BY point.at_ms, trend_id`;

function movePart(database: Database, store: MeasurementStore, trends: OldTrend[]): void {
  const nodeId = trends.at(-1)?.nodeId ?? '';
  for (const own of groupBy(trends, ({ baseline }) => `${baseline.waveId} ${baseline.atMs}`).values()) {
    const { nodeId: takenOn, waveId, origin, simulated, atMs } = (own[0] as OldTrend).baseline;
    const all = own.map(({ cohort, baseline }) => ({ ...baseline, cohort }));
    store.addBaselines({ nodeId: takenOn, waveId, origin, simulated, atMs }, all);
  }
  const byId = new Map(trends.map((trend) => [trend.id, trend]));
  const measuredOf = ({ trendId, atMs, value, stack, observedSeconds }: OldPoint): PartMeasurement => {
    const { cohort, baseline } = byId.get(trendId) as OldTrend;
    const { metric, subject, labels, conditions } = baseline.measurement;
    const measurement = { metric, subject, labels, conditions, value, observedSeconds: observedSeconds ?? undefined };
    return { cohort, check: baseline.check, atMs, stack, measurement };
  };
  const points = database.all<OldPoint>(POINTS, JSON.stringify([...byId.keys()]));
  for (const [waveId, own] of groupBy(points, (point) => point.waveId)) {
    store.addRechecks({ nodeId, waveId }, own.map(measuredOf));
    store.addPeers({ nodeId, waveId }, own.filter(({ isPeer }) => isPeer).map(measuredOf));
  }
  // Pairs stayed behind when their GPU moved, so the GPU is placed last.
  const isPair = ({ baseline }: OldTrend): number => Number(baseline.measurement.subject.kind === 'gpu-pair');
  const seats = trends.toSorted((left, right) => isPair(right) - isPair(left));
  for (const [id, seat] of new Map(seats.map((trend) => [trend.baseline.measurement.subject.id, trend.nodeId])))
    store.move(id, seat);
}

export function packVersion1(database: Database): void {
  const measurements = new MeasurementStore(database);
  const all = database.all<{ id: number; subjectId: string }>(
    'SELECT id, subject_id AS subjectId FROM trends ORDER BY id',
  );
  for (const own of groupBy(all, ({ subjectId }) => partKeyOf(subjectId)).values()) {
    const sql = `SELECT json_object('id', id, 'cohort', cohort, 'nodeId', node_id, 'baseline', json(baseline))
      FROM trends WHERE id IN (SELECT value FROM json_each(?)) ORDER BY id`;
    movePart(database, measurements, database.documents(sql, JSON.stringify(own.map(({ id }) => id))));
  }
  const waves = new WaveStore(database);
  for (const id of database.column<string>('SELECT wave_id FROM old_definitions'))
    for (const definition of database.documents<WaveDefinition>(
      'SELECT definition FROM old_definitions WHERE wave_id = ?',
      id,
    ))
      waves.saveDefinition(id, definition);
  database.exec('DROP TABLE baselines; DROP TABLE trends; DROP TABLE trend_points; DROP TABLE old_definitions');
}
