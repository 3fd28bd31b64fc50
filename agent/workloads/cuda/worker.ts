import { writeSync } from 'node:fs';
import type { JsonObject } from '../../../shared/model/json.js';

/** A program's flags, by name without the dashes. */
export type Flags = Record<string, string | undefined>;

/** What a worker tells the process that watches it. Each message shows that it is alive. */
export type WorkerMessage = { record: JsonObject } | { phase: string; allowSeconds: number };

/** The file descriptor for messages. It is not stdout, because the libraries may print there. */
export const CHANNEL = 3;

function send(message: WorkerMessage): void {
  const line = Buffer.from(`${JSON.stringify(message)}\n`);
  for (let written = 0; written < line.length; ) written += writeSync(CHANNEL, line, written);
}

export function emit(type: string, fields: JsonObject): void {
  send({ record: { type, ...fields } });
}

/** Says what the worker does next, and how much longer than usual that may take. */
export function progress(phase: string, allowSeconds = 0): void {
  send({ phase, allowSeconds });
}

/** `kind` goes into the error record, and `rank` too where the failure is one GPU's. */
export class WorkloadError extends Error {
  constructor(
    readonly kind: 'failed' | 'out-of-memory' | 'wrong-copy' | 'unsupported',
    message: string,
    readonly rank?: number,
  ) {
    super(message);
  }
}

export function nowSeconds(): number {
  return performance.now() / 1000;
}

export function sleepSeconds(seconds: number): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, Math.max(0, seconds * 1000));
}
