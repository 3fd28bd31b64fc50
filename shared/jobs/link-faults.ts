// Decides which faults ended a job. Time and place make a fault a suspect, and the job's log confirms or weakens that.

import { formatDuration } from '../format.js';
import type { Subject } from '../model/subject.js';
import { isPciAddress } from '../parsing/read-value.js';
import { MINUTE_MS } from '../units.js';
import type { Fault, Hardware } from './evidence.js';
import type { Job } from './job.js';
import type { LogError } from './job-log.js';

/** PyTorch waits up to 30 minutes for a collective, and its watchdog and the launcher then take some more. */
const HANG_MS = 45 * MINUTE_MS;
/** Schedulers keep whole seconds, and clocks differ a little. */
const SKEW_MS = 3000;
/** A job that ends this soon after a fault that jobs usually survive may still have been ended by it. */
const SOON_MS = 15 * MINUTE_MS;

/** A job on one of its nodes, or on one of its group's. */
export interface Place {
  node: string;
  job: Job;
  /** The PCI addresses of its GPUs there, where its log lists them. */
  addresses: string[];
}

export interface Situation {
  job: Job;
  places: Place[];
  hardware: Hardware;
  /** Its `host` is the scheduler's name for the node. */
  firstCause?: LogError;
}

export interface Link {
  fault: Fault;
  node: string;
  /** The reasons to doubt the link. With none it is likely, and otherwise only possible. */
  doubts: string[];
  /** The log's first error is on the same node. */
  isConfirmed: boolean;
  /** What ended after it: the job, or one step. */
  ending?: { id?: string; startMs?: number; endMs?: number };
}

/** A kernel's log names a GPU by its address alone, which makes it a component. */
function isOfGpu({ kind, label }: Subject): boolean {
  return kind === 'gpu' || kind === 'gpu-pair' || (kind === 'component' && isPciAddress(label));
}

/** Whether the job held the part. Schedulers record how many GPUs a job had, and not which. */
export function holds({ job, node, addresses }: Place, { subject }: Fault, hardware: Hardware): boolean | undefined {
  if (!isOfGpu(subject)) return true;
  const gpus = hardware.gpusOf(node);
  const address = gpus.find(({ index }) => subject.kind === 'gpu' && String(index) === subject.slot)?.pciAddress;
  if (addresses.includes(address ?? subject.label)) return true;
  if (addresses.length > 0 && address !== undefined) return false;
  if (job.gpus === undefined) return addresses.length > 0 && addresses.length >= gpus.length ? true : undefined;
  if (job.gpus === 0) return false;
  return job.gpus / job.nodes.length >= hardware.leastGpusOf(node) ? true : undefined;
}

export const SHARED_NODE = "The scheduler does not show that this GPU was one of the job's.";

/** The job's end, unless that was orderly, and those of its steps that failed. */
function endingsOf(job: Job): NonNullable<Link['ending']>[] {
  const isAbnormal = !['running', 'completed', 'preempted', 'out-of-memory'].includes(job.outcome);
  return isAbnormal ? [job] : job.outcome === 'out-of-memory' ? [] : (job.failedSteps ?? []);
}

