import { hash, randomUUID } from 'node:crypto';
import type { RetestRequest, WaiverRequest, WaveRequest } from '../../shared/api/requests.js';
import type { WaveStarted } from '../../shared/api/views.js';
import { groupBy, unique } from '../../shared/collections.js';
import { AirworthyError, suggest } from '../../shared/errors.js';
import { COMPLETION_RULE } from '../../shared/gate/judge-entry.js';
import { splitWaived } from '../../shared/gate/judge-node.js';
import { handOverOf } from '../../shared/hand-over.js';
import { compressHostList } from '../../shared/host-list.js';
import { nvlinkDomainOf } from '../../shared/model/nvlink-domain.js';
import type { Policy } from '../../shared/model/rule.js';
import type { Waiver } from '../../shared/model/schemas.js';
import { type Plan, resolvePlan } from '../../shared/plans/plan.js';
import { refuseUnreachable } from '../../shared/policy/limits.js';
import { gatePolicy, resolvePolicy } from '../../shared/policy/policy.js';
import type { Clock } from '../../shared/time/clock.js';
import { withInventoryChecks } from '../../shared/waves/from-inventory.js';
import { groupLacks, previewWave } from '../../shared/waves/preview.js';
import { scopeRetest } from '../../shared/waves/retest.js';
import { isSkipped, requireSkippable, waiverOf, withoutSkipped } from '../../shared/waves/skips.js';
import type { JudgedVerdict, WaveRecord } from '../../shared/waves/wave-record.js';
import { type Participant, runsEntry } from '../../shared/waves/wave-state.js';
import { builtInPlan, resolveOwnPlan } from '../../subsystems/plans.js';
import { type Fleet, type FleetNode, participantOf } from '../fleet.js';
import { type LatestValues, valuesOfMetric } from '../store/samples/latest-samples.js';
import type { Store } from '../store/store.js';
import { loadHandOver, loadWithRetests } from './load-hand-over.js';
import { loadEvents } from './load-wave.js';
import { nodesNamed, refuseReplayed, selectNodes, withAgents } from './select-nodes.js';
import type { VerdictWriter } from './verdict-writer.js';
import type { NewWave, WaveQueue } from './wave-queue.js';
import type { WaveViews } from './wave-views.js';

const MAX_PARTNERS = 3;

type Named = Pick<FleetNode, 'id' | 'name'>;

interface Dependencies {
  store: Store;
  fleet: Fleet;
  verdictWriter: VerdictWriter;
  queue: WaveQueue;
  clock: Clock;
  rampSeconds: number;
  /** Whether a node that once passed is still fit to be a retest's partner. */
  canLend(nodeId: string): boolean;
  waves: Pick<WaveViews, 'judged' | 'endedState'>;
  /** The defaults with the site's changes. */
  policy: Policy;
}

type Submission = Pick<WaveRequest, 'dryRun' | 'previewId'>;

function refuse(problem: string): never {
  throw new AirworthyError('invalid-input', problem);
}

function planOf({ plan, burn }: Pick<WaveRequest, 'plan' | 'burn'>): Plan {
  if (typeof plan === 'string') return resolvePlan(builtInPlan(plan, burn));
  if (burn !== undefined) refuse("`burn` is for built-in plans: set the burn's duration in the plan");
  return resolveOwnPlan(plan);
}

function policyOf(plan: Plan, rules: Policy): Policy {
  return gatePolicy(
    rules,
    plan.checks.map(({ check }) => check),
  );
}

function highestOf(latest: LatestValues | undefined, metric: string): number | undefined {
  const readings = latest && valuesOfMetric(latest, metric).filter((value) => value > 0);
  return readings?.length ? Math.max(...readings) : undefined;
}

function requireCheck(plan: Plan, check: string): void {
  const held = plan.checks.map((entry) => entry.check);
  if (!held.includes(check)) refuse(`the ${plan.name} plan has no check "${check}"${suggest(check, held)}`);
}

