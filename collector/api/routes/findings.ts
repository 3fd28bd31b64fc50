import { z } from 'zod';
import { type TrackedFinding, trackedFindingSchema } from '../../../shared/api/monitor-views.js';
import { silenceDurationSchema } from '../../../shared/api/requests.js';
import { findingStates } from '../../../shared/api/states.js';
import { AirworthyError } from '../../../shared/errors.js';
import { formatTime } from '../../../shared/format.js';
import { parseIsoTime, timeSchema } from '../../../shared/time/parse-time.js';
import type { Collector } from '../../collector.js';
import { idsOfHostList } from '../../waves/select-nodes.js';
import type { AddRoute } from '../route.js';
import { markReplayed } from '../views/nodes.js';

const note = z.string().trim().min(1).max(2000);

const listQuerySchema = z.strictObject({
  nodes: z.string().optional().describe('A host list'),
  state: z
    .enum(['active', ...findingStates, 'all'])
    .optional()
    .describe('`active` is all that are not resolved. It is the default, and `all` is with `since`'),
  since: timeSchema
    .optional()
    .describe('Only those that were seen since this time, in ISO 8601 or as an age such as 30d'),
  limit: z.coerce.number().int().min(1).max(10_000).default(100).describe('Of resolved findings'),
});

const silenceSchema = z.strictObject({
  duration: silenceDurationSchema.optional(),
  until: z.string().max(60).optional().describe('In place of `duration`: ISO 8601, in UTC where it has no zone'),
  note: note.optional(),
});

function endOfSilence({ duration, until }: z.output<typeof silenceSchema>, nowMs: number): number {
  if (duration !== undefined && until === undefined) return nowMs + duration * 1000;
  if (duration !== undefined || until === undefined)
    throw new AirworthyError('invalid-input', 'give either `duration` or `until`');
  const untilMs = parseIsoTime(until.trim());
  if (untilMs !== undefined && silenceDurationSchema.safeParse((untilMs - nowMs) / 1000).success) return untilMs;
  throw new AirworthyError('invalid-input', `give a date after ${formatTime(nowMs)}, and within a year of it`);
}

export function addFindingRoutes(
  route: AddRoute,
  { fleet, monitor, jobs, clock }: Pick<Collector, 'fleet' | 'monitor' | 'jobs' | 'clock'>,
): void {
  const marked = (finding: TrackedFinding): TrackedFinding =>
    markReplayed(fleet, finding.nodeIds[0], jobs.withJobs(finding));
  route('GET /findings', {
    summary: 'List findings, each cause once and the worst first',
    querystring: listQuerySchema,
    response: z.object({ findings: z.array(trackedFindingSchema) }),
    handler: ({ query: { nodes, since, state = since ? 'all' : 'active', limit } }) => {
      const nodeIds = nodes === undefined ? undefined : new Set(idsOfHostList(fleet, nodes));
      return { findings: monitor.findings({ state, limit, nodeIds, sinceMs: since?.(clock.nowMs()) }).map(marked) };
    },
  });
  route('GET /findings/:finding', {
    summary: 'One finding, by its number',
    response: trackedFindingSchema,
    handler: ({ params }) => marked(monitor.triage.get(params.finding)),
  });
  route('POST /findings/:finding/acknowledge', {
    summary: 'Mark a finding as being dealt with',
    body: z.strictObject({ note: note.optional() }),
    response: trackedFindingSchema,
    handler: ({ params, caller, body }) => marked(monitor.triage.acknowledge(params.finding, caller.name, body.note)),
  });
  route('POST /findings/:finding/silence', {
    summary: "Stop a finding's alerts for a time",
    body: silenceSchema,
    response: trackedFindingSchema,
    handler: ({ params, caller, body }) =>
      marked(monitor.triage.silence(params.finding, caller.name, endOfSilence(body, clock.nowMs()), body.note)),
  });
  route('POST /findings/:finding/reopen', {
    summary: 'Take back an acknowledgement or a silence',
    response: trackedFindingSchema,
    handler: ({ params }) => marked(monitor.triage.reopen(params.finding)),
  });
  route('POST /findings/:finding/resolve', {
    summary: 'Close a finding. Its node stays in quarantine until it passes under load, or is released',
    body: z.strictObject({ note }),
    response: trackedFindingSchema,
    handler: ({ params, caller, body }) => marked(monitor.triage.resolve(params.finding, caller.name, body.note)),
  });
}
