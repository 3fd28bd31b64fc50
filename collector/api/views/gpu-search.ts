import type { FoundGpu } from '../../../shared/api/dashboard-views.js';
import { searchRows, searchWords } from '../../../shared/search.js';
import type { Collector } from '../../collector.js';

/** A shorter part of a serial or UUID would match a great many by chance. */
const IDENTIFYING = /^(gpu-)?[\da-z-]{4,}$/;

const textOf = ({ uuid, serial = '' }: Pick<FoundGpu, 'uuid' | 'serial'>): string => `${uuid} ${serial}`.toLowerCase();
const holdsAny = (text: string, parts: string[]): boolean => parts.some((part) => text.includes(part));

/** The serials and UUIDs of each node's GPUs as one text, so that a keystroke costs one search for each node. */
const texts = new WeakMap<object, string>();

/**
 * The GPUs whose serial or UUID the search names, those that have vanished or been replaced too. Its other words, such
 * as a node's name, narrow them down.
 */
export function findGpus({ fleet, store }: Pick<Collector, 'fleet' | 'store'>, search: string): FoundGpu[] {
  const parts = searchWords(search).filter((word) => IDENTIFYING.test(word));
  if (parts.length === 0) return [];
  const listed = fleet.list().flatMap(({ name: node, inventory }) => {
    const gpus = inventory?.gpus ?? [];
    const text = texts.get(gpus) ?? gpus.map(textOf).join(' ');
    texts.set(gpus, text);
    const named = holdsAny(text, parts) ? gpus.filter((gpu) => holdsAny(textOf(gpu), parts)) : [];
    return named.map(({ uuid, serial, index }) => ({ node, index, uuid, serial }));
  });
  const listedIds = new Set(listed.map(({ uuid }) => uuid));
  const gone = store.nodes
    .gpuSerialsHolding(parts)
    .filter((gpu) => !listedIds.has(gpu.uuid))
    .flatMap((gpu) => {
      const last = store.history.ofSubject(gpu.uuid).at(-1);
      return last ? [{ ...gpu, node: fleet.nameOf(last.nodeId), index: Number(last.subject.slot), gone: true }] : [];
    });
  return searchRows([...listed, ...gone], search, ({ node, index, uuid, serial }) => [
    node,
    `GPU ${index}`,
    uuid,
    serial,
  ]);
}
