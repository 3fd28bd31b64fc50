// Usage, in a mount namespace of its own: rounds.js SEED ROUNDS FOLDER. Prints a tally as JSON.
import '../../../subsystems/index.js';
import assert from 'node:assert/strict';
import { setTimeout as delay } from 'node:timers/promises';
import { Random } from '../../../shared/random.js';
import { eventually } from '../environment.js';
import { isFiled, readStore } from './checker.js';
import { faults } from './faults.js';
import { World } from './world.js';

const [seed, rounds, root] = process.argv.slice(2);
const random = new Random('faults', seed);
const world = new World(root);
const tally = {};
const lost = new Set();
let before = { items: new Map(), gaps: [], resultsWithoutOutput: 0 };

function check({ mayLose, wiped = 0 } = {}) {
  const store = readStore(world.dataDir);
  for (const [number, item] of store.items) {
    const { kind, nodeId } = world.offered.get(number) ?? {};
    assert.deepEqual(item, { kind, nodeId }, `item ${number} was invented, or is under another node`);
  }
  for (const number of before.items.keys()) assert.ok(store.items.has(number), `item ${number} has vanished`);
  const missing = { samples: 0, records: store.resultsWithoutOutput - before.resultsWithoutOutput };
  for (const [number, { kind, isSpooled }] of world.offered) {
    if (!isSpooled || store.items.has(number) || lost.has(number)) continue;
    lost.add(number);
    missing[kind === 'block' ? 'samples' : 'records']++;
  }
  const gaps = store.gaps.slice(before.gaps.length);
  let uncounted = 0;
  for (const lane of ['samples', 'records']) {
    const own = gaps.filter((gap) => gap.lane === lane);
    // Damage may also take the dictionary that a block needs.
    const allowed = mayLose === 'spool-damaged' ? [mayLose, 'refused'] : [mayLose];
    for (const { reason } of own) assert.ok(allowed.includes(reason), `a gap for the reason ${reason}`);
    const counted = own.reduce((total, { count }) => total + (count || Number.POSITIVE_INFINITY), 0);
    // Agents keep acknowledged records, so a rollback costs only samples.
    if (mayLose === 'store-rolled-back')
      assert.deepEqual([counted, missing[lane]], lane === 'samples' ? [missing.samples, counted] : [0, 0]);
    uncounted += Math.max(0, missing[lane] - counted);
  }
  assert.ok(uncounted <= wiped, `${uncounted} spooled items are neither stored nor counted`);
  const stored = store.items.size - before.items.size;
  before = store;
  return { rounds: 1, stored, lostAndCounted: missing.samples + missing.records - uncounted, wiped: uncounted };
}

try {
  await world.start();
  for (let round = 0, order = []; round < Number(rounds); round++) {
    if (order.length === 0) order = random.shuffled(Object.keys(faults));
    const fault = order.pop();
    console.error(`round ${round + 1}: ${fault}`);
    for (const feeder of world.feeders) world.tell(feeder, 'go');
    await delay(100 + random.below(300));
    const allowance = await faults[fault](world, random);
    await world.drain();
    await eventually('the inbox to be filed', () => isFiled(world.dataDir));
    tally[fault] ??= {};
    for (const [name, count] of Object.entries(check(allowance)))
      tally[fault][name] = (tally[fault][name] ?? 0) + count;
  }
  console.log(JSON.stringify(tally));
} catch (error) {
  for (const service of [world.collector, ...world.feeders]) console.error(service?.stderr.slice(-1500));
  throw error;
} finally {
  await world.stop();
}
