import type { WaveRecord } from '../../shared/waves/wave-record.js';
import type { Store } from '../store/store.js';

type Stores = Pick<Store, 'waves' | 'verdicts' | 'results' | 'outputs' | 'history'>;

/** How far back a packed recheck is looked for, which the next is stored as a change of. */
const RECHECKS_SEARCHED = 8;

function packIfPlain(store: Stores, wave: WaveRecord, like: WaveRecord | undefined): void {
  const verdicts = store.verdicts.ofWave(wave.id);
  const isPlain = verdicts.every(
    ({ nodeId, verdict, waived }) =>
      verdict === 'pass' && waived.length === 0 && !store.history.restsOn(nodeId, wave.id),
  );
  // A recheck of the fabric has several nodes, and stays whole while it is the latest of any of them.
  const isLatest = verdicts.some(({ nodeId }) => store.verdicts.passedRechecks(nodeId, wave.plan, 1)[0] === wave.id);
  if (!isPlain || isLatest || store.verdicts.pendingOf(wave.id)) return;
  const results = store.results.find({ waveId: wave.id });
  store.waves.pack(wave, results, like);
  store.results.remove(wave.id);
  const cited = new Set(verdicts.flatMap(({ findings }) => findings.flatMap(({ evidence }) => evidence.stepIds)));
  for (const { stepId, outputs } of results)
    if (!cited.has(stepId)) for (const { sha256 } of outputs) store.outputs.remove(sha256);
}

/**
 * Once a node has passed a recheck, the one that it passed before is packed. That keeps every result and verdict, and
 * drops the tools' raw output unless advice points to it. One that needed a waiver, gave baselines or ended a
 * quarantine stays as it is. Call it inside the commit that ends `wave`.
 */
export function packEarlierRechecks(store: Stores, wave: WaveRecord): void {
  if (wave.purpose !== 'recheck') return;
  for (const { nodeId } of store.verdicts.ofWave(wave.id).filter(({ verdict }) => verdict === 'pass')) {
    const [previous, ...earlier] = store.verdicts
      .passedRechecks(nodeId, wave.plan, RECHECKS_SEARCHED)
      .map((id) => store.waves.require(id))
      .filter(({ number }) => number < wave.number);
    if (previous && !store.waves.isPacked(previous))
      packIfPlain(
        store,
        previous,
        earlier.find((one) => store.waves.isPacked(one)),
      );
  }
}
