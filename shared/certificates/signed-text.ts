import { createHash, type KeyObject, sign, verify } from 'node:crypto';

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*|[ \t\r\n]+/g;
const ENDING = /^,"signature":"([\da-f]{128})"\}$/;

export function sha256Of(content: string | Uint8Array): string {
  return createHash('sha256').update(content).digest('hex');
}

export function keyIdOf(publicKey: KeyObject): string {
  return sha256Of(publicKey.export({ type: 'spki', format: 'der' })).slice(0, 32);
}

/** Signs the SHA-256 of a compact JSON object, given in pieces. `ending` takes the place of its closing brace. */
export function signText(pieces: (Uint8Array | string)[], privateKey: KeyObject): { sha256: string; ending: string } {
  const sha256 = pieces.reduce((hash, piece) => hash.update(piece), createHash('sha256')).digest('hex');
  return { sha256, ending: `,"signature":"${sign(null, Buffer.from(sha256, 'hex'), privateKey).toString('hex')}"}` };
}

/**
 * Spells valid JSON as `JSON.stringify` does. It works on the text, since parsing would drop a repeated key, and
 * another reader might then believe the copy that was never signed.
 */
function compact(json: string): string {
  return json.replace(TOKEN, (token) => {
    if (token.startsWith('"')) return token.includes('\\') ? JSON.stringify(JSON.parse(token)) : token;
    return token.trim() && String(Number(token));
  });
}

/** What the key signed, if `json` is that and its signature, and nothing else. Layout and escapes may differ. */
export function signedTextOf(json: string, publicKey: KeyObject): string | undefined {
  const whole = compact(json);
  const end = whole.lastIndexOf(',"signature":');
  const signature = ENDING.exec(whole.slice(end))?.[1];
  if (signature === undefined) return undefined;
  const text = `${whole.slice(0, end)}}`;
  return verify(null, Buffer.from(sha256Of(text), 'hex'), publicKey, Buffer.from(signature, 'hex')) ? text : undefined;
}
