import { compareNames } from '../../shared/collections.js';
import type { Verdict } from '../../shared/model/finding.js';
import type { Judgement } from '../../shared/model/schemas.js';
import type { JudgedVerdict, NodeVerdict, WaveRecord } from '../../shared/waves/wave-record.js';
import type { Database } from './database.js';

const COLUMNS = 'wave_id AS waveId, node_id AS nodeId, name, plan, verdict, judged_at_ms AS judgedAtMs';
const TABLES = 'verdicts JOIN waves ON waves.id = wave_id';

/** A wave whose verdicts are not all stored yet. */
export interface PendingVerdicts {
  /** As it will stand afterwards. */
  wave: WaveRecord;
  /** Only these nodes are judged, again, after a waiver. */
  waivedIds?: string[];
  /** Its outcome and findings are stored, which must not happen twice. */
  hasOutcome?: boolean;
}

export class VerdictStore {
  /** By plan, where `undefined` stands for any. */
  private readonly latestKnown = new Map<string | undefined, ReadonlyMap<string, NodeVerdict>>();

  constructor(private readonly database: Database) {}

  /** A waiver judges a node of a finished wave again, and replaces its verdict. */
  save(waveId: string, node: { id: string; name: string }, judgement: Judgement, atMs: number): void {
    const { verdict, findings, waived, notApplicable } = judgement;
    this.forgetLatest(waveId);
    this.database.run(
      'INSERT OR REPLACE INTO verdicts VALUES (?, ?, ?, ?, ?, ?)',
      waveId,
      node.id,
      node.name,
      verdict,
      atMs,
      JSON.stringify({ findings, waived, notApplicable }),
    );
  }

  ofWave(waveId: string): JudgedVerdict[] {
    return this.judged('WHERE wave_id = ?', waveId).sort((left, right) => compareNames(left.name, right.name));
  }

  failuresOf(waveId: string): JudgedVerdict[] {
    const failures = this.judged("WHERE wave_id = ? AND verdict = 'fail'", waveId);
    return failures.sort((left, right) => compareNames(left.name, right.name));
  }

  /** By node id. */
  byNode(waveId: string): Map<string, JudgedVerdict> {
    return new Map(this.judged('WHERE wave_id = ?', waveId).map((verdict) => [verdict.nodeId, verdict]));
  }

  /** Newest first. */
  ofNode(nodeId: string, limit: number): JudgedVerdict[] {
    return this.judged('WHERE node_id = ? ORDER BY number DESC LIMIT ?', nodeId, limit);
  }

  /** The ids of the node's last passed rechecks of a plan, newest first. */
  passedRechecks(nodeId: string, plan: string, limit: number): string[] {
    const sql = `SELECT wave_id FROM verdicts CROSS JOIN waves ON waves.id = wave_id
      WHERE node_id = ? AND verdict = 'pass' AND purpose = 'recheck' AND plan = ? ORDER BY judged_at_ms DESC LIMIT ?`;
    return this.database.column(sql, nodeId, plan, limit);
  }

  /**
   * Each node's verdict from its latest burn-in, of one plan or of any, by node id. As in `handOverOf`, a wave that
   * was cancelled before it showed anything replaces no verdict.
   */
  latest(plan?: string): ReadonlyMap<string, NodeVerdict> {
    const known = this.latestKnown.get(plan);
    if (known) return known;
    // Waves first, so that years of rechecks are not read.
    const sql = `SELECT ${COLUMNS}, max(iif(state != 'done' AND verdict = 'incomplete', -1.0 / number, number)) AS number
      FROM waves CROSS JOIN verdicts ON waves.id = wave_id
      WHERE purpose != 'recheck' AND purpose = 'burn-in' AND plan = coalesce(?, plan) GROUP BY node_id`;
    const rows = this.database.all<NodeVerdict & { number: number }>(sql, plan ?? null);
    const latest = new Map(rows.map(({ number: _, ...verdict }) => [verdict.nodeId, verdict]));
    // What a transaction has written may yet be rolled back.
    if (!this.database.inTransaction && latest.size > 0) this.latestKnown.set(plan, latest);
    return latest;
  }

  counts(waveId: string): Record<Verdict, number> {
    const sql = 'SELECT verdict, count(*) FROM verdicts WHERE wave_id = ? GROUP BY verdict';
    const rows = this.database.statement(sql).raw().all(waveId) as [Verdict, number][];
    return { pass: 0, fail: 0, incomplete: 0, ...Object.fromEntries(rows) };
  }

  pending(): PendingVerdicts[] {
    return this.database.documents('SELECT pending FROM pending_verdicts');
  }

  pendingOf(waveId: string): PendingVerdicts | undefined {
    return this.pending().find(({ wave }) => wave.id === waveId);
  }

  /** `undefined` says that all are stored. */
  setPending(waveId: string, pending: PendingVerdicts | undefined): void {
    this.forgetLatest(waveId);
    if (pending) this.database.run('REPLACE INTO pending_verdicts VALUES (?, ?)', waveId, JSON.stringify(pending));
    else this.database.run('DELETE FROM pending_verdicts WHERE wave_id = ?', waveId);
  }

  /** A large fleet ends rechecks all day, and those change no latest verdict. */
  private forgetLatest(waveId: string): void {
    if (this.latestKnown.size === 0) return;
    const [purpose] = this.database.column('SELECT purpose FROM waves WHERE id = ?', waveId);
    if (purpose !== 'recheck') this.latestKnown.clear();
  }

  private judged(clause: string, ...values: unknown[]): JudgedVerdict[] {
    return this.database
      .all<NodeVerdict & { judgement: string }>(`SELECT ${COLUMNS}, judgement FROM ${TABLES} ${clause}`, ...values)
      .map(({ judgement, ...verdict }) => ({ ...verdict, ...JSON.parse(judgement) }));
  }
}