/** A hash of what a wave would run, and where. A node that joins changes it, and one that reconnects does not. */
function digestOf({ retestOf, definition: { plan, policy, options, nodes } }: NewWave): string {
  const members = nodes.map((node) => [
    node.name,
    node.partner,
    plan.checks.map(({ id }) => Number(runsEntry(node, id))),
  ]);
  return hash('sha256', JSON.stringify([retestOf, plan, policy, options, members])).slice(0, 32);
}

/** Turns what an operator asks for into waves and waivers. */
export class WaveRequests {
  constructor(private readonly uses: Dependencies) {}

  start(request: WaveRequest, createdBy: string): WaveStarted {
    const { store, fleet, clock, rampSeconds } = this.uses;
    const repeated = this.alreadyStarted(request);
    if (repeated) return repeated;
    const asked = planOf(request);
    const rules = resolvePolicy(request.policy, 'policy', this.uses.policy);
    const { kept, leftOut } = withAgents(selectNodes(fleet.list(), request), request.nodes !== undefined);
    const nodes = kept.map(participantOf);
    const plan = withInventoryChecks(asked, nodes);
    const policy = policyOf(plan, rules);
    for (const { check } of request.skip) requireCheck(plan, check);
    const skipped = [...new Map(request.skip.map((skip) => [skip.check, { ...skip, atMs: clock.nowMs() }])).values()];
    requireSkippable(plan, skipped);
    refuseUnreachable(policy, nodes, (nodeId, metric) => highestOf(store.samples.latest(nodeId), metric));
    const kinds = unique(nodes.flatMap(({ inventory }) => inventory?.simulated ?? []));
    if (kinds.length > 1) refuse('a wave cannot hold both simulated and real nodes');
    const options = { force: request.force, disruptive: request.disruptive, rampSeconds };
    const started = this.submit(
      {
        purpose: 'burn-in',
        simulated: kinds[0] ?? false,
        createdBy,
        definition: { plan, policy, nodes, options, skipped },
      },
      request,
    );
    return leftOut.length > 0 ? { ...started, noAgent: leftOut } : started;
  }

