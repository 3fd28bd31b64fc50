import { OutputBuilder, type ToolFormat } from '../../../shared/parsing/tool-format.js';
import { eventOf, readSeverity } from '../../host/tools/kernel-event.js';

const MAX_LINE_LENGTH = 1024;
const MAX_ERRORS = 100;
/** Its own file grades each line. The journal does not. */
const RECORD =
  /(?:\[(INFO|WARNING|ERROR|CRITICAL|FATAL)\] \[tid \d{1,10}\]|\bnv(?:idia)?-fabricmanager(?:-start\.sh)?\[\d{1,10}\]:) (.*)/;
const SWITCH_ERROR = /detected NVSwitch ((?:non-)?fatal) error (\d{1,6})\b(?:.{0,60}? pci bus id (\S+))?/i;
const FAULT =
  /(?<!non[- ])fatal error|number of NVSwitches don't match|NVLink.{0,80}(?:failed to train|training failed|not trained)/i;
const SERVICE_FAILED =
  /nvidia-fabricmanager\.service(?: failed|: Failed with result|: Main process exited, code=(?:dumped|exited, status=[1-9]))/;
const READY = 'Successfully configured all the available';

/** Fabric Manager's source is closed, so an error in unknown words is missing evidence, and never passes. */
export const fabricManagerLogFormat: ToolFormat = {
  name: 'fabric-manager-log',
  detect: (text) =>
    /^\[\w{3} [ \d]\d \d{4} \d\d:\d\d:\d\d\] \[[A-Z]{4,8}\] \[tid \d|\bnv(?:idia)?-fabricmanager(?:-start\.sh)?\[\d{1,10}\]: |detected NVSwitch (?:non-)?fatal error \d/m.test(
      text,
    ) || SERVICE_FAILED.test(text),
  parse(text) {
    const output = new OutputBuilder();
    const errors = new Set<string>();
    let hasRecord = false;
    for (const whole of text.split('\n')) {
      const line = whole.slice(0, MAX_LINE_LENGTH);
      const [, level, said = SWITCH_ERROR.test(line) || SERVICE_FAILED.test(line) ? line : undefined] =
        RECORD.exec(line) ?? [];
      if (said === undefined) continue;
      hasRecord = true;
      const [, stated, code, address] = SWITCH_ERROR.exec(said) ?? [];
      const isError = level
        ? level !== 'INFO' && level !== 'WARNING'
        : /fail|error|abort|exited|n't match|incompatible/i.test(said);
      if (stated) output.event(eventOf('sxid', said, address, readSeverity(stated), Number(code)));
      // It often starts before the driver, fails, and is started again.
      else if (said.includes(READY)) errors.clear();
      else if (level === 'WARNING' || /non[- ]fatal/i.test(said)) output.remark(said);
      else if (isError && FAULT.test(said)) output.fault(said);
      else if (isError && errors.size < MAX_ERRORS) errors.add(said);
    }
    for (const error of errors) output.incomplete(error);
    if (!hasRecord) output.incomplete("there is no record of Fabric Manager's");
    return output.build();
  },
};
