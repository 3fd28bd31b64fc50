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
    'This page lists every command and flag, as `--help` prints them. With `--json`, stdout is one JSON document, and everything else goes to stderr. `NO_COLOR` turns colours off.',
    "A command that talks to a collector finds the one on this machine through its data folder (`--data-dir`), which holds its address and an operator's token. For a collector elsewhere, give `--url` and `--token`, or `AIRWORTHY_URL` and `AIRWORTHY_TOKEN`.",
    table(['exit status', 'meaning'], statuses),
    '`up` and `demo` exit 0 when their wave ran to its end, whatever the verdicts.',
    'Status 1 always means a verdict, never an error. If stdout cannot be written, as on a full disk, the status is 2 whatever the verdict. A pipe that closes early, as with `head`, does not change the status, and nor does an unwritable stderr. The collector and the agent keep running if they cannot write their log.',
    'On SIGTERM, SIGINT or SIGHUP, `agent`, `collector`, `check`, `up` and `demo` stop cleanly: they end their load and close the store. A second SIGTERM or SIGINT ends them at once. Under `nohup`, or whenever none of stdin, stdout and stderr is a terminal, they survive the closing of the terminal.',
    ...sections,
  );
}

export function settingsPage(): string {
  const header = ['key', 'default', 'meaning'];
  return page(
    'Settings',
    'This page lists every setting of the [agent](#agent) and the [collector](#collector). They read `/etc/airworthy/agent.yaml` and `/etc/airworthy/collector.yaml`, or the file that `--config` or `AIRWORTHY_CONFIG` names. A dot in a key stands for nesting:',
    '```yaml\ntelemetry:\n  period: 5s # or AIRWORTHY_TELEMETRY_PERIOD=5s\n```',
    "A flag overrides an environment variable, which overrides the file. A key's variable is its path in capitals, so `dataDir` is `AIRWORTHY_DATA_DIR`. In a variable, write a list or map as JSON. A duration is a number of seconds, or text such as `35m`. An unknown key is an error, and so is a value outside the range in brackets.",
    'A file of settings, a plan or a policy may be up to 1 MiB with its YAML aliases expanded, and 32 levels deep. A repeated key, a key that is a list or a map, and an unknown tag are errors. `npm run bench:documents` times files of awkward shapes.',
    'For root, `dataDir` defaults to `/var/lib/airworthy/agent` or `/var/lib/airworthy/collector`. For other users it is under `~/.local/state/airworthy`. If that is on a network file system, each agent has [a folder of its own](install.md#data-folders).',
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
    'The collector serves these routes under `/api/v1`. For example, on its own machine:',
    '```sh\ncurl http://127.0.0.1:9470/api/v1/nodes\n```',
    '`/api/v1/openapi.json` describes each request and response, and gives the role that it needs as `x-role`. Later releases may add fields to a response. An error is `{ "error": { "code", "message" } }`. The same port serves the dashboard at `/`, [`/metrics`](metrics.md), `/healthz`, and `/readyz`, which fails while the store cannot be written. Both fail if the thread that acknowledges agents is stuck.',
    "Send a token as `Authorization: Bearer TOKEN`. Every change needs an operator's token, and is recorded under that token's name. If the collector listens on loopback, reading needs no token, and requests with another site's `Host` or `Origin` are refused. Otherwise reading needs a viewer's token, and the port serves [HTTPS](access.md#https). `airworthy token --role viewer` makes a token, of which the collector keeps only a hash.",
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
    'This page lists every metric that telemetry, checks, policies and `airworthy parse` use. Values are in base units. In [Prometheus](metrics.md), a telemetry metric has the prefix `airworthy_`, unless another name is shown in brackets.',
    table(
      ['metric', 'meaning', 'unit', 'better'],
      rows.sort(([left = ''], [right = '']) => (left < right ? -1 : 1)),
    ),
  );
}
