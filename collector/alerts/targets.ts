import { listNames } from '../../shared/analysis/sentences.js';
import type { TrackedFinding } from '../../shared/api/monitor-views.js';
import { AirworthyError, messageOf } from '../../shared/errors.js';
import type { Effect } from '../../shared/model/finding.js';
import { HOUR_MS } from '../../shared/units.js';
import { callServer } from '../call-server.js';
import { readSecret } from '../read-secret.js';
import { type AlertTarget, nameOfTarget } from './settings.js';

/** Alertmanager forgets an alert that is not repeated. This is long enough for a collector to restart. */
const ALERT_LIFE_MS = HOUR_MS;
const MAX_MEMBERS = 5;
const SEVERITIES: Record<Effect, string> = { fail: 'critical', incomplete: 'warning', advise: 'warning' };

export interface Alert {
  /** `muted`: silenced, in maintenance, or now a member of another finding. */
  status: 'firing' | 'resolved' | 'muted';
  finding: TrackedFinding;
  /** What Alertmanager knows it by, where that was sent before. */
  earlierLabels?: Record<string, string>;
}

interface Format {
  /** Added to the target's URL. */
  path: string;
  alertsPerRequest: number;
  /** It takes one request a second, and may drop the rest of a burst without saying so. */
  isRateLimited?: boolean;
  /** Gives the request's body, or nothing if this receiver has no use for these alerts. */
  body(alerts: Alert[], target: AlertTarget, nowMs: number): unknown;
}

function evidenceOf({ members, evidence, waveId }: TrackedFinding): string {
  const more = members.length > MAX_MEMBERS ? [`and ${members.length - MAX_MEMBERS} more`] : [];
  return [
    ...members.slice(0, MAX_MEMBERS).map(({ message }) => message),
    ...more,
    ...(waveId ? [`Wave ${waveId}.`] : []),
    ...(evidence.eventIds.length > 0 ? [`Events ${listNames(evidence.eventIds)}.`] : []),
  ].join('\n');
}

/** What identifies an alert in Alertmanager. */
export function labelsOf(finding: TrackedFinding, target: AlertTarget): Record<string, string> {
  const { id, check, rule, effect, nodes, subject, simulated } = finding;
  return {
    ...target.labels,
    alertname: 'AirworthyFinding',
    finding: String(id),
    severity: SEVERITIES[effect],
    effect,
    check,
    rule,
    ...(nodes.length === 1 && { node: nodes[0] }),
    ...(subject.kind === 'gpu' && { gpu: subject.id }),
    ...(simulated && { simulated: 'true' }),
  };
}

const alertmanager: Format = {
  path: '/api/v2/alerts',
  alertsPerRequest: 100,
  body: (alerts, target, nowMs) =>
    alerts.flatMap(({ status, finding, earlierLabels }) => {
      const labels = labelsOf(finding, target);
      const startsAtMs = Math.min(finding.openedAtMs, nowMs);
      const alert = (own: typeof labels, isFiring: boolean): object => ({
        labels: own,
        annotations: {
          summary: finding.message,
          action: finding.action,
          remedy: finding.remedy,
          evidence: evidenceOf(finding),
          nodes: listNames(finding.nodes, 50),
        },
        startsAt: new Date(startsAtMs).toISOString(),
        // Alertmanager ignores an end that is still in its own future, so the end must not depend on our clock's lead.
        endsAt: new Date(isFiring ? nowMs + ALERT_LIFE_MS : startsAtMs).toISOString(),
        generatorURL: target.dashboard,
      });
      const isRenamed = earlierLabels && JSON.stringify(earlierLabels) !== JSON.stringify(labels);
      if (status !== 'firing') return [alert(earlierLabels ?? labels, false)];
      return [...(isRenamed ? [alert(earlierLabels, false)] : []), alert(labels, true)];
    }),
};

/** Tool output and node names must not become mentions or links. */
function escapeForSlack(text: string): string {
  return text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
}

const slack: Format = {
  path: '',
  alertsPerRequest: 10,
  isRateLimited: true,
  body(alerts, target) {
    const texts = alerts
      .filter(({ status }) => status !== 'muted')
      .map(({ status, finding }) => {
        const mark =
          status === 'resolved' ? 'RESOLVED' : finding.effect === 'advise' ? 'ADVICE' : finding.effect.toUpperCase();
        const tags = [...Object.values(target.labels), ...(finding.simulated ? ['simulated'] : [])].map(
          (tag) => ` [${tag}]`,
        );
        const details =
          status === 'resolved'
            ? [`By ${finding.resolved?.by}: ${finding.resolved?.note}`]
            : [evidenceOf(finding), `→ ${finding.action}`];
        return [`*${mark}* finding ${finding.id}${tags.join('')}`, finding.message, ...details]
          .filter(Boolean)
          .join('\n');
      });
    return texts.length > 0
      ? { text: escapeForSlack([...texts, target.dashboard ?? ''].join('\n\n').trim()) }
      : undefined;
  },
};

const webhook: Format = {
  path: '',
  alertsPerRequest: 1,
  body: ([alert], target, sentAtMs) =>
    alert && {
      version: 1,
      status: alert.status,
      sentAtMs,
      labels: target.labels,
      url: target.dashboard,
      finding: alert.finding,
    },
};

export const formats: Record<AlertTarget['type'], Format> = { alertmanager, slack, webhook };

const TIMEOUT_MS = 15_000;
/** The receiver will never take this body, so sending it again would only hold up the rest. */
const REFUSALS = new Set([400, 413, 422]);

export interface Answer {
  problem?: string;
  isRefusal?: boolean;
  retryAfterMs?: number;
}

/** Throws where a file that the target names cannot be used. */
export function readAddress(target: AlertTarget): { url: URL; bearerToken?: string } {
  const setting = `alerts.${nameOfTarget(target)}`;
  const text = target.url ?? readSecret(target.urlFile ?? '', `${setting}.urlFile`);
  if (!/^https?:\/\/\S+$/.test(text) || !URL.canParse(text))
    throw new AirworthyError('invalid-input', `${setting}.urlFile: ${target.urlFile} must hold one http or https URL`);
  const bearerToken = target.tokenFile && readSecret(target.tokenFile, `${setting}.tokenFile`);
  if (bearerToken && !/^[!-~]+$/.test(bearerToken))
    throw new AirworthyError('invalid-input', `${setting}.tokenFile: ${target.tokenFile} must hold one token`);
  return { url: new URL(text), bearerToken };
}

/** A problem never quotes the URL, which for Slack is the secret, or the answer's body, which may repeat the URL. */
export async function postAlerts(target: AlertTarget, path: string, body: unknown, stop: AbortSignal): Promise<Answer> {
  try {
    const { url, bearerToken } = readAddress(target);
    if (path && !url.pathname.endsWith(path)) url.pathname = url.pathname.replace(/\/+$/, '') + path;
    const { ok, status, statusText, headers } = await callServer(url, {
      body: JSON.stringify(body),
      headers: { 'content-type': 'application/json' },
      bearerToken,
      timeoutMs: TIMEOUT_MS,
      signal: stop,
    });
    if (ok) return {};
    return {
      problem: `it answered ${status} ${statusText}`.trim(),
      isRefusal: REFUSALS.has(status),
      retryAfterMs: Number(headers['retry-after']) * 1000 || undefined,
    };
  } catch (error) {
    return { problem: messageOf(error) };
  }
}
