import { AirworthyError } from '../shared/errors.js';
import { readTextFile } from './read-text-file.js';
import { ask } from './terminal.js';

const MAX_TOKEN_BYTES = 4096;

/**
 * The token goes to standard input, so that it is in no program's arguments, not even with `sudo` put before the line.
 * It is the last word, where scripts look for it.
 */
export function joinLine(token: string): string {
  return `airworthy agent --join - <<< ${token}`;
}

/** The token that `--join` or AIRWORTHY_JOIN gives. The variable is removed, so that no child inherits it. */
export async function takeJoinToken(given: string | undefined): Promise<string | undefined> {
  delete process.env.AIRWORTHY_JOIN;
  if (given !== '-') return given || undefined;
  const text = await (process.stdin.isTTY ? ask('Join token: ') : readTextFile('-', MAX_TOKEN_BYTES));
  // A file may hold the whole line that `airworthy token` printed.
  const token = text.replace(/^.*<<</s, '').trim();
  if (token) return token;
  throw new AirworthyError('invalid-input', '--join - reads the token from standard input, which is empty');
}
