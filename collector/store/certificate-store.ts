import { brotliDecompressSync } from 'node:zlib';
import type {
  CertificateHead,
  CertificateList,
  CertificateSummary,
  Supersession,
} from '../../shared/certificates/certificate.js';
import { splitWaived } from '../../shared/gate/judge-node.js';
import { readingsOf } from '../../shared/search.js';
import { type Database, where } from './database.js';
import { DocumentStore } from './document-store.js';
import { compress } from './packed-json.js';

export interface CertificateQuery {
  id?: string;
  nodeId?: string;
  name?: string;
  waveId?: string;
  standing?: 'current' | 'superseded';
  /** Each of the parts must be in the SQL expression `text`. */
  holding?: { text: string; parts: string[] };
  limit?: number;
  offset?: number;
}

interface Row extends Omit<CertificateSummary, 'simulated' | 'clearsForProduction' | 'superseded' | 'successorId'> {
  successorId: string | null;
  simulated: number;
  clears: number;
  atMs: number | null;
  reason: string;
}

/** The signed file keeps the name that the node had then. People look for it under the present one. */
const NODE_NAME = 'coalesce((SELECT nodes.name FROM nodes WHERE nodes.id = node_id), name)';
const SUCCESSOR = `CASE WHEN superseded_at_ms IS NOT NULL THEN (SELECT newer.id FROM certificates AS newer
  WHERE newer.node_id = certificates.node_id AND newer.superseded_at_ms IS NULL
  AND newer.wave_number >= certificates.wave_number AND (newer.plan = certificates.plan OR newer.clears)) END`;
const COLUMNS = `id, node_id AS nodeId, ${NODE_NAME} AS node, wave_id AS waveId, wave_number AS waveNumber, plan,
  issued_at_ms AS issuedAtMs, simulated, clears, waived_count AS waivedCount, skipped_count AS skippedCount, sha256,
  ${SUCCESSOR} AS successorId,
  superseded_at_ms AS atMs, superseded_reason AS reason`;
const IDENTIFIERS = `keywords || char(10) || lower(${NODE_NAME})`;
const SHOWN_WORDS = `${IDENTIFIERS} || char(10) || 'wave ' || wave_number || char(10)
  || CASE WHEN superseded_at_ms IS NOT NULL THEN 'superseded' WHEN clears THEN 'cleared for production' ELSE 'passed' END
  || iif(simulated, ' simulated', '') || iif(waived_count, ' waived', '') || iif(skipped_count, ' skipped', '')`;

function summaryOf({ simulated, clears, atMs, reason, successorId, ...row }: Row): CertificateSummary {
  const flags = { simulated: simulated === 1, clearsForProduction: clears === 1 };
  return {
    ...row,
    ...flags,
    ...(atMs !== null && { superseded: { atMs, reason } }),
    ...(successorId && { successorId }),
  };
}

function filterOf({ id, nodeId, name, waveId, standing, holding }: CertificateQuery): ReturnType<typeof where> {
  return where([
    ['id = ?', id],
    ['node_id = ?', nodeId],
    [`${NODE_NAME} = ?`, name],
    ['wave_id = ?', waveId],
    ['(superseded_at_ms IS NULL) = ?', standing && Number(standing === 'current')],
    [
      `NOT EXISTS (SELECT 1 FROM json_each(?) WHERE instr(${holding?.text}, value) = 0)`,
      holding && JSON.stringify(holding.parts),
    ],
  ]);
}

/** Signed files never change. Their standing is kept beside them. */
export class CertificateStore {
  private readonly documents: DocumentStore;
  private rulesIds = new WeakMap<Buffer, number>();

  constructor(private readonly database: Database) {
    this.documents = new DocumentStore(database);
  }

  load(): void {
    this.rulesIds = new WeakMap();
  }

