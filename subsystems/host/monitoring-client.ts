import { z } from 'zod';
import type { CheckContext, NodeContext } from '../../agent/checks/check-runner.js';
import { readAttribute } from '../../agent/host/files.js';
import { AirworthyError, messageOf } from '../../shared/errors.js';
import type { Labels } from '../../shared/model/measurement.js';
import { labelsSchema } from '../../shared/model/schemas.js';
import { parseJson } from '../../shared/parsing/find-json.js';

const TIMEOUT_MS = 10_000;

export interface Answer {
  ok: boolean;
  body: string;
  /** The status and the start of the body, for a message. */
  summary: string;
}

export function withoutMonitoring({ settings }: NodeContext): string | undefined {
  return settings.monitoring.present ? undefined : 'The settings declare that the site has no monitoring of its own.';
}

/** The node's name as the collector exports it. An operator may have renamed the node there. */
export function nodeNameOf({
  step,
  settings,
  inventory,
}: Pick<CheckContext<unknown>, 'step' | 'settings' | 'inventory'>): string {
  return step.members[step.rank]?.name ?? settings.name ?? inventory.hostname;
}

/** A path under a service's address, which may have a prefix of its own. */
export function serviceUrl(base: string, path: string, query: Record<string, string> = {}): string {
  const url = new URL(base);
  url.pathname = url.pathname.replace(/\/*$/, path);
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  return url.href;
}

/** Asks one of the site's services; with `json`, as a POST. Throws `unavailable` where there is no response. */
export async function askService({ host, settings }: NodeContext, url: string, json?: unknown): Promise<Answer> {
  const headers: Record<string, string> = json === undefined ? {} : { 'content-type': 'application/json' };
  const { authorizationFile } = settings.monitoring;
  if (authorizationFile !== undefined) {
    const authorization = (await readAttribute(host.files, authorizationFile)) ?? '';
    if (!/^[ -~]+$/.test(authorization)) {
      const message = `${authorizationFile} must be readable and hold one line, such as "Bearer TOKEN"`;
      throw new AirworthyError('unavailable', message);
    }
    headers.authorization = authorization;
  }
  const post = json === undefined ? {} : { method: 'POST' as const, body: JSON.stringify(json) };
  try {
    const { status, body } = await host.network.http({ url, headers, timeoutMs: TIMEOUT_MS, ...post });
    const summary = `HTTP ${status} ${body.replace(/\s+/g, ' ').slice(0, 160)}`.trim();
    return { ok: status >= 200 && status < 300, body, summary };
  } catch (error) {
    throw new AirworthyError('unavailable', `${new URL(url).origin} did not answer: ${messageOf(error)}`);
  }
}

const vectorSchema = z.object({
  data: z.object({
    result: z.array(z.object({ metric: labelsSchema.default({}), value: z.tuple([z.number(), z.string()]) })),
  }),
});

/** Runs an instant query. `series` is absent where the answer is not one of Prometheus's, and `summary` then says what it was. */
export async function queryPrometheus(
  node: NodeContext,
  base: string,
  query: string,
): Promise<{ series?: { labels: Labels; value: number }[]; summary: string }> {
  const { body, summary } = await askService(node, serviceUrl(base, '/api/v1/query', { query }));
  const result = vectorSchema.safeParse(parseJson(body)).data?.data.result;
  return { series: result?.map(({ metric, value }) => ({ labels: metric, value: Number(value[1]) })), summary };
}
