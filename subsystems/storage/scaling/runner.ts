import type { ClientData } from '../client-runs.js';
import { fioLoads } from '../run-fio.js';
import { attachRuns, runTogether } from '../run-together.js';
import { DATA_FILES } from '../scratch.js';
import { sharedFioRunner } from '../shared-mount.js';
import { storageScaling } from './check.js';

/** One reader for each GPU, with one request in flight each. */
const smallReads = { ...fioLoads.latency, numjobs: DATA_FILES };

export const storageScalingRunner = sharedFioRunner(storageScaling, async (context, scratch) => {
  const runs: ClientData['runs'] = {};
  // Writes come last, since storage goes on flushing them afterwards.
  for (const job of [fioLoads.read, smallReads, fioLoads.write]) {
    const histogram = job === smallReads;
    const joint = await runTogether(context, scratch, {
      jobs: [job],
      seconds: context.parameters.duration,
      histogram,
    });
    if (!joint) return;
    Object.assign(runs, joint.runs);
    if (histogram) continue;
    context.report.measure({
      metric: 'storage_client_bytes_per_second',
      subject: scratch.subject,
      value: joint.runs[job.name]?.bytesPerSecond ?? 0,
      labels: { operation: job.name },
      conditions: joint.conditions,
    });
  }
  attachRuns(context, scratch, runs);
});
