import type { MapNode, MapState, OverviewView, RecentVerdicts } from '../../../shared/api/dashboard-views.js';
import type { NodeHealth } from '../../../shared/api/monitor-views.js';
import { checksByCause } from '../../../shared/causes.js';
import { groupBy, sum, unique } from '../../../shared/collections.js';
import { reasonsOf } from '../../../shared/gate/judge-node.js';
import { countVerdicts, finalOf } from '../../../shared/hand-over.js';
import type { Verdict } from '../../../shared/model/finding.js';
import { isReplayed } from '../../../shared/model/inventory.js';
import { isOnTray, nvlinkDomainOf } from '../../../shared/model/nvlink-domain.js';
import { DAY_MS } from '../../../shared/units.js';
import type { NodeVerdict, WaveRecord } from '../../../shared/waves/wave-record.js';
import type { Collector } from '../../collector.js';
import type { FleetNode } from '../../fleet.js';
import { markReplayed } from './nodes.js';
import { contactOf } from './values.js';

const DAYS = 30;
const MAX_WAVES = 10_000;

/** The production plan first, then the one that took longest, so that a short plan's pass cannot hide a failure. */
function plansOf(waves: readonly WaveRecord[], productionPlan: string): string[] {
  const weightOf = ({ plan, state, startedAtMs = 0, endedAtMs = 0 }: WaveRecord): number =>
    state !== 'done' ? -1 : plan === productionPlan ? Number.MAX_SAFE_INTEGER : endedAtMs - startedAtMs;
  const judged = waves.filter(({ startedAtMs, endedAtMs }) => startedAtMs !== undefined && endedAtMs !== undefined);
  return unique(judged.sort((left, right) => weightOf(right) - weightOf(left)).map(({ plan }) => plan));
}

type DatedVerdict = NodeVerdict & { wave: WaveRecord };

/** By name, since a node that was only expected, or has a new board, has had another id. */
function verdictsByName(
  { store, fleet }: Pick<Collector, 'store' | 'fleet'>,
  waves: ReadonlyMap<string, WaveRecord>,
  plan: string,
): Map<string, DatedVerdict> {
  const dated = [...store.verdicts.latest(plan).values()].flatMap((verdict) => {
    const wave = waves.get(verdict.waveId);
    return wave ? [{ wave, cancelled: wave.state === 'cancelled', ...verdict }] : [];
  });
  dated.sort((left, right) => left.wave.number - right.wave.number);
  const names = new Map(fleet.list().map(({ id, name }) => [id, name]));
  const byName = groupBy(dated, ({ nodeId }) => names.get(nodeId) ?? fleet.nameOf(nodeId));
  return new Map([...byName].map(([name, own]) => [name, finalOf(own)]));
}

function recentVerdicts(
  store: Collector['store'],
  waves: ReadonlyMap<string, WaveRecord>,
  { plan, isRecent, counted }: { plan: string; isRecent(wave: WaveRecord): boolean; counted: DatedVerdict[] },
): RecentVerdicts {
  const beganAtMs = (wave: WaveRecord): number => {
    const first = waves.get(wave.retestOf ?? '');
    return first ? beganAtMs(first) : (wave.startedAtMs ?? wave.createdAtMs);
  };
  const failures = [...waves.values()]
    .filter((wave) => wave.plan === plan && isRecent(wave))
    .flatMap((wave) => store.verdicts.failuresOf(wave.id))
    .flatMap((one) =>
      checksByCause(reasonsOf(one))
        .slice(0, 1)
        .map((check) => ({ check, nodeId: one.nodeId })),
    );
  const causes = [...groupBy(failures, ({ check }) => check)].map(([check, own]) => ({
    check,
    nodes: unique(own.map(({ nodeId }) => nodeId)).length,
  }));
  const waits = counted
    .filter(({ verdict }) => verdict === 'pass')
    .map(({ wave, judgedAtMs }) => (judgedAtMs - beganAtMs(wave)) / 1000);
  return {
    plan,
    days: DAYS,
    ...countVerdicts(counted),
    causes: causes.sort((left, right) => right.nodes - left.nodes),
    meanSecondsToCertify: waits.length > 0 ? sum(waits) / waits.length : undefined,
  };
}

/** What stays the same of a node on the map until a verdict or an inventory changes. */
type Placed = Pick<MapNode, 'name' | 'rack' | 'tray' | 'simulated' | 'replayed'> &
  Pick<FleetNode, 'id'> & {
    hasJoined: boolean;
    /** What colours it, where nothing else does. */
    shownVerdict?: Verdict;
    countedVerdict?: Verdict;
  };

interface Tally {
  /** The revisions and wave states that it was worked out from. */
  key: string;
  nodes: Placed[];
  recent: RecentVerdicts;
}

/** Keyed by the map of a plan's latest verdicts, which the store replaces whenever a burn-in stores a verdict. */
const tallies = new WeakMap<object, Tally>();