  /** The file is its three pieces in a row. `rules` are the same for a whole wave, and are stored once. */
  add(
    head: CertificateHead,
    sha256: string,
    { headJson, opening, rules, ending }: { headJson: string; opening: Buffer; rules: Buffer; ending: string },
  ): void {
    const { id, node, wave, plan, hardware } = head;
    const parts = hardware.gpus.flatMap(({ uuid, serial }) => [uuid, serial]);
    const keywords = [id, node.name, node.rack, plan, hardware.serial, ...parts].join('\n').toLowerCase();
    const sql = `INSERT INTO certificates VALUES (NULL, @id, @nodeId, @name, @waveId, @number, @plan, @issuedAtMs,
      @simulated, @clears, @waivedCount, @sha256, NULL, NULL, @keywords, @skippedCount)`;
    const names = { nodeId: node.id, name: node.name, waveId: wave.id, number: wave.number };
    const flags = { simulated: Number(head.simulated), clears: Number(head.clearsForProduction) };
    const { accepted, skipped } = splitWaived(head.waived);
    const counts = { waivedCount: accepted.length, skippedCount: skipped.length };
    this.database.run(sql, { id, plan, issuedAtMs: head.issuedAtMs, ...names, ...flags, ...counts, sha256, keywords });
    const rulesId = this.rulesIds.get(rules) ?? this.documents.add(rules);
    this.rulesIds.set(rules, rulesId);
    const insert = 'INSERT INTO certificate_files VALUES (?, ?, ?, ?, ?)';
    this.database.run(insert, id, headJson, compress(opening), rulesId, ending);
  }

  /** The newest wave first, and its nodes in their order. */
  find(query: CertificateQuery): CertificateSummary[] {
    const { clause, values } = filterOf(query);
    const sql = `SELECT ${COLUMNS} FROM certificates ${clause} ORDER BY wave_number DESC, position LIMIT ? OFFSET ?`;
    return this.database.all<Row>(sql, ...values, query.limit ?? -1, query.offset ?? 0).map(summaryOf);
  }

  /** `search` is part of a name, id, plan, rack, serial or GPU UUID or, failing that, words that the list shows. */
  page({ search, ...query }: CertificateQuery & { search?: string }): CertificateList {
    const [phrase, words] = readingsOf(search ?? '');
    const readings = [
      { text: IDENTIFIERS, parts: phrase },
      { text: SHOWN_WORDS, parts: phrase },
    ];
    const holding = search
      ? (readings.find((one) => this.count({ holding: one }) > 0) ?? { text: SHOWN_WORDS, parts: words })
      : undefined;
    return { certificates: this.find({ ...query, holding }), total: this.count({ ...query, holding }) };
  }

  private count(query: CertificateQuery): number {
    const { clause, values } = filterOf(query);
    return this.database.column<number>(`SELECT count(*) FROM certificates ${clause}`, ...values)[0] ?? 0;
  }

  head(id: string): CertificateHead | undefined {
    return this.database.documents<CertificateHead>('SELECT head FROM certificate_files WHERE id = ?', id)[0];
  }

  file(id: string): Buffer | undefined {
    const sql = 'SELECT brotli, rules_id AS rulesId, ending FROM certificate_files WHERE id = ?';
    const row = this.database.get<{ brotli: Buffer; rulesId: number | null; ending: string }>(sql, id);
    if (!row) return undefined;
    // Store version 1 kept each file in one piece.
    const rest = row.rulesId === null ? [] : [this.documents.bytes(row.rulesId), Buffer.from(row.ending)];
    return Buffer.concat([brotliDecompressSync(row.brotli), ...rest]);
  }

  /** The first reason stays. */
  supersede(id: string, { atMs, reason }: Supersession): void {
    const sql =
      'UPDATE certificates SET superseded_at_ms = ?, superseded_reason = ? WHERE id = ? AND superseded_at_ms IS NULL';
    this.database.run(sql, atMs, reason, id);
  }

  /** Kept even where the node has no certificate, since a waiver can still earn it one for an earlier wave. */
  addFailure(nodeId: string, { atMs, reason }: Supersession, waveNumber?: number): void {
    this.database.run('INSERT INTO node_failures VALUES (?, ?, ?, ?)', nodeId, waveNumber ?? null, atMs, reason);
  }

  /** The first one in a later wave, or outside any wave since this one ended. */
  failureAfter(nodeId: string, wave: { number: number; endedAtMs: number }): Supersession | undefined {
    const sql = `SELECT at_ms AS atMs, reason FROM node_failures
      WHERE node_id = ? AND coalesce(wave_number > ?, at_ms > ?) ORDER BY at_ms LIMIT 1`;
    return this.database.get<Supersession>(sql, nodeId, wave.number, wave.endedAtMs);
  }
}
