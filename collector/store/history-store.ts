import type { HistoryEntry } from '../../shared/api/monitor-views.js';
import type { Series } from '../../shared/model/sample.js';
import type { Subject } from '../../shared/model/subject.js';
import type { Database } from './database.js';

export interface StoredEntry extends Omit<HistoryEntry, 'node'> {
  subject: Subject;
  nodeId: string;
}

/** How far one of a part's error counters rose on one day, by UTC. */
export interface ErrorCount extends Omit<Series, 'subject'> {
  subject: Pick<Subject, 'id' | 'label'>;
  nodeId: string;
  dayMs: number;
  count: number;
}

/** What happened to each part, in order, and its errors by day. It is only ever added to. */
export class HistoryStore {
  constructor(private readonly database: Database) {}

  add(entry: StoredEntry): void {
    const sql = 'INSERT INTO part_history VALUES (NULL, ?, ?, ?)';
    this.database.run(sql, entry.subject.id, entry.nodeId, JSON.stringify(entry));
  }

  ofSubject(subjectId: string): StoredEntry[] {
    return this.select('subject_id = ?', subjectId);
  }

  /** Of the node, and of its parts while they were in it. */
  ofNode(nodeId: string): StoredEntry[] {
    return this.select('node_id = ?', nodeId);
  }

  /** Whether the wave gave the node baselines, or released it from quarantine. */
  restsOn(nodeId: string, waveId: string): boolean {
    const sql = `SELECT 1 FROM part_history WHERE node_id = ? AND entry ->> 'waveId' = ?
      AND +(entry ->> 'kind') IN ('baseline', 'quarantine')`;
    return this.database.get(sql, nodeId, waveId) !== undefined;
  }

  /** Oldest first, a page at a time, so that the store may be written to in between. */
  *ofKind(kind: StoredEntry['kind'], pageSize: number): Generator<StoredEntry[]> {
    const sql = `SELECT position, entry FROM part_history
      WHERE entry ->> 'kind' = ? AND position > ? ORDER BY position LIMIT ?`;
    for (let after: number | undefined = 0; after !== undefined; ) {
      const rows: { position: number; entry: string }[] = this.database.all(sql, kind, after, pageSize);
      yield rows.map(({ entry }) => JSON.parse(entry));
      after = rows[pageSize - 1]?.position;
    }
  }

  addErrors({ subject, dayMs, metric, labels = {}, nodeId, count }: ErrorCount): void {
    const sql =
      'INSERT INTO error_counts VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count';
    this.database.run(sql, subject.id, dayMs, metric, JSON.stringify(labels), nodeId, subject.label, count);
  }

  /** Of one part, or of all parts while they were in one node. */
  errorsOf(id: string): ErrorCount[] {
    const sql = `SELECT json_object('subject', json_object('id', subject_id, 'label', subject_label), 'nodeId', node_id,
      'dayMs', day_ms, 'metric', metric, 'labels', json(labels), 'count', count)
      FROM error_counts WHERE subject_id = @id OR node_id = @id ORDER BY day_ms`;
    return this.database.documents(sql, { id });
  }

  subjectsStartingWith(prefix: string, limit: number): string[] {
    const sql = 'SELECT DISTINCT subject_id FROM part_history WHERE subject_id >= ? AND subject_id < ? LIMIT ?';
    return this.database.column<string>(sql, prefix, `${prefix}\u{10ffff}`, limit);
  }

  private select(condition: string, value: string): StoredEntry[] {
    return this.database.documents(`SELECT entry FROM part_history WHERE ${condition} ORDER BY position`, value);
  }
}
