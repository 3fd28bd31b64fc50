import type { Device, Kernel, Span } from './device.js';

export const WORD_BYTES = 8;

/** These two must match kernels/memory.cu. */
const patterns = ['zeros', 'checkerboard', 'address', 'walking-one', 'scrambled', 'bf16-values'] as const;
export const LISTED_MISMATCHES = 64;

export interface Content {
  pattern: (typeof patterns)[number];
  seed: number;
  /** The place in the pattern, in bytes, at which the span begins. */
  offset?: number;
  factor?: number;
  inverted?: boolean;
}

export type Mismatch = { offset: number; expected: string; found: string };

export function hexOf(word: bigint): string {
  return word.toString(16).padStart(16, '0');
}

function parametersOf(span: Span, { pattern, seed, offset = 0, factor = 1, inverted }: Content): number[] {
  const words = span.bytes / WORD_BYTES;
  return [span.address, words, offset / WORD_BYTES, patterns.indexOf(pattern), seed, factor, inverted ? -1 : 0];
}

/** Writes and checks a device's memory with the device's own kernels, so that no data crosses to the host. */
export class Patterns {
  private readonly fillKernel: Kernel;
  private readonly verifyKernel: Kernel;
  private readonly report: Span;

  constructor(readonly device: Device) {
    this.fillKernel = device.kernel('memory', 'fill');
    this.verifyKernel = device.kernel('memory', 'verify');
    this.report = device.allocate((1 + 3 * LISTED_MISMATCHES) * WORD_BYTES);
    device.clear(this.report);
  }

  fill(span: Span, content: Content): void {
    this.fillKernel(...parametersOf(span, content));
  }

  verify(span: Span, content: Content): void {
    this.verifyKernel(...parametersOf(span, content), this.report.address);
  }

  /** What `verify` has found since the last call: how many words were wrong, and the first of them. */
  takeMismatches(): { count: number; listed: Mismatch[] } {
    const words = this.device.read(this.report);
    this.device.clear(this.report);
    const count = Number(words[0]);
    const listed = Array.from({ length: Math.min(count, LISTED_MISMATCHES) }, (_, place) => {
      const [index = 0n, expected = 0n, found = 0n] = words.subarray(1 + 3 * place);
      return { offset: Number(index) * WORD_BYTES, expected: hexOf(expected), found: hexOf(found) };
    });
    return { count, listed };
  }
}
