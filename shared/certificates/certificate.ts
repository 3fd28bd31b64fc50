import { z } from 'zod';
import { gpuSpecOf } from '../catalogue.js';
import { describeSwappedParts, swappedParts } from '../checks/swapped-parts.js';
import type { Evidence } from '../gate/evidence.js';
import type { Verdict } from '../model/finding.js';
import type { GpuInfo, HostInventory, NodeInventory, Parts } from '../model/inventory.js';
import type { Order } from '../model/order.js';
import type { Judgement } from '../model/schemas.js';

export const CERTIFICATE_FORMAT = 'airworthy-certificate';
export const CERTIFICATE_VERSION = 1;

interface CertifiedGpu extends Pick<GpuInfo, 'index' | 'uuid' | 'serial' | 'name' | 'pciAddress' | 'vbios'> {
  /** Without a known model there are no limits, so it was judged on peers, events and what it reports of itself. */
  knownModel: boolean;
}

export interface CertifiedHardware
  extends Pick<HostInventory, 'hardwareId' | 'vendor' | 'product' | 'serial' | 'bios' | 'cpuModel' | 'memoryBytes'> {
  gpus: CertifiedGpu[];
  parts?: Parts;
}

interface CertifiedStack {
  /** Absent where the plan has no `system.stack`. */
  fingerprint?: string;
  os: string;
  kernel: string;
  driver?: string;
  cuda?: string;
  agent: string;
}

export interface CertifiedRetest {
  firstWaveId: string;
  /** Passed nodes that were lent to its paired and group steps. */
  partners: string[];
  /** Plan entries that did not run again, with the wave that measured each. */
  carriedOver: { entry: string; waveId: string }[];
}

/** What a collector signs when a node passes. */
export interface Certificate {
  format: typeof CERTIFICATE_FORMAT;
  version: number;
  id: string;
  node: { id: string; name: string; rack?: string };
  plan: string;
  verdict: Verdict;
  simulated: boolean;
  clearsForProduction: boolean;
  /** The plan that the site asked for, when this was issued. */
  productionPlan: string;
  issuedAtMs: number;
  issuer: { keyId: string; release: string; gateVersion: number };
  wave: { id: string; number: number; nodeCount: number; startedBy: string; startedAtMs?: number; endedAtMs?: number };
  retest?: CertifiedRetest;
  hardware: CertifiedHardware;
  /** What the site's inventory said was ordered, which the hardware was held against. */
  order?: Order;
  stack: CertifiedStack;
  /** What the hashes in its evidence were held against, as sentences. Absent before they were taken. */
  votes?: string[];
  /** The values that were held only to a loose floor, as sentences. Absent in the first release's certificates. */
  looseFloors?: string[];
  /** Rules that the site or the wave changed from the release's defaults, as `check/rule`. */
  changedRules: string[];
  waived: Judgement['waived'];
  notApplicable: Judgement['notApplicable'];
  /** Findings that only advise. */
  advice: Judgement['findings'];
  /** Each result holds the hashes of its raw output. */
  evidence: Evidence;
}

export type CertificateHead = Omit<Certificate, 'evidence'>;

/** A certificate in a list, with its standing, which only the collector knows. */
export const certificateSummarySchema = z.object({
  id: z.string(),
  nodeId: z.string(),
  node: z.string(),
  waveId: z.string(),
  waveNumber: z.number(),
  plan: z.string(),
  issuedAtMs: z.number(),
  simulated: z.boolean(),
  clearsForProduction: z.boolean(),
  waivedCount: z.number().describe('Findings that were accepted'),
  skippedCount: z.number().describe('Checks that were left out on purpose'),
  sha256: z.string().describe('The hash of what was signed'),
  superseded: z.object({ atMs: z.number(), reason: z.string() }).optional().describe('Absent while it is current'),
  successorId: z.string().optional().describe('Of a superseded one: the current certificate that stands in its place'),
});

export const certificateListSchema = z.object({
  certificates: z.array(certificateSummarySchema),
  total: z.number().describe('On all pages'),
});

export const certificateKeySchema = z.object({ keyId: z.string(), publicKey: z.string().describe('Ed25519, as PEM') });

export type CertificateSummary = z.output<typeof certificateSummarySchema>;
export type CertificateDetail = CertificateSummary & { certificate: CertificateHead };
export type CertificateList = z.output<typeof certificateListSchema>;
export type CertificateKey = z.output<typeof certificateKeySchema>;
export type Supersession = NonNullable<CertificateSummary['superseded']>;

export function hardwareOf({ host, gpus, parts }: NodeInventory): CertifiedHardware {
  const { hardwareId, vendor, product, serial, bios, cpuModel, memoryBytes } = host;
  return {
    hardwareId,
    vendor,
    product,
    serial,
    bios,
    cpuModel,
    memoryBytes,
    gpus: gpus.map(({ index, uuid, serial, name, pciAddress, vbios, pciDeviceId }) => ({
      index,
      uuid,
      serial,
      name,
      pciAddress,
      vbios,
      knownModel: gpuSpecOf(pciDeviceId) !== undefined,
    })),
    parts,
  };
}

/** Only a part that is there and is new shows a swap. One that cannot be seen may be behind a hung driver. */
export function describeSwap(certified: CertifiedHardware, { host, gpus, parts }: NodeInventory): string | undefined {
  if (certified.hardwareId && host.hardwareId && certified.hardwareId !== host.hardwareId)
    return 'the board was swapped';
  const added = gpus.find(({ uuid }) => !certified.gpus.some((gpu) => gpu.uuid === uuid));
  if (added) return `a GPU was swapped: GPU ${added.index} is now ${added.uuid}`;
  return describeSwappedParts(swappedParts(certified.parts, parts));
}
