import assert from 'node:assert/strict';
import { Random } from '../../shared/random.js';
import { failOver, takeReplica } from './fail-over.js';
import { burnOf, pass, planOf, verdictsOf, withFleet } from './sim-fleet.js';

const FAULTS = [
  'slow-hbm',
  'low-clock',
  'ecc-uncorrected',
  'slow-cable',
  'hot-gpu',
  'gpu-lost',
  'silent-corruption',
  'ecc-corrected',
];
const plan = planOf(
  ...['gpu.hbm-bandwidth', { check: 'fabric.bandwidth', parameters: { repeats: 1 } }, 'fabric.collectives'],
  ...[burnOf(600), 'burn.thermal-soak', 'gpu.ecc', 'gpu.xid'],
);

async function restartParts(fleet, random, waveSeconds) {
  // Many fall in the short steps at the start, which the burn would otherwise outweigh.
  for (const share of [0.02, 0.05, 0.15, 0.5, 0.5]) {
    await pass(fleet, random.next() * share * waveSeconds);
    const { name } = fleet.world.nodes[random.below(fleet.world.nodes.length)];
    const kind = random.below(3);
    await (kind === 0 ? fleet.stopCollector() : fleet.stopAgent(name));
    if (kind === 2) fleet.world.node(name).reboot();
    await pass(fleet, random.next() * 90);
    await (kind === 0 ? fleet.startCollector() : fleet.startAgent(name));
  }
}

/** A standby takes over from a replica that lags by anything from moments to most of the wave. */
export async function promoteLagging(fleet, random, waveSeconds) {
  await pass(fleet, random.next() ** 3 * 0.5 * waveSeconds);
  const replica = await takeReplica(fleet);
  await pass(fleet, random.next() ** 2 * waveSeconds);
  await failOver(fleet, replica);
}

/** Runs one fleet undisturbed, and again disturbed at seeded points: by default with restarts and reboots. Gives both sets of verdicts. */
export async function compareDisturbed(seed, disturb = restartParts) {
  const random = new Random(seed, 'restarts');
  const faults = random
    .shuffled(FAULTS)
    .slice(0, 2)
    .map((kind, index) => `${kind}@sim-00${index * 2 + 1}`);
  const options = { seed, nodeCount: 6, faults, samplePeriodSeconds: 30 };
  const calm = await withFleet(options, (fleet) => fleet.waveEnd(fleet.startWave({ plan }).id));
  const disturbed = await withFleet(options, async (fleet) => {
    const { id } = fleet.startWave({ plan });
    await disturb(fleet, random, (calm.endedAtMs - calm.startedAtMs) / 1000);
    return fleet.waveEnd(id);
  });
  const [before, after] = [calm, disturbed].map(verdictsOf);
  assert.deepEqual([calm.verdicts.fail, disturbed.state], [2, 'done'], faults.join());
  for (const [name, verdict] of Object.entries(after)) {
    const context = `${name} with ${faults}: ${JSON.stringify(disturbed.nodes.find((node) => node.name === name).reasons.map(({ message }) => message))}`;
    assert.notEqual(verdict, before[name] === 'pass' ? 'fail' : 'pass', context);
  }
  return { before, after };
}
