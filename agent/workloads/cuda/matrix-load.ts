import { MIB } from '../../../shared/units.js';
import { bytesThatFit, type Device, type Kernel, type Span, THREADS } from './device.js';
import { Patterns } from './patterns.js';
import { SmVote } from './sm-vote.js';
import { nowSeconds } from './worker.js';

/** These follow kernels/burn.cu. In a step each warp makes 32 products of 16 × 16 by 16 × 8. */
const STEP_BYTES = 16 * THREADS;
const STEP_OPERATIONS = (THREADS / 32) * 32 * 2 * 16 * 16 * 8;
const STEPS_A_DIGEST = 128;

/** Each SM reads a region of this size. Together the regions are many times larger than any cache. */
const REGION_BYTES = 16 * MIB;

/** BF16 products on random data that streams from memory. The SMs vote on every launch. */
export class MatrixLoad {
  private readonly burn: Kernel;
  private readonly patterns: Patterns;
  private readonly vote: SmVote;
  private readonly data: Span;
  private digests = 1;
  private seed = 0;
  private reference: string | undefined;
  private wrong = 0;
  private readonly wrongSms = new Set<number>();

  /** A launch lasts between half of `launchSeconds` and all of it, on a fast GPU or a slow one. */
  constructor(
    private readonly device: Device,
    launchSeconds: number,
  ) {
    this.burn = device.kernel('burn', 'burn', { blockForEachSm: true });
    this.patterns = new Patterns(device);
    this.vote = new SmVote(device);
    const regionBytes = bytesThatFit([device], REGION_BYTES, 0.5 / device.smCount);
    this.data = device.allocate(regionBytes * device.smCount);
    this.renew();
    this.run();
    // The best of three is taken, so that a busy host cannot make the launches too short to load the GPU.
    while (Math.min(this.wallSeconds(), this.wallSeconds(), this.wallSeconds()) < launchSeconds / 2) {
      this.digests *= 2;
      this.reference = undefined;
    }
  }

  /** The floating-point operations of one launch. */
  get operations(): number {
    return this.device.smCount * this.digests * STEPS_A_DIGEST * STEP_OPERATIONS;
  }

  /** Draws new data. */
  renew(): void {
    const { address, bytes } = this.data;
    const regionBytes = bytes / this.device.smCount;
    this.seed++;
    for (let offset = 0; offset < bytes; offset += regionBytes)
      this.patterns.fill(
        { address: address + offset, bytes: regionBytes },
        { pattern: 'bf16-values', seed: this.seed },
      );
    this.reference = undefined;
  }

  /** Runs and checks one launch. Gives the seconds that it took. */
  run(): number {
    const { device, data } = this;
    const votes = this.vote.open();
    device.startTimer();
    this.burn(votes, data.address, data.bytes / device.smCount / STEP_BYTES, this.digests);
    device.stopTimer();
    const { digest, dissentingSms } = this.vote.count();
    for (const sm of dissentingSms) this.wrongSms.add(sm);
    // The same data must give the same digest again, which catches an error that all SMs make at once.
    if (dissentingSms.length === 0) this.reference ??= digest;
    if (digest !== this.reference) this.wrong++;
    return device.timedSeconds();
  }

  /** How many launches were wrong since the last call, and the SMs that were outvoted. */
  takeWrong(): { wrong: number; sms: number[] } {
    const found = { wrong: this.wrong, sms: [...this.wrongSms] };
    if (found.wrong === 0) this.vote.requireEverySm();
    this.wrong = 0;
    this.wrongSms.clear();
    return found;
  }

  private wallSeconds(): number {
    const startedAt = nowSeconds();
    this.run();
    return nowSeconds() - startedAt;
  }
}
