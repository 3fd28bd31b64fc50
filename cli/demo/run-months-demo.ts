import type { Collector } from '../../collector/collector.js';
import { describeValue } from '../../shared/analysis/sentences.js';
import type { BaselineView, MonitorView, TrackedFinding } from '../../shared/api/monitor-views.js';
import { DEFAULT_RISK_DAYS, type RiskView } from '../../shared/api/risk-views.js';
import { metrics } from '../../shared/catalogue.js';
import { formatCount } from '../../shared/format.js';
import { DAY_MS } from '../../shared/units.js';
import { exitStatus } from '../command.js';
import { interruption, whenAborted } from '../interruption.js';
import { printJobList } from '../jobs/print-jobs.js';
import { simulatedMark } from '../marks.js';
import { printTrackedFinding } from '../print-monitor.js';
import { printRisk } from '../print-risk.js';
import { ProgressLine, print, printJson, printNotice, printTable, styled } from '../terminal.js';
import { AgingFleet } from './aging-fleet.js';
import { Breakdowns } from './breakdowns.js';
import { demoSite, serveDemo } from './demo-site.js';
import { simulateJobs } from './simulated-jobs.js';

const DAYS_A_MONTH = 30;
const DEFAULT_NODES = 12;
const RISKIEST_SHOWN = 3;
/** Rechecks are most of what the months cost to simulate. */
const WEEKLY = { recheck: { schedule: '0 2 * * 0' } };

export interface MonthsFlags {
  months: number;
  nodes?: number;
  seed: number;
  /** They strike after the burn-in. */
  fault?: string[];
  http?: string;
  once?: boolean;
  all?: boolean;
  json?: boolean;
}

/** A finding as it read on the day that it opened. */
interface Catch {
  day: number;
  finding: TrackedFinding;
  /** Of the node's latest recheck then, which holds it against the specification. */
  verdict?: string;
}

interface Outcome extends Pick<MonitorView, 'health'> {
  simulated: true;
  days: number;
  startedAtMs: number;
  caught: Catch[];
  findings: TrackedFinding[];
  /** Of the parts that drifted. */
  baselines: BaselineView[];
  risk: RiskView;
}

async function live(fleet: AgingFleet, days: number, signal: AbortSignal, breakdowns?: Breakdowns): Promise<Outcome> {
  const { monitor, store, clock }: Collector = fleet.collector;
  const startedAtMs = clock.nowMs();
  const progress = new ProgressLine();
  const caught = new Map<number, Catch>();
  let day = 0;
  for (; day < days && !signal.aborted; day++) {
    progress.update(`Month ${Math.floor(day / DAYS_A_MONTH) + 1}`, `day ${day + 1} of ${days}`);
    await fleet.passDay(breakdowns);
    // Breakdowns are too many to tell one by one.
    const isTold = ({ id, kind }: TrackedFinding): boolean => !caught.has(id) && (!breakdowns || kind === 'drift');
    for (const finding of monitor.findings().filter(isTold))
      caught.set(finding.id, {
        day: day + 1,
        finding,
        verdict: store.verdicts.ofNode(finding.nodeIds[0] ?? '', 1)[0]?.verdict,
      });
  }
  progress.clear();
  const baselines = [...caught.values()].flatMap(({ finding: { kind, subject, metric } }) =>
    kind === 'drift' ? monitor.views.baselines({ nodeIds: [], part: subject.id, metric, points: true }) : [],
  );
  const { health } = monitor.view();
  return {
    simulated: true,
    days: day,
    startedAtMs,
    caught: [...caught.values()],
    findings: monitor.findings(),
    baselines,
    health,
    risk: await monitor.risk.view({ days: DEFAULT_RISK_DAYS, limit: RISKIEST_SHOWN, offset: 0 }),
  };
}

