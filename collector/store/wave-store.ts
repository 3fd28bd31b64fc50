import { randomBytes } from 'node:crypto';
import { chunked, groupBy } from '../../shared/collections.js';
import { AirworthyError } from '../../shared/errors.js';
import type { ReferenceSet } from '../../shared/gate/evidence.js';
import type { CheckResult } from '../../shared/model/result.js';
import type { Waiver } from '../../shared/model/schemas.js';
import type { WaveDefinition, WaveOutcome, WaveRecord } from '../../shared/waves/wave-record.js';
import type { Participant, WaveStep } from '../../shared/waves/wave-state.js';
import { type Database, withoutNulls } from './database.js';
import { DocumentStore } from './document-store.js';
import { type Packed, pack, unpack } from './packed-json.js';
import { PackedWaves } from './packed-waves.js';

type Row = Omit<WaveRecord, 'simulated'> & { simulated: number };
type NewWave = Pick<WaveRecord, 'purpose' | 'simulated' | 'retestOf' | 'createdBy' | 'createdAtMs'>;

const COLUMNS = `number, id, state, plan, purpose, simulated, node_count AS nodeCount, retest_of AS retestOf,
  created_by AS createdBy, created_at_ms AS createdAtMs, started_at_ms AS startedAtMs, ended_at_ms AS endedAtMs`;

const NODES_PER_ROW = 256;
/** SQLite uses the partial index `waves_but_rechecks` only for a query that has this exact condition. */
const NO_RECHECK = "purpose != 'recheck'";

/** A definition whose nodes are ready to be stored. Those of a large wave take too long to pack inside a transaction. */
export function withPackedNodes(definition: WaveDefinition): WaveDefinition & { packedNodes: Packed[] } {
  return { ...definition, packedNodes: chunked(definition.nodes, NODES_PER_ROW).map((nodes) => pack(nodes)) };
}

type Storable = WaveDefinition & { packedNodes?: Packed[] };

/** A row holds one or many steps or nodes. A later row replaces the one with the same id, which keeps its place. */
function latestOf<T extends { id: string }>(rows: Packed[]): T[] {
  return [...new Map(rows.flatMap((row) => unpack<T | T[]>(row)).map((one) => [one.id, one])).values()];
}

export class WaveStore {
  private readonly documents: DocumentStore;
  private readonly packed: PackedWaves;

  constructor(private readonly database: Database) {
    this.documents = new DocumentStore(database);
    this.packed = new PackedWaves(database);
  }

  add(wave: NewWave, definition: Storable, previewId?: string): WaveRecord {
    const number = this.database.column<number>('SELECT coalesce(max(number), 0) + 1 FROM waves')[0] ?? 1;
    // The suffix keeps a collector restored from a backup from reusing an id that its agents have seen.
    const id = `w${number}-${randomBytes(2).toString('hex')}`;
    const nodeCount = definition.nodes.filter(({ partner }) => !partner).length;
    const record: WaveRecord = { ...wave, number, id, state: 'queued', plan: definition.plan.name, nodeCount };
    this.database.run(
      `INSERT INTO waves (number, id, state, plan, purpose, simulated, node_count, retest_of, created_by, created_at_ms,
         preview_id)
       VALUES (@number, @id, @state, @plan, @purpose, @simulated, @nodeCount, @retestOf, @createdBy, @createdAtMs,
         @previewId)`,
      { ...record, simulated: Number(wave.simulated), retestOf: wave.retestOf ?? null, previewId: previewId ?? null },
    );
    this.saveDefinition(id, definition);
    return record;
  }

  update({ id, state, startedAtMs, endedAtMs }: WaveRecord): void {
    const sql = 'UPDATE waves SET state = ?, started_at_ms = ?, ended_at_ms = ? WHERE id = ?';
    this.database.run(sql, state, startedAtMs ?? null, endedAtMs ?? null, id);
  }

  /** By id, by number (`7` or `w7`), or `latest`. */
  find(name: string): WaveRecord | undefined {
    if (name === 'latest')
      return this.select(`WHERE ${NO_RECHECK} AND purpose = 'burn-in' ORDER BY number DESC LIMIT 1`)[0];
    return this.select('WHERE id = ? OR number = ?', name, Number(/^w?(\d+)$/.exec(name)?.[1] ?? -1))[0];
  }

  require(name: string): WaveRecord {
    const wave = this.find(name);
    if (wave) return wave;
    throw new AirworthyError(
      'not-found',
      name === 'latest' ? 'no wave has been started yet' : `there is no wave "${name}"`,
    );
  }

  startedFrom(previewId: string): WaveRecord | undefined {
    return this.select('WHERE preview_id = ?', previewId)[0];
  }

  /** Newest first. */
  list(limit: number, { rechecks = true } = {}): WaveRecord[] {
    return this.select(`${rechecks ? '' : `WHERE ${NO_RECHECK}`} ORDER BY number DESC LIMIT ?`, limit);
  }

  /** Oldest first. */
  unfinished(): WaveRecord[] {
    return this.select("WHERE state IN ('queued', 'running') ORDER BY number");
  }

  /** Oldest first. */
  retestsOf(waveId: string): WaveRecord[] {
    return this.select('WHERE retest_of = ? ORDER BY number', waveId);
  }

