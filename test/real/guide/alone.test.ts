// The pages of the guide that need no collector.
import { symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { buildCudaDouble } from '../../support/cuda-double/index.js';
import { commandsOf } from '../../support/doc-commands.js';
import { requireProgram, temporaryFolder } from '../../support/environment.js';
import { serveExportedFleet } from '../../support/exported-fleet.js';
import { follow } from '../../support/follow-guide.js';
import { writeGuideFiles } from '../../support/guide-files.js';
import { buildNvmlDouble } from '../../support/nvml-double.js';

describe('the guide runs as written', { concurrency: true }, () => {
  test('check one node', async () => {
    const [nvml, cuda, cwd] = [buildNvmlDouble(), buildCudaDouble(), temporaryFolder()];
    writeFileSync(join(cwd, 'kmsg'), '');
    symlinkSync(requireProgram('cat'), join(cwd, 'cat'));
    const env = {
      PATH: cwd,
      LD_LIBRARY_PATH: cuda.folder,
      AIRWORTHY_NAME: 'gpu001',
      AIRWORTHY_DATA_DIR: cwd,
      AIRWORTHY_GPU_COUNT: '1',
      AIRWORTHY_TELEMETRY_NVML_LIBRARY: nvml.library,
      AIRWORTHY_TELEMETRY_KERNEL_LOG: join(cwd, 'kmsg'),
    };
    // The two doubles do not know of each other, so NVML shows load all through the check that burns.
    const loaded = { utilizationPercent: 100, instantMilliwatts: 699_000, smMegahertz: 1485, reasons: 4, celsius: 66 };
    for (const command of commandsOf('docs/guide/check.md')) {
      const burns = command.line === 'airworthy check';
      nvml.reset();
      nvml.setDriver({ gpuCount: 1 });
      nvml.setGpu(0, {
        nvlinks: 0,
        remapPending: Number(command.heading === 'When a check fails'),
        ...(burns && loaded),
      });
      await follow(command, { cwd, env }, { toRun: (line) => (burns ? `${line} --burn 1s` : line) });
    }
  });

  test('get an answer from logs or Prometheus', async (t) => {
    const cwd = temporaryFolder();
    writeGuideFiles(cwd);
    const server = await serveExportedFleet(t, 'prometheus', 60, {
      gpu01() {},
      gpu02({ values, gpu, minute }) {
        if (gpu === 3 && minute > 40) values.XID_ERRORS = 79;
      },
      gpu03({ values, gpu, minute }) {
        if (gpu === 0 && minute > 20) values.GPU_TEMP = 78;
      },
    });
    const toRun = (line) => line.replace('http://prometheus:9090', new URL(server.url).origin);
    for (const command of commandsOf('docs/guide/analyze.md'))
      await follow(command, { cwd, env: { AIRWORTHY_DATA_DIR: cwd } }, { toRun });
  });

  test('concepts', async () => {
    for (const command of commandsOf('docs/guide/concepts.md')) await follow(command, { cwd: temporaryFolder() });
  });
});
