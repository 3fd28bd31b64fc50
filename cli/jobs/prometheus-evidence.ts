import type { PrometheusSettings } from '../../collector/sources/prometheus/settings.js';
import { type Fault, type HardwareEvidence, lagOfRule, MAX_LAG_MS, SAMPLE_LAG_MS } from '../../shared/jobs/evidence.js';
import type { Finding } from '../../shared/model/finding.js';
import type { Policy } from '../../shared/model/rule.js';
import { judgeLogEvents } from '../../shared/survey/log-states.js';
import { harmOf, lostShareOf } from '../../subsystems/hardware-faults.js';
import { readHistory } from '../analyze/read-prometheus.js';

function faultOf(node: string, finding: Finding, times: Pick<Fault, 'fromMs' | 'toMs' | 'lagMs'>): Fault[] {
  const { subject, message, action } = finding;
  const harm = harmOf(finding);
  return harm ? [{ node, subject, harm, message, action, lostShare: lostShareOf(finding), ...times }] : [];
}

/** What dcgm-exporter's history shows of a period. Some time before it is read too, to tell old Xids from new ones. */
export async function readPrometheusEvidence(
  settings: PrometheusSettings,
  fromMs: number,
  toMs: number,
  policy: Policy,
): Promise<HardwareEvidence> {
  const stepMs = settings.step * 1000;
  const period = { sinceMs: fromMs - MAX_LAG_MS - 2 * stepMs, untilMs: toMs + MAX_LAG_MS + stepMs };
  const { history } = await readHistory(settings, period, policy, { sameEpisodeMs: MAX_LAG_MS + stepMs });
  const ofXids = history.xids.flatMap(({ node, event, clearedAtMs }) => {
    const log = { node: node.name, path: '', status: 'ok' as const, problems: [], measurements: [], events: [event] };
    // The gauge keeps its last Xid, so one that is there from the first reading is older than the period.
    const atMs = event.details?.undated && event.atMs >= fromMs ? undefined : event.atMs;
    const times = { fromMs: atMs, toMs: clearedAtMs, lagMs: SAMPLE_LAG_MS };
    return judgeLogEvents(policy, log).flatMap((finding) => faultOf(node.name, finding, times));
  });
  const ofRules = history.episodes.flatMap(({ node, rule, finding, fromMs, toMs }) =>
    faultOf(node.name, finding, { fromMs, toMs, lagMs: Math.max(stepMs, rule.reading.absent ? 0 : lagOfRule(rule)) }),
  );
  const nodes = history.fleet.nodes.flatMap((node) => {
    const gpus = node.gpus.map(({ index, pciAddress }) => ({ index, pciAddress }));
    const gaps = history.silences
      .filter((gap) => (gap.node ?? node) === node)
      .sort((left, right) => left.fromMs - right.fromMs);
    return [history.span?.fromMs, ...gaps.map((gap) => gap.toMs)].map((startMs, at) => ({
      name: node.name,
      gpus,
      fromMs: startMs,
      toMs: gaps[at]?.fromMs ?? node.readAtMs + stepMs,
    }));
  });
  return { faults: [...ofXids, ...ofRules], nodes };
}
