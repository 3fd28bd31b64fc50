// Writes the reference pages and JSON Schemas. With --check, it only fails where one is stale.
import '../../subsystems/index.js';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { z } from 'zod';
import { agentSettingsSchema } from '../../agent/settings/agent-settings.js';
import { collectorSettingsSchema } from '../../collector/collector-settings.js';
import { checks } from '../../shared/catalogue.js';
import { ruleSchema } from '../../shared/model/rule.js';
import { planSchema } from '../../shared/plans/plan.js';
import { checksPage } from './checks-page.js';
import { apiPage, commandsPage, metricCataloguePage, settingsPage } from './interface-pages.js';
import { jsonSchemaOf } from './schema-table.js';

const checkId = z.enum([...checks.keys()]);
const plan = planSchema.extend({ checks: z.array(planSchema.shape.checks.element.extend({ check: checkId })) });
const ruleChanges = z.union(ruleSchema.options.map((rule: z.ZodObject) => rule.partial()));
const policy = z.strictObject({
  version: z.literal(1).optional(),
  checks: z.partialRecord(checkId, z.record(z.string(), ruleChanges)),
});
const schemas = { agent: agentSettingsSchema, collector: collectorSettingsSchema, plan, policy };

const files: [path: string, content: string][] = [
  ['docs/reference/checks.md', checksPage()],
  ['docs/reference/commands.md', await commandsPage()],
  ['docs/reference/settings.md', settingsPage()],
  ['docs/reference/api.md', await apiPage()],
  ['docs/reference/metric-catalogue.md', metricCataloguePage()],
  ...Object.entries(schemas).map(([name, schema]): [string, string] => [
    `schemas/${name}.json`,
    `${JSON.stringify(jsonSchemaOf(schema), null, 2)}\n`,
  ]),
];

for (const [path, content] of files) {
  if (existsSync(path) && readFileSync(path, 'utf8') === content) continue;
  if (process.argv.includes('--check')) {
    console.error(`${path} is stale: run npm run docs`);
    process.exitCode = 1;
  } else {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
  }
}
