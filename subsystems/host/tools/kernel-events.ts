import { readPciAddress } from '../../../shared/parsing/read-value.js';
import type { ParsedEvent } from '../../../shared/parsing/tool-format.js';

import { readDeviceLine } from './kernel-device-lines.js';
import { eventOf, readSeverity, type Severity } from './kernel-event.js';
import { MemoryStorms } from './kernel-memory-storms.js';
import { NvidiaLineReader } from './nvidia-kernel-lines.js';

/** The kernel keeps no more of one record than this. */
const MAX_RECORD_LENGTH = 1024;
const MAY_MATTER =
  /NVRM|SXid|AER:|PCIe Bus|DPC:|EDAC|Hardware Error|mce:|Memory failure|reset reason|mlx5_core|nvme[ :]|amdgpu|CMCI storm|critical medium error/;

/** The kernel prints no boot record that is this long, and no more than this many. */
const UNPRINTED = { bytes: 1024, afterRecords: 5 };
const BOOT_RECORD_HEADER_BYTES = 20;
/** In the order of the numbers that UEFI gives them. */
const FIRMWARE_SEVERITIES = ['nonfatal', 'fatal', 'corrected'] as const;

/** `boot: previous` says that the machine reports at this boot what happened before it. */
function hostError(message: string, severity: Severity, isFromLastBoot = false): ParsedEvent[] {
  if (!isFromLastBoot) return [eventOf('host-error', message, undefined, severity)];
  return [{ kind: 'host-error', message: `Before this boot: ${message}`, labels: { severity, boot: 'previous' } }];
}

/** The records of ACPI's boot error region that the kernel did not print, from their headers. */
export function readSkippedBootRecords(region: Buffer, count: number): ParsedEvent[] {
  const severities: (Severity | undefined)[] = [];
  for (let at = 0, printed = 0; severities.length < count && at + BOOT_RECORD_HEADER_BYTES <= region.length; ) {
    const [rawOffset = 0, rawBytes = 0, dataBytes = 0, severity = 0] = [4, 8, 12, 16].map((offset) =>
      region.readUInt32LE(at + offset),
    );
    if (rawBytes + dataBytes === 0) break;
    const bytes = rawBytes > 0 ? rawOffset + rawBytes : BOOT_RECORD_HEADER_BYTES + dataBytes;
    if (bytes < UNPRINTED.bytes && printed < UNPRINTED.afterRecords) printed++;
    else severities.push(FIRMWARE_SEVERITIES[severity]);
    at += bytes;
  }
  return severities.flatMap((one) => (one ? hostError(`Firmware reports a ${one} hardware error`, one, true) : []));
}

/** From the top byte of a machine-check status register: bit 61 is "uncorrected", 60 "enabled", 57 "context corrupt". */
function machineCheckSeverity(status: string): Severity {
  const flags = Number.parseInt(status.slice(0, 2), 16);
  if (!(flags & 0x20)) return 'corrected';
  if (!(flags & 0x02)) return 'nonfatal';
  // An error that was not enabled raised no exception, so it did not stop the machine.
  return flags & 0x10 ? 'fatal' : 'unknown';
}

/** Turns kernel records into events. It keeps what it needs of earlier ones, since one report can span several. */
export class KernelEventReader {
  private readonly nvidia = new NvidiaLineReader();
  private readonly storms = new MemoryStorms();
  private announcedPcieError?: Severity;
  private isFirmwareReportCorrected = false;
  private firmwareSeverity?: Severity;
  private inFirmwarePcieSection = false;

  /** Takes one record and its time, or one line of a log with whatever stamp it has. */
  read(record: string, atMs?: number): ParsedEvent[] {
    if (!MAY_MATTER.test(record)) return [];
    // /dev/kmsg escapes the line breaks inside a record.
    return record.split(/\n|\\x0a/).flatMap((whole) => {
      const line = whole.slice(0, MAX_RECORD_LENGTH);
      return this.nvidia.read(line) ?? this.readPcie(line) ?? readDeviceLine(line) ?? this.readHost(line, atMs) ?? [];
    });
  }

