import { once } from 'node:events';
import { statfsSync } from 'node:fs';
import { setImmediate } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { z } from 'zod';
import { MAX_BYTES } from '../../../shared/byte-size.js';
import { sum } from '../../../shared/collections.js';
import { messageOf } from '../../../shared/errors.js';
import type { Logger } from '../../../shared/logger.js';
import { systemClock } from '../../../shared/time/clock.js';
import { durationSchema } from '../../../shared/time/duration.js';
import { PeriodicJobs } from '../../../shared/time/periodic-jobs.js';
import { DAY_MS } from '../../../shared/units.js';
import { type Database, isDamage } from '../database.js';
import type { NumberedFiles } from './numbered-files.js';
import type { RollupJob } from './rollup-worker.js';
import type { SampleStore } from './sample-store.js';
import type { SegmentSummary } from './segment.js';

const GIB = 2 ** 30;
const DAY_SECONDS = DAY_MS / 1000;
const byteCount = z.int().min(0).max(MAX_BYTES);
const age = durationSchema('0s', '36500d');

export const retentionSettings = z
  .strictObject({
    rawAge: age.default(30 * DAY_SECONDS).describe('How long raw samples are kept'),
    rawBytes: byteCount.default(50 * GIB).describe('The most that raw samples may take'),
    rollupAge: age.default(730 * DAY_SECONDS).describe('How long five-minute rollups are kept'),
    rollupBytes: byteCount.default(50 * GIB).describe('The most that rollups may take'),
    minFreeBytes: byteCount.default(GIB).describe('With less than this free on the disk, the oldest raw samples go'),
  })
  .prefault({})
  .describe('Expiry of telemetry. Results, events, baselines, certificates and the minutes around findings stay');

export type RetentionSettings = z.output<typeof retentionSettings>;

/** In real time: a simulated year must not cost half a million passes. */
const PERIOD_MS = 30_000;
const SEGMENTS_IN_BUDGET = 16;
/** The worker's objects are short-lived, and the default young generation would add some 30 MB. */
const WORKER_LIMITS = { maxYoungGenerationSizeMb: 3 };
/** Files close at least daily while samples arrive, so a longer step between two is an idle spell or a clock's jump. */
const MAX_STEP_MS = 2 * DAY_MS;

/** Which files are past the age. Steps are capped, so that a clock that jumps years ahead does not empty the store. */
function olderThan(summaries: Map<number, SegmentSummary>, ageSeconds: number, nowMs: number): Set<number> {
  const old = new Set<number>();
  let ageMs = 0;
  let laterMs = nowMs;
  for (const [number, { closedAtMs }] of [...summaries].reverse()) {
    ageMs += Math.min(MAX_STEP_MS, Math.max(0, laterMs - closedAtMs));
    laterMs = closedAtMs;
    if (ageMs > ageSeconds * 1000) old.add(number);
  }
  return old;
}

export const largestSegmentBytes = ({ rawBytes }: RetentionSettings): number => rawBytes / SEGMENTS_IN_BUDGET;

const bytesIn = (files: NumberedFiles): number => sum(files.list().map((number) => files.bytesOf(number)));

/** Rolls closed segments up, and deletes what is past its age or its budget. */
export class Retention {
  private readonly stopFlag = new Int32Array(new SharedArrayBuffer(4));
  private readonly jobs: PeriodicJobs;
  private running?: Promise<void>;

  constructor(
    private readonly options: {
      stores: { database: Database; samples: SampleStore };
      settings: RetentionSettings;
      /** It closes the open segment where that is due. */
      ingest: { tidy(): unknown };
      logger: Logger;
    },
  ) {
    this.jobs = new PeriodicJobs(systemClock, options.logger);
  }

  start(): void {
    this.jobs.every('retention', PERIOD_MS, () => this.run());
  }

  /** One pass. It logs what goes wrong, and never rejects. */
  run(): Promise<void> {
    this.running ??= this.pass().finally(() => {
      this.running = undefined;
    });
    return this.running;
  }

  /** Before the stores are closed. */
  async stop(): Promise<void> {
    this.jobs.stop();
    Atomics.store(this.stopFlag, 0, 1);
    await this.running;
  }

