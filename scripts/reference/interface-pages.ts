import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Command } from 'commander';
import { pino } from 'pino';
import { agentSettingsSchema } from '../../agent/settings/agent-settings.js';
import { commandSummaries, type DefineCommand } from '../../cli/command.js';
import { createApp } from '../../collector/api/http-server.js';
import { Collector } from '../../collector/collector.js';
import { collectorSettingsSchema } from '../../collector/collector-settings.js';
import { exportedName } from '../../collector/series-labels.js';
import { metrics } from '../../shared/catalogue.js';
import type { MetricName } from '../../shared/model/metrics.js';
import { systemClock } from '../../shared/time/clock.js';
import { code, page, table } from './markdown.js';
import { schemaRows } from './schema-table.js';

const CLIENT_FLAGS = ['--url', '--token', '--data-dir'];

function commandSection(command: Command, path: string): string[] {
  const isClient = CLIENT_FLAGS.every((flag) => command.options.some(({ long }) => long === flag));
  const options = command.options.filter(
    ({ long = '' }) => long !== '--json' && !(isClient && CLIENT_FLAGS.includes(long)),
  );
  const rows = [
    ...command.registeredArguments
      .filter(({ description }) => description)
      .map((one) => ({ ...one, flags: one.name() })),
    ...options,
  ].map(({ flags, description, defaultValue }) => {
    const hasDefault = ['string', 'number'].includes(typeof defaultValue);
    return [code(flags), `${description}${hasDefault ? ` (default: ${defaultValue})` : ''}`];
  });
  const usage = `${path} ${command.usage()}`.replace(' [options]', '').trim();
  const own = [
    `## ${usage.replace(/[<>]/g, '\\$&')}`,
    `${command.description()}.${isClient ? ' Talks to a collector.' : ''}`,
    rows.length > 0 ? table(['', ''], rows) : '',
  ];
  const isOnlyAGroup = command.commands.length > 0 && rows.length === 0;
  return [
    ...(isOnlyAGroup ? [] : own),
    ...command.commands.flatMap((inner) => commandSection(inner, `${path} ${inner.name()}`)),
  ];
}

export async function commandsPage(): Promise<string> {
  const sections = [];
  for (const [name, summary] of Object.entries(commandSummaries)) {
    const { define }: { define: DefineCommand } = await import(`../../cli/commands/${name}.js`);
    const command = new Command(name).description(summary);
    define(command);
    sections.push(...commandSection(command, name));
  }
  const statuses = [
    ['0', 'passed, or done'],
    ['1', 'failed, or has findings'],
    ['2', 'wrong use, unreadable input, no collector, output that could not be written, or a crash'],
    ['3', 'incomplete'],
  ];
  return page(
    'Commands',
    'Each has `--help` with an example. With `--json`, stdout is one JSON document and all else goes to stderr. `NO_COLOR` holds.',
    "A command that talks to a collector finds the one on this machine by its folder (`--data-dir`), which holds its address and an operator's token. For another, give `--url` and `--token`, or `AIRWORTHY_URL` and `AIRWORTHY_TOKEN`.",
    table(['exit status', 'meaning'], statuses),
    '`up` and `demo` exit 0 when their wave ran to its end, whatever the verdicts.',
    'Status 1 only ever comes from a verdict. Where stdout cannot be written, as on a full disk, the status is 2 whatever the verdict. A reader that leaves early, such as `head`, changes no status, and nor does a stderr that cannot be written. The collector and the agent run on without their log.',
    'SIGTERM, SIGINT and SIGHUP stop the services, `check`, `up` and `demo` in order: load ends, and the store is closed. A second SIGTERM or SIGINT ends them at once. Where none of stdin, stdout and stderr is the terminal, as under `nohup`, they outlive that terminal.',
    ...sections,
  );
}

