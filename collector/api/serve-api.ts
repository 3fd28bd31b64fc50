import { fastifySwagger } from '@fastify/swagger';
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { createJsonSchemaTransform, createJsonSchemaTransformObject } from 'fastify-type-provider-zod';
import type { z } from 'zod';
import type { SessionView } from '../../shared/api/dashboard-views.js';
import { AirworthyError } from '../../shared/errors.js';
import { limits } from '../../shared/limits.js';
import type { Clock } from '../../shared/time/clock.js';
import { version } from '../../shared/version.js';
import type { Collector } from '../collector.js';
import type { AuditStore, TokenStore } from '../store/access-stores.js';
import { routerOf } from './route.js';
import { addAccessRoutes } from './routes/access.js';
import { addCertificateRoutes } from './routes/certificates.js';
import { addDashboardRoutes } from './routes/dashboard.js';
import { addFindingRoutes } from './routes/findings.js';
import { addJobRoutes } from './routes/jobs.js';
import { addMonitorRoutes } from './routes/monitor.js';
import { addNodeRoutes } from './routes/nodes.js';
import { addRepairRoutes } from './routes/repairs.js';
import { addRiskRoutes } from './routes/risk.js';
import { addWaveRoutes } from './routes/waves.js';

export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d{1,3}){3}|\[?::1\]?)$/i.test(host);
}

/** Who may do what over HTTP. */
export class Access {
  constructor(
    private readonly tokens: TokenStore,
    private readonly isOnLoopback: boolean,
  ) {}

  /** A web page that the user visits can reach loopback too, by its own origin or by rebinding a name. */
  refuseOtherSites({ headers: { host = '', origin } }: FastifyRequest): void {
    if (this.isOnLoopback && !isLoopback(host.replace(/:\d+$/, ''))) {
      throw new AirworthyError(
        'forbidden',
        'this collector listens on loopback, and answers only to localhost or 127.0.0.1',
      );
    }
    if (origin !== undefined && (!URL.canParse(origin) || new URL(origin).host !== host)) {
      throw new AirworthyError('forbidden', 'requests from other sites are refused');
    }
  }

  /** Gives who asks, and throws where they lack the role. An operator has the viewer's role too. */
  admit({ headers }: FastifyRequest, role: SessionView['role']): SessionView {
    const secret = /^Bearer (\S+)$/i.exec(headers.authorization ?? '')?.[1];
    if (secret) {
      const token = this.tokens.verify(secret, role === 'viewer' ? ['viewer', 'operator'] : ['operator']);
      return { name: token.name, role: token.role === 'operator' ? 'operator' : 'viewer' };
    }
    if (role === 'viewer' && this.isOnLoopback) return { name: 'local', role };
    throw new AirworthyError('unauthenticated', `this needs ${role === 'viewer' ? 'a viewer' : 'an operator'} token`);
  }
}

export const API_PREFIX = '/api/v1';

/** Later releases add fields to answers, so only a strict object, such as a request, is documented as closed. */
const zodToJsonConfig: Pick<z.core.ToJSONSchemaParams, 'override'> = {
  override: ({ zodSchema: { _zod }, jsonSchema }) => {
    if (_zod.def.type === 'object' && !_zod.def.catchall) delete jsonSchema.additionalProperties;
  },
};

function isDeeperThan(levels: number, value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return levels === 0 || Object.values(value).some((inner) => isDeeperThan(levels - 1, inner));
}

/** Admits callers by the role of each route of `api`, and records who asks for a change. */
function guardRoutes(api: FastifyInstance, access: Access, audit: AuditStore, clock: Clock): void {
  // Validation replaces a body with its parsed form, and the audit log is to hold what was sent.
  const sentBodies = new WeakMap<object, unknown>();
  api.decorateRequest('caller');
  // This runs before the body is read, so that nobody without a token can make the collector hold a large one.
  api.addHook('onRequest', async (request) => {
    request.caller = access.admit(request, request.routeOptions.schema?.['x-role'] ?? 'operator');
  });
  api.addHook('preValidation', async (request) => {
    if (isDeeperThan(limits.settingsDepth + 1, request.body))
      throw new AirworthyError('too-large', `the request is nested more than ${limits.settingsDepth} levels deep`);
    sentBodies.set(request, request.body);
  });
  api.addHook('onResponse', async (request, { statusCode: status }) => {
    const { method, url, ip, caller } = request;
    if (method === 'GET' || method === 'HEAD' || !caller) return;
    const body = sentBodies.get(request);
    audit.add({ atMs: clock.nowMs(), actor: caller.name, from: ip, action: `${method} ${url}`, status, body });
  });
}

/** The API's routes, and the OpenAPI document, which needs no token. */
export async function serveApi(api: FastifyInstance, access: Access, collector: Collector): Promise<void> {
  await api.register(fastifySwagger, {
    openapi: {
      openapi: '3.1.0',
      info: { title: 'Airworthy', version },
      servers: [{ url: API_PREFIX }],
      security: [{ token: [] }],
      components: { securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
    },
    transform: createJsonSchemaTransform({ zodToJsonConfig }),
    transformObject: createJsonSchemaTransformObject({ zodToJsonConfig }),
  });
  api.get('/openapi.json', { schema: { hide: true } }, async () => api.swagger());
  await api.register(async (guarded: FastifyInstance) => {
    guardRoutes(guarded, access, collector.store.audit, collector.clock);
    // A change that a replaced collector accepted would reach no node.
    guarded.addHook('onRequest', async ({ method }) => {
      if (method !== 'GET' && method !== 'HEAD' && collector.role.view().state === 'fenced')
        collector.role.requireActive();
    });
    const route = routerOf(guarded);
    addNodeRoutes(route, collector);
    addWaveRoutes(route, collector);
    addFindingRoutes(route, collector);
    addJobRoutes(route, collector);
    addMonitorRoutes(route, collector);
    addRepairRoutes(route, collector);
    addRiskRoutes(route, collector);
    addCertificateRoutes(route, collector);
    addDashboardRoutes(route, collector);
    addAccessRoutes(route, collector);
  });
}
