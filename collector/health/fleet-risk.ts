import { setTimeout } from 'node:timers/promises';
import { DEFAULT_RISK_DAYS, type PartRisk, type RiskView } from '../../shared/api/risk-views.js';
import { AirworthyError } from '../../shared/errors.js';
import { formatCount, formatTime } from '../../shared/format.js';
import type { Logger } from '../../shared/logger.js';
import { type Assessment, assess, forecast } from '../../shared/risk/assess.js';
import type { Sliced } from '../../shared/sliced.js';
import type { Clock } from '../../shared/time/clock.js';
import { MINUTE_MS } from '../../shared/units.js';
import { inTurns } from '../in-turns.js';
import type { Store } from '../store/store.js';
import { FaultHistory, type FleetPart, type HistorySources } from './fault-history.js';
import type { NodeRecords } from './node-records.js';

const FRESH_MS = 5 * MINUTE_MS;
/** In real time, which is what Prometheus keeps. */
const SCRAPE_WAIT_MS = 1000;

type Probabilities = ReadonlyMap<string, number>;

interface Dependencies extends HistorySources {
  store: HistorySources['store'] & Pick<Store, 'site'>;
  records: NodeRecords;
  probationUntilMs(nodeId: string): number | undefined;
  clock: Clock;
  logger: Logger;
}

export interface RiskQuery {
  days: number;
  /** The present where absent. */
  atMs?: number;
  nodeIds?: ReadonlySet<string>;
  /** Both count within each kind of part. */
  limit: number;
  offset: number;
}

interface Kept<T> {
  atMs: number;
  revision: number;
  result: Promise<T>;
}

interface Assessed extends Pick<RiskView, 'simulated' | 'notes'> {
  assessments: Assessment<FleetPart>[];
}

/** The risk of the collector's nodes and GPUs. It is worked out when asked for, in turns, and kept for a few minutes. */
export class FleetRisk {
  private changes = 0;
  private ofNodes?: Kept<Probabilities>;
  private isForecasting = false;
  private lastProbabilities?: Probabilities;
  private whole?: Kept<Assessed> & { days: number; isPresent: boolean };
  private readonly stopping = new AbortController();

  constructor(private readonly uses: Dependencies) {
    uses.records.onChange((_nodeId, changes) => {
      if ('quarantine' in changes || 'gpus' in changes) this.changes++;
    });
  }

  stop(): void {
    this.stopping.abort();
  }

  /** By node id, for the next week. Rechecks and /metrics must go on without it, so a failure gives none. */
  probabilities(): Promise<Probabilities> {
    if (this.ofNodes && (this.isForecasting || this.isFresh(this.ofNodes))) return this.ofNodes.result;
    const atMs = this.nowMs();
    this.isForecasting = true;
    const result = this.inTurns(this.forecastNodes(atMs))
      .catch((error) => {
        if (!this.stopping.signal.aborted) this.uses.logger.error({ err: error }, "could not work out the nodes' risk");
        return new Map<string, number>();
      })
      .then((probabilities) => {
        this.isForecasting = false;
        this.lastProbabilities = probabilities;
        return probabilities;
      });
    this.ofNodes = { atMs, revision: this.revision, result };
    return result;
  }

  /** For a scrape, which has a deadline: it gets the previous probabilities if new ones take long. */
  promptProbabilities(): Promise<Probabilities | undefined> {
    const last = setTimeout(SCRAPE_WAIT_MS, undefined, { ref: false }).then(() => this.lastProbabilities);
    return Promise.race([this.probabilities(), last]);
  }

  async view({ days, atMs: askedMs, nodeIds, limit, offset }: RiskQuery): Promise<RiskView> {
    const { atMs, isPresent, result } = this.assessed(days, askedMs);
    const { assessments, simulated, notes } = await result;
    const parts = assessments.flatMap(({ ranking, describe }) =>
      (nodeIds ? ranking.filter(({ spell }) => nodeIds.has(spell.part.nodeId)) : ranking)
        .slice(offset, offset + limit)
        .map((one): PartRisk => {
          const { nodeId, uuid } = one.spell.part;
          const probationUntilMs = isPresent && !uuid ? this.uses.probationUntilMs(nodeId) : undefined;
          return { ...describe(one), node: this.uses.fleet.nameOf(nodeId), uuid, probationUntilMs };
        }),
    );
    parts.sort((left, right) => right.probability - left.probability);
    return { atMs, days, simulated, parts, populations: assessments.map(({ population }) => population), notes };
  }

  private get revision(): number {
    return this.changes + this.uses.store.nodes.revision + this.uses.store.site.revision;
  }

  /** In whole milliseconds, so that a client can ask for the same moment again in ISO 8601. */
  private nowMs(): number {
    return Math.ceil(this.uses.clock.nowMs());
  }

  private isFresh({ atMs, revision }: Kept<unknown>): boolean {
    return revision === this.revision && Math.abs(this.nowMs() - atMs) < FRESH_MS;
  }

  private inTurns<T>(work: Sliced<T>): Promise<T> {
    return inTurns(this.uses.clock, work, { signal: this.stopping.signal });
  }

  private assessed(days: number, askedMs: number | undefined): NonNullable<FleetRisk['whole']> {
    const last = this.whole;
    const isSameMoment = last && (askedMs === undefined ? last.isPresent && this.isFresh(last) : askedMs === last.atMs);
    if (isSameMoment && last.days === days) return last;
    const nowMs = this.nowMs();
    const atMs = askedMs ?? nowMs;
    if (atMs > nowMs + MINUTE_MS)
      throw new AirworthyError('invalid-input', `${formatTime(atMs)} is yet to come: it is ${formatTime(nowMs)}`);
    // One after another, so that many questions cannot fill the memory.
    const run = (): Promise<Assessed> => this.inTurns(this.assessAll(atMs, days));
    const result = last ? last.result.then(run, run) : run();
    this.whole = { atMs, days, isPresent: askedMs === undefined, revision: this.revision, result };
    return this.whole;
  }

  private *forecastNodes(atMs: number): Sliced<Map<string, number>> {
    const nodes = yield* new FaultHistory(this.uses, atMs).ofNodes();
    const { forecasts } = yield* forecast(nodes, atMs, DEFAULT_RISK_DAYS);
    return new Map(forecasts.map(({ spell, probability }) => [spell.part.nodeId, probability]));
  }

  private *assessAll(atMs: number, days: number): Sliced<Assessed> {
    const history = new FaultHistory(this.uses, atMs);
    const past = yield* history.ofNodes();
    const nodes = yield* assess('node', past, atMs, days);
    // A GPU's fault is its node's too, which two models that are fitted apart do not know.
    const ofNodes = new Map(nodes.ranking.map(({ spell, probability }) => [spell.part.nodeId, probability]));
    const gpus = yield* assess('gpu', yield* history.ofGpus(), atMs, days, ({ nodeId }) => ofNodes.get(nodeId) ?? 1);
    const out = past.parts.filter(({ isQuarantined }) => isQuarantined).length;
    const notes = [
      out > 0 && `Not ranked: ${formatCount(out, 'node')} in quarantine.`,
      history.simulatedLeftOut > 0 && `Left out: ${formatCount(history.simulatedLeftOut, 'simulated node')}.`,
    ].filter((note) => note !== false);
    return { assessments: [nodes, gpus], simulated: history.simulated, notes };
  }
}
