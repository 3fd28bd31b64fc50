const NUMBER = /^[+-]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:e[+-]?\d+)?/i;

/** The whole text as a number, with a decimal point or comma. Blank, "N/A" and "nan" are not numbers, and never zero. */
export function readNumber(text: unknown): number | undefined {
  return readQuantity(text, { '': 1 });
}

/** A number and its unit in base units: `readQuantity('27 MiB', { MiB: 2 ** 20 })`. An unlisted unit gives nothing. */
export function readQuantity(text: unknown, factors: Readonly<Record<string, number>>): number | undefined {
  if (typeof text !== 'string' && typeof text !== 'number') return undefined;
  const trimmed = String(text).trim();
  const digits = NUMBER.exec(trimmed)?.[0];
  if (digits === undefined) return undefined;
  const unit = trimmed.slice(digits.length).trim();
  if (!Object.hasOwn(factors, unit)) return undefined;
  const exact = Number(digits.replace(',', '.')) * (factors[unit] ?? Number.NaN);
  // Fifteen digits drop the binary residue that scaling leaves; whole counters keep all of theirs.
  const value = Number.isInteger(exact) ? exact : Number(exact.toPrecision(15));
  return Number.isFinite(value) ? value : undefined;
}

const ADDRESS = /\b(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}):([0-9a-f]{2})(?:\.([0-7]))?\b/i;

/** As sysfs spells it. Some tools widen the domain, use capitals or leave the function out. */
export function readPciAddress(text: string | undefined): string | undefined {
  const [, domain = '0', bus, device, fn = '0'] = ADDRESS.exec(text ?? '') ?? [];
  if (bus === undefined) return undefined;
  return `${domain.replace(/^0+/, '').padStart(4, '0')}:${bus}:${device}.${fn}`.toLowerCase();
}

/** Whether the whole text is a PCI address as sysfs spells it. */
export function isPciAddress(text: string): boolean {
  return readPciAddress(text) === text;
}
