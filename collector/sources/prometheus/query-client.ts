import { AirworthyError, type ErrorCode, messageOf } from '../../../shared/errors.js';
import type { Labels } from '../../../shared/model/measurement.js';
import { asArray, asObject, asText } from '../../../shared/parsing/find-json.js';
import { sleep, systemClock } from '../../../shared/time/clock.js';
import { MIB } from '../../../shared/units.js';
import { callServer, type ServerAnswer } from '../../call-server.js';
import { readSecret } from '../../read-secret.js';
import { type AnsweredSeries, readAnswer } from './read-answer.js';
import type { PrometheusSettings } from './settings.js';

const MAX_ANSWER_BYTES = 128 * MIB;
const MAX_REASON_CHARACTERS = 500;
const RETRY_DELAYS_MS = [500, 2000];
/** What a server or its proxy answers while it is busy or restarts. */
const TRANSIENT_STATUSES = [429, 502, 503, 504];
/** How the servers word a query that is past a limit on its samples, series or time. */
const PAST_A_LIMIT = /too many (samples|points)|exceed|timed out|-search\.max/i;

/**
 * VictoriaMetrics and Thanos would answer from those of their stores that are up. Without `nocache`, VictoriaMetrics
 * also moves the times of a query. Prometheus ignores all three.
 */
const WHOLE_AND_EXACT = { nocache: '1', deny_partial_response: '1', partial_response: 'false' };

const secondsOf = (ms: number): string => String(ms / 1000);

/** Why a query was refused. VictoriaMetrics quotes the whole query before its reason, and a proxy may send a page. */
function reasonIn({ body, detail }: ServerAnswer): string {
  try {
    const reason = asText(asObject(JSON.parse(body.toString())).error) ?? detail;
    return reason.replace(/^error when executing query=.*?\): /, '').slice(-MAX_REASON_CHARACTERS);
  } catch {
    return detail.startsWith('<') ? '' : detail;
  }
}

/** The query API of Prometheus. Anything but a whole answer is an error: `too-large` where a smaller query may work. */
export class QueryClient {
  /** The URL without its password or query, for messages. */
  readonly name: string;
  private readonly base: URL;

  constructor(
    private readonly settings: PrometheusSettings,
    private readonly signal: AbortSignal,
  ) {
    this.base = new URL(settings.url);
    // People copy the address of the server's own page, or that of its API.
    this.base.pathname = this.base.pathname.replace(/\/(api\/v1|graph|query|vmui)(\/(query|query_range)?)?$/, '');
    this.name = `${this.base.origin}${this.base.pathname}`.replace(/\/$/, '');
  }

  /** The names of the series that match in this time. A server may add those of the hours around it. */
  async names(selector: string, fromMs: number, toMs: number): Promise<string[]> {
    const parameters = { 'match[]': selector, start: secondsOf(fromMs), end: secondsOf(toMs) };
    const { document } = this.read(await this.ask('label/__name__/values', parameters));
    return asArray(document.data).map(String);
  }

  async instant(query: string, atMs: number, take: (series: AnsweredSeries) => void): Promise<void> {
    this.read(await this.ask('query', { query, time: secondsOf(atMs) })).series.forEach(take);
  }

  async range(query: string, firstMs: number, lastMs: number, take: (series: AnsweredSeries) => void): Promise<void> {
    const times = { start: secondsOf(firstMs), end: secondsOf(lastMs), step: String(this.settings.step) };
    this.read(await this.ask('query_range', { query, ...times })).series.forEach(take);
  }

  private async ask(path: string, parameters: Labels): Promise<Buffer> {
    let answer = await this.send(path, parameters);
    for (const delayMs of RETRY_DELAYS_MS) {
      if (!TRANSIENT_STATUSES.includes(answer.status) || PAST_A_LIMIT.test(reasonIn(answer))) break;
      await sleep(systemClock, delayMs, this.signal);
      answer = await this.send(path, parameters);
    }
    const { ok, status, statusText, body } = answer;
    if (ok) return body;
    const said = reasonIn(answer);
    const cause = `${status} ${statusText}${said && `: ${said}`}`;
    if (status === 401 || status === 403) throw this.error('unauthenticated', `wants a valid token (${cause})`);
    if (status === 404 || status < 400) throw this.error('not-found', `has no query API at this path (${cause})`);
    throw this.error(PAST_A_LIMIT.test(said) ? 'too-large' : 'unavailable', `refused a query (${cause})`);
  }

  private async send(path: string, parameters: Labels): Promise<ServerAnswer> {
    const { bearerTokenFile, caFile, headers, timeout } = this.settings;
    const url = new URL(this.base);
    url.pathname = `${url.pathname.replace(/\/$/, '')}/api/v1/${path}`;
    const form = new URLSearchParams({ ...parameters, ...WHOLE_AND_EXACT });
    // A list of GPUs is too long for a URL, and a label's values are served only to GET.
    const isPost = 'query' in parameters;
    if (!isPost) for (const [name, value] of form) url.searchParams.append(name, value);
    const token = bearerTokenFile
      ? readSecret(bearerTokenFile, "Prometheus's token")
      : process.env.AIRWORTHY_PROMETHEUS_TOKEN?.trim();
    if (url.username && !url.password && token) url.password = encodeURIComponent(token);
    const request = {
      body: isPost ? form.toString() : undefined,
      headers: { ...(isPost && { 'content-type': 'application/x-www-form-urlencoded' }), ...headers },
      bearerToken: url.username ? undefined : token,
      authority: caFile && readSecret(caFile, "Prometheus's CA"),
      maxAnswerBytes: MAX_ANSWER_BYTES,
      timeoutMs: Math.round(timeout * 1000),
      signal: this.signal,
    };
    try {
      return await callServer(url, request);
    } catch (error) {
      throw this.error((error as AirworthyError).code, `could not be read: ${messageOf(error)}`);
    }
  }

  private read(body: Buffer): ReturnType<typeof readAnswer> {
    let answer: ReturnType<typeof readAnswer>;
    try {
      answer = readAnswer(body);
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      throw this.error('corrupt', "gave an answer that is cut short, or is not the query API's JSON");
    }
    const { status, error, warnings, isPartial, data } = answer.document;
    if (status !== 'success')
      throw this.error('unavailable', `refused a query (${asText(error) ?? 'it gave no reason'})`);
    const [warning] = asArray(warnings);
    if (warning !== undefined || isPartial)
      throw this.error('unavailable', `gave a partial answer (${asText(warning) ?? 'some of its stores are down'})`);
    if (!Array.isArray(data) && !Array.isArray(asObject(data).result))
      throw this.error('corrupt', 'gave an answer that has no result');
    return answer;
  }

  private error(code: ErrorCode, what: string): AirworthyError {
    return new AirworthyError(code, `Prometheus at ${this.name} ${what}`);
  }
}
