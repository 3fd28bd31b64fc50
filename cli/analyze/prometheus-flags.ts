import { type Command, Option } from 'commander';
import { type PrometheusSettings, prometheusSchema } from '../../collector/sources/prometheus/settings.js';
import { AirworthyError } from '../../shared/errors.js';
import type { Policy } from '../../shared/model/rule.js';
import { collectPairs, durationArgument, timeArgument } from '../command.js';
import type { ReadSurvey } from './read-survey.js';

export interface PrometheusFlags {
  prometheus?: string;
  since?: number;
  until?: number;
  selector?: string;
  nodeLabel?: string;
  tokenFile?: string;
  caFile?: string;
  header?: Record<string, string>;
  step?: number;
  timeout?: number;
}

const FLAG_OF_SETTING: Record<string, string> = { url: 'prometheus', nodeLabel: 'node-label' };

export function addPrometheusOptions(command: Command): void {
  const server = new Option('--prometheus <url>', "judge dcgm-exporter's series in Prometheus or VictoriaMetrics");
  command
    .addOption(server.conflicts(['id', 'metric', 'time', 'cohort', 'group', 'decimal', 'dates', 'format']))
    .option('--since <time>', 'with --prometheus: an ISO 8601 time, or an age such as 30d', timeArgument)
    .option('--until <time>', 'the end of the period (default: now)', timeArgument);
  addQueryOptions(command);
}

export function addQueryOptions(command: Command): void {
  const { step, timeout } = prometheusSchema.shape;
  command
    .option('--selector <matchers>', 'only the series with these labels, such as \'cluster="a"\'')
    .option('--node-label <label>', "the label that holds a node's name (default: Hostname)")
    .option('--token-file <file>', "a file with Prometheus's bearer token (or set AIRWORTHY_PROMETHEUS_TOKEN)")
    .option('--ca-file <file>', "the authority that signed Prometheus's certificate")
    .option('--header <name=value>', "such as Mimir's X-Scope-OrgID; repeatable", collectPairs)
    .option(
      '--step <duration>',
      'the time between the readings that are judged (default: 1m)',
      durationArgument(step.unwrap()),
    )
    .option('--timeout <duration>', 'how long one query may take (default: 30s)', durationArgument(timeout.unwrap()));
}

function refuse(problem: string): never {
  throw new AirworthyError('invalid-input', problem);
}

/** Gives nothing without --prometheus. */
export function prometheusSettingsOf(flags: Omit<PrometheusFlags, 'since' | 'until'>): PrometheusSettings | undefined {
  const { prometheus: url, selector, nodeLabel, tokenFile, caFile, header, step, timeout } = flags;
  const given = { url, selector, nodeLabel, bearerTokenFile: tokenFile, caFile, headers: header, step, timeout };
  if (Object.values(given).every((value) => value === undefined)) return undefined;
  if (url === undefined) refuse('--since, --selector and the other flags of a query need --prometheus URL');
  const { data: settings, error } = prometheusSchema.safeParse(given);
  const [{ path = [], message = '' } = {}] = error?.issues ?? [];
  return settings ?? refuse(`--${FLAG_OF_SETTING[String(path[0])] ?? String(path[0])}: ${message}`);
}

/** Gives nothing where files are to be read instead. */
export async function surveyPrometheus(
  paths: readonly string[],
  flags: PrometheusFlags,
  policy: Policy,
  isPlotted: boolean,
): Promise<ReadSurvey | undefined> {
  const { since, until } = flags;
  const settings = prometheusSettingsOf(flags);
  if (!settings) {
    if ((since ?? until) !== undefined) refuse('--since and --until are for --prometheus');
    return paths.length > 0 ? undefined : refuse('give files to read, or --prometheus URL --since TIME');
  }
  if (paths.length > 0) refuse('give either files or --prometheus');
  const sinceMs = since ?? refuse('--prometheus needs --since, such as --since 7d');
  const { readPrometheus } = await import('./read-prometheus.js');
  return readPrometheus(settings, { sinceMs, untilMs: until }, policy, isPlotted);
}
