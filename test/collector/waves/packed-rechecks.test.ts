import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { applyPatch, patchBetween } from '../../../collector/store/json-patch.js';
import { runWave, withFleet } from '../../support/sim-fleet.js';
import { watch } from '../../support/watched-fleet.js';

const NODE = 'sim-001';
const outputsOf = ({ evidence }) => evidence.results.flatMap(({ outputs }) => outputs);
const withoutMarks = (report) =>
  JSON.parse(JSON.stringify(report, (key, value) => (key === 'dropped' ? undefined : value)));

test('a patch gives back the same text, whatever the two values are', () => {
  const values = fc.jsonValue({ maxDepth: 3, stringUnit: fc.constantFrom('a', '0') });
  fc.assert(
    fc.property(values, values, values, (same, before, after) => {
      const [base, value] = JSON.parse(JSON.stringify([{ before: [before, same] }, { before: [after, same] }]));
      const patch = JSON.parse(JSON.stringify(patchBetween(base, value)));
      assert.equal(JSON.stringify(applyPatch(base, patch)), JSON.stringify(value));
    }),
    { seed: 1, numRuns: 1000 },
  );
});

test('a passed recheck of eight GPUs takes under 10 KB once a later one has passed, and reads the same', (context) =>
  withFleet({ nodeCount: 1, spoolsInMemory: true }, async (fleet) => {
    const { store, waves, monitor } = fleet.collector;
    const watched = watch(fleet);
    const recheck = async () => {
      const { waveId, verdict } = await watched.recheck(NODE);
      return { verdict, id: waveId, report: waves.nodeReport(waveId, NODE), detail: waves.detail(waveId) };
    };
    // Every table and index, with the headers of their cells and pages.
    const usedBytes = () => store.database.column('SELECT sum(pgsize - unused) FROM dbstat')[0];
    const hasOutputs = ({ report }) => outputsOf(report).every(({ sha256 }) => store.outputs.get(sha256));

    const { id } = await runWave(fleet, { plan: 'quick' });
    const burnIn = { report: waves.nodeReport(id, NODE) };
    const passed = [await recheck(), await recheck()];
    const before = usedBytes();
    passed.push(await recheck(), await recheck());
    const bytesEach = (usedBytes() - before) / 2;
    context.diagnostic(`${bytesEach} bytes a recheck`);
    assert.ok(bytesEach < 10_000);

    monitor.baselines.renew([watched.nodeOf(NODE)], 'test');
    const renewedFrom = passed.pop();
    const latest = await recheck();
    for (const { id, report, detail, verdict } of passed) {
      const [now, { notes, nowMs: _, ...shown }] = [waves.nodeReport(id, NODE), waves.detail(id)];
      assert.deepEqual([verdict, withoutMarks(now)], ['pass', withoutMarks(report)]);
      assert.deepEqual(
        withoutMarks({ ...shown, notes: notes.slice(0, -1), nowMs: detail.nowMs }),
        withoutMarks(detail),
      );
      assert.match(notes.at(-1), /not its tools' raw output/);
      assert.ok(outputsOf(now).some(({ dropped }) => dropped));
      for (const { sha256, dropped = false } of outputsOf(now)) assert.equal(dropped, !store.outputs.get(sha256));
      const [result] = report.evidence.results;
      assert.deepEqual(store.results.find({ stepId: result.stepId, nodeId: result.nodeId }), [withoutMarks(result)]);
      assert.equal(store.results.add(result), false, 'one that comes again is late');
    }
    const part = watched.gpu(NODE, 3).info.uuid;
    const trends = monitor.views.baselines({ part, metric: 'gpu_burn_flops', earlier: true, points: true });
    assert.deepEqual(
      trends.map(({ rechecks }) => rechecks.map(({ waveId }) => waveId)),
      [[...passed, renewedFrom].map((one) => one.id), [latest.id]],
    );

    fleet.world.addFault(`pcie-x8@${NODE}/2`);
    const failed = await recheck();
    assert.equal(failed.verdict, 'fail');
    assert.deepEqual([burnIn, renewedFrom, latest, failed].map(hasOutputs), [true, true, true, true]);
  }));
