// Reads the collector's files as docs/internals/protocol.md describes them, with none of the product's code.

import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { inflateRawSync } from 'node:zlib';
import Database from 'better-sqlite3';
import { unpack } from '../../../collector/store/packed-json.js';
import { columnsOf, messageOf, outputOf } from './content.js';

export function select(path, sql) {
  const database = new Database(path, { readonly: true });
  try {
    return database.prepare(sql).all();
  } finally {
    database.close();
  }
}

/** Whether the main database has all that was acknowledged. */
export function isFiled(dataDir) {
  const [{ id }] = select(join(dataDir, 'inbox.db'), 'SELECT max(id) AS id FROM entries');
  const [cursor] = select(join(dataDir, 'airworthy.db'), "SELECT position FROM cursors WHERE name = 'inbox'");
  return id <= Number(cursor?.position ?? 0);
}

export function selectBlocks(dataDir) {
  const folder = join(dataDir, 'samples');
  const files = readdirSync(folder).filter((name) => name.endsWith('.db'));
  return files.flatMap((name) => select(join(folder, name), 'SELECT * FROM blocks'));
}

function decodeColumns(block) {
  const body = inflateRawSync(block.subarray(31));
  let offset = 0;
  const unsigned = () => (body[offset] < 128 ? body[offset++] : body[offset++] - 128 + 128 * unsigned());
  const signed = (value) => (value % 2 ? -(value + 1) / 2 : value / 2);
  return Array.from({ length: block.readUInt16LE(25) }, () => {
    assert.equal(unsigned(), 2, 'a column of noise is stored as deltas');
    let value = 0;
    return Array.from({ length: block.readUInt32LE(27) }, () => (value += signed(unsigned())));
  });
}

const numbersOfVerified = new Map();

function numberOfBlock(body) {
  const digest = createHash('sha1').update(body).digest('latin1');
  if (!numbersOfVerified.has(digest)) {
    const columns = decodeColumns(body);
    assert.deepEqual(columns, columnsOf(columns[0][0], columns[0].length), 'a block was altered');
    numbersOfVerified.set(digest, columns[0][0]);
  }
  return numbersOfVerified.get(digest);
}

/** Every fed item in the store, each checked against what it must hold, and the losses that the store has counted. */
export function readStore(dataDir) {
  const main = (sql) => select(join(dataDir, 'airworthy.db'), sql);
  const items = new Map();
  const note = (kind, number, nodeId) => {
    assert.ok(!items.has(number), `${kind} ${number} is stored twice`);
    items.set(number, { kind, nodeId });
  };
  for (const row of selectBlocks(dataDir)) note('block', numberOfBlock(row.body), row.node_id);
  for (const row of main("SELECT * FROM events WHERE id LIKE 'fed-%'")) {
    const number = Number(row.id.slice(4));
    assert.equal(JSON.parse(row.event).message, messageOf(number), 'an event was altered');
    note('event', number, row.node_id);
  }
  const chunks = main('SELECT sha256, deflated FROM outputs JOIN output_chunks USING (sha256, sender)');
  const outputs = new Map(chunks.map(({ sha256, deflated }) => [sha256, deflated]));
  let resultsWithoutOutput = 0;
  for (const row of main('SELECT * FROM results')) {
    const number = Number(row.step_id.slice(4));
    const output = outputs.get(unpack(row.result).outputs[0].sha256);
    if (output) assert.ok(inflateRawSync(output).equals(outputOf(number)), 'an output was altered');
    else resultsWithoutOutput++;
    note('result', number, row.node_id);
  }
  const gaps = main('SELECT * FROM gaps');
  assert.equal(main("SELECT 1 FROM events WHERE kind = 'spool-gap'").length, gaps.length, 'a gap is not shown');
  return { items, gaps, resultsWithoutOutput };
}
