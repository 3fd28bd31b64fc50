import { request } from 'node:https';
import { text } from 'node:stream/consumers';
import { AirworthyError, messageOf } from '../../shared/errors.js';
import { readSecret } from '../read-secret.js';
import type { DrainSettings } from './settings.js';

const TIMEOUT_MS = 30_000;

/**
 * The core API of a cluster. `section` is the part of the settings that messages name. It does not use `callServer`,
 * because the cluster's token must go only to a server that the cluster's own CA has signed, and through no proxy.
 */
export class KubernetesApi {
  private readonly url: string;

  constructor(
    private readonly settings: Pick<DrainSettings['kubernetes'], 'url' | 'tokenFile' | 'caFile'>,
    private readonly signal: AbortSignal,
    private readonly section = 'drain',
  ) {
    const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = '443' } = process.env;
    const url = settings.url ?? (host && `https://${host.includes(':') ? `[${host}]` : host}:${port}`);
    if (!url) throw new AirworthyError('invalid-input', `${section}.kubernetes.url is needed outside a pod`);
    this.url = url.replace(/\/+$/, '');
    this.credentials();
  }

  async call<T>(method: 'GET' | 'PATCH', path: string, body?: object): Promise<T> {
    return JSON.parse(await this.text(method, path, body));
  }

  /** `path` is under /api/v1. */
  async text(method: 'GET' | 'PATCH', path: string, body?: object): Promise<string> {
    const { token, ca } = this.credentials();
    const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/merge-patch+json' };
    try {
      const [status, answer] = await new Promise<[number, string]>((resolve, reject) => {
        const options = { method, headers, ca, signal: this.signal, timeout: TIMEOUT_MS };
        const sent = request(`${this.url}/api/v1${path}`, options, (response) =>
          text(response).then((all) => resolve([response.statusCode ?? 0, all]), reject),
        );
        sent.on('timeout', () => sent.destroy(new Error('it gave no answer'))).on('error', reject);
        sent.end(body && JSON.stringify(body));
      });
      if (status === 200) return answer;
      throw new Error(
        `${status} ${/"message":\s*"((?:[^"\\]|\\.)*)"/.exec(answer)?.[1]?.replaceAll('\\"', '"') ?? ''}`.trim(),
      );
    } catch (cause) {
      throw new AirworthyError('unavailable', `the Kubernetes API at ${this.url}: ${messageOf(cause)}`, { cause });
    }
  }

  private credentials(): { token: string; ca: string } {
    const { tokenFile, caFile } = this.settings;
    return {
      token: readSecret(tokenFile, `${this.section}.kubernetes.tokenFile`),
      ca: readSecret(caFile, `${this.section}.kubernetes.caFile`),
    };
  }
}