export function settingsPage(): string {
  const header = ['key', 'default', 'meaning'];
  return page(
    'Settings',
    "Flags come first, then variables, then the YAML file: `--config`, `AIRWORTHY_CONFIG`, or `/etc/airworthy/agent.yaml` and `/etc/airworthy/collector.yaml`. A key's variable is its path in capitals: `telemetry.period` is `AIRWORTHY_TELEMETRY_PERIOD`, and `dataDir` is `AIRWORTHY_DATA_DIR`. A list or map in a variable is JSON. A duration is seconds, or text such as `35m`. An unknown key is an error, and so is a value outside the range in brackets.",
    'A file of settings, a plan or a policy may have 1 MiB, with its aliases written out, and 32 levels. A repeated key, a key that is a list or a map, and an unknown tag are errors. `npm run bench:documents` times files of awkward shapes.',
    '`dataDir` is `/var/lib/airworthy/agent` or `/var/lib/airworthy/collector` for root, and under `~/.local/state/airworthy` for others. Where that is on a network file system, each agent has [a folder of its own](install.md#data-folders).',
    'For completion in an editor, begin a file with `# yaml-language-server: $schema=` and the path of its schema in [`schemas/`](../../schemas).',
    '## Agent',
    table(header, schemaRows(agentSettingsSchema)),
    '## Collector',
    table(header, schemaRows(collectorSettingsSchema)),
  );
}

type Paths = Record<string, Record<string, { summary: string; 'x-role': string }>>;

/** The paths of the OpenAPI document that a collector serves. */
async function servedPaths(): Promise<Paths> {
  const dataDir = mkdtempSync(join(tmpdir(), 'airworthy-docs-'));
  const settings = { ...collectorSettingsSchema.parse({ fsync: false, grpc: { listen: '127.0.0.1:0' } }), dataDir };
  const collector = await Collector.start({ settings, clock: systemClock, logger: pino({ level: 'silent' }) });
  try {
    return (await createApp(collector).inject('/api/v1/openapi.json')).json<{ paths: Paths }>().paths;
  } finally {
    await collector.close();
    rmSync(dataDir, { recursive: true });
  }
}

export async function apiPage(): Promise<string> {
  const rows = Object.entries(await servedPaths()).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => [
      code(`${method.toUpperCase()} ${path.replace(/\{(\w+)\}/g, ':$1')}`),
      operation['x-role'],
      operation.summary,
    ]),
  );
  return page(
    'HTTP API',
    'The routes are under `/api/v1`, and `/api/v1/openapi.json` gives their parameters, bodies and answers, and the role that each needs as `x-role`. A later release may add fields to an answer. A refusal is `{ "error": { "code", "message" } }`. Beside them are the dashboard at `/`, [`/metrics`](metrics.md), `/healthz`, and `/readyz`, which fails while the store takes no writes.',
    "Send a token as `Authorization: Bearer TOKEN`. A change always needs an operator's, and is recorded with its name. On loopback, reading needs none, and requests with another site's `Host` or `Origin` are refused. Off loopback, reading needs a viewer's, and the port serves [HTTPS](access.md#https). `airworthy token --role viewer` makes one; the collector keeps only its hash.",
    table(['route', 'role', 'does'], rows),
  );
}

export function metricCataloguePage(): string {
  const rows = Object.entries(metrics).map(([name, { title, unit, better = '' }]) => {
    const exported = exportedName(name as MetricName);
    return [
      `${code(name)}${exported === `airworthy_${name}` ? '' : ` (${code(exported)})`}`,
      title,
      unit.replaceAll('_', ' '),
      better,
    ];
  });
  return page(
    'Metric catalogue',
    'Every name that telemetry, checks, policies and `airworthy parse` use. Values are in base units. In [Prometheus](metrics.md), a sampled one has the prefix `airworthy_`, or the name in brackets.',
    table(
      ['metric', 'is', 'unit', 'better'],
      rows.sort(([left = ''], [right = '']) => (left < right ? -1 : 1)),
    ),
  );
}
