/** A finding held those that it explained inside its JSON. Each becomes a row, with its fields in columns. */
const findings = `
  WITH RECURSIVE embedded (id, member) AS (
    SELECT findings.id, value FROM findings, json_each(record, '$.members')
    UNION ALL SELECT embedded.id, value FROM embedded, json_each(member, '$.members')
  )
  INSERT INTO findings
  SELECT NULL,
    concat(member ->> 'check', '|', member ->> 'rule', '|', member ->> '$.subject.id', '|',
      iif(member ->> 'kind' IN ('missing', 'spread', 'event'), member ->> 'kind', '')),
    member ->> '$.subject.id', resolved_at_ms, coalesce(cause_id, id),
    json_set(json_remove(record, '$.acknowledged', '$.silenced'), '$.finding', json(member), '$.nodeIds', member -> 'nodeIds')
  FROM embedded JOIN findings USING (id);
  UPDATE findings SET key = concat(key, '#', id) WHERE resolved_at_ms IS NULL AND EXISTS (
    SELECT 1 FROM findings AS older WHERE older.key = findings.key AND older.id < findings.id AND older.resolved_at_ms IS NULL
  );

  ALTER TABLE findings RENAME TO old_findings;
  CREATE TABLE findings (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL,
    source TEXT NOT NULL,
    kind TEXT NOT NULL,
    effect TEXT NOT NULL,
    check_id TEXT NOT NULL,
    rule TEXT NOT NULL,
    subject_id TEXT NOT NULL,
    metric TEXT,
    value REAL,
    reference REAL,
    message TEXT NOT NULL,
    action TEXT NOT NULL,
    remedy TEXT,
    wave_id TEXT,
    opened_at_ms REAL NOT NULL,
    last_seen_ms REAL NOT NULL,
    resolved_at_ms REAL,
    returns INTEGER NOT NULL,
    cause_id INTEGER,
    details TEXT NOT NULL
  );
  INSERT INTO findings
  SELECT id, key, record ->> 'source', finding ->> 'kind', finding ->> 'effect', finding ->> 'check', finding ->> 'rule',
    subject_id, finding ->> 'metric', finding ->> 'value', finding ->> 'reference', finding ->> 'message',
    finding ->> 'action', NULL, record ->> 'waveId', record ->> 'openedAtMs', record ->> 'lastSeenMs', resolved_at_ms,
    record ->> 'returns', cause_id,
    json_patch('{}', json_object(
      'subject', finding -> 'subject', 'entry', finding -> 'entry', 'evidence', finding -> 'evidence',
      'marginal', finding -> 'marginal', 'simulated', record -> 'simulated', 'curedByReboot', record -> 'curedByReboot',
      'acknowledged', record -> 'acknowledged', 'silenced', record -> 'silenced', 'resolved', record -> 'resolved'
    ))
  FROM (SELECT *, record -> 'finding' AS finding FROM old_findings);

  CREATE TABLE finding_nodes (
    finding_id INTEGER NOT NULL, place INTEGER NOT NULL, node_id TEXT NOT NULL, PRIMARY KEY (finding_id, place)
  ) WITHOUT ROWID;
  INSERT INTO finding_nodes SELECT old_findings.id, node.key, node.value FROM old_findings, json_each(record, '$.nodeIds') AS node;
  DROP TABLE old_findings;

  CREATE TABLE finding_occurrences (
    id INTEGER PRIMARY KEY,
    finding_id INTEGER NOT NULL,
    from_ms REAL NOT NULL,
    to_ms REAL NOT NULL,
    value REAL,
    wave_id TEXT,
    event_id TEXT
  );
  INSERT INTO finding_occurrences SELECT NULL, id, opened_at_ms, last_seen_ms, value, wave_id, NULL FROM findings;

  CREATE INDEX events_by_boot ON events (node_id, event ->> '$.details.bootId')
    WHERE event ->> '$.details.bootId' IS NOT NULL;
  CREATE INDEX part_history_by_kind ON part_history (entry ->> 'kind');
  CREATE INDEX findings_by_key ON findings (key);
  CREATE INDEX findings_by_subject ON findings (subject_id);
  CREATE INDEX findings_by_resolution ON findings (resolved_at_ms);
  CREATE INDEX findings_by_cause ON findings (cause_id);
  CREATE INDEX finding_nodes_by_node ON finding_nodes (node_id);
  CREATE INDEX finding_occurrences_by_finding ON finding_occurrences (finding_id);
`;

