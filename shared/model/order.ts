import { z } from 'zod';

const text = z.string().trim().min(1).max(200);

/** What was ordered of one node. What it does not state is not judged. */
export const orderSchema = z.strictObject({
  serial: text.optional().describe("The system's serial number, as DMI gives it"),
  gpuSerials: z.array(text).min(1).max(64).optional().describe('The serial numbers of all its GPUs, in any order'),
  gpuModel: text.optional().describe("A model's id such as `h200-sxm`, or another GPU's whole name"),
  gpuCount: z.int().min(0).max(64).optional().describe('How many GPUs it has'),
  railCount: z.int().min(0).max(1024).optional().describe('How many rails it has'),
  railGbps: z.number().positive().max(100_000).optional().describe("Each rail's rate, in Gb/s"),
});

export type Order = z.output<typeof orderSchema>;

/** Serials with the same key are the same. People type them in any case, and a spreadsheet drops leading zeros. */
export function serialKey(serial: string): string {
  return serial
    .trim()
    .toUpperCase()
    .replace(/^0+(?=\d+$)/, '');
}
