import assert from 'node:assert/strict';
import { assertShows, commandsOf, shell } from './doc-commands.js';

const quoted = commandsOf('README.md');
const withoutComment = (line) => line.replace(/ +#.*/, '');

/**
 * Runs a command of the guide, and checks its status and what the guide and the README show of its output.
 * `toRun` fits the line to the test's site, and `asShown` fits the output to the page.
 */
export async function follow({ line, status, shown }, site, { toRun = String, asShown = String } = {}) {
  const run = await shell(toRun(line), site).done;
  assert.equal(run.status, status, `${line}\n${run.printed}`);
  const inReadme = quoted.find((one) => withoutComment(one.line) === withoutComment(line));
  for (const text of [shown, inReadme?.shown]) if (text) assertShows(text, asShown(run.printed));
  return run.printed;
}
