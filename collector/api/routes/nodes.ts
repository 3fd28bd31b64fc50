import { z } from 'zod';
import { foundGpuSchema, pointsSchema } from '../../../shared/api/dashboard-views.js';
import {
  inventoryRequestSchema,
  limitQuerySchema,
  MAX_EVENT_CODE,
  waiverRequestSchema,
} from '../../../shared/api/requests.js';
import { nodeDetailSchema, nodeViewSchema } from '../../../shared/api/views.js';
import { isMetricName } from '../../../shared/catalogue.js';
import { AirworthyError } from '../../../shared/errors.js';
import { limits } from '../../../shared/limits.js';
import { isReplayed } from '../../../shared/model/inventory.js';
import type { MetricName } from '../../../shared/model/metrics.js';
import { labelsSchema, replayedSchema, stringsSchema, subjectSchema } from '../../../shared/model/schemas.js';
import { timeSchema } from '../../../shared/time/parse-time.js';
import { HOUR_MS, LATEST_MS } from '../../../shared/units.js';
import type { Collector } from '../../collector.js';
import { gapSchema, lossSchema } from '../../store/delivery-stores.js';
import { idsOfHostList, nodesNamed } from '../../waves/select-nodes.js';
import type { AddRoute } from '../route.js';
import { findGpus } from '../views/gpu-search.js';
import { nodeDetail, nodeView } from '../views/nodes.js';

const time = z.coerce.number().min(-LATEST_MS).max(LATEST_MS).optional();

const seriesQuerySchema = z.strictObject({
  fromMs: time.describe('An hour before `toMs` where absent'),
  toMs: time,
  metrics: z
    .string()
    .transform((names) => names.split(','))
    .pipe(z.array(z.custom<MetricName>((name) => isMetricName(String(name)), 'there is no such metric')))
    .optional()
    .describe('Names, with commas between'),
  subjectId: z.string().optional(),
  maxPoints: z.coerce.number().int().min(1).max(5000).default(500),
});

const eventQuerySchema = z.strictObject({
  node: z.string().optional(),
  nodes: z.string().optional().describe('A host list'),
  wave: z.string().optional(),
  kind: z.string().optional().describe('Such as xid or reboot'),
  code: z.coerce.number().int().min(0).max(MAX_EVENT_CODE).optional(),
  since: timeSchema.optional(),
  until: timeSchema.optional(),
  fromMs: time,
  toMs: time,
  limit: z.coerce.number().int().min(1).max(10_000).default(200),
});

const eventSchema = z.object({
  id: z.string(),
  kind: z.string(),
  atMs: z.number().describe("By the node's clock"),
  receivedAtMs: z.number().describe("By the collector's clock"),
  position: z.number().describe('Rises in the order of arrival'),
  nodeId: z.string(),
  node: z.string().optional(),
  simulated: z.boolean().optional(),
  replayed: replayedSchema,
  subject: subjectSchema,
  code: z.number().optional(),
  message: z.string(),
  details: labelsSchema.optional(),
  waveId: z.string().optional(),
});

