import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { driftSentence, shiftSentence } from '../../../shared/analysis/drift/drift-sentences.js';
import { findDrift } from '../../../shared/analysis/drift/find-drift.js';
import { ascending, quantile, quantileOfSorted } from '../../../shared/analysis/statistics.js';
import { Random } from '../../../shared/random.js';

const DAY_MS = 86_400_000;
const options = { better: 'higher', falseAlarmBudget: 0.01 };
const rate = { title: 'rate' };

/** Days count from 1 January 1970. GPUs differ by 1.2%, which must not matter. */
function histories(
  factorOf,
  { size = 32, days = 40, sigma = 0.001, startOf = (_) => 0, stackOf = (_gpu, _day) => undefined } = {},
) {
  const random = new Random('drift');
  return Array.from({ length: size }, (_, gpu) => {
    const [level, start] = [100 * (1 + 0.012 * random.normal()), startOf(gpu)];
    const [{ value, ...first }, ...rechecks] = Array.from({ length: days - start + 1 }, (_, at) => ({
      atMs: (start + at) * DAY_MS + gpu * 60_000,
      value: level * factorOf(gpu, start + at) * (1 + sigma * random.normal()),
      stack: stackOf(gpu, start + at),
    }));
    return { baseline: { ...first, median: value, spread: sigma * level, count: 5 }, rechecks };
  });
}
const subjectsOf = (all) => findDrift(all, options).drifts.map(({ subject }) => subject);

test('a step is dated, and a slope gets its speed', () => {
  const factorOf = (gpu, day) => (gpu === 3 && day >= 20 ? 0.97 : gpu === 7 && day > 10 ? 1 - 0.0015 * (day - 10) : 1);
  const { drifts, shifts } = findDrift(histories(factorOf), options);
  assert.deepEqual([drifts.map(({ subject }) => subject), shifts], [[3, 7], []]);
  assert.match(driftSentence('a', rate, drifts[0]), /below its own baseline .* one step, first seen on 1970-01-21\.$/);
  assert.match(driftSentence('b', rate, drifts[1]), /has fallen by 1(\.1)?% a week since 1970-01-(09|1[0-3])\.$/);
});

test('bad runs, gains, small losses and a loss that healed are no drift', () => {
  const factors = [
    (day) => (day >= 39 ? 0.8 : 1),
    (day) => ({ 38: 0.97, 39: 0.8, 40: 0.9 })[day] ?? 1,
    (day) => (day > 20 ? 1.1 : 1),
    (day) => (day > 20 ? 0.99 : 1),
    (day) => (day > 20 && day < 30 ? 0.9 : 1),
  ];
  assert.deepEqual(subjectsOf(histories((gpu, day) => factors[gpu]?.(day) ?? 1)), []);
});

test('a noisy metric needs a larger loss', () => {
  const factorOf = (gpu, day) => (day > 30 ? ([0.97, 0.8][gpu] ?? 1) : 1);
  assert.deepEqual(subjectsOf(histories(factorOf, { sigma: 0.015 })), [1]);
});

/** The subjects with an open finding after each day's recheck, as the monitor would keep them. */
function followDaily(all) {
  let open = [];
  return all[0].rechecks.map((_, day) => {
    open = subjectsOf(
      all.map(({ baseline, rechecks }, gpu) => ({
        baseline,
        rechecks: rechecks.slice(0, day + 1),
        wasDrifting: open.includes(gpu),
      })),
    );
    return open;
  });
}

test('a baseline from a lucky day raises no alarm, however often a noisy metric is rechecked', () => {
  const factorOf = (gpu, day) => (day === 0 ? ([1.05, 1.06, 1.07, 1.08][gpu] ?? 1) : 1);
  assert.deepEqual(followDaily(histories(factorOf, { sigma: 0.012 })).flat(), []);
});

