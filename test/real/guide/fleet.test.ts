// The guide's pages on accepting a delivery and on monitoring it.
import assert from 'node:assert/strict';
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { unzipSync } from 'fflate';
import { sleep } from '../../../shared/time/clock.js';
import { assertShows, commandsOf, shell } from '../../support/doc-commands.js';
import { eventually, freePort, requireProgram, temporaryFolder } from '../../support/environment.js';
import { follow } from '../../support/follow-guide.js';
import { servedFleet } from '../../support/served-fleet.js';

const [collectorLine, doctorLine, agentLine, ...fleetLines] = commandsOf('docs/guide/accept.md');

test('the first steps join this machine to a collector', async (t) => {
  const cwd = temporaryFolder();
  const serve = (line, env) => {
    const service = shell(`exec ${line}`, { cwd, env });
    t.after(() => service.child.kill() && service.done);
    return service;
  };
  const ofCollector = { AIRWORTHY_DATA_DIR: join(cwd, 'collector'), AIRWORTHY_HTTP_LISTEN: '127.0.0.1:0' };
  const onLoopback = collectorLine.line.replace(/0\.0\.0\.0:\d+/, `127.0.0.1:${await freePort()}`);
  assert.notEqual(onLoopback, collectorLine.line);
  const collector = serve(onLoopback, ofCollector);
  const [, token] = await eventually('the join line', () => /agent --join - <<< (\S+)\n/.exec(collector.printed));
  assertShows(collectorLine.shown, collector.printed.replace(/^\{.*/gm, ''));
  const ofNode = { AIRWORTHY_DATA_DIR: join(cwd, 'agent'), AIRWORTHY_NAME: 'gpu001', TOKEN: token };
  await follow(doctorLine, { cwd, env: ofNode });
  serve(agentLine.line, ofNode);
  const url = /http:\S+\d/.exec(collector.printed)[0];
  await eventually('the node', async () => (await (await fetch(`${url}/api/v1/nodes/gpu001`)).json()).connected);
});

test('the rest takes a simulated delivery to certificates, which OpenSSL verifies too, and through a repair', async (t) => {
  const site = await servedFleet({ nodeCount: 4, samplePeriodSeconds: 600, faults: ['slow-hbm@sim-002/6'] });
  t.after(() => site.stop());
  const { fleet, collector, cwd } = site;
  const oldGpu = fleet.world.node('sim-002').gpu(6).uuid;
  const health = () => collector.monitor.healthOf(collector.fleet.require('sim-003').id).health;
  async function quickly(work) {
    fleet.clock.pace = undefined;
    await work();
    fleet.clock.pace = 1;
  }
  let visit;
  collector.events.on('repaired', ([nodeId], subject, outcome) => {
    visit = quickly(() => fleet.repair(collector.fleet.nameOf(nodeId), subject, outcome));
  });
  async function followAll(commands) {
    const toRun = (line) => line.replace(/\bgpu(?=[\d[])/g, 'sim-');
    const asShown = (printed) => printed.replaceAll('sim-', 'gpu');
    for (const command of commands) {
      await follow(command, site, { toRun, asShown });
      await visit;
      if (command.line.includes('maintenance end'))
        await quickly(() => eventually('the recheck', () => health() === 'healthy'));
    }
  }
  await followAll(fleetLines);
  fleet.world.node('sim-003').gpu(1).raiseXid(54, 'Auxiliary power is not connected to the GPU board');
  await quickly(() => sleep(fleet.clock, 1_800_000));
  await followAll(commandsOf('docs/guide/monitor.md'));

  const newGpu = fleet.world.node('sim-002').gpu(6).uuid;
  assert.equal(collector.monitor.views.history(oldGpu).entries.find(({ outcome }) => outcome).outcome, 'replaced');
  assert.ok(Object.keys(unzipSync(readFileSync(join(cwd, 'sim-003.zip')))).some((path) => path.endsWith('kernel.log')));

  const files = readdirSync(join(cwd, 'certificates')).filter((name) => name.endsWith('.json'));
  const certificates = files.map((name) => JSON.parse(readFileSync(join(cwd, 'certificates', name), 'utf8')));
  assert.deepEqual(
    certificates.map(({ node, plan, wave, waived }) => [node.name, plan, wave.number, waived[0].waiver.by]),
    [1, 2, 3, 4].map((number) => [`sim-00${number}`, 'acceptance', number === 2 ? 2 : 1, 'Storage team']),
  );
  assert.ok(certificates[1].hardware.gpus.some(({ uuid }) => uuid === newGpu));

  assert.deepEqual(certificates[1].order, { gpuModel: 'h200-sxm', gpuCount: 8, railCount: 8, railGbps: 400 });
  const handOver = readFileSync(join(cwd, 'acceptance.csv'), 'utf8');
  for (const { id } of certificates) assert.match(handOver, new RegExp(`,pass,.*${id}`));

  requireProgram('openssl');
  const recipe = commandsOf('docs/reference/certificates.md').filter(({ heading }) => heading === 'Verifying');
  const byOpenSsl = () => shell(recipe.map(({ line }) => line).join('\n'), site).done;
  const path = join(cwd, 'gpu017.json');
  copyFileSync(join(cwd, 'certificates', files[0]), path);
  assert.match((await byOpenSsl()).printed, /Signature Verified Successfully/);
  writeFileSync(path, readFileSync(path, 'utf8').replace('"simulated":true', '"simulated":false'));
  assert.equal((await byOpenSsl()).status, 1);
  assert.equal((await site.cli('verify', path, '--key', 'site.pub')).status, 1);
});
