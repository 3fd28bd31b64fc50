import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { Command } from 'commander';
import { commandSummaries } from '../../cli/command.js';
import { airworthy } from '../support/cli.js';
import { temporaryFolder } from '../support/environment.js';

test("every command's help has an example", async () => {
  const commands = [];
  for (const name of Object.keys(commandSummaries)) {
    const command = new Command(name);
    (await import(`../../cli/commands/${name}.js`)).define(command);
    commands.push(command, ...command.commands);
  }
  for (const command of commands) {
    let help = '';
    command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
    assert.match(help, /Examples?:\n +.*airworthy /, command.name());
  }
});

test('wrong use exits 2 with the cause on stderr, and nothing on stdout', async () => {
  const uses = [
    [['dmeo'], /Did you mean demo/],
    [['demo', '--once', '--json', '--fault', 'slow-hmb@sim-001'], /did you mean "slow-hbm"/],
    [['nodes', '--json', '--data-dir', temporaryFolder()], /no collector has run in/],
  ];
  for (const [args, cause] of uses) {
    const { status, stdout, stderr } = await airworthy(args);
    assert.deepEqual([status, stdout], [2, ''], args.join(' '));
    assert.match(stderr, cause);
  }
});

test('demo prints one JSON document that is marked simulated, and exits 0 although a node fails', async () => {
  const { status, json } = await airworthy([
    'demo',
    '--once',
    '--json',
    '--nodes',
    '2',
    '--burn',
    '1m',
    '--fault',
    'pcie-x8@sim-002',
  ]);
  const { simulated, nodes } = json();
  assert.deepEqual([status, simulated, nodes.map(({ verdict }) => verdict)], [0, true, ['pass', 'fail']]);
  assert.equal(nodes[1].reasons[0].check, 'gpu.pcie');
});

test('with no driver, check is incomplete and doctor gives the fix', async () => {
  const folder = temporaryFolder();
  const [config, junit] = ['agent.yaml', 'junit.xml'].map((name) => join(folder, name));
  const settings = {
    dataDir: folder,
    telemetry: { nvmlLibrary: join(folder, 'absent.so') },
    tools: { 'nvidia-smi': join(folder, 'absent') },
  };
  writeFileSync(config, JSON.stringify(settings));
  const checked = await airworthy(['check', '--plan', 'prolog', '--config', config, '--junit', junit, '--json']);
  assert.deepEqual([checked.status, checked.json().verdict], [3, 'incomplete']);
  assert.match(readFileSync(junit, 'utf8'), /<testcase [^>]*name="gpu\.ecc"[^>]*><error type="missing"/);
  const { stdout } = await airworthy(['check', '--plan', 'prolog', '--config', config]);
  assert.match(stdout, /gpu\.ecc, .*\n.*: each of these could not run: no NVIDIA GPU is visible/);
  const doctor = await airworthy(['doctor', '--config', config]);
  assert.equal(doctor.status, 3);
  assert.match(doctor.stdout, /no NVIDIA GPU is visible.*\n +→ Install the NVIDIA driver/);
});

test('options for a plan are refused without one, so that the list of plans is not saved as a policy', async () => {
  const { status, stdout } = await airworthy(['plan', '--template', 'h200-sxm']);
  assert.deepEqual([status, stdout], [2, '']);
});