  retest(waveName: string, request: RetestRequest, createdBy: string): WaveStarted {
    const { store, fleet, queue, rampSeconds } = this.uses;
    const repeated = this.alreadyStarted(request);
    if (repeated) return repeated;
    const first = store.waves.require(store.waves.require(waveName).retestOf ?? waveName);
    for (const wave of [first, ...store.waves.retestsOf(first.id)]) this.uses.verdictWriter.requireSettled(wave);
    const inherited = store.waves.outcome(first.id)?.reference;
    if (!inherited || first.purpose !== 'burn-in')
      throw new AirworthyError('conflict', `wave ${first.number} has no verdicts to retest`);
    const { options, skipped = [], ...earlier } = store.waves.definition(first.id);

    const standings = this.standings(first);
    const chosen = request.nodes
      ? nodesNamed(standings, request.nodes, `wave ${first.number}`)
      : standings.filter(({ name, verdict }) => verdict !== 'pass' && fleet.find(name));
    if (chosen.length === 0)
      throw new AirworthyError('conflict', `every node of wave ${first.number} has passed or been removed`);
    this.requireWholeLoad(chosen, standings);
    const present = new Map(fleet.list().map((node) => [node.name, participantOf(node)]));
    // The inventory may have come, or been corrected, since the first wave.
    const plan = withInventoryChecks(
      earlier.plan,
      chosen.flatMap(({ name }) => present.get(name) ?? []),
    );
    const policy = {
      ...earlier.policy,
      checks: { ...policyOf(plan, this.uses.policy).checks, ...earlier.policy.checks },
    };
    for (const check of request.also) {
      requireCheck(plan, check);
      if (isSkipped(skipped, { check })) refuse(`wave ${first.number} skips ${check}: start a new wave to run it`);
    }
    const scoped = [...groupBy(chosen, ({ waveId }) => waveId)].flatMap(([waveId, own]) => {
      const ids = new Set(own.map(({ nodeId }) => nodeId));
      const wave = store.waves.require(waveId);
      const judged = this.uses.waves.judged(wave).judged.nodes.filter(({ node }) => ids.has(node.id));
      return judged.map(({ node: before, evidence, findings, waived }) => {
        const now = present.get(fleet.nameOf(before.id)) ?? refuse(`${before.name} is no longer in the fleet`);
        const isSame = now.id === before.id;
        // The wave may have been in memory since before an offline node sent its last events.
        const events = [...(before.retest?.events ?? []), ...loadEvents(store, wave, before)];
        return {
          now: { ...now, ...(nvlinkDomainOf(now) && { concludedBefore: evidence.conclusions }) },
          ...scopeRetest({
            evidence: { ...evidence, events, plan: withoutSkipped(plan, skipped) },
            findings,
            waived,
            before: isSame ? before.inventory : undefined,
            now: now.inventory,
            also: request.also,
          }),
        };
      });
    });

    const isFree = ({ id }: Participant): boolean =>
      fleet.statusOf(id)?.busy === false && !queue.holderOf(id) && this.uses.canLend(id);
    const isChosen = new Set(chosen);
    const free = standings
      .filter((standing) => standing.verdict === 'pass' && !isChosen.has(standing))
      .flatMap(({ name, nodeId }) =>
        [present.get(name)].flatMap((node) =>
          node?.id === nodeId && isFree(node) ? [{ ...node, partner: true }] : [],
        ),
      );
    // A tray is tested with all of its rack that is free.
    const domains = new Set(scoped.flatMap(({ now }) => nvlinkDomainOf(now) ?? []));
    const partners = free.filter((node, place) => place < MAX_PARTNERS || domains.has(nvlinkDomainOf(node) ?? ''));
    const nodes = [...scoped.map(({ now, retest }) => ({ ...now, retest })), ...partners];
    const definition = {
      plan,
      policy,
      nodes,
      inherited,
      skipped,
      options: { force: request.force, disruptive: request.disruptive || options.disruptive, rampSeconds },
    };
    const waivers = new Map(scoped.map(({ now, waivers }) => [now.id, waivers]));
    const started = this.submit(
      { purpose: 'burn-in', simulated: first.simulated, retestOf: first.id, createdBy, definition, waivers },
      request,
    );
    return { ...started, scope: Object.fromEntries(scoped.map(({ now, reason }) => [now.name, reason])) };
  }

  /** In a wave that has ended, the nodes are judged again. Gives their verdicts; none where the wave still runs. */
  async waive({ nodes, wave: waveName, ...given }: WaiverRequest): Promise<JudgedVerdict[]> {
    const { store, fleet, verdictWriter, queue, clock } = this.uses;
    const waiver: Waiver = { ...given, atMs: clock.nowMs() };
    const waveOf = ({ id, name }: FleetNode): string =>
      waveName ??
      queue.holderOf(id)?.record.id ??
      store.verdicts.latest().get(id)?.waveId ??
      refuse(`${name} has been in no wave`);
    const waived = [...groupBy(nodesNamed(fleet.list(), nodes, 'the fleet'), waveOf)].map(([name, own]) => {
      const wave = store.waves.require(name);
      verdictWriter.requireSettled(wave);
      return { wave, waivedIds: this.waivableIds(wave, own, waiver), hasEnded: !!store.waves.outcome(wave.id) };
    });
    store.commit(() => {
      for (const { wave, waivedIds, hasEnded } of waived) {
        for (const id of waivedIds) store.waves.addWaiver(wave.id, id, waiver);
        if (hasEnded) verdictWriter.begin({ wave, waivedIds }, this.uses.waves.endedState(wave));
      }
    });
    await Promise.all(waived.map(({ wave }) => verdictWriter.whenStored(wave.id)));
    return waived.flatMap(({ wave, waivedIds }) => {
      const ids = new Set(waivedIds);
      return store.verdicts.ofWave(wave.id).filter(({ nodeId }) => ids.has(nodeId));
    });
  }

