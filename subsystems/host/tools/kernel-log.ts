import { type LineReader, OutputBuilder, readLines, type ToolFormat } from '../../../shared/parsing/tool-format.js';
import { KernelEventReader } from './kernel-events.js';

const KERNEL_LINE = new RegExp(
  [
    /^(?:<\d{1,3}>)?\[ {0,8}\d{1,10}\.\d{6}\] /, // dmesg
    /^\[\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d \d{4}\] /, // dmesg -T
    /^\[(?: {0,8}\+\d{1,10}\.\d{6}|[A-Z][a-z]{2} ?\d{1,2} \d\d:\d\d)\] /, // dmesg -H
    /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d,\d{6}[+-]/, // dmesg --time-format iso
    /^kern {0,2}:\w{3,6} {0,3}: /, // dmesg --decode
    /^\d{1,3},\d{1,20},\d{1,20},[-c+][^;\n]{0,40};/, // /dev/kmsg
    /^(?:.{1,120} )?kernel: /, // the journal and syslog
    /NVRM: |SXid \(|: AER: |PCIe Bus Error|\[Hardware Error\]|EDAC MC\d|Previous system reset reason/,
    /\b(?:mlx5_core|amdgpu) [0-9a-f]{4,5}:\w\w:\w\w\.\d[: ]|\bnvme nvme\d{1,4}: /,
  ]
    .map(({ source }) => source)
    .join('|'),
  'm',
);

const REFUSAL = /^(?:dmesg: read kernel buffer failed|No journal files were opened)/m;

/** The driver prints these beside the Xid of a GPU whose firmware has stopped, so alone they are a cut-off report. */
const FIRMWARE_DUMP = /NVRM: .{0,80}(?:RPC (?:event )?history \(CPU|rpcRecvPoll timedout|GSP-CrashCat Report)/;
/** Software can cause these too, so they are not blamed on any part. */
const KERNEL_STOPPED = /Kernel panic - not syncing|BUG: soft lockup - CPU#|Watchdog detected hard LOCKUP/;

function reader(): LineReader {
  const output = new OutputBuilder();
  const events = new KernelEventReader();
  let hasRecord = false;
  let hasDump = false;
  return {
    read(line) {
      for (const event of events.read(line)) output.event(event);
      if (line.includes('Xid (') && !/^.{0,1000}?Xid \([^)]{1,60}\): \d{1,6},/.test(line))
        output.incomplete(`an Xid line is cut short or damaged: ${line}`);
      if (REFUSAL.test(line)) output.incomplete(line);
      const stop = KERNEL_STOPPED.exec(line);
      if (stop) output.incomplete(`the kernel hung or stopped: ${line.slice(stop.index)}`);
      hasDump ||= FIRMWARE_DUMP.test(line);
      hasRecord ||= kernelLogFormat.detect(line);
    },
    finish() {
      if (hasDump && !output.events.some(({ kind }) => kind === 'xid' || kind.startsWith('gpu-')))
        output.incomplete("the driver reports that a GPU's firmware did not answer, and the Xid of that is cut off");
      if (!hasRecord && output.events.length === 0) output.incomplete('there is no kernel record');
      return output.build();
    },
  };
}

export const kernelLogFormat = {
  name: 'kernel-log',
  detect: (text: string): boolean => KERNEL_LINE.test(text) || REFUSAL.test(text),
  parse: (text: string) => readLines(reader(), text),
  reader,
} satisfies ToolFormat;
