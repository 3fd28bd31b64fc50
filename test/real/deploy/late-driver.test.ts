import assert from 'node:assert/strict';
import { test } from 'node:test';
import { createLinuxHost } from '../../../agent/host/linux/linux-host.js';
import { watchForLateDriver } from '../../../agent/late-driver.js';
import { temporaryFolder } from '../../support/environment.js';
import { buildNvmlDouble } from '../../support/nvml-double.js';

const POD = { KUBERNETES_SERVICE_HOST: '127.0.0.1', NVIDIA_VISIBLE_DEVICES: 'all' };

/** The module is loaded from the start, or during the first wait. */
async function watch({ env = POD, nvmlLibrary = '/none', isLate = true }) {
  const host = createLinuxHost({ root: temporaryFolder(), nvmlLibrary });
  await host.files.makeFolder('/sys/module/nvidia');
  const load = () => host.files.write('/sys/module/nvidia/initstate', 'live\n');
  if (!isLate) await load();
  const clock = { after: (_, callback) => load().then(callback) };
  await watchForLateDriver(host, clock, env, new AbortController().signal).finally(() => host.close());
}

test('an agent asks for a new container only where the driver came after its pod, and left it no library', async () => {
  await assert.rejects(watch({}), /must be recreated/);
  await assert.doesNotReject(watch({ nvmlLibrary: buildNvmlDouble().library }));
  await assert.doesNotReject(watch({ isLate: false }));
  await assert.doesNotReject(watch({ env: { NVIDIA_VISIBLE_DEVICES: 'all' } }));
  await assert.doesNotReject(watch({ env: { ...POD, NVIDIA_VISIBLE_DEVICES: 'void' } }));
});
