import type { AddressInfo } from 'node:net';
import { type FastifyError, type FastifyInstance, fastify } from 'fastify';
import { prometheusContentType } from 'prom-client';
import type { z } from 'zod';
import { AirworthyError, type ErrorCode } from '../../shared/errors.js';
import { limits } from '../../shared/limits.js';
import type { Logger } from '../../shared/logger.js';
import { parseDocument } from '../../shared/parse-document.js';
import { splitAddress } from '../../shared/wire/join-token.js';
import type { Collector } from '../collector.js';
import { answerPlainRequests, keepCertificateFresh, type ServerKeys, serverKeys } from './https.js';
import { MetricsPage, metricsQuerySchema } from './metrics/metrics-page.js';
import { sendInTurn } from './send-in-turn.js';
import { Access, API_PREFIX, isLoopback, serveApi } from './serve-api.js';
import { serveDashboard } from './serve-dashboard.js';

const STATUS_OF: Record<ErrorCode, number> = {
  'invalid-input': 400,
  unauthenticated: 401,
  forbidden: 403,
  'not-found': 404,
  conflict: 409,
  cancelled: 409,
  'too-large': 413,
  'unsupported-version': 422,
  corrupt: 500,
  unavailable: 503,
  'timed-out': 504,
};

export interface HttpServer {
  /** How this machine reaches it. */
  url: string;
  close(): Promise<void>;
}

function explain(error: FastifyError, logger: Logger): { status: number; code: string; message: string } {
  if (error instanceof AirworthyError)
    return { status: STATUS_OF[error.code], code: error.code, message: error.message };
  const { statusCode: status = 500, message } = error;
  if (status < 500) return { status, code: status === 413 ? 'too-large' : 'invalid-input', message };
  logger.error({ err: error }, 'a request failed');
  return { status, code: 'internal', message: 'the collector failed; its log has the cause' };
}

function createFastify(https?: ServerKeys): FastifyInstance {
  const options = {
    bodyLimit: limits.httpBodyBytes,
    forceCloseConnections: true,
    routerOptions: { maxParamLength: 1000 },
  };
  return https ? (fastify({ ...options, https }) as unknown as FastifyInstance) : fastify(options);
}

/** Everything that the collector serves over HTTP, before it listens. */
export function createApp(collector: Collector, https?: ServerKeys): FastifyInstance {
  const { http } = collector.settings;
  const access = new Access(collector.store.tokens, isLoopback(splitAddress(http.listen).host));
  const metrics = new MetricsPage(collector);
  const app = createFastify(https);

  // Requests are refused in the same words as settings and plans are, with the right key for a mistyped one.
  app.setValidatorCompiler<z.ZodType>(({ schema, httpPart }) => (data) => ({
    value:
      httpPart === 'body'
        ? parseDocument(schema, data ?? {}, 'the request')
        : parseDocument(schema, { ...data }, 'the query'),
  }));
  // A response schema types and documents an answer. It never filters one, so what an older release stored is served whole.
  app.setSerializerCompiler(() => (answer) => JSON.stringify(answer));
  app.addHook('onRequest', async (request, reply) => {
    reply.header('x-content-type-options', 'nosniff');
    access.refuseOtherSites(request);
  });
  app.setErrorHandler((caught: FastifyError, _request, reply) => {
    const { status, ...error } = explain(caught, collector.logger);
    return reply.status(status).type('application/json').send({ error });
  });
  app.setNotFoundHandler(({ method, url }) => {
    throw new AirworthyError(
      'not-found',
      `there is no ${method} ${url.slice(0, 200)}; /api/v1/openapi.json lists what there is`,
    );
  });

  app.get('/healthz', async () => {
    await collector.ingest.ping();
    return { status: 'ok' };
  });
  app.get('/readyz', async () => {
    await collector.ingest.ping();
    const { writeFailure } = collector.ingest.stats();
    if (writeFailure) throw new AirworthyError('unavailable', `the store takes no writes: ${writeFailure}`);
    collector.role.requireActive();
    return { status: 'ok' };
  });
  app.get<{ Querystring: z.output<typeof metricsQuerySchema> }>(
    '/metrics',
    { schema: { querystring: metricsQuerySchema }, onRequest: async (request) => void access.admit(request, 'viewer') },
    async ({ query }, reply) => sendInTurn(reply.type(prometheusContentType), metrics.render(query), collector.logger),
  );
  app.register((api) => serveApi(api, access, collector), { prefix: API_PREFIX });
  app.register(serveDashboard);
  return app;
}

export async function startHttpServer(collector: Collector): Promise<HttpServer> {
  const { listen } = collector.settings.http;
  const { host, port } = splitAddress(listen);
  const https = await serverKeys(collector);
  const app = createApp(collector, https);
  if (https) answerPlainRequests(app);
  if (https && !collector.settings.http.tls) keepCertificateFresh(app, collector);
  await app.ready();
  await app.listen({ host, port }).catch((cause: NodeJS.ErrnoException) => {
    const problem =
      cause.code === 'EADDRINUSE'
        ? 'the port is in use. Stop what has it, such as `npm start`, or choose another with --http'
        : cause.message;
    throw new AirworthyError('unavailable', `cannot serve HTTP on ${listen}: ${problem}`, { cause });
  });
  const local = { '0.0.0.0': '127.0.0.1', '::': '[::1]' }[host] ?? (host.includes(':') ? `[${host}]` : host);
  return {
    url: `${https ? 'https' : 'http'}://${local}:${(app.server.address() as AddressInfo).port}`,
    close: () => app.close(),
  };
}
