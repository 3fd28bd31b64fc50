import type { CheckResult } from '../../shared/model/result.js';
import { type Database, where } from './database.js';
import { type Packed, packJson, unpack } from './packed-json.js';
import { PackedWaves } from './packed-waves.js';

export interface ResultQuery {
  waveId?: string;
  stepId?: string;
  nodeId?: string;
  check?: string;
  /** Those that came after their step already had a result from that node, in place of those that count. */
  late?: boolean;
  limit?: number;
  newestFirst?: boolean;
}

/** A step's id begins with its wave's. */
function waveIdOf({ waveId, stepId }: ResultQuery): string | undefined {
  return waveId ?? stepId?.split('-', 2).join('-');
}

export class ResultStore {
  private readonly packed: PackedWaves;

  constructor(private readonly database: Database) {
    this.packed = new PackedWaves(database);
  }

  /** A node's first result for a step is the one that counts. A later one is kept as late, and gives false. */
  add(result: CheckResult, json = JSON.stringify(result)): boolean {
    const { stepId, nodeId, waveId, entry, check, endedAtMs } = result;
    const isLate =
      !!this.database.get('SELECT 1 FROM results WHERE step_id = ? AND node_id = ?', stepId, nodeId) ||
      !!this.database.get('SELECT 1 FROM waves JOIN packed_waves USING (number) WHERE id = ?', waveId);
    const insert = 'INSERT INTO results VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)';
    this.database.run(insert, stepId, nodeId, waveId, entry, check, endedAtMs, Number(isLate), packJson(json));
    return !isLate;
  }

  /** In the order of arrival. Those of a packed wave are found only by their wave or their step. */
  find(query: ResultQuery): CheckResult[] {
    const found = [...this.each(query)];
    const waveId = found.length === 0 && !query.late ? waveIdOf(query) : undefined;
    const own = ((waveId && this.packed.get(waveId)?.results) || []).filter((result) =>
      (['stepId', 'nodeId', 'check'] as const).every((field) => result[field] === (query[field] ?? result[field])),
    );
    return waveId ? (query.newestFirst ? own.reverse() : own).slice(0, query.limit) : found;
  }

  /** Of waves that are not packed. Each is decoded only when it is asked for, and the store may be written to meanwhile. */
  *each(query: ResultQuery): Generator<CheckResult> {
    const { clause, values } = where([
      ['wave_id = ?', query.waveId],
      ['step_id = ?', query.stepId],
      ['node_id = ?', query.nodeId],
      ['check_id = ?', query.check],
      ['late = ?', Number(query.late ?? false)],
    ]);
    const sql = `SELECT result FROM results ${clause} ORDER BY position ${query.newestFirst ? 'DESC' : 'ASC'} LIMIT ?`;
    for (const packed of this.database.column<Packed>(sql, ...values, query.limit ?? -1)) yield unpack(packed);
  }

  stepIdsOf(waveId: string, nodeId: string): string[] {
    const sql = 'SELECT step_id FROM results WHERE node_id = ? AND wave_id = ? AND NOT late ORDER BY position';
    return this.database.column(sql, nodeId, waveId);
  }

  /** Once the wave is packed. */
  remove(waveId: string): void {
    this.database.run('DELETE FROM results WHERE wave_id = ? AND NOT late', waveId);
  }
}
