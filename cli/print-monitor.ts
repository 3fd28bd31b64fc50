import type { MonitorView, NodeHealthView, TrackedFinding } from '../shared/api/monitor-views.js';
import type { NodeView } from '../shared/api/views.js';
import { groupBy } from '../shared/collections.js';
import { formatCount, formatNumber, formatTime } from '../shared/format.js';
import { compressHostList } from '../shared/host-list.js';
import { describeFinding } from '../shared/model/finding.js';
import { markedName, markOf, markOfHealth, simulatedMark } from './marks.js';
import { print, printTable, printWrapped, styled } from './terminal.js';

const MAX_MEMBERS = 3;

function lifeOf({ state, openedAtMs, acknowledged, silenced, resolved }: TrackedFinding): string {
  const remark = resolved ?? silenced ?? acknowledged;
  if (!remark) return `open since ${formatTime(openedAtMs)}`;
  const when = silenced ? `until ${formatTime(silenced.untilMs)}` : `at ${formatTime(remark.atMs)}`;
  return `${state} ${when} by ${remark.by}${remark.note ? `: ${remark.note}` : ''}`;
}

export function printTrackedFinding(finding: TrackedFinding, { showAll = false } = {}): void {
  const { id, effect, check, members, action, simulated, nodes, state } = finding;
  print(
    markOf(effect),
    '  ',
    styled('bold', `${id}  ${check}`),
    simulatedMark(simulated, finding.replayed),
    '  ',
    styled('dim', lifeOf(finding)),
  );
  printWrapped('  ', describeFinding(finding));
  const shown = showAll ? members : members.slice(0, MAX_MEMBERS);
  for (const member of shown) printWrapped('    ', describeFinding(member));
  if (shown.length < members.length)
    print(styled('dim', `    and ${formatCount(members.length - shown.length, 'more finding')} (--all lists them)`));
  if (nodes.length > 1) printWrapped('  ', `On ${compressHostList(nodes)}.`);
  const { jobs = [], jobCount = 0 } = finding;
  const named = (showAll ? jobs : jobs.slice(0, MAX_MEMBERS)).map(
    (job) => `${job.id} (${[job.user, job.state].filter(Boolean).join(', ')})`,
  );
  const more = jobCount > named.length ? ` and ${formatNumber(jobCount - named.length)} more` : '';
  if (jobCount > 0) printWrapped('  ', `Jobs there at the time: ${named.join(', ')}${more}.`);
  if (state !== 'resolved') printWrapped('  ', `→ ${action}`);
}

/** Nodes with the same reason share a paragraph. */
export function printHealthReasons(nodes: readonly NodeView[]): void {
  for (const alike of groupBy(nodes, ({ healthReason }) => healthReason).values()) {
    const [{ health, healthReason }] = alike as [NodeView];
    const names = compressHostList(alike.map(({ name }) => name));
    if (healthReason)
      printWrapped('', `${names}${health === 'quarantined' ? ' is in quarantine' : ''}: ${healthReason}`);
  }
}

/** A reason is too long for a table's cell, so it stands under the names of the nodes that share it. */
function printHealths(nodes: readonly NodeHealthView[]): void {
  const explain = ({ reason, overdue, probationUntilMs }: NodeHealthView): string =>
    [
      reason,
      probationUntilMs && `It is on probation until ${formatTime(probationUntilMs)}.`,
      overdue && 'Its recheck is overdue.',
    ]
      .filter(Boolean)
      .join(' ');
  for (const alike of groupBy(nodes, (node) => markedName(`${node.health} ${explain(node)}`, node)).values()) {
    const [first] = alike as [NodeHealthView];
    const names = styled('bold', compressHostList(alike.map(({ name }) => name)));
    print(markOfHealth(first.health), '  ', names, simulatedMark(first.simulated, first.replayed));
    printWrapped('  ', explain(first));
  }
  if (nodes.length > 0) print();
}

export function printMonitor({ health, nodes, nextRecheckMs, alerts, drain, role }: MonitorView): void {
  if (role?.reason) printWrapped('', `Nothing is acted on, because ${role.reason}.`);
  const notable = nodes.filter((node) => node.health !== 'healthy' || node.overdue || node.probationUntilMs);
  printHealths(notable);
  print(
    Object.entries(health)
      .map(([name, count]) => `${count} ${name}`)
      .join(', '),
  );
  print(
    `\nRechecks: ${nextRecheckMs === undefined ? 'none is scheduled' : `next due at ${formatTime(nextRecheckMs)}`}.`,
  );
  if (alerts.length === 0) print('Alerts: no target is set.');
  for (const { name, pending, error } of alerts)
    print(`Alerts to ${name}: ${pending} waiting${error ? `; ${error}` : ''}.`);
  if (drain.scheduler === undefined) {
    print('Draining: off.');
    return;
  }
  const limit = `at most ${formatCount(drain.limit, 'node')} for faults`;
  print(`Draining in ${drain.scheduler}${drain.dryRun ? ' (dry run)' : ''}: ${drain.error ?? limit}.`);
  if (drain.nodes.length > 0)
    printTable(
      ['node', 'state', 'why'],
      drain.nodes.map(({ name, state, reason }) => [name, state, reason]),
    );
}
