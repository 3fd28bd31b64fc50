import type { Host } from '../agent/host/host.js';
import type { GpuSample, GpuSamples, GpuSystem, Nvml } from '../agent/host/nvml.js';
import { gpuSpecOfAny } from '../shared/catalogue.js';
import { AirworthyError } from '../shared/errors.js';
import type { GpuInfo } from '../shared/model/inventory.js';
import { NO_ADDRESS } from '../shared/model/inventory.js';
import { type Recording, type SampleBlock, unpackBlock } from '../shared/model/sample.js';
import type { Subject } from '../shared/model/subject.js';
import type { Clock } from '../shared/time/clock.js';
import { MINUTE_MS } from '../shared/units.js';

/** A longer gap is shortened to this, since an agent would only sample nothing through it. */
const MAX_GAP_MS = 5 * MINUTE_MS;
/** A log that was stopped in the middle of a poll lacks some GPUs once, and has lost none. */
const MISSES_WHEN_LOST = 3;

function lengthOf({ columns }: SampleBlock): number {
  return columns[0]?.length ?? 0;
}

/** The collector reads a slash in a part's name as NODE/PART, so the id of a GPU with no UUID must have none. */
function uuidOf({ id }: Subject): string {
  return id.replaceAll('/', ':');
}

/** Answers NVML's calls from a recording, which begins at the first call for samples. */
export class ReplayNvml implements Nvml {
  /** How often to ask: the period of most of the recording. */
  readonly periodMs: number;
  readonly durationMs: number;
  /** Settles when the last sample has been given. */
  readonly ended: Promise<void>;
  private end = (): void => {};
  private readonly gpus: GpuInfo[];
  /** Each block with its time from the beginning. */
  private readonly timeline: { block: SampleBlock; offsetMs: number }[] = [];
  private readonly next = { block: 0, row: 0 };
  private beganAtMs?: number;
  /** For each GPU that has given a reading, how many polls have lacked it since. */
  private readonly misses = new Map<string, number>();
  private readonly neverRead: Set<string>;

  constructor(
    { gpus, blocks: recorded }: Recording,
    private readonly clock: Clock,
  ) {
    const blocks = recorded.map(unpackBlock);
    this.gpus = gpus.map(({ subject, name = 'unnamed GPU' }) => ({
      uuid: uuidOf(subject),
      index: Number(subject.slot),
      name,
      pciDeviceId: gpuSpecOfAny({ name })?.pciDeviceId ?? '',
      // Logs seldom give the address, and the agent and the monitor need only something that tells seats apart.
      pciAddress: `${NO_ADDRESS}${subject.slot}`,
    }));
    this.periodMs = blocks.reduce((most, block) => (lengthOf(block) > lengthOf(most) ? block : most)).periodMs;
    let [endMs, recordedEndMs] = [0, blocks[0]?.startMs ?? 0];
    this.neverRead = new Set(this.gpus.map(({ uuid }) => uuid));
    for (const block of blocks) {
      const offsetMs = endMs + Math.min(MAX_GAP_MS, block.startMs - recordedEndMs);
      this.timeline.push({ block, offsetMs });
      const spanMs = lengthOf(block) * block.periodMs;
      [endMs, recordedEndMs] = [offsetMs + spanMs, block.startMs + spanMs];
      for (const [at, { subject }] of block.series.entries())
        if (block.columns[at]?.some((value) => !Number.isNaN(value))) this.neverRead.delete(uuidOf(subject));
    }
    this.durationMs = endMs;
    this.ended = new Promise((resolve) => {
      this.end = resolve;
    });
  }

  async describe(): Promise<GpuSystem> {
    const lost = this.gpus.filter(({ uuid }) => this.isLost(uuid));
    return {
      driverVersion: '',
      gpus: this.gpus.filter((gpu) => !lost.includes(gpu)),
      unreachable: lost.map(({ index }) => `GPU ${index} gives no readings in the log`),
    };
  }

  async sample(): Promise<GpuSamples> {
    this.beganAtMs ??= this.clock.monotonicMs();
    const valuesOf = new Map<string, GpuSample['values']>(this.gpus.map(({ uuid }) => [uuid, {}]));
    const due = this.takeDue(this.clock.monotonicMs() - this.beganAtMs);
    if (due) {
      for (const [uuid, count] of this.misses) this.misses.set(uuid, count + 1);
      for (const [at, { metric, subject }] of due.block.series.entries()) {
        const [values, value = Number.NaN] = [valuesOf.get(uuidOf(subject)), due.block.columns[at]?.[due.row]];
        if (!values || Number.isNaN(value)) continue;
        values[metric] = value;
        this.misses.set(uuidOf(subject), 0);
      }
    }
    if (this.next.block === this.timeline.length) this.end();
    return { gpus: [...valuesOf].map(([uuid, values]) => ({ uuid, lost: this.isLost(uuid), values })) };
  }

  async release(): Promise<void> {}

  private isLost(uuid: string): boolean {
    if (this.beganAtMs === undefined) return false;
    return this.neverRead.has(uuid) || (this.misses.get(uuid) ?? 0) >= MISSES_WHEN_LOST;
  }

  /** No sample is given twice. Where the log was polled faster than it is asked, those a period old are passed over. */
  private takeDue(elapsedMs: number): { block: SampleBlock; row: number } | undefined {
    const { next, timeline, periodMs } = this;
    for (let part = timeline[next.block]; part; part = timeline[next.block]) {
      const [{ block, offsetMs }, { row }] = [part, next];
      const atMs = offsetMs + row * block.periodMs;
      if (atMs > elapsedMs + periodMs / 2) break;
      if (++next.row === lengthOf(block)) Object.assign(next, { block: next.block + 1, row: 0 });
      if (atMs > elapsedMs - periodMs) return { block, row };
    }
    return undefined;
  }
}

/** A machine of which nothing is known but its GPUs' readings. It has no files, programs, kernel log or network. */
export function replayHost(node: string, nvml: Nvml): Host {
  const absent = async (): Promise<undefined> => undefined;
  const refuse = async (): Promise<never> => {
    throw new AirworthyError('unavailable', 'a replayed node has only the readings in its log');
  };
  const outcome = Promise.resolve({ ending: 'not-started', stdout: '', stderr: '', truncated: false } as const);
  return {
    simulated: true,
    nvml,
    processes: { find: absent, start: () => ({ outcome, kill() {} }), isRoot: false, environment: {} },
    files: {
      read: absent,
      list: absent,
      realPath: absent,
      changedAtMs: absent,
      freeBytes: absent,
      write: refuse,
      makeFolder: refuse,
      remove: refuse,
    },
    kernelLog: { read: refuse },
    network: { resolve: refuse, http: refuse },
    inventory: async () => ({
      hostname: node,
      bootId: 'replay',
      os: '',
      kernel: '',
      cpuModel: '',
      cpuCount: 0,
      memoryBytes: 0,
      environment: 'bare-metal',
      nics: [],
    }),
    close: absent,
  };
}
