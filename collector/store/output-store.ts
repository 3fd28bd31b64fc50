import { createHash, type Hash } from 'node:crypto';
import { deflateRawSync } from 'node:zlib';
import { inflateBounded } from '../../shared/codec/inflate.js';
import { AirworthyError } from '../../shared/errors.js';
import { limits } from '../../shared/limits.js';
import { OUTPUT_CHUNK_BYTES, type OutputChunk } from '../../shared/wire/messages.js';
import type { Database } from './database.js';

const MAX_CHUNKS = limits.toolOutputBytes / OUTPUT_CHUNK_BYTES;
const COLLECTOR = '';
const OPERATOR = 'operator';

/** How far an output has been hashed. */
interface Progress {
  sha256: string;
  hash: Hash;
  chunks: number;
  bytes: number;
}

const startHashing = (sha256: string): Progress => ({ sha256, hash: createHash('sha256'), chunks: 0, bytes: 0 });

const inflate = (deflated: Uint8Array): Buffer =>
  inflateBounded(deflated, OUTPUT_CHUNK_BYTES, "a piece of a tool's output");

function advance(progress: Progress, piece: Buffer): void {
  progress.hash.update(piece);
  progress.chunks++;
  progress.bytes += piece.length;
}

/** Tools' raw output, by its SHA-256. An output exists only once its content has been held against its hash. */
export class OutputStore {
  /** By sender. Hashing a long output all at its end would hold up the main thread for seconds. */
  private readonly arriving = new Map<string, Progress>();

  constructor(private readonly database: Database) {}

  /** For output that did not come from an agent. Gives its hash. */
  add(content: Uint8Array): string {
    const sha256 = createHash('sha256').update(content).digest('hex');
    const count = Math.max(1, Math.ceil(content.length / OUTPUT_CHUNK_BYTES));
    this.database.transaction(() => {
      for (let index = 0; index < count; index++) {
        const deflated = deflateRawSync(content.subarray(index * OUTPUT_CHUNK_BYTES, (index + 1) * OUTPUT_CHUNK_BYTES));
        this.addChunk(COLLECTOR, { sha256, index, last: index === count - 1, deflated });
      }
    })();
    return sha256;
  }

  /** A long log comes from an operator in chunks. */
  addUploaded(chunk: OutputChunk): void {
    // The failure waits for the commit, which discards the chunks of an output that is wrong.
    const failure = this.database.transaction(() => {
      try {
        this.addChunk(OPERATOR, chunk);
        return undefined;
      } catch (error) {
        if (!(error instanceof AirworthyError)) throw error;
        return new AirworthyError('invalid-input', error.message);
      }
    })();
    if (failure) throw failure;
  }

  sizeOf(sha256: string): number | undefined {
    return this.database.get<{ bytes: number }>('SELECT bytes FROM outputs WHERE sha256 = ?', sha256)?.bytes;
  }

  /** Chunks are kept apart by sender, so that no node can spoil another's output. Call it in a transaction. */
  addChunk(sender: string, { sha256, index, last, deflated }: OutputChunk): void {
    const discard = (): unknown =>
      this.database.run('DELETE FROM output_chunks WHERE sha256 = ? AND sender = ?', sha256, sender);
    const keptSender = this.senderOf(sha256);
    if (keptSender !== undefined) {
      this.database.run('UPDATE outputs SET is_shared = 1 WHERE sha256 = ? AND NOT is_shared', sha256);
      if (keptSender !== sender) discard();
      return;
    }
    if (index >= MAX_CHUNKS)
      throw new AirworthyError('too-large', `a tool's output is over ${limits.toolOutputBytes / 2 ** 20} MiB`);
    this.database.run('REPLACE INTO output_chunks VALUES (?, ?, ?, ?)', sha256, sender, index, deflated);
    try {
      const followed = this.follow(sender, { sha256, index, last, deflated });
      if (!last) return;
      const { hash, bytes } = followed ?? this.hashStored(sha256, sender);
      if (hash.digest('hex') !== sha256) throw new AirworthyError('corrupt', "a tool's output does not match its hash");
      this.database.run('INSERT INTO outputs VALUES (?, ?, ?, 0)', sha256, sender, bytes);
    } catch (error) {
      if (error instanceof AirworthyError) discard();
      throw error;
    }
  }

  /** One that has come more than once stays, since something else names it too. */
  remove(sha256: string): void {
    if (this.database.run('DELETE FROM outputs WHERE sha256 = ? AND NOT is_shared', sha256).changes > 0)
      this.database.run('DELETE FROM output_chunks WHERE sha256 = ?', sha256);
  }

  get(sha256: string): Buffer | undefined {
    const sender = this.senderOf(sha256);
    return sender === undefined ? undefined : Buffer.concat([...this.pieces(sha256, sender)]);
  }

  /** Undefined where a chunk came out of turn, as after a restart or a commit that failed. */
  private follow(sender: string, { sha256, index, last, deflated }: OutputChunk): Progress | undefined {
    const progress = index === 0 ? startHashing(sha256) : this.arriving.get(sender);
    this.arriving.delete(sender);
    if (progress?.sha256 !== sha256 || progress.chunks !== index) return undefined;
    advance(progress, inflate(deflated));
    if (!last) this.arriving.set(sender, progress);
    const count = 'SELECT count(*) FROM output_chunks WHERE sha256 = ? AND sender = ?';
    return !last || this.database.column(count, sha256, sender)[0] === progress.chunks ? progress : undefined;
  }

  private hashStored(sha256: string, sender: string): Progress {
    const progress = startHashing(sha256);
    for (const piece of this.pieces(sha256, sender)) advance(progress, piece);
    return progress;
  }

  private senderOf(sha256: string): string | undefined {
    const sql = 'SELECT sender FROM outputs WHERE sha256 = ?';
    return this.database.get<{ sender: string }>(sql, sha256)?.sender;
  }

  private *pieces(sha256: string, sender: string): Generator<Buffer> {
    const sql = 'SELECT deflated FROM output_chunks WHERE sha256 = ? AND sender = ? ORDER BY position';
    for (const { deflated } of this.database.statement<{ deflated: Buffer }>(sql).iterate(sha256, sender))
      yield inflate(deflated);
  }
}