function tallyOf(sources: Pick<Collector, 'store' | 'fleet' | 'clock'>, burnIns: WaveRecord[], plan: string): Tally {
  const { store, fleet, clock } = sources;
  const isRecent = ({ endedAtMs }: WaveRecord): boolean =>
    endedAtMs !== undefined && endedAtMs >= clock.nowMs() - DAYS * DAY_MS;
  const latest = store.verdicts.latest(plan);
  const key = [store.nodes.revision, store.site.revision, burnIns.map((wave) => [wave.state, isRecent(wave)])].join();
  const known = tallies.get(latest);
  if (known?.key === key) return known;
  const waves = new Map(burnIns.map((wave) => [wave.id, wave]));
  const counted = new Map([...verdictsByName(sources, waves, plan)].filter(([, { wave }]) => isRecent(wave)));
  const ofAny = store.verdicts.latest();
  const nodes = fleet.list().map((node): Placed => {
    const { id, name, rack, inventory } = node;
    const gpu = inventory?.gpus.find(isOnTray);
    return {
      id,
      name,
      rack,
      tray: gpu && { domain: nvlinkDomainOf(node), index: gpu.trayIndex },
      simulated: inventory?.simulated ?? false,
      replayed: isReplayed(inventory) || undefined,
      hasJoined: inventory !== undefined,
      // A failure of any plan shows on the map, but only this plan's pass does.
      shownVerdict: ofAny.get(id)?.verdict === 'fail' ? 'fail' : latest.get(id)?.verdict,
      countedVerdict: counted.get(name)?.verdict,
    };
  });
  const tally = {
    key,
    nodes,
    recent: recentVerdicts(store, waves, { plan, isRecent, counted: [...counted.values()] }),
  };
  tallies.set(latest, tally);
  return tally;
}

const FINDINGS_SHOWN = 6;
const WAVES_SHOWN = 4;
const STATE_ORDER = { running: 0, queued: 1, done: 2, cancelled: 2 };

function queuedIds({ store, queue }: Pick<Collector, 'store' | 'queue'>): Set<string> {
  const queued = store.waves.unfinished().filter(({ state }) => state === 'queued');
  return new Set(queued.flatMap(({ id }) => queue.active(id)?.definition.nodes.map((node) => node.id) ?? []));
}

function stateOf(
  { fleet, queue }: Pick<Collector, 'fleet' | 'queue'>,
  { id, hasJoined, shownVerdict: verdict }: Placed,
  isQueued: boolean,
  { health, maintenance }: NodeHealth,
): MapState {
  if (!hasJoined) return 'expected';
  if (queue.holderOf(id) && fleet.isConnected(id)) return 'running';
  if (isQueued) return 'queued';
  if (maintenance) return 'maintenance';
  if (verdict === 'fail') return verdict;
  if (health === 'quarantined') return health;
  if (verdict === 'incomplete') return verdict;
  return health === 'degraded' ? health : (verdict ?? 'untested');
}

export function overview(
  sources: Pick<Collector, 'store' | 'fleet' | 'queue' | 'monitor' | 'clock' | 'settings'>,
  askedPlan?: string,
): OverviewView {
  const { store, fleet, monitor, clock, settings } = sources;
  const all = store.waves.list(MAX_WAVES, { rechecks: false });
  const burnIns = all.filter(({ purpose }) => purpose === 'burn-in');
  const plans = plansOf(burnIns, settings.productionPlan);
  const plan = askedPlan ?? plans[0] ?? burnIns[0]?.plan ?? settings.productionPlan;
  const { nodes, recent } = tallyOf(sources, burnIns, plan);
  const queued = queuedIds(sources);
  const findings = monitor.triage.outlines().filter(({ state }) => state === 'open' || state === 'acknowledged');
  const shown = all.sort((left, right) => STATE_ORDER[left.state] - STATE_ORDER[right.state]);
  const mapped = nodes.map((node): MapNode => {
    const standing = monitor.healthOf(node.id);
    return {
      name: node.name,
      rack: node.rack,
      tray: node.tray,
      state: stateOf(sources, node, queued.has(node.id), standing),
      verdict: node.countedVerdict,
      quarantine: standing.health === 'quarantined' ? standing.reason : undefined,
      contact: contactOf(sources, node.id),
      simulated: node.simulated,
      replayed: node.replayed,
    };
  });
  return {
    nowMs: clock.nowMs(),
    nodes: mapped,
    recent,
    plans,
    waves: shown.slice(0, WAVES_SHOWN).map((wave) => ({ ...wave, verdicts: store.verdicts.counts(wave.id) })),
    findings: findings
      .slice(0, FINDINGS_SHOWN)
      .map(({ record }) => monitor.triage.view(record))
      .map((finding) => markReplayed(fleet, finding.nodeIds[0], { ...finding, members: [] })),
    findingCount: findings.length,
    quarantinedCount: mapped.filter(({ quarantine }) => quarantine !== undefined).length,
  };
}
