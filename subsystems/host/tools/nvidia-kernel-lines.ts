import { readPciAddress } from '../../../shared/parsing/read-value.js';
import type { ParsedEvent } from '../../../shared/parsing/tool-format.js';
import type { Severity } from './kernel-event.js';

import { eventOf, readSeverity } from './kernel-event.js';

export const XID_FELL_OFF_BUS = 79;

/** Xids 144 to 150 state their severity. Xid 154 states the recovery action that the driver asks for from now on. */
function severityOfXid(message: string): Severity | undefined {
  const action = /recovery action changed from .* to 0x([0-9a-f]+)/.exec(message)?.[1];
  if (action) return action === '0' ? 'corrected' : 'fatal';
  const stated = /\b(Fatal|Nonfatal) +XC\d/.exec(message)?.[1];
  return stated ? readSeverity(stated) : undefined;
}

const START_FAILED =
  /RmInitAdapter failed|rm_init_adapter failed|Device start failed for|BAR0 is 0M|necessary power cables/;
/**
 * Lines about a card that this driver does not support, or that another driver holds. Its failed probe is no GPU fault.
 */
const NOT_FOR_THIS_DRIVER = /not supported by|ignoring the legacy GPU|probe for VF|request_mem_region failed/;
/** The driver repeats these for as long as the state lasts, when its Xid may long have left the log. */
const NEEDS_RESET =
  /\[NV_ERR_RESET_REQUIRED\]|GPU marked for reset|GPU (?:likely needs|.{1,30}bad state and may need) to be reset|requiring os reboot/i;

/** Reads what NVIDIA's GPU and NVSwitch drivers write to the kernel's log. One report can span several lines. */
export class NvidiaLineReader {
  private namedGpu?: string;
  private gpuLostByXid?: string;
  private hasLostGpu = false;
  /** Whether an earlier line gave the reason for the probes that failed, which the driver then counts. */
  private isProbeExplained = false;
  private lastStartFailure?: ParsedEvent;

  /** Gives undefined for a line of some other driver. */
  read(line: string): ParsedEvent[] | undefined {
    return this.readGpu(line) ?? this.readSwitch(line);
  }

  private readGpu(line: string): ParsedEvent[] | undefined {
    const [message, address, code] = /NVRM: Xid \(([^)]{1,60})\): (\d{1,4}),.*/.exec(line) ?? [];
    if (message !== undefined) {
      const xid = eventOf('xid', message, address, severityOfXid(message), Number(code));
      if (xid.code !== XID_FELL_OFF_BUS) return [xid];
      this.hasLostGpu = true;
      this.gpuLostByXid = xid.labels.pciAddress;
      return [xid, eventOf('gpu-lost', message, address)];
    }
    const said = /NVRM: .*/.exec(line)?.[0];
    if (said === undefined) return undefined;
    const named = readPciAddress(/GPU (?:at )?(?:PCI:)?([0-9a-f:.]{7,})/i.exec(said)?.[1]);
    this.namedGpu = named ?? this.namedGpu;
    if (NEEDS_RESET.test(said)) return [eventOf('gpu-reset-required', `The driver asks for a reset: ${said}`, named)];
    if (said.includes('[NV_ERR_GPU_IS_LOST]') && !this.hasLostGpu) {
      // Thousands of these follow a loss. They name no GPU, and count only where nothing else has told of it.
      this.hasLostGpu = true;
      return [eventOf('gpu-lost', said)];
    }
    if (!said.includes('fallen off the bus')) return this.readStart(said, named);
    this.hasLostGpu = true;
    this.isProbeExplained = true;
    const repeatsXid = this.namedGpu !== undefined && this.namedGpu === this.gpuLostByXid;
    this.gpuLostByXid = undefined;
    return repeatsXid ? [] : [eventOf('gpu-lost', said, this.namedGpu)];
  }

  private readStart(said: string, named: string | undefined): ParsedEvent[] {
    if (said.includes('probe routine failed for')) {
      const isExplained = this.isProbeExplained;
      this.isProbeExplained = false;
      return isExplained ? [] : [eventOf('gpu-start-failed', said)];
    }
    this.isProbeExplained ||= NOT_FOR_THIS_DRIVER.test(said) || said.includes('BAR0 is 0M');
    if (!START_FAILED.test(said)) return [];
    const event = eventOf('gpu-start-failed', said, named ?? /\w{4}:\w\w:\w\w\.\d/.exec(said)?.[0]);
    // Each layer of the driver reports the failure of the one below it.
    const earlier = this.lastStartFailure;
    this.lastStartFailure = event;
    const isEcho = earlier && /rm_init_adapter|Device start/.test(said) && earlier.message !== event.message;
    return isEcho && earlier.labels.pciAddress === event.labels.pciAddress ? [] : [event];
  }

  private readSwitch(line: string): ParsedEvent[] | undefined {
    const match = /(?:nvidia-nvswitch\d+: )?SXid \(([^)]{1,60})\): (\d{1,6}), *(.*)/.exec(line);
    if (!match) return undefined;
    const [message, address, code, detail = ''] = match;
    if (/^(?:Severity \d|Data \{)/.test(detail)) return [];
    const stated = /^(?:Non-?)?fatal/i.exec(detail)?.[0];
    return [eventOf('sxid', message, address, stated ? readSeverity(stated) : undefined, Number(code))];
  }
}
