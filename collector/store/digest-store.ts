import type { Digests } from '../../shared/model/digests.js';
import type { WaveRecord } from '../../shared/waves/wave-record.js';
import { type Database, where } from './database.js';
import { DocumentStore } from './document-store.js';

const MAX_BORROWED_VOTERS = 16;
const MAX_REMEMBERED = 256;

type Values = Digests['values'];
type DigestBaseline = { subjectId: string; values: Values };

/** The hashes that each GPU gave in the first wave that it passed, for each cohort that it has been in. */
export class DigestStore {
  // Like GPUs give the same hashes, so a fleet has only a few sets of them.
  private readonly documents: DocumentStore;
  private readonly valuesById = new Map<number, Values>();
  private ids = new WeakMap<Values, number>();

  constructor(private readonly database: Database) {
    this.documents = new DocumentStore(database);
  }

  load(): void {
    this.valuesById.clear();
    this.ids = new WeakMap();
  }

  /** A baseline that is there stays, unless it is `renewed`. Call it inside a commit. */
  add(wave: WaveRecord, cohort: string, { subjectId, values }: DigestBaseline, renewed: boolean): void {
    const existing = 'SELECT 1 FROM digest_baselines WHERE subject_id = ? AND cohort = ? AND simulated = ?';
    if (!renewed && this.database.get(existing, subjectId, cohort, Number(wave.simulated))) return;
    const id = this.ids.get(values) ?? this.documents.add(JSON.stringify(values));
    this.ids.set(values, id);
    const sql = 'REPLACE INTO digest_baselines VALUES (NULL, ?, ?, ?, ?, ?)';
    this.database.run(sql, subjectId, cohort, Number(wave.simulated), wave.id, id);
  }

  /** That of one GPU, or else the latest few. Equal values are one object. */
  find(simulated: boolean, cohort: string, subjectId?: string): DigestBaseline[] {
    const { clause, values } = where([
      ['subject_id = ?', subjectId],
      ['cohort = ?', cohort],
      ['simulated = ?', Number(simulated)],
    ]);
    const sql = `SELECT subject_id AS subjectId, document_id AS id FROM digest_baselines ${clause}
      ORDER BY position DESC LIMIT ${MAX_BORROWED_VOTERS}`;
    return this.database
      .all<{ subjectId: string; id: number }>(sql, ...values)
      .map((row) => ({ subjectId: row.subjectId, values: this.valuesOf(row.id) }));
  }

  /** One GPU's baselines, for every cohort that it has been in. */
  ofSubject(simulated: boolean, subjectId: string): { cohort: string; waveId: string; values: Values }[] {
    const sql = `SELECT cohort, wave_id AS waveId, document_id AS id FROM digest_baselines
      WHERE subject_id = ? AND simulated = ? ORDER BY position`;
    return this.database
      .all<{ cohort: string; waveId: string; id: number }>(sql, subjectId, Number(simulated))
      .map(({ id, ...row }) => ({ ...row, values: this.valuesOf(id) }));
  }

  private valuesOf(id: number): Values {
    if (this.valuesById.size > MAX_REMEMBERED) this.valuesById.clear();
    const values = this.valuesById.get(id) ?? this.documents.parsed<Values>(id);
    this.valuesById.set(id, values);
    return values;
  }
}
