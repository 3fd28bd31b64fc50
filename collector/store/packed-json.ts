import { brotliCompressSync, brotliDecompressSync, constants } from 'node:zlib';

/** JSON as a column holds it: compressed, or as text where it is short or of store version 1. */
export type Packed = string | Buffer;

const MIN_COMPRESSED_LENGTH = 256;
/** Higher levels cost much more time than they save room, except on what is small and stays for years. */
const QUALITIES = { fast: 1, small: 9 };

export function compress(bytes: Uint8Array | string, aim: keyof typeof QUALITIES = 'fast'): Buffer {
  return brotliCompressSync(bytes, { params: { [constants.BROTLI_PARAM_QUALITY]: QUALITIES[aim] } });
}

export function pack(value: unknown, aim?: keyof typeof QUALITIES): Packed {
  return packJson(JSON.stringify(value), aim);
}

export function packJson(text: string, aim?: keyof typeof QUALITIES): Packed {
  return text.length < MIN_COMPRESSED_LENGTH ? text : compress(text, aim);
}

export function unpack<T>(packed: Packed): T {
  return JSON.parse(typeof packed === 'string' ? packed : brotliDecompressSync(packed).toString());
}