export function addNodeRoutes(
  route: AddRoute,
  sources: Pick<Collector, 'store' | 'fleet' | 'queue' | 'monitor' | 'ingest' | 'clock'>,
): void {
  const { store, fleet, monitor, ingest, clock } = sources;
  route('GET /nodes', {
    summary: 'List the nodes, joined or expected',
    response: z.object({ nodes: z.array(nodeViewSchema) }),
    handler: () => ({ nodes: fleet.list().map((node) => nodeView(sources, node)) }),
  });
  route('GET /nodes/:node', {
    summary: "A node's inventory and verdicts, by its name or id",
    response: nodeDetailSchema,
    handler: ({ params }) => nodeDetail(sources, fleet.require(params.node)),
  });
  route('GET /gpus', {
    summary: 'Find GPUs by part of a serial or UUID',
    querystring: limitQuerySchema.extend({ search: z.string().max(300).describe('At least four characters') }),
    response: z.object({ gpus: z.array(foundGpuSchema), total: z.number() }),
    handler: ({ query }) => {
      const gpus = findGpus(sources, query.search);
      return { gpus: gpus.slice(0, query.limit), total: gpus.length };
    },
  });
  route('GET /nodes/:node/series', {
    summary: "A node's telemetry, with the least, mean and greatest value of each point",
    querystring: seriesQuerySchema,
    response: z.object({ simulated: z.boolean(), replayed: replayedSchema, series: z.array(pointsSchema) }),
    handler: async ({ params, query }) => {
      const { id: nodeId, inventory } = fleet.requireWithRetired(params.node);
      const { toMs = clock.nowMs(), fromMs = toMs - HOUR_MS } = query;
      return {
        simulated: inventory?.simulated ?? false,
        replayed: isReplayed(inventory) || undefined,
        series: await store.clockOffsets.series({ ...query, nodeId, fromMs, toMs }),
      };
    },
  });
  route('POST /nodes/:node/revoke', {
    summary: "Refuse a node's certificates until it is admitted",
    response: z.object({ id: z.string(), name: z.string() }),
    handler: ({ params }) => {
      const { id, name } = fleet.require(params.node);
      ingest.revokeNode(id);
      return { id, name };
    },
  });
  route('POST /nodes/:node/admit', {
    summary: 'Let a revoked node join again, or the next machine that asks have the name of one that is away',
    response: z.object({ id: z.string(), name: z.string() }),
    handler: async ({ params }) => {
      const { id, name } = fleet.requireWithRetired(params.node);
      if (!store.nodes.get(id)) throw new AirworthyError('conflict', `${name} has never joined`);
      await ingest.admission.admit(id);
      return { id, name };
    },
  });
  route('POST /nodes/remove', {
    summary: 'Retire nodes from the fleet and revoke them. Their history stays',
    body: z.strictObject({
      nodes: z.string().min(1).describe('A host list: gpu[001-064]'),
      ...waiverRequestSchema.pick({ by: true, reason: true }).partial().shape,
    }),
    response: z.object({ nodes: z.array(z.object({ id: z.string(), name: z.string() })) }),
    handler: ({ body, caller }) => {
      const nodes = nodesNamed(fleet.list(), body.nodes, 'the fleet');
      monitor.membership.remove(nodes, body.by ?? caller.name, body.reason);
      return { nodes: nodes.map(({ id, name }) => ({ id, name })) };
    },
  });
  route('POST /nodes/:node/rename', {
    summary: 'Give a node another name. It keeps its id, history, findings and certificates',
    body: z.strictObject({ name: z.string(), by: waiverRequestSchema.shape.by.optional() }),
    response: z.object({ id: z.string(), name: z.string() }),
    handler: ({ params, body: { name, by }, caller }) => {
      const node = fleet.require(params.node);
      monitor.membership.rename(node, name, by ?? caller.name);
      return { id: node.id, name };
    },
  });
  route('GET /events', {
    summary: 'List events, newest first',
    querystring: eventQuerySchema,
    response: z.object({ events: z.array(eventSchema) }),
    handler: ({ query: { node, nodes, wave, since, until, ...filter } }) => {
      const range = {
        ...filter,
        fromMs: since?.(clock.nowMs()) ?? filter.fromMs,
        toMs: until?.(clock.nowMs()) ?? filter.toMs,
        nodeIds: nodes === undefined ? undefined : idsOfHostList(fleet, nodes),
      };
      const of = { nodeId: node && fleet.requireWithRetired(node).id, waveId: wave && store.waves.require(wave).id };
      const events = store.events.find({ ...range, ...of, newestFirst: true }).map((event) => {
        const { name, inventory } = store.nodes.get(event.nodeId) ?? {};
        return { ...event, node: name, simulated: inventory?.simulated, replayed: isReplayed(inventory) || undefined };
      });
      return { events };
    },
  });
  route('GET /gaps', {
    summary: 'List what agents or the store could not keep, newest first',
    querystring: limitQuerySchema,
    response: z.object({ gaps: z.array(gapSchema), totals: z.array(lossSchema) }),
    handler: ({ query }) => ({ gaps: store.gaps.find(query), totals: store.gaps.totals() }),
  });
  route('PUT /inventory', {
    bodyLimit: limits.toolOutputBytes,
    summary: 'Add to the expected nodes, racks and cabling, or replace them',
    body: inventoryRequestSchema,
    response: z.object({ expected: z.number(), notJoined: stringsSchema, notExpected: stringsSchema }),
    handler: ({ body: { nodes, replace } }) => {
      store.transaction(() => {
        if (replace) store.site.clear();
        store.site.merge(nodes);
      });
      const expected = new Set(store.site.list().map(({ name }) => name));
      const all = fleet.list();
      return {
        expected: expected.size,
        notJoined: all.filter(({ inventory }) => !inventory).map(({ name }) => name),
        notExpected: all.filter(({ name }) => !expected.has(name)).map(({ name }) => name),
      };
    },
  });
}
