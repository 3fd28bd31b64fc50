import { cleanOutput } from '../../shared/parsing/clean-output.js';
import type { ProcessOutcome } from '../host/processes.js';

const SECRET_WORDS = 'TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|API_?KEY|ACCESS_KEY|PRIVATE_KEY|JWT';
const SECRET_NAME = new RegExp(`(?:^|_)(?:${SECRET_WORDS})(?:_|$)`, 'i');
// Upper case only: tools print variables so, while "token=" in a log is usually a count.
const SECRET_ASSIGNMENT = new RegExp(`((?:${SECRET_WORDS})(?:_[A-Z0-9_]{1,60})?(?:=|"\\s?:\\s?"))[^\\s",]+`, 'g');
// A shorter value, such as "1" or "true", would be found all over innocent output.
const MIN_SECRET_LENGTH = 8;

/** Removes the values of this environment's secret variables from a tool's output, and any `SECRET=value` in it. */
export function redactSecrets(text: string, environment: Record<string, string | undefined>): string {
  let redacted = text.replace(SECRET_ASSIGNMENT, '$1[redacted]');
  for (const [name, value = ''] of Object.entries(environment)) {
    if (value.length >= MIN_SECRET_LENGTH && SECRET_NAME.test(name))
      redacted = redacted.replaceAll(value, '[redacted]');
  }
  return redacted;
}

/** The outcome with its text ready for a parser, and free of secrets. */
export function cleanOutcome(outcome: ProcessOutcome, environment: Record<string, string | undefined>): ProcessOutcome {
  const clean = (text: string): string => cleanOutput(redactSecrets(text, environment));
  return { ...outcome, stdout: clean(outcome.stdout), stderr: clean(outcome.stderr) };
}
