import { readPciAddress } from '../../../shared/parsing/read-value.js';
import type { ParsedEvent } from '../../../shared/parsing/tool-format.js';

/** `unknown`: the source does not say how bad it was, or whether it was a fault at all. */
export type Severity = 'corrected' | 'nonfatal' | 'fatal' | 'unknown';

export function eventOf(
  kind: string,
  message: string,
  address?: string,
  severity?: Severity,
  code?: number,
): ParsedEvent {
  const pciAddress = readPciAddress(address);
  return {
    kind,
    ...(code !== undefined && { code }),
    message: message.trim(),
    labels: { ...(pciAddress && { pciAddress }), ...(severity && { severity }) },
  };
}

export function readSeverity(words: string): Severity {
  if (/non-?fatal|recoverable|restartable|containable|deferred/i.test(words)) return 'nonfatal';
  if (/fatal/i.test(words)) return 'fatal';
  return /uncorrect/i.test(words) ? 'nonfatal' : 'corrected';
}