  saveDefinition(waveId: string, definition: Storable): void {
    const { plan, policy, nodes: _, packedNodes = withPackedNodes(definition).packedNodes, ...rest } = definition;
    const ids = [plan, policy].map((document) => this.documents.add(JSON.stringify(document)));
    this.database.run('REPLACE INTO wave_definitions VALUES (?, ?, ?, ?)', waveId, ...ids, pack(rest));
    this.database.run('DELETE FROM wave_nodes WHERE wave_id = ?', waveId);
    for (const [place, nodes] of packedNodes.entries())
      this.database.run('INSERT INTO wave_nodes VALUES (NULL, ?, ?, ?)', waveId, `+${place}`, nodes);
  }

  /** Replaces one of the definition's nodes. */
  saveNode(waveId: string, node: Participant): void {
    this.database.run('REPLACE INTO wave_nodes VALUES (NULL, ?, ?, ?)', waveId, node.id, pack(node));
  }

  definition(waveId: string): WaveDefinition {
    const sql = 'SELECT nodes FROM wave_nodes WHERE wave_id = ? ORDER BY position';
    const nodes = this.packed.get(waveId)?.nodes ?? latestOf<Participant>(this.database.column(sql, waveId));
    return { ...this.terms(waveId), nodes };
  }

  /** Its definition without the nodes, which in a large wave are nearly all of it. */
  terms(waveId: string): Omit<WaveDefinition, 'nodes'> {
    const sql = 'SELECT plan_id AS planId, policy_id AS policyId, rest FROM wave_definitions WHERE wave_id = ?';
    const row = this.database.get<{ planId: number; policyId: number; rest: Packed }>(sql, waveId);
    if (!row) throw new AirworthyError('corrupt', `the store has lost the definition of wave ${waveId}`);
    const rest = unpack<Omit<WaveDefinition, 'nodes' | 'plan' | 'policy'>>(row.rest);
    return { plan: this.documents.parsed(row.planId), policy: this.documents.parsed(row.policyId), ...rest };
  }

  /** A new round, or one step that has changed. */
  saveSteps(waveId: string, steps: readonly WaveStep[]): void {
    const sql =
      'INSERT INTO wave_steps (id, wave_id, step) VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE SET step = excluded.step';
    const id = `${steps[0]?.id}+${steps.length}`;
    if (steps.length > 0) this.database.run(sql, id, waveId, pack(steps.map((step) => ({ ...step, results: [] }))));
  }

  /** Oldest first, without their results. */
  steps(waveId: string): WaveStep[] {
    const sql = 'SELECT step FROM wave_steps WHERE wave_id = ? ORDER BY position';
    return this.packed.get(waveId)?.steps ?? latestOf(this.database.column(sql, waveId));
  }

  isPacked(wave: WaveRecord): boolean {
    return this.packed.has(wave);
  }

  /** Puts all that it holds into one row, as its differences from `like`. It reads the same afterwards. */
  pack(wave: WaveRecord, results: CheckResult[], like?: WaveRecord): void {
    const { id } = wave;
    const whole = { nodes: this.definition(id).nodes, steps: this.steps(id), results, outcome: this.outcome(id) };
    this.packed.add(wave, whole, like);
    for (const table of ['wave_nodes', 'wave_steps', 'wave_outcomes'])
      this.database.run(`DELETE FROM ${table} WHERE wave_id = ?`, id);
  }

  saveOutcome(waveId: string, outcome: WaveOutcome): void {
    const sql = 'INSERT OR REPLACE INTO wave_outcomes VALUES (?, ?, ?)';
    this.database.run(sql, waveId, JSON.stringify(outcome.reference.majorities), pack(outcome));
  }

  outcome(waveId: string): WaveOutcome | undefined {
    const [row] = this.database.column<Packed>('SELECT outcome FROM wave_outcomes WHERE wave_id = ?', waveId);
    return row === undefined ? this.packed.get(waveId)?.outcome : unpack(row);
  }

  /** The fleet's majorities, each as the latest wave of at least `minNodes` that has it saw it. */
  majorities(simulated: boolean, minNodes: number): ReferenceSet['majorities'] {
    const sql = `SELECT majorities FROM waves CROSS JOIN wave_outcomes ON waves.id = wave_id
      WHERE ${NO_RECHECK} AND simulated = ? AND node_count >= ? AND majorities != '{}' ORDER BY number`;
    return Object.assign({}, ...this.database.documents<ReferenceSet['majorities']>(sql, Number(simulated), minNodes));
  }

  addWaiver(waveId: string, nodeId: string, waiver: Waiver): void {
    this.database.run(
      'INSERT INTO waivers (wave_id, node_id, waiver) VALUES (?, ?, ?)',
      waveId,
      nodeId,
      JSON.stringify(waiver),
    );
  }

  waiverCount(waveId: string): number {
    return this.database.column<number>('SELECT count(*) FROM waivers WHERE wave_id = ?', waveId)[0] ?? 0;
  }

  /** By node id. */
  waivers(waveId: string): Map<string, Waiver[]> {
    const sql = 'SELECT node_id AS nodeId, waiver FROM waivers WHERE wave_id = ? ORDER BY position';
    const rows = this.database.all<{ nodeId: string; waiver: string }>(sql, waveId);
    return new Map(
      [...groupBy(rows, ({ nodeId }) => nodeId)].map(([id, own]) => [id, own.map(({ waiver }) => JSON.parse(waiver))]),
    );
  }

  private select(clause: string, ...values: unknown[]): WaveRecord[] {
    return this.database
      .all<Row>(`SELECT ${COLUMNS} FROM waves ${clause}`, ...values)
      .map((row) => ({ ...withoutNulls(row), simulated: row.simulated === 1 }));
  }
}
