// An agent in a thread of its own, for a test that stalls the main one. `signals` are [go, all acknowledged].
import '../../subsystems/index.js';
import { parentPort, workerData } from 'node:worker_threads';
import { joinCollector } from '../../agent/uplink/identity.js';
import { blockOf, eventOf, inventoryOf, makeUplink, resultOf } from './transport.js';

const { token, signals, count, driverVersion } = workerData;
const identity = await joinCollector({ token, inventory: inventoryOf('gpu001') });
const { nodeId, uplink, spool, drained } = await makeUplink(undefined, undefined, { identity });
uplink.start();
await drained();
parentPort.postMessage(nodeId);
Atomics.wait(signals, 0, 0);
for (let n = 0; n < count; n++) {
  spool.addBlock(blockOf(n));
  spool.addEvents([eventOf(nodeId, `event-${n}`)]);
}
if (driverVersion) {
  await drained();
  uplink.setInventory({ ...inventoryOf('gpu001'), driverVersion });
  await drained();
}
spool.addResult(resultOf(nodeId, 'step'), []);
uplink.setStatus({ busy: true, released: false });
await drained();
await uplink.stop();
Atomics.store(signals, 1, 1);
Atomics.notify(signals, 1);
