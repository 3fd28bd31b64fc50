import type { CheckContext } from '../../../agent/checks/check-runner.js';
import { type CheckRunner, defineRunner } from '../../../agent/checks/check-runner.js';
import { isSharedKind } from '../../../agent/settings/mount-kinds.js';
import { summarizeRepeats } from '../../../shared/analysis/statistics.js';
import type { CheckDescriptor } from '../../../shared/checks/descriptor.js';
import type { Measurement } from '../../../shared/model/measurement.js';
import { intervalRates, progressOf } from '../fio-progress.js';
import { blockBytesOf, conditionsOf, type FioLoad, fioLoads, lacksFio, layOutFiles, runFio } from '../run-fio.js';
import { mountsOf, removeLeftovers, ScratchFolders, type Volume } from '../scratch.js';
import { shareOfTurn, takeTurns } from '../take-turns.js';
import type { FioTotals } from '../tools/fio.js';
import {
  randomIops,
  type SingleClientParameters,
  sequentialRead,
  sequentialWrite,
  storageLatency,
  TURN_MARGIN_SECONDS,
} from './check.js';
import { openRawDevice } from './raw-device.js';

/** One interval warms up, and the other six are repeats. */
const INTERVALS = 7;

type Context = CheckContext<SingleClientParameters>;
type Value = Pick<Measurement, 'metric' | 'repeats' | 'expected' | 'note'> & { value: number | undefined };

interface Run {
  totals: FioTotals;
  /** Bytes per second in each interval. */
  rates: number[];
  blockBytes: number;
  targets: Volume['targets'];
  atOnce: number;
}

async function openVolumes(context: Context, folders: ScratchFolders, forWriting: boolean): Promise<Volume[]> {
  const { size, scratch } = context.parameters;
  const volumes: (Volume | undefined)[] = [];
  for (const mount of mountsOf(context)) volumes.push(await folders.open(mount, size));
  for (const name of Object.keys(context.settings.storage.devices))
    volumes.push(await openRawDevice(context, name, { sizeBytes: size, forWriting }));
  if (volumes.length === 0 && scratch) volumes.push(await folders.openDataFolder(size));
  if (volumes.length === 0)
    context.report.incomplete(
      'tool-missing',
      "No mount is configured. List them in storage.mounts in the agent's settings.",
    );
  return volumes.filter((volume) => volume !== undefined);
}

function fioRunner(
  descriptor: CheckDescriptor<SingleClientParameters>,
  job: FioLoad,
  valuesOf: (run: Run) => Value[],
): CheckRunner<SingleClientParameters> {
  const writes = job.rw === 'write';

  async function measure(context: Context, volume: Volume, atOnce: number): Promise<void> {
    const seconds = context.parameters.duration;
    const reportEveryMs = (seconds * 1000) / INTERVALS;
    const output = await runFio(context, volume, { jobs: [job], seconds, reportEveryMs });
    const progress = output ? progressOf(output, job.name) : [];
    const totals = progress.at(-1)?.totals;
    if (!totals) return;
    const intervals = intervalRates(progress, reportEveryMs);
    const rates = intervals.length >= 3 ? intervals : [totals.bytesPerSecond ?? Number.NaN];
    const conditions = conditionsOf(volume, job, output?.toolVersion, atOnce);
    const labels = { operation: writes ? 'write' : 'read', kind: volume.kind };
    for (const { value, ...rest } of valuesOf({
      totals,
      rates,
      blockBytes: blockBytesOf(volume, job),
      targets: volume.targets,
      atOnce,
    })) {
      if (value !== undefined) context.report.measure({ ...rest, value, subject: volume.subject, labels, conditions });
    }
  }

  return defineRunner({
    descriptor,
    lacks: lacksFio,
    recover: removeLeftovers,
    notApplicable({ settings: { storage } }) {
      const onlyRaw = Object.keys(storage.mounts).length === 0 && Object.keys(storage.devices).length > 0;
      return writes && onlyRaw && storage.destroySerials.length === 0 ? 'Its raw devices are only read.' : undefined;
    },
    run: (context) =>
      ScratchFolders.use(context, async (folders) => {
        const { duration, turns } = context.parameters;
        const shared: Volume[] = [];
        for (const volume of await openVolumes(context, folders, writes)) {
          if (!writes && !(await layOutFiles(context, volume, job.numjobs))) continue;
          if (isSharedKind(volume.kind)) shared.push(volume);
          else await measure(context, volume, 1);
        }
        const schedule = { turns, turnSeconds: duration + TURN_MARGIN_SECONDS };
        await takeTurns(context, shared, schedule, (volume, atOnce) => measure(context, volume, atOnce));
      }),
  });
}

export const singleClientRunners = [
  fioRunner(sequentialRead, fioLoads.read, ({ rates, targets, atOnce }) => [
    {
      metric: 'storage_bandwidth_bytes_per_second',
      ...summarizeRepeats(rates),
      ...shareOfTurn(targets.read, targets.totalRead, atOnce),
    },
  ]),
  fioRunner(sequentialWrite, { ...fioLoads.write, end_fsync: 1 }, ({ rates, totals, targets, atOnce }) => [
    {
      metric: 'storage_bandwidth_bytes_per_second',
      ...summarizeRepeats(rates),
      ...shareOfTurn(targets.write, targets.totalWrite, atOnce),
    },
    { metric: 'storage_stall_seconds', value: totals.maxLatencySeconds },
  ]),
  fioRunner(randomIops, fioLoads.iops, ({ rates, blockBytes, targets, atOnce }) => [
    {
      metric: 'storage_operations_per_second',
      ...summarizeRepeats(rates.map((rate) => rate / blockBytes)),
      ...shareOfTurn(targets.iops, targets.totalIops, atOnce),
    },
  ]),
  fioRunner(storageLatency, fioLoads.latency, ({ totals, targets }) => [
    { metric: 'storage_latency_p99_seconds', value: totals.p99LatencySeconds, expected: targets.latency },
    { metric: 'storage_latency_seconds', value: totals.meanLatencySeconds },
  ]),
];