  private waivableIds(wave: WaveRecord, nodes: FleetNode[], { check, rule }: Waiver): string[] {
    const { plan, policy, nodes: members } = this.uses.store.waves.definition(wave.id);
    requireCheck(plan, check);
    const rules = [COMPLETION_RULE, ...Object.keys(policy.checks[check] ?? {})];
    if (rule && !rules.includes(rule)) refuse(`${check} has no rule "${rule}"; it has ${rules.join(', ')}`);
    const judged = members
      .filter(({ partner }) => !partner)
      .map(({ id }) => ({ id, name: this.uses.fleet.nameOf(id) }));
    const named = nodesNamed(judged, compressHostList(nodes.map(({ name }) => name)), `wave ${wave.number}`);
    if (wave.endedAtMs !== undefined) {
      this.refuseRetested(wave, named);
      this.refuseUnbroken(wave, named, { check, rule });
    }
    return named.map(({ id }) => id);
  }

  /** A waiver here would not reach their final verdicts, and what the retest saw may be worse. */
  private refuseRetested(wave: WaveRecord, nodes: Named[]): void {
    const { waves, nodes: standings } = loadHandOver(this.uses, wave);
    for (const { id, number } of waves.filter((one) => one.number > wave.number).reverse()) {
      const underWay = this.uses.queue.active(id)?.definition.nodes.filter(({ partner }) => !partner);
      const held = new Set((underWay ?? standings.filter(({ waveId }) => waveId === id)).map(({ name }) => name));
      const names = compressHostList(nodes.flatMap(({ name }) => (held.has(name) ? name : [])));
      if (names)
        refuse(`the retest in wave ${number} decides the verdict of ${names}: waive what it finds in wave ${number}`);
    }
  }

  /** Waiving again what is waived already changes nothing, and is allowed. */
  private refuseUnbroken(wave: WaveRecord, nodes: Named[], { check, rule }: Pick<Waiver, 'check' | 'rule'>): void {
    const verdicts = this.uses.store.verdicts.byNode(wave.id);
    const hasBroken = ({ id }: Named): boolean => {
      const { findings = [], waived = [] } = verdicts.get(id) ?? {};
      return [...findings, ...splitWaived(waived).accepted.map(({ finding }) => finding)].some(
        (one) => one.effect !== 'advise' && one.check === check && one.rule === (rule ?? one.rule),
      );
    };
    const [broken, unbroken] = [true, false].map((wanted) =>
      compressHostList(nodes.flatMap((node) => (hasBroken(node) === wanted ? node.name : []))),
    );
    const what = rule ? `${check}/${rule}` : check;
    if (unbroken)
      refuse(
        `${unbroken} did not fail ${what} in wave ${wave.number}, so nothing was waived${broken && `. Name only ${broken}`}`,
      );
  }

  /** A rack's power, or storage that collapses under many clients, shows its fault only under all of its load. */
  private requireWholeLoad(chosen: JudgedVerdict[], standings: JudgedVerdict[]): void {
    const chosenIds = new Set(chosen.map(({ nodeId }) => nodeId));
    for (const [waveId, own] of groupBy(chosen, (verdict) => verdict.waveId)) {
      const sharedIds = new Set(own.flatMap(({ findings }) => findings.map(({ subject }) => subject.id)));
      for (const { effect, subject, nodeIds, check } of this.uses.store.waves.outcome(waveId)?.findings ?? []) {
        const needsAllItsLoad = subject.kind === 'rack' || (subject.kind === 'fleet' && sharedIds.has(subject.id));
        if (effect !== 'fail' || !needsAllItsLoad || !nodeIds.some((id) => chosenIds.has(id))) continue;
        const leftOut = standings.filter(
          ({ nodeId, name, verdict }) =>
            verdict !== 'pass' && this.uses.fleet.find(name) && nodeIds.includes(nodeId) && !chosenIds.has(nodeId),
        );
        const names = compressHostList(leftOut.map(({ name }) => name));
        if (leftOut.length > 0)
          refuse(
            `${check} failed on ${subject.label} under the load of more nodes than these: retest ${names} with them`,
          );
      }
    }
  }

