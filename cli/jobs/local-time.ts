// sacct, syslog and `dmesg -T` print local times with no zone. They are read in this process's zone.

import { AirworthyError } from '../../shared/errors.js';
import { readTime } from '../table/time-column.js';

/** Seconds since 1970 count as having a zone. A spreadsheet's count of days has fewer digits, and is local time. */
const HAS_ZONE = /^\d{9,}[\d.,]*$|(?:\dZ|UTC|GMT|:\d\d(?:[.,]\d+)? ?[+-]\d\d(?::?\d\d)?)$/i;

export function useTimeZone(zone: string): void {
  try {
    process.env.TZ = new Intl.DateTimeFormat('en', { timeZone: zone }).resolvedOptions().timeZone;
  } catch {
    throw new AirworthyError('invalid-input', `--timezone: "${zone}" is not a time zone, such as Europe/Berlin or UTC`);
  }
}

export function timeZone(): string {
  return new Intl.DateTimeFormat().resolvedOptions().timeZone ?? 'UTC';
}

export function hasZone(text: string): boolean {
  return HAS_ZONE.test(text);
}

/** Whether a time's own offset is one that this zone does not have then. Many hosts log in UTC, whatever their site's zone. */
export function isOfOtherZone(text: string): boolean {
  const [, sign, hours, minutes = '0'] = /:\d\d(?:[.,]\d+)? ?([+-])(\d\d):?(\d\d)?$/.exec(text) ?? [];
  const offset = (Number(hours) * 60 + Number(minutes)) * (sign === '-' ? -1 : 1);
  return Boolean(offset) && offset !== -new Date(readTime(text, 'day-first') ?? 0).getTimezoneOffset();
}

/** Gives nothing for what is no time, and for a date that could have its day or its month first. */
export function readLocalTime(text: string): number | undefined {
  const [atMs, ...others] = new Set([readTime(text, 'day-first') ?? [], readTime(text, 'month-first') ?? []].flat());
  if (atMs === undefined || Number.isNaN(atMs) || others.length > 0) return undefined;
  if (hasZone(text)) return Math.round(atMs);
  return new Date(new Date(atMs).toISOString().slice(0, -1)).getTime();
}
