import type { Json } from '../../shared/model/json.js';

/**
 * How one JSON value differs from another: 0 where it does not, a list of its members' patches where both have the
 * same members, and else the value itself. It names no keys, so two runs of the same checks differ by little but numbers.
 */
export type Patch = 0 | Patch[] | { to: Json };

type Members = Record<string, Json>;

function haveSameMembers(left: Json, right: Json): boolean {
  if (typeof left !== 'object' || typeof right !== 'object' || !left || !right) return false;
  const [leftKeys, rightKeys] = [Object.keys(left), Object.keys(right)];
  return (
    Array.isArray(left) === Array.isArray(right) &&
    leftKeys.length === rightKeys.length &&
    leftKeys.every((key, place) => key === rightKeys[place])
  );
}

export function patchBetween(base: Json, value: Json): Patch {
  if (base === value) return 0;
  if (!haveSameMembers(base, value)) return { to: value };
  const before = Object.values(base as Members);
  const patches = Object.values(value as Members).map((member, place) => patchBetween(before[place] ?? null, member));
  while (patches.at(-1) === 0) patches.pop();
  return patches.length > 0 ? patches : 0;
}

/** What is unchanged is shared with `base`. */
export function applyPatch(base: Json, patch: Patch = 0): Json {
  if (patch === 0) return base;
  if (!Array.isArray(patch)) return patch.to;
  if (Array.isArray(base)) return base.map((member, place) => applyPatch(member, patch[place]));
  return Object.fromEntries(
    Object.entries(base as Members).map(([key, member], place) => [key, applyPatch(member, patch[place])]),
  );
}