  /**
   * Each node's latest verdict from a wave and its retests, under its present name. A cancelled one counts, for what
   * it measured, unless an earlier pass stands.
   */
  private standings(first: WaveRecord): JudgedVerdict[] {
    const stored = loadWithRetests(this.uses, first);
    const passedIn = new Map(handOverOf(stored).nodes.map((one) => [one.name, one.verdict === 'pass' && one.waveId]));
    const verdicts = stored
      .flatMap((one) => one.verdicts)
      .filter(({ name, waveId }) => waveId === (passedIn.get(name) || waveId));
    return [...new Map(verdicts.map((verdict) => [verdict.name, verdict])).values()];
  }

  /** A client that lost the answer repeats its request, and must get the same wave. */
  private alreadyStarted({ dryRun, previewId }: Submission): WaveStarted | undefined {
    const { waves } = this.uses.store;
    const wave = previewId && !dryRun ? waves.startedFrom(previewId) : undefined;
    if (!wave) return undefined;
    const { plan, nodes, options, skipped = [] } = waves.definition(wave.id);
    return { preview: previewWave(plan, nodes, options), skipped, wave };
  }

  private submit(wave: NewWave, { dryRun, previewId }: Submission): WaveStarted {
    const { fleet, queue } = this.uses;
    const { plan, options, skipped = [] } = wave.definition;
    const entries = plan.checks.filter((entry) => isSkipped(skipped, entry)).map(({ id }) => id);
    const nodes = wave.definition.nodes.map((node) => (entries.length > 0 ? { ...node, skipped: entries } : node));
    const waiversOf = ({ id, partner }: Participant): [string, Waiver[]] => [
      id,
      partner ? [] : [...skipped.map(waiverOf), ...(wave.waivers?.get(id) ?? []).filter((one) => !one.skipped)],
    ];
    refuseReplayed(nodes);
    const preview = previewWave(plan, nodes, options);
    const obstacleOf = ({ id, inventory }: Participant): [what: string, fix: string] | undefined => {
      if (!inventory)
        return ['it is expected, but has never joined', 'Start its agent with the line that `airworthy token` prints.'];
      if (!fleet.isConnected(id)) return ['its agent is not connected', 'Start the agent.'];
      if (fleet.wantedOf(id).maintenance) return ['it is in maintenance', 'End the maintenance.'];
      const isBusy = fleet.statusOf(id)?.busy && !options.force && !queue.holderOf(id);
      return isBusy ? ["a GPU runs someone's job", 'Drain the node, or add --force.'] : undefined;
    };
    const obstacles = nodes.flatMap((node) => {
      const [what, fix] = obstacleOf(node) ?? [];
      return what && fix ? [{ node: node.name, check: '', what, fix }] : [];
    });
    preview.missing.unshift(...groupLacks(obstacles));
    const whole = { ...wave, definition: { ...wave.definition, nodes }, waivers: new Map(nodes.map(waiversOf)) };
    const digest = digestOf(whole);
    if (dryRun) return { preview, skipped, previewId: `${digest}.${randomUUID()}` };
    if (previewId && !previewId.startsWith(`${digest}.`))
      throw new AirworthyError('conflict', 'its nodes or checks have changed since the preview: preview it again');
    return { preview, skipped, wave: queue.submit({ ...whole, previewId }) };
  }
}