/** Baselines, trends and their points become one history, which `packVersion1` fills. */
const measurements = `
  CREATE TABLE parts (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, node_id TEXT NOT NULL, subjects TEXT NOT NULL);
  CREATE INDEX parts_by_node ON parts (node_id);
  CREATE TABLE part_layouts (id INTEGER PRIMARY KEY, columns TEXT NOT NULL);
  CREATE TABLE rechecked_layouts (position INTEGER PRIMARY KEY AUTOINCREMENT, layout_id INTEGER NOT NULL UNIQUE);
  CREATE TABLE part_passes (
    id INTEGER PRIMARY KEY,
    part_id INTEGER NOT NULL,
    is_baseline INTEGER NOT NULL,
    wave_id TEXT NOT NULL,
    layout_id INTEGER NOT NULL,
    pass TEXT NOT NULL,
    UNIQUE (part_id, is_baseline, wave_id, layout_id)
  );
  CREATE INDEX part_passes_by_layout ON part_passes (layout_id);
  CREATE TABLE part_measurements (
    part_id INTEGER NOT NULL, at_ms REAL NOT NULL, wave_id TEXT NOT NULL, numbers BLOB NOT NULL,
    PRIMARY KEY (part_id, at_ms, wave_id)
  ) WITHOUT ROWID;

  CREATE TABLE digest_baselines (
    position INTEGER PRIMARY KEY,
    subject_id TEXT NOT NULL,
    cohort TEXT NOT NULL,
    simulated INTEGER NOT NULL,
    wave_id TEXT NOT NULL,
    document_id INTEGER NOT NULL,
    UNIQUE (subject_id, cohort, simulated)
  );
  CREATE INDEX digest_baselines_by_cohort ON digest_baselines (cohort);

  CREATE TABLE error_counts (
    subject_id TEXT NOT NULL,
    day_ms INTEGER NOT NULL,
    metric TEXT NOT NULL,
    labels TEXT NOT NULL,
    node_id TEXT NOT NULL,
    subject_label TEXT NOT NULL,
    count REAL NOT NULL,
    PRIMARY KEY (subject_id, day_ms, metric, labels, node_id)
  ) WITHOUT ROWID;
  CREATE INDEX error_counts_by_node ON error_counts (node_id);
`;

/** One table of cursors serves all that follows the store. Drift starts at the beginning, and so looks at each cohort once. */
const state = `
  CREATE TABLE cursors (name TEXT PRIMARY KEY, position TEXT NOT NULL) WITHOUT ROWID;
  INSERT INTO cursors SELECT name, value FROM monitor_state WHERE kind = 'cursor';
  INSERT INTO cursors SELECT name, json_object('segment', segment, 'block', block, 'sentSamples', sent_samples,
    'refusedSamples', refused_samples, 'missedSegments', missed_segments) FROM export_cursors;
  CREATE TABLE held_blocks (
    name TEXT NOT NULL, segment INTEGER NOT NULL, block INTEGER NOT NULL, PRIMARY KEY (name, segment, block)
  ) WITHOUT ROWID;
  CREATE TABLE node_records (node_id TEXT PRIMARY KEY, record TEXT NOT NULL);
  INSERT INTO node_records SELECT name, value FROM monitor_state WHERE kind = 'node';
  CREATE TABLE drained_nodes (name TEXT PRIMARY KEY) WITHOUT ROWID;
  INSERT INTO drained_nodes SELECT name FROM monitor_state WHERE kind = 'drained';
  DROP TABLE monitor_state;
  DROP TABLE export_cursors;
  ALTER TABLE wave_conclusions RENAME TO pending_verdicts;
  ALTER TABLE pending_verdicts RENAME conclusion TO pending;
  ALTER TABLE certificates ADD COLUMN skipped_count INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE alerts RENAME told TO delivered;
`;

