/** NVIDIA's links state a rate as a mantissa and a negative power of ten. The smallest, 15E-255, means no error. */
export function bitErrorRate(mantissa: number, exponent: number): number {
  return exponent === 255 ? 0 : Number(`${mantissa}e-${exponent}`);
}

/** Reads such a rate as tools print it: `2E-13`. */
export function readBitErrorRate(text: string | undefined): number | undefined {
  const [, mantissa, exponent] = /^(\d{1,2}(?:\.\d+)?)e-(\d{1,3})$/i.exec(text ?? '') ?? [];
  return mantissa === undefined ? undefined : bitErrorRate(Number(mantissa), Number(exponent));
}