function printCourse(
  { metric, value: baseline, rechecks }: BaselineView,
  { startedAtMs }: Outcome,
  caughtOnDay: number,
): void {
  const dayOf = (atMs: number): number => Math.ceil((atMs - startedAtMs) / DAY_MS);
  const monthOf = (atMs: number): number => Math.floor(dayOf(atMs) / DAYS_A_MONTH);
  const telling = rechecks.findLast(({ atMs }) => dayOf(atMs) <= caughtOnDay);
  const shown = rechecks.filter(
    (one, place) => one === telling || monthOf(one.atMs) !== monthOf(rechecks[place + 1]?.atMs ?? Number.NaN),
  );
  const rows = shown.map(({ atMs, value }) => [
    String(dayOf(atMs)),
    describeValue(metrics[metric], value),
    `${(100 * (value / baseline - 1)).toFixed(1)}%`,
    atMs === telling?.atMs ? styled('yellow', '← caught') : '',
  ]);
  print();
  printTable(
    ['day', metrics[metric].title, 'change', ''],
    [['0', describeValue(metrics[metric], baseline), 'baseline'], ...rows],
  );
}

function printOutcome(outcome: Outcome, showAll: boolean): void {
  const { days, caught, baselines, health, risk } = outcome;
  const hasBrokenDown = risk.populations.some(({ reliability }) => reliability.faults > 0);
  print(styled('bold', `${formatCount(days, 'day')} of weekly rechecks`), simulatedMark(true));
  if (caught.length === 0) print(hasBrokenDown ? 'No drift was found.' : 'Nothing was found.');
  for (const { day, finding, verdict } of caught) {
    const isInSpecification = finding.kind === 'drift' && verdict === 'pass';
    print(`\nCaught on day ${day}${isInSpecification ? ', while the node still passed its specification' : ''}:`);
    printTrackedFinding(finding, { showAll });
    const course = baselines.find(
      ({ subject, metric }) => subject.id === finding.subject.id && metric === finding.metric,
    );
    if (course) printCourse(course, outcome, day);
  }
  if (hasBrokenDown) {
    print();
    printRisk({ ...risk, populations: risk.populations.filter(({ kind }) => kind === 'node') });
  }
  const counts = Object.entries(health).flatMap(([name, count]) => (count > 0 ? [`${count} ${name}`] : []));
  print(`\nNodes at the end: ${counts.join(', ')}`, simulatedMark(true));
}

/** Burns a simulated fleet in, lets one GPU decay and others break down, and watches it for months. */
export async function runMonthsDemo(flags: MonthsFlags): Promise<void> {
  const { months, seed, nodes: nodeCount = DEFAULT_NODES } = flags;
  const signal = interruption();
  const days = months * DAYS_A_MONTH;
  const site = demoSite(flags.http);
  const fleet = new AgingFleet({
    seed,
    nodeCount,
    startMs: Date.now() - days * DAY_MS,
    ...site,
    collectorSettings: { ...site.collectorSettings, ...WEEKLY },
  });
  const faults = flags.fault?.filter((fault) => fault !== 'none') ?? [`drift@${fleet.world.nodes.at(-1)?.name}`];
  // A fault that is misspelt is refused now, not after the burn-in.
  for (const fault of faults) fleet.world.addFault(fault);
  for (const fault of faults) fleet.world.removeFault(fault);
  // The node that drifts is spared, so that its GPU is neither rebooted nor replaced.
  const lastFaultMs = fleet.clock.nowMs() + (days - 5) * DAY_MS;
  const breakdowns = flags.fault ? undefined : new Breakdowns(fleet, fleet.world.nodes.slice(0, -1), seed, lastFaultMs);
  const planted = `${faults.join(', ') || 'no fault'}${breakdowns ? ', and GPUs that break down' : ''}`;
  printNotice(`Simulating ${formatCount(nodeCount, 'node')} of eight H200s. Planted after the burn-in: ${planted}.`);
  try {
    await fleet.start();
    await fleet.waveEnd(fleet.startWave({ plan: 'quick' }).id);
    await fleet.enterService();
    for (const fault of faults) fleet.world.addFault(fault);
    const outcome = await live(fleet, days, signal, breakdowns);
    fleet.clock.pace = 1;
    const jobs = simulateJobs(fleet.collector, outcome.startedAtMs, seed);
    if (flags.json) printJson({ ...outcome, jobs });
    else {
      printOutcome(outcome, flags.all === true);
      print();
      printJobList(jobs, '');
    }
    if (outcome.days < days) process.exitCode = exitStatus.incomplete;
    if (flags.once || signal.aborted) return;
    printNotice();
    const server = await serveDemo(fleet.collector, flags.http);
    printNotice('Press Ctrl-C to stop.');
    await whenAborted(signal);
    await server.close();
  } finally {
    await fleet.stop();
  }
}
