import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import markdownIt from 'markdown-it';
import { parse } from 'yaml';
import { agentSettingsSchema } from '../agent/settings/agent-settings.js';
import { collectorSettingsSchema } from '../collector/collector-settings.js';
import { checks } from '../shared/catalogue.js';
import { resolvePlan } from '../shared/plans/plan.js';
import { resolvePolicy } from '../shared/policy/policy.js';
import { projectRoot } from './support/cli.js';
import { assertShows, commandsOf } from './support/doc-commands.js';

const read = (path) => readFileSync(join(projectRoot, path), 'utf8');

function filesUnder(folder) {
  return readdirSync(join(projectRoot, folder), { withFileTypes: true }).flatMap((entry) => {
    if (entry.isFile()) return [join(folder, entry.name)];
    const isOurs = entry.isDirectory() && !/^(node_modules|dist|\.(?!ci$).*)$/.test(entry.name);
    return isOurs ? filesUnder(join(folder, entry.name)) : [];
  });
}

/** A page's links within the project, and the anchors that GitHub gives its headings. */
function outlineOf(path) {
  const tokens = markdownIt().parse(read(path), {});
  const anchors = new Set();
  for (const heading of tokens.filter((_, index) => tokens[index - 1]?.type === 'heading_open')) {
    const text = heading.children.map(({ content }) => content).join('');
    const slug = text
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-');
    let anchor = slug;
    for (let repeat = 1; anchors.has(anchor); repeat++) anchor = `${slug}-${repeat}`;
    anchors.add(anchor);
  }
  const links = tokens
    .flatMap(({ children }) => children ?? [])
    .flatMap((token) => token.attrGet('href') ?? token.attrGet('src') ?? [])
    .filter((link) => !/^[a-z]+:/.test(link));
  return { anchors, links };
}

function targetOf(from, link) {
  const [path, anchor] = decodeURIComponent(link).split('#');
  return { path: path ? join(dirname(from), path) : from, anchor };
}

const files = filesUnder('.');
const pages = new Map(files.filter((path) => path.endsWith('.md')).map((path) => [path, outlineOf(path)]));
const exists = ({ path, anchor }) =>
  anchor === undefined ? existsSync(join(projectRoot, path)) : pages.get(path)?.anchors.has(anchor);

test("the manual's example plan and policy are valid, and change what they say", () => {
  const [plan, policy] = [...read('docs/reference/waves.md').matchAll(/```yaml\n(.*?)```/gs)].map(([, text]) =>
    parse(text),
  );
  assert.equal(resolvePlan(plan).checks[2].parameters.duration, 7200);
  const { checks: rules } = resolvePolicy(policy);
  assert.deepEqual(
    [rules['nvlink.matrix'].bandwidth.limits[0].min, rules['gpu.xid'].xid.codes[63].effect],
    [390e9, 'fail'],
  );
});

const guide = [...pages.keys()].filter((path) => path.startsWith('docs/guide/'));

test("the guide's settings are valid", () => {
  const schemas = { agent: agentSettingsSchema, collector: collectorSettingsSchema };
  for (const [, text] of guide.flatMap((path) => [...read(path).matchAll(/```yaml\n(.*?)```/gs)]))
    schemas[/^# \/etc\/airworthy\/(\w+)\.yaml/.exec(text)[1]].parse(parse(text));
});

// The tests in real/guide run these commands.
test("each page of the guide begins with a command and its output, and the README's commands are among them", () => {
  for (const path of guide) assert.ok(commandsOf(path)[0].shown, path);
  const lines = guide.flatMap(commandsOf).map(({ line }) => line.replace(/ +#.*/, ''));
  for (const { line } of commandsOf('README.md').filter(({ line }) => line.startsWith('airworthy')))
    assert.ok(lines.includes(line.replace(/ +#.*/, '')), line);
});

test('shown output may differ from the real one only in layout, times and rates, and where it has dots', () => {
  assertShows('a  PASS  1 s\n...\n2 passed', 'a PASS 3.5 s\nb FAIL\n2 passed\n');
  for (const printed of ['a FAIL 1 s\n2 passed', 'a PASS 1 s\n3 passed', 'a PASS 1 s\n2 passed\nmore'])
    assert.throws(() => assertShows('a  PASS  1 s\n...\n2 passed', printed));
});

test('every link in a Markdown file leads to a file, and to a heading that it has', () => {
  const broken = [...pages].flatMap(([path, { links }]) =>
    links.filter((link) => !exists(targetOf(path, link))).map((link) => `${path} links to ${link}`),
  );
  assert.deepEqual(broken, []);
});

test('every page that a message, a comment or a deploy file names exists', () => {
  const broken = files
    .filter((path) => !path.startsWith('test/fixtures/') && !path.endsWith('.png'))
    .flatMap((path) =>
      [...read(path).matchAll(/(?<![\w/])docs\/[\w/-]+\.\w+(#[\w-]+)?/g)]
        .filter(([named]) => !exists(targetOf('README.md', named)))
        .map(([named]) => `${path} names ${named}`),
    );
  assert.deepEqual(broken, []);
});

test('links lead from the README to every page', () => {
  const reached = new Set(['README.md']);
  for (const path of reached) for (const link of pages.get(path)?.links ?? []) reached.add(targetOf(path, link).path);
  assert.deepEqual(
    [...pages.keys()].filter((path) => !reached.has(path) && !path.startsWith('test/')),
    [],
  );
});

test('the verification page speaks of every check', () => {
  const page = read('docs/verification.md');
  assert.deepEqual(
    [...checks.keys()].filter((id) => !page.includes(`\`${id}\``)),
    [],
  );
});
