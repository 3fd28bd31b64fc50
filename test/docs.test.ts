import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { parse } from 'yaml';
import { checks } from '../shared/catalogue.js';
import { resolvePlan } from '../shared/plans/plan.js';
import { resolvePolicy } from '../shared/policy/policy.js';
import { projectRoot } from './support/cli.js';

const read = (path) => readFileSync(join(projectRoot, path), 'utf8');
const manual = readdirSync(join(projectRoot, 'docs'), { recursive: true })
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`);

test("the manual's example plan and policy are valid, and change what they say", () => {
  const [plan, policy] = [...read('docs/reference/waves.md').matchAll(/```yaml\n(.*?)```/gs)].map(([, text]) =>
    parse(text),
  );
  assert.equal(resolvePlan(plan).checks[2].parameters.duration, 7200);
  const { checks: rules } = resolvePolicy(policy);
  assert.deepEqual(
    [rules['nvlink.matrix'].bandwidth.limits[0].min, rules['gpu.xid'].xid.codes[94].effect],
    [390e9, 'fail'],
  );
});

test('every link between pages leads somewhere, and the README leads to every page', () => {
  for (const path of ['README.md', 'CONTRIBUTING.md', ...manual]) {
    for (const [, target] of read(path).matchAll(/\]\((?!https?:|#)([^)#]+)/g)) {
      assert.ok(existsSync(join(projectRoot, dirname(path), target)), `${path} links to ${target}`);
    }
  }
  for (const path of manual) assert.ok(read('README.md').includes(`(${path})`), path);
});

test('the verification page speaks of every check', () => {
  const page = read('docs/verification.md');
  assert.deepEqual(
    [...checks.keys()].filter((id) => !page.includes(`\`${id}\``)),
    [],
  );
});
