import { z } from 'zod';
import {
  catalogueViewSchema,
  derivationSchema,
  distributionSchema,
  fabricViewSchema,
  fleetMetricsSchema,
  fleetValuesSchema,
  liveValuesSchema,
  overviewViewSchema,
  sessionViewSchema,
  stepOutputsSchema,
  waveGridSchema,
  wavePowerSchema,
} from '../../../shared/api/dashboard-views.js';
import { checks, isMetricName } from '../../../shared/catalogue.js';
import type { MetricName } from '../../../shared/model/metrics.js';
import { LATEST_MS } from '../../../shared/units.js';
import { builtInPlan, builtInPlanNames } from '../../../subsystems/plans.js';
import type { Collector } from '../../collector.js';
import { inTurns } from '../../in-turns.js';
import type { AddRoute } from '../route.js';
import { ChangeStream } from '../views/change-stream.js';
import { derivationOf } from '../views/derivation.js';
import { distributions } from '../views/distributions.js';
import { fabricView } from '../views/fabric-view.js';
import { overview } from '../views/overview.js';
import { fleetMetrics, fleetValues, liveValues } from '../views/values.js';
import { waveGrid, wavePower } from '../views/wave-timeline.js';

const MAX_MEMBERS_READ = 4096;
const MAX_MEMBERS_GIVEN = 4;

const time = z.coerce.number().min(0).max(LATEST_MS).optional().describe("The wave's own where absent");

const valuesQuerySchema = z.strictObject({
  metric: z.custom<MetricName>((name) => isMetricName(String(name)), 'there is no such metric'),
  source: z.enum(['live', 'measured']).default('live').describe('Telemetry, or the latest result of a check'),
});

export function addDashboardRoutes(
  route: AddRoute,
  sources: Pick<
    Collector,
    'store' | 'fleet' | 'queue' | 'waves' | 'monitor' | 'events' | 'clock' | 'logger' | 'settings'
  >,
): void {
  const { store, fleet, waves } = sources;
  const changes = new ChangeStream(sources);
  route('GET /stream', {
    summary: 'Server-sent events that say what kind of thing has changed',
    response: ['text/event-stream'],
    handler: (_request, reply) => changes.serve(reply.hijack().raw),
  });
  route('GET /session', {
    summary: 'Whose token this is, and what it may do',
    response: sessionViewSchema,
    handler: ({ caller }) => caller,
  });
  route('GET /catalogue', {
    summary: 'The checks and the built-in plans',
    response: catalogueViewSchema,
    handler: () => ({
      checks: [...checks.values()].map(({ id, stage, summary }) => ({ id, stage, summary })),
      plans: builtInPlanNames.map((name) => ({ name, description: builtInPlan(name).description ?? '' })),
    }),
  });
  route('GET /overview', {
    summary: "Each node's state, the last 30 days' verdicts and the worst findings",
    querystring: z.object({ plan: z.string().max(300).optional().describe('The plan whose verdicts are shown') }),
    response: overviewViewSchema,
    handler: ({ query }) => overview(sources, query.plan),
  });
  route('GET /overview/metrics', {
    summary: 'The metrics that the fleet has values for',
    response: fleetMetricsSchema,
    handler: () => fleetMetrics(store),
  });
  route('GET /overview/values', {
    summary: "Each node's worst value of one metric",
    querystring: valuesQuerySchema,
    response: fleetValuesSchema,
    handler: ({ query }) => inTurns(sources.clock, fleetValues(sources, query.metric, query.source), { turnMs: 20 }),
  });
  route('GET /nodes/:node/live', {
    summary: "A node's health, and the last value of each of its series",
    response: liveValuesSchema,
    handler: ({ params }) => liveValues(sources, fleet.require(params.node).id),
  });
  route('GET /steps/:step/outputs', {
    summary: "The raw outputs that a step's members kept",
    response: stepOutputsSchema,
    handler: ({ params }) => ({
      // In a step of several nodes, the tool's output stays with the member that ran it.
      members: store.results
        .find({ stepId: params.step, limit: MAX_MEMBERS_READ })
        .filter(({ outputs }) => outputs.length > 0)
        .slice(0, MAX_MEMBERS_GIVEN)
        .map(({ nodeId, outputs }) => ({ node: store.nodes.get(nodeId)?.name ?? nodeId, outputs })),
    }),
  });
  route('GET /steps/:step/derivation', {
    summary: "How a measurement was derived, and where its numbers stand in the step's raw outputs",
    querystring: z.strictObject({
      nodeId: z.string(),
      measurement: z.coerce.number().int().min(0).max(1_000_000).describe("Its place among the result's, from 0"),
    }),
    response: derivationSchema,
    handler: ({ params, query }) => derivationOf(store, params.step, query.nodeId, query.measurement),
  });
  route('GET /waves/:wave/grid', {
    summary: 'Where each node stands in each check, and when it burned',
    response: waveGridSchema,
    handler: async ({ params }) => waveGrid(sources, await waves.load(params.wave)),
  });
  route('GET /waves/:wave/power', {
    summary: "The power of a wave's GPUs together",
    querystring: z.strictObject({ fromMs: time, toMs: time }),
    response: wavePowerSchema,
    handler: async ({ params, query }) => wavePower(sources, await waves.load(params.wave), query),
  });
  route('GET /waves/:wave/distributions', {
    summary: "Each judged metric's distribution, with the peers' band and the specification",
    querystring: z.strictObject({ node: z.string().optional().describe("Also give this node's own values") }),
    response: z.object({ distributions: z.array(distributionSchema) }),
    handler: async ({ params, query }) => {
      const { id, retestOf } = store.waves.require(params.wave);
      const first = retestOf ? await waves.load(retestOf) : undefined;
      const others = first && { waveId: first.id, judged: waves.judged(first).judged };
      const wave = await waves.load(id);
      return { distributions: distributions(waves.judged(wave).judged, query.node, others) };
    },
  });
  route('GET /waves/:wave/fabric', {
    summary: 'Ports by leaf switch, slow pairs, accused parts and what was measured of shared storage',
    response: fabricViewSchema,
    handler: async ({ params }) => {
      const wave = await waves.load(params.wave);
      const { state, judged } = waves.judged(wave);
      return fabricView(state, judged, wave.endedAtMs !== undefined);
    },
  });
}
