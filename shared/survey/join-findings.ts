// One node's files name a GPU in different ways: the kernel by its address, a benchmark by its index, nvidia-smi in all.

import { groupBy, unique } from '../collections.js';
import { describeSubject, gpuSubject, type Subject } from '../model/subject.js';
import { isPciAddress } from '../parsing/read-value.js';
import type { ParsedGpu } from '../parsing/tool-format.js';
import type { GpuListing, SurveyFinding } from './survey.js';

/** The surest first. */
const KEYS = ['uuid', 'serial', 'pciAddress', 'index'] as const;

function isSame(one: ParsedGpu, other: ParsedGpu): boolean {
  // The GPUs of one GB200 module or two-GPU board share its serial number.
  const key = KEYS.find((name) => name !== 'serial' && one[name] !== undefined && other[name] !== undefined);
  return key !== undefined && one[key] === other[key];
}

/** What a subject says of its GPU, if it may be one. */
function namesOf({ kind, id, label, slot }: Subject, node: string): ParsedGpu | undefined {
  if (kind === 'component') return isPciAddress(label) ? { pciAddress: label } : undefined;
  if (kind !== 'gpu') return undefined;
  return id.startsWith(`${node}/`) ? { index: Number(slot) } : { uuid: id, index: Number(slot) };
}

/** All that the node's files agree on about one GPU. A wrong serial number would send a good GPU back. */
function identify(names: ParsedGpu, listings: readonly GpuListing[], path?: string): ParsedGpu | undefined {
  const own = listings.filter((listing) => listing.path === path).flatMap(({ gpus }) => gpus);
  const start = { ...own.find((gpu) => isSame(names, gpu)), ...names };
  // A program that was shown only some GPUs numbers them from zero.
  const isRenumbered =
    own.length > 0 && listings.some(({ gpus }) => gpus.length > unique(own.map(({ index }) => index)).length);
  if (isRenumbered && start.uuid === undefined && start.pciAddress === undefined) return undefined;
  const all = listings.flatMap(({ gpus }) => gpus);
  const agreed = (gpus: ParsedGpu[]): ParsedGpu =>
    Object.fromEntries(
      [...KEYS, 'model' as const].flatMap((key) => {
        const [value, ...others] = unique(gpus.flatMap((gpu) => gpu[key] ?? []));
        return value === undefined || others.length > 0 ? [] : [[key, value]];
      }),
    );
  const matches = all.filter((gpu) => isSame(start, gpu));
  if (matches.length === 0) return undefined;
  // One file may lead from an address to an index, and another from that index to a serial number.
  const known = { ...agreed(matches), ...start };
  return { ...agreed(unique([...matches, ...all.filter((gpu) => isSame(known, gpu))])), ...names };
}

function withGpu(finding: SurveyFinding, listingsOf: Map<string, GpuListing[]>): SurveyFinding {
  const { subject, nodeIds, message, evidence } = finding;
  const [owner = ''] = nodeIds;
  // A table's subject is its own node, and is named "gpu01/3".
  const isOfTable = subject.kind === 'gpu' && subject.label === '';
  const node = isOfTable ? owner.slice(0, owner.lastIndexOf('/')) : owner;
  const names = namesOf(subject, node);
  const gpu = names && identify(names, listingsOf.get(node) ?? [], evidence.stepIds[0]);
  if (!gpu) return finding;
  const { index, uuid, serial, pciAddress } = gpu;
  const details = [serial && `serial ${serial}`, (serial ?? names.pciAddress) && pciAddress && `at ${pciAddress}`];
  const renamed =
    index === undefined || isOfTable ? subject : gpuSubject({ uuid: uuid ?? `${node}/gpu${index}`, index });
  const before = describeSubject(owner, subject);
  if (!message.startsWith(`${before}:`)) return { ...finding, subject: renamed, gpu };
  const said = details.filter(Boolean).join(', ');
  const after = describeSubject(owner, renamed);
  const name = said === '' ? after : after.endsWith(')') ? `${after.slice(0, -1)}, ${said})` : `${after} (${said})`;
  return { ...finding, subject: renamed, gpu, message: name + message.slice(before.length) };
}

/** Names each GPU by all that its node's files say of it, and makes one finding of what several files show alike. */
export function joinFindings(findings: readonly SurveyFinding[], listings: readonly GpuListing[]): SurveyFinding[] {
  const listingsOf = groupBy(listings, ({ node }) => node);
  const alike = groupBy(
    findings.map((finding) => withGpu(finding, listingsOf)),
    (finding) => {
      const { kind, nodeIds, subject, check, rule, message } = finding;
      if (kind !== 'event' && kind !== 'spec') return finding;
      return [nodeIds, subject.id, check, rule, finding.cohort, message.replace(/ \(\d+ times\)\.$/, '.')].join('\n');
    },
  );
  return [...alike.values()].map((same) => {
    const [first] = same as [SurveyFinding];
    if (same.length === 1) return first;
    return {
      ...first,
      evidence: { ...first.evidence, stepIds: unique(same.flatMap(({ evidence }) => evidence.stepIds)) },
    };
  });
}