test('a subject that is noisier than its cohort raises no alarm, nor do two bad runs beside a low one', () => {
  const random = new Random('noisier');
  const factorOf = (gpu, day) =>
    gpu < 12 ? 1 + 0.015 * random.normal() : (gpu === 12 && { 20: 0.83, 21: 0.82, 22: 0.975 }[day]) || 1;
  assert.deepEqual(followDaily(histories(factorOf, { size: 64, sigma: 0.006 })).flat(), []);
});

test('a small loss in a noisy metric is found after more rechecks, and stays open until it heals', () => {
  const factorOf = (gpu, day) => (gpu === 0 && day > 20 && day <= 50 ? 0.95 : 1);
  const open = followDaily(histories(factorOf, { days: 64, sigma: 0.012 }));
  assert.match(open.map((subjects) => subjects.join() || '-').join(''), /^-{23,33}0{17,}-+$/);
});

test('a loss before the first recheck is found where it is too large for luck, or the baseline has several days', () => {
  const all = histories((gpu, day) => (day > 0 ? ([0.75, 0.9][gpu] ?? 1) : 1), { days: 6, sigma: 0.012 });
  assert.deepEqual(subjectsOf(all), [0]);
  const withDays = all.map(({ baseline, rechecks }) => ({
    baseline: { ...baseline, days: [0.99, 1, 1.01].map((share) => share * baseline.median) },
    rechecks,
  }));
  assert.deepEqual(subjectsOf(withDays), [0, 1]);
});

test('a lone GPU is judged without peers, and a dead one is finite', () => {
  const [drift] = findDrift(
    histories((_, day) => (day > 30 ? 0 : 1), { size: 1 }),
    options,
  ).drifts;
  assert.deepEqual([drift.value, drift.shape], [0, 'step']);
});

test('an open finding stays open while the loss hovers at the bar', () => {
  const all = histories((gpu, day) => (gpu === 0 && day > 20 ? 0.985 : 1));
  assert.deepEqual(subjectsOf(all), []);
  assert.deepEqual(subjectsOf(all.map((one) => ({ ...one, wasDrifting: true }))), [0]);
});

test('an upgrade is one shift that names the change, also while it rolls out, and hides no drift', () => {
  const isUpgraded = (gpu, day) => day >= (gpu < 8 ? 20 : 30);
  const factorOf = (gpu, day) => (isUpgraded(gpu, day) ? 0.96 : 1) * (gpu === 2 && day > 15 ? 0.97 : 1);
  const stackOf = (gpu, day) => (isUpgraded(gpu, day) ? 'driver 570' : 'driver 550');
  for (const [days, count] of [
    [26, 8],
    [40, 32],
  ]) {
    const { drifts, shifts } = findDrift(histories(factorOf, { days, stackOf }), options);
    assert.deepEqual(
      [drifts.map(({ subject }) => subject), shifts.map(({ subjects }) => subjects.length)],
      [[2], [count]],
    );
    assert.match(shiftSentence(rate, shifts[0], 'GPU'), /1970-01-21, with the change from driver 550 to driver 570\.$/);
  }
});

test('a baseline taken after the cohort moved is not moved again', () => {
  const startOf = (gpu) => (gpu < 2 ? 25 : 0);
  assert.deepEqual(subjectsOf(histories((_, day) => (day >= 20 ? 1.05 : 1), { startOf })), []);
  const factorOf = (gpu, day) => (day >= 20 ? 0.95 : 1) * (gpu === 1 && day > 33 ? 0.97 : 1);
  assert.deepEqual(subjectsOf(histories(factorOf, { startOf })), [1]);
});

test('a quantile of many values is what sorting them gives', () => {
  const numbers = fc.array(fc.oneof(fc.integer({ min: 0, max: 3 }), fc.double({ min: 1, max: 1e9, noNaN: true })), {
    minLength: 60,
    maxLength: 300,
  });
  fc.assert(
    fc.property(numbers, fc.constantFrom(0, 0.2, 0.5, 1), (values, share) =>
      assert.equal(quantile(values, share), quantileOfSorted(ascending(values), share)),
    ),
    { seed: 1 },
  );
});
