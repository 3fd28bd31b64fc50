import { type JudgedOutput, judgeFiles } from '../../cli/logs/judge-output.js';
import { LogReader } from '../../cli/logs/log-reader.js';
import { resolvePolicy } from '../../shared/policy/policy.js';

const defaults = resolvePolicy();

/** What `airworthy parse` says of one text. */
export function judgeOutput(text: string, formatName?: string, policy = defaults): JudgedOutput | undefined {
  const reader = new LogReader(formatName);
  reader.write(text);
  return judgeFiles([{ path: '-', ...reader.finish() }], policy);
}
