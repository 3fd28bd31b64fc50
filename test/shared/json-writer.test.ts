import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { JsonWriter } from '../../shared/certificates/json-writer.js';

test('it spells rows and repeated values as JSON.stringify does, also when it is used again', () => {
  const writer = new JsonWriter();
  const values = fc.oneof(fc.jsonValue({ maxDepth: 2, stringUnit: 'binary' }), fc.double(), fc.constant('\ud800'));
  fc.assert(
    fc.property(fc.array(values, { minLength: 1 }), fc.array(fc.tuple(fc.nat(), fc.nat())), (pool, picks) => {
      const rows = picks.map(([one, other]) => ({ first: pool[one % (pool.length + 1)], second: pool[other % 3] }));
      writer.text('{"größe":').values(pool).text(',"rows":').rows(rows).text('}');
      assert.equal(writer.take().toString(), JSON.stringify({ größe: pool, rows }));
    }),
    { seed: 1, numRuns: 300 },
  );
});
