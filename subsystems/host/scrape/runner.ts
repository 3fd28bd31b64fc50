import { type CheckContext, defineRunner } from '../../../agent/checks/check-runner.js';
import { nodeFact } from '../../../agent/checks/node-facts.js';
import { AirworthyError } from '../../../shared/errors.js';
import { formatDuration } from '../../../shared/format.js';
import { sleep } from '../../../shared/time/clock.js';
import { askService, nodeNameOf, queryPrometheus, withoutMonitoring } from '../monitoring-client.js';
import { scrapeCheck } from './check.js';

/** The collector exports it for every node. */
const PROBE_METRIC = 'airworthy_node_connected';
const RETRY_MS = 5000;

function nodeMatcher(node: CheckContext<unknown>): string {
  return `${node.settings.monitoring.nodeLabel}=${JSON.stringify(nodeNameOf(node))}`;
}

/** This and `askTelegraf` give what is wrong, or `undefined` if the sample is there. */
async function askPrometheus(
  node: CheckContext<unknown>,
  base: string,
  maxAgeSeconds: number,
): Promise<string | undefined> {
  const series = `${PROBE_METRIC}{${nodeMatcher(node)}}`;
  // The server works the age out, so this node's clock plays no part.
  const { series: result, summary } = await queryPrometheus(node, base, `time() - timestamp(${series})`);
  if (!result) throw new AirworthyError('unavailable', `${base} did not answer as Prometheus does: ${summary}`);
  if (result.length === 0) return `${base} has no recent sample of ${series}.`;
  const ageSeconds = Math.min(...result.map(({ value }) => value));
  return ageSeconds <= maxAgeSeconds
    ? undefined
    : `The newest sample of ${series} is ${formatDuration(ageSeconds)} old.`;
}

/** Telegraf drops stale series from its page, so a series that is there is fresh. */
async function askTelegraf(node: CheckContext<unknown>, url: string): Promise<string | undefined> {
  const answer = await askService(node, url);
  if (!answer.ok) throw new AirworthyError('unavailable', `${url} answered ${answer.summary}`);
  const matcher = nodeMatcher(node);
  const names = (line: string): boolean => line.includes(`{${matcher}`) || line.includes(`,${matcher}`);
  const found = answer.body.split('\n').some((line) => line.includes(PROBE_METRIC) && names(line));
  return found ? undefined : `${url} shows no ${PROBE_METRIC}{${matcher}}.`;
}

export const scrapeRunner = defineRunner({
  descriptor: scrapeCheck,
  notApplicable: withoutMonitoring,
  async lacks({ settings: { monitoring } }) {
    if (monitoring.prometheusUrl ?? monitoring.telegrafUrl) return [];
    const fix = 'Set monitoring.prometheusUrl or monitoring.telegrafUrl, or monitoring.present: false.';
    return [{ what: "the site's Prometheus or Telegraf is not named", fix }];
  },
  async run(context) {
    const { clock, parameters, report, signal } = context;
    const { prometheusUrl, telegrafUrl = '' } = context.settings.monitoring;
    const endMs = clock.monotonicMs() + parameters.wait * 1000;
    for (;;) {
      const isLastTry = clock.monotonicMs() >= endMs;
      try {
        const note = await (prometheusUrl
          ? askPrometheus(context, prometheusUrl, parameters.maxAge)
          : askTelegraf(context, telegrafUrl));
        if (!note || isLastTry) return nodeFact(context, 'scrape_state', note ? 'missing' : 'fresh', { note });
      } catch (error) {
        if (!(error instanceof AirworthyError)) throw error;
        if (isLastTry) return report.incomplete('cut-short', error.message);
      }
      await sleep(clock, Math.min(RETRY_MS, endMs - clock.monotonicMs()), signal);
    }
  },
});
