import type { ComponentChildren, VNode } from 'preact';
import type { CheckCounts, WaiverView } from '../../../shared/api/views.js';
import { checks, metrics } from '../../../shared/catalogue.js';
import { groupBy, sum } from '../../../shared/collections.js';
import { formatCount, formatNumber, formatTime } from '../../../shared/format.js';
import { splitWaived } from '../../../shared/gate/judge-node.js';
import { type Attempt, describeRetests, type FinalVerdict } from '../../../shared/hand-over.js';
import { compressHostList } from '../../../shared/host-list.js';
import type { Measurement } from '../../../shared/model/measurement.js';
import type { MeasurementRule } from '../../../shared/model/rule.js';
import { describeOutcomes, NOT_RUN_NOTE, outcomesAmong } from '../../../shared/outcomes.js';
import { Facts, Figures, Names, Panel } from '../../ui/layout.js';
import { type State, Status, Superseded, states, Toned } from '../../ui/status.js';
import type { Column } from '../../ui/table.js';
import { coversRetests, failedChecksOf, isImported, type Report, type ReportedNode } from '../report.js';
import { valueGroupsOf } from '../value-groups.js';
import { Strip } from './charts.js';
import { describePeriod, renderPage } from './page.js';
import { breakable, FindingsPanel, limitsOf, NotesPanel, SkippedPanel, TablePanel, valueColumns } from './panels.js';
import { StoragePanel } from './storage-charts.js';

const VERDICTS = ['fail', 'incomplete', 'pass'] as const;

function Counts(report: Report): VNode {
  const { nodes, wave, handOver } = report;
  const count = (test: (node: ReportedNode) => unknown): number => nodes.filter(test).length;
  const failing = count(({ findings }) => findings.some(({ effect }) => effect === 'fail'));
  const figure = (label: string, value: number, state?: State): [string, ComponentChildren] => [
    label,
    state && value > 0 ? <Toned state={state}>{formatNumber(value)}</Toned> : formatNumber(value),
  ];
  if (isImported(report) || wave.endedAtMs === undefined)
    return <Figures items={[figure('Nodes', nodes.length), figure('With a failed rule', failing, 'fail')]} />;
  const verdicts = (['pass', 'fail', 'incomplete'] as const).map((verdict) =>
    figure(states[verdict].text, handOver.verdicts[verdict], verdict),
  );
  return (
    <Figures
      items={[...verdicts, figure('Certified', handOver.certified), figure('Cleared for production', handOver.cleared)]}
    />
  );
}

/** Names the nodes on the first page, with what has happened to them since. */
function Verdicts(report: Report): VNode | null {
  const { nodes } = report;
  const namesOf = (test: (node: ReportedNode) => unknown): string =>
    compressHostList(nodes.filter(test).map(({ name }) => name)).replaceAll(',', ', ');
  const items = VERDICTS.map((verdict): [ComponentChildren, string] => [
    <Status key={verdict} state={verdict} />,
    namesOf((node) => node.verdict === verdict),
  ]);
  items.push([
    coversRetests(report) ? 'Passed in a retest' : 'Passed a retest since',
    namesOf(({ retested }) => retested?.verdict === 'pass'),
  ]);
  items.push(
    ['Passed again since', namesOf(({ certificate }) => certificate?.successorId)],
    [<Superseded />, namesOf(({ certificate }) => certificate?.superseded && !certificate.successorId)],
  );
  if (items.every(([, names]) => names === '')) return null;
  return (
    <Panel title="Verdicts">
      <Facts items={items} />
    </Panel>
  );
}

function remarkOn(node: ReportedNode): VNode {
  const { certificate, retested, waived, waveNumber } = node;
  return (
    <>
      <div>
        <Names names={failedChecksOf(node)} max={3} />
      </div>
      {certificate && (
        <div>
          <code>{certificate.id}</code>
          {splitWaived(waived).accepted.length > 0 && ', with a waiver'}
        </div>
      )}
      {certificate?.superseded && (
        <div>
          <Superseded {...certificate} /> {breakable(certificate.successorId ?? certificate.superseded.reason)}
        </div>
      )}
      {retested?.waveNumber === waveNumber && <div class="quiet">From the retest in wave {waveNumber}</div>}
      {retested && retested.waveNumber > waveNumber && (
        <div>
          Retest in wave {retested.waveNumber}: <Status state={retested.verdict} />
        </div>
      )}
    </>
  );
}

const nameColumn: Column<ReportedNode> = { title: 'Node', cell: ({ name }) => <b class="name">{breakable(name)}</b> };

const importedColumns: Column<ReportedNode>[] = [
  nameColumn,
  { title: 'Logs', kind: 'number', cell: ({ evidence }) => evidence.results.length },
  { title: 'Findings', kind: 'number', cell: ({ findings }) => findings.length },
  { title: 'Failed', cell: remarkOn },
];

const testedColumns: Column<ReportedNode>[] = [
  nameColumn,
  { title: 'Rack', cell: ({ rack }) => rack },
  { title: 'Serial', cell: ({ hardware }) => <code>{hardware?.serial}</code> },
  { title: 'Verdict', cell: ({ verdict }) => <Status state={verdict ?? 'pending'} /> },
  { title: 'Because of, or certificate', cell: remarkOn },
];

function Nodes(report: Report): VNode {
  const rank = ({ verdict = 'pass' }: ReportedNode): number => VERDICTS.indexOf(verdict);
  const rows = report.nodes.toSorted((left, right) => rank(left) - rank(right));
  return <TablePanel title="Nodes" columns={isImported(report) ? importedColumns : testedColumns} rows={rows} />;
}

