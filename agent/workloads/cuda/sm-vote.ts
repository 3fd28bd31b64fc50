import { groupBy } from '../../../shared/collections.js';
import type { Device, Span } from './device.js';
import { hexOf, WORD_BYTES } from './patterns.js';
import { WorkloadError } from './worker.js';

/** Every SM does the same work and returns a digest, so one that errs is outvoted, and no reference is needed. */
export class SmVote {
  private readonly votes: Span;
  private readonly seen = new Set<number>();

  constructor(private readonly device: Device) {
    this.votes = device.allocate(2 * WORD_BYTES * device.smCount);
  }

  /** Gives the address to which the next kernel writes its votes. */
  open(): number {
    this.device.clear(this.votes);
    return this.votes.address;
  }

  /** Waits for the kernel. If all SMs agree, the digest is theirs. If any dissents, it is a different one. */
  count(): { digest: string; dissentingSms: number[] } {
    const words = this.device.read(this.votes);
    const votes = Array.from({ length: this.device.smCount }, (_, block) => ({
      sm: Number(words[2 * block]),
      digest: words[2 * block + 1] ?? 0n,
    }));
    for (const { sm } of votes) this.seen.add(sm);
    const camps = [...groupBy(votes, ({ digest }) => digest)].sort(([, a], [, b]) => b.length - a.length);
    return {
      digest: hexOf(camps.reduce((all, [digest]) => all ^ digest, 0n)),
      dissentingSms: camps.slice(1).flatMap(([, camp]) => camp.map(({ sm }) => sm)),
    };
  }

  /** An SM that ran no block was not tested, as where MPS gives a process part of the GPU. */
  requireEverySm(): void {
    const { smCount, rank } = this.device;
    if (this.seen.size < smCount)
      throw new WorkloadError('unsupported', `only ${this.seen.size} of its ${smCount} SMs took part`, rank);
  }
}