  usage(): { rawBytes: number; rollupBytes: number } {
    const { segments, rollups } = this.options.stores.samples;
    return { rawBytes: bytesIn(segments.files), rollupBytes: bytesIn(rollups.files) };
  }

  private get isStopping(): boolean {
    return Atomics.load(this.stopFlag, 0) !== 0;
  }

  private async pass(): Promise<void> {
    await this.attempt('close a file of samples', () => this.options.ingest.tidy());
    await this.attempt('roll samples up', () => this.rollUpPending());
    await this.attempt('expire samples', () => this.expireSegments());
    await this.attempt('expire rollups', () => this.expireRollups());
  }

  private async attempt(what: string, work: () => unknown): Promise<void> {
    try {
      if (!this.isStopping) await work();
    } catch (error) {
      this.options.logger.error({ reason: messageOf(error) }, `could not ${what}`);
    }
  }

  private async rollUpPending(): Promise<void> {
    const { database, samples } = this.options.stores;
    const { segments, rollups } = samples;
    for (const [segment, { closedAtMs }] of [...segments.closed]) {
      if (segment <= rollups.lastSegment || !segments.closed.has(segment) || this.isStopping) continue;
      const file = rollups.fileFor(closedAtMs);
      const workerData: RollupJob = {
        databasePath: database.name,
        segment,
        segmentPath: segments.files.pathOf(segment),
        rollupPath: rollups.files.pathOf(file),
        durable: samples.options.durable,
        stopFlag: this.stopFlag,
      };
      try {
        await once(
          new Worker(new URL('./rollup-worker.js', import.meta.url), { workerData, resourceLimits: WORKER_LIMITS }),
          'exit',
        );
      } catch (error) {
        if (!isDamage(error)) throw error;
        this.options.logger.error({ segment, reason: messageOf(error) }, 'damaged samples have no rollups');
      }
      rollups.refresh(file);
    }
  }

  private async expireSegments(): Promise<void> {
    const { settings, logger, stores } = this.options;
    const { segments, rollups, options } = stores.samples;
    const old = olderThan(segments.closed, settings.rawAge, options.clock.nowMs());
    let bytes = bytesIn(segments.files);
    for (const [number, summary] of [...segments.closed]) {
      const disk = statfsSync(options.dataDir);
      const isDiskLow = disk.bavail * disk.bsize < settings.minFreeBytes;
      const isRolledUp = number <= rollups.lastSegment;
      if (!(isDiskLow || bytes > settings.rawBytes || (old.has(number) && isRolledUp))) return;
      // Where the pinned minutes cannot be saved, this one stays and the next makes room.
      await this.attempt('expire a file of samples', async () => {
        const ownBytes = segments.files.bytesOf(number);
        if (!(await this.removeSparingPins(number, summary))) return;
        bytes -= ownBytes;
        if (isDiskLow || !isRolledUp) logger.warn({ segment: number, isDiskLow, isRolledUp }, 'expired samples early');
      });
    }
  }

  private async removeSparingPins(number: number, summary: SegmentSummary): Promise<boolean> {
    const { segments, pinned } = this.options.stores.samples;
    // It repeats until there is no new pin, since pins may be made while it pauses.
    for (let pins = pinned.pinsAfter(0, summary); pins.length > 0; ) {
      for (const pin of pins) {
        if (this.isStopping) return false;
        pinned.keep(pin, number, segments.blocksOf(number, pin.nodeId, pin));
        await setImmediate();
      }
      pins = pinned.pinsAfter(pins.at(-1)?.id ?? 0, summary);
    }
    segments.remove(number);
    return true;
  }

  private expireRollups(): void {
    const { settings, stores } = this.options;
    const { rollups, options } = stores.samples;
    const old = olderThan(rollups.summaries, settings.rollupAge, options.clock.nowMs());
    let bytes = bytesIn(rollups.files);
    // The newest says how far rolling up has come.
    for (const number of [...rollups.summaries.keys()].slice(0, -1)) {
      if (!old.has(number) && bytes <= settings.rollupBytes) return;
      bytes -= rollups.files.bytesOf(number);
      rollups.remove(number);
    }
  }
}