  private readPcie(line: string): ParsedEvent[] | undefined {
    const [message, reporter, said = ''] =
      /\b([0-9a-f]{4,5}:\w\w:\w\w\.\d): ((?:AER|DPC|PCIe Bus Error):.*)/.exec(line) ?? [];
    if (message === undefined) return undefined;
    const received = /^AER: (.{1,50}) error (?:message )?received(?::| from)(.*)/.exec(said);
    if (received) {
      this.announcedPcieError = readSeverity(received[1] ?? '');
      return [eventOf('pcie-error', message, readPciAddress(received[2]) ?? reporter, this.announcedPcieError)];
    }
    if (said.startsWith('DPC: containment event')) return [eventOf('pcie-error', message, reporter, 'fatal')];
    const stated = /PCIe Bus Error: severity=([^,]+)/.exec(said)?.[1];
    if (stated === undefined) return [];
    const isDetail = this.announcedPcieError === readSeverity(stated);
    this.announcedPcieError = undefined;
    return isDetail ? [] : [eventOf('pcie-error', message, reporter, readSeverity(stated))];
  }

  private readHost(line: string, atMs?: number): ParsedEvent[] | undefined {
    const edac = /EDAC \w+\d: \d+ (CE|UE) .*/.exec(line);
    if (edac?.[1] === 'CE') return [...hostError(edac[0], 'corrected'), ...this.storms.read(line, atMs)];
    if (edac) return hostError(edac[0], 'nonfatal');
    // The kernel says this after as few as five errors, of any part of the CPU or its memory.
    const burst = /(?:CPU\d+ BANK\d+ )?CMCI storm detected.*/.exec(line);
    if (burst) return hostError(burst[0], 'corrected');
    const poisoned =
      /mce: (?:Uncorrected (?:hardware )?memory error|Kernel accessed poison).*|Memory failure: 0x\w+: recovery action.*/.exec(
        line,
      );
    if (poisoned) return hostError(poisoned[0], 'nonfatal');
    // AMD's CPUs keep this across a reset. A register that cannot be read gives every reason at once.
    const reset = /Previous system reset reason \[(?!0xffffffff)\w+\]: an uncorrected error.*/.exec(line);
    if (reset) return hostError(reset[0], 'fatal', true);
    const [message, said = ''] = /\[Hardware Error\]: +(.*)/.exec(line) ?? [];
    if (message === undefined) return undefined;
    if (/\{\d+\}\[Hardware Error\]/.test(line)) return this.readFirmwareReport(said, false);
    const skipped = /^Skipped (\d+) error records/.exec(said)?.[1];
    if (skipped) {
      const events = hostError('Firmware kept error records that the kernel did not print', 'unknown', true);
      return events.map((event) => ({ ...event, labels: { ...event.labels, skipped } }));
    }
    // No kernel survives a corrupt context, so one that reports it without an exception found it when it booted.
    const [, exception, status] = /Machine Check( Exception)?.{0,20} Bank \d+: ([0-9a-f]{16})/.exec(said) ?? [];
    if (status) {
      const severity = machineCheckSeverity(status);
      return hostError(message, severity, severity === 'fatal' && !exception);
    }
    if (said.startsWith('Machine check events logged')) return hostError(message, 'corrected');
    if (/^(?:Corrected|Uncorrected|Deferred|System Fatal)\b.*error/.test(said))
      return hostError(message, readSeverity(said), said.startsWith('System Fatal'));
    // Only the reports of a running kernel are numbered. Those of ACPI's boot error table are not.
    return this.readFirmwareReport(said, true);
  }

  /** Firmware-first servers report through ACPI: a severity, then a section for each error. */
  private readFirmwareReport(said: string, isFromLastBoot: boolean): ParsedEvent[] {
    const [, ofReport, stated] = /^(?:(event severity)|Error \d+, type): (\w+)/.exec(said) ?? [];
    if (ofReport) this.isFirmwareReportCorrected = stated === 'corrected';
    // As in the kernel, an unknown severity is fatal, and no section is worse than a report that was corrected.
    if (stated === 'info') this.firmwareSeverity = undefined;
    else if (stated && this.isFirmwareReportCorrected) this.firmwareSeverity = 'corrected';
    else if (stated) this.firmwareSeverity = stated === 'unknown' ? 'fatal' : readSeverity(stated);
    const severity = this.firmwareSeverity;
    const section = /^section[_ ]type: (.*)/.exec(said)?.[1];
    // A PCIe error that ended a boot is the host's, whichever device reported it.
    if (section !== undefined) this.inFirmwarePcieSection = section.startsWith('PCIe') && !isFromLastBoot;
    if (!severity) return [];
    if (section !== undefined && !this.inFirmwarePcieSection)
      return hostError(`Firmware reports a ${severity} hardware error: ${section}`, severity, isFromLastBoot);
    const device = /^device_id: (\S+)/.exec(said)?.[1];
    if (!device || !this.inFirmwarePcieSection) return [];
    return [eventOf('pcie-error', `Firmware reports a ${severity} PCIe error at ${device}`, device, severity)];
  }
}
