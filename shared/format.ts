import type { MetricDefinition, Unit } from './model/metrics.js';

type Scale = readonly (readonly [factor: number, suffix: string])[];

const scales: Partial<Record<Unit, Scale>> = {
  bytes_per_second: [
    [1e9, 'GB/s'],
    [1e6, 'MB/s'],
    [1e3, 'kB/s'],
    [1, 'B/s'],
  ],
  network_rate: [
    [1e9 / 8, 'Gb/s'],
    [1e6 / 8, 'Mb/s'],
    [1e3 / 8, 'kb/s'],
    [1 / 8, 'b/s'],
  ],
  bytes: [
    [2 ** 40, 'TiB'],
    [2 ** 30, 'GiB'],
    [2 ** 20, 'MiB'],
    [2 ** 10, 'KiB'],
    [1, 'B'],
  ],
  flops: [
    [1e12, 'TFLOPS'],
    [1e9, 'GFLOPS'],
  ],
  hertz: [[1e6, 'MHz']],
  seconds: [
    [1, 's'],
    [1e-3, 'ms'],
    [1e-6, 'µs'],
  ],
  operations_per_second: [[1, 'op/s']],
  tokens_per_second: [[1, 'tokens/s']],
  watts: [[1, 'W']],
  joules: [
    [1e6, 'MJ'],
    [1e3, 'kJ'],
    [1, 'J'],
  ],
  volts: [[1, 'V']],
  celsius: [[1, '°C']],
  rpm: [[1, 'rpm']],
  dbm: [[1, 'dBm']],
  decibels: [[1, 'dB']],
  liters_per_second: [[1 / 60, 'L/min']],
};

/** Other units that users may write. A lower-case b is a bit. */
const otherSuffixes: Partial<Record<Unit, Scale>> = {
  bytes_per_second: [
    [1e12, 'TB/s'],
    [2 ** 30, 'GiB/s'],
    [2 ** 20, 'MiB/s'],
    [1e12 / 8, 'Tb/s'],
    [1e9 / 8, 'Gb/s'],
    [1e6 / 8, 'Mb/s'],
  ],
  bytes: [
    [1e12, 'TB'],
    [1e9, 'GB'],
    [1e6, 'MB'],
  ],
  flops: [[1e15, 'PFLOPS']],
  hertz: [[1e9, 'GHz']],
  seconds: [
    [1e-6, 'us'],
    [60, 'min'],
    [60, 'm'],
  ],
  operations_per_second: [[1, 'IOPS']],
  watts: [[1e3, 'kW']],
  celsius: [[1, 'C']],
  ratio: [[0.01, '%']],
};

export function suffixesOf(unit: Unit): Scale {
  return [...(scales[unit] ?? []), ...(otherSuffixes[unit] ?? [])];
}

/** Reads a value with its unit, such as `450GB/s`, `380 Gbps` or `3,350 GB/s`, into the base unit. */
export function parseValue(text: string, unit: Unit): number | undefined {
  const [, amount = '', written = ''] =
    /^(-?(?:\d+|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?) ?(\D+)$/.exec(text.trim()) ?? [];
  const suffix = written
    .replace(/(?<=[Bb])ps$/, '/s')
    .replace('bit/s', 'b/s')
    .replace(/FLOP(s|\/s)$/, 'FLOPS');
  const [factor] = suffixesOf(unit).find(([, known]) => known === suffix) ?? [];
  return factor && Number((Number(amount.replaceAll(',', '')) * factor).toPrecision(15));
}

const wholeNumber = new Intl.NumberFormat('en-US', { maximumFractionDigits: 0, signDisplay: 'negative' });
const fourDigits = new Intl.NumberFormat('en-US', { maximumSignificantDigits: 4 });
const threeDigits = new Intl.NumberFormat('en-US', { maximumSignificantDigits: 3, signDisplay: 'negative' });

/** Three significant digits, four from 100, and every whole digit from 1,000. */
export function formatNumber(value: number): string {
  const size = Math.abs(value);
  if (size >= 1000) return wholeNumber.format(value);
  return (size >= 100 ? fourDigits : threeDigits).format(value);
}

export function formatPercent(ratio: number): string {
  const percent = Math.round(ratio * 1000) / 10;
  return `${formatNumber(Math.abs(percent) >= 100 ? Number(percent.toPrecision(3)) : percent)}%`;
}

/** The unit that people read a metric in. */
export function shownUnit({ unit = 'count', inBits }: Partial<Pick<MetricDefinition, 'unit' | 'inBits'>>): Unit {
  return inBits ? 'network_rate' : unit;
}

export function formatValue(value: number, unit: Unit): string {
  if (unit === 'ratio') return formatPercent(value);
  if (unit === 'errors_per_bit') return value === 0 ? '0' : Number(value.toPrecision(2)).toExponential();
  if (unit === 'flag') return value === 0 ? 'no' : 'yes';
  if (unit === 'bitmask') return `0x${value.toString(16)}`;
  if (unit === 'seconds' && value >= 600) return formatDuration(value);
  const scale = scales[unit];
  if (!scale) return formatNumber(value);
  if (unit === 'network_rate' && value === 0) return '0 Gb/s';
  const fitting = scale.find(([factor]) => (value === 0 ? factor === 1 : Math.abs(value) >= factor));
  const [factor, suffix] = fitting ?? scale.at(-1) ?? [1, ''];
  return `${formatNumber(value / factor)} ${suffix}`;
}

/** "45 s", "12 min", "2 h 5 min", "3 d 1 h". */
export function formatDuration(seconds: number): string {
  if (seconds < 90) return `${seconds < 10 ? Math.round(seconds * 10) / 10 : Math.round(seconds)} s`;
  const minutes = Math.round(seconds / 60);
  if (minutes < 60) return `${minutes} min`;
  if (minutes < 48 * 60) return `${Math.floor(minutes / 60)} h${minutes % 60 ? ` ${minutes % 60} min` : ''}`;
  const hours = Math.round(minutes / 60);
  return `${Math.floor(hours / 24)} d${hours % 24 ? ` ${hours % 24} h` : ''}`;
}

/** "1 node", "1,200 nodes". */
export function formatCount(count: number, singular: string, plural = `${singular}s`): string {
  return `${wholeNumber.format(count)} ${count === 1 ? singular : plural}`;
}

const YEAR_10000_MS = Date.UTC(10_000, 0);

/** "2026-01-05 09:00 UTC". A store may hold an expiry that no calendar reaches. */
export function formatTime(atMs: number): string {
  if (atMs >= YEAR_10000_MS) return 'after the year 9999';
  return `${new Date(atMs).toISOString().slice(0, 16).replace('T', ' ')} UTC`;
}

/** "2026-01-05 09:00:07 UTC", where the order of things matters. */
export function formatSecond(atMs: number): string {
  return formatTime(atMs).replace(' UTC', `:${String(new Date(atMs).getUTCSeconds()).padStart(2, '0')} UTC`);
}

/** A user's name as one part of a path, on any system and in a header. */
export function fileNameOf(name: string): string {
  return name.replace(/[^\w.-]+|^[.-]+/g, '_').slice(0, 100) || '_';
}
