import assert from 'node:assert/strict';
import { createServer } from 'node:http';
import { test } from 'node:test';
import { failOver, takeReplica } from '../../support/fail-over.js';
import { burnOf, pass, planOf, until, verdictsOf, withFleet } from '../../support/sim-fleet.js';

async function startWebhook(context) {
  const bodies = [];
  const server = createServer(async (request, response) => {
    bodies.push(Buffer.concat(await request.toArray()).toString());
    response.setHeader('connection', 'close').end();
  });
  await new Promise((resolve) => server.listen(0, '127.0.0.1', () => resolve(undefined)));
  context.after(() => server.close());
  return { bodies, url: `http://127.0.0.1:${(server.address() as { port: number }).port}` };
}

test('without most of its agents, a collector that has a standby only says so, and goes on when they return', async (context) => {
  const { bodies, url } = await startWebhook(context);
  const alerts = [{ type: 'webhook', url, effects: ['fail', 'incomplete'] }];
  await withFleet({ nodeCount: 3, collectorSettings: { alerts } }, async (fleet) => {
    await failOver(fleet, await takeReplica(fleet));
    const { role, store, monitor } = fleet.collector;
    await until(fleet, () => role.view().state === 'active');
    const { id } = fleet.startWave({ plan: planOf('gpu.enumeration', burnOf(60)), nodes: 'sim-003' });
    for (const name of ['sim-001', 'sim-002']) await fleet.stopAgent(name);
    await pass(fleet, 5);
    const queued = fleet.startWave({ plan: planOf('gpu.enumeration'), nodes: 'sim-001' });
    fleet.world.node('sim-003').gpu(0).raiseXid(48, 'a fault');
    await pass(fleet, 4500);
    assert.match(role.view().reason, /it has 1 of 3 agents/);
    assert.deepEqual(
      [id, queued.id].map((one) => store.waves.require(one).state),
      ['running', 'queued'],
    );
    assert.equal(bodies.length, 1);
    assert.match(bodies[0], /Nothing is drained, repaired, tested or certified/);
    assert.ok(!monitor.findings().some(({ message }) => /has been silent/.test(message)));

    await fleet.startAgent('sim-001');
    assert.deepEqual(verdictsOf(await fleet.waveEnd(queued.id)), { 'sim-001': 'pass' });
    assert.equal((await fleet.waveEnd(id)).state, 'done');
    await until(fleet, () => /Xid 48/.test(bodies.join()));
  });
});

test('a collector with no standby acts with however few agents', () =>
  withFleet({ nodeCount: 3 }, async (fleet) => {
    for (const name of ['sim-001', 'sim-002']) await fleet.stopAgent(name);
    const { id } = fleet.startWave({ plan: planOf('gpu.enumeration'), nodes: 'sim-003' });
    assert.deepEqual(verdictsOf(await fleet.waveEnd(id)), { 'sim-003': 'pass' });
  }));