function linkFault({ job, hardware, firstCause }: Situation, place: Place, fault: Fault): Link | string | undefined {
  const { node } = place;
  const { fromMs, toMs = Number.POSITIVE_INFINITY, lagMs = 0 } = fault;
  const isConfirmed = firstCause?.host === node && !['program', 'waiting', 'exit'].includes(firstCause.kind);
  const isNodeLost = job.outcome === 'node-failed' && (job.failedNode ?? node) === node;
  const isHeld = isNodeLost || holds(place, fault, hardware);
  const endings = endingsOf(job);
  const link = { fault, node, isConfirmed, ending: endings.at(-1) };
  const doubts = isHeld || (isConfirmed && firstCause.kind === 'hardware') ? [] : [SHARED_NODE];

  if (fromMs === undefined || job.startMs === undefined) {
    if (!link.ending || isHeld === false) return undefined;
    const why = fromMs === undefined ? 'its log has no dates' : "the job's times are not known";
    if (!isConfirmed && !isNodeLost) return `Not counted, as ${why}: ${fault.message}`;
    return { ...link, doubts: [...doubts, `It may be from another time, as ${why}.`] };
  }
  if (fromMs < Math.max(job.startMs, place.job.startMs ?? 0)) {
    if (toMs < job.startMs || !link.ending || isHeld === false || fault.harm !== 'ends') return undefined;
    // A broken GPU that nobody drains kills each job that lands on it. Only the job's log can tell that from a bug.
    if (isConfirmed && (firstCause.kind === 'gpu' || firstCause.kind === 'hardware'))
      return { ...link, doubts: [...doubts, 'The fault is older than the job.'] };
    const ageMs = job.startMs - fromMs;
    if (fault.findingId === undefined && ageMs > HANG_MS) return undefined;
    return `Not counted, as it came ${formatDuration(ageMs / 1000)} before the job began: ${fault.message}`;
  }
  const hasBegunBy = ({ endMs = Number.POSITIVE_INFINITY }): boolean => fromMs - lagMs <= endMs + SKEW_MS;
  if (!hasBegunBy(job) || !hasBegunBy(place.job)) return undefined;
  if (isHeld === false)
    return job.gpus === 0 ? undefined : `Not counted, as the job did not use that GPU: ${fault.message}`;
  if (fromMs - lagMs < job.startMs && !isConfirmed)
    doubts.push('It first shows in samples from just after the job began, so it may be older.');
  const ending = endings.find((one) => (one.startMs ?? 0) <= fromMs && hasBegunBy(one));
  if (!ending) {
    if (job.outcome === 'running' && fault.harm === 'ends' && fault.toMs === undefined)
      return { ...link, ending, doubts };
    return `The job went on after this: ${fault.message}`;
  }
  const waitMs = (ending.endMs ?? fromMs) - fromMs;
  if (waitMs > (fault.harm === 'ends' ? HANG_MS : SOON_MS) && !isConfirmed) {
    if (fault.harm !== 'ends' || !isHeld) return `The job went on after this: ${fault.message}`;
    doubts.push(`The job ended only ${formatDuration(waitMs / 1000)} later, so it either hung or had recovered.`);
  } else if (waitMs < -SKEW_MS && !isConfirmed) doubts.push('It first shows in samples from just after the job ended.');
  else if (fault.harm !== 'ends' && !isConfirmed && !isNodeLost) doubts.push('Jobs often outlive such a fault.');
  return { ...link, ending, doubts };
}

/**
 * Gives the faults that may have ended the job, the likeliest first, and a sentence for each one that was ruled out.
 */
export function linkFaults(situation: Situation): { links: Link[]; notes: string[] } {
  const { places, hardware, firstCause } = situation;
  const links: Link[] = [];
  const notes: string[] = [];
  for (const place of places) {
    for (const fault of hardware.faultsOn(place.node).filter(({ harm }) => harm !== 'slows')) {
      const link = linkFault(situation, place, fault);
      if (typeof link === 'string') notes.push(link);
      else if (link && firstCause?.kind !== 'program') links.push(link);
      else if (link?.doubts.length === 0)
        links.push({ ...link, doubts: ["The log's first error is the program's own."] });
      else if (link) notes.push(`Not counted, as the log's first error is the program's own: ${fault.message}`);
    }
  }
  // One fault sets off others, on its own node and on those that it was linked to, so the earliest is the cause.
  links.sort(
    (left, right) =>
      Math.sign(left.doubts.length) - Math.sign(right.doubts.length) ||
      Number(right.fault.harm === 'ends') - Number(left.fault.harm === 'ends') ||
      Number(right.isConfirmed) - Number(left.isConfirmed) ||
      (left.fault.fromMs ?? 0) - (right.fault.fromMs ?? 0),
  );
  return { links, notes };
}
