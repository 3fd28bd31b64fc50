import { createHash } from 'node:crypto';
import { deflateRawSync } from 'node:zlib';
import type { OutputChunkRequest } from '../../shared/api/import-request.js';
import { OUTPUT_CHUNK_BYTES } from '../../shared/wire/messages.js';

/** A log's text as the collector stores it. Nothing is sent until every file has been read, so it waits compressed. */
export class HeldText {
  private readonly hash = createHash('sha256');
  private readonly pieces: Buffer[] = [];
  private rest = Buffer.alloc(0);

  write(text: string): void {
    this.hash.update(text);
    this.rest = Buffer.concat([this.rest, Buffer.from(text)]);
    while (this.rest.length >= OUTPUT_CHUNK_BYTES) this.pack();
  }

  /** Gives its hash, unless it is empty. */
  end(): string | undefined {
    if (this.rest.length > 0) this.pack();
    this.rest = Buffer.alloc(0);
    return this.pieces.length > 0 ? this.hash.copy().digest('hex') : undefined;
  }

  private pack(): void {
    // zlib returns a slice of a larger buffer, so it is copied to let that buffer be freed.
    this.pieces.push(Buffer.from(deflateRawSync(this.rest.subarray(0, OUTPUT_CHUNK_BYTES), { level: 1 })));
    this.rest = this.rest.subarray(OUTPUT_CHUNK_BYTES);
  }

  *chunks(): Generator<OutputChunkRequest> {
    const [sha256, pieces] = [this.end() ?? '', this.pieces];
    for (const [index, piece] of pieces.entries())
      yield { sha256, index, last: index === pieces.length - 1, deflated: piece.toString('base64') };
  }
}