const identity = `
  CREATE TABLE name_claims (node_id TEXT PRIMARY KEY, claim TEXT NOT NULL) WITHOUT ROWID;
  CREATE TABLE gpu_serials (uuid TEXT PRIMARY KEY, serial TEXT NOT NULL) WITHOUT ROWID;
  INSERT OR IGNORE INTO gpu_serials
    SELECT value ->> 'uuid', value ->> 'serial' FROM node_inventories, json_each(inventory, '$.gpus');
  CREATE TABLE clock_offsets (node_id TEXT NOT NULL, from_ms REAL NOT NULL, offset_ms REAL NOT NULL);
  CREATE INDEX clock_offsets_by_node ON clock_offsets (node_id, from_ms);
`;

const access = `
  ALTER TABLE tokens ADD COLUMN held_at_ms REAL;
  CREATE TABLE node_authorities (node_id TEXT PRIMARY KEY, pin TEXT NOT NULL) WITHOUT ROWID;
`;

const jobs = `
  CREATE TABLE jobs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL,
    raw_id TEXT,
    stem TEXT NOT NULL,
    group_id TEXT,
    start_ms REAL NOT NULL,
    end_ms REAL NOT NULL,
    has_failed INTEGER NOT NULL,
    record TEXT NOT NULL,
    UNIQUE (id, start_ms)
  );
  CREATE INDEX jobs_by_raw_id ON jobs (raw_id) WHERE raw_id IS NOT NULL;
  CREATE INDEX jobs_by_stem ON jobs (stem);
  CREATE INDEX jobs_by_group ON jobs (group_id) WHERE group_id IS NOT NULL;
  CREATE INDEX jobs_by_end ON jobs (end_ms, start_ms, has_failed);
  CREATE TABLE job_nodes (
    node TEXT NOT NULL,
    end_ms REAL NOT NULL,
    job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    start_ms REAL NOT NULL,
    PRIMARY KEY (node, end_ms, job)
  ) WITHOUT ROWID;
  CREATE INDEX job_nodes_by_job ON job_nodes (job);
`;

const waves = `
  ALTER TABLE waves ADD COLUMN preview_id TEXT;
  CREATE UNIQUE INDEX waves_by_preview ON waves (preview_id) WHERE preview_id IS NOT NULL;
  CREATE INDEX waves_unfinished ON waves (number) WHERE state IN ('queued', 'running');
  CREATE INDEX waves_but_rechecks ON waves (number) WHERE purpose != 'recheck';
  CREATE INDEX waves_by_first ON waves (retest_of) WHERE retest_of IS NOT NULL;
  CREATE TABLE documents (id INTEGER PRIMARY KEY, sha256 BLOB NOT NULL UNIQUE, brotli BLOB NOT NULL);
  ALTER TABLE wave_definitions RENAME TO old_definitions;
  CREATE TABLE wave_definitions (
    wave_id TEXT PRIMARY KEY, plan_id INTEGER NOT NULL, policy_id INTEGER NOT NULL, rest BLOB NOT NULL
  ) WITHOUT ROWID;
  CREATE TABLE wave_nodes (
    position INTEGER PRIMARY KEY, wave_id TEXT NOT NULL, id TEXT NOT NULL, nodes BLOB NOT NULL, UNIQUE (wave_id, id)
  );
  CREATE TABLE packed_waves (number INTEGER PRIMARY KEY, base_number INTEGER, body BLOB NOT NULL);
  ALTER TABLE outputs ADD COLUMN is_shared INTEGER NOT NULL DEFAULT 1;
  ALTER TABLE certificate_files ADD COLUMN rules_id INTEGER;
  ALTER TABLE certificate_files ADD COLUMN ending TEXT;
`;

export const version2 = waves + findings + measurements + state + jobs + identity + access;
