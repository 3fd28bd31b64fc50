import { hash } from 'node:crypto';
import { brotliDecompressSync } from 'node:zlib';
import { AirworthyError } from '../../shared/errors.js';
import type { Database } from './database.js';
import { compress } from './packed-json.js';

/** Texts that many rows share, such as a plan or a policy. Each is stored once, and for good. */
export class DocumentStore {
  constructor(private readonly database: Database) {}

  /** Gives its id. */
  add(text: string | Uint8Array): number {
    const sha256 = hash('sha256', text, 'buffer');
    const [known] = this.database.column<number>('SELECT id FROM documents WHERE sha256 = ?', sha256);
    if (known !== undefined) return known;
    return Number(
      this.database.run('INSERT INTO documents VALUES (NULL, ?, ?)', sha256, compress(text)).lastInsertRowid,
    );
  }

  bytes(id: number): Buffer {
    const [brotli] = this.database.column<Buffer>('SELECT brotli FROM documents WHERE id = ?', id);
    if (!brotli) throw new AirworthyError('corrupt', `the store has lost document ${id}`);
    return brotliDecompressSync(brotli);
  }

  parsed<T>(id: number): T {
    return JSON.parse(this.bytes(id).toString());
  }
}
