import type { PartKind, Parts } from '../model/inventory.js';
import type { CheckDescriptor } from './descriptor.js';

interface PartKindInfo {
  title: string;
  /** The areas whose earlier results no longer hold after a swap. The default is all of them. */
  areas?: CheckDescriptor['area'][];
}

const partKinds: Record<PartKind, PartKindInfo> = {
  nic: { title: 'NIC', areas: ['ethernet', 'fabric', 'storage', 'training'] },
  drive: { title: 'drive', areas: ['storage'] },
  dimm: { title: 'DIMM' },
};

const kinds = Object.keys(partKinds) as PartKind[];

export interface SwappedPart {
  kind: PartKind;
  slot: string;
  serial: string;
}

/**
 * The new parts that have come in the place of others. One that only appears may have been waiting for its driver,
 * and one that only vanishes may have lost it, so a swap needs both. Slots are ignored, since firmware renumbers them.
 */
export function swappedParts(before: Parts | undefined, now: Parts | undefined): SwappedPart[] {
  return kinds.flatMap((kind) => {
    const [earlier, present] = [Object.values(before?.[kind] ?? {}), Object.entries(now?.[kind] ?? {})];
    if (earlier.every((serial) => present.some(([, one]) => one === serial))) return [];
    return present.flatMap(([slot, serial]) => (earlier.includes(serial) ? [] : { kind, slot, serial }));
  });
}

/** The parts to hold the next inventory against: those seen now, and those that went and have not been replaced. */
export function rememberParts(before: Parts | undefined, now: Parts): Parts {
  const swapped = swappedParts(before, now);
  const entries = kinds.map((kind) => {
    const isReplaced = swapped.some((part) => part.kind === kind);
    const gone = Object.entries(before?.[kind] ?? {}).filter(([, one]) => !Object.values(now[kind]).includes(one));
    return [kind, isReplaced ? now[kind] : { ...Object.fromEntries(gone), ...now[kind] }];
  });
  return Object.fromEntries(entries);
}

export function affectsArea(parts: readonly SwappedPart[], area: CheckDescriptor['area']): boolean {
  return parts.some(({ kind }) => partKinds[kind].areas?.includes(area) ?? true);
}

/** "a DIMM was swapped: P0 A1 is now 80CE0123". Undefined for none. */
export function describeSwappedParts([first, ...others]: readonly SwappedPart[]): string | undefined {
  const more = others.length > 0 ? `, and ${others.length} more changed` : '';
  return first && `a ${partKinds[first.kind].title} was swapped: ${first.slot} is now ${first.serial}${more}`;
}
