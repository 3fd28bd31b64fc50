import { listNames } from '../shared/analysis/sentences.js';
import { allMembers } from '../shared/causes.js';
import { groupBy, unique } from '../shared/collections.js';
import { formatCount } from '../shared/format.js';
import { COMPLETION_RULE } from '../shared/gate/judge-entry.js';
import { type Cause, describeFinding } from '../shared/model/finding.js';
import { markOf } from './marks.js';
import { print, printWrapped, styled } from './terminal.js';

const MAX_ALIKE = 3;
const MAX_CHECKS_NAMED = 12;

function printSome(findings: readonly Cause[], indent: string, showAll: boolean): void {
  // A check that a plan holds twice may say the very same twice.
  const messages = unique(findings.map(describeFinding));
  const shown = showAll ? messages : messages.slice(0, MAX_ALIKE);
  for (const message of shown) printWrapped(indent, message);
  const hidden = messages.length - shown.length;
  if (hidden > 0) print(styled('dim', `${indent}and ${formatCount(hidden, 'more finding')} (--all lists them)`));
}

/** Merges checks that did not run for the same reason, as ten do on a node without a driver. */
function withEachReasonOnce(findings: readonly Cause[]): Cause[] {
  const unnamed = ({ message, check, entry = check }: Cause, name: string): string =>
    message.replace(`: ${entry} `, `: ${name} `).replace(`${check} shows`, 'Each shows');
  const each = findings.flatMap((one) =>
    one.rule === COMPLETION_RULE && one.kind === 'missing' ? [{ ...one, members: [] }, ...one.members] : one,
  );
  const groups = groupBy(each, (one) => (one.rule === COMPLETION_RULE ? `${one.nodeIds}|${unnamed(one, '')}` : one));
  return [...groups.values()].flatMap((alike) => {
    const [first] = alike;
    if (!first || alike.length === 1) return alike;
    const check = listNames(unique(alike.map((one) => one.check)), MAX_CHECKS_NAMED);
    return { ...first, check, message: unnamed(first, 'each of these'), members: [] };
  });
}

/** Groups findings by check and node. Members are printed under their cause, and each action after its findings. */
export function printFindings(findings: readonly Cause[], { showAll = false } = {}): void {
  for (const related of groupBy(showAll ? findings : withEachReasonOnce(findings), ({ effect, check, nodeIds }) =>
    [effect, check, nodeIds].join('|'),
  ).values()) {
    const [first] = related;
    if (first) print(markOf(first.effect), '  ', styled('bold', first.check));
    for (const [action, alike] of groupBy(related, (finding) => finding.action)) {
      printSome(alike, '  ', showAll);
      printSome(alike.flatMap(allMembers), '    ', showAll);
      printWrapped('  ', `→ ${action}`);
    }
  }
}
