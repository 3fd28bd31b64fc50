import { z } from 'zod';
import { importedSchema, importRequestSchema, outputChunkSchema } from '../../../shared/api/import-request.js';
import {
  limitQuerySchema,
  retestRequestSchema,
  waiverRequestSchema,
  waveRequestSchema,
} from '../../../shared/api/requests.js';
import { nodeReportSchema, waveDetailSchema, waveStartedSchema, waveSummarySchema } from '../../../shared/api/views.js';
import { AirworthyError } from '../../../shared/errors.js';
import { handOverSchema } from '../../../shared/hand-over.js';
import { limits } from '../../../shared/limits.js';
import { judgedVerdictSchema, waveRecordSchema } from '../../../shared/waves/wave-record.js';
import type { Collector } from '../../collector.js';
import { mayRead, ONLY_FOR_OPERATORS } from '../../reports/readable-output.js';
import { reportFormats, reportTables } from '../../reports/report.js';
import { type FileSources, reportFile } from '../../reports/report-files.js';
import { importLogs } from '../../sources/import-logs.js';
import { loadHandOver } from '../../waves/load-hand-over.js';
import { type AddRoute, sendFile } from '../route.js';

export function addWaveRoutes(
  route: AddRoute,
  sources: FileSources &
    Pick<Collector, 'store' | 'policy' | 'queue' | 'requests' | 'verdictWriter' | 'waves' | 'events' | 'clock'>,
): void {
  const { store, queue, requests, verdictWriter, waves } = sources;
  route('GET /waves', {
    summary: 'List waves, newest first',
    querystring: limitQuerySchema.extend({ rechecks: z.stringbool().default(false).describe('List rechecks too') }),
    response: z.object({ waves: z.array(waveSummarySchema) }),
    handler: ({ query }) => ({ waves: waves.list(query.limit, query) }),
  });
  route('POST /waves', {
    summary: 'Preview a wave and, unless it is a dry run, queue it',
    body: waveRequestSchema,
    response: waveStartedSchema,
    handler: ({ body, caller }) => requests.start(body, caller.name),
  });
  route('GET /waves/:wave', {
    summary: "A wave's progress, verdicts and findings, by its id, its number or `latest`",
    response: waveDetailSchema,
    handler: async ({ params }) => waves.detail((await waves.load(params.wave)).id),
  });
  route('GET /waves/:wave/nodes/:node', {
    summary: "One node's findings in a wave, with all the evidence",
    response: nodeReportSchema,
    handler: async ({ params }) => waves.nodeReport((await waves.load(params.wave)).id, params.node),
  });
  route('GET /waves/:wave/hand-over', {
    summary: "Each node's final verdict and certificate, over a wave and its retests. It takes any of them",
    response: handOverSchema,
    handler: ({ params }) => loadHandOver(sources, store.waves.require(params.wave)),
  });
  route('POST /waves/:wave/cancel', {
    summary: "End a wave's load, and judge what there is",
    response: waveRecordSchema,
    handler: async ({ params }) => {
      const { id } = queue.cancel(store.waves.require(params.wave));
      await verdictWriter.whenStored(id);
      return store.waves.require(id);
    },
  });
  route('POST /waves/:wave/retest', {
    summary: 'Run again what was missing or failed, and what a repair invalidates',
    body: retestRequestSchema,
    response: waveStartedSchema,
    handler: async ({ params, body, caller }) => {
      const { id, retestOf } = store.waves.require(params.wave);
      await waves.load(retestOf ?? id);
      return requests.retest(id, body, caller.name);
    },
  });
  route('POST /waivers', {
    summary: 'Waive a check for some nodes, and judge them again',
    body: waiverRequestSchema,
    response: z.object({ verdicts: z.array(judgedVerdictSchema) }),
    handler: async ({ body }) => ({ verdicts: await requests.waive(body) }),
  });
  route('GET /outputs/:sha256', {
    summary: "A tool's raw output, as text",
    response: ['text/plain'],
    handler: ({ params, caller }, reply) => {
      const output = store.outputs.get(params.sha256);
      if (!output)
        throw new AirworthyError(
          'not-found',
          'no output has that hash. That of a passed recheck goes once a later one passes',
        );
      if (!mayRead(caller.role, output)) throw new AirworthyError('forbidden', ONLY_FOR_OPERATORS);
      return reply.type('text/plain; charset=utf-8').send(output);
    },
  });
  route('POST /outputs', {
    summary: 'Store one chunk of a log that is to be imported',
    body: outputChunkSchema,
    response: z.object({ isWhole: z.boolean() }),
    handler: ({ body }) => {
      store.outputs.addUploaded({ ...body, deflated: Buffer.from(body.deflated, 'base64') });
      return { isWhole: store.outputs.sizeOf(body.sha256) !== undefined };
    },
  });
  route('POST /imports', {
    bodyLimit: limits.importBodyBytes,
    summary: 'Store logs of tools run elsewhere, as a wave that gives no verdict',
    body: importRequestSchema,
    response: importedSchema,
    handler: ({ body, caller }) => importLogs(sources, body, caller.name),
  });
  route('GET /waves/:wave/report', {
    summary: 'A report on a wave with its retests, or on one node in one wave',
    querystring: z.strictObject({
      format: z.enum(reportFormats).default('html'),
      node: z.string().optional(),
      retests: z.stringbool().default(true).describe('False gives the wave as it ended, without its retests'),
      table: z.enum(reportTables).optional().describe("For CSV. Where absent, a wave's nodes or a node's measurements"),
    }),
    response: ['text/html', 'text/csv', 'application/json', 'application/xml'],
    handler: async ({ params, query }, reply) =>
      sendFile(reply, await reportFile(sources, (await waves.load(params.wave)).id, query)),
  });
}
