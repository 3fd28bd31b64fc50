import { z } from 'zod';
import {
  baselineViewSchema,
  hashBaselineSchema,
  monitorViewSchema,
  type NodeHealthView,
  nodeHealthViewSchema,
  partHistorySchema,
} from '../../../shared/api/monitor-views.js';
import { type NodeSelection, nodeSelectionSchema, waiverRequestSchema } from '../../../shared/api/requests.js';
import { isMetricName, metrics } from '../../../shared/catalogue.js';
import { AirworthyError, suggest } from '../../../shared/errors.js';
import type { Collector } from '../../collector.js';
import type { FleetNode } from '../../fleet.js';
import { refuseReplayed, selectNodes } from '../../waves/select-nodes.js';
import type { AddRoute } from '../route.js';
import { markReplayed } from '../views/nodes.js';

/** A node has some hundred baselines, and reading them holds up the main thread. */
const MAX_NODES = 64;
/** A request that loads or changes nodes must name them, and never means the whole fleet by default. */
const namedNodes = nodeSelectionSchema.extend({ nodes: z.string().min(1).describe('A host list: gpu[001-064]') });
const flag = z
  .enum(['true', 'false'])
  .default('false')
  .transform((text) => text === 'true');

const baselineQuerySchema = z.strictObject({
  nodes: z.string().optional().describe('A host list'),
  part: z.string().min(1).optional().describe("A GPU's UUID, NODE/GPU-INDEX or NODE/PORT, in place of `nodes`"),
  hashes: flag.describe('Also list the hashes that the corruption check compares each GPU with'),
  metric: z
    .string()
    .refine(isMetricName, {
      error: ({ input }) => `there is no metric "${input}"${suggest(String(input), Object.keys(metrics))}`,
    })
    .optional(),
  points: flag.describe('Give every recheck'),
  earlier: flag.describe('Also give baselines that have been renewed'),
});

const healthsResponse = z.object({ nodes: z.array(nodeHealthViewSchema) });

export function addMonitorRoutes(route: AddRoute, { fleet, monitor }: Pick<Collector, 'fleet' | 'monitor'>): void {
  /** Acts on the selected nodes, and gives their health afterwards. */
  const onNodes = (selection: NodeSelection, act: (nodes: FleetNode[]) => unknown): { nodes: NodeHealthView[] } => {
    const nodes = selectNodes(fleet.list(), selection);
    refuseReplayed(nodes);
    act(nodes);
    return { nodes: nodes.map((node) => monitor.healths.viewOf(node)) };
  };

  route('GET /monitor', {
    summary: "Every node's health, and the state of rechecks, alerts and draining",
    response: monitorViewSchema,
    handler: () => monitor.view(),
  });
  route('GET /baselines', {
    summary: 'The baselines that parts are held against, with their latest rechecks',
    querystring: baselineQuerySchema,
    response: z.object({ baselines: z.array(baselineViewSchema), hashes: z.array(hashBaselineSchema).optional() }),
    handler: ({ query: { nodes, hashes, ...query } }) => {
      const chosen = nodes === undefined ? fleet.list() : selectNodes(fleet.list(), { nodes });
      if (query.part === undefined && chosen.length > MAX_NODES)
        throw new AirworthyError('too-large', `ask for the baselines of at most ${MAX_NODES} nodes at a time`);
      const wanted = { ...query, nodeIds: chosen.map(({ id }) => id) };
      return { baselines: monitor.views.baselines(wanted), hashes: hashes ? monitor.views.hashes(wanted) : undefined };
    },
  });
  route('POST /baselines/adopt', {
    summary: 'Recheck nodes that are in service, and take that as their baseline',
    body: namedNodes,
    response: healthsResponse,
    handler: ({ body, caller }) => onNodes(body, (nodes) => monitor.baselines.adopt(nodes, caller.name)),
  });
  route('POST /baselines/renew', {
    summary: "Hold nodes' parts against their latest passed wave from now on",
    body: namedNodes,
    response: z.object({ renewed: z.record(z.string(), z.number()) }),
    handler: ({ body, caller }) => ({ renewed: monitor.baselines.renew(selectNodes(fleet.list(), body), caller.name) }),
  });
  route('GET /history/:part', {
    summary: "A node's or a part's baselines, rechecks, findings, moves and swaps",
    response: partHistorySchema,
    handler: ({ params }) => {
      const history = monitor.views.history(params.part);
      return markReplayed(fleet, history.node, history);
    },
  });
  route('POST /rechecks', {
    summary: 'Recheck nodes as soon as each is idle',
    body: namedNodes,
    response: healthsResponse,
    handler: ({ body, caller }) => onNodes(body, (nodes) => monitor.rechecks.request(nodes, caller.name)),
  });
  route('POST /nodes/release', {
    summary: 'Lift the quarantine of nodes without a test, and resolve their faults',
    body: namedNodes.extend(waiverRequestSchema.pick({ by: true, reason: true }).shape),
    response: healthsResponse,
    handler: ({ body }) => onNodes(body, (nodes) => monitor.releases.release(nodes, body.by, body.reason)),
  });
  route('POST /maintenance/start', {
    summary: 'Have nodes let go of NVML and DCGM, drain them, and mute their alerts',
    body: namedNodes.extend({ reason: z.string().trim().min(1).max(2000) }),
    response: healthsResponse,
    handler: ({ body, caller }) => onNodes(body, (nodes) => monitor.maintenance.start(nodes, caller.name, body.reason)),
  });
  route('POST /maintenance/end', {
    summary: 'Take nodes back from maintenance, through a recheck',
    body: namedNodes,
    response: healthsResponse,
    handler: ({ body, caller }) => onNodes(body, (nodes) => monitor.maintenance.end(nodes, caller.name)),
  });
}