function Checks({ wave }: Report): VNode {
  const shown = outcomesAmong(wave.checks);
  const columns: Column<CheckCounts>[] = [
    { title: 'Check', cell: ({ id }) => <b class="name">{id}</b> },
    { title: 'What it shows', cell: ({ check }) => <span class="quiet">{checks.get(check)?.summary}</span> },
  ];
  for (const outcome of shown) {
    const isNews = ['fail', 'incomplete', 'waived'].includes(outcome);
    columns.push({
      title: states[outcome].text,
      kind: 'number',
      cell({ outcomes }) {
        const count = outcomes[outcome];
        return isNews ? <Toned state={outcome}>{count}</Toned> : count;
      },
    });
  }
  const total = `How many nodes had each outcome${wave.endedAtMs === undefined ? ' so far' : ''}. In all: ${describeOutcomes(wave.checks)}.`;
  const note = shown.includes('not-run') ? `${total} ${NOT_RUN_NOTE}` : total;
  return <TablePanel title="Checks" note={note} columns={columns} rows={wave.checks} />;
}

/** What the fleet should be uniform in. Counts and flags show in the findings where they matter. */
function isLevel({ metric }: Measurement, rule?: MeasurementRule): boolean {
  return rule
    ? rule.peers === 'level'
    : ['bytes_per_second', 'operations_per_second', 'flops'].includes(metrics[metric].unit);
}

function Measurements({ nodes }: Report): VNode {
  const byEntry = groupBy(valueGroupsOf(nodes, isLevel), ({ entry }) => entry);
  return (
    <TablePanel
      title="Measurements"
      note="What is compared across the fleet. ✕ and red mark a value that broke a rule."
      columns={[...valueColumns, { title: 'Spread', cell: (group) => <Strip {...group} /> }]}
      groups={[...byEntry].map(([entry, rows]) => ({ heading: <b>{entry}</b>, rows }))}
    />
  );
}

function Waivers({ wave }: Report): VNode {
  const columns: Column<WaiverView>[] = [
    { title: 'Nodes', cell: ({ nodes }) => compressHostList(nodes) },
    { title: 'Check', cell: ({ check, rule }) => (rule ? `${check}/${rule}` : check) },
    { title: 'Reason', cell: ({ reason }) => reason },
    { title: 'By', cell: ({ by }) => by },
    { title: 'When', cell: ({ atMs }) => formatTime(atMs) },
  ];
  return <TablePanel title="Waivers" columns={columns} rows={wave.waivers} />;
}

function AttemptLine({ waveNumber, verdict, because, cancelled }: Attempt): VNode {
  return (
    <div>
      Wave {waveNumber}
      {cancelled && ', cancelled'}: <Status state={verdict} /> <Names names={because} max={3} />
    </div>
  );
}

const retestColumns: Column<FinalVerdict>[] = [
  { title: 'Node', cell: ({ name }) => <b class="name">{breakable(name)}</b> },
  { title: 'Final verdict', cell: ({ verdict }) => <Status state={verdict} /> },
  { title: 'Attempts', cell: ({ attempts }) => attempts.map((one) => <AttemptLine key={one.waveId} {...one} />) },
];

function Retests({ handOver, nodes }: Report): VNode {
  // A node that was renamed since keeps the name that its certificate bears.
  const names = new Map(nodes.map(({ id, name }) => [id, name]));
  const rows = handOver.nodes
    .filter(({ attempts }) => attempts.length > 1)
    .map((one) => ({ ...one, name: names.get(one.nodeId) ?? one.name }));
  const note = "Each wave's own report has its findings.";
  return <TablePanel title="Retests" note={note} columns={retestColumns} rows={rows} />;
}

function describeFleet({ nodes }: Report): string[] {
  const gpus = nodes.flatMap(({ hardware }) => hardware?.gpus ?? []);
  const models = [...groupBy(gpus, ({ name }) => name)].map(([name, own]) => `${formatNumber(own.length)} × ${name}`);
  return [formatCount(nodes.length, 'node'), ...models];
}

export function wavePage(report: Report): string {
  const { wave, nodes } = report;
  const retest = wave.retestOf ? `, a retest of ${wave.retestOf}` : '';
  const others = coversRetests(report) ? ` and its ${describeRetests(report.handOver)}` : '';
  const title = `Wave ${wave.number}${others}: ${isImported(report) ? 'imported logs' : `plan ${wave.plan}${retest}`}`;
  const period = isImported(report) ? `imported ${formatTime(wave.createdAtMs)}` : describePeriod(report);
  // A failed node skips its later checks, so the evidence that it lacks is not worth listing.
  const failed = new Set(nodes.filter(({ verdict }) => verdict === 'fail').map(({ id }) => id));
  const findings = wave.findings.filter(
    ({ effect, nodeIds }) => effect !== 'incomplete' || !nodeIds.every((id) => failed.has(id)) || nodeIds.length === 0,
  );
  const isClean = findings.length === 0 && sum(Object.values(wave.verdicts)) > 0;
  return renderPage(
    report,
    { title, heading: title, lead: [...describeFleet(report), period].join(' · ') },
    <>
      <Counts {...report} />
      <Verdicts {...report} />
      {isClean && <Panel title="Findings">No rule that stands was broken.</Panel>}
      <FindingsPanel findings={findings} />
      <Retests {...report} />
      <SkippedPanel skipped={wave.skipped} />
      <Waivers {...report} />
      <StoragePanel nodes={nodes} />
      <Measurements {...report} />
      <Checks {...report} />
      <NotesPanel title="Limits of this report" notes={limitsOf(report)} />
      <Nodes {...report} />
    </>,
  );
}
