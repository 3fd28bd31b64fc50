import type { Command } from 'commander';
import { z } from 'zod';
import type { NodeHealthView } from '../shared/api/monitor-views.js';
import { refusalSchema } from '../shared/api/views.js';
import { AirworthyError, type ErrorCode, messageOf } from '../shared/errors.js';
import { compressHostList } from '../shared/host-list.js';
import { loadSettings } from './load-settings.js';
import { caPath, readLocalAccess } from './local-access.js';
import { print, printJson } from './terminal.js';
import { explainTlsFailure, fetchTrusting } from './trusting-fetch.js';

const DEFAULT_URL = 'http://127.0.0.1:9470';

export interface ClientFlags {
  url?: string;
  token?: string;
  ca?: string;
  dataDir?: string;
  json?: boolean;
}

/** The options of every command that talks to a collector. */
export function addClientOptions(command: Command): Command {
  return command
    .option('--url <url>', "the collector's address (AIRWORTHY_URL; default: the collector on this machine)")
    .option('--token <token>', 'a viewer or operator token (AIRWORTHY_TOKEN)')
    .option('--ca <file>', 'the CA to trust for HTTPS, from `airworthy ca certificate` (AIRWORTHY_CA)')
    .option('--data-dir <folder>', "a local collector's data folder, from which the address, token and CA are read")
    .option('--json', 'print one JSON document');
}

export class ApiClient {
  constructor(
    readonly url: string,
    private readonly token?: string,
    private readonly request: typeof fetch = fetch,
  ) {}

  static async open(flags: ClientFlags): Promise<ApiClient> {
    const url = flags.url ?? process.env.AIRWORTHY_URL;
    const token = flags.token ?? process.env.AIRWORTHY_TOKEN;
    if (url !== undefined && !/^https?:\/\/./.test(url))
      throw new AirworthyError('invalid-input', `"${url}" is not an address such as ${DEFAULT_URL}`);
    const { dataDir } = await loadSettings('collector', z.object({ dataDir: z.string().optional() }), {
      dataDir: flags.dataDir,
    });
    const local = readLocalAccess(dataDir);
    if (!local && flags.dataDir !== undefined)
      throw new AirworthyError('not-found', `no collector has run in ${dataDir}, or this user may not read it`);
    const chosen = (url ?? local?.url ?? DEFAULT_URL).replace(/\/+$/, '');
    const caFile = flags.ca ?? (process.env.AIRWORTHY_CA || undefined);
    const request = chosen.startsWith('https:') ? await fetchTrusting(caFile, local && caPath(dataDir)) : fetch;
    // This machine's token goes to this machine's collector only.
    return new ApiClient(chosen, token ?? (chosen === local?.url ? local.token : undefined), request);
  }

  async get<T>(path: string, query: Record<string, string | number | undefined> = {}): Promise<T> {
    const search = new URLSearchParams();
    for (const [name, value] of Object.entries(query)) if (value !== undefined) search.set(name, String(value));
    return (await this.fetch('GET', `${path}?${search}`)).json() as Promise<T>;
  }

  async send<T>(method: 'POST' | 'PUT' | 'DELETE', path: string, body: object = {}): Promise<T> {
    return (await this.fetch(method, path, body)).json() as Promise<T>;
  }

  /** `path` is under /api/v1. A refusal is thrown with the collector's own words. */
  async fetch(method: string, path: string, body?: object): Promise<Response> {
    const headers = {
      ...(this.token && { authorization: `Bearer ${this.token}` }),
      ...(body && { 'content-type': 'application/json' }),
    };
    const response = await this.request(`${this.url}/api/v1${path}`, {
      method,
      headers,
      body: body && JSON.stringify(body),
    }).catch((error: Error) => {
      const problem = `cannot reach a collector at ${this.url} (${messageOf(error.cause ?? error)})`;
      const cure = explainTlsFailure(error.cause) ?? 'Start one with `airworthy collector`, or name another with --url';
      throw new AirworthyError('unavailable', `${problem}. ${cure}`);
    });
    if (response.ok) return response;
    const refusal = refusalSchema.safeParse(await response.json().catch(() => undefined));
    const { code = 'unavailable', message = `${this.url} answered ${response.status}, and not as a collector does` } =
      refusal.data?.error ?? {};
    throw new AirworthyError(
      code as ErrorCode,
      code === 'unauthenticated' && !this.token
        ? `${message}: give --token or AIRWORTHY_TOKEN, or the collector's folder as --data-dir`
        : message,
    );
  }
}

/** Names may hold any character, so each is escaped as one part of a path. */
export function apiPath(parts: TemplateStringsArray, ...names: (string | number)[]): string {
  return String.raw({ raw: parts }, ...names.map((name) => encodeURIComponent(name)));
}

export async function bodyOf(response: Response): Promise<Buffer> {
  try {
    return Buffer.from(await response.arrayBuffer());
  } catch (cause) {
    throw new AirworthyError('unavailable', `the download of ${response.url} broke off: ${messageOf(cause)}`, {
      cause,
    });
  }
}

/** The whole of a file that a collector serves. */
export async function download(client: ApiClient, path: string): Promise<Buffer> {
  return bodyOf(await client.fetch('GET', path));
}

/** Asks the collector to do something to some nodes, and says after their names what follows. */
export async function actOnNodes(
  path: string,
  body: { nodes: string; by?: string; reason?: string },
  flags: ClientFlags,
  outcome: string,
): Promise<void> {
  const { nodes } = await (await ApiClient.open(flags)).send<{ nodes: NodeHealthView[] }>('POST', path, body);
  if (flags.json) printJson({ nodes });
  else print(`${compressHostList(nodes.map(({ name }) => name))}: ${outcome}`);
}
